/* Stages that copy a product's factors into a form that the matrix units can take. */
#include "stage/interleave.h"
#include "stage/product.h"

enum { PACKED_ROW_BYTES = 128, HALF_ROW = 16 };

/* Its axes are those of the factor, and last the steps of the product. */
static weft_stage *new_packing(weft_ir *ir, const weft_stage *stage, const weft_product *product, weft_side side,
                               const weft_expr *steps)
{
    weft_stage *packing = WEFT_NEW(ir->arena, weft_stage);
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(product->factors[side], stage->axes[k]))
            packing->axes[packing->axis_count++] = stage->axes[k];
    if (!weft_host_knows(steps) || packing->axis_count >= WEFT_TENSOR_MAP_RANK)
        weft_throw(ir->arena, WEFT_ERR_SCHEDULE, "a factor of the product cannot be packed");
    weft_add_axis(ir, packing, product->loop->loop->index->name, weft_max(ir, steps, weft_int(ir, 0)));
    return packing;
}

static weft_buffer *new_packed(weft_ir *ir, const weft_stage *packing, weft_type type, const weft_expr *row)
{
    const weft_expr *dims[WEFT_MAX_RANK];
    for (int k = 0; k < packing->axis_count; k++)
        dims[k] = k < packing->axis_count - 1 ? packing->axes[k]->hi : row;
    return weft_new_temporary(ir, "packed", type, packing->axis_count, dims);
}

weft_stage *weft_repack_factor(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side,
                               bool along_reduction)
{
    const weft_expr *factor = product->factors[side];
    const weft_loop *loop = product->loop->loop;
    weft_stage *packing = new_packing(ir, stage, product, side, loop->hi);
    int last = packing->axis_count - 1, unit = PACKED_ROW_BYTES / weft_types[factor->type].bytes;
    const weft_var *index = packing->axes[last];
    if (!along_reduction) {
        packing->axes[last] = packing->axes[last - 1];
        packing->axes[last - 1] = index;
    }
    const weft_var *row = packing->axes[last];
    weft_buffer *packed = new_packed(ir, packing, factor->type, weft_muli(ir, weft_ceil_div(ir, row->hi, unit), unit));
    const weft_var *padded = weft_new_index(ir, row->name, WEFT_VAR_INDEX, row->lo, packed->dims[last]);
    packed->dims[last] = row->hi;
    weft_add_store(ir, packing, packed, weft_substitute1(ir, factor, loop->index, index->expr));
    packing->why = "packs a factor, since TMA cannot fetch its tiles as it lies";

    const weft_expr *factors[2] = {product->factors[0], product->factors[1]};
    factors[side] = weft_substitute1(ir, weft_read_at_axes(ir, packing, packed), index, loop->index->expr);
    weft_replace_product(ir, stage, product, loop, factors);
    packing->axes[last] = padded; /* Whole rows can be stored in vectors. */
    packing->stores.items->pads = true;
    weft_substitute_stage(ir, packing, 1, &row, &padded->expr);
    return packing;
}

void weft_merge_side(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_side side, weft_stage *packing)
{
    const weft_expr *factors[2] = {product->factors[0], product->factors[1]}, *zero = weft_int(ir, 0);
    const weft_expr *dims[WEFT_MAX_RANK], *at[WEFT_MAX_RANK], *values[WEFT_MAX_AXES], *points = weft_int(ir, 1),
                                                                                      *flat = zero;
    const weft_var *axes[WEFT_MAX_AXES];
    int rank = 0, count = 0, kept = 0;
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        if (product->sides[k] == side) {
            axes[count++] = axis;
            flat = weft_add(ir, weft_mul(ir, flat, axis->hi), axis->expr);
            points = weft_mul(ir, points, axis->hi);
        } else if (weft_uses(factors[side], axis)) {
            dims[rank] = axis->hi;
            at[rank++] = axis->expr;
        }
    }
    const weft_var *merged = weft_new_index(ir, axes[count - 1]->name, axes[count - 1]->role, zero, points);
    weft_store *store = packing->stores.items;
    const weft_var *padded = packing->axes[packing->axis_count - 1];
    dims[rank] = points;
    dims[rank + 1] = padded->hi;
    weft_buffer *packed = weft_new_temporary(ir, "packed", store->buffer->type, rank + 2, dims);
    packed->dims[rank + 1] = store->buffer->dims[store->buffer->rank - 1];
    store->buffer = packed;
    for (int k = 0; k < rank + 2; k++)
        store->subscripts[k] = k < rank ? at[k] : k == rank ? flat : padded->expr;

    at[rank] = merged->expr;
    at[rank + 1] = product->loop->loop->index->expr;
    factors[side] = weft_read(ir, packed, at, NULL);
    weft_replace_product(ir, stage, product, product->loop->loop, factors);
    const weft_expr *rest = merged->expr;
    for (int k = count - 1; k >= 0; k--) {
        values[k] = k ? weft_mod(ir, rest, axes[k]->hi) : rest;
        rest = weft_div(ir, rest, axes[k]->hi);
    }
    weft_substitute_stage(ir, stage, count, axes, values);
    for (int k = 0; k < stage->axis_count; k++)
        if (product->sides[k] != side || stage->axes[k] == axes[count - 1])
            stage->axes[kept++] = product->sides[k] == side ? merged : stage->axes[k];
    stage->axis_count = kept;
}

bool weft_is_dense_factor(const weft_pipeline *p, const weft_stage *stage, const weft_product *product, weft_side side)
{
    const weft_expr *factor = product->factors[side];
    if (weft_chooses_by(p->ir, factor, product->loop->loop->index))
        return false;
    bool is_dense = weft_stride_along(p, factor, product->loop->loop->index) == 1;
    for (int k = 0; k < stage->axis_count; k++)
        is_dense |= product->sides[k] == side && weft_stride_along(p, factor, stage->axes[k]) == 1;
    return is_dense;
}

static const weft_expr *word(weft_ir *ir, int64_t bits)
{
    return weft_const(ir, WEFT_U32, (weft_number){.i = bits});
}

/* The nearest TF32 value, or the next one toward zero. */
static const weft_expr *to_tf32(weft_ir *ir, const weft_expr *x, const weft_expr *rounds)
{
    const weft_expr *bits = weft_add(ir, weft_operate(ir, WEFT_OP_BITCAST, WEFT_U32, &x),
                                     weft_select(ir, rounds, word(ir, 0x1000), word(ir, 0)));
    bits = weft_operate2(ir, WEFT_OP_BIT_AND, bits, word(ir, 0xFFFFE000));
    return weft_operate(ir, WEFT_OP_BITCAST, WEFT_F32, &bits);
}

/* What is not finite goes to the low part, which meets only the other factor's high one and so only its sign. */
static void halve(weft_ir *ir, const weft_expr *x, const weft_expr *halves[2])
{
    const weft_expr *size = weft_operate(ir, WEFT_OP_ABS, WEFT_F32, &x);
    const weft_expr *is_finite = weft_le(ir, size, weft_f32(ir, 0x1.fffffep127));
    const weft_expr *high = to_tf32(ir, x, weft_lt(ir, size, weft_f32(ir, 0x1p127)));
    const weft_expr *sign = weft_select(ir, weft_lt(ir, x, weft_f32(ir, 0)), weft_f32(ir, -1), weft_f32(ir, 1));
    halves[0] = weft_select(ir, is_finite, high, sign);
    halves[1] = weft_select(ir, is_finite, to_tf32(ir, weft_sub(ir, x, high), weft_truth(ir, true)),
                            weft_mul(ir, x, weft_f32(ir, 2))); /* Arithmetic sets a bit of a NaN that TF32 keeps. */
}

void weft_halve_factors(weft_ir *ir, weft_stage *stage, const weft_product *product, weft_stage *packings[2])
{
    weft_loop loop = *product->loop->loop;
    const weft_expr *steps = weft_muli(ir, weft_ceil_div(ir, weft_max(ir, loop.hi, loop.lo), HALF_ROW), HALF_ROW);
    const weft_var *both = weft_new_index(ir, loop.index->name, WEFT_VAR_INDEX, loop.lo, weft_muli(ir, steps, 2));
    const weft_expr *factors[2], *halves[2];
    for (int side = 0; side < 2; side++) {
        weft_stage *packing = packings[side] = new_packing(ir, stage, product, side, steps);
        const weft_var *index = packing->axes[packing->axis_count - 1];
        const weft_buffer *packed = new_packed(ir, packing, WEFT_F32, both->hi);
        const weft_expr *x = weft_substitute1(ir, product->factors[side], loop.index, index->expr);
        halve(ir, weft_select(ir, weft_lt(ir, index->expr, loop.hi), x, weft_f32(ir, 0)), halves);
        const weft_expr *place = weft_add(ir, weft_muli(ir, weft_divi(ir, index->expr, HALF_ROW), 2 * HALF_ROW),
                                          weft_modi(ir, index->expr, HALF_ROW));
        for (int k = 0; k < 2; k++) {
            weft_add_store(ir, packing, packed, halves[k]);
            packing->stores.items[k].subscripts[packed->rank - 1] = weft_addi(ir, place, k * HALF_ROW);
        }
        packing->why = "cuts each value of a factor into two TF32 halves";
        factors[side] = weft_substitute1(ir, weft_read_at_axes(ir, packing, packed), index, both->expr);
    }
    loop.index = both;
    loop.hi = both->hi;
    weft_replace_product(ir, stage, product, &loop, factors);
    stage->in_halves = true;
}
