/* The kernels of code-blocks. A team surveys a block, splits it into bit-planes or joins it from them; the serial work
 * between, that of the arithmetic coder, takes one lane and touches no coefficient. */
#ifndef WEFT_BWC_KERNELS_BLOCKS_H
#define WEFT_BWC_KERNELS_BLOCKS_H

#include "bwc/kernels/hull.h"

#define LOW_BIT_OF_EACH_BYTE 0x0101010101010101ULL

/* A lane's walk over the columns of a block, in the order of the scan. */
typedef struct column_walk {
    int index, x, stripe; /* The stripe counts through all slices. */
    int rows;
    i64 row_at;
} column_walk;

BWC_INLINE bool next_column(column_walk *walk, const bwc_block_job *job, const bwc_block *block, int advance)
{
    walk->index += advance;
    walk->x += advance;
    if (walk->x < block->size[0] && walk->rows)
        return true;
    u32 stripes = (block->size[1] + BWC_STRIPE_ROWS - 1) / BWC_STRIPE_ROWS;
    walk->stripe += (u32)walk->x / block->size[0];
    walk->x = (u32)walk->x % block->size[0];
    walk->index = walk->stripe * bwc_stripe_pitch(block) + walk->x;
    u32 slice = (u32)walk->stripe / stripes, y = BWC_STRIPE_ROWS * (walk->stripe - slice * stripes);
    u32 t = slice / block->size[2];
    walk->rows = BWC_MIN(block->size[1] - (int)y, BWC_STRIPE_ROWS);
    walk->row_at = block->origin + bwc_row_offset(job->strides, y, slice - t * block->size[2], t);
    return t < block->size[3];
}

/* Quantises a column, and returns its signs. The encoder's steps are powers of two, so `scale` is exact. */
BWC_INLINE u32 load_column(const bwc_block_job *job, const column_walk *walk, double scale, u64 *magnitudes)
{
    u32 signs = 0;
    BWC_UNROLL
    for (int row = 0; row < BWC_STRIPE_ROWS; row++)
        magnitudes[row] =
            row < walk->rows ? ((const u64 *)job->grid)[walk->row_at + row * job->strides[1] + walk->x] : 0;
    if (job->is_patch)
        return 0;
    BWC_UNROLL
    for (int row = 0; row < BWC_STRIPE_ROWS; row++) {
        double magnitude = fabs(bwc_bits_double(magnitudes[row])) * scale;
        signs |= (u32)(magnitudes[row] >> 63) << row;
        magnitudes[row] = (u64)BWC_MIN(magnitude, 0x1.fffffffffffffp63);
    }
    return signs;
}

/* The surveys must be 0. A lane sums up a batch of columns in 32 bits for each plane. */
BWC_INLINE void survey_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    enum { COUNT_BITS = (32 - SURVEY_FRACTION_BITS) / 2, BATCH = (1 << COUNT_BITS) / BWC_STRIPE_ROWS - 1 };
    BWC_LANE_ARRAY(sums, BWC_MAX_PLANES);
    const bwc_block block = job->blocks[item];
    double scale = 1 / block.step;
    column_walk walk = {0, 0, 0, 0, 0};
    bool has_more = next_column(&walk, job, &block, team.lane);
    for (int left = bwc_block_columns(&block); left > 0; left -= BATCH * BWC_TEAM) {
        for (int plane = 0; plane < BWC_MAX_PLANES; plane++)
            sums[plane * BWC_LANE_STRIDE] = 0;
        for (int k = 0; k < BATCH && has_more; k++, has_more = next_column(&walk, job, &block, BWC_TEAM)) {
            u64 magnitudes[BWC_STRIPE_ROWS];
            load_column(job, &walk, scale, magnitudes);
            BWC_UNROLL
            for (int row = 0; row < BWC_STRIPE_ROWS; row++) {
                int zeros = BWC_LEADING_ZEROS_64(magnitudes[row] | 1);
                u32 fraction = (u32)(magnitudes[row] << zeros << 1 >> (64 - SURVEY_FRACTION_BITS));
                sums[(63 - zeros) * BWC_LANE_STRIDE] += fraction << COUNT_BITS | (magnitudes[row] != 0);
            }
        }
        for (int plane = 0; plane < BWC_MAX_PLANES; plane++) {
            u64 sum = sums[plane * BWC_LANE_STRIDE];
            bwc_team_add(&job->surveys[item * BWC_MAX_PLANES + plane],
                         sum >> COUNT_BITS << 32 | sum % (1 << COUNT_BITS), team.lane);
        }
    }
}

/* A multiplication spreads seven planes of a magnitude over as many bytes. */
BWC_INLINE void split_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    enum { AT_ONCE = 7 };
    const bwc_block block = job->blocks[job->order[item]];
    u8 *slot = job->slots + block.slot_at, *planes = slot + bwc_slot_bits_at(&block);
    int coded = bwc_coded_planes(&block), lowest = block.planes - coded;
    i64 columns = bwc_block_columns(&block);
    double scale = 1 / block.step;
    column_walk walk = {0, 0, 0, 0, 0};
    for (int advance = team.lane; next_column(&walk, job, &block, advance); advance = BWC_TEAM) {
        u64 magnitudes[BWC_STRIPE_ROWS], signs = load_column(job, &walk, scale, magnitudes);
        for (int k = 0; k <= (walk.x + 1 < block.size[0] ? 0 : ~walk.x & (BWC_QUAD - 1)); k++) /* Also the padding. */
            ((u32 *)slot)[walk.index + k] = 0;
        for (int done = 0; done < coded; done += AT_ONCE) {
            u64 spread = (signs << BWC_STRIPE_ROWS) * LOW_BIT_OF_EACH_BYTE;
            BWC_UNROLL
            for (int row = 0; row < BWC_STRIPE_ROWS; row++)
                spread |= ((magnitudes[row] >> (lowest + done) & 0x7F) * 0x0002040810204081ULL & LOW_BIT_OF_EACH_BYTE)
                          << row;
            for (int k = done; k < BWC_MIN(done + AT_ONCE, coded); k++, spread >>= 8)
                planes[(coded - 1 - k) * columns + walk.index] = (u8)spread;
        }
    }
}

/* Another gathers eight. */
BWC_INLINE void gather_column(const u8 *planes, i64 columns, int coded, u64 *magnitudes)
{
    enum { AT_ONCE = 8 };
    for (int done = 0; done < coded; done += AT_ONCE) {
        int count = BWC_MIN(AT_ONCE, coded - done);
        u64 spread = 0;
        for (int k = 0; k < count; k++)
            spread = spread << 8 | planes[(done + k) * columns];
        BWC_UNROLL
        for (int row = 0; row < BWC_STRIPE_ROWS; row++)
            magnitudes[row] =
                magnitudes[row] << count | (spread >> row & LOW_BIT_OF_EACH_BYTE) * 0x0102040810204080ULL >> 56;
    }
}

/* Over all blocks, also those without passes. */
BWC_INLINE void join_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    const bwc_block block = job->blocks[item];
    const u8 *slot = job->slots + block.slot_at, *planes = slot + bwc_slot_bits_at(&block);
    int coded = bwc_coded_planes(&block), lowest = coded ? block.planes - coded : 0;
    int kind = coded ? pass_kind(block.passes - 1) : (int)CLEAN_UP_PASS;
    int usual = kind == CLEAN_UP_PASS ? BWC_MAX(lowest - 1, 0) : lowest + 1; /* The plane that the offset is part of. */
    if (job->is_centred && kind != SIGNIFICANCE_PASS)
        usual = lowest;
    const double offsets[2] = {RECONSTRUCTION_OFFSET * bwc_power_of_two(usual),
                               RECONSTRUCTION_OFFSET * bwc_power_of_two(lowest)};
    double unit = bwc_power_of_two(lowest);
    bool is_patch = job->is_patch;
    i64 columns = bwc_block_columns(&block), stride = job->strides[1];
    column_walk walk = {0, 0, 0, 0, 0};
    for (int advance = team.lane; next_column(&walk, job, &block, advance); advance = BWC_TEAM) {
        u64 magnitudes[BWC_STRIPE_ROWS] = {0}, *to = (u64 *)job->grid + walk.row_at + walk.x;
        u32 flags = coded ? ((const u32 *)slot)[walk.index] >> 1 : 0;
        gather_column(planes + walk.index, columns, coded, magnitudes);
        BWC_UNROLL
        for (int row = 0; row < BWC_STRIPE_ROWS; row++) {
            u64 is_early = 0 - (u64)(flags >> (FLAG_VISITED + row) & 1), is_significant = 0 - (u64)(flags >> row & 1);
            u64 offset = (bwc_double_bits(offsets[1]) & is_early) | (bwc_double_bits(offsets[0]) & ~is_early);
            double size = ((double)magnitudes[row] * unit + bwc_bits_double(offset)) * block.step;
            u64 bits = (bwc_double_bits(size) | (u64)(flags >> (FLAG_SIGN + row)) << 63) & is_significant;
            if (row < walk.rows)
                to[row * stride] = is_patch ? magnitudes[row] : bits;
        }
    }
}

/* The block of this lane, or -1. */
BWC_INLINE i64 lane_block(const bwc_block_job *job, i64 item, int lane)
{
    u32 place = job->teams[item] + lane;
    return place < job->teams[item + 1] ? (i64)job->order[place] : -1;
}

BWC_INLINE void encode_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    BWC_LANE_ARRAY(near, CODER_WORDS);
    i64 index = lane_block(job, item, team.lane);
    if (index < 0)
        return;
    const bwc_block *block = &job->blocks[index];
    block_coder coder = start_block(job, block, (const bwc_coder_tables *)team.tables, near);
    bwc_mark *marks = (bwc_mark *)(job->slots + block->slot_at + bwc_slot_marks_at(block));
    mq_start_encoding(&coder.mq);
    for (int pass = 0; pass < block->passes; pass++) {
        coder.found = 0;
        code_pass(&coder, pass, job->is_resilient, true);
        mq_mark(&coder.mq, &marks[pass]);
        marks[pass].found = coder.found;
    }
    mq_flush(&coder.mq);
    bwc_cut *cuts = job->cuts + block->cut_at;
    u32 later = ~0U; /* A prefix that decodes a pass decodes those before it. */
    for (int pass = block->passes - 1; pass >= 0; pass--) {
        u32 bytes = mq_shortest_prefix(&coder.mq, &marks[pass]);
        later = BWC_MIN(bytes, later);
        bwc_cut cut = {later, 0};
        cuts[pass] = cut;
    }
    weigh_passes(block, job->surveys + index * BWC_MAX_PLANES, marks);
    trace_hull(block, marks, cuts);
}

BWC_INLINE void decode_blocks(const bwc_block_job *job, i64 item, bwc_team team)
{
    BWC_LANE_ARRAY(near, CODER_WORDS);
    i64 index = lane_block(job, item, team.lane);
    if (index < 0)
        return;
    const bwc_block *block = &job->blocks[index];
    block_coder coder = start_block(job, block, (const bwc_coder_tables *)team.tables, near);
    mq_start_decoding(&coder.mq);
    bool is_sound = true;
    for (int pass = 0; pass < block->passes; pass++)
        is_sound &= code_pass(&coder, pass, job->is_resilient, false);
    if (!is_sound)
        BWC_ATOMIC_ADD(job->damaged, 1ULL);
}

#endif
