/* What lies behind the public handles. */
#ifndef WEFT_API_HANDLES_H
#define WEFT_API_HANDLES_H

#include "compile/compile.h"
#include "lang/lang.h"
#include "runtime/device.h"
#include "runtime/fork.h"

#include <stdatomic.h>
#include <weft/weft.h>

struct weft_program {
    atomic_int references;
    weft_arena arena;
    const weft_syntax *syntax;
    weft_param **params; /* For each kernel. */
};

struct weft_context {
    atomic_int references;
    weft_device *device; /* NULL for an architecture alone. The interpreter has the CPU, for its memory. */
    bool interprets;
    weft_machine machine;
    weft_context_info info;
    char arch[WEFT_DEVICE_NAME_BYTES];
    weft_diag passed_over;
};

typedef struct weft_settings {
    unsigned math;
    bool deterministic, ignore_tuned, f32_carries_bf16;
    const char *schedule, *label; /* Or NULL. */
} weft_settings;

struct weft_options {
    weft_arena arena;
    weft_settings settings;
    WEFT_LIST(weft_lang_define) defines;
    WEFT_LIST(weft_lang_given) givens;
    weft_strings dynamic;
};

/* Where a call shows a dynamic size: the first dim that is that size alone. param is -1 if there is none. */
typedef struct weft_size_source {
    int param, axis;
} weft_size_source;

struct weft_kernel {
    weft_context *context;
    weft_program *program;
    weft_settings settings;
    const weft_tree *tree;
    weft_param *params;
    int64_t bound_sizes[WEFT_MAX_DYNAMIC_SIZES]; /* From the options; -1 where they give none. */
    weft_size_source size_sources[WEFT_MAX_DYNAMIC_SIZES];

    /* The two lists only grow, at their heads, so a launch walks them without the lock. */
    weft_lock compile_lock; /* Also guards the arena. */
    weft_arena arena;
    _Atomic(struct weft_variant *) variants;
    _Atomic(struct weft_route *) routes;

    weft_lock workspace_lock;
    struct weft_workspace *workspaces;
};

/* Fails if the context is an architecture without a device. */
weft_status weft_context_require_device(const weft_context *context, weft_diag *diag);

#endif
