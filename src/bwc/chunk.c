/* A chunk of a data set, whose writer can neither see the stream nor try other settings.
 *
 * HDF5 and Zarr write a part of a chunk by decoding it, changing that part and encoding it all again. So that errors do
 * not add up, a bound puts the decoded values on a lattice, and a value that is found on one does not move again. */
#include "bwc/codec.h"
#include "bwc/kernels/lattice.h"
#include "bwc/unwritten.h"

enum { LEAST_CHUNK_BYTES = 512 }; /* Whatever the rate, so that a small chunk has room beside its headers. */

static i64 count_values(const weft_bwc_field *chunk)
{
    return chunk->size[0] * chunk->size[1] * chunk->size[2] * chunk->size[3];
}

weft_bwc_settings weft_bwc_chunk_settings(weft_arena *arena, const weft_bwc_field *chunk, weft_bwc_settings settings)
{
    weft_bwc_choose_format(arena, chunk, &settings, false, WEFT_NEW(arena, bwc_format));
    if (chunk->parameters > 1 || settings.rate_count > 1 || settings.aux_bytes || settings.comment_bytes)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "a chunk has one parameter, one layer, and no auxiliary data or comment");
    if (count_values(chunk) * weft_type_bytes(chunk->type) <= LEAST_CHUNK_BYTES)
        settings.rate_count = 0;
    if (settings.rate_count) {
        double rate = fmax(settings.rates[0], 8.0 * LEAST_CHUNK_BYTES / (double)count_values(chunk));
        settings.rates = weft_copy(arena, &rate, 1, sizeof rate);
    }
    return settings;
}

/* Whether a good part of the values is on a lattice, which new ones are only by chance. No transform can keep so many
 * of them in place at a fair cost. */
static bool is_rewritten(const weft_bwc_field *chunk)
{
    enum { SAMPLES = 2048, TELLING_PLACES = 4, LEAST_SHARE = 4 };
    bool is_wide = chunk->type == WEFT_F64;
    i64 count = count_values(chunk), seen = 0, placed = 0;
    for (u32 sample = 0; sample < WEFT_MIN(count, SAMPLES); sample++) {
        i64 at = count <= SAMPLES ? sample : hashed_place(sample, (u32)WEFT_MIN(count - 1, UINT32_MAX));
        u64 bits = load_bits(chunk->values, at, is_wide);
        if (!is_finite(bits, is_wide) || bits == load_bits(chunk->values, at ? at - 1 : count - 1, is_wide))
            continue; /* It may be a fill value. */
        seen++;
        placed += bwc_lattice_level(bits, is_wide) >= bwc_last_place(bits, is_wide) + TELLING_PLACES;
    }
    return placed * LEAST_SHARE > seen;
}

i64 weft_bwc_encode_chunk(bwc_engine *engine, const weft_bwc_field *given, const weft_bwc_settings *asked,
                          weft_bwc_buffer room)
{
    weft_bwc_settings settings = weft_bwc_chunk_settings(engine->arena, given, *asked);
    int width = weft_type_bytes(given->type);
    if (given->is_on_device || given->is_big_endian || (uintptr_t)given->values % (uintptr_t)width)
        weft_throw(engine->arena, WEFT_ERR_ARGUMENT, "a chunk must be in host memory, aligned, and in its byte order");
    weft_bwc_field chunk = *given;
    bwc_chunk known = {0};
    if (!weft_bwc_is_lossless(&settings)) {
        known.is_rewritten = !settings.rate_count && is_rewritten(given);
        /* An unwritten zero that passed for a value would widen the range, and so a bound. */
        if (!settings.has_fill || bwc_double_bits(settings.fill) != 0)
            known.unwritten_bits = weft_bwc_mark_unwritten(engine->arena, &chunk, !settings.rate_count);
    }
    i64 raw_bytes = count_values(given) * width, bytes = weft_bwc_encode_field(engine, &chunk, &settings, known, room);
    if (bytes < raw_bytes)
        return bytes;
    if (weft_bwc_is_stream(given->values, (size_t)raw_bytes))
        return weft_bwc_encode_field(engine, given, &(weft_bwc_settings){.is_chunk = true}, (bwc_chunk){0}, room);
    if ((u64)raw_bytes <= room.size_bytes)
        weft_bwc_move(engine, room.bytes, room.is_on_device, given->values, false, raw_bytes);
    return raw_bytes;
}
