/* Makes reductions, and takes their steps. */
#include "stage/stage.h"

#include <math.h>

const char weft_any_fault[] = "any_fault";

const weft_expr **weft_results_of(weft_ir *ir, const weft_expr *loop)
{
    const weft_expr **results = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->loop->width);
    for (int k = 0; k < loop->loop->width; k++)
        results[k] = weft_result(ir, loop, k);
    return results;
}

const weft_expr *weft_plain_reduction(weft_ir *ir, const char *name, weft_op op, const weft_var *index,
                                      const weft_expr *term)
{
    const weft_var *state = weft_new_var(ir, name, term->type, WEFT_VAR_STATE),
                   *other = weft_new_var(ir, "other", term->type, WEFT_VAR_STATE);
    const weft_expr *first = op == WEFT_OP_ADD || !weft_types[term->type].is_float
                                 ? weft_zero(ir, term->type)
                                 : weft_const(ir, term->type, (weft_number){.f = -INFINITY});
    const weft_expr *next = weft_operate2(ir, op, state->expr, other->expr);
    return weft_loop_expr(ir, &(weft_loop){index, index->lo, index->hi, 1, &state, &other, &first, &term, &next});
}

const weft_expr *weft_join_loops(weft_ir *ir, int count, const weft_expr *const *loops)
{
    const weft_loop *like = loops[0]->loop;
    const weft_var *index = weft_index_like(ir, like->index, like->lo, like->hi);
    WEFT_LIST(const weft_var *) state = {0}, other = {0};
    weft_exprs first = {0}, terms = {0}, next = {0};
    for (int at = 0; at < count; at++) {
        const weft_loop *old = loops[at]->loop, *fresh = weft_reduce_over(ir, old, old->index, old->terms)->loop;
        for (int k = 0; k < old->width; k++) {
            WEFT_PUSH(ir->arena, state, fresh->state[k]);
            WEFT_PUSH(ir->arena, other, fresh->other[k]);
            WEFT_PUSH(ir->arena, first, fresh->first[k]);
            WEFT_PUSH(ir->arena, next, fresh->next[k]);
            WEFT_PUSH(ir->arena, terms, weft_substitute1(ir, old->terms[k], old->index, index->expr));
        }
    }
    return weft_loop_expr(ir, &(weft_loop){index, index->lo, index->hi, state.count, state.items, other.items,
                                           first.items, terms.items, next.items});
}

void weft_combine(weft_ir *ir, const weft_loop *loop, const weft_expr *const *state, const weft_expr *const *other,
                  const weft_expr **next)
{
    const weft_var **vars = WEFT_NEW_ARRAY(ir->arena, const weft_var *, 2 * loop->width);
    const weft_expr **values = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 2 * loop->width);
    for (int k = 0; k < loop->width; k++) {
        vars[k] = loop->state[k];
        values[k] = state[k];
        vars[loop->width + k] = loop->other[k];
        values[loop->width + k] = other[k];
    }
    weft_rewriter substitution = weft_substitution(ir, 2 * loop->width, vars, values);
    for (int k = 0; k < loop->width; k++)
        next[k] = weft_rewrite(&substitution, loop->next[k]);
}

const weft_expr *weft_reduce_over(weft_ir *ir, const weft_loop *like, const weft_var *index,
                                  const weft_expr *const *terms)
{
    int width = like->width;
    const weft_var **vars = WEFT_NEW_ARRAY(ir->arena, const weft_var *, 2 * width);
    const weft_expr **exprs = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 3 * width);
    for (int k = 0; k < 2 * width; k++) {
        const weft_var *old = like->state[k % width];
        weft_var *var = weft_new_var(ir, old->name, old->type, WEFT_VAR_STATE);
        var->breaks_ties = old->breaks_ties;
        var->reducer = old->reducer;
        var->rate = old->rate;
        vars[k] = var;
        exprs[k] = vars[k]->expr;
    }
    weft_combine(ir, like, exprs, exprs + width, exprs + 2 * width);
    weft_loop loop = {index, index->lo, index->hi, width, vars, vars + width, like->first, terms, exprs + 2 * width};
    return weft_loop_expr(ir, &loop);
}

static bool is_own_sum(const weft_loop *loop, int k)
{
    const weft_expr *next = loop->next[k];
    return weft_is_op(next, WEFT_OP_ADD) && next->args[0] == loop->state[k]->expr &&
           next->args[1] == loop->other[k]->expr;
}

void weft_accumulate(weft_ir *ir, const weft_loop *loop, const weft_expr *const *state, const weft_expr *const *terms,
                     const weft_expr **next)
{
    terms = weft_copy(ir->arena, terms, (size_t)loop->width, sizeof(weft_expr *));
    weft_loop in_order = *loop;
    const weft_expr **simpler = weft_copy(ir->arena, loop->next, (size_t)loop->width, sizeof(weft_expr *));
    for (int k = 1; k < loop->width; k++)
        for (int each = k - 1; each <= k && loop->state[k]->breaks_ties; each++)
            simpler[each] = weft_replace(ir, simpler[each], weft_lt(ir, loop->other[k]->expr, loop->state[k]->expr),
                                         weft_truth(ir, false));
    in_order.next = simpler;
    weft_combine(ir, &in_order, state, terms, next);
    for (int k = 0; k < loop->width; k++) {
        const weft_expr *term = terms[k];
        if (is_own_sum(loop, k) && weft_types[term->type].is_float && weft_is_op(term, WEFT_OP_MUL))
            next[k] = weft_operate(ir, WEFT_OP_FMA, term->type,
                                   (const weft_expr *[]){term->args[0], term->args[1], state[k]});
    }
}
