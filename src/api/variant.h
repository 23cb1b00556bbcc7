/* The compiled forms of a kernel.
 *
 * A variant is a plan for certain layouts under one schedule; it is right for every value of the dynamic sizes that
 * its facts allow. A route says which variant serves certain layouts and classes of sizes, so that the choice is made
 * only once. */
#ifndef WEFT_API_VARIANT_H
#define WEFT_API_VARIANT_H

#include "api/fault.h"
#include "api/resident.h"
#include "api/site.h"

typedef struct weft_variant {
    weft_resident resident;
    _Atomic(struct weft_variant *) next;
    weft_arena arena;
    const weft_param_layout *layouts;
    const weft_size_facts *facts; /* NULL unless the kernel is adapted. */
    const char *schedule;         /* As it was asked for: NULL for the default. */
    weft_schedule_origin origin;
    const weft_plan *plan;
    weft_flag_list flags;
    /* It has what cannot be made again, or has given its texts to the caller. Eviction then only unloads it. */
    atomic_bool is_kept;
    weft_exec *evicted;
    /* The rest are made on demand, under the kernel's compile_lock. */
    weft_binary ptx, report;
    const weft_source *edited; /* PTX to load in place of the plan's source, or NULL. */
    _Atomic(weft_exec *) exec;
} weft_variant;

weft_request weft_site_request(const weft_site *site, const weft_kernel *kernel);

/* Chooses the schedule and makes the plan, unless a route has them. The caller releases the variant's resident. */
weft_status weft_variant_hold(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag);
/* Sets exec, unless it is set. The caller holds the variant. */
weft_status weft_variant_load(weft_kernel *kernel, weft_variant *variant, void *stream, weft_diag *diag);

/* As weft_variant_hold, but this and the next two give a variant that lasts as long as its kernel. */
weft_status weft_variant_for(weft_kernel *kernel, const weft_site *site, weft_variant **out, weft_diag *diag);
/* The same for an outline, which fills the site. Fails on any other target. */
weft_status weft_variant_for_cuda(weft_kernel *kernel, const weft_call *outline, weft_site *site, weft_variant **out,
                                  weft_diag *diag);
/* Routes the site to a tuned schedule from now on. */
weft_status weft_variant_adopt(weft_kernel *kernel, const weft_site *site, const char *schedule, weft_variant **out,
                               weft_diag *diag);

typedef struct weft_plan_outline {
    int stages, launches;
    bool uses_matrix_units;
} weft_plan_outline;

/* Of a plan for the site's very sizes, which is not kept. No other thread has the kernel yet. */
weft_status weft_variant_outline(weft_kernel *kernel, const weft_site *site, weft_plan_outline *out);
bool weft_variant_is_tuned(const weft_kernel *kernel, const weft_site *site); /* The cache has a schedule for it. */

void weft_variants_destroy(weft_kernel *kernel);

#endif
