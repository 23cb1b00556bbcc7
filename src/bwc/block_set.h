/* Coding many code-blocks at once, between a grid and their codewords. */
#ifndef WEFT_BWC_BLOCK_SET_H
#define WEFT_BWC_BLOCK_SET_H

#include "bwc/engine.h"

typedef struct bwc_block_set {
    bwc_block *blocks;
    int count;
    i64 cut_count;
    bwc_block_job job; /* The caller sets the grid, its strides and the two flags. */
} bwc_block_set;

bwc_block_set weft_bwc_block_set(bwc_block *blocks, int count, void *grid, const i64 *strides);

/* Sets each block's planes. Returns the estimated bits at each of BWC_LEVELS. */
const u64 *weft_bwc_survey(bwc_engine *engine, bwc_block_set *set);

/* Codes the passes that each surveyed block asks for, into job.code and job.cuts. Sets code_at and cut_at. */
void weft_bwc_encode_blocks(bwc_engine *engine, bwc_block_set *set);

/* From `code` on the device. Writes every block's part of the grid. */
void weft_bwc_decode_blocks(bwc_engine *engine, bwc_block_set *set, const u8 *code);

#endif
