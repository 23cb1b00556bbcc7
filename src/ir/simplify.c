/* The constructors of operations. Each rule keeps the value for every input, NaN and overflow included. */
#include "ir/affine.h"
#include "ir/range.h"

static bool is_truth(const weft_expr *e)
{
    return e->type == WEFT_I32 && e->least >= 0 && e->most <= 1;
}

/* Whether the cast e keeps its operand's value. */
static bool is_lossless(const weft_expr *e)
{
    const weft_type_info *from = &weft_types[e->args[0]->type], *to = &weft_types[e->type];
    return to->is_float ? from->is_float && from->bytes < to->bytes : e->exact;
}

static const weft_expr *simplify_cast(weft_ir *ir, weft_type type, const weft_expr *a)
{
    if (a->type == type)
        return a;
    /* An infinity of f8e5m2 that has been widened does not come back. */
    if (weft_is_op(a, WEFT_OP_CAST) && is_lossless(a) && !(type == WEFT_F8E5M2 && a->args[0]->type == type))
        return weft_convert(ir, type, a->args[0]);
    return NULL;
}

static const weft_expr *simplify_logic(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    bool decides = op == WEFT_OP_OR;
    if (weft_is_const(a) || weft_is_const(b))
        return weft_is_int(a, decides) || weft_is_int(b, decides) ? weft_truth(ir, decides) : weft_is_const(a) ? b : a;
    for (const weft_expr *rest = a;; rest = rest->args[0]) {
        if (rest == b || (weft_is_op(rest, op) && rest->args[1] == b))
            return a;
        if (!weft_is_op(rest, op))
            return NULL;
    }
}

static const weft_expr *simplify_select(weft_ir *ir, const weft_expr *const *args)
{
    const weft_expr *condition = args[0], *yes = args[1], *no = args[2];
    if (weft_is_const(condition))
        return condition->value.i ? yes : no;
    if (yes == no)
        return yes;
    if (is_truth(yes) && weft_is_int(no, 0))
        return weft_and(ir, condition, yes);
    if (weft_is_op(yes, WEFT_OP_SELECT) && yes->args[0] == condition)
        return weft_select(ir, condition, yes->args[1], no);
    if (weft_is_op(no, WEFT_OP_SELECT) && no->args[0] == condition)
        return weft_select(ir, condition, yes, no->args[2]);
    return NULL;
}

static bool is_power_of_two(int64_t n)
{
    return n > 0 && (n & (n - 1)) == 0;
}

static const weft_expr *simplify_division(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    if (weft_is_const(b))
        return b->value.i > 0 ? weft_affine_divide(ir, op, a, b->value.i) : NULL;
    if (a->least >= 0 && weft_is_int(weft_lt(ir, a, b), 1))
        return op == WEFT_OP_DIV ? weft_int(ir, 0) : a;
    return NULL;
}

static const weft_expr *simplify_index(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    int64_t constant = weft_is_const(b) ? b->value.i : -1;
    switch (op) {
    case WEFT_OP_NEG: return weft_affine_combine(ir, a, -1, NULL, 0);
    case WEFT_OP_ADD:
    case WEFT_OP_SUB: return weft_affine_combine(ir, a, 1, b, op == WEFT_OP_ADD ? 1 : -1);
    case WEFT_OP_MUL: return weft_is_const(b) ? weft_affine_combine(ir, a, constant, NULL, 0) : NULL;
    case WEFT_OP_DIV:
    case WEFT_OP_MOD: return simplify_division(ir, op, a, b);
    case WEFT_OP_SHL:
    case WEFT_OP_SHR:
        if (constant < 0 || constant > 62)
            return NULL;
        return weft_operate2(ir, op == WEFT_OP_SHL ? WEFT_OP_MUL : WEFT_OP_DIV, a,
                             weft_int(ir, (int64_t)1 << constant));
    case WEFT_OP_BIT_AND:
        return constant < INT64_MAX && is_power_of_two(constant + 1) ? weft_modi(ir, a, constant + 1) : NULL;
    case WEFT_OP_LT: return weft_affine_less(ir, a, b);
    case WEFT_OP_LE: return b->most < INT64_MAX ? weft_lt(ir, a, weft_addi(ir, b, 1)) : NULL;
    case WEFT_OP_MIN:
    case WEFT_OP_MAX:
        if (weft_proves_le(ir, a, b))
            return op == WEFT_OP_MIN ? a : b;
        return !weft_proves_le(ir, b, a) ? NULL : op == WEFT_OP_MIN ? b : a;
    default: return NULL;
    }
}

static const weft_expr *simplify_comparison(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    if (a == b)
        return weft_truth(ir, op == WEFT_OP_LE || op == WEFT_OP_EQ);
    if (a->type == WEFT_U64 && (a->least < 0 || b->least < 0))
        return NULL;
    if (a->most < b->least || b->most < a->least)
        return weft_truth(ir, op == WEFT_OP_NE || (op != WEFT_OP_EQ && a->most < b->least));
    if (op == WEFT_OP_NE && is_truth(a) && weft_is_int(b, 0))
        return a;
    if (op == WEFT_OP_EQ && weft_is_int(b, 0) && weft_is_op(a, WEFT_OP_LT) && !weft_types[a->args[0]->type].is_float)
        return weft_le(ir, a->args[1], a->args[0]);
    return op == WEFT_OP_LT && b->most <= a->least ? weft_truth(ir, false) : NULL;
}

static const weft_expr *simplify_integer(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    const weft_expr *e = NULL;
    if (op >= WEFT_OP_LT && op <= WEFT_OP_NE)
        e = simplify_comparison(ir, op, a, b);
    else if (op == WEFT_OP_AND || op == WEFT_OP_OR)
        e = simplify_logic(ir, op, a, b);
    else if (weft_is_int(b, 1) && (op == WEFT_OP_MUL || op == WEFT_OP_DIV))
        e = a;
    else if (weft_is_int(b, 0) &&
             (op == WEFT_OP_ADD || op == WEFT_OP_SUB || op == WEFT_OP_BIT_XOR || op == WEFT_OP_MUL))
        e = op == WEFT_OP_MUL ? b : a;
    else if (op == WEFT_OP_MAX && a->type == WEFT_I32 && (a->most <= b->least || b->most <= a->least || a == b))
        e = a->most <= b->least ? b : a;
    return e || a->type != WEFT_I64 ? e : simplify_index(ir, op, a, b);
}

static const weft_expr *simplify(weft_ir *ir, weft_op op, weft_type type, const weft_expr *const *args)
{
    int count = weft_ops[op].arity;
    const weft_expr *a = args[0], *b = args[count - 1], *e = NULL;
    bool is_float = weft_types[a->type].is_float;
    weft_number value;
    if (count < 3 && weft_is_const(a) && weft_is_const(b) && weft_fold(op, a->type, type, a->value, b->value, &value))
        return weft_const(ir, type, value);
    if (weft_is_const(a) && !weft_is_const(b) && (op == WEFT_OP_MUL || op == WEFT_OP_EQ || op == WEFT_OP_NE))
        return weft_operate(ir, op, type, (const weft_expr *[]){b, a});
    if (op == WEFT_OP_CAST)
        e = simplify_cast(ir, type, a);
    else if (op == WEFT_OP_SELECT)
        e = simplify_select(ir, args);
    else if (is_float && op == WEFT_OP_MUL && weft_is_const(b) && b->value.f == 1)
        e = a;
    else if (!is_float && count < 3 && op != WEFT_OP_BITCAST)
        e = simplify_integer(ir, op, a, b);
    if (e)
        return e;
    e = weft_raw_op(ir, op, type, args);
    return e->exact && e->least == e->most ? weft_const(ir, type, (weft_number){.i = e->least}) : e;
}

const weft_expr *weft_operate(weft_ir *ir, weft_op op, weft_type type, const weft_expr *const *args)
{
    if (!ir->log)
        return simplify(ir, op, type, args);
    weft_rewrite_log *log = weft_pause_log(ir);
    weft_logged_rewrite entry = {.op = op, .result = simplify(ir, op, type, args)};
    for (int k = 0; k < weft_ops[op].arity; k++)
        entry.args[k] = args[k];
    weft_resume_log(ir, log, entry);
    return entry.result;
}

const weft_expr *weft_operate2(weft_ir *ir, weft_op op, const weft_expr *a, const weft_expr *b)
{
    return weft_operate(ir, op, op >= WEFT_OP_LT && op <= WEFT_OP_OR ? WEFT_I32 : a->type, (const weft_expr *[]){a, b});
}

const weft_expr *weft_convert(weft_ir *ir, weft_type type, const weft_expr *e)
{
    return weft_operate(ir, WEFT_OP_CAST, type, &e);
}

const weft_expr *weft_select(weft_ir *ir, const weft_expr *condition, const weft_expr *yes, const weft_expr *no)
{
    return weft_operate(ir, WEFT_OP_SELECT, yes->type, (const weft_expr *[]){condition, yes, no});
}

const weft_expr *weft_not(weft_ir *ir, const weft_expr *condition)
{
    return weft_operate2(ir, WEFT_OP_EQ, condition, weft_truth(ir, false));
}

const weft_expr *weft_within(weft_ir *ir, const weft_expr *e, const weft_expr *lo, const weft_expr *hi)
{
    return weft_and(ir, weft_le(ir, lo, e), weft_lt(ir, e, hi));
}

const weft_expr *weft_ceil_div(weft_ir *ir, const weft_expr *e, int64_t divisor)
{
    return weft_divi(ir, weft_addi(ir, e, divisor - 1), divisor);
}
