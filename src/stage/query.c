/* Questions about stages. */
#include "stage/keyed.h"

enum {
    GUESSED_SIZE = 16384, /* For a dynamic size of which nothing is known. */
    LEAST_SHARED_TRIPS = 64,
    GUESSED_TRIPS = 16,   /* For bounds that come from data. */
    LEAST_REUSED_SIDE = 4 /* A narrower product is bound by memory. */
};

bool weft_host_knows(const weft_expr *e)
{
    for (int k = 0; k < e->free.count; k++)
        if (e->free.items[k]->role != WEFT_VAR_SIZE)
            return false;
    if (e->has_memory || e->has_loop || weft_types[e->type].is_float)
        return false;
    for (int k = 0; k < e->count; k++)
        if (!weft_host_knows(e->args[k]))
            return false;
    return true;
}

static int64_t guess(const weft_pipeline *p, const weft_expr *e, int64_t for_data)
{
    weft_exprs reads = e->has_memory ? weft_collect(p->ir, &e, 1, WEFT_EXPR_READ) : (weft_exprs){0};
    WEFT_EACH (read, reads)
        e = (*read)->buffer->typical ? weft_replace(p->ir, e, *read, (*read)->buffer->typical) : e;
    if (e->has_memory || e->has_loop)
        return for_data;
    while (e->free.count) {
        const weft_var *var = e->free.items[e->free.count - 1];
        int64_t value = GUESSED_SIZE;
        if (var->role == WEFT_VAR_SIZE && p->typical_sizes)
            value = p->typical_sizes[var->position];
        else if (var->role == WEFT_VAR_INDEX || (var->role == WEFT_VAR_SCALAR && var->hi))
            value = guess(p, var->lo, 0) / 2 + guess(p, var->hi, for_data) / 2;
        else if (var->role != WEFT_VAR_SIZE)
            return GUESSED_SIZE;
        e = weft_substitute1(p->ir, e, var, weft_int(p->ir, value));
    }
    return weft_is_const(e) ? e->value.i : for_data;
}

int64_t weft_typical(const weft_pipeline *p, const weft_expr *count)
{
    int64_t value = guess(p, count, GUESSED_SIZE);
    return WEFT_MAX(value, 1);
}

static int64_t steps_of(const weft_pipeline *p, const weft_var *index)
{
    bool is_fixed = weft_is_int(index->lo, 0) && weft_is_const(index->hi);
    int64_t value = is_fixed ? index->hi->value.i : guess(p, weft_sub(p->ir, index->hi, index->lo), GUESSED_TRIPS);
    if (index->walked && p->expects_long_ranges && (!index->ranges || p->typical_sizes || weft_is_const(index->ranges)))
        value =
            guess(p, index->walked, GUESSED_TRIPS) / (index->ranges ? WEFT_MAX(guess(p, index->ranges, 1) - 1, 1) : 2);
    return WEFT_MAX(value, 1);
}

int64_t weft_trips(const weft_pipeline *p, const weft_expr *loop)
{
    return steps_of(p, loop->loop->index);
}

double weft_points(const weft_pipeline *p, const weft_stage *stage)
{
    double points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        if (stage->axes[k] != stage->swept)
            points *= (double)weft_typical(p, stage->axes[k]->hi);
    return points;
}

int weft_axis_of(const weft_stage *stage, const weft_expr *e)
{
    for (int k = 0; k < stage->axis_count; k++)
        if (stage->axes[k]->expr == e)
            return k;
    return -1;
}

bool weft_binds(const weft_expr *loop, const weft_expr *e)
{
    const weft_loop *l = loop->loop;
    for (int k = 0; k < l->width; k++)
        if (weft_uses(e, l->state[k]) || (l->terms && weft_uses(e, l->other[k])))
            return true;
    return weft_uses(e, l->index);
}

static weft_exprs add_roots(weft_arena *arena, const weft_stage *stage, weft_exprs roots)
{
    for (int k = 0; k < stage->axis_count; k++)
        WEFT_PUSH(arena, roots, stage->axes[k]->hi);
    WEFT_EACH (store, stage->stores) {
        for (int k = 0; k < store->buffer->rank; k++)
            WEFT_PUSH(arena, roots, store->subscripts[k]);
        WEFT_PUSH(arena, roots, store->value);
        WEFT_PUSH(arena, roots, store->guard);
    }
    return roots;
}

weft_exprs weft_stage_roots(weft_arena *arena, const weft_stage *stage)
{
    return add_roots(arena, stage, (weft_exprs){0});
}

weft_exprs weft_stage_find(weft_ir *ir, const weft_stage *stage, weft_expr_kind kind)
{
    ir->roots.count = 0;
    ir->roots = add_roots(ir->arena, stage, ir->roots);
    return weft_collect(ir, ir->roots.items, ir->roots.count, kind);
}

weft_exprs weft_outer_loops(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs all = weft_stage_find(ir, stage, WEFT_EXPR_LOOP), outer = {0};
    WEFT_EACH (loop, all) {
        bool is_outer = true;
        for (int k = 0; k < (*loop)->free.count; k++) {
            const weft_var *var = (*loop)->free.items[k];
            is_outer &= var->role == WEFT_VAR_SIZE || var->role == WEFT_VAR_SCALAR ||
                        (weft_axis_of(stage, var->expr) >= 0 && var != stage->swept);
        }
        if (is_outer)
            WEFT_PUSH(ir->arena, outer, *loop);
    }
    return outer;
}

static void add_once(weft_arena *arena, weft_exprs *list, const weft_expr *e)
{
    WEFT_EACH (item, *list) {
        if (*item == e)
            return;
    }
    WEFT_PUSH(arena, *list, e);
}

weft_exprs weft_scope(weft_ir *ir, const weft_stage *stage, weft_exprs loops, const weft_expr *e)
{
    weft_exprs indices = {0}, inside = {0};
    WEFT_PUSH(ir->arena, inside, e);
    bool in_sweep = stage->swept && weft_uses(e, stage->swept);
    WEFT_EACH (loop, loops) { /* The inner ones come first. */
        bool encloses = false;
        WEFT_EACH (part, inside)
            encloses |= weft_binds(*loop, *part);
        if (!encloses)
            continue;
        WEFT_PUSH(ir->arena, inside, *loop);
        in_sweep |= stage->swept && weft_uses(*loop, stage->swept);
        if (!stage->swept || !(weft_is_scan(*loop, stage->swept) || weft_counts_keys(*loop)))
            add_once(ir->arena, &indices, (*loop)->loop->index->expr);
    }
    for (int k = 0; k < stage->axis_count; k++)
        if (stage->axes[k] != stage->swept || in_sweep)
            add_once(ir->arena, &indices, stage->axes[k]->expr);
    return indices;
}

double weft_volume(const weft_pipeline *p, weft_exprs indices)
{
    double volume = 1;
    WEFT_EACH (index, indices)
        volume *= (double)steps_of(p, (*index)->var);
    return volume;
}

static bool never_falls(const weft_expr *e, const weft_var *var)
{
    int64_t step;
    if (weft_coefficient(e, var, &step))
        return step >= 0;
    if (weft_is_op(e, WEFT_OP_MIN) || weft_is_op(e, WEFT_OP_MAX) || (weft_is_op(e, WEFT_OP_ADD) && e->exact))
        return never_falls(e->args[0], var) && never_falls(e->args[1], var);
    return (weft_is_op(e, WEFT_OP_DIV) || (weft_is_op(e, WEFT_OP_MUL) && e->exact)) && weft_is_const(e->args[1]) &&
           e->args[1]->value.i > 0 && never_falls(e->args[0], var);
}

bool weft_is_recomputed(const weft_pipeline *p, const weft_expr *loop)
{
    WEFT_EACH (state, p->recomputed) {
        if (*state == loop->loop->state[0]->expr)
            return true;
    }
    return false;
}

bool weft_is_copied(const weft_pipeline *p, const weft_expr *loop)
{
    WEFT_EACH (copied, p->copied) {
        if (copied->state == loop->loop->state[0])
            return true;
    }
    return weft_is_recomputed(p, loop);
}

bool weft_bounds_use(const weft_loop *loop, const weft_var *axis)
{
    return weft_uses(loop->lo, axis) || weft_uses(loop->hi, axis);
}

bool weft_slides_along(const weft_loop *loop, const weft_var *axis)
{
    return loop->terms && never_falls(loop->lo, axis) && never_falls(loop->hi, axis);
}

int weft_stage_nodes(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs roots = weft_stage_roots(ir->arena, stage);
    return weft_count_nodes(ir, roots.items, roots.count);
}

int weft_sign_of_shift(weft_ir *ir, const weft_expr *e, const weft_var *a, const weft_var *b)
{
    if (!weft_uses(e, a) || !weft_uses(e, b))
        return 0;
    const weft_var *step = weft_new_index(ir, "step", WEFT_VAR_INDEX, weft_int(ir, 0), weft_int(ir, 2));
    for (int sign = 1; sign >= -1; sign -= 2) {
        const weft_expr *moved[] = {weft_add(ir, a->expr, step->expr),
                                    weft_sub(ir, b->expr, weft_muli(ir, step->expr, sign))};
        if (!weft_uses(weft_substitute(ir, e, 2, (const weft_var *[]){a, b}, moved), step))
            return sign;
    }
    return 0;
}

bool weft_is_scan(const weft_expr *loop, const weft_var *axis)
{
    int64_t step;
    for (int k = 0; k < loop->count; k++)
        if (k != 1 && weft_uses(loop->args[k], axis))
            return false;
    return weft_coefficient(loop->loop->hi, axis, &step) && step == 1;
}

const weft_expr *weft_stage_scan(weft_ir *ir, const weft_stage *stage)
{
    if (!stage->swept)
        return NULL;
    weft_stage unswept = *stage;
    unswept.swept = NULL;
    if (stage->state_index)
        unswept.axes[unswept.axis_count++] = stage->state_index;
    weft_exprs loops = weft_outer_loops(ir, &unswept);
    WEFT_EACH (loop, loops) {
        if (weft_is_scan(*loop, stage->swept))
            return *loop;
    }
    return NULL;
}

const weft_expr *weft_reduction_in_fold(const weft_pipeline *p, const weft_expr *loop)
{
    const weft_loop *fold = loop->loop;
    if (fold->terms || !weft_host_knows(fold->lo) || !weft_host_knows(fold->hi))
        return NULL;
    weft_exprs inner = weft_collect(p->ir, fold->next, fold->width, WEFT_EXPR_LOOP);
    const weft_expr *found = NULL;
    WEFT_EACH (each, inner) { /* A team's barriers need the same steps at every point. */
        const weft_loop *own = (*each)->loop;
        if (!own->terms || !weft_host_knows(own->lo) || !weft_host_knows(own->hi))
            return NULL;
        found = weft_trips(p, *each) >= LEAST_SHARED_TRIPS ? *each : found;
    }
    return found;
}

/* The number of points along the axes that a uses and b does not. */
static double side(const weft_pipeline *p, const weft_stage *stage, const weft_expr *a, const weft_expr *b)
{
    double points = 1;
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(a, stage->axes[k]) && !weft_uses(b, stage->axes[k]))
            points *= (double)weft_typical(p, stage->axes[k]->hi);
    return points;
}

bool weft_has_reuse(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop)
{
    weft_exprs reads = weft_collect(p->ir, &loop, 1, WEFT_EXPR_READ), moving = {0};
    WEFT_EACH (read, reads) {
        if (weft_uses(*read, loop->loop->index) && moving.count < GUESSED_TRIPS)
            WEFT_PUSH(p->ir->arena, moving, *read);
    }
    for (int a = 0; a < moving.count; a++)
        for (int b = 0; b < a; b++)
            if (side(p, stage, moving.items[a], moving.items[b]) >= LEAST_REUSED_SIDE &&
                side(p, stage, moving.items[b], moving.items[a]) >= LEAST_REUSED_SIDE)
                return true;
    return false;
}

int64_t weft_count_sharers(weft_ir *ir, const weft_expr *e, const weft_var *axis)
{
    weft_exprs operations = weft_collect(ir, &e, 1, WEFT_EXPR_OP);
    WEFT_EACH (each, operations) {
        if ((*each)->op == WEFT_OP_DIV && (*each)->args[0] == axis->expr && weft_is_const((*each)->args[1]) &&
            !weft_uses(weft_replace(ir, e, *each, axis->lo), axis))
            return WEFT_MAX((*each)->args[1]->value.i, 0);
    }
    return 0;
}

static bool tells_apart(const weft_stage *stage, const weft_expr *subscript, const weft_var *axis)
{
    int64_t step;
    for (int k = 0; k < stage->axis_count; k++)
        if (stage->axes[k] != axis && weft_uses(subscript, stage->axes[k]))
            return false;
    return weft_coefficient(subscript, axis, &step) && step != 0;
}

bool weft_is_one_to_one(const weft_stage *stage, const weft_store *store)
{
    for (int k = 0; k < stage->axis_count; k++) {
        bool told = stage->axes[k]->hi->most <= 1 || (stage->axes[k] == stage->swept && !store->in_sweep);
        for (int d = 0; d < store->buffer->rank; d++)
            told |= tells_apart(stage, store->subscripts[d], stage->axes[k]);
        if (!told)
            return false;
    }
    return true;
}

bool weft_reads_own(const weft_store *store, const weft_expr *read)
{
    for (int k = 0; k < store->buffer->rank; k++) {
        const weft_expr *at = store->subscripts[k], *dim = store->buffer->dims[k];
        bool is_inside = at->least >= 0 && (at->most < dim->least || (at->var && at->var->hi == dim));
        if (read->buffer != store->buffer || read->args[k] != at || (store->buffer->edges[k] && !is_inside))
            return false;
    }
    return read->buffer == store->buffer;
}

bool weft_is_plain_read(weft_ir *ir, const weft_expr *read)
{
    if (read->kind != WEFT_EXPR_READ || read->args[read->count - 1] != weft_zero(ir, read->type))
        return false;
    for (int k = 0; k < read->buffer->rank; k++)
        if (read->buffer->edges[k] > WEFT_EDGE_PAD)
            return false;
    return true;
}

bool weft_stage_reads(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer)
{
    bool found = false;
    for (int k = 0; k < stage->axis_count; k++)
        found = found || (stage->axes[k]->hi->has_memory && weft_accesses(ir, stage->axes[k]->hi, buffer));
    WEFT_EACH (store, stage->stores) {
        found = found || weft_accesses(ir, store->value, buffer) || weft_accesses(ir, store->guard, buffer);
        for (int k = 0; k < store->buffer->rank; k++)
            found = found || (store->subscripts[k]->has_memory && weft_accesses(ir, store->subscripts[k], buffer));
    }
    return found;
}

int weft_stage_writes(const weft_stage *stage, const weft_buffer *buffer)
{
    int count = 0;
    WEFT_EACH (store, stage->stores)
        count += store->buffer == buffer;
    return count;
}

double weft_typical_bytes(const weft_pipeline *p, const weft_buffer *buffer)
{
    double bytes = weft_types[buffer->type].bytes;
    for (int k = 0; k < buffer->rank; k++)
        bytes *= (double)weft_typical(p, buffer->dims[k]);
    return bytes;
}

bool weft_stores_temporary(const weft_pipeline *p, const weft_stage *stage, const weft_store *store)
{
    int writes = 0;
    WEFT_EACH (each, p->stages)
        writes += weft_stage_writes(*each, store->buffer);
    for (int k = 0; k < store->buffer->rank; k++)
        if (weft_axis_of(stage, store->subscripts[k]) < 0)
            return false;
    return store->buffer->place.param == WEFT_IN_WORKSPACE && writes == 1;
}

bool weft_defines_temporary(const weft_pipeline *p, const weft_stage *stage, const weft_store *store)
{
    return weft_stores_temporary(p, stage, store) && !store->adds && weft_is_int(store->guard, 1) &&
           weft_is_one_to_one(stage, store);
}

bool weft_owns_its_stores(const weft_pipeline *p, const weft_stage *stage)
{
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->place.param != WEFT_IN_WORKSPACE || store->adds || store->accumulates)
            return false;
        WEFT_EACH (other, p->stages) {
            if (*other != stage && weft_stage_writes(*other, store->buffer))
                return false;
        }
    }
    return true;
}

const weft_expr *weft_stored_value(const weft_pipeline *p, int at, const weft_expr *read, int *from)
{
    const weft_var *axes[WEFT_MAX_RANK];
    bool may = read->kind == WEFT_EXPR_READ && read->buffer->place.param == WEFT_IN_WORKSPACE;
    for (*from = at - 1; *from >= 0 && may; --*from) {
        WEFT_EACH (store, p->stages.items[*from]->stores) {
            if (store->buffer != read->buffer || store->stays ||
                !weft_defines_temporary(p, p->stages.items[*from], store))
                continue;
            for (int k = 0; k < read->buffer->rank; k++)
                axes[k] = store->subscripts[k]->var;
            return weft_substitute(p->ir, store->value, read->buffer->rank, axes, read->args);
        }
    }
    return NULL;
}

bool weft_stage_touches(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer)
{
    bool found = weft_stage_writes(stage, buffer) || weft_stage_reads(ir, stage, buffer);
    WEFT_EACH (kept, stage->kept)
        found = found || weft_stage_reads(ir, *kept, buffer);
    return found;
}

void weft_find_life(const weft_pipeline *p, const weft_buffer *buffer, int life[2])
{
    for (life[0] = 0; life[0] < p->stages.count && !weft_stage_writes(p->stages.items[life[0]], buffer);)
        life[0]++;
    for (life[1] = p->stages.count - 1;
         life[1] > life[0] && !weft_stage_touches(p->ir, p->stages.items[life[1]], buffer);)
        life[1]--;
}

bool weft_is_overwritten(const weft_pipeline *p, const weft_stage *stage, int from, int to)
{
    weft_exprs reads = weft_stage_find(p->ir, stage, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        for (int k = from; k < to; k++)
            if (weft_stage_writes(p->stages.items[k], (*read)->buffer))
                return true;
    }
    return false;
}

const weft_expr *weft_offset(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts)
{
    const weft_expr *offset = weft_int(ir, 0);
    for (int k = 0; k < buffer->rank; k++)
        offset = weft_add(ir, offset, weft_mul(ir, subscripts[k], buffer->strides[k]));
    return offset;
}

const weft_expr *weft_inside(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts)
{
    const weft_expr *inside = weft_truth(ir, true);
    for (int k = 0; k < buffer->rank; k++)
        inside = weft_and(ir, inside, weft_within(ir, subscripts[k], weft_int(ir, 0), buffer->dims[k]));
    return inside;
}

const weft_expr *weft_bend(weft_ir *ir, weft_edge edge, const weft_expr *at, const weft_expr *dim)
{
    const weft_expr *last = weft_addi(ir, dim, -1);
    if (edge == WEFT_EDGE_CLAMP)
        return weft_max(ir, weft_min(ir, at, last), weft_int(ir, 0));
    if (edge == WEFT_EDGE_WRAP)
        return weft_mod(ir, at, dim);
    const weft_expr *period = weft_max(ir, weft_muli(ir, last, 2), weft_int(ir, 1)), *phase = weft_mod(ir, at, period);
    return weft_min(ir, phase, weft_sub(ir, period, phase));
}
