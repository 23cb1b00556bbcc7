/* The tile IR: what a block does for each of its output tiles, in operations on whole tiles.
 *
 * A program is first written as if each operation were done before the next begins. weft_pipeline_tiles then gives the
 * tiles in shared memory their slots, moves the loads ahead, and puts in every wait. The K block is the part of the
 * main loop whose operands are in shared memory at once. Scalars are expressions over the program's own variables. */
#ifndef WEFT_TILE_TILE_H
#define WEFT_TILE_TILE_H

#include "ir/expr.h"
#include "target/target.h"

/* Slots in shared memory that one kind of copy fills in turn. A slot has room for each of the ring's tiles. */
typedef struct weft_ring {
    int slots;
    const weft_copy_op *copy;
    /* With mbarriers, each slot has two: `full` counts these bytes, and `empty` these releases. */
    int bytes, releases;
    const weft_buffer *full, *empty; /* The lowering makes them. */
} weft_ring;

typedef struct weft_tile {
    const char *name;
    weft_type type;
    weft_memory memory;
    int shape[WEFT_TILE_AXES]; /* 0 along an axis that it lacks. */
    /* In shared memory it may have room to spare. The accumulators of the scalar units have none: they lie where the
     * schedule's threads and vectors say. */
    weft_layout layout;
    int swizzle_bytes;           /* If not 0, the pieces of 16 bytes are permuted within each row of this length. */
    const weft_expr *sources[2]; /* What a LOAD brings. A second one lies after the first, as in a dual GEMM. */
    const weft_expr *element;    /* The variable that stands for it in a MAP. */
    bool is_resident;            /* It is loaded before the loop, and stays throughout. */
    /* Set by the pipelining: */
    weft_ring *ring;
    bool is_async; /* Dots that complete later work on it, or on another tile in registers. */
} weft_tile;

typedef enum {
    /* A program as it is written: */
    WEFT_TILE_LOOP,  /* The body, for var from 0 up to value. It carries the tiles in registers. */
    WEFT_TILE_FILL,  /* The result starts a reduction. */
    WEFT_TILE_LOAD,  /* The result becomes the K block of its sources; before the loop, all of them. */
    WEFT_TILE_DOT,   /* Adds the product of the inputs to the result. Without an instruction it takes any reducer. */
    WEFT_TILE_MAP,   /* The result becomes the value, element by element. */
    WEFT_TILE_FLUSH, /* If a block of a long sum ends after `value` K blocks, the result joins its total. */
    WEFT_TILE_STORE, /* The epilogue of the input. */
    /* What the pipelining adds: */
    WEFT_TILE_LET, /* var = value, which is less than the limit if there is one. */
    WEFT_TILE_SET, /* The same for a var that changes. */
    WEFT_TILE_IF,
    WEFT_TILE_ELECT,    /* If the value is not 0, one thread of the block's first warp runs the body. */
    WEFT_TILE_PREFETCH, /* The first half of a LOAD, into registers. */
    WEFT_TILE_DEPOSIT,  /* The second half, from there into the slot. */
    WEFT_TILE_BARRIER,  /* Of the block's threads. */
    WEFT_TILE_ACQUIRE,  /* Waits until the slot's `empty` has ended a phase whose parity is the value. */
    /* These two are for a ring, or without one for the dots. With mbarriers, COMMIT tells the slot's `full` to expect
     * its bytes, and WAIT is as ACQUIRE. Otherwise COMMIT ends a group, and WAIT lasts until only `value` groups are
     * pending; for dots, its result is the tile that is about to be used. */
    WEFT_TILE_COMMIT,
    WEFT_TILE_WAIT,
    WEFT_TILE_RELEASE,    /* If the value is not 0, arrives at the slot's `empty` in each block of the cluster. */
    WEFT_TILE_AWAIT_TURN, /* Ping-pong: waits until the other side passes the turn to the side `value`. */
    WEFT_TILE_PASS_TURN
} weft_tile_op_kind;

typedef struct weft_tile_use {
    weft_tile *tile;
    const weft_expr *slot; /* Once it is pipelined, of a tile in shared memory. */
    bool is_transposed;    /* The dot runs along the tile's other axis. */
} weft_tile_use;

typedef WEFT_LIST(struct weft_tile_op *) weft_tile_ops;

typedef struct weft_tile_op {
    weft_tile_op_kind kind;
    weft_tile *result;
    WEFT_LIST(weft_tile_use) inputs;
    const weft_matrix_op *instruction;
    bool starts;              /* DOT: it ignores what the result held. */
    const weft_expr *k_block; /* LOAD, and any other that needs to know: the loop's var, as it is written. */
    const weft_expr *only_if; /* NULL, or the rare K blocks in which a MAP is taken. */
    /* If set, this writes the loop IR for the op, and may tell its ops apart by their numbers. A MAP then has a name in
     * place of its value. */
    void (*write)(void *lowering, const struct weft_tile_op *op);
    int number;
    const char *name;
    const struct weft_tile_op *written; /* The op that the pipelining has made this one from, if any. */
    weft_ring *ring;
    const weft_expr *slot, *var, *value, *limit;
    int unroll; /* LOOP: as in the loop IR. */
    weft_tile_ops body, otherwise;
} weft_tile_op;

typedef enum {
    WEFT_UNIFORM,  /* The warps that multiply also load. */
    WEFT_PRODUCER, /* One thread of another warpgroup loads. */
    WEFT_PING_PONG /* Likewise, and the consumers take turns at the matrix units. */
} weft_roles;

typedef struct weft_pipelining {
    const weft_copy_op *copy;
    int slots;
    weft_roles roles; /* Any but the first takes mbarriers, and so do clusters. */
    /* With mbarriers: those of a block that read each slot, which for mma.sync are warps; the blocks that share loads.
     */
    int warpgroups, cluster;
    bool repeats; /* A block may take another tile afterwards. */
    /* With ping-pong, two sides take the output tiles in turns: one multiplies while the other stores. With this, the
     * warpgroups of one tile take turns in each K block instead: one multiplies while the others map. */
    bool alternates_in_loop;
    /* The dots that end the loop's body are put off until after those that begin the next K block, and so run while
     * its maps do. The loop must have at least one K block. */
    bool overlaps;
    bool loads_last; /* By group: the copies of a later K block start after this one's dots, not before them. */
} weft_pipelining;

typedef struct weft_tile_role { /* What some warps do before, for, and after the block's output tiles. */
    weft_tile_ops before, each_tile, after;
} weft_tile_role;

typedef struct weft_tile_program {
    WEFT_LIST(weft_tile *) tiles;
    const weft_expr *k_blocks;    /* The variable for those that the block takes of a tile. It may be 0 or less. */
    const weft_expr *first, *all; /* NULL if that is all of them; else those for the first, and for the tile's count. */
    weft_tile_role consumer;
    /* Set by the pipelining: */
    const struct weft_tile_program *written;
    weft_pipelining plan;
    WEFT_LIST(weft_ring *) rings;
    const weft_expr *side;           /* Ping-pong: the variable for the thread's own, from 0. */
    int sides, warpgroups_of_a_side; /* Likewise. */
    weft_tile_role producer;
} weft_tile_program;

/* build.c */
weft_tile_program *weft_new_tile_program(weft_ir *ir, bool takes_a_part);
const weft_expr *weft_new_tile_scalar(weft_ir *ir, const char *name, weft_type type);
void weft_add_tile(weft_ir *ir, weft_tile_program *program, weft_tile *tile);
weft_tile_op *weft_add_tile_op(weft_ir *ir, weft_tile_ops *ops, weft_tile_op op);
weft_tile_use *weft_add_tile_input(weft_ir *ir, weft_tile_op *op, weft_tile *tile);
/* Writes the program that takes dots of the operands over the K blocks, and stores the result. With a `part`, each dot
 * starts from zero there, and then a MAP adds it to the accumulators. Returns the loop. */
weft_tile_op *weft_write_reduction(weft_ir *ir, weft_tile_program *program, const weft_matrix_op *instruction,
                                   weft_tile *accumulators, weft_tile *part);
const weft_expr *weft_bound_value(weft_ir *ir, const weft_expr_map *values, const weft_expr *scalar);

/* pipeline.c */
const weft_tile_program *weft_pipeline_tiles(weft_ir *ir, const weft_tile_program *written, weft_pipelining plan);

/* print.c */
const char *weft_print_tiles(weft_ir *ir, const weft_tile_program *program);

#endif
