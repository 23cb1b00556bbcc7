/* Other forms of a chain: joined with another, in parts, and with bounds that come from data. */
#include "stage/chain.h"
#include "stage/exponential.h"

#include <string.h>

enum { MOST_JOINED_COLUMNS = 128, LAST_BOUND = 1 << 30 };

static bool can_join(const weft_stage *early, const weft_stage *late)
{
    const weft_chain *a = early->chain, *b = late->chain;
    bool can = early->axis_count == late->axis_count && memcmp(a->axes, b->axes, sizeof a->axes) == 0 &&
               a->outer_count + b->outer_count <= WEFT_MOST_LINKS && !a->top && !b->top && !a->total && !b->total &&
               a->outers->product.type == b->outers->product.type &&
               late->axes[b->axes[WEFT_SIDE_N]]->hi->most <= MOST_JOINED_COLUMNS;
    for (int k = 0; can && k < late->axis_count; k++)
        can = early->axes[k]->hi == late->axes[k]->hi;
    return can;
}

weft_stage *weft_join_chains(weft_ir *ir, const weft_stage *early, const weft_stage *late)
{
    if (!can_join(early, late))
        return NULL;
    const weft_chain *old = early->chain;
    weft_chain *c = weft_copy(ir->arena, late->chain, 1, sizeof *c);
    const weft_var *vars[WEFT_MAX_AXES + 1 + WEFT_MOST_LINKS];
    const weft_expr *values[WEFT_COUNT(vars)];
    int count = 0;
    for (; count < late->axis_count; count++) {
        vars[count] = early->axes[count];
        values[count] = late->axes[count]->expr;
    }
    weft_rewriter to_axes = weft_substitution(ir, count, vars, values);
    if (weft_rewrite(&to_axes, old->index->lo) != c->index->lo ||
        weft_rewrite(&to_axes, old->index->hi) != c->index->hi)
        return NULL;
    vars[count] = old->index;
    values[count++] = c->index->expr;
    for (int k = 0; k < old->inner_count; k++) {
        weft_inner inner = old->inners[k];
        for (int side = 0; side < 2; side++)
            inner.factors[side] = weft_substitute(ir, inner.factors[side], count, vars, values);
        const weft_var *result = weft_add_inner(ir, c, inner);
        if (!result)
            return NULL;
        vars[count] = inner.result;
        values[count++] = result->expr;
    }
    if (c->inner_count == late->chain->inner_count + old->inner_count)
        return NULL;
    weft_outer *outer = &c->outers[c->outer_count++];
    *outer = old->outers[0];
    outer->score = weft_substitute(ir, outer->score, count, vars, values);
    outer->product.factors[WEFT_SIDE_N] = weft_substitute(ir, outer->product.factors[WEFT_SIDE_N], count, vars, values);
    outer->product.loop = weft_rewrite(&to_axes, outer->product.loop);
    weft_stage *whole = weft_copy_stage(ir->arena, late), *moved = weft_copy_stage(ir->arena, early);
    weft_rewrite_stage(moved, &to_axes);
    WEFT_EACH (store, moved->stores)
        WEFT_PUSH(ir->arena, whole->stores, *store);
    c->copies.capacity = c->copies.count; /* Growth then makes a copy. */
    WEFT_EACH (copy, old->copies)
        WEFT_PUSH(ir->arena, c->copies, *copy);
    c->factors.capacity = c->factors.count;
    WEFT_EACH (copy, old->factors)
        WEFT_PUSH(ir->arena, c->factors, *copy);
    weft_share_out_stores(ir, whole, c);
    return whole;
}

/* Stores a loop's result in the first stage, and gives that at a part. A row's result lies in its first column. */
static const weft_expr *store_part(weft_ir *ir, weft_stage *first, const weft_chain *c, const weft_expr *loop,
                                   bool of_row)
{
    weft_stage spanned = {0};
    const weft_var *columns = first->axes[c->axes[WEFT_SIDE_N]];
    for (int k = 0; k < first->axis_count; k++)
        if (!of_row || first->axes[k] != columns)
            spanned.axes[spanned.axis_count++] = first->axes[k];
    const weft_buffer *buffer = weft_temporary_for(ir, &spanned, "partial", WEFT_F32);
    weft_add_store(ir, &spanned, buffer, weft_result(ir, loop, 0));
    if (of_row)
        spanned.stores.items->guard = weft_eqi(ir, columns->expr, 0);
    WEFT_PUSH(ir->arena, first->stores, spanned.stores.items[0]);
    return weft_read_at_axes(ir, &spanned, buffer);
}

static const weft_expr *reduce_parts(weft_ir *ir, const weft_var *part, weft_op op, const weft_expr *term)
{
    const weft_var *index = weft_new_index(ir, part->name, WEFT_VAR_INDEX, part->lo, part->hi);
    term = weft_substitute1(ir, term, part, index->expr);
    return weft_result(ir, weft_plain_reduction(ir, op == WEFT_OP_ADD ? "sum" : "largest", op, index, term), 0);
}

void weft_split_chain(weft_ir *ir, const weft_stage *whole, int parts, weft_stage *pair[2])
{
    weft_stage *first = pair[0] = WEFT_NEW(ir->arena, weft_stage),
               *second = pair[1] = weft_copy_stage(ir->arena, whole);
    weft_chain *c = weft_copy(ir->arena, whole->chain, 1, sizeof *c);
    const weft_var *part = weft_add_axis(ir, first, "part", weft_int(ir, parts));
    for (int k = 0; k < whole->axis_count; k++)
        first->axes[first->axis_count++] = whole->axes[k];
    for (int side = 0; side < 2; side++)
        c->axes[side]++;
    const weft_expr *loops[WEFT_MOST_LINKS + 2], *values[WEFT_COUNT(loops)], *top = NULL, *scale = NULL;
    int count = 0;
    if (c->top) {
        const weft_expr *own = store_part(ir, first, c, loops[count] = c->top, true);
        values[count++] = top = reduce_parts(ir, part, WEFT_OP_MAX, own);
        scale = weft_rescaling(ir, own, top, c->rate);
    }
    for (int k = c->total ? -1 : 0; k < c->outer_count; k++) {
        const weft_expr *own =
            store_part(ir, first, c, loops[count] = k < 0 ? c->total : c->outers[k].product.loop, k < 0);
        const weft_expr *sum = reduce_parts(ir, part, WEFT_OP_ADD, top ? weft_mul(ir, own, scale) : own);
        if (top) /* Against a maximum that is not finite, the program's sum is NaN. */
            sum = weft_select(ir, weft_lt(ir, c->index->lo, c->index->hi), weft_add(ir, sum, weft_sub(ir, top, top)),
                              sum);
        values[count++] = sum;
    }
    for (weft_outer *outer = c->outers; outer < c->outers + c->outer_count; outer++) {
        memmove(outer->product.sides + 1, outer->product.sides, (size_t)whole->axis_count * sizeof(weft_side));
        outer->product.sides[0] = WEFT_SIDE_BATCH;
    }
    first->has_parts = true;
    first->fusion = WEFT_FUSE_BACK_TO_BACK;
    first->why = weft_format(ir->arena, "the reduction in %d parts, to give more blocks work", parts);
    weft_share_out_stores(ir, first, c);
    weft_replace_results(ir, second, count, loops, values);
    second->chain = NULL;
    second->fusion = WEFT_FUSE_NONE;
    second->why = "joins the parts in a fixed order";
}

/* The plain maximum of integers takes none that is negative, so the least is found from the far end. */
static const weft_expr *extreme_in_band(weft_ir *ir, const weft_expr *bound, const weft_var *row, const weft_var *band,
                                        bool greatest)
{
    const weft_var *within = weft_new_index(ir, "row", WEFT_VAR_INDEX, row->lo, weft_int(ir, WEFT_BAND_ROWS));
    const weft_expr *at = weft_add(ir, weft_muli(ir, band->expr, WEFT_BAND_ROWS), within->expr),
                    *last = weft_int(ir, LAST_BOUND);
    bound = weft_substitute1(ir, bound, row, weft_min(ir, at, weft_addi(ir, row->hi, -1)));
    bound = weft_max(ir, weft_min(ir, bound, last), weft_int(ir, 0));
    bound = weft_plain_reduction(ir, "extreme", WEFT_OP_MAX, within, greatest ? bound : weft_sub(ir, last, bound));
    return greatest ? weft_result(ir, bound, 0) : weft_sub(ir, last, weft_result(ir, bound, 0));
}

bool weft_store_extremes(weft_ir *ir, const weft_stage *whole, weft_chain *c)
{
    const weft_loop *loop = c->outers->product.loop->loop;
    const weft_var *row = whole->axes[c->axes[WEFT_SIDE_M]], *old[WEFT_MAX_AXES];
    const weft_expr *forth[WEFT_MAX_AXES], *back[WEFT_MAX_AXES];
    if (weft_slides_along(loop, row))
        return true;
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    for (int k = 0, own = 0; k < whole->axis_count; k++) {
        if (whole->axes[k] == row || !weft_bounds_use(loop, whole->axes[k]))
            continue;
        back[own] = (old[own] = whole->axes[k])->expr;
        forth[own] = weft_add_axis(ir, stage, old[own]->name, old[own]->hi)->expr;
        own++;
    }
    int batches = stage->axis_count;
    const weft_var *band = weft_add_axis(ir, stage, "band", weft_ceil_div(ir, row->hi, WEFT_BAND_ROWS));
    back[batches] = weft_min(ir, weft_divi(ir, row->expr, WEFT_BAND_ROWS), weft_addi(ir, band->hi, -1));
    for (int k = 0; k < 4 && batches < WEFT_MAX_RANK; k++) {
        const weft_expr *bound = weft_substitute(ir, k / 2 ? loop->hi : loop->lo, batches, old, forth);
        const weft_buffer *buffer = weft_temporary_for(ir, stage, "extreme", WEFT_I32);
        weft_add_store(ir, stage, buffer, weft_convert(ir, WEFT_I32, extreme_in_band(ir, bound, row, band, k % 2)));
        c->extremes[k / 2][k % 2] = weft_convert(ir, WEFT_I64, weft_read(ir, buffer, back, NULL));
    }
    stage->why = "finds the range of each band of rows, so that a block skips what lies outside";
    WEFT_PUSH(ir->arena, c->copies, stage);
    return batches < WEFT_MAX_RANK;
}
