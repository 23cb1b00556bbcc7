#include "tune/runner.h"

#include <stdlib.h>

typedef struct {
    weft_runner *runner;
    const weft_order *order;
    weft_step_list list;
} candidate;

static weft_status upload(weft_runner *r, int param, weft_diag *diag)
{
    const weft_image *image = &r->images[param];
    return weft_device_upload(r->device, r->memory[param], r->file + image->before_at, image->bytes, NULL, diag);
}

weft_status weft_runner_prepare(weft_runner *r, weft_diag *diag)
{
    r->memory = calloc((size_t)r->image_count + 1, sizeof *r->memory);
    r->call.params = r->values = calloc((size_t)r->image_count + 1, sizeof *r->values);
    if (!r->memory || !r->values)
        return weft_fail_no_memory(diag);
    weft_status status = weft_device_allocate(r->device, sizeof(int32_t), &r->call.fault, diag);
    for (int k = 0; !status && k < r->image_count; k++) {
        const weft_image *image = &r->images[k];
        if (image->by_value)
            r->values[k] = (weft_exec_value){.parts = {image->value, image->imaginary}};
        else if (!(status = weft_device_allocate(r->device, image->bytes, &r->memory[k], diag)))
            r->values[k].address = (char *)r->memory[k] + image->first_bytes;
        if (!status && image->is_input && !image->by_value)
            status = upload(r, k, diag);
    }
    return status;
}

void weft_runner_release(weft_runner *r)
{
    for (int k = 0; r->memory && k < r->image_count; k++)
        weft_device_free(r->device, r->memory[k]);
    weft_device_free(r->device, r->call.fault);
    weft_device_free(r->device, r->call.workspace);
    free(r->memory);
    free(r->values);
}

static weft_status launch(void *data, void *stream, weft_diag *diag)
{
    const candidate *c = data;
    c->runner->call.stream = stream;
    c->runner->call.max_iterations = WEFT_TRIAL_ITERATIONS;
    return weft_run_steps(&c->list, &c->runner->call, diag);
}

/* Outputs and the workspace are poisoned, so that an element that is not written cannot pass for right. */
static weft_status reset_memory(weft_runner *r, const weft_order *order, weft_diag *diag)
{
    weft_status status = weft_device_fill(r->device, r->call.fault, 0, sizeof(int32_t), NULL, diag);
    if (!status)
        status = weft_device_fill(r->device, r->call.workspace, UINT8_MAX, order->workspace_bytes, NULL, diag);
    for (int k = 0; !status && k < r->image_count; k++) {
        const weft_image *image = &r->images[k];
        if (image->is_output)
            status = image->is_input ? upload(r, k, diag)
                                     : weft_device_fill(r->device, r->memory[k], image->poison[order->is_baseline],
                                                        image->bytes, NULL, diag);
    }
    return status ? status : weft_device_synchronize(r->device, NULL, diag);
}

static weft_status run_once(candidate *c, weft_answer *answer)
{
    weft_runner *r = c->runner;
    weft_diag *diag = &answer->diag;
    weft_status status = reset_memory(r, c->order, diag);
    double started = weft_clock_seconds();
    if (status || (status = launch(c, NULL, diag)) ||
        (status = weft_device_download(r->device, &answer->fault, r->call.fault, sizeof answer->fault, NULL, diag)))
        return status;
    answer->timing.median_us = 1e6 * (weft_clock_seconds() - started);
    for (int k = 0; !status && k < r->image_count; k++)
        if (r->images[k].is_output)
            status = weft_device_download(r->device, r->file + r->images[k].after_at[c->order->slot], r->memory[k],
                                          r->images[k].bytes, NULL, diag);
    return status;
}

static weft_status grow_workspace(weft_runner *r, size_t bytes, weft_diag *diag)
{
    if (bytes <= r->workspace_bytes)
        return WEFT_OK;
    weft_device_free(r->device, r->call.workspace);
    weft_status status = weft_device_allocate(r->device, bytes, &r->call.workspace, diag);
    r->workspace_bytes = status ? 0 : bytes;
    return status;
}

void weft_runner_obey(weft_runner *r, const weft_order *order, void *binary, const weft_named_step *steps,
                      weft_answer *answer)
{
    weft_diag *diag = &answer->diag;
    weft_module *module = NULL;
    weft_loaded_step *loaded = calloc((size_t)order->step_count + 1, sizeof *loaded);
    candidate c = {r, order, {r->device, order->step_count, loaded, .has_faults = order->has_faults}};
    weft_status status = loaded ? grow_workspace(r, order->workspace_bytes, diag) : weft_fail_no_memory(diag);
    if (!status)
        status = weft_module_load(r->device, &(weft_binary){.bytes = binary, .size_bytes = order->payload_bytes},
                                  &module, diag);
    for (int k = 0; !status && k < order->step_count; k++) {
        const weft_step *step = loaded[k].step = &steps[k].step;
        loaded[k].device = r->device;
        status = weft_module_entry(module, steps[k].entry, step->shared_bytes, &loaded[k].entry, diag);
        if (!status && step->opens & 1 && !step->regions[0].term_count && !c.list.graphs)
            status = weft_prepare_graphs(&c.list, diag);
    }
    if (!status)
        status = order->kind == WEFT_ORDER_RUN
                     ? run_once(&c, answer)
                     : weft_device_time(r->device, launch, &c, &order->timing, &answer->timing, diag);
    weft_release_graphs(&c.list);
    weft_module_unload(module);
    free(loaded);
    diag->status = status;
}
