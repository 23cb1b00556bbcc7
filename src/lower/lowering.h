/* What the parts of the lowering share.
 *
 * An axis becomes origin + local in "tile space", and then each local becomes a sum of digits in "thread space". A
 * digit is a THREAD or a REGISTER variable. A value that uses register digits stands for all the thread's points at
 * once: it is computed under unrolled loops over those digits, and kept in a fragment, which is an array of registers.
 */
#ifndef WEFT_LOWER_LOWERING_H
#define WEFT_LOWER_LOWERING_H

#include "lower/lower.h"
#include "stage/stencil.h"

enum { WEFT_VECTOR_BYTES = 16, WEFT_CACHE_LINE_BYTES = 64 };

typedef struct weft_frame {
    struct weft_frame *outer;
    weft_block *block;
    weft_expr_map known;   /* What has been lowered here: an expression to its value, a LOOP to its results. */
    const weft_var *digit; /* The register digit that this block runs over, if any. */
    weft_exprs facts;
    bool repeats; /* It or an outer one is a loop. */
} weft_frame;

/* How the steps of a loop are taken: step * chunk + unroll * (team * run) + member * run + run. */
typedef struct weft_pace {
    const weft_expr *unroll, *member, *run; /* Digits, or 0. */
    int hint;                               /* For the backend's unrolling of the steps. */
    const struct weft_sum_blocks *blocks;   /* NULL, or sums to flush along the way. */
    bool is_ragged;                         /* A team shares a reduction whose length comes from data. */
} weft_pace;

/* The chunks of its tile's main loop that a block takes in one turn, by stream K or in a triangle; else {0}. */
typedef struct weft_piece {
    const weft_expr *chunks, *first, *count; /* Of the whole loop, and at least 1; of the piece. */
    const weft_expr *is_unfinished;          /* Another block has the chunks after it. */
    const weft_expr *earlier;                /* The number of blocks that have those before it. */
    const weft_buffer **handed;              /* For each scalar of the state, where blocks leave theirs. */
} weft_piece;

typedef struct weft_lowering {
    const weft_pipeline *pipeline;
    weft_ir *ir;
    weft_arena *arena;
    const weft_machine *machine;
    const weft_stage *stage;
    const weft_choice *choice;
    weft_unit *unit;
    weft_function *function;
    weft_text remarks;
    weft_frame *frame;
    bool is_cpu;

    const weft_expr *thread; /* In the block. */
    const weft_expr *warp;   /* With TMA: likewise. The compiler knows that a warp's lanes agree on it. */
    const weft_expr *tiles, *blocks, *block;
    const weft_expr *origins[WEFT_MAX_AXES];
    const weft_var *locals[WEFT_MAX_AXES];  /* NULL where the tile is 1. */
    const weft_expr *places[WEFT_MAX_AXES]; /* Each local in thread space. */
    weft_exprs vectors;                     /* The digits that count neighbours. The CPU has at most one. */
    weft_pace pace;                         /* Of the outer loops and the sweep. */
    const weft_expr *colleague;             /* Tells apart the teams of a block. */
    int shuffle_width;                      /* Members of a team that reach each other by shuffles. */
    int nesting;                            /* Of the stage's loops and its sweep. */
    bool is_repairing; /* Sums are being taken again after a NaN. So rare a path is kept short, without blocks. */
    weft_expr_map private_sums; /* From a buffer's ADDRESS of 0 to the block's own buffer. */
    weft_expr_map held_sums;    /* Likewise to the LOAD of the registers in which a store accumulates. */
    weft_expr_map structs;      /* Likewise to the shared buffer that holds the tile's structs. */
    weft_frame *preamble;       /* TMA: what one thread does while another sets up the barriers. */
    weft_piece piece;
    const struct weft_tile_program *tile_program;
    weft_stencil stencil;    /* Its axis is -1 unless the block marches. */
    const weft_expr *needed; /* NULL, or where the points end that are in demand. */
} weft_lowering;

#define WEFT_ILLEGAL(l, ...) weft_throw((l)->arena, WEFT_ERR_SCHEDULE, "the schedule is illegal: " __VA_ARGS__)
#define WEFT_ARGS(...)                                                      \
    WEFT_COUNT(((const weft_expr *[]){__VA_ARGS__})), (const weft_expr *[]) \
    {                                                                       \
        __VA_ARGS__                                                         \
    }

static inline const weft_expr *weft_i32(weft_ir *ir, int32_t value)
{
    return weft_const(ir, WEFT_I32, (weft_number){.i = value});
}

/* ---- emit.c: statements. Each weft_open_ returns the frame to go back to with weft_close. ---- */

weft_stmt *weft_put(weft_lowering *l, weft_stmt s);
void weft_put_comment(weft_lowering *l, const char *text);
void weft_put_barrier(weft_lowering *l);
void weft_put_cluster_barrier(weft_lowering *l); /* By itself it orders no access. */
void weft_put_call(weft_lowering *l, const char *callee, int count, const weft_expr *const *args);
void weft_support(weft_lowering *l, const char *text); /* Once, however often it is asked for. */
void weft_rewrite_values(weft_block block, weft_rewriter *rewriter);
void weft_close(weft_lowering *l, weft_frame *outer);
weft_frame *weft_open_if(weft_lowering *l, const weft_expr *condition);
void weft_open_else(weft_lowering *l); /* In the frame of a weft_open_if whose condition is not constant. */
weft_frame *weft_open_for(weft_lowering *l, const char *name, const weft_expr *count, int hint, const weft_expr **step);
weft_frame *weft_open_digits(weft_lowering *l, weft_exprs digits, bool as_vector);
const weft_expr *weft_let(weft_lowering *l, const char *name, const weft_expr *value);
/* Names a value that is known to lie in [0, count). */
const weft_expr *weft_let_index(weft_lowering *l, const char *name, weft_var_role role, const weft_expr *value,
                                const weft_expr *count);
const weft_expr *weft_new_digit(weft_lowering *l, const char *name, int64_t count); /* 0 if count is 1. */
int64_t weft_digit_count(const weft_expr *digit);
bool weft_is_open(const weft_lowering *l, const weft_expr *digit); /* Or is 0. */
bool weft_listed(weft_exprs list, const weft_expr *e);
void weft_add_digits(const weft_lowering *l, const weft_expr *e, weft_exprs *digits); /* Those that are not open. */
weft_exprs weft_digits_of(const weft_lowering *l, int count, const weft_expr *const *exprs);
weft_exprs weft_without(const weft_lowering *l, weft_exprs digits, const weft_expr *digit);
const weft_expr *weft_flat_index(weft_ir *ir, weft_exprs digits, int64_t *count); /* The last is fastest. */
const weft_expr *weft_at(weft_ir *ir, const weft_expr *e, const weft_expr *digit, const weft_expr *value);
const weft_expr *weft_fragment(weft_lowering *l, const char *name, weft_type type, weft_exprs digits); /* A LOAD. */
void weft_assign(weft_lowering *l, const weft_expr *load, const weft_expr *value);
void weft_assign_all(weft_lowering *l, const weft_expr *load, const weft_expr *value);  /* Over its digits. */
const weft_expr *weft_keep(weft_lowering *l, const char *name, const weft_expr *value); /* In a new fragment. */
weft_buffer *weft_new_shared(weft_lowering *l, const char *name, weft_type type, int64_t count, int align_bytes);

/* ---- value.c ---- */

const weft_expr *weft_lower(weft_lowering *l, const weft_expr *e); /* From thread space to the loop IR. */
void weft_hoist(weft_lowering *l, const weft_expr *e);             /* Lowers the parts that need no index or state. */
void weft_name_places(weft_lowering *l, const weft_expr *loop);    /* The bounds and offsets that it reads from data. */
const void *weft_recall(const weft_lowering *l, const weft_expr *e);
void weft_remember(weft_lowering *l, const weft_expr *e, const void *lowered);
const weft_expr *weft_guarded_load(weft_lowering *l, const weft_expr *read,
                                   const weft_expr *mask); /* 0 outside mask. */

/* ---- access.c: memory, several neighbours at a time. ---- */

typedef struct weft_run {
    const weft_expr *digit, *piece; /* digit = piece * width + an element of the run. */
    int width;
    const weft_expr *load; /* Of the run's first element. */
} weft_run;

bool weft_find_run(weft_lowering *l, const weft_expr *load, weft_run *run);
weft_frame *weft_open_runs(weft_lowering *l, weft_exprs digits, const weft_run *run);
const weft_expr *weft_fetch(weft_lowering *l, const weft_expr *load); /* Through a fragment, if it has runs. */
/* Stores where the LOAD `to` would read, under its condition. */
void weft_put_store(weft_lowering *l, const weft_expr *to, const weft_expr *value);

/* ---- span.c ---- */

/* Takes a read from the aligned vectors around it, if that saves loads. Else gives `load`, its LOAD. */
const weft_expr *weft_fetch_span(weft_lowering *l, const weft_expr *read, const weft_expr *load);

/* ---- structs.c: these do nothing unless a scalar unit has epilogue=rows. ---- */

void weft_begin_structs(weft_lowering *l);
/* The LOAD of shared memory that takes the value of the stage's number-th store; NULL if that is in no whole. */
const weft_expr *weft_place_in_struct(weft_lowering *l, int number);
void weft_put_structs(weft_lowering *l);

/* ---- totals.c: long sums, in blocks. ---- */

typedef const weft_expr **weft_state; /* A LOAD from a fragment for each scalar of a loop's state. */

typedef struct weft_turns { /* Of the generated loop, between which an accumulator can be flushed. */
    const weft_expr *count;
    int64_t terms;     /* That an accumulator takes in each; 0 keeps an integer's 64 bits. */
    int64_t additions; /* The roundings that those cost a float. */
    bool is_product;
    bool is_shared; /* Among a team, so that the accumulator has only a part of the sum. */
} weft_turns;

typedef struct weft_sum_blocks {
    const weft_loop *whole, *loop;   /* As it is given, and with the types of its accumulators. */
    int64_t turns;                   /* In a block; 0 if the loop is never long. */
    const weft_expr *is_long;        /* Where it is 0, the totals are not touched. */
    weft_state accumulators, totals; /* A scalar that is no sum has no total. */
} weft_sum_blocks;

weft_sum_blocks weft_plan_sum_blocks(weft_lowering *l, const weft_loop *loop, weft_turns turns);
/* Makes the totals, and the accumulators, which it returns. They start as `first`, or if that is NULL as the loop does.
 */
weft_state weft_open_sum_blocks(weft_lowering *l, weft_sum_blocks *b, weft_exprs digits, const weft_expr *const *first);
/* For a caller with accumulators of its own: puts the totals at this offset in shared buffers, and does not clear them.
 */
void weft_park_totals(weft_lowering *l, weft_sum_blocks *b, int64_t count, const weft_expr *offset);
void weft_clear_totals(weft_lowering *l, const weft_sum_blocks *b);
weft_frame *weft_open_flush(weft_lowering *l, const weft_sum_blocks *b,
                            const weft_expr *turns_done); /* If one is due. */
void weft_flush(weft_lowering *l, const weft_sum_blocks *b);
void weft_flush_if_full(weft_lowering *l, const weft_sum_blocks *b, const weft_expr *turns_done);
/* The results, from sums since the last flush. Floats are added in place; a widened integer is no LOAD. */
weft_state weft_add_totals(weft_lowering *l, const weft_sum_blocks *b, weft_state partial);

/* ---- reduce.c ---- */

typedef void weft_step_body(weft_lowering *l, void *data, const weft_expr *index, const weft_expr *mask);

void weft_put_steps(weft_lowering *l, const weft_expr *lo, const weft_expr *hi, weft_pace pace, weft_step_body *body,
                    void *data);
const weft_expr *weft_count_turns(weft_lowering *l, const weft_expr *lo, const weft_expr *hi,
                                  weft_pace pace); /* Whole ones. */
weft_state weft_new_state(weft_lowering *l, const weft_loop *loop, weft_exprs digits, const weft_expr *const *first);
void weft_set_state(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *const *next,
                    const weft_expr *mask);
void weft_merge(weft_lowering *l, const weft_loop *loop, weft_state into, const weft_expr *const *a,
                const weft_expr *const *b, const weft_expr *mask); /* The digits are open. */
bool weft_step_is_flat(const weft_loop *loop);                     /* A vector loop can hold its next state. */
/* Takes the steps from lo to hi of a loop in thread space. */
void weft_take_steps(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *lo,
                     const weft_expr *hi, weft_pace pace);
weft_state weft_lower_loop(weft_lowering *l, const weft_expr *loop);
/* Lowers `hi`, for a loop that starts at the lowered `lo`. A range from data stops one step past the array that it
 * walks, which is a fault already, so that a wild offset is reported soon. */
const weft_expr *weft_lower_end(weft_lowering *l, const weft_loop *loop, const weft_expr *lo, const weft_expr *hi);

/* ---- team.c ---- */

/* Each run of so many lanes, a power of two, ends with their joint state. */
void weft_join_lanes(weft_lowering *l, const weft_loop *loop, weft_state state, const weft_expr *lane, int lanes);
void weft_join_team(weft_lowering *l, const weft_loop *loop, weft_state state);
/* The scan's results for one step of the sweep, with `carry` moved past it. */
weft_state weft_scan_step(weft_lowering *l, const weft_loop *loop, weft_state carry, const weft_expr *index);

void weft_span_cluster(weft_lowering *l); /* Makes one team of a team in each block of the cluster. */

/* ---- states.c: the stage has a state_index, whose steps are shared by the team and a digit of each thread. ---- */

const weft_expr *weft_place_states(weft_lowering *l); /* The index in thread space. It may pass the end. */
/* Replaces the reductions of a placed stage by their results. */
void weft_reduce_states(weft_lowering *l, weft_stage *placed, const weft_expr *place);

/* ---- prefetch.c ---- */

void weft_put_prefetch(weft_lowering *l, const weft_expr *read); /* It is in thread space. */
/* What the first step of a later sweep reads. `turn` is the point of the serial axis, or NULL. */
void weft_prefetch_rows(weft_lowering *l, const weft_expr *turn);

/* ---- relay.c ---- */

/* Puts the parts before the block's own, whose total it has, in front of its results. */
void weft_relay_scan(weft_lowering *l, const weft_loop *loop, const weft_expr *index, weft_state total,
                     weft_state results);

/* ---- pieces.c ---- */

const weft_expr *weft_open_pieces(weft_lowering *l); /* Opens a loop over the block's, and returns the tile. */
/* With stream K it leaves a branch open, for the block that finishes the tile. */
void weft_join_pieces(weft_lowering *l, const weft_loop *loop, weft_state state);

/* ---- march.c ---- */

void weft_march(weft_lowering *l); /* Through the tiles from the origin on. Leaves its loop open. */

/* ---- grid.c ---- */

void weft_enter_any_tile(weft_lowering *l); /* Sets origins that stand for every tile, until the real ones are known. */
void weft_plan_grid(weft_lowering *l, int cluster_axis);
weft_frame *weft_open_tiles(weft_lowering *l, int cluster_axis); /* Sets the origins. */
const weft_expr *weft_in_tile(weft_lowering *l, const weft_expr *e);
const weft_expr *weft_in_thread(weft_lowering *l, const weft_expr *in_tile);
const weft_expr *weft_at_corner(weft_lowering *l, const weft_expr *in_tile, bool is_last); /* Or the first point. */
weft_stage *weft_placed_stage(weft_lowering *l, bool in_thread); /* Its guards keep it within the axes. */
/* Emits the body twice if that pays: for where no access of the stage needs a guard, and for elsewhere. */
void weft_put_versions(weft_lowering *l, weft_exprs guards, void (*body)(weft_lowering *, void *), void *data);
weft_exprs weft_inner_facts(weft_lowering *l, weft_exprs guards, const weft_expr **is_inner); /* Each is >= 0 there. */
weft_exprs weft_guards_of(weft_lowering *l, const weft_stage *placed);

/* ---- finish.c ---- */

void weft_finish_points(weft_lowering *l); /* The stage's remaining loops, its sweep and its stores. */
void weft_put_stores(weft_lowering *l, const weft_stage *placed, bool in_sweep, const weft_expr *mask);
void weft_open_private_sums(weft_lowering *l);
void weft_close_private_sums(weft_lowering *l);

/* ---- keyed.c ---- */

bool weft_sweep_keyed(weft_lowering *l, const weft_stage *placed); /* Returns false unless the stage counts by key. */

/* ---- demand.c ---- */

/* Once the origins are set: opens the branch for a tile with points in demand. */
void weft_open_demand(weft_lowering *l);
const weft_expr *weft_needed_length(weft_lowering *l, const weft_var *axis); /* How far along it the tile must work. */

/* ---- kept.c ---- */

void weft_put_kept(weft_lowering *l); /* Once the origins are set. Replaces the stage by one that reads what is kept. */

/* ---- inner.c ---- */

weft_exprs weft_inner_conditions(weft_lowering *l, const weft_stage *stage); /* Of its axes. They hold in its middle. */
const weft_expr *weft_assume_inner(weft_lowering *l, const weft_expr *e);    /* By the facts of the open version. */
/* The loops over `place`: one without guards for the inner part of its range, and one for the two ends. */
void weft_put_row(weft_lowering *l, const weft_stage *point, weft_exprs guards, const weft_var *place,
                  void (*body)(weft_lowering *, void *stage));

/* ---- gather.c ---- */

void weft_gather_points(weft_lowering *l, weft_stage *placed); /* Makes its stores those of the thread's parts. */

/* ---- operand.c ---- */

/* A part of the main loop's terms that several points of the tile share, and so is worth staging. */
typedef struct weft_operand {
    const weft_expr *value;              /* In tile space. */
    int axis_count, axes[WEFT_MAX_AXES]; /* The tiled ones that it uses, the fastest last. */
    int steps;                           /* Of the loop, for which it stays the same. */
    int points;                          /* Along all of them. */
    int dense_axis;                      /* Along which it is contiguous in memory; -1 for the loop's index. */
    const weft_buffer *buffer;           /* CPU: its packed copy. */
} weft_operand;

typedef WEFT_LIST(weft_operand) weft_operands;

weft_operand weft_describe_operand(weft_lowering *l, const weft_loop *loop, const weft_expr *value);
const weft_expr *weft_point_of_operand(weft_lowering *l, const weft_operand *operand); /* In tile space. */
weft_operands weft_find_operands(weft_lowering *l, const weft_expr *loop, bool narrow);
/* The loop over one chunk in thread space, with each operand replaced. `loads` use `index`, which counts from `base`.
 */
const weft_loop *weft_chunk_loop(weft_lowering *l, const weft_expr *loop, weft_operands operands,
                                 const weft_expr *const *loads, const weft_var *index, const weft_expr *base);

/* The same steps, but each point skips those outside its own bounds, which `whole` has in tile space. */
const weft_loop *weft_within_bounds(weft_lowering *l, const weft_loop *chunk, const weft_loop *whole,
                                    const weft_expr *base);

/* ---- row.c ---- */

/* Stores a costly value for the whole swept row, if a loop needs it too, and makes the stage read it from there. */
void weft_keep_row(weft_lowering *l, weft_stage *placed);

/* ---- common.c ---- */

/* If the lowered values have much in common, works that out once, and changes them to use it. */
void weft_keep_common(weft_lowering *l, int count, const weft_expr **values);

/* ---- draws.c ---- */

/* Changes values in thread space, so that their tests of random numbers along the digit read bits that it makes now. */
void weft_draw_ahead(weft_lowering *l, const weft_expr *digit, int count, const weft_expr **values);

/* ---- quotient.c ---- */

const weft_expr *weft_share_divisors(weft_lowering *l, const weft_expr *value); /* It is lowered. The same bits. */
void weft_divide_by_constants(weft_lowering *l); /* Throughout the function, once it is made. The same bits. */
/* For an exponent, or a weight that is rounded to 16 bits: it may change by less than 2^-120. */
const weft_expr *weft_divide_tolerantly(weft_lowering *l, const weft_expr *value);

/* ---- conversion.c: each gives the same bits. ---- */

const weft_expr *weft_convert_by_bits(weft_lowering *l,
                                      const weft_expr *value); /* Its small integers. It is lowered. */
/* A u32 with the 16-bit float `value` at both values of the digit, if it is a short field, scaled or not; else NULL. */
const weft_expr *weft_convert_two_fields(weft_lowering *l, const weft_expr *value, const weft_expr *element);
void weft_convert_fields(weft_lowering *l); /* Those that are masked, throughout the function, once it is made. */

/* ---- roll.c ---- */

void weft_roll_loops(weft_lowering *l); /* Of a finished CPU function, if it would take too long to compile. */

/* ---- partition.c ---- */

void weft_partition_loops(weft_lowering *l, weft_block block);

/* ---- pairs.c ---- */

void weft_pair_steps(weft_lowering *l); /* Replaces the stage by one whose main loop takes two at once, if it can. */

/* ---- tropical.c ---- */

/* Whether no term of the packed chunk is NaN; the constant 0 for other kinds of loop. If so, a cheaper one will do. */
const weft_expr *weft_rule_out_nan(weft_lowering *l, const weft_loop *loop, weft_operands operands);
const weft_loop *weft_as_comparison(weft_lowering *l, const weft_loop *loop);

/* ---- The drivers, each of which makes a function's body. ---- */

void weft_place_axis(weft_lowering *l, int axis, const weft_expr *warp,
                     const weft_expr *lane); /* For the scalar unit. */
void weft_lower_simt(weft_lowering *l);
void weft_lower_wavefront(weft_lowering *l);
void weft_lower_cpu(weft_lowering *l);
void weft_lower_mma(weft_lowering *l);
void weft_lower_wgmma(weft_lowering *l);
void weft_lower_wgmma_decoded(weft_lowering *l);
void weft_lower_chain(weft_lowering *l);

/* mma.c: sets the places of one side's axes from a place in the side's flattened tile. */
void weft_place_side(weft_lowering *l, const weft_product *product, weft_side side, const weft_expr *flat);
const char *weft_name_factors(weft_lowering *l, const weft_product *product); /* By their types, for a helper. */

#endif
