/* Proposals for Hopper's warpgroup instruction: products, alone or fused. */
#include "schedule/gpu_product.h"
#include "stage/series.h"

#include <math.h>
#include <string.h>

enum { THIN_RING_BYTES = 128 << 10, FEW_BANDS = 8, MOST_SWAPPED_BANDS = 4, COLUMN_GRANULE = 16 };

#define TURNED_EFFICIENCY 0.95
#define ADDING_EFFICIENCY 0.88 /* Where each K block's product is added by itself, which is a wait. */

/* A dual GEMM is as one product of twice the width. Half of its cost is this stage's, and it saves a launch. */
static void offer_dual(weft_profile *s, weft_choice c, const weft_tile_cost *tile)
{
    weft_profile both = *s;
    both.traffic_bytes *= 2;
    for (int k = 0; k < s->stage->axis_count; k++)
        c.tile[k] = s->sides[k] == WEFT_SIDE_N ? 1 : c.tile[k];
    weft_spread(s, WEFT_SIDE_N, tile->n / 2, c.tile);
    c.fuse = WEFT_FUSE_DUAL;
    c.group = weft_count_tiles(s, &c) > 2 * s->machine->units ? 8 : 1;
    weft_offer(s, &c, 0.45 * weft_cost_product(&both, &c, tile));
}

static double efficiency_of_rows(int row_bytes)
{
    return row_bytes == WEFT_SWIZZLE_BYTES ? 1 : 2 * row_bytes == WEFT_SWIZZLE_BYTES ? 0.8 : 0.55;
}

/* Of a K block. Short ones pay where a whole one would be padded: for few channels, or few steps. */
static int best_row_bytes(const weft_profile *s, const weft_matrix_op *op)
{
    const weft_copy_op *copy = weft_target_of(s->machine)->copies[WEFT_COPY_TMA];
    int best = copy->most_bytes, bytes = weft_types[op->types[WEFT_A]].bytes;
    double least = INFINITY;
    for (int row_bytes = copy->most_bytes; row_bytes >= copy->least_bytes; row_bytes /= 2) {
        weft_choice c = weft_tiled_choice(s, 128, 128);
        weft_tile_cost tile = {.m = 128, .n = 128, .rate = op->rate * efficiency_of_rows(row_bytes), .bytes = bytes};
        c.unit = WEFT_UNIT_WGMMA;
        c.tile_k = row_bytes / bytes;
        weft_cost_feeding(s, &c, &tile);
        tile.is_odd[0] = tile.is_odd[1] = false; /* Short rows are no cure for that. */
        double cost = weft_cost_product(s, &c, &tile);
        best = cost < least ? row_bytes : best;
        least = WEFT_MIN(cost, least);
    }
    return best;
}

static int count_slots(const weft_profile *s, const weft_choice *c, int points, int row_bytes)
{
    int64_t room = s->machine->shared_bytes - 1024 - (c->epilogue ? 17000 * c->warps_m * weft_consumer_sets(c) : 0);
    return (int)WEFT_MIN(room / (points * row_bytes), row_bytes < WEFT_SWIZZLE_BYTES ? 16 : 8);
}

static bool is_wide(const weft_profile *s)
{
    return weft_count_side(s, WEFT_SIDE_N) >= 2 * weft_count_side(s, WEFT_SIDE_M);
}

static void offer_wgmma_tile(weft_profile *s, const weft_stage *masked, weft_choice c, const weft_matrix_op *op,
                             const weft_tiling *tile)
{
    static const struct {
        int cluster;
        weft_epilogue store;
        double efficiency;
    } variants[] = {{2, WEFT_EPILOGUE_TMA, 1},
                    {1, WEFT_EPILOGUE_TMA, 0.985},
                    {2, WEFT_EPILOGUE_ROWS, 0.96},
                    {1, WEFT_EPILOGUE_ROWS, 0.945},
                    {1, WEFT_EPILOGUE_DIRECT, 0.93}};
    bool in_halves = weft_takes_halves(s->pipeline->request, op->types[WEFT_A]);
    int first = 0, columns = 0, bytes = weft_types[op->types[WEFT_A]].bytes, row_bytes = c.tile_k * bytes;
    while (s->sides[first] != WEFT_SIDE_M || c.tile[first] == 1)
        first++;
    for (int k = 0; k < s->stage->axis_count; k++)
        columns += s->sides[k] == WEFT_SIDE_N;
    bool is_even = !(tile->n & (tile->n - 1));
    int64_t bands = (s->extents[first] + c.tile[first] - 1) / c.tile[first];
    bool is_flat = bands > 1 && bands <= FEW_BANDS && s->stage->axis_count == 2 && is_wide(s);
    if (is_flat && tile->m * tile->n <= op->m * op->m) /* The L2 cache would hold such small tiles back. */
        return;
    bool pairs_up = !masked->triangle && !in_halves && !s->stage->scaling && bands % 2 == 0 &&
                    weft_count_tiles(s, &c) > (is_flat ? 1.5 : 0.5) * s->machine->units;
    c.balance = masked->triangle && s->sides[weft_sliding_axis(masked)] == WEFT_SIDE_N &&
                weft_count_tiles(s, &c) > 2 * s->machine->units;
    weft_tile_cost cost = {.m = tile->m, .n = tile->n, .bytes = bytes, .is_flat = is_flat};
    weft_cost_feeding(s, &c, &cost);
    bool is_thin = 2 * s->points <= weft_count_tiles(s, &c) * tile->m * tile->n;
    for (int k = 0; k < WEFT_COUNT(variants) && (columns == 1 || is_even); k++) {
        c.epilogue = s->stage->reduction ? WEFT_EPILOGUE_DIRECT : variants[k].store;
        c.cluster = variants[k].cluster;
        c.stages = count_slots(s, &c, tile->m + (tile->n + 63) / 64 * 64, row_bytes);
        cost.rate = op->rate * tile->efficiency * variants[k].efficiency * efficiency_of_rows(row_bytes);
        /* Ping-pong's tiles are small, so odd rows hurt it more. Otherwise clusters do not help it. Stores from
         * registers take too long for it to hide. */
        if (c.roles == WEFT_PING_PONG)
            cost.rate *= (cost.is_odd[0] || cost.is_odd[1] ? 0.8
                          : c.cluster > 1                  ? 0.98
                                                           : 1) *
                         (c.epilogue || s->stage->reduction ? 1 : 0.85);
        if (in_halves) /* Wider tiles leave too few registers, and a lone warpgroup waits for each K block. */
            cost.rate *= (c.epilogue == WEFT_EPILOGUE_ROWS ? 0.37 : 0.33) * (tile->n > 128    ? 0.7
                                                                             : c.warps_m == 1 ? 0.8
                                                                                              : 1);
        if ((op->truncates || s->stage->scaling) && tile->n <= 128)
            cost.rate *= ADDING_EFFICIENCY;
        if (is_thin) { /* Memory bounds it, and does best with less in flight. */
            c.stages = WEFT_MIN(c.stages, THIN_RING_BYTES / ((tile->m + tile->n) * row_bytes));
            cost.rate *= c.epilogue ? 0.9 : 1;
        }
        if (c.cluster > 1 && !pairs_up)
            continue;
        weft_offer_shared_out(s, c, &cost);
        if (s->stage->fused && s->stage->fusion == WEFT_FUSE_DUAL && is_even && tile->n >= 64)
            offer_dual(s, c, &cost);
    }
}

/* wgmma takes TF32 from shared memory only along the sum. A factor that lies across it is turned on its way to
 * registers, which saves a copy. */
static void propose_turned(weft_profile *s, const weft_matrix_op *op, const weft_product *product)
{
    bool lies_across[2];
    for (int side = 0; side < 2; side++)
        lies_across[side] = weft_stride_along(s->pipeline, product->factors[side], product->loop->loop->index) != 1;
    for (const weft_tiling *tile = op->tilings; tile->m && lies_across[0] != lies_across[1]; tile++) {
        weft_tile_cost cost = {.m = lies_across[1] ? tile->n : tile->m,
                               .n = lies_across[1] ? tile->m : tile->n,
                               .rate = op->rate * tile->efficiency * TURNED_EFFICIENCY,
                               .bytes = sizeof(float)};
        weft_choice c = weft_tiled_choice(s, cost.m, cost.n);
        c.unit = WEFT_UNIT_WGMMA;
        c.decode = 1 << lies_across[1];
        c.warps_m = tile->warps_m;
        c.roles = WEFT_PRODUCER;
        c.tile_k = WEFT_SWIZZLE_BYTES / cost.bytes;
        c.persistent = 1;
        c.stages = (int)WEFT_MIN((s->machine->shared_bytes - 1024) / ((tile->m + tile->n) * WEFT_SWIZZLE_BYTES), 8);
        if (tile->warps_m > 1 && !tile->ping_pong)
            weft_offer_shared_out(s, c, &cost);
    }
}

/* The instruction takes rows by 64, but columns by 16. So rows that fill no tile well are its columns. */
static void propose_swapped(weft_profile *s, const weft_matrix_op *op, const weft_tiling *tile, weft_choice c)
{
    double bands = ceil(weft_count_side(s, WEFT_SIDE_M) / tile->n);
    int rows = (int)ceil(weft_count_side(s, WEFT_SIDE_M) / bands / COLUMN_GRANULE) * COLUMN_GRANULE;
    if (bands > MOST_SWAPPED_BANDS || !is_wide(s) || 2 * rows < tile->n || (bands > 1 && rows <= op->m))
        return;
    memcpy(c.tile, weft_tiled_choice(s, rows, tile->m).tile, sizeof c.tile);
    c.swap = 1;
    weft_tile_cost cost = {.m = tile->m, .n = rows, .bytes = weft_types[op->types[WEFT_A]].bytes, .is_flat = bands > 1};
    weft_cost_feeding(s, &c, &cost);
    /* Each instruction reads its 64 rows from shared memory, however few columns it has. */
    double rate = op->rate * tile->efficiency * (1 + (double)op->m / tile->n) / (1 + (double)op->m / rows);
    rate *= (op->truncates || s->stage->scaling) && rows <= 128 ? ADDING_EFFICIENCY : 1;
    for (int by_tma = 1; by_tma >= 0; by_tma--) {
        c.epilogue = by_tma ? WEFT_EPILOGUE_TMA : WEFT_EPILOGUE_DIRECT;
        c.stages = count_slots(s, &c, tile->m + rows, c.tile_k * cost.bytes);
        cost.rate = rate * (by_tma ? 1 : 0.9);
        weft_offer_shared_out(s, c, &cost);
    }
}

void weft_propose_wgmma(weft_profile *s, const weft_stage *masked, const weft_matrix_op *op)
{
    bool in_halves = weft_takes_halves(s->pipeline->request, op->types[WEFT_A]);
    int row_bytes = in_halves ? WEFT_SWIZZLE_BYTES : best_row_bytes(s, op);
    for (const weft_tiling *tile = op->tilings; tile->m; tile++) {
        weft_choice c = weft_tiled_choice(s, tile->m, tile->n);
        c.unit = WEFT_UNIT_WGMMA;
        c.warps_m = tile->warps_m;
        c.roles = tile->ping_pong ? WEFT_PING_PONG : WEFT_PRODUCER;
        c.tile_k = row_bytes / weft_types[op->types[WEFT_A]].bytes;
        c.persistent = !in_halves; /* 3xTF32 is fastest with a block for each tile, and without clusters. */
        bool has_part = in_halves || op->truncates || s->stage->scaling; /* It leaves no registers for a second side. */
        if (!tile->ping_pong ||
            (!has_part && row_bytes == WEFT_SWIZZLE_BYTES && weft_count_tiles(s, &c) > s->machine->units))
            offer_wgmma_tile(s, masked, c, op, tile);
        if (!tile->ping_pong && !in_halves && row_bytes == WEFT_SWIZZLE_BYTES && !masked->triangle &&
            !masked->reduction && (tile->n % op->m == 0 || tile->n < op->m))
            propose_swapped(s, op, tile, c);
    }
    if (op->types[WEFT_A] == WEFT_F32 && !in_halves && !masked->triangle && !masked->reduction && !masked->addend) {
        weft_product product = weft_product_of(s->pipeline, masked);
        propose_turned(s, op, &product);
    }
}

/* The proposals for a lone product that has the steps of them all. Only the stage's own share counts as its cost. */
static void propose_series(weft_profile *s)
{
    const weft_pipeline *p = s->pipeline;
    const weft_stage *fused = s->stage->fused, *lone = fused->scaling ? fused->scaling->product : fused;
    weft_product product = weft_product_of(p, lone);
    const weft_matrix_op *op = weft_find_instruction(p->request, WEFT_UNIT_WGMMA, product.type);
    weft_stage *profiled = weft_copy_stage(p->ir->arena, lone);
    profiled->scaling = fused->scaling;
    weft_profile all = weft_profile_stage(p, profiled);
    all.feed = s->feed;
    all.can_split = false;
    for (const weft_stage *addend = fused->addend; addend; addend = addend->addend)
        all.trips += weft_trips(p, weft_main_loop(p, addend));
    if (!op || !all.has_reuse || all.points * (double)all.trips < WEFT_LEAST_WGMMA_STEPS)
        return;
    weft_propose_wgmma(&all, lone, op);
    WEFT_EACH (proposal, all.proposals) {
        weft_choice *c = &proposal->choice;
        c->fuse = fused->fusion;
        while (fused->scaling && fused->scaling->steps % c->tile_k)
            c->tile_k /= 2;
        if (!c->stream_k)
            weft_offer(s, c, proposal->cost * 0.9 * (double)s->trips / (double)all.trips);
    }
}

void weft_propose_fusion(weft_profile *s)
{
    if (s->stage->fusion == WEFT_FUSE_BACK_TO_BACK)
        weft_propose_chains(s);
    else if (s->stage->fusion != WEFT_FUSE_DUAL)
        propose_series(s);
}
