/* The scalar operations, shared by the typed tree and the loop IR. Unless a row says otherwise, the operands and the
 * result have one type, and it is a wide one (see weft_type_info). Integers wrap. */
#ifndef WEFT_BASE_OP_H
#define WEFT_BASE_OP_H

#include <stdbool.h>

/* X(enumerator, name, operand count) */
#define WEFT_OPS(X)                                                                                        \
    X(CAST, "cast", 1)       /* Between any two types, as a store converts. */                             \
    X(BITCAST, "bitcast", 1) /* Between two types of one size, narrow ones too, but not bool. */           \
    X(NEG, "neg", 1)                                                                                       \
    X(ADD, "add", 2)                                                                                       \
    X(SUB, "sub", 2)                                                                                       \
    X(MUL, "mul", 2)                                                                                       \
    X(DIV, "div", 2) /* Integers: toward minus infinity, and 0 for a zero divisor. */                      \
    X(MOD, "mod", 2) /* Has the divisor's sign, for floats too. Integers: 0 for a zero divisor. */         \
    X(SHL, "shl", 2) /* A count that is negative, or the width or more, shifts every bit out. */           \
    X(SHR, "shr", 2) /* Likewise; arithmetic for signed types. */                                          \
    X(BIT_AND, "bit_and", 2)                                                                               \
    X(BIT_OR, "bit_or", 2)                                                                                 \
    X(BIT_XOR, "bit_xor", 2)                                                                               \
    X(BIT_NOT, "bit_not", 1)                                                                               \
    X(POPCOUNT, "popcount", 1)                                                                             \
    X(LT, "lt", 2) /* The four comparisons give an i32, 0 or 1. */                                         \
    X(LE, "le", 2)                                                                                         \
    X(EQ, "eq", 2)                                                                                         \
    X(NE, "ne", 2)                                                                                         \
    X(AND, "and", 2)       /* Operands are i32, 0 or 1. The second is evaluated only if the first is 1. */ \
    X(OR, "or", 2)         /* Likewise, only if the first is 0. */                                         \
    X(SELECT, "select", 3) /* The first operand is an i32, 0 or 1. Only the chosen one is evaluated. */    \
    X(ABS, "abs", 1)                                                                                       \
    X(MIN, "min", 2) /* MIN and MAX propagate NaN; between zeros of both signs they may give either. */    \
    X(MAX, "max", 2)                                                                                       \
    X(POW, "pow", 2) /* Integers: a negative exponent gives 0, unless the base is 1 or -1. */              \
    X(FMA, "fma", 3) /* This row and those down to ROUND take floats only. */                              \
    X(SQRT, "sqrt", 1)                                                                                     \
    X(RSQRT, "rsqrt", 1)                                                                                   \
    X(EXP, "exp", 1)                                                                                       \
    X(EXP2, "exp2", 1)                                                                                     \
    X(EXPM1, "expm1", 1)                                                                                   \
    X(LOG, "log", 1)                                                                                       \
    X(LOG2, "log2", 1)                                                                                     \
    X(LOG10, "log10", 1)                                                                                   \
    X(LOG1P, "log1p", 1)                                                                                   \
    X(SIN, "sin", 1)                                                                                       \
    X(COS, "cos", 1)                                                                                       \
    X(TAN, "tan", 1)                                                                                       \
    X(ASIN, "asin", 1)                                                                                     \
    X(ACOS, "acos", 1)                                                                                     \
    X(ATAN, "atan", 1)                                                                                     \
    X(ATAN2, "atan2", 2)                                                                                   \
    X(SINH, "sinh", 1)                                                                                     \
    X(COSH, "cosh", 1)                                                                                     \
    X(TANH, "tanh", 1)                                                                                     \
    X(CBRT, "cbrt", 1)                                                                                     \
    X(HYPOT, "hypot", 2)                                                                                   \
    X(LGAMMA, "lgamma", 1)                                                                                 \
    X(SIGMOID, "sigmoid", 1) /* Only in the tree: the stages have it written out. */                       \
    X(ERFC, "erfc", 1)                                                                                     \
    X(ERF, "erf", 1)                                                                                       \
    X(FLOOR, "floor", 1)                                                                                   \
    X(CEIL, "ceil", 1)                                                                                     \
    X(TRUNC, "trunc", 1)                                                                                   \
    X(COPYSIGN, "copysign", 2)                                                                             \
    X(ROUND, "round", 1)     /* Halves go to the even neighbour. */                                        \
    X(UNIFORM, "uniform", 3) /* UNIFORM and NORMAL take three u64 and give an f32. */                      \
    X(NORMAL, "normal", 3)

#define WEFT_OP_ENUMERATOR(id, name, arity) WEFT_OP_##id,
typedef enum weft_op { WEFT_OPS(WEFT_OP_ENUMERATOR) WEFT_OP_COUNT } weft_op;
#undef WEFT_OP_ENUMERATOR

typedef struct weft_op_info {
    const char *name;
    int arity;
} weft_op_info;

extern const weft_op_info weft_ops[WEFT_OP_COUNT];

/* It takes tens of instructions. */
static inline bool weft_is_costly_function(weft_op op)
{
    return op == WEFT_OP_POW || (op >= WEFT_OP_EXP && op <= WEFT_OP_ERF) || op >= WEFT_OP_UNIFORM;
}

#endif
