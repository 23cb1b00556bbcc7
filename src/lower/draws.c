/* Tests of random numbers in an epilogue or in a chain's weights, as for dropout. A copy of the generator for each of a
 * thread's accumulators would take more registers than those leave. So a rolled loop makes the tests first, and keeps a
 * bit for each. */
#include "lower/lowering.h"

enum { WORD_BITS = 32 };

static bool tests_a_draw(weft_ir *ir, const weft_expr *e, const weft_expr *digit)
{
    if (e->op < WEFT_OP_LT || e->op > WEFT_OP_NE || e->has_loop || !weft_uses(e, digit->var) ||
        weft_glance(ir, &e, 1, WEFT_EXPR_LOAD).count)
        return false;
    weft_exprs operations = weft_glance(ir, &e, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        if ((*each)->op >= WEFT_OP_UNIFORM)
            return true;
    }
    return false;
}

static const weft_expr *keep_bits(weft_lowering *l, const weft_expr *test, const weft_expr *digit)
{
    weft_ir *ir = l->ir;
    const weft_expr *step, *one = weft_convert(ir, WEFT_U32, weft_int(ir, 1));
    const weft_expr *bits = weft_fragment(l, "drawn", WEFT_U32, weft_without(l, weft_digits_of(l, 1, &test), digit));
    weft_assign_all(l, bits, weft_zero(ir, WEFT_U32));
    weft_frame *outer = weft_open_for(l, "draw", weft_int(ir, weft_digit_count(digit)), 1, &step);
    const weft_expr *bit = weft_convert(ir, WEFT_U32, weft_lower(l, weft_at(ir, test, digit, step)));
    weft_assign_all(
        l, bits,
        weft_operate2(ir, WEFT_OP_BIT_OR, bits, weft_operate2(ir, WEFT_OP_SHL, bit, weft_convert(ir, WEFT_U32, step))));
    weft_close(l, outer);
    const weft_expr *mask = weft_operate2(ir, WEFT_OP_SHL, one, weft_convert(ir, WEFT_U32, digit));
    return weft_operate2(ir, WEFT_OP_NE, weft_operate2(ir, WEFT_OP_BIT_AND, bits, mask), weft_zero(ir, WEFT_U32));
}

void weft_draw_ahead(weft_lowering *l, const weft_expr *digit, int count, const weft_expr **values)
{
    weft_exprs operations = weft_collect(l->ir, values, count, WEFT_EXPR_OP);
    weft_rewriter reading = {.ir = l->ir, .rule = weft_enter_all};
    WEFT_EACH (e, operations) {
        if (digit->var && weft_digit_count(digit) <= WORD_BITS && tests_a_draw(l->ir, *e, digit))
            weft_map_put(l->arena, &reading.done, *e, keep_bits(l, *e, digit));
    }
    for (int k = 0; k < count && reading.done.count; k++)
        values[k] = weft_rewrite(&reading, values[k]);
}
