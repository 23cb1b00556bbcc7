/* Two products in a row, where the first gives the weights of the second: attention, or two layers of a perceptron.
 *
 *     sum[j](T(weight(sum[e](Q[i,e] * K[j,e]))) * V[j,d])
 *
 * A block can make the weights a chunk at a time and never store them. If they are exponentials against their row's
 * maximum, it keeps a running maximum and rescales what it has summed. */
#ifndef WEFT_STAGE_CHAIN_H
#define WEFT_STAGE_CHAIN_H

#include "stage/product.h"

typedef struct weft_chain {
    weft_product outer;          /* Each side has one axis. Its bounds do not fall along the M side's. */
    int axes[2];                 /* By side. */
    const weft_expr *inner;      /* The first product, which uses the outer index. Its length is a constant. */
    const weft_expr *factors[2]; /* Of that: the one that uses the M side's axis, and the one that uses the index. */
    const weft_var *product;     /* Stands for its result in the score. */
    const weft_expr *score;      /* The weight, unless there is a top. */
    const weft_expr *top;        /* The loop for the greatest score, or NULL. The next four go with it. */
    double rate;
    const weft_expr *exponential; /* It equals exp(rate * (score - top)). */
    const weft_var *power;        /* Stands for that in the weight. */
    const weft_expr *weight;      /* Proportional to it, as after dropout. */
    const weft_expr *total; /* The loop for the sum of the exponentials, or without a top of the weights; or NULL. */
    int terms;              /* Each weight goes to the matrix units as so many 16-bit terms. */
    const weft_stage *rows; /* NULL, or stores that need only the top and the total, such as a log-sum-exp. */
    weft_stages copies;     /* That must run first: they store the factors that are no arrays. */
} weft_chain;

#endif
