#include "cli/roofline.h"

#include <inttypes.h>
#include <string.h>

static void print_work(const weft_description *plan)
{
    if (plan->flops < 0) {
        puts("work       depends on the dynamic sizes; give them values with -D to count it");
        return;
    }
    printf("work       %" PRId64 " flops and %" PRId64 " bytes", plan->flops, plan->traffic_bytes);
    if (plan->traffic_bytes)
        printf(": an arithmetic intensity of %.4g flops a byte", (double)plan->flops / (double)plan->traffic_bytes);
    printf("\nworkspace  %" PRId64 " bytes\n", plan->workspace_bytes);
}

static void print_bound(const job *work, const invocation *call, const weft_description *plan)
{
    if (plan->traffic_bytes <= 0)
        return;
    if (has_roofline(work) && !call->no_roofline) {
        weft_diag diag;
        bounds least;
        if (find_bounds(work, call->math, plan, &least, &diag)) {
            printf("bound      unknown: %s\n", diag.message);
            return;
        }
        printf("bound      by %s: the bytes take %.2f us at %.1f GB/s, and the flops %.2f us at %.1f GFLOP/s in %s\n",
               bound_name(&least), least.memory_us, least.roof.gbytes_per_s, least.compute_us, least.roof.gflops,
               weft_type_name(least.type));
    } else if (plan->flops) {
        printf("bound      by memory if the device does more than %.4g flops while it moves a byte, else by compute\n",
               (double)plan->flops / (double)plan->traffic_bytes);
    } else {
        puts("bound      by memory, since there is no arithmetic");
    }
}

static void print_launch(const weft_occupancy *use, int multiprocessors)
{
    printf("\nlaunch     %s\n", use->entry);
    printf("registers  %d a thread; %d bytes of spills, %d of stack\n", use->registers, use->spill_bytes,
           use->stack_bytes);
    printf("shared     %" PRId64 " bytes a block\n", use->shared_bytes);
    printf("occupancy  %.1f%%: a multiprocessor holds %d block%s, with %d of its %d warps; limited by %s\n",
           100.0 * use->resident_warps / use->max_warps, use->resident_blocks, use->resident_blocks == 1 ? "" : "s",
           use->resident_warps, use->max_warps, use->limit);
    if (use->blocks < 0 || !use->resident_blocks)
        return;
    printf("waves      %.2f: %" PRId64 " block%s for %d multiprocessors%s\n",
           (double)use->blocks / use->resident_blocks / multiprocessors, use->blocks, use->blocks == 1 ? "" : "s",
           multiprocessors, use->blocks < multiprocessors ? ", so some stay idle" : "");
}

static void print_launches(const job *work, const weft_description *plan)
{
    const weft_context_info *device = weft_context_describe(work->context);
    for (int k = 0; k < plan->launches && strcmp(device->target, "cuda") == 0; k++) {
        weft_diag diag;
        weft_occupancy use = {.struct_bytes = sizeof use};
        if (weft_kernel_occupancy(work->kernel, NULL, k, &use, &diag)) {
            printf("registers  unknown: %s\n", diag.message);
            return;
        }
        print_launch(&use, device->units);
    }
}

static void print_section(const char *title, const char *text)
{
    if (*text)
        printf("\n%s\n%s%s", title, text, text[strlen(text) - 1] == '\n' ? "" : "\n");
}

static weft_status explain_job(job *work, const invocation *call, failure *why)
{
    weft_description plan = {.struct_bytes = sizeof plan};
    weft_status status = job_bind(work, call, false, &why->diag);
    if (status || (status = weft_kernel_describe(work->kernel, NULL, &plan, &why->diag)))
        return status;
    print_heading(work);
    if (strcmp(weft_context_describe(work->context)->target, "verilog") == 0) {
        fputs(plan.explanation, stdout);
        return WEFT_OK;
    }
    printf("schedule   %s\nlaunches   %d\n", origin_name(plan.origin), plan.launches);
    print_work(&plan);
    print_bound(work, call, &plan);
    print_launches(work, &plan);
    print_section("Plan:", plan.explanation);
    print_section("Schedule:", plan.schedule);
    return WEFT_OK;
}

const command explain_command = {
    .name = "explain",
    .bit = EXPLAIN,
    .synopsis = "FILE [KERNEL] [NAME=VALUE]...",
    .summary = "show a kernel's plan: launches, tiles, instructions, bytes, and why",
    .details =
        "Shows how a kernel would run, without running it: its work and what bounds it, its launches, tiles,\n"
        "instructions and copies, and on CUDA each launch's registers, spills, shared memory and occupancy. The bound\n"
        "comes from the device's roofline, which is measured once, as for bench. Bind the sizes and types with -D, or\n"
        "with inputs as for run. With --arch the device need not be here. With --target verilog it shows the\n"
        "hardware's latency, rate, streams and buffers.",
    .perform = explain_job,
};
