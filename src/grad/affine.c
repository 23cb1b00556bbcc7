/* Integers as sums of multiples of atoms. Sizes are names, so an inequality is proved by putting bounds in place of the
 * youngest atoms until only sizes are left, which are not negative. */
#include "grad/deriver.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_PROOF_DEPTH = 12, MAX_SUM_SIZE = 256, MAX_COEFFICIENT = 1 << 30 };

static const formula *through_const(const formula *e)
{
    return e->function && e->function->is_const ? through_const(e->function->body) : e;
}

static bool is_small(const formula *e)
{
    e = through_const(e);
    return e->kind == FORMULA_NUMBER && !e->is_float && fabs(e->number) < MAX_COEFFICIENT;
}

/* Indices and data come before sizes, so that a sum reads as a user would write it. */
static bool precedes(const formula *a, const formula *b)
{
    return is_fixed(a) != is_fixed(b) ? is_fixed(b) : a->id < b->id;
}

static bool add_atom(affine *a, const formula *e, int64_t coefficient)
{
    int at = 0;
    while (at < a->count && precedes(a->atoms[at].e, e))
        at++;
    struct atom *atom = &a->atoms[at];
    if (at == a->count || atom->e != e) {
        if (a->count == MAX_ATOMS)
            return false;
        memmove(atom + 1, atom, (size_t)(a->count++ - at) * sizeof *atom);
        *atom = (struct atom){e, 0};
    }
    if (!(atom->coefficient += coefficient))
        memmove(atom, atom + 1, (size_t)(--a->count - at) * sizeof *atom);
    return true;
}

static bool add_to(affine *a, const formula *e, int64_t times)
{
    e = through_const(e);
    if (llabs(times) > MAX_COEFFICIENT || e->size > MAX_SUM_SIZE || e->is_float)
        return add_atom(a, e, times);
    if (is_small(e))
        return !__builtin_add_overflow(a->constant, times * (int64_t)e->number, &a->constant);
    if (is_op(e, "-", 1))
        return add_to(a, e->args[0], -times);
    if (is_op(e, "+", 2) || is_op(e, "-", 2))
        return add_to(a, e->args[0], times) && add_to(a, e->args[1], *e->name == '-' ? -times : times);
    for (int side = 0; side < 2 && is_op(e, "*", 2); side++)
        if (is_small(e->args[side]))
            return add_to(a, e->args[!side], times * (int64_t)through_const(e->args[side])->number);
    return add_atom(a, e, times);
}

affine weft_grad_affine(const formula *e)
{
    affine a = {0};
    return add_to(&a, e, 1) ? a : (affine){.count = 1, .atoms = {{e, 1}}};
}

static const formula *add_term(deriver *d, const formula *sum, int64_t coefficient, const formula *atom)
{
    int64_t shown = sum ? llabs(coefficient) : coefficient;
    const formula *term = !atom         ? integer(d, shown)
                          : shown == 1  ? atom
                          : shown == -1 ? unary(d, "-", atom)
                                        : binary(d, integer(d, shown), "*", atom);
    return sum ? binary(d, sum, coefficient < 0 ? "-" : "+", term) : term;
}

const formula *weft_grad_from_affine(deriver *d, const affine *a)
{
    int first = 0;
    while (first < a->count && a->atoms[first].coefficient < 0)
        first++;
    bool leads = first == a->count && (a->constant > 0 || !a->count);
    const formula *sum = leads              ? integer(d, a->constant)
                         : first < a->count ? add_term(d, NULL, a->atoms[first].coefficient, a->atoms[first].e)
                                            : NULL;
    for (int k = 0; k < a->count; k++)
        sum = k == first ? sum : add_term(d, sum, a->atoms[k].coefficient, a->atoms[k].e);
    return leads || !a->constant ? sum : add_term(d, sum, a->constant, NULL);
}

const formula *weft_grad_combine(deriver *d, const formula *a, int64_t times, const formula *b)
{
    affine sum = {0};
    if (add_to(&sum, a, 1) && add_to(&sum, b, times))
        return weft_grad_from_affine(d, &sum);
    return times ? add_term(d, a, times, b) : a;
}

const formula *weft_grad_scale(deriver *d, const formula *a, const formula *by)
{
    return is_number(a, 0) ? a : offset(d, binary(d, a, "*", by), 0);
}

/* Parts a into `by` times *multiple, and the rest, which it returns. */
static const formula *take_multiples(deriver *d, const formula *a, const formula *by, const formula **multiple)
{
    affine sum = weft_grad_affine(a);
    int64_t number = is_small(by) ? (int64_t)through_const(by)->number : 0;
    *multiple = integer(d, number > 0 ? sum.constant / number : 0);
    a = offset(d, a, number > 0 ? -(sum.constant / number * number) : 0);
    for (const struct atom *atom = sum.atoms; atom < sum.atoms + sum.count; atom++) {
        const formula *e = atom->e;
        if (number > 0 && atom->coefficient % number == 0)
            *multiple = weft_grad_combine(d, *multiple, atom->coefficient / number, e);
        else if (is_op(e, "*", 2) && (e->args[0] == by || e->args[1] == by))
            *multiple = weft_grad_combine(d, *multiple, atom->coefficient, e->args[e->args[0] == by]);
        else
            continue;
        a = weft_grad_combine(d, a, -atom->coefficient, e);
    }
    return a;
}

static bool is_digit(deriver *d, const formula *e, const formula *base)
{
    return weft_grad_is_inside(d, e, &(variable){.lo = integer(d, 0), .hi = base});
}

const formula *weft_grad_quotient(deriver *d, const formula *a, const formula *by)
{
    const formula *multiple, *rest = take_multiples(d, a, by, &multiple);
    if (is_small(rest) && is_small(by) && by->number > 0)
        return offset(d, multiple, (int64_t)floor(rest->number / by->number));
    return is_digit(d, rest, by) ? multiple : plus(d, multiple, binary(d, rest, "/", by));
}

const formula *weft_grad_remainder(deriver *d, const formula *a, const formula *by)
{
    const formula *multiple, *rest = take_multiples(d, a, by, &multiple);
    return is_digit(d, rest, by) ? rest : binary(d, rest, "%", by);
}

int64_t weft_grad_coefficient(const formula *e, const variable *v)
{
    affine a = weft_grad_affine(e);
    int64_t coefficient = 0;
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++)
        if (atom->e == v->node)
            coefficient = atom->coefficient;
        else if (uses(atom->e, v))
            return 0;
    return coefficient;
}

static bool is_natural(deriver *d, const formula *e)
{
    return is_fixed(e) && weft_grad_at_most(d, integer(d, 0), e);
}

/* Of an atom that is no min or max. */
static const formula *bound_atom(deriver *d, const formula *e, bool is_upper, const variables *without)
{
    if (e->variable)
        return !e->variable->lo ? NULL : is_upper ? offset(d, e->variable->hi, -1) : e->variable->lo;
    if (is_op(e, "%", 2) && is_natural(d, e->args[1]))
        return is_upper ? offset(d, e->args[1], -1) : integer(d, 0);
    if (is_op(e, "clamp", 3))
        return is_upper ? e->args[2] : binary(d, e->args[1], "min", e->args[2]);
    bool divides = is_op(e, "/", 2);
    if (!divides && !is_op(e, "*", 2))
        return NULL;
    int side = !divides && !is_fixed(e->args[1]);
    const formula *a = e->args[side], *by = e->args[!side];
    if (!is_natural(d, by))
        return NULL;
    if (is_fixed(a))
        return !is_natural(d, a) ? NULL : !is_upper ? integer(d, 0) : divides ? a : NULL;
    a = weft_grad_bound(d, a, is_upper, without);
    return !a ? NULL : divides ? weft_grad_quotient(d, a, by) : weft_grad_scale(d, a, by);
}

static bool is_extreme(const formula *e)
{
    return is_op(e, "min", 2) || is_op(e, "max", 2);
}

static int age_of(const formula *e)
{
    return e->free.count ? e->free.items[e->free.count - 1]->id : 0;
}

static const formula *exchange(deriver *d, const formula *sum, const struct atom *atom, const formula *with)
{
    return weft_grad_combine(d, weft_grad_combine(d, sum, -atom->coefficient, atom->e), atom->coefficient, with);
}

static bool is_never_negative(deriver *d, const formula *e, int depth)
{
    affine a = weft_grad_affine(e);
    const struct atom *last = NULL;
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++) {
        bool is_size = atom->e->kind == FORMULA_SYMBOL && atom->e->position == SYMBOL_SIZE;
        if (!(is_size && atom->coefficient > 0) && (!last || age_of(atom->e) >= age_of(last->e)))
            last = atom;
    }
    if (!last || depth == MAX_PROOF_DEPTH)
        return !last && a.constant >= 0;
    bool is_upper = last->coefficient < 0;
    const formula *const *args = last->e->args;
    if (is_extreme(last->e)) {
        bool needs_both = is_upper == is_op(last->e, "max", 2);
        return is_never_negative(d, exchange(d, e, last, args[0]), depth + 1) != needs_both
                   ? !needs_both
                   : is_never_negative(d, exchange(d, e, last, args[1]), depth + 1);
    }
    int64_t divisor = is_op(last->e, "/", 2) && is_small(args[1]) ? (int64_t)args[1]->number : 0;
    if (is_upper && divisor > 0 && last->coefficient % divisor == 0)
        return is_never_negative(
            d, weft_grad_combine(d, exchange(d, e, last, integer(d, 0)), last->coefficient / divisor, args[0]),
            depth + 1);
    const formula *bound = bound_atom(d, last->e, is_upper, NULL);
    return bound && is_never_negative(d, exchange(d, e, last, bound), depth + 1);
}

bool weft_grad_at_most(deriver *d, const formula *a, const formula *b)
{
    return is_never_negative(d, minus(d, b, a), 0);
}

bool weft_grad_is_inside(deriver *d, const formula *e, const variable *axis)
{
    return axis->lo && weft_grad_at_most(d, axis->lo, e) && weft_grad_at_most(d, offset(d, e, 1), axis->hi);
}

const formula *weft_grad_extreme(deriver *d, const char *which, const formula *a, const formula *b)
{
    bool is_max = !strcmp(which, "max");
    return weft_grad_at_most(d, b, a)   ? (is_max ? a : b)
           : weft_grad_at_most(d, a, b) ? (is_max ? b : a)
                                        : binary(d, a, which, b);
}

const formula *weft_grad_bound(deriver *d, const formula *e, bool is_upper, const variables *without)
{
    affine a = weft_grad_affine(e);
    const struct atom *last = NULL;
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++)
        if ((without ? uses_any(atom->e, *without) : !is_fixed(atom->e)) &&
            (!last || age_of(atom->e) > age_of(last->e)))
            last = atom;
    if (!last)
        return weft_grad_from_affine(d, &a);
    bool rises = is_upper == (last->coefficient > 0);
    const formula *bound;
    if (is_extreme(last->e)) {
        const formula *first = weft_grad_bound(d, last->e->args[0], rises, without);
        const formula *second = weft_grad_bound(d, last->e->args[1], rises, without);
        bool needs_both = rises == is_op(last->e, "max", 2);
        bound = first && second ? weft_grad_extreme(d, last->e->name, first, second)
                : needs_both    ? NULL
                : first         ? first
                                : second;
    } else {
        bound = bound_atom(d, last->e, rises, without);
    }
    bound = bound ? weft_grad_bound(d, exchange(d, e, last, bound), is_upper, without) : NULL;
    const variable *hull = last->e->variable && last->e->variable->lo && !without ? last->e->variable->hull : NULL;
    if (bound || !hull)
        return bound;
    return weft_grad_bound(d, exchange(d, e, last, rises ? offset(d, hull->hi, -1) : hull->lo), is_upper, without);
}

variable *weft_grad_hull(deriver *d, const variable *v)
{
    const formula *lo = weft_grad_bound(d, v->lo, false, NULL), *hi = weft_grad_bound(d, v->hi, true, NULL);
    lo = lo || !v->hull ? lo : v->hull->lo;
    hi = hi || !v->hull ? hi : v->hull->hi;
    return lo && hi ? weft_grad_variable(d, v->name, lo, hi) : NULL;
}
