/* A power with a literal exponent, as products. A GPU's pow takes about 70 instructions and may be off by 16 units in
 * the last place; these forms stay within that, and overflow or underflow only where the power does. */
#include "stage/translate.h"

#include <math.h>

enum { LARGEST_WHOLE_EXPONENT = 14, LARGEST_HALF_EXPONENT = 4 };

static const weft_expr *number_like(weft_ir *ir, const weft_expr *x, double value)
{
    return weft_const(ir, x->type, (weft_number){.f = value});
}

static const weft_expr *multiply_out(weft_ir *ir, const weft_expr *x, int count)
{
    if (count <= 1)
        return count ? x : number_like(ir, x, 1);
    const weft_expr *half = multiply_out(ir, x, count / 2), *square = weft_mul(ir, half, half);
    return count % 2 ? weft_mul(ir, square, x) : square;
}

static const weft_expr *reciprocal_power(weft_ir *ir, const weft_expr *x, int count)
{
    const weft_expr *one = number_like(ir, x, 1);
    if (2 * count - 1 <= LARGEST_WHOLE_EXPONENT + 1) /* Several powers then share their division. */
        return multiply_out(ir, weft_div(ir, one, x), count);
    const weft_expr *half = weft_div(ir, one, multiply_out(ir, x, count / 2));
    return count % 2 ? weft_div(ir, weft_mul(ir, half, half), x) : weft_mul(ir, half, half);
}

/* Unlike a root, such a power takes -0 as 0, and -inf as inf. */
static const weft_expr *half_power(weft_ir *ir, const weft_expr *x, double exponent)
{
    int whole = (int)fabs(exponent);
    x = weft_select(ir, weft_eq(ir, x, number_like(ir, x, -INFINITY)), number_like(ir, x, INFINITY),
                    weft_add(ir, x, number_like(ir, x, 0)));
    const weft_expr *root = weft_operate(ir, exponent > 0 ? WEFT_OP_SQRT : WEFT_OP_RSQRT, x->type, &x);
    if (exponent > 0)
        return weft_mul(ir, root, multiply_out(ir, x, whole));
    return whole <= 1 ? multiply_out(ir, root, 2 * whole + 1) : weft_div(ir, root, multiply_out(ir, x, whole));
}

const weft_expr *weft_literal_power(const weft_pipeline *p, const weft_expr *x, double exponent)
{
    if (exponent == 2 || exponent == 3 || exponent == 4)
        return multiply_out(p->ir, x, (int)exponent);
    if (p->request->machine.dialect == WEFT_DIALECT_C) /* There pow is within 2 units. */
        return NULL;
    if (exponent == rint(exponent) && fabs(exponent) <= LARGEST_WHOLE_EXPONENT)
        return exponent >= 0 ? multiply_out(p->ir, x, (int)exponent) : reciprocal_power(p->ir, x, (int)-exponent);
    return 2 * exponent == rint(2 * exponent) && fabs(exponent) < LARGEST_HALF_EXPONENT ? half_power(p->ir, x, exponent)
                                                                                        : NULL;
}
