/* The last changes to each stage: loops over one range become one loop, and contiguous axes one axis. */
#include "stage/stage.h"

#include <string.h>

enum { MAX_JOINT_WIDTH = 16 };

static bool can_join(const weft_pipeline *p, const weft_stage *stage, const weft_expr *a, const weft_expr *b)
{
    const weft_loop *x = a->loop, *y = b->loop;
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(a, stage->axes[k]) != weft_uses(b, stage->axes[k]))
            return false;
    return x->terms && y->terms && x->lo == y->lo && x->hi == y->hi && x->width + y->width <= MAX_JOINT_WIDTH &&
           !weft_contains(p->ir, b, a) && !weft_has_reuse(p, stage, a) && !weft_has_reuse(p, stage, b);
}

static bool join_some_loops(const weft_pipeline *p, weft_stage *stage)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    for (int b = 1; b < WEFT_MIN(loops.count, 2 * MAX_JOINT_WIDTH); b++) {
        for (int a = 0; a < b; a++) {
            if (can_join(p, stage, loops.items[a], loops.items[b])) {
                const weft_expr *pair[] = {loops.items[a], loops.items[b]};
                weft_replace_results(p->ir, stage, 2, pair, weft_results_of(p->ir, weft_join_loops(p->ir, 2, pair)));
                return true;
            }
        }
    }
    return false;
}

void weft_join_outer_loops(const weft_pipeline *p, weft_stage *stage)
{
    while (join_some_loops(p, stage))
        continue;
}

static bool runs_on(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts, const weft_var *slow,
                    const weft_var *fast)
{
    const weft_expr *offset = weft_offset(ir, buffer, subscripts), *inside = weft_inside(ir, buffer, subscripts);
    int64_t slow_step, fast_step, row_step;
    return !weft_uses(inside, slow) && !weft_uses(inside, fast) && weft_coefficient(offset, slow, &slow_step) &&
           weft_coefficient(offset, fast, &fast_step) &&
           !__builtin_mul_overflow(fast_step, fast->hi->value.i, &row_step) && slow_step == row_step;
}

static void merge_axes(weft_ir *ir, weft_stage *stage, int k)
{
    const weft_var *pair[] = {stage->axes[k], stage->axes[k + 1]};
    weft_exprs reads = weft_stage_find(ir, stage, WEFT_EXPR_READ);
    bool merges = weft_is_const(pair[1]->hi) && pair[1]->hi->value.i > 0 && pair[1]->hi->value.i < INT32_MAX;
    WEFT_EACH (read, reads)
        merges = merges && runs_on(ir, (*read)->buffer, (*read)->args, pair[0], pair[1]);
    WEFT_EACH (store, stage->stores)
        merges = merges && runs_on(ir, store->buffer, store->subscripts, pair[0], pair[1]);
    if (!merges)
        return;
    const weft_var *both = weft_new_index(ir, weft_format(ir->arena, "%s%s", pair[0]->name, pair[1]->name),
                                          WEFT_VAR_INDEX, pair[0]->lo, weft_mul(ir, pair[0]->hi, pair[1]->hi));
    stage->axes[k] = both;
    memmove(stage->axes + k + 1, stage->axes + k + 2, (size_t)(--stage->axis_count - k - 1) * sizeof both);
    weft_substitute_stage(
        ir, stage, 2, pair,
        (const weft_expr *[]){weft_div(ir, both->expr, pair[1]->hi), weft_mod(ir, both->expr, pair[1]->hi)});
}

void weft_tidy_stages(weft_pipeline *p)
{
    WEFT_EACH (each, p->stages) {
        weft_stage *stage = *each;
        weft_join_outer_loops(p, stage);
        bool is_map = !stage->swept && !stage->serial_axis && !stage->kept.count && !stage->demand.axis &&
                      !weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP).count;
        for (int k = stage->axis_count - 2; is_map && k >= 0; k--)
            merge_axes(p->ir, stage, k);
    }
}
