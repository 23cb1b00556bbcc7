/* An update that reads its array where other points write it stores the new values elsewhere. In a loop that is a twin
 * of the array, and the two change places after the segment. */
#include "ir/affine.h"
#include "stage/region.h"

enum { MOST_TWINS = 32, NEAR = 4 };

static const weft_expr *at_axis_0(weft_ir *ir, const weft_expr *subscript, const weft_var *axis)
{
    return weft_substitute1(ir, subscript, axis, weft_int(ir, 0));
}

/* The one axis that the subscript steps with; -1 if it uses none, and -2 if it is anything else. */
static int stepping_axis(const weft_stage *stage, const weft_expr *subscript)
{
    int found = -1;
    int64_t step;
    for (int k = 0; k < stage->axis_count; k++) {
        if (!weft_uses(subscript, stage->axes[k]))
            continue;
        if (found >= 0 || !weft_coefficient(subscript, stage->axes[k], &step) || step != 1)
            return -2;
        found = k;
    }
    return found;
}

static bool is_box(const weft_stage *stage, const weft_store *store)
{
    unsigned taken = 0;
    for (int d = 0; d < store->buffer->rank; d++) {
        int axis = stepping_axis(stage, store->subscripts[d]);
        if (axis == -2 || (axis >= 0 && taken >> axis & 1) || store->subscripts[d]->has_loop)
            return false;
        taken |= axis >= 0 ? 1u << axis : 0;
    }
    return taken + 1 == 1u << stage->axis_count && weft_is_int(store->guard, 1);
}

weft_coverage weft_coverage_of(const weft_stage *stage, const weft_buffer *array)
{
    int stores = weft_stage_writes(stage, array), part = 0;
    bool is_all = true;
    WEFT_EACH (store, stage->stores) {
        if (store->buffer != array)
            continue;
        if (!is_box(stage, store))
            return WEFT_COVERS_OTHER;
        for (int d = 0; d < array->rank; d++) { /* As the parts of complex numbers are, by one store each. */
            const weft_expr *at = store->subscripts[d];
            is_all &= stores > 1 && d == array->rank - 1
                          ? weft_is_int(at, part++) && weft_is_int(array->dims[d], stores)
                          : weft_axis_of(stage, at) >= 0 && at->var->hi == array->dims[d];
        }
    }
    return stores && is_all ? WEFT_COVERS_ALL : stores == 1 ? WEFT_COVERS_BOX : WEFT_COVERS_OTHER;
}

typedef struct {
    int axis;
    const weft_expr *at, *place; /* Where the two are equal. */
    const weft_buffer *written;
    weft_rewriter rewriter;
} anchoring;

/* A row that is set from its neighbour, as in U[0,x] = U[1,x], then reads that as a stencil does. */
static const weft_expr *anchor_rule(void *data, const weft_expr *e)
{
    anchoring *a = data;
    weft_ir *ir = a->rewriter.ir;
    if (e->kind != WEFT_EXPR_READ || e->buffer->rank != a->written->rank)
        return NULL;
    const weft_expr *args[WEFT_MAX_RANK + 1], *distance = weft_sub(ir, e->args[a->axis], a->at);
    for (int k = 0; k < e->count; k++)
        args[k] = weft_rewrite(&a->rewriter, e->args[k]);
    if (weft_is_const(distance) && distance->least >= -NEAR && distance->most <= NEAR)
        args[a->axis] = weft_add(ir, a->place, distance);
    return weft_read(ir, e->buffer, args, args[e->count - 1]);
}

static void widen_to_all(weft_ir *ir, weft_stage *whole)
{
    const weft_stage box = *whole;
    weft_store *store = whole->stores.items;
    const weft_expr *values[WEFT_MAX_AXES], *inside = weft_truth(ir, true);
    whole->axis_count = 0;
    for (int d = 0; d < store->buffer->rank; d++) {
        const weft_expr *at = store->subscripts[d];
        int axis = stepping_axis(&box, at);
        const char *name = axis < 0 ? weft_format(ir->arena, "i%d", d) : box.axes[axis]->name;
        store->subscripts[d] = weft_add_axis(ir, whole, name, store->buffer->dims[d])->expr;
        if (axis < 0) {
            inside = weft_and(ir, inside, weft_within(ir, store->subscripts[d], at, weft_addi(ir, at, 1)));
            anchoring a = {d, at, store->subscripts[d], store->buffer, {.ir = ir, .rule = anchor_rule, .data = &a}};
            store->value = weft_rewrite(&a.rewriter, store->value);
            continue;
        }
        values[axis] = weft_sub(ir, store->subscripts[d], at_axis_0(ir, at, box.axes[axis]));
        inside = weft_and(ir, inside, weft_within(ir, values[axis], weft_int(ir, 0), box.axes[axis]->hi));
    }
    store->value = weft_select(ir, inside, weft_substitute(ir, store->value, box.axis_count, box.axes, values),
                               weft_read(ir, store->buffer, store->subscripts, NULL));
}

weft_stage *weft_store_anew(weft_ir *ir, weft_stage *stage, const weft_buffer *array, const weft_buffer *fresh)
{
    bool is_box_only = weft_coverage_of(stage, array) == WEFT_COVERS_BOX;
    weft_stage *whole = weft_copy_stage(ir->arena, stage);
    int kept = whole->stores.count = 0;
    WEFT_EACH (store, stage->stores) {
        if (store->buffer == array)
            whole->stores.items[whole->stores.count++] = *store;
        else
            stage->stores.items[kept++] = *store;
    }
    stage->stores.count = kept;
    WEFT_EACH (store, whole->stores) {
        const weft_expr *old = weft_convert(ir, store->value->type, weft_read(ir, array, store->subscripts, NULL));
        store->value = store->adds ? weft_convert(ir, array->type, weft_add(ir, old, store->value)) : store->value;
        store->adds = false;
    }
    if (is_box_only)
        widen_to_all(ir, whole);
    WEFT_EACH (store, whole->stores)
        store->buffer = fresh;
    return whole;
}

typedef struct {
    const weft_buffer *array, *fresh;
    weft_rewriter rewriter;
} renaming;

static const weft_expr *rename_rule(void *data, const weft_expr *e)
{
    renaming *r = data;
    weft_ir *ir = r->rewriter.ir;
    if (e->buffer != r->array)
        return e->has_memory ? NULL : e;
    const weft_expr *args[WEFT_MAX_RANK + 1], *is_unpadded = weft_truth(ir, true);
    for (int k = 0; k < e->count; k++)
        args[k] = weft_rewrite(&r->rewriter, e->args[k]);
    bool fresh_pads = false;
    for (int k = 0; k < r->array->rank; k++) {
        weft_edge edge = r->array->edges[k];
        fresh_pads |= r->fresh->edges[k] == WEFT_EDGE_PAD;
        if (edge != r->fresh->edges[k])
            is_unpadded = weft_and(ir, is_unpadded, weft_spell_out_edge(ir, edge, &args[k], r->array->dims[k]));
    }
    const weft_expr *outside = args[r->array->rank];
    return weft_select(ir, is_unpadded, weft_read(ir, r->fresh, args, fresh_pads ? outside : NULL), outside);
}

void weft_read_from(weft_ir *ir, weft_stage *stage, const weft_buffer *array, const weft_buffer *fresh)
{
    renaming r = {array, fresh, {.ir = ir, .rule = rename_rule, .data = &r}};
    if (array != fresh)
        weft_rewrite_stage(stage, &r.rewriter);
}

weft_stage *weft_swapping_stage(weft_ir *ir, const weft_stage *after, const weft_buffer *array, const weft_buffer *twin)
{
    bool lies_alike = array->align_bytes == twin->align_bytes;
    for (int k = 0; k < array->rank; k++)
        lies_alike &= array->strides[k] == twin->strides[k];
    weft_stage *stage = weft_copying_stage(ir, array, twin, NULL);
    stage->why = weft_format(
        ir->arena,
        lies_alike ? "the loop swaps %s with a twin, and copies only if it ends after an odd number of swaps"
                   : "a copy, since %s is a view, which cannot be swapped with a twin",
        array->name);
    stage->loc = after->loc;
    stage->region = after->region;
    stage->stands_alone = true;
    stage->swaps = lies_alike;
    return stage;
}

static bool is_at_own_point(const weft_store *store, const weft_expr *read)
{
    bool is_own = read->buffer->rank == store->buffer->rank;
    for (int k = 0; is_own && k < store->buffer->rank; k++)
        is_own = read->args[k] == store->subscripts[k];
    return is_own;
}

typedef enum { READS_NOT, READS_OWN, READS_OTHERS } dependence;

/* How the last of the stages would read the array, if the lets before it that are as large were inlined. */
static dependence find_dependence(weft_ir *ir, weft_stages stages, const weft_buffer *array)
{
    weft_expr_map lets = {0};
    static const dependence values[] = {READS_NOT, READS_OWN, READS_OTHERS};
    dependence own = READS_NOT;
    WEFT_EACH (stage, stages) {
        weft_exprs reads = weft_stage_find(ir, *stage, WEFT_EXPR_READ);
        own = READS_NOT;
        WEFT_EACH (read, reads) {
            const dependence *of_let = weft_map_get(&lets, weft_address(ir, (*read)->buffer, weft_int(ir, 0)));
            dependence theirs = (*read)->buffer == array ? READS_OWN : of_let ? *of_let : READS_NOT;
            bool moves = theirs && (*stage)->stores.count && !is_at_own_point((*stage)->stores.items, *read);
            if ((*read)->buffer != array || stage < stages.items + stages.count - 1)
                own = WEFT_MAX(own, moves ? READS_OTHERS : theirs);
        }
        WEFT_EACH (store, (*stage)->stores) {
            if (store->buffer->place.param == WEFT_IN_WORKSPACE && store->buffer->rank >= array->rank)
                weft_map_put(ir->arena, &lets, weft_address(ir, store->buffer, weft_int(ir, 0)), &values[own]);
        }
    }
    return own;
}

/* The last of the stages writes most of the array, and reads it at other points. */
static bool wants_twin(const weft_pipeline *p, weft_stages stages, const weft_store *store)
{
    const weft_stage *stage = stages.items[stages.count - 1];
    const weft_buffer *array = store->buffer;
    if (!array->rank || array->place.param == WEFT_IN_WORKSPACE || !weft_coverage_of(stage, array))
        return false;
    for (int k = 0; k < stage->axis_count; k++)
        if (!weft_host_knows(stage->axes[k]->hi))
            return false;
    double bytes = weft_points(p, stage) * weft_stage_writes(stage, array) * weft_types[array->type].bytes;
    return 2 * bytes > weft_typical_bytes(p, array) &&
           (weft_has_hazard(p->ir, stage, store) || find_dependence(p->ir, stages, array) == READS_OTHERS);
}

typedef struct {
    const weft_region *region;
    const weft_buffer *array, *twin;
    bool is_swapped; /* So far in the segment. */
} pair;

typedef WEFT_LIST(pair) pairs;

/* A region has one twin for an array, so that its swaps can only be odd or even. NULL if there are too many. */
static pair *find_pair(weft_ir *ir, pairs *all, const weft_region *region, const weft_buffer *buffer)
{
    int open = 0;
    WEFT_EACH (known, *all) {
        if (known->region == region && (known->array == buffer || known->twin == buffer))
            return known;
        open += known->region->block->end > region->block->first;
    }
    if (open >= MOST_TWINS)
        return NULL;
    WEFT_PUSH(ir->arena, *all, (pair){region, buffer, weft_new_twin(ir, buffer), false});
    return &all->items[all->count - 1];
}

/* Appends the stage to the segment, which starts at `first`. */
static void add_to_loop(weft_pipeline *p, pairs *all, int first, weft_stage *stage)
{
    weft_ir *ir = p->ir;
    WEFT_EACH (each, *all) {
        if (!each->is_swapped)
            continue;
        weft_read_from(ir, stage, each->array, each->twin);
        WEFT_EACH (store, stage->stores)
            store->buffer = store->buffer == each->array ? each->twin : store->buffer;
    }
    int at = p->stages.count;
    WEFT_PUSH(ir->arena, p->stages, stage);
    weft_stages wholes = {0};
    for (int k = 0; k < stage->stores.count; k++) {
        const weft_buffer *buffer = stage->stores.items[k].buffer;
        bool wants = wants_twin(p, (weft_stages){p->stages.items + first, at + 1 - first, 0}, &stage->stores.items[k]);
        pair *own = wants ? find_pair(ir, all, stage->region, buffer) : NULL;
        if (!own)
            continue;
        own->is_swapped = buffer == own->array;
        WEFT_PUSH(ir->arena, wholes, weft_store_anew(ir, stage, buffer, own->is_swapped ? own->twin : own->array));
        k--;
    }
    p->stages.count--; /* What is left of it goes last, since the others read what it writes as it was. */
    WEFT_EACH (whole, wholes)
        WEFT_PUSH(ir->arena, p->stages, *whole);
    if (stage->stores.count)
        WEFT_PUSH(ir->arena, p->stages, stage);
}

/* `Y = f(X)` copies X to Y if f updates its input. Where f's first update then reads other points, it reads X. */
static void skip_copy(weft_ir *ir, weft_stage *copy, weft_stage *update)
{
    weft_store *store = copy->stores.items;
    const weft_buffer *array = store->buffer;
    if (store->value->kind != WEFT_EXPR_READ || store->adds || array != update->stores.items->buffer ||
        weft_coverage_of(copy, array) != WEFT_COVERS_ALL || weft_coverage_of(update, array) != WEFT_COVERS_ALL ||
        update->stores.items->adds || !weft_has_hazard(ir, update, update->stores.items))
        return;
    store->buffer = weft_new_temporary(ir, array->name, array->type, array->rank, array->dims);
    weft_read_from(ir, update, array, store->buffer);
}

void weft_swap_updates(weft_pipeline *p)
{
    weft_ir *ir = p->ir;
    weft_stages old = p->stages;
    pairs all = {0};
    p->stages = (weft_stages){0};
    for (int first = 0, end; first < old.count; first = end) {
        end = weft_segment_end(old, first);
        for (int at = first, start = p->stages.count; at < end; at++) {
            weft_stage *stage = old.items[at];
            if (at + 1 < end && stage->stores.count == 1 && old.items[at + 1]->stores.count)
                skip_copy(ir, stage, old.items[at + 1]);
            if (weft_repeats(stage->region) && !stage->stands_alone)
                add_to_loop(p, &all, start, stage);
            else
                WEFT_PUSH(ir->arena, p->stages, stage);
        }
        WEFT_EACH (each, all) {
            if (each->is_swapped)
                WEFT_PUSH(ir->arena, p->stages, weft_swapping_stage(ir, old.items[end - 1], each->array, each->twin));
            each->is_swapped = false;
        }
    }
}

static bool is_bounded_by_data(const weft_expr *e)
{
    for (int k = 0; k < e->free.count; k++)
        if (e->free.items[k]->role == WEFT_VAR_INDEX && !weft_host_knows(e->free.items[k]->hi))
            return true;
    return false;
}

static const weft_expr *pad_rule(void *data, const weft_expr *e)
{
    weft_rewriter *rewriter = data;
    const weft_expr *read = weft_is_op(e, WEFT_OP_SELECT) ? e->args[1] : NULL, *args[WEFT_MAX_RANK];
    if (!read || read->kind != WEFT_EXPR_READ || read->buffer->place.param >= 0 || is_bounded_by_data(read) ||
        !weft_is_plain_read(rewriter->ir, read) || e->args[2]->has_loop ||
        e->args[0] != weft_inside(rewriter->ir, read->buffer, read->args))
        return e->has_memory ? NULL : e;
    for (int k = 0; k < read->buffer->rank; k++)
        args[k] = weft_rewrite(rewriter, read->args[k]);
    return weft_read(rewriter->ir, read->buffer, args, weft_rewrite(rewriter, e->args[2]));
}

/* Once a temporary is sure to be stored, a pad that was spelled out becomes part of its read again. */
void weft_fold_pads(weft_pipeline *p)
{
    WEFT_EACH (stage, p->stages) {
        weft_rewriter rewriter = {.ir = p->ir, .rule = pad_rule, .data = &rewriter};
        if (!(*stage)->kept.count && !(*stage)->fused && !weft_can_be_absorbed(p, *stage))
            weft_rewrite_stage(*stage, &rewriter);
    }
}
