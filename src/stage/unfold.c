/* A reduction over the results of a product, as in argmax[j](sum[k](X[i,k] * W[j,k])). With j as one more axis the
 * product can be tiled like any other. Each thread then reduces its own points, and a second launch joins those parts.
 */
#include "stage/exponential.h"
#include "stage/product.h"

#include <inttypes.h>

enum { LONG_TRIPS = 32 };

/* The least c with index / c or index % c in the loop's terms that is a multiple of `unit` above it, or else the
 * index's end: where the next digit of a flattened index starts. */
static int64_t next_unit(weft_ir *ir, const weft_loop *loop, int64_t unit)
{
    weft_exprs operations = weft_collect(ir, loop->terms, loop->width, WEFT_EXPR_OP);
    int64_t end = loop->hi->value.i, least = end;
    WEFT_EACH (each, operations) {
        const weft_expr *e = *each;
        if ((e->op != WEFT_OP_DIV && e->op != WEFT_OP_MOD) || e->args[0] != loop->index->expr ||
            !weft_is_const(e->args[1]))
            continue;
        int64_t by = e->args[1]->value.i;
        least = by > unit && by < least && by % unit == 0 && end % by == 0 ? by : least;
    }
    return least;
}

/* Adds axes for the loop's index, and returns it in terms of them. */
static const weft_expr *add_digits(weft_ir *ir, weft_stage *stage, const weft_loop *loop, int64_t unit, int room)
{
    const char *name = unit > 1 ? weft_format(ir->arena, "%s_by%" PRId64, loop->index->name, unit) : loop->index->name;
    int64_t next = weft_is_const(loop->hi) && room > 1 ? next_unit(ir, loop, unit) : 0;
    if (next <= 0 || next == loop->hi->value.i)
        return weft_add_axis(ir, stage, name, weft_max(ir, weft_divi(ir, loop->hi, unit), loop->lo))->expr;
    const weft_expr *above = weft_muli(ir, add_digits(ir, stage, loop, next, room - 1), next / unit);
    return weft_add(ir, above, weft_add_axis(ir, stage, name, weft_int(ir, next / unit))->expr);
}

/* Its stores have the terms, and as yet a place for each point. */
static weft_stage *unfolded_over(weft_ir *ir, const weft_stage *stage, const weft_expr *loop)
{
    weft_stage *unfolded = WEFT_NEW(ir->arena, weft_stage);
    for (; unfolded->axis_count < stage->axis_count; unfolded->axis_count++)
        unfolded->axes[unfolded->axis_count] = stage->axes[unfolded->axis_count];
    const weft_expr *index = add_digits(ir, unfolded, loop->loop, 1, WEFT_MAX_RANK - stage->axis_count);
    for (int k = 0; k < loop->loop->width; k++) {
        const weft_expr *term = weft_substitute1(ir, loop->loop->terms[k], loop->loop->index, index);
        weft_add_store(ir, unfolded, weft_temporary_for(ir, unfolded, "term", term->type), term);
    }
    unfolded->reduction = loop;
    return unfolded;
}

bool weft_varies_alone(const weft_loop *loop, const weft_expr *a, const weft_expr *b)
{
    for (int k = 0; k < a->free.count; k++) {
        const weft_var *var = a->free.items[k];
        if (var->role == WEFT_VAR_INDEX && var != loop->index && !weft_uses(b, var))
            return true;
    }
    return false;
}

const weft_expr *weft_inner_product(weft_ir *ir, const weft_expr *outer)
{
    const weft_loop *around = outer->loop;
    if (!around->terms || !weft_is_int(around->lo, 0) || !weft_host_knows(around->hi))
        return NULL;
    weft_exprs loops = weft_collect(ir, around->terms, around->width, WEFT_EXPR_LOOP);
    WEFT_EACH (inner, loops) {
        const weft_loop *loop = (*inner)->loop;
        weft_exprs reads = weft_collect(ir, inner, 1, WEFT_EXPR_READ);
        if (reads.count != 2 || !weft_uses(*inner, around->index))
            continue;
        const weft_expr *a = reads.items[0], *b = reads.items[1];
        bool share_index = weft_uses(a, around->index) && weft_uses(b, around->index);
        if (weft_uses(a, loop->index) && weft_uses(b, loop->index) &&
            (share_index ? weft_is_const(around->hi) && next_unit(ir, around, 1) < around->hi->value.i
                         : weft_varies_alone(loop, a, b) && weft_varies_alone(loop, b, a)))
            return *inner;
    }
    return NULL;
}

bool weft_holds_product(const weft_pipeline *p, const weft_expr *loop)
{
    return weft_trips(p, loop) >= LONG_TRIPS && weft_inner_product(p->ir, loop);
}

void weft_unfold_reductions(weft_pipeline *p)
{
    WEFT_EACH (each, p->stages) {
        weft_stage *stage = *each;
        if (stage->swept || stage->fusion == WEFT_FUSE_BACK_TO_BACK || !weft_can_split(p, stage))
            continue;
        weft_exprs loops = weft_outer_loops(p->ir, stage);
        WEFT_EACH (loop, loops) {
            if (!stage->unfolded && weft_inner_product(p->ir, *loop))
                stage->unfolded = unfolded_over(p->ir, stage, *loop);
        }
    }
}

void weft_gather_stage(weft_ir *ir, const weft_stage *stage, const weft_expr *parts_in_row, weft_stage *pair[2])
{
    weft_stage *first = pair[0] = weft_copy_stage(ir->arena, stage->unfolded);
    const weft_loop *loop = first->reduction->loop;
    const weft_expr *dims[WEFT_MAX_RANK] = {parts_in_row}, *at[WEFT_MAX_RANK], *row_start = weft_int(ir, 0);
    for (int k = first->axis_count - 2; k >= stage->axis_count; k--) {
        row_start = weft_add(ir, row_start, weft_mul(ir, first->axes[k]->expr, dims[0]));
        dims[0] = weft_mul(ir, dims[0], first->axes[k]->hi);
    }
    const weft_var *part = weft_new_index(ir, "part", WEFT_VAR_INDEX, loop->lo, dims[0]);
    at[0] = part->expr;
    for (int k = 0; k < stage->axis_count; k++) {
        dims[k + 1] = stage->axes[k]->hi;
        at[k + 1] = stage->axes[k]->expr;
    }
    const weft_expr **values = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++) {
        weft_store *store = &first->stores.items[k];
        store->buffer = weft_new_temporary(ir, "partial", loop->state[k]->type, stage->axis_count + 1, dims);
        for (int d = 0; d < store->buffer->rank; d++)
            store->subscripts[d] = d ? at[d] : row_start;
        values[k] = weft_read(ir, store->buffer, at, NULL);
    }
    pair[1] = weft_copy_stage(ir->arena, stage);
    pair[1]->unfolded = NULL;
    weft_replace_results(ir, pair[1], 1, &first->reduction, weft_join_parts(ir, loop, part, values));
    first->why = "each thread reduces its own points along the last axis, and stores that part";
}
