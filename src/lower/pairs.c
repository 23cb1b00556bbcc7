/* A sum of products of short integers, on x86. One instruction multiplies two pairs of 16-bit numbers and adds the
 * products, so a step of the loop takes two terms, and a packed operand holds both of its values in one i32. */
#include "ir/range.h"
#include "lower/lowering.h"
#include "stage/sums.h"

enum { HALF_BITS = 16 };

static bool is_short(const weft_expr *e)
{
    return e->least >= INT16_MIN && e->most <= INT16_MAX;
}

static bool can_pair(const weft_lowering *l, const weft_loop *loop)
{
    if (l->machine->simd_bytes < WEFT_AVX2_BYTES || !l->vectors.count ||
        !weft_is_plain_reduction(l->ir, loop, WEFT_OP_ADD))
        return false;
    for (int k = 0; k < l->stage->axis_count; k++)
        if (l->choice->tile[k] > 1 && weft_bounds_use(loop, l->stage->axes[k]))
            return false;
    const weft_expr *term = weft_unwidened_term(loop->terms[0]);
    if (term != loop->terms[0] && !weft_narrow_block_steps(l->ir, loop, 0))
        return false;
    return term->type == WEFT_I32 && weft_is_op(term, WEFT_OP_MUL) && !term->has_loop && is_short(term->args[0]) &&
           is_short(term->args[1]) && weft_fits_i32(loop->lo) && loop->hi->most <= WEFT_SIZE_LIMIT;
}

/* The factor at one step in the low half, and at the next, if there is one, in the high half. */
static const weft_expr *pair_at(weft_ir *ir, const weft_loop *loop, const weft_expr *factor, const weft_expr *step)
{
    const weft_expr *next = weft_addi(ir, step, 1), *low = weft_substitute1(ir, factor, loop->index, step);
    const weft_expr *high = weft_select(ir, weft_lt(ir, next, loop->hi),
                                        weft_substitute1(ir, factor, loop->index, next), weft_zero(ir, WEFT_I32));
    low = weft_operate2(ir, WEFT_OP_BIT_AND, low, weft_const(ir, WEFT_I32, (weft_number){.i = UINT16_MAX}));
    high = weft_mul(ir, high, weft_const(ir, WEFT_I32, (weft_number){.i = 1 << HALF_BITS}));
    return weft_operate2(ir, WEFT_OP_BIT_OR, low, high);
}

void weft_pair_steps(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_expr *whole = weft_main_loop(l->pipeline, l->stage), *pairs[2];
    const weft_loop *loop = whole->loop;
    if (!can_pair(l, loop))
        return;
    weft_loop paired = *loop;
    paired.lo = weft_int(ir, 0);
    paired.hi = weft_ceil_div(ir, weft_sub(ir, loop->hi, loop->lo), 2);
    paired.index = weft_new_index(ir, "pair", WEFT_VAR_INDEX, paired.lo, paired.hi);
    const weft_expr *step = weft_add(ir, loop->lo, weft_muli(ir, paired.index->expr, 2));
    const weft_expr *product = weft_unwidened_term(loop->terms[0]);
    for (int k = 0; k < 2; k++)
        pairs[k] = pair_at(ir, loop, product->args[k], step);
    const weft_expr *term =
        weft_invoke_within(ir, "weft_dot_pairs_i32", 2, pairs, 2 * WEFT_MAX(-product->least, product->most));
    term = weft_convert(ir, loop->terms[0]->type, term);
    paired.terms = &term;
    const weft_expr *sum = weft_result(ir, weft_loop_expr(ir, &paired), 0);
    weft_stage *stage = weft_copy_stage(l->arena, l->stage);
    weft_replace_results(ir, stage, 1, &whole, &sum);
    const weft_expr *main = weft_main_loop(l->pipeline, stage);
    if (main && main == sum->args[0]) /* With half the steps, another loop may have become the main one. */
        l->stage = stage;
}
