/* Proposals for a GPU, for a main loop whose operands the points of a tile share. */
#include "schedule/cost.h"
#include "stage/chain.h"

#include <math.h>

enum { MOST_PARTS = 512, ROW_BYTES = 128, THIN_RING_BYTES = 128 << 10, SHORT_TRIPS = 32, LEAST_STREAMED_CHUNKS = 8 };

typedef struct {
    int m, n, warps_m, warps_n;
    double efficiency;
} shape;

/* The tile with its best split, and with its best stream K. */
static void offer_shared_out(weft_profile *s, weft_choice c, const weft_tile_cost *tile)
{
    double tiles = weft_count_tiles(s, &c), least = INFINITY;
    c.group = tiles > 2 * s->machine->units ? 8 : 1;
    weft_choice best = c;
    for (; c.split <= MOST_PARTS && (c.split == 1 || (s->can_split && s->trips >= 4LL * c.split * c.depth));
         c.split += 1 + c.split / 8) {
        double cost = weft_cost_product(s, &c, tile);
        best = cost < least ? c : best;
        least = WEFT_MIN(cost, least);
    }
    weft_offer(s, &best, least);
    if (s->trips < LEAST_STREAMED_CHUNKS * c.depth || !weft_can_stream(s->pipeline, s->stage))
        return;
    c.split = c.stream_k = 1;
    c.persist = WEFT_MAX(c.resident, 1);
    least = weft_cost_product(s, &c, tile);
    best = c;
    c.stream_k = 2;
    double cost = weft_cost_product(s, &c, tile);
    if (!c.peel || tiles * tile->m * tile->n == s->points) /* Two versions of the tile leave too few registers. */
        weft_offer(s, cost < least ? &c : &best, WEFT_MIN(cost, least));
}

static weft_choice tiled(const weft_profile *s, shape tile)
{
    weft_choice c = weft_plain_choice();
    weft_spread(s, WEFT_SIDE_M, tile.m, c.tile);
    weft_spread(s, WEFT_SIDE_N, tile.n, c.tile);
    return c;
}

/* Twins are as one product of twice the width, and save the launch of the earlier one. */
static void offer_twins(weft_profile *s, weft_choice c, weft_tile_cost tile, int64_t room)
{
    c.twins = 1;
    c.stages = (int)WEFT_MIN(room / ((tile.m + 2 * WEFT_MAX(tile.n, 64)) * ROW_BYTES), 8);
    c.group = weft_count_tiles(s, &c) > 2 * s->machine->units ? 8 : 1;
    tile.rate *= 1.4;
    weft_offer(s, &c, 0.9 * weft_cost_product(s, &c, &tile));
}

static void propose_wgmma(weft_profile *s, const weft_stage *masked, int bytes, bool in_halves)
{
    static const shape shapes[] = {{128, 256, 2, 1, 0.965}, {256, 128, 2, 1, 0.95}, {128, 208, 2, 1, 0.84},
                                   {128, 192, 2, 1, 0.94},  {192, 192, 3, 1, 0.94}, {128, 160, 2, 1, 0.85},
                                   {128, 128, 2, 1, 0.89},  {256, 64, 2, 1, 0.67},  {64, 256, 1, 1, 0.84},
                                   {128, 64, 2, 1, 0.645},  {64, 128, 1, 1, 0.69},  {64, 64, 1, 1, 0.49},
                                   {256, 32, 2, 1, 0.36},   {128, 32, 2, 1, 0.27},  {64, 32, 1, 1, 0.23}};
    static const struct {
        int cluster, store;
        double efficiency;
    } variants[] = {{2, WEFT_STORE_BY_TMA, 1},
                    {1, WEFT_STORE_BY_TMA, 0.985},
                    {2, WEFT_STORE_BY_ROWS, 0.96},
                    {1, WEFT_STORE_BY_ROWS, 0.945},
                    {1, WEFT_STORE_DIRECTLY, 0.93}};
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_WGMMA;
        c.warps_m = tile->warps_m;
        c.depth = ROW_BYTES / bytes;
        c.producer = 1;
        c.persist = !in_halves; /* Halves are fastest with a block for each tile, and without clusters. */
        int first = 0, columns = 0;
        while (s->sides[first] != WEFT_SIDE_M || c.tile[first] == 1)
            first++;
        for (int k = 0; k < s->stage->axis_count; k++)
            columns += s->sides[k] == WEFT_SIDE_N;
        bool pairs_up = !masked->triangle && !in_halves &&
                        (s->extents[first] + c.tile[first] - 1) / c.tile[first] % 2 == 0 &&
                        weft_count_tiles(s, &c) > s->machine->units / 2.0;
        c.fold = masked->triangle && s->sides[weft_sliding_axis(masked)] == WEFT_SIDE_N &&
                 weft_count_tiles(s, &c) > 2 * s->machine->units;
        weft_tile_cost cost = {.m = tile->m, .n = tile->n, .bytes = bytes};
        weft_cost_feeding(s, &c, &cost);
        bool is_thin = 2 * s->points <= weft_count_tiles(s, &c) * tile->m * tile->n;
        for (int k = 0; k < WEFT_COUNT(variants) && (columns == 1 || !(tile->n & (tile->n - 1))); k++) {
            c.bulk_store = variants[k].store;
            c.cluster = variants[k].cluster;
            int64_t room = s->machine->shared_bytes - 1024 - (c.bulk_store ? 17000 * c.warps_m : 0);
            c.stages = (int)WEFT_MIN(room / ((tile->m + (tile->n + 63) / 64 * 64) * ROW_BYTES), 8);
            cost.rate = 4096.0 / bytes * tile->efficiency * variants[k].efficiency;
            if (in_halves) /* Wider tiles leave too few registers, and a lone warpgroup waits for each chunk. */
                cost.rate *= (c.bulk_store == WEFT_STORE_BY_ROWS ? 0.37 : 0.33) * (tile->n > 128    ? 0.7
                                                                                   : c.warps_m == 1 ? 0.8
                                                                                                    : 1);
            if (is_thin) { /* Memory bounds it, and does best with less in flight. */
                c.stages = WEFT_MIN(c.stages, THIN_RING_BYTES / ((tile->m + tile->n) * ROW_BYTES));
                cost.rate *= c.bulk_store ? 0.9 : 1;
            }
            if (c.cluster > 1 && !pairs_up)
                continue;
            offer_shared_out(s, c, &cost);
            if (s->stage->twins && tile->n <= 128 && tile->m <= 128)
                offer_twins(s, c, cost, room);
        }
    }
}

static void propose_mma(weft_profile *s, int bytes)
{
    static const shape shapes[] = {{128, 128, 2, 2, 1},   {128, 128, 2, 4, 0.95}, {128, 64, 2, 2, 0.85},
                                   {64, 128, 2, 2, 0.85}, {64, 64, 2, 2, 0.7},    {32, 64, 1, 4, 0.4},
                                   {16, 128, 1, 4, 0.3},  {128, 16, 4, 1, 0.3},   {32, 32, 2, 2, 0.3},
                                   {16, 64, 1, 4, 0.25}};
    for (const shape *tile = shapes + (bytes == 8 ? 2 : 0); tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_MMA;
        c.warps_m = tile->warps_m;
        c.warps_n = tile->warps_n;
        c.depth = (tile->m + tile->n > 160 && bytes < 8 ? ROW_BYTES / 2 : ROW_BYTES) / bytes;
        c.stages = bytes == 8 ? 3 : 4;
        c.resident = bytes == 8 ? 2 : 0; /* One block multiplies while the other waits at its barrier. */
        c.async = c.peel = 1;
        double rate = bytes == 8 ? 128 * fmin(1.35 * tile->efficiency, 1) : 2048.0 / bytes * tile->efficiency;
        offer_shared_out(s, c, &(weft_tile_cost){.m = tile->m, .n = tile->n, .rate = rate, .bytes = bytes});
    }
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

static void propose_registers(weft_profile *s, bool is_product)
{
    /* Here warps_m and warps_n hold the points of one thread. */
    static const shape shapes[] = {{128, 128, 8, 8, 0.895}, {128, 256, 8, 16, 0.965}, {128, 64, 8, 8, 0.86},
                                   {64, 128, 8, 8, 0.885},  {64, 64, 8, 4, 0.78},     {64, 64, 4, 4, 0.57},
                                   {32, 32, 4, 4, 0.44},    {16, 64, 2, 4, 0.32},     {64, 16, 4, 2, 0.32},
                                   {16, 16, 2, 2, 0.19}};
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = weft_plain_choice();
        spread_side(s, &c, WEFT_SIDE_M, tile->m);
        spread_side(s, &c, WEFT_SIDE_N, tile->n);
        int words = tile->warps_m * tile->warps_n * s->loop->loop->width * s->most_bytes / 4;
        if (words > (s->machine->dialect == WEFT_DIALECT_CUDA ? 128 : 32) || (s->is_heavy && words > 16))
            continue;
        place_side(s, &c, WEFT_SIDE_M, tile->warps_m, 4);
        place_side(s, &c, WEFT_SIDE_N, tile->warps_n, 8);
        c.depth = tile->m * tile->n >= 4096 ? 16 : 32;
        while (c.depth > 8 && (s->trips % c.depth || s->most_bytes * c.depth > 128) && s->trips < 1024)
            c.depth /= 2;
        c.stages = 2;
        c.resident = words == 64 ? 512 / weft_block_threads(s->stage, &c) : 0;
        weft_tile_cost cost = {
            .m = tile->m, .n = tile->n, .rate = 512.0 / s->most_bytes * tile->efficiency, .bytes = s->least_bytes};
        cost.rate *= words > 64 && !is_product ? 0.8 : 1; /* Other steps need more registers beside the state. */
        if (s->trips <= SHORT_TRIPS) { /* Many small blocks, each with one chunk, hide each other's waits. */
            c.depth = (int)s->trips;
            c.stages = 1;
            cost.rate *= weft_block_threads(s->stage, &c) > 128 ? 0.8 : tile->m > tile->n ? 0.95 : 1;
        }
        offer_shared_out(s, c, &cost);
    }
}

void weft_propose_products(weft_profile *s)
{
    weft_product product;
    double sides[3] = {1, 1, 1};
    for (int k = 0; k < s->stage->axis_count; k++)
        sides[s->sides[k]] *= (double)s->extents[k];
    if (sides[0] * sides[1] < 256 || s->trips < 8) /* The cache serves as well as staging would. */
        return;
    const weft_stage *masked = weft_mask_triangle(s->pipeline, s->stage);
    bool is_product = weft_match_product(s->pipeline, masked, &product);
    if (is_product) {
        int bytes = weft_types[product.type].bytes;
        if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, product.type) &&
            s->points * (double)s->trips >= 1 << 24)
            propose_wgmma(s, masked, bytes, weft_takes_halves(s->pipeline->request, product.type));
        if (!masked->triangle && weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, product.type))
            propose_mma(s, bytes);
    }
    propose_registers(s, is_product && !masked->triangle);
}

/* A chain saves whole stages, so it comes first if it has tiles enough for a fair part of the device. */
void weft_propose_chains(weft_profile *s)
{
    static const struct {
        int groups, depth;
    } shapes[] = {{2, 128}, {2, 64}, {3, 128}, {3, 64}, {1, 128}, {1, 64}};
    const weft_chain *chain = s->stage->chain;
    int rows = chain->axes[WEFT_SIDE_M], columns = chain->axes[WEFT_SIDE_N];
    for (int k = 0; k < 2 * WEFT_COUNT(shapes); k++) {
        weft_choice c = weft_plain_choice();
        c.unit = WEFT_UNIT_WGMMA;
        c.chain = c.producer = c.persist = c.async = 1;
        c.warps_m = shapes[k / 2].groups;
        c.depth = shapes[k / 2].depth;
        c.bulk_store = k % 2 == 0;
        c.stages = 2;
        c.tile[rows] = 64 * c.warps_m;
        c.tile[columns] = (int)WEFT_MIN((s->extents[columns] + 63) / 64 * 64, 256);
        double tiles = weft_count_tiles(s, &c);
        c.fold = tiles > s->machine->units && weft_uses(chain->outer.loop->loop->hi, s->stage->axes[rows]);
        bool pays =
            s->extents[columns] <= 2LL * c.tile[columns] && (8 * tiles >= s->machine->units || s->trips <= 1024);
        bool is_wasteful = c.warps_m > 1 && (2 * tiles <= s->machine->units || s->extents[rows] <= 64);
        weft_offer(s, &c, pays ? is_wasteful : 1e20);
    }
}
