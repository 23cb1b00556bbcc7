/* Operations on constants. */
#include "base/number.h"
#include "ir/range.h"

#include <math.h>

static bool fold_float(weft_op op, weft_type type, double a, double b, weft_number *out)
{
    switch (op) {
    case WEFT_OP_LT:
    case WEFT_OP_LE: out->i = op == WEFT_OP_LT ? a < b : a <= b; return true;
    case WEFT_OP_EQ:
    case WEFT_OP_NE: out->i = (a == b) == (op == WEFT_OP_EQ); return true;
    case WEFT_OP_NEG: out->f = -a; break;
    case WEFT_OP_ABS: out->f = fabs(a); break;
    case WEFT_OP_ADD: out->f = a + b; break;
    case WEFT_OP_SUB: out->f = a - b; break;
    case WEFT_OP_MUL: out->f = a * b; break;
    default: return false;
    }
    *out = weft_number_cast(WEFT_F64, type, *out);
    return true;
}

static uint64_t power(int64_t base, int64_t exponent, bool is_signed)
{
    uint64_t result = 1, factor = (uint64_t)base;
    if (is_signed && exponent < 0 && base != 1 && base != -1)
        return 0;
    for (uint64_t rest = (uint64_t)exponent; rest; rest >>= 1, factor *= factor)
        if (rest & 1)
            result *= factor;
    return result;
}

static uint64_t fold_integer(weft_op op, weft_type type, int64_t a, int64_t b)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b, bits = 8 * (uint64_t)weft_types[type].bytes;
    bool is_signed = weft_types[type].is_signed, less = is_signed ? a < b : x < y, negative = is_signed && a < 0;
    switch (op) {
    case WEFT_OP_NEG: return 0 - x;
    case WEFT_OP_ABS: return negative ? 0 - x : x;
    case WEFT_OP_ADD: return x + y;
    case WEFT_OP_SUB: return x - y;
    case WEFT_OP_MUL: return x * y;
    case WEFT_OP_DIV: return is_signed || !y ? (uint64_t)weft_floor_quotient(a, b) : x / y;
    case WEFT_OP_MOD: return is_signed || !y ? (uint64_t)weft_floor_remainder(a, b) : x % y;
    case WEFT_OP_SHL: return y < bits ? x << y : 0;
    case WEFT_OP_SHR: return negative ? ~(y < bits ? ~x >> y : 0) : y < bits ? x >> y : 0;
    case WEFT_OP_BIT_AND:
    case WEFT_OP_AND: return x & y;
    case WEFT_OP_BIT_OR:
    case WEFT_OP_OR: return x | y;
    case WEFT_OP_BIT_XOR: return x ^ y;
    case WEFT_OP_BIT_NOT: return ~x;
    case WEFT_OP_POPCOUNT: return (uint64_t)__builtin_popcountll(x << (64 - bits));
    case WEFT_OP_LT: return less;
    case WEFT_OP_LE: return less || a == b;
    case WEFT_OP_EQ: return a == b;
    case WEFT_OP_NE: return a != b;
    case WEFT_OP_MIN: return less ? x : y;
    case WEFT_OP_MAX: return less ? y : x;
    default: return power(a, b, is_signed);
    }
}

bool weft_fold(weft_op op, weft_type from, weft_type to, weft_number a, weft_number b, weft_number *out)
{
    if (op == WEFT_OP_CAST) {
        *out = weft_number_cast(from, to, a);
        return true;
    }
    if (op == WEFT_OP_BITCAST) {
        *out = weft_number_from_bits(to, weft_number_to_bits(from, a));
        /* A double does not keep the payload of every NaN. */
        return !(weft_types[to].is_float && isnan(out->f));
    }
    if (weft_types[from].is_float)
        return fold_float(op, to, a.f, b.f, out);
    *out = weft_number_cast(WEFT_I64, to, (weft_number){.i = (int64_t)fold_integer(op, from, a.i, b.i)});
    return true;
}
