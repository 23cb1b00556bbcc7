/* Each store of a periodic grid may be made from any point. Where its value is one that a neighbour works out anyway,
 * as in the streaming step of a lattice Boltzmann method, that neighbour stores it: a push in place of a pull. */
#include "ir/affine.h"
#include "stage/keep.h"

enum { LEAST_STORES = 3, FARTHEST_SHIFT = 4, MOST_COMPARED_READS = 64 };

#define WORTH_A_SHIFT 0.5 /* Of the operations and reads. */

/* The constant by which a subscript is off the axis, modulo its extent. */
static bool find_distance(weft_ir *ir, const weft_expr *subscript, const weft_var *axis, int64_t *distance)
{
    const weft_expr *rest = weft_sub(ir, weft_unwrapped(ir, subscript, axis->hi), axis->expr);
    *distance = rest->value.i;
    return weft_is_const(rest) && *distance >= -FARTHEST_SHIFT && *distance <= FARTHEST_SHIFT;
}

/* The distance that most of e's reads have from the axis. */
static int64_t centre_along(weft_ir *ir, const weft_expr *e, const weft_var *axis)
{
    weft_exprs reads = weft_collect(ir, &e, 1, WEFT_EXPR_READ);
    int votes[2 * FARTHEST_SHIFT + 1] = {0}, best = FARTHEST_SHIFT;
    int64_t distance;
    for (int k = 0; k < WEFT_MIN(reads.count, MOST_COMPARED_READS); k++)
        for (int d = 0; d < reads.items[k]->buffer->rank; d++)
            if (weft_uses(reads.items[k]->args[d], axis) && find_distance(ir, reads.items[k]->args[d], axis, &distance))
                votes[distance + FARTHEST_SHIFT]++;
    for (int k = 0; k < WEFT_COUNT(votes); k++)
        best = votes[k] > votes[best] ? k : best;
    return best - FARTHEST_SHIFT;
}

typedef struct {
    weft_ir *ir;
    const weft_var *axis;
    int64_t by;
} shifting;

/* Two shifts in a row are one. */
static const weft_expr *shift_rule(void *data, const weft_expr *e)
{
    const shifting *s = data;
    int64_t distance;
    if (!weft_uses(e, s->axis))
        return e;
    if ((e != s->axis->expr && (!weft_is_op(e, WEFT_OP_MOD) || e->args[1] != s->axis->hi)) ||
        !find_distance(s->ir, e, s->axis, &distance))
        return NULL;
    return weft_bend(s->ir, WEFT_EDGE_WRAP, weft_addi(s->ir, s->axis->expr, distance + s->by), s->axis->hi);
}

static void add_centred(weft_ir *ir, weft_stage *stage, weft_store store)
{
    weft_stage alone = {.stores = {&store, 1, 1}};
    for (int k = 0; k < stage->axis_count; k++) {
        shifting s = {ir, stage->axes[k], -centre_along(ir, store.value, stage->axes[k])};
        if (s.by)
            weft_rewrite_stage(&alone, &(weft_rewriter){.ir = ir, .rule = shift_rule, .data = &s});
    }
    WEFT_PUSH(ir->arena, stage->stores, store);
}

/* A choice between the values of two points, as at a wall, becomes a store from each. */
static void add_store(weft_ir *ir, weft_stage *stage, weft_store store)
{
    const weft_expr *value = store.value, *guard = store.guard;
    bool parts = false;
    for (int k = 0; k < stage->axis_count && weft_is_op(value, WEFT_OP_SELECT); k++)
        parts |= centre_along(ir, value->args[1], stage->axes[k]) != centre_along(ir, value->args[2], stage->axes[k]);
    for (int side = 1; side <= 2 && parts; side++) {
        store.value = value->args[side];
        store.guard = weft_and(ir, guard, side == 1 ? value->args[0] : weft_not(ir, value->args[0]));
        add_centred(ir, stage, store);
    }
    if (!parts)
        add_centred(ir, stage, store);
}

static bool may_shift(const weft_pipeline *p, const weft_stage *stage)
{
    bool may = stage->stores.count >= LEAST_STORES && !stage->swept && !stage->is_serial && !stage->is_time_step,
         wraps = false;
    for (int k = 0; k < stage->axis_count; k++)
        may &= weft_host_knows(stage->axes[k]->hi);
    WEFT_EACH (store, stage->stores) {
        may = may && !store->adds && !store->stays && !store->value->has_loop && store->buffer->place.param >= 0 &&
              weft_has_own_elements(stage, store) && !weft_stage_reads(p->ir, stage, store->buffer);
    }
    weft_exprs operations = may ? weft_stage_find(p->ir, stage, WEFT_EXPR_OP) : (weft_exprs){0};
    WEFT_EACH (e, operations)
        wraps |= (*e)->op == WEFT_OP_MOD;
    return wraps;
}

void weft_push_stores(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        weft_stage *stage = p->stages.items[at], centred = *stage;
        if (!may_shift(p, stage))
            continue;
        centred.stores = (__typeof__(centred.stores)){0};
        WEFT_EACH (store, stage->stores)
            add_store(p->ir, &centred, *store);
        if (weft_stage_nodes(p->ir, &centred) < WORTH_A_SHIFT * weft_stage_nodes(p->ir, stage) &&
            weft_decide(p, WEFT_PUSH_STORES, at))
            *stage = centred;
    }
}
