/* One launch of a plan with its expressions evaluated. It holds no pointer, so it can be sent to another process. */
#ifndef WEFT_EXEC_STEP_H
#define WEFT_EXEC_STEP_H

#include "exec/exec.h"
#include "runtime/cache.h"
#include "runtime/cuda_graph.h"

#include <stdatomic.h>

enum { WEFT_MAX_STEP_ARGS = 256, WEFT_MAX_STEP_MAPS = 16 };

typedef struct weft_step_arg {
    weft_arg_kind kind;
    int param;      /* -1 for the workspace. */
    weft_type type; /* SCALAR: the wide type that is passed. */
    int64_t number; /* The offset in the workspace, the value of a SIZE, or the part of a SCALAR. */
} weft_step_arg;

/* A count is a list of these, with each operation after its operands. */
typedef struct weft_count_term {
    enum { WEFT_TERM_NUMBER, WEFT_TERM_SCALAR, WEFT_TERM_TURN, WEFT_TERM_OP } kind;
    weft_op op;
    int64_t number; /* The value, the parameter or the depth. */
} weft_count_term;

typedef struct weft_step_region { /* See weft_plan_region. */
    int end, term_count;          /* Without terms it has a flag. */
    weft_count_term count[WEFT_MAX_COUNT_TERMS];
    int64_t flag_bytes;
    bool repeats, is_while;
} weft_step_region;

typedef struct weft_step {
    int stage, threads, arg_count;
    int64_t blocks, shared_bytes;
    weft_step_arg args[WEFT_MAX_STEP_ARGS];
    weft_tile_view views[WEFT_MAX_STEP_MAPS]; /* One for each TENSOR_MAP, in order, without its address. */
    bool follows;
    int slab_steps; /* If above 0, so many steps up to this one are taken once for each slab. */
    int64_t slabs;
    bool swaps;
    unsigned opens; /* A bit for each depth at which a region starts with it. */
    weft_step_region regions[WEFT_MAX_NESTING];
} weft_step;

/* Fails only if the launch has too many arguments, whatever the sizes. */
weft_status weft_step_resolve(const weft_tree *tree, const weft_plan *plan, int position, const int64_t *sizes,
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
    bool is_edited;        /* Then it may not wait for the launch before it. */
    const weft_step *step; /* NULL if it is resolved for each call. */
} weft_loaded_step;

/* All the steps of a plan. */
typedef struct weft_step_list {
    weft_device *device;
    int count;
    weft_loaded_step *loaded;
    weft_status (*resolve)(const struct weft_step_list *, int position, const int64_t *sizes, weft_step *, weft_diag *);
    bool has_faults;
    struct weft_graph_cache *graphs; /* NULL unless a region has a flag, and the device has graphs. */
} weft_step_list;

/* course.c */
weft_status weft_run_steps(const weft_step_list *list, const weft_exec_call *call, weft_diag *diag);

/* graphs.c. The first is for a list with a flag, and does nothing on a device without graphs. */
weft_status weft_prepare_graphs(weft_step_list *list, weft_diag *diag);
void weft_release_graphs(weft_step_list *list); /* Once its launches are done. */

#endif
