/* Scalars and tuples, and their conversions. */
#include "lang/elab.h"

enum { MAX_RETYPED_WEIGHT = 256 };

value weft_elab_stand_in(elab *e, weft_loc loc)
{
    return scalar_value(weft_elab_variable(e, "_", loc, WEFT_I32)->node, false);
}

value weft_elab_scalar(elab *e, value v)
{
    if (v.kind == VALUE_ANY)
        return weft_elab_stand_in(e, v.loc);
    if (v.is_complex)
        REFUSE(e, v.loc, "expected a real number, found a complex one; real(z), imag(z) and abs(z) are real");
    if (v.kind == VALUE_TUPLE)
        REFUSE(e, v.loc, "expected a number, found a tuple of %d", v.count);
    if (!v.node)
        REFUSE(e, v.loc, "'%s' is an array, and needs its subscripts here", v.array->name);
    v.kind = VALUE_SCALAR;
    return v;
}

value weft_elab_widen(elab *e, const weft_node *node)
{
    value wide = scalar_value(weft_elab_cast(e, node, weft_types[node->type].wide), false);
    wide.stored = node->type;
    wide.traits = traits_of_data(node->type);
    return wide;
}

value weft_elab_tuple(elab *e, weft_loc loc, int count, const value *parts)
{
    value made = {.kind = VALUE_TUPLE, .loc = loc, .count = count, .parts = parts};
    for (int k = 0; k < count; k++)
        made.width += parts[k].kind == VALUE_TUPLE ? parts[k].width : 1;
    if (made.width > WEFT_MAX_TUPLE)
        REFUSE(e, loc, "a tuple holds at most %d numbers", WEFT_MAX_TUPLE);
    return made;
}

/* A literal that is looked up or chosen at run time is converted beforehand, so an f32 kernel needs no f64 for it. */
static const weft_node *retype_literal(elab *e, const weft_node *node, weft_type type)
{
    if (node->kind == WEFT_NODE_READ && node->tensor->kind == WEFT_TENSOR_TABLE) {
        weft_node read = *node;
        read.type = type;
        read.tensor = weft_elab_table_in(e, node->tensor, type);
        return weft_elab_node(e, read, 0);
    }
    if (node->type != type && node->kind == WEFT_NODE_OP && node->op == WEFT_OP_SELECT &&
        facts_of(node)->weight < MAX_RETYPED_WEIGHT) {
        const weft_node *args[] = {node->args[0], retype_literal(e, node->args[1], type), NULL};
        args[2] = retype_literal(e, node->args[2], type);
        return weft_elab_op(e, node->loc, WEFT_OP_SELECT, type, args);
    }
    return weft_elab_cast(e, node, type);
}

const weft_node *weft_elab_convert(elab *e, value v, weft_type type)
{
    v = weft_elab_scalar(e, v);
    if (v.is_literal)
        v.node = retype_literal(e, v.node, weft_types[type].wide == type ? type : v.node->type);
    return weft_elab_cast(e, v.node, type);
}

const weft_node *weft_elab_whole(elab *e, value v, const char *what)
{
    v = weft_elab_scalar(e, v);
    if (weft_types[v.node->type].is_float)
        REFUSE(e, v.loc, "%s must be an integer, not a float; i64(x) truncates", what);
    return weft_elab_convert(e, v, WEFT_I64);
}

bool weft_elab_is_vague(value v)
{
    bool is_vague = v.kind == VALUE_ANY;
    for (int k = 0; k < v.count; k++)
        is_vague |= weft_elab_is_vague(v.parts[k]);
    return is_vague;
}

static void expect_tuple(elab *e, weft_loc loc, int count, value v)
{
    if (v.kind != VALUE_TUPLE || v.is_complex)
        REFUSE(e, loc, "expected a tuple of %d, found %s", count, v.node || v.is_complex ? "a number" : "an array");
    if (v.count != count)
        REFUSE(e, loc, "expected a tuple of %d, found one of %d", count, v.count);
}

void weft_elab_check_parts(elab *e, const term *pattern, value v)
{
    expect_tuple(e, pattern->loc, pattern->count, v);
}

int weft_elab_flatten(elab *e, value shape, value v, value *scalars)
{
    if (shape.kind != VALUE_TUPLE) {
        *scalars = weft_elab_scalar(e, v);
        return 1;
    }
    if (shape.is_complex)
        v = weft_elab_as_complex(e, v);
    else
        expect_tuple(e, v.loc, shape.count, v);
    int width = 0;
    for (int k = 0; k < shape.count; k++)
        width += weft_elab_flatten(e, shape.parts[k], v.parts[k], scalars + width);
    return width;
}

value weft_elab_unflatten(elab *e, value shape, const value *scalars)
{
    if (shape.kind != VALUE_TUPLE)
        return *scalars;
    if (shape.is_complex)
        return weft_elab_complex(e, shape.loc, scalars[0], scalars[1]);
    value *parts = WEFT_NEW_ARRAY(e->arena, value, shape.count);
    for (int k = 0; k < shape.count; k++) {
        parts[k] = weft_elab_unflatten(e, shape.parts[k], scalars);
        scalars += parts[k].kind == VALUE_TUPLE ? parts[k].width : 1;
    }
    return weft_elab_tuple(e, shape.loc, shape.count, parts);
}
