/* The evaluation of nodes, for the interpreter and for the reference. They differ in where array elements come from,
 * and in whether floats are rounded to their types or carry an error. Everything here throws (see base/arena.h). */
#ifndef WEFT_EVAL_WALK_H
#define WEFT_EVAL_WALK_H

#include "base/arena.h"
#include "eval/estimate.h"

typedef struct extent {
    int64_t count, dims[WEFT_MAX_RANK], origins[WEFT_MAX_RANK];
} extent;

typedef struct binding {
    estimate now;
    int64_t changed_at;
    bool is_scanned; /* A bound or the rank of a loop uses it, and the loop does not otherwise use it. */
} binding;

typedef struct access_fault {
    weft_loc loc;
    const char *access;
    const weft_tensor *tensor; /* NULL for a rank, of the loop that `access` names. */
    int axis;
    int64_t subscript, rank_count;
} access_fault;

typedef struct walker {
    weft_arena *arena;
    const weft_tree *tree;
    const int64_t *sizes;
    estimate (*fetch)(struct walker *, const weft_tensor *, int64_t offset); /* Not called for tables. */
    /* NULL, or a faster way to add the steps from lo to hi of a long sum's first index. It may decline. */
    bool (*add_steps)(struct walker *, const weft_tree_loop *, int64_t lo, int64_t hi, running_sum *);
    /* NULL, or what limits the work, by throwing. It is called once the work reaches meter_at, which it must move on,
     * and with the work that a long loop has ahead of it. `may_share` says that add_steps will be offered that loop. */
    void (*meter)(struct walker *, double ahead, bool may_share);
    bool estimates;
    unsigned math;

    int64_t work; /* Nodes evaluated so far. */
    int64_t meter_at;
    int64_t clock;             /* Counts the changes of variables. */
    int64_t written_at;        /* When arrays last changed. What was known until then no longer holds. */
    int doubts;                /* Open choices of which either side may be the one that counts. */
    bool defers_faults;        /* A read outside its array does not throw, but gives 0 and sets `fault`. */
    const access_fault *fault; /* The first since it was last cleared. */
    extent *extents;
    binding *bindings;
    struct node_memory *nodes;
    struct loop_memory *loops;
} walker;

void weft_walk_start(walker *w);                           /* Needs the first group of fields, and fills the second. */
walker weft_walk_copy(weft_arena *arena, const walker *w); /* For another thread, with all that w knows. */
void weft_walk_bind(walker *w, const weft_variable *variable, estimate value);
estimate weft_walk(walker *w, const weft_node *node);
_Noreturn void weft_throw_fault(walker *w, const access_fault *fault);

/* Sums the steps from lo to hi of a loop's first index. Returns false if a bound is undecided. */
bool weft_walk_part(walker *w, const weft_tree_loop *loop, int64_t lo, int64_t hi, running_sum *sum);

/* Calls visit for every value of the statement's indices. Returns false, at once, if a bound is undecided. */
bool weft_walk_statement(walker *w, const weft_statement *statement, void (*visit)(walker *, const weft_statement *));

/* blocks.c: calls run for the statements in the order in which the blocks take them. Returns false, at once, if a
 * bound or a condition is undecided, or if run does. `max_iterations` is as in weft_call. */
bool weft_walk_blocks(walker *w, int64_t max_iterations, bool (*run)(walker *, const weft_statement *));

/* The offset that a write goes to, or -1 if it is undecided. */
int64_t weft_walk_place(walker *w, const weft_write *write);

#endif
