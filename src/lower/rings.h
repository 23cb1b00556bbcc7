/* A pipeline whose slots TMA fills. Its mbarriers are set up once, and its rings run on from tile to tile. */
#ifndef WEFT_LOWER_RINGS_H
#define WEFT_LOWER_RINGS_H

#include "lower/tiles.h"

void weft_set_up_rings(weft_lowering *l, const weft_tile_program *program);
/* A branch for one lane of each warp in which the condition holds. All of a warp's lanes must agree on that. */
weft_frame *weft_open_for_leader(weft_lowering *l, const weft_expr *condition);
void weft_free_slot(weft_lowering *l, const weft_ring *ring, const weft_expr *slot, const weft_expr *condition);
void weft_put_role(weft_tile_lowering *t, const weft_tile_role *role,
                   int cluster_axis); /* For all the block's tiles. */

#endif
