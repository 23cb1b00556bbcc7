/* The least or the greatest sum of two operands, on the CPU. Passing on NaN doubles the cost of each step, so a chunk
 * is first searched for what could give one: a NaN, or the infinity that would win. */
#include "lower/lowering.h"

const weft_expr *weft_rule_out_nan(weft_lowering *l, const weft_loop *loop, weft_operands operands)
{
    weft_ir *ir = l->ir;
    weft_op op = loop->next[0]->op;
    if (!weft_is_plain_min_or_max(ir, loop) || !l->vectors.count || operands.count != 2 ||
        loop->terms[0] != weft_add(ir, operands.items[0].value, operands.items[1].value))
        return weft_truth(ir, false);
    const weft_expr *lane = l->vectors.items[0], *step;
    weft_state extreme = weft_new_state(l, loop, (weft_exprs){&lane, 1, 1}, loop->first);
    int64_t lanes = weft_digit_count(lane);
    WEFT_EACH (operand, operands) {
        weft_frame *outer = weft_open_for(l, "step", weft_int(ir, operand->buffer->count / lanes), 0, &step);
        const weft_expr *value = weft_load(ir, operand->buffer, weft_add(ir, weft_muli(ir, step, lanes), lane));
        weft_assign_all(l, extreme[0], weft_operate2(ir, op, extreme[0], value));
        weft_close(l, outer);
    }
    const weft_expr *is_clear = weft_keep(l, "is_clear", weft_truth(ir, true));
    const weft_expr *worst = weft_operate(ir, WEFT_OP_NEG, extreme[0]->type, loop->first);
    weft_frame *outer = weft_open_digits(l, (weft_exprs){&lane, 1, 1}, false);
    weft_assign(
        l, is_clear,
        weft_and(ir, is_clear, op == WEFT_OP_MIN ? weft_lt(ir, worst, extreme[0]) : weft_lt(ir, extreme[0], worst)));
    weft_close(l, outer);
    return is_clear;
}

const weft_loop *weft_as_comparison(weft_lowering *l, const weft_loop *loop)
{
    weft_ir *ir = l->ir;
    const weft_expr *ours = loop->state[0]->expr, *theirs = loop->other[0]->expr, *sum = loop->terms[0];
    const weft_expr *wins = loop->next[0]->op == WEFT_OP_MIN ? weft_lt(ir, theirs, ours) : weft_lt(ir, ours, theirs);
    const weft_expr *next = weft_select(ir, wins, theirs, ours), *one = weft_convert(ir, sum->type, weft_int(ir, 1));
    if (l->machine->compares_on_adders) /* The multipliers then take the sum. */
        sum = weft_operate(ir, WEFT_OP_FMA, sum->type, (const weft_expr *[]){sum->args[0], one, sum->args[1]});
    weft_loop *compared = weft_copy(l->arena, loop, 1, sizeof *loop);
    compared->next = weft_copy(l->arena, &next, 1, sizeof next);
    compared->terms = weft_copy(l->arena, &sum, 1, sizeof sum);
    return compared;
}
