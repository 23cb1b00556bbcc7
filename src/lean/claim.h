/* The statement of a theorem. */
#ifndef WEFT_LEAN_CLAIM_H
#define WEFT_LEAN_CLAIM_H

#include "lean/term.h"

/* For all values of the variables, the goal follows from the givens. */
typedef struct weft_claim {
    weft_terms givens;
    const weft_term *goal;
    weft_terms lemmas; /* Comparisons that may follow from the givens, and are worth proving first. */
} weft_claim;

weft_terms weft_claim_variables(weft_arena *arena, const weft_claim *claim); /* In the order of the text. */
weft_claim weft_with_bounds(weft_term_pool *pool, weft_claim claim);         /* Those of its variables, as givens. */
const char *weft_claim_text(weft_arena *arena, const weft_claim *claim);     /* Indented lines, without a last end. */

const char *weft_lean_name(weft_arena *arena, const char *hint);
/* Breaks a line at its spaces. `ending` comes before each break, and `indent` after it. */
void weft_append_wrapped(weft_text *text, const char *line, const char *ending, const char *indent);

#endif
