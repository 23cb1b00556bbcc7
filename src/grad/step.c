/* The making of arrays and steps, and what they read. */
#include "grad/deriver.h"

enum { HAZARDS_KNOWN = 4 };

array *weft_grad_array(deriver *d, const char *name, variables axes, bool is_float)
{
    if (axes.count > WEFT_MAX_RANK)
        REFUSE(d, "the gradient would need an array of more than %d axes", WEFT_MAX_RANK);
    array *made = WEFT_NEW(d->arena, array);
    *made = (array){name, d->array_count++, axes.count, .is_float = is_float};
    for (int axis = 0; axis < axes.count; axis++)
        made->axes[axis] = axes.items[axis];
    return made;
}

array *weft_grad_like(deriver *d, const char *name, array *model)
{
    array *made = weft_grad_array(d, name, axes_of(model), model->is_float);
    WEFT_EACH (axis, axes_of(made))
        *axis = weft_grad_variable(d, (*axis)->name, (*axis)->lo, (*axis)->hi);
    return made;
}

void weft_grad_emit(deriver *d, step s)
{
    weft_grad_spend(d, 32);
    s.loc = s.loc.source ? s.loc : d->loc;
    WEFT_PUSH(d->arena, *d->block, s);
}

void weft_grad_write(deriver *d, step_kind kind, array *a, const formula *value)
{
    step s = {kind, .target = a, .indices = axes_of(a), .value = value};
    for (int axis = 0; axis < a->rank; axis++)
        s.at[axis] = a->axes[axis]->node;
    weft_grad_emit(d, s);
}

void weft_grad_define(deriver *d, array *a, const formula *value)
{
    *(a->is_mutable ? &a->initial : &a->value) = value;
    a->type = a->type || a->is_mutable ? a->type : weft_grad_type(value);
    weft_grad_write(d, STEP_LET, a, value);
}

variables weft_grad_indices_in(deriver *d, const formula *e)
{
    variables indices = {0};
    WEFT_EACH (v, e->free)
        if (!(*v)->is_counter)
            WEFT_PUSH(d->arena, indices, *v);
    return indices;
}

const formula *weft_grad_store(deriver *d, const char *name, const formula *value)
{
    variables indices = weft_grad_indices_in(d, value), axes = {0};
    WEFT_EACH (index, indices) {
        variable *axis = (*index)->lo ? weft_grad_hull(d, *index) : NULL;
        if (!axis || axes.count == WEFT_MAX_RANK)
            return NULL;
        WEFT_PUSH(d->arena, axes, axis);
    }
    array *made = weft_grad_array(d, name, axes, value->is_float);
    made->is_helper = true;
    made->activity = weft_grad_activity(d, value);
    weft_grad_define(d, made, weft_grad_rename(d, value, indices, axes));
    return weft_grad_element(d, made, indices);
}

const formula *weft_grad_store_once(deriver *d, const char *name, const formula *value)
{
    weft_grad_spend(d, d->block->count / 16);
    WEFT_EACH (s, *d->block) {
        const formula *known = s->kind == STEP_LET ? weft_grad_match(d, s->target, s->target->value, value) : NULL;
        if (known)
            return known;
    }
    return name ? weft_grad_store(d, name, value) : NULL;
}

static void find_pad_reads(deriver *d, const array *a, memo *seen, arrays *found)
{
    for (int axis = 0; axis < a->rank; axis++)
        weft_grad_find_reads(d, a->pads[axis], seen, found);
}

void weft_grad_find_reads(deriver *d, const formula *e, memo *seen, arrays *found)
{
    if (!e || !e->has_data || weft_grad_recall(seen, e))
        return;
    weft_grad_remember(d, seen, e, e);
    if (e->array && !weft_grad_recall(seen, e->array)) {
        weft_grad_remember(d, seen, e->array, e);
        WEFT_PUSH(d->arena, *found, e->array);
        find_pad_reads(d, e->array, seen, found);
    }
    for (int k = 0; k < e->count; k++)
        weft_grad_find_reads(d, e->args[k], seen, found);
}

void weft_grad_find_step_reads(deriver *d, const step *s, memo *seen, arrays *found)
{
    weft_grad_find_reads(d, s->value, seen, found);
    if (s->kind == STEP_FOR) {
        weft_grad_find_reads(d, s->lo, seen, found);
        weft_grad_find_reads(d, s->hi, seen, found);
    }
    if (s->kind == STEP_LET)
        find_pad_reads(d, s->target, seen, found);
    for (int axis = 0; s->target && axis < s->target->rank; axis++)
        weft_grad_find_reads(d, s->at[axis], seen, found);
    WEFT_EACH (index, s->indices) {
        weft_grad_find_reads(d, (*index)->lo, seen, found);
        weft_grad_find_reads(d, (*index)->hi, seen, found);
    }
    WEFT_EACH (inner, s->body)
        weft_grad_find_step_reads(d, inner, seen, found);
    WEFT_EACH (inner, s->otherwise)
        weft_grad_find_step_reads(d, inner, seen, found);
}

/* It is finite, with a finite derivative, for all ordinary arguments. */
static bool is_tame(const formula *e)
{
    static const char *const names[] = {"+",   "-",   "*",   "?",    "abs", "min",     "max",  "clamp",
                                        "fma", "sin", "cos", "tanh", "erf", "sigmoid", "atan", "erfc"};
    bool tame = !e->is_float || is_fixed(e) || (is_op(e, "/", 2) && is_fixed(e->args[1]));
    for (int k = 0; !tame && k < WEFT_COUNT(names); k++)
        tame = !strcmp(e->name, names[k]);
    return tame;
}

static int find_hazards(deriver *d, const formula *e, memo *seen)
{
    if (weft_grad_recall(seen, e))
        return 0;
    weft_grad_remember(d, seen, e, e);
    int found = e->kind == FORMULA_OP && !is_tame(e) ? MAY_BE_NAN : 0;
    array *a = e->array;
    if (a && a->value && !a->is_whole && !a->hazards)
        a->hazards = weft_grad_hazards(d, a->value) | HAZARDS_KNOWN;
    found |= a ? a->hazards & ~HAZARDS_KNOWN : e->function ? find_hazards(d, e->function->body, seen) : 0;
    for (int k = 0; k < e->count; k++) {
        found |= find_hazards(d, e->args[k], seen);
        if (a && !a->edges[k] && !a->added[k] && !weft_grad_is_inside(d, e->args[k], a->axes[k]))
            found |= MAY_FAULT;
    }
    return found;
}

int weft_grad_hazards(deriver *d, const formula *e)
{
    return find_hazards(d, e, &(memo){0});
}
