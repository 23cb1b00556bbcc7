/* Whole fields and whole streams: what the public functions call, once they have imported the caller's structs. */
#ifndef WEFT_BWC_CODEC_H
#define WEFT_BWC_CODEC_H

#include "bwc/body.h"

struct weft_bwc {
    weft_context *context;
    bwc_engine engine;
    weft_arena inspected;
};

void weft_bwc_check_goal(weft_arena *arena, const weft_bwc_settings *settings);
bool weft_bwc_is_lossless(const weft_bwc_settings *settings);

/* Checks the settings, and chooses what they leave open. The format has no ranges yet, and no relative bound. */
void weft_bwc_choose_format(weft_arena *arena, const weft_bwc_field *field, const weft_bwc_settings *settings,
                            bool is_compact, bwc_format *format);

/* What has been found out about a chunk. Any other field has zeros. */
typedef struct bwc_chunk {
    u64 unwritten_bits; /* Of the NaN that stands for zeros which were never written, or 0. */
    bool is_rewritten;  /* Many of its values have been decoded before. */
} bwc_chunk;

/* Both return the bytes that the result has. If the room has fewer, its contents are not to be used. */
i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          bwc_chunk chunk, weft_bwc_buffer room);
i64 weft_bwc_encode_chunk(bwc_engine *engine, const weft_bwc_field *given, const weft_bwc_settings *asked,
                          weft_bwc_buffer room);

/* Checks them, and raises a rate that would leave a small chunk nothing. */
weft_bwc_settings weft_bwc_chunk_settings(weft_arena *arena, const weft_bwc_field *chunk, weft_bwc_settings settings);

/* A stream whose main header has been read. */
typedef struct bwc_opened {
    bwc_reader reader;
    bwc_format format;
    bwc_part part; /* Of the whole grid. */
} bwc_opened;

bwc_opened *weft_bwc_open(bwc_engine *engine, weft_bwc_buffer stream, const weft_bwc_selection *selection);
void weft_bwc_decode_field(bwc_engine *engine, bwc_opened *stream, const weft_bwc_field *field);

u64 weft_bwc_tile_checksum(bwc_engine *engine, bwc_span body, bwc_span patches);

#endif
