#include "base/arena.h"
#include "cli/job.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static const struct form {
    const char *name, *extension, *target;
    const char *arch; /* For when there is no such device, and no --arch. */
} forms[] = {
    {"cuda", "cu", "cuda", "sm_80"},      {"ptx", "ptx", "cuda", "sm_80"}, {"c", "c", "cpu", "avx2"},
    {"opencl", "cl", "opencl", "opencl"}, {"hip", "hip", "hip", "gfx90a"},
};

static weft_status find_form(const char *name, const struct form **form, weft_diag *diag)
{
    for (*form = forms; name && *form < forms + WEFT_COUNT(forms); ++*form)
        if (strcmp(name, (*form)->name) == 0)
            return WEFT_OK;
    if (!name)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "emit needs --to cuda, ptx, c, opencl or hip");
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to takes cuda, ptx, c, opencl or hip, not '%s'", name);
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

/* Makes every missing folder above a file. */
static weft_status make_folders(char *path, weft_diag *diag)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) && errno != EEXIST)
            return weft_fail(diag, WEFT_ERR_FILE, "cannot make the folder %s: %s", path, strerror(errno));
    }
    return WEFT_OK;
}

static weft_status save(const char *folder, const char *kernel, const struct form *form, const weft_description *plan,
                        weft_diag *diag)
{
    struct {
        const char *extension, *text;
        char path[PATH_MAX];
    } parts[] = {{form->extension, plan->source, ""}, {"schedule", plan->schedule, ""}, {"txt", plan->explanation, ""}};
    weft_outputs files = {0};
    weft_status status = *folder ? WEFT_OK : weft_fail(diag, WEFT_ERR_ARGUMENT, "-o takes a folder, not ''");
    for (int k = 0; k < WEFT_COUNT(parts) && !status; k++) {
        if (snprintf(parts[k].path, PATH_MAX, "%s/%s.%s", folder, kernel, parts[k].extension) >= PATH_MAX)
            status = weft_fail(diag, WEFT_ERR_FILE, "the path of -o is too long");
        else if (!(status = make_folders(parts[k].path, diag)))
            status =
                weft_outputs_add(&files, parts[k].path, &(weft_bytes){parts[k].text, strlen(parts[k].text)}, 1, diag);
    }
    status = weft_outputs_finish(&files, status, diag);
    for (int k = 0; k < WEFT_COUNT(parts) && !status; k++)
        puts(parts[k].path);
    return status;
}

static weft_status emit_job(job *work, const invocation *call, failure *why)
{
    weft_diag *diag = &why->diag;
    const struct form *form;
    weft_description plan = {.struct_bytes = sizeof plan};
    weft_status status = find_form(call->form, &form, diag);
    if (status || (status = open_context(work, call, form, diag)) || (status = job_bind(work, call, false, diag)))
        return status;
    status = weft_kernel_describe(work->kernel, NULL, &plan, diag);
    if (!status && strcmp(form->name, "ptx") == 0)
        status = weft_kernel_ptx(work->kernel, NULL, &plan.source, diag);
    if (!status && call->output_path)
        return save(call->output_path, weft_kernel_name(work->kernel), form, &plan, diag);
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
        "here. If it is, and --arch is not given, the source is for that device, and has its tuned schedule.",
    .perform = emit_job,
};
