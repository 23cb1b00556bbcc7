/* The conditions of a share. Those on indices alone get one spelling, so that equal ones are one pointer. */
#include "grad/deriver.h"

static bool compares_integers(const formula *e)
{
    return e->kind == FORMULA_OP && e->count == 2 && !e->args[0]->is_float && !e->args[1]->is_float &&
           !e->args[0]->is_vague && !e->args[1]->is_vague;
}

const formula *weft_grad_slack(deriver *d, const formula *condition)
{
    const char *sign = condition->name;
    if (!compares_integers(condition) || (*sign != '<' && *sign != '>') || (sign[1] && sign[1] != '='))
        return NULL;
    return offset(d, minus(d, condition->args[*sign == '<'], condition->args[*sign == '>']), sign[1] ? 0 : -1);
}

const formula *weft_grad_negate(deriver *d, const formula *condition)
{
    static const char *const opposites[][2] = {{"==", "!="}, {"<", ">="}, {">", "<="}};
    const formula *const *args = condition->args;
    if (is_op(condition, "!", 1))
        return args[0];
    if (is_op(condition, "||", 2))
        return binary(d, weft_grad_negate(d, args[0]), "&&", weft_grad_negate(d, args[1]));
    for (int k = 0; k < (compares_integers(condition) ? WEFT_COUNT(opposites) : 1); k++) /* Floats may be NaN. */
        for (int side = 0; side < 2; side++)
            if (is_op(condition, opposites[k][side], 2))
                return binary(d, args[0], opposites[k][!side], args[1]);
    return unary(d, "!", condition);
}

const formula *weft_grad_all(deriver *d, formulas conditions)
{
    const formula *all = NULL;
    WEFT_EACH (each, conditions)
        all = all ? binary(d, all, "&&", *each) : *each;
    return all;
}

const formula *weft_grad_masked(deriver *d, share s)
{
    if (is_nothing(s))
        return integer(d, 0);
    return s.conditions.count ? choice(d, weft_grad_all(d, s.conditions), s.value, integer(d, 0)) : s.value;
}

bool weft_grad_tests(formulas conditions, const formula *condition)
{
    WEFT_EACH (each, conditions)
        if (*each == condition)
            return true;
    return false;
}

/* The indices stand on the left. */
static const formula *spell_inequality(deriver *d, const formula *slack)
{
    affine all = weft_grad_affine(slack), sides[2] = {{0}, {0}};
    for (const struct atom *atom = all.atoms; atom < all.atoms + all.count; atom++) {
        affine *side = &sides[atom->coefficient < 0];
        if (!is_fixed(atom->e))
            side->atoms[side->count++] = (struct atom){atom->e, WEFT_MAX(atom->coefficient, -atom->coefficient)};
    }
    const formula *left = weft_grad_from_affine(d, &sides[!sides[0].count]);
    return sides[0].count ? binary(d, left, ">=", minus(d, left, slack))
                          : binary(d, left, "<", offset(d, plus(d, left, slack), 1));
}

/* Returns whether that has settled it. A least of two that is not negative is two conditions. */
static bool assume_slack(deriver *d, share *s, const formula *slack)
{
    const formula *zero = integer(d, 0);
    if (weft_grad_at_most(d, zero, slack))
        return true;
    if (weft_grad_at_most(d, offset(d, slack, 1), zero))
        return s->is_impossible = true;
    affine a = weft_grad_affine(slack);
    for (const struct atom *atom = a.atoms; atom < a.atoms + a.count; atom++) {
        if (!is_op(atom->e, atom->coefficient > 0 ? "min" : "max", 2) || is_fixed(atom->e))
            continue;
        const formula *rest = weft_grad_combine(d, slack, -atom->coefficient, atom->e);
        for (int k = 0; k < 2; k++)
            weft_grad_assume(d, s,
                             spell_inequality(d, weft_grad_combine(d, rest, atom->coefficient, atom->e->args[k])));
        return true;
    }
    return false;
}

static bool assume_equality(deriver *d, share *s, const formula *a, const formula *b, bool are_same)
{
    bool differ = weft_grad_at_most(d, offset(d, a, 1), b) || weft_grad_at_most(d, offset(d, b, 1), a);
    if (!differ && !(weft_grad_at_most(d, a, b) && weft_grad_at_most(d, b, a)))
        return false;
    s->is_impossible |= differ == are_same;
    return true;
}

void weft_grad_assume(deriver *d, share *s, const formula *condition)
{
    const formula *const *args = condition->args;
    if (is_op(condition, "&&", 2)) {
        weft_grad_assume(d, s, args[0]);
        weft_grad_assume(d, s, args[1]);
        return;
    }
    if (is_named(condition, FORMULA_SYMBOL, "true") || is_named(condition, FORMULA_SYMBOL, "false")) {
        s->is_impossible |= *condition->name == 'f';
        return;
    }
    const formula *slack = weft_grad_slack(d, condition);
    if (slack && assume_slack(d, s, slack))
        return;
    if (compares_integers(condition) && (is_op(condition, "==", 2) || is_op(condition, "!=", 2)) &&
        assume_equality(d, s, args[0], args[1], *condition->name == '='))
        return;
    condition = slack && !condition->has_data ? spell_inequality(d, slack) : condition;
    if (weft_grad_tests(s->conditions, condition))
        return;
    s->conditions.capacity = s->conditions.count; /* Other shares may have the same list. */
    WEFT_PUSH(d->arena, s->conditions, condition);
}

void weft_grad_assume_inside(deriver *d, share *s, const formula *e, const formula *lo, const formula *hi)
{
    weft_grad_assume(d, s, binary(d, e, ">=", lo));
    weft_grad_assume(d, s, binary(d, e, "<", hi));
}

void weft_grad_assume_rewritten(rewriter *r, share *s, share from)
{
    WEFT_EACH (condition, from.conditions)
        weft_grad_assume(r->d, s, weft_grad_rewrite(r, *condition));
    s->value = weft_grad_rewrite(r, from.value);
    s->is_impossible |= from.is_impossible;
    s->is_loose |= from.is_loose;
}
