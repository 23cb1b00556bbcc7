/* One tile on its way from the field's values to a body and patches. */
#ifndef WEFT_BWC_TILE_CODER_H
#define WEFT_BWC_TILE_CODER_H

#include "bwc/accuracy.h"
#include "bwc/body.h"
#include "bwc/specials.h"

typedef struct bwc_tile_work {
    bwc_tile tile;
    bwc_view view;
    const bwc_specials *specials; /* Of each parameter. */
    void *grid;
    bwc_span patches; /* Whole values are on the host. */
    i64 most_bytes;   /* Once whole values are coded: zstd's size for them, or their raw size if they are rounded. */
} bwc_tile_work;

void weft_bwc_patch_specials(bwc_engine *engine, bwc_tile_work *work);
bwc_span weft_bwc_encode_body(bwc_engine *engine, bwc_tile_work *work, bwc_goal *goal);

/* These write all the patches too, and take an accuracy for each parameter. `header_bytes` is the tile's share of the
 * stream's main header. The second adds the tile's errors to the accuracies, and the third leaves no body
 * and no other patch. */
bwc_span weft_bwc_encode_to_bound(bwc_engine *engine, bwc_tile_work *work, const bwc_accuracy *accuracies,
                                  i64 header_bytes);
bwc_span weft_bwc_encode_to_psnr(bwc_engine *engine, bwc_tile_work *work, bwc_accuracy *accuracies);
void weft_bwc_encode_whole(bwc_engine *engine, bwc_tile_work *work, const bwc_accuracy *accuracies);

#endif
