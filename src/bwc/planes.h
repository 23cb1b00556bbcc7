/* Loops over dense arrays of 4-byte or 8-byte words in host memory. All arithmetic wraps around. */
#ifndef WEFT_BWC_PLANES_H
#define WEFT_BWC_PLANES_H

#include "bwc/kernels/portable.h"

typedef struct bwc_word_loops {
    /* From the bits of floats, less the lowest `shift`, to two's complement integers in their order; and back. */
    void (*to_integers)(void *words, const void *floats, i64 count, int shift);
    void (*to_floats)(void *words, i64 count, int shift);
    /* Sets a byte to 255 for each word that is `mark` or has any bit of `mask`, and else to 0. */
    void (*find)(u8 *found, const void *words, i64 count, u64 mark, u64 mask);
    void (*add)(void *words, i64 count, u64 term);
    /* In each run of `length` rows of `stride` words, takes from a row the one before it, or undoes that. */
    void (*subtract_rows)(void *words, i64 count, i64 stride, i64 length);
    void (*add_rows)(void *words, i64 count, i64 stride, i64 length);
    /* 0, -1, 1, -2... become 0, 1, 2, 3..., and back. */
    void (*zigzag)(void *words, i64 count);
    void (*unzigzag)(void *words, i64 count);
    /* A byte shuffle: the planes hold the lowest byte of every word, then the next, and so on. */
    void (*shuffle)(u8 *planes, const void *words, i64 count);
    void (*unshuffle)(void *words, const u8 *planes, i64 count);
} bwc_word_loops;

const bwc_word_loops *weft_bwc_word_loops(bool is_wide);

#endif
