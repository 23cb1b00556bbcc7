/* What the proposals for products on a GPU share. */
#ifndef WEFT_SCHEDULE_GPU_PRODUCT_H
#define WEFT_SCHEDULE_GPU_PRODUCT_H

#include "schedule/cost.h"

enum { WEFT_LEAST_WGMMA_STEPS = 1 << 24 }; /* Of all points together. */

weft_choice weft_tiled_choice(const weft_profile *s, int m, int n);
/* Offers the tile with its best split, and with its best stream K. */
void weft_offer_shared_out(weft_profile *s, weft_choice c, const weft_tile_cost *tile);
void weft_propose_wgmma(weft_profile *s, const weft_stage *masked, const weft_matrix_op *op); /* gpu_wgmma.c */

void weft_propose_mma(weft_profile *s, const weft_product *product, const weft_matrix_op *op, int pack); /* gpu_mma.c */
void weft_propose_chains(weft_profile *s); /* gpu_chain.c */
/* Whether blocks with so much shared memory leave a multiprocessor eight warps, which hide each other's waits. */
bool weft_keeps_warps_enough(const weft_profile *s, const weft_choice *c, int64_t shared_bytes);

#endif
