/* Proposals for a GPU, for a main loop whose operands the points of a tile share. The cost is in clock cycles: whole
 * waves of tiles at the rate that a tile of its size reaches, or the traffic of the operands, and then the joining of
 * parts. The rates are those of an H100. */
#include "schedule/profile.h"
#include "stage/chain.h"

#include <math.h>

enum {
    LAUNCH_CYCLES = 5000,
    TILE_CYCLES = 1500,
    UNIT_BYTES_PER_CYCLE = 40,
    TMA_BYTES_PER_CYCLE = 56,
    MEMORY_BYTES_PER_CYCLE = 12,
    MOST_PARTS = 512,
    ROW_BYTES = 128,
    THIN_RING_BYTES = 128 << 10,
    SHORT_TRIPS = 32
};

typedef struct {
    int m, n, warps_m, warps_n;
    double efficiency;
} shape;

/* rate: the multiply-adds of one multiprocessor in a cycle. before: the cycles of the launches that come first. */
static void offer_with_splits(weft_profile *s, weft_choice c, shape tile, double rate, int bytes, double before)
{
    double units = s->machine->units, tiles = weft_count_tiles(s, &c), least = INFINITY;
    double step = WEFT_MAX(tile.m * tile.n / (rate * tile.efficiency),
                           (double)(tile.m + tile.n) * bytes /
                               (c.unit == WEFT_UNIT_WGMMA ? TMA_BYTES_PER_CYCLE : UNIT_BYTES_PER_CYCLE));
    int best = 1;
    for (int parts = 1; parts <= MOST_PARTS && (parts == 1 || (s->can_split && s->trips >= 4LL * parts * c.depth));
         parts += 1 + parts / 8) {
        double steps = ceil((double)s->trips / (parts * c.depth)) * c.depth;
        double cost =
            ceil(tiles * parts / units) * (steps * step + TILE_CYCLES * tile.m * tile.n / 16384.0) + TILE_CYCLES;
        if (c.unit != WEFT_UNIT_WGMMA) /* Few warps hide no latency. */
            cost *= 1 + 128 / WEFT_MIN(ceil(tiles * parts / units) * weft_block_threads(s->stage, &c), 512);
        if (parts > 1)
            cost += LAUNCH_CYCLES + s->points * parts * 2 * s->most_bytes / (units * MEMORY_BYTES_PER_CYCLE);
        best = cost < least ? parts : best;
        least = WEFT_MIN(cost, least);
    }
    c.split = best;
    c.group = tiles > 2 * units ? 8 : 1;
    weft_offer(s, &c, before + least);
}

static weft_choice tiled(const weft_profile *s, shape tile)
{
    weft_choice c = weft_plain_choice();
    weft_spread(s, WEFT_SIDE_M, tile.m, c.tile);
    weft_spread(s, WEFT_SIDE_N, tile.n, c.tile);
    return c;
}

typedef struct {
    const weft_profile *profile;
    const weft_choice *choice;
    double cycles;
} feeding;

static void count_copies(weft_arena *arena, void *data)
{
    (void)arena;
    feeding *f = data;
    const weft_pipeline *p = f->profile->pipeline;
    weft_stage *copies[2];
    f->profile->feed(p, f->profile->stage, f->choice, copies);
    f->cycles = 0;
    for (int side = 0; side < 2; side++) {
        if (!copies[side])
            continue;
        int bytes = (1 + copies[side]->stores.count) * weft_types[copies[side]->stores.items->buffer->type].bytes;
        f->cycles += LAUNCH_CYCLES / 2.0 +
                     weft_points(p, copies[side]) * bytes / (f->profile->machine->units * MEMORY_BYTES_PER_CYCLE);
    }
}

/* Twins store nothing between them, and have the reuse of a tile that is twice as wide. */
static void offer_twins(weft_profile *s, weft_choice c, shape tile, int64_t room)
{
    double waves = ceil(weft_count_tiles(s, &c) / s->machine->units);
    c.twins = 1;
    c.stages = (int)WEFT_MIN(room / ((tile.m + 2 * WEFT_MAX(tile.n, 64)) * ROW_BYTES), 8);
    c.group = waves > 2 ? 8 : 1;
    weft_offer(s, &c, TILE_CYCLES + waves * (double)s->trips * tile.m * tile.n / (2048 * (tile.efficiency + 0.3)));
}

static void propose_wgmma(weft_profile *s, int bytes, bool in_halves)
{
    static const shape shapes[] = {{128, 256, 2, 1, 1},    {256, 128, 2, 1, 0.95}, {128, 208, 2, 1, 0.93},
                                   {128, 192, 2, 1, 0.93}, {192, 192, 3, 1, 0.88}, {128, 160, 2, 1, 0.87},
                                   {128, 128, 2, 1, 0.85}, {256, 64, 2, 1, 0.7},   {64, 256, 1, 1, 0.7},
                                   {128, 64, 2, 1, 0.6},   {64, 128, 1, 1, 0.6},   {64, 64, 1, 1, 0.45},
                                   {128, 32, 2, 1, 0.3},   {64, 32, 1, 1, 0.25}};
    static const struct {
        int cluster, store;
        double efficiency;
    } variants[] = {{2, WEFT_STORE_BY_TMA, 1},
                    {1, WEFT_STORE_BY_TMA, 0.98},
                    {2, WEFT_STORE_BY_ROWS, 0.94},
                    {1, WEFT_STORE_BY_ROWS, 0.92},
                    {1, WEFT_STORE_DIRECTLY, 0.91}};
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_WGMMA;
        c.warps_m = tile->warps_m;
        c.depth = ROW_BYTES / bytes;
        c.producer = c.persist = 1;
        int first = 0, columns = 0;
        while (s->sides[first] != WEFT_SIDE_M || c.tile[first] == 1)
            first++;
        for (int k = 0; k < s->stage->axis_count; k++)
            columns += s->sides[k] == WEFT_SIDE_N;
        bool pairs_up = (s->extents[first] + c.tile[first] - 1) / c.tile[first] % 2 == 0 &&
                        weft_count_tiles(s, &c) > s->machine->units / 2.0;
        feeding copies = {s, &c, INFINITY};
        weft_try(s->pipeline->ir->arena, NULL, count_copies, &copies);
        bool is_thin = 2 * s->points <= weft_count_tiles(s, &c) * tile->m * tile->n;
        for (int k = 0; k < WEFT_COUNT(variants) && (columns == 1 || !(tile->n & (tile->n - 1))); k++) {
            c.bulk_store = variants[k].store;
            c.cluster = variants[k].cluster;
            int64_t room = s->machine->shared_bytes - 1024 - (c.bulk_store ? 17000 * c.warps_m : 0);
            c.stages = (int)WEFT_MIN(room / ((tile->m + (tile->n + 63) / 64 * 64) * ROW_BYTES), 8);
            shape rated = *tile;
            rated.efficiency *= variants[k].efficiency;
            if (in_halves) /* Wider tiles leave too few registers. */
                rated.efficiency *= (c.bulk_store == WEFT_STORE_BY_ROWS ? 0.37 : 0.33) * (tile->n > 128 ? 0.7 : 1);
            if (is_thin) { /* Memory bounds it, and does best with less in flight. */
                c.stages = WEFT_MIN(c.stages, THIN_RING_BYTES / ((tile->m + tile->n) * ROW_BYTES));
                rated.efficiency *= c.bulk_store ? 0.9 : 1;
            }
            if (c.cluster > 1 && !pairs_up)
                continue;
            offer_with_splits(s, c, rated, 4096.0 / bytes, bytes, copies.cycles);
            if (s->stage->twins && tile->n <= 128 && tile->m <= 128)
                offer_twins(s, c, rated, room);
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
        offer_with_splits(s, c, *tile, bytes == 8 ? 128 : 2048.0 / bytes, bytes, 0);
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

static void propose_registers(weft_profile *s)
{
    /* Here warps_m and warps_n hold the points of one thread. */
    static const shape shapes[] = {{128, 128, 8, 8, 0.95}, {128, 256, 8, 16, 0.9}, {128, 64, 8, 8, 0.9},
                                   {64, 128, 8, 8, 0.9},   {64, 64, 8, 4, 0.8},    {64, 64, 4, 4, 0.6},
                                   {32, 32, 4, 4, 0.5},    {16, 64, 2, 4, 0.35},   {64, 16, 4, 2, 0.35},
                                   {16, 16, 2, 2, 0.2}};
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
        shape rated = *tile;
        if (s->trips <= SHORT_TRIPS) { /* Many small blocks, each with one chunk, hide each other's waits. */
            c.depth = (int)s->trips;
            c.stages = 1;
            rated.efficiency *= weft_block_threads(s->stage, &c) > 128 ? 0.8 : tile->m > tile->n ? 0.95 : 1;
        }
        offer_with_splits(s, c, rated, 512.0 / s->most_bytes, s->least_bytes, 0);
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
    if (weft_match_product(s->pipeline, s->stage, &product)) {
        int bytes = weft_types[product.type].bytes;
        if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, product.type) &&
            s->points * (double)s->trips >= 1 << 24)
            propose_wgmma(s, bytes, weft_takes_halves(s->pipeline->request, product.type));
        if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, product.type))
            propose_mma(s, bytes);
    }
    propose_registers(s);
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
