/* What the proposals for products on a GPU share. */
#ifndef WEFT_SCHEDULE_GPU_PRODUCT_H
#define WEFT_SCHEDULE_GPU_PRODUCT_H

#include "schedule/cost.h"

typedef struct weft_shape {
    int m, n, warps_m, warps_n;
    double efficiency;
} weft_shape;

weft_choice weft_tiled_choice(const weft_profile *s, weft_shape tile);
/* Offers the tile with its best split, and with its best stream K. */
void weft_offer_shared_out(weft_profile *s, weft_choice c, const weft_tile_cost *tile);
void weft_propose_wgmma(weft_profile *s, const weft_stage *masked, int bytes, bool in_halves); /* gpu_wgmma.c */

#endif
