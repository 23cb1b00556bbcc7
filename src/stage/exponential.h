/* Exponentials against a maximum, as in softmax. A sum that is proportional to one can be taken against a running
 * maximum, and rescaled whenever that rises: the online softmax. */
#ifndef WEFT_STAGE_EXPONENTIAL_H
#define WEFT_STAGE_EXPONENTIAL_H

#include "stage/stage.h"

typedef struct weft_exponential {
    const weft_expr *power; /* It equals exp(rate * (score - top)). */
    const weft_expr *score; /* In terms of the sum's index. */
    const weft_expr *top;   /* The LOOP for the greatest score, over the sum's range. */
    double rate;            /* Positive. */
} weft_exponential;

/* Finds one in the term of a sum, however its exponent is written. */
bool weft_find_exponential(weft_ir *ir, const weft_loop *sum, const weft_expr *term, weft_exponential *out);
/* Whether the term is the power times something that needs no top. Rounding it counts as no change. */
bool weft_is_proportional(weft_ir *ir, const weft_expr *term, const weft_exponential *x);

/* ---- level.c ---- */

typedef struct weft_level {
    const weft_loop *sum;
    const weft_expr *level, *top; /* The first is the maximum or the sum of the second and something else. */
    const weft_expr *power;       /* Against the level. */
    weft_exponential lowered;     /* The same against the top. */
} weft_level;

bool weft_find_level(weft_ir *ir, const weft_loop *sum, const weft_expr *term, weft_level *out);
/* A sum that is proportional to the power, given that of the lowered one. */
const weft_expr *weft_raise_to_level(weft_ir *ir, const weft_level *level, const weft_expr *sum);
weft_rewriter weft_lowering_of_totals(weft_ir *ir,
                                      const weft_level *level); /* Restates the plain sums of the power so. */

/* ---- online.c ---- */

/* exp(rate * (lesser - greater)), which is 1 for equal infinities. */
const weft_expr *weft_rescaling(weft_ir *ir, const weft_expr *lesser, const weft_expr *greater, double rate);
/* The results of a reduction from those of its parts, which are `values` at the index `part`. */
const weft_expr **weft_join_parts(weft_ir *ir, const weft_loop *loop, const weft_var *part,
                                  const weft_expr *const *values);

#endif
