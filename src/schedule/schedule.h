/* A schedule: for each stage, how its points and its reductions are shared out. docs/schedules.md describes the fields.
 *
 * Along an axis, a point of a block's tile lies at
 *     warp * (repeats * lanes * vector) + repeat * (lanes * vector) + lane * vector + element,
 * where threads = warps * lanes and tile = threads * repeats * vector. On the CPU a block is one core's piece of work,
 * and its "threads" run one after another. */
#ifndef WEFT_SCHEDULE_SCHEDULE_H
#define WEFT_SCHEDULE_SCHEDULE_H

#include "stage/product.h"
#include "target/target.h"

enum { WEFT_STORE_DIRECTLY, WEFT_STORE_BY_TMA, WEFT_STORE_BY_ROWS };

typedef struct weft_choice { /* Only ints: the text form walks it by a table. */
    int unit;
    int tile[WEFT_MAX_AXES], threads[WEFT_MAX_AXES], lanes[WEFT_MAX_AXES], vector[WEFT_MAX_AXES];
    int fast;              /* Neighbouring threads differ in: 0 the team, 1 the last axis, 2 the one before, ... */
    int team, run, unroll; /* Threads that share a reduction; neighbours that each takes at once; such runs a step. */
    int split;             /* Blocks that share a reduction. */
    int depth;             /* Steps of the main loop whose operands are staged at once; 0: none. */
    int stages, async;     /* Staged chunks in flight, and whether cp.async fetches them. */
    int warps_m, warps_n;  /* Matrix units: warps (warpgroups for wgmma) along each side. */
    int producer, cluster; /* wgmma: a warpgroup that only fetches; blocks that share the N side's tiles. */
    int crews;             /* wgmma: sets of warps_m warpgroups, which take the tiles in turns. */
    int bulk_store;        /* wgmma: how the result leaves. */
    int persist, resident; /* Blocks for each multiprocessor: to launch (0: one for each tile); to fit at once. */
    int group;             /* Rows of tiles that are walked together, for the cache. */
    int peel;              /* Inner tiles get code without guards. */
    int private_sums;      /* A block adds up a scatter by itself first. */
    int chain;             /* wgmma: the stage's chain, in place of the stage and those that it absorbs. */
    int twins;             /* Likewise its twins: two products as one that is twice as wide. */
    int unfold;            /* The choice is for the stage's unfolded form. */
    int pack; /* A product's factors that are copied first, unless wgmma takes it: 1 the M side's, 2 the N side's. */
    int fold; /* wgmma: a block takes a tile from each end, which evens out a triangle's work. */
    int one_pass; /* A scan's blocks each take one step of the team, and pass their totals on. */
    int prefetch; /* Each of those asks the cache for a later part: so many blocks for each multiprocessor on. */
    int stream;   /* CPU: stores go past the caches. */
    int stream_k; /* The last waves of tiles whose chunks are shared evenly among the blocks. */
    int march;    /* Tiles of a stencil that a block takes in a row, keeping what they share in registers. */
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
weft_choice weft_plain_choice(void);                                                   /* One thread for each point. */
bool weft_is_absorbed(const weft_pipeline *p, const weft_choice *choices, int number); /* Then it has no launch. */

/* legal.c */

/* The matrix instruction that the target has for a type, and that the request allows; or NULL. */
const weft_matrix_op *weft_find_instruction(const weft_request *request, weft_unit_kind unit, weft_type type);
const weft_matrix_op *weft_instruction_for(const weft_request *request, weft_unit_kind unit,
                                           const weft_product *product);
const weft_copy_op *weft_copy_for(const weft_machine *machine, const weft_choice *choice); /* To shared memory. */
bool weft_takes_halves(const weft_request *request, weft_type type); /* On the matrix units: --math split. */
int weft_side_tile(const weft_stage *stage, const weft_product *product, const weft_choice *choice, weft_side side);
int weft_block_threads(const weft_stage *stage, const weft_choice *choice);
int weft_parts_of_a_tile(const weft_choice *choice, int last_axis); /* In a row of an unfolded reduction. */
const weft_stage *weft_form_of(const weft_stage *stage, const weft_choice *choice); /* The one with its axes. */
bool weft_can_stream(const weft_pipeline *p, const weft_stage *stage);              /* Its main loop, by stream K. */
/* Resets the fields that do not apply, and throws WEFT_ERR_SCHEDULE for what no lowering could take. */
void weft_settle_choice(const weft_pipeline *p, const weft_stage *stage, weft_choice *choice);

/* Gives the stage in a form that wgmma can take with this choice, and for each factor NULL or a stage that must copy it
 * first. Only the lowering knows what that takes. It may throw WEFT_ERR_SCHEDULE. */
typedef const weft_stage *weft_feeder(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice,
                                      weft_stage *copies[2]);

/* Choices that may still prove illegal. The most promising proposal comes first. */
weft_choices weft_propose(const weft_pipeline *p, const weft_stage *stage, weft_feeder *feed);
weft_choices weft_neighbours(const weft_pipeline *p, const weft_stage *stage, const weft_choice *base);
weft_choice weft_random_choice(const weft_pipeline *p, const weft_stage *stage, uint64_t *state);

#endif
