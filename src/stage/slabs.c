/* Runs a stretch of stages in slabs: all of them for one part of the axes that they share, then all for the next. Their
 * temporaries then hold one slab, which bounds the workspace and may keep it in a cache. The slabs' sizes are worked
 * out from the kernel's, so one that is small at run time has one slab. */
#include "stage/stage.h"

#include <string.h>

enum {
    MOST_STRETCHES = 4,
    MOST_STAGES = 32,
    MOST_ARRAYS = 64,
    LESSER_SHARE = 8, /* Temporaries that are so many times smaller than the largest do not lengthen a stretch. */
    ROW_GRANULE = 128,
    ROWS_PER_GRANULE = 4,
    LARGEST_KIB = 1 << 30
};

/* An axis that all stages share: which it is in each of them, and in each array that passes between them. */
typedef struct {
    int of_stages[MOST_STAGES], of_arrays[MOST_ARRAYS];
    const weft_expr *extent, *length, *start; /* Of the whole axis; and of a slab. */
} shared_axis;

typedef struct {
    weft_pipeline *p;
    int first, last, count;
    weft_stage *stages[MOST_STAGES];
    weft_stages early; /* Lesser ones among them that wait for none, and so can run whole before the slabs. */
    WEFT_LIST(const weft_buffer *) arrays;
    weft_exprs accesses[MOST_STAGES]; /* READs of those, for stores too. */
    WEFT_LIST(shared_axis) axes;
} stretch;

static int array_number(const stretch *s, const weft_buffer *buffer)
{
    for (int k = 0; k < s->arrays.count; k++)
        if (s->arrays.items[k] == buffer)
            return k;
    return -1;
}

static weft_exprs accesses_of(weft_ir *ir, const weft_stage *stage)
{
    weft_exprs accesses = weft_stage_find(ir, stage, WEFT_EXPR_READ);
    WEFT_EACH (store, stage->stores)
        WEFT_PUSH(ir->arena, accesses, weft_read(ir, store->buffer, store->subscripts, NULL));
    return accesses;
}

static bool is_lesser(const weft_pipeline *p, const weft_buffer *buffer, const weft_buffer *largest)
{
    return LESSER_SHARE * weft_typical_bytes(p, buffer) < weft_typical_bytes(p, largest);
}

static bool is_inner(const stretch *s, const weft_buffer *buffer)
{
    int life[2];
    weft_find_life(s->p, buffer, life);
    return buffer->place.param == WEFT_IN_WORKSPACE && life[0] >= s->first && life[1] <= s->last;
}

/* Ties an axis of a stage to one of an array, if either is known and the access has the one as the other's subscript.
 */
static bool tie(const weft_stage *stage, const weft_expr *access, int *of_stage, int *of_array)
{
    for (int d = 0; *of_array < 0 && *of_stage >= 0 && d < access->buffer->rank; d++)
        *of_array = access->args[d] == stage->axes[*of_stage]->expr ? d : -1;
    if (*of_array < 0)
        return *of_stage < 0;
    int axis = weft_axis_of(stage, access->args[*of_array]);
    *of_stage = *of_stage < 0 ? axis : *of_stage;
    return axis >= 0 && axis == *of_stage;
}

static void try_axis(stretch *s, const weft_buffer *largest, int dim)
{
    shared_axis axis = {.extent = largest->dims[dim]};
    memset(axis.of_stages, -1, sizeof axis.of_stages);
    memset(axis.of_arrays, -1, sizeof axis.of_arrays);
    axis.of_arrays[array_number(s, largest)] = dim;
    for (int round = 0; round <= s->count; round++) {
        for (int k = 0; k < s->count; k++) {
            WEFT_EACH (access, s->accesses[k]) {
                if (!tie(s->stages[k], *access, &axis.of_stages[k],
                         &axis.of_arrays[array_number(s, (*access)->buffer)]))
                    return;
            }
        }
    }
    for (int k = 0; k < s->count; k++) {
        const weft_stage *stage = s->stages[k];
        const weft_var *var = axis.of_stages[k] < 0 ? NULL : stage->axes[axis.of_stages[k]];
        if (!var || var == stage->swept || var->hi != axis.extent || !weft_host_knows(var->hi))
            return;
    }
    if (axis.extent->most > 1)
        WEFT_PUSH(s->p->ir->arena, s->axes, axis);
}

static bool writes_what_is_touched(const weft_pipeline *p, const weft_stage *writer, const weft_stage *other)
{
    WEFT_EACH (store, writer->stores) {
        if (store->buffer != p->fault_flag && weft_stage_touches(p->ir, other, store->buffer))
            return true;
    }
    return false;
}

static bool can_run_early(const stretch *s, const weft_stage *stage, const weft_buffer *largest)
{
    WEFT_EACH (store, stage->stores) {
        if (store->buffer->place.param == WEFT_IN_WORKSPACE && !is_lesser(s->p, store->buffer, largest))
            return false;
    }
    for (int k = 0; k < s->count; k++)
        if (writes_what_is_touched(s->p, s->stages[k], stage) || writes_what_is_touched(s->p, stage, s->stages[k]))
            return false;
    return true;
}

/* Its axes are empty if the stages share none. */
static stretch *study(weft_pipeline *p, const int life[2], const weft_buffer *largest)
{
    weft_ir *ir = p->ir;
    stretch *s = weft_copy(ir->arena, &(stretch){.p = p, .first = life[0], .last = life[1]}, 1, sizeof *s);
    weft_stage **stages = s->stages;
    for (int k = s->first; k <= s->last; k++) {
        weft_stage *stage = p->stages.items[k];
        if (!stage->slabs && can_run_early(s, stage, largest))
            WEFT_PUSH(ir->arena, s->early, stage);
        else if (s->count == MOST_STAGES || stage->is_serial || stage->kept.count || stage->slabs)
            return s;
        else
            stages[s->count++] = stage;
    }
    for (int k = 0; k < s->count; k++) {
        WEFT_EACH (store, stages[k]->stores) {
            bool passes = false;
            for (int other = 0; other < s->count; other++)
                passes |= other != k && weft_stage_touches(ir, stages[other], store->buffer);
            if (passes && store->buffer != p->fault_flag && array_number(s, store->buffer) < 0)
                WEFT_PUSH(ir->arena, s->arrays, store->buffer);
        }
    }
    for (int k = 0; k < s->count; k++) {
        weft_exprs all = accesses_of(ir, stages[k]);
        WEFT_EACH (access, all) {
            if (array_number(s, (*access)->buffer) >= 0)
                WEFT_PUSH(ir->arena, s->accesses[k], *access);
        }
    }
    for (int d = 0; d < largest->rank && s->arrays.count <= MOST_ARRAYS && array_number(s, largest) >= 0; d++)
        try_axis(s, largest, d);
    return s;
}

static const weft_expr *ceiling(weft_ir *ir, const weft_expr *a, const weft_expr *b)
{
    return weft_div(ir, weft_add(ir, a, weft_addi(ir, b, -1)), b);
}

/* Of the inner arrays, for one point of the shared axes. */
static const weft_expr *bytes_of_a_row(const stretch *s)
{
    weft_ir *ir = s->p->ir;
    const weft_expr *total = weft_int(ir, 0);
    for (int k = 0; k < s->arrays.count; k++) {
        const weft_buffer *buffer = s->arrays.items[k];
        const weft_expr *bytes = weft_int(ir, is_inner(s, buffer) * weft_types[buffer->type].bytes);
        for (int d = 0; d < buffer->rank; d++) {
            bool is_shared = false;
            WEFT_EACH (axis, s->axes)
                is_shared |= axis->of_arrays[k] == d;
            bytes = is_shared ? bytes : weft_mul(ir, bytes, buffer->dims[d]);
        }
        total = weft_add(ir, total, bytes);
    }
    return weft_max(ir, total, weft_int(ir, 1));
}

/* The last axis is filled first. Its slabs are made about equal, and of whole tiles where they are long. */
static weft_slabs *cut(stretch *s, int64_t kib)
{
    weft_ir *ir = s->p->ir;
    const weft_expr *one = weft_int(ir, 1), *counts[WEFT_MAX_RANK];
    const weft_expr *rows = weft_div(ir, weft_int(ir, WEFT_MIN(kib, LARGEST_KIB) << 10), bytes_of_a_row(s));
    weft_slabs *slabs = WEFT_NEW(ir->arena, weft_slabs);
    slabs->count = one;
    for (int k = s->axes.count - 1; k >= 0; k--) {
        shared_axis *axis = &s->axes.items[k];
        const weft_expr *whole = weft_max(ir, axis->extent, one);
        const weft_expr *even = ceiling(ir, whole, ceiling(ir, whole, weft_max(ir, rows, one)));
        const weft_expr *tiled = weft_muli(ir, weft_ceil_div(ir, even, ROW_GRANULE), ROW_GRANULE);
        axis->length = weft_min(
            ir, weft_select(ir, weft_lti(ir, even, ROWS_PER_GRANULE * ROW_GRANULE / 2), even, tiled), axis->extent);
        counts[k] = weft_max(ir, ceiling(ir, whole, weft_max(ir, axis->length, one)), one);
        slabs->count = weft_mul(ir, slabs->count, counts[k]);
        rows = weft_div(ir, rows, whole);
    }
    slabs->number = weft_new_slab_number(ir, slabs->count);
    const weft_expr *rest = slabs->number->expr;
    for (int k = s->axes.count - 1; k >= 0; rest = weft_div(ir, rest, counts[k--]))
        s->axes.items[k].start = weft_mul(ir, weft_mod(ir, rest, counts[k]), s->axes.items[k].length);
    return slabs;
}

typedef struct {
    const stretch *s;
    const weft_buffer **slices; /* By array: what takes an inner one's place, or NULL. */
    int count;
    const weft_var *old[WEFT_MAX_RANK];
    const weft_expr *within[WEFT_MAX_RANK]; /* The place in the slab, by shared axis. */
    weft_rewriter rewriter;
} slicing;

static const weft_expr *slice_rule(void *data, const weft_expr *e)
{
    slicing *c = data;
    const weft_expr *at[WEFT_MAX_RANK + 1];
    for (int k = 0; k < c->count; k++)
        if (e->var == c->old[k])
            return weft_add(c->s->p->ir, c->s->axes.items[k].start, c->within[k]);
    int array = e->buffer ? array_number(c->s, e->buffer) : -1;
    if (array < 0 || !c->slices[array])
        return NULL;
    for (int d = 0; d < e->count; d++)
        at[d] = weft_rewrite(&c->rewriter, e->args[d]);
    for (int k = 0; k < c->count; k++)
        at[c->s->axes.items[k].of_arrays[array]] = c->within[k];
    return weft_read(c->s->p->ir, c->slices[array], at, at[e->count - 1]);
}

/* A store needs no guard at the end of an axis if its array ends there. */
static bool ends_with(const weft_store *store, const weft_var *axis)
{
    for (int d = 0; d < store->buffer->rank; d++)
        if (store->subscripts[d] == axis->expr && store->buffer->dims[d] == axis->hi)
            return true;
    return false;
}

static void slice_stage(const stretch *s, int number, const weft_buffer **slices)
{
    weft_ir *ir = s->p->ir;
    weft_stage *stage = s->stages[number];
    const weft_stage *whole = weft_copy_stage(ir->arena, stage);
    slicing c = {
        .s = s, .slices = slices, .count = s->axes.count, .rewriter = {.ir = ir, .rule = slice_rule, .data = &c}};
    for (int k = 0; k < c.count; k++) {
        const weft_var **axis = &stage->axes[s->axes.items[k].of_stages[number]];
        c.old[k] = *axis;
        *axis = weft_new_index(ir, c.old[k]->name, WEFT_VAR_INDEX, c.old[k]->lo, s->axes.items[k].length);
        c.within[k] = (*axis)->expr;
    }
    weft_rewrite_stage(stage, &c.rewriter);
    for (int at = 0; at < stage->stores.count; at++) {
        weft_store *store = &stage->stores.items[at];
        const weft_store *old = &whole->stores.items[at];
        const weft_expr *place = weft_rewrite(&c.rewriter, weft_read(ir, old->buffer, old->subscripts, NULL));
        store->buffer = place->buffer;
        memcpy(store->subscripts, place->args, (size_t)store->buffer->rank * sizeof place);
        for (int k = 0; k < c.count; k++)
            if (!ends_with(old, c.old[k]))
                store->guard =
                    weft_and(ir, store->guard, weft_lt(ir, weft_rewrite(&c.rewriter, c.old[k]->expr), c.old[k]->hi));
    }
}

static void run_in_slabs(stretch *s, int64_t kib)
{
    weft_ir *ir = s->p->ir;
    const weft_slabs *slabs = cut(s, kib);
    const weft_buffer **slices = WEFT_NEW_ARRAY(ir->arena, const weft_buffer *, s->arrays.count);
    for (int k = 0; k < s->arrays.count; k++) {
        const weft_buffer *whole = s->arrays.items[k];
        weft_buffer shape = *whole;
        WEFT_EACH (axis, s->axes)
            shape.dims[axis->of_arrays[k]] = axis->length;
        if (!is_inner(s, whole))
            continue;
        weft_buffer *slice = weft_new_temporary(ir, whole->name, whole->type, whole->rank, shape.dims);
        memcpy(slice->edges, whole->edges, sizeof slice->edges);
        slices[k] = slice;
    }
    for (int k = s->first; k <= s->last; k++)
        weft_forget_fusion(s->p, k);
    for (int k = 0; k < s->early.count; k++)
        s->p->stages.items[s->first + k] = s->early.items[k];
    for (int k = 0; k < s->count; k++) {
        slice_stage(s, k, slices);
        s->stages[k]->slabs = slabs;
        s->p->stages.items[s->first + s->early.count + k] = s->stages[k];
    }
}

typedef WEFT_LIST(const weft_buffer *) buffers;

static buffers temporaries_by_size(const weft_pipeline *p)
{
    buffers found = {0};
    WEFT_EACH (stage, p->stages) {
        WEFT_EACH (store, (*stage)->stores) {
            if (store->buffer->place.param != WEFT_IN_WORKSPACE)
                continue;
            WEFT_PUSH(p->ir->arena, found, store->buffer);
            for (const weft_buffer **at = found.items + found.count - 1;
                 at > found.items && weft_typical_bytes(p, at[-1]) < weft_typical_bytes(p, store->buffer); at--) {
                at[0] = at[-1];
                at[-1] = store->buffer;
            }
        }
    }
    return found;
}

/* From the life of one temporary, and those of others of its size that overlap it, while an axis stays shared. */
static stretch *find_stretch(weft_pipeline *p, buffers temporaries, const weft_buffer *largest)
{
    int life[2], other[2];
    weft_find_life(p, largest, life);
    stretch *s = study(p, life, largest);
    for (int k = 0; k < WEFT_MIN(temporaries.count, MOST_ARRAYS) && s->axes.count; k++) {
        weft_find_life(p, temporaries.items[k], other);
        bool lengthens = other[0] <= life[1] && other[1] >= life[0] && (other[0] < life[0] || other[1] > life[1]);
        if (!lengthens || is_lesser(p, temporaries.items[k], largest))
            continue;
        int both[] = {WEFT_MIN(life[0], other[0]), WEFT_MAX(life[1], other[1])};
        stretch *longer = study(p, both, largest);
        if (longer->axes.count) {
            s = longer;
            memcpy(life, both, sizeof life);
            k = -1;
        }
    }
    return s;
}

void weft_cut_slabs(weft_pipeline *p)
{
    buffers temporaries = temporaries_by_size(p);
    bool *is_offered = WEFT_NEW_ARRAY(p->ir->arena, bool, p->stages.count);
    for (int k = 0, tries = 0; k < temporaries.count && tries < MOST_STRETCHES; k++) {
        int life[2];
        weft_find_life(p, temporaries.items[k], life);
        if (life[0] == p->stages.count || is_offered[life[0]] || is_offered[life[1]])
            continue;
        tries++;
        stretch *s = find_stretch(p, temporaries, temporaries.items[k]);
        if (!s->axes.count)
            continue;
        memset(is_offered + s->first, true, (size_t)(s->last + 1 - s->first));
        bool may_fuse = p->request->machine.sm && weft_can_be_absorbed(p, s->stages[0]); /* Tests must try that too. */
        int64_t by_chance =
            may_fuse && p->graph.seed % 8 > 1 ? 0 : (int64_t)(weft_typical_bytes(p, temporaries.items[k]) / 3072) + 1;
        int64_t kib = weft_decide_value(p, WEFT_SLABS, weft_stage_name(p, s->last),
                                        p->graph.seed ? by_chance : p->graph.slab_kib);
        if (kib)
            run_in_slabs(s, kib);
    }
}
