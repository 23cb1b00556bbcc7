/* CUDA's division branches for each quotient, so a thread's quotients cannot overlap. Those of a constant, or of a
 * divisor that many share, are taken from its reciprocal instead, with the bits of a true division. Both ways are from
 * Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when the divisor is known in
 * advance" (2004). */
#include "lower/lowering.h"

#include <float.h>
#include <math.h>

extern const char weft_support_quotient[], weft_support_tiny_quotient[];

enum { LEAST_SHARERS = 8, MOST_QUOTIENTS = 64, MOST_MISS = 15 };

/* ---- A constant divisor: x * high + x * low, where high + low is its reciprocal to twice the precision. ---- */

typedef struct {
    float high, low; /* Of one sign, so that an infinity or a zero keeps its own. */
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
                if (fmaf(x, r.high, x * r.low) != x / by)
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
    r->low = (float)(1 / (double)by - r->high);
    return always_rounds_right(by, *r);
}

typedef struct {
    weft_lowering *l;
    weft_rewriter exact, in_argument;
} dividing;

/* Where x * low underflows, the quotient may be off in its last place. It is then taken again, unless it only goes into
 * a function for which so small an error is nothing. */
static const weft_expr *by_reciprocal(dividing *d, const weft_expr *e, bool mends)
{
    weft_ir *ir = d->l->ir;
    reciprocal r;
    if (!weft_is_op(e, WEFT_OP_DIV) || e->type != WEFT_F32 || !find_reciprocal(e->args[1], &r))
        return NULL;
    const weft_expr *x = weft_rewrite(&d->exact, e->args[0]), *rest = weft_mul(ir, x, weft_f32(ir, r.low));
    const weft_expr *quotient =
        weft_operate(ir, WEFT_OP_FMA, WEFT_F32, (const weft_expr *[]){x, weft_f32(ir, r.high), rest});
    if (!mends)
        return quotient;
    double by = e->args[1]->value.f;
    weft_support(d->l, weft_support_tiny_quotient);
    return weft_invoke(ir, WEFT_F32, "weft_mend_tiny_quotient",
                       WEFT_ARGS(quotient, x, weft_const(ir, WEFT_F64, (weft_number){.f = r.high}),
                                 weft_const(ir, WEFT_F64, (weft_number){.f = (1 - r.high * by) / by})));
}

static const weft_expr *argument_rule(void *data, const weft_expr *e)
{
    dividing *d = data;
    if (e->kind == WEFT_EXPR_OP && e->op >= WEFT_OP_NEG && e->op <= WEFT_OP_SUB)
        return NULL;
    const weft_expr *quotient = by_reciprocal(d, e, false);
    return quotient ? quotient : weft_rewrite(&d->exact, e);
}

static const weft_expr *exact_rule(void *data, const weft_expr *e)
{
    static const weft_op functions[] = {WEFT_OP_EXP, WEFT_OP_EXP2, WEFT_OP_SIN, WEFT_OP_COS, WEFT_OP_TANH, WEFT_OP_ERF};
    dividing *d = data;
    for (int k = 0; k < WEFT_COUNT(functions); k++) {
        if (weft_is_op(e, functions[k])) {
            const weft_expr *argument = weft_rewrite(&d->in_argument, e->args[0]);
            return weft_rebuild(d->l->ir, e, &argument);
        }
    }
    return by_reciprocal(d, e, true);
}

static void start_dividing(weft_lowering *l, dividing *d)
{
    *d = (dividing){l, {.ir = l->ir, .rule = exact_rule, .data = d}, {.ir = l->ir, .rule = argument_rule, .data = d}};
}

const weft_expr *weft_divide_in_exponent(weft_lowering *l, const weft_expr *exponent)
{
    dividing d;
    start_dividing(l, &d);
    return weft_rewrite(&d.in_argument, exponent);
}

static void divide_in_block(dividing *d, weft_block block)
{
    WEFT_EACH (each, block) {
        weft_stmt *s = *each;
        s->value = s->value ? weft_rewrite(&d->exact, s->value) : NULL;
        divide_in_block(d, s->body);
        divide_in_block(d, s->otherwise);
    }
}

void weft_divide_by_constants(weft_lowering *l)
{
    dividing d;
    start_dividing(l, &d);
    if (l->machine->dialect == WEFT_DIALECT_CUDA)
        divide_in_block(&d, l->function->body);
}

/* ---- A shared divisor: the product with its rounded reciprocal, corrected by the remainder. ---- */

static const weft_expr *divide_rule(void *data, const weft_expr *e)
{
    weft_lowering *l = data;
    weft_ir *ir = l->ir;
    if (!weft_is_op(e, WEFT_OP_DIV) || e->type != WEFT_F32 || find_reciprocal(e->args[1], &(reciprocal){0}))
        return NULL;
    weft_exprs rows = weft_digits_of(l, 1, &e->args[1]), all = weft_digits_of(l, WEFT_ARGS(e->args[1], e));
    int64_t divisors, count;
    const weft_expr *row = weft_flat_index(ir, rows, &divisors);
    weft_flat_index(ir, all, &count);
    int registers = WEFT_GPU_REGISTERS / (l->function->threads * WEFT_MAX(l->choice->resident, 1));
    if (count > WEFT_MIN(registers / 3, MOST_QUOTIENTS) || count < LEAST_SHARERS * divisors)
        return NULL;
    const weft_expr *values = weft_fragment(l, "quotient", WEFT_F32, all);
    weft_assign_all(l, values, e->args[0]);
    weft_support(l, weft_support_quotient);
    weft_frame *outer = weft_open_digits(l, rows, false);
    weft_put_call(l, weft_format(l->arena, "weft_divide_all<%d>", (int)(count / divisors)),
                  WEFT_ARGS(weft_address(ir, values->buffer, weft_muli(ir, row, count / divisors)), e->args[1]));
    weft_close(l, outer);
    return values;
}

const weft_expr *weft_share_divisors(weft_lowering *l, const weft_expr *value)
{
    if (l->machine->dialect != WEFT_DIALECT_CUDA)
        return value;
    return weft_rewrite(&(weft_rewriter){.ir = l->ir, .rule = divide_rule, .data = l}, value);
}
