#include "stage/sums.h"

#include <math.h>

enum { LEAST_NARROW_BLOCK_STEPS = 64, DEEPEST_TERM = 6 };

bool weft_reduces_by(weft_ir *ir, const weft_loop *loop, int k, weft_op op)
{
    if (!loop->terms)
        return false;
    for (int j = 0; j < loop->width; j++)
        if (j != k && (weft_uses(loop->next[j], loop->state[k]) || weft_uses(loop->next[j], loop->other[k])))
            return false;
    return weft_is_op(loop->next[k], op) &&
           loop->next[k] == weft_operate2(ir, op, loop->state[k]->expr, loop->other[k]->expr);
}

const weft_expr *weft_unwidened_term(const weft_expr *term)
{
    bool widens = weft_is_op(term, WEFT_OP_CAST) && weft_is_long_integer(term->type) &&
                  (term->args[0]->type == WEFT_I32 || term->args[0]->type == WEFT_U32);
    return widens ? term->args[0] : term;
}

static bool reads_long_integers(const weft_expr *e, int depth)
{
    if (!weft_is_long_integer(e->type) || e->kind != WEFT_EXPR_OP)
        return weft_is_long_integer(e->type) && e->kind == WEFT_EXPR_READ;
    for (int k = 0; depth && k < e->count; k++)
        if (reads_long_integers(e->args[k], depth - 1))
            return true;
    return false;
}

bool weft_pays_to_narrow(const weft_expr *term)
{
    return weft_is_long_integer(term->type) && !reads_long_integers(term, DEEPEST_TERM);
}

int64_t weft_steps_in_i32(const weft_expr *term)
{
    if (weft_types[term->type].is_float || !weft_fits_i32(term) || (term->type == WEFT_U64 && term->least < 0))
        return 0;
    return INT32_MAX / WEFT_MAX(WEFT_MAX(-term->least, term->most), 1);
}

int64_t weft_narrow_block_steps(weft_ir *ir, const weft_loop *loop, int k)
{
    if (!weft_is_int(loop->first[k], 0) || !weft_reduces_by(ir, loop, k, WEFT_OP_ADD) ||
        !weft_pays_to_narrow(loop->terms[k]))
        return 0;
    int64_t steps = weft_steps_in_i32(loop->terms[k]);
    return steps >= LEAST_NARROW_BLOCK_STEPS ? steps : 0;
}

static const void *with_item(weft_arena *arena, const void *list, int count, int k, const void *item)
{
    const void **copy = weft_copy(arena, list, (size_t)count, sizeof(void *));
    copy[k] = item;
    return copy;
}

const weft_loop *weft_with_term(weft_ir *ir, const weft_loop *loop, int k, weft_op op, const weft_expr *term)
{
    weft_arena *arena = ir->arena;
    weft_loop *changed = weft_copy(arena, loop, 1, sizeof *loop);
    const weft_var *state = weft_new_var(ir, loop->state[k]->name, term->type, WEFT_VAR_STATE);
    const weft_var *other = weft_new_var(ir, loop->other[k]->name, term->type, WEFT_VAR_STATE);
    changed->state = with_item(arena, loop->state, loop->width, k, state);
    changed->other = with_item(arena, loop->other, loop->width, k, other);
    changed->first = with_item(arena, loop->first, loop->width, k, weft_convert(ir, term->type, loop->first[k]));
    changed->terms = with_item(arena, loop->terms, loop->width, k, term);
    changed->next = with_item(arena, loop->next, loop->width, k, weft_operate2(ir, op, state->expr, other->expr));
    return changed;
}

/* Dekker's Fast2Sum. Past an infinity the remainder would be NaN. */
void weft_add_compensated(weft_ir *ir, const weft_expr **total, const weft_expr **part)
{
    weft_type type = (*total)->type;
    const weft_expr *sum = weft_add(ir, *total, *part), *infinity = weft_const(ir, type, (weft_number){.f = INFINITY});
    *part = weft_select(ir, weft_lt(ir, weft_operate(ir, WEFT_OP_ABS, type, &sum), infinity),
                        weft_sub(ir, *part, weft_sub(ir, sum, *total)), weft_zero(ir, type));
    *total = sum;
}

const weft_expr *weft_in_order(weft_ir *ir, const weft_expr *loop)
{
    const weft_loop *old = loop->loop;
    if (!old->terms)
        return loop;
    const weft_var **state = WEFT_NEW_ARRAY(ir->arena, const weft_var *, 2 * old->width);
    const weft_expr **first = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 4 * old->width),
                    **next = first + 2 * old->width;
    bool is_long = weft_sub(ir, old->hi, old->lo)->most > WEFT_BLOCK_ADDITIONS;
    int width = old->width;
    for (int k = 0; k < old->width; k++) {
        state[k] = old->state[k];
        first[k] = old->first[k];
        next[k] = weft_substitute(ir, old->next[k], old->width, old->other, old->terms);
        if (!is_long || state[k]->type != WEFT_F32 || !weft_reduces_by(ir, old, k, WEFT_OP_ADD))
            continue;
        state[width] = weft_new_var(ir, "lost", WEFT_F32, WEFT_VAR_STATE);
        first[width] = weft_zero(ir, WEFT_F32);
        next[width] = weft_add(ir, state[width]->expr, old->terms[k]);
        next[k] = state[k]->expr;
        weft_add_compensated(ir, &next[k], &next[width++]);
    }
    return weft_loop_expr(ir, &(weft_loop){old->index, old->lo, old->hi, width, state, NULL, first, NULL, next});
}

weft_stage *weft_widen_scatter(const weft_pipeline *p, const weft_stage *stage, double most_elements, int sharers,
                               weft_stage *copies[2])
{
    weft_ir *ir = p->ir;
    WEFT_EACH (store, stage->stores) {
        const weft_buffer *narrow = store->buffer;
        if (!store->adds || narrow->type != WEFT_F32)
            continue;
        double elements = 1, terms = weft_points(p, stage);
        terms *= store->in_sweep ? (double)weft_typical(p, stage->swept->hi) : 1;
        for (int k = 0; k < narrow->rank; k++)
            elements *= (double)weft_typical(p, narrow->dims[k]);
        if (elements > most_elements || terms <= WEFT_BLOCK_ADDITIONS * elements * sharers)
            continue;
        const weft_buffer *wide = weft_new_temporary(ir, narrow->name, WEFT_F64, narrow->rank, narrow->dims);
        const char *why = weft_format(ir->arena, "a copy, since the many terms of %s add up as f64", narrow->name);
        copies[0] = weft_copying_stage(ir, wide, narrow, why);
        copies[1] = weft_copying_stage(ir, narrow, wide, why);
        weft_stage *widened = weft_copy_stage(ir->arena, stage);
        WEFT_EACH (each, widened->stores) {
            if (each->buffer == narrow) {
                each->buffer = wide;
                each->value = weft_convert(ir, WEFT_F64, each->value);
            }
        }
        return widened;
    }
    return NULL;
}
