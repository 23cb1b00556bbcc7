/* The keys and records by which values are ranked. */
#include "stage/rank.h"

enum { TAG_BITS = 32 };

static weft_type key_type(const weft_ranking *r)
{
    return weft_key_bits(r) > 32 ? WEFT_I64 : WEFT_I32;
}

static weft_type signed_like(weft_type type)
{
    static const weft_type types[] = {[1] = WEFT_I8, [2] = WEFT_I16, [4] = WEFT_I32, [8] = WEFT_I64};
    return types[weft_types[type].bytes];
}

static const weft_expr *like_key(const weft_ranking *r, int64_t number)
{
    return weft_convert(r->ir, key_type(r), weft_int(r->ir, number));
}

static const weft_expr *flipped(const weft_ranking *r, const weft_expr *key, bool flips)
{
    return flips ? weft_operate(r->ir, WEFT_OP_BIT_NOT, key->type, &key) : key;
}

int weft_key_bits(const weft_ranking *r)
{
    return 8 * weft_types[r->type].bytes;
}

const weft_expr *weft_key_constant(const weft_ranking *r, uint64_t above_least)
{
    uint64_t half = 1ULL << (weft_key_bits(r) - 1);
    return like_key(r, (int64_t)((above_least & (2 * half - 1)) - half));
}

const weft_expr *weft_key_digit(const weft_ranking *r, const weft_expr *key, int shift, int bits)
{
    weft_ir *ir = r->ir;
    const weft_expr *digit = weft_operate2(ir, WEFT_OP_SHR, key, like_key(r, shift));
    if (shift + bits == weft_key_bits(r))
        digit = weft_operate2(ir, WEFT_OP_BIT_XOR, digit, like_key(r, 1 << (bits - 1)));
    return weft_convert(ir, WEFT_I32, weft_operate2(ir, WEFT_OP_BIT_AND, digit, like_key(r, (1 << bits) - 1)));
}

static const weft_expr *bits_of_float(const weft_ranking *r, const weft_expr *value)
{
    return weft_convert(r->ir, key_type(r), weft_operate(r->ir, WEFT_OP_BITCAST, signed_like(r->type), &value));
}

/* The bits of a float's magnitude rise with it. Every NaN gets the greatest key, whose bits are a NaN's. */
const weft_expr *weft_key_of(const weft_ranking *r, const weft_expr *value, bool parts_zeros)
{
    weft_ir *ir = r->ir;
    const weft_expr *wide = weft_convert(ir, weft_types[r->type].wide, value);
    if (!weft_types[r->type].is_float) {
        const weft_expr *key = weft_convert(ir, key_type(r), wide);
        key = weft_types[r->type].is_signed ? key : weft_add(ir, key, weft_key_constant(r, 0));
        return flipped(r, key, r->descends);
    }
    const weft_expr *greatest = weft_key_constant(r, UINT64_MAX), *bits = bits_of_float(r, value);
    const weft_expr *size = weft_operate2(ir, WEFT_OP_BIT_AND, bits, greatest);
    const weft_expr *negative = weft_operate(ir, parts_zeros ? WEFT_OP_BIT_NOT : WEFT_OP_NEG, size->type, &size);
    const weft_expr *key = weft_select(ir, weft_lt(ir, bits, like_key(r, 0)), negative, bits);
    return flipped(r, weft_select(ir, weft_eq(ir, wide, wide), key, greatest), r->descends);
}

const weft_expr *weft_value_of(const weft_ranking *r, const weft_expr *key, const weft_expr *tag)
{
    weft_ir *ir = r->ir;
    weft_type wide = weft_types[r->type].wide;
    const weft_expr *least = weft_key_constant(r, 0);
    key = flipped(r, key, r->descends);
    if (!weft_types[r->type].is_float)
        return weft_convert(ir, wide, weft_types[r->type].is_signed ? key : weft_sub(ir, key, least));
    const weft_expr *size = weft_operate(ir, tag ? WEFT_OP_NEG : WEFT_OP_BIT_NOT, key->type, &key);
    const weft_expr *bits =
        weft_select(ir, weft_lt(ir, key, like_key(r, 0)), weft_operate2(ir, WEFT_OP_BIT_OR, size, least), key);
    if (tag)
        bits = weft_select(ir, weft_eqi(ir, weft_modi(ir, tag, 2), 1), least, bits);
    bits = weft_convert(ir, signed_like(r->type), bits);
    return weft_convert(ir, wide, weft_operate(ir, WEFT_OP_BITCAST, r->type, &bits));
}

weft_record weft_record_of(const weft_ranking *r, const weft_expr *value, const weft_expr *place)
{
    weft_ir *ir = r->ir;
    const weft_expr *tag = weft_muli(ir, place, 2);
    if (weft_types[r->type].is_float)
        tag = weft_add(ir, tag,
                       weft_convert(ir, WEFT_I64, weft_eq(ir, bits_of_float(r, value), weft_key_constant(r, 0))));
    return weft_make_record(r, weft_key_of(r, value, false), tag);
}

weft_record weft_make_record(const weft_ranking *r, const weft_expr *key, const weft_expr *tag)
{
    weft_ir *ir = r->ir;
    if (key_type(r) == WEFT_I64)
        return (weft_record){key, tag, NULL};
    const weft_expr *high = weft_operate2(ir, WEFT_OP_SHL, weft_convert(ir, WEFT_I64, key), weft_int(ir, TAG_BITS));
    return (weft_record){key, tag, weft_operate2(ir, WEFT_OP_BIT_OR, high, tag)};
}

weft_record weft_unpack_record(const weft_ranking *r, const weft_expr *packed)
{
    weft_ir *ir = r->ir;
    return (weft_record){weft_convert(ir, WEFT_I32, weft_operate2(ir, WEFT_OP_SHR, packed, weft_int(ir, TAG_BITS))),
                         weft_operate2(ir, WEFT_OP_BIT_AND, packed, weft_int(ir, UINT32_MAX)), packed};
}

weft_record weft_record_at(const weft_ranking *r, weft_records list, const weft_expr *at)
{
    weft_rewriter moving = weft_substitution(r->ir, 1, &list.index, &at);
    return (weft_record){weft_rewrite(&moving, list.each.key), weft_rewrite(&moving, list.each.tag),
                         list.each.packed ? weft_rewrite(&moving, list.each.packed) : NULL};
}

weft_record weft_choose_record(const weft_ranking *r, const weft_expr *condition, weft_record yes, weft_record no)
{
    weft_ir *ir = r->ir;
    return (weft_record){weft_select(ir, condition, yes.key, no.key), weft_select(ir, condition, yes.tag, no.tag),
                         yes.packed ? weft_select(ir, condition, yes.packed, no.packed) : NULL};
}

const weft_expr *weft_precedes(const weft_ranking *r, weft_record a, weft_record b)
{
    weft_ir *ir = r->ir;
    if (a.packed)
        return weft_lt(ir, a.packed, b.packed);
    return weft_select(ir, weft_eq(ir, a.key, b.key), weft_lt(ir, a.tag, b.tag), weft_lt(ir, a.key, b.key));
}
