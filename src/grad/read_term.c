/* Names, reads, operations and casts. */
#include "base/number.h"
#include "grad/reader.h"

#include <math.h>

const definition *weft_grad_find(const file_syntax *file, const char *name, const weft_declared_kernel **callee)
{
    const definition *found = NULL;
    *callee = NULL;
    for (int k = -1; !found && !*callee && k < file->imports.count; k++) {
        const file_syntax *in = k < 0 ? file : file->imports.items[k];
        WEFT_EACH (declared, in->definitions)
            found = strcmp(declared->name, name) == 0 ? declared : found;
        for (int at = 0; at < in->head.kernel_count; at++)
            *callee = strcmp(in->head.kernels[at].name, name) == 0 ? &in->head.kernels[at] : *callee;
    }
    return found;
}

const scope *weft_grad_bind_pattern(reading *r, const scope *outer, const term *pattern, datum value)
{
    if (pattern->kind == TERM_NAME)
        return declare(r, outer, pattern->name, value);
    for (int k = 0; k < pattern->count; k++)
        outer = weft_grad_bind_pattern(r, outer, pattern->parts[k], value.parts[k]);
    return outer;
}

static bool is_capitalised(const char *name)
{
    return *name >= 'A' && *name <= 'Z';
}

static _Noreturn void refuse_complex(deriver *d)
{
    REFUSE(d, "the gradient of complex values cannot be derived; write the real and imaginary parts as floats");
}

bound_type weft_grad_find_type(reading *r, const char *name)
{
    WEFT_EACH (bound, r->frame->types)
        if (!strcmp(bound->variable, name))
            return *bound;
    weft_type type;
    if (!strcmp(name, "c64") || !strcmp(name, "c128"))
        refuse_complex(r->d);
    bool is_float = weft_type_parse(name, &type) ? weft_types[type].is_float : !weft_grad_has_name(r->integers, name);
    return (bound_type){name, name, is_float};
}

const formula *weft_grad_convert(deriver *d, const formula *e, bound_type type)
{
    if (type.name)
        return weft_grad_cast(d, type.name, type.is_float, e);
    return type.is_float ? weft_grad_as_float(d, e) : e->is_float ? weft_grad_cast(d, "i64", false, e) : e;
}

/* The type variables and constants that decide e's type are integers, since the kernel needs e to be one. */
static void note_integer(reading *r, const formula *e, memo *seen)
{
    if ((!e->is_float && !e->is_vague) || weft_grad_recall(seen, e))
        return;
    weft_grad_remember(r->d, seen, e, e);
    const char *name = e->kind == FORMULA_SYMBOL ? e->name : weft_grad_type(e);
    if (name && is_capitalised(name) && !weft_grad_has_name(r->integers, name))
        WEFT_PUSH(r->d->arena, r->integers, name);
    const formula *inner =
        e->array ? (e->array->value ? e->array->value : e->array->initial) : weft_grad_inline(r->d, e);
    if (!name && inner)
        note_integer(r, inner, seen);
    for (int k = is_op(e, "?", 3); !name && !inner && !e->array && k < e->count; k++)
        note_integer(r, e->args[k], seen);
}

const formula *weft_grad_read_integer(reading *r, const scope *locals, const term *t)
{
    const formula *e = weft_grad_read_term(r, locals, t).scalar;
    note_integer(r, e, &(memo){0});
    return e;
}

static datum read_array(reading *r, datum from, const formula *const *at)
{
    if (!from.count)
        return scalar_datum(weft_grad_read(r->d, from.array->now, at));
    datum *parts = WEFT_NEW_ARRAY(r->d->arena, datum, from.count);
    for (int k = 0; k < from.count; k++)
        parts[k] = read_array(r, from.parts[k], at);
    return (datum){.count = from.count, .parts = parts};
}

static datum read_size(reading *r, const char *name)
{
    const scope *size = find_name(r->frame->sizes, name);
    if (size)
        return size->datum;
    size = find_name(r->root->sizes, name);
    symbol_kind kind = r->in_dim ? SYMBOL_SIZE : weft_grad_has_name(r->integers, name) ? SYMBOL_INTEGER : SYMBOL_ANY;
    datum value = size ? size->datum : scalar_datum(weft_grad_symbol(r->d, name, kind));
    if (r->in_dim)
        r->frame->sizes = declare(r, r->frame->sizes, name, value);
    return value;
}

static datum read_name(reading *r, const scope *locals, const term *t)
{
    const scope *found = find_name(locals, t->name), *size = find_name(r->frame->sizes, t->name);
    if (found)
        return found->datum;
    if (!r->is_expanding && !r->in_dim) {
        WEFT_EACH (index, r->indices)
            if (!strcmp((*index)->name, t->name))
                return scalar_datum((*index)->node);
        if ((found = find_name(r->frame->names, t->name))) {
            datum named = found->datum;
            if (named.array && !named.array->shape->rank)
                return read_array(r, named, NULL);
            named.scalar = named.array && size ? size->datum.scalar : named.scalar;
            return named;
        }
    }
    const definition *declared = weft_grad_find(r->file, t->name, &(const weft_declared_kernel *){0});
    if (declared && declared->kind == DEFINITION_CONST)
        return weft_grad_apply(r, declared, NULL);
    static const char *const built_in[] = {"inf", "nan", "pi", "true", "false"};
    for (int k = 0; k < WEFT_COUNT(built_in); k++)
        if (!strcmp(t->name, built_in[k]))
            return scalar_datum(weft_grad_symbol(r->d, t->name, SYMBOL_INTEGER));
    if (size || r->in_dim || (is_capitalised(t->name) && !strpbrk(t->name, "abcdefghijklmnopqrstuvwxyz")))
        return read_size(r, t->name);
    return scalar_datum(weft_grad_statement_index(r, t)->node);
}

void weft_grad_read_subscripts(reading *r, const scope *locals, const term *read, const array *of, const formula **at)
{
    for (int axis = 0; axis < read->count; axis++) {
        const term *t = read->parts[axis];
        bool declares = r->in_target && !r->is_expanding &&
                        (t->kind == TERM_RANGE || (t->kind == TERM_NAME && !read_name(r, locals, t).scalar));
        at[axis] = declares ? weft_grad_statement_index(r, t)->node : weft_grad_read_integer(r, locals, t);
        if (at[axis]->variable)
            weft_grad_note_use(r, at[axis]->variable, of, axis);
        WEFT_EACH (v, at[axis]->free)
            if (!of->axes[axis]->name && !(*v)->is_counter)
                of->axes[axis]->name = (*v)->name;
    }
}

static const scope *find_array(const scope *in, const char *name)
{
    while ((in = find_name(in, name)) && !in->datum.array)
        in = in->outer;
    return in;
}

static datum read_element(reading *r, const scope *locals, const term *t)
{
    const scope *found = find_array(locals, t->name);
    found = found || r->is_expanding ? found : find_array(r->frame->names, t->name);
    datum from = found ? found->datum
                       : weft_grad_apply(r, weft_grad_find(r->file, t->name, &(const weft_declared_kernel *){0}), NULL);
    const formula *at[WEFT_MAX_RANK];
    weft_grad_read_subscripts(r, locals, t, from.array->shape, at);
    return read_array(r, from, at);
}

static datum choose(reading *r, const formula *condition, datum a, datum b)
{
    if (!a.count)
        return scalar_datum(choice(r->d, condition, a.scalar, b.scalar));
    datum *parts = WEFT_NEW_ARRAY(r->d->arena, datum, a.count);
    for (int k = 0; k < a.count; k++)
        parts[k] = choose(r, condition, a.parts[k], b.parts[k]);
    return (datum){.count = a.count, .parts = parts};
}

static const datum *read_parts(reading *r, const scope *locals, const term *t)
{
    bool is_lazy = t->kind == TERM_OPERATOR && (*t->name == '?' || !strcmp(t->name, "&&") || !strcmp(t->name, "||"));
    datum *parts = WEFT_NEW_ARRAY(r->d->arena, datum, t->count);
    for (int k = 0; k < t->count; k++) {
        r->guards += is_lazy && k;
        parts[k] = weft_grad_read_term(r, locals, t->parts[k]);
        r->guards -= is_lazy && k;
    }
    return parts;
}

static datum operate(reading *r, const term *t, const datum *args)
{
    if (*t->name == '?')
        return choose(r, args[0].scalar, args[1], args[2]);
    if (!weft_grad_is_builtin(t->name))
        refuse_complex(r->d);
    static const char *const on_bits[] = {"<<", ">>", "&", "|", "^", "~", "popcount", "uniform", "normal"};
    const formula *scalars[3] = {0};
    for (int k = 0; k < t->count; k++) {
        scalars[k] = args[k].scalar;
        for (int op = 0; op < WEFT_COUNT(on_bits); op++)
            if (!strcmp(t->name, on_bits[op]))
                note_integer(r, scalars[k], &(memo){0});
    }
    return scalar_datum(*t->name == '+' && t->count == 1 ? *scalars : weft_grad_op(r->d, t->name, t->count, scalars));
}

static datum read_call(reading *r, const scope *locals, const term *t)
{
    deriver *d = r->d;
    const weft_declared_kernel *callee;
    const definition *declared = weft_grad_find(r->file, t->name, &callee);
    if (!declared && !strcmp(t->name, "bitcast")) {
        bound_type type = weft_grad_find_type(r, t->parts[0]->name);
        const formula *e = weft_grad_read_term(r, locals, t->parts[1]).scalar;
        if (!type.name)
            REFUSE(d, "the type %s of this bitcast is that of a let, which a gradient has no name for", type.variable);
        return scalar_datum(weft_grad_make(
            d, (formula){FORMULA_BITCAST, type.name, .is_float = type.is_float, .count = 1, .args = &e}));
    }
    const datum *args = read_parts(r, locals, t);
    if (declared && declared->kind != DEFINITION_CONST)
        return weft_grad_apply(r, declared, args);
    bool is_cast = weft_type_parse(t->name, &(weft_type){0}) || (t->count == 1 && is_capitalised(t->name));
    bool has_array = false;
    for (int k = 0; k < t->count; k++)
        has_array |= args[k].array && !args[k].scalar;
    if (callee && (has_array || (!is_cast && !weft_grad_is_builtin(t->name)))) {
        datum result = weft_grad_read_call(r, callee, args, NULL);
        if (!result.count)
            return result.array->shape->rank ? result : read_array(r, result, NULL);
        datum *parts = weft_copy(d->arena, result.parts, (size_t)result.count, sizeof *parts);
        for (int k = 0; k < result.count; k++)
            parts[k] = parts[k].array->shape->rank ? parts[k] : read_array(r, parts[k], NULL);
        return (datum){.count = result.count, .parts = parts};
    }
    return is_cast ? scalar_datum(weft_grad_convert(d, args->scalar, weft_grad_find_type(r, t->name)))
                   : operate(r, t, args);
}

/* A double may not hold a long integer, so that stays text. */
static const formula *read_number(deriver *d, const term *t)
{
    if (t->type == WEFT_F64)
        return weft_grad_number(d, t->number.f, true);
    return t->number.i >= 0 && t->number.i <= INT64_C(1) << 53 ? integer(d, t->number.i)
                                                               : weft_grad_symbol(d, t->name, SYMBOL_INTEGER);
}

datum weft_grad_read_term(reading *r, const scope *locals, const term *t)
{
    switch (t->kind) {
    case TERM_NUMBER: return scalar_datum(read_number(r->d, t));
    case TERM_NAME: return read_name(r, locals, t);
    case TERM_OPERATOR: return operate(r, t, read_parts(r, locals, t));
    case TERM_CALL: return read_call(r, locals, t);
    case TERM_READ: return read_element(r, locals, t);
    case TERM_LOOP: return weft_grad_read_loop(r, locals, t);
    default: return (datum){.count = t->count, .parts = read_parts(r, locals, t)};
    }
}
