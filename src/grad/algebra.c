/* Products as lists of factors, and sums of shares with their common factors taken out. All of it is float arithmetic,
 * whatever the types of the factors. */
#include "grad/deriver.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_SPLITS = MAX_FACTORS / 2 - 1, MAX_POWER = 16 };

static struct factor *find_factor(product *p, const formula *base)
{
    for (struct factor *f = p->factors; f < p->factors + p->count; f++)
        if (f->base == base)
            return f;
    return NULL;
}

static void add_factor(product *p, const formula *base, int power)
{
    struct factor *f = find_factor(p, base);
    if (!f)
        *(f = &p->factors[p->count++]) = (struct factor){base, 0};
    if (!(f->power += power))
        memmove(f, f + 1, (size_t)(p->factors + --p->count - f) * sizeof *f);
}

static void gather(product *p, const formula *e, int power, int *splits)
{
    const formula *const *args = e->args;
    bool opens = e->is_float && *splits < MAX_SPLITS && abs(power) < MAX_POWER;
    if (e->kind == FORMULA_NUMBER) {
        *(power > 0 ? &p->numerator : &p->denominator) *= pow(e->number, abs(power));
    } else if (opens && is_op(e, "-", 1)) {
        p->numerator *= power % 2 ? -1 : 1;
        gather(p, args[0], power, splits);
    } else if (opens && (is_op(e, "*", 2) || (is_op(e, "/", 2) && !e->is_doubtful))) {
        ++*splits;
        gather(p, args[0], power, splits);
        gather(p, args[1], *e->name == '*' ? power : -power, splits);
    } else if (opens && is_op(e, "pow", 2) &&
               (is_number(args[1], 2) || is_number(args[1], 3) || is_number(args[1], 4))) {
        gather(p, args[0], power * (int)args[1]->number, splits);
    } else {
        add_factor(p, e, power);
    }
}

product weft_grad_factors(const formula *e)
{
    product p = {.numerator = 1, .denominator = 1};
    gather(&p, e, 1, &(int){0});
    return p;
}

static const formula *append(deriver *d, const formula *so_far, const char *sign, struct factor f)
{
    int count = abs(f.power);
    if (f.base->is_float && count > 1 && count <= 4 && (count > 2 || f.base->kind > FORMULA_READ)) {
        f.base = binary(d, f.base, "pow", integer(d, count));
        count = 1;
    }
    while (count--)
        so_far = so_far ? binary(d, so_far, sign, f.base) : f.base;
    return so_far;
}

/* Floats come first, so that no two integers meet. */
const formula *weft_grad_from_factors(deriver *d, const product *p)
{
    double numerator = p->denominator < 0 ? -p->numerator : p->numerator, denominator = fabs(p->denominator);
    int exponent;
    if (!numerator)
        return integer(d, 0);
    if (denominator && (frexp(denominator, &exponent) == 0.5 || !fmod(numerator, denominator))) {
        numerator /= denominator;
        denominator = 1;
    }
    bool has_float = false, divides = denominator != 1;
    int operations = divides;
    for (const struct factor *f = p->factors; f < p->factors + p->count; f++) {
        divides |= f->power < 0;
        operations += f->power < 0 ? 2 : f->power;
    }
    for (const struct factor *f = p->factors; f < p->factors + p->count; f++)
        has_float |= f->power > 0 && f->base->is_float && !(divides && f->base->is_doubtful);
    bool is_lone = operations == 1 && denominator == 1 && numerator == 1;
    bool shows_number = fabs(numerator) != 1 || (!has_float && !is_lone);
    const formula *result = shows_number ? weft_grad_number(d, numerator, !has_float && operations) : NULL;
    for (int floats = 1; floats >= 0; floats--) {
        for (const struct factor *f = p->factors; f < p->factors + p->count; f++) {
            if (f->power <= 0 || f->base->is_float != floats)
                continue;
            result = result || numerator > 0 ? append(d, result, "*", *f) : unary(d, "-", append(d, NULL, "*", *f));
        }
    }
    for (const struct factor *f = p->factors; f < p->factors + p->count; f++)
        result = f->power < 0 ? append(d, result, "/", *f) : result;
    return denominator == 1 ? result : binary(d, result, "/", weft_grad_number(d, denominator, false));
}

const formula *weft_grad_multiply(deriver *d, const formula *a, const formula *b, int power)
{
    product p = weft_grad_factors(a);
    gather(&p, b, power, &(int){0});
    return weft_grad_from_factors(d, &p);
}

static bool are_like_terms(product *a, product *b)
{
    bool are_like = a->count == b->count && a->denominator == b->denominator;
    for (const struct factor *f = a->factors; are_like && f < a->factors + a->count; f++)
        are_like = find_factor(b, f->base) && find_factor(b, f->base)->power == f->power;
    return are_like;
}

typedef struct addend {
    formulas conditions; /* Those that not all have. */
    product product;
} addend;

typedef WEFT_LIST(addend) addends;

/* A factor that only masked terms have stays under their masks, since it may be NaN or a fault elsewhere. */
static product take_common_factors(addends terms)
{
    product first = terms.items->product,
            common = {.numerator = fabs(first.numerator), .denominator = first.denominator};
    bool is_evaluated = false;
    WEFT_EACH (term, terms) {
        is_evaluated |= !term->conditions.count;
        if (fabs(term->product.numerator) != fabs(first.numerator) || term->product.denominator != first.denominator)
            common.numerator = common.denominator = 1;
    }
    for (const struct factor *f = first.factors; f < first.factors + first.count; f++) {
        int power = is_evaluated || (is_fixed(f->base) && f->power > 0) || is_normaliser(*f) ? f->power : 0;
        WEFT_EACH (term, terms) {
            const struct factor *own = find_factor(&term->product, f->base);
            power = !own || own->power * power <= 0 ? 0 : abs(own->power) < abs(power) ? own->power : power;
        }
        if (power)
            add_factor(&common, f->base, power);
    }
    WEFT_EACH (term, terms) {
        term->product.numerator /= common.numerator;
        term->product.denominator = common.denominator == 1 ? term->product.denominator : 1;
        for (const struct factor *f = common.factors; f < common.factors + common.count; f++)
            add_factor(&term->product, f->base, -f->power);
    }
    return common;
}

static const formula *add_up(deriver *d, addends terms)
{
    if (terms.count == 1 && !terms.items->conditions.count)
        return weft_grad_from_factors(d, &terms.items->product);
    product common = take_common_factors(terms);
    const formula *sum = NULL;
    for (int negative = 0; negative < 2; negative++) {
        common.numerator *= negative && !sum ? -1 : 1;
        const char *sign = negative && sum ? "-" : "+";
        WEFT_EACH (term, terms) {
            product own = term->product;
            if ((own.numerator < 0) != negative)
                continue;
            own.numerator = fabs(own.numerator);
            const formula *e = weft_grad_masked(d, (share){term->conditions, .value = weft_grad_from_factors(d, &own)});
            sum = sum ? binary(d, sum, sign, e) : e;
        }
    }
    add_factor(&common, sum, 1);
    return weft_grad_from_factors(d, &common);
}

static const formula *add_values(deriver *d, formulas values)
{
    addends all = {0}, left = {0};
    WEFT_EACH (value, values) {
        addend own = {.product = weft_grad_factors(*value)};
        int at = 0;
        while (at < all.count && !are_like_terms(&all.items[at].product, &own.product))
            at++;
        weft_grad_spend(d, 1 + at / 8);
        if (at < all.count)
            all.items[at].product.numerator += own.product.numerator;
        else
            WEFT_PUSH(d->arena, all, own);
    }
    WEFT_EACH (term, all)
        if (term->product.numerator)
            WEFT_PUSH(d->arena, left, *term);
    return left.count ? add_up(d, left) : integer(d, 0);
}

const formula *weft_grad_add(deriver *d, const formula *a, const formula *b)
{
    return is_number(a, 0) ? b : is_number(b, 0) ? a : add_values(d, (formulas){(const formula *[]){a, b}, 2, 2});
}

static formulas select_conditions(deriver *d, formulas from, formulas others, bool are_shared)
{
    formulas selected = {0};
    WEFT_EACH (condition, from)
        if (weft_grad_tests(others, *condition) == are_shared)
            WEFT_PUSH(d->arena, selected, *condition);
    return selected;
}

static bool have_same_conditions(const share *a, const share *b)
{
    bool same = a->conditions.count == b->conditions.count;
    WEFT_EACH (condition, a->conditions)
        same = same && weft_grad_tests(b->conditions, *condition);
    return same;
}

shares weft_grad_group(deriver *d, shares all)
{
    shares groups = {0};
    bool *is_taken = WEFT_NEW_ARRAY(d->arena, bool, all.count);
    for (int first = 0; first < all.count; first++) {
        share group = all.items[first];
        formulas values = {0};
        for (int k = first; k < all.count; k++) {
            if (is_taken[k] || is_nothing(all.items[k]) || !have_same_conditions(&group, &all.items[k]))
                continue;
            is_taken[k] = true;
            group.is_loose = all.items[k].is_loose && (group.is_loose || !values.count);
            WEFT_PUSH(d->arena, values, all.items[k].value);
        }
        group.is_impossible = false;
        group.value = values.count == 1 ? *values.items : add_values(d, values);
        if (!is_nothing(group))
            WEFT_PUSH(d->arena, groups, group);
    }
    return groups;
}

static bool are_opposite(deriver *d, formulas a, formulas b)
{
    share opposite = {0};
    if (a.count == 1 && b.count == 1)
        weft_grad_assume(d, &opposite, weft_grad_negate(d, *a.items));
    return opposite.conditions.count == 1 && *opposite.conditions.items == *b.items;
}

share weft_grad_merge(deriver *d, shares all, bool stays_tight)
{
    all = weft_grad_group(d, all);
    if (all.count <= 1)
        return all.count ? *all.items : (share){.value = integer(d, 0)};
    share merged = {all.items->conditions, .is_loose = true};
    WEFT_EACH (s, all)
        merged.conditions = select_conditions(d, merged.conditions, s->conditions, true);
    addends terms = {0};
    const formula *any = NULL;
    bool has_loose = false, has_unmasked = false;
    WEFT_EACH (s, all) {
        formulas own = select_conditions(d, s->conditions, merged.conditions, false);
        WEFT_PUSH(d->arena, terms, (addend){own, weft_grad_factors(s->value)});
        has_loose |= s->is_loose;
        has_unmasked |= !own.count;
        merged.is_loose &= own.count || s->is_loose;
        if (own.count)
            any = any ? binary(d, any, "||", weft_grad_all(d, own)) : weft_grad_all(d, own);
    }
    if (all.count == 2 && are_opposite(d, terms.items[0].conditions, terms.items[1].conditions)) {
        merged.value = choice(d, *terms.items->conditions.items, all.items[0].value, all.items[1].value);
        merged.is_loose = has_loose;
        return merged;
    }
    merged.value = add_up(d, terms);
    if (stays_tight && !has_unmasked) {
        weft_grad_assume(d, &merged, any);
        merged.is_loose = has_loose;
    }
    return merged;
}
