#include "base/arena.h"
#include "cli/job.h"
#include "verilog/verilog.h"

#include <jansson.h>
#include <string.h>

typedef struct listing {
    const invocation *call;
    json_t *entries;
    const weft_context_info *automatic;
} listing;

static void list_device(const listing *list, const char *name, const weft_context_info *device)
{
    bool is_automatic = strcmp(device->target, list->automatic->target) == 0 && device->index == list->automatic->index;
    if (list->call->json) {
        json_array_append_new(list->entries, json_pack("{ss si ss ss sb si sI sb}", "target", device->target, "index",
                                                       device->index, "name", device->name, "arch", device->arch,
                                                       "is_gpu", device->is_gpu, "units", device->units, "memory_bytes",
                                                       (json_int_t)device->memory_bytes, "is_auto", is_automatic));
        return;
    }
    const char *unit = strcmp(device->target, "cpu") == 0 ? "threads" : "compute units";
    printf("%-10s %s (%s), %d %s, %.1f GB%s\n", name, device->name, device->arch, device->units, unit,
           (double)device->memory_bytes / 1e9, is_automatic ? "; --target auto picks this" : "");
}

static void list_target(const listing *list, const char *target)
{
    for (int index = 0;; index++) {
        char name[32];
        weft_diag diag;
        weft_context *context;
        snprintf(name, sizeof name, "%s:%d", target, index);
        if (weft_context_open(name, list->call->threads, &context, &diag)) {
            if (index == 0 && !list->call->json)
                printf("%-10s none: %s\n", target, diag.message);
            return;
        }
        list_device(list, index ? name : target, weft_context_describe(context));
        weft_context_destroy(context);
    }
}

static weft_status list_devices(job *work, const invocation *call, failure *why)
{
    static const char *const targets[] = {"cuda", "hip", "opencl", "cpu"};
    weft_status status = job_open_target(work, "auto", call, &why->diag);
    if (status)
        return status;
    listing list = {call, call->json ? json_array() : NULL, weft_context_describe(work->context)};
    for (int k = 0; k < WEFT_COUNT(targets); k++)
        list_target(&list, targets[k]);
    if (call->json)
        return print_json_value(list.entries, &why->diag);
    printf("%-10s the interpreter\n", "ref");
    weft_diag lack;
    const char *simulator = weft_simulator_name(&lack);
    printf("%-10s %s%s\n", "verilog", simulator ? "a simulation, by " : "none: ", simulator ? simulator : lack.message);
    return WEFT_OK;
}

const command devices_command = {
    .name = "devices",
    .bit = DEVICES,
    .synopsis = "[--json]",
    .summary = "list the devices that --target can name",
    .details = "Lists the devices that --target can name, and says why a target has none.",
    .perform = list_devices,
};
