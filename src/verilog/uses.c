/* Questions about the typed tree: which indices a node uses, and which loops are matrix products. */
#include "verilog/layout.h"

typedef WEFT_LIST(const weft_node *) node_list;

static bool holds(const hw_uses *uses, const weft_variable *variable)
{
    WEFT_EACH (known, uses->variables)
        if (*known == variable)
            return true;
    return false;
}

static bool binds(const weft_tree_loop *loop, const weft_variable *variable)
{
    for (int k = 0; k < loop->index_count; k++)
        if (loop->indices[k] == variable)
            return true;
    for (int k = 0; loop->state && k < loop->width; k++)
        if (loop->state[k] == variable || (loop->other && loop->other[k] == variable))
            return true;
    return false;
}

static node_list parts_of(weft_arena *arena, const weft_node *node)
{
    node_list parts = {0};
    for (int k = 0; k < node->arg_count; k++)
        WEFT_PUSH(arena, parts, node->args[k]);
    if (node->kind != WEFT_NODE_RESULT)
        return parts;
    const weft_tree_loop *loop = node->loop;
    for (int k = 0; k < loop->index_count; k++) {
        WEFT_PUSH(arena, parts, loop->indices[k]->lo);
        WEFT_PUSH(arena, parts, loop->indices[k]->hi);
    }
    const weft_node *const *lists[] = {loop->first, loop->terms, loop->next};
    for (int list = 0; list < WEFT_COUNT(lists); list++)
        for (int k = 0; lists[list] && k < loop->width; k++)
            WEFT_PUSH(arena, parts, lists[list][k]);
    return parts;
}

const hw_uses *weft_hw_uses(const hw_layout *layout, const weft_node *node)
{
    hw_uses *uses = &layout->uses[node->id];
    if (uses->is_known)
        return uses;
    uses->is_known = true;
    uses->reads_data = node->kind == WEFT_NODE_READ && !node->tensor->table;
    if (node->kind == WEFT_NODE_VARIABLE) {
        WEFT_PUSH(layout->arena, uses->variables, node->variable);
        uses->reads_data = !node->variable->lo;
    }
    node_list parts = parts_of(layout->arena, node);
    WEFT_EACH (part, parts) {
        const hw_uses *inner = weft_hw_uses(layout, *part);
        uses->reads_data |= inner->reads_data;
        WEFT_EACH (variable, inner->variables)
            if (!holds(uses, *variable) && !(node->kind == WEFT_NODE_RESULT && binds(node->loop, *variable)))
                WEFT_PUSH(layout->arena, uses->variables, *variable);
    }
    return uses;
}

bool weft_hw_uses_index(const hw_layout *layout, const weft_node *node, const weft_variable *index)
{
    return holds(weft_hw_uses(layout, node), index);
}

int64_t weft_hw_fixed_extent(const weft_variable *index)
{
    int64_t extent;
    if (index->lo->kind != WEFT_NODE_CONST || index->hi->kind != WEFT_NODE_CONST)
        return -1;
    if (index->hi->value.i <= index->lo->value.i)
        return 0;
    return __builtin_sub_overflow(index->hi->value.i, index->lo->value.i, &extent) ? INT64_MAX : extent;
}

static void collect(weft_arena *arena, const weft_node *node, bool *seen, node_list *found)
{
    if (seen[node->id])
        return;
    seen[node->id] = true;
    node_list parts = parts_of(arena, node);
    WEFT_EACH (part, parts)
        collect(arena, *part, seen, found);
    WEFT_PUSH(arena, *found, node);
}

void weft_hw_visit(const hw_layout *layout, void (*visit)(void *data, const weft_node *node), void *data)
{
    const weft_tree *tree = layout->tree;
    bool *seen = WEFT_NEW_ARRAY(layout->arena, bool, tree->node_count);
    node_list found = {0};
    for (const weft_statement *s = tree->statements; s < tree->statements + tree->statement_count; s++) {
        for (const weft_write *write = s->writes; write < s->writes + s->write_count; write++) {
            for (int axis = 0; axis < write->tensor->rank; axis++)
                collect(layout->arena, write->subscripts[axis], seen, &found);
            collect(layout->arena, write->value, seen, &found);
        }
    }
    WEFT_EACH (node, found)
        visit(data, *node);
}

/* The reads that the term makes itself, and not in a subscript or another loop. */
static void find_factors(const hw_layout *layout, const weft_node *node, const weft_variable *k, node_list *seen)
{
    WEFT_EACH (known, *seen)
        if (*known == node)
            return;
    if (seen->count == HW_MAX_CHANNELS || !weft_hw_uses_index(layout, node, k))
        return;
    WEFT_PUSH(layout->arena, *seen, node);
    for (int a = 0; node->kind == WEFT_NODE_OP && a < node->arg_count; a++)
        find_factors(layout, node->args[a], k, seen);
}

static bool is_matrix(const weft_node *node)
{
    return node->kind == WEFT_NODE_READ && !node->tensor->table && node->arg_count >= 2;
}

/* If the last two subscripts are k and another index, in either order: that one. */
static const weft_variable *partner(const weft_node *node, const weft_variable *k)
{
    if (!is_matrix(node))
        return NULL;
    const weft_node *row = node->args[node->arg_count - 2], *column = node->args[node->arg_count - 1];
    if (row->kind != WEFT_NODE_VARIABLE || column->kind != WEFT_NODE_VARIABLE || row->variable == column->variable)
        return NULL;
    return row->variable == k ? column->variable : column->variable == k ? row->variable : NULL;
}

/* The index along the rows of a factor that can stream past these weights, or NULL. */
static const weft_variable *rows_of(const hw_layout *layout, const weft_node *factor, const weft_node *weight,
                                    const weft_variable *k)
{
    if (!is_matrix(factor) || weft_hw_uses_index(layout, factor, partner(weight, k)) ||
        !weft_hw_uses_index(layout, factor->args[factor->arg_count - 1], k))
        return NULL;
    if (factor->arg_count > 2 && weight->arg_count == 2 && weft_hw_fixed_extent(k) <= HW_MAX_COLOURS)
        return NULL; /* A matrix that mixes a picture's channels. */
    WEFT_EACH (index, weft_hw_uses(layout, factor->args[factor->arg_count - 2])->variables)
        if (!weft_hw_uses_index(layout, weight, *index))
            return *index;
    return NULL;
}

const weft_variable *weft_hw_find_product(hw_layout *layout, const weft_tree_loop *loop)
{
    const weft_variable *k = loop->indices[0], *rows = NULL, *column = NULL;
    if (!loop->terms || loop->index_count != 1 || weft_hw_fixed_extent(k) < 1 || k->lo->value.i)
        return NULL;
    node_list nodes = {0};
    for (int t = 0; t < loop->width; t++)
        find_factors(layout, loop->terms[t], k, &nodes);
    WEFT_EACH (weight, nodes) {
        const weft_variable *j = partner(*weight, k), *i;
        WEFT_EACH (factor, nodes)
            if (j && (!column || j->id > column->id) && (i = rows_of(layout, *factor, *weight, k)))
                rows = i, column = j;
    }
    WEFT_EACH (weight, nodes)
        layout->is_weight[(*weight)->id] = column && partner(*weight, k) == column;
    layout->columns[loop->id] = column;
    return rows;
}
