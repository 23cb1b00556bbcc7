/* A kernel's statements: lets, definitions, partial writes and scatters. */
#include "lang/elab.h"

typedef struct making {
    const line *written;
    int target_count, write_count;
    const term *targets[WEFT_MAX_TUPLE];
    value sources[WEFT_MAX_TUPLE];
    array *arrays[WEFT_MAX_TUPLE]; /* One for each write. */
    weft_write *writes;
} making;

static void list_targets(elab *e, making *m, const term *t)
{
    if (t->kind == TERM_TUPLE) {
        for (int k = 0; k < t->count; k++)
            list_targets(e, m, t->parts[k]);
        return;
    }
    if (t->kind != TERM_NAME && t->kind != TERM_READ)
        REFUSE(e, t->loc, "only a name, an array's element or a tuple of them can be written");
    if (m->target_count == WEFT_MAX_TUPLE)
        REFUSE(e, t->loc, "a tuple holds at most %d numbers", WEFT_MAX_TUPLE);
    m->targets[m->target_count++] = t;
}

static value *take_apart(elab *e, const term *t, value v, value *sources)
{
    if (t->kind != TERM_TUPLE) {
        *sources = v;
        return sources + 1;
    }
    weft_elab_check_parts(e, t, v);
    for (int k = 0; k < t->count; k++)
        sources = take_apart(e, t->parts[k], v.parts[k], sources);
    return sources;
}

static void elaborate_source(elab *e, making *m)
{
    value source = weft_elab_term(e, NULL, m->written->source);
    take_apart(e, m->written->target, source, m->sources);
    WEFT_EACH (index, e->indices)
        weft_elab_close(e, *index);
    m->writes = m->writes ? m->writes : WEFT_NEW_ARRAY(e->arena, weft_write, 2 * WEFT_MAX(source.width, 1));
}

/* Whether the subscripts are the statement's indices, each once. */
static bool names_every_index(const elab *e, const weft_node *const *subscripts, int rank)
{
    int named = 0;
    WEFT_EACH (index, e->indices) {
        int uses = 0;
        for (int axis = 0; axis < rank; axis++)
            uses += subscripts[axis] == (*index)->node;
        named += uses == 1;
    }
    return named == rank && rank == e->indices.count;
}

static void shape_let(elab *e, const term *target, weft_tensor *tensor, const weft_node **subscripts)
{
    tensor->rank = target->count;
    for (int axis = 0; axis < target->count; axis++) {
        const index_facts *index = weft_elab_find_index(e, target->parts[axis]->name);
        weft_loc loc = index->loc;
        const weft_node *lo = weft_elab_dim(e, loc, index->variable.lo, "the range of a let"), *dim = index->extent;
        if (!dim) {
            dim = weft_elab_dim(e, loc, index->variable.hi, "the range of a let");
            dim = is_integer_constant(lo, 0) ? dim : weft_elab_pair(e, loc, WEFT_OP_SUB, dim, lo);
            if (dim->kind != WEFT_NODE_SIZE)
                dim = weft_elab_pair(e, loc, WEFT_OP_MAX, dim, weft_elab_integer(e, loc, 0));
        }
        tensor->origins[axis] = lo;
        tensor->dims[axis] = weft_elab_dim(e, loc, dim, "the range of a let");
        subscripts[axis] = index->node;
    }
    if (!names_every_index(e, subscripts, tensor->rank))
        REFUSE(e, target->loc, "'%s' must take each of the statement's indices once", target->name);
}

/* A pad does not see the statement's indices. */
static void add_boundary(elab *e, array *let, const boundary_syntax *written)
{
    context outer = weft_elab_set_aside(e);
    weft_elab_boundary(e, let, written);
    weft_elab_resume(e, &outer);
}

static value start_var(elab *e, array *var, value source)
{
    mixture type = weft_elab_mixture(source);
    var->var_number = ++e->var_count;
    WEFT_EACH (known, e->var_types)
        type = known->number == var->var_number ? known->type : type;
    return mixed_value(weft_elab_convert(e, source, type.type), type);
}

static array *define_let(elab *e, making *m, const term *target, value source, array *whole, int part)
{
    array *made = WEFT_NEW(e->arena, array);
    source = m->written->is_var && !whole ? weft_elab_first_of_var(e, source) : source;
    *made = (array){.name = target->name,
                    .is_defined = true,
                    .count = source.count,
                    .is_complex = source.is_complex,
                    .whole = whole,
                    .part = part};
    if (source.kind == VALUE_TUPLE) {
        made->parts = WEFT_NEW_ARRAY(e->arena, array *, source.count);
        for (int k = 0; k < source.count; k++)
            made->parts[k] = define_let(e, m, target, source.parts[k], made->is_complex ? made : NULL, k);
        made->tensor = made->parts[0]->tensor;
        return made;
    }
    source = weft_elab_scalar(e, source);
    if (m->written->is_var)
        source = start_var(e, made, source);
    made->is_literal = source.is_literal;
    made->traits = weft_elab_mixture(source).traits;
    made->stored = source.stored;
    made->tensor = WEFT_NEW(e->arena, weft_tensor);
    *made->tensor = (weft_tensor){.name = target->name, .loc = target->loc, .kind = WEFT_TENSOR_LET};
    made->tensor->type = source.node->type;
    if (whole && part)
        made->tensor->name = weft_format(e->arena, "%s_imag", target->name);
    made->tensor->is_inline = m->written->is_inline;

    if (m->write_count == WEFT_MAX_TUPLE)
        REFUSE(e, target->loc, "a tuple holds at most %d numbers", WEFT_MAX_TUPLE);
    m->arrays[m->write_count] = made;
    made->defined = &m->writes[m->write_count++];
    *made->defined = (weft_write){.kind = WEFT_WRITE_DEFINE, .loc = target->loc, .tensor = made->tensor};
    made->defined->value = weft_elab_convert(e, source, made->tensor->type);
    shape_let(e, target, made->tensor, made->defined->subscripts);
    if (m->written->boundary)
        add_boundary(e, made, m->written->boundary);
    weft_elab_add_tensor(e, made->tensor);
    return made;
}

static void elaborate_let(elab *e, making *m)
{
    for (int k = 0; k < m->target_count; k++) {
        if (m->targets[k]->count > WEFT_MAX_RANK)
            REFUSE(e, m->targets[k]->loc, "there may be at most %d axes", WEFT_MAX_RANK);
        for (int axis = 0; axis < m->targets[k]->count; axis++) {
            const term *index = m->targets[k]->parts[axis];
            if (index->kind != TERM_NAME && index->kind != TERM_RANGE)
                REFUSE(e, index->loc, "the subscripts of a let are index names");
            const scope *outer = weft_elab_find(e, e->kernel_scope, index, false);
            if (outer && outer->value.node && outer->value.node->variable)
                REFUSE(e, index->loc, "'%s' is the index of a loop, so it cannot be a subscript of a let", index->name);
            weft_elab_statement_index(e, index);
        }
    }
    elaborate_source(e, m);
    for (int k = 0; k < m->target_count; k++) {
        const term *target = m->targets[k];
        if (strcmp(target->name, "_") != 0 && (weft_elab_find(e, e->kernel_scope, target, false) ||
                                               (!target->count && weft_elab_symbol(e, target->name)->is_size)))
            REFUSE(e, target->loc, "'%s' is declared twice", target->name);
        value named = m->sources[k];
        bool is_fixed = named.kind == VALUE_SCALAR && named.is_literal && facts_of(named.node)->is_fixed;
        if (e->indices.count || !is_fixed || m->written->is_var)
            named = (value){.kind = VALUE_ARRAY, .array = define_let(e, m, target, named, NULL, 0)};
        e->kernel_scope = weft_elab_declare(e, e->kernel_scope, target->name, named);
    }
}

array *weft_elab_writable(elab *e, const term *target)
{
    const scope *found = weft_elab_find(e, e->kernel_scope, target, false);
    if (!found)
        REFUSE(e, target->loc, "'%s' is not an output; a temporary is defined with 'let'", target->name);
    array *written = found->value.array;
    if (!written && found->value.is_literal)
        REFUSE(e, target->loc, "'%s' names a literal; to change it later, declare it with 'var'", target->name);
    if (!written && found->value.node->variable)
        REFUSE(e, target->loc, "'%s' is the index of a loop, so it cannot be written", target->name);
    if (!written || written->is_input_only)
        REFUSE(e, target->loc, "'%s' is an input; to update it in place, list it among the outputs too", target->name);
    if ((written->count && !written->is_complex) || written->tensor->is_inline)
        REFUSE(e, target->loc, "'%s' is %s, so it cannot be written again", target->name,
               written->tensor->is_inline ? "an inline let" : "a let of tuples");
    return written;
}

static void classify_write(elab *e, making *m, int k, bool states_ranges)
{
    weft_write *write = &m->writes[k];
    const array *written = m->arrays[k];
    bool is_whole = !m->written->adds && names_every_index(e, write->subscripts, weft_declared_rank(write->tensor));
    if (!written->is_defined && !is_whole)
        REFUSE(e, write->loc,
               m->written->adds
                   ? "'%s' is added to before it is defined; first set it to 0"
                   : "'%s' is not defined yet, so its subscripts must be the statement's indices, each once",
               written->name);
    write->kind = m->written->adds ? WEFT_WRITE_ADD : WEFT_WRITE_PART;
    if (is_whole && !(written->is_defined && states_ranges)) {
        write->kind = WEFT_WRITE_DEFINE;
        for (int axis = 0; axis < weft_declared_rank(write->tensor); axis++)
            weft_elab_span(e, (index_facts *)write->subscripts[axis]->variable,
                           (index_use){write->tensor, axis, false, m->targets[k]->parts[axis]->loc});
    }
    for (int earlier = 0; earlier < k; earlier++)
        if (m->arrays[earlier] == written &&
            (write->kind == WEFT_WRITE_DEFINE || m->writes[earlier].kind == WEFT_WRITE_DEFINE))
            REFUSE(e, write->loc, "this statement writes all of '%s', so it cannot write it twice", written->name);
}

/* `let h[b in 0..N] = 0` has no type of its own: it takes that of the first value that is written to it later. */
static void settle_literal_let(elab *e, array *let, value source, weft_loc loc)
{
    mixture mixed = weft_elab_mix(e, (mixture){let->tensor->type, true, let->traits}, weft_elab_mixture(source));
    if (mixed.type != let->tensor->type && let->is_read && !let->var_number)
        REFUSE(e, loc, "'%s' holds literals and has been read; give its first value a type, as in %s(0)", let->name,
               weft_types[mixed.type].name);
    let->defined->value = weft_elab_convert(e, scalar_value(let->defined->value, true), mixed.type);
    for (int axis = 0; axis < let->tensor->rank; axis++)
        if (let->tensor->pads[axis])
            let->tensor->pads[axis] = weft_elab_cast(e, let->tensor->pads[axis], mixed.type);
    let->tensor->type = mixed.type;
    let->is_literal = mixed.is_literal;
    let->traits = mixed.traits;
}

static void note_traits(array *let, value source, bool adds)
{
    let->traits |= source.traits & traits_of_data(let->tensor->type);
    if (adds || !(source.traits & TRAIT_BOOL))
        let->traits &= ~TRAIT_BOOL;
}

static void note_write(elab *e, const making *m, int k)
{
    array *written = m->arrays[k];
    mixture before = {written->tensor->type, written->is_literal, written->traits};
    if (written->is_literal)
        settle_literal_let(e, written, m->sources[k], m->writes[k].loc);
    if (written->defined)
        note_traits(written, m->sources[k], m->written->adds);
    written->stored = written->tensor->type;
    written->is_defined = true;
    mixture after = {written->tensor->type, written->is_literal, written->traits};
    if (written->var_number && written->is_read &&
        (after.type != before.type || after.is_literal != before.is_literal || after.traits != before.traits)) {
        WEFT_PUSH(e->arena, e->var_types, (var_type){written->var_number, after, false});
        REFUSE(e, m->writes[k].loc, "too many vars change their types; give '%s' its type at the start, as in %s(0)",
               written->name, weft_types[after.type].name);
    }
}

static void elaborate_assignment(elab *e, making *m)
{
    m->write_count = m->target_count;
    m->writes = WEFT_NEW_ARRAY(e->arena, weft_write, 2 * m->write_count); /* Each may be complex. */
    e->in_target = true;
    for (int k = 0; k < m->write_count; k++) {
        m->arrays[k] = weft_elab_writable(e, m->targets[k]);
        m->writes[k] = (weft_write){.loc = m->targets[k]->loc, .tensor = e->tensors.items[m->arrays[k]->tensor->id]};
        weft_elab_subscripts(e, NULL, m->targets[k], m->writes[k].tensor, true, m->writes[k].subscripts);
    }
    e->in_target = false;
    bool states_ranges = false;
    WEFT_EACH (index, e->indices)
        states_ranges |= !(*index)->is_open;
    for (int k = 0; k < m->write_count; k++)
        classify_write(e, m, k, states_ranges);

    elaborate_source(e, m);
    m->write_count = weft_elab_split_writes(e, m->write_count, m->writes, m->arrays, m->sources);
    for (int k = 0; k < m->write_count; k++)
        note_write(e, m, k);
    for (int k = 0; k < m->write_count; k++) {
        weft_type type = m->writes[k].tensor->type;
        m->writes[k].value = weft_elab_convert(e, m->sources[k], m->written->adds ? weft_types[type].wide : type);
        if (m->written->subtracts)
            m->writes[k].value =
                weft_elab_op(e, m->writes[k].loc, WEFT_OP_NEG, weft_types[type].wide, &m->writes[k].value);
    }
}

static void note_depth(elab *e, array *written, const weft_write *write)
{
    int depth = WEFT_MAX(written->depth, facts_of(write->value)->depth);
    for (int axis = 0; axis < write->tensor->rank; axis++)
        depth = WEFT_MAX(depth, facts_of(write->subscripts[axis])->depth);
    WEFT_EACH (index, e->indices) {
        depth = WEFT_MAX(depth, facts_of((*index)->variable.lo)->depth);
        depth = WEFT_MAX(depth, facts_of((*index)->variable.hi)->depth);
    }
    written->depth = depth + (write->kind != WEFT_WRITE_DEFINE);
    if (written->whole)
        weft_elab_follow_parts(e, written->whole);
}

void weft_elab_statement(elab *e, const line *written)
{
    making m = {.written = written};
    e->indices.count = 0;
    list_targets(e, &m, written->target);
    WEFT_EACH (range, written->ranges)
        weft_elab_statement_index(e, *range);
    if (written->is_let)
        elaborate_let(e, &m);
    else
        elaborate_assignment(e, &m);

    for (int k = 0; k < m.write_count; k++)
        note_depth(e, m.arrays[k], &m.writes[k]);
    const weft_variable **indices = WEFT_NEW_ARRAY(e->arena, const weft_variable *, e->indices.count);
    for (int k = 0; k < e->indices.count; k++)
        indices[k] = &e->indices.items[k]->variable;
    if (m.write_count)
        WEFT_PUSH(e->arena, e->statements,
                  (weft_statement){written->loc, e->indices.count, m.write_count, indices, m.writes, written->is_let,
                                   e->block});
}
