#include "bwc/rate.h"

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

static bwc_cut_job cut_job(const bwc_block_set *set)
{
    return (bwc_cut_job){.blocks = set->job.blocks, .count = set->count, .cuts = set->job.cuts};
}

/* Returns the job with its list in host memory. */
static bwc_cut_job list_cuts(bwc_engine *engine, const bwc_block_set *set, u32 sure_slope, u32 least_slope)
{
    bwc_cut_job job = cut_job(set);
    job.sure_slope = sure_slope;
    job.least_slope = least_slope;
    i64 bytes = (job.count + 1) * (i64)sizeof *job.runs;
    job.runs = weft_bwc_zeros(engine, BWC_POOL_COUNTS, bytes);
    job.listed_count = &job.runs[job.count].at;
    job.listed = weft_bwc_reserve(engine, BWC_POOL_LISTED_CUTS, set->cut_count * (i64)sizeof *job.listed);
    weft_bwc_run(engine, BWC_LIST_CUTS, &job, bwc_ceil_div(job.count, BWC_CUT_ITEM_BLOCKS));
    job.runs = (bwc_cut_run *)weft_bwc_fetch(engine, job.runs, bytes);
    job.listed_count = &job.runs[job.count].at;
    job.listed = (bwc_cut *)weft_bwc_fetch(engine, job.listed, *job.listed_count * (i64)sizeof *job.listed);
    return job;
}

/* Lists the cuts from well within the first budget to well beyond the last. The margin covers the headers, and leaves
 * small cuts to use up what a large one cannot. */
static bwc_cut_job list_near_budgets(bwc_engine *engine, const bwc_block_set *set, i64 first_budget, i64 last_budget)
{
    enum { MARGIN_PARTS = 32, LEAST_MARGIN = 1 << 16, MARGIN_PER_BLOCK = 8 };
    bwc_cut_job job = cut_job(set);
    job.bytes = weft_bwc_zeros(engine, BWC_POOL_COUNTS, BWC_SLOPE_BINS * sizeof(u64));
    weft_bwc_run(engine, BWC_TALLY_CUTS, &job, bwc_ceil_div(job.count, BWC_CUT_ITEM_BLOCKS));
    const u64 *bytes = weft_bwc_fetch(engine, job.bytes, BWC_SLOPE_BINS * sizeof(u64));
    i64 margin = LEAST_MARGIN + last_budget / MARGIN_PARTS + MARGIN_PER_BLOCK * job.count, steeper = 0;
    u32 sure = BWC_SLOPES, least = BWC_SLOPES;
    for (int bin = BWC_SLOPE_BINS - 1; bin >= 0 && steeper <= last_budget + margin; bin--) {
        least = WEFT_MAX(bin * BWC_SLOPES_IN_A_BIN, 1);
        steeper += (i64)bytes[bin];
        sure = steeper <= first_budget - margin ? least : sure;
    }
    return list_cuts(engine, set, sure, least);
}

/* From one listed cut of a block to the next. */
typedef struct increment {
    int block;
    u32 cost, from_passes;
    bwc_cut to;
} increment;

typedef struct allotment {
    const bwc_layout *layout;
    increment *increments; /* The steepest first. */
    i64 count, total_cost;
    u32 stopped_at;
} allotment;

static allotment sort_increments(weft_arena *arena, const bwc_layout *layout, const bwc_cut_job *list)
{
    allotment all = {.layout = layout, .count = *list->listed_count};
    u32 least = BWC_SLOPES, most = 0;
    for (i64 k = 0; k < all.count; k++) {
        most = WEFT_MAX(most, list->listed[k].slope);
        least = WEFT_MIN(least, list->listed[k].slope);
    }
    u32 *places = WEFT_NEW_ARRAY(arena, u32, all.count ? most - least + 2 : 0); /* By the distance below `most`. */
    for (i64 k = 0; k < all.count; k++)
        places[most - list->listed[k].slope + 1]++;
    for (u32 below = 1; least + below <= most; below++)
        places[below] += places[below - 1];
    all.increments = WEFT_NEW_ARRAY(arena, increment, all.count);
    for (int index = 0; index < layout->block_count; index++) {
        bwc_cut from = {0};
        for (u32 k = 0; k < list->runs[index].count; k++) {
            bwc_cut to = list->listed[list->runs[index].at + k];
            all.increments[places[most - to.slope]++] = (increment){index, bwc_cost_of_cut(from, to), from.passes, to};
            all.total_cost += bwc_cost_of_cut(from, to);
            from = to;
        }
    }
    return all;
}

/* Adds to the earlier layer. Once an increment does not fit, smaller ones of other blocks use up what is left. */
static void choose(allotment *all, const bwc_cut *earlier, i64 allowance, bwc_cut *kept)
{
    for (int index = 0; index < all->layout->block_count; index++)
        kept[index] = earlier ? earlier[index] : (bwc_cut){0};
    all->stopped_at = 0;
    for (const increment *next = all->increments; next < all->increments + all->count; next++) {
        if (kept[next->block].passes != next->from_passes)
            continue;
        if (next->cost <= allowance) {
            allowance -= next->cost;
            kept[next->block] = next->to;
        } else if (!all->stopped_at) {
            all->stopped_at = next->to.slope;
        }
    }
}

/* The real size follows the allowance closely, so each miss is its own correction. */
static const bwc_body_plan *fit_layer(allotment *all, bwc_packer *packer, bwc_cut *kept, int layer, i64 earlier_bytes,
                                      i64 budget)
{
    enum { TRIES = 24, CORRECTED_TRIES = 6, TOLERANCE = 4096 };
    bwc_cut *own = kept + (i64)layer * all->layout->block_count;
    const bwc_cut *earlier = layer ? own - all->layout->block_count : NULL;
    i64 fits = -1, too_much = all->total_cost + 1, allowance = budget - earlier_bytes;
    if (!layer && allowance < all->total_cost) { /* In a large tile, a guess saves the first try. */
        choose(all, NULL, allowance, own);
        allowance += allowance - weft_bwc_guess_first_layer(all->layout, own) - budget / TOLERANCE / 2;
    }
    for (int attempt = 0; attempt < TRIES && budget > earlier_bytes && fits + 1 < too_much; attempt++) {
        if (attempt >= CORRECTED_TRIES || allowance <= fits || (attempt && allowance >= too_much))
            allowance = fits + (too_much - fits) / 2;
        allowance = WEFT_MIN(allowance, all->total_cost);
        choose(all, earlier, allowance, own);
        const bwc_body_plan *plan = weft_bwc_write_packets(packer, kept, layer + 1);
        if (plan->bytes <= budget && (!all->stopped_at || budget - plan->bytes <= budget / TOLERANCE))
            return plan;
        *(plan->bytes <= budget ? &fits : &too_much) = allowance;
        allowance += budget - plan->bytes - budget / TOLERANCE / 2;
    }
    choose(all, earlier, fits, own);
    return weft_bwc_write_packets(packer, kept, layer + 1);
}

const bwc_body_plan *weft_bwc_allot(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set,
                                    const i64 *budgets, u32 *stopped_at)
{
    int layers = layout->format->layers;
    i64 empty = weft_bwc_empty_layer_bytes(layout);
    bwc_packer *packer = weft_bwc_packer(engine->arena, layout);
    bwc_cut_job list = list_near_budgets(engine, set, budgets[0] - layers * empty, budgets[layers - 1]);
    allotment all = sort_increments(engine->arena, layout, &list);
    bwc_cut *kept = WEFT_NEW_ARRAY(engine->arena, bwc_cut, (i64)layers * layout->block_count);
    const bwc_body_plan *plan = NULL;
    for (int layer = 0; layer < layers; layer++) {
        i64 budget = WEFT_MIN(budgets[layer] + (layers - 1 - layer) * empty, budgets[layers - 1]);
        plan = fit_layer(&all, packer, kept, layer, plan ? plan->bytes : layers * empty, budget);
    }
    *stopped_at = all.stopped_at;
    return plan;
}

const bwc_body_plan *weft_bwc_keep_slopes(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set,
                                          u32 slope)
{
    bwc_cut_job list = list_cuts(engine, set, slope, slope);
    bwc_cut *kept = WEFT_NEW_ARRAY(engine->arena, bwc_cut, layout->block_count);
    for (int index = 0; index < layout->block_count; index++)
        if (list.runs[index].count)
            kept[index] = list.listed[list.runs[index].at];
    return weft_bwc_write_packets(weft_bwc_packer(engine->arena, layout), kept, 1);
}
