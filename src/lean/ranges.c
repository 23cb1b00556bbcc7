/* Each integer operation of a function gives a value in the range that the compiler worked out for it, and in the type
 * in which the printer computes it. A theorem covers a few operations, given the ranges of their operands. */
#include "lean/theory.h"
#include "print/printer.h"

#define TERM(...) WEFT_TERM(r->theory->pool, __VA_ARGS__)

enum { MOST_SYMBOLS = 40, MOST_REPEATED_SYMBOLS = 5 };

typedef struct {
    weft_theory *theory;
    weft_printer printer;
    int lanes;
    weft_expr_map done[2], operands; /* The first for scalars, and the second for vectors. */
    weft_terms goals;                /* Of the theorem at hand. */
    weft_exprs later;
} ranger;

static bool is_narrower(weft_span span, weft_type type)
{
    return span.least != weft_span_of_type(type).least || span.most != weft_span_of_type(type).most;
}

static weft_span overlap(weft_span a, weft_span b)
{
    return (weft_span){WEFT_MAX(a.least, b.least), WEFT_MIN(a.most, b.most)};
}

static bool is_arithmetic(const weft_expr *e)
{
    return weft_is_followed(e) && !weft_is_truth_operation(e);
}

/* Whether anything counts on its not wrapping. */
static bool is_exact(const ranger *r, const weft_expr *e)
{
    weft_type type = weft_working_type(&r->printer, e, r->lanes);
    bool overflows = weft_is_ring_operation(e) || e->op == WEFT_OP_SHL;
    return e->exact || is_narrower(weft_claimed_span(e), e->type) ||
           weft_held_as(&r->printer, e, r->lanes) != e->type ||
           (overflows && weft_types[type].is_signed && weft_operator_serves(e, type));
}

static void require(ranger *r, const weft_term *t, weft_span span)
{
    if (t->kind != WEFT_TERM_NUMBER || t->value < span.least || t->value > span.most)
        weft_term_conjuncts(r->theory->arena, weft_term_between(r->theory->pool, t, span.least, span.most), &r->goals);
}

/* The printer may convert the operands to 32 bits, and C's operators are Weft's only for some of them. */
static void require_of_operands(ranger *r, const weft_expr *e, const weft_term *const *operands)
{
    weft_type type = weft_working_type(&r->printer, e, r->lanes);
    bool is_shift = e->op == WEFT_OP_SHL || e->op == WEFT_OP_SHR,
         divides = e->op == WEFT_OP_DIV || e->op == WEFT_OP_MOD;
    for (int k = e->op == WEFT_OP_SELECT; k < e->count && e->op > WEFT_OP_BITCAST; k++) {
        weft_span needed = weft_span_of_type(type), known = weft_claimed_span(e->args[k]);
        if ((is_shift || divides) && weft_operator_serves(e, type) && (k || e->op != WEFT_OP_SHR))
            needed = (weft_span){divides && k, is_shift && k ? 8 * weft_types[type].bytes - 1 : needed.most};
        if (known.least < needed.least || known.most > needed.most)
            require(r, operands[k], needed);
    }
}

static const weft_term *any_operand(ranger *r, const weft_expr *e)
{
    weft_span span = weft_claimed_span(e);
    const weft_term *t =
        weft_is_const(e) ? weft_term_number(r->theory->pool, span.least) : weft_map_get(&r->operands, e);
    if (t)
        return t;
    const weft_expr *named = weft_is_op(e, WEFT_OP_CAST) ? e->args[0] : e;
    const char *name = named->var ? named->var->name : named->buffer ? named->buffer->name : "part";
    t = weft_term_variable(r->theory->pool, name, span.least, span.most,
                           e->var ? WEFT_VARIES_BY_COUNTER : WEFT_VARIES_BY_DATA);
    weft_map_put(r->theory->arena, &r->operands, e, t);
    WEFT_PUSH(r->theory->arena, r->later, e);
    return t;
}

static bool keeps_linear(const weft_expr *e)
{
    if (e->op == WEFT_OP_MUL || e->op == WEFT_OP_DIV || e->op == WEFT_OP_MOD)
        return weft_is_const(e->args[1]) && (e->op == WEFT_OP_MUL || e->args[1]->value.i > 0);
    return e->op == WEFT_OP_CAST || weft_is_ring_operation(e);
}

static const weft_term *state_operation(ranger *r, const weft_expr *e, int room);

static const weft_term *operand(ranger *r, const weft_expr *e, int room)
{
    const weft_term *known = weft_map_get(&r->done[r->lanes > 1], e);
    if (known && known->size <= MOST_REPEATED_SYMBOLS && known->varies == WEFT_VARIES_BY_COUNTER && room > 0)
        return known;
    bool goes_on = !known && room > 2 && is_arithmetic(e) && keeps_linear(e) && is_exact(r, e);
    return goes_on ? state_operation(r, e, room) : any_operand(r, e);
}

static const weft_term *state_operation(ranger *r, const weft_expr *e, int room)
{
    const weft_term *operands[3] = {0};
    room = keeps_linear(e) && is_exact(r, e) ? room - 1 : 0;
    for (int k = e->count - 1; k >= 0; k--) {
        operands[k] = operand(r, e->args[k], room);
        room -= operands[k]->size;
    }
    require_of_operands(r, e, operands);
    if (e->op == WEFT_OP_SELECT)
        operands[0] = TERM(NOT, TERM(EQ, operands[0], weft_term_number(r->theory->pool, 0)));
    const weft_term *t = is_arithmetic(e) && is_exact(r, e) ? weft_exact_result(r->theory->pool, e, operands) : NULL;
    weft_span span = overlap(weft_claimed_span(e), weft_span_of_type(weft_held_as(&r->printer, e, r->lanes)));
    if (t && (t->count || t->least != span.least || t->most != span.most))
        require(r, t, span);
    weft_map_put(r->theory->arena, &r->done[r->lanes > 1], e, t ? t : TERM(TRUE, NULL));
    return t;
}

static const weft_term *as_claimed(void *data, const weft_expr *e)
{
    return any_operand(data, e);
}

/* Variables have theorems of their own. */
static void state_unfollowed(ranger *r, const weft_expr *e)
{
    weft_span span = overlap(weft_claimed_span(e), weft_span_of_type(weft_held_as(&r->printer, e, r->lanes)));
    if (e->kind == WEFT_EXPR_CALL && e->value.i) {
        weft_leave_out(r->theory, "the range of what %s gives", e->callee);
    } else if (!e->var && is_narrower(span, e->type)) {
        const weft_term *t =
            weft_any_value(&(weft_meaning){.pool = r->theory->pool, .rule = as_claimed, .data = r}, e, 0);
        if (t->least < span.least || t->most > span.most)
            require(r, t, span);
    }
}

static void state_expression(ranger *r, const weft_expr *e)
{
    weft_expr_map *done = &r->done[r->lanes > 1];
    if (weft_is_const(e) || weft_map_get(done, e))
        return;
    r->goals = (weft_terms){0};
    r->later = (weft_exprs){0};
    if (weft_is_followed(e)) {
        state_operation(r, e, MOST_SYMBOLS);
    } else {
        weft_map_put(r->theory->arena, done, e, TERM(TRUE, NULL));
        if (weft_is_integer(e))
            state_unfollowed(r, e);
        for (int k = 0; k < e->count; k++)
            WEFT_PUSH(r->theory->arena, r->later, e->args[k]);
    }
    if (r->goals.count)
        weft_state_claim(r->theory, "fits",
                         (weft_claim){.goal = weft_term_join(r->theory->pool, WEFT_TERM_AND, r->goals)});
    weft_exprs later = r->later;
    WEFT_EACH (each, later)
        state_expression(r, *each);
}

static void state_block(ranger *r, weft_block block, int lanes)
{
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        weft_exprs parts = weft_expressions_of(r->theory->arena, s);
        r->lanes = lanes;
        WEFT_EACH (part, parts)
            state_expression(r, *part);
        state_block(r, s->body,
                    s->kind == WEFT_STMT_FOR && s->loop_kind == WEFT_FOR_VECTOR ? (int)s->limit->most : lanes);
        state_block(r, s->otherwise, lanes);
    }
}

void weft_state_ranges(weft_theory *t, int launch)
{
    ranger r = {.theory = t, .printer.machine = &t->request->machine};
    state_block(&r, t->plan->build->launches.items[launch].lowered.function->body, 1);
}

void weft_state_printer_ranges(weft_theory *t)
{
    ranger r = {.theory = t, .printer.machine = &t->request->machine, .lanes = 1};
    weft_rewrite_log log = {0};
    t->ir->log = &log;
    weft_print_unit(t->ir, &t->plan->build->unit, &t->request->machine, t->request->math);
    t->ir->log = NULL;
    WEFT_EACH (entry, log.entries)
        state_expression(&r, entry->result);
}
