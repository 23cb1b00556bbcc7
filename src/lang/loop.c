/* Reductions, folds and rankings. */
#include "lang/elab.h"

typedef struct making {
    const term *written;
    weft_tree_loop *loop;
    const scope *inside;
    index_facts *indices[WEFT_MAX_INDICES];
    const definition *reducer;
    value shape; /* How the state's scalars nest. */
    value first[WEFT_MAX_TUPLE], terms[WEFT_MAX_TUPLE], next[WEFT_MAX_TUPLE];
    mixture types[WEFT_MAX_TUPLE];
} making;

/* A reversed fold counts its steps from 0, so that one over i..N is a prefix like any other. */
static const weft_node *place_of(elab *e, const making *m, int k)
{
    const term *range = m->written->parts[k];
    index_facts *index = m->indices[k];
    if (!range->is_reversed || !m->written->state)
        return index->node;
    const weft_node *lo = index->variable.lo, *hi = index->variable.hi;
    index->variable.lo = weft_elab_integer(e, range->loc, 0);
    index->variable.hi = weft_elab_pair(e, range->loc, WEFT_OP_SUB, hi, lo);
    const weft_node *last = weft_elab_pair(e, range->loc, WEFT_OP_SUB, hi, weft_elab_integer(e, range->loc, 1));
    return weft_elab_pair(e, range->loc, WEFT_OP_SUB, last, index->node);
}

static void declare_indices(elab *e, making *m)
{
    const term *t = m->written;
    if (!t->count || t->count > WEFT_MAX_INDICES)
        REFUSE(e, t->loc, "'%s' takes from 1 to %d indices", t->name, WEFT_MAX_INDICES);
    const weft_variable **variables = WEFT_NEW_ARRAY(e->arena, const weft_variable *, t->count);
    for (int k = 0; k < t->count; k++) {
        m->indices[k] = weft_elab_index(e, m->inside, t->parts[k]);
        variables[k] = &m->indices[k]->variable;
        for (int earlier = 0; earlier < k; earlier++)
            if (!strcmp(variables[earlier]->name, variables[k]->name))
                REFUSE(e, t->parts[k]->loc, "'%s' is declared twice", variables[k]->name);
        m->inside = weft_elab_declare(e, m->inside, variables[k]->name, scalar_value(place_of(e, m, k), false));
    }
    m->loop->indices = variables;
    m->loop->index_count = t->count;
}

static const weft_node *const *convert_all(elab *e, const making *m, const value *values, int *depth)
{
    const weft_node **nodes = WEFT_NEW_ARRAY(e->arena, const weft_node *, m->loop->width);
    for (int k = 0; k < m->loop->width; k++) {
        nodes[k] = weft_elab_convert(e, values[k], m->types[k].type);
        *depth = WEFT_MAX(*depth, facts_of(nodes[k])->depth);
    }
    return nodes;
}

/* Returns the depth below its results. */
static int close_loop(elab *e, making *m)
{
    weft_tree_loop *loop = m->loop;
    int depth = 0;
    for (int k = 0; k < loop->index_count; k++) {
        weft_elab_close(e, m->indices[k]);
        depth = WEFT_MAX(depth, facts_of(loop->indices[k]->lo)->depth);
        depth = WEFT_MAX(depth, facts_of(loop->indices[k]->hi)->depth);
    }
    if (loop->kind != WEFT_LOOP_FOLD)
        loop->terms = convert_all(e, m, m->terms, &depth);
    if (loop->state) {
        loop->first = convert_all(e, m, m->first, &depth);
        loop->next = convert_all(e, m, m->next, &depth);
    }
    loop->id = e->tree.loop_count++;
    return depth + loop->index_count;
}

static value finish(elab *e, making *m)
{
    const weft_tree_loop *loop = m->loop;
    int depth = close_loop(e, m);
    bool gives_index = loop->kind == WEFT_LOOP_ARGMAX || loop->kind == WEFT_LOOP_ARGMIN;
    for (int k = 0; k < loop->width; k++) {
        mixture type = gives_index ? (mixture){WEFT_I64, false, 0} : m->types[k];
        weft_node result = {
            .kind = WEFT_NODE_RESULT, .type = type.type, .loc = m->written->loc, .position = k, .loop = loop};
        m->next[k] = mixed_value(weft_elab_node(e, result, depth), type);
    }
    return weft_elab_unflatten(e, m->shape, m->next);
}

static bool mix_into_types(const elab *e, making *m, const value *values)
{
    bool changed = false;
    for (int k = 0; k < m->loop->width; k++) {
        mixture mixed = weft_elab_mix(e, m->types[k], weft_elab_mixture(values[k]));
        changed |= mixed.type != m->types[k].type || mixed.is_literal != m->types[k].is_literal ||
                   mixed.traits != m->types[k].traits;
        m->types[k] = mixed;
    }
    return changed;
}

static value make_state(elab *e, const making *m, const term *pattern, const weft_variable *const **list)
{
    const weft_variable **variables = WEFT_NEW_ARRAY(e->arena, const weft_variable *, m->loop->width);
    value *scalars = WEFT_NEW_ARRAY(e->arena, value, m->loop->width);
    for (int k = 0; k < m->loop->width; k++) {
        const term *named = pattern->count == m->loop->width ? pattern->parts[k] : pattern;
        const index_facts *made =
            weft_elab_variable(e, named->kind == TERM_NAME ? named->name : "state", named->loc, m->types[k].type);
        variables[k] = &made->variable;
        scalars[k] = mixed_value(made->node, m->types[k]);
    }
    *list = variables;
    return weft_elab_unflatten(e, m->shape, scalars);
}

static value step(elab *e, making *m)
{
    const term *t = m->written;
    if (!m->reducer) {
        value state = make_state(e, m, t->state, &m->loop->state);
        return weft_elab_term(e, weft_elab_match(e, m->inside, t->state, state), t->body);
    }
    value args[2] = {make_state(e, m, m->reducer->params->parts[0], &m->loop->state)};
    args[1] = make_state(e, m, m->reducer->params->parts[1], &m->loop->other);
    return weft_elab_expand(e, m->reducer, args, t->loc);
}

/* The state's types depend on the step, which depends on them. They only ever grow, so trying again settles them. */
static value settle_state(elab *e, making *m, value first, const value *terms)
{
    m->shape = first = terms ? weft_elab_promote(e, first, *terms) : first;
    m->loop->width = weft_elab_flatten(e, first, first, m->first);
    for (int k = 0; k < m->loop->width; k++)
        m->types[k] = weft_elab_mixture(m->first[k]);
    if (terms) {
        weft_elab_flatten(e, first, *terms, m->terms);
        mix_into_types(e, m, m->terms);
    }
    int tensor_count = e->tensors.count;
    do {
        e->tensors.count = tensor_count; /* Forgets the tables that the last try read. */
        value next = step(e, m);
        if (weft_elab_is_vague(next))
            return (value){.kind = VALUE_ANY};
        value promoted = weft_elab_promote(e, first, next);
        if (promoted.width > first.width) {
            e->tensors.count = tensor_count;
            return settle_state(e, m, promoted, terms);
        }
        weft_elab_flatten(e, first, next, m->next);
    } while (mix_into_types(e, m, m->next));
    return finish(e, m);
}

static value complex_sum(elab *e, making *m, value terms)
{
    m->loop->width = weft_elab_flatten(e, terms, terms, m->terms);
    m->types[0] = m->types[1] = weft_elab_mixture(m->terms[0]);
    int depth = close_loop(e, m);
    for (int k = 0; k < 2; k++) {
        weft_tree_loop *part = weft_copy(e->arena, m->loop, 1, sizeof *part);
        part->id = e->tree.loop_count++;
        part->width = 1;
        part->terms += k;
        part->whole = m->loop;
        part->part = k;
        weft_node result = {.kind = WEFT_NODE_RESULT, .type = m->types[k].type, .loc = m->written->loc, .loop = part};
        m->next[k] = mixed_value(weft_elab_node(e, result, depth), m->types[k]);
    }
    return weft_elab_unflatten(e, terms, m->next);
}

static weft_loop_kind built_in_kind(elab *e, const term *t)
{
    static const char *const names[] = {
        [WEFT_LOOP_SUM] = "sum", [WEFT_LOOP_PROD] = "prod",     [WEFT_LOOP_MAX] = "max",
        [WEFT_LOOP_MIN] = "min", [WEFT_LOOP_ARGMAX] = "argmax", [WEFT_LOOP_ARGMIN] = "argmin"};
    for (int kind = 0; kind < WEFT_COUNT(names); kind++) {
        if (strcmp(names[kind], t->name) != 0)
            continue;
        if (kind >= WEFT_LOOP_ARGMAX && t->count != 1)
            REFUSE(e, t->loc, "'%s' takes one index", t->name);
        return (weft_loop_kind)kind;
    }
    if (!strcmp(t->name, "largest") || !strcmp(t->name, "smallest"))
        REFUSE(e, t->loc, "'%s' needs a rank too, as in %s[j](X[j], 0)", t->name, t->name);
    REFUSE(e, t->loc,
           "unknown reduction '%s'; there are sum, prod, max, min, argmax, argmin, largest, smallest and declared "
           "reducers",
           t->name);
}

static value elaborate_ranking(elab *e, making *m, const scope *locals)
{
    const term *t = m->written;
    if (t->count != 1)
        REFUSE(e, t->loc, "'%s' takes one index", t->name);
    m->loop->name = t->name;
    m->loop->kind = strcmp(t->name, "largest") == 0 ? WEFT_LOOP_LARGEST : WEFT_LOOP_SMALLEST;
    m->loop->width = 1;
    m->terms[0] = weft_elab_scalar(e, weft_elab_term(e, m->inside, t->body));
    m->types[0] = weft_elab_mixture(m->terms[0]);
    const weft_node *rank = weft_elab_whole(e, weft_elab_term(e, locals, t->rank), "a rank");
    int depth = WEFT_MAX(close_loop(e, m), facts_of(rank)->depth);
    const weft_variable *index = m->loop->indices[0];
    if (facts_of(index->lo)->is_fixed && facts_of(index->hi)->is_fixed)
        weft_elab_require(e, t->loc, WEFT_OP_LE, weft_elab_pair(e, t->loc, WEFT_OP_SUB, index->hi, index->lo),
                          weft_elab_integer(e, t->loc, INT32_MAX), "there are more values than can be ranked");
    m->types[1] = (mixture){WEFT_I64, false, 0};
    for (int k = 0; k < 2; k++) {
        weft_node result = {WEFT_NODE_RESULT, m->types[k].type, .loc = t->loc,  .arg_count = 1,
                            .args = &rank,    .position = k,    .loop = m->loop};
        m->next[k] = mixed_value(weft_elab_node(e, result, depth), m->types[k]);
    }
    e->tree.ranking = e->tree.ranking ? e->tree.ranking : m->next[0].node;
    return weft_elab_tuple(e, t->loc, 2, weft_copy(e->arena, m->next, 2, sizeof(value)));
}

static making *open_loop(elab *e, const scope *locals, const term *t)
{
    weft_elab_spend(e, t->loc, (int)sizeof(making) / 4);
    making *m = WEFT_NEW(e->arena, making);
    m->written = t;
    m->inside = locals;
    m->loop = WEFT_NEW(e->arena, weft_tree_loop);
    declare_indices(e, m);
    return m;
}

static value reduce_scalars(elab *e, making *m, value terms)
{
    m->loop->width = 1;
    m->terms[0] = weft_elab_scalar(e, terms);
    m->types[0] = weft_elab_mixture(m->terms[0]);
    if (m->loop->kind == WEFT_LOOP_SUM || m->loop->kind == WEFT_LOOP_PROD)
        m->types[0] = weft_elab_total(e, m->types[0]);
    return finish(e, m);
}

/* Each scalar gets a sum of its own, over indices of its own. The compiler joins loops over one range. */
static value sum_tuples(elab *e, making *m, const scope *locals, value terms)
{
    const term *t = m->written;
    value *sums = WEFT_NEW_ARRAY(e->arena, value, terms.width), *scalars = WEFT_NEW_ARRAY(e->arena, value, terms.width);
    for (int k = 0; k < terms.width; k++) {
        m = k ? open_loop(e, locals, t) : m;
        m->loop->name = t->name;
        weft_elab_flatten(e, terms, k ? weft_elab_term(e, m->inside, t->body) : terms, scalars);
        sums[k] = reduce_scalars(e, m, scalars[k]);
    }
    return weft_elab_unflatten(e, terms, sums);
}

value weft_elab_loop(elab *e, const scope *locals, const term *t)
{
    making *m = open_loop(e, locals, t);
    if (t->rank)
        return elaborate_ranking(e, m, locals);
    if (t->state) {
        m->loop->kind = WEFT_LOOP_FOLD;
        value first = weft_elab_term(e, locals, t->first), any = {.kind = VALUE_ANY};
        if (!weft_elab_is_vague(first))
            return settle_state(e, m, first, NULL);
        weft_elab_term(e, weft_elab_match(e, m->inside, t->state, any), t->body);
        return any;
    }
    const definition *declared = weft_elab_definition(e, t->name, t->loc);
    m->reducer = declared && declared->kind == DEFINITION_REDUCER ? declared : NULL;
    m->loop->name = t->name;
    m->loop->kind = m->reducer ? WEFT_LOOP_REDUCER : built_in_kind(e, t);
    value terms = weft_elab_term(e, m->inside, t->body);
    if (terms.is_complex && m->loop->kind == WEFT_LOOP_SUM)
        return complex_sum(e, m, terms);
    if (terms.is_complex && m->loop->kind == WEFT_LOOP_PROD) {
        m->reducer = weft_elab_complex_definition(e, "prod");
        m->loop->kind = WEFT_LOOP_REDUCER;
    }
    if ((m->reducer || m->loop->kind == WEFT_LOOP_SUM) && weft_elab_is_vague(terms))
        return (value){.kind = VALUE_ANY};
    if (m->reducer)
        return settle_state(e, m, weft_elab_apart(e, m->reducer, m->reducer->identity, t->loc), &terms);
    if (m->loop->kind == WEFT_LOOP_SUM && terms.kind == VALUE_TUPLE)
        return sum_tuples(e, m, locals, terms);
    return reduce_scalars(e, m, terms);
}
