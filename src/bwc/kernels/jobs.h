/* The list of kernels, and the arguments of those that both streams use. Axes are always in the order x, y, z, t, and x
 * is dense. Every pointer is an address in the memory of the device that runs the job. */
#ifndef WEFT_BWC_KERNELS_JOBS_H
#define WEFT_BWC_KERNELS_JOBS_H

#include "bwc/kernels/portable.h"

/* X(enumerator, function, its job, the member of bwc_tables that it reads). Two lists exist for both bwc_reals. */
#define BWC_REAL_KERNELS(X)                                       \
    X(BWC_IMPORT_VALUES, import_values, bwc_value_job, none)      \
    X(BWC_EXPORT_VALUES, export_values, bwc_value_job, none)      \
    X(BWC_COARSEN_GAPS, coarsen_gaps, bwc_gap_job, none)          \
    X(BWC_FILL_GAPS, fill_gaps, bwc_gap_job, none)                \
    X(BWC_SMOOTH_GAPS, smooth_gaps, bwc_gap_job, none)            \
    X(BWC_ANALYSE_ROWS, analyse_rows, bwc_filter_job, none)       \
    X(BWC_ANALYSE_LINES, analyse_lines, bwc_filter_job, none)     \
    X(BWC_SYNTHESISE_ROWS, synthesise_rows, bwc_filter_job, none) \
    X(BWC_SYNTHESISE_LINES, synthesise_lines, bwc_filter_job, none)
#define BWC_WIDE_KERNELS(X)                                           \
    X(BWC_ANALYSE_VOLUME, analyse_volume, bwc_volume_job, none)       \
    X(BWC_ANALYSE_FLOATS, analyse_floats, bwc_volume_job, none)       \
    X(BWC_ANALYSE_DOUBLES, analyse_doubles, bwc_volume_job, none)     \
    X(BWC_SYNTHESISE_VOLUME, synthesise_volume, bwc_volume_job, none) \
    X(BWC_SYNTHESISE_FLOATS, synthesise_floats, bwc_volume_job, none) \
    X(BWC_SYNTHESISE_DOUBLES, synthesise_doubles, bwc_volume_job, none)
#define BWC_DOUBLE_KERNELS(X)                                         \
    X(BWC_MEASURE_VALUES, measure_values, bwc_value_job, none)        \
    X(BWC_COUNT_LITERALS, count_literals, bwc_value_job, none)        \
    X(BWC_FIND_PATCH, find_patch, bwc_value_job, none)                \
    X(BWC_APPLY_PATCH, apply_patch, bwc_value_job, none)              \
    X(BWC_SUM_ERRORS, sum_errors, bwc_value_job, none)                \
    X(BWC_SURVEY_BLOCKS, survey_blocks, bwc_block_job, none)          \
    X(BWC_ESTIMATE_BLOCKS, estimate_blocks, bwc_block_job, none)      \
    X(BWC_SPLIT_BLOCKS, split_blocks, bwc_block_job, none)            \
    X(BWC_ENCODE_BLOCKS, encode_blocks, bwc_block_job, coder)         \
    X(BWC_DECODE_BLOCKS, decode_blocks, bwc_block_job, coder)         \
    X(BWC_JOIN_BLOCKS, join_blocks, bwc_block_job, none)              \
    X(BWC_COPY_PIECES, copy_pieces, bwc_copy_job, none)               \
    X(BWC_SUM_BYTES, sum_bytes, bwc_sum_job, none)                    \
    X(BWC_SUM_RUNS, sum_runs, bwc_scan_job, none)                     \
    X(BWC_SCAN_RUNS, scan_runs, bwc_scan_job, none)                   \
    X(BWC_MERGE_RUNS, merge_runs, bwc_merge_job, none)                \
    X(BWC_TALLY_CUTS, tally_cuts, bwc_cut_job, none)                  \
    X(BWC_KEEP_SURE_CUTS, keep_sure_cuts, bwc_cut_job, none)          \
    X(BWC_LIST_INCREMENTS, list_increments, bwc_cut_job, none)        \
    X(BWC_PRICE_INCREMENTS, price_increments, bwc_cut_job, none)      \
    X(BWC_TAKE_STEEPEST, take_steepest, bwc_cut_job, none)            \
    X(BWC_TAKE_LEFTOVERS, take_leftovers, bwc_cut_job, none)          \
    X(BWC_GUESS_FIRST_LAYER, guess_first_layer, bwc_cut_job, none)    \
    X(BWC_PLANT_TREES, plant_trees, bwc_packet_job, none)             \
    X(BWC_COUNT_HEADER_BITS, count_header_bits, bwc_packet_job, none) \
    X(BWC_PUT_HEADER_BITS, put_header_bits, bwc_packet_job, none)     \
    X(BWC_TRY_STUFFINGS, try_stuffings, bwc_packet_job, none)         \
    X(BWC_CLOSE_PACKETS, close_packets, bwc_packet_job, none)         \
    X(BWC_WRITE_HEADERS, write_headers, bwc_packet_job, none)         \
    X(BWC_WRITE_CODEWORDS, write_codewords, bwc_packet_job, none)
#define BWC_SINGLE_KERNELS(X)                                               \
    X(BWC_TRY_STRANDS, try_strands, bwc_strand_job, pushing)                \
    X(BWC_ENCODE_STRANDS, encode_strands, bwc_strand_job, pushing)          \
    X(BWC_PACK_STRANDS, pack_strands, bwc_strand_job, none)                 \
    X(BWC_DECODE_STRANDS, decode_strands, bwc_strand_job, popping)          \
    X(BWC_FIND_CORRECTIONS, find_corrections, bwc_correction_job, none)     \
    X(BWC_ENCODE_CORRECTIONS, encode_corrections, bwc_correction_job, none) \
    X(BWC_PACK_CORRECTIONS, pack_corrections, bwc_correction_job, none)     \
    X(BWC_DECODE_CORRECTIONS, decode_corrections, bwc_correction_job, none) \
    X(BWC_APPLY_CORRECTIONS, apply_corrections, bwc_correction_job, none)

#define BWC_ALL_KERNELS(X) BWC_REAL_KERNELS(X) BWC_WIDE_KERNELS(X) BWC_DOUBLE_KERNELS(X) BWC_SINGLE_KERNELS(X)

#define BWC_ENUMERATOR(enumerator, function, job, tables) enumerator,
typedef enum { BWC_ALL_KERNELS(BWC_ENUMERATOR) BWC_KERNELS } bwc_kernel;

enum { BWC_AXES = 4 };

/* ---- Tables ---- */

enum { BWC_MQ_STATES = 47, BWC_CONTEXTS = 19, BWC_NEIGHBOURHOODS = 512, BWC_SIGN_CONTEXTS = 3 * BWC_NEIGHBOURHOODS };
enum { BWC_SIZE_CLASSES = 12, BWC_CLASSES = 18, BWC_EMPTY_CLASS = BWC_CLASSES }; /* The later ones are for signs. */
enum { BWC_TOKENS = 16, BWC_POSITION_BITS = 10, BWC_STATE_BITS = 9, BWC_STATES = 1 << BWC_STATE_BITS };

enum { BWC_ACTIVITIES = 56, BWC_MOST_LEAN = 61 };

typedef struct bwc_coder_tables {
    u32 states[2 * BWC_MQ_STATES];        /* See mq.h. */
    u8 contexts[BWC_SIGN_CONTEXTS + 256]; /* See block_coder.h. */
} bwc_coder_tables;

typedef struct bwc_pushing_tables { /* See strand_coder.h, for the next too. */
    u32 sizes[BWC_ACTIVITIES + 1][BWC_TOKENS + 1], signs[2 * BWC_MOST_LEAN + 1]; /* Odd rows fall into other banks. */
    u16 states[(BWC_CLASSES + 1) * BWC_STATES];
} bwc_pushing_tables;

typedef struct bwc_popping_tables {
    u32 states[(BWC_CLASSES + 1) * BWC_STATES];
} bwc_popping_tables;

typedef struct bwc_tables {
    u32 none;
    bwc_coder_tables coder;
    bwc_pushing_tables pushing;
    bwc_popping_tables popping;
} bwc_tables;

/* The last token of a class of sizes, which is its escape. */
BWC_INLINE u32 bwc_escape_token(u32 class_index)
{
    return BWC_MIN(3 + 2 * class_index, (u32)BWC_TOKENS - 1);
}

/* ---- Boxes, cut into items of several rows or of a piece of one ---- */

typedef struct bwc_rows {
    int size[BWC_AXES];
    int width, height; /* Of an item, in x and y. */
    u32 across, down;  /* The items along x and y. */
} bwc_rows;

typedef struct bwc_strip {
    int x, x_end, y, y_end, z, t;
} bwc_strip;

BWC_INLINE bwc_strip bwc_strip_of(const bwc_rows *rows, i64 item)
{
    u32 band = (u32)item / rows->across, slice = band / rows->down;
    bwc_strip strip;
    strip.x = (int)((u32)item - band * rows->across) * rows->width;
    strip.y = (int)(band - slice * rows->down) * rows->height;
    strip.x_end = strip.x + BWC_MIN(rows->width, rows->size[0] - strip.x);
    strip.y_end = strip.y + BWC_MIN(rows->height, rows->size[1] - strip.y);
    strip.t = (int)(slice / (u32)rows->size[2]);
    strip.z = (int)slice - strip.t * rows->size[2];
    return strip;
}

BWC_INLINE i64 bwc_row_offset(const i64 *strides, int y, int z, int t)
{
    return y * strides[1] + z * strides[2] + t * strides[3];
}

/* ---- Values ---- */

/* A patch is a grid of integers, mostly 0, that amends decoded values. The last kind replaces them; see whole.h. */
typedef enum { BWC_STEPS, BWC_FLIPS, BWC_SPECIALS, BWC_LITERALS, BWC_MOVES, BWC_WHOLE } bwc_patch_kind;

/* How near to a parameter's values the decoded ones must be. */
typedef struct bwc_bound {
    double error;       /* 0 asks for the very bits. */
    int level;          /* Of a lattice that is fine enough for it; see lattice.h. */
    bool is_on_lattice; /* The corrections are moves on that lattice, and not steps. */
    bool is_for_chunk;  /* Values that are on a lattice have been decoded before, and have less tolerance. */
} bwc_bound;

/* Values are measured in so many buckets of consecutive items, whose extremes and probes are a sample of them. */
enum { BWC_BUCKETS = 64 };

typedef struct bwc_extremes {      /* Starts as zeros. */
    u64 inverted_low, high, probe; /* Of the ordinary values, as bwc_ordered makes them. */
    u64 count;                     /* Of special values, of literals, or of a patch's entries that are not 0. */
} bwc_extremes;

/* A value is ordinary if it lies within these ends, which bwc_ordered has made, and is not the fill value. */
typedef struct bwc_ordinary {
    u64 low, high;
    u64 fill_bits; /* Without a fill value, those of a NaN. */
} bwc_ordinary;

/* Squared errors are summed as integers, so that the order does not matter. The fraction has BWC_FRACTION_BITS. */
enum { BWC_FRACTION_BITS = 10, BWC_LOW_BITS = 24 };
typedef struct bwc_error_sum { /* Starts as zeros. */
    u64 low, high;             /* Of the terms' lowest BWC_LOW_BITS, and of the others. */
} bwc_error_sum;

typedef struct bwc_value_job {
    bwc_rows rows;
    void *values; /* At the first point of the box. */
    i64 value_strides[BWC_AXES];
    bool is_wide; /* The values are doubles. */
    bwc_ordinary ordinary;
    bool has_gaps;    /* For the import: some value is not ordinary. */
    u64 avoided_bits; /* For the export: no value may have them. */
    void *grid;       /* Of bwc_real, or a patch of u64. */
    i64 strides[BWC_AXES];
    double middle, scale, rescale; /* grid = (value - middle) * scale * rescale, and value = grid * scale * ... + ... */
    bwc_patch_kind kind;
    const void *decoded; /* Values with the grid's strides. */
    bwc_bound bound;
    const u64 *listed; /* The bits of the values that have the first entries of a patch of literals. */
    int listed_count;
    u64 base_bits; /* The least magnitude of the other literals. */
    bwc_extremes *extremes;
    bwc_error_sum *errors; /* In units of `scale`. */
} bwc_value_job;

/* A grid with NaN in its gaps, and one of half its size. */
typedef struct bwc_gap_job {
    bwc_rows rows;
    int fine_size[BWC_AXES];
    i64 fine_strides[BWC_AXES], coarse_strides[BWC_AXES];
    void *fine, *coarse;
    u8 *is_gap; /* For each point of the fine grid. */
    int colour; /* Smoothing moves only the points whose coordinates have a sum of this parity. */
} bwc_gap_job;

/* ---- The wavelet transform ---- */

enum { BWC_LINE_PAIRS = 8 }; /* The outputs of one window across rows, in pairs. Along a row it is one pair. */

/* One axis of one resolution. The rows count windows on the filtered axis, which stands in the place of x for the
 * *_ROWS kernels and in that of y for the *_LINES kernels. */
typedef struct bwc_filter_job {
    bwc_rows rows;
    const void *from;
    void *to;
    i64 strides[BWC_AXES];
    int length, parity; /* Of a line, and of its first coordinate. */
    bool is_five_three;
} bwc_filter_job;

enum { BWC_TILE_X = 64, BWC_TILE_Y = 32 };
enum { BWC_WIDE_GROUPS_PER_UNIT = 2 }; /* Of floats. Doubles take twice the registers. */

/* Three axes of a resolution whose first point has even coordinates. The image's rows count slabs in the place of z.
 * Its values are the caller's or the grid's, and those of one t span fewer than 2^32 items. */
typedef struct bwc_volume_job {
    bwc_value_job image;
    void *bands;             /* With the grid's strides. */
    int planes, slab_planes; /* The second is even. */
} bwc_volume_job;

/* ---- Bytes ---- */

typedef struct bwc_piece {
    i64 from, to, bytes;
} bwc_piece;

typedef struct bwc_copy_job {
    const bwc_piece *pieces;
    const u8 *from;
    u8 *to;
} bwc_copy_job;

enum { BWC_SUM_ITEM_BYTES = 4096 };

typedef struct bwc_sum_job {
    const u8 *bytes;
    i64 count;
    u64 *sum;
} bwc_sum_job;

/* ---- Arrays of numbers ---- */

enum { BWC_SCAN_RUN = 32, BWC_MERGE_ITEM = 64 };

typedef struct bwc_scan_job {
    u64 *numbers;
    i64 count;
    u64 *sums; /* For each run of them. */
} bwc_scan_job;

typedef struct bwc_merge_job {
    u64 *from, *to;
    i64 count, run; /* The second is a power of two. Runs of so many are in order. */
} bwc_merge_job;

#endif
