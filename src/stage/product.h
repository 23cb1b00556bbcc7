/* Sums of products, found by their structure: matrix products, batches of them, convolutions, tensor contractions. */
#ifndef WEFT_STAGE_PRODUCT_H
#define WEFT_STAGE_PRODUCT_H

#include "stage/stage.h"

typedef enum { WEFT_SIDE_M, WEFT_SIDE_N, WEFT_SIDE_BATCH } weft_side;

typedef struct weft_product {
    const weft_expr *loop;       /* From 0, to an end that only batch axes change. */
    const weft_expr *factors[2]; /* By side, before they are widened. N has the last axis that is not a batch. */
    weft_type type;              /* Of both factors. */
    weft_side sides[WEFT_MAX_AXES];
} weft_product;

const weft_expr *weft_main_loop(const weft_pipeline *p,
                                const weft_stage *stage); /* The costliest outer one, or NULL. */
bool weft_match_product(const weft_pipeline *p, const weft_stage *stage, weft_product *out);
weft_product weft_product_of(const weft_pipeline *p, const weft_stage *stage); /* Throws if there is none. */

/* Returns a stage that stores one factor in rows of whole 16-byte units, and makes `stage` read it from there. The rows
 * run along the reduction, or along the factor's last axis. */
weft_stage *weft_repack_factor(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side,
                               bool along_reduction);

/* The elements between the reads of neighbouring points, at the least among the reads in e; 0 if none uses var. */
int64_t weft_stride_along(const weft_pipeline *p, const weft_expr *e, const weft_var *var);

#endif
