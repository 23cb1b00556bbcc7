/* Proposals for a GPU, for stages that memory bounds. Their costs only rank them, after those of products. */
#include "schedule/profile.h"
#include "stage/keyed.h"
#include "stage/stencil.h"

#include <math.h>

enum {
    RUN_BYTES = 16,
    WARP_THREADS = 32,
    THREADS_TO_FILL_A_UNIT = 1024,
    MOST_PARTS = 1024,
    LEAST_PART_STEPS = 2,
    MOST_UNROLLED_STEPS = 32,
    MOST_LOOP_POINTS = 16,
    WIDE_STENCIL_READS = 16,
    LEAST_MARCHED_READS = 5,
    MOST_BUNDLED_POINTS = 4,
    MOST_UNROLLED_NODES = 2000,
    LONG_LOOP_STEPS = 1024,
    LEAST_NEIGHBOUR_NODES = 40,
    MOST_MARCHED_STORES = 3,
    LEAST_CLUSTERED_RUNS = 2048,
    OPERATIONS_OF_A_BYTE = 8,
    MOST_FIELD_BYTES = 320,
    LONG_ROW_BYTES = 48 << 10
};

#define AFTER_PRODUCTS 1e30

static double count_unrolled_nodes(const weft_profile *s, const weft_choice *c)
{
    double nodes = (double)s->nodes * c->run * c->unroll * (1 + c->peel);
    for (int k = 0; k < s->stage->axis_count; k++)
        nodes *= (double)c->tile[k] / c->threads[k];
    return nodes;
}

/* A long body has work enough in flight without copies, which would only cost registers and time to compile. */
static void offer(weft_profile *s, const weft_choice *choice)
{
    weft_choice c = *choice;
    for (int pass = 0; pass < 3 && c.window == 1; pass++) {
        for (int k = 0; k < s->stage->axis_count; k++) {
            while (count_unrolled_nodes(s, &c) > MOST_UNROLLED_NODES) {
                int repeats = c.tile[k] / (c.threads[k] * c.vector[k]);
                if ((pass == 0 ? repeats : pass == 1 ? c.unroll : c.vector[k]) == 1)
                    break;
                c.unroll /= pass == 1 ? 2 : 1;
                c.vector[k] /= pass == 2 ? 2 : 1;
                c.tile[k] = c.threads[k] * c.vector[k] * (pass ? repeats : repeats / 2);
            }
        }
    }
    weft_offer(s, &c, AFTER_PRODUCTS);
}

/* The widest run that the extent keeps aligned. A lone axis may have a ragged end, which peeling takes care of. */
static int run_along(const weft_profile *s, int64_t extent, bool is_lone)
{
    int run = s->is_heavy ? 1 : RUN_BYTES / s->point_bytes;
    while (run > 1 && (run > extent || (!is_lone && extent % run)))
        run /= 2;
    return run;
}

static void set_axis(weft_choice *c, int axis, int threads, int vector, int repeats)
{
    c->threads[axis] = threads;
    c->vector[axis] = vector;
    c->tile[axis] = threads * vector * repeats;
}

static int threads_across(double runs, int most)
{
    int threads = weft_power_above(runs, most);
    while (threads > WARP_THREADS && ceil(runs / threads) * threads > 1.1 * runs)
        threads /= 2;
    return runs < WARP_THREADS ? (int)WEFT_MIN(ceil(runs), threads) : threads;
}

/* Gives the threads that are left to the axes that have none yet, the last one first. */
static void fill_block(const weft_profile *s, weft_choice *c, int threads)
{
    for (int k = s->stage->axis_count - 1; k >= 0; k--) {
        int left = threads / weft_block_threads(s->stage, c);
        if (c->threads[k] == 1 && left > 1)
            set_axis(c, k, threads_across((double)s->extents[k] / c->tile[k], left), c->vector[k],
                     c->tile[k] / c->vector[k]);
    }
}

/* A loop that waits for another stays whole, in the launch that joins the parts. */
static bool has_waiting_loop(const weft_profile *s)
{
    weft_exprs loops = weft_outer_loops(s->pipeline->ir, s->stage);
    WEFT_EACH (loop, loops)
        WEFT_EACH (other, loops)
            if (other != loop && weft_contains(s->pipeline->ir, *loop, *other))
                return true;
    return false;
}

static void split_to_fill(const weft_profile *s, weft_choice *c, double waves)
{
    double threads = weft_count_tiles(s, c) * weft_block_threads(s->stage, c);
    double wanted = waves * s->machine->units * THREADS_TO_FILL_A_UNIT / threads;
    double most = (double)s->trips / (c->team * c->run * c->unroll * LEAST_PART_STEPS);
    if (wanted >= 2 && wanted < 4 && s->trips >= (int64_t)LONG_LOOP_STEPS * c->team * c->run)
        wanted = 4; /* So long a loop repays the join. */
    if (s->can_split && wanted >= 4 && most >= 4 && (most >= MOST_UNROLLED_STEPS || !has_waiting_loop(s)))
        c->split_k = (int)WEFT_MIN(WEFT_MIN(wanted, most), MOST_PARTS);
}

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
        offer(s, &c);
        return;
    }
    double plenty = s->points / (s->machine->units * THREADS_TO_FILL_A_UNIT / 4.0);
    bool is_scarce = plenty < 4 && !(s->can_split && s->trips > 256);
    bool is_lone = s->points == (double)s->extents[axis];
    int vector = with_runs && !is_scarce ? run_along(s, s->extents[axis], is_lone) : 1;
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
    int across = threads_across((double)s->extents[axis] / vector, threads / c.team);
    set_axis(&c, axis, across, vector, second == axis ? repeats : 1);
    if (second != axis)
        set_axis(&c, second, 1, 1, repeats);
    c.fast = count - axis;
    c.run = s->has_reuse && s->can_share && c.team == 1 ? WEFT_MIN(run_along(s, s->trips, false), 4) : 1;
    c.unroll = s->scan && is_scarce                              ? 8 /* Nothing else hides the waits for its reads. */
               : s->is_heavy                                     ? 1
               : s->trips <= (is_scarce ? 8LL : 4LL) * c.run     ? (int)s->trips / c.run
               : c.run == 1 && s->trips % 4 && s->trips % 3 == 0 ? 3
                                                                 : 4 / c.run;
    c.peel = s->bends || s->extents[axis] % vector != 0 || !weft_is_const(s->stage->axes[axis]->hi);
    fill_block(s, &c, threads);
    split_to_fill(s, &c, 1);
    if (s->adds && plenty > 64) {
        weft_choice own = c;
        own.privatize = 1;
        own.persistent = 2 * THREADS_TO_FILL_A_UNIT / threads;
        offer(s, &own);
    }
    offer(s, &c);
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
    set_axis(&c, axis, threads_across((double)s->extents[axis] / vector, threads), vector, 1);
    c.fast = s->stage->axis_count - axis;
    c.peel = s->bends;
    fill_block(s, &c, threads);
    weft_offer(s, &c, AFTER_PRODUCTS);
}

/* A scatter's short last axes, such as the corners of a cell, stay in a warp. Where neighbouring lanes then add to
 * neighbouring elements, the cache takes them as one. */
static void propose_corners(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1, points = 1;
    for (int k = last; k > 0 && points * s->extents[k] <= MOST_UNROLLED_STEPS; k--) {
        points *= (int)s->extents[k];
        set_axis(&c, k, k == last ? (int)s->extents[k] : 1, 1, k == last ? 1 : (int)s->extents[k]);
    }
    fill_block(s, &c, threads);
    if (points > 1)
        offer(s, &c);
}

/* A thread takes all of a short last axis, such as the components of a force, whose points share most of each step. */
static void propose_bundle(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    int last = s->stage->axis_count - 1;
    if (last < 1 || s->extents[last] == 1 || s->extents[last] > MOST_BUNDLED_POINTS ||
        s->extents[last - 1] < WARP_THREADS || s->trips < 64 || s->points * (double)s->trips <= 16 * s->traffic_bytes)
        return;
    set_axis(&c, last, 1, 1, (int)s->extents[last]);
    set_axis(&c, last - 1, WARP_THREADS, 1, 1);
    c.fast = 2;
    c.team = s->points / c.tile[last] < s->machine->units * THREADS_TO_FILL_A_UNIT ? threads / WARP_THREADS : 1;
    c.unroll = 4;
    fill_block(s, &c, threads);
    split_to_fill(s, &c, 1);
    offer(s, &c);
}

/* A filter's steps are unrolled by whole rows, so that a thread's points share what they read. */
static void propose_window(weft_profile *s, int threads)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, rows = axis > 0 ? weft_power_above((double)s->extents[axis - 1], 8) : 1;
    set_axis(&c, axis, threads_across((double)s->extents[axis], threads), 1, rows > 1 ? 1 : 4);
    if (rows > 1)
        set_axis(&c, axis - 1, 1, 1, rows);
    c.fast = s->stage->axis_count - axis;
    c.unroll = 8;
    for (int steps = 5; steps <= MOST_UNROLLED_STEPS; steps++)
        c.unroll = s->trips % steps ? c.unroll : steps;
    c.peel = 1;
    fill_block(s, &c, threads);
    offer(s, &c);
}

/* Marches are short: after long ones the blocks are far apart, and the memory is slower for it. Narrow elements need
 * more work for each byte, which pays for a longer one. */
static void propose_march(weft_profile *s, const weft_stencil *stencil, int threads, int rows)
{
    weft_choice c = weft_plain_choice();
    int axis = s->dense_axis, middle = axis - 1 > stencil->axis ? axis - 1 : -1;
    bool is_crowded = s->stage->stores.count > MOST_MARCHED_STORES; /* With so many fields, registers are short. */
    int vector = WEFT_MIN(run_along(s, s->extents[axis], false), (middle < 0 ? 8 : 4) / (1 + is_crowded));
    int most = (middle < 0 ? 128 : 64) / (1 + is_crowded);
    threads /= 1 + is_crowded;
    rows = is_crowded ? 1 : rows;
    int64_t runs = s->extents[axis] / vector;
    set_axis(&c, axis, runs <= most ? (int)runs : vector == 1 ? most : threads_across((double)runs, most), vector, 1);
    if (middle >= 0) {
        int own = !is_crowded && vector * s->least_bytes < RUN_BYTES ? 2 : 1;
        set_axis(&c, middle, threads_across((double)s->extents[middle] / own, threads / c.threads[axis]), own, 1);
    }
    for (int k = stencil->axis - 1; k >= 0; k--)
        set_axis(&c, k, weft_power_above((double)s->extents[k], most / weft_block_threads(s->stage, &c)), 1, 1);
    c.tile[stencil->axis] = rows;
    int length = is_crowded                                                 ? 4
                 : middle >= 0 && stencil->reads.count > WIDE_STENCIL_READS ? 16
                 : stencil->reach > 2                                       ? 8
                                                                            : 4;
    c.window = WEFT_MAX(length * (s->least_bytes < 4 ? 2 : 1) / rows, 2);
    c.fast = s->stage->axis_count - axis;
    c.peel = s->bends;
    offer(s, &c);
}

/* The reads run along one axis and the stores along another, so a thread turns a small square in its registers. */
static void propose_turn(weft_profile *s, int threads, int lanes)
{
    weft_choice c = weft_plain_choice();
    const int axes[] = {s->dense_axis, s->other_axis};
    for (int k = 0; k < 2; k++) {
        int vector = WEFT_MIN(run_along(s, s->extents[axes[k]], false), 8), own = k ? WARP_THREADS / lanes : lanes;
        int most = k ? threads / c.threads[axes[0]] : 16;
        set_axis(&c, axes[k], weft_power_above((double)s->extents[axes[k]] / vector, most), vector,
                 vector == 1 ? 2 : 1);
        c.lanes[axes[k]] = WEFT_MIN(own, c.threads[axes[k]]);
    }
    c.fast = s->stage->axis_count - s->dense_axis;
    fill_block(s, &c, threads);
    offer(s, &c);
}

/* A team shares each reduction, each of its threads with this many runs in flight. */
static void propose_team(weft_profile *s, int threads, int runs, int rows)
{
    weft_choice c = weft_plain_choice();
    const weft_expr *length =
        s->stage->swept ? s->stage->swept->hi : weft_sub(s->pipeline->ir, s->loop->loop->hi, s->loop->loop->lo);
    bool is_fixed = weft_host_knows(length);
    int most = s->machine->warp > 1 ? s->machine->max_threads : 2 * WARP_THREADS;
    c.fast = 0;
    c.run = is_fixed ? run_along(s, s->trips, s->points == 1) : 1;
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
    if (s->reused_axis >= 0 && s->points >= 8.0 * rows * s->machine->units)
        set_axis(&c, s->reused_axis, 1, 1, rows);
    c.prefetch = s->stage->serial_axis != NULL;
    fill_block(s, &c, WEFT_MAX(threads / 2, c.team));
    split_to_fill(s, &c, 2);
    if (s->scan && c.split_k > 1 && s->machine->dialect == WEFT_DIALECT_CUDA) {
        weft_choice relayed = c;
        relayed.look_back = 1;
        relayed.unroll = WEFT_MIN(2 * c.unroll, 8);
        relayed.prefetch = 2;
        relayed.resident =
            s->scan->loop->width * s->most_bytes * c.run <= RUN_BYTES ? THREADS_TO_FILL_A_UNIT / c.team : 0;
        offer(s, &relayed);
    }
    offer(s, &c);
}

/* A row that is too long for a block's registers stays in those of a cluster. Few rows also reach more multiprocessors
 * so. */
static void propose_cluster(weft_profile *s, int threads, int runs)
{
    weft_choice c = weft_plain_choice();
    int most = weft_target_of(s->machine)->most_cluster_blocks;
    c.fast = 0;
    c.run = run_along(s, s->trips, false);
    double steps = ceil((double)s->trips / c.run);
    runs *= WEFT_MAX(4 / c.run, 1); /* Narrow loads need more of them in flight. */
    c.cluster = weft_power_above(steps / (threads * runs), most);
    c.team = weft_power_above(WEFT_MAX(steps / (c.cluster * 2.5 * runs), threads), s->machine->max_threads);
    c.unroll = (int)ceil(steps / (c.team * c.cluster));
    c.prefetch = 3;
    if (s->trips > (int64_t)LEAST_CLUSTERED_RUNS * WEFT_MAX(c.run, 4) && c.cluster > 1 &&
        count_unrolled_nodes(s, &c) <= 3 * MOST_UNROLLED_NODES && c.unroll <= 2.5 * runs)
        weft_offer(s, &c, AFTER_PRODUCTS);
}

/* The members of a team share out the states of a scan, until there are threads enough. */
static void propose_states(weft_profile *s, int threads, double fill)
{
    weft_choice c = weft_plain_choice();
    double states = (double)s->stage->state_index->hi->value.i,
           wanted = fill * s->machine->units * THREADS_TO_FILL_A_UNIT;
    c.fast = 0;
    c.team = weft_power_above(fmin(fmax(wanted / s->points, states / MOST_LOOP_POINTS), states), s->machine->warp);
    c.unroll = WEFT_MAX(4 * MOST_LOOP_POINTS / (int)ceil(states / c.team), 2); /* Its loads go ahead together. */
    fill_block(s, &c, threads);
    offer(s, &c);
}

static void propose_keyed(weft_profile *s, weft_keyed keyed, int threads)
{
    weft_choice c = weft_plain_choice();
    if (keyed.ranks && s->machine->dialect != WEFT_DIALECT_CUDA) {
        fill_block(s, &c, WARP_THREADS);
    } else {
        c.fast = 0;
        c.team = threads;
        c.run = 2;
        c.unroll = (int)WEFT_MAX(WEFT_MIN(weft_trips(s->pipeline, keyed.loop) / (2 * threads), 8), 1);
    }
    weft_offer(s, &c, 0);
}

void weft_propose_for_gpu(weft_profile *s)
{
    int threads = WEFT_MIN(256, s->machine->max_threads);
    weft_keyed keyed = weft_find_keyed(s->pipeline->ir, s->stage);
    if (keyed.loop) {
        propose_keyed(s, keyed, threads);
        propose_keyed(s, keyed, WEFT_MIN(2 * threads, s->machine->max_threads));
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
        propose_bundle(s, threads);
    bool wants_team = s->can_share && s->trips > 4 && (s->dense_in_loop || s->dense_axis < 0) &&
                      !((is_nested || s->has_reuse) && is_plenty);
    /* Fewer rows at a time stay in the cache until their second pass. */
    bool repeats =
        weft_outer_loops(s->pipeline->ir, s->stage).count > 1 || s->loop != weft_main_loop(s->pipeline, s->stage);
    if (s->stage->state_index) {
        propose_states(s, threads / 2, 0.2);
        propose_states(s, threads / 2, 0.4);
    }
    if (wants_team && !s->scan && s->loop && (s->stage->swept || s->loop != weft_main_loop(s->pipeline, s->stage)) &&
        weft_is_const(s->stage->swept ? s->stage->swept->hi : s->loop->loop->hi)) {
        propose_cluster(s, threads, 4);
        propose_cluster(s, 2 * threads, 4);
    }
    if (wants_team && s->stage->serial_axis)
        propose_team(s, threads, 2, 1);
    if (wants_team && !s->stage->swept && repeats && s->trips * s->least_bytes > LONG_ROW_BYTES)
        propose_team(s, s->machine->max_threads, 4, 1);
    /* Where the caches would deliver the same elements to point after point, a thread takes several points. */
    if (wants_team && !s->stage->swept && !s->has_reuse && s->reused_axis >= 0 && s->trips >= 64 &&
        s->points * (double)s->trips > 16 * s->traffic_bytes)
        propose_team(s, threads / 2, 1, 4);
    if (wants_team) {
        propose_team(s, threads, 4, 1);
        propose_team(s, threads, 2, 2);
        propose_team(s, threads / 2, 8, 1);
        propose_team(s, 2 * threads, 4, 4);
    }
    if (!s->loop && !s->stage->swept && s->other_axis >= 0 && s->dense_axis >= 0 && !s->gathers) {
        propose_turn(s, threads, 8);
        propose_turn(s, threads, 4);
    }
    weft_stencil stencil = {.axis = -1};
    if (is_plenty && !wants_team && !s->is_heavy && !s->adds)
        stencil = weft_find_stencil(s->pipeline, s->stage);
    /* The caches serve a small stencil of two axes as well. */
    if (stencil.axis >= 0 && stencil.axis < s->dense_axis &&
        (stencil.reads.count >= LEAST_MARCHED_READS || stencil.axis < s->dense_axis - 1)) {
        bool is_light =
            stencil.axis == s->dense_axis - 1 && stencil.reach > 2 && s->least_bytes >= 4 && stencil.reads.count <= 32;
        if (stencil.axis == s->dense_axis - 1 || stencil.reach <= 4) /* Deep planes leave no registers for more rows. */
            propose_march(s, &stencil, threads, is_light ? 4 : 2);
        propose_march(s, &stencil, threads, 1);
    }
    if (s->is_window && s->dense_axis >= 0 && is_plenty && !is_nested && !s->is_heavy && !s->adds && s->trips > 8)
        propose_window(s, threads / 2);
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
        propose_team(s, threads, 4, 1);
}
