/* Layouts as expressions: from a thread's registers to a tile's coordinates, and from coordinates to a place. */
#ifndef WEFT_LOWER_PLACEMENT_H
#define WEFT_LOWER_PLACEMENT_H

#include "lower/lowering.h"

/* A layout with a value for each of its digits. */
typedef struct weft_placement {
    weft_layout layout;
    const weft_expr *values[WEFT_MAX_DIGITS];
} weft_placement;

weft_placement weft_place_layout(weft_ir *ir, const weft_layout *layout); /* Every digit is 0. */
void weft_vary_registers(weft_lowering *l, weft_placement *p);            /* Gives their digits new variables. */
void weft_set_source(weft_ir *ir, weft_placement *p, weft_digit_source source, const weft_expr *number);
/* Repeats the tile along an axis, once for each value of a new highest digit. */
void weft_add_digit(weft_placement *p, weft_digit_source source, weft_tile_axis axis, const weft_expr *value);

const weft_expr *weft_coordinate(weft_ir *ir, const weft_placement *p, weft_tile_axis axis);
/* The register digits that stand at `first` or later, the highest first. */
weft_exprs weft_register_digits(const weft_lowering *l, const weft_placement *p, int first);
/* The register, lane, warp or offset that has the element with this coordinate along M or N, and this one along K. */
const weft_expr *weft_locate(weft_ir *ir, const weft_layout *layout, weft_digit_source source, const weft_expr *point,
                             const weft_expr *k);

#endif
