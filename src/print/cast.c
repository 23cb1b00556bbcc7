/* Conversions, as weft_number_cast makes them. The floats of 8 and 16 bits are held as their bits. */
#include "print/printer.h"

static bool is_wide_float(weft_type type)
{
    return type == WEFT_F32 || type == WEFT_F64;
}

static weft_code reinterpret(weft_printer *p, weft_code code, weft_type to)
{
    weft_type bits = weft_integer_like(to, false);
    if (code.lanes > 1) {
        code = weft_code_prefix(p, weft_format(p->arena, "(%s)", weft_spell_type(p, to, code.lanes)), code);
        code.type = to;
        return code;
    }
    if (is_wide_float(code.type))
        code = weft_code_helper(p, "to_bits", bits, code);
    if (is_wide_float(to))
        return weft_code_call(p, to, weft_helper_name(p, "from_bits", to, 1), 1, &code);
    return weft_code_as(p, code, to, 1);
}

/* An f32 that rounds to the narrow type as the value does, though that is a second rounding. */
static weft_code before_narrowing(weft_printer *p, weft_code code, weft_type to)
{
    bool is_integer = !weft_types[code.type].is_float;
    /* An integer that f32 rounds is past the range of every such type but bf16. */
    if (code.type == WEFT_F32 || (is_integer && (to != WEFT_BF16 || weft_types[code.type].bytes < 4)))
        return weft_code_as(p, code, WEFT_F32, code.lanes);
    return weft_code_helper(p, "round_to_odd", WEFT_F32, code);
}

static weft_code saturate(weft_printer *p, weft_code code, weft_type to)
{
    weft_type wide = weft_types[to].wide;
    code = weft_code_helper(p, weft_format(p->arena, "%s_of", weft_types[wide].name), wide, code);
    return wide == to ? code : weft_code_call(p, to, weft_helper_name(p, "saturate", to, code.lanes), 1, &code);
}

weft_code weft_is_nonzero(weft_printer *p, weft_code code)
{
    weft_code zero = weft_code_literal(p, WEFT_I32, (weft_number){0});
    code = weft_code_infix(p, code, "!=", WEFT_BINDS_COMPARISON, zero);
    code.is_mask = code.lanes > 1;
    code.type = code.is_mask ? weft_integer_like(code.type, true) : WEFT_BOOL;
    return weft_code_as(p, code, WEFT_BOOL, code.lanes);
}

static bool has_vector_form(weft_type from, weft_type to)
{
    if (weft_is_narrow_float(to))
        return weft_types[from].wide == WEFT_F32;
    return !weft_types[from].is_float || weft_types[to].is_float || weft_types[to].wide == WEFT_I32;
}

weft_code weft_cast_operation(weft_printer *p, const weft_expr *e, int lanes)
{
    const weft_expr *from = e->args[0];
    weft_type to = e->type;
    if (e->op == WEFT_OP_BITCAST)
        return reinterpret(p, weft_code_as(p, weft_value(p, from), from->type, lanes), to);
    if (lanes > 1 && !has_vector_form(from->type, to))
        return weft_lane_by_lane(p, e);
    weft_code code = weft_value(p, from);
    if (code.is_mask || (code.type == WEFT_I64 && weft_types[to].is_float))
        code = weft_code_as(p, code, weft_held_as(p, from, lanes), lanes);
    const char *verb = weft_format(p->arena, "%s_of", weft_types[to].name);
    if (weft_is_f8(code.type) && weft_has_helper(p, weft_helper_name(p, verb, code.type, code.lanes)))
        return weft_code_helper(p, verb, to, code);
    if (weft_is_narrow_float(code.type))
        code = weft_code_helper(p, "widen", WEFT_F32, code);
    if (to == WEFT_BOOL)
        return weft_is_nonzero(p, code);
    if (weft_is_narrow_float(to))
        return weft_code_helper(p, verb, to, before_narrowing(p, code, to));
    if (weft_types[code.type].is_float && !weft_types[to].is_float)
        return saturate(p, code, to);
    return weft_code_as(p, code, weft_held_as(p, e, lanes), lanes);
}
