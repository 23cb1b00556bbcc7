/* On CUDA a conversion from an integer has a fraction of the rate of an addition. A small integer can instead be put
 * into the mantissa of a float whose last place is 1, and that float taken away again. */
#include "lower/lowering.h"

enum { MANTISSA_BITS = 23, EXPONENT_OF_UNITS = 150, WIDEST_FIELD_BITS = 8, SMALL_INTEGER = 1 << 20 };

extern const char weft_support_bit_field[];

static const weft_expr *as_f32(weft_ir *ir, const weft_expr *bits)
{
    return weft_operate(ir, WEFT_OP_BITCAST, WEFT_F32, &bits);
}

/* The integer that e converts, if that is small; or NULL. */
static const weft_expr *small_operand(const weft_expr *e)
{
    const weft_expr *from = weft_is_op(e, WEFT_OP_CAST) && e->type == WEFT_F32 ? e->args[0] : NULL;
    return from && !weft_types[from->type].is_float && from->least > -SMALL_INTEGER && from->most < SMALL_INTEGER
               ? from
               : NULL;
}

/* It is a constant once the loops over the registers are unrolled. */
static bool is_short_shift(const weft_expr *e)
{
    bool is_short = !e->has_memory && e->least >= 0 && e->most <= MANTISSA_BITS - WIDEST_FIELD_BITS;
    for (int k = 0; k < e->free.count; k++)
        is_short &= e->free.items[k]->role == WEFT_VAR_REGISTER;
    return is_short;
}

/* A field of a few bits stays where it lies in its word, under the exponent that makes its lowest bit a unit. */
static const weft_expr *field_rule(void *lowering, const weft_expr *cast)
{
    weft_lowering *l = lowering;
    weft_ir *ir = l->ir;
    const weft_expr *e = small_operand(cast);
    if (!e)
        return NULL;
    bool is_biased =
        (weft_is_op(e, WEFT_OP_ADD) || weft_is_op(e, WEFT_OP_SUB)) && weft_is_const(e->args[1]) && e->exact;
    const weft_expr *field = is_biased ? e->args[0] : e;
    if (!weft_is_op(field, WEFT_OP_BIT_AND) || !weft_is_const(field->args[1]) ||
        (uint64_t)field->args[1]->value.i >> WIDEST_FIELD_BITS)
        return NULL;
    const weft_expr *bits = field->args[0], *shift = weft_i32(ir, 0);
    if (weft_is_op(bits, WEFT_OP_SHR) && is_short_shift(bits->args[1])) {
        shift = weft_convert(ir, WEFT_I32, bits->args[1]);
        bits = bits->args[0];
    }
    const weft_expr *mask = weft_operate2(ir, WEFT_OP_SHL, weft_convert(ir, WEFT_I32, field->args[1]), shift);
    const weft_expr *exponent = weft_operate2(ir, WEFT_OP_SHL, weft_sub(ir, weft_i32(ir, EXPONENT_OF_UNITS), shift),
                                              weft_i32(ir, MANTISSA_BITS));
    const weft_expr *bias =
        weft_f32(ir, !is_biased ? 0 : (double)e->args[1]->value.i * (e->op == WEFT_OP_SUB ? 1 : -1));
    weft_support(l, weft_support_bit_field);
    bits = weft_invoke(ir, WEFT_I32, "weft_masked_or", WEFT_ARGS(weft_convert(ir, WEFT_I32, bits), mask, exponent));
    return weft_sub(ir, as_f32(ir, bits), weft_add(ir, as_f32(ir, exponent), bias));
}

static const weft_expr *small_rule(void *lowering, const weft_expr *cast)
{
    weft_ir *ir = ((weft_lowering *)lowering)->ir;
    const weft_expr *e = small_operand(cast), *found = field_rule(lowering, cast);
    if (found || !e)
        return found;
    const weft_expr *middle = weft_i32(ir, EXPONENT_OF_UNITS << MANTISSA_BITS | 1 << (MANTISSA_BITS - 1));
    return weft_sub(ir, as_f32(ir, weft_add(ir, weft_convert(ir, WEFT_I32, e), middle)), as_f32(ir, middle));
}

const weft_expr *weft_convert_by_bits(weft_lowering *l, const weft_expr *value)
{
    return weft_rewrite(&(weft_rewriter){.ir = l->ir, .rule = small_rule, .data = l}, value);
}

void weft_convert_fields(weft_lowering *l)
{
    if (l->machine->dialect == WEFT_DIALECT_CUDA)
        weft_rewrite_values(l->function->body, &(weft_rewriter){.ir = l->ir, .rule = field_rule, .data = l});
}
