/* Cuts the f32 factor of a product whose other factor has 16 bits into two or three terms of 16 bits, so that the
 * matrix units can take each. */
#include "stage/product.h"

#include <math.h>

enum {
    LEAST_STEPS = 16,
    LEAST_STEPS_FOR_TWO_BF16 =
        256, /* A sum of so many terms may lose more than the 17 bits that two terms leave out. */
    F32_BIAS = 127,
    F32_FRACTION_BITS = 23,
    F16_TOP_EXPONENT = 14,
    LARGEST_SCALE_EXPONENT = 100
};

typedef struct {
    weft_pipeline *p;
    bool has_wide_store;
    weft_rewriter rewriter;
} narrowing;

static const weft_expr *power_of_two(weft_ir *ir, const weft_expr *biased_exponent)
{
    const weft_expr *bits =
        weft_mul(ir, biased_exponent, weft_const(ir, WEFT_I32, (weft_number){.i = 1 << F32_FRACTION_BITS}));
    return weft_operate(ir, WEFT_OP_BITCAST, WEFT_F32, &bits);
}

static const weft_expr *word(weft_ir *ir, int64_t value)
{
    return weft_const(ir, WEFT_I32, (weft_number){.i = value});
}

/* The range of f16 is short. These powers of two take the largest factor of a sum to the top of it, and back. */
static void find_scales(weft_ir *ir, const weft_loop *sum, const weft_expr *factor, const weft_expr *scales[2])
{
    const weft_var *index = weft_new_index(ir, sum->index->name, WEFT_VAR_INDEX, sum->lo, sum->hi);
    factor = weft_substitute1(ir, factor, sum->index, index->expr);
    const weft_expr *size = weft_operate(ir, WEFT_OP_ABS, WEFT_F32, &factor);
    const weft_expr *largest = weft_result(ir, weft_plain_reduction(ir, "largest", WEFT_OP_MAX, index, size), 0);
    const weft_expr *exponent = weft_operate2(ir, WEFT_OP_SHR, weft_operate(ir, WEFT_OP_BITCAST, WEFT_I32, &largest),
                                              word(ir, F32_FRACTION_BITS));
    exponent =
        weft_max(ir, weft_min(ir, exponent, word(ir, 2 * F32_BIAS)), word(ir, F32_BIAS - LARGEST_SCALE_EXPONENT));
    scales[0] = power_of_two(ir, weft_sub(ir, word(ir, 2 * F32_BIAS + F16_TOP_EXPONENT), exponent));
    scales[1] = power_of_two(ir, weft_sub(ir, exponent, word(ir, F16_TOP_EXPONENT)));
}

static int count_terms(const narrowing *n, const weft_expr *loop, const weft_expr *wide, weft_type type)
{
    bool suffices =
        !n->has_wide_store && weft_is_const(loop->loop->hi) && weft_trips(n->p, loop) >= LEAST_STEPS_FOR_TWO_BF16;
    return type == WEFT_F16 || suffices || weft_significant_bits(wide) <= 16 ? 2 : 3;
}

/* An infinity is all in the first term. */
static const weft_expr *cut(narrowing *n, const weft_expr *loop, const weft_expr *wide, const weft_expr *narrow)
{
    weft_ir *ir = n->p->ir;
    const weft_loop *sum = loop->loop;
    const weft_expr *scales[] = {weft_f32(ir, 1), weft_f32(ir, 1)}, *total = NULL;
    int terms = count_terms(n, loop, wide, narrow->type);
    if (narrow->type == WEFT_F16)
        find_scales(ir, sum, wide, scales);
    const weft_expr *rest = weft_mul(ir, wide, scales[0]);
    for (int k = 0; k < terms; k++) {
        const weft_expr *factors[] = {weft_convert(ir, narrow->type, rest), narrow};
        const weft_expr *part = weft_result(ir, weft_sum_of_products(ir, sum, factors), 0);
        total = total ? weft_add(ir, total, part) : part;
        rest = weft_sub(ir, rest, weft_convert(ir, WEFT_F32, factors[0]));
        rest = k ? rest
                 : weft_select(ir, weft_lt(ir, weft_operate(ir, WEFT_OP_ABS, WEFT_F32, &rest), weft_f32(ir, INFINITY)),
                               rest, weft_f32(ir, 0));
    }
    return weft_mul(ir, total, scales[1]);
}

static const weft_expr *narrow_rule(void *data, const weft_expr *e)
{
    narrowing *n = data;
    weft_ir *ir = n->p->ir;
    if (e->kind != WEFT_EXPR_RESULT || weft_is_recomputed(n->p, e->args[0]))
        return e->has_loop && e->kind != WEFT_EXPR_RESULT ? NULL : e;
    const weft_expr *loop = weft_rewrite(&n->rewriter, e->args[0]), *factors[2];
    if (!weft_find_mixed_factors(ir, loop->loop, factors) || weft_trips(n->p, loop) < LEAST_STEPS ||
        !weft_varies_alone(loop->loop, factors[0], factors[1]) ||
        !weft_varies_alone(loop->loop, factors[1], factors[0]))
        return NULL;
    return cut(n, loop, factors[0], factors[1]);
}

void weft_narrow_factors(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        narrowing n = {p, false, {.ir = p->ir, .rule = narrow_rule, .data = &n}};
        WEFT_EACH (store, p->stages.items[at]->stores)
            n.has_wide_store |= weft_types[store->buffer->type].bytes > 2;
        weft_offer_rewrite(p, WEFT_NARROW, at, &n.rewriter);
    }
}
