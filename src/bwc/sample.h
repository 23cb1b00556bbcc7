/* A sample of a parameter's values, and the gaps in it that may part the field from fill values and outliers. A gap is
 * judged against the range of the bulk, which is the part that would be left. A field that spans many orders of
 * magnitude has values all along, and so no such gap. */
#ifndef WEFT_BWC_SAMPLE_H
#define WEFT_BWC_SAMPLE_H

#include "base/arena.h"
#include "bwc/kernels/jobs.h"

typedef struct bwc_sighting {
    u64 order; /* As bwc_ordered makes it. */
    double value;
    int hits;
    bool is_probe;   /* It was taken at random, and not only as a bucket's extreme. */
    bool is_refused; /* The gap between it and the bulk has proved to part nothing. */
} bwc_sighting;

typedef struct bwc_sample {
    bool is_wide;
    bwc_sighting *items; /* Distinct, and in order. */
    int count;
} bwc_sample;

/* The sample's items from `first` to `last`. */
typedef struct bwc_bulk {
    int first, last;
} bwc_bulk;

/* A gap of this many ranges of the bulk parts any value from it. */
enum { BWC_FAR_RANGES = 16 };

u64 weft_bwc_bits_of_order(u64 order, bool is_wide);

/* Adds what a measurement has put in BWC_BUCKETS buckets. */
void weft_bwc_add_sightings(weft_arena *arena, bwc_sample *sample, const bwc_extremes *buckets);

/* Whether data sets use it for what is missing, as they do -999. */
bool weft_bwc_is_conventional(double value);

/* Halved, so that it cannot overflow. */
double weft_bwc_half_distance(const bwc_sample *sample, int first, int last);

/* The gap below the bulk for a `side` of -1, or above it for 1. A near one parts only values that are repeated. One is
 * open if only conventional fill values lie beyond it, or none. Beyond a vast one, values are of another magnitude. */
typedef enum { BWC_GAP_NONE, BWC_GAP_NEAR, BWC_GAP_OPEN, BWC_GAP_FAR, BWC_GAP_VAST } bwc_gap;
bwc_gap weft_bwc_judge_gap(const bwc_sample *sample, bwc_bulk bulk, int side);

/* Each proposes a bulk, or returns false. The first drops the fewest values from the ends. The second grows from the
 * middle, to more than `least_half_range`, and may leave out many. */
bool weft_bwc_peel_bulk(const bwc_sample *sample, bwc_bulk *bulk);
bool weft_bwc_grow_bulk(const bwc_sample *sample, double least_half_range, bwc_bulk *bulk);

#endif
