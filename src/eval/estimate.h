/* Arithmetic on values that carry a bound on how far a correct kernel's value may be from them. */
#ifndef WEFT_EVAL_ESTIMATE_H
#define WEFT_EVAL_ESTIMATE_H

#include "lang/tree.h"

#include <math.h>

/* A float is held in f64, not rounded to its type. An infinite error means undecided: a correct kernel may give
 * anything. Integers, infinities and NaN are either exact or undecided, except in the samples of an ensemble. */
typedef struct estimate {
    weft_number value;
    double error;
} estimate;

#define UNDECIDED ((estimate){.error = INFINITY})

static inline bool is_undecided(estimate e)
{
    return e.error == INFINITY;
}

/* Beside the WEFT_MATH_ flags: a sum of fractions that happens to be exact in this order need not be in another. */
enum { WEFT_IN_ANY_ORDER = 1 << 30 };
/* Likewise: a sum may be one of products of f8 values, whose blocks Hopper adds up with only 14 bits. */
enum { WEFT_IN_F8_BLOCKS = 1 << 29 };

/* As weft_apply, but not for SELECT. `math` holds the WEFT_MATH_ flags. */
estimate weft_estimate_apply(const weft_node *node, const estimate *args, unsigned math);
estimate weft_estimate_cast(weft_type from, weft_type to, estimate e);
estimate weft_estimate_either(weft_type type, estimate a, estimate b);

double weft_rounding_unit(weft_type type); /* Of a float type, as a share of the value. */

/* A sum of floats whose order is the kernel's choice. Starts as {0}. */
typedef struct running_sum {
    long double total;
    double magnitudes, squares, errors;
    double lowest, highest; /* That the total has been. */
    int64_t count;
    bool has_fractions;
} running_sum;

void weft_estimate_add(running_sum *sum, estimate term);
void weft_estimate_join(running_sum *sum, const running_sum *later);
estimate weft_estimate_total(const running_sum *sum, weft_type type, unsigned math);

#endif
