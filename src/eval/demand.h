/* Single elements of a kernel's outputs, with no more work than each of them needs. Throws (see base/arena.h). */
#ifndef WEFT_EVAL_DEMAND_H
#define WEFT_EVAL_DEMAND_H

#include "eval/walk.h"

typedef struct demand {
    walker walker; /* The caller sets its arena, tree, sizes and math. */
    const void *const *inputs;
    struct version **latest; /* For each tensor, what the last statement to write it left; NULL if none did. */
    int statement;           /* The one being evaluated. */
} demand;

void weft_demand_start(demand *d);
estimate weft_demand(demand *d, const weft_tensor *output, int64_t offset);

#endif
