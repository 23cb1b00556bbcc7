/* Complex numbers. A complex value is a tuple of two floats of one type, and complex.weft has its operations, so the
 * tree holds only real numbers. */
#include "lang/elab.h"

enum { LARGEST_MULTIPLIED_POWER = 100 };

extern const char weft_complex_source[];

static const mixture any_float = {WEFT_F64, true, 0};

static value in_type(elab *e, value v, mixture type)
{
    return mixed_value(weft_elab_operand(e, v, type.type), (mixture){type.type, type.is_literal, 0});
}

static value zero_like(elab *e, value v)
{
    mixture own = {v.node->type, v.is_literal, 0};
    return mixed_value(weft_elab_constant(e, v.loc, own.type, (weft_number){0}), own);
}

value weft_elab_complex(elab *e, weft_loc loc, value real, value imaginary)
{
    value parts[] = {weft_elab_scalar(e, real), weft_elab_scalar(e, imaginary)};
    mixture type = weft_elab_mix(e, weft_elab_mixture(parts[0]), weft_elab_mixture(parts[1]));
    type = weft_elab_mix(e, type, any_float);
    for (int k = 0; k < 2; k++)
        parts[k] = in_type(e, parts[k], type);
    if (!e->tree.complex_loc.source)
        e->tree.complex_loc = loc;
    value made = weft_elab_tuple(e, loc, 2, weft_copy(e->arena, parts, 2, sizeof(value)));
    made.is_complex = true;
    made.is_literal = type.is_literal;
    made.stored = weft_complex_type(type.type);
    return made;
}

value weft_elab_as_complex(elab *e, value v)
{
    if (v.is_complex)
        return v;
    v = weft_elab_scalar(e, v);
    return weft_elab_complex(e, v.loc, v, zero_like(e, v));
}

value weft_elab_promote(elab *e, value v, value like)
{
    if (like.is_complex)
        return weft_elab_as_complex(e, v);
    if (v.kind != VALUE_TUPLE || v.is_complex || like.kind != VALUE_TUPLE || like.count != v.count)
        return v;
    value *parts = WEFT_NEW_ARRAY(e->arena, value, v.count);
    for (int k = 0; k < v.count; k++)
        parts[k] = weft_elab_promote(e, v.parts[k], like.parts[k]);
    return weft_elab_tuple(e, v.loc, v.count, parts);
}

value weft_elab_cast_value(elab *e, value v, weft_type type)
{
    if (!weft_is_complex(type)) /* In a check, the type may stand in for a complex one. */
        return v.is_complex && e->has_stand_in_types ? v : weft_elab_widen(e, weft_elab_convert(e, v, type));
    value parts[2] = {v.is_complex ? v.parts[0] : weft_elab_scalar(e, v)};
    parts[1] = v.is_complex ? v.parts[1] : zero_like(e, parts[0]);
    for (int k = 0; k < 2; k++)
        parts[k] = weft_elab_widen(e, weft_elab_convert(e, parts[k], weft_part_type(type)));
    return weft_elab_complex(e, v.loc, parts[0], parts[1]);
}

const definition *weft_elab_complex_definition(elab *e, const char *name)
{
    if (!e->complex_file)
        e->complex_file = (const file_syntax *)weft_lang_parse(e->arena, "complex.weft", weft_complex_source,
                                                               strlen(weft_complex_source));
    WEFT_EACH (declared, e->complex_file->definitions)
        if (!strcmp(declared->name, name))
            return declared;
    return NULL;
}

static const definition *find_form(elab *e, const char *name, int count, const value *args)
{
    char kinds[4] = "";
    for (int k = 0; k < count; k++)
        kinds[k] = args[k].is_complex ? 'c' : 'r';
    return weft_elab_complex_definition(e, weft_format(e->arena, "%s_%s", name, kinds));
}

/* Leaves plain pairs and scalars, all of one type. */
static void unwrap(elab *e, int count, value *args)
{
    mixture type = any_float;
    for (int k = count - 1; k >= 0; k--)
        if (args[k].is_complex)
            type = weft_elab_mix(e, type, weft_elab_mixture(args[k].parts[0]));
    for (int k = 0; k < count; k++)
        if (!args[k].is_complex)
            type = weft_elab_mix(e, type, weft_elab_mixture(args[k]));
    for (int k = 0; k < count; k++) {
        if (!args[k].is_complex) {
            args[k] = in_type(e, args[k], type);
            continue;
        }
        value *parts = WEFT_NEW_ARRAY(e->arena, value, 2);
        for (int part = 0; part < 2; part++)
            parts[part] = in_type(e, args[k].parts[part], type);
        args[k] = weft_elab_tuple(e, args[k].loc, 2, parts);
    }
}

static value apply(elab *e, const term *call, const char *name, int count, const value *given)
{
    value args[3] = {0};
    for (int k = 0; k < count; k++)
        args[k] = given[k].is_complex ? given[k] : weft_elab_scalar(e, given[k]);
    const definition *form = find_form(e, name, count, args);
    for (int k = 0; k < count && !form; k++)
        args[k] = weft_elab_as_complex(e, args[k]);
    if (!form && !(form = find_form(e, name, count, args)))
        REFUSE(e, call->loc, "'%s' does not take complex numbers; real(z), imag(z) and abs(z) are real", call->name);
    unwrap(e, count, args);
    value result = weft_elab_expand(e, form, args, call->loc);
    return result.kind == VALUE_TUPLE ? weft_elab_complex(e, call->loc, result.parts[0], result.parts[1]) : result;
}

static value power(elab *e, const term *call, value base, int exponent)
{
    if (exponent < 0) {
        value one = scalar_value(weft_elab_integer(e, call->loc, 1), true);
        return apply(e, call, "div", 2, (value[]){one, power(e, call, base, -exponent)});
    }
    if (exponent == 1)
        return base;
    value root = power(e, call, base, exponent / 2), square = apply(e, call, "mul", 2, (value[]){root, root});
    return exponent % 2 ? apply(e, call, "mul", 2, (value[]){square, base}) : square;
}

/* The value of a literal that is a small whole number, or 0. */
static int small_exponent(value v)
{
    if (v.kind != VALUE_SCALAR || !v.is_literal || v.node->kind != WEFT_NODE_CONST || v.node->type == WEFT_U64)
        return 0;
    double exponent = v.node->type == WEFT_F64 ? v.node->value.f : (double)v.node->value.i;
    bool is_small = exponent >= -LARGEST_MULTIPLIED_POWER && exponent <= LARGEST_MULTIPLIED_POWER;
    return is_small && exponent == (int)exponent ? (int)exponent : 0;
}

value weft_elab_on_complex(elab *e, const term *call, weft_op op, const value *args)
{
    if (op == WEFT_OP_POW && small_exponent(args[1]))
        return power(e, call, args[0], small_exponent(args[1]));
    bool is_word = *call->name >= 'a' && *call->name <= 'z';
    return apply(e, call, is_word ? call->name : weft_ops[op].name, call->count, args);
}
