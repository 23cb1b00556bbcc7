/* The tuner's child process: it compiles candidates, or runs them. It ends when its channel closes, and leaves the
 * freeing of its memory to that end. */
#include "tune/channel.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    weft_briefing briefing;
    weft_device *device;
    weft_image *images;
    char *file;
    void **memory;
    weft_exec_value *values;
    weft_exec_call call;
    size_t workspace_bytes;
    /* The candidate: */
    int step_count;
    weft_named_step *steps;
    weft_loaded_step *loaded;
} worker;

static void *receive_new(size_t bytes)
{
    char *memory = calloc(bytes + 1, 1);
    if (!memory || !weft_receive(WEFT_CHANNEL_FD, memory, bytes))
        _exit(0);
    return memory;
}

/* Outputs are poisoned, so that an element that is not written cannot pass for right. */
static weft_status reset_memory(worker *w, bool all, weft_diag *diag)
{
    weft_status status = weft_device_fill(w->device, w->call.fault, 0, sizeof(int32_t), NULL, diag);
    for (int k = 0; !status && k < w->briefing.image_count; k++) {
        const weft_image *image = &w->images[k];
        if (image->is_input && !image->by_value && (all || image->is_output))
            status = weft_device_upload(w->device, w->memory[k], w->file + image->before_at, image->bytes, NULL, diag);
        else if (!image->is_input)
            status = weft_device_fill(w->device, w->memory[k], WEFT_POISON_BYTE, image->bytes, NULL, diag);
    }
    return status;
}

static weft_status prepare(worker *w, weft_diag *diag)
{
    const weft_briefing *b = &w->briefing;
    if (!b->runs && (b->dialect == WEFT_DIALECT_CUDA || b->dialect == WEFT_DIALECT_HIP))
        return weft_device_open_arch(b->arch, &w->device, diag);
    weft_status status = weft_device_open(b->dialect, b->index, b->threads, &w->device, diag);
    if (status || !b->runs)
        return status;
    w->file = mmap(NULL, b->file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, WEFT_IMAGES_FD, 0);
    w->memory = calloc((size_t)b->image_count + 1, sizeof *w->memory);
    w->call.params = w->values = calloc((size_t)b->image_count + 1, sizeof *w->values);
    if (w->file == MAP_FAILED || !w->memory || !w->values)
        return weft_fail_no_memory(diag);
    status = weft_device_allocate(w->device, sizeof(int32_t), &w->call.fault, diag);
    for (int k = 0; !status && k < b->image_count; k++) {
        if (w->images[k].by_value)
            w->values[k].number = w->images[k].value;
        else if (!(status = weft_device_allocate(w->device, w->images[k].bytes, &w->memory[k], diag)))
            w->values[k].address = (char *)w->memory[k] + w->images[k].first_bytes;
    }
    return status ? status : reset_memory(w, true, diag);
}

static weft_status launch(void *data, void *stream, weft_diag *diag)
{
    worker *w = data;
    weft_status status = WEFT_OK;
    w->call.stream = stream;
    for (int k = 0; !status && k < w->step_count; k++)
        status = weft_step_launch(&w->loaded[k], &w->steps[k].step, &w->call, diag);
    return status;
}

static weft_status run_once(worker *w, weft_answer *answer)
{
    weft_diag *diag = &answer->diag;
    weft_status status = reset_memory(w, false, diag);
    if (!status && w->workspace_bytes)
        status = weft_device_fill(w->device, w->call.workspace, WEFT_POISON_BYTE, w->workspace_bytes, NULL, diag);
    status = status ? status : launch(w, NULL, diag);
    for (int k = 0; !status && k < w->briefing.image_count; k++)
        if (w->images[k].is_output)
            status = weft_device_download(w->device, w->file + w->images[k].after_at, w->memory[k], w->images[k].bytes,
                                          NULL, diag);
    return status ? status
                  : weft_device_download(w->device, &answer->fault, w->call.fault, sizeof answer->fault, NULL, diag);
}

static weft_status run(worker *w, const weft_order *order, void *payload, weft_answer *answer)
{
    weft_diag *diag = &answer->diag;
    weft_module *module = NULL;
    weft_status status = WEFT_OK;
    if (order->workspace_bytes > w->workspace_bytes) {
        weft_device_free(w->device, w->call.workspace);
        w->call.workspace = NULL;
        status = weft_device_allocate(w->device, order->workspace_bytes, &w->call.workspace, diag);
        w->workspace_bytes = status ? 0 : order->workspace_bytes;
    }
    w->loaded = calloc((size_t)w->step_count + 1, sizeof *w->loaded);
    if (!status)
        status = w->loaded
                     ? weft_module_load(w->device, &(weft_binary){.bytes = payload, .size_bytes = order->payload_bytes},
                                        &module, diag)
                     : weft_fail_no_memory(diag);
    for (int k = 0; !status && k < w->step_count; k++) {
        w->loaded[k].device = w->device;
        status = weft_module_entry(module, w->steps[k].entry, w->steps[k].step.shared_bytes, &w->loaded[k].entry, diag);
    }
    if (!status)
        status = order->kind == WEFT_ORDER_RUN
                     ? run_once(w, answer)
                     : weft_device_time(w->device, launch, w, &order->timing, &answer->timing, diag);
    weft_module_unload(module);
    free(w->loaded);
    return status;
}

int main(void)
{
    worker w = {0};
    weft_order order;
    weft_diag trouble = {0};
    if (!weft_receive(WEFT_CHANNEL_FD, &w.briefing, sizeof w.briefing))
        return 1;
    w.images = receive_new((size_t)w.briefing.image_count * sizeof *w.images);
    trouble.status = prepare(&w, &trouble);
    while (weft_receive(WEFT_CHANNEL_FD, &order, sizeof order)) {
        weft_answer answer = {.diag = trouble};
        char *payload = receive_new(order.payload_bytes);
        w.step_count = order.step_count;
        w.steps = receive_new((size_t)order.step_count * sizeof *w.steps);
        if (!trouble.status)
            answer.diag.status = order.kind == WEFT_ORDER_COMPILE
                                     ? weft_device_compile_uncached(w.device, payload, &answer.binary, &answer.diag)
                                     : run(&w, &order, payload, &answer);
        if (!weft_send(WEFT_CHANNEL_FD, &answer, sizeof answer) ||
            !weft_send(WEFT_CHANNEL_FD, answer.binary.bytes, answer.binary.size_bytes))
            break;
        weft_binary_free(&answer.binary);
        free(payload);
        free(w.steps);
    }
    _exit(0);
}
