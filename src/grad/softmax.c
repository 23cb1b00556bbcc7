/* Exponentials against a maximum.
 *
 * A maximum that is only there to keep the exponentials in range changes no result, so no gradient goes through it.
 * That is proved by following what a shift of one of its elements does to each later value.
 *
 * The reciprocal of their total then stays a factor of the adjoints, outside of every sum, until it meets an
 * exponential. The two become exp(x - log_sum_exp), and what is left of the total's own adjoint is a sum over the
 * result: for attention, that is FlashAttention's backward pass. */
#include "grad/deriver.h"

enum { MAX_LETS_OPENED = 3, MAX_OPENED_SIZE = 12 };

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

/* Looks through casts, lets and functions for an operation. */
static const formula *open_to(deriver *d, const formula *e, const char *name, int count)
{
    for (int opened = 0; e && opened <= MAX_LETS_OPENED; opened++) {
        e = uncast(e);
        if (is_op(e, name, count))
            return e;
        e = e->array && e->array->is_given ? NULL : weft_grad_inline(d, e);
    }
    return NULL;
}

static void freeze_if_idle(deriver *d, const step *at, const step *end)
{
    shifting s = {d, at->target, {0}};
    if (!changes_nothing(&s, at + 1, end))
        return;
    for (const step *later = at + 1; later < end; later++) {
        array *total = later->target;
        const response *r = total ? weft_grad_recall(&s.known, total) : NULL;
        if (r && r->how == SCALES && total->rank == s.top->rank && is_named(total->value, FORMULA_LOOP, "sum") &&
            r->element == weft_grad_element(d, s.top, axes_of(total)) && open_to(d, term_of(total->value), "exp", 1))
            total->softmax = weft_copy(d->arena, &(softmax){.top = r->element}, 1, sizeof(softmax));
    }
    s.top->is_frozen = true;
    d->epoch++;
}

/* A scale that stands beside the subtraction is fused with it. */
static const formula *chance_of(deriver *d, const formula *power, const formula *total)
{
    const softmax *known = total->array->softmax;
    const formula *exponent = power->args[0];
    variables axes = axes_of(total->array);
    if (!is_op(exponent, "-", 2) || exponent->args[1] != weft_grad_substitute(d, known->top, axes, total->args))
        return unary(d, "exp", binary(d, exponent, "-", weft_grad_substitute(d, known->log_total, axes, total->args)));
    const formula *score = exponent->args[0], *opened = score->array ? weft_grad_inline(d, score) : NULL;
    score = opened && !opened->has_loop && opened->size <= MAX_OPENED_SIZE && is_op(opened, "*", 2) ? opened : score;
    return unary(d, "exp", binary(d, score, "-", weft_grad_substitute(d, known->log_sum_exp, axes, total->args)));
}

static const formula *name_value(deriver *d, const char *name, const formula *value)
{
    const formula *element = weft_grad_store(d, name, value);
    element->array->is_helper = false;
    return element;
}

static void add_statistics(deriver *d, array *total)
{
    softmax *own = total->softmax;
    const formula *log_total = unary(d, "log", weft_grad_element(d, total, axes_of(total)));
    const formula *sum = binary(d, own->top, "+", log_total), *given = weft_grad_find_output(d, sum);
    total->name = total->is_helper ? "total" : total->name;
    own->log_total = name_value(d, "log_total", log_total);
    bool is_precise = given && (!strcmp(given->array->type, "f32") || !strcmp(given->array->type, "f64"));
    own->log_sum_exp = is_precise ? given : name_value(d, "lse", sum);

    array *weight = uncast(term_of(total->value))->array;
    const formula *power = weight ? open_to(d, weft_grad_element(d, weight, axes_of(weight)), "exp", 1) : NULL;
    const formula *top = power && is_op(power->args[0], "-", 2) ? power->args[0]->args[1] : NULL;
    if (top && top->array == own->top->array)
        own->chance = name_value(d, "p", chance_of(d, power, weft_grad_read(d, total, top->args)))->array;
}

/* A sum of normalised weights times values is differentiated as a quotient. */
static void divide_last(deriver *d, array *a)
{
    const formula *sum = a->value;
    product p = weft_grad_factors(term_of(sum));
    for (struct factor *f = p.factors; p.count > 1 && f < p.factors + p.count; f++) {
        bool is_bare = is_normaliser(*f) && f->power == -1;
        const formula *quotient = f->power == 1 ? open_to(d, f->base, "/", 2) : NULL;
        const formula *total = is_bare ? f->base : quotient ? quotient->args[1] : NULL;
        if (!total || !total->array || !total->array->softmax || uses_any(total, sum->bound))
            continue;
        const char *type = weft_grad_type(f->base);
        if (is_bare)
            f->power = 0;
        else
            f->base = type ? weft_grad_cast(d, type, true, quotient->args[0]) : quotient->args[0];
        const formula *weighted = weft_grad_reduce(d, "sum", indices_of(sum), weft_grad_from_factors(d, &p));
        a->form = binary(d, weft_grad_store(d, a->name, weighted), "/", total);
        return;
    }
}

block weft_grad_find_softmaxes(deriver *d, block body)
{
    block made = {0}, *outer = d->block;
    d->block = &made;
    WEFT_EACH (each, body) {
        step s = *each;
        const formula *loop = s.target && s.target->value && is_active(d, s.value) ? s.value : NULL;
        d->loc = s.loc;
        if (loop && (is_named(loop, FORMULA_LOOP, "max") || is_named(loop, FORMULA_LOOP, "min")))
            freeze_if_idle(d, each, body.items + body.count);
        if (loop && is_named(loop, FORMULA_LOOP, "sum"))
            divide_last(d, s.target);
        s.body = weft_grad_find_softmaxes(d, s.body);
        s.otherwise = weft_grad_find_softmaxes(d, s.otherwise);
        weft_grad_emit(d, s);
        if (loop && s.target->softmax)
            add_statistics(d, s.target);
    }
    d->block = outer;
    return made;
}

/* exp(x) / (1 + exp(x)) would be NaN where the exponential overflows. */
static bool join_sigmoid(deriver *d, product *p)
{
    for (struct factor *sum = p->factors; sum < p->factors + p->count; sum++) {
        for (struct factor *f = p->factors; sum->power < 0 && is_op(sum->base, "+", 2) && f < p->factors + p->count;
             f++) {
            const formula *const *terms = sum->base->args;
            if (f->power != 1 || (terms[0] != f->base && terms[1] != f->base) ||
                !is_number(terms[terms[0] == f->base], 1))
                continue;
            const formula *power = open_to(d, f->base, "exp", 1);
            if (!power)
                continue;
            f->base = unary(d, "sigmoid", power->args[0]);
            sum->power++;
            return true;
        }
    }
    return false;
}

const formula *weft_grad_normalise(deriver *d, const formula *value)
{
    product p = weft_grad_factors(value);
    if (join_sigmoid(d, &p))
        return weft_grad_from_factors(d, &p);
    for (struct factor *total = p.factors; total < p.factors + p.count; total++) {
        for (struct factor *f = p.factors; is_normaliser(*total) && f < p.factors + p.count; f++) {
            const formula *power = f->power == 1 ? open_to(d, f->base, "exp", 1) : NULL;
            if (!power)
                continue;
            const char *type = weft_grad_type(f->base);
            array *stored = total->base->array->softmax->chance;
            const formula *chance = chance_of(d, power, total->base);
            const formula *known = weft_grad_find_output(d, binary(d, uncast(f->base), "/", total->base));
            known = known || !stored ? known : weft_grad_match(d, stored, stored->value, chance);
            chance = known ? known : chance;
            f->base = type ? weft_grad_cast(d, type, true, chance) : chance;
            total->power++;
            return weft_grad_from_factors(d, &p);
        }
    }
    return value;
}
