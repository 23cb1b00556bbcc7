/* Writes earlier stages into a later one, for a form of it that does their work too. They stay in the pipeline, and
 * have no launch if the schedule takes that form. */
#ifndef WEFT_STAGE_ABSORB_H
#define WEFT_STAGE_ABSORB_H

#include "stage/stage.h"

typedef struct weft_absorbed {
    bool is_absorbed;
    bool is_sibling;                        /* The whole stage makes its stores, and reads none of them. */
    bool is_checked;                        /* Its stores of faults have been taken over, or are among the checks. */
    const weft_expr *places[WEFT_MAX_AXES]; /* For each of its axes, that of the later stage which reads it; or NULL. */
} weft_absorbed;

typedef struct weft_absorbing {
    weft_pipeline *p;
    int at, reads;
    weft_stage *whole;     /* The later stage, with the f32 temporaries that it reads written into it. */
    const weft_var *outer; /* If set, the factors of 16-bit products over other indices stay as they are. */
    bool keeps_statistics; /* Reductions over a product stay in their own stages. */
    weft_absorbed *stages;
    weft_stages checks; /* Of the subscripts that the whole stage cannot check. They must run with it. */
    weft_rewriter rewriter;
} weft_absorbing;

void weft_start_absorbing(weft_absorbing *a, weft_pipeline *p, int at, const weft_var *outer, bool keeps_statistics);
const weft_expr *weft_absorb_read(weft_absorbing *a, const weft_expr *read); /* Its value, or NULL. */
/* Gives the whole stage those stores of the absorbed ones that others need, unless they have an axis that it lacks.
 * Faults that have one, or take a loop, go to the checks. */
void weft_take_over_stores(weft_absorbing *a);
/* Whether the absorbed stages can run as late as the whole one. Other stages may still need their temporaries. */
bool weft_can_absorb(const weft_absorbing *a);
weft_stages weft_list_absorbed(const weft_absorbing *a);

#endif
