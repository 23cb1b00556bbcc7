#include "lean/meaning.h"

#define TERM(...) WEFT_TERM(pool, __VA_ARGS__)

weft_span weft_span_of_type(weft_type type)
{
    weft_wide size = type == WEFT_BOOL ? 2 : (weft_wide)1 << (8 * weft_types[type].bytes);
    return weft_types[type].is_signed ? (weft_span){-size / 2, size / 2 - 1} : (weft_span){0, size - 1};
}

weft_span weft_claimed_span(const weft_expr *e)
{
    if (weft_is_const(e) && e->type == WEFT_U64)
        return (weft_span){(uint64_t)e->value.i, (uint64_t)e->value.i};
    return e->type == WEFT_U64 && e->least < 0 ? weft_span_of_type(WEFT_U64) : (weft_span){e->least, e->most};
}

bool weft_is_followed(const weft_expr *e)
{
    if (e->kind != WEFT_EXPR_OP || !weft_is_integer(e) || !weft_is_integer(e->args[e->count - 1]))
        return false;
    return e->op <= WEFT_OP_MAX && e->op != WEFT_OP_POPCOUNT && (e->op != WEFT_OP_SHL || weft_is_const(e->args[1]));
}

static const weft_term *wrap(weft_term_pool *pool, const weft_term *t, weft_type type)
{
    weft_span all = weft_span_of_type(type);
    if (t->least >= all.least && t->most <= all.most)
        return t;
    t = TERM(MOD, weft_term_by(pool, t, WEFT_TERM_ADD, -all.least), weft_term_number(pool, all.most - all.least + 1));
    return weft_term_by(pool, t, WEFT_TERM_ADD, all.least);
}

static const weft_term *divide(weft_term_pool *pool, weft_term_kind kind, const weft_term *a, const weft_term *b)
{
    const weft_term *zero = weft_term_number(pool, 0), *rest = zero;
    if (b->least < 0) {
        rest = weft_term_of(pool, kind, (const weft_term *[3]){TERM(NEG, a), TERM(NEG, b)});
        rest = kind == WEFT_TERM_MOD ? TERM(NEG, rest) : rest;
        rest = b->most < 0 ? rest : TERM(IF, TERM(LT, b, zero), rest, zero);
    }
    const weft_term *plain = weft_term_of(pool, kind, (const weft_term *[3]){a, b});
    return b->least > 0 ? plain : b->most <= 0 ? rest : TERM(IF, TERM(LT, zero, b), plain, rest);
}

static const weft_term *shift(weft_term_pool *pool, const weft_expr *e, const weft_term *a, const weft_term *count)
{
    int width = 8 * weft_types[e->type].bytes;
    const weft_term *zero = weft_term_number(pool, 0), *all = weft_term_number(pool, width);
    if (count->kind != WEFT_TERM_NUMBER)
        return TERM(SHIFT_RIGHT, a, count->least >= 0 ? count : TERM(IF, TERM(LT, count, zero), all, count));
    bool is_within = count->value >= 0 && count->value < width;
    const weft_term *power = weft_term_number(pool, (weft_wide)1 << (is_within ? count->value : width));
    return e->op == WEFT_OP_SHR ? TERM(DIV, a, power) : is_within ? TERM(MUL, a, power) : zero;
}

static const weft_term *as_integer(weft_term_pool *pool, const weft_term *proposition)
{
    return TERM(IF, proposition, weft_term_number(pool, 1), weft_term_number(pool, 0));
}

const weft_term *weft_exact_result(weft_term_pool *pool, const weft_expr *e, const weft_term *const *operands)
{
    const weft_term *a = operands[0], *b = operands[1];
    switch (e->op) {
    case WEFT_OP_CAST:
        return e->type == WEFT_BOOL ? as_integer(pool, TERM(NOT, TERM(EQ, a, weft_term_number(pool, 0)))) : a;
    case WEFT_OP_BITCAST: return a;
    case WEFT_OP_NEG: return TERM(NEG, a);
    case WEFT_OP_ADD: return TERM(ADD, a, b);
    case WEFT_OP_SUB: return TERM(SUB, a, b);
    case WEFT_OP_MUL: return TERM(MUL, a, b);
    case WEFT_OP_DIV: return divide(pool, WEFT_TERM_DIV, a, b);
    case WEFT_OP_MOD: return divide(pool, WEFT_TERM_MOD, a, b);
    case WEFT_OP_SHL:
    case WEFT_OP_SHR: return shift(pool, e, a, b);
    case WEFT_OP_BIT_AND:
        if (b->kind == WEFT_TERM_NUMBER && b->value >= 0 && !(b->value & (b->value + 1)))
            return TERM(MOD, a, weft_term_number(pool, b->value + 1));
        return TERM(BIT_AND, a, b);
    case WEFT_OP_BIT_OR: return TERM(BIT_OR, a, b);
    case WEFT_OP_BIT_XOR: return TERM(BIT_XOR, a, b);
    case WEFT_OP_BIT_NOT: return TERM(SUB, weft_term_number(pool, -1), a);
    case WEFT_OP_SELECT: return TERM(IF, a, b, operands[2]);
    case WEFT_OP_ABS: return TERM(MAX, a, TERM(NEG, a));
    case WEFT_OP_MIN: return TERM(MIN, a, b);
    case WEFT_OP_MAX: return TERM(MAX, a, b);
    default: return NULL;
    }
}

const weft_term *weft_any_value(weft_meaning *m, const weft_expr *e, unsigned varies)
{
    weft_span span = weft_span_of_type(weft_is_truth_operation(e) ? WEFT_BOOL : e->type);
    if (e->kind == WEFT_EXPR_CALL && e->value.i)
        span = weft_claimed_span(e);
    if (e->buffer && e->buffer->table) {
        const weft_term *outside = e->count > 1 ? weft_integer_of(m, e->args[e->count - 1]) : NULL;
        span = outside ? (weft_span){WEFT_MIN(outside->least, 0), WEFT_MAX(outside->most, 0)} : (weft_span){0, 0};
        for (const weft_number *item = e->buffer->table; item < e->buffer->table + e->buffer->count; item++) {
            weft_wide value = e->type == WEFT_U64 ? (weft_wide)(uint64_t)item->i : item->i;
            span = (weft_span){WEFT_MIN(span.least, value), WEFT_MAX(span.most, value)};
        }
    }
    const char *name = e->var ? e->var->name : e->buffer ? e->buffer->name : "value";
    return weft_term_variable(m->pool, name, span.least, span.most, varies);
}

static const weft_term *keep(weft_meaning *m, weft_expr_map *map, const weft_expr *e, const weft_term *t)
{
    weft_map_put(m->pool->arena, map, e, t);
    return t;
}

const weft_term *weft_unreduced(weft_meaning *m, const weft_expr *e)
{
    const weft_term *known = weft_map_get(&m->unreduced, e), *operands[3] = {0};
    if (known || !weft_is_ring_operation(e))
        return known ? known : weft_integer_of(m, e);
    for (int k = 0; k < e->count; k++)
        operands[k] = weft_unreduced(m, e->args[k]);
    return keep(m, &m->unreduced, e, weft_exact_result(m->pool, e, operands));
}

static const weft_term *work_out(weft_meaning *m, const weft_expr *e)
{
    const weft_term *operands[3] = {0};
    if (!weft_is_followed(e))
        return weft_any_value(m, e, WEFT_VARIES_BY_DATA);
    if (weft_is_truth_operation(e))
        return as_integer(m->pool, weft_proposition_of(m, e));
    if (weft_is_ring_operation(e))
        return wrap(m->pool, weft_unreduced(m, e), e->type);
    for (int k = 0; k < e->count; k++)
        operands[k] = (e->op == WEFT_OP_SELECT && !k ? weft_proposition_of : weft_integer_of)(m, e->args[k]);
    return wrap(m->pool, weft_exact_result(m->pool, e, operands), e->type);
}

const weft_term *weft_integer_of(weft_meaning *m, const weft_expr *e)
{
    if (weft_is_const(e))
        return weft_term_number(m->pool, e->type == WEFT_U64 ? (weft_wide)(uint64_t)e->value.i : e->value.i);
    const weft_term *t = weft_map_get(&m->integers, e);
    if (t)
        return t;
    t = m->rule(m->data, e);
    return keep(m, &m->integers, e, t ? t : work_out(m, e));
}

static const weft_term *compare(weft_meaning *m, const weft_expr *e)
{
    weft_term_pool *pool = m->pool;
    bool is_logic = e->op == WEFT_OP_AND || e->op == WEFT_OP_OR;
    if (e->op == WEFT_OP_EQ && weft_is_truth_operation(e->args[0]) && weft_is_int(e->args[1], 0))
        return TERM(NOT, weft_proposition_of(m, e->args[0]));
    const weft_term *a = (is_logic ? weft_proposition_of : weft_integer_of)(m, e->args[0]);
    const weft_term *b = (is_logic ? weft_proposition_of : weft_integer_of)(m, e->args[1]);
    switch (e->op) {
    case WEFT_OP_LT: return TERM(LT, a, b);
    case WEFT_OP_LE: return TERM(LE, a, b);
    case WEFT_OP_EQ: return TERM(EQ, a, b);
    case WEFT_OP_NE: return TERM(NOT, TERM(EQ, a, b));
    case WEFT_OP_AND: return TERM(AND, a, b);
    default: return TERM(OR, a, b);
    }
}

const weft_term *weft_proposition_of(weft_meaning *m, const weft_expr *e)
{
    weft_term_pool *pool = m->pool;
    const weft_term *t = weft_map_get(&m->propositions, e);
    if (t)
        return t;
    if (weft_is_const(e))
        t = e->value.i ? TERM(TRUE, NULL) : TERM(FALSE, NULL);
    else if (weft_is_truth_operation(e) && weft_is_followed(e))
        t = compare(m, e);
    else
        t = TERM(NOT, TERM(EQ, weft_integer_of(m, e), weft_term_number(pool, 0)));
    return keep(m, &m->propositions, e, t);
}
