/* Single elements of a kernel's outputs, with no more work than each of them needs. Throws (see base/arena.h). */
#ifndef WEFT_EVAL_DEMAND_H
#define WEFT_EVAL_DEMAND_H

#include "eval/walk.h"

typedef struct demand {
    walker walker; /* The caller sets its arena, tree, sizes and math. */
    const void *const *inputs;
    int threads; /* That may share a long sum. */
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
