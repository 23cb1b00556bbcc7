/* Rewriting, substitution and matching. */
#include "grad/deriver.h"

variable *weft_grad_rebind(rewriter *r, variable *v)
{
    const formula *known = weft_grad_recall(&r->done, v->node);
    if (known && known->variable && known != v->node)
        return known->variable;
    const formula *lo = weft_grad_rewrite(r, v->lo), *hi = weft_grad_rewrite(r, v->hi);
    if (lo == v->lo && hi == v->hi)
        return v;
    variable *fresh = weft_grad_variable(r->d, v->name, offset(r->d, lo, 0), offset(r->d, hi, 0));
    fresh->hull = v->hull;
    replace(r, v, fresh->node);
    return fresh;
}

const formula *weft_grad_rewrite_args(rewriter *r, const formula *e)
{
    deriver *d = r->d;
    formula made = *e;
    const formula **args = WEFT_NEW_ARRAY(d->arena, const formula *, e->count);
    int k = 0;
    if (e->kind == FORMULA_LOOP) {
        made.bound.items = weft_copy(d->arena, e->bound.items, (size_t)e->bound.count, sizeof *e->bound.items);
        WEFT_EACH (index, indices_of(&made)) {
            *index = weft_grad_rebind(r, *index);
            args[k++] = (*index)->lo;
            args[k++] = (*index)->hi;
        }
    }
    for (; k < e->count; k++) {
        args[k] = weft_grad_rewrite(r, e->args[k]);
        if (e->kind == FORMULA_READ && args[k] != e->args[k])
            args[k] = offset(d, args[k], 0);
    }
    made.args = args;
    return e->kind == FORMULA_OP ? weft_grad_op(d, e->name, e->count, args) : weft_grad_make(d, made);
}

static bool is_affected(const rewriter *r, const formula *e)
{
    WEFT_EACH (v, e->free)
        if (weft_grad_recall(&r->done, (*v)->node))
            return true;
    return false;
}

const formula *weft_grad_rewrite(rewriter *r, const formula *e)
{
    const formula *result = weft_grad_recall(&r->done, e);
    if (result)
        return result;
    if (e->kind <= FORMULA_VARIABLE || (!r->rule && !is_affected(r, e)))
        return e;
    result = r->rule ? r->rule(r, e) : NULL;
    result = result && (result != e || !is_affected(r, e)) ? result : weft_grad_rewrite_args(r, e);
    weft_grad_remember(r->d, &r->done, e, result);
    return result;
}

void weft_grad_rewrite_step(rewriter *r, step *s)
{
    const formula **roots[WEFT_MAX_RANK + 3] = {&s->value, &s->lo, &s->hi};
    for (int axis = 0; axis < WEFT_MAX_RANK; axis++)
        roots[3 + axis] = &s->at[axis];
    for (int k = 0; k < WEFT_COUNT(roots); k++)
        *roots[k] = *roots[k] ? weft_grad_rewrite(r, *roots[k]) : NULL;
    WEFT_EACH (inner, s->body)
        weft_grad_rewrite_step(r, inner);
    WEFT_EACH (inner, s->otherwise)
        weft_grad_rewrite_step(r, inner);
}

const formula *weft_grad_substitute(deriver *d, const formula *e, variables old, const formula *const *fresh)
{
    rewriter r = {.d = d};
    for (int k = 0; k < old.count; k++)
        replace(&r, old.items[k], fresh[k]);
    return weft_grad_rewrite(&r, e);
}

const formula *weft_grad_rename(deriver *d, const formula *e, variables old, variables fresh)
{
    formulas nodes = {0};
    WEFT_EACH (v, fresh)
        WEFT_PUSH(d->arena, nodes, (*v)->node);
    return weft_grad_substitute(d, e, old, nodes.items);
}

const formula *weft_grad_inline(deriver *d, const formula *e)
{
    if (e->kind == FORMULA_CALL)
        return weft_grad_substitute(d, e->function->body, e->function->params, e->args);
    if (e->kind != FORMULA_READ || !e->array->value)
        return NULL;
    for (int axis = 0; axis < e->count; axis++)
        if ((e->array->edges[axis] || e->array->added[axis]) &&
            !weft_grad_is_inside(d, e->args[axis], e->array->axes[axis]))
            return NULL;
    return weft_grad_substitute(d, e->array->value, axes_of(e->array), e->args);
}

typedef struct matching {
    deriver *d;
    array *array;
    memo pairs;
    variables bound; /* By the loops of the formula that is matched. */
} matching;

static bool matches(matching *m, const formula *pattern, const formula *e)
{
    const formula *known = weft_grad_recall(&m->pairs, pattern);
    if (known)
        return known == e;
    if (pattern->variable && lists(axes_of(m->array), pattern->variable)) {
        if (e->is_float || uses_any(e, m->bound))
            return false;
    } else {
        if (pattern->kind != e->kind || pattern->count != e->count || pattern->position != e->position ||
            pattern->is_reversed != e->is_reversed || pattern->variable != e->variable || pattern->array != e->array ||
            pattern->function != e->function || strcmp(pattern->name, e->name) != 0)
            return false;
        for (int k = 0; k < e->bound.count; k++) {
            weft_grad_remember(m->d, &m->pairs, pattern->bound.items[k]->node, e->bound.items[k]->node);
            WEFT_PUSH(m->d->arena, m->bound, e->bound.items[k]);
        }
        for (int k = 0; k < e->count; k++)
            if (!matches(m, pattern->args[k], e->args[k]))
                return false;
    }
    weft_grad_remember(m->d, &m->pairs, pattern, e);
    return true;
}

const formula *weft_grad_match(deriver *d, array *a, const formula *pattern, const formula *e)
{
    matching m = {.d = d, .array = a};
    if (!pattern || pattern->kind != e->kind || !matches(&m, pattern, e))
        return NULL;
    const formula *at[WEFT_MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++) {
        at[axis] = weft_grad_recall(&m.pairs, a->axes[axis]->node);
        const variable *hull = at[axis] && at[axis]->variable ? at[axis]->variable->hull : NULL;
        if (!at[axis] ||
            !((hull && have_one_range(d, hull, a->axes[axis])) || weft_grad_is_inside(d, at[axis], a->axes[axis])))
            return NULL;
    }
    return weft_grad_read(d, a, at);
}
