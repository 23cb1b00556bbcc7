/* Away from the edges, a stencil's pads, clamps and wraps all go one way. Its version for inner tiles leaves them out.
 */
#include "lower/lowering.h"

/* The comparison that decides e's outcome, or NULL. For a wrap it is two of them. */
static const weft_expr *deciding(weft_ir *ir, const weft_expr *e)
{
    if (e->kind != WEFT_EXPR_OP || e->args[0]->type != WEFT_I64 || e->has_memory)
        return NULL;
    if (e->op == WEFT_OP_MOD)
        return weft_within(ir, e->args[0], weft_int(ir, 0), e->args[1]);
    return e->op == WEFT_OP_LT                            ? e
           : e->op == WEFT_OP_MIN || e->op == WEFT_OP_MAX ? weft_lt(ir, e->args[0], e->args[1])
                                                          : NULL;
}

static bool holds_in_middle(const weft_pipeline *p, const weft_expr *condition)
{
    return weft_typical(p, weft_addi(p->ir, weft_convert(p->ir, WEFT_I64, condition), 1)) == 2;
}

weft_exprs weft_inner_conditions(weft_lowering *l, const weft_stage *stage)
{
    weft_exprs operations = weft_stage_find(l->ir, stage, WEFT_EXPR_OP), found = {0};
    WEFT_EACH (e, operations) {
        const weft_expr *condition = deciding(l->ir, *e);
        if (!condition || !weft_uses_role(condition, WEFT_VAR_INDEX))
            continue;
        if (holds_in_middle(l->pipeline, condition))
            weft_conjuncts(l->arena, condition, &found);
        else if ((*e)->op != WEFT_OP_MOD)
            WEFT_PUSH(l->arena, found, weft_not(l->ir, condition));
    }
    return found;
}

typedef struct {
    weft_exprs facts;
    weft_rewriter rewriter;
} assuming;

static const weft_expr *assume_rule(void *data, const weft_expr *e)
{
    assuming *a = data;
    weft_ir *ir = a->rewriter.ir;
    if (!deciding(ir, e))
        return NULL;
    e = weft_rebuild(
        ir, e, (const weft_expr *[]){weft_rewrite(&a->rewriter, e->args[0]), weft_rewrite(&a->rewriter, e->args[1])});
    const weft_expr *holds = deciding(ir, e) ? weft_assume(ir, deciding(ir, e), a->facts) : NULL;
    if (!holds || !weft_is_const(holds) || e->op == WEFT_OP_LT)
        return holds && e->op == WEFT_OP_LT ? holds : e;
    return e->op == WEFT_OP_MOD ? (holds->value.i ? e->args[0] : e) : e->args[holds->value.i == (e->op == WEFT_OP_MAX)];
}

const weft_expr *weft_assume_inner(weft_lowering *l, const weft_expr *e)
{
    assuming a = {l->frame->facts, {.ir = l->ir, .rule = assume_rule, .data = &a}};
    return a.facts.count ? weft_rewrite(&a.rewriter, e) : e;
}
