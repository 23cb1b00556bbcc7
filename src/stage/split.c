/* Cuts a stage's reductions, or its scan, into parts that different blocks take. The parts are joined in order. */
#include "stage/stage.h"

#include <string.h>

static bool is_splittable(const weft_stage *stage, const weft_expr *loop)
{
    return loop->loop->terms && !loop->loop->lo->has_loop && !loop->loop->hi->has_loop &&
           !(stage->swept && weft_uses(loop->loop->lo, stage->swept));
}

/* The outer reductions that need no other. */
static weft_exprs splittable_loops(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs outer = weft_outer_loops(ir, stage), found = {0};
    WEFT_EACH (loop, outer) {
        bool is_free = is_splittable(stage, *loop);
        for (const weft_expr **other = outer.items; other < loop; other++)
            is_free = is_free && !weft_contains(ir, *loop, *other);
        if (is_free)
            WEFT_PUSH(ir->arena, found, *loop);
    }
    return found;
}

bool weft_can_split(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *scan = weft_stage_scan(p->ir, stage);
    for (int k = 0; k < stage->axis_count; k++)
        if (!weft_host_knows(stage->axes[k]->hi))
            return false;
    WEFT_EACH (store, stage->stores) {
        if (stage->swept && !store->in_sweep)
            return false;
    }
    if (stage->is_serial || stage->serial_axis || stage->reduction || stage->kept.count ||
        stage->axis_count >= WEFT_MAX_RANK)
        return false;
    return stage->swept ? scan && is_splittable(stage, scan) : splittable_loops(p->ir, stage).count > 0;
}

static const weft_expr *part_length(weft_ir *ir, const weft_expr *length, int parts, int64_t granule)
{
    return weft_muli(ir, weft_ceil_div(ir, weft_max(ir, length, weft_int(ir, 1)), parts * granule), granule);
}

/* The reduction from lo to hi. Its index starts at 0, so that the alignment of lo shows in the subscripts. */
static const weft_expr *reduce_between(weft_ir *ir, const weft_loop *loop, const weft_expr *lo, const weft_expr *length)
{
    const weft_var *index = weft_new_index(ir, loop->index->name, WEFT_VAR_INDEX, weft_int(ir, 0), length);
    const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        terms[k] = weft_substitute1(ir, loop->terms[k], loop->index, weft_add(ir, lo, index->expr));
    return weft_reduce_over(ir, loop, index, terms);
}

/* Stores each part's results, and gives the reduction of the first `count` parts. */
static const weft_expr *store_parts(weft_ir *ir, weft_stage *first, const weft_expr *partial, const weft_expr *count)
{
    const weft_loop *loop = partial->loop;
    const weft_var *index = weft_new_index(ir, "part", WEFT_VAR_INDEX, weft_int(ir, 0), count);
    const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++) {
        const weft_buffer *buffer = weft_temporary_for(ir, first, "partial", loop->state[k]->type);
        weft_add_store(ir, first, buffer, weft_result(ir, partial, k));
        terms[k] = weft_substitute1(ir, weft_read_at_axes(ir, first, buffer), first->axes[0], index->expr);
    }
    return weft_reduce_over(ir, loop, index, terms);
}

static void split_reductions(weft_ir *ir, weft_stage *first, weft_stage *second, int parts, int64_t granule)
{
    weft_exprs loops = splittable_loops(ir, second), values = {0};
    WEFT_EACH (each, loops) {
        const weft_loop *loop = (*each)->loop;
        const weft_expr *total = weft_sub(ir, loop->hi, loop->lo), *length = part_length(ir, total, parts, granule);
        const weft_expr *skipped = weft_mul(ir, first->axes[0]->expr, length);
        const weft_expr *partial = reduce_between(ir, loop, weft_add(ir, loop->lo, skipped),
                                                  weft_min(ir, length, weft_sub(ir, total, skipped)));
        const weft_expr **results = weft_results_of(ir, store_parts(ir, first, partial, weft_int(ir, parts)));
        for (int k = 0; k < loop->width; k++)
            WEFT_PUSH(ir->arena, values, results[k]);
    }
    weft_replace_results(ir, second, loops.count, loops.items, values.items);
}

/* Makes `second` scan one part. With a first stage, that reduces each part, and the scan starts from those before. */
static void split_scan(weft_ir *ir, weft_stage *first, weft_stage *second, const weft_var *part,
                       const weft_expr *length)
{
    const weft_var *old = second->swept;
    const weft_expr *scan = weft_stage_scan(ir, second);
    const weft_loop *loop = scan->loop;
    const weft_expr *skipped = weft_mul(ir, part->expr, length);
    const weft_expr *lo = weft_max(ir, loop->lo, weft_substitute1(ir, loop->hi, old, weft_addi(ir, skipped, -1)));
    if (weft_substitute1(ir, lo, part, weft_int(ir, 0)) != loop->lo)
        lo = weft_select(ir, weft_eqi(ir, part->expr, 0), loop->lo, lo);
    const weft_var *step = weft_new_index(ir, old->name, WEFT_VAR_INDEX, old->lo, length);
    const weft_expr *at = weft_add(ir, skipped, step->expr);
    const weft_expr *within = reduce_between(ir, loop, lo, weft_sub(ir, weft_substitute1(ir, loop->hi, old, at), lo));
    const weft_expr **values = weft_results_of(ir, within);
    if (first) {
        const weft_expr *hi = weft_substitute1(ir, loop->hi, old, weft_addi(ir, weft_add(ir, skipped, length), -1));
        const weft_expr *before =
            store_parts(ir, first, reduce_between(ir, loop, lo, weft_sub(ir, hi, lo)), part->expr);
        weft_combine(ir, loop, weft_results_of(ir, before), values, values);
    }
    weft_replace_results(ir, second, 1, &scan, values);
    second->axes[weft_axis_of(second, old->expr)] = second->swept = step;
    weft_substitute_stage(ir, second, 1, &old, &at);
    WEFT_EACH (store, second->stores)
        store->guard = weft_and(ir, store->guard, weft_lt(ir, at, old->hi));
    memmove(second->axes + 1, second->axes, (size_t)second->axis_count++ * sizeof part);
    second->axes[0] = part;
}

void weft_split_stage(const weft_pipeline *p, const weft_stage *stage, int parts, int64_t granule, weft_stage *pair[2])
{
    weft_ir *ir = p->ir;
    weft_stage *first = pair[0] = WEFT_NEW(ir->arena, weft_stage),
               *second = pair[1] = weft_copy_stage(ir->arena, stage);
    weft_add_axis(ir, first, "part", weft_int(ir, parts));
    for (int k = 0; k < stage->axis_count; k++)
        if (stage->axes[k] != stage->swept)
            first->axes[first->axis_count++] = stage->axes[k];
    first->has_parts = true;
    first->in_halves = stage->in_halves;
    first->why = weft_format(ir->arena, "the reduction in %d parts, to give more blocks work", parts);
    second->in_halves = false;
    second->fused = NULL;
    second->fusion = WEFT_FUSE_NONE;
    second->why = "joins the parts in a fixed order";
    if (stage->swept)
        split_scan(ir, first, second, first->axes[0], part_length(ir, stage->swept->hi, parts, granule));
    else
        split_reductions(ir, first, second, parts, granule);
}

void weft_relay_stage(const weft_pipeline *p, const weft_stage *stage, int64_t length, weft_stage *pair[2])
{
    weft_ir *ir = p->ir;
    weft_stage *clearing = pair[0] = WEFT_NEW(ir->arena, weft_stage),
               *scanning = pair[1] = weft_copy_stage(ir->arena, stage);
    const weft_loop *loop = weft_stage_scan(ir, stage)->loop;
    const weft_expr *zero = weft_int(ir, 0), *parts = weft_ceil_div(ir, stage->swept->hi, length);
    const weft_expr *dims[] = {weft_int(ir, 1), weft_add(ir, parts, weft_divi(ir, parts, WEFT_RELAY_GROUP)), zero};
    for (int k = 0; k < stage->axis_count; k++)
        dims[0] = stage->axes[k] == stage->swept ? dims[0] : weft_mul(ir, dims[0], stage->axes[k]->hi);
    for (int k = 0; k < loop->width; k++)
        dims[2] = weft_addi(ir, dims[2], weft_types[loop->state[k]->type].bytes / 4);
    for (int k = 0; k < WEFT_COUNT(dims); k++)
        weft_add_axis(ir, clearing, (const char *[]){"row", "entry", "word"}[k], dims[k]);
    scanning->relay = weft_temporary_for(ir, clearing, "relay", WEFT_U64);
    weft_add_store(ir, clearing, scanning->relay, weft_zero(ir, WEFT_U64));
    clearing->why = "clears the places where the blocks of a scan post their totals";
    scanning->why = "one pass: each block scans a part, and waits for the totals of those before it";
    split_scan(ir, NULL, scanning, weft_new_index(ir, "part", WEFT_VAR_INDEX, zero, parts), weft_int(ir, length));
}

void weft_flag_stage(const weft_pipeline *p, const weft_stage *stage, int64_t flags, weft_stage *pair[2])
{
    weft_ir *ir = p->ir;
    pair[0] = WEFT_NEW(ir->arena, weft_stage);
    pair[1] = weft_copy_stage(ir->arena, stage);
    weft_add_axis(ir, pair[0], "flag", weft_int(ir, flags));
    pair[1]->relay = weft_temporary_for(ir, pair[0], "flags", WEFT_U32);
    weft_add_store(ir, pair[0], pair[1]->relay, weft_zero(ir, WEFT_U32));
    pair[0]->why = "clears the flags by which blocks hand over their pieces of a tile";
}
