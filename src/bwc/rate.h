/* Rate control: how deep to code the blocks, and which of their passes to keep. */
#ifndef WEFT_BWC_RATE_H
#define WEFT_BWC_RATE_H

#include "bwc/packets.h"

/* What a tile's body is to achieve. Steps are in units of half a parameter's range. */
typedef struct bwc_goal {
    const i64 *budgets; /* For each layer, the bytes of the body up to its end. NULL with an error bound. */
    double least_step;  /* Finer than this, the values hold nothing. */
    double *steps;      /* With an error bound: the quantiser's step for each parameter. */
    i64 empty_bytes;    /* Set by the encoder: the least that the body could have had. */
} bwc_goal;

/* The step at which the survey's costs, by level, add up to so many bytes; 0 if they never do. */
double weft_bwc_estimate_step(const u64 *costs, i64 bytes);

/* Gives each block the passes that can matter when planes of this weight are the last that pay. */
void weft_bwc_plan_passes(const bwc_layout *layout, double step);

/* The slope of distortion against bytes that such planes have. */
u32 weft_bwc_slope_at(double step);

/* Fills `passes`, as weft_bwc_write_packets takes it, with the steepest cuts that fit the budgets; a budget that is too
 * small gets nothing. Returns the slope of the first cut that the last layer had no room for, or 0. */
u32 weft_bwc_allot(weft_arena *arena, const bwc_layout *layout, bwc_packer *packer, const bwc_cut *cuts,
                   const i64 *budgets, u8 *passes);

/* Fills one layer with every cut of at least this slope. */
void weft_bwc_keep_slopes(const bwc_layout *layout, const bwc_cut *cuts, u32 slope, u8 *passes);

#endif
