/* What the compiler hands to whoever runs a kernel: one source text, and the launches to make from it in order. */
#ifndef WEFT_COMPILE_PLAN_H
#define WEFT_COMPILE_PLAN_H

#include "base/diag.h"
#include "base/type.h"

typedef struct weft_expr weft_expr;

/* The value of a plan's expression, given the tree's dynamic sizes (NULL if it has none). Saturates on overflow. */
int64_t weft_expr_evaluate(const weft_expr *e, const int64_t *sizes);

enum { WEFT_WORKSPACE_ALIGN_BYTES = 1024, WEFT_TENSOR_MAP_RANK = 5 };      /* Offsets are multiples of the first. */
enum { WEFT_HOST_BASE_ALIGN_BYTES = 64, WEFT_GPU_BASE_ALIGN_BYTES = 256 }; /* Of a caller's workspace. */

/* An address: a parameter's first element, or a place in the workspace. */
typedef struct weft_place {
    int param;                     /* -1 for the workspace. */
    const weft_expr *offset_bytes; /* In the workspace. */
} weft_place;

/* The operands of cuTensorMapEncodeTiled, fastest axis first: no interleave, zero fill.
 * If a dim is 0 the kernel does not use the map, and any bytes will do. */
typedef struct weft_tensor_map {
    weft_type type;
    int rank;
    const weft_expr *dims[WEFT_TENSOR_MAP_RANK], *stride_bytes[WEFT_TENSOR_MAP_RANK]; /* stride_bytes[0] is unused. */
    int box[WEFT_TENSOR_MAP_RANK], steps[WEFT_TENSOR_MAP_RANK];
    int swizzle_bytes; /* 0, 32, 64 or 128. */
} weft_tensor_map;

typedef enum {
    WEFT_ARG_POINTER,   /* The address of place. */
    WEFT_ARG_SCALAR,    /* The value of the scalar input place.param, widened (see weft_type_info). */
    WEFT_ARG_SIZE,      /* The dynamic size `size`, an int64_t. */
    WEFT_ARG_SLAB,      /* The number of the slab, an int64_t. */
    WEFT_ARG_TURN,      /* That of the counted region whose depth is `size`, an int64_t from 0. */
    WEFT_ARG_FAULT,     /* The address of the int32_t fault flag, in device memory. */
    WEFT_ARG_TENSOR_MAP /* A CUtensorMap by value, over place. */
} weft_arg_kind;

typedef struct weft_plan_arg {
    weft_arg_kind kind;
    weft_place place;
    int size;
    const weft_tensor_map *map;
    int part; /* SCALAR: 1 for the imaginary part of a complex one. */
} weft_plan_arg;

/* Grids and blocks have one axis. In the C dialect an entry is `void entry(void *const *args, int threads)`, where
 * args[k] points at the k-th argument's value, as for cuLaunchKernel; it loops over its blocks itself. */
typedef struct weft_plan_launch {
    const char *entry;
    int stage;               /* The stage, and so the line of the schedule, that it belongs to. */
    const weft_expr *blocks; /* With 0 the launch is skipped. */
    const weft_expr *tiles;  /* That its blocks or cores share. NULL if the data decide. */
    int threads;
    int64_t shared_bytes; /* Dynamic shared memory (CUDA and HIP). Clusters are declared in the source. */
    int arg_count;
    const weft_plan_arg *args;
    bool follows; /* It waits for the launch before it by itself, so it may start early. */
    /* If set, the last slab_launches launches, up to this one, are made so many times in turn: once for each slab. */
    const weft_expr *slabs;
    int slab_launches;
    /* It copies between its two pointers. In its place the two change places for all later launches. If a region ends
     * with them changed, they change back and the launch is made. */
    bool swaps;
} weft_plan_launch;

enum { WEFT_CONTROL_BYTES = 16, WEFT_MOST_SWAPS = 64 };
enum { WEFT_MAX_COUNT_TERMS = 32 }; /* The nodes of a count. What only sizes make is one. */

/* The launches from `first` up to `end` are made as often as the count says, or else if or while the flag is set. All
 * the regions around one with a flag have one too. */
typedef struct weft_plan_region {
    int first, end, depth;
    const weft_expr *count; /* Of sizes, integer scalars passed by value, and the turns of outer regions. Or NULL. */
    const struct weft_var *turn; /* What stands for its turn in such a count. */
    const weft_expr
        *flag_bytes; /* In the workspace: an int32_t, at the start of WEFT_CONTROL_BYTES for the host's use. */
    bool repeats;
    bool is_while; /* In the program, so that it may never end. */
} weft_plan_region;

/* A run-time check. When the k-th fails, the kernel stores k + 1 in the fault flag and goes on without the access. */
typedef struct weft_plan_fault {
    weft_loc loc;
    const char *message; /* Names the array. */
} weft_plan_fault;

typedef struct weft_plan {
    const char *source;      /* Complete: it includes no file of Weft's or of an SDK. */
    const char *schedule;    /* As text, with every field settled. */
    const char *explanation; /* Lines for people: launches, tiles, instructions, copies, and why. */
    int stage_count, launch_count, region_count, fault_count;
    const weft_plan_launch *launches;
    const weft_plan_region *regions; /* By their first launches, and then from the outside in. */
    const weft_plan_fault *faults;
    const weft_expr *workspace_bytes; /* Its contents do not matter before the first launch. */
    const weft_expr *flops;           /* Arithmetic that the program asks for; a multiply-add counts as 2. */
    const weft_expr *traffic_bytes;   /* Each input read once and each output written once. */
    bool uses_matrix_units;
    const struct weft_build *build; /* The stages and the functions that the source was printed from. */
} weft_plan;

#endif
