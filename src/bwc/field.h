/* The caller's values, a box at a time, where the device can reach them. */
#ifndef WEFT_BWC_FIELD_H
#define WEFT_BWC_FIELD_H

#include "bwc/transform.h"

typedef struct bwc_view {
    char *values; /* On the device, at the first point of the box. */
    bwc_box box;
    i64 strides[BWC_AXES + 1]; /* The last is the parameter's. */
    bool is_staged;            /* It is a copy, not the field itself. */
} bwc_view;

/* `extent` is the box that the field holds. */
bwc_view weft_bwc_view(bwc_engine *engine, const weft_bwc_field *field, const bwc_box *extent, const bwc_box *box);
/* Between a staged view and its field. */
void weft_bwc_transfer(bwc_engine *engine, const bwc_view *view, const weft_bwc_field *field, const bwc_box *extent,
                       bool to_device);

bool weft_bwc_is_dense(const bwc_view *view);
/* Between one parameter of the view and dense values in host memory. What is fetched lasts as from weft_bwc_fetch. */
const void *weft_bwc_fetch_view(bwc_engine *engine, const bwc_view *view, int parameter, int value_bytes);
void weft_bwc_store_view(bwc_engine *engine, const bwc_view *view, int parameter, int value_bytes, const void *dense);

/* All finite values but the format's fill value. */
bwc_ordinary weft_bwc_all_finite(const bwc_format *format);

/* A job over one parameter of the view, for which those values are ordinary. It still lacks its grid. */
bwc_value_job weft_bwc_value_job(const bwc_tile *tile, const bwc_view *view, int parameter);

double weft_bwc_half_range(const bwc_tile *tile, int parameter);

/* Between the view and the coefficients, through the transform. `gaps` counts the values that are not ordinary. */
void weft_bwc_import(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid, int parameter,
                     const bwc_ordinary *ordinary, i64 gaps);
void weft_bwc_export(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid, int parameter,
                     int resolution);

#endif
