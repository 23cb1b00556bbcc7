/* A tile's patches, which are coded without loss by the block coder. kernels/patches.h says what they mean. */
#ifndef WEFT_BWC_PATCH_H
#define WEFT_BWC_PATCH_H

#include "bwc/specials.h"

void weft_bwc_write_specials(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                             const bwc_specials *specials, bwc_writer *patches);

/* Compares each value with what the decoder will make of the parameter's synthesised image, and writes what it takes to
 * bring them all within the bound. */
void weft_bwc_write_corrections(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid,
                                int parameter, const bwc_specials *specials, bwc_writer *patches);

/* The view is of that resolution. Corrections are for the finest alone. */
void weft_bwc_apply_patches(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int resolution,
                            weft_bytes patches);

#endif
