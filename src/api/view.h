/* Strided arrays as sets of addresses: whether two share a byte, and copies between a view and a dense array. */
#ifndef WEFT_API_VIEW_H
#define WEFT_API_VIEW_H

#include "runtime/watch.h"

#include <stdbool.h>
#include <stdint.h>
#include <weft/types.h>

typedef struct weft_view {
    char *data; /* The element whose subscripts are all 0. */
    int element_bytes, rank;
    const int64_t *dims;
    int64_t strides[WEFT_MAX_RANK]; /* In elements. */
    /* Set by weft_view_measure: */
    int64_t low_bytes, high_bytes; /* It lies in [data + low, data + high); both are 0 if it is empty. */
    bool is_dense;
} weft_view;

/* Takes the strides; NULL means dense. The dims' product must not overflow. Returns false if an offset does. */
bool weft_view_measure(weft_view *view, const int64_t *strides);

/* These two may say true of a tangle of strides that is too costly to decide, but never say false wrongly. */
bool weft_view_overlaps_itself(const weft_view *view);
bool weft_views_overlap(const weft_view *a, const weft_view *b);

/* Between a view and a dense array, both in host memory. Fails only if the watch stops it. */
weft_status weft_view_copy(const weft_view *view, void *dense, bool to_view, weft_watch *watch, weft_diag *diag);

#endif
