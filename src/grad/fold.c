/* A fold is read from a scan that stores its states. Their adjoints are then a scan the other way:
 *
 *     adjoint[s] = direct[s] + adjoint[s + 1] * (the derivative of step s by its state)
 *
 * and each step's other reads get their share of adjoint[s + 1]. So a fold that is itself a scan stays linear. */
#include "grad/deriver.h"

typedef struct scan {
    const formula *fold; /* From its fixed start to the axis `along`, in terms of the states' axes. */
    array *states[WEFT_MAX_TUPLE];
    int along;
    const formula *stop; /* The last state that is read. */
} scan;

const formula *weft_grad_as_fold(deriver *d, const formula *reduction, bool is_reversed, bool shares_ties)
{
    variable *bound[] = {reduction->bound.items[0], weft_grad_scalar(d, "so_far", true),
                         weft_grad_scalar(d, "ties", false)};
    const formula *term = term_of(reduction), *state = bound[1]->node, *ties = bound[2]->node;
    if (reduction->position > 1)
        term = weft_grad_reduce(d, reduction->name, (variables){reduction->bound.items + 1, reduction->position - 1, 0},
                                term);
    bool is_max = !strcmp(reduction->name, "max");
    const formula *infinity = weft_grad_symbol(d, "inf", SYMBOL_ANY), *one = integer(d, 1);
    const formula *wins = binary(d, binary(d, term, is_max ? ">=" : "<=", state), "||", unary(d, "isnan", term));
    const formula *values[4] = {is_max ? unary(d, "-", infinity) : infinity, choice(d, wins, term, state)};
    int width = 1;
    if (*reduction->name == 'p') {
        values[0] = weft_grad_number(d, 1, true);
        values[1] = binary(d, state, "*", term);
    } else if (shares_ties) { /* The mean of equal values is that value, and has the mean of their derivatives. */
        const formula *is_tie = binary(d, binary(d, term, "-", state), "==", integer(d, 0)),
                      *more = binary(d, ties, "+", one);
        values[2] =
            choice(d, is_tie, binary(d, state, "+", binary(d, binary(d, term, "-", state), "/", more)), values[1]);
        values[3] = choice(d, is_tie, more, choice(d, wins, one, ties));
        values[1] = one;
        width = 2;
    }
    return weft_grad_part(d, weft_grad_fold(d, (variables){bound, 1 + width, 0}, is_reversed, values), 0);
}

static const formula *refold(deriver *d, const formula *fold, variable *index, const formula *place, rewriter *r)
{
    variables bound = {weft_copy(d->arena, fold->bound.items, (size_t)fold->bound.count, sizeof *fold->bound.items),
                       fold->bound.count, fold->bound.count};
    formulas values = {0};
    replace(r, *bound.items, place);
    *bound.items = index;
    for (int k = 2; k < fold->count; k++)
        WEFT_PUSH(d->arena, values, weft_grad_rewrite(r, fold->args[k]));
    return weft_grad_fold(d, bound, false, values.items);
}

/* An equal fold that goes up from a fixed start, and the most steps that it can end after; or NULL for that. */
static const formula *straighten(deriver *d, const formula *fold, const formula **end)
{
    const variable *index = *fold->bound.items, *hull = weft_grad_hull(d, index);
    if (!fold->is_reversed && is_fixed(index->lo)) {
        *end = hull ? hull->hi : NULL;
        return fold;
    }
    variable *count = weft_grad_variable(d, index->name, integer(d, 0), extent_of(d, index));
    *end = weft_grad_bound(d, count->hi, true, NULL);
    *end = *end || !hull ? *end : extent_of(d, hull);
    const formula *place =
        fold->is_reversed ? minus(d, offset(d, index->hi, -1), count->node) : plus(d, index->lo, count->node);
    return refold(d, fold, count, place, &(rewriter){.d = d});
}

static bool steps_use(const formula *fold, const variable *v)
{
    for (int k = 2; k < fold->count; k++)
        if (uses(fold->args[k], v))
            return true;
    return false;
}

static variables indices_beside_steps(deriver *d, const formula *fold, const formula *e)
{
    variables all = weft_grad_indices_in(d, e), found = {0};
    WEFT_EACH (v, all)
        if (!steps_use(fold, *v))
            WEFT_PUSH(d->arena, found, *v);
    return found;
}

/* The greatest end for all values of the indices that the steps do not use, or NULL. */
static const formula *farthest(deriver *d, const formula *fold, const formula *end)
{
    variables others = indices_beside_steps(d, fold, end), hulls = {0};
    const formula *bound = weft_grad_bound(d, end, true, &others);
    if (bound)
        return others.count ? farthest(d, fold, bound) : bound;
    WEFT_EACH (v, others) {
        variable *hull = weft_grad_hull(d, *v);
        if (!hull)
            return NULL;
        WEFT_PUSH(d->arena, hulls, hull);
    }
    return weft_grad_reduce(d, "max", hulls, weft_grad_rename(d, end, others, hulls));
}

/* The states get an axis for each index that the steps use. Theirs stands where an index that only moves the end did.
 */
static const formula **make_scan(deriver *d, const char *name, const formula *fold)
{
    const formula *end;
    fold = straighten(d, fold, &end);
    d->is_restructured = true;
    const variable *index = *fold->bound.items;
    variables outer = weft_grad_indices_in(d, fold), axes = {0}, ends = {0};
    const formula *at[WEFT_MAX_RANK + 1], *last = weft_grad_extreme(d, "max", index->hi, index->lo);
    scan *made = WEFT_NEW(d->arena, scan);
    rewriter r = {.d = d};
    WEFT_EACH (v, outer) {
        variable *axis = weft_grad_hull(d, *v);
        if (!steps_use(fold, *v)) {
            made->along = ends.count ? made->along : axes.count;
            WEFT_PUSH(d->arena, ends, *v);
        } else if (axis && axes.count < WEFT_MAX_RANK) {
            at[axes.count] = (*v)->node;
            replace(&r, *v, axis->node);
            WEFT_PUSH(d->arena, axes, axis);
        } else {
            end = NULL;
        }
    }
    const formula *stop = farthest(d, fold, last);
    if (!end || !stop)
        return weft_grad_fold_as_loop(d, name, fold);
    end = weft_grad_extreme(d, "max", end, index->lo);
    made->stop = weft_grad_rewrite(&r, stop);
    WEFT_EACH (v, outer) /* An axis that is wider than its index has points at which the fold would run too far. */
        if (uses(stop, *v) && !(is_fixed((*v)->lo) && is_fixed((*v)->hi)))
            made->stop = weft_grad_extreme(d, "min", made->stop, end);
    made->stop = stop->has_loop ? weft_grad_store(d, "steps", binary(d, made->stop, "max", index->lo)) : made->stop;
    variable *along = weft_grad_variable(d, ends.count ? ends.items[0]->name : "step", index->lo, offset(d, end, 1));
    WEFT_PUSH(d->arena, axes, along);
    for (int axis = axes.count - 1; axis >= made->along; axis--) {
        at[axis] = axis > made->along ? at[axis - 1] : last;
        axes.items[axis] = axis > made->along ? axes.items[axis - 1] : along;
    }
    variable *own = weft_grad_variable(d, index->name, index->lo, along->node);
    made->fold = refold(d, fold, own, own->node, &r);

    const formula **results = WEFT_NEW_ARRAY(d->arena, const formula *, width_of(fold));
    for (int k = 0; k < width_of(fold); k++) {
        const variable *state = fold->bound.items[1 + k];
        array *a = weft_grad_array(d, weft_format(d->arena, "%s_%s", name, state->name), axes, state->is_float);
        a->activity = a->is_float ? ACTIVE : PASSIVE;
        a->scan = made;
        weft_grad_define(d, made->states[k] = a, weft_grad_part(d, made->fold, k));
        results[k] = weft_grad_read(d, a, at);
    }
    return results;
}

const formula *weft_grad_store_states(deriver *d, const char *name, const formula *part)
{
    const formula *const *results = weft_grad_recall(&d->scans, part->args[0]);
    if (!results)
        weft_grad_remember(d, &d->scans, part->args[0], results = make_scan(d, name, part->args[0]));
    return results[part->position];
}

static const formula *element_at(deriver *d, const scan *s, array *a, const formula *place)
{
    return weft_grad_substitute(d, weft_grad_element(d, a, axes_of(a)), (variables){&a->axes[s->along], 1, 1}, &place);
}

static const formula *share_at(deriver *d, const scan *s, share direct, const formula *place)
{
    rewriter r = {.d = d};
    share moved = {0};
    replace(&r, s->states[0]->axes[s->along], place);
    weft_grad_assume_rewritten(&r, &moved, direct);
    return weft_grad_masked(d, moved);
}

/* Rewrites the fold's next values for the step `index`, with the stored states. */
static rewriter at_step(deriver *d, const scan *s, const variable *index)
{
    rewriter r = {.d = d};
    replace(&r, *s->fold->bound.items, index->node);
    for (int k = 0; k < width_of(s->fold); k++)
        replace(&r, s->fold->bound.items[1 + k], element_at(d, s, s->states[k], index->node));
    return r;
}

static bool may_go_unread(deriver *d, const scan *s, share direct, int hazards)
{
    const variable *along = s->states[0]->axes[s->along];
    bool may = direct.is_loose && hazards & MAY_FAULT;
    WEFT_EACH (condition, direct.conditions) {
        const formula *slack = weft_grad_slack(d, *condition), *one = integer(d, 1);
        bool holds_at_stop = (slack && weft_grad_coefficient(slack, along) > 0) ||
                             share_at(d, s, (share){{condition, 1, 1}, .value = one}, s->stop) == one;
        may |= hazards && !holds_at_stop;
    }
    return may;
}

/* The kernel takes no step past the last state that it reads, and such a step might fault or give NaN. So where that is
 * in doubt, the scan stops at the last adjoint that is not 0. Returns the condition that there is one. */
static formulas stop_at_last_read(deriver *d, scan *s, const share *direct, int count)
{
    const variable *along = s->states[0]->axes[s->along];
    variable *index = weft_grad_variable(d, along->name, along->lo, offset(d, s->stop, 1));
    int hazards = weft_grad_hazards(d, s->fold);
    bool is_in_doubt = false;
    const formula *is_read = NULL;
    for (int k = 0; k < count; k++) {
        const formula *own = binary(d, share_at(d, s, direct[k], index->node), "!=", integer(d, 0));
        is_read = is_read ? binary(d, is_read, "||", own) : own;
        is_in_doubt |= may_go_unread(d, s, direct[k], hazards);
    }
    if (!is_in_doubt)
        return (formulas){0};
    const formula *place = choice(d, is_read, index->node, offset(d, along->lo, -1));
    const formula *last = weft_grad_store(d, "last_read", weft_grad_reduce(d, "max", (variables){&index, 1, 1}, place));
    share where = {0};
    weft_grad_assume(d, &where, binary(d, last, ">=", along->lo));
    s->stop = binary(d, last, "max", along->lo);
    return where.conditions;
}

/* Gives the adjoints of the float states, at their places, and returns the conditions under which they count. */
static formulas scan_back(deriver *d, scan *s, array **adjoints)
{
    int width = width_of(s->fold), floats[WEFT_MAX_TUPLE], count = 0;
    variable *const *states = s->fold->bound.items + 1;
    share direct[WEFT_MAX_TUPLE];
    for (int k = 0; k < width; k++) {
        if (!states[k]->is_float)
            continue;
        direct[count] = weft_grad_settle(d, s->states[k]);
        floats[count++] = k;
    }
    formulas conditions = stop_at_last_read(d, s, direct, count);
    variable *index = weft_grad_variable(d, states[-1]->name, s->states[0]->axes[s->along]->node, s->stop);
    variables bound = {0};
    WEFT_PUSH(d->arena, bound, index);
    for (int k = 0; k < count; k++)
        WEFT_PUSH(d->arena, bound, weft_grad_scalar(d, weft_format(d->arena, "d%s", states[floats[k]]->name), true));
    const formula *values[2 * WEFT_MAX_TUPLE];
    rewriter r = at_step(d, s, index);
    for (int by = 0; by < count; by++) {
        const formula *next = share_at(d, s, direct[by], index->node);
        for (int of = 0; of < count; of++) {
            const formula *slope = weft_grad_tangent(d, s->fold->args[2 + width + floats[of]], states[floats[by]]);
            next = weft_grad_add(d, next, times(d, bound.items[1 + of]->node, weft_grad_rewrite(&r, slope)));
        }
        values[by] = weft_grad_as_float(d, share_at(d, s, direct[by], s->stop));
        values[count + by] = next;
    }
    const formula *fold = weft_grad_fold(d, bound, true, values);
    for (int k = 0; k < count; k++) {
        array *state = s->states[floats[k]];
        adjoints[floats[k]] = weft_grad_array(d, weft_format(d->arena, "d%s", state->name), axes_of(state), true);
        weft_grad_define(d, adjoints[floats[k]], weft_grad_part(d, fold, k));
        state->is_frozen = true;
    }
    d->epoch++;
    return conditions;
}

void weft_grad_reverse_scan(deriver *d, scan *s)
{
    int width = width_of(s->fold);
    array *adjoints[WEFT_MAX_TUPLE] = {0};
    formulas conditions = scan_back(d, s, adjoints);

    const variable *along = s->states[0]->axes[s->along];
    variable *index = weft_grad_variable(d, (*s->fold->bound.items)->name, along->lo, s->stop);
    index->hull = weft_grad_variable(d, NULL, along->lo, offset(d, along->hi, -1));
    variables outer = {0}, steps = {0};
    WEFT_EACH (axis, axes_of(s->states[0])) {
        if (*axis == along)
            continue;
        WEFT_PUSH(d->arena, outer, *axis);
        WEFT_PUSH(d->arena, steps, *axis);
    }
    WEFT_PUSH(d->arena, steps, index);

    block inner = {0}, *enclosing = d->block;
    const formula *values[2 * WEFT_MAX_TUPLE];
    rewriter r = at_step(d, s, index);
    d->block = &inner;
    for (int k = 0; k < 2 * width; k++)
        if (adjoints[k % width])
            values[k] = weft_grad_hoist(d, s->fold->bound.items[1 + k % width]->name,
                                        weft_grad_rewrite(&r, s->fold->args[2 + k]));
    d->block = enclosing;
    WEFT_EACH (each, inner)
        weft_grad_emit(d, *each);
    for (int k = 0; k < 2 * width; k++) {
        const formula *place = k < width ? along->lo : offset(d, index->node, 1);
        if (adjoints[k % width])
            weft_grad_push(d,
                           (domain){k < width ? outer : steps,
                                    {conditions, .value = element_at(d, s, adjoints[k % width], place)}},
                           values[k], NULL);
    }
    weft_grad_sweep(d, inner);
}
