/* Statements and blocks. A write to part of an array becomes a choice where it can, and else a copy and a scatter. */
#include "grad/reader.h"

enum { MAX_LITERAL_SIZE = 1000 };

typedef struct target {
    const term *written;
    slot *slot;
    const formula *at[WEFT_MAX_RANK];
    datum source;
} target;

typedef WEFT_LIST(target) targets;
typedef WEFT_LIST(slot *) slots;

void weft_grad_read_modes(reading *r, array *shape, const boundary_syntax *written)
{
    variables indices = r->indices;
    r->indices = (variables){0};
    for (int axis = 0; written && axis < shape->rank; axis++) {
        shape->edges[axis] = written->edges[axis];
        shape->pads[axis] = written->pads[axis] ? weft_grad_read_term(r, NULL, written->pads[axis]).scalar : NULL;
    }
    r->indices = indices;
}

array *weft_grad_version(deriver *d, const slot *of, variables axes)
{
    array *shape = of->shape;
    array *made =
        axes.count ? weft_grad_array(d, shape->name, axes, shape->is_float) : weft_grad_like(d, shape->name, shape);
    memcpy(made->edges, shape->edges, sizeof made->edges);
    memcpy(made->pads, shape->pads, sizeof made->pads);
    made->type = shape->type;
    made->is_inline = shape->is_inline;
    made->is_helper = of->now || of->is_parameter;
    for (int axis = 0; axis < made->rank; axis++)
        shape->axes[axis]->name = shape->axes[axis]->name ? shape->axes[axis]->name : made->axes[axis]->name;
    return made;
}

static const formula *as_stored(reading *r, const slot *to, const formula *value)
{
    if (to->declaration && value->is_float && !to->shape->is_float) {
        weft_grad_remember(r->d, &r->floats, to->declaration, to);
        return value;
    }
    return weft_grad_convert(r->d, value, (bound_type){.name = to->shape->type, .is_float = to->shape->is_float});
}

void weft_grad_assign(reading *r, slot *to, const char *sign, datum from)
{
    deriver *d = r->d;
    array *made = weft_grad_version(d, to, (variables){0});
    const formula *value = from.array ? weft_grad_element(d, from.array->now, axes_of(made)) : from.scalar;
    value = sign ? binary(d, weft_grad_element(d, to->now, axes_of(made)), sign, value) : value;
    weft_grad_define(d, made, as_stored(r, to, value));
    to->now = made;
}

/* It has no type of its own. */
static bool is_literal(const formula *e)
{
    bool literal = e->kind <= FORMULA_SYMBOL || (e->array && e->array->table);
    if (e->kind != FORMULA_OP && e->kind != FORMULA_CALL)
        return literal;
    literal = e->size < MAX_LITERAL_SIZE;
    for (int k = is_op(e, "?", 3); literal && k < e->count; k++)
        literal = is_literal(e->args[k]);
    return literal;
}

static datum declare_let(reading *r, const line *written, const term *name, variables axes, datum value)
{
    deriver *d = r->d;
    if (value.count) {
        datum *parts = WEFT_NEW_ARRAY(d->arena, datum, value.count);
        for (int k = 0; k < value.count; k++)
            parts[k] = declare_let(r, written, name, axes, value.parts[k]);
        return (datum){.array = parts->array, .count = value.count, .parts = parts};
    }
    slot *made = WEFT_NEW(d->arena, slot);
    made->declaration = written->is_var || is_literal(value.scalar) ? name : NULL;
    made->shape = weft_grad_array(d, name->name, axes, value.scalar->is_float || weft_grad_recall(&r->floats, name));
    made->shape->is_inline = written->is_inline;
    weft_grad_read_modes(r, made->shape, written->boundary);
    array *first = weft_grad_version(d, made, axes);
    first->is_helper = written->is_var;
    weft_grad_define(d, first, as_stored(r, made, value.scalar));
    made->now = first;
    return (datum){.array = made};
}

static bool is_whole(reading *r, const target *t)
{
    int named = 0;
    WEFT_EACH (index, r->indices) {
        int count = 0;
        for (int axis = 0; axis < t->written->count; axis++)
            count += t->at[axis] == (*index)->node;
        named += count == 1;
    }
    return named == t->written->count && named == r->indices.count;
}

static variables subscripts_of(deriver *d, const target *t)
{
    variables indices = {0};
    for (int axis = 0; axis < t->written->count; axis++)
        WEFT_PUSH(d->arena, indices, t->at[axis]->variable);
    return indices;
}

static void write_part(reading *r, const line *written, const target *t)
{
    deriver *d = r->d;
    slot *to = t->slot;
    array *made = weft_grad_version(d, to, (variables){0});
    const formula *old = weft_grad_element(d, to->now, axes_of(made)), *value = t->source.scalar;
    solution found;
    for (int axis = 0; axis < made->rank; axis++)
        made->axes[axis]->name = t->at[axis]->variable && !t->at[axis]->variable->is_counter
                                     ? t->at[axis]->variable->name
                                     : made->axes[axis]->name;
    if (weft_grad_solve(d, (domain){r->indices, {.value = value}}, t->at, axes_of(made), false, &found) &&
        !found.rest.indices.count) {
        share s = found.rest.share;
        value = as_stored(
            r, to, written->adds ? binary(d, old, written->subtracts ? "-" : "+", weft_grad_masked(d, s)) : s.value);
        value = s.conditions.count && !written->adds ? choice(d, weft_grad_all(d, s.conditions), value, old) : value;
        weft_grad_define(d, made, s.is_impossible ? old : value);
    } else {
        made->is_mutable = true;
        weft_grad_define(d, made, old);
        value = written->adds && value->is_float == made->is_float ? value : as_stored(r, to, value);
        step scatter = {written->adds ? STEP_ADD : STEP_SET, .target = made, .indices = r->indices,
                        .value = written->subtracts ? unary(d, "-", value) : value};
        memcpy(scatter.at, t->at, sizeof scatter.at);
        weft_grad_emit(d, scatter);
    }
    to->now = made;
    d->is_restructured = true;
}

static void list_targets(reading *r, const line *written, const term *t, targets *all)
{
    for (int k = 0; t->kind == TERM_TUPLE && k < t->count; k++)
        list_targets(r, written, t->parts[k], all);
    if (t->kind == TERM_TUPLE)
        return;
    target own = {t, .slot = written->is_let ? NULL : find_name(r->frame->names, t->name)->datum.array};
    for (int axis = 0; written->is_let && axis < t->count; axis++)
        own.at[axis] = weft_grad_statement_index(r, t->parts[axis])->node;
    if (!written->is_let) {
        array written_to = *own.slot->shape;
        memset(written_to.edges, 0, sizeof written_to.edges);
        r->in_target = true;
        weft_grad_read_subscripts(r, NULL, t, &written_to, own.at);
        r->in_target = false;
    }
    WEFT_PUSH(r->d->arena, *all, own);
}

static target *take_apart(const term *t, datum source, target *next)
{
    if (t->kind != TERM_TUPLE) {
        next->source = source;
        return next + 1;
    }
    for (int k = 0; k < t->count; k++)
        next = take_apart(t->parts[k], source.parts[k], next);
    return next;
}

static void name_whole_array(reading *r, const line *written, const target *t)
{
    if (!written->is_let) {
        weft_grad_assign(r, t->slot, written->subtracts ? "-" : written->adds ? "+" : NULL, t->source);
        return;
    }
    array *from = t->source.array->now, *axes = weft_grad_like(r->d, NULL, from);
    datum named =
        declare_let(r, written, t->written, axes_of(axes), scalar_datum(weft_grad_element(r->d, from, axes_of(axes))));
    r->frame->names = declare(r, r->frame->names, t->written->name, named);
}

/* A call's outputs may take their sizes and types from the arrays that they go to. */
static datum read_source(reading *r, const line *written)
{
    const term *t = written->source;
    const weft_declared_kernel *callee = NULL;
    if (t->kind != TERM_CALL || written->is_let || r->indices.count || weft_grad_find(r->file, t->name, &callee) ||
        !callee || weft_grad_is_builtin(t->name))
        return weft_grad_read_term(r, NULL, t);
    datum *args = WEFT_NEW_ARRAY(r->d->arena, datum, t->count);
    for (int k = 0; k < t->count; k++)
        args[k] = weft_grad_read_term(r, NULL, t->parts[k]);
    return weft_grad_read_call(r, callee, args, written);
}

static void read_write(reading *r, const line *written)
{
    deriver *d = r->d;
    targets all = {0};
    WEFT_EACH (range, written->ranges)
        weft_grad_statement_index(r, *range);
    list_targets(r, written, written->target, &all);
    bool states_ranges = false;
    WEFT_EACH (index, r->indices)
        states_ranges |= (*index)->lo != NULL;
    take_apart(written->target, read_source(r, written), all.items);
    WEFT_EACH (index, r->indices)
        weft_grad_close_index(r, *index);
    WEFT_EACH (t, all) {
        const formula *scalar = t->source.scalar;
        if (t->source.array && !t->source.count && (!scalar || (t->slot && t->slot->shape->rank > t->written->count))) {
            name_whole_array(r, written, t);
        } else if (written->is_let) {
            bool is_constant =
                scalar && !r->indices.count && !written->is_var && is_fixed(scalar) && is_literal(scalar);
            datum named = is_constant ? t->source : declare_let(r, written, t->written, subscripts_of(d, t), t->source);
            r->frame->names = declare(r, r->frame->names, t->written->name, named);
        } else if (!t->written->count && !r->indices.count) {
            weft_grad_assign(r, t->slot, written->subtracts ? "-" : written->adds ? "+" : NULL, t->source);
        } else if (!written->adds && is_whole(r, t) && !(t->slot->now && states_ranges)) {
            array *made = weft_grad_version(d, t->slot, subscripts_of(d, t));
            weft_grad_define(d, made, as_stored(r, t->slot, scalar));
            t->slot->now = made;
        } else {
            write_part(r, written, t);
        }
    }
}

static void find_written(reading *r, const term *t, slots *found)
{
    for (int k = 0; t->kind == TERM_TUPLE && k < t->count; k++)
        find_written(r, t->parts[k], found);
    const scope *named = t->kind == TERM_TUPLE ? NULL : find_name(r->frame->names, t->name);
    WEFT_EACH (known, *found)
        named = named && *known == named->datum.array ? NULL : named;
    if (named)
        WEFT_PUSH(r->d->arena, *found, named->datum.array);
}

static void find_carried(reading *r, lines body, slots *found)
{
    WEFT_EACH (written, body) {
        if (written->kind == LINE_WRITE && !written->is_let)
            find_written(r, written->target, found);
        find_carried(r, written->body, found);
        find_carried(r, written->otherwise, found);
    }
}

/* Inside, a slot starts as `start`, and what it has become by the end goes to the block's var. */
static block read_body(reading *r, lines body, slots carried, arrays vars, array *const *start)
{
    deriver *d = r->d;
    block made = {0}, *outer = d->block;
    weft_loc loc = d->loc;
    d->block = &made;
    for (int k = 0; k < carried.count; k++)
        carried.items[k]->now = start[k];
    weft_grad_read_lines(r, body);
    d->loc = loc;
    for (int k = 0; k < carried.count; k++)
        if (carried.items[k]->now != start[k])
            weft_grad_write(d, STEP_SET, vars.items[k],
                            weft_grad_element(d, carried.items[k]->now, axes_of(vars.items[k])));
    d->block = outer;
    return made;
}

static array *declare_var(deriver *d, array *var, const formula *initial)
{
    var->is_var = var->is_mutable = true;
    var->is_helper = false;
    weft_grad_define(d, var, initial);
    return var;
}

/* The gradient walks back over a `while` as over a `for`, so its trips are counted. */
static void count_trips(deriver *d, step *loop)
{
    array *trips = declare_var(d, weft_grad_array(d, "trips", (variables){0}, false),
                               weft_grad_cast(d, "i64", false, integer(d, 0)));
    block *outer = d->block;
    d->block = &loop->body;
    weft_grad_write(d, STEP_ADD, trips, integer(d, 1));
    d->block = outer;
    WEFT_PUSH(d->arena, loop->carried, trips);
    array *count = weft_grad_like(d, "trip_count", trips);
    loop->lo = integer(d, 0);
    loop->hi = weft_grad_read(d, count, NULL);
    loop->counter = weft_grad_variable(d, "trip", loop->lo, loop->hi);
    loop->counter->is_counter = true;
    weft_grad_emit(d, *loop);
    weft_grad_define(d, count, weft_grad_read(d, trips, NULL));
}

static void read_block(reading *r, const line *written)
{
    deriver *d = r->d;
    step made = {written->kind == LINE_FOR ? STEP_FOR : written->kind == LINE_IF ? STEP_IF : STEP_WHILE, .loc = d->loc};
    const scope *names = r->frame->names;
    slots carried = {0};
    arrays before = {0};
    find_carried(r, (lines){(line *)written, 1, 1}, &carried);
    if (made.kind == STEP_FOR) {
        made.counter = weft_grad_read_index(r, NULL, written->source);
        made.counter->is_counter = true;
        made.lo = made.counter->lo;
        made.hi = made.counter->hi;
        made.is_reversed = written->source->is_reversed;
        r->frame->names = declare(r, names, made.counter->name, scalar_datum(made.counter->node));
    }
    made.value = made.kind == STEP_IF ? weft_grad_read_term(r, NULL, written->source).scalar : NULL;
    WEFT_EACH (each, carried) {
        array *now = (*each)->now, *var = weft_grad_version(d, *each, (variables){0});
        WEFT_PUSH(d->arena, before, now);
        WEFT_PUSH(
            d->arena, made.carried,
            declare_var(d, var, now ? weft_grad_element(d, now, axes_of(var)) : as_stored(r, *each, integer(d, 0))));
        (*each)->now = var;
    }
    if (made.kind == STEP_WHILE) {
        int count = d->block->count;
        made.value = weft_grad_read_term(r, NULL, written->source).scalar;
        if (d->block->count > count)
            REFUSE(d, "for the gradient, keep the result of this condition's call in a var");
    }
    array *const *start = made.kind == STEP_IF ? before.items : made.carried.items;
    made.body = read_body(r, written->body, carried, made.carried, start);
    made.otherwise = read_body(r, written->otherwise, carried, made.carried, start);
    r->frame->names = names;
    if (made.kind == STEP_WHILE)
        count_trips(d, &made);
    else
        weft_grad_emit(d, made);
    for (int k = 0; k < carried.count; k++) {
        carried.items[k]->now = made.carried.items[k];
        weft_grad_assign(r, carried.items[k], NULL, (datum){.array = carried.items[k]});
    }
    d->is_restructured = true;
}

void weft_grad_read_lines(reading *r, lines body)
{
    const scope *names = r->frame->names;
    WEFT_EACH (written, body) {
        r->d->loc = written->loc;
        r->indices = (variables){0};
        (written->kind == LINE_WRITE ? read_write : read_block)(r, written);
    }
    r->frame->names = names;
}
