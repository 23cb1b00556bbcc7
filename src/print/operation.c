/* The operations of base/op.h, on scalars and on vectors. C's operator serves where the operands' ranges prove that it
 * means the same; a helper of the prelude serves elsewhere. */
#include "print/printer.h"

enum { MAX_OPERANDS = 3 };

static const struct {
    const char *symbol;
    weft_binding binds;
} operators[WEFT_OP_COUNT] = {
    [WEFT_OP_NEG] = {"-", WEFT_BINDS_PREFIX},     [WEFT_OP_BIT_NOT] = {"~", WEFT_BINDS_PREFIX},
    [WEFT_OP_ADD] = {"+", WEFT_BINDS_SUM},        [WEFT_OP_SUB] = {"-", WEFT_BINDS_SUM},
    [WEFT_OP_MUL] = {"*", WEFT_BINDS_PRODUCT},    [WEFT_OP_DIV] = {"/", WEFT_BINDS_PRODUCT},
    [WEFT_OP_MOD] = {"%", WEFT_BINDS_PRODUCT},    [WEFT_OP_SHL] = {"<<", WEFT_BINDS_BITS},
    [WEFT_OP_SHR] = {">>", WEFT_BINDS_BITS},      [WEFT_OP_BIT_AND] = {"&", WEFT_BINDS_BITS},
    [WEFT_OP_BIT_OR] = {"|", WEFT_BINDS_BITS},    [WEFT_OP_BIT_XOR] = {"^", WEFT_BINDS_BITS},
    [WEFT_OP_LT] = {"<", WEFT_BINDS_COMPARISON},  [WEFT_OP_LE] = {"<=", WEFT_BINDS_COMPARISON},
    [WEFT_OP_EQ] = {"==", WEFT_BINDS_COMPARISON}, [WEFT_OP_NE] = {"!=", WEFT_BINDS_COMPARISON},
    [WEFT_OP_AND] = {"&&", WEFT_BINDS_LOGIC},     [WEFT_OP_OR] = {"||", WEFT_BINDS_LOGIC}};

static bool is_shift(const weft_expr *e)
{
    return e->op == WEFT_OP_SHL || e->op == WEFT_OP_SHR;
}

static bool shifts_within(const weft_expr *e, weft_type type)
{
    return e->args[1]->least >= 0 && e->args[1]->most < 8 * weft_types[type].bytes;
}

weft_type weft_working_type(const weft_printer *p, const weft_expr *e, int lanes)
{
    weft_type type = e->args[e->count - 1]->type;
    if (type != WEFT_I64 || e->op == WEFT_OP_POPCOUNT || e->op == WEFT_OP_POW ||
        (is_shift(e) && !shifts_within(e, WEFT_I32)) || weft_held_as(p, e, lanes) != WEFT_I32)
        return type;
    for (int k = 0; k < e->count; k++) {
        if (weft_held_as(p, e->args[k], lanes) != WEFT_I32)
            return type;
    }
    return WEFT_I32;
}

bool weft_operator_serves(const weft_expr *e, weft_type type)
{
    bool is_signed = weft_types[type].is_signed;
    if (!operators[e->op].symbol || weft_types[type].is_float)
        return operators[e->op].symbol && e->op != WEFT_OP_MOD;
    switch (e->op) {
    case WEFT_OP_NEG:
    case WEFT_OP_ADD:
    case WEFT_OP_SUB:
    case WEFT_OP_MUL: return !is_signed || e->exact;
    case WEFT_OP_DIV:
    case WEFT_OP_MOD: return e->args[1]->least > 0 && (!is_signed || e->args[0]->least >= 0);
    case WEFT_OP_SHL: return shifts_within(e, type) && (!is_signed || (e->exact && e->args[0]->least >= 0));
    case WEFT_OP_SHR: return shifts_within(e, type);
    default: return true;
    }
}

static weft_code operand(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    return weft_code_as(p, weft_value(p, e), type, lanes);
}

static weft_code integer(weft_printer *p, int64_t value)
{
    return weft_code_literal(p, WEFT_I64, (weft_number){.i = value});
}

static bool is_widened_by(weft_code code, weft_code other)
{
    return code.lanes == 1 && other.lanes == 1 && code.type == WEFT_I32 && other.type == WEFT_I64;
}

static weft_code binary(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    weft_code a = weft_value(p, e->args[0]), b = weft_value(p, e->args[1]);
    if (a.is_mask && e->op == WEFT_OP_EQ && weft_is_int(e->args[1], 0)) { /* It keeps the width of its lanes. */
        a = weft_code_prefix(p, "~", a);
        a.is_mask = true;
        return a;
    }
    if (type != WEFT_I64 || is_shift(e) || !is_widened_by(a, b))
        a = weft_code_as(p, a, type, lanes);
    bool is_broadcast = b.is_literal && b.type == type;
    if (!is_broadcast && !is_widened_by(b, a))
        b = weft_code_as(p, b, type, lanes);
    const char *symbol = operators[e->op].symbol;
    if (e->op == WEFT_OP_ADD && b.is_literal && *b.text == '-') {
        symbol = "-";
        b.text++;
    }
    weft_code code = weft_code_infix(p, a, symbol, operators[e->op].binds, b);
    code.type = type;
    if (code.binds != WEFT_BINDS_COMPARISON)
        return code;
    code.type = lanes > 1 ? weft_integer_like(type, true) : WEFT_I32;
    if (lanes > 1 && code.type == WEFT_I64) /* The compilers give `long` lanes. */
        code = weft_code_prefix(p, weft_format(p->arena, "(%s)", weft_spell_type(p, WEFT_I64, lanes)), code);
    code.is_mask = lanes > 1;
    return code;
}

/* Shifts round toward minus infinity as the language does, whatever the sign. */
static weft_code by_power_of_two(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    int64_t divisor = e->args[1]->value.i;
    weft_code a = operand(p, e->args[0], type, lanes);
    return e->op == WEFT_OP_MOD ? weft_code_infix(p, a, "&", WEFT_BINDS_BITS, integer(p, divisor - 1))
                                : weft_code_infix(p, a, ">>", WEFT_BINDS_BITS, integer(p, __builtin_ctzll(divisor)));
}

static weft_code by_constant(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    weft_code args[] = {operand(p, e->args[0], type, lanes), weft_value(p, e->args[1])};
    const char *verb = e->op == WEFT_OP_DIV ? "quotient" : "remainder";
    return weft_code_call(p, type, weft_helper_name(p, verb, type, lanes), WEFT_COUNT(args), args);
}

/* The backend may not know what the ranges say, and its signed division is longer. */
static weft_code unsigned_division(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    weft_type as = weft_integer_like(type, false);
    weft_code a = operand(p, e->args[0], as, lanes);
    weft_code b =
        weft_is_const(e->args[1]) ? weft_code_literal(p, as, e->args[1]->value) : operand(p, e->args[1], as, lanes);
    return weft_code_as(p, weft_code_infix(p, a, operators[e->op].symbol, WEFT_BINDS_PRODUCT, b), type, lanes);
}

static weft_code combine_truths(weft_printer *p, const weft_expr *e, int lanes)
{
    weft_code a = weft_value(p, e->args[0]), b = weft_value(p, e->args[1]);
    const char *symbol = e->op == WEFT_OP_AND ? "&" : "|";
    if (!a.is_mask && !b.is_mask)
        return weft_code_infix(p, weft_code_as(p, a, WEFT_I32, lanes), symbol, WEFT_BINDS_BITS,
                               weft_code_as(p, b, WEFT_I32, lanes));
    weft_type like = a.is_mask ? a.type : b.type;
    a = weft_code_mask(p, a, like, lanes);
    b = weft_code_mask(p, b, like, lanes);
    weft_code code = weft_code_infix(p, a, symbol, WEFT_BINDS_BITS, b);
    code.is_mask = true;
    return code;
}

static weft_code choose(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    weft_code args[MAX_OPERANDS];
    for (int k = 1; k <= 2 && lanes > 1 && weft_is_op(e->args[0], WEFT_OP_LT); k++) {
        const char *name = weft_helper_name(p, k == 1 ? "lesser" : "greater", type, lanes);
        if (e->args[0]->args[0] == e->args[k] && e->args[0]->args[1] == e->args[3 - k] && weft_has_helper(p, name))
            return weft_code_call(
                p, type, name, 2,
                (weft_code[]){operand(p, e->args[1], type, lanes), operand(p, e->args[2], type, lanes)});
    }
    args[0] = weft_value(p, e->args[0]);
    args[1] = operand(p, e->args[1], type, lanes);
    args[2] = operand(p, e->args[2], type, lanes);
    if (args[0].lanes == 1)
        return weft_code_choice(p, args[0], args[1], args[2]);
    args[0] = weft_code_mask(p, args[0], type, lanes);
    return weft_code_call(p, type, weft_helper_name(p, "select", type, lanes), MAX_OPERANDS, args);
}

static weft_code function(weft_printer *p, const weft_expr *e, weft_type type, int lanes)
{
    const char *verb = weft_ops[e->op].name, *name = weft_helper_name(p, verb, type, lanes);
    bool has_helper = weft_has_helper(p, name);
    if (!has_helper && lanes > 1)
        return weft_lane_by_lane(p, e);
    if (!has_helper)
        name = weft_math_name(p, e->op == WEFT_OP_ABS ? "fabs" : e->op == WEFT_OP_ROUND ? "rint" : verb, type);
    weft_code args[MAX_OPERANDS];
    for (int k = 0; k < e->count; k++) {
        args[k] = weft_value(p, e->args[k]);
        if (lanes > 1 || !has_helper) /* A helper has no overloads, so its prototype converts. */
            args[k] = weft_code_as(p, args[k], type, lanes);
    }
    return weft_code_call(p, weft_types[e->type].is_float ? e->type : type, name, e->count, args);
}

weft_code weft_operation(weft_printer *p, const weft_expr *e, int lanes)
{
    if (e->op == WEFT_OP_CAST || e->op == WEFT_OP_BITCAST)
        return weft_cast_operation(p, e, lanes);
    weft_type type = weft_working_type(p, e, lanes);
    const weft_expr *last = e->args[e->count - 1];
    bool divides = (e->op == WEFT_OP_DIV || e->op == WEFT_OP_MOD) && !weft_types[type].is_float;
    if (e->op == WEFT_OP_SELECT)
        return choose(p, e, type, lanes);
    if (lanes > 1 && operators[e->op].binds == WEFT_BINDS_LOGIC)
        return combine_truths(p, e, lanes);
    if (divides && weft_is_const(last) && last->value.i > 0 && !(last->value.i & (last->value.i - 1)))
        return by_power_of_two(p, e, type, lanes);
    if (divides && lanes > 1 && weft_is_const(last) && last->value.i > 0 && !weft_operator_serves(e, type))
        return by_constant(p, e, type, lanes);
    if (!weft_operator_serves(e, type))
        return function(p, e, type, lanes);
    if (divides && weft_types[type].is_signed)
        return unsigned_division(p, e, type, lanes);
    if (e->count == 1)
        return weft_code_prefix(p, operators[e->op].symbol, operand(p, last, type, lanes));
    return binary(p, e, type, lanes);
}
