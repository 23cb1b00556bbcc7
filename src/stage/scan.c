#include "stage/scan.h"

#include "ir/affine.h"

enum { MOST_STEPS_BY_RANGE = 1 << 20, DEEPEST_BOUND = 8 };

static const weft_expr *extreme_within(weft_ir *ir, const weft_expr *e, bool greatest, int depth);

static const weft_expr *extreme_of_atom(weft_ir *ir, const weft_expr *e, bool greatest, int depth)
{
    const weft_expr *found = NULL;
    if (e->var && e->var->lo) {
        found = extreme_within(ir, greatest ? weft_addi(ir, e->var->hi, -1) : e->var->lo, greatest, depth);
    } else if (weft_is_op(e, WEFT_OP_MOD) && e->args[1]->least >= 0 && weft_host_knows(e->args[1])) {
        found = greatest ? e->args[1] : weft_int(ir, 0);
    } else if (weft_is_op(e, WEFT_OP_DIV) && e->args[1]->least >= 0 && weft_host_knows(e->args[1])) {
        found = extreme_within(ir, e->args[0], greatest, depth);
        found = found ? weft_div(ir, found, e->args[1]) : NULL;
    } else if (weft_is_op(e, WEFT_OP_MIN) || weft_is_op(e, WEFT_OP_MAX)) {
        const weft_expr *a = extreme_within(ir, e->args[0], greatest, depth),
                        *b = extreme_within(ir, e->args[1], greatest, depth);
        bool either_bounds = greatest == (e->op == WEFT_OP_MIN);
        found = a && b ? weft_operate2(ir, e->op, a, b) : !either_bounds ? NULL : a ? a : b;
    }
    int64_t end = greatest ? e->most : e->least;
    return found || end > MOST_STEPS_BY_RANGE || end < -MOST_STEPS_BY_RANGE ? found : weft_int(ir, end);
}

static const weft_expr *extreme_within(weft_ir *ir, const weft_expr *e, bool greatest, int depth)
{
    if (weft_host_knows(e))
        return e;
    if (!depth || (e->kind == WEFT_EXPR_OP && !e->exact))
        return NULL;
    weft_affine sum = weft_affine_of(e);
    const weft_expr *total = weft_int(ir, sum.constant);
    for (const struct weft_affine_term *term = sum.terms; term < sum.terms + sum.count; term++) {
        const weft_expr *end = weft_host_knows(term->atom)
                                   ? term->atom
                                   : extreme_of_atom(ir, term->atom, greatest == (term->factor > 0), depth - 1);
        if (!end)
            return NULL;
        total = weft_add(ir, total, weft_muli(ir, end, term->factor));
    }
    return total;
}

const weft_expr *weft_extreme_of(weft_ir *ir, const weft_expr *e, bool greatest)
{
    return extreme_within(ir, e, greatest, DEEPEST_BOUND);
}

/* The indices that one bound uses, and no other part of the loop. */
static weft_exprs moving_indices(weft_ir *ir, const weft_expr *loop, int bound)
{
    weft_exprs moving = {0};
    weft_var_set used = loop->args[bound]->free;
    for (int v = 0; v < used.count; v++) {
        bool moves = used.items[v]->role == WEFT_VAR_INDEX;
        for (int k = 0; k < loop->count; k++)
            moves &= k == bound || !weft_uses(loop->args[k], used.items[v]);
        if (moves)
            WEFT_PUSH(ir->arena, moving, used.items[v]->expr);
    }
    return moving;
}

bool weft_is_prefix(weft_ir *ir, const weft_expr *loop)
{
    return !weft_uses_role(loop, WEFT_VAR_STATE) &&
           (moving_indices(ir, loop, 1).count || (loop->loop->terms && moving_indices(ir, loop, 0).count));
}

weft_prefix weft_as_prefix(weft_ir *ir, const weft_expr *loop)
{
    const weft_loop *l = loop->loop;
    if (moving_indices(ir, loop, 1).count)
        return (weft_prefix){loop, moving_indices(ir, loop, 1)};
    const weft_var *back =
        weft_new_index(ir, l->index->name, WEFT_VAR_INDEX, weft_int(ir, 0), weft_sub(ir, l->hi, l->lo));
    const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, l->width);
    for (int k = 0; k < l->width; k++)
        terms[k] = weft_substitute1(ir, l->terms[k], l->index, weft_sub(ir, weft_addi(ir, l->hi, -1), back->expr));
    const weft_expr *reversed = weft_reduce_over(ir, l, back, terms);
    for (int k = 0; k < l->width; k++)
        ((weft_var *)reversed->loop->state[k])->breaks_ties = false; /* The places now fall. */
    return (weft_prefix){reversed, moving_indices(ir, loop, 0)};
}

/* The dim of an axis without a boundary mode that e is sure to read at the index; or NULL. With `may_shift`, the
 * subscript may be anything plus or minus the index. */
static const weft_expr *dim_walked(const weft_expr *e, const weft_var *index, bool may_shift, int depth)
{
    int64_t step;
    for (int k = 0; e->kind == WEFT_EXPR_READ && k < e->buffer->rank; k++)
        if (!e->buffer->edges[k] && weft_coefficient(e->args[k], index, &step) && (step == 1 || step == -1) &&
            (may_shift || e->args[k] == index->expr))
            return e->buffer->dims[k];
    bool is_lazy = e->op >= WEFT_OP_AND && e->op <= WEFT_OP_SELECT;
    const weft_expr *dim = NULL;
    int certain = e->kind == WEFT_EXPR_READ ? e->buffer->rank : e->kind != WEFT_EXPR_OP ? 0 : is_lazy ? 1 : e->count;
    for (int k = 0; depth && !dim && k < certain; k++)
        dim = dim_walked(e->args[k], index, may_shift, depth - 1);
    return dim;
}

const weft_expr *weft_dim_walked(const weft_expr *e, const weft_var *index)
{
    return dim_walked(e, index, true, DEEPEST_BOUND);
}

const weft_expr *weft_dim_indexed(const weft_expr *e, const weft_var *index)
{
    return dim_walked(e, index, false, DEEPEST_BOUND);
}

const weft_expr *weft_longest_prefix(weft_ir *ir, const weft_loop *loop)
{
    const weft_expr *length = weft_sub(ir, loop->hi, loop->lo), *longest = weft_extreme_of(ir, length, true);
    for (int k = 0; !longest && (length->exact || length == loop->hi) && k < loop->width; k++) {
        const weft_expr *dim = weft_dim_walked(loop->terms ? loop->terms[k] : loop->next[k], loop->index);
        longest = dim ? weft_addi(ir, dim, 1) : NULL; /* The last of these steps reports the error. */
    }
    return longest ? weft_max(ir, longest, weft_int(ir, 0)) : NULL;
}

bool weft_reverse_for_scan(weft_ir *ir, weft_stage *stage, const weft_expr *loop)
{
    weft_prefix prefix = weft_as_prefix(ir, loop);
    const weft_var *axis = prefix.moving.items[0]->var;
    int64_t step;
    if (prefix.moving.count > 1 || weft_axis_of(stage, axis->expr) < 0 || !weft_host_knows(axis->hi) ||
        axis == stage->swept || !weft_coefficient(prefix.loop->loop->hi, axis, &step) || step != -1)
        return false;
    weft_exprs loops = weft_stage_find(ir, stage, WEFT_EXPR_LOOP);
    WEFT_EACH (other, loops) {
        if (weft_is_scan(*other, axis))
            return false;
    }
    weft_replace_results(ir, stage, 1, &loop, weft_results_of(ir, prefix.loop));
    const weft_expr *mirrored = weft_sub(ir, weft_addi(ir, axis->hi, -1), axis->expr);
    weft_substitute_stage(ir, stage, 1, &axis, &mirrored);
    return true;
}
