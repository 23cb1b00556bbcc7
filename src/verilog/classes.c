/* Joins axes and indices into classes. Windows, folds, gathers and channels are unrolled, and the rest is streamed. */
#include "verilog/classes.h"

enum { MOST_FEATURES = 16, LONG_WINDOW = 64 };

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

void weft_hw_find_classes(planner *p)
{
    make_classes(p);
    choose_unrolled(p);
}
