/* Solves `offset = element` for a site's counters. An offset is nearly always a number in a mixed radix, whose digits
 * are counters, or digits of counters. What the offset leaves open, the site's conditions settle. */
#include "lean/theory.h"

#include <stdlib.h>

#define TERM(...) WEFT_TERM(g->pool, __VA_ARGS__)

enum { MAX_WRITERS = 32 };

typedef struct {
    const weft_term *term, *value;
} equation;

/* A list's capacity is cut when a guess is copied, so that each copy grows apart. */
typedef struct {
    weft_term_pool *pool;
    const weft_store_site *site;
    const weft_term *element;
    weft_writers *found;
    weft_terms facts;
    WEFT_LIST(equation) open, solved;
    WEFT_LIST(equation) quotients; /* Those on the way from digits to their numbers. They are steps of the proof. */
} guess;

static bool has_counter(const weft_term *t)
{
    return t->varies & WEFT_VARIES_BY_COUNTER;
}

static const weft_term *known(const guess *g, const weft_term *t)
{
    WEFT_EACH (each, g->solved) {
        if (each->term == t)
            return each->value;
    }
    return NULL;
}

static const weft_term *resolve_with(const guess *g, const weft_term *t, weft_term_map *done)
{
    const weft_term *result = weft_term_get(done, t), *args[3] = {0};
    if (result || !has_counter(t))
        return result ? result : t;
    if (known(g, t) || t->kind == WEFT_TERM_LET)
        return resolve_with(g, known(g, t) ? known(g, t) : t->args[0], done);
    for (int k = 0; k < t->count; k++)
        args[k] = resolve_with(g, t->args[k], done);
    result = t->count ? weft_term_of(g->pool, t->kind, args) : t;
    weft_term_put(g->pool->arena, done, t, result);
    return result;
}

/* With all that is solved put in. */
static const weft_term *resolve(const guess *g, const weft_term *t)
{
    return resolve_with(g, t, &(weft_term_map){0});
}

static bool follows(const guess *g, const weft_term *goal)
{
    weft_claim claim = weft_with_bounds(g->pool, (weft_claim){.givens = g->facts, .goal = goal});
    return weft_prove(g->pool->arena, &claim, WEFT_PROVE_QUICKLY).certificate;
}

/* The least that it is where the site is reached, as far as can be shown. */
static weft_wide least_of(const guess *g, const weft_term *t)
{
    weft_wide least = t->least, most = t->most;
    for (weft_wide next = least + 1; least < most; next = least + (most - least + 1) / 2) {
        if (follows(g, TERM(LE, weft_term_number(g->pool, next), t)))
            least = next;
        else
            most = next - 1;
    }
    return least;
}

static const weft_term *only_value(const guess *g, const weft_term *t)
{
    const weft_term *least = weft_term_number(g->pool, least_of(g, t));
    return follows(g, TERM(LE, t, least)) ? least : NULL;
}

/* If t is x / c, x % d or x / c % d, returns x. */
static const weft_term *number_of_digit(const weft_term *t)
{
    if (t->kind != WEFT_TERM_DIV && t->kind != WEFT_TERM_MOD)
        return NULL;
    const weft_term *x = t->args[0];
    bool is_inner = t->kind == WEFT_TERM_MOD && x->kind == WEFT_TERM_DIV && !t->args[1]->count && !x->args[1]->count;
    return is_inner ? x->args[0] : x;
}

static void learn(guess *g, const weft_term *atom, const weft_term *value)
{
    if (known(g, atom))
        return;
    WEFT_PUSH(g->pool->arena, g->solved, (equation){atom, value});
    if (atom->kind != WEFT_TERM_VARIABLE && !number_of_digit(atom) && atom->kind <= WEFT_TERM_IF)
        WEFT_PUSH(g->pool->arena, g->open, (equation){atom->kind == WEFT_TERM_LET ? atom->args[0] : atom, value});
}

static void go_on(guess *g);

/* Goes on with a copy, in which the fact holds and there is one more equation. */
static void suppose(const guess *g, const weft_term *fact, equation next, bool is_solved)
{
    guess copy = *g;
    copy.facts.capacity = copy.facts.count;
    copy.solved.capacity = copy.solved.count;
    copy.quotients.capacity = copy.quotients.count;
    copy.open.items = weft_copy(g->pool->arena, g->open.items, (size_t)g->open.count, sizeof(equation));
    copy.open.capacity = copy.open.count;
    WEFT_PUSH(g->pool->arena, copy.facts, fact);
    if (is_solved)
        learn(&copy, next.term, next.value);
    else
        WEFT_PUSH(g->pool->arena, copy.open, next);
    if (g->found->count < MAX_WRITERS && !follows(&copy, TERM(FALSE, NULL)))
        go_on(&copy);
}

static void take_cases(const guess *g, equation e, const weft_term *choice)
{
    const weft_term *const *arms = choice->args + choice->count - 2;
    const weft_term *condition = choice->kind == WEFT_TERM_IF    ? choice->args[0]
                                 : choice->kind == WEFT_TERM_MIN ? TERM(LE, arms[0], arms[1])
                                                                 : TERM(LE, arms[1], arms[0]);
    for (int k = 0; k < 2; k++) {
        weft_sum sum = {0}, chosen = {0};
        weft_sum_add(g->pool->arena, &sum, e.term, 1);
        chosen.constant = sum.constant;
        WEFT_EACH (addend, sum.addends)
            weft_sum_add(g->pool->arena, &chosen, addend->atom == choice ? arms[k] : addend->atom, addend->factor);
        suppose(g, k ? TERM(NOT, condition) : condition, (equation){weft_sum_term(g->pool, &chosen), e.value}, false);
    }
}

static int by_size_of_factor(const void *a, const void *b)
{
    const weft_addend *x = a, *y = b;
    weft_wide gap = weft_wide_abs(y->factor) - weft_wide_abs(x->factor);
    return gap ? (gap > 0) - (gap < 0) : (y->atom->kind == WEFT_TERM_VARIABLE) - (x->atom->kind == WEFT_TERM_VARIABLE);
}

static const weft_term *subtract(const guess *g, const weft_term *t, const weft_sum *sum)
{
    weft_sum difference = {.constant = -sum->constant};
    weft_sum_add(g->pool->arena, &difference, t, 1);
    WEFT_EACH (addend, sum->addends)
        weft_sum_add(g->pool->arena, &difference, addend->atom, -addend->factor);
    return weft_sum_term(g->pool, &difference);
}

/* Each digit is what is left, less the least that the lower ones add up to, over its factor. */
static void read_digits(guess *g, weft_sum digits, const weft_term *value)
{
    qsort(digits.addends.items, (size_t)digits.addends.count, sizeof(weft_addend), by_size_of_factor);
    while (digits.addends.count--) {
        weft_addend digit = *digits.addends.items++;
        weft_wide size = weft_wide_abs(digit.factor);
        const weft_term *rest = weft_sum_term(g->pool, &digits), *only = NULL;
        weft_wide least = least_of(g, rest), start = weft_wide_floor(least, size) * size;
        bool is_aligned = follows(g, TERM(LT, rest, weft_term_number(g->pool, start + size)));
        bool is_digit = is_aligned || follows(g, TERM(LT, rest, weft_term_number(g->pool, least + size)));
        if (!is_digit && (only = only_value(g, digit.atom))) {
            learn(g, digit.atom, only);
            digits.constant += only->value * digit.factor;
        } else if (!is_digit && size == 1 && digit.atom->kind == WEFT_TERM_VARIABLE) {
            /* It makes up for whatever the others come to. */
            learn(g, digit.atom, weft_term_by(g->pool, subtract(g, value, &digits), WEFT_TERM_MUL, digit.factor));
            return;
        } else {
            weft_wide shift = is_aligned ? 0 : least - start; /* Without one, more sites have the same digits. */
            value = weft_term_by(g->pool, value, WEFT_TERM_ADD, -shift);
            const weft_term *quotient =
                weft_term_by(g->pool, weft_term_by(g->pool, value, WEFT_TERM_DIV, size), WEFT_TERM_ADD, -start / size);
            learn(g, digit.atom, digit.factor < 0 ? TERM(NEG, quotient) : quotient);
            value =
                weft_term_let(g->pool, weft_format(g->pool->arena, "rest%s", weft_wide_digits(g->pool->arena, size)),
                              weft_term_by(g->pool, value, WEFT_TERM_MOD, size));
            digits.constant -= start + shift;
        }
    }
}

/* Returns false if it has gone on in copies of the guess. */
static bool solve(guess *g, equation e)
{
    weft_sum sum = {0}, digits = {0}, rest = {0};
    weft_sum_add(g->pool->arena, &sum, e.term, 1);
    digits.constant = sum.constant;
    WEFT_EACH (addend, sum.addends) {
        const weft_term *atom = addend->atom,
                        *value = atom == e.term && atom->kind >= WEFT_TERM_MIN ? atom : resolve(g, atom);
        if (has_counter(value) && atom->kind >= WEFT_TERM_MIN && atom->kind <= WEFT_TERM_IF) {
            take_cases(g, e, atom);
            return false;
        }
        weft_sum_add(g->pool->arena, has_counter(value) ? &digits : &rest, has_counter(value) ? atom : value,
                     addend->factor);
    }
    if (digits.addends.count)
        read_digits(g, digits, subtract(g, e.value, &rest));
    else /* Nothing is left to choose, so it holds only for some elements. */
        WEFT_PUSH(g->pool->arena, g->facts, TERM(EQ, e.term, e.value));
    return true;
}

/* Lowers *most to the greatest value of the unknown that keeps `slack` from being negative, if it can tell. */
static void bound_by(const guess *g, const weft_term *unknown, const weft_term *slack, const weft_term **most)
{
    weft_sum sum = {0}, rest = {0};
    weft_addend part = {0};
    weft_sum_add(g->pool->arena, &sum, slack, 1);
    rest.constant = sum.constant;
    int parts = 0;
    WEFT_EACH (addend, sum.addends) {
        parts += has_counter(addend->atom);
        if (has_counter(addend->atom) && (!part.atom || part.atom->kind != WEFT_TERM_IF))
            part = *addend;
        else if (!has_counter(addend->atom))
            weft_sum_add(g->pool->arena, &rest, addend->atom, addend->factor);
    }
    if (part.atom && part.atom->kind == WEFT_TERM_IF) {
        weft_sum_add(g->pool->arena, &sum, TERM(SUB, part.atom->args[1], part.atom), part.factor);
        bound_by(g, unknown, weft_sum_term(g->pool, &sum), most);
    } else if (parts == 1 && part.factor < 0) {
        const weft_term *bound = weft_term_by(g->pool, weft_sum_term(g->pool, &rest), WEFT_TERM_DIV, -part.factor);
        const weft_term *divisor = part.atom->args[1];
        if (part.atom == unknown)
            *most = *most ? TERM(MIN, *most, bound) : bound;
        else if (part.atom->kind == WEFT_TERM_DIV && divisor->kind == WEFT_TERM_NUMBER)
            bound_by(g, unknown,
                     TERM(SUB, weft_term_by(g->pool, TERM(MUL, bound, divisor), WEFT_TERM_ADD, divisor->value - 1),
                          part.atom->args[0]),
                     most);
    }
}

/* Gives a value to something that the offset says nothing of. Returns false as `solve` does. */
static bool settle(guess *g, const weft_term *unknown)
{
    weft_wide least = least_of(g, unknown), most = -least_of(g, TERM(NEG, unknown));
    const weft_term *ends[] = {weft_term_number(g->pool, least), weft_term_number(g->pool, most)};
    const weft_term *value = least == most ? ends[0] : NULL;
    if (!value && follows(g, TERM(OR, TERM(LE, unknown, ends[0]), TERM(LE, ends[1], unknown)))) {
        for (int k = 0; k < 2; k++)
            suppose(g, TERM(EQ, unknown, ends[k]), (equation){unknown, ends[k]}, true);
        return false;
    }
    for (int k = 0, count = value ? 0 : g->facts.count; k < count; k++) {
        const weft_term *fact = g->facts.items[k], *limit = fact->args[fact->count > 2 ? 2 : 1];
        if (fact->kind == WEFT_TERM_LT || fact->kind == WEFT_TERM_WITHIN)
            bound_by(g, resolve(g, unknown),
                     resolve(g, weft_term_by(g->pool, TERM(SUB, limit, fact->args[0]), WEFT_TERM_ADD, -1)), &value);
    }
    learn(g, unknown, value ? value : ends[0]);
    return true;
}

static weft_wide weight_of(const weft_term *digit, const weft_term *x)
{
    return digit->kind == WEFT_TERM_DIV ? digit->args[1]->value
           : digit->args[0] == x        ? 1
                                        : digit->args[0]->args[1]->value;
}

/* The simplifier may have given the digits of one number in terms of others. */
static const weft_term *value_of_digit(const guess *g, const weft_term *digit)
{
    const weft_term *value = resolve(g, digit);
    for (int k = 0; has_counter(value) && k < g->solved.count; k++) {
        const weft_term *other = g->solved.items[k].term;
        if (other->kind == WEFT_TERM_DIV && other->most == digit->most && follows(g, TERM(EQ, other, digit)))
            value = g->solved.items[k].value;
    }
    return known(g, digit) ? known(g, digit) : has_counter(value) ? NULL : value;
}

/* The value of x / weight from the solved digits of x. If one is missing, it gives NULL and sets *missing. */
static const weft_term *from_digits(guess *g, const weft_term *x, weft_wide weight, const weft_term **missing)
{
    const weft_term *high = weft_term_by(g->pool, x, WEFT_TERM_DIV, weight);
    weft_wide next = 0;
    WEFT_EACH (each, g->solved) {
        const weft_term *digit = each->term, *radix = digit->args[1];
        if (number_of_digit(digit) != x || known(g, high))
            continue;
        if (radix->kind != WEFT_TERM_NUMBER) { /* It is settled by cases, which keeps the rest linear. */
            const weft_term *quotient = known(g, *missing = radix) ? known(g, *missing = TERM(DIV, x, radix)) : NULL;
            const weft_term *rest = quotient ? known(g, *missing = TERM(MOD, x, radix)) : NULL;
            return rest ? TERM(ADD, TERM(MUL, quotient, known(g, radix)), rest) : NULL;
        }
        if (weight_of(digit, x) == weight && digit->kind == WEFT_TERM_MOD && radix->value > 1) {
            const weft_term *above = from_digits(g, x, weight * radix->value, missing);
            if (!above)
                return NULL;
            weft_sum sum = {{&(weft_addend){above, -radix->value}, 1, 1}, 0};
            WEFT_PUSH(g->pool->arena, g->quotients, (equation){TERM(DIV, high, radix), above});
            WEFT_PUSH(g->pool->arena, g->quotients, (equation){high, subtract(g, each->value, &sum)});
            return g->quotients.items[g->quotients.count - 1].value;
        }
        if (weight_of(digit, x) >= 2 * weight && (!next || weight_of(digit, x) < next))
            next = weight_of(digit, x);
    }
    *missing = next ? TERM(MOD, high, weft_term_number(g->pool, next / weight)) : high;
    return next ? NULL : high->least == high->most ? weft_term_number(g->pool, high->least) : value_of_digit(g, high);
}

/* Finds a number whose digits are all solved. Failing that, *missing is a digit of the one that was made last, since
 * that may have digits of the others in it; or else a counter. */
static equation next_number(guess *g, const weft_term **missing)
{
    int latest = -1;
    WEFT_EACH (each, g->solved) {
        const weft_term *x = number_of_digit(each->term), *digit;
        if (!x || known(g, x) || !has_counter(resolve(g, x)))
            continue;
        const weft_term *value = from_digits(g, x, 1, &digit);
        if (value)
            return (equation){x, value};
        *missing = x->id > latest ? digit : *missing;
        latest = WEFT_MAX(latest, x->id);
    }
    WEFT_EACH (counter, g->site->counters)
        *missing = *missing || known(g, *counter) ? *missing : *counter;
    return (equation){0};
}

static void finish(const guess *g)
{
    weft_arena *arena = g->pool->arena;
    weft_writer writer = {0};
    weft_term_map done = {0};
    WEFT_EACH (counter, g->site->counters)
        weft_term_put(arena, &writer.values, *counter,
                      weft_term_let(g->pool, (*counter)->name, resolve_with(g, *counter, &done)));
    for (int k = g->facts.count - 1; k >= g->site->ranges.count; k--)
        weft_term_conjuncts(arena, resolve_with(g, g->facts.items[k], &done), &writer.region);
    for (int k = g->quotients.count - 1; k >= 0; k--)
        WEFT_PUSH(arena, writer.steps,
                  TERM(EQ, g->quotients.items[k].term, resolve_with(g, g->quotients.items[k].value, &done)));
    for (int k = g->solved.count - 1; k >= 0; k--) {
        const weft_term *term = g->solved.items[k].term, *value = resolve_with(g, term, &done);
        WEFT_PUSH(arena, writer.steps, TERM(EQ, term, value));
        if (term->most < WEFT_UNBOUNDED)
            weft_term_conjuncts(arena, weft_term_between(g->pool, value, term->least, term->most), &writer.region);
    }
    WEFT_PUSH(arena, writer.region, TERM(EQ, resolve_with(g, g->site->offset, &done), g->element));
    WEFT_PUSH(arena, *g->found, writer);
}

static void go_on(guess *g)
{
    for (bool goes_on = true; goes_on;) {
        const weft_term *missing = NULL;
        equation e = g->open.count ? (equation){0} : next_number(g, &missing);
        if (g->open.count) {
            goes_on = solve(g, g->open.items[--g->open.count]);
        } else if (e.term) {
            learn(g, e.term, e.value);
        } else {
            goes_on = missing && settle(g, missing);
            if (!missing)
                finish(g);
        }
    }
}

weft_writers weft_guess_writers(weft_term_pool *pool, const weft_store_site *site, const weft_term *element)
{
    weft_writers found = {0};
    guess g = {.pool = pool, .site = site, .element = element, .found = &found};
    WEFT_EACH (range, site->ranges)
        WEFT_PUSH(pool->arena, g.facts, *range);
    WEFT_EACH (condition, site->conditions)
        WEFT_PUSH(pool->arena, g.facts, *condition);
    suppose(&g, WEFT_TERM(pool, TRUE, NULL), (equation){site->offset, element}, false);
    return found;
}
