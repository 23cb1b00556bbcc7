/* Single elements of a kernel's outputs, with no more work than each of them needs. Throws (see base/arena.h), and
 * cannot be used after that. It throws WEFT_ERR_INTERRUPTED as soon as it knows that it would pass a limit. */
#ifndef WEFT_EVAL_DEMAND_H
#define WEFT_EVAL_DEMAND_H

#include "eval/walk.h"
#include "runtime/watch.h"

typedef struct demand {
    walker walker; /* The caller sets its arena, tree, sizes and math. */
    const void *const *inputs;
    int threads;     /* That may share a long sum. */
    int64_t limit;   /* Of the walker's work. It rises by what other threads take over. */
    double deadline; /* By weft_clock_seconds; 0: none. */
    weft_watch *watch;
    int64_t shareable; /* What other threads would take over of the loop that was last metered. */
    bool is_copy;
    struct version **latest; /* For each tensor, what the last statement to write it left; NULL if none did. */
    int statement;           /* The one being evaluated. */
} demand;

void weft_demand_start(demand *d);
estimate weft_demand(demand *d, const weft_tensor *output, int64_t offset);
/* For another thread, while d rests. It throws rather than run a statement whole, which takes much memory. */
demand weft_demand_copy(weft_arena *arena, const demand *d);

/* parts.c: a demand's add_steps. It declines if a part throws, so that the first fault is the one reported. */
bool weft_add_in_parts(walker *w, const weft_tree_loop *loop, int64_t lo, int64_t hi, running_sum *sum);

#endif
