/* Runs the experiments in order, and passes on what they find. */
#include "api/handles.h"
#include "probe/experiments.h"

static const struct {
    const char *name, *title;
    weft_rate_experiment *on_any;
    weft_lab_experiment *on_cuda;
} experiments[] = {
    {"bandwidth", "Memory bandwidth", weft_probe_bandwidth, NULL},
    {"arithmetic", "Peak arithmetic", weft_probe_arithmetic, NULL},
    {"copies", "Copies between host and device", NULL, weft_probe_copies},
    {"placement", "The device updates an array of the host's, which then reads it", NULL, weft_probe_placement},
    {"overlap", "Copies and compute on streams", NULL, weft_probe_overlap},
    {"strides", "Coalesced and strided reads", NULL, weft_probe_strides},
    {"banks", "Shared memory's banks, reading a 32 x 32 tile", NULL, weft_probe_banks},
    {"constant", "Constant memory, reading a small table", NULL, weft_probe_constant},
    {"divergence", "Divergent branches", NULL, weft_probe_divergence},
    {"occupancy", "Latency hiding, in a copy", NULL, weft_probe_occupancy},
    {"launches", "The cost of launching a tiny kernel", NULL, weft_probe_launches},
};

static weft_status run_in_lab(weft_device *device, weft_lab_experiment *experiment, weft_finding *finding,
                              weft_diag *diag)
{
    weft_lab lab;
    weft_lab_open(&lab, device, diag);
    if (!lab.status)
        experiment(&lab, finding);
    weft_lab_close(&lab);
    return lab.status;
}

weft_status weft_probe(weft_context *context, weft_finding_callback *report, void *data, weft_diag *diag)
{
    weft_status first_failure = WEFT_OK;
    for (int k = 0; k < WEFT_COUNT(experiments); k++) {
        if (experiments[k].on_cuda && context->machine.dialect != WEFT_DIALECT_CUDA)
            continue;
        const weft_finding blank = {.name = experiments[k].name, .title = experiments[k].title};
        weft_finding finding = blank;
        weft_diag why;
        weft_status status = experiments[k].on_any
                                 ? experiments[k].on_any(context, &finding, &why)
                                 : run_in_lab(context->device, experiments[k].on_cuda, &finding, &why);
        if (status) {
            finding = blank;
            finding.fault = why.message;
        }
        if (status && !first_failure)
            first_failure = weft_fail(diag, status, "the experiment '%s' failed: %s", blank.name, why.message);
        report(data, &finding);
    }
    return first_failure;
}
