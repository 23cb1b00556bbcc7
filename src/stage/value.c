/* Translates values, and the checks of their reads. */
#include "stage/translate.h"

#include <math.h>

static const weft_expr *first_fault(weft_ir *ir, const weft_expr *first, const weft_expr *second)
{
    return weft_select(ir, weft_operate2(ir, WEFT_OP_NE, first, weft_truth(ir, false)), first, second);
}

const weft_expr *weft_add_check(weft_translator *t, const weft_expr *fault, const weft_expr *holds, weft_loc loc,
                                const char *message)
{
    weft_ir *ir = t->ir;
    if (weft_is_int(holds, 1))
        return fault;
    WEFT_PUSH(ir->arena, t->pipeline->faults, (weft_plan_fault){loc, message});
    const weft_expr *code = weft_const(ir, WEFT_I32, (weft_number){.i = t->pipeline->faults.count});
    return first_fault(ir, fault, weft_select(ir, holds, weft_truth(ir, false), code));
}

/* Then the axis is not empty where the subscript is evaluated. */
static bool ranges_over(const weft_expr *subscript, const weft_expr *dim)
{
    WEFT_EACH (var, subscript->free)
        if ((*var)->role == WEFT_VAR_INDEX && (*var)->hi == dim && (*var)->lo->least >= 0)
            return true;
    return false;
}

const weft_expr *weft_translate_access(weft_translator *t, const weft_tensor *tensor, const weft_node *const *nodes,
                                       weft_loc loc, bool writes, const weft_expr **subscripts)
{
    weft_ir *ir = t->ir;
    const weft_expr *fault = weft_truth(ir, false), *fine = weft_truth(ir, true), *zero = weft_int(ir, 0);
    for (int k = 0; k < tensor->rank; k++) {
        weft_checked at = weft_translate_node(t, nodes[k]);
        const weft_expr *dim = t->buffers[tensor->id]->dims[k];
        subscripts[k] = weft_sub(ir, at.value, weft_translate_node(t, tensor->origins[k]).value);
        fault = weft_max(ir, fault, at.fault);
        if (writes || tensor->edges[k] == WEFT_EDGE_NONE)
            fine = weft_and(ir, fine, weft_within(ir, subscripts[k], zero, dim));
        else if (tensor->edges[k] != WEFT_EDGE_PAD && !t->pipeline->keeps_loops && !ranges_over(subscripts[k], dim))
            fine = weft_and(ir, fine, weft_lt(ir, zero, dim));
    }
    return weft_add_check(t, fault, fine, loc,
                          weft_format(ir->arena, "a %s falls outside '%s'", writes ? "write" : "read", tensor->name));
}

const weft_expr *weft_spell_out_edge(weft_ir *ir, weft_edge edge, const weft_expr **at, const weft_expr *dim)
{
    const weft_expr *inside = weft_within(ir, *at, weft_int(ir, 0), dim);
    if (edge > WEFT_EDGE_PAD && !weft_is_int(inside, 1))
        *at = weft_bend(ir, edge, *at, dim);
    return edge == WEFT_EDGE_PAD ? inside : weft_truth(ir, true);
}

/* A temporary has no boundary modes, so that passes may put its value in place of a read, and a call may give a
 * parameter others than its own. Those bend the subscripts here. Returns the condition that such a pad does not apply.
 */
static const weft_expr *spell_out_edges(weft_translator *t, const weft_tensor *tensor, const weft_expr **subscripts)
{
    weft_ir *ir = t->ir;
    const weft_buffer *buffer = t->buffers[tensor->id];
    const weft_expr *is_unpadded = weft_truth(ir, true);
    for (int k = 0; k < tensor->rank; k++)
        if (tensor->edges[k] != buffer->edges[k])
            is_unpadded =
                weft_and(ir, is_unpadded, weft_spell_out_edge(ir, tensor->edges[k], &subscripts[k], buffer->dims[k]));
    return is_unpadded;
}

static weft_checked translate_read(weft_translator *t, const weft_node *node)
{
    const weft_tensor *tensor = node->tensor;
    const weft_buffer *buffer = t->buffers[tensor->id];
    const weft_expr *subscripts[WEFT_MAX_RANK], *outside = NULL;
    const weft_expr *scalar =
        t->scalars[2 * tensor->id + (tensor->is_complex ? node->args[tensor->rank - 1]->value.i : 0)];
    if (scalar)
        return (weft_checked){weft_convert(t->ir, tensor->type, scalar), weft_truth(t->ir, false)};
    const weft_expr *fault = weft_translate_access(t, tensor, node->args, node->loc, false, subscripts);
    const weft_expr *is_unpadded = spell_out_edges(t, tensor, subscripts);
    const weft_let_fault *let = &t->let_faults[tensor->id];
    const weft_expr *inherited =
        let->fault ? weft_substitute(t->ir, let->fault, tensor->rank, let->axes, subscripts) : NULL;
    if (inherited && !weft_is_int(inherited, 0)) {
        fault = first_fault(t->ir, fault, weft_select(t->ir, is_unpadded, inherited, weft_truth(t->ir, false)));
        t->inherited++;
    }
    bool buffer_pads = false;
    for (int k = tensor->rank - 1; k >= 0; k--) {
        if (tensor->edges[k] != WEFT_EDGE_PAD)
            continue;
        buffer_pads |= buffer->edges[k] == WEFT_EDGE_PAD;
        const weft_expr *pad = weft_translate_node(t, tensor->pads[k]).value;
        const weft_expr *inside = weft_within(t->ir, subscripts[k], weft_int(t->ir, 0), buffer->dims[k]);
        outside = outside ? weft_select(t->ir, inside, outside, pad) : pad;
    }
    const weft_expr *read = weft_read(t->ir, buffer, subscripts, buffer_pads ? outside : NULL);
    return (weft_checked){outside ? weft_select(t->ir, is_unpadded, read, outside) : read, fault};
}

/* The fault of what is evaluated only if the condition is as stated. */
static const weft_expr *fault_if(weft_ir *ir, const weft_expr *condition, bool holds, const weft_expr *fault)
{
    weft_exprs parts = {0}, facts = {0};
    if (weft_is_int(fault, 0))
        return fault;
    WEFT_PUSH(ir->arena, parts, condition);
    for (int k = 0; k < parts.count; k++) {
        const weft_expr *part = parts.items[k];
        const weft_expr *fact = weft_slack(ir, holds ? part : weft_not(ir, part));
        if (fact)
            WEFT_PUSH(ir->arena, facts, fact);
        for (int a = 0; a < 2 && parts.count < 64 && weft_is_op(part, holds ? WEFT_OP_AND : WEFT_OP_OR); a++)
            WEFT_PUSH(ir->arena, parts, part->args[a]);
    }
    return weft_select(ir, holds ? condition : weft_not(ir, condition), weft_assume(ir, fault, facts),
                       weft_truth(ir, false));
}

static bool is_lone_product(const weft_translator *t, const weft_node *node, const weft_expr *value)
{
    return node->kind == WEFT_NODE_OP && t->uses[node->id] == 1 && weft_is_op(value, WEFT_OP_MUL);
}

/* The reciprocal of a power of two gives the quotient's very bits. */
static bool may_invert(const weft_translator *t, double divisor)
{
    return fabs(divisor) > 0x1p-100 && fabs(divisor) < 0x1p100 &&
           (fabs(frexp(divisor, &(int){0})) == 0.5 || (t->pipeline->request->math & WEFT_MATH_FAST));
}

/* The freedoms that the language gives with floats. They are taken here, once, so that a value is the same wherever a
 * later pass puts it. */
static const weft_expr *take_liberties(weft_translator *t, const weft_node *node, const weft_expr *const *args)
{
    weft_ir *ir = t->ir;
    if (node->op == WEFT_OP_DIV && weft_is_const(args[1]) && may_invert(t, args[1]->value.f)) {
        const weft_expr *inverse = weft_const(ir, WEFT_F64, (weft_number){.f = 1 / args[1]->value.f});
        return weft_mul(ir, args[0], weft_convert(ir, node->type, inverse));
    }
    if (node->op == WEFT_OP_POW && weft_is_const(args[1]))
        return weft_literal_power(t->pipeline, args[0], args[1]->value.f);
    for (int side = 1; side >= 0 && (node->op == WEFT_OP_ADD || node->op == WEFT_OP_SUB); side--) {
        if (!is_lone_product(t, node->args[side], args[side]))
            continue;
        const weft_expr *three[] = {args[side]->args[0], args[side]->args[1], args[!side]};
        if (node->op == WEFT_OP_SUB)
            three[side ? 0 : 2] = weft_operate(ir, WEFT_OP_NEG, node->type, &three[side ? 0 : 2]);
        return weft_operate(ir, WEFT_OP_FMA, node->type, three);
    }
    return NULL;
}

/* The exponential is of a number that is not positive, so it cannot overflow. */
static const weft_expr *sigmoid(weft_ir *ir, const weft_expr *x)
{
    const weft_expr *one = weft_const(ir, x->type, (weft_number){.f = 1}), *power = x;
    static const weft_op steps[] = {WEFT_OP_ABS, WEFT_OP_NEG, WEFT_OP_EXP};
    for (int k = 0; k < WEFT_COUNT(steps); k++)
        power = weft_operate(ir, steps[k], x->type, &power);
    const weft_expr *is_negative = weft_lt(ir, x, weft_const(ir, x->type, (weft_number){0}));
    return weft_operate2(ir, WEFT_OP_DIV, weft_select(ir, is_negative, power, one), weft_add(ir, one, power));
}

/* Restates a test of indices as bounds on each, which ranges and guards can use. Else gives NULL. */
static const weft_expr *as_bounds(weft_ir *ir, const weft_expr *test)
{
    const weft_expr *a = test->count == 2 ? test->args[0] : NULL, *b = a ? test->args[1] : NULL;
    if (weft_is_op(test, WEFT_OP_LT) && a->type == WEFT_I64 && weft_fits_i32(a) && weft_fits_i32(b)) {
        const weft_expr *distance = weft_is_op(a, WEFT_OP_ABS) && weft_fits_i32(a->args[0]) ? a->args[0] : NULL;
        if (distance)
            return weft_and(ir, weft_lt(ir, distance, b), weft_lt(ir, weft_muli(ir, distance, -1), b));
        const weft_expr *is_near = weft_is_op(b, WEFT_OP_ABS) ? as_bounds(ir, weft_le(ir, b, a)) : NULL;
        if (is_near && weft_is_op(is_near, WEFT_OP_AND))
            return weft_operate2(ir, WEFT_OP_OR, weft_not(ir, is_near->args[0]), weft_not(ir, is_near->args[1]));
    }
    if (!weft_is_op(test, WEFT_OP_OR) || !weft_is_op(a, WEFT_OP_LT) || !weft_is_op(b, WEFT_OP_LT) ||
        a->args[0]->type != WEFT_I64)
        return NULL;
    if (a->args[0] == b->args[0] && a->args[0]->var)
        return weft_lt(ir, a->args[0], weft_max(ir, a->args[1], b->args[1]));
    return a->args[1] == b->args[1] && a->args[1]->var ? weft_lt(ir, weft_min(ir, a->args[0], b->args[0]), a->args[1])
                                                       : NULL;
}

static weft_checked translate_op(weft_translator *t, const weft_node *node)
{
    const weft_expr *args[3], *fault = weft_truth(t->ir, false), *value = NULL;
    bool is_lazy = node->op == WEFT_OP_AND || node->op == WEFT_OP_OR || node->op == WEFT_OP_SELECT;
    for (int k = 0; k < node->arg_count; k++) {
        weft_checked arg = weft_translate_node(t, node->args[k]);
        args[k] = arg.value;
        if (is_lazy && k > 0)
            arg.fault = fault_if(t->ir, args[0], k == 1 && node->op != WEFT_OP_OR, arg.fault);
        fault = weft_max(t->ir, fault, arg.fault);
    }
    if (weft_types[node->type].is_float && node->arg_count == 2)
        value = take_liberties(t, node, args);
    if (node->op == WEFT_OP_SIGMOID)
        value = sigmoid(t->ir, args[0]);
    value = value ? value : weft_operate(t->ir, node->op, node->type, args);
    const weft_expr *bounds = as_bounds(t->ir, value);
    return (weft_checked){bounds ? bounds : value, fault};
}

weft_checked weft_translate_node(weft_translator *t, const weft_node *node)
{
    weft_checked *done = &t->nodes[node->id];
    if (done->value)
        return *done;
    done->fault = weft_truth(t->ir, false);
    switch (node->kind) {
    case WEFT_NODE_CONST: done->value = weft_const(t->ir, node->type, node->value); break;
    case WEFT_NODE_SIZE: done->value = t->sizes[node->position]; break;
    case WEFT_NODE_VARIABLE: done->value = t->variables[node->variable->id]; break;
    case WEFT_NODE_READ: *done = translate_read(t, node); break;
    case WEFT_NODE_OP: *done = translate_op(t, node); break;
    case WEFT_NODE_RESULT: {
        const weft_tree_loop *loop = node->loop->whole ? node->loop->whole : node->loop;
        if (!t->loops[loop->id])
            t->loops[loop->id] = weft_is_ranking(loop) ? weft_translate_ranking(t, node) : weft_translate_loop(t, loop);
        *done = t->loops[loop->id][node->position + node->loop->part];
    }
    }
    return *done;
}
