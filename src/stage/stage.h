/* A kernel as a pipeline of stages. A stage is a box of axes, and what is stored at each point of it; the values hold
 * the reductions. No point of a stage reads what another point of it writes, so the points may run in any order. */
#ifndef WEFT_STAGE_STAGE_H
#define WEFT_STAGE_STAGE_H

#include "compile/compile.h"
#include "ir/expr.h"
#include "stage/decision.h"

enum { WEFT_MAX_AXES = WEFT_MAX_INDICES + 1, WEFT_IN_WORKSPACE = -1, WEFT_IN_FAULT_FLAG = -2, WEFT_CARRIED = -3 };
enum { WEFT_FEW_ROWS = 128, WEFT_LONG_TRIPS = 8192 }; /* So few reductions, if so long, need several blocks each. */
enum { WEFT_SHORT_STEPS = 32 };                       /* Of an axis or a loop that may be written out. */

typedef struct weft_store {
    const weft_buffer *buffer;
    const weft_expr *subscripts[WEFT_MAX_RANK], *value;
    const weft_expr *guard; /* Nothing is stored where it is 0, or where a subscript is outside the buffer. */
    bool adds;              /* Atomically. */
    bool in_sweep;          /* Made at each point of the swept axis, not once for all of them. */
    bool accumulates;       /* It stores the sum of its values along the serial axis. */
    bool pads;              /* Its buffer's rows have room past their end for the rest of the last axis. */
    bool stays;             /* Its temporary is part of an algorithm, and is never inlined or written out. */
    const char *why;        /* NULL, or why its let cannot be recomputed. */
} weft_store;

/* Neighbouring stages that share one of these run once for each number, one after another. */
typedef struct weft_slabs {
    const weft_var *number;
    const weft_expr *count; /* At least 1. */
} weft_slabs;

/* Ways to take several products in one launch. They may be those of earlier stages. */
typedef enum {
    WEFT_FUSE_NONE,
    WEFT_FUSE_BACK_TO_BACK, /* Earlier ones make its weights: see stage/chain.h. */
    WEFT_FUSE_DUAL,         /* An earlier one shares its M side's factor. */
    WEFT_FUSE_SUM,          /* Earlier ones are added to it, and so can use the same accumulators. */
    WEFT_FUSE_SCALED        /* Each group of its steps is a product with a scale of its own. */
} weft_fusion;

/* No later stage needs the points that lie outside [lo, hi) along the axis. The bounds may use the other axes. */
typedef struct weft_demand {
    const weft_var *axis; /* NULL if it has none. */
    const weft_expr *lo, *hi;
} weft_demand;

typedef WEFT_LIST(struct weft_stage *) weft_stages;

typedef struct weft_stage {
    weft_loc loc; /* Of the statement that it comes from. */
    int axis_count;
    const weft_var *axes[WEFT_MAX_AXES]; /* Each from 0. Its end may read data, but uses no other axis. */
    /* NULL, or the axis that one block walks from end to end, after the reductions that do not use it. */
    const weft_var *swept;
    const weft_var *serial_axis; /* NULL, or a short axis whose points each thread takes in order. */
    /* NULL, or the index of the reductions in the sweep, in whose terms the scan stands: it has a state for each step.
     */
    const weft_var *state_index;
    WEFT_LIST(weft_store) stores;
    weft_demand demand;
    bool is_serial;                  /* Its points run in order, on one thread. */
    bool is_inline_let;              /* The program forbids storing it. */
    bool has_parts;                  /* Its first axis counts the parts of a split reduction. */
    bool only_checks;                /* It stores nothing but faults, and joins no stage that does more. */
    const char *why;                 /* If the program did not ask for the stage, what did. */
    const char *why_apart;           /* If it reads what the stage before it writes, why the two are not fused. */
    weft_fusion fusion;              /* The way that it offers. */
    const struct weft_stage *fused;  /* Then: the stage with the earlier ones written into it. */
    weft_stages absorbed;            /* Those. */
    const struct weft_chain *chain;  /* Of a fused form, by its kind: */
    const struct weft_stage *addend; /* its product starts from the value of this one's store, which is not made; */
    const struct weft_scaling *scaling;
    const struct weft_stage *unfolded; /* NULL, or the terms of one of its reductions, whose index gives more axes. */
    const weft_expr *reduction;        /* Of such a stage: that LOOP. */
    bool in_halves;                    /* Its product's factors are as weft_halve_factors leaves them. */
    const weft_expr *triangle;         /* NULL, or the LOOP that its product stands for: see weft_mask_triangle. */
    weft_stages kept;                  /* Producers that each block works out for its own tile, in order. */
    const struct weft_window *windows; /* Of such a producer, for each axis. */
    const weft_slabs *slabs;           /* NULL, or the slabs that it is one stage of. */
    const weft_buffer *relay;          /* Where its blocks signal each other. An earlier launch clears it. */
    struct weft_region *region;        /* The innermost that holds it (see stage/region.h), or NULL. */
    bool stands_alone;                 /* It is a segment of its own. */
    bool swaps;                        /* It copies a twin to its array, for which the host can swap the two. */
    bool is_time_step;                 /* One of several turns of a loop that are to be taken in one launch. */
} weft_stage;

typedef struct weft_copied_loop { /* A long reduction in a let that is recomputed. */
    const weft_var *state;
    const char *let;
    int copies;
} weft_copied_loop;

typedef struct weft_pipeline {
    weft_ir *ir;
    const weft_request *request;
    weft_graph graph;
    weft_decisions decisions; /* All that the passes have offered. */
    weft_stages stages;
    weft_stages earlier;      /* While a pass has one segment for its stages, those of the segments before it. */
    bool is_staged_anew;      /* Weft 0.1 may have given the kernel other stages, and saved schedules for those. */
    bool expects_long_ranges; /* A range that ends by data is taken to cover half of the dim that it walks. */
    bool keeps_loops;         /* Each index of a reduction stays a loop of its own, and no array is empty. */
    /* The request's typical sizes, but only once the stages are made: a schedule must fit them at every size. */
    const int64_t *typical_sizes;
    const weft_buffer *fault_flag;
    WEFT_LIST(weft_plan_fault) faults;
    const weft_expr *flops, *traffic_bytes;
    weft_exprs recomputed; /* The first state of each loop that `inline let` keeps from being stored. */
    WEFT_LIST(weft_copied_loop) copied;
} weft_pipeline;

/* Throws WEFT_ERR_SCHEDULE if the graph's decisions do not go together. */
weft_pipeline *weft_build_pipeline(weft_arena *arena, const weft_request *request, weft_graph graph);
/* Stops after the named pass. Throws WEFT_ERR_ARGUMENT, with the names, if there is none. */
weft_pipeline *weft_run_passes(weft_arena *arena, const weft_request *request, weft_graph graph, const char *last);
/* The first fault in the stages, or NULL. Once updates are settled, no point may read what another writes. */
const char *weft_verify_stages(const weft_pipeline *p, bool is_settled);

/* ---- decision.c ---- */

/* That of its first output, or else of the first array that it writes. A later stage of that name is NAME.2. */
const char *weft_stage_name(const weft_pipeline *p, int at);
weft_strings weft_stage_names(const weft_pipeline *p);
/* Each offers a decision, and tells how it is taken. `presumed` is the value if the graph presumes that kind. */
int64_t weft_decide_value(weft_pipeline *p, weft_decision_kind kind, const char *subject, int64_t presumed);
bool weft_decide(weft_pipeline *p, weft_decision_kind kind, int at);
/* Offers to rewrite the stage, if the rewriter changes anything. */
void weft_offer_rewrite(weft_pipeline *p, weft_decision_kind kind, int at, weft_rewriter *rewriter);

/* ---- query.c ---- */

int64_t weft_typical(const weft_pipeline *p, const weft_expr *count);    /* A value to plan for; at least 1. */
int64_t weft_trips(const weft_pipeline *p, const weft_expr *loop);       /* Likewise. */
double weft_points(const weft_pipeline *p, const weft_stage *stage);     /* Likewise, of the axes that are not swept. */
bool weft_host_knows(const weft_expr *e);                                /* It depends on sizes alone. */
int weft_axis_of(const weft_stage *stage, const weft_expr *e);           /* The axis that e is, or -1. */
bool weft_binds(const weft_expr *loop, const weft_expr *e);              /* e uses the loop's index or state. */
weft_exprs weft_stage_roots(weft_arena *arena, const weft_stage *stage); /* All the expressions that it holds. */
int weft_stage_nodes(weft_ir *ir, const weft_stage *stage);              /* Its operations and reads. */
weft_exprs weft_stage_find(weft_ir *ir, const weft_stage *stage, weft_expr_kind kind);
weft_exprs weft_outer_loops(weft_ir *ir, const weft_stage *stage); /* Those inside no other loop, nor the sweep. */
/* The indices whose values multiply to the number of times that e is evaluated. loops are all of the stage's. */
weft_exprs weft_scope(weft_ir *ir, const weft_stage *stage, weft_exprs loops, const weft_expr *e);
double weft_volume(const weft_pipeline *p, weft_exprs indices);
bool weft_is_recomputed(const weft_pipeline *p, const weft_expr *loop);
bool weft_is_copied(const weft_pipeline *p, const weft_expr *loop); /* It is part of a let that is recomputed. */
bool weft_bounds_use(const weft_loop *loop, const weft_var *axis);
bool weft_slides_along(const weft_loop *loop, const weft_var *axis); /* A reduction whose bounds never fall. */
/* 1 or -1 if e uses two indices only as a + b or as a - b; else 0. */
int weft_sign_of_shift(weft_ir *ir, const weft_expr *e, const weft_var *a, const weft_var *b);
bool weft_is_scan(const weft_expr *loop, const weft_var *axis);
const weft_expr *weft_stage_scan(weft_ir *ir, const weft_stage *stage); /* The scan along the swept axis, or NULL. */
/* The long reduction in each step of a fold, if threads may share that and each take the fold's steps; or NULL. */
const weft_expr *weft_reduction_in_fold(const weft_pipeline *p, const weft_expr *loop);
bool weft_has_reuse(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop); /* As a matrix product. */
/* The number of neighbours along the axis for which e is the same, as for the heads of a group; or 0. */
int64_t weft_count_sharers(weft_ir *ir, const weft_expr *e, const weft_var *axis);
bool weft_is_one_to_one(const weft_stage *stage, const weft_store *store);
bool weft_reads_own(const weft_store *store, const weft_expr *read); /* The very element that it writes. */
bool weft_is_plain_read(weft_ir *ir, const weft_expr *e);            /* A READ that gives zeros outside its array. */
bool weft_stage_reads(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer);
int weft_stage_writes(const weft_stage *stage, const weft_buffer *buffer); /* The number of such stores. */
double weft_typical_bytes(const weft_pipeline *p, const weft_buffer *buffer);
/* The store alone writes a temporary, one element for each point. */
bool weft_defines_temporary(const weft_pipeline *p, const weft_stage *stage, const weft_store *store);
/* Less than that: it is the only store to a temporary, and its subscripts are axes. */
bool weft_stores_temporary(const weft_pipeline *p, const weft_stage *stage, const weft_store *store);
bool weft_owns_its_stores(const weft_pipeline *p, const weft_stage *stage); /* Temporaries, which no other writes. */
/* What a stage before the at-th, which `from` then numbers, stores in a temporary where this reads it; or NULL. */
const weft_expr *weft_stored_value(const weft_pipeline *p, int at, const weft_expr *read, int *from);
void weft_find_life(const weft_pipeline *p, const weft_buffer *buffer, int life[2]); /* Its first and last stage. */
bool weft_stage_touches(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer);    /* Reads or writes it. */
bool weft_is_overwritten(const weft_pipeline *p, const weft_stage *stage, int from, int to); /* What it reads. */
const weft_expr *weft_offset(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts);
const weft_expr *weft_inside(weft_ir *ir, const weft_buffer *buffer, const weft_expr *const *subscripts);
/* Where a subscript leads on a CLAMP, WRAP or MIRROR axis that is not empty. */
const weft_expr *weft_bend(weft_ir *ir, weft_edge edge, const weft_expr *at, const weft_expr *dim);
/* For an array without boundary modes: bends the subscript, or gives the condition that it needs no pad. */
const weft_expr *weft_spell_out_edge(weft_ir *ir, weft_edge edge, const weft_expr **at, const weft_expr *dim);

/* ---- edit.c ---- */

weft_stage *weft_copy_stage(weft_arena *arena, const weft_stage *stage);
const weft_var *weft_add_axis(weft_ir *ir, weft_stage *stage, const char *name, const weft_expr *extent);
void weft_add_store(weft_ir *ir, weft_stage *stage, const weft_buffer *buffer,
                    const weft_expr *value); /* At the axes. */
void weft_rewrite_stage(weft_stage *stage, weft_rewriter *rewriter);
void weft_substitute_stage(weft_ir *ir, weft_stage *stage, int count, const weft_var *const *vars,
                           const weft_expr *const *values);
void weft_redirect_reads(weft_ir *ir, weft_stage *stage, const weft_buffer *old, const weft_buffer *fresh);
/* values holds the first loop's results, then the second's, and so on. */
void weft_replace_results(weft_ir *ir, weft_stage *stage, int count, const weft_expr *const *loops,
                          const weft_expr *const *values);
weft_buffer *weft_new_temporary(weft_ir *ir, const char *name, weft_type type, int rank, const weft_expr *const *dims);
weft_buffer *weft_temporary_for(weft_ir *ir, const weft_stage *stage, const char *name, weft_type type);
const weft_expr *weft_read_at_axes(weft_ir *ir, const weft_stage *stage, const weft_buffer *buffer);
weft_stage *weft_copying_stage(weft_ir *ir, const weft_buffer *to, const weft_buffer *from, const char *why);

typedef struct weft_spanning { /* A new stage with an axis for all the values of each of some indices. */
    weft_stage *stage;
    weft_rewriter forth, back; /* From the indices to the axes, and from those to the indices. */
} weft_spanning;

/* The indices are the reader's axes, or those of its loops. */
weft_spanning weft_span_indices(weft_ir *ir, const weft_stage *reader, weft_exprs indices);
/* Stores a value at its axes, and gives the read of that in terms of the indices. */
const weft_expr *weft_store_spanned(weft_ir *ir, weft_spanning *span, const char *name, const weft_expr *value);
void weft_insert_stage(weft_pipeline *p, int at, weft_stage *stage);
void weft_remove_stage(weft_pipeline *p, int at);
const weft_var *weft_new_slab_number(weft_ir *ir, const weft_expr *count);

/* ---- fusions.c: `fuses` says for each stage whether its fused form is taken. ---- */

bool weft_can_be_absorbed(const weft_pipeline *p, const weft_stage *stage);
int weft_find_absorber(const weft_pipeline *p, const bool *fuses, int number); /* Or 0. Else it has no launch. */
/* A stage without a launch whose stores the stage `reader` needs; or -1. */
int weft_find_starved(const weft_pipeline *p, const bool *fuses, int *reader);
void weft_forget_fusion(weft_pipeline *p, int at); /* Drops the fused forms that the stage is part of. */

/* ---- structs.c ---- */

typedef struct weft_struct { /* The stores of one point to one array, where those fill a stretch of it. */
    int length, place;       /* In elements: 0 if they do not; and where the given store lies in it. */
    const weft_expr *start, *condition;
} weft_struct;

weft_struct weft_find_struct(weft_ir *ir, const weft_stage *stage, const weft_store *store);
bool weft_stores_structs(weft_ir *ir, const weft_stage *stage);

/* ---- reducer.c ---- */

extern const char weft_any_fault[]; /* The reducer of the scalar that gathers a loop's faults. */

const weft_expr **weft_results_of(weft_ir *ir, const weft_expr *loop);
/* A sum; or the maximum of floats, or of integers that are not negative. */
const weft_expr *weft_plain_reduction(weft_ir *ir, const char *name, weft_op op, const weft_var *index,
                                      const weft_expr *term);
/* One LOOP with the states of several reductions over one range, in order. */
const weft_expr *weft_join_loops(weft_ir *ir, int count, const weft_expr *const *loops);
/* A reducer's next state, for a state and another. */
void weft_combine(weft_ir *ir, const weft_loop *loop, const weft_expr *const *state, const weft_expr *const *other,
                  const weft_expr **next);
/* The same for the next step's terms, whose products it fuses with a sum. next may be the array of terms. */
void weft_accumulate(weft_ir *ir, const weft_loop *loop, const weft_expr *const *state, const weft_expr *const *terms,
                     const weft_expr **next);
/* The same reducer with other bounds and terms; `index` holds the bounds. */
const weft_expr *weft_reduce_over(weft_ir *ir, const weft_loop *like, const weft_var *index,
                                  const weft_expr *const *terms);

/* ---- The passes of weft_build_pipeline, in order ---- */

void weft_refuse_outside_access(weft_arena *arena, const weft_tree *tree);
void weft_translate(weft_pipeline *p);
void weft_narrow_ranges(weft_pipeline *p);
/* Whether the k-th term of a reduction in the at-th stage changes nothing where the mask has this truth. */
bool weft_masks_term(weft_pipeline *p, int at, const weft_loop *loop, int k, const weft_expr *mask, bool truth);
void weft_trim_ranges(weft_pipeline *p);
void weft_inline_lets(weft_pipeline *p);
void weft_unroll_short_axes(weft_pipeline *p);
void weft_unroll_axis(weft_ir *ir, weft_stage *stage, int axis);                    /* Its extent is a constant. */
void weft_write_out(weft_ir *ir, const weft_loop *loop, const weft_expr **results); /* Its length is a constant. */
const weft_expr *weft_write_out_short_loops(weft_ir *ir, const weft_expr *e);
void weft_merge_checks(weft_pipeline *p);
void weft_cut_phases(weft_pipeline *p);
void weft_join_online(weft_pipeline *p);
void weft_join_columns(weft_pipeline *p);
void weft_narrow_sums(weft_pipeline *p);
void weft_bin_steps(weft_pipeline *p);
void weft_regroup_sums(weft_pipeline *p);
void weft_narrow_factors(weft_pipeline *p);
void weft_settle_updates(weft_pipeline *p);
bool weft_has_hazard(weft_ir *ir, const weft_stage *stage, const weft_store *store); /* Another point reads it. */
bool weft_has_own_elements(const weft_stage *stage, const weft_store *store); /* No other store can reach them. */
void weft_extract_loops(weft_pipeline *p);
/* Whether it is a long reduction within another, which a GPU's threads can then not share as they should. */
bool weft_is_buried(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop);
void weft_sweep_keys(weft_pipeline *p);
void weft_fuse_stages(weft_pipeline *p);
enum { WEFT_ALONG_ROWS = 1, WEFT_DOWN_COLUMNS = 2 };
int weft_find_walks(const weft_pipeline *p, const weft_stage *stage); /* The ways of its long reductions, as bits. */
bool weft_waits_down_columns(const weft_pipeline *p, const weft_stage *stage); /* One such reduction, for another. */
/* e with the values that the stage stores at its own point, in place of their reads. NULL if it reads others. */
const weft_expr *weft_forward_stores(weft_pipeline *p, const weft_stage *stage, const weft_expr *e);
bool weft_is_safe_to_fuse(const weft_pipeline *p, const weft_stage *joint); /* No point reads what another writes. */
void weft_take_in_maps(weft_pipeline *p);
void weft_drop_dead_stores(weft_pipeline *p);
void weft_consume_scans(weft_pipeline *p);
void weft_cut_uneven_ranges(weft_pipeline *p);
const weft_expr *weft_uneven_loop(const weft_pipeline *p, const weft_stage *stage); /* One that it may cut, or NULL. */
void weft_cut_runs(weft_pipeline *p);
/* It has reuse, or will have once its runs are found. */
bool weft_needs_tiles(const weft_pipeline *p, const weft_stage *stage, const weft_expr *loop);
void weft_share_stages(weft_pipeline *p);
void weft_find_fusions(weft_pipeline *p);
void weft_cut_groups(weft_pipeline *p);
void weft_push_stores(weft_pipeline *p);
void weft_precompute_values(weft_pipeline *p);
void weft_keep_producers(weft_pipeline *p);
void weft_cut_slabs(weft_pipeline *p);
void weft_accumulate_rows(weft_pipeline *p);
void weft_find_demands(weft_pipeline *p);
void weft_tidy_stages(weft_pipeline *p);
void weft_join_outer_loops(const weft_pipeline *p, weft_stage *stage); /* Those over one range. */
void weft_unfold_reductions(weft_pipeline *p);

/* ---- split.c ---- */

bool weft_can_split(const weft_pipeline *p, const weft_stage *stage);
/* Two stages that do the work of one, with its reductions or its scan cut in parts of whole granules. One that works on
 * parts has them as its first axis: the first for reductions, both for a scan. */
void weft_split_stage(const weft_pipeline *p, const weft_stage *stage, int parts, int64_t granule, weft_stage *pair[2]);

enum { WEFT_RELAY_GROUP = 128 };

/* The second stage scans parts of this length, and has them as its first axis. The first clears its relay, by row,
 * entry and word, which has an entry for each part and then one for each group of parts. */
void weft_relay_stage(const weft_pipeline *p, const weft_stage *stage, int64_t length, weft_stage *pair[2]);
/* For stream K. The second stage is the given one with a relay of so many flags, and the first clears them. */
void weft_flag_stage(const weft_pipeline *p, const weft_stage *stage, int64_t flags, weft_stage *pair[2]);

#endif
