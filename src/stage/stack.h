/* Sums of products that share their factors, stacked into one product, which the matrix units can take. The four real
 * products of a complex one become
 *
 *     [re im] = [a b] [ c d]
 *                     [-d c]
 *
 * The left factors alternate along the reduction, and the sums along the last axis of the other side. So an interleaved
 * array is read and written as it lies. */
#ifndef WEFT_STAGE_STACK_H
#define WEFT_STAGE_STACK_H

#include "stage/interleave.h"

typedef struct weft_stack {
    weft_exprs loops, sums;   /* The stage's loops that it replaces, and the values that add up their results. */
    const weft_var *part;     /* Counts the sums. */
    const weft_expr *product; /* The sum that the part numbers. */
    int axis;                 /* Of the stage: the one for the sums to alternate along. */
} weft_stack;

bool weft_find_stack(weft_pipeline *p, const weft_stage *stage, weft_stack *out);

bool weft_stack_products(weft_pipeline *p, int at); /* Returns whether it has changed anything. */
/* For a stage in which a short axis chooses among the sums. Those may be lets, whose stages then go. */
void weft_stack_choices(weft_pipeline *p, int at);

#endif
