/* The names that a caller binds: sizes, constants and type variables. */
#include "base/number.h"
#include "lang/elab.h"
#include "lang/lex.h"

static symbol *find_symbol(elab *e, const char *name)
{
    e->work += e->symbols.count;
    WEFT_EACH (known, e->symbols)
        if (!strcmp((*known)->name, name))
            return *known;
    return NULL;
}

symbol *weft_elab_symbol(elab *e, const char *name)
{
    symbol *s = find_symbol(e, name);
    if (s)
        return s;
    s = WEFT_NEW(e->arena, symbol);
    *s = (symbol){.name = weft_format(e->arena, "%s", name), .position = -1};
    WEFT_PUSH(e->arena, e->symbols, s);
    return s;
}

static bool is_capitalised(const char *name)
{
    return *name >= 'A' && *name <= 'Z';
}

bool weft_elab_is_constant(elab *e, const char *name)
{
    if (is_capitalised(name) && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
        return true;
    const symbol *s = find_symbol(e, name);
    return !e->expanding && (e->in_dim || (s && s->is_size));
}

void weft_elab_define_size(elab *e, symbol *s)
{
    if (s->origin || !s->text)
        return;
    weft_number number;
    if (!weft_number_parse(WEFT_I64, s->text, &number))
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "-D %s=%s: %s is a size, so it must be an integer of at most 63 bits",
                   s->name, s->text, s->name);
    s->size = number.i;
    s->origin = "-D";
}

void weft_elab_define_type(elab *e, symbol *s)
{
    s->is_used = true;
    if (s->position >= 0)
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "%s is a type, so it cannot be dynamic", s->name);
    if (s->origin || !s->text)
        return;
    if (!weft_type_parse(s->text, &s->type))
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "-D %s=%s: %s is a type, one of " WEFT_TYPE_NAMES, s->name, s->text,
                   s->name);
    s->origin = "-D";
}

static const weft_node *defined_constant(elab *e, const symbol *s, weft_loc loc)
{
    weft_type type = WEFT_I64;
    weft_number number;
    if (!weft_number_parse(WEFT_BOOL, s->text, &number) && !weft_lex_literal(s->text, &type, &number))
        weft_throw_at(e->arena, WEFT_ERR_ARGUMENT, loc, "-D %s=%s: %s is used as a number here", s->name, s->text,
                      s->name);
    return weft_elab_constant(e, loc, type, number);
}

value weft_elab_symbol_value(elab *e, const char *name, weft_loc loc)
{
    symbol *s = weft_elab_symbol(e, name);
    s->is_used = true;
    s->is_size |= e->in_dim && !e->expanding;
    if (e->is_check && s->position < 0)
        s->position = e->tree.size_count++;
    if (s->position >= 0) {
        weft_node size = {.kind = WEFT_NODE_SIZE, .type = WEFT_I64, .loc = loc, .position = s->position};
        return scalar_value(weft_elab_node(e, size, 0), true);
    }
    if (s->text && !s->is_size)
        return scalar_value(defined_constant(e, s, loc), true);
    weft_elab_define_size(e, s);
    if (s->origin && !s->is_size)
        REFUSE(e, loc, "%s is a type, not a number", name);
    if (!s->origin)
        weft_throw_at(e->arena, WEFT_ERR_ARGUMENT, loc, "the %s %s has no value; pass -D %s=VALUE",
                      s->is_size ? "size" : "constant", name, name);
    return scalar_value(weft_elab_integer(e, loc, s->size), true);
}

bool weft_elab_type(elab *e, const char *name, weft_loc loc, weft_type *type)
{
    if (!is_capitalised(name))
        return weft_type_parse(name, type);
    symbol *s = weft_elab_symbol(e, name);
    if (s->is_size)
        REFUSE(e, loc, "%s is a size, not a type", name);
    if (e->is_check) {
        e->has_stand_in_types = true;
        *type = WEFT_I32;
        return true;
    }
    weft_elab_define_type(e, s);
    if (!s->origin)
        weft_throw_at(e->arena, WEFT_ERR_ARGUMENT, loc, "the type %s is not known; pass -D %s=TYPE, such as -D %s=f32",
                      name, name, name);
    *type = s->type;
    return true;
}
