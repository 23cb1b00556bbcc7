/* The arguments of the fast stream's kernels, in the manner of jobs.h. */
#ifndef WEFT_BWC_KERNELS_FAST_JOBS_H
#define WEFT_BWC_KERNELS_FAST_JOBS_H

#include "bwc/kernels/jobs.h"

/* ---- Strands ---- */

enum { BWC_MOST_QUAD_BYTES = 31, BWC_BUNDLE = 32, BWC_SEGMENTS = 8, BWC_MAX_TRIALS = 16 };
enum { BWC_TRIAL_COUNTERS = 512 }; /* Each trial has several, since atomics on one line of a cache take turns. */

typedef struct bwc_strand_band {
    i64 origin;
    int size[BWC_AXES];
    int first_strand;
    int rows, columns; /* Of one strand; a column is a quad wide. */
    int across;        /* The strands along x. */
    int orientation;
    float step; /* As a multiple of the job's. */
} bwc_strand_band;

typedef struct bwc_strand_job {
    const bwc_strand_band *bands;
    int band_count, count;
    float *grid;
    i64 strides[BWC_AXES];
    float steps[BWC_MAX_TRIALS]; /* Only a trial has more than one. */
    int every, trials;           /* A trial takes one segment of a strand in so many, with each of the steps. */
    u8 *slots;
    i64 slot_bytes;
    u8 *lengths;       /* Two bytes for each strand, as in the stream. */
    u64 *totals;       /* The bits of the trials, or the bytes of each bundle. The decoder counts damage here. */
    const i64 *starts; /* Of each bundle's code, and the end of the last. */
    u8 *bundle_bytes;  /* For the encoder: their place in the stream. */
    u8 *code;
} bwc_strand_job;

/* ---- Corrections ---- */

enum { BWC_MAP_WORD_POINTS = 32, BWC_APPLIED_WORDS = 64 };

typedef struct bwc_correction_job {
    bwc_value_job field;                 /* Of a region of the tile. */
    int size[BWC_AXES], start[BWC_AXES]; /* Of the tile, and of the region in it. */
    u32 points, stretch_points;          /* The second is a power of two. A code has at most half as many bytes. */
    int stretches, lanes;                /* Of the tile, and of an item of the coders. */
    u64 *map;
    u64 *counts; /* The coders count here the codes that are too long, or damaged. */
    u8 *code;    /* For the encoder, a slot for each stretch. */
    u64 *places; /* For the encoder: the bytes of each code, and above them those of its length; then of all before. */
    u8 *lengths, *packed; /* Their places in the stream. */
    const u32 *starts;    /* For the decoder: of each stretch's code, and the end of the last. */
} bwc_correction_job;

#endif
