/* A run of bytes that someone else owns. */
#ifndef WEFT_BASE_BYTES_H
#define WEFT_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct weft_bytes {
    const void *data;
    size_t count;
} weft_bytes;

bool weft_write_all(int descriptor, weft_bytes bytes); /* Sets errno when it fails. */

#endif
