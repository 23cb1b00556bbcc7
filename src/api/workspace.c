#include "api/workspace.h"

#include "api/support.h"

#include <stdlib.h>

enum { PER_THREAD_STREAM = 2 }; /* CU_STREAM_PER_THREAD and hipStreamPerThread: one handle, a stream in each thread. */

static bool is_on_stream(const weft_workspace *workspace, const void *stream)
{
    return workspace->stream == stream &&
           ((uintptr_t)stream != PER_THREAD_STREAM || pthread_equal(workspace->thread, pthread_self()));
}

static weft_status add_workspace(weft_kernel *kernel, int64_t bytes, void *stream, weft_diag *diag)
{
    void *address;
    weft_status status = weft_memory_allocate(kernel->context, (size_t)bytes, &address, diag);
    if (status)
        return diag ? weft_fail(diag, status, "the workspace of %s: %s", kernel->tree->name, diag->message) : status;
    weft_workspace *workspace = malloc(sizeof *workspace);
    if (!workspace) {
        weft_memory_free(kernel->context, address);
        return weft_out_of_memory(diag);
    }
    *workspace = (weft_workspace){kernel->workspaces, address, stream, bytes, pthread_self(), false};
    kernel->workspaces = workspace;
    return WEFT_OK;
}

static weft_status find_or_add(weft_kernel *kernel, int64_t bytes, void *stream, weft_workspace **out, weft_diag *diag)
{
    int64_t outgrown_bytes = 0;
    for (*out = kernel->workspaces; *out; *out = (*out)->next) {
        if (!is_on_stream(*out, stream) || atomic_load(&(*out)->is_lent))
            continue;
        if ((*out)->bytes >= bytes)
            return WEFT_OK;
        outgrown_bytes = WEFT_MAX(outgrown_bytes, (*out)->bytes);
    }
    /* Doubling bounds what the outgrown ones waste. */
    weft_status status = add_workspace(kernel, WEFT_MAX(bytes, 2 * outgrown_bytes), stream, diag);
    *out = status ? NULL : kernel->workspaces;
    return status;
}

weft_status weft_workspace_borrow(weft_kernel *kernel, int64_t bytes, void *stream, weft_workspace **out,
                                  weft_diag *diag)
{
    weft_lock_acquire(&kernel->workspace_lock);
    weft_status status = find_or_add(kernel, bytes, stream, out, diag);
    if (*out)
        atomic_store(&(*out)->is_lent, true);
    weft_lock_release(&kernel->workspace_lock);
    return status;
}

void weft_workspace_return(weft_workspace *workspace)
{
    if (workspace)
        atomic_store(&workspace->is_lent, false);
}

void weft_workspaces_destroy(weft_kernel *kernel)
{
    for (weft_workspace *workspace = kernel->workspaces, *next; workspace; workspace = next) {
        next = workspace->next;
        weft_memory_free(kernel->context, workspace->address);
        free(workspace);
    }
}
