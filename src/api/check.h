/* The check of one call: against the interpreter's samples, and in every element against a second schedule. */
#ifndef WEFT_API_CHECK_H
#define WEFT_API_CHECK_H

#include "api/variant.h"
#include "runtime/watch.h"

typedef struct weft_checked_call {
    const weft_kernel *kernel;
    const weft_site *site;
    const weft_variant *variant;                     /* NULL for the interpreter. */
    weft_status (*run)(void *data, weft_diag *diag); /* Launches the call, waits, and reports its fault. */
    void *data;
    weft_watch *watch;
} weft_checked_call;

weft_status weft_check_call(const weft_checked_call *call, weft_verdict *out, weft_diag *diag);

#endif
