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

typedef struct { /* (bits >> shift & mask) - bias, all as i32. */
    const weft_expr *bits, *shift, *bias;
    int32_t mask;
} field;

static bool match_field(weft_ir *ir, const weft_expr *e, field *f)
{
    bool is_biased = (weft_is_op(e, WEFT_OP_ADD) || weft_is_op(e, WEFT_OP_SUB)) && e->exact;
    const weft_expr *masked = is_biased ? e->args[0] : e, *zero = weft_i32(ir, 0);
    if (!weft_is_op(masked, WEFT_OP_BIT_AND) || !weft_is_const(masked->args[1]) ||
        (uint64_t)masked->args[1]->value.i >> WIDEST_FIELD_BITS)
        return false;
    *f = (field){masked->args[0], zero, is_biased ? weft_convert(ir, WEFT_I32, e->args[1]) : zero,
                 (int32_t)masked->args[1]->value.i};
    f->bias = weft_is_op(e, WEFT_OP_ADD) ? weft_sub(ir, zero, f->bias) : f->bias;
    if (weft_is_op(f->bits, WEFT_OP_SHR) && is_short_shift(f->bits->args[1])) {
        f->shift = weft_convert(ir, WEFT_I32, f->bits->args[1]);
        f->bits = f->bits->args[0];
    }
    f->bits = weft_convert(ir, WEFT_I32, f->bits);
    return true;
}

static const weft_expr *masked_or(weft_lowering *l, const weft_expr *bits, const weft_expr *mask,
                                  const weft_expr *others)
{
    weft_support(l, weft_support_bit_field);
    return weft_invoke(l->ir, WEFT_I32, "weft_masked_or", WEFT_ARGS(bits, mask, others));
}

/* A field of a few bits stays where it lies in its word, under the exponent that makes its lowest bit a unit. */
static const weft_expr *field_rule(void *lowering, const weft_expr *cast)
{
    weft_lowering *l = lowering;
    weft_ir *ir = l->ir;
    field f;
    if (!small_operand(cast) || !match_field(ir, cast->args[0], &f))
        return NULL;
    const weft_expr *exponent = weft_operate2(ir, WEFT_OP_SHL, weft_sub(ir, weft_i32(ir, EXPONENT_OF_UNITS), f.shift),
                                              weft_i32(ir, MANTISSA_BITS));
    const weft_expr *bits =
        masked_or(l, f.bits, weft_operate2(ir, WEFT_OP_SHL, weft_i32(ir, f.mask), f.shift), exponent);
    const weft_expr *value = as_f32(ir, bits), *bias = weft_convert(ir, WEFT_F32, f.bias);
    return weft_is_const(bias) ? weft_sub(ir, value, weft_add(ir, as_f32(ir, exponent), bias))
                               : weft_sub(ir, weft_sub(ir, value, as_f32(ir, exponent)), bias);
}

/* A word with the bits of element 0 at the bottom of its lower half, and those of element 1 at that of its upper one.
 */
static const weft_expr *spread(weft_ir *ir, const field *f, const weft_expr *element)
{
    const weft_expr *half = weft_i32(ir, 16), *zero = weft_int(ir, 0), *one = weft_int(ir, 1);
    const weft_expr *bits = weft_operate2(ir, WEFT_OP_SHR, f->bits, f->shift), *low = weft_at(ir, bits, element, zero);
    if (!weft_uses(f->bits, element->var) && f->bits->least >= 0 && f->bits->most <= UINT8_MAX && f->shift->most <= 8)
        return weft_add(
            ir, low, weft_operate2(ir, WEFT_OP_SHL, f->bits, weft_sub(ir, half, weft_at(ir, f->shift, element, one))));
    return weft_operate2(ir, WEFT_OP_BIT_OR, weft_operate2(ir, WEFT_OP_BIT_AND, low, weft_i32(ir, UINT16_MAX)),
                         weft_operate2(ir, WEFT_OP_SHL, weft_at(ir, bits, element, one), half));
}

static const weft_expr *in_both_halves(weft_ir *ir, const weft_expr *half)
{
    return weft_mul(ir, weft_convert(ir, WEFT_I32, weft_operate(ir, WEFT_OP_BITCAST, WEFT_U16, &half)),
                    weft_i32(ir, 0x10001));
}

static const weft_expr *constant_halves(weft_ir *ir, weft_type type, const weft_expr *value)
{
    return in_both_halves(ir, weft_convert(ir, type, value));
}

/* The product of a short field and a 16-bit scale is exact in f32, so it is rounded only once either way. */
const weft_expr *weft_convert_two_fields(weft_lowering *l, const weft_expr *value, const weft_expr *element)
{
    weft_ir *ir = l->ir;
    weft_type type = value->type;
    const weft_expr *wide = weft_is_op(value, WEFT_OP_CAST) ? weft_convert(ir, WEFT_F32, value->args[0]) : value,
                    *scale = NULL;
    if (weft_is_op(value, WEFT_OP_CAST) && value->args[0]->type == WEFT_F32 && weft_is_op(wide, WEFT_OP_MUL)) {
        scale = wide->args[!!small_operand(wide->args[0])];
        wide = wide->args[!small_operand(wide->args[0])];
        if (!weft_is_op(scale, WEFT_OP_CAST) || scale->args[0]->type != type || weft_uses(scale, element->var))
            return NULL;
    }
    int unit = type == WEFT_F16 ? 1024 : 128; /* From which on the last place is 1. */
    field f;
    if (!small_operand(wide) || !match_field(ir, wide->args[0], &f) || f.mask >= unit || f.bias->least < -unit ||
        f.bias->most > unit || weft_uses(f.bias, element->var))
        return NULL;
    const char *callee = weft_format(l->arena, "weft_two_%s_fmas", weft_types[type].name);
    const weft_expr *both = masked_or(l, spread(ir, &f, element), weft_i32(ir, f.mask * 0x10001),
                                      constant_halves(ir, type, weft_f32(ir, unit)));
    const weft_expr *bias =
        constant_halves(ir, type, weft_sub(ir, weft_f32(ir, -unit), weft_convert(ir, WEFT_F32, f.bias)));
    both = weft_invoke(ir, WEFT_U32, callee, WEFT_ARGS(both, constant_halves(ir, type, weft_f32(ir, 1)), bias));
    return scale ? weft_invoke(ir, WEFT_U32, callee,
                               WEFT_ARGS(both, in_both_halves(ir, scale->args[0]),
                                         constant_halves(ir, type, weft_f32(ir, -0.0))))
                 : both;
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
