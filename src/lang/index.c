/* Variables, and the ranges of indices: stated, or taken from the axes on which they stand alone. */
#include "lang/elab.h"

index_facts *weft_elab_variable(elab *e, const char *name, weft_loc loc, weft_type type)
{
    index_facts *made = WEFT_NEW(e->arena, index_facts);
    made->variable = (weft_variable){.name = name, .id = e->tree.variable_count++, .type = type};
    made->loc = loc;
    made->node = weft_elab_node(
        e, (weft_node){.kind = WEFT_NODE_VARIABLE, .type = type, .loc = loc, .variable = &made->variable}, 0);
    return made;
}

index_facts *weft_elab_index(elab *e, const scope *locals, const term *t)
{
    if (t->kind != TERM_NAME && t->kind != TERM_RANGE)
        REFUSE(e, t->loc, "expected an index: a name, or 'name in start..end'");
    index_facts *index = weft_elab_variable(e, t->name, t->loc, WEFT_I64);
    index->is_open = t->kind == TERM_NAME;
    if (!index->is_open) {
        index->variable.lo = weft_elab_whole(e, weft_elab_term(e, locals, t->parts[0]), "a bound");
        index->variable.hi = weft_elab_whole(e, weft_elab_term(e, locals, t->parts[1]), "a bound");
    }
    return index;
}

index_facts *weft_elab_find_index(elab *e, const char *name)
{
    WEFT_EACH (index, e->indices)
        if (!strcmp((*index)->variable.name, name))
            return *index;
    return NULL;
}

index_facts *weft_elab_statement_index(elab *e, const term *t)
{
    index_facts *known = weft_elab_find_index(e, t->name);
    if (known && t->kind == TERM_NAME)
        return known;
    bool in_target = e->in_target;
    e->in_target = false;
    e->in_bound = true;
    index_facts *index = weft_elab_index(e, NULL, t);
    e->in_target = in_target;
    e->in_bound = false;
    if (!known) {
        if (e->indices.count == WEFT_MAX_INDICES)
            REFUSE(e, t->loc, "there may be at most %d indices", WEFT_MAX_INDICES);
        WEFT_PUSH(e->arena, e->indices, index);
        return index;
    }
    weft_variable *first = &known->variable, *second = &index->variable;
    if (!known->is_open && !(weft_elab_same(first->lo, second->lo) && weft_elab_same(first->hi, second->hi)))
        REFUSE(e, t->loc, "'%s' has a range already; state it once", t->name);
    first->lo = second->lo;
    first->hi = second->hi;
    known->is_open = false;
    return known;
}

/* Gives an open index the range of an axis, or requires the range that it has to be the axis's. */
void weft_elab_span(elab *e, index_facts *index, index_use axis)
{
    weft_variable *variable = &index->variable;
    const weft_node *origin = axis.tensor->origins[axis.axis], *dim = axis.tensor->dims[axis.axis];
    const weft_node *end = is_integer_constant(origin, 0) ? dim : weft_elab_pair(e, axis.loc, WEFT_OP_ADD, origin, dim);
    if (!index->is_open && !(weft_elab_same(variable->lo, origin) && weft_elab_same(variable->hi, end))) {
        const char *message =
            index->spanned
                ? weft_format(e->arena, "'%s' runs over axes of '%s' and '%s' whose ranges differ", variable->name,
                              index->spanned->name, axis.tensor->name)
                : weft_format(e->arena, "'%s' is not defined yet, so the range of '%s' must be its whole axis",
                              axis.tensor->name, variable->name);
        const weft_node *lo = weft_elab_dim(e, axis.loc, variable->lo, "the range of a first write");
        const weft_node *hi = weft_elab_dim(e, axis.loc, variable->hi, "the range of a first write");
        weft_elab_require(e, axis.loc, WEFT_OP_EQ, lo, origin, message);
        weft_elab_require(e, axis.loc, WEFT_OP_EQ, hi, end, message);
    }
    if (index->spanned)
        return;
    variable->lo = origin;
    variable->hi = end;
    index->spanned = axis.tensor;
    index->extent = dim;
    index->is_open = false;
}

void weft_elab_close(elab *e, index_facts *index)
{
    if (!index->is_open)
        return;
    if (!index->uses.count)
        REFUSE(e, index->loc, "'%s' stands alone in no subscript, so state its range: '%s in start..end'",
               index->variable.name, index->variable.name);
    bool all_have_edges = true;
    WEFT_EACH (use, index->uses)
        all_have_edges &= use->has_edge;
    WEFT_EACH (use, index->uses)
        if (use->has_edge == all_have_edges)
            weft_elab_span(e, index, *use);
}
