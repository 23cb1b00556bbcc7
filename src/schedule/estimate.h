/* What a kernel's stages would cost under good schedules. It is rough, and only ranks ways of staging one kernel. */
#ifndef WEFT_SCHEDULE_ESTIMATE_H
#define WEFT_SCHEDULE_ESTIMATE_H

#include "schedule/schedule.h"

typedef struct weft_estimate {
    double cycles;
    double workspace_bytes; /* The most that is alive at once. */
} weft_estimate;

/* With `fuses`, chains run in one launch wherever the machine has the instruction for that. */
weft_estimate weft_estimate_stages(const weft_pipeline *p, bool fuses);
double weft_cache_bytes(const weft_machine *machine); /* Of temporaries that pass between launches without memory. */

#endif
