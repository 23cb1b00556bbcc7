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

static void join_loops(weft_ir *ir, weft_stage *stage, const weft_expr *a, const weft_expr *b)
{
    const weft_var *index = weft_new_index(ir, a->loop->index->name, WEFT_VAR_INDEX, a->loop->lo, a->loop->hi);
    const weft_var *state[MAX_JOINT_WIDTH], *other[MAX_JOINT_WIDTH];
    const weft_expr *first[MAX_JOINT_WIDTH], *terms[MAX_JOINT_WIDTH], *next[MAX_JOINT_WIDTH], *results[MAX_JOINT_WIDTH];
    int width = 0;
    for (int side = 0; side < 2; side++) {
        const weft_loop *old = (side ? b : a)->loop, *fresh = weft_reduce_over(ir, old, old->index, old->terms)->loop;
        for (int k = 0; k < old->width; k++, width++) {
            state[width] = fresh->state[k];
            other[width] = fresh->other[k];
            first[width] = fresh->first[k];
            next[width] = fresh->next[k];
            terms[width] = weft_substitute1(ir, old->terms[k], old->index, index->expr);
        }
    }
    const weft_expr *joint =
        weft_loop_expr(ir, &(weft_loop){index, index->lo, index->hi, width, state, other, first, terms, next});
    for (int k = 0; k < width; k++)
        results[k] = weft_result(ir, joint, k);
    weft_replace_results(ir, stage, 2, (const weft_expr *[]){a, b}, results);
}

static bool join_some_loops(const weft_pipeline *p, weft_stage *stage)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    for (int b = 1; b < WEFT_MIN(loops.count, 2 * MAX_JOINT_WIDTH); b++) {
        for (int a = 0; a < b; a++) {
            if (can_join(p, stage, loops.items[a], loops.items[b])) {
                join_loops(p->ir, stage, loops.items[a], loops.items[b]);
                return true;
            }
        }
    }
    return false;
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
        while (join_some_loops(p, stage))
            continue;
        bool is_map = !stage->swept && !weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP).count;
        for (int k = stage->axis_count - 2; is_map && k >= 0; k--)
            merge_axes(p->ir, stage, k);
    }
}
