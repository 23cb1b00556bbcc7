/* Spellings that the compiler does better with: a boundary mode for a remainder, and a range for a mask. */
#include "grad/deriver.h"

static bool is_remainder_by(deriver *d, const formula *e, const variable *axis)
{
    return is_op(e, "%", 2) && is_number(axis->lo, 0) && are_equal(d, e->args[1], axis->hi);
}

static bool is_rotation(deriver *d, const formula *at, const variable *axis)
{
    WEFT_EACH (v, at->free)
        if (is_remainder_by(d, at, axis) && (*v)->lo && are_equal(d, extent_of(d, *v), axis->hi))
            return true;
    return false;
}

static const formula *without_remainders(deriver *d, const formula *at, const variable *axis)
{
    affine a = weft_grad_affine(at);
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++)
        if (is_remainder_by(d, atom->e, axis))
            at = weft_grad_combine(d, at, atom->coefficient,
                                   minus(d, without_remainders(d, atom->e->args[0], axis), atom->e));
    return at;
}

static const formula *wrap_rule(rewriter *r, const formula *e)
{
    if (!e->array)
        return e->has_data ? NULL : e;
    e = weft_grad_rewrite_args(r, e);
    array *a = e->array;
    const formula *at[WEFT_MAX_RANK];
    for (int axis = 0; axis < a->rank; axis++) {
        if (!mode_of(a, axis, true) && may_gain_mode(a) && is_rotation(r->d, e->args[axis], a->axes[axis]))
            a->added[axis] = WEFT_EDGE_WRAP;
        bool wraps = mode_of(a, axis, true) == WEFT_EDGE_WRAP;
        at[axis] = wraps ? without_remainders(r->d, e->args[axis], a->axes[axis]) : e->args[axis];
    }
    return weft_grad_read(r->d, a, at);
}

/* Where a write to all of an array changes it, and to what. Its value is NULL if that is not plain. */
static share find_change(deriver *d, const step *s)
{
    const formula *old = weft_grad_read(d, s->target, s->at), *e = uncast(s->value);
    share change = {0};
    if (is_op(e, "?", 3) && (e->args[1] == old || e->args[2] == old)) {
        weft_grad_assume(d, &change, e->args[2] == old ? e->args[0] : weft_grad_negate(d, e->args[0]));
        change.value = e == s->value ? e->args[e->args[2] == old ? 1 : 2] : s->value;
    } else if ((is_op(e, "+", 2) || is_op(e, "-", 2)) && e->args[0] == old && is_op(e->args[1], "?", 3) &&
               is_number(e->args[1]->args[2], 0)) {
        weft_grad_assume(d, &change, e->args[1]->args[0]);
        change.value = s->value;
    }
    return change;
}

/* A loop's write to one row is not to cost a pass over all of them. */
static void narrow_write(deriver *d, step *s)
{
    share change = find_change(d, s), left = {0};
    variables indices = {weft_copy(d->arena, s->indices.items, (size_t)s->indices.count, sizeof *s->indices.items),
                         s->indices.count, 0};
    rewriter r = {.d = d};
    WEFT_EACH (condition, change.conditions) {
        const formula *place = is_op(*condition, "==", 2) ? (*condition)->args[1] : NULL;
        WEFT_EACH (index, indices) {
            if (!place || (*condition)->args[0] != (*index)->node || uses_any(place, s->indices) || place->is_float ||
                place->is_vague || weft_grad_hazards(d, place) & MAY_FAULT)
                continue;
            variable *own = weft_grad_variable(d, (*index)->name, weft_grad_extreme(d, "max", (*index)->lo, place),
                                               weft_grad_extreme(d, "min", (*index)->hi, offset(d, place, 1)));
            replace(&r, *index, own->node);
            *index = own;
        }
    }
    if (!r.done.count)
        return;
    weft_grad_assume_rewritten(&r, &left, change);
    s->value = left.conditions.count || left.is_impossible ? s->value : change.value;
    s->indices = indices;
    weft_grad_rewrite_step(&r, s);
}

static void narrow_writes(deriver *d, block body)
{
    WEFT_EACH (s, body) {
        if (s->kind == STEP_SET && s->indices.items == s->target->axes)
            narrow_write(d, s);
        narrow_writes(d, s->body);
        narrow_writes(d, s->otherwise);
    }
}

void weft_grad_respell(deriver *d, block body)
{
    rewriter r = {d, wrap_rule, NULL, {0}};
    WEFT_EACH (s, body)
        weft_grad_rewrite_step(&r, s);
    narrow_writes(d, body);
}
