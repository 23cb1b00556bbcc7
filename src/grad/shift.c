/* A maximum that is only there to keep exponentials in range changes no result, so no gradient goes through it. That is
 * proved by following what a shift of one of its elements does to each later value. */
#include "grad/deriver.h"

/* What becomes of a value if c is added to one element of the maximum. */
typedef struct response {
    enum { STAYS, SHIFTS /* by rate * c */, SCALES /* by exp(rate * c) */, CHANGES } how;
    const formula *rate, *element;
} response;

typedef struct shifting {
    deriver *d;
    array *top;
    memo known; /* For formulas, and for arrays in terms of their axes. */
} shifting;

static const response stays = {STAYS, NULL, NULL}, changes = {CHANGES, NULL, NULL};

static response respond(shifting *s, const formula *e);

static response with_rate(response r, const formula *rate)
{
    r.rate = rate;
    return is_number(rate, 0) ? stays : r;
}

static response join(deriver *d, response a, response b, int sign, unsigned how)
{
    if ((a.how && a.how != how) || (b.how && b.how != how) || (a.how && b.how && a.element != b.element))
        return changes;
    return b.how ? with_rate(b, weft_grad_add(d, a.how ? a.rate : integer(d, 0), times(d, integer(d, sign), b.rate)))
                 : a;
}

static bool is_unmoved(const formula *e, response by)
{
    e = is_op(e, "-", 1) ? e->args[0] : e;
    return by.how == SCALES ? is_number(e, 0) : by.how == SHIFTS && is_named(e, FORMULA_SYMBOL, "inf");
}

static response respond_alike(shifting *s, const formula *a, const formula *b)
{
    response first = respond(s, a), second = respond(s, b);
    if (is_unmoved(a, second) || is_unmoved(b, first))
        return first.how ? first : second;
    bool rates_differ = first.how != second.how || first.element != second.element ||
                        (first.rate && !is_number(weft_grad_add(s->d, first.rate, unary(s->d, "-", second.rate)), 0));
    return rates_differ ? changes : first;
}

static response respond_to_op(shifting *s, const formula *e)
{
    deriver *d = s->d;
    if (is_op(e, "?", 3))
        return respond_alike(s, e->args[1], e->args[2]);
    response a = respond(s, e->args[0]), b = respond(s, e->args[e->count - 1]);
    if (!a.how && !b.how && (e->count < 3 || !respond(s, e->args[1]).how))
        return stays;
    if (is_op(e, "-", 1))
        return a.how == SHIFTS ? join(d, stays, a, -1, SHIFTS) : a;
    if (is_op(e, "+", 2) || is_op(e, "-", 2))
        return a.how == SCALES ? respond_alike(s, e->args[0], e->args[1])
                               : join(d, a, b, *e->name == '+' ? 1 : -1, SHIFTS);
    int power = is_op(e, "*", 2) ? 1 : is_op(e, "/", 2) ? -1 : 0;
    if (power && a.how == SHIFTS && !b.how)
        return with_rate(a, weft_grad_multiply(d, a.rate, e->args[1], power));
    if (power > 0 && b.how == SHIFTS && !a.how)
        return with_rate(b, times(d, b.rate, e->args[0]));
    if (power)
        return join(d, a, b, power, SCALES);
    bool raises = is_op(e, "exp", 1) || is_op(e, "exp2", 1);
    if (raises ? a.how != SHIFTS : a.how != SCALES || !(is_op(e, "log", 1) || is_op(e, "log2", 1)))
        return changes;
    a.how = raises ? SCALES : SHIFTS;
    return e->name[3] ? with_rate(a, weft_grad_multiply(d, a.rate, unary(d, "log", integer(d, 2)), raises ? 1 : -1))
                      : a;
}

static response respond_to_read(shifting *s, const formula *e)
{
    deriver *d = s->d;
    const response *known = weft_grad_recall(&s->known, e->array);
    response r = e->array == s->top ? (response){SHIFTS, integer(d, 1), e} : known ? *known : stays;
    for (int axis = 0; axis < e->count; axis++)
        if (e->array->edges[axis] && (r.how || (e->array->pads[axis] && respond(s, e->array->pads[axis]).how)))
            return changes;
    if (known && r.rate) {
        r.rate = weft_grad_substitute(d, r.rate, axes_of(e->array), e->args);
        r.element = weft_grad_substitute(d, r.element, axes_of(e->array), e->args);
    }
    return r;
}

static response respond_to_loop(shifting *s, const formula *e)
{
    response r = stays;
    for (int k = 0; k < e->count && !r.how; k++)
        r = respond(s, e->args[k]);
    bool passes = r.how == SCALES
                      ? is_named(e, FORMULA_LOOP, "sum")
                      : r.how == SHIFTS && (is_named(e, FORMULA_LOOP, "max") || is_named(e, FORMULA_LOOP, "min"));
    return !r.how || (passes && !uses_any(r.rate, e->bound) && !uses_any(r.element, e->bound)) ? r : changes;
}

static response respond(shifting *s, const formula *e)
{
    if (!is_active(s->d, e))
        return stays;
    const response *known = weft_grad_recall(&s->known, e);
    if (known)
        return *known;
    response r = e->kind == FORMULA_READ   ? respond_to_read(s, e)
                 : e->kind == FORMULA_OP   ? respond_to_op(s, e)
                 : e->kind == FORMULA_CAST ? respond(s, e->args[0])
                 : e->kind == FORMULA_CALL ? respond(s, weft_grad_inline(s->d, e))
                                           : respond_to_loop(s, e);
    weft_grad_remember(s->d, &s->known, e, weft_copy(s->d->arena, &r, 1, sizeof r));
    return r;
}

static bool changes_nothing(shifting *s, const step *from, const step *end)
{
    for (const step *at = from; at < end; at++) {
        if (!at->target) {
            if (!changes_nothing(s, at->body.items, at->body.items + at->body.count) ||
                !changes_nothing(s, at->otherwise.items, at->otherwise.items + at->otherwise.count))
                return false;
            continue;
        }
        response r = respond(s, at->value);
        if (r.how && (!at->target->value || at->target->is_result))
            return false;
        if (r.how)
            weft_grad_remember(s->d, &s->known, at->target, weft_copy(s->d->arena, &r, 1, sizeof r));
    }
    return true;
}

bool weft_grad_is_idle(deriver *d, const step *at, const step *end, arrays *scaled)
{
    shifting s = {d, at->target, {0}};
    if (!changes_nothing(&s, at + 1, end))
        return false;
    for (const step *later = at + 1; later < end; later++) {
        array *a = later->target;
        const response *r = a ? weft_grad_recall(&s.known, a) : NULL;
        if (r && r->how == SCALES && a->rank == s.top->rank && r->element == weft_grad_element(d, s.top, axes_of(a)))
            WEFT_PUSH(d->arena, *scaled, a);
    }
    return true;
}
