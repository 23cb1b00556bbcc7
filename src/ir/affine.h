/* An i64 expression as a constant plus multiples of atoms. The simplifier keeps every i64 sum in this form. */
#ifndef WEFT_IR_AFFINE_H
#define WEFT_IR_AFFINE_H

#include "ir/expr.h"

enum { WEFT_AFFINE_TERMS = 24 };

typedef struct weft_affine {
    int count;
    struct weft_affine_term {
        const weft_expr *atom;
        int64_t factor;
    } terms[WEFT_AFFINE_TERMS]; /* In the order of the atoms' ids. */
    int64_t constant;
    bool full; /* Terms were lost for lack of room. */
} weft_affine;

void weft_affine_add(weft_affine *sum, const weft_expr *e, int64_t factor);
weft_affine weft_affine_of(const weft_expr *e);
const weft_expr *weft_affine_expr(weft_ir *ir, const weft_affine *sum);

/* Each gives NULL if it knows nothing better than the plain operation. */
const weft_expr *weft_affine_combine(weft_ir *ir, const weft_expr *a, int64_t of_a, const weft_expr *b, int64_t of_b);
const weft_expr *weft_affine_divide(weft_ir *ir, weft_op div_or_mod, const weft_expr *e, int64_t positive);
const weft_expr *weft_affine_less(weft_ir *ir, const weft_expr *a, const weft_expr *b);

bool weft_proves_le(weft_ir *ir, const weft_expr *a, const weft_expr *b);

#endif
