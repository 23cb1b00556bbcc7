/* The bits of a packet's header, in which a byte after FF has only seven. Each code_ function takes what a writer
 * would write, and returns what the stream says. */
#ifndef WEFT_BWC_HEADER_BITS_H
#define WEFT_BWC_HEADER_BITS_H

#include "bwc/octets.h"

typedef struct bwc_bit_port {
    bwc_reader *reader; /* NULL when writing. It is ahead of the bits until the header ends. */
    bwc_writer *writer;
    u64 bits; /* That are still to be read, or to be written. The first is the top one. */
    int count;
    u32 were_ff; /* For each of the last bytes. The latest is in bit 0. */
} bwc_bit_port;

enum { BWC_MOST_FIELD_BITS = 56 };

/* Writes the whole bytes, or reads as many as it can. */
void weft_bwc_move_bytes(bwc_bit_port *port);
bool weft_bwc_ends_in_ff(bwc_bit_port *port); /* For a writer. */
void weft_bwc_end_header(bwc_bit_port *port);

BWC_INLINE u64 code_bits(bwc_bit_port *port, u64 value, int count)
{
    if (port->reader ? port->count < count : port->count + count >= 64)
        weft_bwc_move_bytes(port);
    if (!port->reader) {
        port->bits |= value << 1 << (63 - count) >> port->count;
        port->count += count;
        return value;
    }
    if (port->count < count)
        weft_bwc_skip(port->reader, 1); /* It is at its end, and throws. */
    value = port->bits >> 1 >> (63 - count);
    port->bits <<= count;
    port->count -= count;
    return value;
}

/* So many equal bits, and then the other one unless they reach the limit. */
BWC_INLINE int code_run(bwc_bit_port *port, bool is_of_ones, int length, int limit)
{
    u64 same = is_of_ones ? ~0ULL : 0;
    for (int total = 0;;) {
        int most = WEFT_MIN(limit - total, 16);
        if (port->reader && port->count < most)
            weft_bwc_move_bytes(port);
        int run = WEFT_MIN(port->reader ? BWC_LEADING_ZEROS_64((port->bits ^ same) | 1) : length - total, most);
        code_bits(port, same ^ (run < most), run + (run < most));
        total += run;
        if (run < most || total == limit)
            return total;
    }
}

#endif
