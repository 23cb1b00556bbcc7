/* Proposals for a GPU in which each thread takes whole points, and the order of all proposals. */
#include "schedule/gpu_block.h"

enum { OPERATIONS_OF_A_BYTE = 8, MOST_FIELD_BYTES = 320, LONG_ROW_BYTES = 48 << 10 };

/* Whether the rows along `second` have more bytes in common, such as a table of angles, than each has of its own. */
static bool shares_most_reads(const weft_profile *s, int axis, int second)
{
    weft_exprs reads = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_READ);
    int surplus = 0;
    WEFT_EACH (read, reads) {
        if (weft_uses(*read, s->stage->axes[axis]))
            surplus += (weft_uses(*read, s->stage->axes[second]) ? -1 : 1) * weft_types[(*read)->type].bytes;
    }
    return surplus > 0;
}

/* Each thread takes whole points. */
static void propose_map(weft_profile *s, int threads, int repeats, bool with_runs)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, count = s->stage->axis_count;
    if (axis < 0) {
        weft_offer_within_size(s, &c);
        return;
    }
    double plenty = s->points / (s->machine->units * THREADS_TO_FILL_A_UNIT / 4.0);
    bool is_scarce = plenty < 4 && !(s->can_split && s->trips > 256);
    bool is_lone = s->points == (double)s->extents[axis];
    int vector = with_runs && !is_scarce ? weft_run_along(s, s->extents[axis], is_lone) : 1;
    int second = s->reused_axis >= 0 && s->reused_axis != axis ? s->reused_axis : axis > 0 ? axis - 1 : axis;
    for (int k = 0; k < count && s->has_reuse; k++)
        second = s->sides[k] != WEFT_SIDE_BATCH && s->sides[k] != s->sides[axis] ? k : second;
    if (!s->loop && vector * s->least_bytes < RUN_BYTES / 2) /* Narrow loads need more of them in flight. */
        repeats = WEFT_MAX(repeats, WEFT_MIN(RUN_BYTES / (vector * s->least_bytes), 8));
    if (!s->loop && shares_most_reads(s, axis, second))
        repeats = WEFT_MAX(repeats, 4);
    if (s->loop && !s->has_reuse)
        repeats = WEFT_MIN(repeats, WEFT_MAX(MOST_LOOP_POINTS / vector, 1));
    repeats = plenty < 8 * vector || s->is_heavy ? 1 : (int)WEFT_MIN(repeats, s->extents[second]);
    if (s->loop && s->can_share && s->trips >= 64 && plenty < vector)
        c.team = threads / WARP_THREADS;
    while (s->trips >= LONG_LOOP_STEPS && !s->can_split && c.team == 1 && threads > WARP_THREADS &&
           s->points < (double)threads * s->machine->units)
        threads /= 2; /* So few points reach every multiprocessor only in small blocks. */
    int across = weft_threads_across((double)s->extents[axis] / vector, threads / c.team);
    weft_set_axis(&c, axis, across, vector, second == axis ? repeats : 1);
    if (second != axis)
        weft_set_axis(&c, second, 1, 1, repeats);
    c.fast = count - axis;
    c.run = s->has_reuse && s->can_share && c.team == 1 ? WEFT_MIN(weft_run_along(s, s->trips, false), 4) : 1;
    c.unroll = s->scan && is_scarce ? WEFT_MAX(32 / s->least_bytes, 8) /* Nothing else hides the waits for its reads. */
               : s->is_heavy        ? 1
               : s->trips <= (is_scarce ? 8LL : 4LL) * c.run     ? (int)s->trips / c.run
               : c.run == 1 && s->trips % 4 && s->trips % 3 == 0 ? 3
                                                                 : 4 / c.run;
    c.peel = s->bends || s->extents[axis] % vector != 0 || !weft_is_const(s->stage->axes[axis]->hi);
    weft_fill_block(s, &c, threads);
    weft_split_to_fill(s, &c, 1);
    if (s->scan && !s->can_share && plenty <= 1)
        c.resident = WEFT_MAX(WALKING_THREADS / weft_block_threads(s->stage, &c), 1);
    if (s->adds && plenty > 64) {
        weft_choice own = c;
        own.privatize = 1;
        own.persistent = 2 * THREADS_TO_FILL_A_UNIT / threads;
        weft_offer_within_size(s, &own);
    }
    weft_offer_within_size(s, &c);
}

/* A long body may yet be bound by memory, if it has many fields. Runs then pay as far as registers hold them. */
static void propose_fields(weft_profile *s, int threads, int run_bytes)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, vector = run_bytes / s->most_bytes;
    if (vector == 1 || s->stage->stores.count * run_bytes > MOST_FIELD_BYTES || s->nodes > MOST_UNROLLED_NODES ||
        s->nodes * s->points > OPERATIONS_OF_A_BYTE * s->traffic_bytes || s->extents[axis] % (WARP_THREADS * vector) ||
        !weft_is_const(s->stage->axes[axis]->hi))
        return;
    weft_set_axis(&c, axis, weft_threads_across((double)s->extents[axis] / vector, threads), vector, 1);
    c.fast = s->stage->axis_count - axis;
    c.peel = s->bends;
    weft_fill_block(s, &c, threads);
    weft_offer(s, &c, AFTER_PRODUCTS);
}

/* Each thread stores a whole. It takes one point, so that the first-level cache holds what a warp reads. */
static void propose_structs(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    c.epilogue = WEFT_EPILOGUE_ROWS;
    c.peel = s->bends;
    weft_fill_block(s, &c, threads);
    weft_offer_within_size(s, &c);
}

/* Each thread walks a row of its own in order, and takes whole sectors of it at a time. */
static void propose_walk(weft_profile *s, int threads, int step_bytes)
{
    weft_choice c = weft_plain_choice();
    c.run = weft_run_along(s, s->trips, s->points == 1);
    c.unroll = (int)WEFT_MAX(WEFT_MIN(step_bytes / s->point_bytes, s->trips) / c.run, 1);
    c.resident = WALKING_THREADS / threads;
    weft_fill_block(s, &c, threads);
    weft_offer_within_size(s, &c);
}

/* A scatter's short last axes, such as the corners of a cell, stay in a warp. Where neighbouring lanes then add to
 * neighbouring elements, the cache takes them as one. */
static void propose_corners(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1, points = 1;
    for (int k = last; k > 0 && points * s->extents[k] <= MOST_UNROLLED_STEPS; k--) {
        points *= (int)s->extents[k];
        weft_set_axis(&c, k, k == last ? (int)s->extents[k] : 1, 1, k == last ? 1 : (int)s->extents[k]);
    }
    weft_fill_block(s, &c, threads);
    if (points > 1)
        weft_offer_within_size(s, &c);
}

/* The reads run along one axis and the stores along another, so a thread turns a small square in its registers. */
static void propose_turn(weft_profile *s, int threads, int lanes)
{
    weft_choice c = weft_plain_choice();
    const int axes[] = {s->dense_axis, s->other_axis};
    for (int k = 0; k < 2; k++) {
        int vector = WEFT_MIN(weft_run_along(s, s->extents[axes[k]], false), 8), own = k ? WARP_THREADS / lanes : lanes;
        int most = k ? threads / c.threads[axes[0]] : 16;
        weft_set_axis(&c, axes[k], weft_power_above((double)s->extents[axes[k]] / vector, most), vector,
                      vector == 1 ? 2 : 1);
        c.lanes[axes[k]] = WEFT_MIN(own, c.threads[axes[k]]);
    }
    c.fast = s->stage->axis_count - s->dense_axis;
    weft_fill_block(s, &c, threads);
    weft_offer_within_size(s, &c);
}

void weft_propose_for_gpu(weft_profile *s)
{
    int threads = WEFT_MIN(256, s->machine->max_threads);
    weft_keyed keyed = weft_find_keyed(s->pipeline->ir, s->stage);
    if (keyed.loop) {
        weft_propose_keyed(s, keyed, threads);
        weft_propose_keyed(s, keyed, WEFT_MIN(2 * threads, s->machine->max_threads));
        return;
    }
    if (s->has_reuse)
        weft_propose_products(s);
    if (s->stage->fused)
        weft_propose_fusion(s);
    bool is_nested = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_LOOP).count >
                     weft_outer_loops(s->pipeline->ir, s->stage).count + !!s->scan;
    bool is_plenty = s->points >= s->machine->units * THREADS_TO_FILL_A_UNIT / 2.0;
    if (is_nested && s->can_share && !s->stage->swept)
        weft_propose_bundle(s, threads);
    bool wants_team = s->can_share && s->trips > 4 && (s->dense_in_loop || s->dense_axis < 0) &&
                      !((is_nested || s->has_reuse) && is_plenty);
    /* Fewer rows at a time stay in the cache until their second pass. */
    bool repeats =
        weft_outer_loops(s->pipeline->ir, s->stage).count > 1 || s->loop != weft_main_loop(s->pipeline, s->stage);
    if (s->stage->state_index) {
        weft_propose_states(s, threads / 2, 0.2);
        weft_propose_states(s, threads / 2, 0.4);
    }
    if (s->scan && !s->can_share && s->dense_in_loop && !s->gathers) {
        bool is_alone = s->points <= s->machine->units * WARP_THREADS; /* No other warp hides its waits. */
        propose_walk(s, WARP_THREADS * (1 + is_plenty), is_alone ? 512 : 128);
        propose_walk(s, threads / 2, 64);
    }
    if (!wants_team && s->can_split && !s->stage->swept && s->points <= MOST_LOOP_POINTS && s->trips > WEFT_LONG_TRIPS)
        weft_propose_all_points(s, threads);
    if (is_plenty && !wants_team && weft_stores_structs(s->pipeline->ir, s->stage))
        propose_structs(s, threads / 2);
    if (wants_team && !s->scan && s->loop && (s->stage->swept || s->loop != weft_main_loop(s->pipeline, s->stage)) &&
        weft_is_const(s->stage->swept ? s->stage->swept->hi : s->loop->loop->hi)) {
        weft_propose_cluster(s, threads, 4);
        weft_propose_cluster(s, 2 * threads, 4);
    }
    if (wants_team && s->stage->serial_axis)
        weft_propose_team(s, threads, 2, 1);
    if (wants_team && !s->stage->swept && repeats && s->trips * s->least_bytes > LONG_ROW_BYTES)
        weft_propose_team(s, s->machine->max_threads, 4, 1);
    /* Where the caches would deliver the same elements to point after point, a thread takes several points. */
    if (wants_team && !s->stage->swept && !s->has_reuse && s->reused_axis >= 0 && s->trips >= 64 &&
        s->points * (double)s->trips > 16 * s->traffic_bytes)
        weft_propose_team(s, threads / 2, 1, 4);
    if (wants_team) {
        weft_propose_team(s, threads, 4, 1);
        weft_propose_team(s, threads, 2, 2);
        weft_propose_team(s, threads / 2, 8, 1);
        weft_propose_team(s, 2 * threads, 4, 4);
    }
    if (!s->loop && !s->stage->swept && s->other_axis >= 0 && s->dense_axis >= 0 && !s->gathers) {
        propose_turn(s, threads, 8);
        propose_turn(s, threads, 4);
    }
    if (is_plenty && !s->adds)
        weft_propose_stencils(s, threads, wants_team, is_nested);
    if (s->is_heavy && is_plenty && !s->loop && !s->stage->swept && !s->adds && !s->gathers && s->dense_axis >= 0) {
        propose_fields(s, threads / 2, RUN_BYTES);
        propose_fields(s, threads / 2, RUN_BYTES / 2);
    }
    if (!s->loop && s->most_reads >= WIDE_STENCIL_READS) /* A thread's rows share what they read. */
        propose_map(s, threads, 4, false);
    if (!s->loop && s->adds)
        propose_corners(s, threads);
    propose_map(s, threads, s->reused_axis >= 0 && !is_nested ? 4 : 1, true);
    propose_map(s, threads / 2, 2, true);
    propose_map(s, threads, 4, true);
    propose_map(s, threads, 4, false);
    if (!wants_team && s->can_share)
        weft_propose_team(s, threads, 4, 1);
}
