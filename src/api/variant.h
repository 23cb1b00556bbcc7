/* The compiled forms of a kernel.
 *
 * A variant is a plan for certain layouts under one schedule; it is right for every value of the dynamic sizes. A
 * route says which variant serves certain layouts and ranges of sizes, so that the choice is made only once. */
#ifndef WEFT_API_VARIANT_H
#define WEFT_API_VARIANT_H

#include "api/site.h"

typedef struct weft_variant {
    struct weft_variant *next;
    weft_arena arena;
    const weft_param_layout *layouts;
    const char *schedule; /* As it was asked for: NULL for the default. */
    weft_schedule_origin origin;
    const weft_plan *plan;
    /* The rest are made on demand, under the kernel's compile_lock. */
    weft_binary ptx, report;
    const weft_source *edited; /* PTX to load in place of the plan's source, or NULL. */
    void *fault;
    _Atomic(weft_exec *) exec; /* Set after fault. */
} weft_variant;

weft_request weft_site_request(const weft_site *site, const weft_kernel *kernel);

/* Chooses the schedule and makes the plan, unless a route has them. */
weft_status weft_variant_for(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag);
/* The same for an outline, which fills the site. Fails on any other target. */
weft_status weft_variant_for_cuda(weft_kernel *kernel, const weft_call *outline, weft_site *site, weft_variant **out,
                                  weft_diag *diag);
/* Routes the site to a tuned schedule from now on. */
weft_status weft_variant_adopt(weft_kernel *kernel, const weft_site *site, const char *schedule, weft_variant **out,
                               weft_diag *diag);
/* Sets exec and fault, unless they are set. */
weft_status weft_variant_load(weft_kernel *kernel, weft_variant *variant, void *stream, weft_diag *diag);

void weft_variants_destroy(weft_kernel *kernel);

#endif
