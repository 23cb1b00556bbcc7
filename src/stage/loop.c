/* Translates reductions and folds. Indices of constant extent become digits of one index; the others nest. */
#include "ir/range.h"
#include "stage/scan.h"
#include "stage/sums.h"
#include "stage/translate.h"

#include <math.h>

enum { MAX_WIDTH = WEFT_MAX_TUPLE + 1, MAX_WRITTEN_OUT = 32, MOST_CHECK_LOOPS = 4 };

typedef struct {
    const weft_var *index;
    const weft_expr *fault; /* Of its bounds. */
} level;

typedef struct {
    int width;
    const weft_var *state[MAX_WIDTH], *other[MAX_WIDTH];
    const weft_expr *first[MAX_WIDTH], *terms[MAX_WIDTH], *next[MAX_WIDTH];
} body;

/* The extent, if it is a constant that can be seen before any index of the loop has a value; else -1. */
static int64_t fixed_extent(const weft_variable *index)
{
    if (index->lo->kind != WEFT_NODE_CONST || index->hi->kind != WEFT_NODE_CONST)
        return -1;
    int64_t extent;
    return __builtin_sub_overflow(index->hi->value.i, index->lo->value.i, &extent) ? -1 : WEFT_MAX(extent, 0);
}

/* Gives values to the indices from the first-th on that make one level, and returns how many they are. */
static int open_level(weft_translator *t, const weft_tree_loop *loop, int first, level *out)
{
    weft_ir *ir = t->ir;
    const weft_variable *const *indices = loop->indices + first;
    weft_checked lo = weft_translate_node(t, indices[0]->lo), hi = weft_translate_node(t, indices[0]->hi);
    const weft_expr *extent = weft_sub(ir, hi.value, lo.value);
    out->fault = weft_max(ir, lo.fault, hi.fault);
    if (!weft_is_const(extent) || extent->value.i <= 0 || extent->value.i >= WEFT_SIZE_LIMIT) {
        out->index = weft_new_index(ir, indices[0]->name, WEFT_VAR_INDEX, lo.value, hi.value);
        t->variables[indices[0]->id] = out->index->expr;
        return 1;
    }
    int count = 1;
    int64_t total = extent->value.i;
    struct weft_index_digit *digits = WEFT_NEW_ARRAY(ir->arena, struct weft_index_digit, loop->index_count);
    digits[0] = (struct weft_index_digit){indices[0]->name, total};
    const char *name = indices[0]->name;
    for (; first + count < loop->index_count && !t->pipeline->keeps_loops; count++) {
        int64_t next = fixed_extent(indices[count]);
        if (next <= 0 || next > WEFT_SIZE_LIMIT / total)
            break;
        total *= next;
        digits[count] = (struct weft_index_digit){indices[count]->name, next};
        name = weft_format(ir->arena, "%s%s", name, indices[count]->name);
    }
    out->index = weft_new_index(ir, name, WEFT_VAR_INDEX, weft_int(ir, 0), weft_int(ir, total));
    ((weft_var *)out->index)->digit_count = count;
    ((weft_var *)out->index)->digits = digits;
    const weft_expr *rest = out->index->expr;
    for (int k = count - 1; k > 0; k--) {
        int64_t radix = fixed_extent(indices[k]);
        t->variables[indices[k]->id] = weft_addi(ir, weft_modi(ir, rest, radix), indices[k]->lo->value.i);
        rest = weft_divi(ir, rest, radix);
    }
    t->variables[indices[0]->id] = weft_add(ir, lo.value, rest);
    return count;
}

static const weft_expr *extreme(weft_ir *ir, weft_type type, bool highest)
{
    const weft_expr *infinity = weft_const(ir, WEFT_F64, (weft_number){.f = highest ? INFINITY : -INFINITY});
    return weft_convert(ir, type, infinity);
}

static int add_state(weft_ir *ir, body *b, const char *reducer, const char *name, weft_type type)
{
    weft_var *state = weft_new_var(ir, name, type, WEFT_VAR_STATE);
    state->reducer = reducer;
    b->state[b->width] = state;
    b->other[b->width] = weft_new_var(ir, "other", type, WEFT_VAR_STATE);
    return b->width++;
}

static void add_plain(weft_ir *ir, body *b, const char *name, weft_op op, const weft_expr *first, const weft_expr *term)
{
    int k = add_state(ir, b, NULL, name, term->type);
    b->first[k] = first;
    b->terms[k] = term;
    b->next[k] = weft_operate2(ir, op, b->state[k]->expr, b->other[k]->expr);
}

static void add_faults(weft_ir *ir, body *b, const weft_expr *fault)
{
    add_plain(ir, b, "fault", WEFT_OP_MAX, weft_truth(ir, false), fault);
    ((weft_var *)b->state[b->width - 1])->reducer = weft_any_fault;
}

/* A NaN leads every number. */
static const weft_expr *leads(weft_ir *ir, bool for_max, const weft_expr *a, const weft_expr *b)
{
    return weft_and(ir, weft_eq(ir, b, b), weft_not(ir, for_max ? weft_le(ir, a, b) : weft_le(ir, b, a)));
}

/* The state is a value and its place, which starts past every real one. A NaN beats all, and the first of equals wins.
 */
static void add_search(weft_ir *ir, body *b, bool for_max, const weft_expr *term, const weft_expr *place)
{
    weft_type place_type = place->least >= INT32_MIN && place->most < INT32_MAX ? WEFT_I32 : WEFT_I64;
    const char *reducer = for_max ? "argmax" : "argmin";
    add_state(ir, b, reducer, "best", term->type);
    add_state(ir, b, reducer, "place", place_type);
    const weft_expr *ours = b->state[0]->expr, *theirs = b->other[0]->expr;
    const weft_expr *we_lead = leads(ir, for_max, ours, theirs), *they_lead = leads(ir, for_max, theirs, ours);
    ((weft_var *)b->state[1])->breaks_ties = true;
    const weft_expr *earlier = weft_lt(ir, b->other[1]->expr, b->state[1]->expr);
    const weft_expr *take = weft_operate2(ir, WEFT_OP_OR, they_lead, weft_and(ir, earlier, weft_not(ir, we_lead)));
    for (int k = 0; k < 2; k++) {
        b->first[k] = extreme(ir, b->state[k]->type, k || !for_max);
        b->terms[k] = k ? weft_convert(ir, place_type, place) : term;
        b->next[k] = weft_select(ir, take, b->other[k]->expr, b->state[k]->expr);
    }
}

static const weft_expr *take(weft_translator *t, const weft_node *node, const weft_expr **fault)
{
    weft_checked checked = weft_translate_node(t, node);
    *fault = weft_max(t->ir, *fault, checked.fault);
    return checked.value;
}

/* An integer sum that cannot leave an i32 in so many steps is taken in one. */
static void add_sum(weft_ir *ir, body *b, const weft_expr *term, double most_steps)
{
    if (weft_pays_to_narrow(term) && most_steps <= (double)weft_steps_in_i32(term))
        term = weft_convert(ir, WEFT_I32, term);
    add_plain(ir, b, "sum", WEFT_OP_ADD, weft_zero(ir, term->type), term);
}

/* faults: of the first state, of the terms, and of the next state. */
static void translate_body(weft_translator *t, const weft_tree_loop *loop, double most_steps, body *b,
                           const weft_expr *faults[3])
{
    weft_ir *ir = t->ir;
    if (loop->kind >= WEFT_LOOP_REDUCER) {
        for (int k = 0; k < loop->width; k++) {
            add_state(ir, b, loop->name, loop->state[k]->name, loop->state[k]->type);
            t->variables[loop->state[k]->id] = b->state[k]->expr;
            if (loop->terms)
                t->variables[loop->other[k]->id] = b->other[k]->expr;
        }
        for (int k = 0; k < loop->width; k++) {
            b->first[k] = take(t, loop->first[k], &faults[0]);
            b->terms[k] = loop->terms ? take(t, loop->terms[k], &faults[1]) : NULL;
            b->next[k] = take(t, loop->next[k], &faults[2]);
        }
        return;
    }
    const weft_expr *term = take(t, loop->terms[0], &faults[1]);
    switch (loop->kind) {
    case WEFT_LOOP_SUM:
        for (int k = 0; k < loop->width; k++)
            add_sum(ir, b, k ? take(t, loop->terms[k], &faults[1]) : term, most_steps);
        break;
    case WEFT_LOOP_PROD:
        add_plain(ir, b, "product", WEFT_OP_MUL, weft_convert(ir, term->type, weft_int(ir, 1)), term);
        break;
    case WEFT_LOOP_MAX: add_plain(ir, b, "largest", WEFT_OP_MAX, extreme(ir, term->type, false), term); break;
    case WEFT_LOOP_MIN: add_plain(ir, b, "smallest", WEFT_OP_MIN, extreme(ir, term->type, true), term); break;
    default: add_search(ir, b, loop->kind == WEFT_LOOP_ARGMAX, term, t->variables[loop->indices[0]->id]);
    }
}

/* A short loop over a stencil's neighbours is better written out: the offsets and the weights become constants. */
static bool is_stencil(weft_ir *ir, const weft_expr *loop)
{
    const weft_loop *l = loop->loop;
    weft_exprs reads = weft_collect(ir, &loop, 1, WEFT_EXPR_READ);
    bool shifts = false;
    if (!weft_is_int(l->lo, 0) || !weft_is_const(l->hi) || l->hi->value.i > MAX_WRITTEN_OUT ||
        weft_collect(ir, &loop, 1, WEFT_EXPR_LOOP).count > 1 || loop->depth > MAX_WRITTEN_OUT)
        return false;
    WEFT_EACH (read, reads) {
        bool is_small = true;
        for (int k = 0; k < (*read)->free.count; k++)
            is_small &= (*read)->free.items[k] == l->index;
        bool is_shifted = false;
        for (int k = 0; k < (*read)->buffer->rank; k++)
            is_shifted |= weft_uses((*read)->args[k], l->index) && (*read)->args[k]->free.count > 1;
        if (!is_small && !is_shifted && weft_uses(*read, l->index))
            return false;
        shifts |= is_shifted;
    }
    return shifts;
}

/* Wraps the body in the level's loop, and makes it the body of the next level out. */
static void close_level(weft_translator *t, body *b, bool is_fold, level l, bool has_fault, bool is_outermost)
{
    weft_ir *ir = t->ir;
    body outer = {0};
    const weft_expr *first[MAX_WIDTH], *states[MAX_WIDTH], *others[MAX_WIDTH];
    for (int k = 0; k < b->width; k++) {
        add_state(ir, &outer, b->state[k]->reducer, b->state[k]->name, b->state[k]->type);
        states[k] = outer.state[k]->expr;
        others[k] = outer.other[k]->expr;
        outer.first[k] = b->first[k];
        first[k] = is_fold && !is_outermost ? states[k] : b->first[k];
    }
    weft_loop loop = {l.index,     l.index->lo,
                      l.index->hi, b->width,
                      b->state,    is_fold ? NULL : b->other,
                      first,       is_fold ? NULL : b->terms,
                      b->next};
    const weft_expr *whole = weft_loop_expr(ir, &loop);
    const weft_expr **results = weft_results_of(ir, whole);
    if (!t->pipeline->keeps_loops && is_stencil(ir, whole))
        weft_write_out(ir, whole->loop, results);
    if (has_fault)
        results[b->width - 1] = weft_max(ir, results[b->width - 1], l.fault);
    if (!is_fold)
        weft_combine(ir, &loop, states, others, outer.next);
    for (int k = 0; k < b->width; k++)
        (is_fold ? outer.next : outer.terms)[k] = results[k];
    *b = outer;
}

/* The fault of a reduction's terms, by loops of its own. Those leave a product plain, and span only what each uses. */
static const weft_expr *check_apart(weft_translator *t, const level *levels, int count, const weft_expr *fault,
                                    int loops)
{
    weft_ir *ir = t->ir;
    const weft_expr *none = weft_truth(ir, false);
    if (weft_is_op(fault, WEFT_OP_MAX) && loops > 1)
        return weft_max(ir, check_apart(t, levels, count, fault->args[0], loops / 2),
                        check_apart(t, levels, count, fault->args[1], loops / 2));
    if (fault == none || (count == 1 && !weft_uses(fault, levels->index)))
        return weft_select(ir, weft_lt(ir, levels->index->lo, levels->index->hi), fault, none);
    body *b = WEFT_NEW(ir->arena, body);
    add_faults(ir, b, fault);
    for (int k = count - 1; k >= 0; k--)
        close_level(t, b, false, levels[k], true, k == 0);
    return b->terms[0];
}

/* What tells how long a range from data is likely to be. One of a fixed length needs nothing. */
static void note_walk(weft_ir *ir, weft_var *index, const weft_expr *term)
{
    const weft_expr *lo = index->lo, *hi = index->hi, *length = weft_sub(ir, hi, lo);
    bool is_open = length->has_memory || weft_uses_role(length, WEFT_VAR_SCALAR);
    if (lo->has_memory && hi->has_memory) {
        const weft_buffer *offsets = weft_collect(ir, &lo, 1, WEFT_EXPR_READ).items[0]->buffer;
        is_open &= offsets->rank == 1 && weft_collect(ir, &hi, 1, WEFT_EXPR_READ).items[0]->buffer == offsets;
        index->ranges = offsets->dims[0];
    } else if (!weft_is_const(lo)) {
        is_open &= length->most > WEFT_FEW_ROWS;
    }
    index->walked = is_open ? weft_dim_walked(term, index) : NULL;
}

const weft_expr *weft_fault_of_any_step(weft_translator *t, const weft_var *index, const weft_expr *fault)
{
    return check_apart(t, &(level){index, weft_truth(t->ir, false)}, 1, fault, MOST_CHECK_LOOPS);
}

/* Whether several values of an index from outside the loop give a other elements, and b the same. */
static bool is_shared(weft_ir *ir, const weft_var *index, const weft_expr *a, const weft_expr *b)
{
    for (int k = 0; k < a->free.count; k++) {
        const weft_var *var = a->free.items[k];
        if (var->role == WEFT_VAR_INDEX && var != index && (!weft_uses(b, var) || weft_count_sharers(ir, b, var) > 1))
            return true;
    }
    return false;
}

static bool is_matrix_product(weft_ir *ir, const weft_tree_loop *loop, const weft_var *index, const weft_expr *term)
{
    term = weft_unwidened_term(term);
    return loop->kind == WEFT_LOOP_SUM && loop->width == 1 && weft_is_op(term, WEFT_OP_MUL) && !term->has_loop &&
           weft_host_knows(index->lo) && weft_host_knows(index->hi) && index->hi->most > MAX_WRITTEN_OUT &&
           is_shared(ir, index, term->args[0], term->args[1]) && is_shared(ir, index, term->args[1], term->args[0]);
}

weft_checked *weft_translate_loop(weft_translator *t, const weft_tree_loop *loop)
{
    weft_ir *ir = t->ir;
    level levels[WEFT_MAX_INDICES];
    int level_count = 0;
    for (int k = 0; k < loop->index_count;)
        k += open_level(t, loop, k, &levels[level_count++]);
    double most_steps = 1;
    for (const level *l = levels; l < levels + level_count; l++)
        most_steps *= (double)l->index->hi->most - (double)l->index->lo->least;

    body *b = WEFT_NEW(ir->arena, body);
    const weft_expr *none = weft_truth(ir, false), *faults[] = {none, none, none};
    bool is_fold = loop->kind == WEFT_LOOP_FOLD;
    int inherited = t->inherited;
    translate_body(t, loop, most_steps, b, faults);
    const weft_var *index = levels[0].index;
    if (!is_fold)
        note_walk(ir, (weft_var *)index, b->terms[0]);
    if (level_count == 1 && !is_fold && !weft_uses(faults[1], index)) { /* Taken once, it leaves a product plain. */
        faults[0] = weft_max(ir, faults[0], weft_select(ir, weft_lt(ir, index->lo, index->hi), faults[1], none));
        faults[1] = none;
    }
    if (!is_fold && faults[1] != none && !t->pipeline->keeps_loops && is_matrix_product(ir, loop, index, b->terms[0])) {
        t->inherited++; /* Its checks stand apart as a let's do. */
        t->pipeline->is_staged_anew = true;
    }
    if (t->inherited > inherited && !is_fold) {
        faults[0] = weft_max(ir, faults[0], check_apart(t, levels, level_count, faults[1], MOST_CHECK_LOOPS));
        faults[1] = none;
    }
    bool has_fault = faults[1] != none || faults[2] != none;
    for (int k = 1; k < level_count; k++)
        has_fault |= levels[k].fault != none;
    if (has_fault) {
        add_faults(ir, b, faults[1]);
        const weft_expr **next = &b->next[b->width - 1];
        if (is_fold || faults[2] != none)
            *next = weft_max(ir, is_fold ? b->state[b->width - 1]->expr : *next, faults[2]);
    }
    for (int k = level_count - 1; k >= 0; k--)
        close_level(t, b, is_fold, levels[k], has_fault, k == 0);

    const weft_expr *const *results = is_fold ? b->next : b->terms;
    const weft_expr *fault = weft_max(ir, faults[0], has_fault ? results[b->width - 1] : levels[0].fault);
    weft_checked *checked = WEFT_NEW_ARRAY(ir->arena, weft_checked, loop->width);
    for (int k = 0; k < loop->width; k++)
        checked[k] = (weft_checked){results[k], fault};
    if (loop->kind == WEFT_LOOP_SUM)
        checked->value = weft_convert(ir, loop->terms[0]->type, results[0]);
    if (loop->kind == WEFT_LOOP_ARGMAX || loop->kind == WEFT_LOOP_ARGMIN) {
        /* If no term beat the identity, all are equal to it, and none need have been taken. */
        const weft_expr *lo = weft_translate_node(t, loop->indices[0]->lo).value,
                        *hi = weft_translate_node(t, loop->indices[0]->hi).value;
        checked->value = weft_select(ir, weft_eq(ir, results[0], b->first[0]),
                                     weft_select(ir, weft_lt(ir, lo, hi), lo, weft_int(ir, -1)),
                                     weft_convert(ir, WEFT_I64, results[1]));
    }
    return checked;
}
