/* Chooses the grid. The order of each array's axes orders the streamed classes, and those that are equally far from the
 * end share an axis. */
#include "verilog/classes.h"

#include <inttypes.h>

enum { PRODUCT_LANES = 8 };

static const int64_t longest_period = (int64_t)1 << 32;

_Noreturn void weft_hw_refuse(const hw_layout *layout, weft_loc loc, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *what = weft_vformat(layout->arena, format, args);
    va_end(args);
    weft_throw_at(layout->arena, WEFT_ERR_SOURCE, loc, "Weft makes no hardware for %s", what);
}

static bool has_side_grid(const planner *p, int tensor)
{
    return p->weight_reads[tensor] && !p->other_uses[tensor] && !p->layout->tree->tensors[tensor]->is_output;
}

/* Returns NULL, or where two orders contradict each other. */
static const ordering *order_axes(planner *p)
{
    const weft_tree *tree = p->layout->tree;
    for (int t = 0; t < tree->tensor_count; t++) {
        axis_class *outer = NULL;
        for (int k = 0; k < tree->tensors[t]->rank; k++) {
            axis_class *c = root(&p->axes[t][k]);
            if (outer && !c->unrolled)
                WEFT_PUSH(p->layout->arena, p->orderings, (ordering){outer, c, tree->tensors[t]->loc});
            outer = c->unrolled ? outer : c;
        }
    }
    for (bool changed = true; changed;) {
        changed = false;
        WEFT_EACH (order, p->orderings) {
            axis_class *outer = root(order->outer), *inner = root(order->inner);
            if (outer->depth > inner->depth)
                continue;
            changed = true;
            outer->depth = inner->depth + 1;
            if (outer->depth == WEFT_MAX_RANK)
                return order;
            p->layout->rank = WEFT_MAX(p->layout->rank, outer->depth + 1);
        }
    }
    return NULL;
}

static int place(planner *p, axis_class *c, bool takes_room)
{
    hw_layout *layout = p->layout;
    int axis = root(c)->unrolled ? HW_UNROLLED : layout->rank - 1 - root(c)->depth;
    if (axis != HW_UNROLLED && takes_room)
        layout->extents[axis] =
            WEFT_MAX(layout->extents[axis], weft_hw_beats(layout, axis, WEFT_MIN(root(c)->extent, INT64_MAX / 2)));
    return axis;
}

static void place_classes(planner *p)
{
    hw_layout *layout = p->layout;
    const weft_tree *tree = layout->tree;
    for (int axis = 0; axis < layout->rank; axis++)
        layout->extents[axis] = 1;
    for (int v = 0; v < tree->variable_count; v++)
        layout->index_axes[v] = place(p, &p->indices[v], true);
    for (int t = 0; t < tree->tensor_count; t++)
        for (int k = 0, rank = tree->tensors[t]->rank; k < rank; k++)
            layout->tensor_axes[t][k] = place(p, &p->axes[t][k], !has_side_grid(p, t) || k < rank - 2);
}

/* A product's index and columns need the last axis, and the batches of its weights the first ones. */
static bool products_fit(const planner *p)
{
    const hw_layout *layout = p->layout;
    int last = layout->rank - 1;
    bool fit = true;
    WEFT_EACH (loop, p->products)
        fit &= layout->index_axes[(*loop)->indices[0]->id] == last &&
               layout->index_axes[layout->columns[(*loop)->id]->id] == last;
    for (int t = 0; t < layout->tree->tensor_count; t++) {
        int rank = layout->tree->tensors[t]->rank, skipped = layout->rank - rank;
        for (int k = 0; k < rank && p->weight_reads[t]; k++)
            fit &= layout->tensor_axes[t][k] == (k < rank - 2 ? k : k + skipped) && (!skipped || has_side_grid(p, t));
    }
    return fit;
}

static void set_strides(hw_layout *layout)
{
    layout->period = 1;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        layout->strides[axis] = layout->period;
        if (layout->extents[axis] > longest_period / layout->period)
            weft_hw_refuse(layout, layout->tree->loc, "a frame of more than %" PRId64 " beats", longest_period);
        layout->period *= layout->extents[axis];
    }
}

/* The grid grows until each matrix of weights has the time to come in. */
static void add_side_grids(const planner *p)
{
    hw_layout *layout = p->layout;
    set_strides(layout);
    for (int t = 0; t < layout->tree->param_count; t++) {
        const weft_tensor *tensor = layout->tree->tensors[t];
        if (!has_side_grid(p, t))
            continue;
        if (layout->sides.count == HW_MAX_SIDE_GRIDS)
            weft_hw_refuse(layout, tensor->loc, "more than %d matrices of weights", HW_MAX_SIDE_GRIDS);
        int axis = tensor->rank - 2;
        int64_t columns = weft_hw_beats(layout, layout->rank - 1, weft_hw_dim(tensor, axis + 1));
        layout->extents[axis] =
            WEFT_MAX(layout->extents[axis], (weft_hw_dim(tensor, axis) * columns - 1) / layout->strides[axis] + 1);
        set_strides(layout);
        WEFT_PUSH(layout->arena, layout->sides, (hw_side_grid){tensor, columns, 0});
    }
    WEFT_EACH (side, layout->sides)
        side->period = layout->extents[side->tensor->rank - 2] * layout->strides[side->tensor->rank - 2];
}

static void check_channels(const planner *p, const weft_tensor *tensor)
{
    bool is_stream = tensor->is_output || (tensor->is_input && p->layout->tensor_axes[tensor->id][0] != HW_UNROLLED);
    int most = is_stream ? HW_MAX_CHANNELS : HW_MAX_UNROLLED;
    int64_t count = weft_hw_channels(p->layout, tensor);
    for (int k = 0; k < tensor->rank && count > most; k++) {
        const axis_class *c = root(&p->axes[tensor->id][k]);
        if (c->unrolled)
            weft_hw_refuse(p->layout, c->loc, "%s: it needs %" PRId64 " values of '%s' at once, and the most is %d",
                           c->unrolled, count, tensor->name, most);
    }
}

static hw_layout *lay_out(weft_arena *arena, const weft_tree *tree, int lanes, bool finds_products)
{
    hw_layout *layout = WEFT_NEW(arena, hw_layout);
    *layout = (hw_layout){.arena = arena,
                          .tree = tree,
                          .rank = 1,
                          .lanes = WEFT_MAX(lanes, 1),
                          .tensor_axes = weft_alloc(arena, (size_t)tree->tensor_count, sizeof *layout->tensor_axes),
                          .index_axes = WEFT_NEW_ARRAY(arena, int, tree->variable_count),
                          .columns = WEFT_NEW_ARRAY(arena, const weft_variable *, tree->loop_count),
                          .is_weight = WEFT_NEW_ARRAY(arena, bool, tree->node_count),
                          .uses = WEFT_NEW_ARRAY(arena, hw_uses, tree->node_count)};
    planner p = {.layout = layout,
                 .finds_products = finds_products,
                 .indices = WEFT_NEW_ARRAY(arena, axis_class, tree->variable_count),
                 .axes = weft_alloc(arena, (size_t)tree->tensor_count, sizeof *p.axes),
                 .weight_reads = WEFT_NEW_ARRAY(arena, int, tree->tensor_count),
                 .other_uses = WEFT_NEW_ARRAY(arena, int, tree->tensor_count)};
    weft_hw_find_classes(&p);
    WEFT_EACH (loop, p.products)
        if (!lanes)
            layout->lanes =
                WEFT_MAX(layout->lanes, (int)WEFT_MIN(weft_hw_fixed_extent((*loop)->indices[0]), PRODUCT_LANES));
    const ordering *conflict = order_axes(&p);
    if (!conflict)
        place_classes(&p);
    if (p.products.count && (conflict || !products_fit(&p)))
        return lay_out(arena, tree, lanes, false);
    if (conflict)
        weft_hw_refuse(layout, conflict->loc, "a transpose: each array must be used in the order of its axes");
    for (int t = 0; t < tree->tensor_count; t++)
        check_channels(&p, tree->tensors[t]);
    add_side_grids(&p);
    return layout;
}

hw_layout *weft_hw_lay_out(weft_arena *arena, const weft_tree *tree, int lanes)
{
    return lay_out(arena, tree, lanes, true);
}

int weft_hw_side_of(const hw_layout *layout, const weft_tensor *tensor)
{
    for (int k = 0; k < layout->sides.count; k++)
        if (layout->sides.items[k].tensor->id == tensor->id)
            return k;
    return -1;
}

int64_t weft_hw_channels(const hw_layout *layout, const weft_tensor *tensor)
{
    int64_t count = 1;
    for (int k = 0; k < tensor->rank; k++)
        count *= layout->tensor_axes[tensor->id][k] == HW_UNROLLED ? weft_hw_dim(tensor, k) : 1;
    return count;
}
