#include "exec/step.h"

#include <stdlib.h>

typedef struct ready_launch {
    weft_loaded_step loaded;
    weft_step step; /* Only if no size is dynamic. */
} ready_launch;

struct weft_exec {
    weft_device *device;
    const weft_tree *tree;
    const weft_plan *plan;
    weft_module *module;
    weft_binary resources;
    ready_launch launches[];
};

static weft_status prepare_launch(weft_exec *exec, int position, weft_diag *diag)
{
    const weft_plan_launch *launch = &exec->plan->launches[position];
    ready_launch *ready = &exec->launches[position];
    ready->loaded.device = exec->device;
    weft_status status =
        weft_module_entry(exec->module, launch->entry, launch->shared_bytes, &ready->loaded.entry, diag);
    if (status == WEFT_OK && !exec->tree->size_count)
        status = weft_step_resolve(exec->tree, launch, NULL, &ready->step, diag);
    return status;
}

static weft_status load_module(weft_exec *exec, weft_diag *diag)
{
    weft_status status =
        weft_device_compile(exec->device, exec->plan->source, WEFT_BINARY_NATIVE, &exec->resources, diag);
    if (status == WEFT_OK)
        status = weft_module_load(exec->device, &exec->resources, &exec->module, diag);
    weft_binary_free(&exec->resources);
    return status;
}

static weft_status load_ptx(weft_exec *exec, const weft_source *ptx, weft_diag *diag)
{
    weft_binary binary = {.bytes = (char *)ptx->text, .size_bytes = ptx->length + 1};
    return weft_module_load(exec->device, &binary, &exec->module, diag);
}

weft_status weft_exec_load(weft_device *device, const weft_tree *tree, const weft_plan *plan, const weft_source *ptx,
                           weft_exec **out, weft_diag *diag)
{
    *out = NULL;
    weft_exec *exec = calloc(1, sizeof *exec + (size_t)plan->launch_count * sizeof *exec->launches);
    if (!exec)
        return weft_fail_no_memory(diag);
    exec->device = device;
    exec->tree = tree;
    exec->plan = plan;
    weft_status status = ptx ? load_ptx(exec, ptx, diag) : plan->launch_count ? load_module(exec, diag) : WEFT_OK;
    for (int k = 0; status == WEFT_OK && k < plan->launch_count; k++) {
        exec->launches[k].loaded.is_edited = ptx != NULL;
        status = prepare_launch(exec, k, diag);
    }
    if (status == WEFT_ERR_DEVICE && ptx)
        status = weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: %s", ptx->name, diag ? diag->message : "");
    if (status == WEFT_OK)
        *out = exec;
    else
        weft_exec_unload(exec);
    return status;
}

void weft_exec_unload(weft_exec *exec)
{
    if (exec)
        weft_module_unload(exec->module);
    free(exec);
}

const weft_binary *weft_exec_resources(const weft_exec *exec)
{
    return &exec->resources;
}

weft_status weft_exec_launch(weft_exec *exec, const weft_exec_call *call, weft_diag *diag)
{
    weft_step resolved;
    int64_t slab = 0;
    for (int k = 0; k < exec->plan->launch_count;) {
        ready_launch *ready = &exec->launches[k];
        const weft_step *step = exec->tree->size_count ? &resolved : &ready->step;
        weft_status status = WEFT_OK;
        if (exec->tree->size_count)
            status = weft_step_resolve(exec->tree, &exec->plan->launches[k], call->sizes, &resolved, diag);
        if (status || (status = weft_step_launch(&ready->loaded, step, call, slab, diag)))
            return status;
        k = weft_step_after(step, k, &slab);
    }
    return WEFT_OK;
}

weft_status weft_exec_explain_fault(const weft_plan *plan, int32_t flag, weft_diag *diag)
{
    if (flag == 0)
        return WEFT_OK;
    if (flag < 0 || flag > plan->fault_count)
        return weft_fail(diag, WEFT_ERR_BOUNDS, "a subscript was outside its array (the fault flag holds %d)", flag);
    const weft_plan_fault *fault = &plan->faults[flag - 1];
    return weft_fail_at(diag, WEFT_ERR_BOUNDS, fault->loc, "%s", fault->message);
}
