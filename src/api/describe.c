/* The questions that a kernel's plan and its device compiler answer. */
#include "api/support.h"
#include "api/variant.h"

static int64_t amount(const weft_expr *expression, const weft_site *site)
{
    return site->lacks_sizes ? -1 : weft_expr_evaluate(expression, site->sizes);
}

weft_status weft_kernel_describe(weft_kernel *kernel, const weft_call *outline, weft_description *out, weft_diag *diag)
{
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

static weft_status find_cuda_variant(weft_kernel *kernel, const weft_call *outline, weft_variant **out, weft_diag *diag)
{
    if (kernel->context->machine.dialect != WEFT_DIALECT_CUDA)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "only cuda has PTX and register counts, and the target is %s",
                         kernel->context->info.target);
    weft_site site;
    weft_status status = weft_site_for_plan(&site, kernel, outline, diag);
    return status ? status : weft_variant_for(kernel, &site, out, diag);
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

weft_status weft_kernel_resources(weft_kernel *kernel, const weft_call *outline, weft_resources *out, weft_diag *diag)
{
    weft_variant *variant = NULL;
    weft_binary binary;
    weft_status status = find_cuda_variant(kernel, outline, &variant, diag);
    if (status || (status = compile_cuda(kernel->context, variant, WEFT_BINARY_NATIVE, &binary, diag)))
        return status;
    weft_resources made = {sizeof made, binary.registers, binary.spill_bytes, binary.stack_bytes,
                           binary.static_shared_bytes};
    weft_binary_free(&binary);
    return weft_export_struct(out, &made, sizeof made, diag);
}

weft_status weft_kernel_ptx(weft_kernel *kernel, const weft_call *outline, const char **text, weft_diag *diag)
{
    *text = NULL;
    weft_variant *variant = NULL;
    weft_status status = find_cuda_variant(kernel, outline, &variant, diag);
    if (status)
        return status;
    pthread_mutex_lock(&kernel->compile_lock);
    if (!variant->ptx.bytes)
        status = compile_cuda(kernel->context, variant, WEFT_BINARY_PTX, &variant->ptx, diag);
    *text = variant->ptx.bytes;
    pthread_mutex_unlock(&kernel->compile_lock);
    return status;
}
