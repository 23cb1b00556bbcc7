/* Expressions and statements. Each statement leaves a new version of its arrays, so time steps are stages in a row. */
#include "verilog/build.h"

#include <inttypes.h>

enum { MOST_WORK = 4000000 };

void weft_hw_spend(hw_builder *b, int64_t work, weft_loc loc)
{
    if ((b->work += work) > MOST_WORK)
        weft_hw_refuse(b->layout, loc, "a kernel that unrolls to more than %d operations", MOST_WORK);
}

void weft_hw_bind(hw_builder *b, const weft_variable *variable, hw_value value, unsigned axes)
{
    b->bindings[variable->id] = (hw_binding){value, axes};
    b->epoch = ++b->epochs;
}

const hw_node *weft_hw_counter(hw_builder *b, int axis)
{
    return weft_hw_node(b->graph,
                        (hw_node){.kind = HW_COORDINATE, .index = axis, .range = {0, b->layout->extents[axis] - 1}});
}

hw_value weft_hw_coordinate(hw_builder *b, int axis)
{
    const hw_node *counter = weft_hw_counter(b, axis), **lanes = weft_hw_new_lanes(b, counter);
    for (int lane = 0; lane <= b->lanes && axis == b->last; lane++)
        lanes[lane] =
            weft_hw_op_by(b->graph, HW_ADD, weft_hw_op_by(b->graph, HW_MUL, counter, b->lanes), lane % b->lanes);
    return weft_hw_seen(b, NULL, lanes);
}

hw_range weft_hw_beats_in(const hw_builder *b, int axis, hw_range elements, int lane)
{
    if (axis != b->last)
        return elements;
    return (hw_range){(elements.least - lane + b->lanes - 1) / b->lanes,
                      (elements.most - lane + b->lanes) / b->lanes - 1};
}

hw_value weft_hw_value_of(hw_builder *b, const weft_node *node, hw_faults *faults)
{
    hw_checked checked = weft_hw_evaluate(b, node);
    weft_hw_add_faults(b, faults, checked.faults);
    return checked.value;
}

static hw_checked evaluate_op(hw_builder *b, const weft_node *node)
{
    bool is_lazy = node->op == WEFT_OP_AND || node->op == WEFT_OP_OR || node->op == WEFT_OP_SELECT;
    hw_checked result = {0};
    hw_value args[3] = {0};
    for (int k = 0; k < node->arg_count; k++) {
        bool if_true = k == 1 && node->op != WEFT_OP_OR;
        if (is_lazy && k && !args[0].count && (args[0].constant != 0) != if_true)
            continue;
        hw_checked arg = weft_hw_evaluate(b, node->args[k]);
        args[k] = b->product ? weft_hw_pass_along(b, node, node->args[k], arg.value) : arg.value;
        weft_hw_add_faults(b, &result.faults,
                           is_lazy && k ? weft_hw_guard(b, arg.faults, args[0], if_true) : arg.faults);
    }
    if (node->op == WEFT_OP_SELECT && !args[0].count)
        result.value = args[args[0].constant ? 1 : 2];
    else
        result.value = weft_hw_apply(b, node->op, node->args[0]->type, node->type, args, node->loc);
    return result;
}

static hw_checked evaluate_result(hw_builder *b, const weft_node *node)
{
    struct hw_loop_memo *memo = &b->loops[node->loop->id];
    int64_t epoch = b->epoch;
    if (memo->epoch != epoch) {
        *memo = (struct hw_loop_memo){epoch, WEFT_NEW_ARRAY(b->arena, hw_value, node->loop->width), {0}};
        weft_hw_run_loop(b, node, memo);
        b->epoch = epoch;
    }
    return (hw_checked){memo->results[node->position], memo->faults};
}

hw_checked weft_hw_evaluate(hw_builder *b, const weft_node *node)
{
    struct hw_memo *memo = &b->nodes[node->id];
    if (memo->epoch == b->epoch)
        return memo->result;
    hw_checked result = {0};
    switch (node->kind) {
    case WEFT_NODE_CONST: result.value.constant = weft_hw_number(b->graph, node->type, node->value)->value; break;
    case WEFT_NODE_SIZE: weft_hw_refuse(b->layout, node->loc, "a dynamic size");
    case WEFT_NODE_VARIABLE: result.value = b->bindings[node->variable->id].value; break;
    case WEFT_NODE_READ: result = weft_hw_read(b, node); break;
    case WEFT_NODE_OP: result = evaluate_op(b, node); break;
    case WEFT_NODE_RESULT: result = evaluate_result(b, node);
    }
    weft_hw_spend(b, 1 + (b->lanes + result.value.count) / 8, node->loc);
    *memo = (struct hw_memo){b->epoch, result};
    return result;
}

/* ---- Statements ---- */

typedef struct writing {
    const weft_statement *statement;
    const weft_write *write;
    hw_array *array; /* The new version. */
} writing;

static hw_value place_along(hw_builder *b, const weft_write *write, int k, hw_faults *faults)
{
    hw_value origin = {.constant = write->tensor->origins[k]->value.i};
    return weft_hw_add(b, weft_hw_value_of(b, write->subscripts[k], faults), -1, origin);
}

static void check_write(hw_builder *b, const weft_write *write, int k, hw_range places)
{
    if (!weft_hw_covers((hw_range){0, weft_hw_dim(write->tensor, k) - 1}, places))
        weft_throw_at(b->arena, WEFT_ERR_SOURCE, write->loc, "a write falls outside '%s'", write->tensor->name);
}

/* Binds the streamed indices so that each element is worked out at its own position, and sets the box to those. */
static void aim(hw_builder *b, const writing *w, hw_faults *faults)
{
    const weft_tensor *tensor = w->write->tensor;
    const weft_variable *along[WEFT_MAX_RANK] = {0};
    b->box = (hw_box){0};
    b->epoch = ++b->epochs;
    for (int k = 0; k < w->statement->index_count; k++) {
        const weft_variable *index = w->statement->indices[k];
        int axis = b->layout->index_axes[index->id];
        if (axis == HW_UNROLLED)
            continue;
        if (along[axis])
            weft_hw_refuse(b->layout, w->write->loc, "a scatter");
        along[axis] = index;
        weft_hw_bind(b, index, weft_hw_add(b, weft_hw_coordinate(b, axis), 1, weft_hw_value_of(b, index->lo, faults)),
                     1U << axis);
    }
    for (int k = 0; k < tensor->rank; k++) {
        int axis = b->layout->tensor_axes[tensor->id][k];
        if (axis == HW_UNROLLED)
            continue;
        const weft_variable *index = along[axis];
        hw_value first =
            weft_hw_add(b, place_along(b, w->write, k, faults), index ? -1 : 0, weft_hw_coordinate(b, axis));
        if (first.count)
            weft_hw_refuse(b->layout, w->write->loc, "a scatter, or a write with a stride");
        b->box.axes[axis] = (hw_range){first.constant, first.constant + (index ? weft_hw_fixed_extent(index) - 1 : 0)};
        check_write(b, w->write, k, b->box.axes[axis]);
        if (index)
            weft_hw_bind(b, index, weft_hw_add(b, b->bindings[index->id].value, -1, first), 1U << axis);
        along[axis] = NULL;
    }
    for (int axis = 0; axis <= b->last; axis++)
        if (along[axis])
            weft_hw_refuse(b->layout, w->write->loc, "a scatter");
}

/* The value inside the box, and what the array had outside it. */
static hw_lanes patch(hw_builder *b, const weft_tensor *tensor, hw_lanes value, hw_lanes old)
{
    const hw_node **lanes = weft_hw_new_lanes(b, NULL);
    for (int lane = 0; lane < b->lanes; lane++) {
        const hw_node *is_inside = weft_hw_const(b->graph, 1);
        for (int k = 0; k < tensor->rank; k++) {
            int axis = b->layout->tensor_axes[tensor->id][k];
            if (axis == HW_UNROLLED || weft_hw_covers(b->box.axes[axis], (hw_range){0, weft_hw_dim(tensor, k) - 1}))
                continue;
            hw_range beats = weft_hw_beats_in(b, axis, b->box.axes[axis], lane);
            is_inside = weft_hw_op(b->graph, HW_AND, is_inside,
                                   weft_hw_within(b->graph, weft_hw_counter(b, axis), beats.least, beats.most));
        }
        lanes[lane] = weft_hw_select(b->graph, is_inside, value[lane], old[lane]);
    }
    lanes[b->lanes] = lanes[0];
    return lanes;
}

static hw_value add_to(hw_builder *b, const weft_write *write, hw_lanes old, hw_value value)
{
    weft_type type = write->tensor->type, wide = weft_types[type].wide;
    hw_value both[] = {weft_hw_seen(b, NULL, old), value};
    both[0] = weft_hw_apply(b, WEFT_OP_ADD, wide, wide, both, write->loc);
    return weft_hw_apply(b, WEFT_OP_CAST, wide, type, both, write->loc);
}

static void write_channel(hw_builder *b, const writing *w)
{
    const weft_write *write = w->write;
    const weft_tensor *tensor = write->tensor;
    const int *axes = b->layout->tensor_axes[tensor->id];
    hw_faults faults = {0};
    int64_t channel = 0;
    aim(b, w, &faults);
    for (int k = 0; k < tensor->rank; k++) {
        if (axes[k] != HW_UNROLLED)
            continue;
        hw_value place = place_along(b, write, k, &faults);
        if (place.count)
            weft_hw_refuse(b->layout, write->loc, "a scatter");
        check_write(b, write, k, (hw_range){place.constant, place.constant});
        channel = channel * weft_hw_dim(tensor, k) + (int64_t)place.constant;
    }
    hw_lanes *target = &w->array->channels[channel];
    hw_value value = weft_hw_value_of(b, write->value, &faults);
    hw_lanes lanes = weft_hw_force(b, write->kind == WEFT_WRITE_ADD ? add_to(b, write, *target, value) : value);
    *target = write->kind == WEFT_WRITE_DEFINE ? lanes : patch(b, tensor, lanes, *target);
    if (w->statement->is_let && faults.count) {
        weft_hw_trim_box(b, faults);
        for (int k = 0; k < tensor->rank; k++) {
            hw_range *valid = &w->array->valid[k], kept = axes[k] == HW_UNROLLED ? *valid : b->box.axes[axes[k]];
            *valid = (hw_range){WEFT_MAX(valid->least, kept.least), WEFT_MIN(valid->most, kept.most)};
        }
    }
    weft_hw_refuse_faults(b, faults);
}

static void unroll_statement(hw_builder *b, const writing *w, int level)
{
    if (level == w->statement->index_count) {
        write_channel(b, w);
        return;
    }
    const weft_variable *index = w->statement->indices[level];
    int64_t extent = weft_hw_fixed_extent(index);
    for (int64_t step = 0; step < (b->layout->index_axes[index->id] == HW_UNROLLED ? extent : extent > 0); step++) {
        weft_hw_spend(b, 1, w->write->loc);
        weft_hw_bind(b, index, (hw_value){.constant = index->lo->value.i + step}, 0);
        unroll_statement(b, w, level + 1);
    }
}

void weft_hw_run_statement(hw_builder *b, const weft_statement *statement)
{
    hw_array *versions = WEFT_NEW_ARRAY(b->arena, hw_array, statement->write_count);
    for (int k = 0; k < statement->write_count; k++) {
        const weft_write *write = b->graph->owner = &statement->writes[k];
        hw_array *array = &versions[k];
        *array = b->arrays[write->tensor->id];
        for (int earlier = 0; earlier < k; earlier++)
            *array = statement->writes[earlier].tensor == write->tensor ? versions[earlier] : *array;
        array->channels = weft_copy(b->arena, array->channels, (size_t)weft_hw_channels(b->layout, write->tensor),
                                    sizeof *array->channels);
        unroll_statement(b, &(writing){statement, write, array}, 0);
    }
    for (int k = 0; k < statement->write_count; k++)
        b->arrays[statement->writes[k].tensor->id] = versions[k];
}
