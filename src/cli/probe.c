#include "cli/probe.h"

#include "cli/job.h"
#include "probe/probe.h"

#include <jansson.h>
#include <string.h>

static void print_finding(void *data, const weft_finding *finding)
{
    (void)data;
    printf("\n%s\n", finding->title);
    for (int k = 0; k < finding->figure_count; k++) {
        const weft_figure *figure = &finding->figures[k];
        int decimals = figure->value < 10 ? 2 : figure->value < 1000 ? 1 : 0;
        printf("  %-42s %9.*f %s\n", figure->name, decimals, figure->value, figure->unit);
    }
    if (finding->fault)
        printf("  Failed: %s\n", finding->fault);
    else
        printf("  %s\n", finding->meaning);
    fflush(stdout);
}

static void collect_finding(void *list, const weft_finding *finding)
{
    json_t *figures = json_array();
    for (int k = 0; k < finding->figure_count; k++) {
        const weft_figure *figure = &finding->figures[k];
        json_array_append_new(
            figures, json_pack("{ss sf ss}", "name", figure->name, "value", figure->value, "unit", figure->unit));
    }
    json_array_append_new(list, json_pack("{ss ss so ss}", "name", finding->name, "title", finding->title, "figures",
                                          figures, finding->fault ? "error" : "meaning",
                                          finding->fault ? finding->fault : finding->meaning));
}

static weft_status probe_as_json(weft_context *context, weft_diag *diag)
{
    const weft_context_info *device = weft_context_describe(context);
    json_t *findings = json_array();
    weft_status status = weft_probe(context, collect_finding, findings, diag);
    weft_status printed =
        print_json_value(json_pack("{ss ss ss si so}", "target", device->target, "device", device->name, "arch",
                                   device->arch, "units", device->units, "experiments", findings),
                         diag);
    return printed ? printed : status;
}

static weft_status probe_device(job *work, const invocation *call, failure *why)
{
    weft_status status = job_open_target(work, call->target, call, &why->diag);
    if (status)
        return status;
    const weft_context_info *device = weft_context_describe(work->context);
    if (strcmp(device->target, "ref") == 0 || strcmp(device->target, "verilog") == 0)
        return weft_fail(&why->diag, WEFT_ERR_ARGUMENT, "the %s is not a device; usage: weft probe %s", device->name,
                         probe_command.synopsis);
    why->was_running = true;
    if (call->json)
        return probe_as_json(work->context, &why->diag);
    printf("%s: %s (%s), %d %s\n", device->target, device->name, device->arch, device->units,
           strcmp(device->target, "cpu") == 0 ? "threads" : "compute units");
    return weft_probe(work->context, print_finding, NULL, &why->diag);
}

const command probe_command = {
    .name = "probe",
    .bit = PROBE,
    .synopsis = "[--target TARGET] [--threads N] [--json]",
    .summary = "measure a device, and say what each result means",
    .details =
        "Measures a device's bandwidth and peak rates. On CUDA it also measures the kinds of host memory, streams,\n"
        "strides, bank conflicts, constant memory, divergence, occupancy, and launches against graphs.",
    .perform = probe_device,
};
