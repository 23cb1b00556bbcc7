/* The delta code holds a box of values exactly: as differences between neighbours, in byte planes that zstd codes. It
 * runs on the host. See docs/bwc-format.md. */
#ifndef WEFT_BWC_DELTA_H
#define WEFT_BWC_DELTA_H

#include "base/bytes.h"
#include "bwc/engine.h"
#include "bwc/octets.h"

/* Dense and aligned, in host memory. */
typedef struct bwc_dense {
    void *values;
    bool is_wide;
    int size[BWC_AXES];
    i64 count;
} bwc_dense;

/* What is coded: the values' bytes, or the differences of their bits or of their indices on a lattice. */
enum { BWC_DELTA_BYTES, BWC_DELTA_BITS, BWC_DELTA_INDICES };

/* A value's class is 0 if its word tells it. From 1 on, it is that of a point of a lattice so many levels finer. */
enum { BWC_FINER_LEVELS = 7, BWC_FINER_POINTS = 1 << BWC_FINER_LEVELS, BWC_LITERAL_CLASS = 255 };
enum { BWC_MAX_ORDER = 3, BWC_ORDER_BITS = 2 }; /* Of the differences along an axis. */

/* Both return a code in the engine's scratch memory. The first also tells the bytes that zstd's default level makes of
 * the values after a byte shuffle; its code has at most 6 more. The second is for values that have been rounded to
 * lattices, of which the coarsest has this level. */
weft_bytes weft_bwc_write_deltas(bwc_engine *engine, const bwc_dense *box, bool is_fast, i64 *zstd_bytes);
weft_bytes weft_bwc_write_rounded_deltas(bwc_engine *engine, const bwc_dense *box, int level);

void weft_bwc_read_deltas(bwc_engine *engine, bwc_reader *reader, const bwc_dense *box);

#endif
