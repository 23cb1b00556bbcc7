#include "api/workspace.h"

#include "api/support.h"

#include <stdlib.h>

enum { PER_THREAD_STREAM = 2 }; /* CU_STREAM_PER_THREAD and hipStreamPerThread: one handle, a stream in each thread. */

static bool is_on_stream(const weft_workspace *workspace, const void *stream)
{
    return workspace->stream == stream &&
           ((uintptr_t)stream != PER_THREAD_STREAM || pthread_equal(workspace->thread, pthread_self()));
}

static void detach(weft_resident *resident)
{
    weft_workspace *workspace = (weft_workspace *)resident;
    _Atomic(weft_workspace *) *link = &resident->kernel->workspaces;
    while (*link != workspace)
        link = &(*link)->next;
    *link = workspace->next;
}

static void dispose(weft_resident *resident)
{
    weft_memory_free(resident->kernel->context, ((weft_workspace *)resident)->address);
    free(resident);
}

static weft_status add_workspace(weft_kernel *kernel, int64_t bytes, void *stream, weft_workspace **out,
                                 weft_diag *diag)
{
    static const weft_eviction eviction = {detach, dispose};
    weft_residents_make_room(kernel->context, bytes, stream);
    void *address;
    weft_status status = weft_memory_allocate(kernel->context, (size_t)bytes, &address, diag);
    if (status)
        return diag ? weft_fail(diag, status, "the workspace of %s: %s", kernel->tree->name, diag->message) : status;
    weft_workspace *workspace = *out = malloc(sizeof *workspace);
    if (!workspace) {
        weft_memory_free(kernel->context, address);
        return weft_out_of_memory(diag);
    }
    *workspace = (weft_workspace){.resident = {.kernel = kernel, .eviction = &eviction, .bytes = bytes},
                                  .address = address,
                                  .stream = stream,
                                  .thread = pthread_self(),
                                  .is_lent = true};
    weft_resident_hold(&workspace->resident);
    weft_lock_acquire(&kernel->list_lock);
    workspace->next = kernel->workspaces;
    kernel->workspaces = workspace;
    weft_lock_release(&kernel->list_lock);
    weft_residents_add(&workspace->resident);
    return WEFT_OK;
}

static weft_workspace *lend(weft_kernel *kernel, int64_t bytes, const void *stream, int64_t *outgrown_bytes)
{
    for (weft_workspace *workspace = kernel->workspaces; workspace; workspace = workspace->next) {
        if (!is_on_stream(workspace, stream) || workspace->is_lent)
            continue;
        if (workspace->resident.bytes >= bytes) {
            atomic_store_explicit(&workspace->is_lent, true, memory_order_relaxed);
            weft_resident_hold(&workspace->resident);
            return workspace;
        }
        *outgrown_bytes = WEFT_MAX(*outgrown_bytes, workspace->resident.bytes);
    }
    return NULL;
}

weft_status weft_workspace_borrow(weft_kernel *kernel, int64_t bytes, void *stream, weft_workspace **out,
                                  weft_diag *diag)
{
    int64_t outgrown_bytes = 0;
    weft_lock_acquire(&kernel->list_lock);
    *out = lend(kernel, bytes, stream, &outgrown_bytes);
    weft_lock_release(&kernel->list_lock);
    /* Doubling bounds what the outgrown ones waste. */
    return *out ? WEFT_OK : add_workspace(kernel, WEFT_MAX(bytes, 2 * outgrown_bytes), stream, out, diag);
}

void weft_workspace_return(weft_workspace *workspace)
{
    if (!workspace)
        return;
    atomic_store_explicit(&workspace->is_lent, false, memory_order_release);
    weft_resident_release(&workspace->resident);
}

void weft_workspaces_destroy(weft_kernel *kernel)
{
    for (weft_workspace *workspace = kernel->workspaces, *next; workspace; workspace = next) {
        next = workspace->next;
        dispose(&workspace->resident);
    }
}
