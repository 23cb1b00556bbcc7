#include "bwc/octets.h"

#include "bwc/kernels/bytes.h"

u8 *weft_bwc_extend(bwc_writer *writer, i64 count)
{
    enum { FIRST_BYTES = 256 };
    if (!writer->bytes || writer->count + count > writer->capacity) {
        writer->capacity = WEFT_MAX(writer->count + count, 2 * writer->capacity + FIRST_BYTES);
        u8 *larger = weft_alloc(writer->arena, (size_t)writer->capacity, 1);
        writer->bytes = writer->bytes ? memcpy(larger, writer->bytes, (size_t)writer->count) : larger;
    }
    writer->count += count;
    return writer->bytes + writer->count - count;
}

void weft_bwc_put_bytes(bwc_writer *writer, const void *bytes, i64 count)
{
    if (count)
        memcpy(weft_bwc_extend(writer, count), bytes, (size_t)count);
}

void weft_bwc_put(bwc_writer *writer, u64 number, int count)
{
    bwc_store_big_endian(weft_bwc_extend(writer, count), number, count);
}

void weft_bwc_put_number(bwc_writer *writer, u64 number, u64 widest)
{
    for (int shift = (bwc_bit_length(number | widest | 1) - 1) / 7 * 7; shift >= 0; shift -= 7)
        weft_bwc_put(writer, (number >> shift & 0x7F) | (shift ? 0x80 : 0), 1);
}

void weft_bwc_skip(bwc_reader *reader, u64 count)
{
    if (count > (u64)(reader->size - reader->at))
        weft_throw(reader->arena, WEFT_ERR_FORMAT, "the stream is truncated or damaged: a part of it ends too soon");
    reader->at += (i64)count;
}

const u8 *weft_bwc_take_bytes(bwc_reader *reader, u64 count)
{
    enum { WINDOW_BYTES = 1 << 15, GLIMPSE_BYTES = 256 }; /* After a jump, another may follow. */
    i64 at = reader->at;
    weft_bwc_skip(reader, count);
    if (!reader->fetch)
        return reader->bytes + at;
    if (!reader->window || at < reader->window_at || reader->at > reader->window_end) {
        i64 ahead = reader->window && at > reader->window_end ? GLIMPSE_BYTES : WINDOW_BYTES;
        reader->window_at = at;
        reader->window_end = WEFT_MIN(reader->size, reader->at + ahead);
        reader->window = reader->fetch(reader->fetch_data, reader->bytes + at, reader->window_end - at);
    }
    return reader->window + (at - reader->window_at);
}

u64 weft_bwc_take(bwc_reader *reader, int count)
{
    const u8 *bytes = weft_bwc_take_bytes(reader, (u64)count);
    u64 number = 0;
    for (int k = 0; k < count; k++)
        number = number << 8 | bytes[k];
    return number;
}

u64 weft_bwc_take_number(bwc_reader *reader)
{
    enum { MOST_DIGITS = 9 };
    u64 number = 0;
    for (int digit = 0; digit < MOST_DIGITS; digit++) {
        u64 byte = weft_bwc_take(reader, 1);
        number = number << 7 | (byte & 0x7F);
        if (byte < 0x80)
            return number;
    }
    weft_bwc_damaged(reader->arena, "a number near byte %lld has no end", reader->at);
}

u64 weft_bwc_checksum(const u8 *bytes, i64 count)
{
    u64 sum = 0;
    for (i64 at = 0; at < count; at += 8)
        sum += bwc_checksum_term(bytes, count, at);
    return sum;
}

void weft_bwc_damaged(weft_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *reason = weft_vformat(arena, format, args);
    va_end(args);
    weft_throw(arena, WEFT_ERR_FORMAT, "the stream is damaged: %s", reason);
}
