/* Places the temporaries in the workspace. Two that are never alive at once share a slot. */
#include "compile/launches.h"
#include "stage/region.h"

typedef struct {
    const weft_buffer *buffer;
    int first, last; /* The launches between which it must be kept. */
    double bytes;
    int slot;
} temporary;

typedef WEFT_LIST(temporary) temporaries;

static const weft_expr *bytes_of(weft_ir *ir, const weft_buffer *buffer)
{
    const weft_expr *count = buffer->rank ? weft_mul(ir, buffer->dims[0], buffer->strides[0]) : weft_int(ir, 1);
    double least = weft_types[buffer->type].bytes;
    for (int k = 0; k < buffer->rank; k++)
        least *= (double)WEFT_MAX(buffer->dims[k]->least, 0);
    if (least > 0x1p56)
        weft_throw(ir->arena, WEFT_ERR_MEMORY, "the temporary %s would need %.3g bytes", buffer->name, least);
    const weft_expr *bytes = weft_muli(ir, count, weft_types[buffer->type].bytes);
    return weft_muli(ir, weft_ceil_div(ir, bytes, WEFT_WORKSPACE_ALIGN_BYTES), WEFT_WORKSPACE_ALIGN_BYTES);
}

static temporary *find(temporaries list, const weft_buffer *buffer)
{
    WEFT_EACH (each, list) {
        if (each->buffer == buffer)
            return each;
    }
    return NULL;
}

/* The launches of one stage may overlap, and those of slabs repeat. A temporary that reaches into either from outside
 * is kept throughout. So is a carried one that reaches into a region. */
static void lengthen(const weft_build *build, temporary *t)
{
    const weft_built_launch *launches = build->launches.items;
    weft_stage *const *stages = build->pipeline->stages.items;
    for (int step = -1; step <= 1; step += 2) {
        int *end = step < 0 ? &t->first : &t->last;
        const weft_slabs *slabs = stages[launches[*end].stage_number]->slabs;
        bool crosses = slabs && stages[launches[step < 0 ? t->last : t->first].stage_number]->slabs != slabs;
        const weft_region *region =
            t->buffer->place.param == WEFT_CARRIED ? weft_region_at(stages[launches[*end].stage_number], 0) : NULL;
        for (int next = *end + step; next >= 0 && next < build->launches.count; *end = next, next += step)
            if (launches[next].stage_number != launches[*end].stage_number &&
                !(region && weft_region_at(stages[launches[next].stage_number], 0) == region) &&
                !(crosses && stages[launches[next].stage_number]->slabs == slabs))
                break;
    }
}

/* The largest come first. */
static temporaries find_temporaries(const weft_build *build)
{
    temporaries list = {0};
    for (int k = 0; k < build->launches.count; k++) {
        WEFT_EACH (arg, build->launches.items[k].lowered.function->args) {
            if (!arg->buffer || (arg->plan.place.param != WEFT_IN_WORKSPACE && arg->plan.place.param != WEFT_CARRIED))
                continue;
            if (!find(list, arg->buffer))
                WEFT_PUSH(build->pipeline->ir->arena, list,
                          (temporary){arg->buffer, k, k, weft_typical_bytes(build->pipeline, arg->buffer), 0});
            find(list, arg->buffer)->last = k;
        }
        for (const weft_region *r = weft_stage_of(build, &build->launches.items[k])->region; r; r = r->outer)
            if (r->flag)
                find(list, r->flag)->last = k;
    }
    for (int k = 0; k < list.count; k++) {
        temporary moved = list.items[k];
        int at = k;
        lengthen(build, &moved);
        for (; at > 0 && list.items[at - 1].bytes < moved.bytes; at--)
            list.items[at] = list.items[at - 1];
        list.items[at] = moved;
    }
    return list;
}

static int first_free_slot(temporaries list, const temporary *t, bool *is_taken)
{
    for (const temporary *other = list.items; other <= t; other++)
        is_taken[other - list.items] = false;
    for (const temporary *other = list.items; other < t; other++)
        is_taken[other->slot] |= other->first <= t->last && t->first <= other->last;
    int slot = 0;
    while (is_taken[slot])
        slot++;
    return slot;
}

const weft_expr *weft_place_temporaries(const weft_build *build, weft_plan_launch *launches)
{
    weft_ir *ir = build->pipeline->ir;
    temporaries list = find_temporaries(build);
    bool *is_taken = WEFT_NEW_ARRAY(ir->arena, bool, list.count + 1);
    const weft_expr **ends = WEFT_NEW_ARRAY(ir->arena, const weft_expr *, list.count + 1);
    WEFT_EACH (t, list) {
        const weft_expr *bytes = bytes_of(ir, t->buffer),
                        **own = &ends[(t->slot = first_free_slot(list, t, is_taken)) + 1];
        *own = *own ? weft_max(ir, *own, bytes) : bytes;
    }
    ends[0] = weft_int(ir, 0);
    for (int k = 1; k <= list.count; k++)
        ends[k] = ends[k] ? weft_add(ir, ends[k - 1], ends[k]) : ends[k - 1];
    for (int k = 0; k < build->launches.count; k++) {
        const weft_function *f = build->launches.items[k].lowered.function;
        weft_plan_arg *args = WEFT_NEW_ARRAY(ir->arena, weft_plan_arg, f->args.count);
        for (int a = 0; a < f->args.count; a++) {
            const temporary *t = find(list, f->args.items[a].buffer);
            args[a] = f->args.items[a].plan;
            args[a].place = t ? (weft_place){WEFT_IN_WORKSPACE, ends[t->slot]} : args[a].place;
        }
        launches[k].arg_count = f->args.count;
        launches[k].args = args;
    }
    return ends[list.count];
}
