/* Proposals for a GPU, for stencils and filters, whose neighbouring points read the same elements. */
#include "schedule/gpu_block.h"
#include "stage/stencil.h"

enum { LEAST_MARCHED_READS = 5, MOST_MARCHED_STORES = 3 };

/* A filter's steps are unrolled by whole rows, so that a thread's points share what they read. */
static void propose_window(weft_profile *s, int threads, bool with_runs)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, vector = with_runs ? weft_run_along(s, s->extents[axis], s->stage->axis_count == 1) : 1;
    int rows = axis > 0 ? weft_power_above((double)s->extents[axis - 1], WEFT_MAX(8 / vector, 1)) : 1;
    weft_set_axis(&c, axis, weft_threads_across((double)s->extents[axis] / vector, threads), vector,
                  rows > 1 ? 1 : WEFT_MAX(4 / vector, 1));
    if (rows > 1)
        weft_set_axis(&c, axis - 1, 1, 1, rows);
    c.fast = s->stage->axis_count - axis;
    c.unroll = 8;
    for (int steps = 5; steps <= MOST_UNROLLED_STEPS; steps++)
        c.unroll = s->trips % steps ? c.unroll : steps;
    if (vector > 1 && s->loop->loop->index->digit_count < 2) { /* Each turn then starts at a whole vector. */
        c.run = s->can_share ? vector : 1;
        c.unroll = MOST_UNROLLED_STEPS / c.run;
    }
    c.peel = 1;
    weft_fill_block(s, &c, threads);
    if (weft_count_unrolled_nodes(s, &c) <= 4 * MOST_UNROLLED_NODES) /* Most are subscripts, which fold. */
        weft_offer(s, &c, AFTER_PRODUCTS);
    else
        weft_offer_within_size(s, &c);
}

/* An axis along which a read of the loop moves as it does along the dense axis, as a shift in a correlation; or -1. */
static int find_shift_axis(const weft_profile *s)
{
    weft_exprs reads = weft_collect(s->pipeline->ir, &s->loop, 1, WEFT_EXPR_READ);
    const weft_var *dense = s->stage->axes[s->dense_axis];
    WEFT_EACH (read, reads) {
        for (int k = 0; k < s->stage->axis_count && weft_stride_along(s->pipeline, *read, dense) == 1; k++)
            if (k != s->dense_axis && s->extents[k] > 2 &&
                weft_stride_along(s->pipeline, *read, s->stage->axes[k]) == 1)
                return k;
    }
    return -1;
}

/* A thread takes a run of points at each of several shifts, which all read the same few vectors. */
static void propose_shifts(weft_profile *s, int threads, int shifts)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, vector = WEFT_MIN(weft_run_along(s, s->extents[axis], false), 4);
    weft_set_axis(&c, axis, weft_threads_across((double)s->extents[axis] / vector, threads), vector, 1);
    weft_set_axis(&c, shifts, 1, 1,
                  s->extents[shifts] <= MOST_LOOP_POINTS ? (int)s->extents[shifts] : MOST_LOOP_POINTS / 2);
    for (int k = axis - 1; k >= 0; k--)
        if (k != shifts)
            weft_set_axis(&c, k, weft_threads_across((double)s->extents[k], threads / weft_block_threads(s->stage, &c)),
                          1, 1);
    c.fast = s->stage->axis_count - axis;
    c.unroll = 2;
    c.peel = 1;
    weft_offer_within_size(s, &c);
}

/* A march would write them all out, for each of a thread's points. */
static bool has_costly_steps(const weft_profile *s)
{
    weft_exprs operations = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_OP);
    WEFT_EACH (e, operations) {
        if (s->trips > MOST_LOOP_POINTS && weft_is_costly_function((*e)->op) && (*e)->has_memory &&
            weft_binds(s->loop, *e))
            return true;
    }
    return false;
}

/* Marches are short: after long ones the blocks are far apart, and the memory is slower for it. Narrow elements need
 * more work for each byte, which pays for a longer one. */
static void propose_march(weft_profile *s, const weft_stencil *stencil, int threads, int rows)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, middle = axis - 1 > stencil->axis ? axis - 1 : -1;
    bool is_crowded = s->stage->stores.count > MOST_MARCHED_STORES; /* With so many fields, registers are short. */
    int vector = WEFT_MIN(weft_run_along(s, s->extents[axis], false), (middle < 0 ? 8 : 4) / (1 + is_crowded));
    int most = (middle < 0 ? 128 : 64) / (1 + is_crowded);
    threads /= 1 + is_crowded;
    rows = is_crowded ? 1 : rows;
    int64_t runs = s->extents[axis] / vector;
    weft_set_axis(&c, axis,
                  runs <= most  ? (int)runs
                  : vector == 1 ? most
                                : weft_threads_across((double)runs, most),
                  vector, 1);
    if (middle >= 0) {
        int own = !is_crowded && vector * s->least_bytes < RUN_BYTES ? 2 : 1;
        weft_set_axis(&c, middle, weft_threads_across((double)s->extents[middle] / own, threads / c.threads[axis]), own,
                      1);
    }
    for (int k = stencil->axis - 1; k >= 0; k--)
        weft_set_axis(&c, k, weft_power_above((double)s->extents[k], most / weft_block_threads(s->stage, &c)), 1, 1);
    c.tile[stencil->axis] = rows;
    int length = is_crowded                                                 ? 4
                 : middle >= 0 && stencil->reads.count > WIDE_STENCIL_READS ? 16
                 : stencil->reach > 2                                       ? 8
                                                                            : 4;
    c.window = WEFT_MAX(length * (s->least_bytes < 4 ? 2 : 1) / rows, 2);
    c.fast = s->stage->axis_count - axis;
    c.peel = s->bends;
    weft_offer_within_size(s, &c);
}

void weft_propose_stencils(weft_profile *s, int threads, bool wants_team, bool is_nested)
{
    weft_stencil stencil = {.axis = -1};
    if (!wants_team && !s->is_heavy && !has_costly_steps(s))
        stencil = weft_find_stencil(s->pipeline, s->stage);
    /* The caches serve a small stencil of two axes as well, unless it has weights to read too. */
    if (stencil.axis >= 0 && stencil.axis < s->dense_axis &&
        (stencil.reads.count >= LEAST_MARCHED_READS || stencil.axis < s->dense_axis - 1 || s->loop)) {
        bool is_light =
            stencil.axis == s->dense_axis - 1 && stencil.reach > 2 && s->least_bytes >= 4 && stencil.reads.count <= 32;
        if (stencil.axis == s->dense_axis - 1 || stencil.reach <= 4) /* Deep planes leave no registers for more rows. */
            propose_march(s, &stencil, threads, is_light ? 4 : 2);
        propose_march(s, &stencil, threads, 1);
    }
    if (!s->loop || is_nested || s->dense_axis < 0)
        return;
    int shifts = wants_team || s->gathers || s->stage->swept ? -1 : find_shift_axis(s);
    if (shifts >= 0)
        propose_shifts(s, threads / 2, shifts);
    if (s->is_window && !s->is_heavy && s->trips > 8) {
        propose_window(s, threads / 2, true);
        propose_window(s, threads / 2, false);
    }
}
