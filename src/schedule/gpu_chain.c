/* Proposals for back-to-back products. They save whole stages, so they come first if they have tiles enough for a fair
 * part of the device. */
#include "schedule/gpu_product.h"
#include "stage/chain.h"

#include <math.h>

enum {
    BRIEF_STEPS = 96,
    LEAST_PART_STEPS = 256,
    MOST_CHAIN_PARTS = 64,
    ROW_PADDING = 8,
    WIDEST_TILE = 256,
    MOST_WARP_SUMS = 200
};

/* With few rows the keys' traffic bounds a chain. Blocks then share the range of a tile until all are busy. */
static int parts_of_a_chain(const weft_profile *s, double tiles, int64_t steps)
{
    double units = s->machine->units, least = INFINITY;
    int best = 1;
    for (int parts = 1; parts <= MOST_CHAIN_PARTS && (parts == 1 || steps >= (int64_t)parts * LEAST_PART_STEPS);
         parts++) {
        double cost = ceil(tiles * parts / units) * ((double)steps / parts + LEAST_PART_STEPS) +
                      (parts > 1) * 2 * LEAST_PART_STEPS;
        best = cost < 0.9 * least ? parts : best;
        least = best == parts ? cost : least;
    }
    return tiles < 2 * units ? best : 1;
}

/* Shares out the tiles of a choice that has its unit and its shape. The lower ranks come first. */
static void offer_chain(weft_profile *s, const weft_profile *fused, weft_choice c, double rank)
{
    const weft_chain *chain = fused->stage->chain;
    const weft_loop *loop = chain->outers->product.loop->loop;
    int rows = chain->axes[WEFT_SIDE_M], columns = chain->axes[WEFT_SIDE_N];
    bool is_thin = fused->extents[rows] <= WEFT_BAND_ROWS;
    int64_t steps = weft_trips(s->pipeline, chain->outers->product.loop);
    double tiles = weft_count_tiles(fused, &c);
    c.fuse = WEFT_FUSE_BACK_TO_BACK;
    c.split_k = is_thin || 2 * tiles <= s->machine->units ? parts_of_a_chain(s, tiles, steps) : 1;
    c.balance = tiles > s->machine->units * (c.persistent ? 1 : 4) && !chain->extremes[0][0] && !is_thin &&
                weft_bounds_use(loop, fused->stage->axes[rows]);
    bool pays = fused->extents[columns] <= 2LL * c.tile[columns] &&
                (8 * tiles * c.split_k >= s->machine->units || steps <= 1024);
    bool is_wasteful = c.tile[rows] > WEFT_BAND_ROWS && (2 * tiles <= s->machine->units || is_thin);
    weft_offer(s, &c, pays ? rank + is_wasteful : 1e20);
}

static weft_choice chain_choice(const weft_profile *fused, weft_unit_kind unit, int rows, int granule)
{
    const int *axes = fused->stage->chain->axes;
    weft_choice c = weft_plain_choice();
    c.unit = unit;
    c.tile[axes[WEFT_SIDE_M]] = rows;
    c.tile[axes[WEFT_SIDE_N]] =
        (int)WEFT_MIN((fused->extents[axes[WEFT_SIDE_N]] + granule - 1) / granule * granule, WIDEST_TILE);
    return c;
}

static void propose_on_wgmma(weft_profile *s, const weft_profile *fused)
{
    static const struct {
        int groups, tile_k, overlap;
    } shapes[] = {{2, 128, 1}, {2, 64, 1}, {2, 64, 0}, {3, 128, 1}, {3, 64, 1}, {1, 128, 1}, {1, 64, 1}, {1, 64, 0}};
    const weft_chain *chain = fused->stage->chain;
    bool is_thin = fused->extents[chain->axes[WEFT_SIDE_M]] <= WEFT_BAND_ROWS;
    for (int k = 0; k < 4 * WEFT_COUNT(shapes); k++) {
        weft_choice c = chain_choice(fused, WEFT_UNIT_WGMMA, WEFT_BAND_ROWS * shapes[k / 4].groups, 64);
        c.overlap = shapes[k / 4].overlap;
        c.roles = c.overlap ? WEFT_PING_PONG : WEFT_PRODUCER;
        c.persistent = 1;
        c.warps_m = shapes[k / 4].groups;
        c.tile_k = shapes[k / 4].tile_k;
        c.epilogue = k & 2 ? WEFT_EPILOGUE_DIRECT : WEFT_EPILOGUE_TMA;
        c.stages = k & 1 ? 2 : 3;
        if ((c.stages == 2 || is_thin || (chain->inner_count > 1 && c.overlap)) && (!is_thin || !c.epilogue))
            offer_chain(s, fused, c, 0);
    }
}

/* At most: an outer product may share the tile of an inner one. */
static int64_t bytes_of_panels(const weft_chain *chain, const weft_choice *c)
{
    int64_t elements = 0, moving = (int64_t)c->stages * c->tile_k;
    for (int k = 0; k < chain->inner_count; k++)
        elements += (c->tile[chain->axes[WEFT_SIDE_M]] + moving) * (chain->inners[k].step->hi->value.i + ROW_PADDING);
    return 2 * (elements + (chain->inner_count == 1) * moving * (c->tile[chain->axes[WEFT_SIDE_N]] + ROW_PADDING));
}

/* A warp with two bands uses each fragment twice. Eight warps on a multiprocessor hide each other's maps. */
static void propose_on_mma(weft_profile *s, const weft_profile *fused)
{
    static const struct {
        int rows, warps, tile_k;
    } shapes[] = {{128, 4, 64}, {128, 4, 32}, {128, 8, 64}, {128, 8, 32}, {64, 4, 64}, {64, 4, 32}, {64, 4, 16}};
    const weft_chain *chain = fused->stage->chain;
    bool is_async = weft_target_of(s->machine)->copies[WEFT_COPY_ASYNC];
    /* With so few rows, to store the keys or the values in another form would take longer than all the rest. */
    bool decodes = fused->extents[chain->axes[WEFT_SIDE_M]] <= WEFT_BAND_ROWS &&
                   (weft_unstored_factor(s->pipeline->ir, chain, chain->inners->factors[1]) ||
                    weft_unstored_factor(s->pipeline->ir, chain, chain->outers->product.factors[WEFT_SIDE_N]));
    /* A tile with few steps waits for its first loads most of its time, so several blocks should share a
     * multiprocessor. */
    int64_t steps = weft_trips(s->pipeline, chain->outers->product.loop);
    bool is_brief = steps <= BRIEF_STEPS && weft_is_const(chain->index->hi);
    for (int k = 0; k < WEFT_COUNT(shapes); k++) {
        bool suits =
            is_brief && shapes[k].rows == WEFT_BAND_ROWS &&
            (steps + shapes[k].tile_k - 1) / shapes[k].tile_k * shapes[k].tile_k < steps + WEFT_FRAGMENT_POINTS;
        weft_choice c = chain_choice(fused, WEFT_UNIT_MMA, shapes[k].rows, WEFT_FRAGMENT_POINTS);
        c.warps_m = shapes[k].warps;
        c.tile_k = shapes[k].tile_k;
        c.decode = decodes ? 3 : 0;
        c.copy = is_async && !decodes ? WEFT_COPY_ASYNC : WEFT_COPY_PLAIN;
        c.stages = 1 + is_async;
        int sums = chain->outer_count * c.tile[chain->axes[WEFT_SIDE_N]] + chain->inner_count * c.tile_k;
        if (sums * shapes[k].rows <= MOST_WARP_SUMS * WEFT_WARP_THREADS * c.warps_m)
            offer_chain(s, fused, c,
                        (decodes || suits ? -2 : 2) +
                            0.5 * !weft_keeps_warps_enough(s, &c, bytes_of_panels(chain, &c)));
    }
}

void weft_propose_chains(weft_profile *s)
{
    weft_profile fused = weft_profile_stage(s->pipeline, s->stage->fused);
    weft_type type = fused.stage->chain->outers->product.type;
    if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_WGMMA, type))
        propose_on_wgmma(s, &fused);
    if (weft_find_instruction(s->pipeline->request, WEFT_UNIT_MMA, type))
        propose_on_mma(s, &fused);
}
