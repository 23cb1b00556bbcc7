/* Turns "each point of a domain adds to the element at these subscripts" into "each element sums over these points".
 *
 * Each subscript is solved for one index. That index's range becomes a condition, which is proved, or left to a
 * boundary mode, or made a bound of an index that is summed over, or else tested. */
#include "grad/deriver.h"

#include <stdlib.h>

enum { MAX_TESTED_STEPS = 16 }; /* A range so short keeps its bounds, so that it can be written out. */

typedef struct solver {
    deriver *d;
    variables all, unknown, solved;
    formulas values; /* Of the solved, in terms of the axes and the unknown. */
    formulas checks;
} solver;

static const formula *apply(const solver *s, const formula *e)
{
    return weft_grad_substitute(s->d, e, s->solved, s->values.items);
}

static void assign(solver *s, variable *v, const formula *value)
{
    WEFT_EACH (known, s->values)
        *known = offset(s->d, weft_grad_substitute(s->d, *known, (variables){&v, 1, 1}, &value), 0);
    WEFT_PUSH(s->d->arena, s->solved, v);
    WEFT_PUSH(s->d->arena, s->values, value);
    int kept = 0;
    WEFT_EACH (other, s->unknown)
        if (*other != v)
            s->unknown.items[kept++] = *other;
    s->unknown.count = kept;
}

static const formula *add_unknown(solver *s, const char *name, const formula *count)
{
    variable *made = weft_grad_variable(s->d, name, integer(s->d, 0), count);
    WEFT_PUSH(s->d->arena, s->all, made);
    WEFT_PUSH(s->d->arena, s->unknown, made);
    return made->node;
}

static void check(solver *s, const formula *a, const char *sign, const formula *b)
{
    const formula *condition = binary(s->d, a, sign, b);
    WEFT_PUSH(s->d->arena, s->checks, condition);
}

static bool is_radix(deriver *d, const formula *e)
{
    return is_fixed(e) && !is_number(e, 0) && weft_grad_at_most(d, integer(d, 0), e);
}

/* The fixed factor of v in e, or NULL. */
static const formula *stride_of(deriver *d, const formula *e, const variable *v)
{
    int64_t coefficient = weft_grad_coefficient(e, v);
    affine a = weft_grad_affine(e);
    for (const struct atom *atom = a.atoms; !coefficient && atom < a.atoms + a.count; atom++) {
        const formula *const *args = atom->e->args;
        if (atom->coefficient == 1 && is_op(atom->e, "*", 2) && (args[0] == v->node || args[1] == v->node) &&
            is_radix(d, args[args[0] == v->node]) && !uses(minus(d, e, atom->e), v))
            return args[args[0] == v->node];
    }
    return coefficient ? integer(d, coefficient) : NULL;
}

static const formula *without(deriver *d, const formula *e, variable *v)
{
    affine a = weft_grad_affine(e);
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++)
        e = uses(atom->e, v) ? weft_grad_combine(d, e, -atom->coefficient, atom->e) : e;
    return e;
}

/* In stride * major + minor, as a strided convolution has it, the place says which of minor's values can reach it. */
static void solve_strided(solver *s, const formula *e, const formula *place, variable *major, const formula *stride)
{
    deriver *d = s->d;
    variable *minor = NULL;
    WEFT_EACH (v, s->unknown)
        if (!minor && weft_grad_coefficient(e, *v) == 1 && is_fixed(extent_of(d, *v)) && is_fixed((*v)->lo) &&
            is_radix(d, stride))
            minor = *v;
    place = minus(d, place, without(d, e, major));
    if (!minor) {
        check(s, weft_grad_remainder(d, place, stride), "==", integer(d, 0));
        assign(s, major, weft_grad_quotient(d, place, stride));
        return;
    }
    const formula *extent = extent_of(d, minor);
    const formula *lap =
        weft_grad_at_most(d, extent, stride)
            ? integer(d, 0)
            : add_unknown(s, minor->name, weft_grad_quotient(d, offset(d, plus(d, extent, stride), -1), stride));
    place = minus(d, plus(d, place, minor->node), minor->lo);
    assign(s, major, minus(d, weft_grad_quotient(d, place, stride), lap));
    assign(s, minor,
           plus(d, plus(d, minor->lo, weft_grad_remainder(d, place, stride)), weft_grad_scale(d, lap, stride)));
}

/* A remainder has one solution if an index under it runs through exactly one period. */
static bool solve_remainder(solver *s, const formula *e, const formula *period, const formula *place)
{
    deriver *d = s->d;
    WEFT_EACH (each, s->unknown) {
        variable *v = *each;
        int64_t sign = weft_grad_coefficient(e, v);
        if (llabs(sign) != 1 || !is_fixed(v->lo) || !are_equal(d, extent_of(d, v), period))
            continue;
        check(s, place, ">=", integer(d, 0));
        check(s, place, "<", period);
        place = weft_grad_combine(d, minus(d, integer(d, 0), v->lo), sign, minus(d, place, without(d, e, v)));
        assign(s, v, plus(d, v->lo, weft_grad_remainder(d, place, period)));
        return true;
    }
    return false;
}

/* The outermost index is solved for, so that a stencil's or a filter's own indices are those that are summed over. */
static bool solve_equation(solver *s, const formula *e, const formula *place)
{
    deriver *d = s->d;
    WEFT_EACH (v, s->unknown) {
        const formula *stride = stride_of(d, e, *v);
        if (!stride)
            continue;
        if (is_number(stride, 1) || is_number(stride, -1))
            assign(s, *v, weft_grad_scale(d, minus(d, place, without(d, e, *v)), stride));
        else
            solve_strided(s, e, place, *v, stride);
        return true;
    }
    affine a = weft_grad_affine(e);
    const struct atom *open = NULL;
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++) {
        if (open && uses_any(atom->e, s->unknown))
            return false;
        open = uses_any(atom->e, s->unknown) ? atom : open;
    }
    if (!open || llabs(open->coefficient) != 1 || !(is_op(open->e, "/", 2) || is_op(open->e, "%", 2)) ||
        !is_radix(d, open->e->args[1]))
        return false;
    const formula *inner = open->e->args[0], *radix = open->e->args[1];
    place = weft_grad_combine(d, open->e, open->coefficient, minus(d, place, e));
    if (*open->e->name == '%')
        return solve_remainder(s, inner, radix, place);
    solver trial = *s;
    trial.all.capacity = trial.all.count;
    trial.unknown.capacity = trial.unknown.count;
    place = plus(d, weft_grad_scale(d, place, radix), add_unknown(&trial, "r", radix));
    if (!solve_equation(&trial, inner, place))
        return false;
    *s = trial;
    return true;
}

/* The axis of a factor along which v stands alone, with its whole range, and where a zero may lie outside; or -1. */
static int find_zero_axis(deriver *d, struct factor f, const variable *v)
{
    const array *a = f.base->array;
    int found = -1;
    for (int axis = 0; a && may_gain_mode(a) && f.power > 0 && axis < a->rank; axis++) {
        weft_edge edge = mode_of(a, axis, true);
        if (a->pads[axis] && !is_number(a->pads[axis], 0))
            return -1;
        if (!uses(f.base->args[axis], v))
            continue;
        if (found >= 0 || f.base->args[axis] != v->node || (edge && edge != WEFT_EDGE_PAD) ||
            !have_one_range(d, v, a->axes[axis]))
            return -1;
        found = axis;
    }
    return found;
}

/* If the value is a product of arrays that have v for an axis, zeros around them make v's range need no test. */
static bool pad_with_zeros(const solver *s, share from, const variable *v)
{
    product p = weft_grad_factors(from.value);
    bool can = uses(from.value, v);
    WEFT_EACH (condition, from.conditions)
        can &= !uses(*condition, v);
    WEFT_EACH (other, s->all)
        can &= !uses((*other)->lo, v) && !uses((*other)->hi, v);
    for (const struct factor *f = p.factors; can && f < p.factors + p.count; f++)
        can = uses(f->base, v) ? find_zero_axis(s->d, *f, v) >= 0
              : f->power > 0   ? is_fixed(f->base) || f->base->array
                               : is_fixed(f->base);
    for (const struct factor *f = p.factors; can && f < p.factors + p.count; f++) {
        int axis = uses(f->base, v) ? find_zero_axis(s->d, *f, v) : -1;
        if (axis >= 0 && !f->base->array->edges[axis])
            f->base->array->added[axis] = WEFT_EDGE_PAD;
    }
    return can;
}

/* A bound that has come to use a later index gives way to a wider one, and a condition. */
static const formula *renew_bound(solver *s, rewriter *renaming, variables later, variable *v, bool is_upper)
{
    const formula *bound = is_upper ? v->hi : v->lo;
    if (uses_any(apply(s, bound), later)) {
        check(s, v->node, is_upper ? "<" : ">=", bound);
        bound = weft_grad_bound(s->d, bound, is_upper, &s->all);
    }
    WEFT_EACH (solved, s->solved) { /* Its range is tested inside the loop, too late for what the bound reads. */
        const formula *args[] = {(*solved)->node, (*solved)->lo, offset(s->d, (*solved)->hi, -1)};
        if (bound && bound->has_data && uses_any(apply(s, *args), s->unknown))
            bound = weft_grad_substitute(s->d, bound, (variables){solved, 1, 1},
                                         &(const formula *){weft_grad_op(s->d, "clamp", 3, args)});
    }
    return bound ? offset(s->d, weft_grad_rewrite(renaming, apply(s, bound)), 0) : NULL;
}

static bool finish(solver *s, share from, bool may_pad, domain *rest)
{
    deriver *d = s->d;
    rewriter renaming = {.d = d}, both = {.d = d};
    for (int k = 0; k < s->unknown.count; k++) {
        variable *v = s->unknown.items[k];
        variables later = {s->unknown.items + k, s->unknown.count - k, 0};
        const formula *lo = renew_bound(s, &renaming, later, v, false), *hi = renew_bound(s, &renaming, later, v, true);
        if (!lo || !hi)
            return false;
        WEFT_PUSH(d->arena, rest->indices, weft_grad_variable(d, v->name, lo, hi));
        replace(&renaming, v, rest->indices.items[k]->node);
    }
    WEFT_EACH (v, s->all)
        replace(&both, *v, weft_grad_rewrite(&renaming, apply(s, (*v)->node)));
    WEFT_EACH (each, s->all) {
        const variable *v = *each;
        share inside = rest->share;
        if (lists(s->solved, v))
            weft_grad_assume_inside(d, &inside, weft_grad_rewrite(&both, v->node), weft_grad_rewrite(&both, v->lo),
                                    weft_grad_rewrite(&both, v->hi));
        bool is_tested = inside.conditions.count > rest->share.conditions.count && !inside.is_impossible;
        if (may_pad && is_tested && pad_with_zeros(s, from, v))
            rest->share.is_loose = true;
        else
            rest->share = inside;
    }
    WEFT_EACH (condition, s->checks)
        weft_grad_assume(d, &rest->share, weft_grad_rewrite(&both, *condition));
    weft_grad_assume_rewritten(&both, &rest->share, from);
    return true;
}

bool weft_grad_solve(deriver *d, domain from, const formula *const *at, variables axes, bool may_pad, solution *out)
{
    solver s = {.d = d};
    bool *is_solved = WEFT_NEW_ARRAY(d->arena, bool, axes.count);
    WEFT_EACH (v, from.indices) {
        WEFT_PUSH(d->arena, s.all, *v);
        WEFT_PUSH(d->arena, s.unknown, *v);
    }
    for (int turn = 0; turn < 3; turn++)
        for (int axis = 0; axis < axes.count; axis++)
            if (!is_solved[axis] && (turn || at[axis]->variable))
                is_solved[axis] = solve_equation(&s, apply(&s, at[axis]), axes.items[axis]->node);
    *out = (solution){0};
    for (int axis = 0; axis < axes.count; axis++) {
        if (is_solved[axis])
            continue;
        if (uses_any(apply(&s, at[axis]), s.unknown))
            return false;
        /* It comes last, since the other conditions may guard what the subscript reads. */
        weft_grad_assume(d, &from.share, binary(d, axes.items[axis]->node, "==", at[axis]));
        out->is_sparse = true;
    }
    return finish(&s, from.share, may_pad, &out->rest);
}

static bool tighten(deriver *d, variables indices, const formula *condition)
{
    const formula *slack = weft_grad_slack(d, condition);
    variable *v = NULL;
    WEFT_EACH (index, indices)
        v = uses(condition, *index) ? *index : v;
    int64_t coefficient = slack && v ? weft_grad_coefficient(slack, v) : 0;
    if (!coefficient || weft_grad_at_most(d, extent_of(d, v), integer(d, MAX_TESTED_STEPS)))
        return false;
    const formula *room = weft_grad_quotient(d, without(d, slack, v), integer(d, llabs(coefficient)));
    if (coefficient > 0)
        v->lo = weft_grad_extreme(d, "max", v->lo, minus(d, integer(d, 0), room));
    else
        v->hi = weft_grad_extreme(d, "min", v->hi, offset(d, room, 1));
    return true;
}

/* An index that nothing uses only counts. */
static variables drop_idle_indices(deriver *d, variables indices, const formula *term, const formula **factor)
{
    variables kept = {0};
    WEFT_EACH (v, indices) {
        bool is_used = uses(term, *v) || uses_any(extent_of(d, *v), indices);
        WEFT_EACH (other, indices)
            is_used |= uses((*other)->lo, *v) || uses((*other)->hi, *v);
        if (is_used)
            WEFT_PUSH(d->arena, kept, *v);
        else
            *factor = times(d, *factor, weft_grad_extreme(d, "max", extent_of(d, *v), integer(d, 0)));
    }
    return kept;
}

/* Outside a sum that has no terms, it might fault, or turn the 0 into NaN. */
static bool is_hazardous(deriver *d, struct factor f)
{
    return !is_normaliser(f) && (f.power < 0 ? !is_fixed(f.base) || f.base->is_vague : weft_grad_hazards(d, f.base));
}

/* Adds the condition that no range is empty, if that can be said. */
static bool assume_a_term(deriver *d, share *sum, variables indices)
{
    WEFT_EACH (v, indices)
        if (uses_any(extent_of(d, *v), indices))
            return false;
    WEFT_EACH (v, indices)
        if (!is_fixed(extent_of(d, *v)))
            weft_grad_assume(d, sum, binary(d, extent_of(d, *v), ">", integer(d, 0)));
    return true;
}

/* In a product of two 16-bit factors, the mask goes into a rounded one, so that the tensor cores can still take it. */
static bool mask_a_factor(deriver *d, product *p, formulas conditions)
{
    const formula *mask = weft_grad_all(d, conditions);
    for (int k = 0; k < 2 && mask && p->count == 2; k++) {
        struct factor *own = &p->factors[k], other = p->factors[!k];
        const char *type = weft_grad_type(own->base);
        const formula *value =
            own->base->array && own->base->array->is_helper ? weft_grad_inline(d, own->base) : own->base;
        bool can = value && value->kind == FORMULA_CAST && may_be_16_bits(type) && own->power == 1 &&
                   other.power == 1 && other.base->array && weft_grad_type(other.base) &&
                   !weft_grad_hazards(d, other.base);
        WEFT_EACH (v, mask->free)
            can &= uses(own->base, *v);
        if (!can)
            continue;
        own->base = weft_grad_cast(d, type, true, choice(d, mask, value->args[0], integer(d, 0)));
        return true;
    }
    return false;
}

share weft_grad_sum(deriver *d, domain terms)
{
    if (!terms.indices.count || is_nothing(terms.share))
        return terms.share;
    share sum = {.is_loose = terms.share.is_loose}, inner = {0};
    bool is_guarded = false; /* What may fault must then stay inside. */
    WEFT_EACH (each, terms.share.conditions) {
        bool may_leave = !is_guarded || !(weft_grad_hazards(d, *each) & MAY_FAULT);
        bool leaves = may_leave && !uses_any(*each, terms.indices);
        if (leaves || !may_leave || !tighten(d, terms.indices, *each))
            weft_grad_assume(d, leaves ? &sum : &inner, *each);
        is_guarded |= !leaves;
    }
    sum.is_loose |= is_guarded;
    WEFT_EACH (v, terms.indices)
        sum.is_loose |= !is_fixed(extent_of(d, *v));
    product outside = weft_grad_factors(terms.share.value), inside = {.numerator = 1, .denominator = 1};
    for (struct factor *f = outside.factors; f < outside.factors + outside.count; f++) {
        if (uses_any(f->base, terms.indices) ||
            (is_hazardous(d, *f) && (inner.conditions.count || !assume_a_term(d, &sum, terms.indices)))) {
            inside.factors[inside.count++] = *f;
            f->power = 0;
        }
    }
    inner.conditions.count *= !mask_a_factor(d, &inside, inner.conditions);
    inner.value = weft_grad_from_factors(d, &inside);
    const formula *term = weft_grad_masked(d, inner), *factor = weft_grad_from_factors(d, &outside);
    variables indices = drop_idle_indices(d, terms.indices, term, &factor);
    sum.value = times(d, factor, indices.count ? weft_grad_reduce(d, "sum", indices, term) : term);
    return sum;
}
