/* What the parts of a chain's lowering share. stage/chain.h says what a chain is. */
#ifndef WEFT_LOWER_CHAIN_H
#define WEFT_LOWER_CHAIN_H

#include "lower/fragments.h"
#include "lower/warpgroup.h"
#include "stage/chain.h"

enum { WEFT_PANEL_WIDTH = 64, WEFT_MOST_PANELS = 3 * WEFT_MOST_LINKS };

/* A tile of a 16-bit factor, of any depth. For wgmma it lies in pieces that are each WEFT_PANEL_WIDTH elements wide. */
typedef struct weft_panel {
    weft_tile *tile;
    const weft_var *point, *step; /* What runs along its side of the product, and along the depth. */
} weft_panel;

typedef struct weft_chaining {
    weft_tile_lowering base;
    const weft_chain *chain;
    int panel_count;
    weft_panel panels[WEFT_MOST_PANELS];
    /* Tiles in registers. The scores of the inner products become the f32 weights of the outer ones, in place. */
    weft_tile *scores[WEFT_MOST_LINKS], *weights[WEFT_MOST_LINKS], *accumulators[WEFT_MOST_LINKS];
    weft_group_tile mine;
    weft_warp_tile warps[2];                          /* On mma.sync: of the inner products, and of the outer ones. */
    const weft_expr *eighth, *terms[WEFT_MOST_LINKS]; /* Digits: of a K block's scores; of a weight. */
    const weft_expr *top, *total, *scale;             /* Fragments with a value for each row. */
    const weft_expr *latest_start, *earliest_end;     /* Of the tile's rows. The steps between need no mask. */
    const weft_expr *first, *k_blocks;                /* Of the block's tile. It takes at least one. */
} weft_chaining;

/* ---- chain_mma.c: the dots on mma.sync, which take a weft_chaining. ---- */

void weft_place_chain_in_warps(weft_chaining *c); /* Sets `warps` and `mine`. */
void weft_put_inner_mma(void *chaining, const weft_tile_op *op);
void weft_put_outer_mma(void *chaining, const weft_tile_op *op);

/* ---- panel.c ---- */

/* Adds the tile of `read`, and its LOAD to `ops`. With a K block's number it is loaded in the loop. */
weft_tile *weft_add_panel(weft_chaining *c, weft_tile_ops *ops, const weft_expr *k_block, const weft_expr *read,
                          const weft_var *point, const weft_var *step, int points, int depth);

/* ---- weights.c: the ops that are no loads and no dots. They take a weft_chaining. ---- */

void weft_fill_chain(void *chaining, const weft_tile_op *op);
void weft_weigh_scores(void *chaining, const weft_tile_op *op);
void weft_rescale_accumulators(void *chaining, const weft_tile_op *op);
void weft_narrow_weights(void *chaining, const weft_tile_op *op);
void weft_store_chain(void *chaining, const weft_tile_op *op);

#endif
