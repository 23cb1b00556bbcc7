/* Arrays of numbers on the device. */
#ifndef WEFT_BWC_ARRAYS_H
#define WEFT_BWC_ARRAYS_H

#include "bwc/engine.h"

/* Several arrays in one pool. Without a start, it only counts their bytes. */
typedef struct bwc_carving {
    u8 *start;
    i64 bytes;
} bwc_carving;

void *weft_bwc_carve(bwc_carving *memory, i64 bytes);
#define BWC_CARVE(memory, type, count) ((type *)weft_bwc_carve(memory, (count) * (i64)sizeof(type)))

/* Replaces each number by the sum of those before it, and stores the sum of all after the last. */
void weft_bwc_scan(bwc_engine *engine, u64 *numbers, i64 count);

/* The keys must all differ, and `spare` have room for as many. Returns the one of the two that has them in order. */
u64 *weft_bwc_sort(bwc_engine *engine, u64 *keys, u64 *spare, i64 count);

#endif
