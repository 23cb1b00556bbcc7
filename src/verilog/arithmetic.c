/* The language's operations as nodes. What would not fit in a tick, such as a quotient, becomes a pipeline. */
#include "verilog/graph.h"

#include "base/number.h"
#include "lang/apply.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_SHIFTED_TERMS = 3, MOST_RECIPROCAL_BITS = 48, MOST_EXPONENT = 64 };

static const hw_int sign_bit = 0x80000000, infinity = 0x7F800000, one = 0x3F800000;

/* ---- Sums ---- */

typedef struct addend {
    const hw_node *node;
    hw_int factor;
} addend;

typedef WEFT_LIST(addend) addends;

static hw_int magnitude(hw_int value)
{
    return value < 0 ? -value : value;
}

static int by_depth(const void *left, const void *right)
{
    const hw_node *a = ((const addend *)left)->node, *b = ((const addend *)right)->node;
    return a->depth != b->depth ? a->depth - b->depth : a->id - b->id;
}

static int by_factor(const void *left, const void *right)
{
    hw_int a = magnitude(((const addend *)left)->factor), b = magnitude(((const addend *)right)->factor);
    return a != b ? (a > b) - (a < b) : by_depth(left, right);
}

/* Adds terms whose factors differ only in sign, always the two that are ready first. */
static addend add_up(hw_graph *g, addend *terms, int count)
{
    qsort(terms, (size_t)count, sizeof *terms, by_depth);
    for (; count > 1; terms++, count--) {
        addend a = terms[terms[0].factor < 0], b = terms[terms[0].factor >= 0];
        addend both = {weft_hw_op(g, a.factor == b.factor ? HW_ADD : HW_SUB, a.node, b.node), a.factor};
        int at = 1;
        for (; at + 1 < count && terms[at + 1].node->depth <= both.node->depth; at++)
            terms[at] = terms[at + 1];
        terms[at] = both;
    }
    return *terms;
}

/* A factor with few digits in canonical signed form becomes shifts, and any other a multiplier. */
static void push_product(hw_graph *g, addend term, addends *into)
{
    hw_int size = magnitude(term.factor), sign = term.factor / size;
    addend digits[MOST_SHIFTED_TERMS + 1];
    int count = 0;
    for (hw_int rest = size, unit = 1; rest && count <= MOST_SHIFTED_TERMS; rest >>= 1, unit *= 2) {
        if (rest & 1) {
            hw_int digit = rest == 3 ? 1 : 2 - (rest & 3);
            digits[count++] = (addend){weft_hw_op_by(g, HW_MUL, term.node, unit), sign * digit};
            rest -= digit;
        }
    }
    if (count > MOST_SHIFTED_TERMS || term.node->kind == HW_COORDINATE) {
        digits[0] = (addend){weft_hw_op_by(g, HW_MUL, term.node, size), sign};
        count = 1;
    }
    for (int k = 0; k < count; k++)
        WEFT_PUSH(g->arena, *into, digits[k]);
}

const hw_node *weft_hw_sum(hw_graph *g, int count, const hw_node *const *nodes, const hw_int *factors)
{
    addends terms = {0}, products = {0};
    hw_range range = {0, 0};
    const hw_node *constant = weft_hw_const(g, 0);
    for (int k = 0; k < count; k++) {
        range = weft_hw_op_range(HW_ADD, range,
                                 weft_hw_op_range(HW_MUL, nodes[k]->range, (hw_range){factors[k], factors[k]}));
        if (nodes[k]->kind == HW_CONST)
            constant = weft_hw_op(g, HW_ADD, constant, weft_hw_op_by(g, HW_MUL, nodes[k], factors[k]));
        else if (factors[k])
            WEFT_PUSH(g->arena, terms, (addend){nodes[k], factors[k]});
    }
    if (!terms.count)
        return constant;
    qsort(terms.items, (size_t)terms.count, sizeof *terms.items, by_factor);
    for (int first = 0, end = 0; first < terms.count; first = end) {
        while (end < terms.count && magnitude(terms.items[end].factor) == magnitude(terms.items[first].factor))
            end++;
        push_product(g, add_up(g, terms.items + first, end - first), &products);
    }
    addend total = add_up(g, products.items, products.count);
    return weft_hw_narrow(g, weft_hw_op(g, total.factor < 0 ? HW_SUB : HW_ADD, constant, total.node), range);
}

static const hw_node *multiply(hw_graph *g, const hw_node *a, const hw_node *b)
{
    if (a->kind == HW_CONST && b->kind != HW_CONST)
        return multiply(g, b, a);
    bool is_small = b->kind == HW_CONST && magnitude(b->value) <= INT32_MAX;
    return is_small ? weft_hw_sum(g, 1, &a, &b->value) : weft_hw_op(g, HW_MUL, a, b);
}

static const hw_node *negate(hw_graph *g, const hw_node *a)
{
    return weft_hw_op(g, HW_SUB, weft_hw_const(g, 0), a);
}

static const hw_node *absolute(hw_graph *g, const hw_node *a)
{
    return weft_hw_narrow(g, weft_hw_select(g, weft_hw_op_by(g, HW_LT, a, 0), negate(g, a), a),
                          (hw_range){0, WEFT_MAX(-a->range.least, a->range.most)});
}

static const hw_node *bit_of(hw_graph *g, const hw_node *a, int place)
{
    return weft_hw_op_by(g, HW_AND, weft_hw_op_by(g, HW_SHR, a, place), 1);
}

/* ---- Quotients ---- */

/* Multiplies by the reciprocal, rounded up to the fewest bits that give every quotient. */
static const hw_node *divide_by_const(hw_graph *g, const hw_node *a, hw_int divisor)
{
    bool is_shift = !(divisor & (divisor - 1));
    hw_int bias = a->range.least < 0 && !is_shift ? (divisor - 1 - a->range.least) / divisor : 0;
    const hw_node *raised = weft_hw_op_by(g, HW_ADD, a, bias * divisor);
    for (int shift = 0;; shift++) {
        hw_int unit = (hw_int)1 << shift, factor = (unit + divisor - 1) / divisor;
        if (is_shift ? unit == divisor : (factor * divisor - unit) * raised->range.most < unit) {
            const hw_node *quotient = weft_hw_op_by(g, HW_SHR, multiply(g, raised, weft_hw_const(g, factor)), shift);
            return weft_hw_op_by(g, HW_SUB, quotient, bias);
        }
    }
}

/* Restoring division, a bit in each step, of operands that are not negative. */
static const hw_node *divide_magnitudes(hw_graph *g, weft_op op, const hw_node *a, const hw_node *b)
{
    const hw_node *quotient = weft_hw_const(g, 0), *rest = quotient;
    for (int place = weft_hw_bits(a->range) - 1; place >= 0; place--) {
        rest = weft_hw_op(g, HW_OR, weft_hw_op_by(g, HW_MUL, rest, 2), bit_of(g, a, place));
        const hw_node *less = weft_hw_op(g, HW_SUB, rest, b), *fits = weft_hw_not(g, weft_hw_op_by(g, HW_LT, less, 0));
        quotient = weft_hw_op(g, HW_OR, weft_hw_op_by(g, HW_MUL, quotient, 2), fits);
        rest = weft_hw_narrow(g, weft_hw_select(g, fits, less, rest),
                              (hw_range){0, WEFT_MIN(rest->range.most, b->range.most - 1)});
    }
    return op == WEFT_OP_DIV ? quotient : rest;
}

static const hw_node *divide_by_positive(hw_graph *g, weft_op op, const hw_node *a, const hw_node *b)
{
    bool is_shift = b->kind == HW_CONST && !(b->value & (b->value - 1));
    if (is_shift && op == WEFT_OP_MOD)
        return weft_hw_op_by(g, HW_AND, a, b->value - 1);
    if (is_shift || (b->kind == HW_CONST && weft_hw_bits(weft_hw_hull(a->range, b->range)) < MOST_RECIPROCAL_BITS)) {
        const hw_node *quotient = divide_by_const(g, a, b->value);
        if (op == WEFT_OP_DIV)
            return quotient;
        return weft_hw_narrow(g, weft_hw_op(g, HW_SUB, a, multiply(g, quotient, b)), (hw_range){0, b->value - 1});
    }
    /* Below zero, a / b is ~(~a / b). */
    const hw_node *flip = weft_hw_op_by(g, HW_SHR, a, weft_hw_bits(a->range));
    hw_range sizes = {0, WEFT_MAX(~a->range.least, a->range.most)};
    const hw_node *found = divide_magnitudes(g, op, weft_hw_narrow(g, weft_hw_op(g, HW_XOR, a, flip), sizes), b);
    found = weft_hw_op(g, HW_XOR, found, flip);
    if (op == WEFT_OP_DIV)
        return found;
    return weft_hw_narrow(g, weft_hw_op(g, HW_ADD, found, weft_hw_op(g, HW_AND, b, flip)),
                          (hw_range){0, b->range.most - 1});
}

const hw_node *weft_hw_divide(hw_graph *g, weft_op div_or_mod, const hw_node *a, const hw_node *b)
{
    if (weft_hw_is(b, 0))
        return b;
    const hw_node *turns = weft_hw_op_by(g, HW_LT, b, 0), *zero = weft_hw_const(g, 0);
    const hw_node *found = divide_by_positive(g, div_or_mod, weft_hw_select(g, turns, negate(g, a), a), absolute(g, b));
    if (div_or_mod == WEFT_OP_MOD)
        found = weft_hw_select(g, turns, negate(g, found), found);
    return weft_hw_select(g, weft_hw_op(g, HW_EQ, b, zero), zero, found);
}

/* ---- Integers ---- */

static const hw_node *count_ones(hw_graph *g, const hw_node *a, int bits)
{
    const hw_node *ones[64];
    hw_int factors[64];
    for (int k = 0; k < bits; k++) {
        ones[k] = bit_of(g, a, k);
        factors[k] = 1;
    }
    return weft_hw_sum(g, bits, ones, factors);
}

static const hw_node *shift(hw_graph *g, hw_kind kind, const hw_node *a, const hw_node *count, int bits)
{
    const hw_node *shifted = weft_hw_op(g, kind, a, weft_hw_op_by(g, HW_AND, count, bits - 1));
    const hw_node *emptied = kind == HW_SHL ? weft_hw_const(g, 0) : weft_hw_op_by(g, HW_SHR, a, bits);
    return weft_hw_select(g, weft_hw_within(g, count, 0, bits - 1), shifted, emptied);
}

static const hw_node *power(hw_graph *g, weft_type type, const hw_node *a, const hw_node *exponent)
{
    bool is_float = weft_types[type].is_float;
    double times = is_float ? weft_number_from_bits(type, (uint64_t)exponent->value).f : (double)exponent->value;
    if (exponent->kind != HW_CONST || !(times >= 0 && times <= (is_float ? 4 : MOST_EXPONENT)) || times != floor(times))
        return NULL;
    const hw_node *factors[] = {weft_hw_const(g, is_float ? one : 1), a};
    for (int rest = (int)times; rest; rest >>= 1) {
        if (rest & 1)
            factors[0] = weft_hw_operate(g, WEFT_OP_MUL, type, type, factors);
        factors[1] = weft_hw_operate(g, WEFT_OP_MUL, type, type, (const hw_node *[]){factors[1], factors[1]});
    }
    return factors[0];
}

static const hw_node *operate_on_integers(hw_graph *g, weft_op op, weft_type type, const hw_node *a, const hw_node *b)
{
    int bits = 8 * weft_types[type].bytes;
    switch (op) {
    case WEFT_OP_NEG: return negate(g, a);
    case WEFT_OP_ADD: return weft_hw_op(g, HW_ADD, a, b);
    case WEFT_OP_SUB: return weft_hw_op(g, HW_SUB, a, b);
    case WEFT_OP_MUL: return multiply(g, a, b);
    case WEFT_OP_DIV:
    case WEFT_OP_MOD: return weft_hw_divide(g, op, a, b);
    case WEFT_OP_SHL: return shift(g, HW_SHL, a, b, bits);
    case WEFT_OP_SHR: return shift(g, HW_SHR, a, b, bits);
    case WEFT_OP_AND:
    case WEFT_OP_BIT_AND: return weft_hw_op(g, HW_AND, a, b);
    case WEFT_OP_OR:
    case WEFT_OP_BIT_OR: return weft_hw_op(g, HW_OR, a, b);
    case WEFT_OP_BIT_XOR: return weft_hw_op(g, HW_XOR, a, b);
    case WEFT_OP_BIT_NOT: return weft_hw_op_by(g, HW_XOR, a, -1);
    case WEFT_OP_POPCOUNT: return count_ones(g, a, bits);
    case WEFT_OP_LT: return weft_hw_op(g, HW_LT, a, b);
    case WEFT_OP_LE: return weft_hw_not(g, weft_hw_op(g, HW_LT, b, a));
    case WEFT_OP_EQ: return weft_hw_op(g, HW_EQ, a, b);
    case WEFT_OP_NE: return weft_hw_not(g, weft_hw_op(g, HW_EQ, a, b));
    case WEFT_OP_ABS: return absolute(g, a);
    case WEFT_OP_MIN: return weft_hw_op(g, HW_MIN, a, b);
    case WEFT_OP_MAX: return weft_hw_op(g, HW_MAX, a, b);
    case WEFT_OP_POW: return power(g, type, a, b);
    default: return NULL;
    }
}

/* ---- Floats ---- */

static const hw_node *unit(hw_graph *g, hw_kind kind, int64_t index, const hw_node *a, const hw_node *b)
{
    weft_type type = kind <= HW_F32_EQ ? WEFT_BOOL : kind == HW_F32_TO_INT ? (weft_type)index : WEFT_F32;
    bool swaps = (kind == HW_F32_ADD || kind == HW_F32_MUL) && a->id > b->id;
    const hw_node *args[] = {swaps ? b : a, swaps ? a : b};
    return weft_hw_node(
        g,
        (hw_node){.kind = kind, .index = index, .count = b ? 2 : 1, .args = args, .range = weft_hw_type_range(type)});
}

static const hw_node *divide_floats(hw_graph *g, const hw_node *a, const hw_node *b)
{
    double divisor = weft_number_from_bits(WEFT_F32, (uint64_t)b->value).f;
    if (b->kind == HW_CONST && fabs(frexp(divisor, &(int){0})) == 0.5 && fabs(divisor) >= 0x1p-126)
        return unit(g, HW_F32_MUL, 0, a, weft_hw_number(g, WEFT_F32, (weft_number){.f = 1 / divisor}));
    return unit(g, HW_F32_DIV, 0, a, b);
}

static const hw_node *with_sign(hw_graph *g, const hw_node *a, const hw_node *sign)
{
    const hw_node *size = weft_hw_op_by(g, HW_AND, a, sign_bit - 1);
    return weft_hw_select(g, bit_of(g, sign, 31), weft_hw_op_by(g, HW_XOR, size, sign_bit), size);
}

static const hw_node *operate_on_floats(hw_graph *g, weft_op op, const hw_node *a, const hw_node *b)
{
    switch (op) {
    case WEFT_OP_NEG: return weft_hw_op_by(g, HW_XOR, a, sign_bit);
    case WEFT_OP_ABS: return weft_hw_op_by(g, HW_AND, a, sign_bit - 1);
    case WEFT_OP_ADD: return unit(g, HW_F32_ADD, 0, a, b);
    case WEFT_OP_SUB: return unit(g, HW_F32_ADD, 0, a, weft_hw_op_by(g, HW_XOR, b, sign_bit));
    case WEFT_OP_MUL: return weft_hw_is(a, one) ? b : weft_hw_is(b, one) ? a : unit(g, HW_F32_MUL, 0, a, b);
    case WEFT_OP_DIV: return divide_floats(g, a, b);
    case WEFT_OP_LT: return unit(g, HW_F32_LT, 0, a, b);
    case WEFT_OP_LE: return unit(g, HW_F32_LE, 0, a, b);
    case WEFT_OP_EQ: return unit(g, HW_F32_EQ, 0, a, b);
    case WEFT_OP_NE: return weft_hw_not(g, unit(g, HW_F32_EQ, 0, a, b));
    case WEFT_OP_MIN: return unit(g, HW_F32_MIN, 0, a, b);
    case WEFT_OP_MAX: return unit(g, HW_F32_MAX, 0, a, b);
    case WEFT_OP_POW: return power(g, WEFT_F32, a, b);
    case WEFT_OP_FLOOR: return unit(g, HW_F32_ROUND, 0, a, NULL);
    case WEFT_OP_CEIL: return unit(g, HW_F32_ROUND, 1, a, NULL);
    case WEFT_OP_TRUNC:
        return with_sign(g, unit(g, HW_F32_ROUND, 0, weft_hw_op_by(g, HW_AND, a, sign_bit - 1), NULL), a);
    case WEFT_OP_COPYSIGN: return with_sign(g, a, b);
    case WEFT_OP_ROUND: return unit(g, HW_F32_ROUND, 2, a, NULL);
    default: return NULL;
    }
}

const hw_node *weft_hw_rank_of_f32(hw_graph *g, const hw_node *a, bool for_max)
{
    const hw_node *size = weft_hw_op_by(g, HW_AND, a, sign_bit - 1), *negated = negate(g, size);
    const hw_node *rank = weft_hw_select(g, bit_of(g, a, 31), for_max ? negated : size, for_max ? size : negated);
    return weft_hw_select(g, weft_hw_op_by(g, HW_LT, size, infinity + 1), rank, weft_hw_const(g, sign_bit - 1));
}

static const hw_node *convert(hw_graph *g, weft_type from, weft_type to, const hw_node *a)
{
    if (to == WEFT_BOOL)
        return weft_hw_not(
            g, weft_hw_op_by(g, HW_EQ, from == WEFT_F32 ? weft_hw_op_by(g, HW_AND, a, sign_bit - 1) : a, 0));
    if ((from == WEFT_F32) == (to == WEFT_F32))
        return a;
    return to == WEFT_F32 ? unit(g, HW_F32_FROM_INT, 0, a, NULL) : unit(g, HW_F32_TO_INT, to, a, NULL);
}

const hw_node *weft_hw_number(hw_graph *g, weft_type type, weft_number number)
{
    return weft_hw_const(g, weft_hw_wrap(weft_number_to_bits(type, number), weft_hw_type_range(type)));
}

static const hw_node *fold(hw_graph *g, weft_op op, weft_type from, weft_type to, const hw_node *const *args)
{
    const weft_node operand = {.type = from}, *operands[] = {&operand, &operand, &operand};
    weft_node node = {.kind = WEFT_NODE_OP, .type = to, .op = op, .arg_count = weft_ops[op].arity, .args = operands};
    weft_number values[3] = {0};
    for (int k = 0; k < node.arg_count; k++) {
        if (args[k]->kind != HW_CONST)
            return NULL;
        values[k] = weft_number_from_bits(from, (uint64_t)args[k]->value);
    }
    return weft_hw_number(g, to, weft_apply(&node, values));
}

const hw_node *weft_hw_operate(hw_graph *g, weft_op op, weft_type from, weft_type to, const hw_node *const *args)
{
    if (op == WEFT_OP_SELECT)
        return weft_hw_select(g, args[0], args[1], args[2]);
    const hw_node *a = args[0], *b = args[weft_ops[op].arity - 1], *made = fold(g, op, from, to, args);
    if (made || (weft_types[from].is_float && from != WEFT_F32) || (weft_types[to].is_float && to != WEFT_F32))
        return made;
    if (op == WEFT_OP_CAST || op == WEFT_OP_BITCAST)
        made = op == WEFT_OP_CAST ? convert(g, from, to, a) : a;
    else
        made = from == WEFT_F32 ? operate_on_floats(g, op, a, b) : operate_on_integers(g, op, from, a, b);
    return made ? weft_hw_narrow(g, made, weft_hw_type_range(to)) : NULL;
}
