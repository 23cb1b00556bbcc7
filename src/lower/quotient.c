/* CUDA's division branches for each quotient, so a thread's quotients cannot overlap. Those that share a divisor are
 * taken from its reciprocal instead, and corrected by their remainder. With a correctly rounded reciprocal that gives
 * the correctly rounded quotient (Brisebarre, Muller and Raina, 2004). */
#include "lower/lowering.h"

extern const char weft_support_quotient[];

enum { LEAST_SHARERS = 8, MOST_QUOTIENTS = 64 };

static const weft_expr *divide_rule(void *data, const weft_expr *e)
{
    weft_lowering *l = data;
    weft_ir *ir = l->ir;
    if (!weft_is_op(e, WEFT_OP_DIV) || e->type != WEFT_F32)
        return NULL;
    weft_exprs rows = weft_digits_of(l, 1, &e->args[1]), all = weft_digits_of(l, WEFT_ARGS(e->args[1], e));
    int64_t divisors, count;
    const weft_expr *row = weft_flat_index(ir, rows, &divisors);
    weft_flat_index(ir, all, &count);
    int registers = WEFT_GPU_REGISTERS / (l->function->threads * WEFT_MAX(l->choice->resident, 1));
    if (count > WEFT_MIN(registers / 3, MOST_QUOTIENTS) || count < LEAST_SHARERS * divisors)
        return NULL;
    const weft_expr *values = weft_fragment(l, "quotient", WEFT_F32, all);
    weft_assign_all(l, values, e->args[0]);
    weft_support(l, weft_support_quotient);
    weft_frame *outer = weft_open_digits(l, rows, false);
    weft_put_call(l, weft_format(l->arena, "weft_divide_all<%d>", (int)(count / divisors)),
                  WEFT_ARGS(weft_address(ir, values->buffer, weft_muli(ir, row, count / divisors)), e->args[1]));
    weft_close(l, outer);
    return values;
}

const weft_expr *weft_share_divisors(weft_lowering *l, const weft_expr *value)
{
    if (l->machine->dialect != WEFT_DIALECT_CUDA)
        return value;
    return weft_rewrite(&(weft_rewriter){.ir = l->ir, .rule = divide_rule, .data = l}, value);
}
