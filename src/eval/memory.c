/* Sets up a walker's memory, with the free variables of each node and each loop. */
#include "eval/memory.h"

#include "lang/lang.h"

#include <string.h>

static bool contains(const variable_set *set, int id)
{
    WEFT_EACH (member, *set)
        if (*member == id)
            return true;
    return false;
}

/* Whether the set has a member that neither of the others has. */
static bool has_own(const variable_set *set, const variable_set *a, const variable_set *b)
{
    WEFT_EACH (member, *set)
        if (!contains(a, *member) && !contains(b, *member))
            return true;
    return false;
}

static bool is_among(const weft_variable *const *variables, int count, int id)
{
    for (int k = 0; variables && k < count; k++)
        if (variables[k]->id == id)
            return true;
    return false;
}

static const variable_set *analyse(walker *w, const weft_node *node);

/* Adds the node's free variables, but not those that `loop` binds. */
static void gather(walker *w, variable_set *set, const weft_node *node, const weft_tree_loop *loop)
{
    const variable_set *found = analyse(w, node);
    WEFT_EACH (id, *found) {
        bool is_bound = loop && (is_among(loop->indices, loop->index_count, *id) ||
                                 is_among(loop->state, loop->width, *id) || is_among(loop->other, loop->width, *id));
        if (!is_bound && !contains(set, *id))
            WEFT_PUSH(w->arena, *set, *id);
    }
}

static const loop_memory *analyse_loop(walker *w, const weft_tree_loop *loop)
{
    loop_memory *memory = &w->loops[loop->id];
    if (memory->state)
        return memory;
    memory->width = loop->width;
    memory->state = WEFT_NEW_ARRAY(w->arena, estimate, loop->width);
    for (int k = 1; k < loop->index_count; k++) {
        gather(w, &memory->free, loop->indices[k]->lo, loop);
        gather(w, &memory->free, loop->indices[k]->hi, loop);
    }
    const weft_node *const *lists[] = {loop->first, loop->terms, loop->next};
    for (int list = 0; list < WEFT_COUNT(lists); list++)
        for (int k = 0; lists[list] && k < loop->width; k++)
            gather(w, &memory->free, lists[list][k], loop);
    if (weft_is_ranking(loop)) {
        gather(w, &memory->free, loop->indices[0]->lo, loop);
        gather(w, &memory->free, loop->indices[0]->hi, loop);
        return memory;
    }
    const variable_set *starts = analyse(w, loop->indices[0]->lo), *ends = analyse(w, loop->indices[0]->hi);
    memory->runs_down = loop->terms && has_own(starts, &memory->free, ends) && !has_own(ends, &memory->free, starts);
    gather(w, &memory->free, memory->runs_down ? loop->indices[0]->hi : loop->indices[0]->lo, loop);
    ends = memory->runs_down ? starts : ends;
    WEFT_EACH (id, *ends)
        w->bindings[*id].is_scanned |= !contains(&memory->free, *id);
    return memory;
}

static const variable_set *analyse(walker *w, const weft_node *node)
{
    node_memory *memory = &w->nodes[node->id];
    if (memory->parents++)
        return &memory->free;
    if (node->kind == WEFT_NODE_VARIABLE)
        WEFT_PUSH(w->arena, memory->free, node->variable->id);
    if (node->kind == WEFT_NODE_RESULT) {
        const loop_memory *loop = analyse_loop(w, node->loop);
        WEFT_EACH (id, loop->free)
            WEFT_PUSH(w->arena, memory->free, *id);
        gather(w, &memory->free, node->loop->indices[0]->lo, NULL);
        gather(w, &memory->free, node->loop->indices[0]->hi, NULL);
        for (int k = 0; k < node->arg_count; k++) {
            const variable_set *of_rank = analyse(w, node->args[k]);
            WEFT_EACH (id, *of_rank)
                w->bindings[*id].is_scanned |= !contains(&loop->free, *id);
        }
    }
    for (int k = 0; k < node->arg_count; k++) {
        gather(w, &memory->free, node->args[k], NULL);
        if (node->kind == WEFT_NODE_READ && node->tensor->pads[k])
            analyse(w, node->tensor->pads[k]);
    }
    return &memory->free;
}

static void analyse_statement(walker *w, const weft_statement *statement)
{
    for (int k = 0; k < statement->index_count; k++) {
        analyse(w, statement->indices[k]->lo);
        analyse(w, statement->indices[k]->hi);
    }
    for (const weft_write *write = statement->writes; write < statement->writes + statement->write_count; write++) {
        analyse(w, write->value);
        for (int axis = 0; axis < write->tensor->rank; axis++)
            analyse(w, write->subscripts[axis]);
    }
}

void weft_walk_start(walker *w)
{
    const weft_tree *tree = w->tree;
    w->clock = 1;
    w->meter_at = w->meter ? 0 : INT64_MAX;
    w->extents = WEFT_NEW_ARRAY(w->arena, extent, tree->tensor_count);
    w->bindings = WEFT_NEW_ARRAY(w->arena, binding, tree->variable_count);
    w->nodes = WEFT_NEW_ARRAY(w->arena, node_memory, tree->node_count);
    w->loops = WEFT_NEW_ARRAY(w->arena, loop_memory, tree->loop_count);
    for (int k = 0; k < tree->tensor_count; k++) {
        const weft_tensor *tensor = tree->tensors[k];
        w->extents[k].count = weft_tensor_shape(tensor, w->sizes, w->extents[k].dims);
        if (w->extents[k].count == INT64_MAX)
            weft_throw_at(w->arena, WEFT_ERR_MEMORY, tensor->loc, "the size of '%s' overflows 64 bits", tensor->name);
        for (int axis = 0; axis < tensor->rank; axis++)
            w->extents[k].origins[axis] = weft_dim_value(tensor->origins[axis], w->sizes);
    }
    for (int k = 0; k < tree->statement_count; k++)
        analyse_statement(w, &tree->statements[k]);
}

walker weft_walk_copy(weft_arena *arena, const walker *w)
{
    walker copy = *w;
    copy.arena = arena;
    copy.add_steps = NULL;
    copy.bindings = weft_copy(arena, w->bindings, (size_t)w->tree->variable_count, sizeof(binding));
    copy.nodes = weft_copy(arena, w->nodes, (size_t)w->tree->node_count, sizeof(node_memory));
    copy.loops = WEFT_NEW_ARRAY(arena, loop_memory, w->tree->loop_count);
    for (int k = 0; k < w->tree->loop_count; k++) {
        copy.loops[k] = w->loops[k];
        copy.loops[k].checkpoints = NULL;
        copy.loops[k].sorted = (ranking){0};
        copy.loops[k].known_at = w->loops[k].sorted.items ? 0 : w->loops[k].known_at;
        copy.loops[k].state = weft_copy(arena, w->loops[k].state, (size_t)w->loops[k].width, sizeof(estimate));
    }
    return copy;
}

void weft_add_checkpoint(weft_arena *arena, loop_memory *memory)
{
    checkpoint_list *list = memory->checkpoints;
    loop_memory saved = *memory;
    saved.state = list->count < list->capacity ? list->items[list->count].state : NULL; /* From an earlier run. */
    saved.state = saved.state ? saved.state : WEFT_NEW_ARRAY(arena, estimate, memory->width);
    memcpy(saved.state, memory->state, (size_t)memory->width * sizeof(estimate));
    WEFT_PUSH(arena, *list, saved);
}

void weft_resume_loop(loop_memory *memory, uint64_t steps, uint64_t checkpoint)
{
    const loop_memory *saved =
        &memory->checkpoints->items[WEFT_MIN(checkpoint, (uint64_t)memory->checkpoints->count - 1)];
    if (memory->reached >= saved->reached && memory->reached <= steps)
        return;
    estimate *state = memcpy(memory->state, saved->state, (size_t)memory->width * sizeof(estimate));
    *memory = *saved;
    memory->state = state;
}
