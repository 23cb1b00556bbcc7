/* Proposals for a GPU in which a team of threads shares each reduction, row or scan. */
#include "schedule/gpu_block.h"

#include <math.h>

enum { MOST_BUNDLED_POINTS = 4, LEAST_NEIGHBOUR_NODES = 40, LEAST_CLUSTERED_RUNS = 2048 };

void weft_propose_all_points(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    for (int k = 0; k < s->stage->axis_count; k++)
        weft_set_axis(&c, k, 1, 1, (int)s->extents[k]);
    c.fast = 0;
    c.team = threads;
    c.unroll = 4;
    weft_split_to_fill(s, &c, 2);
    weft_offer_within_size(s, &c);
}

void weft_propose_bundle(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1;
    if (last < 1 || s->extents[last] == 1 || s->extents[last] > MOST_BUNDLED_POINTS ||
        s->extents[last - 1] < WARP_THREADS || s->trips < 64 || s->points * (double)s->trips <= 16 * s->traffic_bytes)
        return;
    weft_set_axis(&c, last, 1, 1, (int)s->extents[last]);
    weft_set_axis(&c, last - 1, WARP_THREADS, 1, 1);
    c.fast = 2;
    c.team = s->points / c.tile[last] < s->machine->units * THREADS_TO_FILL_A_UNIT ? threads / WARP_THREADS : 1;
    c.unroll = 4;
    weft_fill_block(s, &c, threads);
    weft_split_to_fill(s, &c, 1);
    weft_offer_within_size(s, &c);
}

void weft_propose_team(weft_profile *s, int threads, int runs, int rows)
{
    weft_choice c = weft_plain_choice();
    const weft_expr *length =
        s->stage->swept ? s->stage->swept->hi : weft_sub(s->pipeline->ir, s->loop->loop->hi, s->loop->loop->lo);
    bool is_fixed = weft_host_knows(length);
    int most = s->machine->warp > 1 ? s->machine->max_threads : 2 * WARP_THREADS;
    c.fast = 0;
    c.run = is_fixed ? weft_run_along(s, s->trips, s->points == 1) : 1;
    double steps = ceil((double)s->trips / c.run);
    bool is_row = s->stage->swept && !s->scan;
    /* Narrow loads need more of them in flight. */
    if (!s->scan && !s->is_heavy && !s->gathers && c.run < 4 && s->least_bytes < 8)
        runs = WEFT_MIN(runs * 4 / c.run, is_row ? 32 : 8);
    if (s->points < s->machine->units)
        runs = (int)WEFT_MAX(1, WEFT_MIN(runs, steps / threads));
    /* A swept row stays in registers if the team takes it in one step. */
    c.team = weft_power_above(steps / (is_fixed ? runs : 2), is_row ? most : WEFT_MIN(threads, most));
    if (!is_fixed && !s->stage->swept && s->points * WARP_THREADS >= s->machine->units * THREADS_TO_FILL_A_UNIT)
        c.team = WEFT_MIN(c.team, WARP_THREADS); /* Ranges of unequal lengths should not wait at barriers. */
    c.team = WEFT_MAX(c.team, weft_power_above(steps, !is_fixed ? 4 : is_row && c.run == 1 ? 16 : 8));
    c.unroll = is_fixed && !s->is_heavy ? (int)WEFT_MIN(ceil(steps / c.team), is_row ? 2 * runs : runs) : 1;
    if (!is_fixed && s->gathers && !s->stage->swept && c.team > 4) { /* Each step waits for two loads in turn. */
        c.unroll = c.team < WARP_THREADS ? 2 : 4;
        c.team /= c.team < WARP_THREADS ? 2 : 1;
        if (s->stage->axis_count && !weft_host_knows(s->stage->axes[0]->hi)) /* Of few ranges, the longest decides. */
            c.unroll = 8;
    }
    /* The neighbours of neighbouring points lie together, so a team takes only one sector of a row's indices at a time.
     */
    if (is_fixed && s->gathers && !s->stage->swept && s->nodes > LEAST_NEIGHBOUR_NODES && c.run > 1 &&
        s->points >= 2.0 * s->machine->units * THREADS_TO_FILL_A_UNIT) {
        c.team = 2;
        c.unroll = 1;
    }
    /* Two such blocks fit only if they leave their rows in the cache. */
    if (is_row && c.team >= THREADS_TO_FILL_A_UNIT)
        c.unroll = WEFT_MIN(c.unroll, WEFT_MAX(8 / c.run, 2));
    double parts = s->can_split ? fmax((double)s->trips / WEFT_LONG_TRIPS, 1) : 1;
    if (s->reused_axis >= 0 && s->points * parts >= 8.0 * rows * s->machine->units)
        weft_set_axis(&c, s->reused_axis, 1, 1, rows);
    c.prefetch = s->stage->serial_axis != NULL;
    weft_fill_block(s, &c, WEFT_MAX(threads / 2, c.team));
    weft_split_to_fill(s, &c, 2);
    if (s->scan && c.split_k > 1 && s->machine->dialect == WEFT_DIALECT_CUDA) {
        weft_choice relayed = c;
        relayed.look_back = 1;
        relayed.unroll = WEFT_MIN(2 * c.unroll, 8);
        relayed.prefetch = 2;
        relayed.resident =
            s->scan->loop->width * s->most_bytes * c.run <= RUN_BYTES ? THREADS_TO_FILL_A_UNIT / c.team : 0;
        weft_offer_within_size(s, &relayed);
    }
    weft_offer_within_size(s, &c);
}

void weft_propose_cluster(weft_profile *s, int threads, int runs)
{
    weft_choice c = weft_plain_choice();
    int most = weft_target_of(s->machine)->most_cluster_blocks;
    c.fast = 0;
    c.run = weft_run_along(s, s->trips, false);
    double steps = ceil((double)s->trips / c.run);
    runs *= WEFT_MAX(4 / c.run, 1); /* Narrow loads need more of them in flight. */
    c.cluster = weft_power_above(steps / (threads * runs), most);
    c.team = weft_power_above(WEFT_MAX(steps / (c.cluster * 2.5 * runs), threads), s->machine->max_threads);
    c.unroll = (int)ceil(steps / (c.team * c.cluster));
    c.prefetch = 3;
    if (s->trips > (int64_t)LEAST_CLUSTERED_RUNS * WEFT_MAX(c.run, 4) && c.cluster > 1 &&
        weft_count_unrolled_nodes(s, &c) <= 3 * MOST_UNROLLED_NODES && c.unroll <= 2.5 * runs)
        weft_offer(s, &c, AFTER_PRODUCTS);
}

void weft_propose_states(weft_profile *s, int threads, double fill)
{
    weft_choice c = weft_plain_choice();
    double states = (double)s->stage->state_index->hi->value.i,
           wanted = fill * s->machine->units * THREADS_TO_FILL_A_UNIT;
    c.fast = 0;
    c.team = weft_power_above(fmin(fmax(wanted / s->points, states / MOST_LOOP_POINTS), states), s->machine->warp);
    c.unroll = WEFT_MAX(4 * MOST_LOOP_POINTS / (int)ceil(states / c.team), 2); /* Its loads go ahead together. */
    c.run = s->dense_in_loop ? WEFT_MIN(weft_run_along(s, s->trips, false), weft_power_above(c.unroll / 2.0, 8)) : 1;
    c.unroll /= c.run;
    c.resident = s->points * c.team <= s->machine->units * WALKING_THREADS ? WEFT_MAX(WALKING_THREADS / threads, 1) : 0;
    weft_fill_block(s, &c, threads);
    weft_offer_within_size(s, &c);
}

void weft_propose_keyed(weft_profile *s, weft_keyed keyed, int threads)
{
    weft_choice c = weft_plain_choice();
    if (keyed.ranks && s->machine->dialect != WEFT_DIALECT_CUDA) {
        weft_fill_block(s, &c, WARP_THREADS);
    } else {
        c.fast = 0;
        c.team = threads;
        c.run = 2;
        c.unroll = (int)WEFT_MAX(WEFT_MIN(weft_trips(s->pipeline, keyed.loop) / (2 * threads), 8), 1);
    }
    weft_offer(s, &c, 0);
}
