/* The path of every launch. All that it needs is on the stack. */
#include "exec/course.h"

#include <string.h>

typedef union arg_value {
    void *address;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} arg_value;

void *weft_step_address(const weft_step_arg *arg, const weft_exec_call *call)
{
    if (arg->param >= 0)
        return call->params[arg->param].address;
    return call->workspace ? (char *)call->workspace + arg->number : NULL;
}

static void *address_of(const weft_course *c, const weft_step_arg *arg)
{
    void *address = weft_step_address(arg, c->call);
    for (int k = c->swap_count - 1; k >= 0; k--) {
        void *const *places = c->swaps[k].places;
        address = address == places[0] ? places[1] : address == places[1] ? places[0] : address;
    }
    return address;
}

static arg_value scalar_value(weft_type wide, weft_number number)
{
    switch (wide) {
    case WEFT_F32: return (arg_value){.f32 = (float)number.f};
    case WEFT_F64: return (arg_value){.f64 = number.f};
    case WEFT_I32:
    case WEFT_U32: return (arg_value){.i32 = (int32_t)number.i};
    default: return (arg_value){.i64 = number.i};
    }
}

/* The other fields are the same in every launch of a step. */
static bool same_view(const weft_tile_view *a, const weft_tile_view *b)
{
    return a->address == b->address && memcmp(a->dims, b->dims, sizeof a->dims) == 0 &&
           memcmp(a->stride_bytes, b->stride_bytes, sizeof a->stride_bytes) == 0;
}

static weft_status make_map(weft_loaded_step *loaded, int slot, const weft_tile_view *view, weft_tile_map *map,
                            weft_diag *diag)
{
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->dims[axis] == 0) { /* The kernel does not use it, and the driver would refuse it. */
            memset(map, 0, sizeof *map);
            return WEFT_OK;
        }
    }
    weft_map_memo *memo = &loaded->memo;
    if (atomic_exchange_explicit(&memo->is_busy, true, memory_order_acquire)) /* Cheaper than waiting. */
        return weft_device_encode_map(loaded->device, view, map, diag);
    weft_status status = WEFT_OK;
    if (same_view(view, &memo->views[slot])) {
        memcpy(map, memo->maps[slot], sizeof *map);
    } else if ((status = weft_device_encode_map(loaded->device, view, map, diag)) == WEFT_OK) {
        memo->views[slot] = *view;
        memcpy(memo->maps[slot], map, sizeof *map);
    }
    atomic_store_explicit(&memo->is_busy, false, memory_order_release);
    return status;
}

weft_status weft_step_launch(weft_course *c, weft_loaded_step *loaded, const weft_step *step)
{
    const weft_exec_call *call = c->call;
    if (step->blocks <= 0)
        return WEFT_OK;
    arg_value values[WEFT_MAX_STEP_ARGS];
    void *pointers[WEFT_MAX_STEP_ARGS];
    int bytes[WEFT_MAX_STEP_ARGS];
    weft_tile_map maps[WEFT_MAX_STEP_MAPS];
    for (int k = 0, map_count = 0; k < step->arg_count; k++) {
        const weft_step_arg *arg = &step->args[k];
        pointers[k] = &values[k];
        bytes[k] = WEFT_ADDRESS_ARG;
        switch (arg->kind) {
        case WEFT_ARG_POINTER: values[k].address = address_of(c, arg); break;
        case WEFT_ARG_FAULT: values[k].address = call->fault; break;
        case WEFT_ARG_SCALAR:
            values[k] = scalar_value(arg->type, call->params[arg->param].parts[arg->number]);
            bytes[k] = weft_types[arg->type].bytes;
            break;
        case WEFT_ARG_SIZE:
        case WEFT_ARG_SLAB:
        case WEFT_ARG_TURN:
            values[k].i64 = arg->kind == WEFT_ARG_SIZE   ? arg->number
                            : arg->kind == WEFT_ARG_SLAB ? c->slab
                                                         : c->turns[arg->number];
            bytes[k] = sizeof(int64_t);
            break;
        case WEFT_ARG_TENSOR_MAP: {
            weft_tile_view view = step->views[map_count];
            view.address = address_of(c, arg);
            weft_status status = make_map(loaded, map_count, &view, &maps[map_count], c->diag);
            if (status != WEFT_OK)
                return status;
            pointers[k] = &maps[map_count++];
            bytes[k] = sizeof(weft_tile_map);
        }
        }
    }
    const weft_launch launch = {step->blocks,
                                step->threads,
                                step->shared_bytes,
                                step->arg_count,
                                pointers,
                                bytes,
                                step->follows && !loaded->is_edited};
    return c->recording ? weft_record_launch(c, loaded->entry, &launch)
                        : weft_entry_launch(loaded->entry, &launch, call->stream, c->diag);
}
