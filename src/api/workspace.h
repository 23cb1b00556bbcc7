/* The workspaces that a kernel keeps for calls that bring none.
 *
 * Each belongs to one stream, which orders the launches that use it, and is lent to one call at a time, so that two
 * threads cannot interleave theirs. */
#ifndef WEFT_API_WORKSPACE_H
#define WEFT_API_WORKSPACE_H

#include "api/resident.h"

typedef struct weft_workspace {
    weft_resident resident;
    _Atomic(struct weft_workspace *) next;
    void *address, *stream;
    pthread_t thread;
    atomic_bool is_lent;
} weft_workspace;

weft_status weft_workspace_borrow(weft_kernel *kernel, int64_t bytes, void *stream, weft_workspace **out,
                                  weft_diag *diag);
void weft_workspace_return(weft_workspace *workspace); /* Once the call is enqueued. Accepts NULL. */
void weft_workspaces_destroy(weft_kernel *kernel);

#endif
