/* Reductions and folds. Unrolled indices give a tree of operators, and streamed ones an accumulator. */
#include "verilog/build.h"

#include <math.h>

typedef WEFT_LIST(hw_value *) steps; /* The terms of each. */

typedef struct unrolling {
    const weft_tree_loop *loop;
    weft_loc loc;
    hw_faults *faults;
    hw_value *state; /* Of a fold. */
    steps terms;     /* Of a reduction. */
    int64_t extent;  /* Of a search's index. */
} unrolling;

static bool is_search(const weft_tree_loop *loop)
{
    return loop->kind == WEFT_LOOP_ARGMAX || loop->kind == WEFT_LOOP_ARGMIN;
}

static bool is_integer_sum(const weft_tree_loop *loop)
{
    return loop->kind == WEFT_LOOP_SUM && !weft_types[loop->terms[0]->type].is_float;
}

static unsigned axes_of(const hw_builder *b, const weft_node *node)
{
    unsigned axes = 0;
    WEFT_EACH (variable, weft_hw_uses(b->layout, node)->variables)
        axes |= b->bindings[(*variable)->id].axes;
    return axes;
}

static hw_value each_lane(hw_builder *b, hw_kind kind, hw_value x, hw_value y)
{
    hw_lanes left = weft_hw_force(b, x), right = weft_hw_force(b, y);
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane <= b->lanes; lane++)
        lanes[lane] = weft_hw_op(b->graph, kind, left[lane], right[lane]);
    return weft_hw_seen(b, NULL, lanes);
}

/* ---- Searches: the greatest of keys, whose high bits rank the terms, and whose low bits count down ---- */

static hw_int place_mask(int64_t extent)
{
    return ((hw_int)1 << weft_hw_bits((hw_range){0, extent - 1})) - 1;
}

static hw_value key_of(hw_builder *b, const unrolling *u, hw_value term)
{
    const weft_variable *index = u->loop->indices[0];
    hw_lanes lanes = weft_hw_force(b, term);
    const hw_node **ranks = weft_hw_new_lanes(b, NULL);
    bool for_max = u->loop->kind == WEFT_LOOP_ARGMAX;
    for (int lane = 0; lane <= b->lanes; lane++) {
        ranks[lane] = weft_types[u->loop->terms[0]->type].is_float
                          ? weft_hw_rank_of_f32(b->graph, lanes[lane], for_max)
                          : weft_hw_op_by(b->graph, HW_XOR, lanes[lane], -!for_max);
        ranks[lane] = weft_hw_op_by(b->graph, HW_MUL, ranks[lane], place_mask(u->extent) + 1);
    }
    hw_value place = weft_hw_add(b, b->bindings[index->id].value, -1, weft_hw_value_of(b, index->lo, u->faults));
    hw_value mask = {.constant = place_mask(u->extent)};
    return each_lane(b, HW_OR, weft_hw_seen(b, NULL, ranks),
                     each_lane(b, HW_XOR, each_lane(b, HW_AND, place, mask), mask));
}

static hw_value index_of(hw_builder *b, const weft_tree_loop *loop, int64_t extent, hw_value key)
{
    hw_value mask = {.constant = place_mask(extent)};
    hw_value place = each_lane(b, HW_XOR, each_lane(b, HW_AND, key, mask), mask);
    return weft_hw_add(b, place, 1, weft_hw_evaluate(b, loop->indices[0]->lo).value);
}

/* ---- Combining ---- */

static hw_value *evaluate_all(hw_builder *b, const weft_tree_loop *loop, const weft_node *const *nodes,
                              hw_faults *faults)
{
    hw_value *values = WEFT_NEW_ARRAY(b->arena, hw_value, loop->width);
    for (int k = 0; k < loop->width; k++)
        values[k] = weft_hw_value_of(b, nodes[k], faults);
    return values;
}

static hw_value *combine(hw_builder *b, const weft_tree_loop *loop, weft_loc loc, const hw_value *x, const hw_value *y)
{
    static const weft_op ops[] = {[WEFT_LOOP_SUM] = WEFT_OP_ADD,
                                  [WEFT_LOOP_PROD] = WEFT_OP_MUL,
                                  [WEFT_LOOP_MAX] = WEFT_OP_MAX,
                                  [WEFT_LOOP_MIN] = WEFT_OP_MIN};
    if (loop->kind == WEFT_LOOP_REDUCER) {
        hw_faults faults = {0};
        for (int k = 0; k < loop->width; k++) {
            weft_hw_bind(b, loop->state[k], x[k], 0);
            weft_hw_bind(b, loop->other[k], y[k], 0);
        }
        hw_value *next = evaluate_all(b, loop, loop->next, &faults);
        weft_hw_refuse_faults(b, faults);
        return next;
    }
    weft_type type = loop->terms[0]->type;
    hw_value both = is_search(loop)        ? each_lane(b, HW_MAX, *x, *y)
                    : is_integer_sum(loop) ? weft_hw_add(b, *x, 1, *y)
                                           : weft_hw_apply(b, ops[loop->kind], type, type, (hw_value[]){*x, *y}, loc);
    return weft_copy(b->arena, &both, 1, sizeof both);
}

hw_state weft_hw_combine(hw_builder *b, const hw_reducer *r, const hw_state *earlier, const hw_state *later)
{
    hw_value x[WEFT_MAX_TUPLE], y[WEFT_MAX_TUPLE];
    hw_state state = {0};
    if (is_search(r->loop) || is_integer_sum(r->loop)) {
        state.parts[0] = weft_hw_op(b->graph, is_search(r->loop) ? HW_MAX : HW_ADD, earlier->parts[0], later->parts[0]);
        return state;
    }
    for (int k = 0; k < r->loop->width; k++) {
        x[k] = weft_hw_uniform(b, earlier->parts[k]);
        y[k] = weft_hw_uniform(b, later->parts[k]);
    }
    const hw_value *both = combine(b, r->loop, r->loc, x, y);
    for (int k = 0; k < r->loop->width; k++)
        state.parts[k] = weft_hw_force(b, both[k])[0];
    return state;
}

static hw_value *identity(hw_builder *b, const weft_tree_loop *loop, hw_faults *faults)
{
    static const double values[] = {[WEFT_LOOP_PROD] = 1, [WEFT_LOOP_MAX] = -INFINITY, [WEFT_LOOP_MIN] = INFINITY};
    if (loop->first)
        return evaluate_all(b, loop, loop->first, faults);
    hw_value value = {.constant = -1};
    if (!is_search(loop)) {
        const hw_node *real = weft_hw_number(b->graph, WEFT_F64, (weft_number){.f = values[loop->kind]});
        value.constant = weft_hw_operate(b->graph, WEFT_OP_CAST, WEFT_F64, loop->terms[0]->type, &real)->value;
    }
    return weft_copy(b->arena, &value, 1, sizeof value);
}

/* ---- Unrolled indices ---- */

static void take_step(hw_builder *b, unrolling *u)
{
    const weft_tree_loop *loop = u->loop;
    for (int k = 0; !loop->terms && k < loop->width; k++)
        weft_hw_bind(b, loop->state[k], u->state[k], ~0U);
    hw_value *values = evaluate_all(b, loop, loop->terms ? loop->terms : loop->next, u->faults);
    if (is_search(loop))
        *values = key_of(b, u, *values);
    if (loop->terms)
        WEFT_PUSH(b->arena, u->terms, values);
    else
        u->state = values;
}

static void unroll(hw_builder *b, unrolling *u, int level)
{
    if (level == u->loop->index_count) {
        take_step(b, u);
        return;
    }
    const weft_variable *index = u->loop->indices[level];
    hw_value lo = weft_hw_value_of(b, index->lo, u->faults);
    hw_value extent = weft_hw_add(b, weft_hw_value_of(b, index->hi, u->faults), -1, lo);
    if (extent.count)
        weft_hw_refuse(b->layout, u->loc, "a scan, or another range whose length varies");
    bool is_streamed = b->layout->index_axes[index->id] != HW_UNROLLED;
    if (!is_streamed && extent.constant > HW_MAX_UNROLLED)
        weft_hw_refuse(b->layout, u->loc, "a fold or a window of more than %d steps", HW_MAX_UNROLLED);
    u->extent = (int64_t)WEFT_MAX(extent.constant, 0);
    for (int64_t step = 0; step < (is_streamed ? extent.constant > 0 : extent.constant); step++) {
        weft_hw_spend(b, 1 + u->terms.count / 64, u->loc);
        if (!is_streamed)
            weft_hw_bind(b, index, weft_hw_add(b, lo, 1, (hw_value){.constant = step}), axes_of(b, index->lo));
        unroll(b, u, level + 1);
    }
}

static hw_value *reduce_as_tree(hw_builder *b, const unrolling *u, hw_value *const *terms, int count)
{
    if (count == 1)
        return *terms;
    hw_value *earlier = reduce_as_tree(b, u, terms, count / 2);
    return combine(b, u->loop, u->loc, earlier, reduce_as_tree(b, u, terms + count / 2, count - count / 2));
}

static const hw_view *view_of(const hw_value *value)
{
    return value->count ? value->terms->view : NULL;
}

/* A window's columns are reduced first, so that they can share their operators. */
static hw_value *reduce_terms(hw_builder *b, unrolling *u)
{
    if (is_integer_sum(u->loop)) {
        hw_value *values = WEFT_NEW_ARRAY(b->arena, hw_value, u->terms.count);
        for (int k = 0; k < u->terms.count; k++)
            values[k] = *u->terms.items[k];
        *values = weft_hw_add_all(b, u->terms.count, values);
        return values;
    }
    steps columns = {0};
    while (u->terms.count) {
        steps column = {0};
        const hw_view *view = view_of(u->terms.items[0]);
        int left = 0;
        WEFT_EACH (term, u->terms) {
            if (view_of(*term) == view)
                WEFT_PUSH(b->arena, column, *term);
            else
                u->terms.items[left++] = *term;
        }
        u->terms.count = left;
        WEFT_PUSH(b->arena, columns, reduce_as_tree(b, u, column.items, column.count));
    }
    return reduce_as_tree(b, u, columns.items, columns.count);
}

/* ---- Streamed indices ---- */

static hw_reducer reducer_of(hw_builder *b, const unrolling *u, hw_lanes first_term)
{
    const weft_tree_loop *loop = u->loop;
    hw_reducer r = {.loop = loop, .loc = u->loc};
    const hw_value *first = identity(b, loop, u->faults);
    for (int k = 0; k < loop->width; k++)
        r.identity[k] = weft_hw_force(b, first[k])[0];
    hw_range range = weft_hw_lanes_range(b, first_term);
    if (is_search(loop) || (loop->kind >= WEFT_LOOP_MAX && !loop->first && !weft_types[loop->terms[0]->type].is_float))
        r.identity[0] = weft_hw_const(b->graph, loop->kind == WEFT_LOOP_MIN ? range.most : range.least);
    return r;
}

void weft_hw_reduce_stream(hw_builder *b, const weft_node *result, unsigned axes, int64_t *at, hw_lanes *results,
                           hw_faults *faults)
{
    const weft_tree_loop *loop = result->loop;
    hw_faults own = {0};
    unrolling u = {.loop = loop, .loc = result->loc, .faults = &own};
    unroll(b, &u, 0);
    const hw_value *values = u.terms.count ? reduce_terms(b, &u) : identity(b, loop, &own);
    hw_lanes terms[WEFT_MAX_TUPLE];
    for (int k = 0; k < loop->width; k++)
        terms[k] = weft_hw_force(b, values[k]);
    hw_reducer r = reducer_of(b, &u, terms[0]);
    weft_hw_accumulate(b, &r, terms, axes, at, results);
    weft_hw_add_faults(b, faults, weft_hw_leave_axes(b, own, axes));
}

/* Gives the axes of the streamed indices, or 0 if there is none or a range is empty. */
static unsigned find_streamed_axes(hw_builder *b, const weft_node *result)
{
    const weft_tree_loop *loop = result->loop;
    unsigned axes = 0, taken = b->layout->columns[loop->id] ? 0 : axes_of(b, result);
    for (int k = 0; k < loop->index_count; k++)
        if (!weft_hw_fixed_extent(loop->indices[k]))
            return 0;
    for (int k = 0; k < loop->index_count; k++) {
        int axis = b->layout->index_axes[loop->indices[k]->id];
        if (axis != HW_UNROLLED && ((axes | taken) >> axis & 1))
            weft_hw_refuse(
                b->layout, result->loc,
                "a reduction that needs a stream more than once; a product's left factor must end in its index");
        axes |= axis == HW_UNROLLED ? 0 : 1U << axis;
    }
    return axes;
}

/* The loop runs over its own axes, at the start of those that it does not use, and its result is then broadcast. */
static void run_streamed(hw_builder *b, const weft_node *result, unsigned axes, struct hw_loop_memo *memo)
{
    const weft_tree_loop *loop = result->loop;
    const hw_box outer = b->box;
    unsigned used = axes_of(b, result);
    int64_t at[WEFT_MAX_RANK] = {0};
    hw_lanes results[WEFT_MAX_TUPLE];
    for (int axis = 0; axis <= b->last; axis++) {
        at[axis] = used >> axis & 1 ? HW_FOLLOWS : 0;
        b->box.axes[axis] = used >> axis & 1 ? outer.axes[axis] : (hw_range){0, 0};
    }
    for (int k = 0; k < loop->index_count; k++) {
        const weft_variable *index = loop->indices[k];
        int axis = b->layout->index_axes[index->id];
        if (axis == HW_UNROLLED)
            continue;
        if (!b->layout->columns[loop->id])
            b->box.axes[axis] = (hw_range){0, weft_hw_fixed_extent(index) - 1};
        weft_hw_bind(b, index,
                     weft_hw_add(b, weft_hw_coordinate(b, axis), 1, (hw_value){.constant = index->lo->value.i}),
                     1U << axis);
    }
    if (b->layout->columns[loop->id])
        weft_hw_run_product(b, result, at, results, &memo->faults);
    else
        weft_hw_reduce_stream(b, result, axes, at, results, &memo->faults);
    b->box = outer;
    for (int k = 0; k < loop->width; k++)
        memo->results[k] = weft_hw_seen(b, NULL, weft_hw_broadcast(b, results[k], at));
}

void weft_hw_run_loop(hw_builder *b, const weft_node *result, struct hw_loop_memo *memo)
{
    const weft_tree_loop *loop = result->loop;
    unrolling u = {.loop = loop, .loc = result->loc, .faults = &memo->faults};
    unsigned axes = find_streamed_axes(b, result);
    if (axes) {
        u.extent = weft_hw_fixed_extent(loop->indices[0]);
        run_streamed(b, result, axes, memo);
    } else {
        bool is_empty = false;
        for (int k = 0; k < loop->index_count; k++)
            is_empty |= !weft_hw_fixed_extent(loop->indices[k]);
        u.state = identity(b, loop, u.faults);
        if (!is_empty)
            unroll(b, &u, 0);
        memo->results = u.terms.count ? reduce_terms(b, &u) : u.state;
    }
    if (is_search(loop) && u.extent)
        *memo->results = index_of(b, loop, u.extent, *memo->results);
    if (is_integer_sum(loop))
        *memo->results = weft_hw_wrap_to(b, result->type, *memo->results);
}
