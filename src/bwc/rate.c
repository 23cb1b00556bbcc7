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

/* From one point of a block's hull to the next. */
typedef struct increment {
    int block;
    u32 cost; /* Its bytes, and a guess at those of its header. */
    u16 slope;
    u8 from, to;
} increment;

typedef struct allotment {
    const bwc_layout *layout;
    increment *increments; /* The steepest first. */
    i64 count, total_cost;
    u32 stopped_at;
} allotment;

static allotment sort_increments(weft_arena *arena, const bwc_layout *layout, const bwc_cut *cuts)
{
    enum { FIRST_HEADER_BYTES = 3 };
    allotment all = {.layout = layout};
    const bwc_block *last = &layout->blocks[layout->block_count - 1];
    u32 *places = WEFT_NEW_ARRAY(arena, u32, BWC_SLOPES), least = BWC_SLOPES, most = 0;
    for (u32 k = 0; k < last->cut_at + last->passes; k++) {
        u32 slope = cuts[k].slope;
        places[slope]++;
        most = WEFT_MAX(most, slope);
        least = slope ? WEFT_MIN(least, slope) : least;
    }
    for (u32 slope = most; slope >= least; slope--) {
        all.count += places[slope];
        places[slope] = (u32)all.count - places[slope];
    }
    all.increments = WEFT_NEW_ARRAY(arena, increment, all.count);
    for (int index = 0; index < layout->block_count; index++) {
        const bwc_cut *own = cuts + layout->blocks[index].cut_at;
        for (int from = 0, to = 1; to <= layout->blocks[index].passes; to++) {
            if (!own[to - 1].slope)
                continue;
            u32 cost = from ? own[to - 1].bytes - own[from - 1].bytes : own[to - 1].bytes + FIRST_HEADER_BYTES;
            all.increments[places[own[to - 1].slope]++] =
                (increment){index, cost, (u16)own[to - 1].slope, (u8)from, (u8)to};
            all.total_cost += cost;
            from = to;
        }
    }
    return all;
}

/* Adds to the earlier layer. Once an increment does not fit, smaller ones of other blocks use up what is left. */
static void choose(allotment *all, const u8 *earlier, i64 allowance, u8 *passes)
{
    for (int index = 0; index < all->layout->block_count; index++)
        passes[index] = earlier ? earlier[index] : 0;
    all->stopped_at = 0;
    for (const increment *next = all->increments; next < all->increments + all->count; next++) {
        if (passes[next->block] != next->from)
            continue;
        if (next->cost <= allowance) {
            allowance -= next->cost;
            passes[next->block] = next->to;
        } else if (!all->stopped_at) {
            all->stopped_at = next->slope;
        }
    }
}

/* The real size follows the allowance closely, so each miss is its own correction. Returns the size. */
static i64 fit_layer(allotment *all, bwc_packer *packer, const bwc_cut *cuts, u8 *passes, int layer, i64 earlier_bytes,
                     i64 budget)
{
    enum { TRIES = 24, CORRECTED_TRIES = 6, TOLERANCE = 4096 };
    u8 *own = passes + (i64)layer * all->layout->block_count, *earlier = layer ? own - all->layout->block_count : NULL;
    i64 fits = -1, fitting_bytes = earlier_bytes, too_much = all->total_cost + 1, allowance = budget - earlier_bytes;
    for (int attempt = 0; attempt < TRIES && budget > earlier_bytes && fits + 1 < too_much; attempt++) {
        if (attempt >= CORRECTED_TRIES || allowance <= fits || (attempt && allowance >= too_much))
            allowance = fits + (too_much - fits) / 2;
        allowance = WEFT_MIN(allowance, all->total_cost);
        choose(all, earlier, allowance, own);
        i64 bytes = weft_bwc_write_packets(packer, cuts, passes, layer + 1)->bytes;
        if (bytes <= budget && (!all->stopped_at || budget - bytes <= budget / TOLERANCE))
            return bytes;
        *(bytes <= budget ? &fits : &too_much) = allowance;
        fitting_bytes = bytes <= budget ? bytes : fitting_bytes;
        allowance += budget - bytes - budget / TOLERANCE / 2;
    }
    choose(all, earlier, fits, own);
    return fitting_bytes;
}

u32 weft_bwc_allot(weft_arena *arena, const bwc_layout *layout, bwc_packer *packer, const bwc_cut *cuts,
                   const i64 *budgets, u8 *passes)
{
    allotment all = sort_increments(arena, layout, cuts);
    int layers = layout->format->layers;
    i64 empty = weft_bwc_empty_layer_bytes(layout), bytes = layers * empty;
    for (int layer = 0; layer < layers; layer++) {
        i64 budget = WEFT_MIN(budgets[layer] + (layers - 1 - layer) * empty, budgets[layers - 1]);
        bytes = fit_layer(&all, packer, cuts, passes, layer, bytes, budget);
    }
    return all.stopped_at;
}

void weft_bwc_keep_slopes(const bwc_layout *layout, const bwc_cut *cuts, u32 slope, u8 *passes)
{
    for (int index = 0; index < layout->block_count; index++) {
        int kept = layout->blocks[index].passes;
        while (kept && cuts[layout->blocks[index].cut_at + kept - 1].slope < slope)
            kept--;
        passes[index] = (u8)kept;
    }
}
