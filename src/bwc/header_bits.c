#include "bwc/header_bits.h"

static int next_width(const bwc_bit_port *port)
{
    return 8 - (int)(port->were_ff & 1);
}

void weft_bwc_move_bytes(bwc_bit_port *port)
{
    enum { MOST_BYTES = 9 };
    bwc_bit_port own = *port; /* A copy, which no store of a byte can be feared to change. */
    int moved = 0;
    if (own.reader) {
        int left = (int)WEFT_MIN(own.reader->size - own.reader->at, MOST_BYTES);
        for (const u8 *bytes = weft_bwc_take_bytes(own.reader, (u64)left);
             moved < left && own.count < BWC_MOST_FIELD_BITS; moved++) {
            own.bits |= (u64)bytes[moved] << (64 - next_width(&own)) >> own.count;
            own.count += next_width(&own);
            own.were_ff = own.were_ff << 1 | (bytes[moved] == 0xFF);
        }
        own.reader->at -= left - moved;
    } else {
        for (u8 *bytes = weft_bwc_extend(own.writer, MOST_BYTES); own.count >= next_width(&own); moved++) {
            bytes[moved] = (u8)(own.bits >> (64 - next_width(&own)));
            own.bits <<= next_width(&own);
            own.count -= next_width(&own);
            own.were_ff = own.were_ff << 1 | (bytes[moved] == 0xFF);
        }
        own.writer->count -= MOST_BYTES - moved;
    }
    *port = own;
}

bool weft_bwc_ends_in_ff(bwc_bit_port *port)
{
    weft_bwc_move_bytes(port);
    return !port->count && port->were_ff & 1;
}

/* The last byte is filled with zeros, and another follows if it is FF. */
void weft_bwc_end_header(bwc_bit_port *port)
{
    if (port->reader) {
        for (int width; port->count >= (width = 8 - (int)(port->were_ff >> 1 & 1)); port->were_ff >>= 1) {
            port->count -= width;
            port->reader->at--;
        }
        weft_bwc_skip(port->reader, port->were_ff & 1);
    } else if (weft_bwc_ends_in_ff(port) || port->count) {
        port->count = next_width(port);
        weft_bwc_move_bytes(port);
    }
    *port = (bwc_bit_port){.reader = port->reader, .writer = port->writer};
}
