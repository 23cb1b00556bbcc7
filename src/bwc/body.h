/* A tile's body, in either stream: from the coefficients of all its parameters to bytes on the device, and back. */
#ifndef WEFT_BWC_BODY_H
#define WEFT_BWC_BODY_H

#include "bwc/engine.h"
#include "bwc/rate.h"

/* What to decode of a tile. */
typedef struct bwc_part {
    int layers, resolution;
    bwc_box region; /* Of that resolution. It may be empty. */
    bool is_centred;
} bwc_part;

/* The body goes over its last budget only if even an empty one would. A goal that wants only the curve gets no body. */
bwc_span weft_bwc_encode_standard(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_goal *goal);
bwc_span weft_bwc_encode_fast(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_goal *goal);

/* The body is the start of `rest`. Returns its true length. */
i64 weft_bwc_decode_standard(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_span rest, i64 stated_bytes,
                             const bwc_part *part);
/* Returns where the strands end. */
i64 weft_bwc_decode_fast(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_span body, const bwc_part *part);

#endif
