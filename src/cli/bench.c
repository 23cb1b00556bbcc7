#include "cli/roofline.h"

#include <jansson.h>

typedef struct results {
    check_result check;
    weft_measurement time;
    weft_description plan;
    double gflops, gbytes_per_s;
    bool has_roofline;
    bounds least;
    double share; /* Of the roofline. */
} results;

static weft_status check_plot(const job *work, const invocation *call, weft_diag *diag)
{
    if (call->no_roofline || !has_roofline(work))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--plot draws the roofline, so it cannot go with %s",
                         call->no_roofline ? "--no-roofline" : "--target ref");
    return weft_outputs_probe(call->plot_path, diag);
}

static weft_status save_plot(const job *work, const char *path, const results *found, weft_diag *diag)
{
    if (!found->plan.traffic_bytes || found->time.median_us <= 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has nothing to do at these sizes, so there is nothing to plot",
                         weft_kernel_name(work->kernel));
    return save_roofline_plot(path, work, &found->plan, &found->least, found->time.median_us, diag);
}

static weft_status measure(const job *work, const invocation *call, results *found, weft_diag *diag)
{
    *found = (results){.time.struct_bytes = sizeof found->time, .plan.struct_bytes = sizeof found->plan};
    weft_status status = job_check(work, &found->check, diag);
    if (!status)
        status = weft_kernel_time(work->kernel, &work->call, call->seconds, call->flags, &found->time, diag);
    if (status || (status = weft_kernel_describe(work->kernel, &work->call, &found->plan, diag)))
        return status;
    if (found->time.median_us > 0) {
        found->gflops = (double)found->plan.flops / found->time.median_us / 1e3;
        found->gbytes_per_s = (double)found->plan.traffic_bytes / found->time.median_us / 1e3;
    }
    if (call->no_roofline || !has_roofline(work))
        return WEFT_OK;
    status = find_bounds(work, call->math, &found->plan, &found->least, diag);
    found->has_roofline = !status;
    if (!status && found->time.median_us > 0)
        found->share = bound_us(&found->least) / found->time.median_us;
    if (status && !call->plot_path)
        fprintf(stderr, "weft: warning: %s\n", diag->message);
    return call->plot_path ? status : WEFT_OK;
}

static void print_text(const job *work, const results *found)
{
    print_heading(work);
    printf("schedule   %s\n", origin_name(found->plan.origin));
    print_check(&found->check);
    printf("time       %.2f us (the median of %d, from %.2f to %.2f)\n", found->time.median_us, found->time.samples,
           found->time.min_us, found->time.max_us);
    printf("rate       %.1f GFLOP/s, %.1f GB/s\n", found->gflops, found->gbytes_per_s);
    if (found->has_roofline)
        printf("roofline   %.0f%%, bound by %s; the device reaches %.1f GFLOP/s in %s and copies %.1f GB/s\n",
               100 * found->share, bound_name(&found->least), found->least.roof.gflops,
               weft_type_name(found->least.type), found->least.roof.gbytes_per_s);
}

static weft_status print_json(const job *work, const results *found, weft_diag *diag)
{
    const weft_context_info *device = weft_context_describe(work->context);
    const weft_verdict *verdict = &found->check.verdict;
    json_t *roofline = NULL;
    if (found->has_roofline)
        roofline =
            json_pack("{sf sf sf ss}", "gflops", found->least.roof.gflops, "gbytes_per_s",
                      found->least.roof.gbytes_per_s, "share", found->share, "bound_by", bound_name(&found->least));
    return print_json_value(json_pack("{ss ss ss ss sf sf sf si sf sf sI sI si ss sb sI sI sI so?}", //
                                      "kernel", weft_kernel_name(work->kernel),                      //
                                      "target", device->target,                                      //
                                      "device", device->name,                                        //
                                      "arch", device->arch,                                          //
                                      "median_us", found->time.median_us,                            //
                                      "min_us", found->time.min_us,                                  //
                                      "max_us", found->time.max_us,                                  //
                                      "samples", found->time.samples,                                //
                                      "gflops", found->gflops,                                       //
                                      "gbytes_per_s", found->gbytes_per_s,                           //
                                      "flops", (json_int_t)found->plan.flops,                        //
                                      "bytes", (json_int_t)found->plan.traffic_bytes,                //
                                      "launches", found->plan.launches,                              //
                                      "schedule", origin_name(found->plan.origin),                   //
                                      "verified", !found->check.doubt.status,                        //
                                      "elements", (json_int_t)verdict->elements,                     //
                                      "elements_verified", (json_int_t)verdict->compared,            //
                                      "elements_agreed", (json_int_t)verdict->agreed,                //
                                      "roofline", roofline),
                            diag);
}

static weft_status bench_job(job *work, const invocation *call, failure *why)
{
    results found;
    weft_status status = job_bind(work, call, false, &why->diag);
    if (!status && call->plot_path)
        status = check_plot(work, call, &why->diag);
    if (status || (status = job_make_call(work, call, false, why)) ||
        (status = measure(work, call, &found, &why->diag)))
        return status;
    if (call->plot_path && (status = save_plot(work, call->plot_path, &found, &why->diag)))
        return status;
    if (call->json)
        status = print_json(work, &found, &why->diag);
    else
        print_text(work, &found);
    return status ? status : found.check.doubt.status;
}

const command bench_command = {
    .name = "bench",
    .bit = BENCH,
    .synopsis = "FILE [KERNEL] [NAME=VALUE]... [--json] [--plot FILE.svg]",
    .summary = "verify a kernel, then time it against the device's roofline",
    .details =
        "Verifies a kernel as run --check does, and then times it. Inputs that are not given are random; bind\n"
        "their sizes and types with -D. The roofline is what Weft's own copy, multiply-add and matrix kernels reach\n"
        "on the device. It is measured once, and kept in $WEFT_CACHE.",
    .perform = bench_job,
};
