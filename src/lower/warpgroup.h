/* What the lowerings for Hopper's warpgroup instruction share. */
#ifndef WEFT_LOWER_WARPGROUP_H
#define WEFT_LOWER_WARPGROUP_H

#include "lower/box.h"

enum { WEFT_SWIZZLE_ALIGN_BYTES = 1024 };

/* A warp holds 16 rows of each band of 64, cut into strips of columns. */
typedef struct weft_group_tile {
    weft_placement placement;
    /* Register digits, the highest first. `product` counts those of a dual GEMM. */
    const weft_expr *band, *product, *strip, *eighth, *half, *pair;
    const weft_expr *warp, *lane, *first_row; /* The warps are counted through both sides of ping-pong. */
    const weft_expr *corner[2], *within[2];   /* By side: where the warp's part of a strip starts, and a point in it. */
} weft_group_tile;

/* Returns the name of a function (accumulators, a, b, adds). With `adds` 0 it ignores what the accumulators held. An
 * operand is MN-major if its points, not its steps, are neighbours in shared memory. */
typedef enum { WEFT_K_MAJOR, WEFT_MN_MAJOR, WEFT_FACTOR_IN_REGISTERS } weft_factor_form;
const char *weft_define_wgmma(weft_lowering *l, const weft_product *product, int columns, weft_factor_form a,
                              weft_factor_form b);
void weft_pin(weft_lowering *l, const weft_expr *fragment);
void weft_detach(weft_lowering *l, const weft_expr *accumulators); /* If the epilogue rounds them one by one. */

weft_factor_form weft_form_in(weft_tile_use use);
/* For the instruction's operand that lies at (first + point, k) in a slot. `first` is a multiple of 64. */
const weft_expr *weft_matrix_descriptor(weft_lowering *l, weft_tile_use use, const weft_expr *first,
                                        const weft_expr *point, const weft_expr *k);

/* A thread with a NaN takes its sums again, one step at a time. The LOOP is in thread space. */
void weft_retake_nan_sums(weft_lowering *l, const weft_expr *sums, const weft_expr *loop);
void weft_finish_accumulators(weft_lowering *l, const weft_product *product, const weft_group_tile *mine);

/* Writes the function of a pipelined program: the grid, the barriers, and each role's loop over the tiles. It sets
 * `mine` first. `support` is NULL, or device code that builds on Hopper's. */
void weft_put_warpgroups(weft_tile_lowering *t, const weft_product *product, int cluster_axis, const char *support,
                         weft_group_tile *mine);

/* ---- bulk_store.c ---- */

int weft_strip_columns(const weft_choice *choice, int columns, int bytes); /* That a bulk store takes at a time. */
void weft_put_bulk_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine);
void weft_put_row_store(weft_lowering *l, const weft_product *product, const weft_group_tile *mine);

#endif
