/* Runs a scan inside the one stage that reads it, where that stage reduces over a short axis of the scan, as over the
 * state of a state-space model. The scan's state then has a part for each point of that axis, and is never stored.
 * A fold stays in the terms of the reader's reductions, so that threads can share out its states. Any other scan
 * becomes one loop with all the states, whose steps threads can share. */
#include "stage/sums.h"

enum { MOST_STATES = 32, MOST_SHARED_STATES = 256 };

typedef struct {
    const weft_stage *scan;
    const weft_expr *loop;
    const weft_var *index; /* Of the reader's reductions, or NULL if those are written out. */
    int short_axis;
    const weft_expr *places[WEFT_MAX_AXES]; /* For the scan's other axes, those of the reader. */
} consuming;

static const weft_store *store_of(const weft_stage *stage, const weft_buffer *buffer)
{
    WEFT_EACH (store, stage->stores) {
        if (store->buffer == buffer)
            return store;
    }
    return NULL;
}

/* The only stage that reads what the at-th stores, or -1. */
static int find_reader(const weft_pipeline *p, int at)
{
    const weft_stage *scan = p->stages.items[at];
    int reader = -1;
    WEFT_EACH (store, scan->stores) {
        if (!weft_defines_temporary(p, scan, store) || store->buffer->rank != scan->axis_count)
            return -1;
        for (int k = at + 1; k < p->stages.count; k++) {
            if (k == reader || !weft_stage_reads(p->ir, p->stages.items[k], store->buffer))
                continue;
            if (reader >= 0)
                return -1;
            reader = k;
        }
    }
    return reader >= 0 && !weft_is_overwritten(p, scan, at + 1, reader + 1) ? reader : -1;
}

/* Each read must take a fixed point of the short axis or the reductions' index, and along the others the reader's own.
 */
static bool pair_axes(weft_ir *ir, const weft_stage *reader, consuming *c)
{
    weft_exprs reads = weft_stage_find(ir, reader, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_store *store = store_of(c->scan, (*read)->buffer);
        for (int d = 0; store && d < store->buffer->rank; d++) {
            const weft_expr *at = (*read)->args[d], *extent = store->subscripts[d]->var->hi;
            int axis = weft_axis_of(c->scan, store->subscripts[d]);
            bool is_short =
                c->index ? at == c->index->expr && c->index->hi == extent
                         : weft_is_const(at) && weft_is_const(extent) && at->least >= 0 && at->most < extent->least;
            if (is_short && (c->short_axis < 0 || c->short_axis == axis) && !c->places[axis])
                c->short_axis = axis;
            else if (weft_axis_of(reader, at) >= 0 && at->var->hi == extent && axis != c->short_axis &&
                     (!c->places[axis] || c->places[axis] == at))
                c->places[axis] = at;
            else
                return false;
        }
    }
    for (int k = 0; k < c->scan->axis_count; k++)
        for (int other = 0; other < k; other++)
            if (c->places[k] == c->places[other])
                return false;
    const weft_var *axis = c->short_axis < 0 ? NULL : c->scan->axes[c->short_axis];
    return axis && axis != c->scan->swept && reader->axis_count == c->scan->axis_count - 1 &&
           axis->hi->value.i * c->loop->loop->width <= (c->index ? MOST_SHARED_STATES : MOST_STATES) &&
           !weft_bounds_use(c->loop->loop, axis);
}

/* One loop with the states of all points of the short axis. */
static const weft_expr *widen(weft_ir *ir, const consuming *c)
{
    const weft_loop *old = c->loop->loop;
    const weft_var *axis = c->scan->axes[c->short_axis];
    int width = old->width * (int)axis->hi->value.i;
    const weft_var **vars = WEFT_NEW_ARRAY(ir->arena, const weft_var *, 2 * width);
    const weft_expr **exprs = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, 3 * width);
    for (int first = 0; first < width; first += old->width) {
        const weft_loop *own = weft_substitute1(ir, c->loop, axis, weft_int(ir, first / old->width))->loop;
        const weft_expr *states[MOST_STATES];
        own = own->terms ? weft_reduce_over(ir, own, own->index, own->terms)->loop : own;
        for (int k = 0; k < old->width; k++) {
            vars[first + k] =
                own->terms ? own->state[k] : weft_new_var(ir, own->state[k]->name, own->state[k]->type, WEFT_VAR_STATE);
            states[k] = vars[first + k]->expr;
        }
        for (int k = 0; k < old->width; k++) {
            vars[width + first + k] = own->terms ? own->other[k] : NULL;
            exprs[first + k] = own->first[k];
            exprs[width + first + k] = own->terms ? own->terms[k] : NULL;
            exprs[2 * width + first + k] =
                own->terms ? own->next[k] : weft_substitute(ir, own->next[k], old->width, own->state, states);
        }
    }
    return weft_loop_expr(ir, &(weft_loop){old->index, old->lo, old->hi, width, vars, old->terms ? vars + width : NULL,
                                           exprs, old->terms ? exprs + width : NULL, exprs + 2 * width});
}

static void consume(weft_ir *ir, weft_stage *reader, const consuming *c)
{
    const weft_expr **results = c->index ? NULL : weft_results_of(ir, widen(ir, c)), *values[WEFT_MAX_AXES];
    weft_exprs reads = weft_stage_find(ir, reader, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_store *store = store_of(c->scan, (*read)->buffer);
        if (!store)
            continue;
        for (int d = 0; d < store->buffer->rank; d++)
            values[weft_axis_of(c->scan, store->subscripts[d])] = (*read)->args[d];
        weft_stage point = {.stores = {weft_copy(ir->arena, store, 1, sizeof *store), 1, 1}};
        if (results)
            weft_replace_results(ir, &point, 1, &c->loop,
                                 results + values[c->short_axis]->value.i * c->loop->loop->width);
        const weft_expr *value =
            weft_substitute(ir, point.stores.items->value, c->scan->axis_count, c->scan->axes, values);
        WEFT_EACH (each, reader->stores) {
            for (int d = 0; d < each->buffer->rank; d++)
                each->subscripts[d] = weft_replace(ir, each->subscripts[d], *read, value);
            each->value = weft_replace(ir, each->value, *read, value);
            each->guard = weft_replace(ir, each->guard, *read, value);
            each->in_sweep = true;
        }
    }
    reader->swept = c->places[weft_axis_of(c->scan, c->scan->swept->expr)]->var;
    reader->state_index = c->index;
}

/* Gives the stage's loops one index, which it returns, if all are reductions over one short range. */
static const weft_var *share_index(weft_ir *ir, weft_stage *stage)
{
    weft_exprs loops = weft_stage_find(ir, stage, WEFT_EXPR_LOOP);
    const weft_var *index = loops.count ? loops.items[0]->loop->index : NULL;
    WEFT_EACH (each, loops) {
        const weft_loop *loop = (*each)->loop;
        const weft_expr **terms = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, loop->width);
        if (!loop->terms || !weft_is_int(loop->lo, 0) || !weft_is_const(loop->hi) || loop->hi != index->hi)
            return NULL;
        for (int k = 0; k < loop->width; k++)
            if ((terms[k] = weft_substitute1(ir, loop->terms[k], loop->index, index->expr))->has_loop)
                return NULL;
        weft_replace_results(ir, stage, 1, each, weft_results_of(ir, weft_reduce_over(ir, loop, index, terms)));
    }
    return index;
}

/* The reader in a form that can take the scan, or NULL. */
static weft_stage *prepare_reader(weft_ir *ir, const weft_stage *written, consuming *c)
{
    weft_stage *reader = weft_copy_stage(ir->arena, written);
    consuming shared = *c;
    if (!c->loop->loop->terms && (shared.index = share_index(ir, reader)) && pair_axes(ir, reader, &shared)) {
        *c = shared;
        return reader;
    }
    WEFT_EACH (store, reader->stores)
        store->value = weft_write_out_short_loops(ir, store->value);
    return !weft_stage_find(ir, reader, WEFT_EXPR_LOOP).count && pair_axes(ir, reader, c) ? reader : NULL;
}

/* A scan with too many states for one thread is taken as a fold. */
static weft_stage *prepare_reader_of_fold(weft_ir *ir, const weft_stage *written, consuming *c)
{
    weft_stage *scan = weft_copy_stage(ir->arena, c->scan);
    const weft_expr *fold = weft_in_order(ir, c->loop);
    weft_replace_results(ir, scan, 1, &c->loop, weft_results_of(ir, fold));
    *c = (consuming){scan, fold, .short_axis = -1};
    return prepare_reader(ir, written, c);
}

void weft_consume_scans(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    for (int at = p->stages.count - 2; at >= 0; at--) {
        consuming c = {p->stages.items[at], weft_stage_scan(ir, p->stages.items[at]), .short_axis = -1};
        int last = c.loop && weft_stage_find(ir, c.scan, WEFT_EXPR_LOOP).count == 1 ? find_reader(p, at) : -1;
        if (last < 0 || p->stages.items[last]->swept || p->stages.items[last]->is_serial)
            continue;
        bool may = true;
        WEFT_EACH (store, p->stages.items[last]->stores)
            may &= !store->adds && !weft_stage_reads(ir, p->stages.items[last], store->buffer);
        weft_stage *reader = may ? prepare_reader(ir, p->stages.items[last], &c) : NULL;
        if (may && !reader && c.loop->loop->terms)
            reader = prepare_reader_of_fold(ir, p->stages.items[last], &c);
        if (!reader || !weft_decide(p, WEFT_CONSUME, at))
            continue;
        consume(ir, reader, &c);
        *p->stages.items[last] = *reader;
        weft_remove_stage(p, at);
    }
}
