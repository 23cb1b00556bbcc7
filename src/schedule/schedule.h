/* A schedule: for each stage, how its points and its reductions are shared out. docs/schedules.md describes the fields.
 *
 * Along an axis, a point of a block's tile lies at
 *     warp * (repeats * lanes * vector) + repeat * (lanes * vector) + lane * vector + element,
 * where threads = warps * lanes and tile = threads * repeats * vector. On the CPU a block is one core's piece of work,
 * and its "threads" run one after another. */
#ifndef WEFT_SCHEDULE_SCHEDULE_H
#define WEFT_SCHEDULE_SCHEDULE_H

#include "stage/product.h"
#include "tile/tile.h"

typedef enum { WEFT_EPILOGUE_DIRECT, WEFT_EPILOGUE_TMA, WEFT_EPILOGUE_ROWS } weft_epilogue;

/* Each member has the size of an int, since the text form walks them by a table. */
typedef struct weft_choice {
    weft_unit_kind unit;
    weft_fusion fuse; /* The stage's fused form, in place of the stage and those that it absorbs. */
    int unfold;       /* The choice is for the stage's unfolded form. */

    /* Points: */
    int tile[WEFT_MAX_AXES], threads[WEFT_MAX_AXES], lanes[WEFT_MAX_AXES], vector[WEFT_MAX_AXES];
    int fast;             /* Neighbouring threads differ in: 0 the team, 1 the last axis, 2 the one before, ... */
    int warps_m, warps_n; /* Matrix units: warps (warpgroups for wgmma) along each side. */
    int swap;             /* wgmma: the product's sides change places in the instruction. */
    int peel;             /* Inner tiles get code without guards. */
    int window;           /* Tiles of a stencil that a block takes in a row, keeping what they share in registers. */

    /* Blocks: */
    int persistent, resident; /* For each multiprocessor: to launch (0: one for each tile); to fit at once. */
    int group;                /* Rows of tiles that are walked together, for the cache. */
    int balance;              /* wgmma: a block takes a tile from each end, which evens out a triangle's work. */
    int cluster;              /* Blocks that make one team; for wgmma, that share the N side's tiles. */

    /* A reduction, within a block and across blocks: */
    int team, run, unroll; /* Threads that share it; neighbours that each takes at once; such runs in a step. */
    int split_k;           /* Blocks that share it. */
    int stream_k;          /* The last waves of tiles whose K blocks are shared evenly among the blocks. */
    int look_back;         /* A scan's blocks each take one step of the team, and pass their totals on. */
    int prefetch;  /* A block asks the cache for a later part or row: so many blocks for each multiprocessor on. */
    int privatize; /* A block adds up a scatter by itself first. */

    /* The pipeline: */
    int tile_k, stages;  /* Steps of the main loop whose operands are staged at once, or 0; such K blocks in flight. */
    weft_copy_kind copy; /* TMA is for mma. It says nothing for wgmma, which TMA always feeds. */
    weft_roles roles;    /* wgmma. */
    int overlap;         /* Some of a K block's work runs beside the matrix instructions of another. */
    int pack;            /* Not wgmma: a bit for each side whose factor a launch copies first. */
    int decode;          /* mma: a bit for each side whose factor is worked out in registers. */

    /* Stores: */
    weft_epilogue epilogue; /* wgmma. */
    int nontemporal;        /* CPU: they go past the caches. */
} weft_choice;

typedef WEFT_LIST(weft_choice) weft_choices;

/* A kernel's stages as a schedule has them, and the choices that it gives for them. */
typedef struct weft_schedule {
    const weft_pipeline *pipeline;
    weft_choice *choices; /* By stage. */
    bool *is_given;       /* Likewise. The others are plain until they get their defaults. */
} weft_schedule;

/* text.c */
weft_schedule weft_empty_schedule(const weft_pipeline *p);
/* Its pipeline is NULL for a text of version 1 that was saved for other stages than the kernel now has. */
weft_schedule weft_parse_schedule(weft_arena *arena, const weft_request *request, const char *text);
const char *weft_format_schedule(const weft_pipeline *p, const weft_choice *choices); /* NULL: the decisions alone. */

/* fields.c */
weft_choice weft_plain_choice(void);                                                  /* One thread for each point. */
bool *weft_fusions_taken(const weft_pipeline *p, const weft_choice *choices);         /* By stage. */
int weft_absorber_of(const weft_pipeline *p, const weft_choice *choices, int number); /* Or 0. Else it has no launch. */

/* legal.c */

/* The matrix instruction that the target has for a type, and that the request allows; or NULL. */
const weft_matrix_op *weft_find_instruction(const weft_request *request, weft_unit_kind unit, weft_type type);
const weft_matrix_op *weft_instruction_for(const weft_request *request, weft_unit_kind unit,
                                           const weft_product *product);
const weft_copy_op *weft_copy_for(const weft_machine *machine, const weft_choice *choice); /* To shared memory. */
bool weft_takes_halves(const weft_request *request, weft_type type); /* On the matrix units: --math split. */
/* On wgmma: whether each K block starts from zero in registers of its own, and is then added with rounding. */
bool weft_adds_k_blocks_apart(const weft_request *request, const weft_product *product, const weft_choice *choice);
int weft_side_tile(const weft_stage *stage, const weft_product *product, const weft_choice *choice, weft_side side);
/* Whether a side's axes are tiled as one. That is so for one that is packed for mma, if it then has fewer tiles. */
bool weft_merges_side(const weft_stage *stage, const weft_side *sides, const weft_choice *choice, weft_side side);
bool weft_swaps_sides(const weft_choice *choice); /* As it asks, or because the N side is decoded. */
/* With the sides as the instruction has them. */
weft_product weft_product_for(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice);
int weft_consumer_sets(const weft_choice *choice); /* Of warps_m warpgroups: 2 if they alternate over the tiles. */
int weft_block_threads(const weft_stage *stage, const weft_choice *choice);
double weft_tile_points(const weft_stage *stage, const weft_choice *choice);
int weft_parts_of_a_tile(const weft_choice *choice, int last_axis); /* In a row of an unfolded reduction. */
const weft_stage *weft_form_of(const weft_stage *stage, const weft_choice *choice); /* The one with its axes. */
bool weft_can_stream(const weft_pipeline *p, const weft_stage *stage);              /* Its main loop, by stream K. */
/* Resets the fields that do not apply, and throws WEFT_ERR_SCHEDULE for what no lowering could take. */
void weft_settle_choice(const weft_pipeline *p, const weft_stage *stage, weft_choice *choice);

/* wavefront.c. The first settles a choice that asks for one, if the stage is one. */
bool weft_settle_wavefront(const weft_pipeline *p, const weft_stage *stage, weft_choice *choice);
int weft_wavefront_rows(const weft_pipeline *p, const weft_stage *stage);     /* Of a thread's patch; 0 if none fits. */
bool weft_prefers_wavefront(const weft_pipeline *p, const weft_stage *stage); /* For a stage that keeps others. */

/* Gives the stage in a form that wgmma can take with this choice, and for each factor NULL or a stage that must copy it
 * first. Only the lowering knows what that takes. It may throw WEFT_ERR_SCHEDULE. */
typedef const weft_stage *weft_feeder(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice,
                                      weft_stage *copies[2]);

/* Choices that may still prove illegal. The most promising proposal comes first. */
weft_choices weft_propose(const weft_pipeline *p, const weft_stage *stage, weft_feeder *feed);
weft_choices weft_neighbours(const weft_pipeline *p, const weft_stage *stage, const weft_choice *base);
weft_choice weft_random_choice(const weft_pipeline *p, const weft_stage *stage, uint64_t *state);

#endif
