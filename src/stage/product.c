#include "stage/product.h"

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

bool weft_match_product(const weft_pipeline *p, const weft_stage *stage, weft_product *out)
{
    const weft_expr *e = stage->swept || stage->is_serial ? NULL : weft_main_loop(p, stage);
    const weft_loop *loop = e ? e->loop : NULL;
    if (!loop || !loop->terms || loop->width != 1 || !weft_is_op(loop->terms[0], WEFT_OP_MUL) ||
        loop->next[0] != weft_add(p->ir, loop->state[0]->expr, loop->other[0]->expr) || !weft_is_int(loop->lo, 0) ||
        loop->first[0] != weft_zero(p->ir, loop->first[0]->type) || loop->terms[0]->has_loop || loop->hi->has_memory)
        return false;
    const weft_expr *a = unwidened(loop->terms[0]->args[0]), *b = unwidened(loop->terms[0]->args[1]);
    bool a_is_n = false, has_side[3] = {0};
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(a, stage->axes[k]) != weft_uses(b, stage->axes[k]))
            a_is_n = weft_uses(a, stage->axes[k]);
    *out = (weft_product){e, {a_is_n ? b : a, a_is_n ? a : b}, a->type, {0}};
    for (int k = 0; k < stage->axis_count; k++) {
        bool in_m = weft_uses(out->factors[0], stage->axes[k]), in_n = weft_uses(out->factors[1], stage->axes[k]);
        out->sides[k] = in_m == in_n || weft_uses(loop->hi, stage->axes[k]) ? WEFT_SIDE_BATCH : in_n;
        has_side[out->sides[k]] = true;
        if (!weft_host_knows(stage->axes[k]->hi))
            return false;
    }
    return a->type == b->type && has_side[WEFT_SIDE_M] && has_side[WEFT_SIDE_N];
}

weft_product weft_product_of(const weft_pipeline *p, const weft_stage *stage)
{
    weft_product product;
    if (!weft_match_product(p, stage, &product))
        weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                   "the schedule is illegal: the matrix units need a sum of products of two arrays");
    return product;
}

weft_stage *weft_repack_factor(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side,
                               bool along_reduction)
{
    const weft_expr *factor = product->factors[side];
    weft_loop loop = *product->loop->loop;
    weft_stage *packing = WEFT_NEW(ir->arena, weft_stage);
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(factor, stage->axes[k]))
            packing->axes[packing->axis_count++] = stage->axes[k];
    if (!weft_host_knows(loop.hi) || packing->axis_count >= WEFT_TENSOR_MAP_RANK)
        weft_throw(ir->arena, WEFT_ERR_SCHEDULE, "a factor of the product cannot be packed for TMA");
    const weft_var *index = weft_add_axis(ir, packing, loop.index->name, weft_max(ir, loop.hi, weft_int(ir, 0)));
    int last = packing->axis_count - 1, unit = WEFT_FULL_ALIGN_BYTES / weft_types[factor->type].bytes;
    if (!along_reduction) {
        packing->axes[last] = packing->axes[last - 1];
        packing->axes[last - 1] = index;
    }
    const weft_expr *dims[WEFT_MAX_RANK];
    for (int k = 0; k <= last; k++)
        dims[k] = k < last ? packing->axes[k]->hi : weft_muli(ir, weft_ceil_div(ir, packing->axes[k]->hi, unit), unit);
    weft_buffer *packed = weft_new_temporary(ir, "packed", factor->type, packing->axis_count, dims);
    packed->dims[last] = packing->axes[last]->hi;
    weft_add_store(ir, packing, packed, weft_substitute1(ir, factor, loop.index, index->expr));
    packing->why = "packs a factor, since TMA cannot fetch its tiles as it lies";

    const weft_expr *factors[2] = {product->factors[0], product->factors[1]};
    factors[side] = weft_substitute1(ir, weft_read_at_axes(ir, packing, packed), index, loop.index->expr);
    weft_type wide = loop.terms[0]->type;
    const weft_expr *term = weft_mul(ir, weft_convert(ir, wide, factors[0]), weft_convert(ir, wide, factors[1]));
    loop.terms = &term;
    const weft_expr *result = weft_result(ir, weft_loop_expr(ir, &loop), 0);
    weft_replace_results(ir, stage, 1, &product->loop, &result);
    return packing;
}

/* By the first step, which sees through the digits of a flattened index and through a clamp or a wrap. */
static int64_t first_step(const weft_pipeline *p, const weft_expr *read, const weft_var *var)
{
    weft_ir *ir = p->ir;
    const weft_expr *offset = weft_offset(ir, read->buffer, read->args);
    const weft_expr *step = weft_sub(ir, weft_substitute1(ir, offset, var, weft_int(ir, 1)),
                                     weft_substitute1(ir, offset, var, weft_int(ir, 0)));
    if (weft_is_const(step) && step->value.i < 0 && step->value.i > INT64_MIN)
        return -step->value.i;
    return step->has_memory ? INT32_MAX : weft_typical(p, step);
}

int64_t weft_stride_along(const weft_pipeline *p, const weft_expr *e, const weft_var *var)
{
    weft_exprs reads = weft_collect(p->ir, &e, 1, WEFT_EXPR_READ);
    int64_t least = 0;
    WEFT_EACH (read, reads) {
        int64_t step = weft_uses(*read, var) ? first_step(p, *read, var) : 0;
        least = step && (!least || step < least) ? step : least;
    }
    return least;
}
