/* Statements on whole arrays. Each is written out with subscripts, in a scope of its own, and elaborated as any other.
 */
#include "lang/elab.h"

context weft_elab_set_aside(elab *e)
{
    context outer = {e->active, e->file, e->widest_float, e->kernel_scope, e->indices, e->in_target, e->in_bound};
    e->indices = (index_list){0};
    e->in_target = e->in_bound = false;
    return outer;
}

void weft_elab_resume(elab *e, const context *outer)
{
    e->active = outer->active;
    e->file = outer->file;
    e->widest_float = outer->widest_float;
    e->kernel_scope = outer->kernel_scope;
    e->indices = outer->indices;
    e->in_target = outer->in_target;
    e->in_bound = outer->in_bound;
}

static const term *element_of(elab *e, weft_loc loc, const char *name, int rank)
{
    const term **indices = WEFT_NEW_ARRAY(e->arena, const term *, rank);
    for (int axis = 0; axis < rank; axis++) {
        term index = {
            .kind = TERM_NAME, .loc = loc, .name = weft_format(e->arena, "%c%d", *name == 'i' ? 'j' : 'i', axis)};
        indices[axis] = weft_copy(e->arena, &index, 1, sizeof index);
    }
    term element = {.kind = rank ? TERM_READ : TERM_NAME, .loc = loc, .name = name, .count = rank, .parts = indices};
    return weft_copy(e->arena, &element, 1, sizeof element);
}

/* Gives what the target names afterwards. */
static array *write_whole(elab *e, line written, const char *name, array *to, value from)
{
    context outer = weft_elab_set_aside(e);
    int rank = from.kind == VALUE_ARRAY && !from.node ? from.array->tensor->rank : 0;
    if (to && to->tensor->rank != rank)
        REFUSE(e, written.loc, "'%s' has rank %d, but what it is given has rank %d", name, to->tensor->rank, rank);
    written.target = element_of(e, written.loc, name, rank);
    term source = *written.target;
    source.name = "$source";
    written.source = &source;
    e->active = WEFT_NEW(e->arena, activation); /* It has no sizes for a name to clash with. */
    e->kernel_scope = weft_elab_declare(e, NULL, "$source", from);
    if (to)
        e->kernel_scope = weft_elab_declare(e, e->kernel_scope, name, (value){.kind = VALUE_ARRAY, .array = to});
    weft_elab_statement(e, &written);
    to = e->kernel_scope->value.array;
    weft_elab_resume(e, &outer);
    return to;
}

void weft_elab_copy(elab *e, weft_loc loc, array *to, value from)
{
    write_whole(e, (line){.loc = loc}, to->name, to, from);
}

array *weft_elab_temporary(elab *e, weft_loc loc, const char *name, value from)
{
    array *made = write_whole(e, (line){.loc = loc, .is_let = true}, name, NULL, from);
    e->statements.items[e->statements.count - 1].is_let = false; /* It is evaluated whether it is read or not. */
    return made;
}

value weft_elab_read_scalar(elab *e, weft_loc loc, array *from)
{
    const scope *only = weft_elab_declare(e, NULL, "$source", (value){.kind = VALUE_ARRAY, .array = from});
    return weft_elab_term(e, only, &(term){.kind = TERM_READ, .loc = loc, .name = "$source"});
}

value weft_elab_steady(elab *e, const char *name, value v)
{
    if (v.is_complex) {
        value real = weft_elab_steady(e, name, v.parts[0]);
        return weft_elab_complex(e, v.loc, real, weft_elab_steady(e, name, v.parts[1]));
    }
    if (facts_of(v.node)->is_steady)
        return v;
    array *stored = weft_elab_temporary(e, v.loc, name, v);
    value read = weft_elab_read_scalar(e, v.loc, stored);
    ((node_facts *)read.node)->is_steady = true;
    return read;
}

static bool has_only_names(const term *target)
{
    for (int k = 0; target->kind == TERM_TUPLE && k < target->count; k++)
        if (target->parts[k]->kind != TERM_NAME)
            return false;
    return target->kind == TERM_NAME || target->kind == TERM_TUPLE;
}

/* A call's result has no other name, so a let takes it over. */
static void give_name(elab *e, const line *written, const term *target, value from, bool is_result)
{
    const scope *found = weft_elab_find(e, e->kernel_scope, target, false);
    if (!written->is_let) {
        array *to = weft_elab_writable(e, target);
        if (to != from.array)
            write_whole(e, *written, to->name, to, from);
        return;
    }
    if (strcmp(target->name, "_") != 0 &&
        (found || (!from.array->tensor->rank && weft_elab_symbol(e, target->name)->is_size)))
        REFUSE(e, target->loc, "'%s' is declared twice", target->name);
    if (!is_result)
        from.array = write_whole(e, *written, target->name, NULL, from);
    e->kernel_scope = weft_elab_declare(e, e->kernel_scope, target->name, from);
}

bool weft_elab_whole_arrays(elab *e, const line *written)
{
    const term *target = written->target, *source = written->source;
    if (!has_only_names(target) || written->ranges.count)
        return false;
    e->indices.count = 0;
    const weft_declared_kernel *callee = weft_elab_callee(e, NULL, source);
    if (!callee) {
        const scope *found = source->kind == TERM_NAME ? weft_elab_find(e, e->kernel_scope, source, false) : NULL;
        if (!found || !found->value.array || !found->value.array->tensor->rank || target->kind != TERM_NAME ||
            weft_elab_symbol(e, source->name)->is_size)
            return false;
        give_name(e, written, target, found->value, false);
        return true;
    }
    value results = weft_elab_call(e, callee, source, written);
    if (target->kind == TERM_NAME)
        give_name(e, written, target, results, true);
    for (int k = 0; k < target->count; k++)
        give_name(e, written, target->parts[k], results.parts[k], true);
    return true;
}
