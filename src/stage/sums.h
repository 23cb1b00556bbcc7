/* The width in which sums are added. An integer sum has 64 bits, and is narrowed where that changes nothing. A long
 * float sum must not drift: lower/totals.c adds it in blocks, and the forms that cannot be are mended here. */
#ifndef WEFT_STAGE_SUMS_H
#define WEFT_STAGE_SUMS_H

#include "stage/stage.h"

/* The roundings that one f32 accumulator may take in a row. Equal terms are the worst case, and lose up to 1.5e-8 of
 * the sum for each. A tiled product may take more, since a second accumulator for each point costs it speed. */
enum { WEFT_BLOCK_ADDITIONS = 256, WEFT_PRODUCT_ADDITIONS = 4096 };

/* Whether the k-th scalar of the state only takes its terms by this operation, and no other scalar uses it. */
bool weft_reduces_by(weft_ir *ir, const weft_loop *loop, int k, weft_op op);
const weft_expr *weft_unwidened_term(const weft_expr *term); /* Without the cast that makes an integer 64 bits wide. */
int64_t weft_steps_in_i32(const weft_expr *term);            /* How many such integers surely add up within an i32. */
/* A 64-bit term that is not worked out from 64-bit data, whose lanes a narrower sum would have to convert. */
bool weft_pays_to_narrow(const weft_expr *term);
/* If the k-th scalar is a 64-bit sum that pays to add in blocks of 32 bits, the most steps of one block; else 0. */
int64_t weft_narrow_block_steps(weft_ir *ir, const weft_loop *loop, int k);
/* The loop with this term, and a state of its type, for the k-th scalar, which reduces by op. */
const weft_loop *weft_with_term(weft_ir *ir, const weft_loop *loop, int k, weft_op op, const weft_expr *term);
/* One step of compensated summation: moves `part` into `total`, and leaves in `part` what rounding has lost. */
void weft_add_compensated(weft_ir *ir, const weft_expr **total, const weft_expr **part);

/* The same loop as a fold, whose bits no schedule changes. Its long f32 sums are compensated, in further scalars. */
const weft_expr *weft_in_order(weft_ir *ir, const weft_expr *loop);

/* The stage, but adding in an f64 copy of one f32 array whose elements each get many terms; or NULL. `copies` gets the
 * stages that must run before and after it. The copy has at most `most_elements`. `sharers` is the number of blocks
 * that each add up their own terms first, or 1. */
weft_stage *weft_widen_scatter(const weft_pipeline *p, const weft_stage *stage, double most_elements, int sharers,
                               weft_stage *copies[2]);

#endif
