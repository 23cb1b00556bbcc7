/* Takes a 64-bit sum or product in 32 bits if only its low bits are used, as when it is stored in an i32. */
#include "stage/sums.h"

typedef struct {
    weft_pipeline *p;
    weft_expr_map seen[2]; /* By whether the high bits are needed. */
    weft_expr_map lows;
    weft_rewriter rewriter;
} narrowing;

/* The low bits of its result come from the low bits of its 64-bit operands. */
static bool wraps(const weft_expr *e)
{
    return e->kind == WEFT_EXPR_OP && weft_is_long_integer(e->type) &&
           weft_is_long_integer(e->args[e->count - 1]->type) &&
           (e->op == WEFT_OP_CAST || (e->op >= WEFT_OP_NEG && e->op <= WEFT_OP_MUL) ||
            (e->op >= WEFT_OP_BIT_AND && e->op <= WEFT_OP_BIT_NOT) || e->op == WEFT_OP_SELECT);
}

static bool truncates(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_CAST) && weft_is_long_integer(e->args[0]->type) && e->type != WEFT_BOOL &&
           !weft_types[e->type].is_float && !weft_is_long_integer(e->type);
}

/* Whether the k-th result is a 64-bit sum or product, of whose low bits alone there is a use so far. */
static bool may_narrow(const narrowing *n, const weft_expr *loop, int k)
{
    weft_ir *ir = n->p->ir;
    return loop->loop->terms && weft_pays_to_narrow(loop->loop->terms[k]) &&
           !weft_map_get(&n->seen[true], weft_result(ir, loop, k)) &&
           (weft_reduces_by(ir, loop->loop, k, WEFT_OP_ADD) || weft_reduces_by(ir, loop->loop, k, WEFT_OP_MUL));
}

static void need(narrowing *n, const weft_expr *e, bool high_bits)
{
    if (!e->has_loop || weft_map_get(&n->seen[high_bits], e))
        return;
    weft_map_put(n->p->ir->arena, &n->seen[high_bits], e, e);
    if (e->kind != WEFT_EXPR_RESULT) {
        for (int k = 0; k < e->count; k++)
            need(n, e->args[k], wraps(e) ? high_bits : !truncates(e));
        return;
    }
    const weft_expr *loop = e->args[0];
    for (int k = 0; k < loop->count; k++) {
        int term = k - 2 - 2 * loop->loop->width;
        need(n, loop->args[k], term < 0 || !may_narrow(n, loop, term));
    }
}

static const weft_expr *low_bits(narrowing *n, const weft_expr *e)
{
    weft_ir *ir = n->p->ir;
    weft_type type = weft_types[e->type].is_signed ? WEFT_I32 : WEFT_U32;
    if (!e->has_loop || !wraps(e))
        return weft_convert(ir, type, weft_rewrite(&n->rewriter, e));
    const weft_expr *low = weft_map_get(&n->lows, e), *args[3];
    if (low)
        return low;
    for (int k = 0; k < e->count; k++)
        args[k] = e->op == WEFT_OP_SELECT && !k ? weft_rewrite(&n->rewriter, e->args[k]) : low_bits(n, e->args[k]);
    low = weft_operate(ir, e->op, type, args);
    weft_map_put(ir->arena, &n->lows, e, low);
    return low;
}

static const weft_expr *narrow_loop(narrowing *n, const weft_expr *e)
{
    weft_ir *ir = n->p->ir;
    const weft_loop *loop = e->loop;
    const weft_expr **args = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, e->count);
    for (int k = 0; k < loop->width; k++)
        if (may_narrow(n, e, k))
            loop = weft_with_term(ir, loop, k, loop->next[k]->op, low_bits(n, loop->terms[k]));
    if (loop == e->loop)
        return NULL;
    if (weft_is_recomputed(n->p, e))
        WEFT_PUSH(ir->arena, n->p->recomputed, loop->state[0]->expr);
    const weft_expr *narrow = weft_loop_expr(ir, loop);
    for (int k = 0; k < e->count; k++)
        args[k] = narrow->args[k] == e->args[k] ? weft_rewrite(&n->rewriter, e->args[k]) : narrow->args[k];
    return weft_rebuild(ir, narrow, args);
}

static const weft_expr *narrow_rule(void *data, const weft_expr *e)
{
    narrowing *n = data;
    weft_ir *ir = n->p->ir;
    if (!e->has_loop)
        return e;
    if (e->kind == WEFT_EXPR_RESULT)
        return weft_convert(ir, e->type, weft_result(ir, weft_rewrite(&n->rewriter, e->args[0]), (int)e->value.i));
    if (e->kind == WEFT_EXPR_LOOP)
        return narrow_loop(n, e);
    return truncates(e) && wraps(e->args[0]) ? weft_convert(ir, e->type, low_bits(n, e->args[0])) : NULL;
}

void weft_narrow_sums(weft_pipeline *p)
{
    WEFT_EACH (stage, p->stages) {
        narrowing n = {.p = p, .rewriter = {.ir = p->ir, .rule = narrow_rule, .data = &n}};
        weft_exprs roots = weft_stage_roots(p->ir->arena, *stage);
        WEFT_EACH (root, roots)
            need(&n, *root, true);
        weft_rewrite_stage(*stage, &n.rewriter);
    }
}
