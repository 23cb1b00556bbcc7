/* Reads. Along a streamed axis a subscript becomes a choice among a few shifts, whatever it or the boundary mode is.
 * Along an unrolled axis it picks a channel. */
#include "verilog/build.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_RUNS = 64, MOST_TRACED = 1 << 22, MOST_PENDING_OFFSET = 16, OUTSIDE = -1 };

/* One streamed axis of a read, and its view. */
struct hw_traced {
    int axis;
    weft_edge edge;
    int64_t dim;
    hw_range box;
    hw_lanes subscript;
    const hw_view *view;
};

typedef struct reading {
    hw_builder *b;
    const weft_node *read;
    const weft_tensor *tensor;
    hw_value subscripts[WEFT_MAX_RANK];
    const hw_node *pads[WEFT_MAX_RANK];  /* By the tensor's axes. */
    const hw_view *views[WEFT_MAX_RANK]; /* Likewise; NULL for one that is unrolled or broadcast. */
    int64_t at[WEFT_MAX_RANK];           /* By the grid's axes, for weft_hw_broadcast. */
} reading;

static int64_t bend(weft_edge edge, hw_int at, int64_t dim)
{
    if (at >= 0 && at < dim)
        return (int64_t)at;
    if (edge == WEFT_EDGE_NONE || edge == WEFT_EDGE_PAD)
        return OUTSIDE;
    if (edge == WEFT_EDGE_CLAMP || dim == 1)
        return at < 0 ? 0 : dim - 1;
    int64_t period = edge == WEFT_EDGE_WRAP ? dim : 2 * (dim - 1), rest = (int64_t)((at % period + period) % period);
    return rest < dim ? rest : period - rest;
}

/* ---- Streamed axes ---- */

static void add_run(hw_builder *b, const reading *r, hw_view *view, int first_of_lane, hw_run run)
{
    hw_run *previous = view->count > first_of_lane ? &view->items[view->count - 1] : NULL;
    if (previous && previous->offset == run.offset && previous->source == run.source) {
        previous->last = run.last;
        return;
    }
    if (view->count - first_of_lane == MOST_RUNS)
        weft_hw_refuse(
            b->layout, r->read->loc,
            "a strided or reversed read of '%s': a subscript may take %d distances from the stream's position",
            r->tensor->name, MOST_RUNS);
    WEFT_PUSH(b->arena, *view, run);
}

/* Follows a lane's subscript along the axis. One that moves with the stream, or not at all, is followed in jumps. */
static void trace_lane(const reading *r, const struct hw_traced *t, int lane, int slope, hw_view *view)
{
    hw_builder *b = r->b;
    hw_range beats = weft_hw_beats_in(b, t->axis, t->box, lane);
    int64_t width = t->axis == b->last ? b->lanes : 1, steps = 0;
    int first_of_lane = view->count;
    for (int64_t beat = (int64_t)beats.least, last; beat <= beats.most; beat = last + 1) {
        b->probe.axes[t->axis] = (hw_range){beat, beat};
        hw_range at = weft_hw_probe(&b->probe, t->subscript[lane]);
        if (at.least != at.most)
            weft_hw_refuse(b->layout, r->read->loc, "a gather from '%s'", r->tensor->name);
        if (++steps * width > MOST_TRACED)
            weft_hw_refuse(b->layout, r->read->loc,
                           "a subscript other than an index plus a constant, along more than %d elements", MOST_TRACED);
        int64_t source = bend(t->edge, at.least, t->dim);
        hw_int end =
            slope == 1 && source == at.least && source != OUTSIDE ? beat + (t->dim - 1 - source) / width : beat;
        if (source == OUTSIDE && slope >= 0)
            end = slope && at.least < 0 ? beat + (-1 - at.least) / width : beats.most;
        last = (int64_t)WEFT_MIN(end, beats.most);
        if (source != OUTSIDE)
            add_run(b, r, view, first_of_lane, (hw_run){lane, beat, last, source / width - beat, source % width});
        else if (t->edge == WEFT_EDGE_PAD)
            add_run(b, r, view, first_of_lane, (hw_run){lane, beat, last, 0, b->lanes});
    }
}

static bool same_view(const hw_view *a, const hw_view *b)
{
    return a->count == b->count && (!a->count || memcmp(a->items, b->items, (size_t)a->count * sizeof *a->items) == 0);
}

static const hw_view *trace(const reading *r, int k, int axis)
{
    hw_builder *b = r->b;
    struct hw_traced t = {
        axis, r->tensor->edges[k], weft_hw_dim(r->tensor, k), b->box.axes[axis], weft_hw_force(b, r->subscripts[k]),
        NULL};
    size_t lanes_bytes = (size_t)b->lanes * sizeof *t.subscript;
    WEFT_EACH (known, b->traces)
        if ((*known)->axis == axis && (*known)->edge == t.edge && (*known)->dim == t.dim &&
            memcmp(&(*known)->box, &t.box, sizeof t.box) == 0 &&
            memcmp((*known)->subscript, t.subscript, lanes_bytes) == 0)
            return (*known)->view;
    for (int lane = 0; lane < b->lanes; lane++)
        if (t.subscript[lane]->counters & ~(1ULL << axis) || (axis != b->last && t.subscript[lane] != t.subscript[0]))
            weft_hw_refuse(b->layout, r->read->loc, "a subscript of '%s' that mixes two axes", r->tensor->name);
    hw_view *view = WEFT_NEW(b->arena, hw_view);
    int slope = !r->subscripts[k].count                                                    ? 0
                : !weft_hw_add(b, r->subscripts[k], -1, weft_hw_coordinate(b, axis)).count ? 1
                                                                                           : -1;
    for (int lane = 0; lane < (axis == b->last ? b->lanes : 1); lane++)
        trace_lane(r, &t, lane, slope, view);
    t.view = view;
    WEFT_EACH (known, b->traces)
        t.view = same_view((*known)->view, view) ? (*known)->view : t.view;
    struct hw_traced *kept = weft_copy(b->arena, &t, 1, sizeof t);
    WEFT_PUSH(b->arena, b->traces, kept);
    return t.view;
}

/* The choice along the axes before the last. Every shift is of the array's own lane, so that one delay line has all. */
typedef struct choosing {
    const reading *r;
    const hw_node *node;
    int k; /* The tensor's axis. */
    int64_t positions;
} choosing;

static const hw_node *choose(choosing c);

static const hw_node *choose_run(void *data, const hw_run *run)
{
    choosing c = *(const choosing *)data;
    const hw_layout *layout = c.r->b->layout;
    if (run->source == layout->lanes)
        return c.r->pads[c.k];
    c.positions += run->offset * layout->strides[layout->tensor_axes[c.r->tensor->id][c.k++]];
    return choose(c);
}

static const hw_node *choose(choosing c)
{
    hw_builder *b = c.r->b;
    const int *axes = b->layout->tensor_axes[c.r->tensor->id];
    while (c.k < c.r->tensor->rank && (!c.r->views[c.k] || axes[c.k] == b->last))
        c.k++;
    weft_hw_spend(b, 1, c.r->read->loc);
    if (c.k == c.r->tensor->rank)
        return weft_hw_shift(b->graph, c.node, c.positions);
    return weft_hw_follow(b, c.r->views[c.k], axes[c.k], 0, choose_run, &c);
}

hw_lanes weft_hw_broadcast(hw_builder *b, hw_lanes lanes, const int64_t *at)
{
    hw_graph *g = b->graph;
    const int64_t *strides = b->layout->strides;
    const hw_node **spread = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane < b->lanes; lane++) {
        const hw_node *node = lanes[at[b->last] == HW_FOLLOWS ? lane : at[b->last] % b->lanes];
        /* Neighbouring axes share one hold, which starts at the value's position or the box's, whichever is first. */
        for (int axis = b->last; axis >= 0; axis--) {
            const hw_node *is_start = weft_hw_const(g, 1);
            int64_t stride = strides[axis], to_start = 0, to_box = 0;
            bool repeats = false;
            for (; axis >= 0 && at[axis] != HW_FOLLOWS; axis--) {
                int64_t width = axis == b->last ? b->lanes : 1, source = at[axis] / width;
                int64_t first = (int64_t)b->box.axes[axis].least / width, start = WEFT_MIN(source, first);
                repeats |= b->box.axes[axis].most / width > first || source + 1 < first;
                to_start += (source - start) * strides[axis];
                to_box += (source - first) * strides[axis];
                is_start = weft_hw_op(g, HW_AND, is_start, weft_hw_op_by(g, HW_EQ, weft_hw_counter(b, axis), start));
            }
            node = repeats ? weft_hw_hold(g, is_start, weft_hw_shift(g, node, to_start), stride)
                           : weft_hw_shift(g, node, to_box);
        }
        spread[lane] = node;
    }
    spread[b->lanes] = spread[0];
    return spread;
}

static void trace_axis(reading *r, int k, int axis)
{
    hw_builder *b = r->b;
    int64_t dim = weft_hw_dim(r->tensor, k);
    weft_edge edge = r->tensor->edges[k];
    r->at[axis] = r->subscripts[k].count ? OUTSIDE : bend(edge, r->subscripts[k].constant, dim);
    if (r->at[axis] != OUTSIDE)
        return;
    if (axis == 0 && edge == WEFT_EDGE_WRAP && weft_hw_may_leave(b, r->subscripts[k], (hw_range){0, dim - 1}))
        weft_hw_refuse(b->layout, r->read->loc, "wrap along the first axis of '%s', whose ends are a whole frame apart",
                       r->tensor->name);
    r->at[axis] = HW_FOLLOWS;
    r->views[k] = trace(r, k, axis);
}

typedef struct reaching {
    const reading *r;
    hw_lanes channel, chosen; /* Before and after the choice along the other axes. */
} reaching;

static bool is_far(const hw_run *run)
{
    return run->offset > MOST_PENDING_OFFSET || run->offset < -MOST_PENDING_OFFSET;
}

/* Far along the row, as with wrap, a lone earlier element is held, and any other comes from the array's delay line. */
static const hw_node *reach_along_row(void *data, const hw_run *run)
{
    const reaching *to = data;
    hw_builder *b = to->r->b;
    if (!is_far(run))
        return weft_hw_shift(b->graph, to->chosen[run->source], run->offset);
    if (run->offset > 0 || run->first < run->last)
        return choose((choosing){to->r, to->channel[run->source], 0, run->offset});
    const hw_node *is_there = weft_hw_op_by(b->graph, HW_EQ, weft_hw_counter(b, b->last), run->first + run->offset);
    return weft_hw_hold(b->graph, is_there, to->chosen[run->source], 1);
}

/* One channel of the array, as the read's streamed subscripts see it. */
static hw_value look_at(const reading *r, hw_lanes channel)
{
    hw_builder *b = r->b;
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    const hw_view *along_row = NULL;
    bool goes_far = false;
    channel = weft_hw_broadcast(b, channel, r->at);
    for (int lane = 0; lane <= b->lanes; lane++)
        lanes[lane] = choose((choosing){r, channel[lane], 0, 0});
    for (int k = 0; k < r->tensor->rank; k++) {
        if (!r->views[k] || b->layout->tensor_axes[r->tensor->id][k] != b->last)
            continue;
        WEFT_EACH (run, *r->views[k]) {
            along_row = run->offset || run->source != run->lane ? r->views[k] : along_row;
            goes_far |= is_far(run);
            if (run->source == b->lanes)
                lanes[b->lanes] = choose((choosing){r, r->pads[k], 0, 0});
        }
    }
    if (!goes_far)
        return weft_hw_seen(b, along_row, lanes);
    const hw_node **seen = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane <= b->lanes; lane++)
        seen[lane] =
            weft_hw_follow(b, along_row, b->last, lane % b->lanes, reach_along_row, &(reaching){r, channel, lanes});
    return weft_hw_seen(b, NULL, seen);
}

/* ---- Unrolled axes ---- */

static hw_value pick_channel(const reading *r, int k, int64_t channel);

static hw_value pick_at(const reading *r, int k, int64_t channel, hw_int at)
{
    int64_t dim = weft_hw_dim(r->tensor, k), source = bend(r->tensor->edges[k], at, dim);
    return source == OUTSIDE ? look_at(r, weft_hw_new_lanes(r->b, r->pads[k]))
                             : pick_channel(r, k + 1, channel * dim + source);
}

/* A subscript with the same channel, and a range of at most twice the dim. */
static const hw_node *bring_near(hw_graph *g, const hw_node *at, weft_edge edge, int64_t dim)
{
    bool pads = edge == WEFT_EDGE_PAD;
    if (edge < WEFT_EDGE_WRAP)
        return weft_hw_op_by(g, HW_MIN, weft_hw_op_by(g, HW_MAX, at, -pads), dim - !pads);
    if (at->range.most - at->range.least < 2 * dim)
        return at;
    return weft_hw_divide(g, WEFT_OP_MOD, at, weft_hw_const(g, edge == WEFT_EDGE_WRAP ? dim : 2 * (dim - 1)));
}

static hw_value look_up(const reading *r, int k, int64_t channel)
{
    hw_builder *b = r->b;
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    hw_lanes subscript = weft_hw_force(b, r->subscripts[k]);
    for (int lane = 0; lane < b->lanes; lane++) {
        const hw_node *at = bring_near(b->graph, subscript[lane], r->tensor->edges[k], weft_hw_dim(r->tensor, k));
        hw_node lookup = {.kind = HW_LOOKUP, .count = (int)(at->range.most - at->range.least) + 2};
        const hw_node **args = WEFT_NEW_ARRAY(b->arena, const hw_node *, lookup.count);
        args[0] = weft_hw_op_by(b->graph, HW_SUB, at, at->range.least);
        for (int n = 1; n < lookup.count; n++) {
            weft_hw_spend(b, 1 + b->lanes / 4, r->read->loc);
            args[n] = weft_hw_force(b, pick_at(r, k, channel, at->range.least + n - 1))[lane];
            lookup.range = n == 1 ? args[n]->range : weft_hw_hull(lookup.range, args[n]->range);
        }
        lookup.args = args;
        lanes[lane] = lookup.count == 2 ? args[1] : weft_hw_node(b->graph, lookup);
    }
    lanes[b->lanes] = lanes[0];
    return weft_hw_seen(b, NULL, lanes);
}

static hw_value pick_channel(const reading *r, int k, int64_t channel)
{
    while (k < r->tensor->rank && r->b->layout->tensor_axes[r->tensor->id][k] != HW_UNROLLED)
        k++;
    if (k == r->tensor->rank)
        return look_at(r, r->b->arrays[r->tensor->id].channels[channel]);
    return r->subscripts[k].count ? look_up(r, k, channel) : pick_at(r, k, channel, r->subscripts[k].constant);
}

hw_checked weft_hw_read(hw_builder *b, const weft_node *read)
{
    if (b->layout->is_weight[read->id])
        return (hw_checked){.value = weft_hw_read_weight(b, read)};
    const weft_tensor *tensor = read->tensor;
    reading r = {.b = b, .read = read, .tensor = tensor};
    hw_faults faults = {0};
    for (int k = 0; k < tensor->rank; k++) {
        hw_value origin = {.constant = tensor->origins[k]->value.i}, pad = {0};
        r.subscripts[k] = weft_hw_add(b, weft_hw_value_of(b, read->args[k], &faults), -1, origin);
        if (tensor->edges[k] == WEFT_EDGE_PAD)
            pad = weft_hw_value_of(b, tensor->pads[k], &faults);
        r.pads[k] = weft_hw_force(b, pad)[0];
        if (r.pads[k]->variation != HW_STEADY)
            weft_hw_refuse(b->layout, read->loc, "padding that the kernel itself changes");
        if (tensor->edges[k] == WEFT_EDGE_NONE)
            weft_hw_check_subscript(b, read, r.subscripts[k], b->arrays[tensor->id].valid[k], &faults);
        if (b->layout->tensor_axes[tensor->id][k] != HW_UNROLLED)
            trace_axis(&r, k, b->layout->tensor_axes[tensor->id][k]);
    }
    return (hw_checked){pick_channel(&r, 0, 0), faults};
}
