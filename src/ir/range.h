/* The ranges and the values of integer expressions. */
#ifndef WEFT_IR_RANGE_H
#define WEFT_IR_RANGE_H

#include "ir/expr.h"

/* No dim of an array, and no count of steps that a loop could finish, reaches this. */
#define WEFT_SIZE_LIMIT ((int64_t)1 << 48)

void weft_find_range(weft_expr *e); /* Sets least, most and exact from those of its arguments. */

/* As the language divides: toward minus infinity, and 0 for a zero divisor. */
int64_t weft_floor_quotient(int64_t a, int64_t b);
int64_t weft_floor_remainder(int64_t a, int64_t b);

/* Applies an operation of one or two operands of type `from`. Returns false for those that are left to the device. */
bool weft_fold(weft_op op, weft_type from, weft_type to, weft_number a, weft_number b, weft_number *out);

#endif
