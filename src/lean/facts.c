#include "lean/facts.h"

#include <string.h>

#define TERM(...) WEFT_TERM(&f->pool, __VA_ARGS__)

static const weft_term *number(weft_facts *f, weft_wide value)
{
    return weft_term_number(&f->pool, value);
}

static const weft_term *within(weft_facts *f, const weft_term *t, const weft_term *lo, const weft_term *hi)
{
    return TERM(AND, TERM(LE, lo, t), TERM(LT, t, hi));
}

const weft_term *weft_import_term(weft_facts *f, const weft_term *t)
{
    const weft_term *own = weft_term_get(&f->imported, t), *args[3] = {0};
    if (own)
        return own;
    for (int k = 0; k < t->count; k++)
        args[k] = weft_import_term(f, t->args[k]);
    switch (t->kind) {
    case WEFT_TERM_NUMBER: own = number(f, t->value); break;
    case WEFT_TERM_VARIABLE: own = weft_term_variable(&f->pool, t->name, t->least, t->most, 0); break;
    case WEFT_TERM_LET: own = args[0]; break;
    case WEFT_TERM_WITHIN: own = within(f, args[0], args[1], args[2]); break;
    default: own = weft_term_of(&f->pool, t->kind, args);
    }
    weft_term_put(f->pool.arena, &f->imported, t, own);
    return own;
}

/* The rules of `Not`. */
static const weft_term *denial(weft_facts *f, const weft_term *p)
{
    const weft_term *a = p->args[0], *b = p->args[1];
    switch (p->kind) {
    case WEFT_TERM_LE: return TERM(LT, b, a);
    case WEFT_TERM_LT: return TERM(LE, b, a);
    case WEFT_TERM_EQ: return TERM(OR, TERM(LT, a, b), TERM(LT, b, a));
    case WEFT_TERM_TRUE: return TERM(FALSE, NULL);
    case WEFT_TERM_FALSE: return TERM(TRUE, NULL);
    case WEFT_TERM_NOT: return a;
    case WEFT_TERM_OR: return TERM(AND, TERM(NOT, a), TERM(NOT, b));
    case WEFT_TERM_AND: return TERM(OR, TERM(NOT, a), TERM(AND, a, TERM(NOT, b)));
    default: return TERM(OR, TERM(AND, a, TERM(NOT, b)), TERM(AND, TERM(NOT, a), b));
    }
}

static void assume(weft_facts *f, weft_hypothesis *h, const weft_term *p)
{
    const weft_term *a = p->args[0], *b = p->args[1];
    switch (p->kind) {
    case WEFT_TERM_AND: assume(f, h, a), assume(f, h, b); break;
    case WEFT_TERM_NOT: assume(f, h, denial(f, a)); break;
    case WEFT_TERM_LT: assume(f, h, TERM(LE, TERM(ADD, a, number(f, 1)), b)); break;
    case WEFT_TERM_EQ: assume(f, h, TERM(AND, TERM(LE, a, b), TERM(LE, b, a))); break;
    case WEFT_TERM_TRUE:
    case WEFT_TERM_FALSE: assume(f, h, TERM(LE, number(f, p->kind == WEFT_TERM_FALSE), number(f, 0))); break;
    default: WEFT_PUSH(f->pool.arena, f->list, (weft_fact){p, h, h->count++, false});
    }
}

weft_hypothesis *weft_add_hypothesis(weft_facts *f, const weft_term *proposition)
{
    weft_hypothesis *h = WEFT_NEW(f->pool.arena, weft_hypothesis);
    h->first = f->list.count;
    assume(f, h, proposition);
    return h;
}

static const weft_term *at_most(weft_facts *f, const weft_term *t, const weft_term *most)
{
    return within(f, t, number(f, 0), TERM(ADD, most, number(f, 1)));
}

/* The rules of `Atom`. */
static const weft_term *rule_of(weft_facts *f, const weft_term *z)
{
    const weft_term *a = z->args[0], *b = z->args[1], *zero = number(f, 0), *multiple;
    switch (z->kind) {
    case WEFT_TERM_MOD: return TERM(EQ, z, TERM(SUB, a, TERM(MUL, TERM(DIV, a, b), b)));
    case WEFT_TERM_DIV:
        multiple = TERM(MUL, z, b);
        z = within(f, a, multiple, TERM(ADD, multiple, b));
        return b->kind == WEFT_TERM_NUMBER && b->value > 0 ? z : TERM(OR, TERM(LE, b, zero), z);
    case WEFT_TERM_MIN:
        return TERM(AND, TERM(LE, z, a), TERM(AND, TERM(LE, z, b), TERM(OR, TERM(LE, a, z), TERM(LE, b, z))));
    case WEFT_TERM_MAX:
        return TERM(AND, TERM(LE, a, z), TERM(AND, TERM(LE, b, z), TERM(OR, TERM(LE, z, a), TERM(LE, z, b))));
    case WEFT_TERM_IF: return TERM(OR, TERM(AND, a, TERM(EQ, z, b)), TERM(AND, TERM(NOT, a), TERM(EQ, z, z->args[2])));
    case WEFT_TERM_SHIFT_RIGHT:
        return TERM(OR, TERM(AND, TERM(LE, zero, a), at_most(f, z, a)),
                    TERM(AND, TERM(LT, a, zero), within(f, z, a, zero)));
    case WEFT_TERM_BIT_AND:
        return TERM(AND, TERM(OR, TERM(LT, a, zero), at_most(f, z, a)), TERM(OR, TERM(LT, b, zero), at_most(f, z, b)));
    case WEFT_TERM_BIT_XOR: return TERM(OR, TERM(NOT, TERM(EQ, b, zero)), TERM(EQ, z, a));
    default: return TERM(TRUE, NULL);
    }
}

const weft_term *weft_rule_at(weft_facts *f, const weft_term *atom, weft_wide l, weft_wide m)
{
    const weft_term *a = atom->args[0], *b = atom->args[1], *x = number(f, l), *y = number(f, m), *zero = number(f, 0);
    if (atom->kind != WEFT_TERM_MUL)
        return TERM(OR, TERM(NOT, TERM(AND, within(f, a, zero, x), within(f, b, zero, x))), within(f, atom, zero, x));
    const weft_term *sides[] = {TERM(ADD, TERM(MUL, a, y), TERM(MUL, b, x)), TERM(ADD, atom, TERM(MUL, x, y))};
    const weft_term *of_b[] = {TERM(LE, y, b), TERM(LE, b, y)}, *halves[2];
    for (int k = 0; k < 2; k++) {
        const weft_term *elsewhere =
            TERM(AND, TERM(NOT, TERM(AND, TERM(LE, x, a), of_b[k])), TERM(NOT, TERM(AND, TERM(LE, a, x), of_b[!k])));
        halves[k] = TERM(OR, elsewhere, TERM(LE, sides[k], sides[!k]));
    }
    return TERM(AND, halves[0], halves[1]);
}

void weft_number_atoms(weft_facts *f, const weft_term *t)
{
    if (t->kind == WEFT_TERM_NUMBER || weft_term_get(&f->numbers, t))
        return;
    int *place = WEFT_NEW(f->pool.arena, int);
    weft_term_put(f->pool.arena, &f->numbers, t, place);
    for (int k = 0; k < t->count; k++)
        weft_number_atoms(f, t->args[k]);
    if (weft_is_proposition(t) || weft_is_linear_step(t))
        return;
    *place = f->atoms.count;
    WEFT_PUSH(f->pool.arena, f->atoms, t);
    if (t->kind != WEFT_TERM_VARIABLE) {
        const weft_term *rule = rule_of(f, t);
        weft_add_hypothesis(f, rule);
        weft_number_atoms(f, rule);
    }
}

weft_wide *weft_factors_of(weft_facts *f, const weft_term *t)
{
    weft_arena *arena = f->pool.arena;
    weft_wide *factors = (weft_wide *)weft_term_get(&f->rows, t);
    if (factors)
        return factors;
    weft_sum sum = {0};
    if (!weft_sum_add(arena, &sum, t->kind == WEFT_TERM_LE ? TERM(SUB, t->args[1], t->args[0]) : t, 1))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "a number is too large");
    factors = WEFT_NEW_ARRAY(arena, weft_wide, f->atoms.count);
    factors[0] = sum.constant;
    WEFT_EACH (addend, sum.addends) {
        const int *place = weft_term_get(&f->numbers, addend->atom);
        if (!place)
            return NULL;
        factors[*place] = addend->factor;
    }
    weft_term_put(arena, &f->rows, t, factors);
    return factors;
}
