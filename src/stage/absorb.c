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

typedef enum { NO_LOOP, OTHER_LOOPS, PRODUCT } content;

/* What a value holds, with the f32 temporaries that it reads. */
static content content_of(const weft_absorbing *a, const weft_expr *e, int *visits)
{
    weft_ir *ir = a->p->ir;
    weft_exprs loops = weft_collect(ir, &e, 1, WEFT_EXPR_LOOP);
    content found = loops.count ? OTHER_LOOPS : NO_LOOP;
    WEFT_EACH (loop, loops) {
        const weft_expr *pair[2];
        if (weft_find_factors(ir, (*loop)->loop, pair) &&
            (weft_varies_alone((*loop)->loop, pair[0], pair[1]) || weft_varies_alone((*loop)->loop, pair[1], pair[0])))
            return PRODUCT;
    }
    if (found && a->keeps_statistics)
        return found;
    weft_exprs reads = weft_collect(ir, &e, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        int from;
        bool may = (*read)->type == WEFT_F32 && found < PRODUCT && ++*visits <= MAX_ABSORBED_READS;
        const weft_expr *value = may ? weft_stored_value(a->p, a->at, *read, &from) : NULL;
        content own = value ? content_of(a, value, visits) : NO_LOOP;
        found = WEFT_MAX(found, own);
    }
    return found;
}

/* A statistic that no product feeds, such as a row's norm, keeps its launch. */
static const weft_expr *absorb_rule(void *data, const weft_expr *e)
{
    weft_absorbing *a = data;
    const weft_expr *factors[2];
    if (!e->has_memory || (e->loop && a->outer && e->loop->index != a->outer &&
                           weft_find_factors(a->p->ir, e->loop, factors) && weft_types[factors[0]->type].bytes == 2))
        return e;
    bool is_wanted = e->kind == WEFT_EXPR_READ && e->type == WEFT_F32 && content_of(a, e, &(int){0}) != OTHER_LOOPS;
    return is_wanted ? weft_absorb_read(a, e) : NULL;
}

void weft_start_absorbing(weft_absorbing *a, weft_pipeline *p, int at, const weft_var *outer, bool keeps_statistics)
{
    *a = (weft_absorbing){.p = p,
                          .at = at,
                          .whole = weft_copy_stage(p->ir->arena, p->stages.items[at]),
                          .outer = outer,
                          .keeps_statistics = keeps_statistics,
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

/* Gives a store of faults in the at-th stage a stage of its own, with one point for those that have the same fault. */
static bool check_apart(weft_absorbing *a, int at, weft_store store)
{
    weft_ir *ir = a->p->ir;
    const weft_stage *stage = a->p->stages.items[at];
    weft_stage *checks = WEFT_NEW(ir->arena, weft_stage);
    store.in_sweep = false;
    WEFT_PUSH(ir->arena, checks->stores, store);
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        if (!weft_uses(store.guard, axis) && axis->hi->least > 0)
            continue;
        int64_t sharers = weft_count_sharers(ir, store.guard, axis);
        sharers = WEFT_MAX(sharers, 1);
        const weft_var *own = weft_add_axis(ir, checks, axis->name, weft_ceil_div(ir, axis->hi, sharers));
        weft_substitute_stage(ir, checks, 1, &axis, (const weft_expr *[]){weft_muli(ir, own->expr, sharers)});
    }
    for (int k = 0; k <= a->at; k++)
        if ((k >= at || a->stages[k].is_absorbed) && weft_is_overwritten(a->p, checks, k, k + 1))
            return false;
    checks->why = "checks the subscripts of the fused stages";
    WEFT_PUSH(ir->arena, a->checks, checks);
    return true;
}

void weft_take_over_stores(weft_absorbing *a)
{
    for (int k = a->at - 1; k >= 0; k--) {
        const weft_stage *stage = a->p->stages.items[k];
        a->stages[k].is_checked = a->stages[k].is_absorbed;
        WEFT_EACH (store, stage->stores) {
            if (!a->stages[k].is_absorbed || !is_needed(a, store->buffer))
                continue;
            bool is_fault = store->buffer == a->p->fault_flag;
            if (((is_fault && store->value->has_loop) || !take_over(a, stage, a->stages[k].places, *store)) && is_fault)
                a->stages[k].is_checked &= check_apart(a, k, *store);
        }
    }
}

/* A store that the whole stage makes must be the only one, and no stage between may touch its array. */
static bool can_wait(const weft_absorbing *a, int at, const weft_buffer *buffer)
{
    const weft_pipeline *p = a->p;
    if (buffer == p->fault_flag)
        return a->stages[at].is_checked && !weft_can_be_absorbed(p, p->stages.items[at]);
    if (!weft_stage_writes(a->whole, buffer))
        return buffer->place.param == WEFT_IN_WORKSPACE;
    for (int k = at + 1; k <= a->at; k++)
        if (k == a->at ? weft_stage_writes(p->stages.items[k], buffer) > 0
                       : (!a->stages[k].is_absorbed || a->stages[at].is_sibling) &&
                             weft_stage_touches(p->ir, p->stages.items[k], buffer))
            return false;
    return !weft_can_be_absorbed(p, p->stages.items[at]);
}

/* Whether the whole stage would read what the k-th has written, where the program does not. */
static bool spoils(const weft_absorbing *a, int k, const weft_buffer *buffer)
{
    weft_ir *ir = a->p->ir;
    bool is_read_earlier = k == a->at || a->stages[k].is_absorbed;
    for (int earlier = 0; earlier < k && !is_read_earlier; earlier++)
        is_read_earlier = a->stages[earlier].is_absorbed && weft_stage_reads(ir, a->p->stages.items[earlier], buffer);
    return is_read_earlier && weft_stage_reads(ir, a->whole, buffer);
}

bool weft_can_absorb(const weft_absorbing *a)
{
    for (int k = 0; k <= a->at; k++) {
        const weft_stage *stage = a->p->stages.items[k];
        bool is_absorbed = a->stages[k].is_absorbed;
        if (is_absorbed && stage->fusion == WEFT_FUSE_BACK_TO_BACK && !a->stages[k].is_sibling)
            return false;
        WEFT_EACH (store, stage->stores) {
            if ((is_absorbed && !can_wait(a, k, store->buffer)) || spoils(a, k, store->buffer))
                return false;
        }
    }
    return true;
}

weft_stages weft_list_absorbed(const weft_absorbing *a)
{
    weft_stages list = {0};
    for (int k = 0; k < a->at; k++)
        if (a->stages[k].is_absorbed)
            WEFT_PUSH(a->p->ir->arena, list, a->p->stages.items[k]);
    return list;
}
