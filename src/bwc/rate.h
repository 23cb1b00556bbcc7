/* Rate control: how deep to code the blocks, and which of their passes to keep. */
#ifndef WEFT_BWC_RATE_H
#define WEFT_BWC_RATE_H

#include "bwc/packets.h"

/* The estimated bytes of a tile's body at the steps 2^14, 2^12, ..., 2^-56. */
enum { BWC_CURVE_POINTS = 36, BWC_CURVE_TOP = 14, BWC_CURVE_OCTAVES = 2 };
typedef struct bwc_curve {
    bool is_known;
    double bytes[BWC_CURVE_POINTS];
} bwc_curve;

/* What a tile's body is to achieve. Steps are in units of half a parameter's range. */
typedef struct bwc_goal {
    /* With an error bound, the quantiser's step for each parameter. With a rate, its factor of the common step. */
    double *steps;
    bwc_curve *curve;   /* NULL with an error bound. The encoder sets it if it is not known. */
    const i64 *budgets; /* For each layer, the bytes of the body up to its end. NULL if only the curve is wanted. */
    i64 spare_bytes;    /* So many of the budget may well be left, for later tiles. */
    double least_step;  /* Finer than this, the values hold nothing. */
    i64 empty_bytes;    /* Set by the encoder: the least that the body could have had. */
    bool is_sated;      /* Likewise: the body holds all that it can. */
} bwc_goal;

void weft_bwc_trace_curve(const u64 *costs, const bwc_goal *goal); /* From the survey's costs, by level. */

/* The step at which the survey's costs, by level, add up to so many bytes; 0 if they never do. */
double weft_bwc_estimate_step(const u64 *costs, i64 bytes);

/* Gives each block the passes that can matter when planes of this weight are the last that pay. */
void weft_bwc_plan_passes(const bwc_layout *layout, double step);

/* The slope of distortion against bytes that such planes have. */
u32 weft_bwc_slope_at(double step);

/* A body with the steepest cuts that fit the budgets; a budget that is too small gets nothing. Sets the slope of the
 * first cut that the last layer had no room for, or 0. */
bwc_span weft_bwc_allot(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set, const i64 *budgets,
                        u32 *stopped_at);

/* A body of one layer, with every cut of at least this slope. */
bwc_span weft_bwc_keep_slopes(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set, u32 slope);

#endif
