/* Finds the part of an axis that a temporary's readers need, such as the scores of the keys up to a length. The CPU
 * skips the tiles outside it. A GPU fuses such stages, and its chains skip those tiles by themselves. */
#include "stage/keyed.h"

typedef struct {
    const weft_pipeline *p;
    int at, reader;
    const weft_store *store;
    weft_demand found; /* Its bounds are NULL until a read is seen. */
} search;

/* A bound of the reader in terms of the writer's axes; or NULL. */
static const weft_expr *at_writer(const search *s, const weft_expr *read, const weft_expr *bound)
{
    weft_ir *ir = s->p->ir;
    const weft_var *vars[WEFT_MAX_RANK];
    const weft_expr *values[WEFT_MAX_RANK];
    int count = 0;
    for (int v = 0; v < bound->free.count; v++) {
        const weft_var *var = bound->free.items[v];
        int k = 0;
        while (k < read->buffer->rank && read->args[k] != var->expr)
            k++;
        if (var->role <= WEFT_VAR_SCALAR)
            continue;
        if (k == read->buffer->rank || weft_uses(s->store->subscripts[k], s->found.axis))
            return NULL;
        vars[count] = var;
        values[count++] = s->store->subscripts[k];
    }
    weft_exprs reads = weft_collect(ir, &bound, 1, WEFT_EXPR_READ);
    WEFT_EACH (each, reads) {
        for (int k = s->at; k <= s->reader; k++)
            if (weft_stage_writes(s->p->stages.items[k], (*each)->buffer))
                return NULL;
    }
    return bound->has_loop ? NULL : weft_substitute(ir, bound, count, vars, values);
}

static bool add_read(search *s, const weft_expr *read)
{
    weft_ir *ir = s->p->ir;
    const weft_stage *reader = s->p->stages.items[s->reader];
    const weft_var *index = NULL;
    for (int k = 0; k < read->buffer->rank; k++) {
        if (read->buffer->edges[k])
            return false;
        index = s->store->subscripts[k] == s->found.axis->expr ? read->args[k]->var : index;
    }
    if (!index || index->role != WEFT_VAR_INDEX)
        return false;
    weft_demand own = index == reader->demand.axis ? reader->demand : (weft_demand){index, index->lo, index->hi};
    if (weft_host_knows(own.lo) && weft_host_knows(own.hi))
        return false;
    const weft_expr *lo = at_writer(s, read, own.lo), *hi = at_writer(s, read, own.hi);
    if (!lo || !hi)
        return false;
    s->found.lo = s->found.lo ? weft_min(ir, s->found.lo, lo) : lo;
    s->found.hi = s->found.hi ? weft_max(ir, s->found.hi, hi) : hi;
    return true;
}

/* A tile may work on elements that were never written, and then drop the results. They must not set it a long task. */
static bool bounds_a_loop(weft_ir *ir, const weft_stage *reader, const weft_buffer *buffer)
{
    weft_exprs loops = weft_stage_find(ir, reader, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops) {
        if (weft_accesses(ir, (*loop)->loop->lo, buffer) || weft_accesses(ir, (*loop)->loop->hi, buffer))
            return true;
    }
    return false;
}

static bool add_reader(search *s)
{
    weft_ir *ir = s->p->ir;
    const weft_stage *reader = s->p->stages.items[s->reader];
    const weft_buffer *buffer = s->store->buffer;
    if (!weft_stage_touches(ir, reader, buffer))
        return true;
    if (reader->kept.count || reader->slabs != s->p->stages.items[s->at]->slabs || bounds_a_loop(ir, reader, buffer))
        return false;
    weft_exprs reads = weft_stage_find(ir, reader, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if ((*read)->buffer == buffer && !add_read(s, *read))
            return false;
    }
    return true;
}

static weft_demand demand_along(const weft_pipeline *p, int at, const weft_var *axis)
{
    search s = {.p = p, .at = at, .found = {.axis = axis}};
    WEFT_EACH (store, p->stages.items[at]->stores) {
        if (axis == p->stages.items[at]->swept && !store->in_sweep)
            continue;
        s.store = store;
        for (s.reader = at + 1; s.reader < p->stages.count; s.reader++)
            if (!add_reader(&s))
                return (weft_demand){0};
    }
    return s.found.lo ? s.found : (weft_demand){0};
}

void weft_find_demands(weft_pipeline *p)
{
    for (int at = p->stages.count - 1; at >= 0 && p->request->machine.dialect == WEFT_DIALECT_C; at--) {
        weft_stage *stage = p->stages.items[at];
        if (stage->serial_axis || !weft_owns_its_stores(p, stage) || weft_stage_scan(p->ir, stage) ||
            weft_find_keyed(p->ir, stage).loop)
            continue;
        for (int k = stage->axis_count - 1; k >= 0 && !stage->demand.axis; k--)
            if ((!stage->swept || stage->axes[k] == stage->swept) && weft_host_knows(stage->axes[k]->hi) &&
                stage->axes[k]->hi->most > WEFT_SHORT_STEPS)
                stage->demand = demand_along(p, at, stage->axes[k]);
    }
}
