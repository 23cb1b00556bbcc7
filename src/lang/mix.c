/* The type in which two values meet. The wide types are numbered from the one that yields to the one that wins. */
#include "lang/elab.h"

static unsigned traits_of_literal(weft_type type, weft_number number)
{
    bool is_huge = type == WEFT_U64 && number.i < 0;
    if (weft_types[type].is_float)
        return 0;
    return (is_huge || number.i < INT32_MIN || number.i > INT32_MAX ? TRAIT_PASSES_I32 : 0) |
           (number.i < 0 || number.i > UINT32_MAX ? TRAIT_PASSES_U32 : 0);
}

mixture weft_elab_mixture(value v)
{
    mixture own = {v.node->type, v.is_literal, v.traits};
    if (v.is_literal && v.node->kind == WEFT_NODE_CONST)
        own.traits = (v.traits & TRAIT_BOOL) | traits_of_literal(own.type, v.node->value);
    return own;
}

static mixture meet_literal(const elab *e, mixture typed, mixture literal)
{
    unsigned passes = typed.type == WEFT_I32 ? TRAIT_PASSES_I32 : typed.type == WEFT_U32 ? TRAIT_PASSES_U32 : 0;
    if (weft_types[literal.type].is_float && !weft_types[typed.type].is_float)
        typed.type = typed.traits & TRAIT_LONG_DATA ? WEFT_F64 : WEFT_MAX(e->widest_float, WEFT_F32);
    else if (literal.traits & passes)
        typed = (mixture){literal.type, false, TRAIT_LONG_DATA};
    return typed;
}

mixture weft_elab_mix(const elab *e, mixture a, mixture b)
{
    mixture mixed = {WEFT_MAX(a.type, b.type), a.is_literal, a.traits | b.traits};
    if (a.is_literal != b.is_literal)
        mixed = a.is_literal ? meet_literal(e, b, a) : meet_literal(e, a, b);
    mixed.traits = (mixed.traits & ~TRAIT_BOOL) | (a.traits & b.traits & TRAIT_BOOL);
    return mixed;
}

mixture weft_elab_mix_by_value(const elab *e, mixture a, mixture b)
{
    mixture mixed = weft_elab_mix(e, a, b);
    if (mixed.type == WEFT_U32 && (a.type == WEFT_I32 || b.type == WEFT_I32))
        mixed.type = WEFT_I64;
    if (a.type == WEFT_U64 || b.type == WEFT_U64)
        mixed.type = WEFT_MAX(mixed.type, WEFT_U64);
    return mixed;
}

mixture weft_elab_total(const elab *e, mixture terms)
{
    if (weft_types[terms.type].is_float)
        return terms;
    bool is_for_halves = e->widest_float == WEFT_F16 || e->widest_float == WEFT_BF16; /* f32 is precise enough. */
    unsigned data = is_for_halves ? terms.traits & TRAIT_LONG_DATA : TRAIT_LONG_DATA;
    return (mixture){weft_types[terms.type].is_signed ? WEFT_I64 : WEFT_U64, terms.is_literal,
                     terms.is_literal ? TRAIT_PASSES_I32 | TRAIT_PASSES_U32 : data};
}

/* The type cannot wait for a dynamic size's value, so a size that would have widened the operation is refused. */
const weft_node *weft_elab_operand(elab *e, value v, weft_type type)
{
    const node_facts *facts = facts_of(v.node);
    if (v.is_literal && (type == WEFT_I32 || type == WEFT_U32) && v.node->type == WEFT_I64 && facts->is_fixed &&
        !facts->has_float && facts->weight < MAX_WEIGHT && v.node->kind != WEFT_NODE_CONST)
        weft_elab_require(e, v.loc, WEFT_OP_LE, v.node,
                          weft_elab_integer(e, v.loc, type == WEFT_I32 ? INT32_MAX : UINT32_MAX),
                          "a dynamic size does not fit the 32-bit value that it meets; cast that value with i64(x)");
    return weft_elab_convert(e, v, type);
}
