/* Walks a function: each access lies in its array, and each variable in the range that the lowering gave it. */
#include "ir/range.h"
#include "lean/scope.h"
#include "print/printer.h"

#define TERM(...) WEFT_TERM(s->pool, __VA_ARGS__)

static const weft_term *integer(weft_function_scope *s, const weft_expr *e)
{
    return weft_integer_of(&s->meaning, e);
}

void weft_state_access(weft_function_scope *s, weft_access access)
{
    const weft_term *offset = integer(s, access.offset), *zero = weft_term_number(s->pool, 0);
    const weft_term *size = weft_term_number(s->pool, weft_element_count(s->theory, access.buffer));
    const weft_term *goal = TERM(WITHIN, offset, zero, size);
    if (access.count > 1) {
        offset = offset->size > 1 ? weft_term_let(s->pool, "first", offset) : offset;
        goal = TERM(LE, weft_term_by(s->pool, offset, WEFT_TERM_ADD, access.count), size);
        if (access.is_aligned)
            goal = TERM(AND, goal, TERM(EQ, TERM(MOD, offset, weft_term_number(s->pool, access.count)), zero));
        goal = TERM(AND, TERM(LE, zero, offset), goal);
    }
    weft_state_here(s, weft_format(s->pool->arena, "%s_%s", access.verb, access.buffer->name), goal,
                    access.guard ? weft_proposition_of(&s->meaning, access.guard) : NULL);
}

void weft_note_site(weft_function_scope *s, const weft_buffer *buffer, const weft_term *offset)
{
    if (buffer->space != WEFT_SPACE_GLOBAL || buffer->place.param < 0)
        return;
    weft_store_site site = {s->launch, buffer, s->counters, s->conditions, s->ranges, offset, s->owner};
    for (weft_terms **list = (weft_terms *[]){&site.counters, &site.conditions, &site.ranges, NULL}; *list; list++) {
        (*list)->items = weft_copy(s->pool->arena, (*list)->items, (size_t)(*list)->count, sizeof(weft_term *));
        (*list)->capacity = (*list)->count;
    }
    WEFT_PUSH(s->pool->arena, s->theory->sites, site);
}

/* Only a load's own condition guards it: either side of a SELECT may be evaluated. */
static void state_reads(weft_function_scope *s, const weft_stmt *statement)
{
    weft_exprs roots = weft_expressions_of(s->pool->arena, statement);
    weft_exprs loads = weft_collect(s->theory->ir, roots.items, roots.count, WEFT_EXPR_LOAD);
    weft_exprs calls = weft_collect(s->theory->ir, roots.items, roots.count, WEFT_EXPR_CALL);
    WEFT_EACH (each, loads) {
        const weft_expr *load = *each;
        int count = statement->kind == WEFT_STMT_COPY && load == statement->value ? statement->count : 1;
        weft_state_access(
            s, (weft_access){"load", load->buffer, load->args[0], load->count > 1 ? load->args[1] : NULL, count, true});
    }
    WEFT_EACH (call, calls)
        weft_state_call(s, *call);
}

static void state_store(weft_function_scope *s, const weft_stmt *store)
{
    int count = store->kind == WEFT_STMT_COPY ? store->count : 1;
    weft_buffer_state *state = weft_state_of(s, store->buffer);
    weft_state_access(s, (weft_access){store->kind == WEFT_STMT_ADD ? "add" : "store", store->buffer, store->offset,
                                       NULL, count, true});
    bool is_followed =
        store->kind == WEFT_STMT_STORE && weft_is_integer(store->value) && (state->holds || store->buffer->count == 1);
    const weft_term *value = is_followed ? integer(s, store->value) : NULL, *offset = integer(s, store->offset);
    if (state->holds) {
        const weft_term *goal =
            value ? weft_term_between(s->pool, value, state->holds->least, state->holds->most) : TERM(FALSE, NULL);
        weft_state_here(s, weft_format(s->pool->arena, "range_%s", store->buffer->name), goal, NULL);
    }
    if (count > 1)
        offset = TERM(ADD, offset, weft_add_counter(s, "element", count));
    if (store->kind != WEFT_STMT_ADD)
        weft_note_site(s, store->buffer, offset);
    weft_note_changes(s, store);
    state->stored = store->buffer->space == WEFT_SPACE_REGISTER && store->buffer->count == 1 ? value : NULL;
}

/* That t is in the variable's range, both as its bounds are written and as the compiler has worked them out. */
static const weft_term *in_range_of(weft_function_scope *s, const weft_var *var, const weft_term *t)
{
    const weft_term *written = TERM(WITHIN, t, integer(s, var->lo), integer(s, var->hi));
    const weft_term *worked_out = weft_term_between(s->pool, t, var->expr->least, var->expr->most);
    if (var->expr->most - (weft_wide)var->lo->most != WEFT_SIZE_LIMIT)
        return written == worked_out ? written : TERM(AND, written, worked_out);
    weft_leave_out(s->theory, "whether the loop over %s, whose length is data, takes at most 2^48 steps", var->name);
    return written;
}

static void define(weft_function_scope *s, const weft_var *var, const weft_term *value, const weft_term *where)
{
    weft_arena *arena = s->pool->arena;
    const weft_expr *e = var->expr;
    if (!var->lo) {
        weft_map_put(arena, &s->variables, e, value->count ? weft_term_let(s->pool, var->name, value) : value);
        return;
    }
    weft_state_here(s, weft_format(arena, "range_%s", var->name), in_range_of(s, var, value), where);
    if (value->count) {
        value = weft_term_let_within(s->pool, var->name, value, e->least, e->most);
        weft_term_put(arena, &s->unnamed, value,
                      weft_term_variable(s->pool, var->name, e->least, e->most, value->varies));
    }
    weft_map_put(arena, &s->variables, e, value);
    const weft_term *range = in_range_of(s, var, value);
    weft_term_conjuncts(arena, where ? TERM(OR, TERM(NOT, where), range) : range, &s->ranges);
}

static bool uses(weft_arena *arena, weft_block block, const weft_var *var)
{
    WEFT_EACH (each, block) {
        weft_exprs parts = weft_expressions_of(arena, *each);
        WEFT_EACH (part, parts) {
            if (weft_uses(*part, var))
                return true;
        }
        if (uses(arena, (*each)->body, var) || uses(arena, (*each)->otherwise, var))
            return true;
    }
    return false;
}

/* A variable that is used only where the block's last branch is not taken needs its range only there. That is so where
 * threads part ways by their numbers, or by their warps'. */
static const weft_term *where_used(weft_function_scope *s, weft_block block, int at)
{
    const weft_stmt *last = block.items[block.count - 1];
    const weft_var *var = block.items[at]->var;
    if (last->kind != WEFT_STMT_IF || last->value->has_memory || last->value->free.count != 1 ||
        !last->otherwise.count || last->value->free.items[0]->role != WEFT_VAR_THREAD ||
        !weft_map_get(&s->variables, last->value->free.items[0]->expr) ||
        uses(s->pool->arena, (weft_block){block.items + at + 1, block.count - at - 2, 0}, var) ||
        uses(s->pool->arena, last->body, var))
        return NULL;
    return TERM(NOT, weft_proposition_of(&s->meaning, last->value));
}

static void walk(weft_function_scope *s, weft_block block);

/* Returns the number of the turn. */
static const weft_term *enter_loop(weft_function_scope *s, const weft_stmt *loop)
{
    weft_arena *arena = s->pool->arena;
    const weft_var *var = loop->var;
    const weft_expr *step = loop->step ? loop->step : weft_int(s->theory->ir, 1);
    const weft_term *first = integer(s, loop->value), *limit = integer(s, loop->limit), *stride = integer(s, step),
                    *turn, *counter;
    if (loop->step) {
        turn = weft_add_counter(s, "turn", (limit->most - first->least - 1) / WEFT_MAX(stride->least, 1) + 1);
        counter = TERM(ADD, first, TERM(MUL, turn, stride));
        define(s, var, counter, TERM(LT, counter, limit));
        s->ranges.count--;
        counter = weft_map_get(&s->variables, var->expr);
        weft_add_condition(s, TERM(LT, counter, limit));
    } else {
        counter = weft_term_variable(s->pool, var->name, -WEFT_UNBOUNDED, WEFT_UNBOUNDED, WEFT_VARIES_BY_COUNTER);
        const weft_term *taken = TERM(WITHIN, counter, first, limit), *range = in_range_of(s, var, counter);
        if (range != taken)
            weft_state_here(s, weft_format(arena, "range_%s", var->name), range, taken);
        counter = weft_term_variable(s->pool, var->name, var->expr->least, var->expr->most, WEFT_VARIES_BY_COUNTER);
        weft_map_put(arena, &s->variables, var->expr, counter);
        WEFT_PUSH(arena, s->counters, counter);
        weft_add_condition(s, TERM(WITHIN, counter, first, limit));
        turn = TERM(SUB, counter, first);
    }
    weft_span held =
        weft_span_of_type(weft_counter_type(&(weft_printer){.machine = &s->theory->request->machine}, loop, step));
    if (loop->step || limit->kind != WEFT_TERM_NUMBER || limit->value > held.most)
        weft_state_here(s, weft_format(arena, "counter_%s", var->name),
                        weft_term_between(s->pool, TERM(ADD, counter, stride), held.least, held.most), NULL);
    s->owner = loop->loop_kind == WEFT_FOR_PARALLEL ? counter : s->owner;
    return turn;
}

/* Forgets what was learnt since `outer`. */
static void leave(weft_function_scope *s, const weft_function_scope *outer)
{
    s->counters.count = outer->counters.count;
    s->conditions.count = outer->conditions.count;
    s->ranges.count = outer->ranges.count;
    s->owner = outer->owner;
}

static void walk_branches(weft_function_scope *s, const weft_stmt *branch)
{
    const weft_function_scope outer = *s;
    const weft_term *condition = weft_proposition_of(&s->meaning, branch->value);
    weft_add_condition(s, condition);
    walk(s, branch->body);
    leave(s, &outer);
    weft_add_condition(s, TERM(NOT, condition));
    WEFT_EACH (each, branch->body)
        weft_note_changes(s, *each);
    walk(s, branch->otherwise);
}

static void walk(weft_function_scope *s, weft_block block)
{
    for (int at = 0; at < block.count; at++) {
        const weft_stmt *statement = block.items[at];
        const weft_function_scope outer = *s;
        weft_enter_statement(s);
        state_reads(s, statement);
        switch (statement->kind) {
        case WEFT_STMT_LET:
            if (weft_is_integer(statement->value))
                define(s, statement->var, integer(s, statement->value), where_used(s, block, at));
            weft_note_changes(s, statement);
            continue;
        case WEFT_STMT_STORE:
        case WEFT_STMT_ADD:
        case WEFT_STMT_COPY:
            state_store(s, statement);
            leave(s, &outer);
            continue;
        case WEFT_STMT_FOR:
            weft_note_flips(s, statement, enter_loop(s, statement));
            walk(s, statement->body);
            break;
        case WEFT_STMT_IF: walk_branches(s, statement); break;
        case WEFT_STMT_DECLARE:
        case WEFT_STMT_CALL:
        case WEFT_STMT_BARRIER:
        case WEFT_STMT_COMMENT: break;
        }
        leave(s, &outer);
        weft_note_changes(s, statement);
    }
}

void weft_state_accesses(weft_theory *t, int launch)
{
    weft_function_scope *s = weft_enter_function(t, launch);
    weft_state_shared_memory(t, s->function);
    WEFT_EACH (arg, s->function->args) {
        if (arg->plan.kind == WEFT_ARG_SLAB && s->slab)
            define(s, arg->var, s->slab, NULL);
    }
    walk(s, s->function->body);
}
