/* Where a kernel stands on its device's roofline, in numbers and as a picture. */
#ifndef WEFT_CLI_ROOFLINE_H
#define WEFT_CLI_ROOFLINE_H

#include "cli/job.h"

typedef struct bounds {
    weft_type type; /* That the arithmetic is taken to be in. */
    weft_roofline roof;
    double memory_us, compute_us; /* The least that the kernel's bytes, and its flops, can take. */
} bounds;

/* Whether the job's device is here, and is not the interpreter. */
bool has_roofline(const job *work);
/* Measures the roofline, unless the cache has it. */
weft_status find_bounds(const job *work, unsigned math, const weft_description *plan, bounds *out, weft_diag *diag);
double bound_us(const bounds *least);
const char *bound_name(const bounds *least); /* "memory" or "compute". */

/* Writes an SVG file. The plan must move some bytes. */
weft_status save_roofline_plot(const char *path, const job *work, const weft_description *plan, const bounds *least,
                               double time_us, weft_diag *diag);

#endif
