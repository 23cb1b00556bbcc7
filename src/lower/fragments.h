/* A warp's part of a product on mma.sync. It is made of 16 x 16 squares, each of which takes a fragment of A and one of
 * B. The instruction's own tile is repeated to fill them. */
#ifndef WEFT_LOWER_FRAGMENTS_H
#define WEFT_LOWER_FRAGMENTS_H

#include "lower/tiles.h"

typedef struct weft_warp_tile {
    const weft_matrix_op *instruction;
    const weft_product *product;
    const weft_expr *lane, *starts[2], *squares[2]; /* By side: the warp's first point, and the digit of its squares. */
    weft_placement square, whole; /* The accumulators of one square, as lane 0 has them; and those of the block. */
} weft_warp_tile;

/* For a block's tile of so many points along each side, which the choice's warps share. */
weft_warp_tile weft_new_warp_tile(weft_lowering *l, const weft_matrix_op *instruction, const weft_product *product,
                                  const int points[2]);

/* A side's fragments at one step, one for each of the warp's squares. */
typedef struct weft_fragments {
    const weft_expr *words, *quarter; /* A LOAD, and the digit that counts the registers of a fragment. */
    const weft_expr *first;           /* The LOAD of a fragment's first register. */
    int elements;                     /* In a register. */
} weft_fragments;

weft_fragments weft_new_fragments(weft_lowering *l, const weft_warp_tile *w, weft_side side);
/* The point and the step of a lane's element, which is counted through the registers of a fragment. */
void weft_find_element(weft_ir *ir, const weft_warp_tile *w, weft_side side, const weft_expr *lane,
                       const weft_expr *element, const weft_expr **point, const weft_expr **step);
/* From a tile in shared memory, at its step `index`. Returns their `first`. */
const weft_expr *weft_load_fragments(weft_lowering *l, const weft_warp_tile *w, weft_side side, weft_tile_use use,
                                     const weft_expr *index);
/* `sums` is a LOAD with the register digits of the whole tile. */
void weft_multiply_fragments(weft_lowering *l, const weft_warp_tile *w, const weft_expr *sums,
                             const weft_expr *const *fragments);

#endif
