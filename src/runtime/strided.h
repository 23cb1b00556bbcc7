/* Copies between a strided array and a dense one, both in host memory, on all cores. */
#ifndef WEFT_RUNTIME_STRIDED_H
#define WEFT_RUNTIME_STRIDED_H

#include "runtime/watch.h"

typedef struct weft_strided {
    char *data; /* The element whose subscripts are all 0. */
    int element_bytes, rank;
    const int64_t *dims, *strides; /* Strides count elements. */
} weft_strided;

/* Of elements that share a place, any may be the one that stays there. Fails only if the watch stops it. */
weft_status weft_copy_strided(const weft_strided *array, void *dense, bool to_strided, weft_watch *watch,
                              weft_diag *diag);

#endif
