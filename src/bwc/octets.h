/* Big-endian numbers in runs of bytes: a writer that grows, and a reader that checks every step against the end. */
#ifndef WEFT_BWC_OCTETS_H
#define WEFT_BWC_OCTETS_H

#include "base/arena.h"
#include "bwc/kernels/portable.h"

typedef struct bwc_writer { /* Starts with only the arena set. */
    weft_arena *arena;
    u8 *bytes;
    i64 count, capacity;
} bwc_writer;

u8 *weft_bwc_extend(bwc_writer *writer, i64 count); /* Returns the new bytes. */
void weft_bwc_put_bytes(bwc_writer *writer, const void *bytes, i64 count);
void weft_bwc_put(bwc_writer *writer, u64 number, int count);
/* In digits of 7 bits, and in at least as many as `widest` has. All bytes but the last have their top bit set. */
void weft_bwc_put_number(bwc_writer *writer, u64 number, u64 widest);

typedef struct bwc_reader {
    weft_arena *arena;
    const u8 *bytes;
    i64 size, at;
    /* For bytes on a device: brings some to the host. What came last is kept as a window. */
    const u8 *(*fetch)(void *data, const u8 *from, i64 count);
    void *fetch_data;
    const u8 *window;
    i64 window_at, window_end;
} bwc_reader;

void weft_bwc_skip(bwc_reader *reader, u64 count);
const u8 *weft_bwc_take_bytes(bwc_reader *reader, u64 count);
u64 weft_bwc_take(bwc_reader *reader, int count);
u64 weft_bwc_take_number(bwc_reader *reader); /* It is below 2^63. */

u64 weft_bwc_checksum(const u8 *bytes, i64 count);

_Noreturn void weft_bwc_damaged(weft_arena *arena, const char *format, ...) WEFT_PRINTF(2, 3);

#endif
