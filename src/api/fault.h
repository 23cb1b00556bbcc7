/* The flags in which kernels record a subscript outside its array, and who is told of it.
 *
 * Each thread has a flag of its own for each variant that it launches. A context's flags lie together in host memory,
 * which CUDA and HIP map into the device, so that a launch can look at them all without waiting. A flag that is set
 * outlives its variant and its kernel, until it has been reported. */
#ifndef WEFT_API_FAULT_H
#define WEFT_API_FAULT_H

#include "api/handles.h"

typedef struct weft_flag weft_flag;
typedef _Atomic(weft_flag *) weft_flag_list; /* A variant's. Starts as NULL. */

/* Finds the calling thread's flag in the list, or adds one. */
weft_status weft_flag_for_thread(weft_flag_list *list, const weft_kernel *kernel, const weft_plan *plan,
                                 weft_flag **out, weft_diag *diag);
void *weft_flag_address(const weft_flag *flag); /* On the device. */

/* These three fail with WEFT_ERR_BOUNDS if a flag is set, and clear it. The caller has waited for the launches.
 * weft.h says whose faults a thread gets. */
weft_status weft_flag_report(weft_context *context, weft_flag *flag, weft_diag *diag);
weft_status weft_faults_report_kernel(const weft_kernel *kernel, weft_diag *diag);
weft_status weft_faults_report_context(weft_context *context, bool of_all_threads, weft_diag *diag);
/* Whether the last of them would fail for this thread, going by the launches that have run. It does not wait. */
bool weft_faults_are_seen(weft_context *context);

void weft_flags_release(weft_context *context, weft_flag_list *list); /* Once their launches are done. */
void weft_faults_forget_kernel(const weft_kernel *kernel);            /* Once its flags are released. */
void weft_faults_destroy(weft_context *context);

#endif
