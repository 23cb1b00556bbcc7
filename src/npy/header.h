/* The text at the head of a .npy file: a Python dictionary with the keys descr, fortran_order and shape. */
#ifndef WEFT_NPY_HEADER_H
#define WEFT_NPY_HEADER_H

#include "npy/npy.h"

#include <stdbool.h>

#define WEFT_NPY_MAGIC "\x93NUMPY"
enum { WEFT_NPY_MAGIC_BYTES = 6, WEFT_NPY_WRITTEN_HEADER_BYTES = 320 };

/* How a file's data differ from a weft_npy's. */
typedef struct weft_npy_order {
    bool first_axis_fastest, bytes_swapped;
} weft_npy_order;

/* Sets the array's type and dims from the dictionary. */
weft_status weft_npy_parse_header(const char *text, const char *path, weft_npy *array, weft_npy_order *order,
                                  weft_diag *diag);

/* Reads only a file's header. The data begin at *offset_bytes. */
weft_status weft_npy_locate(const char *path, weft_npy *array, weft_npy_order *order, size_t *offset_bytes,
                            weft_diag *diag);

/* Makes all that precedes the data, in version 1.0. Returns its length; 0 if NumPy lacks the type. */
size_t weft_npy_format_header(const weft_npy *array, char header[WEFT_NPY_WRITTEN_HEADER_BYTES]);

#endif
