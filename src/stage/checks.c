/* A let that is inlined leaves its checks of subscripts behind, in a stage of their own. This moves them to a later
 * stage that makes the same reads, where they cost no launch and no second pass over memory. */
#include "stage/product.h"

enum { FARTHEST_READER = 16 };

/* For each axis of the checks, the axis of the reader or the index of one of its loops that takes its place. */
typedef struct {
    const weft_stage *checks;
    const weft_expr *places[WEFT_MAX_AXES];
} pairing;

static void pair_subscripts(pairing *p, const weft_expr *ours, const weft_expr *theirs)
{
    for (int d = 0; ours->buffer == theirs->buffer && d < ours->buffer->rank; d++) {
        int axis = weft_axis_of(p->checks, ours->args[d]);
        const weft_var *index = theirs->args[d]->var;
        bool fits = axis >= 0 && index && index->role == WEFT_VAR_INDEX && weft_is_int(index->lo, 0) &&
                    index->hi == p->checks->axes[axis]->hi;
        for (int k = 0; k < p->checks->axis_count; k++)
            fits &= p->places[k] != theirs->args[d];
        if (fits && !p->places[axis])
            p->places[axis] = theirs->args[d];
    }
}

/* The fault of a point of the reader, or NULL if that does not cover all of the checks. */
static const weft_expr *fault_at_reader(weft_ir *ir, const weft_stage *checks, const weft_expr *fault,
                                        const weft_stage *reader)
{
    pairing p = {.checks = checks};
    weft_exprs ours = weft_collect(ir, &fault, 1, WEFT_EXPR_READ), theirs = weft_stage_find(ir, reader, WEFT_EXPR_READ);
    WEFT_EACH (our, ours) {
        WEFT_EACH (their, theirs)
            pair_subscripts(&p, *our, *their);
    }
    const weft_expr *values[WEFT_MAX_AXES];
    for (int k = 0; k < checks->axis_count; k++) {
        const weft_var *axis = checks->axes[k];
        if (!p.places[k] && (weft_uses(fault, axis) || axis->hi->least < 1))
            return NULL;
        bool is_axis = !p.places[k] || weft_axis_of(reader, p.places[k]) >= 0;
        values[k] = !is_axis      ? weft_new_index(ir, axis->name, WEFT_VAR_INDEX, axis->lo, axis->hi)->expr
                    : p.places[k] ? p.places[k]
                                  : axis->lo;
    }
    for (int k = 0; k < reader->axis_count; k++) {
        bool is_paired = false;
        for (int own = 0; own < checks->axis_count; own++)
            is_paired |= p.places[own] == reader->axes[k]->expr;
        if (!is_paired && reader->axes[k]->hi->least < 1)
            return NULL;
    }
    fault = weft_substitute(ir, fault, checks->axis_count, checks->axes, values);
    for (int k = checks->axis_count - 1; k >= 0; k--)
        if (p.places[k] && values[k] != p.places[k])
            fault = weft_result(ir, weft_plain_reduction(ir, "fault", WEFT_OP_MAX, values[k]->var, fault), 0);
    return ours.count ? fault : NULL;
}

/* The greatest fault of a stage that stores nothing else; or NULL. */
static const weft_expr *only_fault(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_expr *fault = NULL;
    WEFT_EACH (store, stage->stores) {
        if (store->buffer != p->fault_flag || store->value->has_loop)
            return NULL;
        fault = fault ? weft_max(p->ir, fault, store->value) : store->value;
    }
    return fault;
}

void weft_merge_checks(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    for (int at = 0; at < p->stages.count; at++) {
        weft_stage *checks = p->stages.items[at];
        const weft_expr *whole = only_fault(p, checks);
        for (int k = at + 1; whole && k < WEFT_MIN(p->stages.count, at + FARTHEST_READER); k++) {
            weft_stage *reader = p->stages.items[k];
            const weft_expr *main = weft_main_loop(p, reader), *fault = fault_at_reader(ir, checks, whole, reader);
            if (!fault || !main || weft_has_reuse(p, reader, main) || weft_is_overwritten(p, checks, at, k + 1))
                continue;
            if (weft_decide(p, WEFT_MERGE, k)) {
                const weft_expr *fails = weft_operate2(ir, WEFT_OP_NE, fault, weft_truth(ir, false));
                WEFT_PUSH(ir->arena, reader->stores,
                          (weft_store){.buffer = p->fault_flag, .value = fault, .guard = fails});
                checks->stores.count = 0;
            }
            break;
        }
    }
}
