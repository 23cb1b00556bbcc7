/* Names, reads and calls.
 *
 * A name means what its place asks for: `x[i]` looks only at arrays, `x(a)` only at functions and types, and a plain
 * `x` at the innermost name of any other kind. So an index may share its name with an array, and an array with a size.
 */
#include "base/number.h"
#include "lang/elab.h"

#include <math.h>

enum { TERM_WORK = 64 };

const scope *weft_elab_declare(elab *e, const scope *outer, const char *name, value v)
{
    scope inner = {name, v, outer};
    return weft_copy(e->arena, &inner, 1, sizeof inner);
}

const scope *weft_elab_find(elab *e, const scope *in, const term *name, bool arrays_only)
{
    for (; in; in = in->outer) {
        e->work++;
        if (!strcmp(in->name, name->name) &&
            (!arrays_only || in->value.kind == VALUE_ARRAY || in->value.kind == VALUE_ANY))
            return in;
    }
    return NULL;
}

static const scope *match_parts(elab *e, const scope *start, const scope *inner, const term *pattern, value v)
{
    weft_elab_spend(e, pattern->loc, TERM_WORK);
    if (pattern->kind == TERM_NAME) {
        for (const scope *s = inner; s != start; s = s->outer, e->work++)
            if (!strcmp(s->name, pattern->name) && strcmp(s->name, "_") != 0)
                REFUSE(e, pattern->loc, "'%s' is declared twice", pattern->name);
        return weft_elab_declare(e, inner, pattern->name, v);
    }
    if (v.kind != VALUE_ANY)
        weft_elab_check_parts(e, pattern, v);
    for (int k = 0; k < pattern->count; k++)
        inner = match_parts(e, start, inner, pattern->parts[k], v.kind == VALUE_ANY ? v : v.parts[k]);
    return inner;
}

const scope *weft_elab_match(elab *e, const scope *outer, const term *pattern, value v)
{
    return match_parts(e, outer, outer, pattern, v);
}

static void enter(elab *e, expansion *frame, const definition *declared, weft_loc use)
{
    for (const expansion *outer = e->expanding; outer; outer = outer->outer, e->work++)
        if (outer->definition == declared)
            REFUSE(e, use, "'%s' is defined in terms of itself; to repeat a step, use a fold", declared->name);
    *frame = (expansion){declared, e->expanding, e->file};
    e->expanding = frame;
    e->file = declared->file;
}

static void leave(elab *e, const expansion *frame)
{
    e->expanding = frame->outer;
    e->file = frame->outer_file;
}

value weft_elab_apart(elab *e, const definition *declared, const term *t, weft_loc use)
{
    expansion frame;
    enter(e, &frame, declared, use);
    value result = weft_elab_term(e, NULL, t);
    leave(e, &frame);
    return result;
}

value weft_elab_expand(elab *e, const definition *function, const value *args, weft_loc use)
{
    expansion frame;
    enter(e, &frame, function, use);
    value all = {.kind = VALUE_TUPLE, .count = function->params->count, .parts = args};
    const scope *locals = weft_elab_match(e, NULL, function->params, all);
    WEFT_EACH (let, function->lets)
        locals = weft_elab_match(e, locals, let->target, weft_elab_term(e, locals, let->source));
    value result = weft_elab_term(e, locals, function->result);
    leave(e, &frame);
    return result;
}

static const weft_node *fold_table_read(elab *e, weft_loc loc, const weft_tensor *table, const weft_node *const *at)
{
    int64_t offset = 0;
    for (int axis = 0; axis < table->rank; axis++) {
        int64_t dim = table->dims[axis]->value.i;
        if (at[axis]->kind != WEFT_NODE_CONST || at[axis]->value.i < 0 || at[axis]->value.i >= dim)
            return NULL;
        offset = offset * dim + at[axis]->value.i;
    }
    return weft_elab_constant(e, loc, table->type, table->table[offset]);
}

static value read_array(elab *e, weft_loc loc, array *from, const weft_node *const *subscripts)
{
    if (!from->is_defined)
        REFUSE(e, loc, "the output '%s' is read before it is defined; to update it, list it among the inputs too",
               from->name);
    if (from->count) {
        value *parts = WEFT_NEW_ARRAY(e->arena, value, from->count);
        for (int k = 0; k < from->count; k++)
            parts[k] = read_array(e, loc, from->parts[k], subscripts);
        return from->is_complex ? weft_elab_complex(e, loc, parts[0], parts[1])
                                : weft_elab_tuple(e, loc, from->count, parts);
    }
    from->is_read = true;
    const weft_tensor *tensor = from->tensor;
    const weft_node *node = tensor->table && !e->is_check ? fold_table_read(e, loc, tensor, subscripts) : NULL;
    if (!node) {
        weft_node read = {.kind = WEFT_NODE_READ, .type = tensor->type, .loc = loc, .tensor = tensor};
        const weft_node *args[WEFT_MAX_RANK];
        for (int axis = 0; axis < tensor->rank; axis++)
            args[axis] = axis < weft_declared_rank(tensor) ? subscripts[axis] : weft_elab_integer(e, loc, from->part);
        read.arg_count = tensor->rank;
        read.args = args;
        node = weft_elab_node(e, read, from->whole ? from->whole->depth : from->depth);
    }
    value result = weft_elab_widen(e, node);
    result.is_literal = from->is_literal;
    result.stored = from->stored;
    result.traits = from->traits;
    return result;
}

static bool named_constant(elab *e, const term *t, value *result)
{
    static const struct {
        const char *name;
        weft_type type;
        weft_number number;
    } constants[] = {{"inf", WEFT_F64, {.f = INFINITY}},
                     {"nan", WEFT_F64, {.f = NAN}},
                     {"pi", WEFT_F64, {.f = M_PI}},
                     {"true", WEFT_I64, {.i = 1}},
                     {"false", WEFT_I64, {.i = 0}}};
    for (int k = 0; k < WEFT_COUNT(constants); k++) {
        if (!strcmp(constants[k].name, t->name)) {
            *result = scalar_value(weft_elab_constant(e, t->loc, constants[k].type, constants[k].number), true);
            result->traits = constants[k].type == WEFT_I64 ? TRAIT_BOOL : 0;
            return true;
        }
    }
    return false;
}

static value index_value(elab *e, const index_facts *index, weft_loc loc)
{
    if (e->in_bound)
        REFUSE(e, loc, "the range of a statement's index cannot use an index; choose with ?: instead");
    return scalar_value(index->node, false);
}

static value kernel_name(elab *e, const term *t, value found)
{
    if (found.kind != VALUE_ARRAY)
        return found;
    if (!found.array->tensor->rank)
        return read_array(e, t->loc, found.array, NULL);
    if (weft_elab_symbol(e, t->name)->is_size) {
        value size = weft_elab_symbol_value(e, t->name, t->loc);
        size.kind = VALUE_ARRAY;
        size.array = found.array;
        return size;
    }
    return found;
}

static value elaborate_name(elab *e, const scope *locals, const term *t)
{
    const scope *found = weft_elab_find(e, locals, t, false);
    if (found)
        return found->value;
    if (!e->expanding && !e->in_dim) {
        const index_facts *index = weft_elab_find_index(e, t->name);
        if (index)
            return index_value(e, index, t->loc);
        found = weft_elab_find(e, e->kernel_scope, t, false);
        if (found)
            return kernel_name(e, t, found->value);
    }
    const definition *declared = weft_elab_definition(e, t->name, t->loc);
    if (declared && declared->kind == DEFINITION_CONST)
        return weft_elab_const(e, declared, t->loc);
    value constant;
    if (named_constant(e, t, &constant))
        return constant;
    if (weft_elab_is_constant(e, t->name))
        return weft_elab_symbol_value(e, t->name, t->loc);
    if (e->in_target && !e->expanding)
        return index_value(e, weft_elab_statement_index(e, t), t->loc);
    if (declared)
        REFUSE(e, t->loc, "'%s' is a function, and needs its arguments here", t->name);
    REFUSE(e, t->loc, "unknown name '%s'", t->name);
}

static value elaborate_subscript(elab *e, const scope *locals, const term *t)
{
    bool declares = e->in_target && !e->expanding;
    if (declares && t->kind == TERM_RANGE)
        return index_value(e, weft_elab_statement_index(e, t), t->loc);
    value v = weft_elab_term(e, locals, t);
    if (declares && t->kind == TERM_NAME && v.kind == VALUE_ARRAY && !v.node)
        return index_value(e, weft_elab_statement_index(e, t), t->loc);
    return v;
}

/* Without a tensor, as for a function's parameter in a check, any range will do. */
void weft_elab_subscripts(elab *e, const scope *locals, const term *read, const weft_tensor *tensor, bool is_write,
                          const weft_node **subscripts)
{
    int rank = tensor ? weft_declared_rank(tensor) : read->count;
    if (read->count != rank)
        REFUSE(e, read->loc, "'%s' takes %d subscript%s, not %d", read->name, rank, rank == 1 ? "" : "s", read->count);
    if (read->count > WEFT_MAX_RANK)
        REFUSE(e, read->loc, "there may be at most %d axes", WEFT_MAX_RANK);
    for (int axis = 0; axis < read->count; axis++) {
        subscripts[axis] = weft_elab_whole(e, elaborate_subscript(e, locals, read->parts[axis]), "a subscript");
        index_facts *index = (index_facts *)subscripts[axis]->variable;
        if (!index || !index->is_open)
            continue;
        if (tensor) {
            index_use use = {tensor, axis, !is_write && tensor->edges[axis], read->parts[axis]->loc};
            WEFT_PUSH(e->arena, index->uses, use);
        } else {
            index->variable.lo = index->variable.hi = index->node;
            index->is_open = false;
        }
    }
}

static value find_array(elab *e, const scope *locals, const term *t)
{
    const scope *found = weft_elab_find(e, locals, t, true);
    if (!found && !e->expanding)
        found = weft_elab_find(e, e->kernel_scope, t, true);
    if (found)
        return found->value;
    const definition *declared = weft_elab_definition(e, t->name, t->loc);
    if (declared && declared->result->kind == TERM_LIST && declared->kind == DEFINITION_CONST)
        return weft_elab_const(e, declared, t->loc);
    if (declared || weft_elab_find(e, locals, t, false) ||
        (!e->expanding && weft_elab_find(e, e->kernel_scope, t, false)))
        REFUSE(e, t->loc, "'%s' is not an array", t->name);
    REFUSE(e, t->loc, "unknown array '%s'%s", t->name, e->expanding ? "; a function sees only what it is passed" : "");
}

static value elaborate_read(elab *e, const scope *locals, const term *t)
{
    value from = find_array(e, locals, t);
    const weft_node *subscripts[WEFT_MAX_RANK] = {0};
    weft_elab_subscripts(e, locals, t, from.array ? from.array->tensor : NULL, false, subscripts);
    return from.array ? read_array(e, t->loc, from.array, subscripts) : from;
}

static value *elaborate_parts(elab *e, const scope *locals, const term *t)
{
    value *parts = WEFT_NEW_ARRAY(e->arena, value, t->count);
    for (int k = 0; k < t->count; k++)
        parts[k] = weft_elab_term(e, locals, t->parts[k]);
    return parts;
}

static void expect_arguments(elab *e, const term *call, int count)
{
    if (call->count != count)
        REFUSE(e, call->loc, "'%s' takes %d argument%s, not %d", call->name, count, count == 1 ? "" : "s", call->count);
}

static value call_in_expression(elab *e, const scope *locals, const weft_declared_kernel *callee, const term *t)
{
    if (locals || e->expanding || e->in_dim)
        REFUSE(e, t->loc, "'%s' is a kernel, so it cannot be called in a reduction, a function or a dim", t->name);
    value result = weft_elab_call(e, callee, t, NULL);
    if (result.kind == VALUE_TUPLE)
        REFUSE(e, t->loc, "'%s' has %d outputs; name them, as in 'let (A, B) = %s(...)'", t->name, result.count,
               t->name);
    return result.array->tensor->rank ? result : read_array(e, t->loc, result.array, NULL);
}

static value elaborate_call(elab *e, const scope *locals, const term *t)
{
    const definition *declared = weft_elab_definition(e, t->name, t->loc);
    const weft_declared_kernel *callee = weft_elab_callee(e, locals, t);
    weft_type type;
    if (callee)
        return call_in_expression(e, locals, callee, t);
    if (declared && declared->kind != DEFINITION_CONST) {
        expect_arguments(e, t, declared->params->count);
        return weft_elab_expand(e, declared, elaborate_parts(e, locals, t), t->loc);
    }
    if (!e->expanding && weft_elab_find(e, e->kernel_scope, t, true) && t->count > 1 && *t->name <= 'Z')
        REFUSE(e, t->loc, "an array is read with square brackets: %s[...]", t->name);
    if (!strcmp(t->name, "bitcast")) {
        expect_arguments(e, t, 2);
        if (t->parts[0]->kind != TERM_NAME || !weft_elab_type(e, t->parts[0]->name, t->parts[0]->loc, &type))
            REFUSE(e, t->parts[0]->loc, "the first argument of bitcast is a type");
        return weft_elab_bitcast(e, t->loc, type, weft_elab_term(e, locals, t->parts[1]));
    }
    if (weft_elab_type(e, t->name, t->loc, &type)) {
        expect_arguments(e, t, 1);
        return weft_elab_cast_value(e, weft_elab_term(e, locals, t->parts[0]), type);
    }
    return weft_elab_builtin(e, t, elaborate_parts(e, locals, t));
}

static value dispatch(elab *e, const scope *locals, const term *t)
{
    switch (t->kind) {
    case TERM_NUMBER: return scalar_value(weft_elab_constant(e, t->loc, t->type, t->number), true);
    case TERM_NAME: return elaborate_name(e, locals, t);
    case TERM_OPERATOR: return weft_elab_builtin(e, t, elaborate_parts(e, locals, t));
    case TERM_CALL: return elaborate_call(e, locals, t);
    case TERM_READ: return elaborate_read(e, locals, t);
    case TERM_LOOP: return weft_elab_loop(e, locals, t);
    case TERM_TUPLE: return weft_elab_tuple(e, t->loc, t->count, elaborate_parts(e, locals, t));
    case TERM_RANGE: REFUSE(e, t->loc, "a range is stated where its index is declared: in a reduction, or left of '='");
    default: REFUSE(e, t->loc, "a list stands only in a table: const name = [...]");
    }
}

value weft_elab_term(elab *e, const scope *locals, const term *t)
{
    weft_elab_spend(e, t->loc, TERM_WORK);
    if (++e->depth > WEFT_MAX_DEPTH)
        REFUSE(e, t->loc, "with its functions expanded, this is nested more than %d deep", WEFT_MAX_DEPTH);
    value result = dispatch(e, locals, t);
    e->depth--;
    result.loc = t->loc;
    return result;
}
