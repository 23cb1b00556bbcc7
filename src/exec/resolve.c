/* A plan's launch to a step. It is apart from step.c so that a program that only runs steps needs no compiler. */
#include "exec/step.h"
#include "ir/expr.h"

_Static_assert((int)WEFT_TENSOR_MAP_RANK == (int)WEFT_TILE_MAP_RANK, "a plan's maps are the device's");

static weft_tile_view resolve_view(const weft_tensor_map *map, const int64_t *sizes)
{
    weft_tile_view view = {.type = map->type, .rank = map->rank, .swizzle_bytes = map->swizzle_bytes};
    for (int axis = 0; axis < map->rank; axis++) {
        view.dims[axis] = weft_expr_evaluate(map->dims[axis], sizes);
        view.stride_bytes[axis] = axis ? weft_expr_evaluate(map->stride_bytes[axis], sizes) : 0;
        view.box[axis] = map->box[axis];
        view.gaps[axis] = map->steps[axis] - 1;
    }
    return view;
}

static weft_step_arg resolve_arg(const weft_tree *tree, const weft_plan_arg *arg, const int64_t *sizes)
{
    weft_step_arg resolved = {.kind = arg->kind, .param = arg->place.param, .number = arg->part};
    if (arg->kind == WEFT_ARG_SIZE)
        resolved.number = sizes[arg->size];
    else if (arg->kind == WEFT_ARG_TURN)
        resolved.number = arg->size;
    else if (arg->kind == WEFT_ARG_SCALAR)
        resolved.type = weft_types[tree->tensors[arg->place.param]->type].wide;
    else if (arg->kind != WEFT_ARG_FAULT && arg->place.param < 0 && arg->place.offset_bytes)
        resolved.number = weft_expr_evaluate(arg->place.offset_bytes, sizes);
    return resolved;
}

static void add_terms(weft_step_region *out, const weft_plan *plan, const weft_expr *e, const int64_t *sizes)
{
    weft_count_term term = {e->var ? WEFT_TERM_SCALAR : WEFT_TERM_OP, e->op, e->var ? e->var->position : 0};
    if (!weft_uses_role(e, WEFT_VAR_SCALAR))
        term = (weft_count_term){.kind = WEFT_TERM_NUMBER, .number = weft_expr_evaluate(e, sizes)};
    for (int k = 0; e->var && k < plan->region_count; k++)
        if (plan->regions[k].turn == e->var)
            term = (weft_count_term){.kind = WEFT_TERM_TURN, .number = plan->regions[k].depth};
    for (int k = 0; term.kind == WEFT_TERM_OP && k < e->count; k++)
        add_terms(out, plan, e->args[k], sizes);
    out->count[out->term_count++] = term;
}

static void resolve_regions(const weft_plan *plan, int position, const int64_t *sizes, weft_step *out)
{
    out->opens = 0;
    for (int k = 0; k < plan->region_count && plan->regions[k].first <= position; k++) {
        const weft_plan_region *region = &plan->regions[k];
        weft_step_region *own = &out->regions[region->depth];
        if (region->first < position)
            continue;
        out->opens |= 1u << region->depth;
        *own = (weft_step_region){.end = region->end, .repeats = region->repeats, .is_while = region->is_while};
        if (region->count)
            add_terms(own, plan, region->count, sizes);
        else
            own->flag_bytes = weft_expr_evaluate(region->flag_bytes, sizes);
    }
}

weft_status weft_step_resolve(const weft_tree *tree, const weft_plan *plan, int position, const int64_t *sizes,
                              weft_step *out, weft_diag *diag)
{
    const weft_plan_launch *launch = &plan->launches[position];
    resolve_regions(plan, position, sizes, out);
    out->swaps = launch->swaps;
    out->stage = launch->stage;
    out->threads = launch->threads;
    out->arg_count = launch->arg_count;
    out->blocks = weft_expr_evaluate(launch->blocks, sizes);
    out->follows = launch->follows && weft_expr_evaluate(launch[-1].blocks, sizes) > 0;
    out->shared_bytes = launch->shared_bytes;
    out->slab_steps = launch->slab_launches;
    out->slabs = launch->slabs ? weft_expr_evaluate(launch->slabs, sizes) : 1;
    for (int k = 0, map_count = 0; k < launch->arg_count; k++) {
        const weft_plan_arg *arg = &launch->args[k];
        if (k == WEFT_MAX_STEP_ARGS || (arg->kind == WEFT_ARG_TENSOR_MAP && map_count == WEFT_MAX_STEP_MAPS))
            return weft_fail(diag, WEFT_ERR_SCHEDULE, "%s has more than %d arguments or %d tensor maps", launch->entry,
                             WEFT_MAX_STEP_ARGS, WEFT_MAX_STEP_MAPS);
        out->args[k] = resolve_arg(tree, arg, sizes);
        if (arg->kind == WEFT_ARG_TENSOR_MAP)
            out->views[map_count++] = resolve_view(arg->map, sizes);
    }
    return WEFT_OK;
}
