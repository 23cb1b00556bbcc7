/* A stage and its choice in, a function of the loop IR out. Throws WEFT_ERR_SCHEDULE if the choice does not fit. */
#ifndef WEFT_LOWER_LOWER_H
#define WEFT_LOWER_LOWER_H

#include "ir/stmt.h"
#include "schedule/schedule.h"

typedef struct weft_lowered {
    weft_function *function; /* An argument in the workspace has a buffer, but no offset yet. */
    const weft_expr *blocks, *tiles;
    const char *remarks;                          /* Lines for the explanation. */
    const struct weft_tile_program *tile_program; /* Once pipelined; NULL if no operand goes through shared memory. */
} weft_lowered;

/* The choice is settled, and its split is already made. Adds tables and support text to the unit. */
weft_lowered weft_lower_stage(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice,
                              weft_unit *unit);

/* Whether TMA can fetch the tiles of one factor of the stage's product where it lies. */
bool weft_can_fetch(weft_ir *ir, const weft_stage *stage, const weft_product *product, const weft_choice *choice,
                    weft_side side);

#endif
