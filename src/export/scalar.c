#include "export/scalar.h"

#include "base/number.h"

#include <math.h>
#include <string.h>

void weft_code_line(weft_coder *c, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (int k = 0; k < c->depth; k++)
        weft_append(&c->out, "%s", c->spelling->indent);
    weft_vappend(&c->out, format, args);
    weft_append(&c->out, "\n");
    va_end(args);
}

weft_value weft_code_define(weft_coder *c, int type, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    weft_value value = {weft_format(c->out.arena, "%sv%d", c->spelling->sigil, c->count++), type};
    weft_code_line(c, "%s = %s", value.text, weft_vformat(c->out.arena, format, args));
    va_end(args);
    return value;
}

void weft_code_bind(weft_coder *c, const weft_expr *e, weft_value value)
{
    weft_map_put(c->out.arena, &c->values, e, weft_copy(c->out.arena, &value, 1, sizeof value));
}

/* ---- Primitives ---- */

static char kind_of(int type)
{
    return "usf"[type == WEFT_BIT ? 0 : weft_types[type].is_float ? 2 : weft_types[type].is_signed];
}

static const char *find_primitive(const weft_coder *c, const char *name, int type)
{
    size_t length = strlen(name);
    for (const char *line = c->spelling->primitives; *line; line = strchr(line, '\n') + 1) {
        if (strncmp(line, name, length) != 0)
            continue;
        const char *kinds = line + length;
        if (*kinds == ' ' || (*kinds == '.' && memchr(kinds, kind_of(type), strcspn(kinds, " "))))
            return strchr(line, '=') + 2;
    }
    return NULL;
}

static weft_value apply(weft_coder *c, const char *name, int type, int count, const weft_value *args)
{
    int operand = args[count - 1].type;
    const char *at = find_primitive(c, name, operand);
    if (!at)
        weft_refuse_export(c->all, weft_format(c->out.arena, "%s of %s", name, weft_types[operand].name));
    weft_text text = {.arena = c->out.arena};
    for (int plain; at[plain = (int)strcspn(at, "$\n")] == '$'; at += plain + 2) {
        char letter = at[plain + 1];
        const char *word = letter == 'f'   ? (type == WEFT_F32 ? "f" : "")
                           : letter == 't' ? c->spelling->types[operand]
                           : letter == 'r' ? c->spelling->types[type]
                                           : args[letter - '0'].text;
        weft_append(&text, "%.*s%s", plain, at, word);
    }
    return weft_code_define(c, type, "%s%.*s", weft_text_string(&text), (int)strcspn(at, "\n"), at);
}

static weft_value binary(weft_coder *c, const char *name, weft_value a, weft_value b)
{
    return apply(c, name, a.type, 2, (weft_value[]){a, b});
}

static weft_value compare(weft_coder *c, const char *name, weft_value a, weft_value b)
{
    return apply(c, name, WEFT_BIT, 2, (weft_value[]){a, b});
}

static weft_value choose(weft_coder *c, weft_value bit, weft_value yes, weft_value no)
{
    return apply(c, "select", yes.type, 3, (weft_value[]){bit, yes, no});
}

/* Saturates. */
static weft_value number(weft_coder *c, int type, double value)
{
    return c->spelling->constant(c, type, weft_number_cast(WEFT_F64, type, (weft_number){.f = value}));
}

static weft_value as_bit(weft_coder *c, weft_value value)
{
    return value.type == WEFT_BIT ? value : compare(c, "ne", value, number(c, value.type, 0));
}

/* ---- Operations ---- */

static weft_value convert(weft_coder *c, weft_value value, weft_type to);

static weft_value saturate(weft_coder *c, weft_value value, weft_type to)
{
    value = convert(c, value, weft_types[value.type].wide);
    double limit = ldexp(1, 8 * weft_types[to].bytes - weft_types[to].is_signed);
    weft_value is_high = compare(c, "le", number(c, value.type, limit), value);
    weft_value is_low = compare(c, "le", value, number(c, value.type, weft_types[to].is_signed ? -limit : 0));
    weft_value is_odd = binary(c, "bit_or", binary(c, "bit_or", is_high, is_low), compare(c, "ne", value, value));
    value = choose(c, is_odd, number(c, value.type, 0), value);
    value = apply(c, weft_types[to].is_signed ? "to_signed" : "to_unsigned", to, 1, &value);
    value = choose(c, is_low, number(c, to, -INFINITY), value);
    return choose(c, is_high, number(c, to, INFINITY), value);
}

static weft_value convert(weft_coder *c, weft_value value, weft_type to)
{
    if (value.type == (int)to)
        return value;
    if (value.type == WEFT_BOOL || to == WEFT_BOOL)
        value = as_bit(c, value);
    if (value.type == WEFT_BIT)
        return apply(c, weft_types[to].is_float ? "to_float" : "extend", to, 1, &value);
    const weft_type_info *source = &weft_types[value.type], *target = &weft_types[to];
    if (source->is_float != target->is_float)
        return source->is_float ? saturate(c, value, to) : apply(c, "to_float", to, 1, &value);
    if (source->bytes != target->bytes)
        return apply(c, source->bytes < target->bytes ? "extend" : "truncate", to, 1, &value);
    return source->is_float ? convert(c, convert(c, value, WEFT_F32), to) : apply(c, "bitcast", to, 1, &value);
}

/* The primitives round toward zero, and may trap for a divisor of 0 or -1. */
static weft_value divide(weft_coder *c, const weft_expr *e, weft_value a, weft_value b)
{
    const weft_type_info *type = &weft_types[e->type];
    const char *name = e->op == WEFT_OP_DIV ? "div" : "rem";
    bool is_plain = !type->is_float && e->args[1]->least > 0;
    if ((type->is_float && e->op == WEFT_OP_DIV) || (is_plain && e->args[0]->least >= 0))
        return binary(c, name, a, b);
    weft_value zero = number(c, e->type, 0), is_zero = compare(c, "eq", b, zero);
    if (!type->is_float && !is_plain && type->is_signed) {
        weft_value negates = compare(c, "eq", b, number(c, e->type, -1));
        a = choose(c, negates, binary(c, "sub", zero, a), a);
        b = choose(c, negates, number(c, e->type, 1), b);
    }
    if (!type->is_float && !is_plain) {
        a = choose(c, is_zero, zero, a);
        b = choose(c, is_zero, number(c, e->type, 1), b);
    }
    weft_value rest = binary(c, "rem", a, b), is_below = compare(c, "lt", rest, zero);
    weft_value differs = binary(c, "bit_xor", is_below, compare(c, "lt", b, zero));
    weft_value steps = binary(c, "bit_and", differs, compare(c, "ne", rest, zero));
    if (e->op == WEFT_OP_MOD)
        return choose(c, steps, binary(c, "add", rest, b), rest);
    weft_value quotient = binary(c, name, a, b);
    return binary(c, "sub", quotient, convert(c, steps, e->type));
}

static weft_value shift(weft_coder *c, const weft_expr *e, weft_value a, weft_value count)
{
    weft_value last = number(c, e->type, 8 * weft_types[e->type].bytes - 1), zero = number(c, e->type, 0);
    weft_value is_small = compare(c, "le", count, last);
    weft_value fits = binary(c, "bit_and", is_small, compare(c, "le", zero, count));
    weft_value shifted = binary(c, weft_ops[e->op].name, a, choose(c, fits, count, last));
    return e->op == WEFT_OP_SHR && weft_types[e->type].is_signed ? shifted : choose(c, fits, shifted, zero);
}

static weft_value extreme(weft_coder *c, bool is_max, weft_value a, weft_value b)
{
    weft_value winner = choose(c, compare(c, "lt", is_max ? b : a, is_max ? a : b), a, b);
    return kind_of(a.type) == 'f' ? choose(c, compare(c, "ne", a, a), a, winner) : winner;
}

static weft_value evaluate(weft_coder *c, const weft_expr *e);

static weft_value operate(weft_coder *c, const weft_expr *e)
{
    weft_value args[3] = {0};
    const char *name = weft_ops[e->op].name;
    if (e->op == WEFT_OP_UNIFORM || e->op == WEFT_OP_NORMAL)
        weft_refuse_export(c->all, "random numbers");
    for (int k = 0; k < e->count; k++) {
        bool is_truth = e->op == WEFT_OP_AND || e->op == WEFT_OP_OR || (e->op == WEFT_OP_SELECT && !k);
        args[k] = is_truth ? as_bit(c, evaluate(c, e->args[k])) : weft_code_value(c, e->args[k]);
    }
    switch (e->op) {
    case WEFT_OP_CAST: return convert(c, args[0], e->type);
    case WEFT_OP_DIV:
    case WEFT_OP_MOD: return divide(c, e, args[0], args[1]);
    case WEFT_OP_SHL:
    case WEFT_OP_SHR: return shift(c, e, args[0], args[1]);
    case WEFT_OP_AND: return binary(c, "bit_and", args[0], args[1]);
    case WEFT_OP_OR: return binary(c, "bit_or", args[0], args[1]);
    case WEFT_OP_BIT_NOT:
        return binary(c, "bit_xor", args[0],
                      c->spelling->constant(c, e->type, weft_number_cast(WEFT_I64, e->type, (weft_number){.i = -1})));
    default: break;
    }
    if (find_primitive(c, name, args[e->count - 1].type))
        return apply(c, name, e->op >= WEFT_OP_LT && e->op <= WEFT_OP_NE ? WEFT_BIT : (int)e->type, e->count, args);
    switch (e->op) {
    case WEFT_OP_MIN:
    case WEFT_OP_MAX: return extreme(c, e->op == WEFT_OP_MAX, args[0], args[1]);
    case WEFT_OP_NEG: return binary(c, "sub", number(c, e->type, 0), args[0]);
    case WEFT_OP_ABS:
        return weft_types[e->type].is_signed
                   ? extreme(c, true, args[0], binary(c, "sub", number(c, e->type, 0), args[0]))
                   : args[0];
    case WEFT_OP_RSQRT:
        args[0] = apply(c, "sqrt", e->type, 1, args);
        return binary(c, "div", number(c, e->type, 1), *args);
    default: return apply(c, name, e->type, e->count, args);
    }
}

static weft_value evaluate(weft_coder *c, const weft_expr *e)
{
    const weft_value *known = weft_map_get(&c->values, e);
    if (known)
        return *known;
    weft_value value;
    if (e->kind == WEFT_EXPR_CONST)
        value = c->spelling->constant(c, e->type, e->value);
    else if (e->kind == WEFT_EXPR_READ)
        value = c->spelling->read(c, e);
    else if (e->kind == WEFT_EXPR_OP)
        value = operate(c, e);
    else /* Any variable but a scalar input is bound. */
        value = (weft_value){weft_format(c->out.arena, "%sin_%s", c->spelling->sigil, e->var->name), e->type};
    weft_code_bind(c, e, value);
    return value;
}

weft_value weft_code_value(weft_coder *c, const weft_expr *e)
{
    return convert(c, evaluate(c, e), e->type);
}

void weft_code_combine(weft_coder *c, const weft_loop *reducer, const weft_value *state, const weft_value *other,
                       weft_value *next)
{
    c->values = (weft_expr_map){0};
    for (int k = 0; k < reducer->width; k++) {
        weft_code_bind(c, reducer->state[k]->expr, state[k]);
        weft_code_bind(c, reducer->other[k]->expr, other[k]);
    }
    for (int k = 0; k < reducer->width; k++)
        next[k] = weft_code_value(c, reducer->next[k]);
}
