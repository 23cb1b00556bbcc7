/* Exponentials against a level that is the greater of the scores' maximum and something else, such as an attention
 * sink, or their sum, such as a log-sum-exp. Their sums are taken against the maximum alone, which may then be a
 * running one, and rescaled. */
#include "stage/exponential.h"
#include "stage/product.h"

#include <math.h>

static bool match_level(weft_ir *ir, const weft_loop *sum, const weft_expr *power, const weft_expr *level,
                        weft_level *out)
{
    weft_exponential x;
    for (int k = 0; k < 2 && (level->op == WEFT_OP_MAX || level->op == WEFT_OP_ADD) && !weft_uses(level, sum->index);
         k++) {
        const weft_expr *top = level->args[k];
        if (top->kind != WEFT_EXPR_RESULT)
            continue;
        const weft_expr *lowered = weft_replace(ir, power, level, top);
        if (weft_find_exponential(ir, sum, lowered, &x) && x.power == lowered && x.top == top->args[0]) {
            *out = (weft_level){sum, level, top, power, x};
            return true;
        }
    }
    return false;
}

bool weft_find_level(weft_ir *ir, const weft_loop *sum, const weft_expr *term, weft_level *out)
{
    weft_exprs operations = weft_collect(ir, &term, 1, WEFT_EXPR_OP);
    WEFT_EACH (power, operations) {
        if (((*power)->op != WEFT_OP_EXP && (*power)->op != WEFT_OP_EXP2) || !weft_uses(*power, sum->index))
            continue;
        WEFT_EACH (level, operations) {
            if ((*level)->has_loop && match_level(ir, sum, *power, *level, out))
                return true;
        }
    }
    return false;
}

/* Where every score is -inf, a sum against their maximum is NaN, but one against a higher level is 0. */
const weft_expr *weft_raise_to_level(weft_ir *ir, const weft_level *l, const weft_expr *sum)
{
    const weft_expr *lowest = weft_const(ir, l->top->type, (weft_number){.f = -INFINITY});
    const weft_expr *is_void = weft_and(ir, weft_eq(ir, l->top, lowest), weft_lt(ir, lowest, l->level));
    return weft_select(ir, is_void, weft_zero(ir, sum->type),
                       weft_mul(ir, sum, weft_rescaling(ir, l->top, l->level, l->lowered.rate)));
}

typedef struct {
    weft_ir *ir;
    weft_level level;
} lowering;

static const weft_expr *lower_rule(void *data, const weft_expr *e)
{
    const lowering *s = data;
    weft_ir *ir = s->ir;
    const weft_level *l = &s->level;
    if (e->kind != WEFT_EXPR_RESULT)
        return e->has_loop ? NULL : e;
    const weft_loop *loop = e->args[0]->loop;
    if (!weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) || e->type != l->power->type || loop->lo != l->sum->lo ||
        loop->hi != l->sum->hi)
        return e;
    const weft_expr *term = weft_substitute1(ir, loop->terms[0], loop->index, l->sum->index->expr), *uncast = term;
    while (weft_is_op(uncast, WEFT_OP_CAST) && weft_types[uncast->type].is_float)
        uncast = uncast->args[0];
    if (uncast != l->power)
        return e;
    weft_loop lowered = *loop;
    term = weft_substitute1(ir, weft_replace(ir, term, l->power, l->lowered.power), l->sum->index, loop->index->expr);
    lowered.terms = &term;
    return weft_raise_to_level(ir, l, weft_result(ir, weft_loop_expr(ir, &lowered), 0));
}

weft_rewriter weft_lowering_of_totals(weft_ir *ir, const weft_level *level)
{
    lowering *s = weft_copy(ir->arena, &(lowering){ir, *level}, 1, sizeof *s);
    return (weft_rewriter){.ir = ir, .rule = lower_rule, .data = s};
}
