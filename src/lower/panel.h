/* A tile of a 16-bit factor, of any depth, in a ring of its own. It lies in pieces that are each 64 elements wide. */
#ifndef WEFT_LOWER_PANEL_H
#define WEFT_LOWER_PANEL_H

#include "lower/warpgroup.h"

enum { WEFT_PANEL_WIDTH = 64, WEFT_PANEL_STEP = 16 };

typedef struct weft_cursor { /* A place in a ring: LOADs of a slot's number, and of the parity of the laps. */
    const weft_ring *ring;
    const weft_expr *slot, *parity;
} weft_cursor;

weft_cursor weft_new_cursor(weft_lowering *l, const weft_ring *ring, bool fills);
void weft_advance(weft_lowering *l, weft_cursor c, const weft_expr *slot);
const weft_expr *weft_await_full(weft_lowering *l, weft_cursor c); /* Returns the slot. */

typedef struct weft_panel {
    const weft_expr *read;        /* In the stage's terms. */
    const weft_var *point, *step; /* What runs along its side of the product, and along the depth. */
    int points, depth;
    weft_ring ring;
    /* Set by weft_lay_out_panel: */
    weft_factor_form form;
    const weft_buffer *tiles;
    weft_cursor cursor; /* Of the role that is being lowered. */
} weft_panel;

void weft_lay_out_panel(weft_lowering *l, weft_panel *panel);
/* Fills the next slot from the block's tile, with a loop's index at `base` if index is not NULL. */
void weft_fetch_panel(weft_lowering *l, const weft_panel *panel, const weft_var *index, const weft_expr *base);
/* What wgmma needs to find its step-th 16 steps, from the point `first` on. */
const weft_expr *weft_describe_panel(weft_lowering *l, const weft_panel *panel, const weft_expr *slot,
                                     const weft_expr *first, const weft_expr *step);

#endif
