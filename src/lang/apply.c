#include "lang/apply.h"

#include "base/number.h"

#include <assert.h>
#include <math.h>

/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". */
static void philox(const weft_number *args, uint32_t *words)
{
    uint64_t seed = (uint64_t)args[0].i, a = (uint64_t)args[1].i, b = (uint64_t)args[2].i;
    uint32_t key[] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    uint32_t counter[] = {(uint32_t)a, (uint32_t)(a >> 32), (uint32_t)b, (uint32_t)(b >> 32)};
    for (int round = 0; round < 10; round++) {
        uint64_t first = 0xD2511F53ULL * counter[0], second = 0xCD9E8D57ULL * counter[2];
        counter[0] = (uint32_t)(second >> 32) ^ counter[1] ^ key[0];
        counter[1] = (uint32_t)second;
        counter[2] = (uint32_t)(first >> 32) ^ counter[3] ^ key[1];
        counter[3] = (uint32_t)first;
        key[0] += 0x9E3779B9U;
        key[1] += 0xBB67AE85U;
    }
    words[0] = counter[0] >> 8;
    words[1] = counter[1] >> 8;
}

static double draw(weft_op op, const weft_number *args)
{
    uint32_t words[2];
    philox(args, words);
    if (op == WEFT_OP_UNIFORM)
        return words[0] * 0x1p-24;
    return sqrt(-2 * log((words[0] + 1) * 0x1p-24)) * cos(2 * M_PI * words[1] * 0x1p-24);
}

static double floor_remainder(double a, double b)
{
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

double weft_apply_real(weft_op op, const weft_number *args)
{
    double a = args[0].f, b = weft_ops[op].arity > 1 ? args[1].f : 0;
    switch (op) {
    case WEFT_OP_NEG: return -a;
    case WEFT_OP_ADD: return a + b;
    case WEFT_OP_SUB: return a - b;
    case WEFT_OP_MUL: return a * b;
    case WEFT_OP_DIV: return a / b;
    case WEFT_OP_MOD: return floor_remainder(a, b);
    case WEFT_OP_ABS: return fabs(a);
    case WEFT_OP_MIN: return isnan(a) || a < b ? a : b;
    case WEFT_OP_MAX: return isnan(a) || a > b ? a : b;
    case WEFT_OP_POW: return pow(a, b);
    case WEFT_OP_FMA: return fma(a, b, args[2].f);
    case WEFT_OP_SQRT: return sqrt(a);
    case WEFT_OP_RSQRT: return 1 / sqrt(a);
    case WEFT_OP_EXP: return exp(a);
    case WEFT_OP_EXP2: return exp2(a);
    case WEFT_OP_LOG: return log(a);
    case WEFT_OP_LOG2: return log2(a);
    case WEFT_OP_LOG1P: return log1p(a);
    case WEFT_OP_SIN: return sin(a);
    case WEFT_OP_COS: return cos(a);
    case WEFT_OP_TAN: return tan(a);
    case WEFT_OP_ATAN2: return atan2(a, b);
    case WEFT_OP_TANH: return tanh(a);
    case WEFT_OP_ERF: return erf(a);
    case WEFT_OP_EXPM1: return expm1(a);
    case WEFT_OP_LOG10: return log10(a);
    case WEFT_OP_ASIN: return asin(a);
    case WEFT_OP_ACOS: return acos(a);
    case WEFT_OP_ATAN: return atan(a);
    case WEFT_OP_SINH: return sinh(a);
    case WEFT_OP_COSH: return cosh(a);
    case WEFT_OP_CBRT: return cbrt(a);
    case WEFT_OP_ERFC: return erfc(a);
    case WEFT_OP_TRUNC: return trunc(a);
    case WEFT_OP_HYPOT: return hypot(a, b);
    case WEFT_OP_LGAMMA: return lgamma_r(a, &(int){0});
    case WEFT_OP_SIGMOID: return exp(fmin(a, 0)) / (1 + exp(-fabs(a)));
    case WEFT_OP_COPYSIGN: return copysign(a, b);
    case WEFT_OP_FLOOR: return floor(a);
    case WEFT_OP_CEIL: return ceil(a);
    case WEFT_OP_ROUND: return nearbyint(a);
    default: assert(op == WEFT_OP_UNIFORM || op == WEFT_OP_NORMAL); return draw(op, args);
    }
}

static bool is_less(weft_type type, weft_number a, weft_number b)
{
    if (weft_types[type].is_float)
        return a.f < b.f;
    return weft_types[type].is_signed ? a.i < b.i : (uint64_t)a.i < (uint64_t)b.i;
}

static bool is_equal(weft_type type, weft_number a, weft_number b)
{
    return weft_types[type].is_float ? a.f == b.f : a.i == b.i;
}

static uint64_t floor_quotient(bool is_signed, int64_t a, int64_t b)
{
    if (!b)
        return 0;
    if (!is_signed)
        return (uint64_t)a / (uint64_t)b;
    if (b == -1)
        return 0 - (uint64_t)a;
    return (uint64_t)(a / b - (a % b && (a < 0) != (b < 0)));
}

static uint64_t power(bool is_signed, uint64_t base, uint64_t exponent)
{
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t product = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            product *= base;
    return product;
}

/* The low bits of the result; the caller wraps them into the type. */
static uint64_t apply_integer(weft_op op, weft_type type, const weft_number *args)
{
    uint64_t a = (uint64_t)args[0].i, b = weft_ops[op].arity > 1 ? (uint64_t)args[1].i : 0;
    uint64_t width = 8 * (uint64_t)weft_types[type].bytes;
    bool is_signed = weft_types[type].is_signed;
    uint64_t sign = is_signed && args[0].i < 0 ? UINT64_MAX : 0;
    switch (op) {
    case WEFT_OP_NEG: return 0 - a;
    case WEFT_OP_ADD: return a + b;
    case WEFT_OP_SUB: return a - b;
    case WEFT_OP_MUL: return a * b;
    case WEFT_OP_DIV: return floor_quotient(is_signed, args[0].i, args[1].i);
    case WEFT_OP_MOD: return b ? a - b * floor_quotient(is_signed, args[0].i, args[1].i) : 0;
    case WEFT_OP_SHL: return b < width ? a << b : 0;
    case WEFT_OP_SHR: return b < width ? ((a ^ sign) >> b) ^ sign : sign;
    case WEFT_OP_AND:
    case WEFT_OP_BIT_AND: return a & b;
    case WEFT_OP_OR:
    case WEFT_OP_BIT_OR: return a | b;
    case WEFT_OP_BIT_XOR: return a ^ b;
    case WEFT_OP_BIT_NOT: return ~a;
    case WEFT_OP_POPCOUNT: return (uint64_t)__builtin_popcountll(weft_number_to_bits(type, args[0]));
    case WEFT_OP_ABS: return (a ^ sign) - sign;
    case WEFT_OP_MIN: return is_less(type, args[0], args[1]) ? a : b;
    case WEFT_OP_MAX: return is_less(type, args[0], args[1]) ? b : a;
    default: assert(op == WEFT_OP_POW); return power(is_signed, a, b);
    }
}

weft_number weft_apply(const weft_node *node, const weft_number *args)
{
    weft_type from = node->args[0]->type;
    switch (node->op) {
    case WEFT_OP_CAST: return weft_number_cast(from, node->type, args[0]);
    case WEFT_OP_BITCAST: return weft_number_from_bits(node->type, weft_number_to_bits(from, args[0]));
    case WEFT_OP_LT: return (weft_number){.i = is_less(from, args[0], args[1])};
    case WEFT_OP_LE: return (weft_number){.i = is_less(from, args[0], args[1]) || is_equal(from, args[0], args[1])};
    case WEFT_OP_EQ: return (weft_number){.i = is_equal(from, args[0], args[1])};
    case WEFT_OP_NE: return (weft_number){.i = !is_equal(from, args[0], args[1])};
    case WEFT_OP_SELECT: return args[0].i ? args[1] : args[2];
    default: break;
    }
    if (!weft_types[node->type].is_float)
        return weft_number_from_bits(node->type, apply_integer(node->op, node->type, args));
    if (node->type == WEFT_F64)
        return (weft_number){.f = weft_apply_real(node->op, args)};
    /* Rounding an f64 result to f32 is exact rounding for + - * / and sqrt, but not for a fused multiply-add. */
    if (node->op == WEFT_OP_FMA)
        return (weft_number){.f = fmaf((float)args[0].f, (float)args[1].f, (float)args[2].f)};
    return (weft_number){.f = (float)weft_apply_real(node->op, args)};
}

bool weft_apply_overflows(const weft_node *node, const weft_number *args)
{
    int64_t result;
    if (node->type != WEFT_I64)
        return false;
    switch (node->op) {
    case WEFT_OP_ADD: return __builtin_add_overflow(args[0].i, args[1].i, &result);
    case WEFT_OP_SUB: return __builtin_sub_overflow(args[0].i, args[1].i, &result);
    case WEFT_OP_MUL: return __builtin_mul_overflow(args[0].i, args[1].i, &result);
    case WEFT_OP_SHL: return args[0].i && fabs((double)args[0].i) * exp2((double)args[1].i) >= 0x1p63;
    case WEFT_OP_POW: return fabs(pow((double)args[0].i, (double)args[1].i)) >= 0x1p63 && args[1].i > 0;
    default: return false;
    }
}
