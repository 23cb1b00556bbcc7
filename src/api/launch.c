/* Running a call: once, against the interpreter, or against the clock. */
#include "api/check.h"
#include "api/mirror.h"
#include "api/support.h"
#include "api/variant.h"
#include "api/workspace.h"
#include "eval/eval.h"
#include "runtime/nvtx.h"
#include "verilog/verilog.h"

#include <inttypes.h>

/* A call with all that it needs to be enqueued. For the interpreter, variant is NULL. */
typedef struct ready_call {
    weft_kernel *kernel;
    weft_site site;
    weft_variant *variant;
    weft_exec_call call;
    weft_workspace *borrowed;
    weft_flag *flag; /* NULL if the plan checks no subscript. */
    weft_watch watch;
} ready_call;

static weft_status check_workspace(const weft_kernel *kernel, const weft_site *site, int64_t bytes, weft_diag *diag)
{
    if (site->call.workspace_bytes < (size_t)bytes)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the workspace has %zu bytes, but this call needs %" PRId64,
                         site->call.workspace_bytes, bytes);
    const weft_context *context = kernel->context;
    bool is_cuda_or_hip = context->machine.dialect == WEFT_DIALECT_CUDA || context->machine.dialect == WEFT_DIALECT_HIP;
    unsigned align_bytes = is_cuda_or_hip ? WEFT_GPU_BASE_ALIGN_BYTES : WEFT_HOST_BASE_ALIGN_BYTES;
    if ((uintptr_t)site->call.workspace % align_bytes)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the workspace's address is not a multiple of %u", align_bytes);
    weft_view space = {.data = site->call.workspace, .element_bytes = 1, .rank = 1, .dims = &bytes};
    if (!weft_view_measure(&space, NULL))
        return weft_fail(diag, WEFT_ERR_MEMORY, "the workspace's size overflows");
    for (int p = 0; p < kernel->tree->param_count; p++)
        if (weft_views_overlap(&space, &site->views[p]))
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "the workspace overlaps %s", kernel->params[p].name);
    return WEFT_OK;
}

static weft_status find_workspace(ready_call *ready, int64_t bytes, weft_diag *diag)
{
    if (bytes == 0)
        return WEFT_OK;
    if (ready->call.workspace)
        return check_workspace(ready->kernel, &ready->site, bytes, diag);
    weft_status status = weft_workspace_borrow(ready->kernel, bytes, ready->call.stream, &ready->borrowed, diag);
    if (!status)
        ready->call.workspace = ready->borrowed->address;
    return status;
}

/* Holds the kernel, its variant and its workspace until end_call, which must follow even a failure. */
static weft_status begin_call(ready_call *ready, weft_kernel *kernel, const weft_call *call, weft_diag *diag)
{
    weft_site *site = &ready->site;
    atomic_fetch_add(&kernel->references, 1);
    ready->kernel = kernel;
    ready->variant = NULL;
    ready->borrowed = NULL;
    ready->flag = NULL;
    weft_status status = weft_site_from_call(site, kernel, call, diag);
    ready->watch = (weft_watch){0};
    if (!status && site->call.stop && kernel->tree->has_loops)
        ready->watch = (weft_watch){site->call.stop, site->call.stop_data, weft_clock_seconds(), false};
    if (status || kernel->context->interprets || (status = weft_variant_hold(kernel, site, &ready->variant, diag)) ||
        (status = weft_variant_load(kernel, ready->variant, site->call.stream, diag)))
        return status;

    const weft_plan *plan = ready->variant->plan;
    if (plan->fault_count && (status = weft_flag_for_thread(&ready->variant->flags, kernel, plan, &ready->flag, diag)))
        return status;
    void *fault = ready->flag ? weft_flag_address(ready->flag) : NULL;
    ready->call = (weft_exec_call){site->values, site->sizes,       site->call.workspace,
                                   fault,        site->call.stream, site->call.max_iterations};
    return find_workspace(ready, weft_expr_evaluate(plan->workspace_bytes, site->sizes), diag);
}

static void end_call(ready_call *ready)
{
    weft_workspace_return(ready->borrowed);
    if (ready->variant)
        weft_resident_release(&ready->variant->resident);
    weft_kernel_destroy(ready->kernel);
}

static weft_status interpret(const weft_kernel *kernel, const weft_site *site, weft_diag *diag)
{
    weft_mirror mirror = {0};
    weft_status status = weft_mirror_fetch(&mirror, kernel, site, WEFT_MIRROR_INPUTS | WEFT_MIRROR_OUTPUTS, diag);
    if (!status)
        status = kernel->hardware
                     ? weft_simulate(kernel->hardware, mirror.arrays, diag)
                     : weft_interpret(kernel->tree, site->sizes, mirror.arrays, site->call.max_iterations, diag);
    for (int p = 0; p < kernel->tree->param_count && !status; p++)
        if (kernel->params[p].is_output && mirror.is_copy[p])
            weft_view_copy(&site->views[p], mirror.arrays[p], true, NULL, NULL);
    weft_mirror_free(&mirror);
    return status;
}

static weft_status enqueue(void *data, void *stream, weft_diag *diag)
{
    ready_call *ready = data;
    ready->call.stream = stream;
    weft_watch *outer = ready->watch.asks_to_stop ? weft_set_thread_watch(&ready->watch) : NULL;
    weft_nvtx_push(ready->kernel->settings.label);
    weft_status status = ready->variant ? weft_exec_launch(ready->variant->exec, &ready->call, diag)
                                        : interpret(ready->kernel, &ready->site, diag);
    weft_nvtx_pop();
    if (ready->watch.asks_to_stop)
        weft_set_thread_watch(outer);
    return status;
}

/* Waits for what was enqueued, and reports its fault. */
static weft_status finish(const ready_call *ready, weft_diag *diag)
{
    weft_context *context = ready->kernel->context;
    weft_status status = weft_device_synchronize(context->device, ready->call.stream, diag);
    return status || !ready->flag ? status : weft_flag_report(context, ready->flag, diag);
}

weft_status weft_kernel_prepare(weft_kernel *kernel, const weft_call *call, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    ready_call ready;
    weft_status status = begin_call(&ready, kernel, call, diag);
    end_call(&ready);
    return status;
}

static weft_status launch(ready_call *ready, weft_diag *diag)
{
    const weft_call *call = &ready->site.call;
    weft_context *context = ready->kernel->context;
    weft_status status = WEFT_OK;
    if (call->flags & ~(uint64_t)(WEFT_CALL_WAIT | WEFT_CALL_POLL))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a call cannot have the flags %#" PRIx64, call->flags);
    if (weft_device_is_capturing(context->device, call->stream)) {
        weft_resident_capture(&ready->variant->resident);
        if (ready->borrowed)
            weft_resident_capture(&ready->borrowed->resident);
    } else if ((call->flags & WEFT_CALL_POLL) && weft_faults_are_seen(context)) {
        status = weft_context_synchronize(context, 0, diag); /* The launch at fault may still be setting its flag. */
    }
    if (!status)
        status = enqueue(ready, call->stream, diag);
    return status || !(call->flags & WEFT_CALL_WAIT) ? status : finish(ready, diag);
}

weft_status weft_kernel_launch(weft_kernel *kernel, const weft_call *call, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    ready_call ready;
    weft_status status = begin_call(&ready, kernel, call, diag);
    if (!status)
        status = launch(&ready, diag);
    end_call(&ready);
    return status;
}

weft_status weft_kernel_run(weft_kernel *kernel, const weft_argument *arguments, int argument_count, void *stream,
                            weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    weft_call call = {
        .struct_bytes = sizeof call, .arguments = arguments, .argument_count = argument_count, .stream = stream};
    return weft_kernel_launch(kernel, &call, diag);
}

weft_status weft_kernel_synchronize(weft_kernel *kernel, void *stream, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    weft_status status = weft_context_require_device(kernel->context, diag);
    if (status || (status = weft_device_synchronize(kernel->context->device, stream, diag)))
        return status;
    return weft_faults_report_kernel(kernel, diag);
}

static weft_status run_and_finish(void *data, weft_diag *diag)
{
    ready_call *ready = data;
    weft_status status = enqueue(ready, ready->site.call.stream, diag);
    return status ? status : finish(ready, diag);
}

weft_status weft_kernel_verify_until(weft_kernel *kernel, const weft_call *call, weft_stop_callback *stop, void *data,
                                     weft_verdict *out, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    ready_call ready;
    weft_verdict verdict = {0};
    weft_watch watch = {.asks_to_stop = stop, .data = data}, *outer = weft_set_thread_watch(stop ? &watch : NULL);
    weft_status status = begin_call(&ready, kernel, call, diag);
    if (!status)
        status = weft_check_call(
            &(weft_checked_call){kernel, &ready.site, ready.variant, run_and_finish, &ready, &watch}, &verdict, diag);
    if (status && watch.has_stopped) /* A compiler that was ended has only failed. */
        status = weft_check_watch(&watch, diag);
    end_call(&ready);
    weft_set_thread_watch(outer);
    weft_status exported = weft_export_struct(out, &verdict, sizeof verdict, status ? NULL : diag);
    return status ? status : exported;
}

weft_status weft_kernel_verify(weft_kernel *kernel, const weft_call *call, weft_verdict *out, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    return weft_kernel_verify_until(kernel, call, NULL, NULL, out, diag);
}

weft_status weft_kernel_time(weft_kernel *kernel, const weft_call *call, double seconds, unsigned flags,
                             weft_measurement *out, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    if (kernel->hardware)
        return weft_fail(diag, WEFT_ERR_ARGUMENT,
                         "a simulation's time says nothing of the hardware's; `explain` gives its clocks");
    ready_call ready;
    weft_device *device = kernel->context->device;
    weft_timing_options options = {.seconds = seconds, .flush_cache = !(flags & WEFT_WARM_CACHE)};
    weft_timing timing = {0};
    weft_status status = begin_call(&ready, kernel, call, diag);
    if (!status)
        status = weft_device_synchronize(device, ready.site.call.stream, diag);
    if (!status)
        status = weft_device_time(device, enqueue, &ready, &options, &timing, diag);
    if (!status)
        status = finish(&ready, diag);
    end_call(&ready);
    weft_measurement measured = {sizeof measured, timing.median_us, timing.min_us, timing.max_us, timing.samples};
    return status ? status : weft_export_struct(out, &measured, sizeof measured, diag);
}
