/* Linear inequalities over the integers, by Fourier-Motzkin elimination. Each new row is divided by the greatest common
 * divisor of its factors, and its constant is rounded down: a Chvatal-Gomory cut. */
#ifndef WEFT_LEAN_ELIMINATE_H
#define WEFT_LEAN_ELIMINATE_H

#include "lean/term.h"

/* factors[0] + factors[1] * x[1] + ... is not negative. */
typedef struct weft_row {
    weft_wide *factors;
    /* How it was derived: (times[0] * from[0] + times[1] * from[1]) / divisor. A given row has no `from`. */
    const struct weft_row *from[2];
    weft_wide times[2], divisor;
    bool is_rounded;
    double gain;    /* What all the rounding in its derivation has taken off its constant. */
    void *notes[2]; /* The caller's. */
} weft_row;

typedef struct weft_elimination {
    const weft_row *absurd; /* A negative constant, if the rows have no solution. */
    /* Otherwise a solution, with x[0] = 1. If gap is not 0, it is only near one: with the values that were picked
     * before it, that unknown would lie between point[gap] and the next integer. */
    weft_wide *point;
    int gap;
} weft_elimination;

typedef struct weft_inequalities {
    const weft_row *rows;
    int count, width;    /* Each row has `width` factors. */
    const double *ranks; /* For each unknown. Of those that equations give, the one of the highest rank goes first. */
    int inexact_rows;    /* An elimination that is not exact counts as making so many more rows. */
} weft_inequalities;

/* Takes the rows that it makes off *budget, and throws WEFT_ERR_ARGUMENT if that runs out, or if a number overflows. */
weft_elimination weft_eliminate(weft_arena *arena, weft_inequalities given, int64_t *budget);

/* These throw likewise. */
weft_wide weft_multiply_add(weft_arena *arena, weft_wide a, weft_wide b, weft_wide addend);
weft_wide weft_row_value(weft_arena *arena, const weft_wide *factors, const weft_wide *point, int width);
weft_wide weft_wide_gcd(weft_wide a, weft_wide b);

#endif
