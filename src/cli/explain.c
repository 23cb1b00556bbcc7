#include "cli/job.h"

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

static void print_resources(const job *work, const weft_description *plan)
{
    weft_diag diag;
    weft_resources used = {.struct_bytes = sizeof used};
    if (strcmp(weft_context_describe(work->context)->target, "cuda") != 0)
        return;
    if (weft_kernel_resources(work->kernel, NULL, &used, &diag))
        printf("registers  unknown: %s\n", diag.message);
    else
        printf("registers  %d a thread; %d bytes of spills, %d of stack\n", used.registers, used.spill_bytes,
               used.stack_bytes);
    printf("shared     %" PRId64 " bytes a block\n", plan->shared_bytes + used.static_shared_bytes);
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
    printf("schedule   %s\nlaunches   %d\n", origin_name(plan.origin), plan.launches);
    print_work(&plan);
    print_resources(work, &plan);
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
        "Shows how a kernel would run, without running it: its work, launches, tiles, instructions and copies, and\n"
        "on CUDA its registers, spills and shared memory. Bind the sizes and types with -D, or with inputs as for\n"
        "run. With --arch the device need not be here.",
    .perform = explain_job,
};
