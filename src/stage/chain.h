/* Back-to-back products, where inner ones give the weights of outer ones: attention and its gradients, or two layers
 * of a perceptron.
 *
 *     sum[j](T(weight(sum[e](Q[i,e] * K[j,e]), ...)) * V[j,d])
 *
 * A block makes the weights a K block at a time, and never stores them. If they are exponentials against their row's
 * maximum, it keeps a running maximum and rescales its accumulators. */
#ifndef WEFT_STAGE_CHAIN_H
#define WEFT_STAGE_CHAIN_H

#include "stage/absorb.h"
#include "stage/product.h"

enum { WEFT_MOST_LINKS = 2, WEFT_BAND_ROWS = 64 };

typedef struct weft_inner {
    const weft_var *step;        /* Its index, which has a constant end. */
    const weft_expr *factors[2]; /* The one that uses the rows' axis, and the one that uses the chain's index. */
    const weft_var *result;      /* Stands for it in the scores. */
} weft_inner;

typedef struct weft_outer {
    weft_product product;    /* Its N side's factor uses the chain's index, whichever index its loop has. */
    const weft_expr *score;  /* The weight, unless there is a top. */
    int terms;               /* Each weight goes to the matrix units as so many 16-bit terms. */
    const weft_stage *stage; /* With the stores that need it. */
} weft_outer;

typedef struct weft_chain {
    const weft_var *index; /* Its bounds are those of every outer product. */
    int axes[2];           /* Of the rows and of the columns. */
    int inner_count, outer_count;
    weft_inner inners[WEFT_MOST_LINKS];
    weft_outer outers[WEFT_MOST_LINKS];
    const weft_expr *sound_steps; /* NULL, or a count such that a step outside it is a fault. */
    /* If the bounds may fall along the rows: for each bound, its least and its greatest in a row's band. */
    const weft_expr *extremes[2][2];

    /* With one outer product: */
    const weft_expr *top; /* The loop for the greatest score, or NULL. The next four go with it. */
    double rate;
    const weft_expr *exponential; /* It equals exp(rate * (score - top)). */
    const weft_var *power;        /* Stands for that in the weight. */
    const weft_expr *weight;      /* Proportional to it, as after dropout. */
    const weft_expr *total; /* The loop for the sum of the exponentials, or without a top of the weights; or NULL. */

    const weft_stage *rows; /* NULL, or stores that need only the top and the total, such as a log-sum-exp. */
    weft_stages copies;     /* That must run first, and check subscripts or store the extremes. */
    weft_stages factors;    /* Likewise for the factors that are no arrays, unless a choice decodes them. */
} weft_chain;

/* ---- chain.c ---- */

/* Makes a->whole the at-th stage as a chain, if it is one. */
bool weft_match_chain(weft_pipeline *p, int at, weft_absorbing *a);
/* Gives the variable for an inner product, which it adds unless the chain has it. NULL if there is no room. */
const weft_var *weft_add_inner(weft_ir *ir, weft_chain *c, weft_inner inner);
/* If one of the copies stores what this reads as a factor, the value that it stores there; else NULL. */
const weft_expr *weft_unstored_factor(weft_ir *ir, const weft_chain *c, const weft_expr *read);
void weft_share_out_stores(weft_ir *ir, weft_stage *whole, weft_chain *c); /* Among the outer products and the rows. */

/* ---- chain_forms.c ---- */

/* One chain for two over the same points and range that share an inner product, with the later's axes; or NULL. */
weft_stage *weft_join_chains(weft_ir *ir, const weft_stage *early, const weft_stage *late);
/* As weft_split_stage. The lowering gives each part its share of a tile's K blocks. */
void weft_split_chain(weft_ir *ir, const weft_stage *whole, int parts, weft_stage *pair[2]);
bool weft_store_extremes(weft_ir *ir, const weft_stage *whole, weft_chain *c); /* If it needs them. */

#endif
