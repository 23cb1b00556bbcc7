/* Whole fields and whole streams: what the public functions call, once they have imported the caller's structs. */
#ifndef WEFT_BWC_CODEC_H
#define WEFT_BWC_CODEC_H

#include "bwc/body.h"

struct weft_bwc {
    weft_context *context;
    bwc_engine engine;
    weft_arena inspected;
};

/* Checks the settings, and chooses what they leave open. The format has no ranges yet. */
void weft_bwc_choose_format(weft_arena *arena, const weft_bwc_field *field, const weft_bwc_settings *settings,
                            bwc_format *format);

/* What is known of a field that is a chunk of a data set. Its writer cannot try another rate, so the stream outgrows
 * the rate, up to weft_bwc_worst_size, where patches would take over half of it. */
typedef struct bwc_chunk {
    u64 unwritten_bits; /* Of the NaN that stands for zeros which were never written, or 0. */
} bwc_chunk;

/* Returns the stream's bytes. `chunk` may be NULL. */
i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          const bwc_chunk *chunk, weft_bwc_buffer room);

/* weft_bwc_bound and weft_bwc_compress, for a chunk. The first refuses a rate that cannot hold the headers. */
weft_status weft_bwc_bound_chunk(const weft_bwc_field *field, const weft_bwc_settings *settings, size_t *bytes,
                                 weft_diag *diag);
weft_status weft_bwc_compress_chunk(weft_bwc *codec, const weft_bwc_field *field, const weft_bwc_settings *settings,
                                    const bwc_chunk *chunk, weft_bwc_buffer room, size_t *written_bytes,
                                    weft_diag *diag);

/* A stream whose main header has been read. */
typedef struct bwc_opened {
    bwc_reader reader;
    bwc_format format;
    bwc_part part; /* Of the whole grid. */
} bwc_opened;

bwc_opened *weft_bwc_open(bwc_engine *engine, weft_bwc_buffer stream, const weft_bwc_selection *selection);
void weft_bwc_decode_field(bwc_engine *engine, bwc_opened *stream, const weft_bwc_field *field);

/* Over a tile's body on the device, and its patches. */
u64 weft_bwc_tile_checksum(bwc_engine *engine, bwc_span body, weft_bytes patches);

#endif
