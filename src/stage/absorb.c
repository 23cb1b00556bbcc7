#include "stage/absorb.h"

#include "stage/product.h"

enum { MAX_ABSORBED_READS = 32 };

const weft_expr *weft_absorb_read(weft_absorbing *a, const weft_expr *read)
{
    int from;
    bool may = read->kind == WEFT_EXPR_READ && read->buffer->place.param == WEFT_IN_WORKSPACE;
    const weft_expr *value =
        may && ++a->reads <= MAX_ABSORBED_READS ? weft_stored_value(a->p, a->at, read, &from) : NULL;
    if (!value)
        return NULL;
    const weft_stage *stage = a->p->stages.items[from];
    a->stages[from].is_absorbed = true;
    WEFT_EACH (store, stage->stores) {
        for (int d = 0; store->buffer == read->buffer && d < read->buffer->rank; d++)
            if (weft_axis_of(a->whole, read->args[d]) >= 0 && read->args[d]->var->hi == store->subscripts[d]->var->hi)
                a->stages[from].places[weft_axis_of(stage, store->subscripts[d])] = read->args[d];
    }
    return weft_rewrite(&a->rewriter, value);
}

static const weft_expr *absorb_rule(void *data, const weft_expr *e)
{
    weft_absorbing *a = data;
    const weft_expr *factors[2];
    if (!e->has_memory || (e->loop && a->outer && e->loop->index != a->outer &&
                           weft_find_factors(a->p->ir, e->loop, factors) && weft_types[factors[0]->type].bytes == 2))
        return e;
    return e->type == WEFT_F32 ? weft_absorb_read(a, e) : NULL;
}

void weft_start_absorbing(weft_absorbing *a, weft_pipeline *p, int at, const weft_var *outer)
{
    *a = (weft_absorbing){.p = p,
                          .at = at,
                          .whole = weft_copy_stage(p->ir->arena, p->stages.items[at]),
                          .outer = outer,
                          .stages = WEFT_NEW_ARRAY(p->ir->arena, weft_absorbed, p->stages.count),
                          .rewriter = {p->ir, absorb_rule, a, {0}}};
    weft_rewrite_stage(a->whole, &a->rewriter);
}

static bool is_needed(const weft_absorbing *a, const weft_buffer *buffer)
{
    bool needed = buffer->place.param != WEFT_IN_WORKSPACE;
    for (int k = 0; k < a->p->stages.count && !needed; k++)
        needed = k != a->at && !a->stages[k].is_absorbed && weft_stage_reads(a->p->ir, a->p->stages.items[k], buffer);
    return needed;
}

/* The first point along each axis that the store lacks makes it. */
static bool take_over(weft_absorbing *a, const weft_stage *stage, const weft_expr *const *places, weft_store store)
{
    weft_ir *ir = a->p->ir;
    const weft_expr *values[WEFT_MAX_AXES], *is_first = weft_truth(ir, true);
    for (int k = 0; k < stage->axis_count; k++) {
        values[k] = stage->axes[k] == stage->swept ? stage->swept->expr : places[k];
        if (!values[k] || store.in_sweep || store.adds)
            return false;
    }
    for (int own = 0; own < a->whole->axis_count; own++) {
        const weft_var *axis = a->whole->axes[own];
        int users = 0;
        for (int k = 0; k < stage->axis_count; k++)
            users += values[k] == axis->expr;
        if (users > 1 || (!users && axis->hi->least < 1))
            return false;
        is_first = users ? is_first : weft_and(ir, is_first, weft_eqi(ir, axis->expr, 0));
    }
    weft_stage moved = {.stores = {&store, 1, 1}};
    weft_substitute_stage(ir, &moved, stage->axis_count, stage->axes, values);
    weft_rewrite_stage(&moved, &a->rewriter);
    store.guard = weft_and(ir, is_first, store.guard);
    WEFT_PUSH(ir->arena, a->whole->stores, store);
    return true;
}

bool weft_take_over_stores(weft_absorbing *a)
{
    a->takes_over = true;
    for (int k = a->at - 1; k >= 0; k--) {
        const weft_stage *stage = a->p->stages.items[k];
        WEFT_EACH (store, stage->stores) {
            if (a->stages[k].is_absorbed && is_needed(a, store->buffer) &&
                !take_over(a, stage, a->stages[k].places, *store))
                return false;
        }
    }
    return true;
}

static bool can_wait(const weft_absorbing *a, int at, const weft_buffer *buffer)
{
    if (!is_needed(a, buffer))
        return true;
    for (int k = at + 1; k <= a->at && buffer != a->p->fault_flag; k++)
        if (k == a->at ? weft_stage_writes(a->p->stages.items[k], buffer) > 0
                       : !a->stages[k].is_absorbed && weft_stage_touches(a->p->ir, a->p->stages.items[k], buffer))
            return false;
    return a->takes_over;
}

bool weft_finish_absorbing(const weft_absorbing *a)
{
    bool has_begun = false;
    for (int k = 0; k <= a->at; k++) {
        const weft_stage *stage = a->p->stages.items[k];
        bool is_absorbed = a->stages[k].is_absorbed;
        has_begun |= is_absorbed || k == a->at;
        if (is_absorbed && (stage->fusion || stage->absorber))
            return false;
        WEFT_EACH (store, stage->stores) {
            if ((is_absorbed && !can_wait(a, k, store->buffer)) ||
                (has_begun && weft_stage_reads(a->p->ir, a->whole, store->buffer)))
                return false;
        }
    }
    for (int k = 0; k < a->at; k++)
        if (a->stages[k].is_absorbed)
            a->p->stages.items[k]->absorber = a->at;
    return true;
}
