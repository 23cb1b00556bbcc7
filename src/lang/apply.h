/* What each operation computes, for the folding of literals and for the interpreter. */
#ifndef WEFT_LANG_APPLY_H
#define WEFT_LANG_APPLY_H

#include "lang/tree.h"

/* The operation of an OP node, applied to its operands' values. AND, OR and SELECT take all of theirs. */
weft_number weft_apply(const weft_node *node, const weft_number *args);

/* A float operation with a float result, in f64. */
double weft_apply_real(weft_op op, const weft_number *args);

/* Whether an operation on i64 wraps. */
bool weft_apply_overflows(const weft_node *node, const weft_number *args);

#endif
