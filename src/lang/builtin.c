/* The operators and the built-in functions: each is a rule for types, and an operation of the tree. */
#include "lang/elab.h"

#include <math.h>

typedef struct use {
    weft_loc loc;
    const char *name;
    weft_op op;
    int count;
    const value *args;
    mixture mixed; /* Of the arguments. */
} use;

static value apply_in(elab *e, const use *u, mixture mixed)
{
    const weft_node *args[3] = {0};
    for (int k = 0; k < u->count; k++)
        args[k] = weft_elab_operand(e, u->args[k], mixed.type);
    if (u->op < WEFT_OP_BIT_AND || u->op > WEFT_OP_BIT_XOR)
        mixed.traits &= ~TRAIT_BOOL;
    return mixed_value(weft_elab_op(e, u->loc, u->op, mixed.type, args), mixed);
}

static const weft_node *operand(elab *e, const use *u, int k)
{
    return weft_elab_operand(e, u->args[k], u->mixed.type);
}

static bool has_floats(const use *u)
{
    return weft_types[u->mixed.type].is_float;
}

static value on_numbers(elab *e, const use *u)
{
    return apply_in(e, u, u->mixed);
}

static value unchanged(elab *e, const use *u)
{
    return mixed_value(operand(e, u, 0), u->mixed);
}

static value negate(elab *e, const use *u)
{
    mixture mixed = u->mixed;
    if (mixed.is_literal && !has_floats(u))
        mixed = (mixture){WEFT_I64, true, mixed.traits | TRAIT_PASSES_U32};
    return apply_in(e, u, mixed);
}

static value on_integers(elab *e, const use *u)
{
    if (has_floats(u))
        REFUSE(e, u->loc, "'%s' takes integers, not floats%s", u->name,
               u->op == WEFT_OP_BIT_XOR ? "; a power is pow(x, y)" : "");
    return on_numbers(e, u);
}

static value on_floats(elab *e, const use *u)
{
    return apply_in(e, u, weft_elab_mix(e, u->mixed, (mixture){WEFT_F64, true, 0}));
}

static value to_whole(elab *e, const use *u)
{
    return has_floats(u) ? on_numbers(e, u) : unchanged(e, u);
}

static bool may_be_negative(value v)
{
    return weft_types[v.node->type].is_signed && (v.node->kind != WEFT_NODE_CONST || v.node->value.i < 0);
}

static bool loses_sign(weft_type type, value a, value b)
{
    return type == WEFT_U64 && (may_be_negative(a) || may_be_negative(b));
}

/* One of the two is a u64 and the other is signed, so no type holds them both. */
static const weft_node *compare_with_u64(elab *e, weft_loc loc, weft_op op, value a, value b)
{
    bool a_is_signed = weft_types[a.node->type].is_signed;
    const weft_node *is_negative = weft_elab_pair(
        e, loc, WEFT_OP_LT, weft_elab_convert(e, a_is_signed ? a : b, WEFT_I64), weft_elab_integer(e, loc, 0));
    const weft_node *holds =
        weft_elab_pair(e, loc, op, weft_elab_convert(e, a, WEFT_U64), weft_elab_convert(e, b, WEFT_U64));
    if (op == WEFT_OP_NE || (op != WEFT_OP_EQ && a_is_signed))
        return weft_elab_pair(e, loc, WEFT_OP_OR, holds, is_negative);
    const weft_node *no = weft_elab_constant(e, loc, WEFT_I32, (weft_number){0});
    return weft_elab_pair(e, loc, WEFT_OP_AND, holds, weft_elab_pair(e, loc, WEFT_OP_EQ, is_negative, no));
}

static value extreme_of(elab *e, weft_loc loc, weft_op op, value a, value b)
{
    mixture mixed = weft_elab_mix_by_value(e, weft_elab_mixture(a), weft_elab_mixture(b));
    if (!loses_sign(mixed.type, a, b)) {
        const weft_node *first = weft_elab_operand(e, a, mixed.type);
        return mixed_value(weft_elab_pair(e, loc, op, first, weft_elab_operand(e, b, mixed.type)), mixed);
    }
    bool is_min = op == WEFT_OP_MIN;
    mixed.type = is_min ? WEFT_I64 : WEFT_U64;
    const weft_node *args[] = {compare_with_u64(e, loc, WEFT_OP_LT, a, b), NULL, NULL};
    args[1] = weft_elab_convert(e, is_min ? a : b, mixed.type);
    args[2] = weft_elab_convert(e, is_min ? b : a, mixed.type);
    return mixed_value(weft_elab_op(e, loc, WEFT_OP_SELECT, mixed.type, args), mixed);
}

static value extreme(elab *e, const use *u)
{
    return extreme_of(e, u->loc, u->op, u->args[0], u->args[1]);
}

static value clamp(elab *e, const use *u)
{
    value first = has_floats(u) ? unchanged(e, u) : u->args[0];
    return extreme_of(e, u->loc, WEFT_OP_MIN, extreme_of(e, u->loc, WEFT_OP_MAX, first, u->args[1]), u->args[2]);
}

static value multiply_add(elab *e, const use *u)
{
    if (has_floats(u))
        return on_numbers(e, u);
    const weft_node *a = operand(e, u, 0), *product = weft_elab_pair(e, u->loc, WEFT_OP_MUL, a, operand(e, u, 1));
    mixture mixed = {u->mixed.type, u->mixed.is_literal, u->mixed.traits & ~TRAIT_BOOL};
    return mixed_value(weft_elab_pair(e, u->loc, WEFT_OP_ADD, product, operand(e, u, 2)), mixed);
}

static value draw(elab *e, const use *u)
{
    if (has_floats(u))
        REFUSE(e, u->loc, "'%s' takes integers, not floats", u->name);
    const weft_node *args[3];
    for (int k = 0; k < WEFT_COUNT(args); k++)
        args[k] = weft_elab_convert(e, u->args[k], WEFT_U64);
    return scalar_value(weft_elab_op(e, u->loc, u->op, WEFT_F32, args), false);
}

static value truth_value(elab *e, const use *u, const weft_node *truth)
{
    mixture mixed = {u->mixed.is_literal ? WEFT_I64 : WEFT_I32, u->mixed.is_literal, TRAIT_BOOL};
    return mixed_value(weft_elab_cast(e, truth, mixed.type), mixed);
}

static bool is_unknown_literal(value v)
{
    return v.is_literal && v.node->kind != WEFT_NODE_CONST;
}

static value compare(elab *e, const use *u)
{
    bool swaps = *u->name == '>';
    value a = u->args[swaps], b = u->args[u->count > 1 && !swaps];
    weft_type type = weft_elab_mix_by_value(e, weft_elab_mixture(a), weft_elab_mixture(b)).type;
    if (loses_sign(type, a, b))
        return truth_value(e, u, compare_with_u64(e, u->loc, u->op, a, b));
    if (is_unknown_literal(a) || is_unknown_literal(b))
        type = WEFT_MAX(type, WEFT_I64);
    const weft_node *first = weft_elab_convert(e, a, type);
    const weft_node *second = u->count > 1 ? weft_elab_convert(e, b, type) : first;
    return truth_value(e, u, weft_elab_pair(e, u->loc, u->op, first, second));
}

static value against_infinity(elab *e, const use *u)
{
    mixture mixed = weft_elab_mix(e, u->mixed, (mixture){WEFT_F64, true, 0});
    const weft_node *size = weft_elab_op(e, u->loc, WEFT_OP_ABS, mixed.type,
                                         (const weft_node *[3]){weft_elab_convert(e, u->args[0], mixed.type)});
    const weft_node *infinity = weft_elab_constant(e, u->loc, mixed.type, (weft_number){.f = INFINITY});
    return truth_value(e, u, weft_elab_pair(e, u->loc, u->op, size, infinity));
}

/* As NumPy's: both zeros give 0, and NaN stays. */
static value sign(elab *e, const use *u)
{
    mixture mixed = {u->mixed.type, u->mixed.is_literal, u->mixed.traits & ~TRAIT_BOOL};
    const weft_node *x = operand(e, u, 0), *zero = weft_elab_constant(e, u->loc, mixed.type, (weft_number){0});
    const weft_node *above = weft_elab_cast(e, weft_elab_pair(e, u->loc, WEFT_OP_LT, zero, x), mixed.type);
    const weft_node *below = weft_elab_cast(e, weft_elab_pair(e, u->loc, WEFT_OP_LT, x, zero), mixed.type);
    const weft_node *unit = weft_elab_pair(e, u->loc, WEFT_OP_SUB, above, below);
    if (!has_floats(u))
        return mixed_value(unit, mixed);
    const weft_node *args[] = {weft_elab_pair(e, u->loc, WEFT_OP_NE, x, x), x, unit};
    return mixed_value(weft_elab_op(e, u->loc, WEFT_OP_SELECT, mixed.type, args), mixed);
}

static bool is_truth(const weft_node *node)
{
    return node->kind == WEFT_NODE_OP && node->op >= WEFT_OP_LT && node->op <= WEFT_OP_OR;
}

static const weft_node *against_zero(elab *e, weft_op op, value v)
{
    v = weft_elab_scalar(e, v);
    const weft_node *node = weft_elab_convert(e, v, v.node->type);
    if (node->kind == WEFT_NODE_OP && node->op == WEFT_OP_CAST && is_truth(node->args[0]))
        node = node->args[0];
    if (op == WEFT_OP_NE && is_truth(node))
        return node;
    return weft_elab_pair(e, v.loc, op, node, weft_elab_constant(e, v.loc, node->type, (weft_number){0}));
}

static value logical(elab *e, const use *u)
{
    if (u->count == 1)
        return truth_value(e, u, against_zero(e, WEFT_OP_EQ, u->args[0]));
    const weft_node *a = against_zero(e, WEFT_OP_NE, u->args[0]), *b = against_zero(e, WEFT_OP_NE, u->args[1]);
    return truth_value(e, u, weft_elab_pair(e, u->loc, u->op, a, b));
}

static value invert(elab *e, const use *u)
{
    if (u->mixed.traits & TRAIT_BOOL)
        return logical(e, u);
    value inverse = on_integers(e, u);
    inverse.traits |= inverse.is_literal ? TRAIT_PASSES_U32 : 0;
    return inverse;
}

/* A choice between two literals is a literal, whatever chooses. */
static value choose(elab *e, weft_loc loc, const value *args)
{
    const weft_node *condition = against_zero(e, WEFT_OP_NE, args[0]);
    if (weft_elab_is_vague(args[1]) || weft_elab_is_vague(args[2]))
        return (value){.kind = VALUE_ANY};
    value chosen[WEFT_MAX_TUPLE], other[WEFT_MAX_TUPLE];
    value shape = weft_elab_promote(e, args[1], args[2]);
    int width = weft_elab_flatten(e, shape, shape, chosen);
    weft_elab_flatten(e, shape, args[2], other);
    for (int k = 0; k < width; k++) {
        mixture mixed = weft_elab_mix(e, weft_elab_mixture(chosen[k]), weft_elab_mixture(other[k]));
        const weft_node *operands[] = {condition, weft_elab_operand(e, chosen[k], mixed.type), NULL};
        operands[2] = weft_elab_operand(e, other[k], mixed.type);
        chosen[k] = mixed_value(weft_elab_op(e, loc, WEFT_OP_SELECT, mixed.type, operands), mixed);
    }
    return weft_elab_unflatten(e, shape, chosen);
}

static value make_complex(elab *e, const use *u)
{
    return weft_elab_complex(e, u->loc, u->args[0], u->args[1]);
}

static value zero(elab *e, const use *u)
{
    return mixed_value(weft_elab_constant(e, u->loc, u->mixed.type, (weft_number){0}), u->mixed);
}

static value angle_of_real(elab *e, const use *u)
{
    return on_floats(e, &(use){u->loc, u->name, WEFT_OP_ATAN2, 2, (value[]){zero(e, u), u->args[0]}, u->mixed});
}

static const struct builtin {
    const char *name;
    int count;
    weft_op op;
    value (*rule)(elab *, const use *);
} builtins[] = {
    {"+", 2, WEFT_OP_ADD, on_numbers},
    {"-", 2, WEFT_OP_SUB, on_numbers},
    {"*", 2, WEFT_OP_MUL, on_numbers},
    {"/", 2, WEFT_OP_DIV, on_numbers},
    {"%", 2, WEFT_OP_MOD, on_numbers},
    {"-", 1, WEFT_OP_NEG, negate},
    {"+", 1, WEFT_OP_CAST, unchanged},
    {"<<", 2, WEFT_OP_SHL, on_integers},
    {">>", 2, WEFT_OP_SHR, on_integers},
    {"&", 2, WEFT_OP_BIT_AND, on_integers},
    {"|", 2, WEFT_OP_BIT_OR, on_integers},
    {"^", 2, WEFT_OP_BIT_XOR, on_integers},
    {"~", 1, WEFT_OP_BIT_NOT, invert},
    {"popcount", 1, WEFT_OP_POPCOUNT, on_integers},
    {"<", 2, WEFT_OP_LT, compare},
    {">", 2, WEFT_OP_LT, compare},
    {"<=", 2, WEFT_OP_LE, compare},
    {">=", 2, WEFT_OP_LE, compare},
    {"==", 2, WEFT_OP_EQ, compare},
    {"!=", 2, WEFT_OP_NE, compare},
    {"isnan", 1, WEFT_OP_NE, compare},
    {"!", 1, WEFT_OP_EQ, logical},
    {"&&", 2, WEFT_OP_AND, logical},
    {"||", 2, WEFT_OP_OR, logical},
    {"abs", 1, WEFT_OP_ABS, on_numbers},
    {"pow", 2, WEFT_OP_POW, on_numbers},
    {"min", 2, WEFT_OP_MIN, extreme},
    {"max", 2, WEFT_OP_MAX, extreme},
    {"clamp", 3, WEFT_OP_MIN, clamp},
    {"fma", 3, WEFT_OP_FMA, multiply_add},
    {"sqrt", 1, WEFT_OP_SQRT, on_floats},
    {"rsqrt", 1, WEFT_OP_RSQRT, on_floats},
    {"exp", 1, WEFT_OP_EXP, on_floats},
    {"exp2", 1, WEFT_OP_EXP2, on_floats},
    {"log", 1, WEFT_OP_LOG, on_floats},
    {"log2", 1, WEFT_OP_LOG2, on_floats},
    {"log1p", 1, WEFT_OP_LOG1P, on_floats},
    {"sin", 1, WEFT_OP_SIN, on_floats},
    {"cos", 1, WEFT_OP_COS, on_floats},
    {"tan", 1, WEFT_OP_TAN, on_floats},
    {"atan2", 2, WEFT_OP_ATAN2, on_floats},
    {"tanh", 1, WEFT_OP_TANH, on_floats},
    {"erf", 1, WEFT_OP_ERF, on_floats},
    {"floor", 1, WEFT_OP_FLOOR, to_whole},
    {"ceil", 1, WEFT_OP_CEIL, to_whole},
    {"round", 1, WEFT_OP_ROUND, to_whole},
    {"expm1", 1, WEFT_OP_EXPM1, on_floats},
    {"log10", 1, WEFT_OP_LOG10, on_floats},
    {"asin", 1, WEFT_OP_ASIN, on_floats},
    {"acos", 1, WEFT_OP_ACOS, on_floats},
    {"atan", 1, WEFT_OP_ATAN, on_floats},
    {"sinh", 1, WEFT_OP_SINH, on_floats},
    {"cosh", 1, WEFT_OP_COSH, on_floats},
    {"cbrt", 1, WEFT_OP_CBRT, on_floats},
    {"erfc", 1, WEFT_OP_ERFC, on_floats},
    {"lgamma", 1, WEFT_OP_LGAMMA, on_floats},
    {"sigmoid", 1, WEFT_OP_SIGMOID, on_floats},
    {"hypot", 2, WEFT_OP_HYPOT, on_floats},
    {"copysign", 2, WEFT_OP_COPYSIGN, on_floats},
    {"trunc", 1, WEFT_OP_TRUNC, to_whole},
    {"sign", 1, WEFT_OP_SELECT, sign},
    {"isinf", 1, WEFT_OP_EQ, against_infinity},
    {"isfinite", 1, WEFT_OP_LT, against_infinity},
    {"complex", 2, WEFT_OP_CAST, make_complex},
    {"real", 1, WEFT_OP_CAST, unchanged},
    {"imag", 1, WEFT_OP_CAST, zero},
    {"conj", 1, WEFT_OP_CAST, unchanged},
    {"arg", 1, WEFT_OP_ATAN2, angle_of_real},
    {"uniform", 3, WEFT_OP_UNIFORM, draw},
    {"normal", 3, WEFT_OP_NORMAL, draw},
};

bool weft_elab_is_builtin(const char *name)
{
    for (int k = 0; k < WEFT_COUNT(builtins); k++)
        if (!strcmp(builtins[k].name, name))
            return true;
    return false;
}

static const struct builtin *find_builtin(elab *e, const term *call)
{
    const struct builtin *named = NULL;
    for (int k = 0; k < WEFT_COUNT(builtins); k++) {
        if (strcmp(builtins[k].name, call->name) != 0)
            continue;
        named = &builtins[k];
        if (named->count == call->count)
            return named;
    }
    if (named)
        REFUSE(e, call->loc, "'%s' takes %d argument%s, not %d", call->name, named->count, named->count > 1 ? "s" : "",
               call->count);
    REFUSE(e, call->loc, "unknown function '%s'", call->name);
}

value weft_elab_builtin(elab *e, const term *call, const value *args)
{
    if (*call->name == '?')
        return choose(e, call->loc, args);
    const struct builtin *builtin = find_builtin(e, call);
    for (int k = 0; k < call->count; k++)
        if (args[k].is_complex)
            return weft_elab_on_complex(e, call, builtin->rule == logical ? WEFT_OP_AND : builtin->op, args);
    value scalars[3];
    use u = {call->loc, call->name, builtin->op, call->count, scalars, {WEFT_I64, true, TRAIT_BOOL}};
    for (int k = 0; k < call->count; k++) {
        scalars[k] = weft_elab_scalar(e, args[k]);
        u.mixed = weft_elab_mix(e, u.mixed, weft_elab_mixture(scalars[k]));
    }
    return builtin->rule(e, &u);
}

/* The type whose bits are meant: widening is undone, and a literal takes the size that is asked for. */
static weft_type bitcast_source(value v, int bytes)
{
    static const weft_type integers[] = {[1] = WEFT_U8, [2] = WEFT_U16, [4] = WEFT_U32, [8] = WEFT_U64};
    weft_type type = v.node->type;
    if (weft_types[v.stored].bytes == bytes && v.stored != WEFT_BOOL)
        return v.stored;
    if (weft_types[type].is_float)
        return v.is_literal && bytes == 4 ? WEFT_F32 : type;
    return v.is_literal || (type == WEFT_I32 && bytes < 4) ? integers[bytes] : type;
}

value weft_elab_bitcast(elab *e, weft_loc loc, weft_type type, value v)
{
    v = weft_elab_scalar(e, v);
    if (type == WEFT_BOOL)
        REFUSE(e, loc, "bitcast cannot make a bool; bool(x) does");
    if (weft_is_complex(type))
        REFUSE(e, loc, "bitcast cannot make a complex number; complex(re, im) does");
    weft_type from = bitcast_source(v, weft_types[type].bytes);
    if (weft_types[from].bytes != weft_types[type].bytes && !e->has_stand_in_types)
        REFUSE(e, loc, "bitcast needs types of one size, but this is from %s to %s", weft_types[from].name,
               weft_types[type].name);
    const weft_node *args[3] = {weft_elab_convert(e, v, from)};
    return weft_elab_widen(e, from == type ? args[0] : weft_elab_op(e, loc, WEFT_OP_BITCAST, type, args));
}
