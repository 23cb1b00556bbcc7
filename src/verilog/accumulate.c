/* Reduces along axes of the grid at a beat for each tick, however many ticks the operator takes. */
#include "verilog/build.h"

enum { BLOCK = 256 }; /* The additions of floats in a row. */

typedef struct accumulator {
    hw_builder *b;
    const hw_reducer *r;
    const hw_node *counter;
    int64_t count, stride;
    hw_range ranges[WEFT_MAX_TUPLE]; /* Of every partial result. */
} accumulator;

/* The ticks from a state to the next. */
static int latency_of(const accumulator *a)
{
    hw_state sides[2] = {0};
    for (int k = 0; k < 2 * a->r->loop->width; k++) {
        hw_node unknown = {.kind = HW_FEEDBACK, .index = k, .range = a->ranges[k / 2]};
        sides[k % 2].parts[k / 2] = weft_hw_node(a->b->graph, unknown);
    }
    hw_state next = weft_hw_combine(a->b, a->r, &sides[0], &sides[1]);
    int latency = 1;
    for (int k = 0; k < a->r->loop->width; k++)
        latency = WEFT_MAX(latency, next.parts[k]->depth);
    return latency;
}

/* Blocks end with the axis, so that only the first is short. */
static const hw_node *place_in_block(const accumulator *a, int64_t block)
{
    hw_graph *g = a->b->graph;
    return weft_hw_op_by(g, HW_AND, weft_hw_op_by(g, HW_ADD, a->counter, -a->count & (block - 1)), block - 1);
}

static const hw_node *is_among_first(const accumulator *a, int64_t first, int64_t block)
{
    hw_graph *g = a->b->graph;
    const hw_node *of_axis = weft_hw_op_by(g, HW_LT, a->counter, first);
    return block >= a->count ? of_axis
                             : weft_hw_op(g, HW_OR, of_axis, weft_hw_op_by(g, HW_LT, place_in_block(a, block), first));
}

/* Combines the terms with the state of so many ticks before, or where `restarts` is 1 with the identity. */
static hw_state step(const accumulator *a, const hw_state *state, int64_t ticks, const hw_node *restarts,
                     const hw_state *terms)
{
    hw_graph *g = a->b->graph;
    hw_state earlier = {0};
    for (int k = 0; k < a->r->loop->width; k++) {
        const hw_node *args[] = {restarts, a->r->identity[k], weft_hw_shift(g, state->parts[k], -ticks)};
        earlier.parts[k] = weft_hw_node(g, (hw_node){.kind = HW_RESTART,
                                                     .count = 3,
                                                     .args = args,
                                                     .range = weft_hw_hull(args[1]->range, args[2]->range)});
    }
    hw_state next = weft_hw_combine(a->b, a->r, &earlier, terms);
    for (int k = 0; k < a->r->loop->width; k++)
        next.parts[k] = weft_hw_narrow(g, next.parts[k], a->ranges[k]);
    return next;
}

/* A loop of so many ticks. If `takes` is not NULL, the state changes only where it is 1, and else is that of `keep`
 * ticks before. */
static hw_state recur(const accumulator *a, const hw_state *terms, int64_t ticks, const hw_node *restarts,
                      const hw_node *takes, int64_t keep)
{
    hw_graph *g = a->b->graph;
    int width = a->r->loop->width;
    const hw_node *key[WEFT_MAX_TUPLE + 2] = {restarts, takes ? takes : restarts};
    hw_state state = {0};
    for (int k = 0; k < width; k++)
        key[2 + k] = terms->parts[k];
    for (int k = 0; k < width; k++)
        state.parts[k] = weft_hw_node(g, (hw_node){.kind = HW_FEEDBACK,
                                                   .count = 2 + width,
                                                   .args = key,
                                                   .value = ticks,
                                                   .index = (int64_t)a->r->loop->id * WEFT_MAX_TUPLE + k,
                                                   .range = a->ranges[k]});
    hw_state next = step(a, &state, ticks, restarts, terms);
    for (int k = 0; k < width; k++) {
        if (takes)
            next.parts[k] = weft_hw_select(g, takes, next.parts[k], weft_hw_shift(g, state.parts[k], -keep));
        ((hw_node *)state.parts[k])->target = next.parts[k]; /* A constant has no use for it. */
    }
    return next;
}

static hw_range range_of_partials(const hw_reducer *r, int k, const hw_node *term, int64_t count)
{
    weft_loop_kind kind = r->loop->kind;
    weft_type type = r->loop->terms[k]->type;
    hw_range range = weft_hw_hull(term->range, r->identity[k]->range);
    if (kind == WEFT_LOOP_SUM && !weft_types[type].is_float)
        return weft_hw_op_range(HW_MUL, range, (hw_range){count, count});
    bool selects =
        kind >= WEFT_LOOP_ARGMAX ? kind != WEFT_LOOP_REDUCER : kind >= WEFT_LOOP_MAX && !weft_types[type].is_float;
    return selects ? range : weft_hw_type_range(type);
}

/* Reduces the first `count` beats along an axis; the last of them has the result. `due` is NULL if the terms matter at
 * every position of the later axes, and else is 1 at the only one where they do. */
static hw_state reduce_axis(hw_builder *b, const hw_reducer *r, hw_state terms, int axis, int64_t count,
                            const hw_node *due)
{
    if (count == 1)
        return terms;
    accumulator a = {b, r, weft_hw_counter(b, axis), count, b->layout->strides[axis], {{0}}};
    for (int k = 0; k < r->loop->width; k++)
        a.ranges[k] = range_of_partials(r, k, terms.parts[k], count);
    int latency = latency_of(&a);
    int64_t growth = r->loop->kind == WEFT_LOOP_SUM && weft_types[r->loop->terms[0]->type].is_float ? BLOCK : count;
    int64_t block = 1; /* The terms that each block has so far. */
    if (!due || a.stride <= latency) {
        /* Look-ahead: each term first takes in its nearest neighbours, and the loop then spans as many. */
        int64_t span = 1;
        while (span * a.stride < latency && span < count)
            span *= 2;
        block = span * growth;
        for (int64_t near = 1; near < span; near *= 2)
            terms = step(&a, &terms, near * a.stride, is_among_first(&a, near, block), &terms);
        if (span < count)
            terms = recur(&a, &terms, span * a.stride, is_among_first(&a, span, block), NULL, 0);
    }
    /* Terms that come seldom need only a register, or where the later axes matter a line. */
    int64_t keep = due ? 1 : a.stride;
    for (; block < count; block *= growth) {
        const hw_node *takes = weft_hw_op_by(b->graph, HW_EQ, place_in_block(&a, block), block - 1);
        takes = due ? weft_hw_op(b->graph, HW_AND, takes, due) : takes;
        terms = recur(&a, &terms, (latency / keep + 1) * keep, is_among_first(&a, block, block * growth), takes, keep);
    }
    return terms;
}

static hw_state state_of_lane(const hw_reducer *r, const hw_lanes *terms, int lane)
{
    hw_state state = {0};
    for (int k = 0; k < r->loop->width; k++)
        state.parts[k] = terms[k][lane];
    return state;
}

/* A beat's lanes meet in a tree, or in a product along a chain. Those past the row's end count as the identity. */
static hw_state reduce_lanes(hw_builder *b, const hw_reducer *r, const hw_lanes *terms, int first, int count)
{
    if (count > 1) {
        int split = b->product == r->loop ? count - 1 : count / 2;
        hw_state earlier = reduce_lanes(b, r, terms, first, split);
        hw_state later = reduce_lanes(b, r, terms, first + split, count - split);
        return weft_hw_combine(b, r, &earlier, &later);
    }
    hw_state state = state_of_lane(r, terms, first);
    hw_int last = b->box.axes[b->last].most;
    for (int k = 0; k < r->loop->width && first > last % b->lanes; k++)
        state.parts[k] =
            weft_hw_select(b->graph, weft_hw_op_by(b->graph, HW_EQ, weft_hw_counter(b, b->last), last / b->lanes),
                           r->identity[k], state.parts[k]);
    return state;
}

static hw_state reduce_axes(hw_builder *b, const hw_reducer *r, hw_state state, unsigned axes, int64_t *at)
{
    const hw_node *due = weft_hw_const(b->graph, 1);
    for (int axis = b->last; axis >= 0; axis--) {
        int64_t width = axis == b->last ? b->lanes : 1;
        if (axes >> axis & 1) {
            at[axis] = (int64_t)b->box.axes[axis].most;
            state = reduce_axis(b, r, state, axis, at[axis] / width + 1, due);
        }
        if (due && at[axis] != HW_FOLLOWS)
            due = weft_hw_op(b->graph, HW_AND, due,
                             weft_hw_op_by(b->graph, HW_EQ, weft_hw_counter(b, axis), at[axis] / width));
        else
            due = NULL;
    }
    return state;
}

void weft_hw_accumulate(hw_builder *b, const hw_reducer *r, const hw_lanes *terms, unsigned axes, int64_t *at,
                        hw_lanes *results)
{
    const hw_node **reduced[WEFT_MAX_TUPLE];
    bool joins_lanes = axes >> b->last & 1, keeps_lanes = !joins_lanes && at[b->last] == HW_FOLLOWS;
    hw_state state = joins_lanes ? reduce_lanes(b, r, terms, 0, (int)WEFT_MIN(b->lanes, b->box.axes[b->last].most + 1))
                                 : state_of_lane(r, terms, 0);
    state = reduce_axes(b, r, state, axes, at);
    for (int k = 0; k < r->loop->width; k++)
        results[k] = reduced[k] = weft_hw_new_lanes(b, state.parts[k]);
    for (int lane = 1; lane < b->lanes && keeps_lanes; lane++) {
        state = reduce_axes(b, r, state_of_lane(r, terms, lane), axes, at);
        for (int k = 0; k < r->loop->width; k++)
            reduced[k][lane] = state.parts[k];
    }
}
