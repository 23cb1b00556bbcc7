#include "lower/decode.h"

#include "stage/interleave.h"

extern const char weft_support_halves[], weft_support_ldmatrix[];

typedef struct {
    const weft_expr *read; /* What is staged. */
    int swapped;           /* The axis along which a complex factor swaps its parts at odd steps, or -1. */
} source;

static source source_of(const weft_lowering *l, const weft_loop *loop, const weft_expr *read)
{
    for (int k = 0; k < l->stage->axis_count; k++) {
        const weft_expr *in_order =
            l->locals[k] && l->choice->tile[k] % 2 == 0 ? weft_unswapped(l->ir, read, l->locals[k], loop->index) : NULL;
        if (in_order)
            return (source){in_order, k};
    }
    return (source){read, -1};
}

weft_operands weft_find_sources(weft_lowering *l, const weft_loop *loop, const weft_expr *factor)
{
    weft_exprs reads = weft_collect(l->ir, &factor, 1, WEFT_EXPR_READ);
    weft_operands sources = {0};
    WEFT_EACH (read, reads) {
        source from = source_of(l, loop, *read);
        int steps = weft_steps_of_element(l->ir, from.read, loop->index);
        weft_operand operand = weft_describe_operand(
            l, loop, weft_substitute1(l->ir, from.read, loop->index, weft_muli(l->ir, loop->index->expr, steps)));
        operand.value = from.read;
        operand.steps = steps;
        if (from.swapped >= 0)
            operand.dense_axis = from.swapped;
        if (steps && l->choice->tile_k % steps == 0 && weft_known_divisor(loop->lo) >= steps && operand.axis_count &&
            l->choice->tile_k / steps >=
                (operand.dense_axis < 0 ? WEFT_VECTOR_BYTES / weft_types[(*read)->type].bytes : 2))
            WEFT_PUSH(l->arena, sources, operand);
    }
    if (!sources.count)
        WEFT_ILLEGAL(l, "a factor that is decoded must read 16 bytes or more of a row in each K block");
    return sources;
}

weft_decoding weft_new_decoding(weft_lowering *l, weft_type type)
{
    int elements = WEFT_MAX((int)sizeof(uint32_t) / weft_types[type].bytes, 1);
    weft_decoding d = {.word = weft_new_digit(l, "word", WEFT_FRAGMENT_REGISTERS)};
    d.element = weft_new_digit(l, "element", elements);
    if (d.element->var)
        WEFT_PUSH(l->arena, l->vectors, d.element);
    d.number = weft_add(l->ir, weft_muli(l->ir, d.word, elements), d.element);
    return d;
}

/* TMA permutes the pieces of 16 bytes in a row by the number of the row's line. */
static const weft_expr *swizzled_column(weft_ir *ir, const weft_tile *tile, const weft_expr *row,
                                        const weft_expr *column)
{
    int piece = WEFT_VECTOR_BYTES / weft_types[tile->type].bytes, pieces = tile->swizzle_bytes / WEFT_VECTOR_BYTES;
    const weft_expr *line = weft_modi(ir, weft_divi(ir, row, WEFT_SWIZZLE_BYTES / tile->swizzle_bytes), pieces);
    const weft_expr *moved =
        weft_operate2(ir, WEFT_OP_BIT_XOR, weft_modi(ir, weft_divi(ir, column, piece), pieces), line);
    moved = weft_add(ir, weft_muli(ir, weft_divi(ir, column, (int64_t)piece * pieces), pieces), moved);
    return weft_add(ir, weft_muli(ir, moved, piece), weft_modi(ir, column, piece));
}

/* NULL if the read is not staged. */
static const weft_expr *load_staged(weft_lowering *l, const weft_loop *loop, const weft_tile_op *dot, weft_side side,
                                    const weft_expr *read, const weft_expr *step)
{
    weft_ir *ir = l->ir;
    source from = source_of(l, loop, read);
    const weft_var *swapped = from.swapped < 0 ? NULL : l->locals[from.swapped];
    WEFT_EACH (use, dot->inputs) {
        const weft_held_tile *held = weft_held(use->tile);
        if (weft_side_of(use->tile) != (weft_tile_axis)side || held->operand.value != from.read)
            continue;
        const weft_expr *point = weft_point_of_operand(l, &held->operand),
                        *k = weft_divi(ir, step, held->operand.steps);
        if (swapped)
            point = weft_substitute1(
                ir, point, swapped,
                weft_add(ir, weft_muli(ir, weft_divi(ir, swapped->expr, 2), 2), read->args[read->buffer->rank - 1]));
        point = weft_in_thread(l, point);
        if (use->tile->swizzle_bytes && held->operand.dense_axis < 0)
            k = swizzled_column(ir, use->tile, point, k);
        else if (use->tile->swizzle_bytes)
            point = swizzled_column(ir, use->tile, k, point);
        return weft_load(ir, held->buffer, weft_offset_in_tile(ir, use->tile, use->slot, point, k));
    }
    return NULL;
}

void weft_begin_decoding(weft_tile_lowering *t, const weft_tile_op *dot, const weft_product *product, weft_side side,
                         const weft_expr *point, const weft_expr *step, weft_decoding *d)
{
    weft_lowering *l = t->l, at_element = *l;
    weft_ir *ir = l->ir;
    weft_place_side(&at_element, product, side, point);
    weft_rewriter to_loads = {.ir = ir, .rule = weft_enter_reads};
    const weft_expr *factor = weft_factor_in_tile(t, product, side);
    weft_exprs reads = weft_collect(ir, &factor, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_expr *load = load_staged(&at_element, &t->range, dot, side, *read, step);
        if (load)
            weft_map_put(l->arena, &to_loads.done, *read, load);
    }
    step = weft_add(ir, weft_add(ir, weft_lower(l, t->range.lo), weft_muli(ir, dot->k_block, l->choice->tile_k)), step);
    d->exists = weft_lt(ir, step, weft_lower(l, t->range.hi));
    d->value = weft_in_thread(&at_element, weft_substitute1(ir, weft_rewrite(&to_loads, factor), t->range.index, step));
    reads = weft_collect(ir, &d->value, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (!weft_collect(ir, read, 1, WEFT_EXPR_LOAD).count && !weft_uses(*read, d->element->var))
            weft_remember(l, *read, weft_keep(l, (*read)->buffer->name, weft_lower(l, *read)));
    }
}

static const weft_expr *two_halves(weft_lowering *l, const weft_decoding *d, const weft_expr *value)
{
    weft_ir *ir = l->ir;
    const weft_expr *both =
        weft_uses(d->exists, d->element->var) ? NULL : weft_convert_two_fields(l, value, d->element);
    if (both)
        return weft_select(ir, d->exists, both, weft_zero(ir, WEFT_U32));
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

/* Negates an f64 or not by its bits, since a negation would take its turn on the unit that multiplies. */
static const weft_expr *choose_sign(weft_ir *ir, const weft_expr *e)
{
    for (int k = 1; k <= 2 && e->type == WEFT_F64 && weft_is_op(e, WEFT_OP_SELECT); k++) {
        const weft_expr *plain = e->args[3 - k];
        if (!weft_is_op(e->args[k], WEFT_OP_NEG) || e->args[k]->args[0] != plain)
            continue;
        const weft_expr *sign = weft_const(ir, WEFT_U64, (weft_number){.i = INT64_MIN}),
                        *none = weft_zero(ir, WEFT_U64);
        const weft_expr *bits = weft_operate2(ir, WEFT_OP_BIT_XOR, weft_operate(ir, WEFT_OP_BITCAST, WEFT_U64, &plain),
                                              weft_select(ir, e->args[0], k == 1 ? sign : none, k == 1 ? none : sign));
        return weft_operate(ir, WEFT_OP_BITCAST, WEFT_F64, &bits);
    }
    return e;
}

static const weft_expr *one_word(weft_ir *ir, const weft_decoding *d, const weft_expr *value)
{
    value = weft_select(ir, d->exists, choose_sign(ir, value), weft_zero(ir, value->type));
    return value->type == WEFT_F64 ? value : weft_invoke(ir, WEFT_U32, "weft_cvt_tf32", 1, &value);
}

const weft_expr *weft_decode_word(weft_lowering *l, const weft_decoding *d)
{
    const weft_expr *value = weft_lower(l, d->value);
    weft_support(l, d->element->var ? weft_support_halves : weft_support_ldmatrix);
    if (!d->element->var)
        return one_word(l->ir, d, value);
    return weft_digit_count(d->element) == 2 ? two_halves(l, d, value) : four_bytes(l->ir, d, value);
}
