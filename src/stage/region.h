/* The stages that a `for`, a `while` or an `if` holds are a region. Neighbouring stages of one region are a segment.
 * Most passes see one segment at a time, as if it were the whole kernel. An array that passes between segments is
 * carried: it lies in the workspace, but the passes treat it as they do a parameter. */
#ifndef WEFT_STAGE_REGION_H
#define WEFT_STAGE_REGION_H

#include "stage/stage.h"

/* Either the host counts its turns, or it has a flag, and runs if and while that is set. */
typedef struct weft_region {
    const weft_tree_block *block;
    struct weft_region *outer;
    int depth;                  /* 0 for an outermost one. */
    const weft_expr *count;     /* Of its turns; NULL for a `while`. An `if` has 1 or 0. */
    const weft_var *turn;       /* Of a `for`: it counts from 0. */
    const weft_buffer *flag;    /* An i32, or NULL. */
    const weft_buffer *counter; /* Where a `for` with a flag has its turn. */
} weft_region;

static inline bool weft_repeats(const weft_region *region)
{
    return region && region->block->kind != WEFT_BLOCK_IF;
}

/* The region around the stage at that depth, or NULL. */
static inline weft_region *weft_region_at(const weft_stage *stage, int depth)
{
    weft_region *region = stage->region;
    while (region && region->depth > depth)
        region = region->outer;
    return region && region->depth == depth ? region : NULL;
}

/* region.c */
const weft_var *weft_new_turn(weft_ir *ir, const weft_region *region);
const weft_region *weft_region_of_turn(const weft_region *within, const weft_var *var); /* Or NULL. */
int weft_segment_end(weft_stages stages, int first);
void weft_find_carried(weft_pipeline *p);
weft_buffer *weft_new_twin(weft_ir *ir, const weft_buffer *array); /* It is carried, and has the array's edges. */
void weft_run_on_segments(weft_pipeline *p, void (*pass)(weft_pipeline *));
double weft_typical_turns(const weft_pipeline *p, const weft_region *region); /* With those of the outer ones. */
double weft_typical_runs(const weft_pipeline *p, const weft_stage *stage);
const weft_expr *weft_fixed_turns(weft_ir *ir,
                                  const weft_region *region); /* Likewise. One that sizes do not fix is 1. */

/* time_tile.c */
void weft_tile_time(weft_pipeline *p);

/* control.c */
void weft_control_regions(weft_pipeline *p);

/* versions.c */

/* What the stores of a stage to one array have in common. */
typedef enum {
    WEFT_COVERS_OTHER,
    WEFT_COVERS_BOX, /* There is one store, and each of its subscripts is an axis plus an offset, or the same
                        everywhere. */
    WEFT_COVERS_ALL
} weft_coverage;

weft_coverage weft_coverage_of(const weft_stage *stage, const weft_buffer *array);
/* Takes the stores to the array, which cover a box or all, out of the stage. Gives a stage that stores all of `fresh`,
 * with the array's old values outside the box. It reads what the stage did. */
weft_stage *weft_store_anew(weft_ir *ir, weft_stage *stage, const weft_buffer *array, const weft_buffer *fresh);
/* If `fresh` lacks the array's boundary modes, they are spelled out. */
void weft_read_from(weft_ir *ir, weft_stage *stage, const weft_buffer *array, const weft_buffer *fresh);
weft_stage *weft_swapping_stage(weft_ir *ir, const weft_stage *after, const weft_buffer *array,
                                const weft_buffer *twin);
void weft_swap_updates(weft_pipeline *p);
void weft_fold_pads(weft_pipeline *p);

#endif
