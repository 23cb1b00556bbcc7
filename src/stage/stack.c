/* Puts a stacked product in the place of its sums. */
#include "stage/stack.h"

/* The stage itself with the product, if each sum goes to a store of its own, and those can be interleaved. */
static weft_stage *stack_in_place(weft_ir *ir, const weft_stage *given, const weft_stack *s)
{
    weft_stage *stage = weft_copy_stage(ir->arena, given);
    if (stage->stores.count != s->sums.count && s->sums.count > 1)
        return NULL;
    for (int k = 0; k < stage->stores.count; k++) {
        weft_store *store = &stage->stores.items[k];
        store->value = weft_replace(ir, store->value, s->sums.items[k % s->sums.count], s->product);
        if (weft_stage_reads(ir, stage, store->buffer) && s->sums.count > 1)
            return NULL;
    }
    WEFT_EACH (store, stage->stores) {
        WEFT_EACH (loop, s->loops) {
            if (weft_contains(ir, store->value, *loop))
                return NULL;
        }
    }
    if (s->sums.count > 1 && (stage = weft_interleave_stores(ir, stage, s->part))) {
        weft_rewriter widening = weft_widen_axis(ir, stage, s->axis, s->part);
        weft_rewrite_stage(stage, &widening);
    }
    return stage;
}

/* Later stages read the product where they would have read a let that only copies it. */
static void bypass_copy(weft_pipeline *p, int at, const weft_store *copy)
{
    weft_ir *ir = p->ir;
    const weft_var *axes[WEFT_MAX_RANK];
    for (int k = 0; k < copy->buffer->rank; k++)
        axes[k] = copy->subscripts[k]->var;
    for (int later = at + 1; later < p->stages.count; later++) {
        weft_exprs reads = weft_stage_find(ir, p->stages.items[later], WEFT_EXPR_READ);
        weft_rewriter rewriter = {.ir = ir, .rule = weft_enter_reads};
        WEFT_EACH (read, reads) {
            if ((*read)->buffer == copy->buffer && weft_is_plain_read(ir, *read))
                weft_map_put(ir->arena, &rewriter.done, *read,
                             weft_substitute(ir, copy->value, copy->buffer->rank, axes, (*read)->args));
        }
        weft_rewrite_stage(p->stages.items[later], &rewriter);
    }
}

static void stack_before(weft_pipeline *p, int at, const weft_stack *s)
{
    weft_ir *ir = p->ir;
    weft_stage *own = WEFT_NEW(ir->arena, weft_stage), *rest = p->stages.items[at];
    const weft_var *widened = rest->axes[s->axis];
    for (int k = 0; k < rest->axis_count; k++)
        if (weft_uses(s->product, rest->axes[k]))
            own->axes[own->axis_count++] = rest->axes[k];
    int axis = weft_axis_of(own, widened->expr);
    weft_rewriter widening = weft_widen_axis(ir, own, axis, s->part);
    const weft_buffer *buffer = weft_temporary_for(ir, own, "stacked", s->product->type);
    weft_add_store(ir, own, buffer, weft_rewrite(&widening, s->product));
    weft_insert_stage(p, at, own);

    weft_rewriter rewriter = {.ir = ir, .rule = weft_enter_reads};
    for (int k = 0; k < s->sums.count; k++) {
        const weft_expr *place = weft_addi(ir, weft_mul(ir, widened->expr, s->part->hi), k);
        weft_map_put(ir->arena, &rewriter.done, s->sums.items[k],
                     weft_substitute1(ir, weft_read_at_axes(ir, own, buffer), own->axes[axis], place));
    }
    weft_rewrite_stage(rest, &rewriter);
    WEFT_EACH (store, rest->stores) {
        if (store->value->buffer == buffer && !store->stays && weft_stores_temporary(p, rest, store))
            bypass_copy(p, at + 1, store);
    }
}

bool weft_stack_products(weft_pipeline *p, int at)
{
    weft_stack stack;
    if (!weft_find_stack(p, p->stages.items[at], &stack) || !weft_decide(p, WEFT_STACK, at))
        return false;
    const weft_stage *whole = stack_in_place(p->ir, p->stages.items[at], &stack);
    if (whole)
        *p->stages.items[at] = *whole;
    else
        stack_before(p, at, &stack);
    return true;
}

/* A short axis that alone decides a selection; or -1. */
static int choosing_axis(weft_ir *ir, const weft_stage *stage)
{
    for (int k = stage->axis_count - 1; k >= 0; k--) {
        const weft_var *axis = stage->axes[k];
        if (!weft_is_const(axis->hi) || axis->hi->value.i < 2 || axis->hi->value.i > WEFT_MOST_INTERLEAVED)
            continue;
        weft_exprs operations = weft_stage_find(ir, stage, WEFT_EXPR_OP);
        WEFT_EACH (e, operations) {
            if ((*e)->op == WEFT_OP_SELECT && (*e)->args[0]->free.count == 1 && weft_uses((*e)->args[0], axis))
                return k;
        }
    }
    return -1;
}

/* The value of a reduction that has an earlier stage to itself, and that nothing but this read needs; or NULL. */
static const weft_expr *private_sum(const weft_pipeline *p, int at, weft_exprs reads, const weft_expr *read, int *from)
{
    const weft_expr *value = weft_stored_value(p, at, read, from);
    const weft_stage *source = value ? p->stages.items[*from] : NULL;
    if (!value || !value->has_loop || source->stores.count > 1 || source->swept ||
        weft_is_overwritten(p, source, *from, at + 1))
        return NULL;
    for (int k = 0; k < read->buffer->rank; k++)
        if (weft_axis_of(p->stages.items[at], read->args[k]) < 0 || read->args[k]->var->hi != read->buffer->dims[k])
            return NULL;
    for (int k = 0; k < p->stages.count; k++)
        if (k != at && weft_stage_reads(p->ir, p->stages.items[k], read->buffer))
            return NULL;
    WEFT_EACH (other, reads) {
        if (*other != read && (*other)->buffer == read->buffer)
            return NULL;
    }
    return value;
}

void weft_stack_choices(weft_pipeline *p, int at)
{
    weft_ir *ir = p->ir;
    int axis = choosing_axis(ir, p->stages.items[at]), from;
    if (axis < 0)
        return;
    weft_stage *stage = weft_copy_stage(ir->arena, p->stages.items[at]);
    weft_rewriter inlining = {.ir = ir, .rule = weft_enter_reads};
    weft_exprs reads = weft_stage_find(ir, stage, WEFT_EXPR_READ);
    bool *is_inlined = WEFT_NEW_ARRAY(ir->arena, bool, at + 1);
    WEFT_EACH (read, reads) {
        const weft_expr *value = private_sum(p, at, reads, *read, &from);
        if (!value)
            continue;
        weft_map_put(ir->arena, &inlining.done, *read, value);
        is_inlined[from] = true;
    }
    weft_rewrite_stage(stage, &inlining);
    weft_exprs loops = weft_stage_find(ir, stage, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (weft_uses(*loop, stage->axes[axis]))
            return;
    }
    weft_unroll_axis(ir, stage, axis);
    weft_stack stack;
    if (!weft_find_stack(p, stage, &stack) || !(stage = stack_in_place(ir, stage, &stack)) ||
        !weft_decide(p, WEFT_STACK, at))
        return;
    *p->stages.items[at] = *stage;
    for (from = at - 1; from >= 0; from--)
        if (is_inlined[from])
            weft_remove_stage(p, from);
}
