/* From the accuracy that is asked for to each parameter's bound and quantiser's step.
 *
 * A PSNR is met by trial: every round codes all tiles with one step, decodes them, and adds up their errors. */
#ifndef WEFT_BWC_ACCURACY_H
#define WEFT_BWC_ACCURACY_H

#include "bwc/field.h"

/* A step, in units of the wanted root mean square error, and the mean square error that it left, in those units. */
typedef struct bwc_trial {
    double step, error;
} bwc_trial;

/* Of one parameter. */
typedef struct bwc_accuracy {
    bwc_bound bound;
    double mean_error;        /* For a PSNR, the root mean square error that it allows. Else 0. */
    double step;              /* Of this round, as in a trial. */
    double squares, points;   /* Of this round so far. */
    bwc_trial passed, failed; /* The coarsest step that met the PSNR, and the finest that did not; or zeros. */
} bwc_accuracy;

/* The root mean square error at that PSNR, over the range. */
double weft_bwc_error_at_psnr(double psnr);

/* Needs the parameter's half range in the whole field, unless the bound is absolute. */
bwc_accuracy weft_bwc_choose_accuracy(const weft_bwc_settings *settings, const bwc_format *format, double half_range);

/* In units of half the parameter's range in the tile, which it may widen. */
double weft_bwc_fit_step(const bwc_accuracy *accuracy, const bwc_tile *tile, int parameter);

/* After a round. Unless the PSNR is met, it sets the next round's step. */
typedef enum { BWC_PSNR_MET, BWC_PSNR_AGAIN, BWC_PSNR_OUT_OF_REACH } bwc_psnr_verdict;
bwc_psnr_verdict weft_bwc_revise_step(bwc_accuracy *accuracy, int round);

#endif
