/* From a tree to a design: the streams at both ends, and the steps in between. */
#include "verilog/design.h"

#include "lang/lang.h"
#include "verilog/build.h"

static void check_tree(weft_arena *arena, const weft_tree *tree, int lanes)
{
    const hw_layout none = {.arena = arena};
    if (lanes > HW_MAX_LANES)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "a beat may have at most %d lanes, not %d", HW_MAX_LANES, lanes);
    if (tree->block)
        weft_hw_refuse(&none, tree->block->loc, "'%s'", weft_block_keyword(tree->block));
    if (tree->ranking)
        weft_hw_refuse(&none, tree->ranking->loc, "'%s'", tree->ranking->loop->name);
    if (tree->complex_loc.source)
        weft_hw_refuse(&none, tree->complex_loc, "complex numbers");
    if (tree->size_count)
        weft_hw_refuse(&none, tree->loc, "a dynamic size, such as %s", tree->size_names[0]);
    for (int t = 0; t < tree->tensor_count; t++) {
        const weft_tensor *tensor = tree->tensors[t];
        if (t < tree->param_count && weft_types[tensor->type].is_float && tensor->type != WEFT_F32)
            weft_hw_refuse(&none, tensor->loc, "%s: it takes integers and f32", weft_types[tensor->type].name);
        if (!weft_tensor_shape(tensor, NULL, NULL))
            weft_hw_refuse(&none, tensor->loc, "an empty array");
    }
}

static hw_stream stream_of(const hw_layout *layout, const weft_tensor *tensor, bool is_output)
{
    hw_stream stream = {tensor, is_output, NULL, 1, (int)weft_hw_channels(layout, tensor), 1, 1, 0};
    for (int k = 0; k < tensor->rank; k++) {
        int axis = layout->tensor_axes[tensor->id][k];
        if (axis == layout->rank - 1) {
            stream.lanes = layout->lanes;
            stream.row_length = weft_hw_dim(tensor, k);
        } else if (axis != HW_UNROLLED) {
            stream.rows *= weft_hw_dim(tensor, k);
        }
    }
    return stream;
}

/* Whether the position has a beat of the parameter, or with `only_last` its last. */
static const hw_node *has_beat(hw_builder *b, const weft_tensor *tensor, bool only_last)
{
    hw_graph *g = b->graph;
    int side = weft_hw_side_of(b->layout, tensor), axes = side < 0 ? b->layout->rank : tensor->rank - 1;
    const hw_node *truth =
        only_last ? weft_hw_const(g, 1) : weft_hw_node(g, (hw_node){.kind = HW_ACTIVE, .range = {0, 1}});
    for (int axis = 0; axis < axes; axis++) {
        int64_t beats = 1;
        for (int k = 0; k < tensor->rank; k++)
            if (side < 0 ? b->layout->tensor_axes[tensor->id][k] == axis : k == axis)
                beats = weft_hw_beats(b->layout, axis, weft_hw_dim(tensor, k));
        const hw_node *counter =
            side >= 0 && axis == axes - 1 ? weft_hw_side_counter(b, side, false) : weft_hw_counter(b, axis);
        truth = weft_hw_op(g, HW_AND, truth, weft_hw_within(g, counter, only_last ? beats - 1 : 0, beats - 1));
    }
    return truth;
}

static void add_input(hw_design *d, hw_builder *b, const weft_tensor *tensor)
{
    hw_stream stream = stream_of(b->layout, tensor, false);
    hw_node value = {.kind = HW_PORT, .index = tensor->id};
    if (tensor->rank && b->layout->tensor_axes[tensor->id][0] != HW_UNROLLED) {
        const hw_node *is_due = has_beat(b, tensor, false);
        stream.node = weft_hw_node(
            b->graph, (hw_node){.kind = HW_INPUT, .index = tensor->id, .count = 1, .args = &is_due, .range = {0, 1}});
        value = (hw_node){.kind = HW_ELEMENT, .index = tensor->id, .count = 1, .args = &stream.node};
    }
    value.range = weft_hw_type_range(tensor->type == WEFT_BOOL ? WEFT_U8 : tensor->type);
    for (int channel = 0; channel < stream.channels; channel++) {
        const hw_node **lanes = weft_hw_new_lanes(b, NULL);
        for (int lane = 0; lane <= b->lanes; lane++) {
            value.value = lane % stream.lanes * stream.channels + channel;
            lanes[lane] = weft_hw_node(b->graph, value);
            if (tensor->type == WEFT_BOOL)
                lanes[lane] = weft_hw_not(b->graph, weft_hw_op_by(b->graph, HW_EQ, lanes[lane], 0));
        }
        b->arrays[tensor->id].channels[channel] = lanes;
    }
    WEFT_PUSH(b->arena, d->streams, stream);
}

static void add_output(hw_design *d, hw_builder *b, const weft_tensor *tensor)
{
    hw_graph *g = b->graph;
    hw_stream stream = stream_of(b->layout, tensor, true);
    hw_nodes args = {0};
    const hw_node *is_whole = weft_hw_const(g, 1);
    if (weft_hw_has_keep(&stream))
        is_whole = weft_hw_not(g, weft_hw_op_by(g, HW_EQ, weft_hw_counter(b, b->last), weft_hw_row_beats(&stream) - 1));
    WEFT_PUSH(b->arena, args, has_beat(b, tensor, false));
    WEFT_PUSH(b->arena, args, has_beat(b, tensor, true));
    WEFT_PUSH(b->arena, args, is_whole);
    for (int lane = 0; lane < stream.lanes; lane++) {
        for (int channel = 0; channel < stream.channels; channel++) {
            const hw_node *value = b->arrays[tensor->id].channels[channel][lane];
            WEFT_PUSH(b->arena, args,
                      lane < stream.row_length % stream.lanes
                          ? value
                          : weft_hw_select(g, is_whole, value, weft_hw_const(g, 0)));
        }
    }
    stream.node = weft_hw_node(
        g, (hw_node){.kind = HW_OUTPUT, .index = tensor->id, .count = args.count, .args = args.items, .range = {0, 1}});
    WEFT_PUSH(b->arena, d->streams, stream);
}

static void declare_array(hw_builder *b, const weft_tensor *tensor)
{
    hw_array *array = &b->arrays[tensor->id];
    int64_t channels = weft_hw_channels(b->layout, tensor);
    array->channels = WEFT_NEW_ARRAY(b->arena, hw_lanes, channels);
    for (int k = 0; k < tensor->rank; k++)
        array->valid[k] = (hw_range){0, weft_hw_dim(tensor, k) - 1};
    for (int64_t k = 0; tensor->table && k < channels; k++)
        array->channels[k] = weft_hw_new_lanes(b, weft_hw_number(b->graph, tensor->type, tensor->table[k]));
}

const weft_hardware *weft_make_hardware(weft_arena *arena, const weft_tree *tree, int lanes)
{
    check_tree(arena, tree, lanes);
    hw_design *d = WEFT_NEW(arena, hw_design);
    *d = (hw_design){.name = tree->name, .layout = weft_hw_lay_out(arena, tree, lanes), .graph = {.arena = arena}};
    hw_builder b = {.arena = arena,
                    .graph = &d->graph,
                    .layout = d->layout,
                    .lanes = d->layout->lanes,
                    .last = d->layout->rank - 1,
                    .arrays = WEFT_NEW_ARRAY(arena, hw_array, tree->tensor_count),
                    .bindings = WEFT_NEW_ARRAY(arena, hw_binding, tree->variable_count),
                    .nodes = WEFT_NEW_ARRAY(arena, struct hw_memo, tree->node_count),
                    .loops = WEFT_NEW_ARRAY(arena, struct hw_loop_memo, tree->loop_count),
                    .probe = {.arena = arena}};
    for (int t = 0; t < tree->tensor_count; t++) {
        declare_array(&b, tree->tensors[t]);
        if (tree->tensors[t]->is_input)
            add_input(d, &b, tree->tensors[t]);
    }
    for (int k = 0; k < tree->statement_count; k++)
        weft_hw_run_statement(&b, &tree->statements[k]);
    d->graph.owner = NULL;
    for (int p = 0; p < tree->param_count; p++)
        if (tree->tensors[p]->is_output)
            add_output(d, &b, tree->tensors[p]);
    d->arrays = b.notes;
    weft_hw_make_netlist(d);
    weft_hardware *hardware = WEFT_NEW(arena, weft_hardware);
    const char *explanation = weft_hw_explain(arena, d);
    *hardware = (weft_hardware){weft_hw_print(arena, d, explanation), weft_hw_print_bench(arena, d), explanation, d};
    return hardware;
}
