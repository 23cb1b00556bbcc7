/* What must hold of the stages after every pass. The tests set WEFT_VERIFY to have it checked. */
#include "stage/notation.h"

enum { DEEPEST_SHOWN = 12 };

typedef struct {
    const weft_pipeline *p;
    const char *fault;
    int at;
    weft_expr_map seen;
} verifier;

static void require(verifier *v, bool holds, const char *fault, const weft_expr *e)
{
    if (!holds && !v->fault)
        v->fault = weft_format(v->p->ir->arena, "the stage %s has %s: %s", weft_stage_name(v->p, v->at), fault,
                               e->depth < DEEPEST_SHOWN ? weft_notate(v->p->ir, e) : "a long value");
}

static bool has_right_operands(const weft_expr *e)
{
    const weft_expr *last = e->args[e->count - 1];
    bool is_truth = e->op >= WEFT_OP_LT && e->op <= WEFT_OP_OR;
    if (e->op == WEFT_OP_CAST || e->op == WEFT_OP_BITCAST || e->op >= WEFT_OP_UNIFORM)
        return true;
    for (int k = 0; k < e->count; k++)
        if (e->args[k]->type != (e->op == WEFT_OP_SELECT && !k ? WEFT_I32 : last->type))
            return false;
    return e->type == (is_truth ? WEFT_I32 : last->type) &&
           (e->op == WEFT_OP_SELECT || weft_types[last->type].wide == last->type);
}

static void verify_loop(verifier *v, const weft_expr *e)
{
    const weft_loop *loop = e->loop;
    const weft_expr *result = weft_result(v->p->ir, e, 0);
    require(v, loop->index->lo == loop->lo && loop->index->hi == loop->hi, "an index with other bounds than its loop",
            result);
    for (int k = 0; k < loop->width; k++) {
        weft_type type = loop->state[k]->type;
        require(v, loop->first[k]->type == type && loop->next[k]->type == type, "a state that changes type", result);
        require(v, !loop->terms || loop->terms[k]->type == type, "a term of another type than its state", result);
        require(v, !loop->terms || !weft_uses(loop->next[k], loop->index), "a reducer that uses its index", result);
    }
}

static bool is_written(const verifier *v, const weft_buffer *buffer)
{
    bool found = buffer->space == WEFT_SPACE_TABLE || buffer->place.param != WEFT_IN_WORKSPACE;
    for (int k = 0; k < v->at; k++)
        found |= weft_stage_writes(v->p->stages.items[k], buffer) > 0;
    WEFT_EACH (kept, v->p->stages.items[v->at]->kept)
        found |= weft_stage_writes(*kept, buffer) > 0;
    return found;
}

static void verify_value(verifier *v, const weft_expr *e)
{
    if (weft_map_get(&v->seen, e))
        return;
    weft_map_put(v->p->ir->arena, &v->seen, e, e);
    for (int k = 0; k < e->count; k++)
        verify_value(v, e->args[k]);
    require(v, e->kind <= WEFT_EXPR_RESULT, "a node of the loop IR", e);
    if (e->kind == WEFT_EXPR_OP)
        require(v, has_right_operands(e), "an operand of the wrong type", e);
    if (e->kind == WEFT_EXPR_LOOP)
        verify_loop(v, e);
    if (e->kind != WEFT_EXPR_READ)
        return;
    require(v, is_written(v, e->buffer), "a read of a temporary that no earlier stage writes", e);
    for (int k = 0; k < e->buffer->rank; k++)
        require(v, e->args[k]->type == WEFT_I64, "a subscript that is no i64", e);
}

static void verify_stage(verifier *v, const weft_stage *stage, bool is_settled)
{
    weft_ir *ir = v->p->ir;
    weft_exprs roots = weft_stage_roots(ir->arena, stage);
    WEFT_EACH (root, roots) {
        verify_value(v, *root);
        for (int k = 0; k < (*root)->free.count; k++) {
            const weft_var *var = (*root)->free.items[k];
            require(v, var->role <= WEFT_VAR_SCALAR || weft_axis_of(stage, var->expr) >= 0,
                    "a variable that nothing binds", var->expr);
        }
    }
    WEFT_EACH (store, stage->stores) {
        const weft_expr *place = weft_read(ir, store->buffer, store->subscripts, NULL);
        weft_type type = store->adds ? weft_types[place->type].wide : place->type;
        require(v, store->value->type == type && store->guard->type == WEFT_I32, "a store of the wrong type", place);
        /* A sum in place reads its own element, which a boundary mode cannot move where the store is made. */
        weft_stage others = *stage;
        weft_store bare = *store;
        bare.value = weft_replace(ir, store->value, place, weft_zero(ir, place->type));
        others.stores = (__typeof__(others.stores)){&bare, 1, 1};
        bool is_safe =
            !weft_has_hazard(ir, stage, store) ||
            ((stage->serial_axis || weft_is_one_to_one(stage, store)) && !weft_has_hazard(ir, &others, &bare));
        require(v, !is_settled || is_safe, "a store that another point reads", place);
    }
}

const char *weft_verify_stages(const weft_pipeline *p, bool is_settled)
{
    for (int at = 0; at < p->stages.count; at++) {
        verifier v = {p, NULL, at, {0}};
        WEFT_EACH (kept, p->stages.items[at]->kept)
            verify_stage(&v, *kept, is_settled);
        verify_stage(&v, p->stages.items[at], is_settled);
        if (v.fault)
            return v.fault;
    }
    return NULL;
}
