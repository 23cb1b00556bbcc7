/* The derivative of one operation, and forward mode, which serves for functions and for a fold's step. */
#include "grad/deriver.h"

enum { MAX_EXPANDED_SIZE = 8 };

static const formula *partial_of_call(deriver *d, const formula *call, int by)
{
    function *of = call->function, *made = (function *)of->partials[by];
    if (!made) {
        made = WEFT_NEW(d->arena, function);
        *made = (function){weft_format(d->arena, "%s_d%s", of->name, of->params.items[by]->name), .params = of->params,
                           .body = weft_grad_tangent(d, of->body, of->params.items[by])};
        of->partials[by] = made;
    }
    const formula *partial = weft_grad_call(d, made, call->args);
    return made->body->size <= MAX_EXPANDED_SIZE ? weft_grad_inline(d, partial) : partial;
}

const formula *weft_grad_partial(deriver *d, const formula *e, int by, const formula *result)
{
    if (e->kind == FORMULA_BITCAST)
        REFUSE(d, "a bitcast has no gradient; leave what it reads out of --wrt, or use arithmetic");
    if (e->kind == FORMULA_CALL)
        return partial_of_call(d, e, by);
    if (e->kind == FORMULA_CAST || is_op(e, "+", 2) || is_named(e, FORMULA_OP, "-"))
        return integer(d, is_named(e, FORMULA_OP, "-") && by == e->count - 1 ? -1 : 1);
    if (is_op(e, "*", 2))
        return e->args[!by];
    if (is_op(e, "/", 2))
        return over(d, by ? unary(d, "-", result) : integer(d, 1), e->args[1]);
    const formula *args[4];
    memcpy(args, e->args, (size_t)e->count * sizeof *args);
    args[e->count] = result;
    int constants = 0;
    for (int k = 0; k < e->count; k++)
        constants += is_fixed(e->args[k]);
    const char *name = is_op(e, "%", 2) ? "remainder" : e->name;
    if (constants == e->count - 1 && (!strcmp(name, "min") || !strcmp(name, "max") || !strcmp(name, "clamp"))) {
        name = weft_format(d->arena, "constant_%s", name);
        args[by] =
            e->count == 2 && is_number(e->args[!by], 0) && result->array ? result : args[by]; /* It has its sign. */
    }
    const formula *partial = weft_grad_rule(d, name, args, by);
    return partial ? partial : integer(d, 0); /* The rest are flat between their jumps. */
}

typedef struct differentiation {
    deriver *d;
    variables moving;
    memo tangents;
} differentiation;

static const formula *tangent(differentiation *t, const formula *e);

/* The fold carries each state's tangent too. */
static const formula *tangent_of_fold(differentiation *t, const formula *fold, int position)
{
    deriver *d = t->d;
    int width = width_of(fold);
    const formula *known = weft_grad_recall(&t->tangents, fold);
    if (known)
        return weft_grad_part(d, known, width + position);
    variables bound = fold->bound;
    const formula **values = WEFT_NEW_ARRAY(d->arena, const formula *, 4 * width);
    for (int k = 0; k < width; k++) {
        variable *state = fold->bound.items[1 + k];
        variable *own = weft_grad_scalar(d, weft_format(d->arena, "d%s", state->name), true);
        WEFT_PUSH(d->arena, bound, own);
        WEFT_PUSH(d->arena, t->moving, state);
        weft_grad_remember(d, &t->tangents, state->node, own->node);
    }
    for (int k = 0; k < 2 * width; k++) {
        values[k / width * width + k] = fold->args[2 + k];
        values[k / width * width + k + width] = weft_grad_as_float(d, tangent(t, fold->args[2 + k]));
    }
    known = weft_grad_fold(d, bound, fold->is_reversed, values);
    weft_grad_remember(d, &t->tangents, fold, known);
    return weft_grad_part(d, known, width + position);
}

static const formula *find_tangent(differentiation *t, const formula *e)
{
    deriver *d = t->d;
    const formula *sum = integer(d, 0), *loop = e->kind == FORMULA_PART ? e->args[0] : e;
    if (is_named(loop, FORMULA_LOOP, "fold"))
        return tangent_of_fold(t, loop, e->position);
    if (loop != e) {
        const formula *place = weft_grad_part(d, loop, 1);
        return weft_grad_substitute(d, tangent(t, term_of(loop)), indices_of(loop), &place);
    }
    if (is_named(e, FORMULA_LOOP, "sum"))
        return weft_grad_reduce(d, "sum", indices_of(e), tangent(t, term_of(e)));
    if (e->kind == FORMULA_LOOP)
        return tangent(t, weft_grad_as_fold(d, e, false, true));
    if (is_op(e, "?", 3)) {
        const formula *a = tangent(t, e->args[1]), *b = tangent(t, e->args[2]);
        return a == b ? a : choice(d, e->args[0], a, b);
    }
    for (int k = 0; !e->array && k < e->count; k++) {
        const formula *inner = e->kind == FORMULA_BITCAST ? integer(d, 1) : tangent(t, e->args[k]);
        if (!is_number(inner, 0))
            sum = weft_grad_add(d, sum, weft_grad_normalise(d, times(d, weft_grad_partial(d, e, k, e), inner)));
    }
    return sum;
}

static const formula *tangent(differentiation *t, const formula *e)
{
    if (!e->is_float || !uses_any(e, t->moving))
        return integer(t->d, 0);
    const formula *known = weft_grad_recall(&t->tangents, e);
    if (!known)
        weft_grad_remember(t->d, &t->tangents, e, known = find_tangent(t, e));
    return known;
}

const formula *weft_grad_tangent(deriver *d, const formula *e, const variable *by)
{
    differentiation t = {.d = d};
    WEFT_PUSH(d->arena, t.moving, (variable *)by);
    weft_grad_remember(d, &t.tangents, by->node, integer(d, 1));
    return tangent(&t, e);
}
