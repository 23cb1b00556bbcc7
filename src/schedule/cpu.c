/* Proposals for the CPU, in order of promise. */
#include "schedule/cpu_tile.h"
#include "stage/sums.h"

#include <math.h>

enum {
    SHORT_ROW = 7,
    FAR_STEP_BYTES = 512, /* The processor does not fetch ahead of a walk with such steps. */
    CACHED_BYTES = 1 << 20,
    BAND_ROWS = 8,
    BAND_ROW_BYTES = 16 << 10,
    LONG_TRIPS = 32
};

static void propose_along_loop(weft_profile *s, int rows, int unroll)
{
    weft_choice c = weft_plain_choice();
    c.run = s->gathers || s->scan ? 1 : weft_lanes_along(s, s->trips);
    c.unroll = c.run > 1 && !s->is_heavy ? weft_repeats_along(floor((double)s->trips / c.run), unroll) : 1;
    if (s->reused_axis >= 0)
        c.tile[s->reused_axis] = weft_repeats_along((double)s->extents[s->reused_axis], rows);
    weft_offer_grown(s, c);
}

/* The reads run along one axis and the stores along another: a tile stores whole lines, from a few long rows. */
static void propose_turn(weft_profile *s)
{
    weft_choice c = weft_plain_choice();
    c.tile[s->dense_axis] = c.vector[s->dense_axis] = weft_lanes_along(s, s->extents[s->dense_axis]);
    c.tile[s->other_axis] = c.threads[s->other_axis] =
        (int)WEFT_MIN(s->extents[s->other_axis], WEFT_LONGEST_PACKED_SIDE);
    c.peel = 1;
    weft_offer(s, &c, weft_work_of(s) >= WEFT_TILE_STEPS ? 0 : 2);
}

/* The first read that changes with both variables, or NULL. */
static const weft_expr *read_of_both(const weft_profile *s, const weft_var *a, const weft_var *b)
{
    weft_exprs reads = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (weft_uses(*read, a) && weft_uses(*read, b))
            return *read;
    }
    return NULL;
}

static bool walks_down_columns(const weft_profile *s)
{
    const weft_var *along = s->scan ? s->scan->loop->index : s->loop ? s->loop->loop->index : NULL;
    const weft_var *across = s->dense_axis >= 0 ? s->stage->axes[s->dense_axis] : NULL;
    const weft_expr *read = along && across ? read_of_both(s, along, across) : NULL;
    double bytes = s->traffic_bytes * (s->scan ? (double)s->trips : 1);
    return read && !s->gathers && s->trips >= LONG_TRIPS && bytes > CACHED_BYTES &&
           weft_stride_along(s->pipeline, read, across) == 1 &&
           weft_stride_along(s->pipeline, read, along) * weft_types[read->type].bytes >= FAR_STEP_BYTES;
}

/* A band of a few long rows is taken at a time, so that memory is read in order. Between bands the states are parked.
 */
static void propose_bands(weft_profile *s, int rows, int columns)
{
    weft_choice c = weft_across_points(s, rows, columns);
    int axis = s->dense_axis, cores = weft_cores_for(s);
    double sharing = 1;
    for (int k = 0; k < s->stage->axis_count && s->has_reuse; k++) {
        if (s->sides[k] == WEFT_SIDE_BATCH || s->sides[k] == s->sides[axis])
            continue;
        if ((sharing *= (double)s->extents[k]) >= WEFT_LEAST_PACKED_SIDE / 2.0)
            return;
        c.threads[k] = (int)ceil((double)s->extents[k] / c.tile[k]);
        c.tile[k] *= c.threads[k];
    }
    double cells = ceil((double)s->extents[axis] / c.tile[axis]), others = weft_count_tiles(s, &c) / cells;
    double pieces = ceil((double)s->extents[axis] * s->most_bytes * sharing / BAND_ROW_BYTES);
    pieces = (pieces > 1 || !s->can_split) && others < cores ? ceil(pieces / cores) * cores : pieces;
    c.threads[axis] = (int)ceil(cells / pieces);
    c.tile[axis] *= c.threads[axis];
    double tiles = weft_count_tiles(s, &c);
    c.split_k = 2 * tiles <= cores && s->can_split ? (int)WEFT_MIN(cores / tiles, (double)s->trips / LONG_TRIPS) : 1;
    c.tile_k = s->has_reuse ? 2 * BAND_ROWS : BAND_ROWS;
    c.peel = 1;
    weft_offer(s, &c, -1);
}

/* The dense axis is too short for a vector, as with a particle's coordinates, and the loop reads nothing that differs
 * along some other axis. */
static void propose_across_rows(weft_profile *s)
{
    int lanes = s->machine->simd_bytes / s->most_bytes, dense = s->dense_axis;
    for (int k = s->stage->axis_count - 1; k >= 0 && 2 * s->extents[dense] <= lanes + 2; k--) {
        if (k == dense || weft_lanes_along(s, s->extents[k]) < lanes ||
            read_of_both(s, s->stage->axes[k], s->loop->loop->index))
            continue;
        weft_choice c = weft_plain_choice();
        c.tile[k] = c.vector[k] = lanes;
        c.tile[dense] = (int)s->extents[dense];
        c.peel = 1;
        weft_grow_tile(s, &c);
        weft_offer(s, &c, -1);
        return;
    }
}

/* Likewise without a loop, as with a pixel's colours: a short row is written out. Picking a vector across rows out of
 * arrays that are interleaved too pays only for pairs, or for a costly function. */
static void propose_short_rows(weft_profile *s)
{
    int lanes = s->machine->simd_bytes / s->most_bytes, dense = s->dense_axis, across = dense - 1;
    if (across < 0 || s->extents[dense] > SHORT_ROW || 4 * weft_lanes_along(s, s->extents[dense]) > lanes)
        return;
    weft_exprs operations = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_OP);
    bool pays = s->extents[dense] == 2 || s->other_axis == across;
    WEFT_EACH (e, operations)
        pays |= (*e)->op > WEFT_OP_FMA;
    weft_choice c = weft_plain_choice();
    c.tile[across] = c.vector[across] = pays ? weft_lanes_along(s, s->extents[across]) : 1;
    c.tile[dense] = (int)s->extents[dense];
    c.peel = 1;
    weft_grow_tile(s, &c);
    weft_offer(s, &c, -1);
}

/* A step that is more than one multiply-add holds its term in a register, and often a constant or a copy too. */
static bool is_short_of_registers(const weft_profile *s)
{
    const weft_loop *loop = s->loop ? s->loop->loop : NULL;
    if (!loop || !s->has_reuse || loop->width > 1 || s->machine->simd_registers > 16)
        return false;
    return !weft_is_plain_reduction(s->pipeline->ir, loop, WEFT_OP_ADD) ||
           !weft_is_op(weft_unwidened_term(loop->terms[0]), WEFT_OP_MUL);
}

void weft_propose_for_cpu(weft_profile *s)
{
    /* The sums may be wider than any float, as when 64-bit integers are counted. */
    if (s->has_reuse && s->loop->loop->width == 1 && !weft_narrow_block_steps(s->pipeline->ir, s->loop->loop, 0))
        s->most_bytes = WEFT_MAX(s->most_bytes, weft_types[s->loop->loop->state[0]->type].bytes);
    int width = s->loop ? s->loop->loop->width : 1, columns = s->machine->simd_registers / 8;
    int rows = s->is_heavy ? 1 : is_short_of_registers(s) ? 5 : WEFT_MAX(6 / width, 1);
    int loops = weft_stage_find(s->pipeline->ir, s->stage, WEFT_EXPR_LOOP).count;
    bool is_nested = loops > weft_outer_loops(s->pipeline->ir, s->stage).count + !!s->scan;
    bool is_ragged = s->trips * s->most_bytes % s->machine->simd_bytes;
    bool along_loop =
        (s->loop || s->stage->swept) && (s->dense_in_loop || s->dense_axis < 0) && !(is_nested && s->dense_axis >= 0);
    if (!s->loop && s->other_axis >= 0 &&
        !read_of_both(s, s->stage->axes[s->other_axis], s->stage->axes[s->dense_axis]))
        s->other_axis = -1; /* An outer product turns nothing. */
    if (walks_down_columns(s) && loops == 1 && !s->stage->swept && !s->adds)
        propose_bands(s, s->has_reuse ? rows : 1, s->has_reuse ? columns : 4 / WEFT_MIN(width, 4));
    if (walks_down_columns(s) && !s->has_reuse && !s->is_heavy)
        weft_offer_grown(s, weft_across_points(s, 1, 8));
    if (s->loop && s->trips >= LONG_TRIPS && s->dense_axis >= 0 && !s->stage->swept && !s->adds)
        propose_across_rows(s);
    if (!s->loop && !s->stage->swept && !s->adds && s->dense_axis >= 0 && s->extents[s->dense_axis] > 1)
        propose_short_rows(s);
    if (s->has_reuse && s->dense_axis >= 0)
        weft_propose_cpu_products(s, rows, columns);
    if (!s->loop && !s->stage->swept && !s->adds && s->other_axis >= 0 && s->dense_axis >= 0)
        propose_turn(s);
    if (along_loop && !s->has_reuse && s->dense_axis >= 0 && !s->scan &&
        s->trips * s->most_bytes < s->machine->simd_bytes * (s->stage->swept && is_ragged ? 2 : 1))
        weft_offer_grown(s, weft_across_points(s, 1, 1)); /* The rows are too short for vectors. */
    if (along_loop && !s->has_reuse) {
        propose_along_loop(s, 4, s->reused_axis >= 0 ? 2 : 4);
        propose_along_loop(s, 1, 4);
    }
    if (s->dense_axis >= 0) {
        int height = s->loop ? 2 : 8;
        weft_choice c = weft_across_points(s, s->is_heavy ? 1 : height, s->loop && !s->is_heavy && !is_nested ? 4 : 1);
        c.unroll = is_nested && !s->is_heavy && s->trips >= LONG_TRIPS ? 4 : 1; /* The inner loops then overlap. */
        weft_offer_grown(s, c);
        weft_offer_grown(s, weft_across_points(s, 1, 2));
    }
    if (!along_loop && s->dense_axis < 0)
        propose_along_loop(s, 1, 4);
}
