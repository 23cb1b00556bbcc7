#include "stage/exponential.h"

#include "stage/product.h"

#include <math.h>

enum { MOST_TERMS = 16, DEEPEST_TERM = 12 };

#define TOLERANCE 0x1p-23 /* Between two constants that were rounded from the same. */

/* A float as a sum of multiples of atoms; the atom NULL stands for 1. */
typedef struct {
    int count;
    const weft_expr *atoms[MOST_TERMS];
    double factors[MOST_TERMS], sizes[MOST_TERMS]; /* The second is of the largest that was added. */
    bool is_full;
} linear;

static void add_atom(linear *sum, const weft_expr *atom, double factor)
{
    int k = 0;
    while (k < sum->count && sum->atoms[k] != atom)
        k++;
    if ((sum->is_full |= k == MOST_TERMS))
        return;
    sum->count += k == sum->count;
    sum->atoms[k] = atom;
    sum->factors[k] += factor;
    sum->sizes[k] = fmax(sum->sizes[k], fabs(factor));
}

static void add(weft_ir *ir, linear *sum, const weft_expr *e, double factor, int depth)
{
    weft_op op = e->kind == WEFT_EXPR_OP && depth < DEEPEST_TERM ? e->op : WEFT_OP_COUNT;
    if (weft_is_const(e)) {
        add_atom(sum, NULL, factor * e->value.f);
    } else if (op == WEFT_OP_NEG) {
        add(ir, sum, e->args[0], -factor, depth + 1);
    } else if (op == WEFT_OP_ADD || op == WEFT_OP_SUB || op == WEFT_OP_FMA) {
        add(ir, sum, op == WEFT_OP_FMA ? weft_mul(ir, e->args[0], e->args[1]) : e->args[0], factor, depth + 1);
        add(ir, sum, e->args[e->count - 1], op == WEFT_OP_SUB ? -factor : factor, depth + 1);
    } else if ((op == WEFT_OP_MUL || op == WEFT_OP_DIV) && weft_is_const(e->args[1])) {
        double by = e->args[1]->value.f;
        add(ir, sum, e->args[0], op == WEFT_OP_MUL ? factor * by : factor / by, depth + 1);
    } else {
        add_atom(sum, e, factor);
    }
}

static bool match_top(weft_ir *ir, const weft_loop *sum, linear exponent, int k, weft_exponential *out)
{
    const weft_expr *top = exponent.atoms[k];
    const weft_loop *loop = top && top->kind == WEFT_EXPR_RESULT ? top->args[0]->loop : NULL;
    double rate = -exponent.factors[k];
    if (!loop || !weft_is_plain_reduction(ir, loop, WEFT_OP_MAX) || loop->lo != sum->lo || loop->hi != sum->hi ||
        weft_uses(top, sum->index) || !(rate > 0x1p-60 && rate < 0x1p60))
        return false;
    out->score = weft_substitute1(ir, loop->terms[0], loop->index, sum->index->expr);
    out->top = top->args[0];
    out->rate = weft_is_op(out->power, WEFT_OP_EXP2) ? rate * M_LN2 : rate;
    add_atom(&exponent, top, rate);
    add(ir, &exponent, out->score, -rate, 0);
    for (int each = 0; each < exponent.count; each++)
        if (!(fabs(exponent.factors[each]) <= TOLERANCE * exponent.sizes[each]))
            return false;
    return !exponent.is_full;
}

bool weft_find_exponential(weft_ir *ir, const weft_loop *sum, const weft_expr *term, weft_exponential *out)
{
    weft_exprs operations = weft_collect(ir, &term, 1, WEFT_EXPR_OP);
    WEFT_EACH (e, operations) {
        linear exponent = {0};
        if (((*e)->op != WEFT_OP_EXP && (*e)->op != WEFT_OP_EXP2) || !(*e)->has_loop || !weft_uses(*e, sum->index))
            continue;
        out->power = *e;
        add(ir, &exponent, (*e)->args[0], 1, 0);
        for (int k = 0; k < exponent.count; k++)
            if (match_top(ir, sum, exponent, k, out))
                return true;
    }
    return false;
}

static bool is_proportional(weft_ir *ir, const weft_expr *e, const weft_exponential *x, int depth)
{
    if (e == x->power || e == weft_zero(ir, e->type))
        return true;
    if (e->kind != WEFT_EXPR_OP || !weft_types[e->type].is_float || depth == DEEPEST_TERM)
        return false;
    int varying = weft_contains(ir, e->args[e->count - 1], x->top) ? e->count - 1 : 0;
    switch (e->op) {
    case WEFT_OP_CAST:
    case WEFT_OP_NEG: return is_proportional(ir, e->args[0], x, depth + 1);
    case WEFT_OP_MUL:
    case WEFT_OP_DIV:
        return (e->op == WEFT_OP_MUL || !varying) && !weft_contains(ir, e->args[!varying], x->top) &&
               is_proportional(ir, e->args[varying], x, depth + 1);
    case WEFT_OP_SELECT:
        return !weft_contains(ir, e->args[0], x->top) && is_proportional(ir, e->args[1], x, depth + 1) &&
               is_proportional(ir, e->args[2], x, depth + 1);
    default: return false;
    }
}

bool weft_is_proportional(weft_ir *ir, const weft_expr *term, const weft_exponential *x)
{
    return is_proportional(ir, term, x, 0);
}
