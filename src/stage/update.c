/* Makes updates in place safe in any order of points, and scatters fit for atomic additions. */
#include "base/number.h"
#include "ir/affine.h"
#include "stage/stage.h"

/* Whether no two points give the subscripts one value: by their ranges, or as odd differs from even. */
static bool never_meet(const weft_expr *a, const weft_expr *b)
{
    if (a->most < b->least || b->most < a->least)
        return true;
    weft_affine sums[] = {weft_affine_of(a), weft_affine_of(b)};
    int64_t step = 0;
    for (int side = 0; side < 2; side++)
        for (int k = 0; k < sums[side].count; k++)
            step = (int64_t)weft_common_divisor(sums[side].terms[k].factor % INT32_MAX, step);
    return a->exact && b->exact && a->most < INT32_MAX && b->most < INT32_MAX && step > 1 &&
           (sums[0].constant - sums[1].constant) % step != 0;
}

/* One of them is the same at all points, as a loop's index is, and the other lies on one side of it. */
static bool lie_apart(weft_ir *ir, const weft_expr *a, const weft_expr *b)
{
    if ((weft_uses_role(a, WEFT_VAR_INDEX) && weft_uses_role(b, WEFT_VAR_INDEX)) || a->has_memory || b->has_memory ||
        (!weft_uses_role(a, WEFT_VAR_SCALAR) && !weft_uses_role(b, WEFT_VAR_SCALAR)))
        return false;
    return weft_is_int(weft_lt(ir, a, b), 1) || weft_is_int(weft_lt(ir, b, a), 1);
}

static bool is_hazard(weft_ir *ir, const weft_stage *stage, const weft_store *store, const weft_expr *read)
{
    const weft_buffer *buffer = store->buffer;
    if (read->buffer != buffer)
        return false;
    for (int k = 0; k < buffer->rank; k++) {
        const weft_expr *at = read->args[k];
        bool is_bent = buffer->edges[k] > WEFT_EDGE_PAD && (at->least < 0 || at->most >= buffer->dims[k]->least);
        if (!is_bent && (never_meet(at, store->subscripts[k]) || lie_apart(ir, at, store->subscripts[k])))
            return false;
    }
    return !weft_reads_own(store, read) || !weft_is_one_to_one(stage, store);
}

bool weft_has_hazard(weft_ir *ir, const weft_stage *stage, const weft_store *store)
{
    if (!weft_stage_reads(ir, stage, store->buffer))
        return false;
    weft_exprs reads = weft_stage_find(ir, stage, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (is_hazard(ir, stage, store, *read))
            return true;
    }
    return false;
}

static void read_from_snapshot(weft_pipeline *p, int at, const weft_buffer *buffer, const char *why)
{
    weft_buffer *copy = weft_new_temporary(p->ir, "before", buffer->type, buffer->rank, buffer->dims);
    for (int k = 0; k < buffer->rank; k++)
        copy->edges[k] = buffer->edges[k];
    weft_redirect_reads(p->ir, p->stages.items[at], buffer, copy);
    weft_insert_stage(p, at, weft_copying_stage(p->ir, copy, buffer, why));
}

static const weft_expr *park(weft_ir *ir, weft_stage *stage, const weft_expr *value)
{
    if (!value->has_memory)
        return value;
    const weft_buffer *parked = weft_temporary_for(ir, stage, "parked", value->type);
    weft_add_store(ir, stage, parked, value);
    return weft_read_at_axes(ir, stage, parked);
}

/* The stage only computes, and a new one after it writes: the copy is as large as the part that is written. */
static void write_later(weft_pipeline *p, int at, const char *why)
{
    weft_stage *stage = p->stages.items[at], *later = weft_copy_stage(p->ir->arena, stage);
    stage->stores.count = 0;
    WEFT_EACH (store, later->stores) {
        for (int k = 0; k < store->buffer->rank; k++)
            store->subscripts[k] = park(p->ir, stage, store->subscripts[k]);
        store->value = park(p->ir, stage, store->value);
        store->guard = park(p->ir, stage, store->guard);
    }
    later->why = why;
    weft_insert_stage(p, at + 1, later);
}

bool weft_has_own_elements(const weft_stage *stage, const weft_store *store)
{
    WEFT_EACH (other, stage->stores) {
        bool is_apart = other == store || other->buffer != store->buffer;
        for (int k = 0; !is_apart && k < store->buffer->rank; k++)
            is_apart = never_meet(store->subscripts[k], other->subscripts[k]);
        if (!is_apart)
            return false;
    }
    return true;
}

/* Returns whether it has added a stage. */
static bool settle_store(weft_pipeline *p, int at, weft_store *store)
{
    weft_ir *ir = p->ir;
    weft_stage *stage = p->stages.items[at];
    const weft_buffer *buffer = store->buffer;
    weft_type wide = weft_types[buffer->type].wide;
    if (weft_has_hazard(ir, stage, store)) {
        const char *why = weft_format(ir->arena, "a copy, since %s is read where other points write it", buffer->name);
        bool is_sized = true;
        for (int k = 0; k < stage->axis_count; k++)
            is_sized &= weft_host_knows(stage->axes[k]->hi);
        if (is_sized)
            write_later(p, at, why);
        else
            read_from_snapshot(p, at, buffer, why);
        return true;
    }
    if (store->adds && weft_is_one_to_one(stage, store) && weft_has_own_elements(stage, store)) {
        const weft_expr *old = weft_convert(ir, wide, weft_read(ir, buffer, store->subscripts, NULL));
        store->value = weft_convert(ir, buffer->type, weft_add(ir, old, store->value));
        store->adds = false;
    }
    if (store->adds && wide != buffer->type) {
        const char *why = weft_format(ir->arena, "a copy, since %s adds up as %s", buffer->name, weft_types[wide].name);
        store->buffer = weft_new_temporary(ir, buffer->name, wide, buffer->rank, buffer->dims);
        weft_insert_stage(p, at + 1, weft_copying_stage(ir, buffer, store->buffer, why));
        weft_insert_stage(p, at, weft_copying_stage(ir, store->buffer, buffer, why));
        return true;
    }
    stage->is_serial |= store->adds && weft_types[wide].is_float && p->request->deterministic;
    return false;
}

void weft_settle_updates(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count;) {
        bool again = false;
        for (int k = 0; !again && k < p->stages.items[at]->stores.count; k++)
            again = settle_store(p, at, &p->stages.items[at]->stores.items[k]);
        at += !again;
    }
}
