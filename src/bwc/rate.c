#include "bwc/rate.h"

#include "bwc/arrays.h"

void weft_bwc_trace_curve(const u64 *costs, const bwc_goal *goal)
{
    u64 bits = 0;
    for (int point = 0, level = BWC_LEVELS - 1; point < BWC_CURVE_POINTS; point++) {
        double step = fmax(bwc_power_of_two(BWC_CURVE_TOP - BWC_CURVE_OCTAVES * point), goal->least_step);
        for (int lowest = bwc_level_of(step); level >= lowest; level--)
            bits += costs[level];
        goal->curve->bytes[point] = (double)bits / 8;
    }
    goal->curve->is_known = true;
}

double weft_bwc_estimate_step(const u64 *costs, i64 bytes)
{
    u64 bits = 0;
    for (int level = BWC_LEVELS - 1; level > 0; level--)
        if ((bits += costs[level]) / 8 > (u64)WEFT_MAX(bytes, 0))
            return bwc_bits_double((u64)(level + BWC_LEVEL_BASE) << BWC_LEVEL_SHIFT);
    return 0;
}

/* The last plane is followed by the next one's significance pass, which also centres the samples in their intervals. */
void weft_bwc_plan_passes(const bwc_layout *layout, double step)
{
    for (int index = 0; index < layout->block_count; index++) {
        bwc_block *block = &layout->blocks[index];
        int lowest = step <= block->weight ? 0 : ilogb(WEFT_MIN(step / block->weight, 0x1p70)) + 1;
        block->passes = (u8)(block->planes > lowest ? 3 * (block->planes - lowest) - 2 + (lowest > 0) : 0);
    }
}

u32 weft_bwc_slope_at(double step)
{
    return bwc_slope_rank(2 * step * step);
}

static void run_over_blocks(bwc_engine *engine, bwc_kernel kernel, const bwc_cut_job *job)
{
    weft_bwc_run(engine, kernel, job, bwc_ceil_div(job->count, BWC_CUT_ITEM));
}

static bwc_cut_job cut_job(const bwc_packer *packer)
{
    const bwc_packet_job *job = &packer->job;
    return (bwc_cut_job){.blocks = job->blocks, .count = job->block_count, .cuts = job->cuts, .kept = job->kept};
}

/* Sets the job's slopes from well within the first budget to well beyond the last. The margin covers the headers, and
 * leaves small cuts to use up what a large one cannot. */
static void bracket_budgets(bwc_engine *engine, bwc_cut_job *job, i64 first_budget, i64 last_budget)
{
    enum { MARGIN_PARTS = 32, LEAST_MARGIN = 1 << 16, MARGIN_PER_BLOCK = 8 };
    job->bytes = weft_bwc_zeros(engine, BWC_POOL_COUNTS, BWC_SLOPE_BINS * sizeof(u64));
    run_over_blocks(engine, BWC_TALLY_CUTS, job);
    const u64 *bytes = weft_bwc_fetch(engine, job->bytes, BWC_SLOPE_BINS * sizeof(u64));
    i64 margin = LEAST_MARGIN + last_budget / MARGIN_PARTS + MARGIN_PER_BLOCK * job->count, steeper = 0;
    job->sure_slope = job->least_slope = BWC_SLOPES;
    for (int bin = BWC_SLOPE_BINS - 1; bin >= 0 && steeper <= last_budget + margin; bin--) {
        job->least_slope = WEFT_MAX(bin * BWC_SLOPES_IN_A_BIN, 1);
        steeper += (i64)bytes[bin];
        job->sure_slope = steeper <= first_budget - margin ? job->least_slope : job->sure_slope;
    }
}

typedef struct allotment {
    bwc_cut_job job;
    bwc_packer packer;
    i64 total_cost, items; /* Of the increments. */
    u32 *earlier;          /* The passes that the layers so far keep. */
    u32 stopped_at;
} allotment;

/* Returns the sort's spare keys. */
static u64 *place_arrays(allotment *all, bwc_carving *memory)
{
    all->job.costs = BWC_CARVE(memory, u64, all->job.increment_count + 1);
    all->job.inverted_cheapest = BWC_CARVE(memory, u64, all->items);
    all->earlier = BWC_CARVE(memory, u32, all->job.count);
    return BWC_CARVE(memory, u64, all->job.increment_count);
}

static void sort_increments(bwc_engine *engine, allotment *all, i64 cut_count)
{
    bwc_cut_job *job = &all->job;
    job->totals = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof *job->totals);
    job->increments = weft_bwc_reserve(engine, BWC_POOL_INCREMENTS, cut_count * (i64)sizeof *job->increments);
    run_over_blocks(engine, BWC_KEEP_SURE_CUTS, job);
    run_over_blocks(engine, BWC_LIST_INCREMENTS, job);
    const bwc_cut_totals *totals = weft_bwc_fetch(engine, job->totals, sizeof *totals);
    job->increment_count = (i64)totals->increments;
    all->total_cost = (i64)totals->cost;
    all->items = bwc_ceil_div(job->increment_count, BWC_CUT_ITEM);
    bwc_carving counted = {0};
    place_arrays(all, &counted);
    u64 *spare = place_arrays(all, &(bwc_carving){weft_bwc_reserve(engine, BWC_POOL_CHOICE, counted.bytes), 0});
    job->increments = weft_bwc_sort(engine, job->increments, spare, job->increment_count);
    weft_bwc_clear(engine, job->kept, job->count * (i64)sizeof *job->kept);
}

static void begin_layer(bwc_engine *engine, const allotment *all)
{
    const bwc_cut_job *job = &all->job;
    weft_bwc_move(engine, all->earlier, true, job->kept, true, job->count * (i64)sizeof *job->kept);
    weft_bwc_clear(engine, job->inverted_cheapest, all->items * (i64)sizeof *job->inverted_cheapest);
    weft_bwc_run(engine, BWC_PRICE_INCREMENTS, job, all->items);
    weft_bwc_scan(engine, job->costs, job->increment_count);
}

/* Adds to the earlier layers. An allowance of -1 adds nothing. */
static void choose(bwc_engine *engine, allotment *all, i64 allowance)
{
    bwc_cut_job *job = &all->job;
    job->allowance = allowance;
    weft_bwc_move(engine, job->kept, true, all->earlier, true, job->count * (i64)sizeof *job->kept);
    weft_bwc_run(engine, BWC_TAKE_STEEPEST, job, all->items);
    weft_bwc_run(engine, BWC_TAKE_LEFTOVERS, job, 1);
}

/* Returns the bytes of the body with that layer. */
static i64 try_allowance(bwc_engine *engine, allotment *all, i64 allowance)
{
    choose(engine, all, allowance);
    i64 bytes = weft_bwc_try_layer(engine, &all->packer);
    all->stopped_at = (u32)weft_bwc_fetch_number(engine, &all->job.totals->stopped_at);
    return bytes;
}

/* The real size follows the allowance closely, so each miss is its own correction. The budget includes `later_bytes`
 * for the layers after this one. */
static void fit_layer(bwc_engine *engine, allotment *all, i64 budget, i64 empty_bytes, i64 later_bytes)
{
    enum { TRIES = 24, CORRECTED_TRIES = 6, TOLERANCE = 4096 };
    i64 room = budget - (all->packer.body.count + empty_bytes + later_bytes);
    i64 fits = -1, too_much = all->total_cost + 1, allowance = room;
    begin_layer(engine, all);
    if (!all->packer.job.layer && room > 0 && room < all->total_cost) { /* In a large tile, a guess saves a try. */
        choose(engine, all, allowance);
        run_over_blocks(engine, BWC_GUESS_FIRST_LAYER, &all->job);
        i64 guess = (i64)weft_bwc_fetch_number(engine, &all->job.totals->guessed_bits) / 8;
        allowance += allowance - guess - budget / TOLERANCE / 2;
    }
    for (int attempt = 0; attempt < TRIES && room > 0 && fits + 1 < too_much; attempt++) {
        if (attempt >= CORRECTED_TRIES || allowance <= fits || (attempt && allowance >= too_much))
            allowance = fits + (too_much - fits) / 2;
        allowance = WEFT_MIN(allowance, all->total_cost);
        i64 left = budget - later_bytes - try_allowance(engine, all, allowance);
        if (left >= 0 && (!all->stopped_at || left <= budget / TOLERANCE))
            return;
        *(left >= 0 ? &fits : &too_much) = allowance;
        allowance += left - budget / TOLERANCE / 2;
    }
    try_allowance(engine, all, fits);
}

bwc_span weft_bwc_allot(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set, const i64 *budgets,
                        u32 *stopped_at)
{
    int layers = layout->format->layers;
    i64 empty = weft_bwc_empty_layer_bytes(layout);
    allotment all = {.packer = weft_bwc_packer(engine, layout, set)};
    all.job = cut_job(&all.packer);
    bracket_budgets(engine, &all.job, budgets[0] - layers * empty, budgets[layers - 1]);
    sort_increments(engine, &all, set->cut_count);
    for (int layer = 0; layer < layers; layer++) {
        i64 later = (layers - 1 - layer) * empty;
        fit_layer(engine, &all, WEFT_MIN(budgets[layer] + later, budgets[layers - 1]), empty, later);
        weft_bwc_write_layer(engine, &all.packer);
    }
    *stopped_at = all.stopped_at;
    return all.packer.body;
}

bwc_span weft_bwc_keep_slopes(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set, u32 slope)
{
    bwc_packer packer = weft_bwc_packer(engine, layout, set);
    bwc_cut_job job = cut_job(&packer);
    job.sure_slope = slope;
    run_over_blocks(engine, BWC_KEEP_SURE_CUTS, &job);
    weft_bwc_try_layer(engine, &packer);
    weft_bwc_write_layer(engine, &packer);
    return packer.body;
}
