/* A tile's patches, which are coded without loss by the block coder. kernels/patches.h says what they mean.
 * They stay on the device, and the host sees only the planes and lengths of their blocks. */
#ifndef WEFT_BWC_PATCH_H
#define WEFT_BWC_PATCH_H

#include "bwc/specials.h"

void weft_bwc_write_specials(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                             const bwc_specials *specials, bwc_span *patches);

/* Returns a job that compares each value with what the decoder will make of the parameter's coefficients. It lasts
 * as one from weft_bwc_special_job does. */
bwc_value_job weft_bwc_compare(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid,
                               int parameter, const bwc_specials *specials);

/* Writes what it takes to bring all compared values within the bound. These patches must stand before those of the
 * special values. The decoded values are left with their steps or moves, but without their flips. */
void weft_bwc_write_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_value_job job, int parameter,
                                bwc_bound bound, bwc_span *patches);

double weft_bwc_sum_squared_errors(bwc_engine *engine, bwc_value_job job, double unit); /* Never less than it is. */

bool weft_bwc_is_correction(int kind);

/* The view is of that resolution. Corrections are for the finest alone. */
void weft_bwc_apply_patches(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int resolution,
                            bwc_span patches);

#endif
