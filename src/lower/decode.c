/* A factor that is worked out, such as 4-bit weights with their scales, goes through shared memory in the form in which
 * it lies in its arrays. Each lane then works out the elements of its own fragments. */
#include "lower/fragments.h"
#include "stage/interleave.h"

extern const char weft_support_halves[];

typedef struct {
    const weft_expr *read; /* What is staged. */
    int swapped;           /* The axis along which a complex factor swaps its parts at odd steps, or -1. */
} source;

static source source_of(const weft_tile_lowering *t, const weft_expr *read)
{
    const weft_lowering *l = t->l;
    for (int k = 0; k < l->stage->axis_count; k++) {
        const weft_expr *in_order = l->locals[k] && l->choice->tile[k] % 2 == 0
                                        ? weft_unswapped(l->ir, read, l->locals[k], t->range.index)
                                        : NULL;
        if (in_order)
            return (source){in_order, k};
    }
    return (source){read, -1};
}

void weft_stage_sources(weft_tile_lowering *t, const weft_expr *factor, weft_side side)
{
    weft_lowering *l = t->l;
    weft_exprs reads = weft_collect(l->ir, &factor, 1, WEFT_EXPR_READ);
    int staged = t->written->tiles.count;
    WEFT_EACH (read, reads) {
        source from = source_of(t, *read);
        int steps = weft_steps_of_element(l->ir, from.read, t->range.index),
            padding = WEFT_VECTOR_BYTES / weft_types[(*read)->type].bytes;
        weft_operand operand = weft_describe_operand(l, t->loop->loop, from.read);
        if (from.swapped >= 0) {
            operand.dense_axis = from.swapped;
            padding *= 2; /* The lanes of a load lie in two rows. */
        }
        if (!steps || l->choice->tile_k % steps || weft_known_divisor(t->range.lo) < steps || !operand.axis_count ||
            l->choice->tile_k / steps < (operand.dense_axis < 0 ? padding : 2))
            continue;
        operand.steps = steps;
        weft_stage_operand(t, operand, (weft_tile_axis)side, operand.dense_axis < 0, padding);
    }
    if (t->written->tiles.count == staged)
        WEFT_ILLEGAL(l, "a factor that is decoded must read 16 bytes or more of a row in each K block");
}

static const weft_expr *enter_rule(void *data, const weft_expr *e)
{
    (void)data;
    return e->has_memory ? NULL : e;
}

/* NULL if the read is not staged. */
static const weft_expr *load_staged(weft_tile_lowering *t, const weft_tile_op *dot, weft_side side,
                                    const weft_expr *read, const weft_expr *step)
{
    weft_ir *ir = t->l->ir;
    source from = source_of(t, read);
    const weft_var *swapped = from.swapped < 0 ? NULL : t->l->locals[from.swapped];
    WEFT_EACH (use, dot->inputs) {
        const weft_held_tile *held = weft_held(use->tile);
        if (weft_side_of(use->tile) != (weft_tile_axis)side || held->operand.value != from.read)
            continue;
        const weft_expr *point = weft_point_of_operand(t->l, &held->operand);
        if (swapped)
            point = weft_substitute1(
                ir, point, swapped,
                weft_add(ir, weft_muli(ir, weft_divi(ir, swapped->expr, 2), 2), read->args[read->buffer->rank - 1]));
        return weft_load(
            ir, held->buffer,
            weft_offset_in_tile(ir, use->tile, use->slot, point, weft_divi(ir, step, held->operand.steps)));
    }
    return NULL;
}

weft_decoding weft_begin_decoding(weft_tile_lowering *t, const weft_tile_op *dot, const weft_warp_tile *w,
                                  const weft_expr *factor, weft_side side, const weft_expr *index)
{
    weft_lowering *l = t->l, at_element = *l;
    weft_ir *ir = l->ir;
    int elements = WEFT_MAX((int)sizeof(uint32_t) / weft_types[factor->type].bytes, 1);
    weft_decoding d = {w, side, weft_new_digit(l, "quarter", WEFT_FRAGMENT_REGISTERS),
                       .element = weft_new_digit(l, "element", elements)};
    const weft_expr *point, *step;
    if (d.element->var)
        WEFT_PUSH(l->arena, l->vectors, d.element);
    weft_find_element(ir, w, side, w->lane, weft_add(ir, weft_muli(ir, d.quarter, elements), d.element), &point, &step);
    step = weft_add(ir, index, step);
    weft_place_side(&at_element, w->product, side, point);

    weft_rewriter to_loads = {.ir = ir, .rule = enter_rule};
    weft_exprs reads = weft_collect(ir, &factor, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_expr *load = load_staged(t, dot, side, *read, step);
        if (load)
            weft_map_put(l->arena, &to_loads.done, *read, load);
    }
    step = weft_add(ir, weft_add(ir, weft_lower(l, t->range.lo), weft_muli(ir, dot->k_block, l->choice->tile_k)), step);
    d.exists = weft_lt(ir, step, weft_lower(l, t->range.hi));
    d.value = weft_in_thread(&at_element, weft_substitute1(ir, weft_rewrite(&to_loads, factor), t->range.index, step));
    reads = weft_collect(ir, &d.value, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (!weft_collect(ir, read, 1, WEFT_EXPR_LOAD).count && !weft_uses(*read, d.element->var))
            weft_remember(l, *read, weft_keep(l, (*read)->buffer->name, weft_lower(l, *read)));
    }
    return d;
}

static const weft_expr *two_halves(weft_lowering *l, const weft_decoding *d, const weft_expr *value)
{
    weft_ir *ir = l->ir;
    bool is_rounded = weft_is_op(value, WEFT_OP_CAST) && weft_types[value->args[0]->type].wide != WEFT_F64 &&
                      (weft_types[value->args[0]->type].is_float || weft_types[value->args[0]->type].bytes < 4);
    const weft_expr *wide = weft_convert(ir, WEFT_F32, is_rounded ? value->args[0] : value);
    wide = weft_convert_by_bits(l, wide);
    wide = weft_select(ir, d->exists, wide, weft_f32(ir, 0));
    return weft_invoke(
        ir, WEFT_U32, value->type == WEFT_F16 ? "weft_two_f16s" : "weft_two_bf16s",
        WEFT_ARGS(weft_at(ir, wide, d->element, weft_int(ir, 0)), weft_at(ir, wide, d->element, weft_int(ir, 1))));
}

static const weft_expr *four_bytes(weft_ir *ir, const weft_decoding *d, const weft_expr *value)
{
    const weft_expr *all = weft_i32(ir, 0);
    value = weft_select(ir, d->exists, weft_convert(ir, WEFT_I32, weft_convert(ir, WEFT_U8, value)), all);
    for (int k = 0; k < 4; k++)
        all = weft_operate2(
            ir, WEFT_OP_BIT_OR, all,
            weft_operate2(ir, WEFT_OP_SHL, weft_at(ir, value, d->element, weft_int(ir, k)), weft_i32(ir, 8 * k)));
    return weft_convert(ir, WEFT_U32, all);
}

static const weft_expr *one_word(weft_ir *ir, const weft_decoding *d, const weft_expr *value)
{
    value = weft_select(ir, d->exists, value, weft_zero(ir, value->type));
    return value->type == WEFT_F64 ? value : weft_invoke(ir, WEFT_U32, "weft_cvt_tf32", 1, &value);
}

const weft_expr *weft_decode_fragments(weft_lowering *l, const weft_decoding *d)
{
    weft_fragments f = weft_new_fragments(l, d->warp, d->side);
    const weft_expr *value = weft_lower(l, d->value);
    if (f.elements == 2)
        weft_support(l, weft_support_halves);
    weft_assign_all(l, weft_at(l->ir, f.words, f.quarter, d->quarter),
                    f.elements == 1   ? one_word(l->ir, d, value)
                    : f.elements == 2 ? two_halves(l, d, value)
                                      : four_bytes(l->ir, d, value));
    return f.first;
}
