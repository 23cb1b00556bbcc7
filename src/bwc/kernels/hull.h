/* What each plane of a block will cost, before it is coded, and what each pass was worth, afterwards.
 *
 * Both come from the block's survey: for each plane, the count of the magnitudes whose first 1 bit is there, and above
 * it the sum of their next SURVEY_FRACTION_BITS. */
#ifndef WEFT_BWC_KERNELS_HULL_H
#define WEFT_BWC_KERNELS_HULL_H

#include "bwc/kernels/block_coder.h"

enum { SURVEY_FRACTION_BITS = 8 };
#define RECONSTRUCTION_OFFSET 0x1.e66666p-2

/* Within 0.01, and the same on every device, which a library's logarithm is not. */
BWC_INLINE double times_log2(u32 count)
{
    u64 bits = bwc_double_bits((double)count);
    double fraction = (double)(bits & ((1ULL << 52) - 1)) * 0x1p-52;
    return count * ((double)((int)(bits >> 52) - 1023) + fraction + 0.343 * fraction * (1 - fraction));
}

/* A plane costs the entropy of which samples become significant, their signs, and a bit for each that already is. */
BWC_INLINE void estimate_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    i64 index = item * BWC_TEAM + team.lane;
    if (index >= job->count)
        return;
    const bwc_block *block = &job->blocks[index];
    u32 open = (u32)block->size[0] * block->size[1] * block->size[2] * block->size[3], significant = 0;
    int planes = 0;
    for (int plane = BWC_MAX_PLANES - 1; plane >= 0; plane--) {
        u32 found = (u32)job->surveys[index * BWC_MAX_PLANES + plane];
        significant += found;
        if (!significant)
            continue;
        planes = BWC_MAX(planes, plane + 1);
        double bits = times_log2(open) - times_log2(found) - times_log2(open - found) + significant;
        BWC_ATOMIC_ADD(&job->costs[bwc_level_of(block->weight * bwc_power_of_two(plane))], (u64)BWC_MAX(bits, 1.0));
        open -= found;
    }
    job->planes[index] = (u8)planes;
}

BWC_INLINE double mean_fraction(u64 survey)
{
    return (u32)survey ? ((double)(survey >> 32) / (u32)survey + 0.5) / (1 << SURVEY_FRACTION_BITS) : 0.5;
}

/* The fall in squared error that each pass brings, under the format's rule of reconstruction. That rule moves samples
 * that the pass did not touch: after a clean-up pass they stand at a quarter of their interval, after the next
 * significance pass at half, and after its refinement pass at the top. */
BWC_INLINE void weigh_passes(const bwc_block *block, const u64 *survey, bwc_mark *marks)
{
    const double rho = RECONSTRUCTION_OFFSET;
    double older = 0, early = 0, lean = 0; /* By `lean`, the older samples sit below the middles of their intervals. */
    for (int pass = 0; pass < block->passes; pass++) {
        int plane = block->planes - 1 - pass_depth(pass);
        double found = marks[pass].found, mean = 1 + mean_fraction(survey[plane]), gain;
        if (pass_kind(pass) == SIGNIFICANCE_PASS) {
            early = found;
            gain = found * (1 + rho) * (2 * mean - 1 - rho) + 2 * rho * (older - lean) - 3 * rho * rho * older;
        } else if (pass_kind(pass) == REFINEMENT_PASS) {
            gain = (1 - 2 * rho) * older - 0.325 * lean;
        } else {
            gain = found * (1 + rho / 2) * (2 * mean - 1 - rho / 2) + early * rho * (0.75 * rho + 1 - mean) +
                   3.75 * rho * rho * older - 3 * rho * (older / 2 - lean / 4);
            lean = (early + found) * (3 - 2 * mean) + lean / 2;
            older += early + found;
            lean = BWC_MIN(lean, 0.4 * older); /* The model is linear, and past this would deny any gain. */
        }
        double weight = block->weight * bwc_power_of_two(plane);
        marks[pass].gain = gain * weight * weight;
    }
}

/* From each point of the hull, the next is the one that is reached most steeply. */
BWC_INLINE void trace_hull(const bwc_block *block, const bwc_mark *marks, bwc_cut *cuts)
{
    enum { LOOK_AHEAD = 24 }; /* Eight planes further down, gains are too small to matter. */
    u32 bytes = 0, ceiling = BWC_SLOPES;
    for (int from = 0; from < block->passes;) {
        double gain = 0, steepest = 0, header = from ? 0.25 : 2.5;
        int best = -1;
        for (int pass = from; pass < block->passes && (best < 0 || pass < best + LOOK_AHEAD); pass++) {
            gain += marks[pass].gain;
            double cost = cuts[pass].bytes - bytes + header;
            if (cuts[pass].bytes <= block->bytes && gain > steepest * cost) {
                steepest = gain / cost;
                best = pass;
            }
        }
        if (best < 0)
            return;
        ceiling = BWC_MIN(ceiling, bwc_slope_rank(steepest));
        cuts[best].slope = ceiling;
        bytes = cuts[best].bytes;
        from = best + 1;
    }
}

#endif
