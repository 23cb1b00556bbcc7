#include "lean/scope.h"

#include "target/target.h"

#include <string.h>

typedef struct {
    int64_t version; /* The sum of those of all that it reads. */
    const weft_term *value;
} loaded;

weft_buffer_state *weft_state_of(weft_function_scope *s, const weft_buffer *buffer)
{
    WEFT_EACH (state, s->buffers) {
        if ((*state)->buffer == buffer)
            return *state;
    }
    weft_buffer_state *state = WEFT_NEW(s->pool->arena, weft_buffer_state);
    state->buffer = buffer;
    WEFT_PUSH(s->pool->arena, s->buffers, state);
    return state;
}

static bool is_written(const weft_function_scope *s, const weft_buffer *buffer)
{
    bool written = buffer->space == WEFT_SPACE_SHARED || buffer->space == WEFT_SPACE_REGISTER;
    WEFT_EACH (arg, s->function->args)
        written |= arg->buffer == buffer && arg->written;
    return written;
}

/* Two loads of one place give one value, if nothing between them may have changed it. */
static const weft_term *value_of_load(weft_function_scope *s, const weft_expr *load)
{
    weft_buffer_state *own = weft_state_of(s, load->buffer);
    weft_exprs parts = weft_collect(s->theory->ir, &load, 1, WEFT_EXPR_LOAD);
    bool varies = weft_collect(s->theory->ir, &load, 1, WEFT_EXPR_CALL).count;
    loaded now = {0, own->stored && !own->holds && load->count == 1 ? own->stored : own->flipped};
    WEFT_EACH (part, parts) {
        now.version += weft_state_of(s, (*part)->buffer)->version;
        varies |= is_written(s, (*part)->buffer);
    }
    const loaded *before = weft_map_get(&s->loads, load);
    if (now.value || (before && before->version == now.version))
        return now.value ? now.value : before->value;
    for (int k = 0; k < load->free.count; k++)
        varies |= load->free.items[k]->role != WEFT_VAR_SCALAR;
    now.value = own->holds && load->count == 1 ? weft_term_variable(s->pool, load->buffer->name, own->holds->least,
                                                                    own->holds->most, WEFT_VARIES_BY_DATA)
                                               : weft_any_value(&s->meaning, load, varies ? WEFT_VARIES_BY_DATA : 0);
    weft_map_put(s->pool->arena, &s->loads, load, weft_copy(s->pool->arena, &now, 1, sizeof now));
    return now.value;
}

/* A broadcast of something that depends on the thread's number alone. */
static const weft_term *value_in_lane(weft_function_scope *s, const weft_expr *call)
{
    const weft_term *value = weft_integer_of(&s->meaning, call->args[1]);
    weft_terms variables = weft_claim_variables(s->pool->arena, &(weft_claim){.goal = value});
    if (variables.count != 1 || variables.items[0] != s->thread || !weft_is_int(call->args[2], 0))
        return NULL;
    weft_term_map first = {0};
    const weft_term *warp = weft_term_by(s->pool, s->thread, WEFT_TERM_DIV, WEFT_WARP_THREADS);
    weft_term_put(s->pool->arena, &first, s->thread, weft_term_by(s->pool, warp, WEFT_TERM_MUL, WEFT_WARP_THREADS));
    return value == warp ? warp : weft_term_substitute(s->pool, value, &first);
}

static const weft_term *meaning_here(void *data, const weft_expr *e)
{
    weft_function_scope *s = data;
    if (e->kind == WEFT_EXPR_LOAD)
        return value_of_load(s, e);
    if (e->kind == WEFT_EXPR_CALL && strcmp(e->callee, "weft_matrix_descriptor") == 0)
        return weft_note_descriptor(s, e);
    if (e->kind == WEFT_EXPR_CALL)
        return strcmp(e->callee, "weft_block_index") == 0    ? s->block
               : strcmp(e->callee, "weft_thread_index") == 0 ? s->thread
               : strcmp(e->callee, "__shfl_sync") == 0       ? value_in_lane(s, e)
                                                             : NULL;
    if (e->var && !weft_map_get(&s->variables, e)) /* An argument. */
        weft_map_put(s->pool->arena, &s->variables, e, weft_any_value(&s->meaning, e, 0));
    return weft_map_get(&s->variables, e);
}

void weft_enter_statement(weft_function_scope *s)
{
    s->meaning = (weft_meaning){.pool = s->pool, .rule = meaning_here, .data = s};
}

const weft_term *weft_add_counter(weft_function_scope *s, const char *name, weft_wide count)
{
    const weft_term *counter = weft_term_variable(s->pool, name, 0, WEFT_MAX(count - 1, 0), WEFT_VARIES_BY_COUNTER);
    WEFT_PUSH(s->pool->arena, s->counters, counter);
    weft_add_condition(s, weft_term_between(s->pool, counter, 0, count - 1));
    return counter;
}

void weft_add_condition(weft_function_scope *s, const weft_term *condition)
{
    weft_term_conjuncts(s->pool->arena, condition, &s->conditions);
}

/* If a variable with a range is read straight from a register, that is a claim about all that is stored there. */
static void find_invariants(weft_function_scope *s, weft_block block)
{
    WEFT_EACH (each, block) {
        const weft_stmt *statement = *each;
        const weft_expr *value = statement->kind == WEFT_STMT_LET && statement->var->lo ? statement->value : NULL;
        value = value && weft_is_op(value, WEFT_OP_CAST) ? value->args[0] : value;
        if (value && value->kind == WEFT_EXPR_LOAD && value->buffer->space == WEFT_SPACE_REGISTER)
            weft_state_of(s, value->buffer)->holds = statement->var->expr;
        find_invariants(s, statement->body);
        find_invariants(s, statement->otherwise);
    }
}

weft_function_scope *weft_enter_function(weft_theory *t, int launch)
{
    const weft_plan_launch *planned = &t->plan->launches[launch];
    weft_function_scope *s = WEFT_NEW(t->arena, weft_function_scope);
    *s = (weft_function_scope){.theory = t, .pool = t->pool, .launch = launch};
    s->function = t->plan->build->launches.items[launch].lowered.function;
    int64_t slabs = weft_slab_loop_of(t->plan, launch).count;
    s->slab = slabs ? weft_add_counter(s, "slab", slabs) : NULL;
    if (t->request->machine.dialect != WEFT_DIALECT_C) {
        s->block = weft_add_counter(s, "block", weft_expr_evaluate(planned->blocks, NULL));
        s->thread = weft_add_counter(s, "thread", planned->threads);
    }
    find_invariants(s, s->function->body);
    weft_enter_statement(s);
    return s;
}

static void note_change(weft_function_scope *s, const weft_buffer *buffer)
{
    weft_buffer_state *state = weft_state_of(s, buffer);
    state->version++;
    state->stored = state->flipped = NULL;
}

void weft_note_changes(weft_function_scope *s, const weft_stmt *statement)
{
    weft_exprs addresses = weft_collect(s->theory->ir, &statement->value, statement->value != NULL, WEFT_EXPR_ADDRESS);
    if (statement->buffer)
        note_change(s, statement->buffer);
    WEFT_EACH (address, addresses)
        note_change(s, (*address)->buffer);
    for (int k = 0; k < s->buffers.count && (statement->kind == WEFT_STMT_BARRIER || statement->kind == WEFT_STMT_CALL);
         k++) {
        const weft_buffer *buffer = s->buffers.items[k]->buffer; /* Other threads' stores may arrive. */
        if (buffer->space != WEFT_SPACE_REGISTER && is_written(s, buffer))
            note_change(s, buffer);
    }
    WEFT_EACH (inner, statement->body)
        weft_note_changes(s, *inner);
    WEFT_EACH (inner, statement->otherwise)
        weft_note_changes(s, *inner);
}

/* A flag that each turn reads, and then sets to its negation, follows from the turn's number. */
void weft_note_flips(weft_function_scope *s, const weft_stmt *loop, const weft_term *turn)
{
    for (int k = 1; k < loop->body.count; k++) {
        const weft_stmt *read = loop->body.items[k - 1], *flip = loop->body.items[k];
        if (read->kind != WEFT_STMT_LET || flip->kind != WEFT_STMT_STORE || read->value->kind != WEFT_EXPR_LOAD ||
            read->value->buffer != flip->buffer || !weft_is_op(flip->value, WEFT_OP_EQ) ||
            flip->value->args[0] != read->var->expr || !weft_is_int(flip->value->args[1], 0))
            continue;
        weft_buffer_state *state = weft_state_of(s, flip->buffer), before = *state;
        weft_note_changes(s, loop);
        if (before.stored && before.stored->least >= 0 && before.stored->most <= 1 &&
            state->version == before.version + 1)
            state->flipped = weft_term_by(s->pool, WEFT_TERM(s->pool, ADD, before.stored, turn), WEFT_TERM_MOD, 2);
        return;
    }
    weft_note_changes(s, loop);
}

/* The ranges of the names are nearly always enough, and make a shorter statement than their definitions do. */
void weft_state_here(weft_function_scope *s, const char *stem, const weft_term *goal, const weft_term *guard)
{
    weft_arena *arena = s->pool->arena;
    weft_claim whole = {.goal = goal}, brief = {.goal = weft_term_substitute(s->pool, goal, &s->unnamed)};
    WEFT_EACH (range, s->ranges)
        WEFT_PUSH(arena, whole.givens, *range);
    WEFT_EACH (condition, s->conditions)
        WEFT_PUSH(arena, whole.givens, *condition);
    if (guard)
        WEFT_PUSH(arena, whole.givens, guard);
    WEFT_EACH (given, whole.givens)
        WEFT_PUSH(arena, brief.givens, weft_term_substitute(s->pool, *given, &s->unnamed));
    if (!weft_try_claim(s->theory, stem, brief))
        weft_state_claim(s->theory, stem, whole);
}
