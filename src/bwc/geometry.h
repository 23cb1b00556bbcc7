/* Tiles, resolutions and subbands, in the grid's coordinates and in working memory.
 *
 * Each parameter of a tile has two buffers, and each filter goes from one to the other. A resolution's subbands stay
 * where its last filter left them, with the next lower resolution in their corner. */
#ifndef WEFT_BWC_GEOMETRY_H
#define WEFT_BWC_GEOMETRY_H

#include "bwc/container.h"

typedef struct bwc_box {
    i64 low[BWC_AXES], high[BWC_AXES];
} bwc_box;

typedef struct bwc_tile {
    const bwc_format *format;
    bwc_box box;
    int depth;                     /* The finest resolution. */
    i64 strides[BWC_AXES], volume; /* Of one buffer, in items. */
    double *ranges;                /* Its own, of the format's, if that has any. */
} bwc_tile;

typedef struct bwc_band {
    int resolution, orientation, split_axes;
    bwc_box box;
    i64 origin;  /* In the two buffers of parameter 0. */
    double gain; /* The norm of a coefficient's basis function. */
} bwc_band;

i64 weft_bwc_box_points(const bwc_box *box); /* 0 if it is empty. */
bwc_box weft_bwc_intersect(const bwc_box *first, const bwc_box *second);
void weft_bwc_box_size(const bwc_box *box, int *size);
i64 weft_bwc_box_offset(const bwc_box *outer, const bwc_box *inner, const i64 *strides);
i64 weft_bwc_row_start(const int *size, const i64 *strides, int row); /* Rows count through y, z and t. */
/* Cuts a box at the multiples of 2^exponents. The first gives the pieces along each axis, and returns their product. */
i64 weft_bwc_count_cells(const bwc_box *box, const int *exponents, int *counts);
bwc_box weft_bwc_cell(const bwc_box *box, const int *exponents, const int *counts, i64 index);

int weft_bwc_depth(const bwc_format *format);
bwc_box weft_bwc_reduce(const bwc_format *format, const bwc_box *box, int halvings);

bwc_tile weft_bwc_tile(const bwc_format *format, i64 index);
bwc_box weft_bwc_resolution(const bwc_tile *tile, int resolution);
int weft_bwc_split_axes(const bwc_tile *tile, int resolution); /* As bits. */
/* Where the points of `box`, of a resolution, lie among all of the tile's, which have these strides. Returns the offset
 * of the first, and leaves the strides between them. */
i64 weft_bwc_sample_tile(const bwc_tile *tile, int resolution, const bwc_box *box, i64 *strides);
i64 weft_bwc_image_origin(const bwc_tile *tile, int resolution, int parameter);

enum { BWC_MAX_BANDS = 15 };
int weft_bwc_bands(const bwc_tile *tile, int resolution, bwc_band *bands); /* Returns their count. */
bwc_box weft_bwc_into_band(const bwc_band *band, const bwc_box *box);      /* From its resolution. */

#endif
