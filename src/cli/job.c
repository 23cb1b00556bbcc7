#include "cli/job.h"
#include "base/number.h"
#include "cli/signals.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <weft/emit.h>

int job_find_param(const job *work, const char *name, bool is_output)
{
    const weft_param *param;
    for (int p = 0; (param = weft_program_param(work->program, work->kernel_index, p)); p++)
        if ((is_output ? param->is_output : param->is_input) && strcmp(param->name, name) == 0)
            return p;
    return -1;
}

static weft_status unknown_input(const job *work, const char *name, weft_diag *diag)
{
    weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no input '%s' (sizes, types and constants take -D); its inputs are:",
              weft_program_kernel_name(work->program, work->kernel_index), name);
    const weft_param *param;
    for (int p = 0; (param = weft_program_param(work->program, work->kernel_index, p)) && param->is_input; p++)
        weft_fail(diag, WEFT_ERR_ARGUMENT, "%s%s %s", diag->message, p ? "," : "", param->name);
    return WEFT_ERR_ARGUMENT;
}

static bool is_number(const char *text)
{
    weft_number parts[2];
    return weft_complex_parse(WEFT_C128, text, parts) || weft_number_parse(WEFT_BOOL, text, parts);
}

static weft_status take_input(job *work, assignment input, weft_diag *diag)
{
    int p = job_find_param(work, input.name, false);
    if (p < 0)
        return unknown_input(work, input.name, diag);
    if (work->given[p])
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the input %s is given twice", input.name);
    bool is_scalar = weft_program_param(work->program, work->kernel_index, p)->rank == 0;
    bool is_absent = access(input.value, F_OK) && errno == ENOENT;
    work->given[p] = input.value;
    work->is_file[p] = !is_scalar || !is_number(input.value);
    if (is_scalar && work->is_file[p] && is_absent)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: '%s' is neither a number nor a file", input.name, input.value);
    if (!is_scalar && is_absent && (is_number(input.value) || !*input.value))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is an array, so it takes a .npy file, not '%s'", input.name,
                         input.value);
    return WEFT_OK;
}

static weft_status read_inputs(job *work, const invocation *call, bool needs_every_input, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (int k = 0; k < call->inputs.count && !status; k++)
        status = take_input(work, call->inputs.items[k], diag);
    const weft_param *param;
    for (int p = 0; !status && (param = weft_program_param(work->program, work->kernel_index, p)); p++) {
        const weft_npy *file = &work->files[p];
        if (param->is_input && !work->given[p] && needs_every_input)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "the input %s is missing: give %s=%s, or --random", param->name,
                             param->name, param->rank ? "FILE.npy" : "NUMBER");
        if (work->is_file[p] && !(status = weft_npy_read(work->given[p], &work->files[p], diag)))
            status = weft_options_input(call->options, param->name, file->type, file->rank, file->dims, diag);
    }
    return status ? status : weft_options_set(call->options, WEFT_OPTION_F32_CARRIES_BF16, 1, diag);
}

weft_status job_open_target(job *work, const char *target, const invocation *call, weft_diag *diag)
{
    weft_status status = weft_context_open_as(target, call->arch, call->threads, &work->context, diag);
    const weft_context_info *device = status ? NULL : weft_context_describe(work->context);
    if (device && device->passed_over)
        fprintf(stderr, "weft: warning: the target is %s, since %s\n", device->target, device->passed_over);
    return status;
}

static weft_status open_context(job *work, const invocation *call, weft_diag *diag)
{
    if (!call->arch || (call->command & (RUN | TUNE | BENCH)))
        return job_open_target(work, call->target, call, diag);
    weft_status status = weft_context_open_arch(call->arch, &work->context, diag);
    if (status || !call->target || strcmp(call->target, "auto") == 0)
        return status;
    const char *target = weft_context_describe(work->context)->target;
    if (strcmp(call->target, target) != 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--arch %s is for the target %s, not %s", call->arch, target,
                         call->target);
    return WEFT_OK;
}

/* The library knows the parameters' names, but not the files that they came from. */
static void note_files(const job *work, weft_diag *diag)
{
    const weft_param *param;
    for (int p = 0; (param = weft_program_param(work->program, work->kernel_index, p)); p++) {
        char shape[SHAPE_TEXT_BYTES];
        const weft_npy *file = &work->files[p];
        size_t length = strlen(diag->message);
        if (work->is_file[p])
            snprintf(diag->message + length, sizeof diag->message - length, "\nnote: %s is %s, from %s", param->name,
                     shape_text(shape, file->type, file->rank, file->dims, NULL), work->given[p]);
    }
}

weft_status job_bind(job *work, const invocation *call, bool needs_every_input, weft_diag *diag)
{
    weft_status status = weft_program_load(call->file, &work->program, diag);
    if (!status)
        status = weft_program_find(work->program, call->kernel, &work->kernel_index, diag);
    if (!status)
        status = read_inputs(work, call, needs_every_input, diag);
    if (!status && !work->context)
        status = open_context(work, call, diag);
    if (status)
        return status;
    status = weft_kernel_create(work->context, work->program, call->kernel, call->options, &work->kernel, diag);
    if (status == WEFT_ERR_ARGUMENT)
        note_files(work, diag);
    return status;
}

weft_status job_dump(job *work, const invocation *call, weft_diag *diag)
{
    weft_emitted *dumped = NULL;
    weft_status status = job_bind(work, call, false, diag);
    if (!status && !(status = weft_dump(work->kernel, call->pass, &dumped, diag)))
        fputs(weft_emitted_file(dumped, 0, NULL), stdout);
    weft_emitted_destroy(dumped);
    return status;
}

weft_status job_check(const job *work, check_result *found, weft_diag *diag)
{
    *found = (check_result){.verdict.struct_bytes = sizeof found->verdict};
    weft_status status = weft_kernel_verify_until(work->kernel, &work->call, asks_to_stop, NULL, &found->verdict, diag);
    if (status != WEFT_ERR_UNVERIFIED)
        return status;
    found->doubt = *diag;
    return WEFT_OK;
}

void job_close(job *work)
{
    weft_mdh_destroy(work->mdh);
    weft_kernel_destroy(work->kernel);
    for (int p = 0; p < WEFT_MAX_PARAMS; p++) {
        weft_npy_free(&work->files[p]);
        weft_memory_free(work->context, work->arguments[p].data);
    }
    weft_context_destroy(work->context);
    weft_program_destroy(work->program);
}
