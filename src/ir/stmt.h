/* The loop IR: the statements of a function, with every decision made. */
#ifndef WEFT_IR_STMT_H
#define WEFT_IR_STMT_H

#include "ir/expr.h"

typedef WEFT_LIST(struct weft_stmt *) weft_block;

typedef enum {
    WEFT_FOR_SERIAL,   /* With `unroll` above 0, a hint: unroll that many times (1: do not). */
    WEFT_FOR_UNROLLED, /* Constant bounds; must be unrolled fully, for its variable indexes registers. */
    WEFT_FOR_VECTOR,   /* CPU: from 0 to a power of two; independent steps; holds only LET, STORE, ADD and IF. */
    WEFT_FOR_PARALLEL  /* CPU: the function's one outermost loop, shared among its threads. */
} weft_for_kind;

typedef enum {
    WEFT_STMT_LET,     /* var = value, a constant from here to the end of the block. */
    WEFT_STMT_DECLARE, /* The REGISTER buffer, uninitialised, from here to the end of the block. */
    WEFT_STMT_STORE,   /* buffer[offset] = value */
    WEFT_STMT_ADD,     /* buffer[offset] += value, atomically, in GLOBAL or SHARED memory. The type is wide. */
    /* `count` elements from the LOAD `value` on, to buffer[offset]: 2 to 16 bytes, to which both ends are aligned.
     * Not on the CPU. If the LOAD has a condition that is 0, each element becomes its other value. */
    WEFT_STMT_COPY,
    WEFT_STMT_CALL, /* The CALL `value`, for its effect. */
    WEFT_STMT_BARRIER,
    WEFT_STMT_FOR, /* var from value up to limit, by step. */
    WEFT_STMT_IF,  /* if (value) body else otherwise */
    WEFT_STMT_COMMENT
} weft_stmt_kind;

/* A variable or a buffer may be bound many times, but not inside its own scope. */
typedef struct weft_stmt {
    weft_stmt_kind kind;
    const weft_var *var;
    const weft_buffer *buffer;
    const weft_expr *offset, *value, *limit, *step;
    int count;
    weft_for_kind loop_kind;
    int unroll;
    bool on_demand; /* PARALLEL: a thread takes the next step when it is free, instead of a fixed stretch. */
    weft_block body, otherwise;
    const char *text; /* COMMENT: one line, of Weft's own words. */
} weft_stmt;

typedef struct weft_function_arg {
    weft_plan_arg plan;
    const weft_buffer *buffer; /* POINTER and FAULT. No two overlap, unless neither is written. */
    bool written;
    const weft_var *var; /* SCALAR and SIZE. TENSOR_MAP: the variable stands for the map's address. */
} weft_function_arg;

/* On a GPU the prelude's weft_block_index() and weft_thread_index() say who is running. */
typedef struct weft_function {
    const char *name; /* Safe and unique already. */
    int threads;
    int resident; /* If above 0, the blocks that must fit on one multiprocessor: it caps the registers. */
    int cluster;  /* Blocks in a cluster, if above 1. */
    /* Hopper: one that follows may be set up while the one that leads still runs, and then waits for it. Only the
     * workspace may pass between them. */
    bool leads, follows;
    bool awaits_late; /* It needs nothing from the one that leads until it calls weft_await_leader itself. */
    bool streams;     /* CPU: its aligned vectors go to memory past the caches. */
    WEFT_LIST(weft_function_arg) args;
    WEFT_LIST(const weft_buffer *) shared; /* They do not overlap, and lie within shared_bytes. */
    int64_t shared_bytes;
    weft_block body;
} weft_function;

typedef struct weft_unit {
    const char *heading;  /* Lines for the opening comment. */
    bool is_portable;     /* CUDA: plain functions for both host and device, in place of kernels. */
    bool calls_functions; /* CPU: exp, erf and their like are called, since they stand too often to be inlined. */
    weft_strings support; /* Source to put after the prelude. What it defines starts with weft_. */
    WEFT_LIST(const weft_buffer *) tables;
    WEFT_LIST(weft_function *) functions;
} weft_unit;

#endif
