/* Proposals for a GPU, for a main loop whose operands the points of a tile share. */
#include "schedule/cost.h"
#include "stage/chain.h"

#include <math.h>

enum {
    MOST_PARTS = 512,
    ROW_BYTES = 128,
    MOST_ROW_THREADS = 512,
    MOST_COLUMN_POINTS = 96,
    LEAST_ROW_BYTES = 32,
    FEW_BANDS = 4,
    LEAST_PACKED_USES = 256,
    LEAST_PACKED_STEPS = 1 << 28,
    MOST_PACKED_BYTES = 1 << 30,
    THIN_RING_BYTES = 128 << 10,
    SHORT_TRIPS = 32,
    LEAST_STREAMED_CHUNKS = 8
};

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
    if (s->trips < LEAST_STREAMED_CHUNKS * c.depth || c.crews > 1 || !weft_can_stream(s->pipeline, s->stage))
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

/* Twins are as one product of twice the width. Half of its cost is this stage's, and they save a launch. */
static void offer_twins(weft_profile *s, weft_choice c, const weft_tile_cost *tile)
{
    weft_profile both = *s;
    both.traffic_bytes *= 2;
    for (int k = 0; k < s->stage->axis_count; k++)
        c.tile[k] = s->sides[k] == WEFT_SIDE_N ? 1 : c.tile[k];
    weft_spread(s, WEFT_SIDE_N, tile->n / 2, c.tile);
    c.twins = 1;
    c.group = weft_count_tiles(s, &c) > 2 * s->machine->units ? 8 : 1;
    weft_offer(s, &c, 0.45 * weft_cost_product(&both, &c, tile));
}

static double efficiency_of_rows(int row_bytes)
{
    return row_bytes == ROW_BYTES ? 1 : row_bytes > LEAST_ROW_BYTES ? 0.8 : 0.55;
}

/* Of a chunk. Short ones pay where a whole one would be padded: for few channels, or few steps. */
static int best_row_bytes(const weft_profile *s, int bytes)
{
    int best = ROW_BYTES;
    double least = INFINITY;
    for (int row_bytes = ROW_BYTES; row_bytes >= LEAST_ROW_BYTES; row_bytes /= 2) {
        weft_choice c = tiled(s, (shape){.m = 128, .n = 128});
        weft_tile_cost tile = {
            .m = 128, .n = 128, .rate = 4096.0 / bytes * efficiency_of_rows(row_bytes), .bytes = bytes};
        c.unit = WEFT_UNIT_WGMMA;
        c.depth = row_bytes / bytes;
        weft_cost_feeding(s, &c, &tile);
        tile.is_odd[0] = tile.is_odd[1] = false; /* Short rows are no cure for that. */
        double cost = weft_cost_product(s, &c, &tile);
        best = cost < least ? row_bytes : best;
        least = WEFT_MIN(cost, least);
    }
    return best;
}

static void offer_wgmma_tile(weft_profile *s, const weft_stage *masked, weft_choice c, const shape *tile, int bytes)
{
    static const struct {
        int cluster, store;
        double efficiency;
    } variants[] = {{2, WEFT_STORE_BY_TMA, 1},
                    {1, WEFT_STORE_BY_TMA, 0.985},
                    {2, WEFT_STORE_BY_ROWS, 0.96},
                    {1, WEFT_STORE_BY_ROWS, 0.945},
                    {1, WEFT_STORE_DIRECTLY, 0.93}};
    int first = 0, columns = 0, row_bytes = c.depth * bytes;
    while (s->sides[first] != WEFT_SIDE_M || c.tile[first] == 1)
        first++;
    for (int k = 0; k < s->stage->axis_count; k++)
        columns += s->sides[k] == WEFT_SIDE_N;
    bool in_halves = !c.persist, is_even = !(tile->n & (tile->n - 1));
    int64_t bands = (s->extents[first] + c.tile[first] - 1) / c.tile[first];
    bool is_flat = bands > 1 && bands <= FEW_BANDS && s->stage->axis_count == 2;
    bool pairs_up = !masked->triangle && !in_halves && bands % 2 == 0 &&
                    (is_flat || weft_count_tiles(s, &c) > s->machine->units / 2.0);
    c.fold = masked->triangle && s->sides[weft_sliding_axis(masked)] == WEFT_SIDE_N &&
             weft_count_tiles(s, &c) > 2 * s->machine->units;
    weft_tile_cost cost = {.m = tile->m, .n = tile->n, .bytes = bytes};
    weft_cost_feeding(s, &c, &cost);
    bool is_thin = 2 * s->points <= weft_count_tiles(s, &c) * tile->m * tile->n;
    for (int k = 0; k < WEFT_COUNT(variants) && (columns == 1 || is_even); k++) {
        c.bulk_store = s->stage->reduction ? WEFT_STORE_DIRECTLY : variants[k].store;
        c.cluster = variants[k].cluster;
        cost.is_reread = is_flat && bands > c.cluster;
        int64_t room = s->machine->shared_bytes - 1024 - (c.bulk_store ? 17000 * c.warps_m * c.crews : 0);
        c.stages =
            (int)WEFT_MIN(room / ((tile->m + (tile->n + 63) / 64 * 64) * row_bytes), row_bytes < ROW_BYTES ? 16 : 8);
        cost.rate = 4096.0 / bytes * tile->efficiency * variants[k].efficiency * efficiency_of_rows(row_bytes);
        if (c.crews > 1) /* Their tiles are small, so odd rows hurt them more. Otherwise clusters do not help them. */
            cost.rate *= cost.is_odd[0] || cost.is_odd[1] ? 0.8 : c.cluster > 1 ? 0.98 : 1;
        if (in_halves) /* Wider tiles leave too few registers, and a lone warpgroup waits for each chunk. */
            cost.rate *= (c.bulk_store == WEFT_STORE_BY_ROWS ? 0.37 : 0.33) * (tile->n > 128    ? 0.7
                                                                               : c.warps_m == 1 ? 0.8
                                                                                                : 1);
        if (is_thin) { /* Memory bounds it, and does best with less in flight. */
            c.stages = WEFT_MIN(c.stages, THIN_RING_BYTES / ((tile->m + tile->n) * row_bytes));
            cost.rate *= c.bulk_store ? 0.9 : 1;
        }
        if (c.cluster > 1 && !pairs_up)
            continue;
        offer_shared_out(s, c, &cost);
        if (s->stage->twins && is_even && tile->n >= 64)
            offer_twins(s, c, &cost);
    }
}

static void propose_wgmma(weft_profile *s, const weft_stage *masked, int bytes, bool in_halves)
{
    /* Here warps_n holds the crews. */
    static const shape shapes[] = {{128, 256, 2, 1, 0.965}, {256, 128, 2, 1, 0.95}, {128, 208, 2, 1, 0.84},
                                   {128, 192, 2, 1, 0.94},  {192, 192, 3, 1, 0.94}, {128, 160, 2, 1, 0.85},
                                   {128, 128, 2, 1, 0.89},  {256, 64, 2, 1, 0.67},  {64, 256, 1, 1, 0.84},
                                   {128, 64, 2, 1, 0.645},  {64, 128, 1, 1, 0.69},  {64, 64, 1, 1, 0.49},
                                   {256, 32, 2, 1, 0.36},   {128, 32, 2, 1, 0.27},  {64, 32, 1, 1, 0.23},
                                   {128, 128, 1, 2, 0.935}, {128, 192, 1, 2, 0.95}, {128, 128, 2, 2, 0.92}};
    int row_bytes = in_halves ? ROW_BYTES : best_row_bytes(s, bytes);
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_WGMMA;
        c.warps_m = tile->warps_m;
        c.crews = tile->warps_n;
        c.depth = row_bytes / bytes;
        c.producer = 1;
        c.persist = !in_halves; /* Halves are fastest with a block for each tile, and without clusters. */
        if (c.crews == 1 || (!in_halves && row_bytes == ROW_BYTES && weft_count_tiles(s, &c) > s->machine->units))
            offer_wgmma_tile(s, masked, c, tile, bytes);
    }
}

static void propose_mma(weft_profile *s, int bytes, int pack)
{
    static const shape shapes[] = {{128, 128, 2, 2, 1},   {128, 128, 2, 4, 0.95}, {128, 64, 2, 2, 0.85},
                                   {64, 128, 2, 2, 0.85}, {64, 64, 2, 2, 0.7},    {32, 64, 1, 4, 0.4},
                                   {16, 128, 1, 4, 0.3},  {128, 16, 4, 1, 0.3},   {32, 32, 2, 2, 0.3},
                                   {16, 64, 1, 4, 0.25}};
    for (const shape *tile = shapes + (bytes == 8 ? 2 : 0); tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = tiled(s, *tile);
        c.unit = WEFT_UNIT_MMA;
        c.pack = pack;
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

static void propose_registers(weft_profile *s, bool is_product, int pack)
{
    /* Here warps_m and warps_n hold the points of one thread. */
    static const shape shapes[] = {{128, 128, 8, 8, 0.895}, {128, 256, 8, 16, 0.965}, {128, 64, 8, 8, 0.86},
                                   {64, 128, 8, 8, 0.885},  {64, 64, 8, 4, 0.78},     {64, 64, 4, 4, 0.57},
                                   {128, 32, 8, 4, 0.7},    {32, 128, 4, 8, 0.7},     {32, 32, 4, 4, 0.44},
                                   {16, 64, 2, 4, 0.32},    {64, 16, 4, 2, 0.32},     {16, 16, 2, 2, 0.19}};
    for (const shape *tile = shapes; tile < shapes + WEFT_COUNT(shapes); tile++) {
        weft_choice c = weft_plain_choice();
        c.pack = pack;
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
    c.depth = (int)s->trips;
    if (threads >= 64 && threads > s->extents[s->dense_axis] && own >= 8)
        weft_offer(s, &c, 0);
}

/* A factor that many tiles use, and that each would put together from several arrays, or from scattered elements. */
static bool wants_packing(const weft_profile *s, const weft_product *product, weft_side side, const double *sides)
{
    const weft_expr *factor = product->factors[side];
    bool is_dense = weft_stride_along(s->pipeline, factor, product->loop->loop->index) == 1;
    for (int k = 0; k < s->stage->axis_count; k++)
        is_dense |= s->sides[k] == side && weft_stride_along(s->pipeline, factor, s->stage->axes[k]) == 1;
    weft_exprs reads = weft_collect(s->pipeline->ir, &factor, 1, WEFT_EXPR_READ);
    int moving = 0;
    WEFT_EACH (read, reads)
        moving += weft_uses(*read, product->loop->loop->index);
    double bytes = s->points / sides[!side] * (double)s->trips * weft_types[product->type].bytes;
    return (!is_dense || moving > 1) && s->trips > SHORT_TRIPS && sides[!side] >= LEAST_PACKED_USES &&
           bytes <= MOST_PACKED_BYTES && s->points * (double)s->trips >= LEAST_PACKED_STEPS;
}

void weft_propose_products(weft_profile *s)
{
    weft_product product;
    double sides[3] = {1, 1, 1};
    for (int k = 0; k < s->stage->axis_count; k++)
        sides[s->sides[k]] *= (double)s->extents[k];
    if (sides[0] * sides[1] < 256 || s->trips < 8) /* The cache serves as well as staging would. */
        return;
    if (s->trips <= 16 && weft_outer_loops(s->pipeline->ir, s->stage).count > 2) /* Only one of them could be staged. */
        return;
    const weft_stage *masked = weft_mask_triangle(s->pipeline, s->stage);
    bool is_product = weft_match_product(s->pipeline, masked, &product);
    int pack = 0;
    if (is_product) {
        for (int side = 0; side < 2 && !masked->triangle; side++)
            pack |= wants_packing(s, &product, side, sides) << side;
        int bytes = weft_types[product.type].bytes;
        if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, product.type) &&
            s->points * (double)s->trips >= 1 << 24)
            propose_wgmma(s, masked, bytes, weft_takes_halves(s->pipeline->request, product.type));
        if (!masked->triangle && weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, product.type))
            propose_mma(s, bytes, pack);
    }
    if (is_product && !masked->triangle && !s->stage->reduction && !s->proposals.count)
        propose_whole_rows(s);
    propose_registers(s, is_product && !masked->triangle, pack);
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
