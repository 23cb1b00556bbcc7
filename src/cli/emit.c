#include "base/arena.h"
#include "cli/folder.h"
#include "cli/mdh.h"

#include <string.h>

static const struct form {
    const char *name, *extension, *target;
    const char *arch; /* For when there is no such device, and no --arch. */
} forms[] = {
    {"cuda", ".cu", "cuda", "sm_80"},      {"ptx", ".ptx", "cuda", "sm_80"}, {"c", ".c", "cpu", "avx2"},
    {"opencl", ".cl", "opencl", "opencl"}, {"hip", ".hip", "hip", "gfx90a"},
};

static weft_status find_form(const char *name, const struct form **form, weft_diag *diag)
{
    for (*form = forms; name && *form < forms + WEFT_COUNT(forms); ++*form)
        if (strcmp(name, (*form)->name) == 0)
            return WEFT_OK;
    if (!name)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "emit needs --to cuda, ptx, c, opencl, hip or mdh");
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to takes cuda, ptx, c, opencl, hip or mdh, not '%s'", name);
}

static weft_status open_context(job *work, const invocation *call, const struct form *form, weft_diag *diag)
{
    bool has_target = call->target && strcmp(call->target, "auto") != 0;
    size_t length = strlen(form->target);
    if (has_target && (strncmp(call->target, form->target, length) != 0 || strcspn(call->target, ":") != length))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to %s is for the target %s, not %s", form->name, form->target,
                         call->target);
    weft_status status =
        call->arch ? weft_context_open_arch(call->arch, &work->context, diag)
                   : weft_context_open(has_target ? call->target : form->target, call->threads, &work->context, diag);
    if (status == WEFT_ERR_DEVICE && !call->arch) {
        fprintf(stderr, "weft: note: there is no %s device here, so this is for --arch %s\n", form->target, form->arch);
        status = weft_context_open_arch(form->arch, &work->context, diag);
    }
    if (!status && strcmp(weft_context_describe(work->context)->target, form->target) != 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--arch %s is not one for --to %s", call->arch, form->name);
    return status;
}

static weft_status emit_job(job *work, const invocation *call, failure *why)
{
    weft_diag *diag = &why->diag;
    const struct form *form;
    weft_description plan = {.struct_bytes = sizeof plan};
    if (call->form && strcmp(call->form, "mdh") == 0)
        return emit_mdh(work, call, diag);
    weft_status status = find_form(call->form, &form, diag);
    if (status || (status = open_context(work, call, form, diag)) || (status = job_bind(work, call, false, diag)))
        return status;
    status = weft_kernel_describe(work->kernel, NULL, &plan, diag);
    if (!status && strcmp(form->name, "ptx") == 0)
        status = weft_kernel_ptx(work->kernel, NULL, &plan.source, diag);
    const named_text files[] = {
        {"", form->extension, plan.source}, {"", ".schedule", plan.schedule}, {"", ".txt", plan.explanation}};
    if (!status && call->output_path)
        return save_in_folder(call->output_path, weft_kernel_name(work->kernel), files, diag);
    if (!status)
        fputs(plan.source, stdout);
    return status;
}

const command emit_command = {
    .name = "emit",
    .bit = EMIT,
    .synopsis = "FILE [KERNEL] --to FORM -o DIR",
    .summary = "write a kernel's source, which needs nothing of Weft",
    .details =
        "Writes a kernel's source to DIR/KERNEL.cu, .ptx, .c, .cl or .hip, its schedule to KERNEL.schedule, and its\n"
        "plan to KERNEL.txt. Bind the sizes and types with -D, or with inputs as for run. The device need not be\n"
        "here. If it is, and --arch is not given, the source is for that device, and has its tuned schedule.\n"
        "--to mdh writes KERNEL_1.cu, KERNEL_2.cu and test_KERNEL.cu, which macros configure when they are compiled.",
    .perform = emit_job,
};
