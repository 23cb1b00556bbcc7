/* The wavelet transform of one parameter of a tile, in the buffers that geometry.h describes. */
#ifndef WEFT_BWC_TRANSFORM_H
#define WEFT_BWC_TRANSFORM_H

#include "bwc/engine.h"
#include "bwc/geometry.h"

void *weft_bwc_reserve_grid(bwc_engine *engine, const bwc_tile *tile); /* For all its parameters. */
void *weft_bwc_grid_item(const bwc_engine *engine, void *grid, i64 index);

/* These begin with an import that has no gaps, or end with an export. Without one, the image is in the grid. */
void weft_bwc_analyse(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, bwc_value_job *import);
void weft_bwc_synthesise(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, int resolution,
                         bwc_value_job *export);

/* Replaces the NaNs of an image that has other values too, before its analysis. */
void weft_bwc_fill_gaps(bwc_engine *engine, const bwc_tile *tile, void *image);

#endif
