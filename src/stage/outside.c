/* Refuses an access that is sure to be evaluated, and sure to fall outside its array. */
#include "stage/translate.h"

#include <inttypes.h>

enum { MAX_TERMS = 16, MAX_NODES = 200 };

typedef struct { /* constant + the sum of factor * index, where each index has a constant range. */
    int count, nodes;
    const weft_variable *indices[MAX_TERMS];
    double factors[MAX_TERMS], constant;
} linear;

static bool has_fixed_range(const weft_variable *index)
{
    return index->lo && index->lo->kind == WEFT_NODE_CONST && index->hi->kind == WEFT_NODE_CONST &&
           index->lo->value.i < index->hi->value.i;
}

static bool add_linear(linear *sum, const weft_node *node, double factor)
{
    if (++sum->nodes > MAX_NODES || node->type != WEFT_I64)
        return false;
    if (node->kind == WEFT_NODE_CONST) {
        sum->constant += factor * (double)node->value.i;
        return true;
    }
    if (node->kind == WEFT_NODE_VARIABLE) {
        int at = 0;
        while (at < sum->count && sum->indices[at] != node->variable)
            at++;
        if (at == MAX_TERMS || !has_fixed_range(node->variable))
            return false;
        sum->count = WEFT_MAX(sum->count, at + 1);
        sum->indices[at] = node->variable;
        sum->factors[at] += factor;
        return true;
    }
    if (node->kind != WEFT_NODE_OP)
        return false;
    for (int side = 0; side < 2 && node->op == WEFT_OP_MUL; side++)
        if (node->args[side]->kind == WEFT_NODE_CONST)
            return add_linear(sum, node->args[!side], factor * (double)node->args[side]->value.i);
    if (node->op == WEFT_OP_NEG)
        return add_linear(sum, node->args[0], -factor);
    return (node->op == WEFT_OP_ADD || node->op == WEFT_OP_SUB) && add_linear(sum, node->args[0], factor) &&
           add_linear(sum, node->args[1], node->op == WEFT_OP_ADD ? factor : -factor);
}

static void check_access(weft_arena *arena, const weft_tensor *tensor, const weft_node *const *subscripts, weft_loc loc,
                         bool writes)
{
    for (int k = 0; k < tensor->rank; k++) {
        linear sum = {0};
        if ((tensor->edges[k] != WEFT_EDGE_NONE && !writes) || tensor->dims[k]->kind != WEFT_NODE_CONST ||
            tensor->origins[k]->kind != WEFT_NODE_CONST || !add_linear(&sum, subscripts[k], 1))
            continue;
        double least = sum.constant, most = sum.constant;
        for (int term = 0; term < sum.count; term++) {
            double a = sum.factors[term] * (double)sum.indices[term]->lo->value.i;
            double b = sum.factors[term] * (double)(sum.indices[term]->hi->value.i - 1);
            least += WEFT_MIN(a, b);
            most += WEFT_MAX(a, b);
        }
        int64_t origin = tensor->origins[k]->value.i, end = origin + tensor->dims[k]->value.i;
        if (least > -0x1p52 && most < 0x1p52 && (least < (double)origin || most >= (double)end))
            weft_throw_at(arena, WEFT_ERR_SOURCE, loc,
                          "a %s falls outside '%s': subscript %d reaches %.0f, but that axis is %" PRId64 "..%" PRId64,
                          writes ? "write" : "read", tensor->name, k + 1, least < (double)origin ? least : most, origin,
                          end);
    }
}

static bool all_run(const weft_variable *const *indices, int count)
{
    for (int k = 0; k < count; k++)
        if (!has_fixed_range(indices[k]))
            return false;
    return true;
}

static void visit(weft_arena *arena, const weft_node *node, bool *seen)
{
    if (seen[node->id])
        return;
    seen[node->id] = true;
    bool is_lazy = node->kind == WEFT_NODE_OP && node->op >= WEFT_OP_AND && node->op <= WEFT_OP_SELECT;
    for (int k = 0; k < (is_lazy ? 1 : node->arg_count); k++)
        visit(arena, node->args[k], seen);
    if (node->kind == WEFT_NODE_READ)
        check_access(arena, node->tensor, node->args, node->loc, false);
    const weft_tree_loop *loop = node->kind == WEFT_NODE_RESULT ? node->loop : NULL;
    for (int k = 0; loop && all_run(loop->indices, loop->index_count) && k < loop->width; k++)
        visit(arena, (loop->terms ? loop->terms : loop->next)[k], seen);
}

void weft_refuse_outside_access(weft_arena *arena, const weft_tree *tree)
{
    bool *seen = WEFT_NEW_ARRAY(arena, bool, tree->node_count);
    const bool *is_whole = weft_find_whole_lets(arena, tree);
    for (const weft_statement *s = tree->statements; s < tree->statements + tree->statement_count; s++) {
        for (int k = 0; k < s->write_count && !s->block && all_run(s->indices, s->index_count); k++) {
            if (s->is_let && !is_whole[s->writes[k].tensor->id])
                continue;
            visit(arena, s->writes[k].value, seen);
            check_access(arena, s->writes[k].tensor, s->writes[k].subscripts, s->writes[k].loc, true);
        }
    }
}
