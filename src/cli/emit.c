#include "base/arena.h"
#include "cli/folder.h"
#include "cli/mdh.h"

#include <string.h>
#include <weft/emit.h>

static const struct form {
    const char *name;
    weft_form kind;
    const char *target, *arch; /* The arch is for when there is no such device, and no --arch. */
} forms[] = {
    {"cuda", WEFT_FORM_NATIVE, "cuda", "sm_80"},  {"ptx", WEFT_FORM_NATIVE, "cuda", "sm_80"},
    {"c", WEFT_FORM_NATIVE, "cpu", "avx2"},       {"opencl", WEFT_FORM_NATIVE, "opencl", "opencl"},
    {"hip", WEFT_FORM_NATIVE, "hip", "gfx90a"},   {"mlir", WEFT_FORM_MLIR, NULL, "avx2"},
    {"llvm", WEFT_FORM_LLVM, NULL, "avx2"},       {"triton", WEFT_FORM_TRITON, NULL, "avx2"},
    {"verilog", WEFT_FORM_VERILOG, NULL, "avx2"}, {"lean", WEFT_FORM_LEAN, NULL, NULL},
};

static weft_status find_form(const char *name, const struct form **form, weft_diag *diag)
{
    for (*form = forms; name && *form < forms + WEFT_COUNT(forms); ++*form)
        if (strcmp(name, (*form)->name) == 0)
            return WEFT_OK;
    if (!name)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "emit needs --to " EMIT_FORMS);
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to takes " EMIT_FORMS ", not '%s'", name);
}

static bool is_for(const struct form *form, const char *target)
{
    size_t length = strcspn(target, ":");
    return form->target && strlen(form->target) == length && strncmp(target, form->target, length) == 0;
}

static weft_status open_context(job *work, const invocation *call, const struct form *form, weft_diag *diag)
{
    bool has_target = call->target && strcmp(call->target, "auto") != 0;
    for (int k = 0; form->kind == WEFT_FORM_LEAN && has_target && k < WEFT_COUNT(forms); k++)
        form = is_for(&forms[k], call->target) ? &forms[k] : form; /* The proofs are about that form's plan. */
    if (form->kind == WEFT_FORM_LEAN)
        return call->arch && !has_target ? weft_context_open_arch(call->arch, &work->context, diag)
                                         : job_open_target(work, call->target, call, diag);
    if (!form->target)
        return weft_context_open_arch(form->arch, &work->context, diag);
    if (has_target && !is_for(form, call->target))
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
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--arch %s is not one for the target %s", call->arch, form->target);
    return status;
}

/* The source comes first. Printed, it has no launcher, which would need its header. */
static weft_status list_files(job *work, const invocation *call, const struct form *form, weft_emitted **emitted,
                              named_text *files, weft_diag *diag)
{
    weft_description plan = {.struct_bytes = sizeof plan};
    bool is_native = form->kind == WEFT_FORM_NATIVE;
    bool has_plan = is_native || form->kind == WEFT_FORM_LEAN;
    weft_status status = has_plan ? weft_kernel_describe(work->kernel, NULL, &plan, diag) : WEFT_OK;
    if (status)
        return status;
    if (strcmp(form->name, "ptx") == 0) {
        *files = (named_text){"", ".ptx", NULL};
        status = weft_kernel_ptx(work->kernel, NULL, &files++->text, diag);
    } else if (is_native && !call->output_path) {
        files++->text = plan.source;
    } else if (!(status = weft_emit(work->kernel, form->kind, call->name, emitted, diag))) {
        for (int k = 0; (files->text = weft_emitted_file(*emitted, k, &files->suffix)); k++)
            files++->prefix = "";
    }
    files[0] = (named_text){"", ".schedule", plan.schedule};
    files[1] = (named_text){"", ".txt", plan.explanation};
    return status;
}

static weft_status emit_job(job *work, const invocation *call, failure *why)
{
    weft_diag *diag = &why->diag;
    const struct form *form;
    if (call->name && call->form && (strcmp(call->form, "mdh") == 0 || strcmp(call->form, "ptx") == 0))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to %s takes no --name", call->form);
    if (call->form && strcmp(call->form, "mdh") == 0)
        return emit_mdh(work, call, diag);
    weft_status status = find_form(call->form, &form, diag);
    if (status || (status = open_context(work, call, form, diag)))
        return status;
    if (call->pass)
        return job_dump(work, call, diag);
    if ((status = job_bind(work, call, false, diag)))
        return status;
    named_text files[FOLDER_FILES] = {0};
    weft_emitted *emitted = NULL;
    status = list_files(work, call, form, &emitted, files, diag);
    if (!status && call->output_path)
        status =
            save_in_folder(call->output_path, call->name ? call->name : weft_kernel_name(work->kernel), files, diag);
    else if (!status)
        fputs(files->text, stdout);
    for (int k = 0; !status && weft_emitted_note(emitted, k); k++)
        fprintf(stderr, "weft: note: %s\n", weft_emitted_note(emitted, k));
    weft_emitted_destroy(emitted);
    return status;
}

const command emit_command = {
    .name = "emit",
    .bit = EMIT,
    .synopsis = "FILE [KERNEL] --to FORM -o DIR",
    .summary = "write a kernel's source, which needs nothing of Weft",
    .details =
        "Writes a kernel's source and a launcher to DIR/KERNEL.cu, .hip or .c (and .cl for OpenCL), their header to\n"
        "KERNEL.h, the schedule to KERNEL.schedule, and the plan to KERNEL.txt. Bind the sizes and types with -D, or\n"
        "with inputs as for run. The device need not be here. If it is, and --arch is not given, the source is for\n"
        "that device, and has its tuned schedule. --to ptx writes KERNEL.ptx, without a launcher.\n"
        "--to mlir, llvm and triton write KERNEL.mlir, .ll and .py, for maps, contractions, stencils and reductions.\n"
        "--to lean writes KERNEL.lean: theorems, for Lean 4 to check, about the plan for the target and the schedule.\n"
        "--to verilog writes a streaming pipeline to KERNEL.v, and its test bench to KERNEL_tb.v.\n"
        "--to mdh writes KERNEL_1.cu, KERNEL_2.cu and test_KERNEL.cu, which macros configure when they are compiled.",
    .perform = emit_job,
};
