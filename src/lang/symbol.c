/* The names that a caller binds: sizes, constants and type variables. */
#include "base/number.h"
#include "lang/elab.h"
#include "lang/lex.h"

static symbol *find_symbol(elab *e, const activation *of, const char *name)
{
    e->work += of->symbols.count;
    WEFT_EACH (known, of->symbols)
        if (!strcmp((*known)->name, name))
            return *known;
    return NULL;
}

static symbol *symbol_in(elab *e, activation *of, const char *name)
{
    symbol *s = find_symbol(e, of, name);
    if (s)
        return s;
    s = WEFT_NEW(e->arena, symbol);
    *s = (symbol){.name = weft_format(e->arena, "%s", name), .position = -1};
    WEFT_PUSH(e->arena, of->symbols, s);
    return s;
}

symbol *weft_elab_symbol(elab *e, const char *name)
{
    return symbol_in(e, e->active, name);
}

/* What a call does not bind, the called kernel shares with the outermost one. */
static symbol *bound_or_outermost(elab *e, symbol *own)
{
    return own->origin ? own : symbol_in(e, e->root, own->name);
}

static bool is_capitalised(const char *name)
{
    return *name >= 'A' && *name <= 'Z';
}

bool weft_elab_is_constant(elab *e, const char *name)
{
    if (is_capitalised(name) && !strpbrk(name, "abcdefghijklmnopqrstuvwxyz"))
        return true;
    const symbol *s = find_symbol(e, e->active, name);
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
    symbol *own = weft_elab_symbol(e, name), *s = bound_or_outermost(e, own);
    s->is_used = true;
    own->is_size |= e->in_dim && !e->expanding;
    if (s->node)
        return scalar_value(s->node, true);
    if (e->is_check && s->position < 0)
        s->position = e->tree.size_count++;
    if (s->position >= 0) {
        weft_node size = {.kind = WEFT_NODE_SIZE, .type = WEFT_I64, .loc = loc, .position = s->position};
        return scalar_value(weft_elab_node(e, size, 0), true);
    }
    if (s->text && !s->is_size && !own->is_size)
        return scalar_value(defined_constant(e, s, loc), true);
    s->is_size |= own->is_size && !s->origin;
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
    s = s->is_size ? s : bound_or_outermost(e, s);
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

static int count_unbound(elab *e, const term *t)
{
    int count = t->kind == TERM_NAME && !weft_elab_definition(e, t->name, t->loc) &&
                !weft_elab_symbol(e, t->name)->origin && !weft_elab_symbol(e, t->name)->text;
    for (int k = 0; k < t->count; k++)
        count += count_unbound(e, t->parts[k]);
    return count;
}

symbol *weft_elab_solve_dim(elab *e, const term *dim, const weft_node *length, const weft_node **size)
{
    if (count_unbound(e, dim) != 1)
        return NULL;
    *size = length;
    if (dim->kind == TERM_NAME)
        return weft_elab_symbol(e, dim->name);
    if (dim->kind != TERM_OPERATOR || dim->count != 2 || !strchr("+-*", *dim->name))
        return NULL;
    int side = count_unbound(e, dim->parts[1]);
    e->in_dim = true;
    const weft_node *other = weft_elab_whole(e, weft_elab_term(e, NULL, dim->parts[!side]), "a dim");
    e->in_dim = false;
    if (*dim->name == '*' && (other->kind != WEFT_NODE_CONST || other->value.i < 1))
        return NULL;
    weft_op inverse = *dim->name == '*' ? WEFT_OP_DIV : *dim->name == '+' ? WEFT_OP_SUB : WEFT_OP_ADD;
    return weft_elab_solve_dim(e, dim->parts[side],
                               *dim->name == '-' && side ? weft_elab_pair(e, dim->loc, WEFT_OP_SUB, other, length)
                                                         : weft_elab_pair(e, dim->loc, inverse, length, other),
                               size);
}
