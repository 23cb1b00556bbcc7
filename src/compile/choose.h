/* Chooses among the decisions that the passes offer (see stage/decision.h), for one device. */
#ifndef WEFT_COMPILE_CHOOSE_H
#define WEFT_COMPILE_CHOOSE_H

#include "schedule/estimate.h"

typedef struct weft_staging_tried {
    const weft_pipeline *pipeline; /* NULL if it was never the best. */
    weft_decisions decisions;
    int effort; /* The expressions that its passes made. */
    weft_estimate estimate;
    double cost; /* Its cycles, raised if it takes more workspace than a kernel of its size should. */
} weft_staging_tried;

typedef WEFT_LIST(weft_staging_tried) weft_stagings;

/* All the stagings that it has weighed. The chosen one comes first, and the others by their costs. With `fuses`, it
 * counts on chains to run in one launch. */
weft_stagings weft_choose_staging(weft_arena *arena, const weft_request *request, bool fuses);
double weft_workspace_allowance(const weft_pipeline *p); /* In bytes. */

#endif
