/* Indices and their ranges; reductions, rankings and folds. A declared reducer is read as a fold. */
#include "grad/reader.h"

/* The axes on which an index stands alone. */
typedef struct index_uses {
    const variable *axes[2]; /* The first without a boundary mode, and the first with one. */
    int guards;              /* Around its declaration. */
} index_uses;

variable *weft_grad_read_index(reading *r, const scope *locals, const term *t)
{
    const formula *lo = t->count ? weft_grad_read_integer(r, locals, t->parts[0]) : NULL;
    const formula *hi = t->count ? weft_grad_read_integer(r, locals, t->parts[1]) : NULL;
    variable *index = weft_grad_variable(r->d, t->name, lo, hi);
    index_uses uses = {.guards = r->guards};
    weft_grad_remember(r->d, &r->uses, index, weft_copy(r->d->arena, &uses, 1, sizeof uses));
    return index;
}

variable *weft_grad_statement_index(reading *r, const term *t)
{
    bool in_target = r->in_target;
    r->in_target = false;
    variable *index = weft_grad_read_index(r, NULL, t);
    r->in_target = in_target;
    WEFT_EACH (known, r->indices) {
        if (strcmp((*known)->name, t->name) != 0)
            continue;
        (*known)->lo = index->lo ? index->lo : (*known)->lo;
        (*known)->hi = index->hi ? index->hi : (*known)->hi;
        return *known;
    }
    WEFT_PUSH(r->d->arena, r->indices, index);
    return index;
}

void weft_grad_note_use(reading *r, variable *index, const array *of, int axis)
{
    index_uses *uses = (index_uses *)weft_grad_recall(&r->uses, index);
    bool has_mode = of->edges[axis];
    if (uses && !uses->axes[has_mode])
        uses->axes[has_mode] = of->axes[axis];
    if (uses && !has_mode && !index->hull && uses->guards == r->guards)
        index->hull = of->axes[axis];
}

void weft_grad_close_index(reading *r, variable *index)
{
    const index_uses *uses = weft_grad_recall(&r->uses, index);
    const variable *axis = index->lo ? index : uses->axes[!uses->axes[0]];
    if (!axis)
        REFUSE(r->d, "for the gradient, state the range of '%s'", index->name);
    index->lo = axis->lo;
    index->hi = axis->hi;
}

static void flatten(deriver *d, datum value, formulas *scalars)
{
    if (!value.count)
        WEFT_PUSH(d->arena, *scalars, value.scalar);
    for (int k = 0; k < value.count; k++)
        flatten(d, value.parts[k], scalars);
}

static datum unflatten(deriver *d, datum shape, const formula ***scalars)
{
    if (!shape.count)
        return scalar_datum(*(*scalars)++);
    datum *parts = WEFT_NEW_ARRAY(d->arena, datum, shape.count);
    for (int k = 0; k < shape.count; k++)
        parts[k] = unflatten(d, shape.parts[k], scalars);
    return (datum){.count = shape.count, .parts = parts};
}

typedef struct folding {
    const term *written;
    const definition *reducer;
    const scope *inside;
    variables indices;
    datum shape, terms;
    bool is_float[WEFT_MAX_TUPLE];
} folding;

static formulas read_step(reading *r, const folding *f, formulas states)
{
    const term *t = f->written;
    datum state = unflatten(r->d, f->shape, &states.items);
    datum next = f->reducer ? weft_grad_expand(r, f->reducer, (datum[]){state, f->terms})
                            : weft_grad_read_term(r, weft_grad_bind_pattern(r, f->inside, t->state, state), t->body);
    formulas scalars = {0};
    flatten(r->d, next, &scalars);
    WEFT_EACH (index, f->indices)
        weft_grad_close_index(r, *index);
    return scalars;
}

/* One fold for each index, the inner ones starting from the outer's states. */
static formulas nest_folds(reading *r, folding *f, int level, formulas first)
{
    deriver *d = r->d;
    const term *pattern = f->written->state;
    for (bool grows = true;;) {
        variables bound = {0};
        formulas states = {0}, values = first;
        WEFT_PUSH(d->arena, bound, f->indices.items[level]);
        for (int k = 0; k < first.count; k++) {
            const term *named = pattern && pattern->count == first.count ? pattern->parts[k] : pattern;
            f->is_float[k] |= first.items[k]->is_float;
            WEFT_PUSH(d->arena, bound,
                      weft_grad_scalar(d, named && named->kind == TERM_NAME ? named->name : "state", f->is_float[k]));
            WEFT_PUSH(d->arena, states, bound.items[1 + k]->node);
        }
        formulas next = level + 1 < f->indices.count ? nest_folds(r, f, level + 1, states) : read_step(r, f, states);
        values.capacity = values.count;
        grows = false;
        for (int k = 0; k < first.count; k++) {
            grows |= next.items[k]->is_float && !states.items[k]->is_float;
            f->is_float[k] |= next.items[k]->is_float;
            WEFT_PUSH(d->arena, values, next.items[k]);
        }
        if (grows)
            continue;
        const formula *loop = weft_grad_fold(d, bound, pattern && f->written->parts[level]->is_reversed, values.items);
        for (int k = 0; k < first.count; k++)
            states.items[k] = weft_grad_part(d, loop, k);
        return states;
    }
}

static datum read_ranking(reading *r, const scope *locals, const term *t, variable *index, const formula *value)
{
    const formula *args[] = {index->lo, index->hi, value, weft_grad_read_integer(r, locals, t->rank)};
    const formula *loop =
        weft_grad_make(r->d, (formula){FORMULA_LOOP, t->name, .position = 1, .is_float = value->is_float,
                                       .bound = {&index, 1, 1}, .count = 4, .args = args});
    datum parts[] = {scalar_datum(weft_grad_part(r->d, loop, 0)), scalar_datum(weft_grad_part(r->d, loop, 1))};
    return (datum){.count = 2, .parts = weft_copy(r->d->arena, parts, 2, sizeof *parts)};
}

datum weft_grad_read_loop(reading *r, const scope *locals, const term *t)
{
    deriver *d = r->d;
    const definition *declared = weft_grad_find(r->file, t->name, &(const weft_declared_kernel *){0});
    folding f = {t, !t->state && !t->rank && declared && declared->kind == DEFINITION_REDUCER ? declared : NULL,
                 .inside = locals};
    for (int k = 0; k < t->count; k++) {
        variable *index = weft_grad_read_index(r, f.inside, t->parts[k]);
        WEFT_PUSH(d->arena, f.indices, index);
        f.inside = declare(r, f.inside, index->name, scalar_datum(index->node));
    }
    f.terms = t->state ? f.terms : weft_grad_read_term(r, f.inside, t->body);
    formulas scalars = {0};
    if (t->state || f.reducer) {
        d->is_restructured |= !t->state;
        f.shape = t->state ? weft_grad_read_term(r, locals, t->first) : weft_grad_expand(r, f.reducer, NULL);
        flatten(d, f.shape, &scalars);
        return unflatten(d, f.shape, &(const formula **){nest_folds(r, &f, 0, scalars).items});
    }
    WEFT_EACH (index, f.indices)
        weft_grad_close_index(r, *index);
    if (t->rank)
        return read_ranking(r, locals, t, *f.indices.items, f.terms.scalar);
    flatten(d, f.terms, &scalars);
    WEFT_EACH (each, scalars)
        *each = weft_grad_reduce(d, t->name, f.indices, *each);
    return unflatten(d, f.terms, &scalars.items);
}
