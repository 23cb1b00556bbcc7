/* The BigWhoop compressor for fields of floats, on a CPU or a GPU. The rules at the head of weft.h hold here too.
 *
 * A field has 1 to 255 parameters on one grid. Whatever is given for each axis is in the order x, y, z, t, and the
 * values are the C array [parameter][t][z][y][x]. Every device writes the same bytes, and decodes the same values. */
#ifndef WEFT_BWC_H
#define WEFT_BWC_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WEFT_BWC_AXES = 4, WEFT_BWC_MAX_PARAMETERS = 255, WEFT_BWC_MAX_LAYERS = 127 };

/* A codec keeps its kernels and its working memory from call to call. One thread may use it at a time. */
typedef struct weft_bwc weft_bwc;

/* The context is a CPU's, or a CUDA or HIP device's. */
WEFT_API weft_status weft_bwc_create(weft_context *context, weft_bwc **out, weft_diag *diag);
WEFT_API void weft_bwc_destroy(weft_bwc *codec);

/* Later calls follow the earlier work of this stream. All return when they are done. */
WEFT_API void weft_bwc_set_stream(weft_bwc *codec, void *stream);

/* Later calls report on their own thread, with a fraction that rises to 1. The callback may be NULL. */
typedef void weft_bwc_progress(void *data, double fraction);
WEFT_API void weft_bwc_set_progress(weft_bwc *codec, weft_bwc_progress *callback, void *data);

typedef struct weft_bwc_field {
    size_t struct_bytes;
    weft_type type;              /* WEFT_F32 or WEFT_F64. */
    int64_t size[WEFT_BWC_AXES]; /* 0 counts as 1, here and in the next. */
    int parameters;
    int rank; /* Optional, and only stored: the axes that the array has, with 5 for all four and the parameter. */
    void *values;
    int is_on_device;  /* Else it is in host memory, and goes through the device a tile at a time. */
    int is_big_endian; /* Only in host memory. */
} weft_bwc_field;

/* A compressed stream, or the room for one. */
typedef struct weft_bwc_buffer {
    void *bytes;
    size_t size_bytes;
    int is_on_device;
} weft_bwc_buffer;

/* Zeros ask for a lossless stream; give at most one of rates, max_error, relative_error and psnr. Special values come
 * back exactly, and do not disturb their neighbours: NaN, the infinities, the fill value, and the fill values and
 * outliers that are found standing apart from the field. */
typedef struct weft_bwc_settings {
    size_t struct_bytes;
    const double *rates; /* In bits per value, headers included, up to 64; one for each layer, in any order. */
    int rate_count;
    int has_max_error, has_fill;
    double max_error; /* Absolute; 0 is lossless. */
    double fill;      /* It may lie amid the field's values: none of those decodes to it. */
    int is_fast;      /* Weft's own stream. It has one layer, and no blocks, precincts, q or resilience. */
    int is_resilient;
    int64_t tile[WEFT_BWC_AXES]; /* 0 is the whole axis. With all 0, only a large field is cut. */
    int has_levels, levels[WEFT_BWC_AXES];
    /* Exponents. Among others a 0 means 5 for a block; blocks whose sum is not 4 to 20 give way to the default. */
    int block[WEFT_BWC_AXES], precinct[WEFT_BWC_AXES];
    int q;                     /* Values are scaled to 2^q, which is at most 62. */
    const void *aux, *comment; /* In host memory; stored as they are. */
    size_t aux_bytes, comment_bytes;
    double relative_error; /* A bound, as a fraction of the range of each parameter's values that are not special. */
    double psnr;           /* In dB over that range. Each parameter has at least so much. */
    /* The field is a chunk of a data set, in host memory. A bound holds however often the chunk is decoded, changed and
     * compressed again, and a rate gives way where it is too low. Where no stream is smaller than the values, the
     * result is the values themselves, which weft_bwc_is_stream tells. */
    int is_chunk;
} weft_bwc_settings;

/* The most that weft_bwc_compress writes: with rates, the size that they ask for. The field needs no values. */
WEFT_API weft_status weft_bwc_bound(const weft_bwc_field *field, const weft_bwc_settings *settings, size_t *bytes,
                                    weft_diag *diag);

/* `settings` may be NULL. Fails if the rate cannot hold the headers and special values, or the room the stream. */
WEFT_API weft_status weft_bwc_compress(weft_bwc *codec, const weft_bwc_field *field, const weft_bwc_settings *settings,
                                       weft_bwc_buffer room, size_t *written_bytes, weft_diag *diag);

/* Whether these bytes in host memory begin as a stream does. */
WEFT_API int weft_bwc_is_stream(const void *bytes, size_t size_bytes);

/* A part of a stream to decode. Zeros, or NULL, select all. An error bound holds only at full resolution. */
typedef struct weft_bwc_selection {
    size_t struct_bytes;
    int layers; /* The first so many. */
    int reduce; /* Halves each axis so often, rounding up, or as often as it has levels. */
    int64_t start[WEFT_BWC_AXES], count[WEFT_BWC_AXES]; /* On the reduced grid. A count of 0 reaches its end. */
    /* Puts each coefficient in the middle of its interval, which upstream does not. It has no effect on a fast stream,
     * nor on one with an error bound. */
    int is_centred;
} weft_bwc_selection;

/* Its pointers last until the codec next inspects a stream. */
typedef struct weft_bwc_info {
    size_t struct_bytes;
    const weft_bwc_field *field; /* Of the selection, with no values. */
    const weft_bwc_settings
        *settings;     /* Those in force. A relative bound shows as the absolute one, a PSNR as a rate. */
    int has_checksums; /* Weft wrote it. */
    /* Upstream decodes such tiles wrongly. Of tiles along t, it also encodes only the first. */
    int has_odd_tiles, has_tiles_along_t;
    int is_compact; /* It has no transform, and upstream cannot read it. */
} weft_bwc_info;

/* Reads only the main header. */
WEFT_API weft_status weft_bwc_inspect(weft_bwc *codec, weft_bwc_buffer stream, const weft_bwc_selection *selection,
                                      weft_bwc_info *info, weft_diag *diag);

/* The field must have the type and sizes that weft_bwc_inspect gives. A stream that is damaged, truncated or foreign is
 * WEFT_ERR_FORMAT; after any failure the values are not to be used. */
WEFT_API weft_status weft_bwc_decompress(weft_bwc *codec, weft_bwc_buffer stream, const weft_bwc_selection *selection,
                                         const weft_bwc_field *field, weft_diag *diag);

#ifdef __cplusplus
}
#endif
#endif
