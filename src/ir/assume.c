/* Simplification under facts that hold in one place only, such as a branch. */
#include "ir/affine.h"

static const weft_expr *slack(weft_ir *ir, const weft_expr *less, const weft_expr *more)
{
    bool modest = less->least > INT64_MIN / 8 && less->most < INT64_MAX / 8 && more->least > INT64_MIN / 8 &&
                  more->most < INT64_MAX / 8;
    return modest ? weft_addi(ir, weft_sub(ir, more, less), -1) : NULL;
}

const weft_expr *weft_slack(weft_ir *ir, const weft_expr *condition)
{
    bool compares = weft_is_op(condition, WEFT_OP_LT) && condition->args[0]->type == WEFT_I64;
    return compares ? slack(ir, condition->args[0], condition->args[1]) : NULL;
}

void weft_conjuncts(weft_arena *arena, const weft_expr *condition, weft_exprs *list)
{
    if (weft_is_op(condition, WEFT_OP_AND)) {
        weft_conjuncts(arena, condition->args[0], list);
        weft_conjuncts(arena, condition->args[1], list);
    } else if (!weft_is_int(condition, 1)) {
        WEFT_PUSH(arena, *list, condition);
    }
}

typedef struct {
    weft_ir *ir;
    weft_exprs facts;
} assumption;

/* The multiple of the fact that has as much of its first term as e has, if there is one. */
static const weft_expr *scaled_to(weft_ir *ir, const weft_expr *fact, const weft_expr *e)
{
    weft_affine own = weft_affine_of(fact), other = weft_affine_of(e);
    for (int k = 0; k < other.count && own.count; k++) {
        int64_t times = other.terms[k].atom == own.terms[0].atom ? other.terms[k].factor / own.terms[0].factor : 0;
        const weft_expr *scaled = times > 1 ? weft_muli(ir, fact, times) : NULL;
        if (scaled && scaled->least > INT64_MIN / 8 && scaled->most < INT64_MAX / 8) /* It has not wrapped. */
            return scaled;
    }
    return fact;
}

static bool follows(const assumption *a, const weft_expr *not_negative)
{
    WEFT_EACH (fact, a->facts) {
        if (not_negative && (weft_proves_le(a->ir, *fact, not_negative) ||
                             weft_proves_le(a->ir, scaled_to(a->ir, *fact, not_negative), not_negative)))
            return true;
    }
    return false;
}

static const weft_expr *assume_rule(void *data, const weft_expr *e)
{
    const assumption *a = data;
    if (!weft_slack(a->ir, e))
        return e->type == WEFT_I32 && e->kind == WEFT_EXPR_OP ? NULL : e;
    if (follows(a, weft_slack(a->ir, e)))
        return weft_truth(a->ir, true);
    return follows(a, slack(a->ir, e->args[1], weft_addi(a->ir, e->args[0], 1))) ? weft_truth(a->ir, false) : e;
}

const weft_expr *weft_assume(weft_ir *ir, const weft_expr *truth, weft_exprs facts)
{
    assumption a = {ir, facts};
    if (!facts.count || weft_is_const(truth))
        return truth;
    weft_rewrite_log *log = weft_pause_log(ir);
    const weft_expr *result = weft_rewrite(&(weft_rewriter){.ir = ir, .rule = assume_rule, .data = &a}, truth);
    if (log) {
        const weft_expr *const *kept = weft_copy(ir->arena, facts.items, (size_t)facts.count, sizeof(weft_expr *));
        weft_resume_log(ir, log, (weft_logged_rewrite){WEFT_OP_COUNT, {truth}, result, facts.count, kept});
    }
    return result;
}
