/* Runs a plan on a device. Threads may share a loaded plan, each with a workspace of its own. */
#ifndef WEFT_EXEC_EXEC_H
#define WEFT_EXEC_EXEC_H

#include "compile/plan.h"
#include "lang/tree.h"
#include "runtime/device.h"

typedef struct weft_exec weft_exec;

/* Compiles the plan's source, through the cache, and loads it. The device, tree and plan must outlive the result.
 * `ptx` is NULL, or is loaded instead, and has passed weft_ptx_check_entries. */
weft_status weft_exec_load(weft_device *device, const weft_tree *tree, const weft_plan *plan, const weft_source *ptx,
                           weft_exec **out, weft_diag *diag);
void weft_exec_unload(weft_exec *exec); /* Once its launches are done. Accepts NULL. */

/* What the compiler reported: registers, spills, whether it came from the cache. Its bytes are NULL. */
const weft_binary *weft_exec_resources(const weft_exec *exec);

/* One of the tree's parameters. */
typedef union weft_exec_value {
    void *address;        /* On the device: of an array's element [0, ..., 0], or of a scalar in memory. */
    weft_number number;   /* A scalar input by value, already rounded or wrapped to its own type. */
    weft_number parts[2]; /* A complex one. */
} weft_exec_value;

typedef struct weft_exec_call {
    const weft_exec_value *params;
    const int64_t *sizes; /* The dynamic sizes; NULL if there are none. */
    void *workspace;      /* Of the plan's workspace_bytes, aligned as weft_device_allocate aligns. */
    void *fault;          /* An int32_t on the device, 0 until a check fails. Unused if the plan has no faults. */
    void *stream;
    int64_t max_iterations; /* As in weft_call. */
} weft_exec_call;

/* Enqueues the plan's launches. The caller has checked shapes, layouts and sizes. It waits only for a region with a
 * flag: if the device has no graphs, or so that the thread's watch can end the loop. */
weft_status weft_exec_launch(weft_exec *exec, const weft_exec_call *call, weft_diag *diag);

/* WEFT_OK for a flag of 0, else WEFT_ERR_BOUNDS with the place and the array. */
weft_status weft_exec_explain_fault(const weft_plan *plan, int32_t flag, weft_diag *diag);

#endif
