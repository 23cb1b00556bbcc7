#include "exec/step.h"

#include <stdlib.h>

struct weft_exec {
    weft_step_list list;
    const weft_tree *tree;
    const weft_plan *plan;
    weft_module *module;
    weft_binary resources;
    weft_step *steps; /* Only if no size is dynamic. */
    weft_loaded_step loaded[];
};

static weft_status resolve(const weft_step_list *list, int position, const int64_t *sizes, weft_step *out,
                           weft_diag *diag)
{
    const weft_exec *exec = (const weft_exec *)list;
    return weft_step_resolve(exec->tree, exec->plan, position, sizes, out, diag);
}

static weft_status prepare_launch(weft_exec *exec, int position, weft_diag *diag)
{
    const weft_plan_launch *launch = &exec->plan->launches[position];
    weft_loaded_step *loaded = &exec->loaded[position];
    loaded->device = exec->list.device;
    loaded->step = exec->steps ? &exec->steps[position] : NULL;
    weft_status status = weft_module_entry(exec->module, launch->entry, launch->shared_bytes, &loaded->entry, diag);
    return status || !exec->steps ? status : resolve(&exec->list, position, NULL, &exec->steps[position], diag);
}

static weft_status load_module(weft_exec *exec, weft_diag *diag)
{
    weft_status status =
        weft_device_compile(exec->list.device, exec->plan->source, WEFT_BINARY_NATIVE, &exec->resources, diag);
    if (status == WEFT_OK)
        status = weft_module_load(exec->list.device, &exec->resources, &exec->module, diag);
    weft_binary_free(&exec->resources);
    return status;
}

static weft_status load_ptx(weft_exec *exec, const weft_source *ptx, weft_diag *diag)
{
    weft_binary binary = {.bytes = (char *)ptx->text, .size_bytes = ptx->length + 1};
    return weft_module_load(exec->list.device, &binary, &exec->module, diag);
}

weft_status weft_exec_load(weft_device *device, const weft_tree *tree, const weft_plan *plan, const weft_source *ptx,
                           weft_exec **out, weft_diag *diag)
{
    *out = NULL;
    weft_exec *exec = calloc(1, sizeof *exec + (size_t)plan->launch_count * sizeof *exec->loaded);
    if (!exec)
        return weft_fail_no_memory(diag);
    exec->list = (weft_step_list){device, plan->launch_count, exec->loaded, resolve, plan->fault_count > 0, NULL};
    exec->steps = tree->size_count ? NULL : calloc((size_t)plan->launch_count, sizeof *exec->steps);
    exec->tree = tree;
    exec->plan = plan;
    weft_status status = ptx ? load_ptx(exec, ptx, diag) : plan->launch_count ? load_module(exec, diag) : WEFT_OK;
    for (int k = 0; status == WEFT_OK && k < plan->launch_count; k++) {
        exec->loaded[k].is_edited = ptx != NULL;
        status = prepare_launch(exec, k, diag);
    }
    for (int k = 0; status == WEFT_OK && k < plan->region_count && !exec->list.graphs; k++)
        status = plan->regions[k].count ? WEFT_OK : weft_prepare_graphs(&exec->list, diag);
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
    if (!exec)
        return;
    weft_release_graphs(&exec->list);
    weft_module_unload(exec->module);
    free(exec->steps);
    free(exec);
}

const weft_binary *weft_exec_resources(const weft_exec *exec)
{
    return &exec->resources;
}

weft_status weft_exec_launch(weft_exec *exec, const weft_exec_call *call, weft_diag *diag)
{
    return weft_run_steps(&exec->list, call, diag);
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
