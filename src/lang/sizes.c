/* Dims and requirements, evaluated for given dynamic sizes. */
#include "lang/apply.h"
#include "lang/lang.h"

#include <inttypes.h>

static weft_number evaluate(const weft_node *node, const int64_t *sizes, bool *overflows)
{
    if (node->kind == WEFT_NODE_CONST)
        return node->value;
    if (node->kind == WEFT_NODE_SIZE)
        return (weft_number){.i = sizes[node->position]};
    weft_number args[3] = {0};
    for (int k = 0; k < node->arg_count; k++)
        args[k] = evaluate(node->args[k], sizes, overflows);
    *overflows |= weft_apply_overflows(node, args);
    return weft_apply(node, args);
}

int64_t weft_dim_value(const weft_node *dim, const int64_t *sizes)
{
    bool overflows = false;
    int64_t value = evaluate(dim, sizes, &overflows).i;
    return overflows ? INT64_MAX : value;
}

int64_t weft_tensor_shape(const weft_tensor *tensor, const int64_t *sizes, int64_t *dims)
{
    /* As in NumPy, an empty axis does not excuse the others: their strides must not overflow. */
    int64_t count = 1;
    bool overflows = false, is_empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t dim = weft_dim_value(tensor->dims[axis], sizes);
        if (dims)
            dims[axis] = dim;
        is_empty |= dim <= 0;
        overflows |= __builtin_mul_overflow(count, WEFT_MAX(dim, 1), &count) || count == INT64_MAX;
    }
    return overflows ? INT64_MAX : is_empty ? 0 : count;
}

static weft_status fail_requirement(const weft_requirement *requirement, const int64_t *sizes, weft_diag *diag)
{
    const weft_node *holds = requirement->holds;
    if (holds->kind != WEFT_NODE_OP)
        return weft_fail_at(diag, WEFT_ERR_ARGUMENT, requirement->loc, "%s", requirement->message);
    int64_t left = weft_dim_value(holds->args[0], sizes), right = weft_dim_value(holds->args[1], sizes);
    if (holds->op == WEFT_OP_LE)
        return weft_fail_at(diag, WEFT_ERR_ARGUMENT, requirement->loc, "%s (%" PRId64 ")", requirement->message, right);
    return weft_fail_at(diag, WEFT_ERR_ARGUMENT, requirement->loc, "%s (%" PRId64 " and %" PRId64 ")",
                        requirement->message, left, right);
}

weft_status weft_tree_check_sizes(const weft_tree *tree, const int64_t *sizes, weft_diag *diag)
{
    for (int k = 0; k < tree->size_count; k++)
        if (sizes[k] < 0)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "the size %s is negative (%" PRId64 ")", tree->size_names[k],
                             sizes[k]);
    for (int k = 0; k < tree->requirement_count; k++)
        if (!weft_dim_value(tree->requirements[k].holds, sizes))
            return fail_requirement(&tree->requirements[k], sizes, diag);
    for (int k = 0; k < tree->tensor_count; k++) {
        const weft_tensor *tensor = tree->tensors[k];
        if (weft_tensor_shape(tensor, sizes, NULL) >= INT64_MAX / weft_types[tensor->type].bytes)
            return weft_fail_at(diag, WEFT_ERR_MEMORY, tensor->loc, "the size of '%s' in bytes overflows 64 bits",
                                tensor->name);
    }
    return WEFT_OK;
}
