#include "stage/product.h"

#include "stage/interleave.h"

#include "stage/sums.h"

#include <math.h>

enum { DEEPEST_FACTOR = 6 };

/* The size of its result is that of an operand. */
static bool only_picks(weft_op op)
{
    return op == WEFT_OP_NEG || op == WEFT_OP_ABS || op == WEFT_OP_MIN || op == WEFT_OP_MAX || op == WEFT_OP_SELECT;
}

const weft_expr *weft_main_loop(const weft_pipeline *p, const weft_stage *stage)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    const weft_expr *best = NULL;
    WEFT_EACH (loop, loops) {
        if (weft_has_reuse(p, stage, *loop))
            return *loop;
        if (!best || weft_trips(p, *loop) > weft_trips(p, best))
            best = *loop;
    }
    return best;
}

static const weft_expr *unwidened(const weft_expr *e)
{
    return weft_is_op(e, WEFT_OP_CAST) && weft_types[e->args[0]->type].wide == e->type ? e->args[0] : e;
}

bool weft_is_plain_reduction(weft_ir *ir, const weft_loop *loop, weft_op op)
{
    const weft_expr *first = loop->first[0];
    if (!loop->terms || loop->width != 1 ||
        loop->next[0] != weft_operate2(ir, op, loop->state[0]->expr, loop->other[0]->expr))
        return false;
    if (op == WEFT_OP_ADD)
        return first == weft_zero(ir, first->type);
    return weft_is_const(first) && weft_types[first->type].is_float &&
           first->value.f == (op == WEFT_OP_MAX ? -INFINITY : INFINITY);
}

bool weft_is_plain_min_or_max(weft_ir *ir, const weft_loop *loop)
{
    weft_op op = loop->next[0]->op;
    return (op == WEFT_OP_MIN || op == WEFT_OP_MAX) && weft_is_plain_reduction(ir, loop, op);
}

static int bits_within(const weft_expr *e, int depth)
{
    enum { F32_BITS = 24 };
    weft_op op = e->kind == WEFT_EXPR_OP && depth < DEEPEST_FACTOR ? e->op : WEFT_OP_COUNT;
    if (!weft_types[e->type].is_float)
        return e->least < -(1 << F32_BITS) || e->most > 1 << F32_BITS || (e->type == WEFT_U64 && e->least < 0)
                   ? F32_BITS
                   : 64 - __builtin_clzll((uint64_t)WEFT_MAX(WEFT_MAX(-e->least, e->most) - 1, 1));
    if (e->type != WEFT_F32)
        return e->type == WEFT_F16 ? 11 : e->type == WEFT_BF16 ? 8 : weft_is_f8(e->type) ? 4 : F32_BITS;
    int bits = 1;
    while (weft_is_const(e) && isfinite(e->value.f) && fmod(ldexp(frexp(e->value.f, &(int){0}), bits), 1) != 0)
        bits++;
    if (op == WEFT_OP_MUL)
        return WEFT_MIN(bits_within(e->args[0], depth + 1) + bits_within(e->args[1], depth + 1), F32_BITS);
    for (int k = op == WEFT_OP_SELECT; k < e->count && (op == WEFT_OP_CAST || only_picks(op)); k++)
        bits = WEFT_MAX(bits, bits_within(e->args[k], depth + 1));
    return weft_is_const(e) || op == WEFT_OP_CAST || only_picks(op) ? bits : F32_BITS;
}

int weft_significant_bits(const weft_expr *e)
{
    return bits_within(e, 0);
}

/* Whether a 16-bit float holds each value of an f32, as it does those of max(A, 0). */
static bool is_exact_in(weft_ir *ir, const weft_expr *e, weft_type type, int depth)
{
    if (weft_is_const(e))
        return weft_convert(ir, WEFT_F32, weft_convert(ir, type, e)) == e;
    if (weft_is_op(e, WEFT_OP_CAST) && e->type == WEFT_F32)
        return e->args[0]->type == type || weft_is_f8(e->args[0]->type) ||
               (!weft_types[e->args[0]->type].is_float && weft_significant_bits(e) <= (type == WEFT_F16 ? 11 : 8));
    for (int k = 0; k < 2 && weft_is_op(e, WEFT_OP_MUL) && depth < DEEPEST_FACTOR; k++) { /* By a mask. */
        const weft_expr *mask = weft_is_op(e->args[k], WEFT_OP_CAST) ? e->args[k]->args[0] : NULL;
        if (mask && !weft_types[mask->type].is_float && mask->least >= -1 && mask->most <= 1)
            return is_exact_in(ir, e->args[!k], type, depth + 1);
    }
    bool is_exact = e->kind == WEFT_EXPR_OP && only_picks(e->op) && depth < DEEPEST_FACTOR;
    for (int k = weft_is_op(e, WEFT_OP_SELECT); is_exact && k < e->count; k++)
        is_exact = is_exact_in(ir, e->args[k], type, depth + 1);
    return is_exact || e->type == type;
}

/* The 16-bit float that an f32 takes all its values from, or f32. */
static weft_type source_type(weft_ir *ir, const weft_expr *e)
{
    bool of_f16 = is_exact_in(ir, e, WEFT_F16, 0), of_bf16 = is_exact_in(ir, e, WEFT_BF16, 0);
    weft_exprs reads = weft_collect(ir, &e, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (((*read)->type == WEFT_F16 && of_f16) || ((*read)->type == WEFT_BF16 && of_bf16))
            return (*read)->type;
    }
    return of_f16 == of_bf16 ? WEFT_F32 : of_f16 ? WEFT_F16 : WEFT_BF16;
}

/* Of an f32 sum of products: the number of a factor that comes from a 16-bit float, and that type. Or -1. */
static int find_narrow_factor(weft_ir *ir, const weft_loop *loop, weft_type *type)
{
    const weft_expr *term = weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) ? loop->terms[0] : NULL;
    for (int k = 0; term && term->type == WEFT_F32 && weft_is_op(term, WEFT_OP_MUL) && k < 2; k++)
        if ((*type = source_type(ir, term->args[k])) != WEFT_F32)
            return k;
    return -1;
}

bool weft_find_mixed_factors(weft_ir *ir, const weft_loop *loop, const weft_expr *factors[2])
{
    weft_type type;
    int narrow = find_narrow_factor(ir, loop, &type);
    if (narrow < 0)
        return false;
    factors[0] = loop->terms[0]->args[!narrow];
    factors[1] = weft_convert(ir, type, loop->terms[0]->args[narrow]);
    return !is_exact_in(ir, factors[0], type, 0);
}

bool weft_find_factors(weft_ir *ir, const weft_loop *loop, const weft_expr *factors[2])
{
    const weft_expr *term = weft_is_plain_reduction(ir, loop, WEFT_OP_ADD) ? weft_unwidened_term(loop->terms[0]) : NULL;
    if (!term || !weft_is_op(term, WEFT_OP_MUL))
        return false;
    for (int k = 0; k < 2; k++)
        factors[k] = unwidened(term->args[k]);
    for (int k = 0; k < 2; k++) { /* Both kinds of 16-bit float hold each byte exactly. */
        const weft_expr *byte = weft_is_op(factors[k], WEFT_OP_CAST) ? unwidened(factors[k]->args[0]) : factors[k];
        if (factors[k]->type == WEFT_F32 && weft_types[byte->type].bytes == 1 &&
            weft_types[factors[!k]->type].bytes == 2)
            factors[k] = weft_convert(ir, factors[!k]->type, byte);
    }
    for (int k = 0; k < 2; k++) { /* No instruction takes an f8 with another kind of factor, but f16 may hold both. */
        if (weft_is_f8(factors[k]->type) && factors[!k]->type == WEFT_F32 && is_exact_in(ir, factors[!k], WEFT_F16, 0))
            factors[!k] = weft_convert(ir, WEFT_F16, factors[!k]);
        if (weft_is_f8(factors[k]->type) && weft_types[factors[!k]->type].bytes == 2)
            factors[k] = weft_convert(ir, factors[!k]->type, factors[k]);
    }
    weft_type type;
    int narrow =
        factors[0]->type == WEFT_F32 || factors[1]->type == WEFT_F32 ? find_narrow_factor(ir, loop, &type) : -1;
    for (int k = 0; k < 2 && narrow >= 0 && is_exact_in(ir, term->args[!narrow], type, 0); k++)
        factors[k] = weft_convert(ir, type, factors[k]);
    for (int k = 0; k < 2; k++)
        factors[k] = factors[k]->type == WEFT_BOOL ? weft_convert(ir, WEFT_I8, factors[k]) : factors[k];
    return factors[0]->type == factors[1]->type ||
           (weft_types[factors[0]->type].bytes == 1 && weft_types[factors[1]->type].bytes == 1);
}

const weft_expr *weft_sum_of_products(weft_ir *ir, const weft_loop *like, const weft_expr *const *factors)
{
    weft_loop loop = *like;
    weft_type wide = weft_unwidened_term(like->terms[0])->type;
    const weft_expr *term = weft_mul(ir, weft_convert(ir, wide, factors[0]), weft_convert(ir, wide, factors[1]));
    term = weft_convert(ir, like->terms[0]->type, term);
    loop.terms = &term;
    return weft_loop_expr(ir, &loop);
}

void weft_replace_product(weft_ir *ir, weft_stage *stage, const weft_product *product, const weft_loop *like,
                          const weft_expr *const *factors)
{
    const weft_expr *result = weft_result(ir, weft_sum_of_products(ir, like, factors), 0);
    weft_replace_results(ir, stage, 1, &product->loop, &result);
}

bool weft_match_any_product(const weft_pipeline *p, const weft_stage *stage, weft_product *out)
{
    const weft_expr *e = stage->swept || stage->is_serial ? NULL : weft_main_loop(p, stage);
    const weft_loop *loop = e ? e->loop : NULL;
    const weft_expr *pair[2];
    if (!loop || !weft_find_factors(p->ir, loop, pair) || loop->terms[0]->has_loop || loop->lo->has_loop ||
        loop->hi->has_loop)
        return false;
    const weft_expr *a = pair[0], *b = pair[1];
    bool a_is_n = false, has_side[3] = {0};
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(a, stage->axes[k]) != weft_uses(b, stage->axes[k]))
            a_is_n = weft_uses(a, stage->axes[k]);
    *out = (weft_product){
        e, {a_is_n ? b : a, a_is_n ? a : b}, a->type, {0}, !weft_is_int(loop->lo, 0) || loop->hi->has_memory};
    for (int k = 0; k < stage->axis_count; k++) {
        bool in_m = weft_uses(out->factors[0], stage->axes[k]), in_n = weft_uses(out->factors[1], stage->axes[k]);
        out->sides[k] = in_m == in_n || weft_bounds_use(loop, stage->axes[k]) ? WEFT_SIDE_BATCH : in_n;
        has_side[out->sides[k]] = true;
        out->is_ragged |= !weft_host_knows(stage->axes[k]->hi);
        if (out->sides[k] != WEFT_SIDE_BATCH && !weft_host_knows(stage->axes[k]->hi))
            return false;
    }
    return has_side[WEFT_SIDE_M] && has_side[WEFT_SIDE_N];
}

bool weft_match_product(const weft_pipeline *p, const weft_stage *stage, weft_product *out)
{
    return weft_match_any_product(p, stage, out) && !out->is_ragged;
}

const weft_expr *weft_batch_stored_last(const weft_pipeline *p, const weft_stage *stage)
{
    enum { LEAST_BATCH = 4 };
    weft_product product;
    const weft_store *store = stage->axis_count > 2 && stage->stores.count ? stage->stores.items : NULL;
    int last = store && store->buffer->rank ? weft_axis_of(stage, store->subscripts[store->buffer->rank - 1]) : -1;
    bool may = last >= 0 && weft_typical(p, stage->axes[last]->hi) >= LEAST_BATCH;
    return may && weft_match_product(p, stage, &product) && product.sides[last] == WEFT_SIDE_BATCH ? product.loop
                                                                                                   : NULL;
}

bool weft_match_dual(const weft_pipeline *p, const weft_stage *stage, const weft_product *product, weft_product *out)
{
    weft_exprs loops = weft_outer_loops(p->ir, stage);
    const weft_loop *first = product->loop->loop;
    const weft_expr *pair[2];
    *out = *product;
    out->loop = loops.count == 2 ? loops.items[loops.items[0] == product->loop] : NULL;
    const weft_loop *second = out->loop ? out->loop->loop : NULL;
    if (!second || !weft_find_factors(p->ir, second, pair) || second->lo != first->lo || second->hi != first->hi)
        return false;
    out->factors[0] = weft_substitute1(p->ir, product->factors[0], first->index, second->index->expr);
    out->factors[1] = pair[pair[0] == out->factors[0]];
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(out->factors[1], stage->axes[k]) != weft_uses(product->factors[1], stage->axes[k]))
            return false;
    return (pair[0] == out->factors[0] || pair[1] == out->factors[0]) &&
           out->factors[1]->type == product->factors[1]->type;
}

weft_product weft_product_of(const weft_pipeline *p, const weft_stage *stage)
{
    weft_product product;
    if (!weft_match_any_product(p, stage, &product))
        weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                   "the schedule is illegal: the matrix units need a sum of products of two arrays");
    return product;
}

/* By the first step, which sees through the digits of a flattened index and through a clamp or a wrap. */
int64_t weft_own_stride(const weft_pipeline *p, const weft_expr *read, const weft_var *var)
{
    weft_ir *ir = p->ir;
    const weft_expr *offset = weft_offset(ir, read->buffer, read->args);
    const weft_expr *step = weft_sub(ir, weft_substitute1(ir, offset, var, weft_int(ir, 1)),
                                     weft_substitute1(ir, offset, var, weft_int(ir, 0)));
    if (!weft_coefficient(offset, var, &(int64_t){0})) { /* The first step may only be from one part to the other. */
        const weft_expr *two = weft_sub(ir, weft_substitute1(ir, offset, var, weft_int(ir, 2)),
                                        weft_substitute1(ir, offset, var, weft_int(ir, 0)));
        if (weft_is_const(two) && two->value.i >= 2 && (!weft_is_const(step) || weft_is_int(step, 1)))
            return two->value.i / 2;
    }
    if (weft_is_const(step) && step->value.i < 0 && step->value.i > INT64_MIN)
        return -step->value.i;
    return step->has_memory ? INT32_MAX : weft_typical(p, step);
}

int64_t weft_stride_along(const weft_pipeline *p, const weft_expr *e, const weft_var *var)
{
    weft_exprs reads = weft_collect(p->ir, &e, 1, WEFT_EXPR_READ);
    int64_t least = 0;
    WEFT_EACH (read, reads) {
        int64_t step = weft_uses(*read, var) ? weft_own_stride(p, *read, var) : 0;
        least = step && (!least || step < least) ? step : least;
    }
    return least;
}

const weft_expr *weft_read_of_columns(const weft_pipeline *p, const weft_expr *loop, const weft_buffer *buffer)
{
    weft_exprs reads = weft_collect(p->ir, &loop, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if ((!buffer || (*read)->buffer == buffer) && weft_stride_along(p, *read, loop->loop->index) > 1)
            return *read;
    }
    return NULL;
}

int weft_steps_of_element(weft_ir *ir, const weft_expr *read, const weft_var *index)
{
    enum { MOST_STEPS = 1024 };
    int steps = weft_uses(read, index);
    for (int k = 0; k < read->count; k++)
        steps &= !(read->args[k]->has_memory && weft_uses(read->args[k], index));
    const weft_expr *zero = weft_int(ir, 0), *run = weft_new_index(ir, "run", WEFT_VAR_INDEX, zero, index->hi)->expr;
    for (; steps && steps < MOST_STEPS; steps *= 2) {
        const weft_var *step = weft_new_index(ir, "step", WEFT_VAR_INDEX, zero, weft_int(ir, 2 * steps));
        if (weft_uses(weft_substitute1(ir, read, index, weft_add(ir, weft_muli(ir, run, 2 * steps), step->expr)), step))
            break;
    }
    return steps;
}

int weft_swapped_sides(weft_ir *ir, const weft_stage *stage, const weft_product *product)
{
    int sides = 0;
    for (int k = 0; k < stage->axis_count; k++) {
        weft_side side = product->sides[k];
        if (side == WEFT_SIDE_BATCH)
            continue;
        weft_exprs reads = weft_collect(ir, &product->factors[side], 1, WEFT_EXPR_READ);
        if (reads.count == 1 && weft_unswapped(ir, reads.items[0], stage->axes[k], product->loop->loop->index))
            sides |= 1 << side;
    }
    return sides;
}
