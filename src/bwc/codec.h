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

/* Returns the stream's bytes. */
i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          weft_bwc_buffer room);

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
