/* Exponentials over their total.
 *
 * The total's reciprocal stays a factor of the adjoints, outside of every sum, until it meets an exponential. The two
 * become exp(x - log_sum_exp), and what is left of the total's own adjoint is a sum over the result. For attention,
 * that is FlashAttention's backward pass. */
#include "grad/deriver.h"

enum { MAX_OPENED = 4, MAX_OPENED_SIZE = 12 };

static const formula *open_once(deriver *d, const formula *e)
{
    return e->array && e->array->is_given ? NULL : weft_grad_inline(d, e);
}

/* Looks through casts, lets and functions for an operation. */
static const formula *open_to(deriver *d, const formula *e, const char *name, int count)
{
    for (int opened = 0; e && opened < MAX_OPENED; opened++, e = open_once(d, e))
        if (is_op(e = uncast(e), name, count))
            return e;
    return NULL;
}

static const formula *open_exponential(deriver *d, const formula *e)
{
    const formula *of_two = open_to(d, e, "exp2", 1);
    return of_two ? unary(d, "exp", binary(d, of_two->args[0], "*", unary(d, "log", integer(d, 2))))
                  : open_to(d, e, "exp", 1);
}

static void freeze_if_idle(deriver *d, const step *at, const step *end)
{
    arrays scaled = {0};
    if (!weft_grad_is_idle(d, at, end, &scaled))
        return;
    WEFT_EACH (total, scaled) {
        softmax own = {.top = weft_grad_element(d, at->target, axes_of(*total))};
        if (is_named((*total)->value, FORMULA_LOOP, "sum") && open_exponential(d, term_of((*total)->value)))
            (*total)->softmax = weft_copy(d->arena, &own, 1, sizeof own);
    }
    at->target->is_frozen = true;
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

/* Only the backward pass reads the normalised weights, so they go to the `last` steps. */
static void add_statistics(deriver *d, array *total, block *last)
{
    softmax *own = total->softmax;
    const formula *log_total = unary(d, "log", weft_grad_element(d, total, axes_of(total)));
    const formula *sum = binary(d, own->top, "+", log_total), *given = weft_grad_find_output(d, sum);
    total->name = total->is_helper ? "total" : total->name;
    own->log_total = name_value(d, "log_total", log_total);
    bool is_precise = given && (!strcmp(given->array->type, "f32") || !strcmp(given->array->type, "f64"));
    own->log_sum_exp = is_precise ? given : name_value(d, "lse", sum);

    array *weight = uncast(term_of(total->value))->array;
    const formula *power = weight ? open_exponential(d, weft_grad_element(d, weight, axes_of(weight))) : NULL;
    const formula *top = power && is_op(power->args[0], "-", 2) ? power->args[0]->args[1] : NULL;
    block *body = d->block;
    d->block = last;
    if (top && top->array == own->top->array)
        own->chance = name_value(d, "p", chance_of(d, power, weft_grad_read(d, total, top->args)))->array;
    d->block = body;
}

/* Gives a new factor for one, or NULL. */
typedef const formula *factor_rule(deriver *d, struct factor f, const formula **total);

/* Applies the rule to the first factor that takes it, also inside casts, lets and masks. NULL if none does. */
static const formula *change_a_factor(deriver *d, const formula *e, factor_rule *rule, const formula **total, int depth)
{
    product p = weft_grad_factors(e);
    for (int turn = 0; turn < 2 && depth < MAX_OPENED; turn++) {
        for (struct factor *f = p.factors; f < p.factors + p.count; f++) {
            const formula *bare = uncast(f->base), *changed = turn ? NULL : rule(d, *f, total);
            bool is_mask = is_op(bare, "?", 3) && is_number(bare->args[2], 0);
            const formula *inner = !turn || f->power != 1 ? NULL
                                   : is_mask              ? bare->args[1]
                                   : bare != f->base      ? bare
                                                          : open_once(d, bare);
            changed = inner ? change_a_factor(d, inner, rule, total, depth + 1) : changed;
            if (!changed)
                continue;
            changed = inner && is_mask ? choice(d, bare->args[0], changed, bare->args[2]) : changed;
            const char *type = f->power > 0 ? weft_grad_type(f->base) : NULL;
            *f = (struct factor){type ? weft_grad_cast(d, type, true, changed) : changed, !is_number(changed, 1)};
            return weft_grad_from_factors(d, &p);
        }
    }
    return NULL;
}

/* Takes the division by a total away, whether it is written as one or as exp(x - (top + log(total))). */
static const formula *undivide(deriver *d, struct factor f, const formula **total)
{
    if (is_normaliser(f) && f.power == -1) {
        *total = f.base;
        return integer(d, 1);
    }
    const formula *exponent = f.power == 1 && is_op(f.base, "exp", 1) ? f.base->args[0] : NULL;
    const formula *level = exponent && is_op(exponent, "-", 2) ? open_to(d, exponent->args[1], "+", 2) : NULL;
    for (int side = 0; level && side < 2; side++) {
        const formula *sum = is_op(level->args[side], "log", 1) ? level->args[side]->args[0] : level;
        if (!sum->array || !sum->array->softmax)
            continue;
        *total = sum;
        return unary(d, "exp", binary(d, exponent->args[0], "-", level->args[!side]));
    }
    return NULL;
}

/* A sum of normalised weights times values is differentiated as a quotient. */
static void divide_last(deriver *d, array *a)
{
    const formula *sum = a->value, *total = NULL;
    const formula *term =
        weft_grad_factors(term_of(sum)).count > 1 ? change_a_factor(d, term_of(sum), undivide, &total, 0) : NULL;
    if (term && !uses_any(total, sum->bound))
        a->form = binary(d, weft_grad_store(d, a->name, weft_grad_reduce(d, "sum", indices_of(sum), term)), "/", total);
}

static bool weighs_narrow_values(const formula *sum)
{
    product p = sum && is_named(sum, FORMULA_LOOP, "sum") ? weft_grad_factors(term_of(sum)) : (product){0};
    for (const struct factor *f = p.factors; p.count > 1 && f < p.factors + p.count; f++)
        if (f->base->array && may_be_16_bits(weft_grad_type(f->base)))
            return true;
    return false;
}

/* If attention's statistics must be found again, its result is too. The two are then one fused pass, as they were. */
static void repeat_attention(deriver *d, array *a)
{
    const formula *value = a->form ? a->form : uncast(a->value);
    const array *weighted = is_op(value, "/", 2) ? value->args[0]->array : NULL,
                *total = weighted ? value->args[1]->array : NULL;
    if (!total || !total->softmax || total->softmax->log_sum_exp->array->is_given ||
        !weighs_narrow_values(weighted->value))
        return;
    const formula *own = weft_grad_element(d, a, axes_of(a)),
                  *given = a->is_given ? own : weft_grad_find_output(d, own);
    if (given)
        a->stand_in = name_value(d, weft_format(d->arena, "%s_again", given->array->name),
                                 weft_grad_cast(d, given->array->type, true, value));
}

block weft_grad_find_softmaxes(deriver *d, block body, bool saves)
{
    block made = {0}, last = {0}, *outer = d->block;
    d->block = &made;
    WEFT_EACH (each, body) {
        step s = *each;
        const formula *loop = s.target && s.target->value && is_active(d, s.value) ? s.value : NULL;
        d->loc = s.loc;
        if (loop && (is_named(loop, FORMULA_LOOP, "max") || is_named(loop, FORMULA_LOOP, "min")))
            freeze_if_idle(d, each, body.items + body.count);
        if (loop && is_named(loop, FORMULA_LOOP, "sum"))
            divide_last(d, s.target);
        s.body = weft_grad_find_softmaxes(d, s.body, saves);
        s.otherwise = weft_grad_find_softmaxes(d, s.otherwise, saves);
        weft_grad_emit(d, s);
        if (loop && s.target->softmax)
            add_statistics(d, s.target, &last);
        if (loop && !saves)
            repeat_attention(d, s.target);
    }
    WEFT_EACH (s, last)
        weft_grad_emit(d, *s);
    d->block = outer;
    return made;
}

/* The x of a divisor 1 + exp(x), or NULL. */
static const formula *exponent_under(deriver *d, struct factor f)
{
    for (int side = 0; side < 2 && f.power < 0 && is_op(f.base, "+", 2); side++) {
        const formula *power = is_number(f.base->args[side], 1) ? open_to(d, f.base->args[!side], "exp", 1) : NULL;
        if (power)
            return power->args[0];
    }
    return NULL;
}

/* A sigmoid that is written out gets its name, since exp(x) / (1 + exp(x)) is NaN where the exponential overflows. */
static const formula *name_sigmoids(deriver *d, const formula *value)
{
    product p = weft_grad_factors(value);
    bool changes = false;
    for (struct factor *f = p.factors; f < p.factors + p.count; f++) {
        const formula *x = exponent_under(d, *f);
        if (x)
            *f = (struct factor){unary(d, "sigmoid", times(d, integer(d, -1), x)), -f->power};
        changes |= x != NULL;
    }
    for (struct factor *f = p.factors; f < p.factors + p.count; f++) {
        const formula *power = f->power == 1 ? open_to(d, f->base, "exp", 1) : NULL;
        struct factor *other = p.factors;
        while (power && other < p.factors + p.count &&
               !(other->power > 0 && is_op(other->base, "sigmoid", 1) &&
                 other->base->args[0] == times(d, integer(d, -1), power->args[0])))
            other++;
        if (!power || other == p.factors + p.count)
            continue;
        f->base = --other->power ? binary(d, integer(d, 1), "-", other->base) : unary(d, "sigmoid", power->args[0]);
        changes = true;
    }
    return changes ? weft_grad_from_factors(d, &p) : value;
}

static const formula *divide(deriver *d, struct factor f, const formula **total)
{
    const formula *power = f.power == 1 ? open_exponential(d, f.base) : NULL;
    if (!power)
        return NULL;
    array *stored = (*total)->array->softmax->chance;
    const formula *chance = chance_of(d, power, *total);
    const formula *known = weft_grad_find_output(d, binary(d, uncast(f.base), "/", *total));
    known = known || !stored ? known : weft_grad_match(d, stored, stored->value, chance);
    return known ? known : chance;
}

const formula *weft_grad_normalise(deriver *d, const formula *value)
{
    value = name_sigmoids(d, value);
    product p = weft_grad_factors(value);
    for (struct factor *total = p.factors; total < p.factors + p.count; total++) {
        if (!is_normaliser(*total))
            continue;
        total->power++;
        const formula *joined = change_a_factor(d, weft_grad_from_factors(d, &p), divide, &total->base, 0);
        if (joined)
            return joined;
        total->power--;
    }
    return value;
}

/* The condition under which a score is not -inf, or NULL. */
static const formula *find_mask(deriver *d, const formula *score, int depth)
{
    const formula *masked = open_to(d, score, "?", 3), *sum = depth < MAX_OPENED ? open_to(d, score, "+", 2) : NULL;
    for (int k = 1; masked && k < 3; k++)
        if (is_op(masked->args[k], "-", 1) && is_named(masked->args[k]->args[0], FORMULA_SYMBOL, "inf"))
            return k == 2 ? masked->args[0] : weft_grad_negate(d, masked->args[0]);
    const formula *found = sum ? find_mask(d, sum->args[1], depth + 1) : NULL;
    return found || !sum ? found : find_mask(d, sum->args[0], depth + 1);
}

void weft_grad_assume_unmasked(deriver *d, share *s)
{
    product p = weft_grad_factors(s->value);
    for (const struct factor *f = p.factors; f < p.factors + p.count; f++) {
        const formula *power = f->power > 0 && f->base->has_data ? open_to(d, f->base, "exp", 1) : NULL;
        const formula *mask = power && is_op(power->args[0], "-", 2) ? find_mask(d, power->args[0]->args[0], 0) : NULL;
        if (mask && !mask->has_data)
            weft_grad_assume(d, s, mask);
    }
}
