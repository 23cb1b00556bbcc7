/* Running error analysis: each operation passes on the errors of its operands and adds its own rounding. */
#include "eval/estimate.h"

#include "base/number.h"
#include "lang/apply.h"

#include <float.h>

enum { F8_BLOCK_STEPS = 128 };

/* The f32 and f64 units are a whole last place, not half of one, since tensor cores truncate. That of f64 is doubled
 * again for the estimate's own rounding. `least` covers underflow. */
static const struct {
    double unit, least;
} formats[WEFT_TYPE_COUNT] = {
    [WEFT_F8E4M3] = {0x1p-4, 0x1p-9}, [WEFT_F8E5M2] = {0x1p-3, 0x1p-16}, [WEFT_F16] = {0x1p-11, 0x1p-24},
    [WEFT_BF16] = {0x1p-8, FLT_MIN},  [WEFT_F32] = {0x1p-23, FLT_MIN},   [WEFT_F64] = {0x1p-51, DBL_MIN}};

double weft_rounding_unit(weft_type type)
{
    return formats[type].unit;
}

static estimate exactly(double value)
{
    return (estimate){.value.f = value};
}

static double rounded(weft_type type, double value)
{
    return type == WEFT_F32 ? (float)value : weft_number_cast(WEFT_F64, type, (weft_number){.f = value}).f;
}

static estimate round_off(weft_type type, double value, double error, double units)
{
    if (!isfinite(error))
        return UNDECIDED;
    if (!isfinite(value))
        return exactly(value);
    error += units * (formats[type].unit * (fabs(value) + error) + formats[type].least);
    if (isfinite(rounded(type, fabs(value) + error)))
        return (estimate){{.f = value}, error};
    return rounded(type, fabs(value) - error) == INFINITY ? exactly(copysign(INFINITY, value)) : UNDECIDED;
}

static weft_number end_of(estimate e, bool is_upper)
{
    return (weft_number){.f = is_upper ? e.value.f + e.error : e.value.f - e.error};
}

static bool is_same(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static bool may_be_zero(estimate e)
{
    return e.error > 0 && fabs(e.value.f) <= e.error;
}

estimate weft_estimate_cast(weft_type from, weft_type to, estimate e)
{
    if (is_undecided(e))
        return e;
    estimate cast = {.value = weft_number_cast(from, to, e.value)};
    if (e.error == 0)
        return cast;
    if (weft_is_f8(to) && fabs(e.value.f) - e.error >= weft_f8_limit(to))
        return cast;
    if (weft_is_f8(to) && fabs(e.value.f) > weft_f8_limit(to))
        e.value = cast.value;
    if (weft_types[to].is_float)
        return round_off(to, e.value.f, e.error, weft_types[from].bytes >= weft_types[to].bytes);
    if (to == WEFT_BOOL)
        return may_be_zero(e) ? UNDECIDED : cast;
    bool agree = weft_number_cast(from, to, end_of(e, false)).i == weft_number_cast(from, to, end_of(e, true)).i;
    return agree ? cast : UNDECIDED;
}

estimate weft_estimate_either(weft_type type, estimate a, estimate b)
{
    if (!weft_types[type].is_float)
        return a.value.i == b.value.i && !is_undecided(b) ? a : UNDECIDED;
    double gap = is_same(a.value.f, b.value.f) ? 0 : fabs(a.value.f - b.value.f);
    return isfinite(gap) ? (estimate){a.value, fmax(a.error, gap + b.error)} : UNDECIDED;
}

/* The most that the operands' errors move the result, for an operation that is monotonic between its corners. */
static double spread(weft_op op, const estimate *args, double result)
{
    int arity = weft_ops[op].arity;
    double most = 0;
    for (int corner = 0; corner < 1 << arity; corner++) {
        weft_number at[3] = {0};
        for (int k = 0; k < arity; k++)
            at[k] = end_of(args[k], corner >> k & 1);
        double moved = weft_apply_real(op, at);
        if (!is_same(moved, result))
            most = isfinite(moved - result) ? fmax(most, fabs(moved - result)) : INFINITY;
    }
    return most;
}

static double passed_on(weft_op op, const estimate *args, double result)
{
    double a = args[0].value.f, b = args[1].value.f, ea = args[0].error, eb = args[1].error;
    if (op == WEFT_OP_ADD || op == WEFT_OP_SUB || op == WEFT_OP_SIN || op == WEFT_OP_COS)
        return ea + eb;
    if (op == WEFT_OP_MUL && isfinite(result))
        return ea * fabs(b) + eb * fabs(a) + ea * eb;
    bool may_jump = false;
    switch (op) {
    case WEFT_OP_DIV: may_jump = may_be_zero(args[1]); break;
    case WEFT_OP_POW: may_jump = (may_be_zero(args[0]) && b - eb <= 0) || (a - ea < 0 && eb > 0); break;
    case WEFT_OP_TAN: may_jump = ea >= fabs(cos(a)); break;
    case WEFT_OP_ATAN2: may_jump = may_be_zero(args[0]) && b - eb <= 0; break;
    case WEFT_OP_LGAMMA: may_jump = fmin(floor(a + ea), 0) >= a - ea; break;
    case WEFT_OP_MOD: may_jump = !(fmin(fabs(result), fabs(b - result)) > ea + eb * (fabs(a / b) + 2)); break;
    default: break;
    }
    return may_jump ? INFINITY : spread(op, args, result);
}

/* In units of the last place. The functions get what OpenCL allows, which covers CUDA and the C library. */
static double own_units(weft_op op, double a)
{
    switch (op) {
    case WEFT_OP_NEG:
    case WEFT_OP_ABS:
    case WEFT_OP_MIN:
    case WEFT_OP_MAX:
    case WEFT_OP_FLOOR:
    case WEFT_OP_CEIL:
    case WEFT_OP_TRUNC:
    case WEFT_OP_COPYSIGN:
    case WEFT_OP_ROUND: return 0;
    case WEFT_OP_ADD:
    case WEFT_OP_SUB:
    case WEFT_OP_MUL:
    case WEFT_OP_FMA:
    case WEFT_OP_MOD: return 1;
    case WEFT_OP_EXP: return 4 + fmin(fabs(a), DBL_MAX_EXP); /* It may be an exp2 of a rounded product. */
    case WEFT_OP_SIGMOID: return 8 + fmin(fmax(-a, 0), DBL_MAX_EXP);
    case WEFT_OP_POW:
    case WEFT_OP_LGAMMA:
    case WEFT_OP_ERFC:
    case WEFT_OP_ERF: return 16;
    case WEFT_OP_ATAN:
    case WEFT_OP_TAN:
    case WEFT_OP_TANH:
    case WEFT_OP_ATAN2: return 6;
    default: return 4;
    }
}

/* What the hardware's approximate instructions lose, after the tables of the PTX manual. */
static double approximation(weft_op op, double a, double result)
{
    switch (op) {
    case WEFT_OP_SIN:
    case WEFT_OP_COS: return 0x1p-20 * (1 + fabs(a));
    case WEFT_OP_TAN: return 0x1p-19 * (1 + fabs(a)) * (1 + result * result);
    case WEFT_OP_LOG:
    case WEFT_OP_LOG2:
    case WEFT_OP_LOG10:
    case WEFT_OP_LOG1P: return 0x1p-20;
    case WEFT_OP_POW: return 0x1p-14 * fabs(result);
    case WEFT_OP_TANH:
    case WEFT_OP_ERF: return 0x1p-10 * fabs(result);
    default: return 0;
    }
}

static bool is_exact(weft_op op, weft_type type, double a, double b, double result)
{
    if (rounded(type, result) != result)
        return false;
    if (op == WEFT_OP_SUB)
        b = -b;
    if (op == WEFT_OP_ADD || op == WEFT_OP_SUB)
        return result - a == b && result - b == a;
    return op == WEFT_OP_MOD || (op == WEFT_OP_MUL && fma(a, b, -result) == 0);
}

static estimate apply_real(const weft_node *node, const estimate *args, bool are_exact, unsigned math)
{
    weft_number values[] = {args[0].value, args[1].value, args[2].value};
    double a = values[0].f, result = weft_apply_real(node->op, values);
    bool may_reorder = (math & WEFT_IN_ANY_ORDER) && node->op >= WEFT_OP_ADD && node->op <= WEFT_OP_DIV;
    are_exact &= !may_reorder || result == floor(result) || !isfinite(result);
    if (node->op == WEFT_OP_UNIFORM || (are_exact && is_exact(node->op, node->type, a, values[1].f, result)))
        return exactly(result);
    if (node->op == WEFT_OP_NORMAL) /* The angle's rounding, times the greatest radius. */
        return round_off(node->type, result, math & WEFT_MATH_FAST ? 0x1p-12 : 0x1p-18, 4);
    if (node->op == WEFT_OP_COPYSIGN && isnan(values[1].f)) /* Devices differ in the sign of a NaN. */
        return UNDECIDED;
    double error = are_exact ? 0 : passed_on(node->op, args, result);
    if (node->op == WEFT_OP_LGAMMA && isfinite(result)) /* Its zeros are differences of terms of this size. */
        error += 16 * formats[node->type].unit * (1 + (a < 0 ? fabs(lgamma_r(1 - a, &(int){0})) : 0));
    if ((math & WEFT_MATH_FAST) && isfinite(result))
        error += approximation(node->op, a, result);
    return round_off(node->type, result, error, own_units(node->op, a));
}

estimate weft_estimate_apply(const weft_node *node, const estimate *args, unsigned math)
{
    estimate given[3] = {0};
    double errors = 0;
    for (int k = 0; k < node->arg_count; k++) {
        given[k] = args[k];
        errors += args[k].error;
    }
    weft_type from = node->args[0]->type;
    if (errors == INFINITY)
        return UNDECIDED;
    if (node->op == WEFT_OP_CAST)
        return weft_estimate_cast(from, node->type, args[0]);
    if (node->op == WEFT_OP_BITCAST) {
        if (errors > 0 || (weft_types[from].is_float && isnan(args[0].value.f)))
            return UNDECIDED;
    } else if (weft_types[node->type].is_float) {
        return apply_real(node, given, errors == 0, math);
    } else if (errors > 0 && node->args[0] != node->args[1] && fabs(given[0].value.f - given[1].value.f) <= errors) {
        return UNDECIDED; /* A comparison that rounding may turn. */
    }
    return (estimate){.value = weft_apply(node, (weft_number[]){given[0].value, given[1].value, given[2].value})};
}

void weft_estimate_add(running_sum *sum, estimate term)
{
    double value = term.value.f;
    sum->total += value;
    sum->errors += term.error;
    sum->count++;
    if (!isfinite(value))
        return;
    double reached = (double)sum->total;
    sum->magnitudes += fabs(value);
    sum->squares += value * value;
    sum->lowest = reached < sum->lowest ? reached : sum->lowest;
    sum->highest = reached > sum->highest ? reached : sum->highest;
    sum->has_fractions |= fabs(value) >= 0x1p53 || value != (double)(int64_t)value;
}

void weft_estimate_join(running_sum *sum, const running_sum *later)
{
    sum->lowest = fmin(sum->lowest, (double)sum->total + later->lowest);
    sum->highest = fmax(sum->highest, (double)sum->total + later->highest);
    sum->total += later->total;
    sum->magnitudes += later->magnitudes;
    sum->squares += later->squares;
    sum->errors += later->errors;
    sum->count += later->count;
    sum->has_fractions |= later->has_fractions;
}

/* The worst case, a unit of the magnitudes for each term, would hide whole missing tiles in a long sum. So a long one
 * gets a few such units, and then units of a typical partial sum: one for every fourth term while rounding may be
 * biased, and past that as many as a random walk needs. */
estimate weft_estimate_total(const running_sum *sum, weft_type type, unsigned math)
{
    double total = (double)sum->total, count = (double)sum->count, unit = formats[type].unit;
    if (sum->errors == INFINITY || !isfinite(rounded(type, sum->magnitudes)))
        return UNDECIDED;
    double products = type != WEFT_F32 ? 0 : math & WEFT_MATH_TF32 ? 0x1p-9 : math & WEFT_MATH_SPLIT ? 4 * unit : 0;
    bool truncates = type == WEFT_F32 && (math & WEFT_IN_F8_BLOCKS);
    products = truncates ? fmax(products, fmin(count, 8) * 0x1p-13) : products;
    bool adds_small_integers = !sum->has_fractions && sum->magnitudes * unit <= 1;
    if (!isfinite(total) || (sum->errors == 0 && products == 0 && (adds_small_integers || sum->count == 1)))
        return exactly(total);
    double partial = fmax(fmax(sum->highest, -sum->lowest), sqrt(sum->squares));
    double units =
        fmin(count * sum->magnitudes, 8 * sum->magnitudes + fmin(count / 4, 1024 + 4 * sqrt(count)) * partial);
    double truncation = truncates ? fmin(count, F8_BLOCK_STEPS) * 0x1p-13 * partial : 0;
    return round_off(type, total, sum->errors + products * sum->magnitudes + truncation + unit * units, 1);
}
