/* The making of nodes, and the limits that keep a tree small and shallow enough to walk. */
#include "lang/apply.h"
#include "lang/elab.h"

#include <inttypes.h>

/* Work is counted in comparisons of names; a node costs about as much as NODE_WORK of them. */
enum { NODE_WORK = 64, MAX_NODES = 1000000 };

void weft_elab_spend(elab *e, weft_loc loc, int work)
{
    e->work += work;
    if (e->work > (int64_t)MAX_NODES * NODE_WORK)
        REFUSE(e, loc, "the program is too large: with its functions expanded it may have about %d operations",
               MAX_NODES / 2);
}

static void note_type(elab *e, weft_type type)
{
    if (weft_is_f8(type) && !e->tree.f8_name)
        e->tree.f8_name = weft_types[type].name;
}

const weft_node *weft_elab_node(elab *e, weft_node node, int depth_below)
{
    weft_elab_spend(e, node.loc, NODE_WORK);
    node_facts *made = WEFT_NEW(e->arena, node_facts);
    *made = (node_facts){.node = node, .weight = 1, .has_float = weft_types[node.type].is_float};
    note_type(e, node.type);
    made->node.id = e->tree.node_count++;
    made->node.args = weft_copy(e->arena, node.args, (size_t)node.arg_count, sizeof(const weft_node *));
    made->is_fixed = node.kind == WEFT_NODE_CONST || node.kind == WEFT_NODE_SIZE || node.kind == WEFT_NODE_OP;
    made->is_steady = made->is_fixed || (node.kind == WEFT_NODE_READ && !node.arg_count && node.tensor->is_input &&
                                         !node.tensor->is_output);
    for (int k = 0; k < node.arg_count; k++) {
        const node_facts *arg = facts_of(node.args[k]);
        depth_below = WEFT_MAX(depth_below, arg->depth);
        made->weight = WEFT_MIN(made->weight + arg->weight, MAX_WEIGHT);
        made->is_fixed &= arg->is_fixed;
        made->is_steady &= arg->is_steady;
        made->has_float |= arg->has_float;
        made->overflowed |= arg->overflowed;
    }
    made->depth = depth_below + 1;
    if (made->depth > WEFT_MAX_DEPTH)
        REFUSE(e, node.loc, "this value depends on a chain of more than %d operations", WEFT_MAX_DEPTH);
    return &made->node;
}

const weft_node *weft_elab_constant(elab *e, weft_loc loc, weft_type type, weft_number number)
{
    return weft_elab_node(e, (weft_node){.kind = WEFT_NODE_CONST, .type = type, .loc = loc, .value = number}, 0);
}

const weft_node *weft_elab_integer(elab *e, weft_loc loc, int64_t number)
{
    return weft_elab_constant(e, loc, WEFT_I64, (weft_number){.i = number});
}

static const weft_node *fold(elab *e, const weft_node *node)
{
    weft_number numbers[3] = {0};
    bool overflowed = false;
    for (int k = 0; k < node->arg_count; k++) {
        if (node->args[k]->kind != WEFT_NODE_CONST)
            return NULL;
        numbers[k] = node->args[k]->value;
        overflowed |= facts_of(node->args[k])->overflowed;
    }
    node_facts *folded = (node_facts *)weft_elab_constant(e, node->loc, node->type, weft_apply(node, numbers));
    folded->overflowed = overflowed || weft_apply_overflows(node, numbers);
    return &folded->node;
}

const weft_node *weft_elab_op(elab *e, weft_loc loc, weft_op op, weft_type type, const weft_node *const *args)
{
    if (args[0]->kind == WEFT_NODE_CONST) {
        if (op == WEFT_OP_SELECT)
            return args[args[0]->value.i ? 1 : 2];
        if (op == WEFT_OP_AND || op == WEFT_OP_OR)
            return args[args[0]->value.i == (op == WEFT_OP_AND)];
    }
    weft_node node = {
        .kind = WEFT_NODE_OP, .type = type, .loc = loc, .op = op, .arg_count = weft_ops[op].arity, .args = args};
    const weft_node *folded = fold(e, &node);
    return folded ? folded : weft_elab_node(e, node, 0);
}

const weft_node *weft_elab_pair(elab *e, weft_loc loc, weft_op op, const weft_node *a, const weft_node *b)
{
    bool compares = op == WEFT_OP_LT || op == WEFT_OP_LE || op == WEFT_OP_EQ || op == WEFT_OP_NE;
    return weft_elab_op(e, loc, op, compares ? WEFT_I32 : a->type, (const weft_node *[3]){a, b});
}

const weft_node *weft_elab_cast(elab *e, const weft_node *node, weft_type type)
{
    if (node->type == type)
        return node;
    bool undoes_widening = node->kind == WEFT_NODE_OP && node->op == WEFT_OP_CAST && node->args[0]->type == type &&
                           weft_types[type].wide == node->type;
    if (undoes_widening && type != WEFT_BOOL) /* A bool that was read may be any byte. */
        return node->args[0];
    return weft_elab_op(e, node->loc, WEFT_OP_CAST, type, (const weft_node *[3]){node});
}

bool weft_elab_same(const weft_node *a, const weft_node *b)
{
    if (a == b)
        return true;
    bool same = facts_of(a)->is_fixed && facts_of(a)->weight < MAX_WEIGHT && a->kind == b->kind && a->type == b->type &&
                a->op == b->op && a->value.i == b->value.i && a->position == b->position;
    for (int k = 0; same && k < a->arg_count; k++)
        same = weft_elab_same(a->args[k], b->args[k]);
    return same;
}

const weft_node *weft_elab_dim(elab *e, weft_loc loc, const weft_node *node, const char *what)
{
    const node_facts *facts = facts_of(node);
    if (!facts->is_fixed)
        REFUSE(e, loc, "%s may use only sizes and constants", what);
    if (facts->has_float && !e->is_check)
        REFUSE(e, loc, "%s may use a dynamic size only in integer arithmetic", what);
    if (facts->weight >= MAX_WEIGHT)
        REFUSE(e, loc, "%s may have at most %d operations", what, MAX_WEIGHT);
    if (facts->overflowed)
        weft_throw_at(e->arena, WEFT_ERR_MEMORY, loc, "%s overflows 64 bits", what);
    return node;
}

void weft_elab_require(elab *e, weft_loc loc, weft_op op, const weft_node *a, const weft_node *b, const char *message)
{
    if (weft_elab_same(a, b))
        return;
    const weft_node *holds = weft_elab_pair(e, loc, op, a, b);
    if (is_integer_constant(holds, 0) && op == WEFT_OP_LE)
        REFUSE(e, loc, "%s (%" PRId64 ")", message, b->value.i);
    if (is_integer_constant(holds, 0))
        REFUSE(e, loc, "%s (%" PRId64 " and %" PRId64 ")", message, a->value.i, b->value.i);
    if (holds->kind == WEFT_NODE_CONST)
        return;
    weft_elab_spend(e, loc, e->requirements.count);
    WEFT_EACH (known, e->requirements)
        if (weft_elab_same(known->holds, holds))
            return;
    WEFT_PUSH(e->arena, e->requirements, (weft_requirement){holds, loc, message});
}

void weft_elab_add_tensor(elab *e, weft_tensor *tensor)
{
    note_type(e, tensor->type);
    tensor->id = e->tensors.count;
    WEFT_PUSH(e->arena, e->tensors, tensor);
}
