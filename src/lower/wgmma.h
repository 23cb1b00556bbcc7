/* Where a warpgroup's sums lie in the tile. */
#ifndef WEFT_LOWER_WGMMA_H
#define WEFT_LOWER_WGMMA_H

#include "lower/box.h"

/* A warp holds 16 rows of each band of 64, cut into strips of columns. */
typedef struct weft_group_tile {
    const weft_expr *band, *strip, *eighth, *half, *pair; /* Register digits, in the order of the instruction's. */
    const weft_expr *warp, *lane, *first_row;
    const weft_expr *corner[2], *within[2]; /* By side: where the warp's part of a strip starts, and a point in it. */
    const weft_expr *sums;
} weft_group_tile;

void weft_put_bulk_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine);

#endif
