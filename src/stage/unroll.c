/* Writes a short axis out, such as the components of a force: one point then stores them all, and works out once what
 * they share. Short loops are written out by the same means. */
#include "stage/stage.h"

enum {
    MOST_UNROLLED_NODES = 8192,
    MOST_FURTHER_POINTS = 7 /* Of a second axis. A longer one fills a vector, and is better left to the lanes. */
};

static bool is_short(const weft_expr *extent)
{
    return weft_is_const(extent) && extent->value.i > 0 && extent->value.i <= WEFT_SHORT_STEPS;
}

void weft_write_out(weft_ir *ir, const weft_loop *loop, const weft_expr **results)
{
    const weft_expr **next = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
    int64_t steps = weft_sub(ir, loop->hi, loop->lo)->value.i;
    for (int k = 0; k < loop->width; k++)
        results[k] = loop->first[k];
    for (int64_t step = 0; step < steps; step++) {
        const weft_expr *at = weft_addi(ir, loop->lo, step);
        for (int k = 0; k < loop->width; k++)
            next[k] = weft_substitute1(ir, loop->terms ? loop->terms[k] : loop->next[k], loop->index, at);
        for (int k = 0; k < loop->width && !loop->terms; k++)
            next[k] = weft_substitute(ir, next[k], loop->width, loop->state, results);
        if (loop->terms)
            weft_accumulate(ir, loop, results, next, next);
        for (int k = 0; k < loop->width; k++)
            results[k] = next[k];
    }
}

static const weft_expr *write_out_rule(void *data, const weft_expr *e)
{
    weft_rewriter *rewriter = data;
    weft_ir *ir = rewriter->ir;
    if (e->kind != WEFT_EXPR_RESULT)
        return e->has_loop ? NULL : e;
    const weft_expr *loop = weft_rewrite(rewriter, e->args[0]), *steps = weft_sub(ir, loop->loop->hi, loop->loop->lo);
    if (!is_short(steps) || steps->value.i * weft_count_nodes(ir, &loop, 1) > MOST_UNROLLED_NODES ||
        weft_collect(ir, &loop, 1, WEFT_EXPR_LOOP).count > 1)
        return NULL;
    const weft_expr **results = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->loop->width);
    weft_write_out(ir, loop->loop, results);
    return results[e->value.i];
}

const weft_expr *weft_write_out_short_loops(weft_ir *ir, const weft_expr *e)
{
    weft_rewriter rewriter = {.ir = ir, .rule = write_out_rule, .data = &rewriter};
    return weft_rewrite(&rewriter, e);
}

/* The shortest axis, if it is short, has at most so many points, and leaves a longer one. Or -1. */
static int find_short_axis(const weft_stage *stage, int64_t most)
{
    int found = -1;
    int64_t longest = 0;
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_expr *extent = stage->axes[k]->hi;
        longest = WEFT_MAX(longest, extent->most);
        if (is_short(extent) && extent->value.i > 1 && (found < 0 || extent->value.i <= stage->axes[found]->hi->most))
            found = k;
    }
    return found >= 0 && stage->axes[found]->hi->most <= WEFT_MIN(most, longest - 1) ? found : -1;
}

void weft_unroll_axis(weft_ir *ir, weft_stage *stage, int axis)
{
    const weft_stage whole = *stage;
    const weft_var *var = stage->axes[axis];
    for (int k = axis; k < whole.axis_count - 1; k++)
        stage->axes[k] = whole.axes[k + 1];
    stage->axis_count--;
    stage->stores.count = stage->stores.capacity = 0;
    stage->stores.items = NULL;
    for (int64_t step = 0; step < var->hi->value.i; step++) {
        weft_stage *copy = weft_copy_stage(ir->arena, &whole);
        weft_substitute_stage(ir, copy, 1, &var, (const weft_expr *[]){weft_int(ir, step)});
        WEFT_EACH (store, copy->stores)
            WEFT_PUSH(ir->arena, stage->stores, *store);
    }
}

/* Each point along the axis has elements of its own in the large arrays. So if it has a long loop, they have nothing to
 * share. Otherwise they may share small arrays, but only as the points along some longer axis do anyway. */
static bool is_batch(const weft_pipeline *p, const weft_stage *stage, const weft_var *axis)
{
    weft_exprs loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP),
               reads = weft_stage_find(p->ir, stage, WEFT_EXPR_READ);
    bool is_long = false, shares_nothing = true, shares_little = true, has_own = false;
    WEFT_EACH (loop, loops)
        is_long |= weft_trips(p, *loop) > WEFT_SHORT_STEPS;
    WEFT_EACH (read, reads) {
        int rank = (*read)->buffer->rank;
        bool is_own = rank > 1 && (*read)->args[0] == axis->expr, is_small = false;
        for (int k = 1; k < rank - 2 && is_long; k++)
            is_own |= (*read)->args[k] == axis->expr;
        for (int k = 0; k < stage->axis_count; k++)
            is_small |= stage->axes[k]->hi->most >= WEFT_SHORT_STEPS && !weft_uses(*read, stage->axes[k]);
        has_own |= is_own;
        shares_nothing &= is_own;
        shares_little &= is_own || (is_small && !weft_uses(*read, axis));
    }
    return shares_nothing ? is_long : shares_little && has_own;
}

void weft_unroll_short_axes(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    for (int at = 0; at < p->stages.count; at++) {
        weft_stage *stage = p->stages.items[at];
        int64_t room = WEFT_MIN(WEFT_SHORT_STEPS, MOST_UNROLLED_NODES / (1 + weft_stage_nodes(ir, stage) / 4));
        bool may = weft_stage_writes(stage, p->fault_flag) < stage->stores.count && find_short_axis(stage, room) >= 0;
        WEFT_EACH (store, stage->stores)
            may &= !store->adds && !store->stays && !weft_stage_reads(ir, stage, store->buffer);
        if (!may || is_batch(p, stage, stage->axes[find_short_axis(stage, room)]) || !weft_decide(p, WEFT_UNROLL, at))
            continue;
        weft_rewriter writer = {.ir = ir, .rule = write_out_rule, .data = &writer};
        weft_rewrite_stage(stage, &writer);
        for (int axis; (axis = find_short_axis(stage, room)) >= 0;) {
            room = WEFT_MIN(room / stage->axes[axis]->hi->value.i, MOST_FURTHER_POINTS);
            weft_unroll_axis(ir, stage, axis);
        }
    }
}
