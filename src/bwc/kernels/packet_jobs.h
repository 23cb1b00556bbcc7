/* The arguments of the kernels that choose among the cuts and write the packets, in the manner of jobs.h. */
#ifndef WEFT_BWC_KERNELS_PACKET_JOBS_H
#define WEFT_BWC_KERNELS_PACKET_JOBS_H

#include "bwc/kernels/block_jobs.h"

enum { BWC_BLOCK_INDEX_BITS = 22 }; /* Of a code-block or a precinct in its tile. */

/* ---- Rate control ---- */

enum { BWC_SLOPES_IN_A_BIN = 32, BWC_SLOPE_BINS = BWC_SLOPES / BWC_SLOPES_IN_A_BIN };
enum { BWC_CUT_ITEM = 64 }; /* Blocks, or increments. */

typedef struct bwc_cut_totals { /* Starts as zeros. */
    u64 increments, cost;
    u64 guessed_bits;
    u64 stopped_at; /* The slope of the first increment that did not fit, or 0. */
} bwc_cut_totals;

typedef struct bwc_cut_job {
    const bwc_block *blocks;
    i64 count;
    const bwc_cut *cuts;
    u64 *bytes;                  /* For each bin of slopes. */
    u32 sure_slope, least_slope; /* The second is above 0, and not above the first. */
    u64 *increments;             /* Each leads from one listed cut of a block to the next; see cuts.h. */
    i64 increment_count;
    u64 *costs;             /* Of each increment, and then of all before it. */
    u64 *inverted_cheapest; /* For each item of increments. */
    i64 allowance;
    u32 *kept; /* The passes of each block. */
    bwc_cut_totals *totals;
} bwc_cut_job;

/* ---- Packets ---- */

enum { BWC_FIRST_LENGTH_BITS = 3, BWC_PASS_COUNT_FIELDS = 5 };
enum { BWC_OPENING_BYTES = 8, BWC_CLOSING_BYTES = 2 }; /* Around a header, in a resilient stream. */

/* A count of passes has up to five fields, and each that is all ones leads on to the next. */
BWC_INLINE int bwc_pass_count_bits(int field)
{
    return 0x85211 >> 4 * field & 15;
}

/* A header's bits begin after BWC_BLANK_BITS. Those of a block are fewer than BWC_BLOCK_BITS, without its tags. */
enum { BWC_BLANK_BITS = 64, BWC_BLOCK_BITS = 192, BWC_SEGMENT_BLOCKS = 128, BWC_STUFFING_STATES = 16 };

/* Blocks of one precinct. One without blocks has a segment too. */
typedef struct bwc_segment {
    int precinct, first_block, end_block;
} bwc_segment;

typedef struct bwc_precinct {
    int resolution, first_block, end_block, first_segment;
} bwc_precinct;

/* What the packets up to a layer have told of a block. */
typedef struct bwc_told {
    u32 bytes;
    u8 passes, first_layer;
    u8 raise;  /* The bits that its lengths have gained. */
    u8 layers; /* Up to the last in which its precinct's packet was not empty. */
} bwc_told;

/* A node of both tag trees, with the least of each value among the blocks below it. All are inverted. */
typedef struct bwc_tags {
    u32 block, missing_planes;
    u32 opener; /* The first layer, and below it the index. */
} bwc_tags;

typedef struct bwc_packet {
    u32 end_block; /* After the last that it adds to, or 0. */
    u32 header_bytes;
} bwc_packet;

/* Where a header's bits are being cut into bytes. */
typedef struct bwc_stuffing {
    i64 at, end; /* In the bits. */
    u32 bytes;   /* So far. */
    u32 is_after_ff;
} bwc_stuffing;

typedef struct bwc_packet_job {
    const bwc_block *blocks;
    const bwc_cut *cuts;
    const u8 *code;
    bwc_precinct *precincts;
    bwc_segment *segments;
    int *parents; /* See layout.h. */
    int block_count, precinct_count, segment_count, layer;
    int segment_items;    /* That copy the codewords. */
    u32 opening, closing; /* In a resilient stream, all of those bytes but the packet's number; else 0. */
    u32 *kept;            /* The passes of each block after this layer. */
    bwc_told *before, *after;
    bwc_tags *tags;      /* These three start as zeros. */
    bwc_packet *packets; /* For each precinct. */
    u32 *bits;           /* Of all headers, from the top of each word, and not yet stuffed. */
    u64 *places;         /* Where each block's bits begin; then the same for the bytes that it adds; then an end. */
    u32 *outcomes; /* For each segment and state in which it may begin: its bytes, and below them its last state. */
    bwc_stuffing *stuffings; /* For each segment. */
    u64 *packet_places;      /* In the layer. */
    u8 *body;                /* From the layer's start. */
} bwc_packet_job;

#endif
