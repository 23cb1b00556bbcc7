/* Gives a read's adjoint to its array: gathered if the subscripts can be solved, and else scattered. */
#include "grad/deriver.h"

#include <stdlib.h>

typedef struct access {
    domain from;
    array *to;
    const formula *at[WEFT_MAX_RANK];
} access;

/* Puts `with` in place of the index v, and the index `instead`, if there is one, in its place in the domain. */
static void change_index(deriver *d, access *a, variable *v, const formula *with, variable *instead, share first)
{
    rewriter r = {.d = d};
    variables indices = {0};
    replace(&r, v, with);
    WEFT_EACH (index, a->from.indices) {
        variable *own = *index == v ? instead : weft_grad_rebind(&r, *index);
        if (own)
            WEFT_PUSH(d->arena, indices, own);
    }
    for (int axis = 0; axis < a->to->rank; axis++)
        a->at[axis] = offset(d, weft_grad_rewrite(&r, a->at[axis]), 0);
    weft_grad_assume_rewritten(&r, &first, a->from.share);
    a->from = (domain){indices, first};
}

/* A condition that gives an index one value takes its loop away. */
static bool pin_an_index(deriver *d, access *a)
{
    WEFT_EACH (condition, a->from.share.conditions) {
        for (int side = 0; side < 2 && is_op(*condition, "==", 2); side++) {
            variable *v = (*condition)->args[side]->variable;
            const formula *value = (*condition)->args[!side];
            bool can = v && lists(a->from.indices, v) && !value->is_float && !value->is_vague && !uses(value, v) &&
                       !(weft_grad_hazards(d, value) & MAY_FAULT);
            WEFT_EACH (other, a->from.indices)
                can = can && !uses((*other)->lo, v) && !uses((*other)->hi, v);
            if (!can)
                continue;
            share inside = {0};
            weft_grad_assume_inside(d, &inside, value, v->lo, v->hi);
            change_index(d, a, v, value, NULL, inside);
            return true;
        }
    }
    return false;
}

static bool is_subscript(const access *a, const variable *v)
{
    for (int axis = 0; axis < a->to->rank; axis++)
        if (uses(a->at[axis], v))
            return true;
    return false;
}

/* Both its ends come from data, as a sparse row's do. To gather, each place would have to search for its rows. */
static bool is_ragged(const access *a, const variable *v)
{
    bool is_searched = false;
    WEFT_EACH (outer, a->from.indices) {
        bool is_solved = false;
        for (int axis = 0; axis < a->to->rank; axis++)
            is_solved |= a->at[axis] == (*outer)->node;
        is_searched |= uses(v->lo, *outer) && !is_solved;
    }
    return is_searched && v->lo->has_data && v->hi->has_data && is_subscript(a, v);
}

/* A statement's index cannot depend on another, so v becomes its start plus a step, up to the longest range. */
static void count_from_start(deriver *d, access *a, variable *v)
{
    const formula *length = extent_of(d, v), *longest = weft_grad_bound(d, length, true, &a->from.indices);
    if (!longest) {
        longest = length;
        for (int k = a->from.indices.count - 1; k >= 0; k--)
            if (uses(longest, a->from.indices.items[k]))
                longest = weft_grad_reduce(d, "max", (variables){&a->from.indices.items[k], 1, 1}, longest);
        longest = weft_grad_store_once(d, "longest", binary(d, longest, "max", integer(d, 0)));
    }
    variable *taken = weft_grad_variable(d, v->name, integer(d, 0), longest);
    share within = {0};
    weft_grad_assume(d, &within, binary(d, taken->node, "<", length));
    change_index(d, a, v, plus(d, v->lo, taken->node), taken, within);
}

static variable *box_of(deriver *d, const access *a, const variable *v)
{
    const formula *lo = weft_grad_bound(d, v->lo, false, &a->from.indices);
    const formula *hi = weft_grad_bound(d, v->hi, true, &a->from.indices);
    return lo && hi && !is_ragged(a, v) ? weft_grad_variable(d, v->name, lo, hi) : NULL;
}

/* Sums over the indices that no subscript uses. Those that are left have ranges that do not depend on one another. */
static access sum_the_rest(deriver *d, access a)
{
    for (int k = a.from.indices.count - 1; k >= 0; k--)
        if (is_subscript(&a, a.from.indices.items[k]) && !box_of(d, &a, a.from.indices.items[k]))
            count_from_start(d, &a, a.from.indices.items[k]);
    variables used = {0}, boxes = {0};
    formulas nodes = {0};
    for (int axis = 0; axis < a.to->rank; axis++) {
        WEFT_EACH (v, a.from.indices) {
            if (!uses(a.at[axis], *v) || lists(used, *v))
                continue;
            WEFT_PUSH(d->arena, used, *v);
            WEFT_PUSH(d->arena, nodes, (*v)->node);
            WEFT_PUSH(d->arena, boxes, box_of(d, &a, *v));
        }
    }
    solution found;
    if (!weft_grad_solve(d, a.from, nodes.items, boxes, false, &found))
        REFUSE(d, "the gradient of this read of '%s' cannot be derived: its ranges depend on one another", a.to->name);
    a.from = (domain){boxes, weft_grad_sum(d, found.rest)};
    for (int axis = 0; axis < a.to->rank; axis++)
        a.at[axis] = weft_grad_rename(d, a.at[axis], used, boxes);
    return a;
}

/* What counts for nothing adds its zero at a place that exists. */
static void scatter(deriver *d, access a)
{
    a = sum_the_rest(d, a);
    share sum = a.from.share;
    step made = {STEP_ADD, .loc = d->loc, .indices = a.from.indices, .value = weft_grad_masked(d, sum)};
    for (int axis = 0; axis < a.to->rank; axis++) {
        const variable *range = a.to->axes[axis];
        const formula *at = a.at[axis];
        bool is_inside = weft_grad_is_inside(d, at, range);
        if (!is_inside && sum.is_loose)
            at = weft_grad_op(d, "clamp", 3, (const formula *[]){at, range->lo, offset(d, range->hi, -1)});
        if (sum.conditions.count && (!is_inside || weft_grad_hazards(d, at) & MAY_FAULT))
            at = choice(d, weft_grad_all(d, sum.conditions), at, range->lo);
        made.at[axis] = at;
    }
    if (!is_nothing(sum))
        WEFT_PUSH(d->arena, a.to->adjoint.scatters, made);
}

/* Neighbours share an element, as a group's heads share their keys. Their sum comes last, so that the other is a plain
 * product. */
static access sum_groups_last(deriver *d, access a)
{
    bool has_groups = false, has_sum = false, is_box = true;
    for (int axis = 0; axis < a.to->rank; axis++)
        has_groups |= is_op(a.at[axis], "/", 2) && uses_any(a.at[axis], a.from.indices);
    WEFT_EACH (v, a.from.indices) {
        has_sum |= !is_subscript(&a, *v);
        is_box &= !is_subscript(&a, *v) || box_of(d, &a, *v);
    }
    if (!has_groups || !has_sum || !is_box)
        return a;
    a = sum_the_rest(d, a);
    const formula *value = a.from.share.value;
    const formula *stored =
        value->has_loop ? weft_grad_store(d, weft_format(d->arena, "d%s_each", a.to->name), value) : NULL;
    a.from.share.value = stored ? stored : value;
    return a;
}

/* A sum that a loop adds to is not swept whole for the sake of one row. */
static bool gather(deriver *d, const access *from, array *onto)
{
    WEFT_EACH (v, from->from.indices)
        if (is_ragged(from, *v))
            return false;
    access a = sum_groups_last(d, *from);
    solution found;
    if (!weft_grad_solve(d, a.from, a.at, axes_of(onto), true, &found) ||
        (found.is_sparse && a.to->adjoint.accumulates))
        return false;
    share sum = weft_grad_sum(d, found.rest);
    WEFT_PUSH(d->arena, onto->adjoint.shares, sum);
    return true;
}

static const formula *place_of(deriver *d, const array *a, int axis, const formula *at)
{
    const variable *range = a->axes[axis];
    const formula *args[] = {minus(d, at, range->lo), extent_of(d, range)};
    if (a->edges[axis] == WEFT_EDGE_WRAP)
        return plus(d, range->lo, binary(d, args[0], "%", args[1]));
    if (a->edges[axis] == WEFT_EDGE_MIRROR)
        return plus(d, range->lo, weft_grad_helper(d, "mirrored", args));
    return weft_grad_at_most(d, at, range->lo) ? range->lo
           : weft_grad_at_most(d, range->hi, at)
               ? offset(d, range->hi, -1)
               : weft_grad_op(d, "clamp", 3, (const formula *[]){at, range->lo, offset(d, range->hi, -1)});
}

static bool repeats(const array *a, int axis)
{
    return a->edges[axis] > WEFT_EDGE_PAD;
}

static bool goes_round_once(deriver *d, const access *a, int axis)
{
    WEFT_EACH (v, a->from.indices)
        if (a->to->edges[axis] == WEFT_EDGE_WRAP && llabs(weft_grad_coefficient(a->at[axis], *v)) == 1 &&
            are_equal(d, extent_of(d, *v), extent_of(d, a->to->axes[axis])))
            return true;
    return false;
}

/* What is read past a clamped, wrapped or mirrored edge is gathered there, and is later folded back inside. Until then
 * the hull of each such axis keeps its reach. */
static bool gather_padded(deriver *d, const access *a, const bool *is_beyond)
{
    array *to = a->to, *padded = to->adjoint.padded;
    if (!padded) {
        padded = weft_grad_like(d, weft_format(d->arena, "d%s_padded", to->name), to);
        for (int axis = 0; axis < to->rank; axis++)
            if (repeats(to, axis))
                *padded->axes[axis] = (variable){to->axes[axis]->name, padded->axes[axis]->id, padded->axes[axis]->node,
                                                 .hull = to->axes[axis]};
    }
    const variable *reach[WEFT_MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++) {
        const variable *so_far = reach[axis] = padded->axes[axis]->hull;
        const variable *own =
            is_beyond[axis] ? weft_grad_hull(d, &(variable){.lo = a->at[axis], .hi = offset(d, a->at[axis], 1)}) : NULL;
        if (is_beyond[axis] && !own)
            return false;
        if (own)
            reach[axis] = weft_grad_variable(d, NULL, weft_grad_extreme(d, "min", so_far->lo, own->lo),
                                             weft_grad_extreme(d, "max", so_far->hi, own->hi));
    }
    if (!gather(d, a, padded))
        return false;
    for (int axis = 0; axis < to->rank; axis++)
        padded->axes[axis]->hull = reach[axis];
    to->adjoint.padded = padded;
    return true;
}

/* The strip before or after one axis. It is inside the earlier axes, and spans the later ones with their padding. */
static void fold_strip(deriver *d, array *a, array *padded, int along, bool is_after)
{
    access strip = {.to = a};
    for (int axis = 0; axis < a->rank; axis++) {
        const variable *inner = a->axes[axis], *outer = padded->axes[axis], *range = axis < along ? inner : outer;
        const formula *lo = axis == along && is_after ? inner->hi : range->lo;
        const formula *hi = axis == along && !is_after ? inner->lo : range->hi;
        if (axis == along && are_equal(d, lo, hi))
            return;
        variable *v = weft_grad_variable(d, inner->name, lo, hi);
        WEFT_PUSH(d->arena, strip.from.indices, v);
        strip.at[axis] = weft_grad_is_inside(d, v->node, inner) ? v->node : place_of(d, a, axis, v->node);
    }
    strip.from.share.value = weft_grad_element(d, padded, strip.from.indices);
    scatter(d, strip);
}

void weft_grad_fold_padding(deriver *d, array *a)
{
    array *padded = a->adjoint.padded;
    if (!padded)
        return;
    a->adjoint.padded = NULL;
    WEFT_EACH (axis, axes_of(padded)) {
        const variable *reach = (*axis)->hull ? (*axis)->hull : *axis;
        (*axis)->lo = reach->lo;
        (*axis)->hi = reach->hi;
    }
    WEFT_EACH (each, padded->adjoint.shares) {
        share narrowed = {0};
        weft_grad_assume_rewritten(&(rewriter){.d = d}, &narrowed, *each);
        *each = narrowed;
    }
    padded->is_inline = true;
    weft_grad_define(d, padded,
                     weft_grad_as_float(d, weft_grad_masked(d, weft_grad_merge(d, padded->adjoint.shares, false))));
    WEFT_PUSH(d->arena, a->adjoint.shares,
              (share){.value = weft_grad_element(d, padded, axes_of(a)), .is_loose = true});
    for (int strip = 0; strip < 2 * a->rank; strip++)
        fold_strip(d, a, padded, strip / 2, strip % 2);
}

/* The first padded axis that the read is outside of gives its value. Returns the share of the array itself. */
static share contribute_to_pads(deriver *d, const access *a)
{
    domain inside = a->from;
    for (int axis = 0; axis < a->to->rank; axis++) {
        const variable *range = a->to->axes[axis];
        if (a->to->edges[axis] != WEFT_EDGE_PAD || weft_grad_is_inside(d, a->at[axis], range))
            continue;
        domain outside = inside;
        weft_grad_assume(
            d, &outside.share,
            binary(d, binary(d, a->at[axis], "<", range->lo), "||", binary(d, a->at[axis], ">=", range->hi)));
        weft_grad_push(d, outside, a->to->pads[axis], NULL);
        weft_grad_assume_inside(d, &inside.share, a->at[axis], range->lo, range->hi);
    }
    return inside.share;
}

void weft_grad_contribute(deriver *d, domain from, const formula *read)
{
    access a = {from, read->array, {0}};
    for (int axis = 0; axis < read->count; axis++)
        a.at[axis] = offset(d, read->args[axis], 0);
    while (pin_an_index(d, &a))
        continue;
    share inside = contribute_to_pads(d, &a);
    if (!a.to->activity || a.to->is_frozen || is_nothing(inside))
        return;
    bool is_beyond[WEFT_MAX_RANK] = {0}, has_beyond = false, is_dense = true;
    for (int axis = 0; axis < a.to->rank; axis++) {
        is_beyond[axis] = repeats(a.to, axis) && !weft_grad_is_inside(d, a.at[axis], a.to->axes[axis]);
        if (is_beyond[axis] && goes_round_once(d, &a, axis)) {
            a.at[axis] = place_of(d, a.to, axis, a.at[axis]);
            is_beyond[axis] = false;
        }
        has_beyond |= is_beyond[axis];
        is_dense &= !is_beyond[axis] || uses_any(a.at[axis], a.from.indices);
    }
    if (has_beyond && is_dense && gather_padded(d, &a, is_beyond))
        return;
    for (int axis = 0; axis < a.to->rank; axis++)
        a.at[axis] = is_beyond[axis] ? place_of(d, a.to, axis, a.at[axis]) : a.at[axis];
    if (gather(d, &a, a.to))
        return;
    a.from.share = inside;
    scatter(d, a);
}
