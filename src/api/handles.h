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
    bool interprets, is_automatic;
    bool simulates; /* It interprets too, but runs a kernel's hardware in place of its tree. */
    int threads;    /* As they were asked for. */
    weft_machine machine;
    weft_context_info info;
    char arch[WEFT_DEVICE_NAME_BYTES];
    weft_diag passed_over;
    weft_lock fault_lock; /* Guards the flags of its kernels. */
    _Atomic(struct weft_flag_block *) flag_blocks;
};

typedef struct weft_settings {
    unsigned math;
    int lanes;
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

/* The copy's lists lie in the arena and have no room to spare. Its own arena is empty. */
weft_options weft_copy_options(weft_arena *arena, const weft_options *options);

/* Where a call shows a dynamic size: the first dim that is that size alone, or else factor * size + offset.
 * param is -1 if there is none. */
typedef struct weft_size_source {
    int param, axis;
    int64_t factor, offset;
} weft_size_source;

struct weft_kernel {
    atomic_int references; /* Its owner, each call that is under way, and each resident that a graph has captured. */
    weft_context *context;
    weft_program *program;
    weft_settings settings;
    const weft_tree *tree;
    const struct weft_hardware *hardware; /* If the context simulates. */
    weft_param *params;
    int64_t bound_sizes[WEFT_MAX_DYNAMIC_SIZES]; /* From the options; -1 where they give none. */
    weft_size_source size_sources[WEFT_MAX_DYNAMIC_SIZES];
    bool is_adapted;                           /* A family has made sizes dynamic. See api/sizes.h. */
    int64_t size_bits[WEFT_MAX_DYNAMIC_SIZES]; /* Then: the bitwise or of each size's values, under compile_lock. */

    weft_arena arena;

    weft_lock compile_lock; /* Held while a variant is planned, compiled or loaded. */
    weft_lock list_lock;    /* Guards the three lists, and is held only briefly. */
    _Atomic(struct weft_variant *) variants;
    _Atomic(struct weft_route *) routes;
    _Atomic(struct weft_workspace *) workspaces;

    atomic_bool was_loaded; /* Else no launch of it can be queued. */
    weft_kernel *next_abandoned;
};

/* Fails if the context is an architecture without a device, or is lost. */
weft_status weft_context_require_device(const weft_context *context, weft_diag *diag);
bool weft_context_is_lost(const weft_context *context); /* It was inherited through a fork, and its driver was not. */

/* Waits for the whole device, since a stream that the kernel was launched on may have been destroyed. */
void weft_kernel_await_launches(const weft_kernel *kernel);

#endif
