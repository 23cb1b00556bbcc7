/* Away from the edges, a stencil's pads, clamps and wraps all go one way. Its version for inner tiles leaves them out.
 */
#include "ir/affine.h"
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

/* Narrows [*lo, *hi) to where the fact holds. Returns false unless it is linear in `place`. */
static bool narrow(weft_ir *ir, const weft_expr *fact, const weft_var *place, const weft_expr **lo,
                   const weft_expr **hi)
{
    weft_affine sum = weft_affine_of(fact);
    int64_t factor = 0;
    for (int k = 0; k < sum.count; k++)
        factor += sum.terms[k].atom == place->expr ? sum.terms[k].factor : 0;
    const weft_expr *rest = weft_sub(ir, fact, weft_muli(ir, place->expr, factor)), *zero = weft_int(ir, 0);
    if (weft_uses(rest, place))
        return false;
    if (factor > 0)
        *lo = weft_max(ir, *lo, weft_sub(ir, zero, weft_divi(ir, rest, factor)));
    else if (factor < 0)
        *hi = weft_min(ir, *hi, weft_addi(ir, weft_divi(ir, rest, -factor), 1));
    else
        *hi = weft_select(ir, weft_le(ir, zero, rest), *hi, zero);
    return true;
}

static weft_stage *at_place(weft_lowering *l, const weft_stage *point, const weft_var *place, const weft_expr *value,
                            weft_exprs facts)
{
    weft_stage *copy = weft_copy_stage(l->arena, point);
    value = weft_let_index(l, place->name, place->role, value, place->hi);
    weft_substitute_stage(l->ir, copy, 1, &place, &value);
    WEFT_EACH (fact, facts)
        WEFT_PUSH(l->arena, l->frame->facts, weft_substitute1(l->ir, *fact, place, value));
    return copy;
}

void weft_put_row(weft_lowering *l, const weft_stage *point, weft_exprs guards, const weft_var *place,
                  void (*body)(weft_lowering *, void *stage))
{
    weft_ir *ir = l->ir;
    const weft_expr *lo = weft_int(ir, 0), *hi = place->hi, *bound = weft_addi(ir, place->hi, 1), *step, *is_inner;
    weft_exprs all = weft_inner_facts(l, guards, &is_inner), facts = {0};
    WEFT_EACH (fact, all)
        if (narrow(ir, *fact, place, &lo, &hi))
            WEFT_PUSH(l->arena, facts, *fact);
    lo = weft_let_index(l, "first_inner", WEFT_VAR_LOCAL, weft_min(ir, lo, place->hi), bound);
    const weft_expr *count =
        weft_let_index(l, "inner", WEFT_VAR_LOCAL, weft_max(ir, weft_sub(ir, hi, lo), weft_int(ir, 0)), bound);
    weft_frame *outer = weft_open_for(l, "step", count, 2, &step);
    body(l, at_place(l, point, place, weft_add(ir, lo, step), facts));
    weft_close(l, outer);
    if (!facts.count)
        return;
    weft_open_for(l, "step", weft_sub(ir, place->hi, count), 1, &step);
    step = weft_select(ir, weft_lt(ir, step, lo), step, weft_add(ir, step, count));
    body(l, at_place(l, point, place, step, (weft_exprs){0}));
    weft_close(l, outer);
}
