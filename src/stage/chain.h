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
    const weft_stage *stage;     /* The same stores, with the earlier stages written into them. */
    weft_product outer;          /* Each side has one axis. Its bounds do not fall along the M side's. */
    int axes[2];                 /* By side. */
    const weft_expr *inner;      /* The first product, which uses the outer index. Its length is a constant. */
    const weft_expr *factors[2]; /* Of that: the one that uses the M side's axis, and the one that uses the index. */
    const weft_var *product;     /* Stands for its result in the score. */
    const weft_expr *score;      /* The weight; or with a top, the weight is exp(score - top). */
    const weft_expr *top;        /* The loop for the greatest score, or NULL. */
    const weft_expr *total;      /* The loop for the sum of the weights, or NULL. */
} weft_chain;

#endif
