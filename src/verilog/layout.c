/* Chooses the grid. Axes and indices that meet in a subscript form a class, which is streamed or unrolled as a whole.
 * The order of each array's axes then orders the streamed classes. */
#include "verilog/layout.h"

#include <inttypes.h>

enum { MOST_FEATURES = 16, LONG_WINDOW = 64, PRODUCT_LANES = 8 };

static const int64_t longest_period = (int64_t)1 << 32;

typedef struct axis_class {
    struct axis_class *parent;
    int64_t extent;
    int depth; /* The streamed axes that must come after it. */
    bool has_index, has_array, has_param, has_constant, in_product;
    bool is_outer;        /* Of an index alone: it is a statement's. */
    const char *unrolled; /* NULL, or what a message may blame. */
    weft_loc loc;         /* Of that. */
} axis_class;

typedef struct ordering {
    axis_class *outer, *inner;
    weft_loc loc;
} ordering;

typedef struct planner {
    hw_layout *layout;
    bool finds_products;
    axis_class *indices, (*axes)[WEFT_MAX_RANK]; /* By variable, and by tensor. */
    int *weight_reads, *other_uses;              /* By tensor. */
    WEFT_LIST(ordering) orderings;
    WEFT_LIST(const weft_tree_loop *) products;
} planner;

_Noreturn void weft_hw_refuse(const hw_layout *layout, weft_loc loc, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *what = weft_vformat(layout->arena, format, args);
    va_end(args);
    weft_throw_at(layout->arena, WEFT_ERR_SOURCE, loc, "Weft makes no hardware for %s", what);
}

static axis_class *root(axis_class *c)
{
    while (c->parent)
        c = c->parent;
    return c;
}

static void unroll(axis_class *c, const char *why, weft_loc loc)
{
    if (!(c = root(c))->unrolled) {
        c->unrolled = why;
        c->loc = loc;
    }
}

static void join(axis_class *a, axis_class *b)
{
    if ((a = root(a)) == (b = root(b)))
        return;
    b->parent = a;
    a->extent = WEFT_MAX(a->extent, b->extent);
    a->has_index |= b->has_index;
    a->has_array |= b->has_array;
    a->has_param |= b->has_param;
    a->has_constant |= b->has_constant;
    a->in_product |= b->in_product;
    if (b->unrolled)
        unroll(a, b->unrolled, b->loc);
}

static axis_class *class_of(planner *p, const weft_variable *index)
{
    axis_class *c = root(&p->indices[index->id]);
    c->has_index = true;
    c->extent = WEFT_MAX(c->extent, weft_hw_fixed_extent(index));
    return c;
}

/* In y + r the stream runs along y, and r is a window. */
static bool carries_better(const planner *p, const weft_variable *a, const weft_variable *b)
{
    int64_t of_a = weft_hw_fixed_extent(a), of_b = weft_hw_fixed_extent(b);
    bool is_outer = p->indices[a->id].is_outer;
    return is_outer != p->indices[b->id].is_outer && WEFT_MAX(of_a, of_b) <= LONG_WINDOW ? is_outer : of_a > of_b;
}

/* An index whose bounds move stands for those that move them. */
static void find_carrier(planner *p, const weft_node *node, weft_loc loc, const weft_variable **carrier)
{
    WEFT_EACH (at, weft_hw_uses(p->layout, node)->variables) {
        const weft_variable *index = *at;
        if (!index->lo || index == *carrier)
            continue;
        if (weft_hw_fixed_extent(index) < 0) {
            find_carrier(p, index->lo, loc, carrier);
            find_carrier(p, index->hi, loc, carrier);
            continue;
        }
        bool takes_over = !*carrier || carries_better(p, index, *carrier);
        if (*carrier)
            unroll(class_of(p, takes_over ? *carrier : index), "a window this large", loc);
        *carrier = takes_over ? index : *carrier;
    }
}

static void link_access(planner *p, const weft_tensor *tensor, const weft_node *const *subscripts, int count,
                        weft_loc loc, bool writes)
{
    for (int k = 0; k < count; k++) {
        axis_class *axis = &p->axes[tensor->id][k];
        const weft_variable *carrier = NULL;
        if (weft_hw_uses(p->layout, subscripts[k])->reads_data) {
            if (writes)
                weft_hw_refuse(p->layout, loc, "a scatter");
            unroll(axis, "a gather from an array this large", loc);
            continue;
        }
        find_carrier(p, subscripts[k], loc, &carrier);
        if (carrier)
            join(axis, class_of(p, carrier));
        else
            root(axis)->has_constant = true;
    }
}

static void note_loop(void *data, const weft_node *node)
{
    planner *p = data;
    const weft_tree_loop *loop = node->loop;
    if (node->kind != WEFT_NODE_RESULT)
        return;
    for (int k = 0; k < loop->index_count; k++) {
        axis_class *c = class_of(p, loop->indices[k]);
        if (loop->kind == WEFT_LOOP_FOLD || weft_hw_fixed_extent(loop->indices[k]) < 0)
            unroll(c, "a fold along a stream", node->loc);
    }
    const weft_variable *rows = p->finds_products ? weft_hw_find_product(p->layout, loop) : NULL;
    if (rows) {
        axis_class *column = class_of(p, p->layout->columns[loop->id]);
        column->in_product = class_of(p, loop->indices[0])->in_product = true;
        WEFT_PUSH(p->layout->arena, p->orderings, (ordering){class_of(p, rows), column, node->loc});
        WEFT_PUSH(p->layout->arena, p->products, loop);
    }
}

static void note_read(void *data, const weft_node *node)
{
    planner *p = data;
    if (node->kind != WEFT_NODE_READ || node->tensor->table)
        return;
    bool is_weight = p->layout->is_weight[node->id];
    (is_weight ? p->weight_reads : p->other_uses)[node->tensor->id]++;
    link_access(p, node->tensor, node->args, node->arg_count - 2 * is_weight, node->loc, false);
    for (int k = node->arg_count - 2; is_weight && k < node->arg_count; k++)
        root(&p->axes[node->tensor->id][k])->in_product = true;
}

static void make_classes(planner *p)
{
    const weft_tree *tree = p->layout->tree;
    const weft_statement *end = tree->statements + tree->statement_count;
    for (int t = 0; t < tree->tensor_count; t++)
        for (int k = 0; k < tree->tensors[t]->rank; k++)
            p->axes[t][k] = (axis_class){.extent = weft_hw_dim(tree->tensors[t], k),
                                         .has_array = true,
                                         .has_param = t < tree->param_count,
                                         .unrolled = tree->tensors[t]->table ? "a table this large" : NULL,
                                         .loc = tree->tensors[t]->loc};
    for (const weft_statement *s = tree->statements; s < end; s++) {
        for (int k = 0; k < s->index_count; k++) {
            if (weft_hw_fixed_extent(s->indices[k]) < 0)
                weft_hw_refuse(p->layout, s->loc, "a range that depends on data");
            p->indices[s->indices[k]->id].is_outer = true;
            class_of(p, s->indices[k]);
        }
    }
    weft_hw_visit(p->layout, note_loop, p);
    for (const weft_statement *s = tree->statements; s < end; s++) {
        for (const weft_write *write = s->writes; write < s->writes + s->write_count; write++) {
            p->other_uses[write->tensor->id]++;
            link_access(p, write->tensor, write->subscripts, write->tensor->rank, write->loc, true);
        }
    }
    weft_hw_visit(p->layout, note_read, p);
}

static bool is_channel(const axis_class *c, int rank)
{
    return c->extent <= (rank > 3 ? MOST_FEATURES : HW_MAX_COLOURS) && rank + c->has_constant > 2;
}

/* A parameter's short last axis is unrolled, as are last axes that no index runs along. */
static void unroll_channels(planner *p, const weft_tensor *param)
{
    int64_t values = 1;
    for (int k = param->rank - 1; k >= 0; k--) {
        axis_class *c = root(&p->axes[param->id][k]);
        values *= weft_hw_dim(param, k);
        if (!c->in_product &&
            (c->has_index ? k == param->rank - 1 && is_channel(c, param->rank) : values <= HW_MAX_CHANNELS))
            unroll(c, "so many channels", param->loc);
        if (!c->unrolled)
            return;
    }
}

/* In a stream, the axes after an unrolled one lie in the same beat. */
static bool unroll_inner_axes(planner *p, const weft_tensor *param)
{
    bool changed = false;
    for (int k = 1; k < param->rank; k++) {
        axis_class *outer = root(&p->axes[param->id][k - 1]), *inner = root(&p->axes[param->id][k]);
        changed |= outer->unrolled && !inner->unrolled;
        if (outer->unrolled)
            unroll(inner, outer->unrolled, outer->loc);
    }
    return changed;
}

static void choose_unrolled(planner *p)
{
    const weft_tree *tree = p->layout->tree;
    for (int t = 0; t < tree->param_count; t++)
        unroll_channels(p, tree->tensors[t]);
    for (int v = 0; v < tree->variable_count; v++) {
        axis_class *c = root(&p->indices[v]);
        if (!c->has_param && !c->in_product && c->extent <= (c->has_array ? HW_MAX_CHANNELS : HW_MAX_UNROLLED))
            unroll(c, "a let this large", tree->loc);
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (int t = 0; t < tree->param_count; t++)
            changed |= unroll_inner_axes(p, tree->tensors[t]);
    }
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
    make_classes(&p);
    choose_unrolled(&p);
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
        if (layout->sides.items[k].tensor == tensor)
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
