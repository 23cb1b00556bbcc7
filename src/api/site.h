/* A call, checked against its kernel and put in the terms of the compiler and the runtime. */
#ifndef WEFT_API_SITE_H
#define WEFT_API_SITE_H

#include "api/handles.h"
#include "api/view.h"
#include "exec/exec.h"

typedef struct weft_site {
    weft_call call;
    bool lacks_sizes; /* Then only the layouts are set. */
    int64_t sizes[WEFT_MAX_DYNAMIC_SIZES];
    /* For each parameter. The layouts have no stray bytes, so that memcmp compares them. */
    int64_t dims[WEFT_MAX_PARAMS][WEFT_MAX_RANK];
    weft_view views[WEFT_MAX_PARAMS]; /* Empty for a scalar by value. */
    weft_param_layout layouts[WEFT_MAX_PARAMS];
    weft_exec_value values[WEFT_MAX_PARAMS];
} weft_site;

/* An outline may lack arguments and data. A full call may not, and is checked for overlap too. Neither allocates. */
weft_status weft_site_from_outline(weft_site *site, const weft_kernel *kernel, const weft_call *outline,
                                   weft_diag *diag);
weft_status weft_site_from_call(weft_site *site, const weft_kernel *kernel, const weft_call *call, weft_diag *diag);
/* An outline with no arguments may also lack the dynamic sizes, since a plan serves them all. */
weft_status weft_site_for_plan(weft_site *site, const weft_kernel *kernel, const weft_call *outline, weft_diag *diag);

weft_status weft_check_kind(const weft_param *param, const weft_argument *argument, weft_diag *diag);

bool weft_site_passes_value(const weft_site *site, int param); /* The call has an argument there, and by value. */

#endif
