/* NumPy's .npy files: versions 1.0 to 3.0, in either order of axes and of bytes. Every message names the file. */
#ifndef WEFT_NPY_NPY_H
#define WEFT_NPY_NPY_H

#include "npy/outputs.h"

#include <stdint.h>

/* A dense array in host memory: last axis fastest, in this machine's byte order. Rank 0 is a scalar. */
typedef struct weft_npy {
    weft_type type;
    int rank;
    int64_t dims[WEFT_MAX_RANK];
    void *data;
} weft_npy;

int64_t weft_npy_count(const weft_npy *array); /* Its elements; -1 if its bytes overflow an int64_t. */
size_t weft_npy_bytes(const weft_npy *array);  /* Of an array whose count is not -1. */

/* Gives an array, whose type and dims are set, zeroed data. `name` stands for it in a message. */
weft_status weft_npy_allocate(weft_npy *array, const char *name, weft_diag *diag);
void weft_npy_free(weft_npy *array); /* Accepts one without data. */

/* On success the caller frees the array; on failure it has no data. The path may be a pipe's. */
weft_status weft_npy_read(const char *path, weft_npy *array, weft_diag *diag);

/* Adds a file to `outputs`. NumPy has no bf16 or f8, so those types are refused. */
weft_status weft_npy_write(weft_outputs *outputs, const char *path, const weft_npy *array, weft_diag *diag);

#endif
