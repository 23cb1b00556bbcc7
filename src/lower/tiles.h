/* From the tile IR to the loop IR. A unit's driver makes the tiles, and says how a dot is taken and how the result is
 * stored. The copies follow from each ring's row, and the rest is the same for every unit. */
#ifndef WEFT_LOWER_TILES_H
#define WEFT_LOWER_TILES_H

#include "lower/placement.h"
#include "tile/tile.h"

/* A tile, and where the generated code holds it. Every tile of a program that is lowered is the start of one. */
typedef struct weft_held_tile {
    weft_tile tile;
    const weft_expr *values;   /* In registers: a LOAD. */
    const weft_buffer *buffer; /* In shared memory: all its slots. */
    /* If threads copy it: what it is a part of, and LOADs of a thread's prefetched share and of that share's place. */
    weft_operand operand;
    const weft_expr *prefetched, *destination;
    /* If TMA does: the product of which each source is a factor, and that source's tensor map. */
    const weft_product *products;
    const weft_expr *maps[2];
} weft_held_tile;

static inline weft_held_tile *weft_held(weft_tile *tile)
{
    return (weft_held_tile *)tile;
}

typedef struct weft_tile_lowering {
    weft_lowering *l;
    const weft_matrix_op *instruction;                                      /* NULL on the scalar units. */
    void (*put_dot)(struct weft_tile_lowering *t, const weft_tile_op *op);  /* Its scalars are bound. */
    void (*put_epilogue)(struct weft_tile_lowering *t, weft_state results); /* NULL for the usual one. */
    /* With TMA: binds the program's variables, once the origins are set. */
    void (*enter_tile)(struct weft_tile_lowering *t);
    weft_exprs digits; /* Of the accumulators. */

    weft_tile_program *written;
    const weft_tile_program *program;
    weft_expr_map values; /* Of its variables. */
    /* For the current output tile, in tile space: */
    const weft_expr *loop;
    weft_loop range; /* The same loop, over the steps that any point takes. */
    weft_sum_blocks blocks;
} weft_tile_lowering;

/* ---- tiles.c ---- */

/* Starts a program without tiles. With stream-K or `takes_a_part`, a block may skip a tile's first K blocks. */
void weft_begin_tiles(weft_tile_lowering *t, bool takes_a_part);
weft_held_tile *weft_new_tile(weft_tile_lowering *t, weft_tile tile); /* One in shared memory gets its buffer. */
/* Writes the reduction over the operands that have been made, with m x n accumulators, and returns its loop. With
 * `has_part` the dots go to a tile of their own. */
weft_tile_op *weft_write_main_loop(weft_tile_lowering *t, int m, int n, bool has_part);
void weft_plan_pipeline(weft_tile_lowering *t); /* Of the written program, as the choice says. */
void weft_bind_tile_scalar(weft_tile_lowering *t, const weft_expr *var, const weft_expr *value); /* var may be NULL. */
void weft_lay_out_accumulators(weft_tile_lowering *t, const weft_placement *placement); /* For a matrix unit. */
/* Once the origins are set. `loop` is the stage's, and one rounded addition takes so many of its terms. */
void weft_enter_tile(weft_tile_lowering *t, const weft_expr *loop, int terms_in_addition);
/* The same where the K blocks are not those of the loop that the accumulators stand for. */
void weft_enter_k_blocks(weft_tile_lowering *t, const weft_expr *loop, const weft_expr *k_blocks, int additions);
const weft_expr *weft_factor_in_tile(const weft_tile_lowering *t, const weft_product *product, weft_side side);
void weft_put_tile_ops(weft_tile_lowering *t, weft_tile_ops ops);
const weft_expr *weft_offset_in_tile(weft_ir *ir, const weft_tile *tile, const weft_expr *slot, const weft_expr *point,
                                     const weft_expr *k);
const weft_expr *weft_offset_in_use(weft_ir *ir, weft_tile_use use, const weft_expr *slot, const weft_expr *point,
                                    const weft_expr *k);
weft_tile_axis weft_side_of(const weft_tile *operand);

static inline bool weft_is_k_major(const weft_tile *operand) /* Neighbours in shared memory are neighbours along K. */
{
    return operand->layout.digits[0].axis == WEFT_AXIS_K;
}

/* ---- staging.c: copies by the block's threads, plain or by cp.async ---- */

/* A tile with padded rows. The operand's points are its axis `side`. */
void weft_stage_operand(weft_tile_lowering *t, weft_operand operand, weft_tile_axis side, bool is_k_major, int padding);
void weft_copy_by_threads(weft_tile_lowering *t, const weft_tile_op *op); /* A LOAD, a PREFETCH or a DEPOSIT. */

typedef struct weft_cut { /* A thread's elements of a tile: their row, their place in it, and whether there are any. */
    const weft_expr *row, *place, *exists;
} weft_cut;

/* For a tile of `total` elements, in rows of this length. */
weft_cut weft_cut_into_runs(weft_lowering *l, const weft_tile_op *load, int length, int total);

typedef struct weft_share {
    const weft_expr *value, *mask; /* In thread space; 0 is wanted outside the mask. */
    const weft_expr *to;           /* A LOAD of its place, under the condition that it has one. */
} weft_share;

void weft_copy_share(weft_lowering *l, const weft_tile_op *op, weft_share s); /* For a LOAD or a PREFETCH. */

/* ---- box.c ---- */

void weft_copy_by_tma(weft_tile_lowering *t, const weft_tile_op *load);

#endif
