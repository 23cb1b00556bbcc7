/* A plan's launch to a step. It is apart from step.c so that a program that only runs steps needs no compiler. */
#include "exec/step.h"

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
    weft_step_arg resolved = {.kind = arg->kind, .param = arg->place.param};
    if (arg->kind == WEFT_ARG_SIZE)
        resolved.number = sizes[arg->size];
    else if (arg->kind == WEFT_ARG_SCALAR)
        resolved.type = weft_types[tree->tensors[arg->place.param]->type].wide;
    else if (arg->kind != WEFT_ARG_FAULT && arg->place.param < 0 && arg->place.offset_bytes)
        resolved.number = weft_expr_evaluate(arg->place.offset_bytes, sizes);
    return resolved;
}

weft_status weft_step_resolve(const weft_tree *tree, const weft_plan_launch *launch, const int64_t *sizes,
                              weft_step *out, weft_diag *diag)
{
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
