/* The arguments of the code-blocks' kernels, in the manner of jobs.h. */
#ifndef WEFT_BWC_KERNELS_BLOCK_JOBS_H
#define WEFT_BWC_KERNELS_BLOCK_JOBS_H

#include "bwc/kernels/jobs.h"

enum { BWC_MAX_PLANES = 64, BWC_STRIPE_ROWS = 4, BWC_LEVELS = 2048, BWC_LEVEL_SHIFT = 49, BWC_SLOPES = 1 << 16 };

typedef struct bwc_block {
    i64 origin;    /* Of its first coefficient, in items. */
    i64 slot_at;   /* Of its working memory, in bytes. */
    i64 code_at;   /* Of its codeword, in bytes. */
    double step;   /* A magnitude's unit. */
    double weight; /* The error in the field, as a root of summed squares, that one unit causes. */
    u32 cut_at;    /* Of its first bwc_cut. */
    u32 bytes;     /* The codeword's length; for the encoder, its room. */
    u16 size[BWC_AXES];
    short plane_limit; /* A header tells how many fewer it has. */
    u8 orientation, planes, passes, parameter;
    bool is_needed; /* For the part that is being decoded. */
} bwc_block;

/* A place where a codeword may end: one for each pass. */
typedef struct bwc_cut {
    u32 bytes; /* The shortest prefix that decodes the pass; more than the room if it did not fit. */
    u32 slope; /* As bwc_slope_rank gives it, on the convex hull of length and error; 0 off the hull. */
} bwc_cut;

/* What the encoder notes at the end of a pass. */
typedef struct bwc_mark {
    u64 low;
    double gain;
    u32 at, found; /* The pending byte's place plus 1, and the samples that became significant. */
    u32 width, free_bits;
} bwc_mark;

typedef struct bwc_block_job {
    const bwc_block *blocks;
    const u32 *order; /* The blocks to code. */
    i64 count;
    const u32 *teams; /* Where each item of the coders starts in that order, and the end. A lane takes one block. */
    void *grid;       /* Doubles, or a patch. */
    i64 strides[BWC_AXES];
    bool is_patch, is_resilient, is_centred;
    u8 *slots, *code;
    u64 *surveys; /* BWC_MAX_PLANES for each block; see blocks.h. */
    u8 *planes;   /* For each block. */
    u64 *costs;   /* For each of BWC_LEVELS, the estimated bits of the planes whose weight lies there. */
    bwc_cut *cuts;
    u64 *damaged; /* Counts the blocks with a wrong segmentation symbol. */
} bwc_block_job;

/* A stripe is stored in whole quads of columns. */
BWC_INLINE int bwc_stripe_pitch(const bwc_block *block)
{
    return (block->size[0] + BWC_QUAD - 1) / BWC_QUAD * BWC_QUAD;
}

BWC_INLINE int bwc_block_columns(const bwc_block *block)
{
    return bwc_stripe_pitch(block) * ((block->size[1] + BWC_STRIPE_ROWS - 1) / BWC_STRIPE_ROWS) * block->size[2] *
           block->size[3];
}

BWC_INLINE int bwc_coded_planes(const bwc_block *block)
{
    return block->passes ? (block->passes + 4) / 3 : 0;
}

/* A slot has a word of flags for each column, then a byte for each coded plane and column, then the encoder's marks.
 * Each of them is aligned for a word_quad. */
BWC_INLINE i64 bwc_slot_bits_at(const bwc_block *block)
{
    return 4 * (i64)bwc_block_columns(block);
}

BWC_INLINE i64 bwc_slot_marks_at(const bwc_block *block)
{
    return (bwc_slot_bits_at(block) + (i64)bwc_block_columns(block) * bwc_coded_planes(block) + 15) / 16 * 16;
}

/* Two logarithms, from a double's own bits: 8 levels to an octave of weight, and 256 ranks to one of slope. */
#define BWC_LEVEL_BASE ((i64)(1023 - 128) << 3)
BWC_INLINE int bwc_level_of(double weight)
{
    i64 level = (i64)(bwc_double_bits(weight) >> BWC_LEVEL_SHIFT) - BWC_LEVEL_BASE;
    return (int)BWC_MAX(0, BWC_MIN(level, BWC_LEVELS - 1));
}

BWC_INLINE u32 bwc_slope_rank(double slope)
{
    i64 rank = (i64)(bwc_double_bits(slope) >> 44) - ((1023 - 160) << 8);
    return (u32)BWC_MAX(1, BWC_MIN(rank, BWC_SLOPES - 1));
}

#endif
