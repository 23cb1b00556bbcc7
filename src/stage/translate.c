/* Makes a stage of each statement. */
#include "stage/translate.h"

#include "stage/region.h"

enum { MOST_REPEATED_READS = 4, MOST_REPEATED_OPERATIONS = 64 };

static void count_uses(weft_translator *t, const weft_node *node)
{
    if (t->uses[node->id]++)
        return;
    for (int k = 0; k < node->arg_count; k++)
        count_uses(t, node->args[k]);
    for (int k = 0; node->kind == WEFT_NODE_RESULT && node->position == 0 && k < node->loop->width; k++) {
        const weft_node *const *parts[] = {node->loop->first, node->loop->terms, node->loop->next};
        for (int part = 0; part < WEFT_COUNT(parts); part++)
            if (parts[part])
                count_uses(t, parts[part][k]);
    }
}

static void declare_tensor(weft_translator *t, const weft_tensor *tensor)
{
    const weft_request *request = t->pipeline->request;
    const weft_expr *dims[WEFT_MAX_RANK];
    weft_param_layout layout = {0};
    for (int k = 0; k < tensor->rank; k++)
        dims[k] = weft_translate_node(t, tensor->dims[k]).value;
    weft_buffer *buffer = weft_new_temporary(t->ir, tensor->name, tensor->type, tensor->rank, dims);
    t->buffers[tensor->id] = buffer;
    if (tensor->kind == WEFT_TENSOR_TABLE) {
        buffer->space = WEFT_SPACE_TABLE;
        buffer->table = tensor->table;
        buffer->count = tensor->rank ? dims[0]->value.i * buffer->strides[0]->value.i : 1;
        buffer->align_bytes = weft_types[tensor->type].bytes;
    }
    if (tensor->kind != WEFT_TENSOR_PARAM)
        return;
    if (request->layouts)
        layout = request->layouts[tensor->id];
    buffer->place.param = tensor->id;
    if (layout.misaligned || !weft_declared_rank(tensor))
        buffer->align_bytes = weft_types[tensor->type].bytes;
    const weft_expr *bytes = weft_int(t->ir, weft_types[tensor->type].bytes * (tensor->is_input + tensor->is_output));
    for (int k = 0; k < tensor->rank; k++) {
        buffer->edges[k] = tensor->edges[k];
        buffer->strides[k] = layout.strided ? weft_int(t->ir, layout.strides[k]) : buffer->strides[k];
        for (int inner = 0; inner < tensor->rank && layout.strided; inner++)
            if (layout.spans[k] >> inner & 1)
                buffer->strides[k] = weft_mul(t->ir, buffer->strides[k], dims[inner]);
        bytes = weft_mul(t->ir, bytes, dims[k]);
    }
    bool is_by_value = weft_is_scalar_input(tensor) && !layout.in_memory;
    for (int part = 0; is_by_value && part <= tensor->is_complex; part++) {
        weft_var *var = weft_new_var(t->ir, tensor->name, weft_types[tensor->type].wide, WEFT_VAR_SCALAR);
        var->position = tensor->id;
        var->part = part;
        t->scalars[2 * tensor->id + part] = var->expr;
    }
    if (!is_by_value)
        t->pipeline->traffic_bytes = weft_add(t->ir, t->pipeline->traffic_bytes, bytes);
}

static void add_fault_store(weft_translator *t, weft_stage *stage, const weft_expr *fault)
{
    const weft_expr *failed = weft_operate2(t->ir, WEFT_OP_NE, fault, weft_truth(t->ir, false));
    if (!weft_is_int(fault, 0))
        WEFT_PUSH(t->ir->arena, stage->stores,
                  (weft_store){.buffer = t->pipeline->fault_flag, .value = fault, .guard = failed});
}

/* A range that comes from data may be absurd. If it is a subscript, one step more than the dim already fails. */
static const weft_expr *capped(weft_translator *t, const weft_statement *statement, const weft_variable *index,
                               const weft_expr *extent)
{
    const weft_write *write = statement->writes;
    for (int k = 0; k < write->tensor->rank && !weft_host_knows(extent); k++)
        if (write->subscripts[k]->kind == WEFT_NODE_VARIABLE && write->subscripts[k]->variable == index)
            return weft_min(t->ir, extent, weft_addi(t->ir, t->buffers[write->tensor->id]->dims[k], 1));
    return extent;
}

/* A stage without stores, over the axes of this one that e needs. */
static weft_stage *stage_for(weft_ir *ir, const weft_stage *stage, const weft_expr *e)
{
    weft_stage *own = WEFT_NEW(ir->arena, weft_stage);
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        if (!e || weft_uses(e, axis) || !weft_host_knows(axis->hi) || axis->hi->most <= 0)
            own->axes[own->axis_count++] = axis;
    }
    return own;
}

/* Whether each reader can work the fault out for itself: it is short, and what it reads never changes. */
static bool is_repeatable(const weft_translator *t, const weft_expr *fault)
{
    const weft_tree *tree = t->pipeline->request->tree;
    weft_exprs reads = weft_collect(t->ir, &fault, 1, WEFT_EXPR_READ);
    if (fault->has_loop || reads.count > MOST_REPEATED_READS ||
        weft_collect(t->ir, &fault, 1, WEFT_EXPR_OP).count > MOST_REPEATED_OPERATIONS)
        return false;
    for (int k = 0; k < tree->tensor_count; k++) {
        WEFT_EACH (read, reads) {
            if ((*read)->buffer == t->buffers[k] && t->writes[k] + tree->tensors[k]->is_input > 1)
                return false;
        }
    }
    return true;
}

/* Leaves the fault of a let's element to its readers. If the let is written again, each element has a stored one. */
static void defer_fault(weft_translator *t, const weft_stage *stage, const weft_store *store, int tensor,
                        const weft_expr *fault)
{
    weft_let_fault *let = &t->let_faults[tensor];
    weft_stage own = {.axis_count = store->buffer->rank};
    for (int k = 0; k < own.axis_count; k++)
        own.axes[k] = let->axes[k] = stage->axes[weft_axis_of(stage, store->subscripts[k])];
    let->fault = fault;
    t->pipeline->is_staged_anew = true;
    if (t->writes[tensor] == 1 && is_repeatable(t, fault))
        return;
    weft_stage *storing = stage_for(t->ir, &own, t->writes[tensor] == 1 ? fault : NULL);
    const weft_buffer *faults = weft_temporary_for(t->ir, storing, "faults", WEFT_I32);
    weft_add_store(t->ir, storing, faults, fault);
    WEFT_PUSH(t->ir->arena, t->pipeline->stages, storing);
    let->fault = weft_read_at_axes(t->ir, storing, faults);
}

/* Adds the write's store to the stage, and gives the fault that counts now. */
static const weft_expr *translate_write(weft_translator *t, const weft_statement *statement, const weft_write *write,
                                        weft_stage *stage)
{
    weft_ir *ir = t->ir;
    int id = write->tensor->id;
    weft_checked value = weft_translate_node(t, write->value);
    weft_store store = {.buffer = t->buffers[id],
                        .value = value.value,
                        .guard = weft_truth(ir, true),
                        .adds = write->kind == WEFT_WRITE_ADD};
    const weft_expr *fault = value.fault;
    if (write->kind != WEFT_WRITE_DEFINE)
        fault = weft_max(
            ir, fault, weft_translate_access(t, write->tensor, write->subscripts, write->loc, true, store.subscripts));
    for (int d = 0; d < write->tensor->rank && write->kind == WEFT_WRITE_DEFINE; d++)
        store.subscripts[d] = weft_sub(ir, weft_translate_node(t, write->subscripts[d]).value,
                                       weft_translate_node(t, write->tensor->origins[d]).value);
    stage->is_inline_let = write->tensor->is_inline;
    WEFT_PUSH(ir->arena, stage->stores, store);
    if (statement->is_let && !t->is_whole[id] && !weft_is_int(fault, 0)) {
        defer_fault(t, stage, &store, id, fault);
        return weft_truth(ir, false);
    }
    if (t->let_faults[id].fault && !store.adds) { /* The element that it replaces is no longer needed. */
        store.buffer = t->let_faults[id].fault->buffer;
        store.value = weft_truth(ir, false);
        WEFT_PUSH(ir->arena, stage->stores, store);
    }
    return fault;
}

static void translate_statement(weft_translator *t, const weft_statement *statement)
{
    weft_ir *ir = t->ir;
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage), *bounds_check = WEFT_NEW(ir->arena, weft_stage);
    const weft_expr *fault = weft_truth(ir, false);
    int inherited = t->inherited, first = t->pipeline->stages.count;
    for (int k = 0; k < statement->index_count; k++) {
        const weft_variable *index = statement->indices[k];
        weft_checked lo = weft_translate_node(t, index->lo), hi = weft_translate_node(t, index->hi);
        const weft_expr *extent = weft_sub(ir, hi.value, lo.value);
        if (statement->writes->kind != WEFT_WRITE_DEFINE)
            extent =
                capped(t, statement, index, weft_select(ir, weft_lt(ir, lo.value, hi.value), extent, weft_int(ir, 0)));
        t->variables[index->id] = weft_add(ir, lo.value, weft_add_axis(ir, stage, index->name, extent)->expr);
        add_fault_store(t, bounds_check, weft_max(ir, lo.fault, hi.fault));
    }
    for (int k = 0; k < statement->write_count; k++)
        count_uses(t, statement->writes[k].value);
    for (int k = 0; k < statement->write_count; k++)
        fault = weft_max(ir, fault, translate_write(t, statement, &statement->writes[k], stage));
    if (bounds_check->stores.count)
        WEFT_PUSH(ir->arena, t->pipeline->stages, bounds_check);
    /* The checks of a let or of a product get a stage of their own, so that a product or a chain keeps its form. */
    bool checks_apart = t->inherited > inherited && weft_stage_find(ir, stage, WEFT_EXPR_LOOP).count;
    weft_stage *checking = checks_apart ? stage_for(ir, stage, fault) : stage;
    add_fault_store(t, checking, fault);
    checking->only_checks = checks_apart;
    if (checks_apart && checking->stores.count)
        WEFT_PUSH(ir->arena, t->pipeline->stages, checking);
    WEFT_PUSH(ir->arena, t->pipeline->stages, stage);
    for (int k = first; k < t->pipeline->stages.count; k++)
        t->pipeline->stages.items[k]->loc = statement->loc;
}

/* A size with a divisor is written as a multiple of it, which is how the passes find that an offset is aligned. */
static const weft_expr *declare_size(const weft_pipeline *p, int position)
{
    weft_ir *ir = p->ir;
    const char *name = p->request->tree->size_names[position];
    const weft_size_facts *facts = p->request->size_facts ? &p->request->size_facts[position] : NULL;
    weft_var *size = facts && facts->most <= INT32_MAX
                         ? (weft_var *)weft_new_index(ir, name, WEFT_VAR_SIZE, weft_int(ir, facts->least),
                                                      weft_int(ir, facts->most + 1))
                         : weft_new_var(ir, name, WEFT_I64, WEFT_VAR_SIZE);
    size->position = position;
    return facts ? weft_muli(ir, weft_divi(ir, size->expr, facts->divisor), facts->divisor) : size->expr;
}

void weft_translate(weft_pipeline *p)
{
    const weft_tree *tree = p->request->tree;
    weft_arena *arena = p->ir->arena;
    weft_translator t = {.pipeline = p,
                         .ir = p->ir,
                         .nodes = WEFT_NEW_ARRAY(arena, weft_checked, tree->node_count),
                         .loops = WEFT_NEW_ARRAY(arena, weft_checked *, tree->loop_count),
                         .uses = WEFT_NEW_ARRAY(arena, int, tree->node_count),
                         .variables = WEFT_NEW_ARRAY(arena, const weft_expr *, tree->variable_count),
                         .sizes = WEFT_NEW_ARRAY(arena, const weft_expr *, tree->size_count),
                         .scalars = WEFT_NEW_ARRAY(arena, const weft_expr *, 2 * tree->tensor_count),
                         .buffers = WEFT_NEW_ARRAY(arena, const weft_buffer *, tree->tensor_count),
                         .is_whole = weft_find_whole_lets(arena, tree),
                         .writes = WEFT_NEW_ARRAY(arena, int, tree->tensor_count),
                         .let_faults = WEFT_NEW_ARRAY(arena, weft_let_fault, tree->tensor_count)};
    weft_buffer *flag = weft_new_temporary(p->ir, "fault", WEFT_I32, 0, NULL);
    flag->place.param = WEFT_IN_FAULT_FLAG;
    p->fault_flag = flag;
    p->traffic_bytes = weft_int(p->ir, 0);
    for (int k = 0; k < tree->size_count; k++)
        t.sizes[k] = declare_size(p, k);
    for (int k = 0; k < tree->tensor_count; k++)
        declare_tensor(&t, tree->tensors[k]);
    for (int k = 0; k < tree->statement_count; k++)
        for (int w = 0; w < tree->statements[k].write_count; w++)
            t.writes[tree->statements[k].writes[w].tensor->id]++;
    weft_region *region = NULL;
    for (int k = 0, first = 0; k < tree->statement_count; k++) {
        region = weft_enter_block(&t, region, tree->statements[k].block);
        translate_statement(&t, &tree->statements[k]);
        for (; first < p->stages.count; first++)
            p->stages.items[first]->region = region;
    }
    if (tree->block)
        weft_find_carried(p);
}
