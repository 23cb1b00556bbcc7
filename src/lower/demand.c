/* Skips the points of a tile that no later stage needs: see stage/demand.c. */
#include "lower/lowering.h"
#include "stage/sums.h"

/* The greatest that a count of points along the axis is anywhere in the tile. */
static const weft_expr *most_in_tile(weft_lowering *l, const char *name, const weft_expr *count)
{
    weft_ir *ir = l->ir;
    const weft_expr *zero = weft_int(ir, 0), *extent = l->stage->demand.axis->hi;
    count = weft_in_tile(l, weft_max(ir, weft_min(ir, count, extent), zero));
    for (int k = 0; k < l->stage->axis_count; k++) {
        const weft_var *local = l->locals[k];
        if (!local || !weft_uses(count, local))
            continue;
        const weft_var *point = weft_index_like(ir, local, local->lo, local->hi);
        count = weft_plain_reduction(ir, name, WEFT_OP_MAX, point, weft_substitute1(ir, count, local, point->expr));
        count = weft_result(ir, weft_in_order(ir, count), 0);
    }
    count = weft_max(ir, weft_min(ir, weft_lower(l, count), extent), zero); /* A loop's result has no known range. */
    return weft_let_index(l, name, WEFT_VAR_LOCAL, count, weft_addi(ir, extent, 1));
}

static bool uses_own_axes(const weft_stage *stage, const weft_expr *e)
{
    for (int k = 0; k < e->free.count; k++)
        if (e->free.items[k]->role == WEFT_VAR_INDEX && weft_axis_of(stage, e->free.items[k]->expr) < 0)
            return false;
    return true;
}

void weft_open_demand(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_stage *stage = l->stage;
    weft_demand demand = stage->demand;
    int axis = demand.axis ? weft_axis_of(stage, demand.axis->expr) : -1;
    if (axis < 0 || !uses_own_axes(stage, demand.lo) ||
        !uses_own_axes(stage, demand.hi)) /* A choice has changed them. */
        return;
    const weft_expr *extent = demand.axis->hi, *origin = l->origins[axis];
    const weft_expr *lo = weft_min(ir, weft_max(ir, demand.lo, weft_int(ir, 0)), extent);
    const weft_expr *end = l->needed = most_in_tile(l, "needed", demand.hi);
    if (demand.axis == stage->swept)
        return;
    if (!weft_is_int(lo, 0))
        lo = weft_sub(ir, extent, most_in_tile(l, "remaining", weft_sub(ir, extent, lo)));
    weft_open_if(l,
                 weft_and(ir, weft_lt(ir, origin, end), weft_lt(ir, lo, weft_addi(ir, origin, l->choice->tile[axis]))));
}

const weft_expr *weft_needed_length(weft_lowering *l, const weft_var *axis)
{
    const weft_expr *length = weft_lower(l, axis->hi);
    if (!l->needed || axis != l->stage->demand.axis)
        return length;
    int64_t granule = axis == l->stage->swept ? (int64_t)l->choice->run * l->choice->unroll : 1;
    return weft_min(l->ir, length, weft_muli(l->ir, weft_ceil_div(l->ir, l->needed, granule), granule));
}
