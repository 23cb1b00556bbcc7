/* Masks of reductions. They are seen through lets. */
#ifndef WEFT_STAGE_RANGE_H
#define WEFT_STAGE_RANGE_H

#include "stage/stage.h"

/* For a maximum in the at-th stage, or a sum of exponentials: a test of data without which a score is -inf; or NULL.
 * `level` gets what such a sum takes from its scores. */
const weft_expr *weft_find_score_mask(weft_pipeline *p, int at, const weft_loop *loop, const weft_expr **level);

/* The result of a plain reduction whose terms outside these bounds change nothing. `level` is NULL, or what its terms
 * take from scores that are -inf there. Sets `is_long` if the range now comes from data. */
const weft_expr *weft_narrow_loop(weft_pipeline *p, const weft_expr *loop, const weft_expr *lo, const weft_expr *hi,
                                  const weft_expr *term, const weft_expr *level, bool *is_long);

#endif
