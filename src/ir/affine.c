#include "ir/affine.h"

#include "base/number.h"
#include "ir/range.h"

#include <string.h>

enum { PROOF_DEPTH = 5 };

static int64_t times(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static int64_t plus(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static void add_atom(weft_affine *sum, const weft_expr *atom, int64_t factor)
{
    int at = 0;
    while (at < sum->count && sum->terms[at].atom->id < atom->id)
        at++;
    struct weft_affine_term *term = &sum->terms[at];
    if (at < sum->count && term->atom == atom) {
        term->factor = plus(term->factor, factor);
        if (!term->factor)
            memmove(term, term + 1, (size_t)(--sum->count - at) * sizeof *term);
    } else if (sum->count == WEFT_AFFINE_TERMS) {
        sum->full = true;
    } else if (factor) {
        memmove(term + 1, term, (size_t)(sum->count++ - at) * sizeof *term);
        *term = (struct weft_affine_term){atom, factor};
    }
}

void weft_affine_add(weft_affine *sum, const weft_expr *e, int64_t factor)
{
    if (sum->full)
        return;
    if (weft_is_const(e)) {
        sum->constant = plus(sum->constant, times(e->value.i, factor));
    } else if (weft_is_op(e, WEFT_OP_ADD) || weft_is_op(e, WEFT_OP_SUB)) {
        weft_affine_add(sum, e->args[0], factor);
        weft_affine_add(sum, e->args[1], e->op == WEFT_OP_ADD ? factor : times(factor, -1));
    } else if (weft_is_op(e, WEFT_OP_MUL) && weft_is_const(e->args[1])) {
        weft_affine_add(sum, e->args[0], times(factor, e->args[1]->value.i));
    } else {
        add_atom(sum, e, factor);
    }
}

weft_affine weft_affine_of(const weft_expr *e)
{
    weft_affine sum = {0};
    weft_affine_add(&sum, e, 1);
    return sum.full ? (weft_affine){.count = 1, .terms = {{e, 1}}} : sum;
}

static const weft_expr *raw(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    return weft_raw_op(ir, op, op == WEFT_OP_LT ? WEFT_I32 : WEFT_I64, (const weft_expr *[]){a, b});
}

static const weft_expr *append(weft_ir *ir, const weft_expr *sum, const weft_expr *atom, int64_t factor)
{
    bool subtract = sum && factor < 0 && factor != INT64_MIN;
    int64_t size = subtract ? -factor : factor;
    const weft_expr *term = !atom       ? weft_int(ir, size)
                            : size == 1 ? atom
                                        : raw(ir, WEFT_OP_MUL, atom, weft_int(ir, size));
    return sum ? raw(ir, subtract ? WEFT_OP_SUB : WEFT_OP_ADD, sum, term) : term;
}

const weft_expr *weft_affine_expr(weft_ir *ir, const weft_affine *sum)
{
    const weft_expr *e = NULL;
    for (int negative = 0; negative < 2; negative++)
        for (int k = 0; k < sum->count; k++)
            if ((sum->terms[k].factor < 0) == negative)
                e = append(ir, e, sum->terms[k].atom, sum->terms[k].factor);
    return sum->constant || !e ? append(ir, e, NULL, sum->constant) : e;
}

static bool is_by_constant(const weft_expr *e, weft_op op)
{
    return weft_is_op(e, op) && weft_is_const(e->args[1]) && e->args[1]->value.i > 0;
}

/* Joins neighbouring digits of one number: x / c * c + x % c is x, and x / c % d * c + x % c is x % (c * d). */
static bool join_digits(weft_ir *ir, weft_affine *sum)
{
    for (int low = 0; low < sum->count; low++) {
        struct weft_affine_term rest = sum->terms[low];
        if (!is_by_constant(rest.atom, WEFT_OP_MOD))
            continue;
        const weft_expr *x = rest.atom->args[0];
        int64_t c = rest.atom->args[1]->value.i, both;
        for (int high = 0; high < sum->count; high++) {
            struct weft_affine_term digit = sum->terms[high];
            bool is_mod = is_by_constant(digit.atom, WEFT_OP_MOD);
            if (digit.factor != times(rest.factor, c) || !(is_mod || is_by_constant(digit.atom, WEFT_OP_DIV)))
                continue;
            if ((is_mod ? digit.atom->args[0] : digit.atom) != weft_divi(ir, x, c) ||
                __builtin_mul_overflow(c, digit.atom->args[1]->value.i, &both))
                continue;
            const weft_expr *whole = is_mod ? weft_modi(ir, x, both) : x;
            if (is_mod && !is_by_constant(whole, WEFT_OP_MOD) && whole != x)
                continue;
            add_atom(sum, rest.atom, times(rest.factor, -1));
            add_atom(sum, digit.atom, times(digit.factor, -1));
            weft_affine_add(sum, whole, rest.factor);
            return true;
        }
    }
    return false;
}

const weft_expr *weft_affine_combine(weft_ir *ir, const weft_expr *a, int64_t of_a, const weft_expr *b, int64_t of_b)
{
    weft_affine sum; /* Clearing its terms would take longer than most sums do. */
    sum.count = 0;
    sum.constant = 0;
    sum.full = false;
    weft_affine_add(&sum, a, of_a);
    if (b)
        weft_affine_add(&sum, b, of_b);
    for (int round = 0; round < WEFT_AFFINE_TERMS && !sum.full && join_digits(ir, &sum); round++)
        continue;
    return sum.full ? NULL : weft_affine_expr(ir, &sum);
}

/* Far enough from the ends of i64 that no part of it wraps, and no sum of a few such. */
static bool is_modest(const weft_expr *e)
{
    return e && e->least > INT64_MIN / 8 && e->most < INT64_MAX / 8;
}

/* Writes the sum as unit * quotient + rest. Returns whether rest is in [0, unit). */
static bool split(weft_ir *ir, const weft_affine *sum, int64_t unit, const weft_expr **quotient, const weft_expr **rest)
{
    weft_affine high = {0}, low = {0};
    for (int k = 0; k < sum->count; k++) {
        struct weft_affine_term term = sum->terms[k];
        if (term.factor % unit == 0)
            add_atom(&high, term.atom, term.factor / unit);
        else
            add_atom(&low, term.atom, term.factor);
    }
    int64_t least = weft_affine_expr(ir, &low)->least;
    high.constant = weft_floor_quotient(plus(least, sum->constant), unit);
    low.constant = plus(sum->constant, times(high.constant, -unit));
    *quotient = weft_affine_expr(ir, &high);
    *rest = weft_affine_expr(ir, &low);
    return (*rest)->least >= 0 && (*rest)->most < unit;
}

/* The largest unit, dividing `of` unless that is 0, whose rest is in [0, unit); or 1. */
static int64_t largest_unit(weft_ir *ir, const weft_affine *sum, int64_t of)
{
    int64_t best = 1;
    for (int k = 0; k < sum->count; k++) {
        int64_t unit = sum->terms[k].factor == INT64_MIN ? 1 : (int64_t)weft_common_divisor(sum->terms[k].factor, of);
        const weft_expr *quotient, *rest;
        if (unit > best && split(ir, sum, unit, &quotient, &rest))
            best = unit;
    }
    return best;
}

const weft_expr *weft_affine_divide(weft_ir *ir, weft_op div_or_mod, const weft_expr *e, int64_t positive)
{
    bool is_div = div_or_mod == WEFT_OP_DIV;
    int64_t both;
    if (is_div && is_by_constant(e, WEFT_OP_DIV) && !__builtin_mul_overflow(e->args[1]->value.i, positive, &both))
        return weft_divi(ir, e->args[0], both);
    if (is_by_constant(e, WEFT_OP_MOD) && e->args[1]->value.i % positive == 0)
        return is_div ? weft_modi(ir, weft_divi(ir, e->args[0], positive), e->args[1]->value.i / positive)
                      : weft_modi(ir, e->args[0], positive);
    if (!is_modest(e) || positive > WEFT_SIZE_LIMIT)
        return NULL;
    weft_affine sum = weft_affine_of(e);
    const weft_expr *quotient, *rest;
    if (split(ir, &sum, positive, &quotient, &rest))
        return is_div ? quotient : rest;
    if (!is_modest(rest))
        return NULL;
    if (rest != e)
        return is_div ? weft_add(ir, quotient, weft_divi(ir, rest, positive)) : weft_modi(ir, rest, positive);
    int64_t unit = largest_unit(ir, &sum, positive);
    if (unit == 1)
        return NULL;
    split(ir, &sum, unit, &quotient, &rest);
    return is_div ? weft_divi(ir, quotient, positive / unit)
                  : weft_add(ir, weft_muli(ir, weft_modi(ir, quotient, positive / unit), unit), rest);
}

static bool not_negative(weft_ir *ir, const weft_expr *e, int depth);

/* Whether e stays at or above 0 with `part` taken out, and factor * bound put in. */
static bool holds_with(weft_ir *ir, const weft_expr *e, struct weft_affine_term part, int64_t factor,
                       const weft_expr *bound, int depth)
{
    if (!is_modest(bound))
        return false;
    const weft_expr *rest = weft_affine_combine(ir, e, 1, part.atom, times(part.factor, -1));
    return is_modest(rest) && not_negative(ir, weft_affine_combine(ir, rest, 1, bound, factor), depth - 1);
}

static bool holds_at_bound(weft_ir *ir, const weft_expr *e, struct weft_affine_term term, int depth)
{
    const weft_expr *atom = term.atom;
    bool rises = term.factor > 0;
    if (atom->kind == WEFT_EXPR_VAR && atom->var->lo) {
        const weft_expr *bound = rises ? atom->var->lo : atom->var->hi;
        return !weft_is_const(bound) && holds_with(ir, e, term, term.factor, weft_addi(ir, bound, -!rises), depth);
    }
    if (is_by_constant(atom, WEFT_OP_DIV) && term.factor % atom->args[1]->value.i == 0) {
        int64_t c = atom->args[1]->value.i;
        return holds_with(ir, e, term, term.factor / c, weft_addi(ir, atom->args[0], rises ? 1 - c : 0), depth);
    }
    if (weft_is_op(atom, WEFT_OP_MOD) && !rises && atom->args[1]->least > 0 && !weft_is_const(atom->args[1]))
        return holds_with(ir, e, term, term.factor, weft_addi(ir, atom->args[1], -1), depth);
    if (weft_is_op(atom, WEFT_OP_MIN) || weft_is_op(atom, WEFT_OP_MAX)) {
        bool either = rises == (atom->op == WEFT_OP_MAX);
        if (holds_with(ir, e, term, term.factor, atom->args[0], depth) == either)
            return either;
        return holds_with(ir, e, term, term.factor, atom->args[1], depth);
    }
    return false;
}

static bool not_negative(weft_ir *ir, const weft_expr *e, int depth)
{
    if (!is_modest(e) || e->least >= 0 || e->most < 0 || depth == 0)
        return is_modest(e) && e->least >= 0;
    weft_affine sum = weft_affine_of(e);
    for (int k = sum.count - 1; k >= 0; k--)
        if (holds_at_bound(ir, e, sum.terms[k], sum.count > 4 ? WEFT_MIN(depth, 3) : depth))
            return true;
    return false;
}

bool weft_proves_le(weft_ir *ir, const weft_expr *a, const weft_expr *b)
{
    weft_rewrite_log *log = weft_pause_log(ir);
    bool holds = a == b || a->most <= b->least ||
                 (is_modest(a) && is_modest(b) && not_negative(ir, weft_affine_combine(ir, b, 1, a, -1), PROOF_DEPTH));
    if (log) /* As a minimum, since the constant 1 may not have been made yet. */
        weft_resume_log(ir, log, (weft_logged_rewrite){.op = WEFT_OP_MIN, .args = {a, b}, .result = holds ? a : NULL});
    return holds;
}

const weft_expr *weft_affine_less(weft_ir *ir, const weft_expr *a, const weft_expr *b)
{
    const weft_expr *difference = is_modest(a) && is_modest(b) ? weft_affine_combine(ir, a, 1, b, -1) : NULL, *rest;
    if (!is_modest(difference))
        return NULL;
    if (not_negative(ir, difference, PROOF_DEPTH))
        return weft_truth(ir, false);
    if (weft_proves_le(ir, difference, weft_int(ir, -1)))
        return weft_truth(ir, true);
    weft_affine sum = weft_affine_of(difference);
    int64_t unit = largest_unit(ir, &sum, 0);
    if (unit > 1) {
        split(ir, &sum, unit, &difference, &rest);
        return weft_lti(ir, difference, 0);
    }
    if (sum.count == 1 && sum.terms[0].factor == 1 && is_by_constant(sum.terms[0].atom, WEFT_OP_DIV)) {
        const weft_expr *const *parts = sum.terms[0].atom->args; /* x / c < n is x < n * c. */
        int64_t limit;
        if (!__builtin_mul_overflow(-sum.constant, parts[1]->value.i, &limit))
            return weft_lti(ir, parts[0], limit);
    }
    weft_affine sides[2] = {{0}, {0}};
    for (int k = 0; k < sum.count; k++) {
        int64_t factor = sum.terms[k].factor;
        add_atom(&sides[factor < 0], sum.terms[k].atom, factor < 0 ? times(factor, -1) : factor);
    }
    bool on_right = !sides[1].count || (sides[0].count && sum.constant < 0);
    sides[on_right].constant = on_right ? times(sum.constant, -1) : sum.constant;
    a = weft_affine_expr(ir, &sides[0]);
    b = weft_affine_expr(ir, &sides[1]);
    return is_modest(a) && is_modest(b) ? raw(ir, WEFT_OP_LT, a, b) : NULL;
}

bool weft_coefficient(const weft_expr *e, const weft_var *var, int64_t *coefficient)
{
    weft_affine sum = weft_affine_of(e);
    *coefficient = 0;
    for (int k = 0; k < sum.count; k++) {
        if (sum.terms[k].atom == var->expr)
            *coefficient = sum.terms[k].factor;
        else if (weft_uses(sum.terms[k].atom, var))
            return false;
    }
    return true;
}

static int known_zeros(const weft_expr *e, int depth)
{
    if (weft_is_const(e))
        return e->value.i ? __builtin_ctzll((uint64_t)e->value.i) : 64;
    if (e->kind != WEFT_EXPR_OP || e->count < 2 || e->type != WEFT_I64 || depth == 0)
        return 0;
    bool is_product = e->op == WEFT_OP_MUL;
    if (!is_product && e->op != WEFT_OP_ADD && e->op != WEFT_OP_SUB && e->op != WEFT_OP_MOD && e->op != WEFT_OP_MIN &&
        e->op != WEFT_OP_MAX && e->op != WEFT_OP_SELECT)
        return 0;
    int right = known_zeros(e->args[e->count - 1], depth / 2);
    int left = right || is_product ? known_zeros(e->args[e->count - 2], depth - 1) : 0;
    return is_product ? WEFT_MIN(left + right, 64) : WEFT_MIN(left, right);
}

int64_t weft_known_divisor(const weft_expr *e)
{
    int zeros = known_zeros(e, WEFT_AFFINE_TERMS);
    return (int64_t)1 << WEFT_MIN(zeros, 30);
}

int64_t weft_constant_term(const weft_expr *e)
{
    return weft_affine_of(e).constant;
}
