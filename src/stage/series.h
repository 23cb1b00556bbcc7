/* Forms of a stage in which a block works on its accumulators between the K blocks of a product. */
#ifndef WEFT_STAGE_SERIES_H
#define WEFT_STAGE_SERIES_H

#include "stage/product.h"

enum { WEFT_MOST_ADDENDS = 4 };

/* Leaves a stage that adds several products with one of them, and gives it the others as its addends. */
bool weft_nest_addends(const weft_pipeline *p, weft_stage *whole);

/* A sum whose terms are products times a scale that stays the same for a group of steps, as with quantised factors.
 * Each K block's product is taken without the scale, and then scaled. */
typedef struct weft_scaling {
    const weft_expr *loop;     /* The stage's. */
    const weft_stage *product; /* Without the scale, over the steps of all groups. */
    const weft_var *group;     /* Stands for the group's number in the scale. */
    const weft_expr *scale;
    int64_t steps; /* Of a group. */
} weft_scaling;

const weft_scaling *weft_find_scaling(const weft_pipeline *p, const weft_stage *stage); /* Or NULL. */

#endif
