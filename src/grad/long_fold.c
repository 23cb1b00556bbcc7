/* A fold whose length no size bounds has no array to store its states in. It becomes a `for` loop, with checkpoints. */
#include "grad/deriver.h"

static array *make_like(deriver *d, const char *name, array *model, bool is_float)
{
    array *made = weft_grad_like(d, name, model);
    made->is_float = is_float;
    made->activity = is_float ? ACTIVE : PASSIVE;
    return made;
}

static void define_as(deriver *d, array *a, array *model, const formula *value)
{
    value = weft_grad_rename(d, weft_grad_hoist(d, a->name, value), axes_of(model), axes_of(a));
    weft_grad_define(d, a, a->is_float ? weft_grad_as_float(d, value) : value);
}

/* Every point takes as many trips as the longest, and keeps its states once its own range has ended. */
const formula **weft_grad_fold_as_loop(deriver *d, const char *name, const formula *fold)
{
    int width = width_of(fold);
    variable *const *bound = fold->bound.items;
    variables outer = weft_grad_indices_in(d, fold), axes = {0};
    rewriter r = {.d = d};
    WEFT_EACH (v, outer) {
        variable *axis = weft_grad_hull(d, *v);
        if (!axis)
            REFUSE(d, "the gradient must store this fold, but it is within a range that no size bounds");
        replace(&r, *v, axis->node);
        WEFT_PUSH(d->arena, axes, axis);
    }
    array *points = weft_grad_array(d, name, axes, false), *vars[WEFT_MAX_TUPLE], *next[WEFT_MAX_TUPLE];
    const formula *end = weft_grad_rewrite(&r, bound[0]->hi);
    variables moving = weft_grad_indices_in(d, end);
    step loop = {STEP_FOR, .lo = bound[0]->lo,
                 .hi = moving.count ? weft_grad_store(d, "longest", weft_grad_reduce(d, "max", moving, end)) : end};
    loop.counter = weft_grad_variable(d, bound[0]->name, loop.lo, loop.hi);
    loop.counter->is_counter = true;
    replace(&r, bound[0], loop.counter->node);
    for (int k = 0; k < width; k++) {
        vars[k] = make_like(d, bound[1 + k]->name, points, bound[1 + k]->is_float);
        vars[k]->is_var = vars[k]->is_mutable = true;
        define_as(d, vars[k], points, weft_grad_rewrite(&r, fold->args[2 + k]));
        replace(&r, bound[1 + k], weft_grad_element(d, vars[k], axes));
        WEFT_PUSH(d->arena, loop.carried, vars[k]);
    }

    block *enclosing = d->block;
    d->block = &loop.body;
    for (int k = 0; k < width; k++) {
        const formula *value = weft_grad_rewrite(&r, fold->args[2 + width + k]),
                      *state = weft_grad_element(d, vars[k], axes);
        next[k] = make_like(d, vars[k]->name, points, vars[k]->is_float);
        next[k]->is_helper = true;
        define_as(d, next[k], points,
                  moving.count ? choice(d, binary(d, loop.counter->node, "<", end), value, state) : value);
    }
    for (int k = 0; k < width; k++)
        weft_grad_write(d, STEP_SET, vars[k], weft_grad_element(d, next[k], axes_of(vars[k])));
    d->block = enclosing;
    weft_grad_emit(d, loop);

    const formula **results = WEFT_NEW_ARRAY(d->arena, const formula *, width);
    for (int k = 0; k < width; k++) {
        array *last = make_like(d, weft_format(d->arena, "%s_%s", name, vars[k]->name), points, vars[k]->is_float);
        last->is_helper = true;
        define_as(d, last, points, weft_grad_element(d, vars[k], axes));
        results[k] = weft_grad_element(d, last, outer);
    }
    return results;
}
