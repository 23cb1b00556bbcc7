/* Gives a loop a stage of its own if it is a scan, would be repeated to no purpose, or is a second matrix product; or
 * if that lets a reduction over a product be unfolded. */
#include "stage/product.h"
#include "stage/scan.h"
#include "stage/stack.h"
#include "stage/store_loop.h"

enum { TOLERATED_REPEATS = 4, SHORT_TRIPS = 8, LEAST_BURIED_TRIPS = 128 };

/* Whether a table that the loop reads once has the index as a subscript. Its neighbours then read far apart. */
static bool chooses_rows(weft_ir *ir, const weft_expr *loop, const weft_var *index)
{
    weft_exprs reads = weft_collect(ir, &loop, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_expr *row = (*read)->args[0];
        if (row->has_memory && weft_uses(row, index) && !weft_uses(row, loop->loop->index))
            return true;
    }
    return false;
}

/* The indices that the loop uses: the stage's axes first, but for one that should stay last. Returns false unless a
 * temporary can span them. It spans more than the loop needs if one has a range that moves, as in a triangle. */
static bool find_indices(weft_ir *ir, const weft_stage *stage, const weft_expr *loop, weft_exprs *indices,
                         bool *spans_more)
{
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(loop, stage->axes[k]))
            WEFT_PUSH(ir->arena, *indices, stage->axes[k]->expr);
    for (int k = 0; k < loop->free.count; k++) {
        const weft_var *var = loop->free.items[k];
        if (var->role == WEFT_VAR_STATE)
            return false;
        if (var->role != WEFT_VAR_INDEX)
            continue;
        bool is_fixed = weft_host_knows(var->lo) && weft_host_knows(var->hi);
        if (!is_fixed && (weft_axis_of(stage, var->expr) >= 0 || !weft_extreme_of(ir, var->lo, false) ||
                          !weft_extreme_of(ir, var->hi, true)))
            return false;
        *spans_more |= !is_fixed;
        if (weft_axis_of(stage, var->expr) >= 0)
            continue;
        WEFT_PUSH(ir->arena, *indices, var->expr);
        const weft_expr **last = indices->items + indices->count - 1;
        if (indices->count > 1 && chooses_rows(ir, loop, var) && !chooses_rows(ir, loop, last[-1]->var)) {
            *last = last[-1];
            last[-1] = var->expr;
        }
    }
    return indices->count <= WEFT_MAX_INDICES;
}

/* Stores the results of a prefix for each length, by a scan, if that is less work than each point's own loop. */
static bool tabulate(weft_pipeline *p, int at, const weft_expr *loop)
{
    weft_ir *ir = p->ir;
    weft_prefix prefix = weft_as_prefix(ir, loop);
    const weft_expr *longest = weft_longest_prefix(ir, prefix.loop->loop);
    if (!longest || weft_typical(p, longest) <= 2 * SHORT_TRIPS ||
        weft_volume(p, prefix.moving) <= 2 * TOLERATED_REPEATS)
        return false;
    const weft_loop *own = prefix.loop->loop;
    const weft_var *length = weft_new_index(ir, "length", WEFT_VAR_INDEX, weft_int(ir, 0), weft_addi(ir, longest, 1));
    const weft_expr **args = weft_copy(ir->arena, prefix.loop->args, (size_t)prefix.loop->count, sizeof(weft_expr *));
    args[1] = weft_add(ir, own->lo, length->expr);
    const weft_expr *scan = weft_rebuild(ir, prefix.loop, args);
    weft_exprs indices = {0};
    for (int k = 0; k < scan->free.count; k++) {
        const weft_var *var = scan->free.items[k];
        if (var->role != WEFT_VAR_INDEX || var == length)
            continue;
        if (!weft_extreme_of(ir, var->lo, false) || !weft_extreme_of(ir, var->hi, true))
            return false;
        WEFT_PUSH(ir->arena, indices, var->expr);
    }
    WEFT_PUSH(ir->arena, indices, length->expr);
    if (indices.count > WEFT_MAX_INDICES || !weft_is_scan(scan, length))
        return false;
    const weft_expr **reads = weft_store_results(p, at, scan, indices, indices.count - 1);
    const weft_expr *steps = weft_max(ir, weft_min(ir, weft_sub(ir, own->hi, own->lo), longest), weft_int(ir, 0));
    for (int k = 0; k < own->width; k++)
        reads[k] = weft_substitute1(ir, reads[k], length, steps);
    weft_replace_results(ir, p->stages.items[at + 1], 1, &loop, reads);
    return true;
}

/* Makes a prefix that is no scan as it stands take linear time. Returns whether it has changed anything. */
static bool straighten(weft_pipeline *p, int at, const weft_expr *loop, bool is_scan)
{
    if (!weft_is_prefix(p->ir, loop) || (is_scan && weft_as_prefix(p->ir, loop).moving.count == 1))
        return false;
    bool changes = (weft_trips(p, loop) > SHORT_TRIPS && weft_reverse_for_scan(p->ir, p->stages.items[at], loop)) ||
                   tabulate(p, at, loop);
    p->is_staged_anew |= changes;
    return changes;
}

/* Only an outer loop can be unfolded, and the loops in its terms are then taken again for each tile. */
static bool hinders_unfolding(const weft_pipeline *p, const weft_stage *stage, weft_exprs loops, const weft_expr *loop,
                              bool is_nested)
{
    if (weft_holds_product(p, loop))
        return is_nested;
    WEFT_EACH (other, loops) {
        if (!is_nested && !stage->swept && weft_holds_product(p, *other) && weft_contains(p->ir, *other, loop))
            return true;
    }
    return false;
}

/* A stage with few points can share a long reduction among blocks only if that waits for no other. */
static bool hoists(weft_pipeline *p, int at, const weft_expr *loop)
{
    const weft_stage *stage = p->stages.items[at];
    bool has_columns = weft_waits_down_columns(p, stage);
    weft_exprs outer =
        has_columns || weft_points(p, stage) < WEFT_FEW_ROWS ? weft_outer_loops(p->ir, stage) : (weft_exprs){0};
    bool is_outer = false, is_awaited = false;
    WEFT_EACH (other, outer) {
        is_outer |= *other == loop;
        is_awaited |= *other != loop && (has_columns || weft_trips(p, *other) > WEFT_LONG_TRIPS) &&
                      weft_contains(p->ir, *other, loop);
    }
    return is_outer && is_awaited && weft_decide(p, WEFT_HOIST, at);
}

/* Either the stage has too few points for its blocks, or each thread would walk a row of its own. */
bool weft_is_buried(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop)
{
    const weft_var *outer = NULL;
    for (int k = 0; k < loop->free.count; k++) {
        const weft_var *var = loop->free.items[k];
        if (var->role == WEFT_VAR_STATE)
            return false;
        outer = var->role == WEFT_VAR_INDEX && weft_axis_of(stage, var->expr) < 0 ? var : outer;
    }
    if (!outer || stage->swept || !loop->loop->terms || weft_trips(p, loop) < LEAST_BURIED_TRIPS)
        return false;
    weft_exprs reads = weft_collect(p->ir, &loop, 1, WEFT_EXPR_READ);
    bool walks_rows = false;
    WEFT_EACH (read, reads)
        walks_rows |=
            !weft_varies_alone(loop->loop, loop, *read) && weft_stride_along(p, *read, loop->loop->index) == 1;
    return walks_rows || weft_points(p, stage) < WEFT_FEW_ROWS;
}

/* A product within a reduction that is too short to give it a side of its tiles, or that gives it none. */
static bool is_cramped(const weft_pipeline *p, const weft_stage *stage, weft_exprs loops, const weft_expr *loop)
{
    const weft_expr *factors[2];
    WEFT_EACH (other, loops) {
        if (weft_trips(p, loop) >= LEAST_BURIED_TRIPS && weft_binds(*other, loop) &&
            weft_trips(p, *other) < WEFT_SHORT_STEPS &&
            (weft_inner_product(p->ir, *other) == loop ||
             (weft_has_reuse(p, stage, loop) && weft_find_factors(p->ir, loop->loop, factors))))
            return true;
    }
    return false;
}

/* Whether a long loop is repeated so often that to store it for all of the square around its triangle is less work. */
static bool is_repeated_in_triangle(const weft_pipeline *p, const weft_expr *loop, weft_exprs scope, weft_exprs indices)
{
    double square = 1;
    WEFT_EACH (index, indices) {
        const weft_var *var = (*index)->var;
        square *= (double)weft_typical(
            p, weft_sub(p->ir, weft_extreme_of(p->ir, var->hi, true), weft_extreme_of(p->ir, var->lo, false)));
    }
    return weft_trips(p, loop) > SHORT_TRIPS && !weft_is_prefix(p->ir, loop) &&
           weft_volume(p, scope) > TOLERATED_REPEATS * square;
}

static bool extract_one(weft_pipeline *p, int at)
{
    const weft_stage *stage = p->stages.items[at];
    weft_exprs loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP);
    const weft_expr *own_scan = weft_stage_scan(p->ir, stage);
    bool has_product = false;
    for (int k = loops.count - 1; k >= 0; k--) {
        const weft_expr *loop = loops.items[k];
        weft_exprs indices = {0}, scope = weft_scope(p->ir, stage, loops, loop);
        if (loop == own_scan || weft_is_recomputed(p, loop))
            continue;
        bool spans_more = false, can_span = find_indices(p->ir, stage, loop, &indices, &spans_more);
        can_span = can_span && (!spans_more || is_repeated_in_triangle(p, loop, scope, indices));
        p->is_staged_anew |= can_span && spans_more;
        int scanned = indices.count - 1;
        while (scanned >= 0 && !weft_is_scan(loop, indices.items[scanned]->var))
            scanned--;
        if (straighten(p, at, loop, can_span && scanned >= 0))
            return true;
        if (!can_span)
            continue;
        if (scanned < 0 && indices.count > 1 && weft_store_shifted(p, at, loop, indices))
            return true;
        bool is_long = weft_trips(p, loop) > SHORT_TRIPS;
        bool is_repeated = weft_volume(p, scope) > TOLERATED_REPEATS * weft_volume(p, indices);
        bool is_product = scope.count == stage->axis_count && weft_needs_tiles(p, stage, loop);
        bool is_nested = scope.count > stage->axis_count;
        bool leaves = scanned >= 0 || (is_long && (is_repeated || (is_product && has_product) || hoists(p, at, loop) ||
                                                   hinders_unfolding(p, stage, loops, loop, is_nested) ||
                                                   (is_product && weft_turn_batch(p, at, loop, indices))));
        bool may_leave = is_long ? is_cramped(p, stage, loops, loop) || weft_is_buried(p, stage, loop)
                                 : is_repeated && is_nested && weft_trips(p, loop) >= WEFT_LEAST_HOISTED_TRIPS;
        if (leaves || (may_leave && weft_decide(p, WEFT_HOIST, at))) {
            const weft_expr **reads = scanned < 0 && is_long && is_nested
                                          ? weft_store_by_digits(p, at, loop, indices)
                                          : weft_store_results(p, at, loop, indices, scanned);
            weft_replace_results(p->ir, p->stages.items[at + 1], 1, &loop, reads);
            return true;
        }
        has_product |= is_long && is_product;
    }
    return false;
}

void weft_extract_loops(weft_pipeline *p)
{
    for (int after = 0; after < p->stages.count; after++)
        weft_stack_choices(p, p->stages.count - 1 - after);
    for (int at = 0; at < p->stages.count;)
        at += !weft_stack_products(p, at) && !extract_one(p, at);
}
