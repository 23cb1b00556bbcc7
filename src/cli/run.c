#include "api/support.h"
#include "base/number.h"
#include "cli/job.h"
#include "cli/signals.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 6, MAX_PTX_BYTES = 64 << 20 };

static weft_status find_output(const job *work, const char *name, int *found, weft_diag *diag)
{
    const char *kernel = weft_kernel_name(work->kernel);
    *found = name ? job_find_param(work, name, true) : -1;
    const weft_param *param;
    for (int p = 0; !name && (param = weft_kernel_param(work->kernel, p)); p++) {
        if (param->is_output && *found >= 0)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has several outputs, so -o takes NAME=OUT.npy", kernel);
        *found = param->is_output ? p : *found;
    }
    return *found < 0 ? weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no output '%s'", kernel, name ? name : "") : WEFT_OK;
}

static weft_status save_outputs(const job *work, const assignments *wanted, const int *params, weft_diag *diag)
{
    weft_outputs files = {0};
    weft_status status = WEFT_OK;
    for (int k = 0; k < wanted->count && !status; k++) {
        weft_npy array;
        if (!(status = job_download(work, params[k], &array, diag)))
            status = weft_npy_write(&files, wanted->items[k].value, &array, diag);
        weft_npy_free(&array);
    }
    return weft_outputs_finish(&files, was_signalled() ? WEFT_ERR_INTERRUPTED : status, diag);
}

static void print_element(const char *before, const weft_npy *array, int64_t index)
{
    if (weft_is_complex(array->type)) {
        weft_type part = weft_part_type(array->type);
        int digits = part == WEFT_F64 ? 15 : 7;
        printf("%s%.*g%+.*gj", before, digits, weft_number_load(part, array->data, 2 * index).f, digits,
               weft_number_load(part, array->data, 2 * index + 1).f);
        return;
    }
    weft_number value = weft_number_load(array->type, array->data, index);
    if (weft_types[array->type].is_float)
        printf("%s%.*g", before, array->type == WEFT_F64 ? 15 : 7, value.f);
    else if (weft_types[array->type].is_signed)
        printf("%s%" PRId64, before, value.i);
    else
        printf("%s%" PRIu64, before, (uint64_t)value.i);
}

static void print_statistics(const weft_npy *array, int64_t count)
{
    int64_t lowest = -1, highest = -1, nans = 0;
    long double low = 0, high = 0, total = 0; /* Wide enough for any 64-bit integer. */
    for (int64_t k = 0; k < count; k++) {
        weft_number number = weft_number_load(array->type, array->data, k);
        long double value = weft_types[array->type].is_float    ? (long double)number.f
                            : weft_types[array->type].is_signed ? (long double)number.i
                                                                : (long double)(uint64_t)number.i;
        if (isnan(value)) {
            nans++;
            continue;
        }
        total += value;
        if (lowest < 0 || value < low)
            lowest = k, low = value;
        if (highest < 0 || value > high)
            highest = k, high = value;
    }
    if (lowest >= 0) {
        print_element("  min ", array, lowest);
        print_element("  max ", array, highest);
        printf("  mean %.7Lg", total / (long double)(count - nans));
    }
    if (nans)
        printf("  NaN %" PRId64, nans);
}

static weft_status summarize_output(const job *work, int p, weft_diag *diag)
{
    const weft_param *param = weft_kernel_param(work->kernel, p);
    weft_npy array;
    weft_status status = job_download(work, p, &array, diag);
    if (!status) {
        char shape[SHAPE_TEXT_BYTES];
        int64_t count = weft_npy_count(&array);
        printf("%s: %s = %s", param->name, shape_text(shape, param->type, array.rank, array.dims, NULL),
               array.rank ? "[" : "");
        for (int64_t k = 0; k < count && k < SHOWN_ELEMENTS; k++)
            print_element(k ? ", " : "", &array, k);
        if (array.rank) {
            printf("%s]", count > SHOWN_ELEMENTS ? ", ..." : "");
            if (!weft_is_complex(array.type))
                print_statistics(&array, count);
        }
        putchar('\n');
    }
    weft_npy_free(&array);
    return status;
}

static weft_status bind_edited(job *work, const invocation *call, weft_diag *diag)
{
    const char *target = call->target && strcmp(call->target, "auto") != 0 ? call->target : "cuda";
    if (strcmp(target, "cuda") != 0 && strncmp(target, "cuda:", strlen("cuda:")) != 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--ptx is for the target cuda, not %s", target);
    char *text;
    size_t length;
    weft_status status = weft_read_file(call->ptx_path, MAX_PTX_BYTES, &text, &length, diag);
    if (!status)
        status = job_open_target(work, target, call, diag);
    if (!status)
        status = job_bind(work, call, !call->random, diag);
    if (!status)
        status = weft_kernel_replace_ptx(work->kernel, NULL, call->ptx_path, text, length, diag);
    free(text);
    return status;
}

static weft_status run_job(job *work, const invocation *call, failure *why)
{
    weft_diag *diag = &why->diag;
    int saved[WEFT_MAX_PARAMS];
    bool checks = call->check || call->ptx_path;
    weft_status status = call->ptx_path ? bind_edited(work, call, diag) : job_bind(work, call, !call->random, diag);
    for (int k = 0; k < call->outputs.count && !status; k++)
        if (!(status = find_output(work, call->outputs.items[k].name, &saved[k], diag)))
            status = weft_outputs_probe(call->outputs.items[k].value, diag);
    if (status || (status = job_make_call(work, call, false, why)))
        return status;

    check_result found = {0};
    status = checks ? job_check(work, &found, diag) : weft_kernel_launch(work->kernel, &work->call, diag);
    if (!status)
        status = weft_kernel_synchronize(work->kernel, NULL, diag);
    if (!status)
        status = save_outputs(work, &call->outputs, saved, diag);
    for (int p = 0; p < work->call.argument_count && !call->outputs.count && !status; p++)
        if (weft_kernel_param(work->kernel, p)->is_output)
            status = summarize_output(work, p, diag);
    if (!status && checks)
        print_check(&found);
    return status ? status : found.doubt.status;
}

const command run_command = {
    .name = "run",
    .bit = RUN,
    .synopsis = "FILE [KERNEL] NAME=VALUE... [-o NAME=OUT.npy]... [--check]",
    .summary = "run a kernel on .npy files",
    .details =
        "Runs a kernel. NAME=VALUE gives an input: a .npy file, or a number for a scalar. The inputs' shapes and\n"
        "dtypes bind the sizes and types; bf16 and f8 travel as f32 (-D T=bf16). Outputs are saved all or none.\n"
        "Without -o, a summary of each is printed. KERNEL may be left out if the file has only one.",
    .perform = run_job,
};
