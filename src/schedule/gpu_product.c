/* Proposals for a GPU, for a main loop whose operands the points of a tile share. The cost is in clock cycles: whole
 * waves of tiles at the rate that a tile of its size reaches, or the traffic of the operands, and then the joining of
 * parts. The rates are those of an H100. */
#include "schedule/profile.h"

#include <math.h>

enum {
    LAUNCH_CYCLES = 5000,
    TILE_CYCLES = 1500,
    UNIT_BYTES_PER_CYCLE = 40,
    MEMORY_BYTES_PER_CYCLE = 12,
    MOST_PARTS = 512,
    ROW_BYTES = 128
};

typedef struct {
    int m, n, warps_m, warps_n;
    double efficiency;
} shape;

/* rate: the multiply-adds of one multiprocessor in a cycle. */
static void offer_with_splits(weft_profile *s, weft_choice c, shape tile, double rate, int bytes)
{
    double units = s->machine->units, tiles = weft_count_tiles(s, &c), least = INFINITY;
    double step =
        WEFT_MAX(tile.m * tile.n / (rate * tile.efficiency), (double)(tile.m + tile.n) * bytes / UNIT_BYTES_PER_CYCLE);
    int best = 1;
    for (int parts = 1; parts <= MOST_PARTS && (parts == 1 || (s->can_split && s->trips >= 4LL * parts * c.depth));
         parts += 1 + parts / 8) {
        double steps = ceil((double)s->trips / (parts * c.depth)) * c.depth;
        double cost =
            ceil(tiles * parts / units) * (steps * step + TILE_CYCLES * tile.m * tile.n / 16384.0) + TILE_CYCLES;
        if (c.unit != WEFT_UNIT_WGMMA) /* Few warps hide no latency. */
            cost *= 1 + 128 / (ceil(tiles * parts / units) * weft_block_threads(s->stage, &c));
        if (parts > 1)
            cost += LAUNCH_CYCLES + s->points * parts * 2 * s->most_bytes / (units * MEMORY_BYTES_PER_CYCLE);
        best = cost < least ? parts : best;
        least = WEFT_MIN(cost, least);
    }
    c.split = best;
    c.group = tiles > 2 * units ? 8 : 1;
    weft_offer(s, &c, least);
}

static weft_choice tiled(const weft_profile *s, shape tile)
{
    weft_choice c = weft_plain_choice();
    weft_spread(s, WEFT_SIDE_M, tile.m, c.tile);
    weft_spread(s, WEFT_SIDE_N, tile.n, c.tile);
    return c;
}

static void propose_wgmma(weft_profile *s, int bytes)
{
    static const shape shapes[] = {{128, 256, 2, 1, 1},  {256, 128, 2, 1, 0.95}, {128, 128, 2, 1, 0.85},
                                   {256, 64, 2, 1, 0.7}, {64, 256, 1, 1, 0.7},   {128, 64, 2, 1, 0.6},
                                   {64, 128, 1, 1, 0.6}, {64, 64, 1, 1, 0.45},   {128, 32, 2, 1, 0.3},
                                   {64, 32, 1, 1, 0.25}};
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        for (int variant = 0; variant < 3; variant++) {
            weft_choice c = tiled(s, *tile);
            c.unit = WEFT_UNIT_WGMMA;
            c.warps_m = tile->warps_m;
            c.depth = ROW_BYTES / bytes;
            c.producer = c.persist = 1;
            c.bulk_store = variant < 2;
            c.cluster = variant == 0 ? 2 : 1;
            int64_t room = s->machine->shared_bytes - 1024 - (c.bulk_store ? 16384 * c.warps_m : 0);
            c.stages = (int)WEFT_MIN(room / ((tile->m + tile->n) * ROW_BYTES), 8);
            shape rated = *tile;
            rated.efficiency *= 1 - 0.02 * variant;
            int first = 0;
            while (s->sides[first] != WEFT_SIDE_M || c.tile[first] == 1)
                first++;
            bool pairs_up = (s->extents[first] + c.tile[first] - 1) / c.tile[first] % 2 == 0;
            if (variant > 0 || (pairs_up && weft_count_tiles(s, &c) > s->machine->units / 2.0))
                offer_with_splits(s, c, rated, 8192.0 / bytes, bytes);
        }
    }
}

static void propose_mma(weft_profile *s, int bytes)
{
    static const shape shapes[] = {{128, 128, 2, 2, 1},   {128, 128, 2, 4, 0.95}, {128, 64, 2, 2, 0.85},
                                   {64, 128, 2, 2, 0.85}, {64, 64, 2, 2, 0.7},    {32, 64, 1, 4, 0.4},
                                   {16, 128, 1, 4, 0.3},  {128, 16, 4, 1, 0.3},   {32, 32, 2, 2, 0.3},
                                   {16, 64, 1, 4, 0.25}};
    for (const shape *tile = shapes + (bytes == 8); tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_MMA;
        c.warps_m = tile->warps_m;
        c.warps_n = tile->warps_n;
        c.depth = (tile->m + tile->n > 160 || bytes == 8 ? ROW_BYTES / 2 : ROW_BYTES) / bytes;
        c.stages = 4;
        c.async = c.peel = 1;
        offer_with_splits(s, c, *tile, bytes == 8 ? 128 : 4096.0 / bytes, bytes);
    }
}

/* Shares a side's threads among its axes; each thread keeps `own` points, along the last axes. */
static void place_side(const weft_profile *s, weft_choice *c, weft_side side, int own, int lanes)
{
    for (int k = s->stage->axis_count - 1; k >= 0; k--) {
        if (s->sides[k] != side)
            continue;
        int kept = WEFT_MIN(own, c->tile[k]);
        c->threads[k] = c->tile[k] / kept;
        c->vector[k] = WEFT_MIN(kept, 16 / s->most_bytes);
        c->lanes[k] = WEFT_MIN(lanes, c->threads[k]);
        own /= kept;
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
        weft_choice c = tiled(s, *tile);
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
        offer_with_splits(s, c, *tile, 512.0 / s->most_bytes, s->least_bytes);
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
            propose_wgmma(s, bytes);
        if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, product.type))
            propose_mma(s, bytes);
    }
    propose_registers(s);
}
