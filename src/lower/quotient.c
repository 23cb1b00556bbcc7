/* CUDA's division branches for each quotient, so a thread's quotients cannot overlap. Those of a constant, or of a
 * divisor that many share, are taken from its reciprocal instead, with the bits of a true division. Both ways are from
 * Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is known in
 * advance" (2004). */
#include "lower/lowering.h"

#include <float.h>
#include <math.h>

extern const char weft_support_quotient[], weft_support_sigmoid_quotient[], weft_support_tiny_quotient[];

enum { LEAST_SHARERS = 8, LEAST_CONSTANT_SHARERS = 2, MOST_QUOTIENTS = 64, MOST_MISS = 15 };

/* ---- A constant divisor: x * high + x * low, where high + low is its reciprocal to twice the precision. ---- */

typedef struct {
    float high;
    double low; /* Of the same sign, so that an infinity or a zero keeps its own. */
} reciprocal;

/* The sum is off by less than 2^-45 of itself before it is rounded. So it can round wrongly only for a dividend x whose
 * quotient lies that near to a midpoint m: where x * 2^shift - m * by, in units of their last places, is a small
 * integer. This tries all of those. */
static bool always_rounds_right(float by, reciprocal r)
{
    const uint64_t least = 1 << (FLT_MANT_DIG - 1);
    uint64_t odd = (uint64_t)ldexpf(fabsf(frexpf(by, &(int){0})), FLT_MANT_DIG);
    odd >>= __builtin_ctzll(odd);
    uint64_t inverse = odd; /* Modulo 2^64, by Newton's iteration. */
    for (int round = 0; round < 5; round++)
        inverse *= 2 - odd * inverse;
    int top = 63 - __builtin_clzll(odd);
    for (int shift = top + 1; shift <= top + 2; shift++) {
        uint64_t period = 1ULL << shift;
        for (int64_t miss = -MOST_MISS; miss <= MOST_MISS; miss += 2) {
            if (ldexp(fabs((double)miss) / (double)odd, -FLT_MANT_DIG - 1) > 0x1p-45)
                continue;
            for (uint64_t m = 2 * least + (-(uint64_t)miss * inverse - 2 * least) % period; m < 4 * least;
                 m += period) {
                float x = (float)((m * odd + (uint64_t)miss) >> shift);
                if (fmaf(x, r.high, x * (float)r.low) != x / by)
                    return false;
            }
        }
    }
    return true;
}

static bool find_reciprocal(const weft_expr *divisor, reciprocal *r)
{
    float by = (float)divisor->value.f;
    if (!weft_is_const(divisor) || !(fabsf(by) > 0x1p-60F && fabsf(by) < 0x1p60F))
        return false;
    r->high = fabs((double)(1 / by) * by) < 1 ? 1 / by : nextafterf(1 / by, 0);
    r->low = (1 - (double)r->high * by) / by;
    return always_rounds_right(by, *r);
}

/* ---- The rewriting ---- */

typedef struct {
    weft_lowering *l;
    bool may_batch;                /* Statements may be put here, for all of a thread's points at once. */
    weft_rewriter exact, tolerant; /* The second is for where an error in a tiny quotient changes nothing. */
} dividing;

/* Calls a helper that divides an array in place, for each of the thread's divisors. NULL if too few share one. */
static const weft_expr *in_batches(dividing *d, const weft_expr *e, const char *support, const char *helper,
                                   const weft_expr *first, const weft_expr *second)
{
    weft_lowering *l = d->l;
    weft_ir *ir = l->ir;
    weft_exprs rows = weft_digits_of(l, 1, &e->args[1]), all = weft_digits_of(l, WEFT_ARGS(e->args[1], e));
    int64_t divisors, count;
    const weft_expr *row = weft_flat_index(ir, rows, &divisors);
    weft_flat_index(ir, all, &count);
    int registers = WEFT_GPU_REGISTERS / (l->function->threads * WEFT_MAX(l->choice->resident, 1));
    int least = second ? LEAST_CONSTANT_SHARERS : LEAST_SHARERS;
    if (!d->may_batch || count > WEFT_MIN(registers / 3, MOST_QUOTIENTS) || count < least * divisors)
        return NULL;
    const weft_expr *known = weft_recall(l, e);
    if (known && known->kind == WEFT_EXPR_LOAD)
        return known;
    const weft_expr *dividend = weft_rewrite(&d->exact, e->args[0]);
    const weft_expr *values = weft_fragment(l, "quotient", WEFT_F32, all);
    weft_remember(l, e, values);
    weft_assign_all(l, values, dividend);
    weft_support(l, support);
    weft_frame *outer = weft_open_digits(l, rows, false);
    const weft_expr *args[] = {weft_address(ir, values->buffer, weft_muli(ir, row, count / divisors)), first, second};
    weft_put_call(l, weft_format(l->arena, "%s<%d>", helper, (int)(count / divisors)), second ? 3 : 2, args);
    weft_close(l, outer);
    return values;
}

/* It is 0, or too large for a quotient to underflow. */
static bool is_never_tiny(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_CAST) && (e->args[0]->type == WEFT_F16 || !weft_types[e->args[0]->type].is_float);
}

/* (c ? e : 1) / (1 + e), where e = exp(-abs(x)). */
static bool is_sigmoid(weft_ir *ir, const weft_expr *quotient)
{
    static const weft_op steps[] = {WEFT_OP_EXP, WEFT_OP_NEG, WEFT_OP_ABS};
    const weft_expr *x = quotient->args[0], *one = weft_f32(ir, 1), *part = x->count == 3 ? x->args[1] : x;
    bool matches = weft_is_op(x, WEFT_OP_SELECT) && x->args[2] == one && quotient->args[1] == weft_add(ir, one, part);
    for (int k = 0; k < WEFT_COUNT(steps) && (matches = matches && weft_is_op(part, steps[k])); k++)
        part = part->args[0];
    return matches;
}

/* Where x * low underflows, a constant's quotient may be off in its last place, and is taken again. */
static const weft_expr *quotient_of(dividing *d, const weft_expr *e, bool is_tolerant)
{
    weft_ir *ir = d->l->ir;
    reciprocal r;
    if (!weft_is_op(e, WEFT_OP_DIV) || e->type != WEFT_F32)
        return NULL;
    if (is_sigmoid(ir, e)) {
        weft_support(d->l, weft_support_sigmoid_quotient);
        return weft_invoke(ir, WEFT_F32, "weft_sigmoid_quotient",
                           WEFT_ARGS(weft_rewrite(&d->exact, e->args[0]), weft_rewrite(&d->exact, e->args[1])));
    }
    if (!find_reciprocal(e->args[1], &r))
        return in_batches(d, e, weft_support_quotient, "weft_divide_all", e->args[1], NULL);
    const weft_expr *x = weft_rewrite(&d->exact, e->args[0]), *high = weft_f32(ir, r.high);
    const weft_expr *low = weft_const(ir, WEFT_F64, (weft_number){.f = r.low});
    const weft_expr *quotient =
        weft_operate(ir, WEFT_OP_FMA, WEFT_F32, (const weft_expr *[]){x, high, weft_mul(ir, x, weft_f32(ir, r.low))});
    if (is_tolerant || is_never_tiny(x))
        return quotient;
    const weft_expr *batch = in_batches(d, e, weft_support_tiny_quotient, "weft_divide_by_constant", high, low);
    weft_support(d->l, weft_support_tiny_quotient);
    return batch ? batch : weft_invoke(ir, WEFT_F32, "weft_mend_tiny_quotient", WEFT_ARGS(quotient, x, high, low));
}

static const weft_expr *tolerant_rule(void *data, const weft_expr *e)
{
    dividing *d = data;
    if (e->kind == WEFT_EXPR_OP && e->op >= WEFT_OP_NEG && e->op <= WEFT_OP_SUB)
        return NULL;
    if (weft_is_op(e, WEFT_OP_FMA) || weft_is_op(e, WEFT_OP_SELECT)) {
        weft_rewriter *second = e->op == WEFT_OP_FMA ? &d->exact : &d->tolerant;
        return weft_rebuild(d->l->ir, e,
                            (const weft_expr *[]){weft_rewrite(&d->exact, e->args[0]), weft_rewrite(second, e->args[1]),
                                                  weft_rewrite(&d->tolerant, e->args[2])});
    }
    bool is_by_constant = weft_is_op(e, WEFT_OP_DIV) && find_reciprocal(e->args[1], &(reciprocal){0});
    const weft_expr *quotient = is_by_constant ? quotient_of(d, e, true) : NULL;
    return quotient ? quotient : weft_rewrite(&d->exact, e);
}

/* Whether an error below 2^-120 in the operand is lost in the result, or in the function's own rounding. */
static bool tolerates(const weft_expr *e)
{
    if (weft_is_op(e, WEFT_OP_CAST))
        return e->args[0]->type == WEFT_F32 &&
               (e->type == WEFT_F16 || (!weft_types[e->type].is_float && e->type != WEFT_BOOL));
    return e->op == WEFT_OP_EXP || e->op == WEFT_OP_EXP2 || e->op == WEFT_OP_SIN || e->op == WEFT_OP_COS ||
           e->op == WEFT_OP_TANH || e->op == WEFT_OP_ERF;
}

static const weft_expr *exact_rule(void *data, const weft_expr *e)
{
    dividing *d = data;
    if (!tolerates(e))
        return quotient_of(d, e, false);
    const weft_expr *operand = weft_rewrite(&d->tolerant, e->args[0]);
    return weft_rebuild(d->l->ir, e, &operand);
}

static dividing *start_dividing(weft_lowering *l, bool may_batch)
{
    dividing *d = WEFT_NEW(l->arena, dividing);
    *d = (dividing){
        l, may_batch, {.ir = l->ir, .rule = exact_rule, .data = d}, {.ir = l->ir, .rule = tolerant_rule, .data = d}};
    return d;
}

const weft_expr *weft_share_divisors(weft_lowering *l, const weft_expr *value)
{
    return l->machine->dialect == WEFT_DIALECT_CUDA ? weft_rewrite(&start_dividing(l, true)->exact, value) : value;
}

const weft_expr *weft_divide_tolerantly(weft_lowering *l, const weft_expr *value)
{
    return weft_rewrite(&start_dividing(l, false)->tolerant, value);
}

void weft_divide_by_constants(weft_lowering *l)
{
    if (l->machine->dialect == WEFT_DIALECT_CUDA)
        weft_rewrite_values(l->function->body, &start_dividing(l, false)->exact);
}
