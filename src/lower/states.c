/* A scan that stands in the terms of reductions (see stage/consume.c). Each member of the team takes all the steps of
 * the scan, for neighbouring states of its own. */
#include "lower/lowering.h"

const weft_expr *weft_place_states(weft_lowering *l)
{
    int64_t members = weft_digit_count(l->pace.member),
            own = (l->stage->state_index->hi->value.i + members - 1) / members;
    const weft_expr *digit = weft_new_digit(l, "state", own);
    if (digit->var && !l->is_cpu)
        WEFT_PUSH(l->arena, l->vectors, digit);
    return weft_add(l->ir, weft_muli(l->ir, l->pace.member, own), digit);
}

static weft_state reduce(weft_lowering *l, const weft_loop *loop, const weft_expr *place)
{
    weft_ir *ir = l->ir;
    const weft_expr **next = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    for (int k = 0; k < loop->width; k++)
        next[k] = weft_lower(l, weft_substitute1(ir, loop->terms[k], loop->index, place));
    weft_exprs own = weft_digits_of(l, 1, &place), rest = weft_digits_of(l, loop->width, next);
    WEFT_EACH (digit, own)
        rest = weft_without(l, rest, *digit);
    weft_state state = weft_new_state(l, loop, rest, loop->first);
    weft_accumulate(ir, loop, state, next, next);
    weft_frame *outer = weft_open_digits(l, own, false);
    weft_open_digits(l, rest, weft_step_is_flat(loop));
    weft_set_state(l, loop, state, next, weft_lt(ir, place, loop->hi));
    weft_close(l, outer);
    if (l->pace.member->var)
        weft_join_team(l, loop, state);
    return state;
}

void weft_reduce_states(weft_lowering *l, weft_stage *placed, const weft_expr *place)
{
    weft_exprs loops = weft_stage_find(l->ir, placed, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops)
        weft_replace_results(l->ir, placed, 1, loop, reduce(l, (*loop)->loop, place));
}
