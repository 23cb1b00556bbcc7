/* The spelling of types, literals and operators. */
#include "base/number.h"
#include "print/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { F64_DIGITS = 17, PLAIN_DIGITS = 6 };

static void require_type(const weft_printer *p, weft_type type)
{
    if (type == WEFT_F64 && p->machine->lacks_f64)
        weft_throw(p->arena, WEFT_ERR_DEVICE,
                   "the kernel computes in f64, which this OpenCL device does not have (cl_khr_fp64); use f32, or the "
                   "target cpu");
}

const char *weft_spell_type(weft_printer *p, weft_type type, int lanes)
{
    static const char *const names[WEFT_TYPE_COUNT] = {
        [WEFT_BOOL] = "unsigned char",  [WEFT_I8] = "signed char",     [WEFT_U8] = "unsigned char",
        [WEFT_I16] = "short",           [WEFT_U16] = "unsigned short", [WEFT_I32] = "int",
        [WEFT_U32] = "unsigned",        [WEFT_F16] = "unsigned short", [WEFT_BF16] = "unsigned short",
        [WEFT_F32] = "float",           [WEFT_F64] = "double",         [WEFT_F8E4M3] = "unsigned char",
        [WEFT_F8E5M2] = "unsigned char"};
    require_type(p, type);
    if (lanes > 1)
        return weft_format(p->arena, "weft_%sx%d", weft_types[type].name, lanes);
    if (type == WEFT_I8 && weft_prints(p, WEFT_DIALECT_OPENCL)) /* Its char is signed, and vload takes no other. */
        return "char";
    if (type == WEFT_U64)
        return weft_format(p->arena, "unsigned %s", p->dialect->long_name);
    return type == WEFT_I64 ? p->dialect->long_name : names[type];
}

weft_type weft_integer_like(weft_type type, bool is_signed)
{
    switch (weft_types[type].bytes) {
    case 1: return is_signed ? WEFT_I8 : WEFT_U8;
    case 2: return is_signed ? WEFT_I16 : WEFT_U16;
    case 4: return is_signed ? WEFT_I32 : WEFT_U32;
    default: return is_signed ? WEFT_I64 : WEFT_U64;
    }
}

const char *weft_helper_name(weft_printer *p, const char *verb, weft_type type, int lanes)
{
    return lanes > 1 ? weft_format(p->arena, "weft_%s_%sx%d", verb, weft_types[type].name, lanes)
                     : weft_format(p->arena, "weft_%s_%s", verb, weft_types[type].name);
}

const char *weft_math_name(weft_printer *p, const char *name, weft_type type)
{
    return weft_format(p->arena, "%s%s%s", p->dialect->math_prefix, name,
                       type == WEFT_F32 ? p->dialect->f32_suffix : "");
}

const char *weft_float_digits(weft_arena *arena, weft_type type, double value)
{
    char text[2 * F64_DIGITS];
    for (int digits = PLAIN_DIGITS; digits <= F64_DIGITS; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if ((type == WEFT_F64 ? strtod(text, NULL) : strtof(text, NULL)) == value)
            break;
    }
    /* The program's locale chose the decimal point. */
    int whole = (int)strspn(text, "-0123456789");
    const char *rest = text + whole + strcspn(text + whole, "0123456789e");
    return weft_format(arena, "%.*s%s%s", whole, text, !*rest ? ".0" : *rest == 'e' ? "" : ".", rest);
}

weft_code weft_code_of(weft_binding binds, weft_type type, int lanes, const char *text)
{
    return (weft_code){.text = text, .binds = binds, .type = type, .lanes = lanes};
}

static const char *float_literal(weft_printer *p, weft_type type, double value)
{
    require_type(p, type);
    if (isfinite(value))
        return weft_format(p->arena, "%s%s", weft_float_digits(p->arena, type, value), type == WEFT_F32 ? "f" : "");
    return weft_format(p->arena, "%s%s%s", signbit(value) ? "-" : "", type == WEFT_F64 ? "(double)" : "",
                       isnan(value) ? p->dialect->nan : p->dialect->infinity);
}

static const char *integer_literal(weft_printer *p, weft_type type, int64_t value)
{
    const char *suffix = weft_types[type].bytes == 8 ? p->dialect->long_suffix : "";
    if (type == WEFT_U32 || type == WEFT_U64)
        return weft_format(p->arena, "%" PRIu64 "u%s", (uint64_t)value, suffix);
    if (value == (type == WEFT_I64 ? INT64_MIN : INT32_MIN)) /* Its magnitude has no literal of the type. */
        return weft_format(p->arena, "(%" PRId64 "%s - 1)", value + 1, suffix);
    return weft_format(p->arena, "%" PRId64 "%s", value, suffix);
}

weft_code weft_code_literal(weft_printer *p, weft_type type, weft_number value)
{
    const char *text;
    if (type == WEFT_I64 && value.i > INT32_MIN && value.i <= INT32_MAX)
        type = WEFT_I32;
    if (weft_is_narrow_float(type))
        text = weft_format(p->arena, "0x%0*" PRIx64, 2 * weft_types[type].bytes, weft_number_to_bits(type, value));
    else
        text = weft_types[type].is_float ? float_literal(p, type, value.f) : integer_literal(p, type, value.i);
    weft_code code = weft_code_of(strchr("-(", *text) ? WEFT_BINDS_PREFIX : WEFT_BINDS_ATOM, type, 1, text);
    code.is_literal = true;
    return code;
}

const char *weft_bracket(weft_printer *p, weft_code code, weft_binding least)
{
    return code.binds >= least ? code.text : weft_format(p->arena, "(%s)", code.text);
}

weft_code weft_code_prefix(weft_printer *p, const char *symbol, weft_code a)
{
    const char *operand = weft_bracket(p, a, *symbol == '-' && *a.text == '-' ? WEFT_BINDS_ATOM : WEFT_BINDS_PREFIX);
    return weft_code_of(WEFT_BINDS_PREFIX, a.type, a.lanes, weft_format(p->arena, "%s%s", symbol, operand));
}

weft_code weft_code_infix(weft_printer *p, weft_code a, const char *symbol, weft_binding binds, weft_code b)
{
    weft_binding right = binds == WEFT_BINDS_BITS ? WEFT_BINDS_PREFIX : binds + 1;
    if (binds == WEFT_BINDS_COMPARISON)
        right = WEFT_BINDS_SUM;
    weft_binding left = binds >= WEFT_BINDS_SUM ? binds : right;
    if (binds == WEFT_BINDS_LOGIC && !strstr(a.text, *symbol == '&' ? "||" : "&&"))
        left = binds;
    return weft_code_of(binds, a.type, a.lanes,
                        weft_format(p->arena, "%s %s %s", weft_bracket(p, a, left), symbol, weft_bracket(p, b, right)));
}

weft_code weft_code_choice(weft_printer *p, weft_code condition, weft_code yes, weft_code no)
{
    return weft_code_of(WEFT_BINDS_CHOICE, yes.type, yes.lanes,
                        weft_format(p->arena, "%s ? %s : %s", weft_bracket(p, condition, WEFT_BINDS_LOGIC),
                                    weft_bracket(p, yes, WEFT_BINDS_LOGIC), no.text));
}

weft_code weft_code_call(weft_printer *p, weft_type type, const char *name, int count, const weft_code *args)
{
    weft_text text = {.arena = p->arena};
    int lanes = 1;
    weft_append(&text, "%s(", name);
    for (int k = 0; k < count; k++) {
        weft_append(&text, "%s%s", k ? ", " : "", args[k].text);
        lanes = WEFT_MAX(lanes, args[k].lanes);
    }
    weft_append(&text, ")");
    return weft_code_of(WEFT_BINDS_ATOM, type, lanes, weft_text_string(&text));
}

weft_code weft_code_helper(weft_printer *p, const char *verb, weft_type type, weft_code a)
{
    return weft_code_call(p, type, weft_helper_name(p, verb, a.type, a.lanes), 1, &a);
}

static weft_code converted(weft_printer *p, weft_code code, weft_type type)
{
    if (code.type == type)
        return code;
    const char *name = weft_spell_type(p, type, code.lanes);
    int from_bytes = weft_types[code.type].bytes, to_bytes = weft_types[type].bytes;
    if (code.lanes > 1 && from_bytes != to_bytes && code.lanes * to_bytes <= p->machine->simd_bytes) {
        const char *verb = weft_format(p->arena, "as_%s", weft_types[type].name);
        if (weft_has_helper(p, weft_helper_name(p, verb, code.type, code.lanes)))
            return weft_code_helper(p, verb, type, code);
        if (type == WEFT_F32 && from_bytes < to_bytes)
            return converted(p, converted(p, code, WEFT_I32), type);
    }
    /* GCC converts lane by lane unless the width at most doubles or halves. */
    if (code.lanes > 1 && !weft_types[code.type].is_float && from_bytes == 1 && to_bytes > 2)
        code = converted(p, code, WEFT_I16);
    if (code.lanes > 1 && !weft_types[code.type].is_float && from_bytes > 2 && to_bytes == 1)
        code = converted(p, code, WEFT_I16);
    if (code.lanes > 1)
        code = weft_code_of(WEFT_BINDS_ATOM, type, code.lanes,
                            weft_format(p->arena, "__builtin_convertvector(%s, %s)", code.text, name));
    else if (code.is_literal && code.binds == WEFT_BINDS_ATOM && code.type == WEFT_I32 && type == WEFT_I64)
        code = weft_code_of(code.binds, type, 1, weft_format(p->arena, "%s%s", code.text, p->dialect->long_suffix));
    else
        code = weft_code_prefix(p, weft_format(p->arena, "(%s)", name), code);
    code.type = type;
    return code;
}

weft_code weft_code_as(weft_printer *p, weft_code code, weft_type type, int lanes)
{
    if (code.is_mask)
        code = weft_code_prefix(p, "-", code);
    if (code.lanes == lanes)
        return converted(p, code, type);
    code = weft_code_call(p, type, weft_helper_name(p, "splat", type, lanes), 1, &code);
    code.lanes = lanes;
    return code;
}

weft_code weft_code_mask(weft_printer *p, weft_code truth, weft_type like, int lanes)
{
    if (!truth.is_mask)
        truth = weft_code_prefix(p, "-", truth);
    truth.is_mask = false;
    truth = weft_code_as(p, truth, weft_integer_like(like, true), lanes);
    truth.is_mask = true;
    return truth;
}
