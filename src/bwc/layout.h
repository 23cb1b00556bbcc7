/* The precincts and code-blocks of a tile of the standard stream, in the order of its packets. */
#ifndef WEFT_BWC_LAYOUT_H
#define WEFT_BWC_LAYOUT_H

#include "bwc/geometry.h"
#include "bwc/kernels/packet_jobs.h"

typedef struct bwc_layout {
    const bwc_format *format;
    int precinct_count, segment_count, block_count, node_count;
    bwc_precinct *precincts;
    bwc_segment *segments;
    bwc_block *blocks;
    int *parents; /* In the tag trees, whose first nodes are the blocks. A parent follows its child; a root has -1. */
} bwc_layout;

/* A block is needed if it has a part in `region` of `resolution`. Throws `status` past the limit. */
bwc_layout weft_bwc_layout(weft_arena *arena, const bwc_tile *tile, int resolution, const bwc_box *region,
                           weft_status status);

/* The block that is `cell` of `box`, whose first point is at `origin`. Its step and weight are 1. */
bwc_block weft_bwc_block(const bwc_tile *tile, const bwc_box *box, i64 origin, const bwc_box *cell);

/* Shares `total` out as exponents, so that a block fills as much of a box of this size as it can. */
void weft_bwc_shape_block(const i64 *size, int total, int *exponents);

#endif
