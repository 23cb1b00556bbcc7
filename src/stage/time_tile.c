/* Temporal blocking. Several turns of a loop over stencils become one: each write gives a new version of its array, and
 * a last stage stores the last versions in twins. The pass `keep` then moves all versions into that stage's tiles, so
 * memory is read and written once for all those turns. A second loop takes the turns that are left over. */
#include "stage/region.h"

#include <inttypes.h>

enum { MOST_STEPS = 16, MOST_ARRAYS = 8, MOST_STAGES = 16, MOST_RANK = 3, MOST_NODES = 4096 };

typedef struct {
    const weft_buffer *array, *current;
} version;

typedef struct {
    weft_pipeline *p;
    weft_stages body;               /* With its short loops written out. */
    WEFT_LIST(version) state, lets; /* The arrays that pass from turn to turn; and those of one turn. */
    int nodes;
} tiling;

static version *find_version(const tiling *t, const weft_buffer *array)
{
    WEFT_EACH (each, t->state)
        if (each->array == array)
            return each;
    WEFT_EACH (each, t->lets)
        if (each->array == array)
            return each;
    return NULL;
}

static bool note_store(tiling *t, const weft_stage *stage, const weft_store *store)
{
    const weft_buffer *array = store->buffer;
    if (array == t->p->fault_flag)
        return true;
    if (!find_version(t, array) && array->place.param == WEFT_IN_WORKSPACE)
        WEFT_PUSH(t->p->ir->arena, t->lets, (version){array, array});
    else if (!find_version(t, array))
        WEFT_PUSH(t->p->ir->arena, t->state, (version){array, array});
    return array->place.param == WEFT_IN_WORKSPACE ||
           (array->rank == t->state.items->array->rank && weft_coverage_of(stage, array) &&
            weft_stage_writes(stage, array) == 1);
}

static bool uses_same_axes(const weft_stage *stage, const weft_expr *a, const weft_expr *b)
{
    for (int k = 0; k < stage->axis_count; k++)
        if (weft_uses(a, stage->axes[k]) != weft_uses(b, stage->axes[k]))
            return false;
    return !a->has_memory;
}

/* Whether what changes from turn to turn is read only along the store's own axes. Sets `shifts` if any read is off it.
 */
static bool reads_neighbours(const tiling *t, const weft_stage *stage, const weft_store *store, bool *shifts)
{
    weft_exprs reads = weft_collect(t->p->ir, &store->value, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        const weft_buffer *array = (*read)->buffer;
        if (!find_version(t, array) ||
            (array->place.param == WEFT_IN_WORKSPACE && array->rank < t->state.items->array->rank))
            continue;
        if (store->buffer->rank != array->rank)
            return false;
        for (int d = 0; d < array->rank; d++) {
            if (!uses_same_axes(stage, (*read)->args[d], store->subscripts[d]))
                return false;
            *shifts |= (*read)->args[d] != store->subscripts[d];
        }
    }
    return true;
}

/* The checks are made before all the turns. */
static bool checks_only_constants(const tiling *t, const weft_store *store)
{
    weft_exprs reads = weft_collect(t->p->ir, &store->value, store->buffer == t->p->fault_flag, WEFT_EXPR_READ);
    WEFT_EACH (read, reads)
        if (find_version(t, (*read)->buffer))
            return false;
    return true;
}

static bool study(tiling *t, weft_stages segment)
{
    weft_ir *ir = t->p->ir;
    WEFT_EACH (each, segment) {
        weft_stage *stage = weft_copy_stage(ir->arena, *each);
        WEFT_PUSH(ir->arena, t->body, stage);
        for (int k = 0; k < stage->axis_count; k++)
            if (!weft_host_knows(stage->axes[k]->hi))
                return false;
        WEFT_EACH (store, stage->stores) {
            store->value = weft_write_out_short_loops(ir, store->value);
            t->nodes += weft_count_nodes(ir, &store->value, 1);
            if (!note_store(t, stage, store))
                return false;
        }
        if (stage->swept || stage->is_serial || weft_stage_find(ir, stage, WEFT_EXPR_LOOP).count)
            return false;
    }
    if (!t->state.count || t->state.count > MOST_ARRAYS || t->state.items->array->rank > MOST_RANK)
        return false;
    bool shifts = false;
    WEFT_EACH (stage, t->body) {
        WEFT_EACH (store, (*stage)->stores)
            if (!reads_neighbours(t, *stage, store, &shifts) || !checks_only_constants(t, store))
                return false;
    }
    return shifts;
}

static const weft_buffer *like(weft_ir *ir, const weft_buffer *array)
{
    return weft_new_temporary(ir, array->name, array->type, array->rank, array->dims);
}

static void read_versions(const tiling *t, weft_stage *stage)
{
    WEFT_EACH (each, t->state)
        weft_read_from(t->p->ir, stage, each->array, each->current);
    WEFT_EACH (each, t->lets)
        weft_read_from(t->p->ir, stage, each->array, each->current);
}

static weft_stage *at_turn(weft_ir *ir, const weft_stage *stage, weft_region *region, const weft_expr *turn)
{
    weft_stage *copy = weft_copy_stage(ir->arena, stage);
    weft_substitute_stage(ir, copy, 1, &stage->region->turn, &turn);
    copy->region = region;
    return copy;
}

/* Appends the stage's checks to the pipeline, and the rest of it to `steps`. */
static void add_step(tiling *t, weft_stage *stage, weft_stages *steps)
{
    weft_ir *ir = t->p->ir;
    const weft_buffer *fresh[MOST_ARRAYS] = {0};
    int first = steps->count;
    for (int k = 0; k < t->state.count; k++) {
        const weft_buffer *array = t->state.items[k].array;
        if (!weft_stage_writes(stage, array))
            continue;
        weft_stage *whole = weft_store_anew(ir, stage, array, fresh[k] = like(ir, array));
        whole->stores.items->stays = whole->stores.items->value->kind != WEFT_EXPR_READ;
        WEFT_PUSH(ir->arena, *steps, whole);
    }
    weft_stage *checks = weft_copy_stage(ir->arena, stage), *lets = weft_copy_stage(ir->arena, stage);
    checks->stores.count = lets->stores.count = 0;
    WEFT_EACH (store, stage->stores) {
        weft_stage *to = store->buffer == t->p->fault_flag ? checks : lets;
        store->buffer = to == lets ? find_version(t, store->buffer)->current : store->buffer;
        WEFT_PUSH(ir->arena, to->stores, *store);
    }
    if (checks->stores.count)
        WEFT_PUSH(ir->arena, t->p->stages, checks);
    if (lets->stores.count)
        WEFT_PUSH(ir->arena, *steps, lets);
    for (int k = first; k < steps->count; k++) {
        read_versions(t, steps->items[k]);
        steps->items[k]->is_time_step = true;
    }
    for (int k = 0; k < t->state.count; k++)
        t->state.items[k].current = fresh[k] ? fresh[k] : t->state.items[k].current;
}

static void store_last_versions(const tiling *t, weft_region *region, int steps)
{
    weft_ir *ir = t->p->ir;
    const weft_stage *last = t->p->stages.items[t->p->stages.count - 1];
    weft_stage *stage = WEFT_NEW(ir->arena, weft_stage);
    *stage = (weft_stage){.loc = last->loc, .region = region};
    stage->why = weft_format(ir->arena, "temporal blocking: %d turns of the loop for each pass over memory", steps);
    for (int d = 0; d < t->state.items->array->rank; d++) {
        const weft_expr *extent = t->state.items->array->dims[d];
        WEFT_EACH (each, t->state)
            extent = weft_max(ir, extent, each->array->dims[d]);
        weft_add_axis(ir, stage, d < last->axis_count ? last->axes[d]->name : "i", extent);
    }
    WEFT_PUSH(ir->arena, t->p->stages, stage);
    WEFT_EACH (each, t->state) {
        const weft_buffer *twin = weft_new_twin(ir, each->array);
        weft_add_store(ir, stage, twin, weft_read_at_axes(ir, stage, each->current));
        WEFT_PUSH(ir->arena, t->p->stages, weft_swapping_stage(ir, stage, each->array, twin));
    }
}

static weft_region *with_count(weft_ir *ir, const weft_region *region, const weft_expr *count)
{
    weft_region *made = weft_copy(ir->arena, region, 1, sizeof *region);
    made->count = count;
    made->turn = weft_new_turn(ir, made);
    return made;
}

static void tile(tiling *t, weft_stages segment, int steps)
{
    weft_ir *ir = t->p->ir;
    const weft_region *loop = segment.items[0]->region;
    const weft_expr *count = weft_max(ir, loop->count, weft_int(ir, 0));
    weft_region *tiled = with_count(ir, loop, weft_divi(ir, count, steps));
    weft_stages all = {0};
    for (int step = 0; step < steps; step++) {
        WEFT_EACH (let, t->lets)
            let->current = like(ir, let->array);
        WEFT_EACH (stage, t->body)
            add_step(t, at_turn(ir, *stage, tiled, weft_addi(ir, weft_muli(ir, tiled->turn->expr, steps), step)), &all);
    }
    WEFT_EACH (stage, all)
        WEFT_PUSH(ir->arena, t->p->stages, *stage);
    store_last_versions(t, tiled, steps);
    if (weft_is_int(weft_modi(ir, count, steps), 0))
        return;
    weft_region *rest = with_count(ir, loop, weft_modi(ir, count, steps));
    const weft_expr *turn = weft_add(ir, weft_muli(ir, tiled->count, steps), rest->turn->expr);
    WEFT_EACH (stage, segment)
        WEFT_PUSH(ir->arena, t->p->stages, at_turn(ir, *stage, rest, turn));
}

/* One turn more, if that leaves none over. */
static int64_t fit_steps(const weft_expr *count, int64_t steps)
{
    return steps + (steps && weft_is_const(count) && count->value.i % steps && count->value.i % (steps + 1) == 0);
}

static int decide_steps(const tiling *t, const weft_region *loop)
{
    weft_pipeline *p = t->p;
    const char *name = t->state.items->array->name;
    for (int number = 2; weft_find_decision(p->decisions, WEFT_TIME_TILE, name); number++)
        name = weft_format(p->ir->arena, "%s.%d", t->state.items->array->name, number);
    int64_t most = WEFT_MIN(WEFT_MIN(loop->count->most, MOST_STEPS), MOST_NODES / (t->nodes + 1));
    int64_t presumed = WEFT_MIN(
        p->graph.seed ? 2 + (int64_t)(p->graph.seed >> 8 & 3) : fit_steps(loop->count, p->graph.time_steps), most);
    int64_t steps = most < 2 ? 0 : weft_decide_value(p, WEFT_TIME_TILE, name, presumed);
    if (steps == 1 || (steps && steps > most))
        weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                   "the schedule is illegal: time_tile %s takes from 2 to %" PRId64 " turns", name, most);
    return (int)steps;
}

static bool is_whole_loop(weft_stages stages, int first, int end)
{
    const weft_region *region = stages.items[first]->region;
    return region && region->turn && end - first <= MOST_STAGES &&
           (!first || weft_region_at(stages.items[first - 1], region->depth) != region) &&
           (end == stages.count || weft_region_at(stages.items[end], region->depth) != region);
}

void weft_tile_time(weft_pipeline *p)
{
    weft_stages old = p->stages;
    p->stages = (weft_stages){0};
    for (int first = 0, end; first < old.count; first = end) {
        end = weft_segment_end(old, first);
        weft_stages segment = {old.items + first, end - first, 0};
        tiling t = {.p = p};
        int steps =
            is_whole_loop(old, first, end) && study(&t, segment) ? decide_steps(&t, segment.items[0]->region) : 0;
        if (steps)
            tile(&t, segment, steps);
        for (int k = first; !steps && k < end; k++)
            WEFT_PUSH(p->ir->arena, p->stages, old.items[k]);
    }
}
