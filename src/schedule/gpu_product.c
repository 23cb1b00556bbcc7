/* Proposals for a GPU, for a main loop whose operands the points of a tile share. */
#include "schedule/gpu_product.h"

#include <math.h>

enum {
    MOST_PARTS = 512,
    ROW_BYTES = 128,
    SHORT_TRIPS = 32,
    LEAST_STREAMED_CHUNKS = 8,
    MOST_ROW_THREADS = 512,
    MOST_COLUMN_POINTS = 96,
    LEAST_EXPANSION = 16,
    LEAST_PACKED_USES = 256,
    LEAST_PACKED_STEPS = 1 << 28,
    MOST_PACKED_BYTES = 1 << 30
};

/* The steps grow, but pass over no number of parts that just fills the multiprocessors. */
static int next_split(const weft_profile *s, double tiles, int parts)
{
    double units = s->machine->units, filling = floor(ceil(tiles * (parts + 1) / units) * units / tiles);
    return (int)fmin(filling, parts + 1 + floor(parts / 8.0));
}

void weft_offer_shared_out(weft_profile *s, weft_choice c, const weft_tile_cost *tile)
{
    double tiles = weft_count_tiles(s, &c), least = INFINITY;
    c.group = tiles > 2 * s->machine->units || tile->is_flat ? 8 : 1;
    weft_choice best = c;
    for (; c.split_k <= MOST_PARTS && (c.split_k == 1 || (s->can_split && s->trips >= 4LL * c.split_k * c.tile_k));
         c.split_k = next_split(s, tiles, c.split_k)) {
        double cost = weft_cost_product(s, &c, tile);
        best = cost < least ? c : best;
        least = WEFT_MIN(cost, least);
    }
    weft_offer(s, &best, least);
    if (s->trips < LEAST_STREAMED_CHUNKS * c.tile_k || c.roles == WEFT_PING_PONG ||
        !weft_can_stream(s->pipeline, s->stage))
        return;
    c.split_k = c.stream_k = 1;
    c.persistent = WEFT_MAX(c.resident, 1);
    least = weft_cost_product(s, &c, tile);
    best = c;
    c.stream_k = 2;
    double cost = weft_cost_product(s, &c, tile);
    if (!c.peel || tiles * tile->m * tile->n == s->points) /* Two versions of the tile leave too few registers. */
        weft_offer(s, cost < least ? &c : &best, WEFT_MIN(cost, least));
}

weft_choice weft_tiled_choice(const weft_profile *s, int m, int n)
{
    weft_choice c = weft_plain_choice();
    weft_spread(s, WEFT_SIDE_M, m, c.tile);
    weft_spread(s, WEFT_SIDE_N, n, c.tile);
    return c;
}

/* The side's axis along which an operand of the main loop is contiguous, or -1. */
static int read_axis(const weft_profile *s, weft_side side)
{
    for (int k = s->stage->axis_count - 1; k >= 0; k--)
        if (s->sides[k] == side && weft_stride_along(s->pipeline, s->loop, s->stage->axes[k]) == 1)
            return k;
    return -1;
}

/* Doubles the tile along an axis while that wastes nothing. Returns the factor. */
static int widen(const weft_profile *s, weft_choice *c, int axis, int most)
{
    int factor = 1;
    for (; 2 * factor <= most && s->extents[axis] % (2 * c->tile[axis]) == 0; factor *= 2)
        c->tile[axis] *= 2;
    return factor;
}

/* A side of several axes first gets whole lines to store, and then runs to read. */
static void spread_side(const weft_profile *s, weft_choice *c, weft_side side, int points)
{
    int reading = read_axis(s, side), line = ROW_BYTES / s->most_bytes;
    for (int k = s->dense_axis; reading >= 0 && k >= 0 && s->sides[k] == side; k--) {
        int factor = widen(s, c, k, WEFT_MIN(line, points));
        points /= factor;
        line = c->tile[k] == s->extents[k] ? line / factor : 1;
    }
    if (reading >= 0)
        points /= widen(s, c, reading, points);
    weft_spread(s, side, points, c->tile);
}

static int keep_along(const weft_profile *s, weft_choice *c, int axis, int own)
{
    int more = WEFT_MIN(own, c->threads[axis]);
    c->threads[axis] /= more;
    c->vector[axis] = WEFT_MIN(c->tile[axis] / c->threads[axis], 16 / s->most_bytes);
    return more;
}

/* Shares a side's threads among its axes. Each keeps `own` points: a vector to store, runs to read, then the rest. */
static void place_side(const weft_profile *s, weft_choice *c, weft_side side, int own, int lanes)
{
    int last = s->stage->axis_count - 1, reading = read_axis(s, side);
    for (int k = 0; k <= last; k++)
        c->threads[k] = s->sides[k] == side ? c->tile[k] : c->threads[k];
    if (s->dense_axis >= 0 && s->sides[s->dense_axis] == side)
        own /= keep_along(s, c, s->dense_axis, WEFT_MIN(own, 16 / s->most_bytes));
    if (reading >= 0)
        own /= keep_along(s, c, reading, own);
    for (int k = last; k >= 0; k--) {
        if (s->sides[k] != side)
            continue;
        own /= keep_along(s, c, k, own);
        c->lanes[k] = WEFT_MIN(lanes, c->threads[k]);
        lanes /= c->lanes[k];
    }
}

static void propose_registers(weft_profile *s, double rate, bool is_product, int pack)
{
    static const struct shape {
        int m, n, own_m, own_n; /* The points of a block, and of a thread. */
        double efficiency;
    } shapes[] = {{128, 128, 8, 8, 0.895}, {128, 256, 8, 16, 0.965}, {128, 64, 8, 8, 0.86}, {64, 128, 8, 8, 0.885},
                  {64, 64, 8, 4, 0.78},    {64, 64, 4, 4, 0.57},     {128, 32, 8, 4, 0.7},  {32, 128, 4, 8, 0.7},
                  {32, 32, 4, 4, 0.44},    {16, 64, 2, 4, 0.32},     {64, 16, 4, 2, 0.32},  {16, 16, 2, 2, 0.19}};
    for (const struct shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = weft_plain_choice();
        c.pack = pack;
        spread_side(s, &c, WEFT_SIDE_M, tile->m);
        spread_side(s, &c, WEFT_SIDE_N, tile->n);
        int words = tile->own_m * tile->own_n * s->loop->loop->width * s->most_bytes / 4;
        if (words > (s->machine->dialect == WEFT_DIALECT_CUDA ? 128 : 32) || (s->is_heavy && words > 16))
            continue;
        place_side(s, &c, WEFT_SIDE_M, tile->own_m, 4);
        place_side(s, &c, WEFT_SIDE_N, tile->own_n, 8);
        c.tile_k = tile->m * tile->n >= 4096 ? 16 : 32;
        while (c.tile_k > 8 && (s->trips % c.tile_k || s->most_bytes * c.tile_k > 128) && s->trips < 1024)
            c.tile_k /= 2;
        c.stages = 2;
        c.resident = words == 64 ? 512 / weft_block_threads(s->stage, &c) : 0;
        weft_tile_cost cost = {.m = tile->m, .n = tile->n, .rate = rate * tile->efficiency, .bytes = s->least_bytes};
        cost.rate *= words > 64 && !is_product ? 0.8 : 1; /* Other steps need more registers beside the state. */
        /* Several sums stage more arrays, which would spill in few registers or in one long chunk. */
        bool is_crowded = s->trips <= SHORT_TRIPS && s->loop->loop->width > 1 && words >= 64;
        c.resident *= !is_crowded;
        if (is_crowded && s->trips > SHORT_TRIPS / 2) {
            c.tile_k = 8;
        } else if (s->trips <= SHORT_TRIPS) { /* Many small blocks, each with one chunk, hide each other's waits. */
            c.tile_k = (int)s->trips;
            c.stages = 1;
            cost.rate *= weft_block_threads(s->stage, &c) > 128 ? 0.8 : tile->m > tile->n ? 0.95 : 1;
        }
        weft_offer_shared_out(s, c, &cost);
    }
}

/* A short product is bound by its stores. If its rows are short and odd, tiles of powers of two would leave them in
 * fragments: so the threads lie along whole rows, and each takes a column of points. */
static void propose_whole_rows(weft_profile *s)
{
    weft_choice c = weft_plain_choice();
    int k = s->stage->axis_count - 1, threads = 1, own = 1;
    if (s->trips > SHORT_TRIPS || s->dense_axis != k || s->extents[k] % 4 == 0 ||
        s->machine->dialect != WEFT_DIALECT_CUDA)
        return;
    for (; k >= 0 && s->sides[k] == WEFT_SIDE_N && threads * s->extents[k] <= MOST_ROW_THREADS; k--)
        threads *= c.tile[k] = c.threads[k] = (int)s->extents[k];
    for (int side = 0; side < 2; side++) {
        int axis = k;
        while (axis >= 0 && s->sides[axis] != (weft_side)side)
            axis--;
        double most = side ? floor(4.0 * MOST_COLUMN_POINTS / s->most_bytes / own) : SHORT_TRIPS;
        if (axis >= 0)
            own *= c.tile[axis] = (int)ceil((double)s->extents[axis] / ceil((double)s->extents[axis] / most));
    }
    c.tile_k = (int)s->trips;
    if (threads >= 64 && threads > s->extents[s->dense_axis] && own >= 8)
        weft_offer(s, &c, 0);
}

/* A factor that many tiles use, and that each would put together from smaller arrays, or from scattered elements, or
 * work out by costly functions for the matrix units. So are those of several indices whose runs end within a K block,
 * if the copy is no larger. */
static bool wants_packing(const weft_profile *s, const weft_product *product, weft_side side, const double *sides)
{
    const weft_expr *factor = product->factors[side];
    bool is_dense = weft_is_dense_factor(s->pipeline, s->stage, product, side);
    weft_exprs reads = weft_collect(s->pipeline->ir, &factor, 1, WEFT_EXPR_READ);
    double points = s->points / sides[!side] * (double)s->trips;
    const weft_var *index = product->loop->loop->index;
    is_dense &= index->digit_count < 2 || index->digits[index->digit_count - 1].count % WEFT_FRAGMENT_POINTS == 0 ||
                reads.count > 1 ||
                points * weft_types[product->type].bytes > weft_typical_bytes(s->pipeline, reads.items[0]->buffer);
    bool is_put_together = reads.count > 1;
    WEFT_EACH (read, reads) {
        double elements = 1;
        for (int k = 0; k < (*read)->buffer->rank; k++)
            elements *= (double)weft_typical(s->pipeline, (*read)->buffer->dims[k]);
        is_put_together &= LEAST_EXPANSION * elements <= points;
    }
    weft_exprs operations = weft_collect(s->pipeline->ir, &factor, 1, WEFT_EXPR_OP);
    bool is_costly = false;
    WEFT_EACH (e, operations) {
        weft_exprs own =
            weft_is_costly_function((*e)->op) ? weft_collect(s->pipeline->ir, e, 1, WEFT_EXPR_READ) : (weft_exprs){0};
        WEFT_EACH (read, own)
            is_costly |=
                weft_steps_of_element(s->pipeline->ir, *read, index) == 1 && weft_types[product->type].bytes <= 2;
    }
    is_put_together |= reads.count > 1 && weft_types[product->type].bytes > 2 && sides[!side] >= 4 * LEAST_PACKED_USES;
    return (!is_dense || is_put_together || is_costly) && s->trips > SHORT_TRIPS &&
           (sides[!side] >= LEAST_PACKED_USES || is_costly) &&
           points * weft_types[product->type].bytes <= MOST_PACKED_BYTES &&
           s->points * (double)s->trips >= LEAST_PACKED_STEPS;
}

void weft_propose_products(weft_profile *s)
{
    weft_product product;
    const double sides[] = {weft_count_side(s, WEFT_SIDE_M), weft_count_side(s, WEFT_SIDE_N)};
    if (sides[0] * sides[1] < 256 || s->trips < 8) /* The cache serves as well as staging would. */
        return;
    if (s->trips <= 16 && weft_outer_loops(s->pipeline->ir, s->stage).count > 2) /* Only one of them could be staged. */
        return;
    const weft_stage *masked = weft_mask_triangle(s->pipeline, s->stage);
    bool is_product = weft_match_any_product(s->pipeline, masked, &product);
    double scalar_rate = weft_target_of(s->machine)->costs->scalar_rate / s->most_bytes;
    int pack = 0;
    if (is_product) {
        for (int side = 0; side < 2 && !masked->triangle && !product.is_ragged; side++)
            pack |= wants_packing(s, &product, side, sides) << side;
        const weft_matrix_op *wgmma = weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, product.type);
        const weft_matrix_op *mma = weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, product.type);
        if (wgmma && s->points * (double)s->trips >= WEFT_LEAST_WGMMA_STEPS)
            weft_propose_wgmma(s, masked, wgmma);
        if (mma && !masked->triangle) {
            weft_propose_mma(s, &product, mma, pack);
            scalar_rate = mma->scalar_rate ? mma->scalar_rate : scalar_rate;
        }
    }
    if (is_product && !masked->triangle && !product.is_ragged && !s->stage->reduction && !s->proposals.count)
        propose_whole_rows(s);
    propose_registers(s, scalar_rate, is_product && !masked->triangle, pack);
}
