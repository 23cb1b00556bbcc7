/* Functions, constants and tables. A function of scalars that gives a float keeps its name; any other is expanded. */
#include "grad/reader.h"

enum { MAX_EXPANDED_INTEGER = 32, MAX_KEPT_PARAMS = 64 };

static void hint(const term *pattern, datum value)
{
    if (pattern->kind == TERM_NAME && value.scalar && !value.scalar->hint)
        ((formula *)value.scalar)->hint = pattern->name;
    for (int k = 0; k < pattern->count; k++)
        hint(pattern->parts[k], value.parts[k]);
}

datum weft_grad_expand(reading *r, const definition *declared, const datum *args)
{
    const file_syntax *file = r->file;
    bool was_expanding = r->is_expanding;
    r->file = declared->file;
    r->is_expanding = true;
    const scope *locals = NULL;
    if (args)
        locals = weft_grad_bind_pattern(r, NULL, declared->params, (datum){.parts = args});
    for (int k = 0; args && k < declared->lets.count; k++) {
        datum value = weft_grad_read_term(r, locals, declared->lets.items[k].source);
        hint(declared->lets.items[k].target, value);
        locals = weft_grad_bind_pattern(r, locals, declared->lets.items[k].target, value);
    }
    datum result = weft_grad_read_term(r, locals, !args && declared->identity ? declared->identity : declared->result);
    r->file = file;
    r->is_expanding = was_expanding;
    return result;
}

/* No array or index of the program may hide a constant. */
static const char *reserve(deriver *d, const char *wanted)
{
    const char *name = wanted;
    for (int number = 2; weft_grad_has_name(d->reserved, name); number++)
        name = weft_format(d->arena, "%s%d", wanted, number);
    WEFT_PUSH(d->arena, d->reserved, name);
    return name;
}

static void list_entries(reading *r, const definition *declared, const term *t, formulas *entries)
{
    for (int k = 0; t->kind == TERM_LIST && k < t->count; k++)
        list_entries(r, declared, t->parts[k], entries);
    if (t->kind == TERM_LIST)
        return;
    const formula *entry = weft_grad_expand(r, &(definition){.file = declared->file, .result = t}, NULL).scalar;
    WEFT_PUSH(r->d->arena, *entries, entry);
}

static slot *read_table(reading *r, const definition *declared)
{
    deriver *d = r->d;
    slot *made = (slot *)weft_grad_recall(&r->tables, declared);
    if (made)
        return made;
    variables axes = {0};
    for (const term *t = declared->result; t && t->kind == TERM_LIST; t = t->count ? t->parts[0] : NULL)
        WEFT_PUSH(d->arena, axes, weft_grad_variable(d, "q", integer(d, 0), integer(d, t->count)));
    formulas entries = {WEFT_NEW(d->arena, const formula *), 0, 1};
    list_entries(r, declared, declared->result, &entries);
    array *table = weft_grad_array(d, reserve(d, declared->name), axes, false);
    table->table = entries.items;
    WEFT_EACH (entry, entries)
        table->is_float |= (*entry)->is_float;
    made = weft_copy(d->arena, &(slot){table, .now = table}, 1, sizeof *made);
    weft_grad_remember(d, &r->tables, declared, made);
    return made;
}

static function *try_to_keep(reading *r, const definition *declared, uint64_t floats)
{
    deriver *d = r->d;
    function *made = WEFT_NEW(d->arena, function);
    int count = declared->params ? declared->params->count : 0;
    datum *params = WEFT_NEW_ARRAY(d->arena, datum, count);
    for (int k = 0; k < count; k++) {
        WEFT_PUSH(d->arena, made->params, weft_grad_scalar(d, declared->params->parts[k]->name, floats >> k & 1));
        params[k].scalar = made->params.items[k]->node;
    }
    datum result = weft_grad_expand(r, declared, declared->params ? params : NULL);
    const formula *body = made->body = result.array ? NULL : result.scalar;
    made->is_const = declared->kind == DEFINITION_CONST;
    if (!body || body->has_data)
        return NULL;
    if (declared->file != r->rules &&
        (body->has_loop || (!made->is_const && !body->is_float && body->size <= MAX_EXPANDED_INTEGER)))
        return NULL;
    made->name = made->is_const ? reserve(d, declared->name) : declared->name;
    made->partials = WEFT_NEW_ARRAY(d->arena, const function *, count);
    return made;
}

datum weft_grad_apply(reading *r, const definition *declared, const datum *args)
{
    if (declared->result->kind == TERM_LIST)
        return (datum){.array = read_table(r, declared)};
    int count = declared->params ? declared->params->count : 0;
    kept_function own = {declared, declared->file == r->rules ? NULL : r->frame, 0, NULL};
    const formula **scalars = WEFT_NEW_ARRAY(r->d->arena, const formula *, count);
    for (int k = 0; k < count; k++) {
        if (!args[k].scalar || args[k].array || k == MAX_KEPT_PARAMS)
            return weft_grad_expand(r, declared, args);
        scalars[k] = args[k].scalar;
        own.floats |= (uint64_t)scalars[k]->is_float << k;
    }
    const kept_function *known = NULL;
    WEFT_EACH (each, r->functions)
        known = each->declared == declared && each->frame == own.frame && each->floats == own.floats ? each : known;
    own.function = known ? known->function : try_to_keep(r, declared, own.floats);
    if (!known)
        WEFT_PUSH(r->d->arena, r->functions, own);
    return own.function ? scalar_datum(weft_grad_call(r->d, own.function, scalars))
                        : weft_grad_expand(r, declared, args);
}

static const datum *list_arguments(deriver *d, const definition *declared, const formula *const *args)
{
    int count = declared->params ? declared->params->count : 0;
    datum *list = count ? WEFT_NEW_ARRAY(d->arena, datum, count) : NULL;
    for (int k = 0; k < count; k++)
        list[k].scalar = args[k];
    return list;
}

const formula *weft_grad_helper(deriver *d, const char *name, const formula *const *args)
{
    const definition *declared = weft_grad_find(d->reading->rules, name, &(const weft_declared_kernel *){0});
    return weft_grad_apply(d->reading, declared, list_arguments(d, declared, args)).scalar;
}

const formula *weft_grad_rule(deriver *d, const char *name, const formula *const *args, int position)
{
    const definition *declared =
        weft_grad_find(d->reading->rules, weft_format(d->arena, "%s_rule", name), &(const weft_declared_kernel *){0});
    if (!declared)
        return NULL;
    datum result = weft_grad_expand(d->reading, declared, list_arguments(d, declared, args));
    return (result.count ? result.parts[position] : result).scalar;
}
