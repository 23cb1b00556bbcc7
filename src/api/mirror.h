/* A call's arguments as the interpreter takes them: dense, in host memory. */
#ifndef WEFT_API_MIRROR_H
#define WEFT_API_MIRROR_H

#include "api/site.h"

typedef struct weft_mirror {       /* Starts as {0}. */
    void *arrays[WEFT_MAX_PARAMS]; /* NULL for what was not fetched, is empty, or has no data in an outline. */
    bool is_copy[WEFT_MAX_PARAMS]; /* Else it is the caller's own memory. */
    weft_watch *watch;             /* May be set, to end a fetch. */
} weft_mirror;

enum {
    WEFT_MIRROR_INPUTS = 1,
    WEFT_MIRROR_OUTPUTS = 2,
    WEFT_MIRROR_COPIES_OUTPUTS = 4 /* Whatever the kernel may write is copied, even on the host. */
};

/* Of one parameter: whether the call has elements for it, and their copy into memory of the caller's. */
bool weft_site_has_values(const weft_site *site, int param);
weft_status weft_read_values(const weft_kernel *kernel, const weft_site *site, int param, void *dense,
                             weft_watch *watch, weft_diag *diag);

/* Waits for the call's stream if it must copy from a device. The caller frees the mirror even after a failure. */
weft_status weft_mirror_fetch(weft_mirror *mirror, const weft_kernel *kernel, const weft_site *site, unsigned which,
                              weft_diag *diag);
void weft_mirror_free(weft_mirror *mirror); /* Leaves it empty and usable. */

#endif
