/* The interface of upstream BigWhoop's library, so that its programs compile against Weft: link them with -lbwc. New
 * programs should use weft/bwc.h, which knows the sizes of its buffers. Messages go to standard error. */
#ifndef WEFT_UPSTREAM_BWC_H
#define WEFT_UPSTREAM_BWC_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned char uchar;
typedef unsigned int uint;
typedef int8_t int8;
typedef uint8_t uint8;
typedef int16_t int16;
typedef uint16_t uint16;
typedef int32_t int32;
typedef uint32_t uint32;
typedef int64_t int64;
typedef uint64_t uint64;
typedef double bwc_float;

typedef enum { comp = 0, decomp = 1 } bwc_mode;
typedef enum { bwc_precision_single = 4, bwc_precision_double = 8 } bwc_precision;
typedef enum { bwc_tile_sizeof = 0, bwc_tile_numbof = 1 } bwc_tile_instr;
typedef enum { bwc_dwt_9_7 = 0, bwc_dwt_5_3 = 1, bwc_dwt_haar = 2 } bwc_dwt_filter; /* No setter takes one. */

typedef struct bwc_span {
    uchar *memory;
    uint64 size;
} bwc_span;

typedef struct bwc_gl_inf {
    uint64 nX, nY, nZ, nTS;
    uint8 nPar;
    bwc_precision data_prec;
} bwc_gl_inf;

/* For reading: those of a stream, or those that the setters have given. */
typedef struct bwc_gl_ctrl {
    uint64 tileSizeX, tileSizeY, tileSizeZ, tileSizeTS;
    uint8 decompX, decompY, decompZ, decompTS;
    uint8 precSizeX, precSizeY, precSizeZ, precSizeTS;
    uint8 cbX, cbY, cbZ, cbTS;
    uint8 Qm, nLayers;
    uchar error_resilience;
    float *bitrate;
    uint64 codestreamSize;
} bwc_gl_ctrl;

typedef struct bwc_header {
    bwc_gl_inf info;
    bwc_gl_ctrl control;
    bwc_span aux, com;
} bwc_header;

typedef struct bwc_codec {
    bwc_gl_inf info;
    bwc_gl_ctrl control;
    bwc_mode mode;
} bwc_codec;

/* The caller frees it with free(), and likewise each span and its memory. */
typedef struct bwc_stream {
    void *inp, *out;
    struct {
        bwc_span *aux, *com;
    } codestream;
    bwc_mode mode;
} bwc_stream;

/* A status is 0 for success. A handle is NULL after a failure. */
WEFT_API bwc_stream *bwc_init_stream(void *input, void *output, bwc_mode mode);
WEFT_API uchar bwc_set_aux(bwc_stream *stream, const char *bytes, uint32 size);
WEFT_API uchar bwc_set_com(bwc_stream *stream, const char *bytes, uint16 size);

WEFT_API bwc_codec *bwc_alloc_coder(uint64 nx, uint64 ny, uint64 nz, uint64 nt, uint8 parameters, bwc_precision type);
WEFT_API bwc_codec *bwc_alloc_decoder(void);
WEFT_API void bwc_free_codec(bwc_codec *codec);

WEFT_API void bwc_set_tiles(bwc_codec *codec, uint64 x, uint64 y, uint64 z, uint64 t, bwc_tile_instr kind);
WEFT_API void bwc_set_decomp(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t);
WEFT_API void bwc_set_precincts(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t);
WEFT_API void bwc_set_codeblocks(bwc_codec *codec, uint8 x, uint8 y, uint8 z, uint8 t);
WEFT_API void bwc_set_qm(bwc_codec *codec, uint8 q);
WEFT_API void bwc_set_error_resilience(bwc_codec *codec); /* Toggles. */

/* `rates` are bits per value, between commas, spaces or hyphens. The stream is never larger than the raw values.
 * Without rates it is lossless, if that fits. */
WEFT_API uchar bwc_create_compression(bwc_codec *codec, bwc_stream *stream, const char *rates);
WEFT_API size_t bwc_compress(bwc_codec *codec, bwc_stream *stream); /* The bytes written, or 0. */

/* These take the stream's length from the stream itself, so they cannot tell that a buffer is too short for it. As in
 * upstream, `layer` has no effect. */
WEFT_API bwc_header *bwc_open_header(void *input);
WEFT_API void bwc_close_header(bwc_header *header);
WEFT_API uchar bwc_create_decompression(bwc_codec *codec, bwc_stream *stream, uint8 layer);
WEFT_API uchar bwc_decompress(bwc_codec *codec, bwc_stream *stream);

#ifdef __cplusplus
}
#endif
#endif
