/* Rate control over all the cuts of all blocks. The bytes of each slope tell about where a budget ends. Only the cuts
 * near that slope are listed, with each block's last that is surely steep enough.
 *
 * A layer takes the increments between listed cuts, the steepest first, while they fit. Once one does not, smaller ones
 * of other blocks use up what is left. */
#ifndef WEFT_BWC_KERNELS_CUTS_H
#define WEFT_BWC_KERNELS_CUTS_H

#include "bwc/kernels/arrays.h"
#include "bwc/kernels/packet_jobs.h"

typedef struct increment {
    u32 slope, block, from, to; /* The last two are passes. */
} increment;

/* Sorted keys have the steepest first, and equal slopes in the order of the blocks. */
BWC_INLINE u64 key_of_increment(u32 slope, i64 block, u32 from, u32 to)
{
    return (u64)(BWC_SLOPES - 1 - slope) << 48 | (u64)block << 16 | from << 8 | to;
}

BWC_INLINE increment increment_of_key(u64 key)
{
    increment found = {BWC_SLOPES - 1 - (u32)(key >> 48), (u32)(key >> 16), (u8)(key >> 8), (u8)key};
    return found;
}

/* The bytes from one cut of a block to a later one, with a guess at those of its header. */
BWC_INLINE u32 cost_between(const bwc_cut *cuts, u32 from, u32 to)
{
    enum { FIRST_HEADER_BYTES = 3 };
    return from ? cuts[to - 1].bytes - cuts[from - 1].bytes : cuts[to - 1].bytes + FIRST_HEADER_BYTES;
}

#define EACH_OF_ITEM(index, count)                                                                         \
    for (i64 index = item * BWC_CUT_ITEM + team.lane; (index) < BWC_MIN((item + 1) * BWC_CUT_ITEM, count); \
         (index) += BWC_TEAM)

/* The bytes must be 0. */
BWC_INLINE void tally_cuts(const bwc_cut_job *job, i64 item, bwc_team team)
{
    EACH_OF_ITEM (index, job->count) {
        const bwc_cut *cuts = job->cuts + job->blocks[index].cut_at;
        for (u32 from = 0, to = 1; to <= job->blocks[index].passes; to++) {
            if (!cuts[to - 1].slope)
                continue;
            BWC_ATOMIC_ADD(&job->bytes[cuts[to - 1].slope / BWC_SLOPES_IN_A_BIN], (u64)cost_between(cuts, from, to));
            from = to;
        }
    }
}

BWC_INLINE void keep_sure_cuts(const bwc_cut_job *job, i64 item, bwc_team team)
{
    EACH_OF_ITEM (index, job->count) {
        const bwc_cut *cuts = job->cuts + job->blocks[index].cut_at;
        u32 passes = job->blocks[index].passes;
        while (passes && cuts[passes - 1].slope < job->sure_slope)
            passes--;
        job->kept[index] = passes;
    }
}

/* From the sure cuts on, which must be kept. Blocks come in any order. */
BWC_INLINE void list_increments(const bwc_cut_job *job, i64 item, bwc_team team)
{
    u64 cost = 0;
    EACH_OF_ITEM (index, job->count) {
        const bwc_cut *cuts = job->cuts + job->blocks[index].cut_at;
        u32 first = BWC_MAX(job->kept[index], 1U), passes = job->blocks[index].passes;
        u64 count = 0;
        for (u32 to = first; to <= passes; to++)
            count += cuts[to - 1].slope >= job->least_slope;
        u64 *keys = job->increments + BWC_ATOMIC_ADD(&job->totals->increments, count);
        for (u32 from = 0, to = first; to <= passes; to++) {
            if (cuts[to - 1].slope < job->least_slope)
                continue;
            *keys++ = key_of_increment(cuts[to - 1].slope, index, from, to);
            cost += cost_between(cuts, from, to);
            from = to;
        }
    }
    bwc_team_add(&job->totals->cost, cost, team.lane);
}

/* What is kept already costs nothing. The cheapest must be 0. */
BWC_INLINE void price_increments(const bwc_cut_job *job, i64 item, bwc_team team)
{
    u64 inverted_cheapest = 0;
    EACH_OF_ITEM (k, job->increment_count) {
        increment next = increment_of_key(job->increments[k]);
        bool is_open = next.to > job->kept[next.block];
        u64 cost = is_open ? cost_between(job->cuts + job->blocks[next.block].cut_at, next.from, next.to) : 0;
        job->costs[k] = cost;
        inverted_cheapest = BWC_MAX(inverted_cheapest, is_open ? ~cost : 0);
    }
    bwc_team_raise(&job->inverted_cheapest[item], inverted_cheapest, team.lane);
}

/* All before the first that does not fit. */
BWC_INLINE void take_steepest(const bwc_cut_job *job, i64 item, bwc_team team)
{
    EACH_OF_ITEM (k, job->increment_count) {
        increment next = increment_of_key(job->increments[k]);
        if ((i64)job->costs[k + 1] <= job->allowance)
            bwc_raise(&job->kept[next.block], next.to);
    }
}

/* The rest, for one lane. So little is left that it passes over nearly all items. */
BWC_INLINE void take_leftovers(const bwc_cut_job *job, i64 item, bwc_team team)
{
    if (item || team.lane)
        return;
    i64 first = count_below(job->costs + 1, job->increment_count, (u64)(job->allowance + 1));
    i64 left = job->allowance - (i64)job->costs[first];
    u32 stopped_at = 0;
    for (i64 k = first; k < job->increment_count && (left >= 0 || !stopped_at); k++) {
        if (stopped_at && k % BWC_CUT_ITEM == 0 && ~job->inverted_cheapest[k / BWC_CUT_ITEM] > (u64)left) {
            k += BWC_CUT_ITEM - 1;
            continue;
        }
        i64 cost = (i64)(job->costs[k + 1] - job->costs[k]);
        if (stopped_at && cost > left)
            continue;
        increment next = increment_of_key(job->increments[k]);
        if (job->kept[next.block] != next.from)
            continue;
        if (cost <= left) {
            left -= cost;
            job->kept[next.block] = next.to;
        } else {
            stopped_at = next.slope;
        }
    }
    job->totals->stopped_at = stopped_at;
}

/* The bits that the kept passes add to an empty first layer. The tag trees take about three for each block, and the
 * rest is exact. */
BWC_INLINE void guess_first_layer(const bwc_cut_job *job, i64 item, bwc_team team)
{
    enum { TAG_BITS = 3 };
    u64 bits = 0;
    EACH_OF_ITEM (index, job->count) {
        int passes = (int)job->kept[index], least_width = BWC_FIRST_LENGTH_BITS + bwc_bit_length((u64)passes) - 1;
        if (!passes)
            continue;
        u64 bytes = job->cuts[job->blocks[index].cut_at + passes - 1].bytes;
        int count_bits = 1 + (passes > 1) + 2 * (passes > 2) + 5 * (passes > 5) + 8 * (passes > 36);
        int length_bits = 1 + least_width + 2 * BWC_MAX(bwc_bit_length(bytes) - least_width, 0);
        bits += TAG_BITS + count_bits + length_bits + 8 * bytes;
    }
    bwc_team_add(&job->totals->guessed_bits, bits, team.lane);
}

#endif
