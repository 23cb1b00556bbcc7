/* Finds the lets of which every element is needed, whatever the data. A bad subscript in any other is an error only
 * where a reader takes that element. */
#include "stage/translate.h"

typedef struct {
    bool *is_whole;                              /* By tensor. */
    bool *seen;                                  /* By node. */
    const weft_tree_block **declared_in, *block; /* By tensor; and of the statement at hand. */
} survey;

static bool uses_only_sizes(const weft_node *node, int depth)
{
    bool is_fixed =
        node->kind == WEFT_NODE_CONST || node->kind == WEFT_NODE_SIZE || (node->kind == WEFT_NODE_OP && depth);
    for (int k = 0; is_fixed && k < node->arg_count; k++)
        is_fixed = uses_only_sizes(node->args[k], depth - 1);
    return is_fixed;
}

/* Dynamic sizes are taken not to be 0. */
static bool all_run(const weft_variable *const *indices, int count)
{
    enum { DEEPEST_DIM = 6 };
    for (int k = 0; k < count; k++) {
        const weft_node *lo = indices[k]->lo, *hi = indices[k]->hi;
        if (!uses_only_sizes(lo, DEEPEST_DIM) || !uses_only_sizes(hi, DEEPEST_DIM) ||
            (lo->kind == WEFT_NODE_CONST && hi->kind == WEFT_NODE_CONST && lo->value.i >= hi->value.i))
            return false;
    }
    return true;
}

static bool spans(const weft_variable *index, const weft_node *origin, const weft_node *dim)
{
    if (!index || !index->lo || index->lo->kind != WEFT_NODE_CONST || origin->kind != WEFT_NODE_CONST ||
        index->lo->value.i != origin->value.i || index->hi->kind != dim->kind)
        return false;
    if (dim->kind == WEFT_NODE_CONST)
        return (uint64_t)index->hi->value.i - (uint64_t)origin->value.i == (uint64_t)dim->value.i;
    return !origin->value.i &&
           (index->hi == dim || (dim->kind == WEFT_NODE_SIZE && index->hi->position == dim->position));
}

static bool reads_all(const weft_node *read)
{
    for (int k = 0; k < read->tensor->rank; k++) {
        if (!spans(read->args[k]->variable, read->tensor->origins[k], read->tensor->dims[k]))
            return false;
        for (int earlier = 0; earlier < k; earlier++)
            if (read->args[earlier]->variable == read->args[k]->variable)
                return false;
    }
    return true;
}

static void visit(survey *s, const weft_node *node)
{
    if (s->seen[node->id])
        return;
    s->seen[node->id] = true;
    bool is_lazy = node->kind == WEFT_NODE_OP && node->op >= WEFT_OP_AND && node->op <= WEFT_OP_SELECT;
    for (int k = 0; k < (is_lazy ? 1 : node->arg_count); k++)
        visit(s, node->args[k]);
    if (node->kind == WEFT_NODE_READ)
        s->is_whole[node->tensor->id] |= s->declared_in[node->tensor->id] == s->block && reads_all(node);
    const weft_tree_loop *loop = node->kind == WEFT_NODE_RESULT ? node->loop : NULL;
    for (int k = 0; loop && all_run(loop->indices, loop->index_count) && k < loop->width; k++)
        visit(s, (loop->terms ? loop->terms : loop->next)[k]);
}

const bool *weft_find_whole_lets(weft_arena *arena, const weft_tree *tree)
{
    survey s = {WEFT_NEW_ARRAY(arena, bool, tree->tensor_count), WEFT_NEW_ARRAY(arena, bool, tree->node_count),
                WEFT_NEW_ARRAY(arena, const weft_tree_block *, tree->tensor_count), NULL};
    for (const weft_statement *each = tree->statements; each < tree->statements + tree->statement_count; each++)
        for (int k = 0; each->is_let && k < each->write_count; k++)
            s.declared_in[each->writes[k].tensor->id] = each->block;
    for (int at = tree->statement_count - 1; at >= 0; at--) {
        const weft_statement *statement = &tree->statements[at];
        s.block = statement->block;
        const weft_write *end = statement->writes + statement->write_count;
        for (const weft_write *write = statement->writes; write < end; write++)
            s.is_whole[write->tensor->id] &= statement->is_let || write->kind == WEFT_WRITE_ADD;
        for (const weft_write *write = statement->writes; write < end; write++) {
            if (!all_run(statement->indices, statement->index_count) ||
                (statement->is_let && !s.is_whole[write->tensor->id]))
                continue;
            visit(&s, write->value);
            for (int k = 0; k < write->tensor->rank; k++)
                visit(&s, write->subscripts[k]);
        }
    }
    return s.is_whole;
}
