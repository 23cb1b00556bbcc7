/* The questions that a kernel's plan and its device compiler answer. */
#include "api/support.h"
#include "api/variant.h"
#include "runtime/occupancy.h"
#include "verilog/verilog.h"

static int64_t amount(const weft_expr *expression, const weft_site *site)
{
    return site->lacks_sizes ? -1 : weft_expr_evaluate(expression, site->sizes);
}

weft_status weft_kernel_describe(weft_kernel *kernel, const weft_call *outline, weft_description *out, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    if (kernel->hardware) {
        weft_description made = {
            .source = kernel->hardware->source, .schedule = "", .explanation = kernel->hardware->explanation};
        return weft_export_struct(out, &made, sizeof made, diag);
    }
    weft_site site;
    weft_variant *variant;
    weft_status status = weft_site_for_plan(&site, kernel, outline, diag);
    if (status || (status = weft_variant_for(kernel, &site, &variant, diag)))
        return status;

    const weft_plan *plan = variant->plan;
    weft_description made = {
        .source = "",
        .schedule = "",
        .explanation = "The interpreter evaluates each statement in turn, one element at a time.\n",
        .flops = amount(plan->flops, &site),
        .traffic_bytes = amount(plan->traffic_bytes, &site),
    };
    if (!kernel->context->interprets) {
        made.source = plan->source;
        made.schedule = plan->schedule;
        made.explanation = plan->explanation;
        made.origin = variant->origin;
        made.launches = plan->launch_count;
        made.uses_matrix_units = plan->uses_matrix_units;
        made.workspace_bytes = amount(plan->workspace_bytes, &site);
        for (int k = 0; k < plan->launch_count; k++)
            made.shared_bytes = WEFT_MAX(made.shared_bytes, plan->launches[k].shared_bytes);
    }
    return weft_export_struct(out, &made, sizeof made, diag);
}

weft_status weft_kernel_workspace(weft_kernel *kernel, const weft_call *outline, size_t *bytes, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    WEFT_NEED(bytes, diag);
    *bytes = 0;
    weft_site site;
    weft_variant *variant;
    weft_status status = weft_site_from_outline(&site, kernel, outline, diag);
    if (status || kernel->context->interprets || (status = weft_variant_hold(kernel, &site, &variant, diag)))
        return status;
    *bytes = (size_t)amount(variant->plan->workspace_bytes, &site);
    weft_resident_release(&variant->resident);
    return WEFT_OK;
}

static weft_status compile_cuda(const weft_context *context, const weft_variant *variant, weft_binary_form form,
                                weft_binary *out, weft_diag *diag)
{
    weft_device *compiler = NULL;
    weft_status status = context->device ? WEFT_OK : weft_device_open_arch(context->arch, &compiler, diag);
    if (!status)
        status = weft_device_compile(compiler ? compiler : context->device, variant->plan->source, form, out, diag);
    weft_device_close(compiler);
    return status;
}

/* Compiles into one of the variant's texts, unless that is done. */
static weft_status keep_text(weft_kernel *kernel, const weft_variant *variant, weft_binary_form form, weft_binary *kept,
                             const char **text, weft_diag *diag)
{
    weft_lock_acquire(&kernel->compile_lock);
    weft_status status = kept->bytes ? WEFT_OK : compile_cuda(kernel->context, variant, form, kept, diag);
    *text = kept->bytes;
    weft_lock_release(&kernel->compile_lock);
    return status;
}

weft_status weft_kernel_occupancy(weft_kernel *kernel, const weft_call *outline, int launch, weft_occupancy *out,
                                  weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    weft_site site;
    weft_variant *variant = NULL;
    weft_status status = weft_variant_for_cuda(kernel, outline, &site, &variant, diag);
    if (status)
        return status;
    if (launch < 0 || launch >= variant->plan->launch_count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no launch %d", kernel->tree->name, launch);
    const weft_plan_launch *planned = &variant->plan->launches[launch];
    const char *report;
    weft_binary used;
    if ((status = keep_text(kernel, variant, WEFT_BINARY_REPORT, &variant->report, &report, diag)) ||
        (status = weft_report_entry(report, planned->entry, &used, diag)))
        return status;

    int64_t shared_bytes = planned->shared_bytes + used.static_shared_bytes;
    weft_residency fit = weft_cuda_residency(&kernel->context->machine, planned->threads, used.registers, shared_bytes);
    weft_occupancy made = {.entry = planned->entry,
                           .blocks = amount(planned->blocks, &site),
                           .shared_bytes = shared_bytes,
                           .threads = planned->threads,
                           .registers = used.registers,
                           .spill_bytes = used.spill_bytes,
                           .stack_bytes = used.stack_bytes,
                           .resident_blocks = fit.blocks,
                           .resident_warps = fit.warps,
                           .max_warps = fit.max_warps,
                           .limit = fit.limit};
    return weft_export_struct(out, &made, sizeof made, diag);
}

weft_status weft_kernel_resources(weft_kernel *kernel, const weft_call *outline, weft_resources *out, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    weft_variant *variant = NULL;
    weft_binary binary;
    weft_status status = weft_variant_for_cuda(kernel, outline, &(weft_site){0}, &variant, diag);
    /* An older architecture's code is PTX, which has no counts. */
    const weft_context *context = kernel->context;
    bool is_ptx = context->device && weft_device_describe(context->device)->own_sm > context->machine.sm;
    if (status ||
        (status = compile_cuda(context, variant, is_ptx ? WEFT_BINARY_REPORT : WEFT_BINARY_NATIVE, &binary, diag)))
        return status;
    weft_resources made = {sizeof made, binary.registers, binary.spill_bytes, binary.stack_bytes,
                           binary.static_shared_bytes};
    weft_binary_free(&binary);
    return weft_export_struct(out, &made, sizeof made, diag);
}

weft_status weft_kernel_ptx(weft_kernel *kernel, const weft_call *outline, const char **text, weft_diag *diag)
{
    WEFT_NEED(text, diag);
    *text = NULL;
    WEFT_NEED(kernel, diag);
    weft_variant *variant = NULL;
    weft_status status = weft_variant_for_cuda(kernel, outline, &(weft_site){0}, &variant, diag);
    return status ? status : keep_text(kernel, variant, WEFT_BINARY_PTX, &variant->ptx, text, diag);
}
