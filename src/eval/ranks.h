/* `largest` and `smallest` in the interpreter: it sorts all the values, and keeps them while they still hold. */
#ifndef WEFT_EVAL_RANKS_H
#define WEFT_EVAL_RANKS_H

#include "eval/walk.h"

typedef struct ranked {
    estimate own;
    int64_t place;
    double spread;     /* The error that the value of its rank may have. */
    bool is_contested; /* Rounding may give its rank to another. */
} ranked;

typedef WEFT_LIST(ranked) ranking;

/* Sorts the values, and equal ones by their places. Returns false if one is undecided. */
bool weft_sort_ranking(ranking values, weft_type type, bool descends);

#endif
