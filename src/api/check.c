#include "api/check.h"

#include "api/mirror.h"
#include "api/support.h"
#include "eval/eval.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORK = 3 * WEFT_WORK_PER_SECOND,
    MOST_SECONDS = 10, /* For operations that are far slower than most. */
    MEMORY_PER_WORKSPACE = 4,
    MOST_FILLS_ON_GPU = 1 << 18 /* They take about a second. */
};

typedef struct check {
    const weft_checked_call *call;
    weft_device *device;
    weft_mirror inputs, outputs, baseline;
} check;

/* The second schedule's run. It reads the call's own inputs, and writes dense arrays of its own. */
typedef struct second_run {
    weft_site site;
    weft_request request;
    const char *first;
    int64_t most_workspace_bytes;
    const weft_plan *plan;
    weft_exec *exec;
    weft_exec_call call;
} second_run;

/* For the samples, and as much again for the suspects. */
static weft_effort effort_from_now(const check *c)
{
    return (weft_effort){WORK, weft_clock_seconds() + MOST_SECONDS, c->call->watch, c->call->site->call.max_iterations};
}

/* Fills the runs of `bytes` that lie under `at` along the given axes. */
static weft_status fill_runs(const check *c, const weft_view *view, unsigned axes, char *at, size_t bytes, uint8_t byte,
                             weft_diag *diag)
{
    if (!axes)
        return weft_device_fill(c->device, at, byte, bytes, c->call->site->call.stream, diag);
    int axis = __builtin_ctz(axes);
    weft_status status = axes & (axes - 1) ? weft_check_watch(c->call->watch, diag) : WEFT_OK;
    for (int64_t k = 0; !status && k < view->dims[axis]; k++)
        status = fill_runs(c, view, axes & (axes - 1), at + k * view->strides[axis] * view->element_bytes, bytes, byte,
                           diag);
    return status;
}

/* So that an element that is not written cannot pass for right. What lies between a view's elements is not touched. */
static weft_status poison(const check *c, const weft_view *view, uint8_t byte, weft_diag *diag)
{
    unsigned axes = (1U << view->rank) - 1;
    int64_t run = 1, runs = 1;
    char *start = view->data;
    for (int turn = 0; turn < view->rank * view->rank; turn++) {
        int axis = turn % view->rank;
        if (!(axes >> axis & 1) || llabs(view->strides[axis]) != run)
            continue;
        start += view->strides[axis] < 0 ? -run * (view->dims[axis] - 1) * view->element_bytes : 0;
        run *= view->dims[axis];
        axes &= ~(1U << axis);
    }
    for (int axis = 0; axis < view->rank; axis++)
        runs *= axes >> axis & 1 ? view->dims[axis] : 1;
    if (runs > MOST_FILLS_ON_GPU && weft_device_describe(c->device)->machine.dialect != WEFT_DIALECT_C)
        return WEFT_OK;
    return fill_runs(c, view, axes, start, (size_t)(run * view->element_bytes), byte, diag);
}

static weft_status poison_outputs(const check *c, weft_diag *diag)
{
    const weft_kernel *kernel = c->call->kernel;
    weft_status status = WEFT_OK;
    for (int p = 0; p < kernel->tree->param_count && !status; p++)
        if (!kernel->params[p].is_input && c->call->site->views[p].high_bytes)
            status = poison(c, &c->call->site->views[p], weft_poison_byte(kernel->params[p].type, false), diag);
    return status;
}

static weft_status make_outputs(const check *c, weft_site *site, weft_diag *diag)
{
    const weft_kernel *kernel = c->call->kernel;
    weft_status status = WEFT_OK;
    for (int p = 0; p < kernel->tree->param_count; p++) {
        const weft_param *param = &kernel->params[p];
        weft_view *view = &site->views[p];
        if (!param->is_output)
            continue;
        weft_view_measure(view, NULL);
        size_t bytes = (size_t)view->high_bytes;
        site->layouts[p].strided = site->layouts[p].misaligned = false;
        site->values[p].address = NULL;
        if (status || (status = weft_device_allocate(c->device, bytes, &site->values[p].address, diag)))
            continue;
        view->data = site->values[p].address;
        status = param->is_input
                     ? weft_device_upload(c->device, view->data, c->inputs.arrays[p], bytes, site->call.stream, diag)
                     : weft_device_fill(c->device, view->data, weft_poison_byte(param->type, true), bytes,
                                        site->call.stream, diag);
    }
    return status;
}

static void plan_second(weft_arena *arena, void *data)
{
    second_run *second = data;
    second->plan = weft_compile_second(arena, &second->request, second->first, second->most_workspace_bytes);
}

/* The call's schedule may not fit dense outputs, and the simplest one's workspace may not fit the free memory. */
static weft_status choose_second(const check *c, weft_arena *arena, second_run *second, weft_diag *diag)
{
    weft_status status = weft_try(arena, diag, plan_second, second);
    if (status == WEFT_ERR_SCHEDULE && second->first) {
        second->first = NULL;
        return choose_second(c, arena, second, diag);
    }
    if (!status)
        status = weft_device_allocate(c->device,
                                      (size_t)weft_expr_evaluate(second->plan->workspace_bytes, second->site.sizes),
                                      &second->call.workspace, diag);
    if (status == WEFT_ERR_MEMORY && second->most_workspace_bytes) {
        second->most_workspace_bytes = 0;
        return choose_second(c, arena, second, diag);
    }
    if (!status && second->first && strcmp(second->first, second->plan->schedule) == 0)
        return weft_fail(diag, WEFT_ERR_SCHEDULE, "the kernel has only one schedule");
    return status;
}

static weft_status launch_second(const check *c, second_run *second, weft_diag *diag)
{
    weft_exec_call *call = &second->call;
    int32_t fault = 0;
    weft_status status = weft_exec_load(c->device, second->request.tree, second->plan, NULL, &second->exec, diag);
    if (status || (status = weft_check_watch(c->call->watch, diag)) ||
        (status = weft_device_allocate(c->device, sizeof fault, &call->fault, diag)) ||
        (status = weft_device_upload(c->device, call->fault, &fault, sizeof fault, call->stream, diag)) ||
        (status = weft_exec_launch(second->exec, call, diag)) ||
        (status = weft_device_download(c->device, &fault, call->fault, sizeof fault, call->stream, diag)))
        return status;
    return weft_exec_explain_fault(second->plan, fault, diag);
}

static weft_status make_baseline(check *c, weft_diag *diag)
{
    const weft_kernel *kernel = c->call->kernel;
    const weft_variant *variant = c->call->variant;
    const weft_device_info *device = weft_device_describe(c->device);
    weft_arena arena = {0};
    second_run second = {.site = *c->call->site,
                         .first = variant && !variant->edited ? variant->plan->schedule : NULL,
                         .most_workspace_bytes = device->memory_bytes / MEMORY_PER_WORKSPACE};
    weft_site *site = &second.site;
    second.request = weft_site_request(site, kernel);
    second.request.machine = device->machine;
    second.call = (weft_exec_call){.params = site->values,
                                   .sizes = site->sizes,
                                   .stream = site->call.stream,
                                   .max_iterations = site->call.max_iterations};
    weft_status status = make_outputs(c, site, diag);
    if (!status && !(status = choose_second(c, &arena, &second, diag)) && !(status = launch_second(c, &second, diag)))
        status = weft_mirror_fetch(&c->baseline, kernel, site, WEFT_MIRROR_OUTPUTS | WEFT_MIRROR_COPIES_OUTPUTS, diag);
    weft_device_synchronize(c->device, site->call.stream, NULL);
    weft_exec_unload(second.exec);
    weft_device_free(c->device, second.call.workspace);
    weft_device_free(c->device, second.call.fault);
    for (int p = 0; p < kernel->tree->param_count; p++)
        if (kernel->params[p].is_output)
            weft_device_free(c->device, site->values[p].address);
    weft_arena_free(&arena);
    return status;
}

static weft_status compare(check *c, weft_reference *reference, weft_verdict *out, weft_diag *diag)
{
    weft_diag trouble, finding;
    weft_comparison found;
    bool needs_baseline = !weft_reference_is_complete(reference);
    bool has_baseline = needs_baseline && make_baseline(c, &trouble) == WEFT_OK;
    weft_effort effort = effort_from_now(c);
    weft_status status = weft_reference_compare(reference, (const void *const *)c->outputs.arrays,
                                                has_baseline ? (const void *const *)c->baseline.arrays : NULL, &effort,
                                                &found, &finding);
    if (status == WEFT_ERR_UNVERIFIED && needs_baseline && !has_baseline)
        weft_fail(&finding, status, "%s; no second schedule could run: %s", finding.message, trouble.message);
    if (status && diag)
        *diag = finding;
    *out = (weft_verdict){sizeof *out, found.elements, found.compared, found.undecided,
                          found.wrong, found.worst,    found.agreed};
    return status;
}

weft_status weft_check_call(const weft_checked_call *call, weft_verdict *out, weft_diag *diag)
{
    const weft_kernel *kernel = call->kernel;
    check c = {call, kernel->context->device, {.watch = call->watch}, {.watch = call->watch}, {.watch = call->watch}};
    weft_reference *reference = NULL;
    weft_status status =
        weft_mirror_fetch(&c.inputs, kernel, call->site, WEFT_MIRROR_INPUTS | WEFT_MIRROR_COPIES_OUTPUTS, diag);
    weft_effort effort = effort_from_now(&c);
    if (!status)
        status = weft_reference_create(kernel->tree, call->site->sizes, (const void *const *)c.inputs.arrays,
                                       kernel->settings.math, 0, &effort, &reference, diag);
    if (!status && !(status = poison_outputs(&c, diag)) && !(status = call->run(call->data, diag)) &&
        !(status = weft_mirror_fetch(&c.outputs, kernel, call->site, WEFT_MIRROR_OUTPUTS, diag)))
        status = compare(&c, reference, out, diag);
    weft_reference_destroy(reference);
    weft_mirror_free(&c.inputs);
    weft_mirror_free(&c.outputs);
    weft_mirror_free(&c.baseline);
    return status;
}
