/* Evaluates the typed tree to a graph: streamed indices become counters, and unrolled ones take each of their values.
 * Every function here may refuse the kernel. */
#ifndef WEFT_VERILOG_BUILD_H
#define WEFT_VERILOG_BUILD_H

#include "verilog/graph.h"
#include "verilog/layout.h"

/* A node for each lane. One more follows, for what lies outside a padded array; if nothing does, it is the first. */
typedef const hw_node *const *hw_lanes;

/* From beat `first` to `last` along an axis, a lane takes the lane `source` of the beat `offset` steps on. */
typedef struct hw_run {
    int64_t lane, first, last, offset, source;
} hw_run;

/* Where a subscript leads, boundary mode included. Equal views of the last axis are one pointer. */
typedef WEFT_LIST(hw_run) hw_view;

/* Lanes as they are seen through a view of the last axis, or with NULL as they are. Operations pass through a view that
 * their operands share, so each column of a stencil is worked out once, and then moves along the window. */
typedef struct hw_term {
    hw_int factor;
    const hw_view *view;
    hw_lanes lanes;
} hw_term;

/* Where a read would fall outside its array. */
typedef struct hw_fault {
    const weft_node *read;
    hw_lanes lanes;
} hw_fault;

typedef WEFT_LIST(hw_fault) hw_faults;

/* constant + the sum of factor * term. A float is its bits: a constant, or one term with the factor 1. */
typedef struct hw_value {
    int count;
    const hw_term *terms;
    hw_int constant;
} hw_value;

typedef struct hw_checked {
    hw_value value;
    hw_faults faults;
} hw_checked;

typedef struct hw_array {          /* As the statements so far have left it. */
    hw_lanes *channels;            /* By its unrolled axes, in row-major order. */
    hw_range valid[WEFT_MAX_RANK]; /* Counted from 0. Less than all of a let whose rim would read outside an array. */
} hw_array;

typedef struct hw_binding {
    hw_value value;
    unsigned axes; /* A bit for each axis of the grid that it varies along. */
} hw_binding;

typedef struct hw_box { /* The elements of each axis of the grid whose values matter. */
    hw_range axes[WEFT_MAX_RANK];
} hw_box;

typedef struct hw_builder {
    weft_arena *arena;
    hw_graph *graph;
    const hw_layout *layout;
    int lanes, last; /* The grid's last axis. */
    hw_box box;
    hw_array *arrays;     /* By tensor. */
    hw_binding *bindings; /* By variable. */
    /* A node's or a loop's value holds while the epoch, which changes with the bindings and the box, is the same. */
    struct hw_memo *nodes;
    struct hw_loop_memo *loops;
    int64_t epoch, epochs, work;
    WEFT_LIST(struct hw_traced *) traces;
    hw_probe probe;
    const weft_tree_loop *product; /* NULL, or the one whose column is being made. */
    int skew;                      /* The registers that its streamed factor passes on the way to that column. */
    weft_strings notes;            /* For the explanation. */
} hw_builder;

struct hw_memo {
    int64_t epoch;
    hw_checked result;
};

struct hw_loop_memo {
    int64_t epoch;
    hw_value *results;
    hw_faults faults;
};

/* ---- value.c ---- */

const hw_node **weft_hw_new_lanes(hw_builder *b, const hw_node *each);
hw_value weft_hw_seen(hw_builder *b, const hw_view *view, hw_lanes lanes);
hw_value weft_hw_uniform(hw_builder *b, const hw_node *node);
hw_value weft_hw_add(hw_builder *b, hw_value a, hw_int factor, hw_value c); /* a + factor * c, which never wraps. */
hw_value weft_hw_add_all(hw_builder *b, int count, const hw_value *values);
hw_value weft_hw_wrap_to(hw_builder *b, weft_type type, hw_value value);
hw_term weft_hw_collapse(hw_builder *b, hw_value value); /* With the factor 1. */
hw_lanes weft_hw_force(hw_builder *b, hw_value value);   /* Without a view. */
hw_range weft_hw_lanes_range(const hw_builder *b, hw_lanes lanes);
hw_value weft_hw_apply(hw_builder *b, weft_op op, weft_type from, weft_type to, const hw_value *args, weft_loc loc);
/* The choice, by the coordinate along an axis, among what `source` gives for each run of a lane. */
const hw_node *weft_hw_follow(hw_builder *b, const hw_view *view, int axis, int lane,
                              const hw_node *(*source)(void *data, const hw_run *run), void *data);

/* ---- evaluate.c ---- */

hw_checked weft_hw_evaluate(hw_builder *b, const weft_node *node);
hw_value weft_hw_value_of(hw_builder *b, const weft_node *node, hw_faults *faults); /* Adds its faults to the list. */
void weft_hw_bind(hw_builder *b, const weft_variable *variable, hw_value value, unsigned axes);
void weft_hw_spend(hw_builder *b, int64_t work, weft_loc loc);
const hw_node *weft_hw_counter(hw_builder *b, int axis);                               /* In beats. */
hw_value weft_hw_coordinate(hw_builder *b, int axis);                                  /* In elements. */
hw_range weft_hw_beats_in(const hw_builder *b, int axis, hw_range elements, int lane); /* It may be empty. */
void weft_hw_run_statement(hw_builder *b, const weft_statement *statement);

/* ---- access.c ---- */

enum { HW_FOLLOWS = -1 };

hw_checked weft_hw_read(hw_builder *b, const weft_node *read);
/* Repeats over the box what the lanes are at element at[axis] of each axis, other than those that are HW_FOLLOWS. */
hw_lanes weft_hw_broadcast(hw_builder *b, hw_lanes lanes, const int64_t *at);

/* ---- bounds.c ---- */

bool weft_hw_may_leave(hw_builder *b, hw_value subscript, hw_range valid); /* Somewhere in the box. */
void weft_hw_check_subscript(hw_builder *b, const weft_node *read, hw_value subscript, hw_range valid,
                             hw_faults *faults);
void weft_hw_add_faults(hw_builder *b, hw_faults *to, hw_faults more);
hw_faults weft_hw_guard(hw_builder *b, hw_faults faults, hw_value truth, bool holds); /* Those that can still occur. */
hw_faults weft_hw_leave_axes(hw_builder *b, hw_faults faults, unsigned axes); /* At the end of a loop over those. */
void weft_hw_trim_box(hw_builder *b, hw_faults faults); /* Drops the slices at its rim where there is always a fault. */
void weft_hw_refuse_faults(hw_builder *b, hw_faults faults);

/* ---- loop.c ---- */

/* What a reduction does with two of its states, each of `width` nodes. */
typedef struct hw_reducer {
    const weft_tree_loop *loop;
    weft_loc loc;
    const hw_node *identity[WEFT_MAX_TUPLE];
} hw_reducer;

typedef struct hw_state {
    const hw_node *parts[WEFT_MAX_TUPLE];
} hw_state;

void weft_hw_run_loop(hw_builder *b, const weft_node *result, struct hw_loop_memo *memo);
hw_state weft_hw_combine(hw_builder *b, const hw_reducer *r, const hw_state *earlier, const hw_state *later);
/* Reduces the terms over the box's extent along the axes, and sets at[axis] to where each result then lies. */
void weft_hw_reduce_stream(hw_builder *b, const weft_node *result, unsigned axes, int64_t *at, hw_lanes *results,
                           hw_faults *faults);

/* ---- accumulate.c ---- */

/* The same for terms that are made. */
void weft_hw_accumulate(hw_builder *b, const hw_reducer *r, const hw_lanes *terms, unsigned axes, int64_t *at,
                        hw_lanes *results);

/* ---- product.c ---- */

void weft_hw_run_product(hw_builder *b, const weft_node *result, int64_t *at, hw_lanes *results, hw_faults *faults);
hw_value weft_hw_read_weight(hw_builder *b, const weft_node *read);
hw_value weft_hw_pass_along(hw_builder *b, const weft_node *user, const weft_node *operand, hw_value value);
const hw_node *weft_hw_side_counter(hw_builder *b, int side, bool is_column);

#endif
