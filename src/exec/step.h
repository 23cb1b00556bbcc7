/* One launch of a plan with its expressions evaluated. It holds no pointer, so it can be sent to another process. */
#ifndef WEFT_EXEC_STEP_H
#define WEFT_EXEC_STEP_H

#include "exec/exec.h"

#include <stdatomic.h>

enum { WEFT_MAX_STEP_ARGS = 256, WEFT_MAX_STEP_MAPS = 16 };

typedef struct weft_step_arg {
    weft_arg_kind kind;
    int param;      /* -1 for the workspace. */
    weft_type type; /* SCALAR: the wide type that is passed. */
    int64_t number; /* The offset in the workspace, or the value of a SIZE. */
} weft_step_arg;

typedef struct weft_step {
    int stage, threads, arg_count;
    int64_t blocks, shared_bytes;
    weft_step_arg args[WEFT_MAX_STEP_ARGS];
    weft_tile_view views[WEFT_MAX_STEP_MAPS]; /* One for each TENSOR_MAP, in order, without its address. */
    bool follows;
    int slab_steps; /* If above 0, so many steps up to this one are taken once for each slab. */
    int64_t slabs;
} weft_step;

/* The position of the step to take after this one. `slab` starts at 0, and is what the step is launched with. */
static inline int weft_step_after(const weft_step *step, int position, int64_t *slab)
{
    if (step->slab_steps && ++*slab < step->slabs)
        return position + 1 - step->slab_steps;
    *slab = step->slab_steps ? 0 : *slab;
    return position + 1;
}

/* Fails only if the launch has too many arguments, whatever the sizes. */
weft_status weft_step_resolve(const weft_tree *tree, const weft_plan_launch *launch, const int64_t *sizes,
                              weft_step *out, weft_diag *diag);

/* The tensor maps that a step was last launched with. Starts as zeros. */
typedef struct weft_map_memo {
    atomic_bool is_busy;
    weft_tile_view views[WEFT_MAX_STEP_MAPS];
    unsigned char maps[WEFT_MAX_STEP_MAPS][WEFT_TILE_MAP_BYTES];
} weft_map_memo;

typedef struct weft_loaded_step {
    weft_device *device;
    weft_entry *entry;
    weft_map_memo memo;
    bool is_edited; /* Then it may not wait for the launch before it. */
} weft_loaded_step;

/* Does not read call->sizes, which the step already holds. */
weft_status weft_step_launch(weft_loaded_step *loaded, const weft_step *step, const weft_exec_call *call, int64_t slab,
                             weft_diag *diag);

#endif
