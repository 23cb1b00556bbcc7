/* Tiles that Hopper's copy engine can move: boxes of an array, in swizzled rows of 32, 64 or 128 bytes, or
 * in padded ones. */
#ifndef WEFT_LOWER_BOX_H
#define WEFT_LOWER_BOX_H

#include "lower/tiles.h"

typedef struct weft_box {
    weft_tensor_map map;
    const weft_buffer *buffer;
    const weft_expr *subscripts[WEFT_TENSOR_MAP_RANK]; /* In the map's order. */
    const weft_expr *argument;
    /* Of a factor: */
    bool is_k_major;
    const weft_var *cut;    /* The local along which the tile is fetched in pieces. */
    int pieces, piece_rows; /* A row is a point's K block. An MN-major factor's last piece may pass the tile's end. */
    int piece_points;       /* Along the cut. */
    int layers;             /* Pieces that have the same points, and share out the steps. */
} weft_box;

/* Whether a K block that passes this end of a loop passes the array's end too, where TMA fills in zeros. */
bool weft_ends_in_zeros(weft_ir *ir, const weft_expr *read, const weft_var *index, const weft_expr *end, int depth);
/* vars run over the box, the fastest in shared memory first. Returns false if TMA cannot do it. */
bool weft_describe_box(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts, int count,
                       const weft_var *const *vars, const int *extents, weft_box *box);
/* The elements after each row of a tile for mma.sync. They put the rows that one load touches in different banks. */
int weft_row_padding(int bytes, bool is_k_major);
/* `factor` is in tile space, with the loop's index replaced by a K block's start plus `index`. */
bool weft_describe_factor(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                          weft_side side, const weft_expr *factor, const weft_var *const *locals, const weft_var *index,
                          weft_box *box);
/* The same for any tile; without pieces if TMA cannot fetch it. */
weft_box weft_fetching_box(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                           weft_side side);
void weft_pass_box(weft_lowering *l, weft_box *box); /* Makes its map an argument of the function. */
/* Starts a load that signals the barrier, in `blocks` blocks of the cluster; or with no barrier, a store. */
void weft_move_box(weft_lowering *l, const weft_box *box, const weft_expr *shared, const weft_expr *barrier, int blocks,
                   weft_rewriter *to_corner);

#endif
