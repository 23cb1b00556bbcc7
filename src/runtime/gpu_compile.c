/* Source to code, by NVRTC or hipRTC. Neither needs a device. */
#include "base/arena.h"
#include "runtime/gpu.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_OPTIONS = 8,
    NVRTC_WITH_OWN_CACHE = 1209 /* A hit in that cache would come without ptxas's report. */
};

typedef struct option_list {
    char arch[2 * WEFT_DEVICE_NAME_BYTES];
    const char *words[MAX_OPTIONS];
    int count;
} option_list;

static void list_options(const weft_gpu *gpu, weft_binary_form form, option_list *options)
{
    const char **next = options->words;
    *next++ = options->arch;
    *next++ = "-std=c++17";
    if (gpu->is_hip) {
        snprintf(options->arch, sizeof options->arch, "--offload-arch=%s", gpu->base.info.arch);
        *next++ = "-O3";
        *next++ = "-ffp-contract=off";
    } else {
        snprintf(options->arch, sizeof options->arch, "--gpu-architecture=%s_%d%s",
                 form == WEFT_BINARY_PTX ? "compute" : "sm", gpu->compiler.sm,
                 weft_target_of(&gpu->base.info.machine)->is_specific ? "a" : "");
        *next++ = "--fmad=false";
        *next++ = "-default-device"; /* Or generic lambdas, as in the MDH files, count as host code. */
        if (gpu->compiler.version >= NVRTC_WITH_OWN_CACHE)
            *next++ = "--no-cache";
        if (form != WEFT_BINARY_PTX) {
            *next++ = "-lineinfo";
            *next++ = "--ptxas-options=-v";
        }
    }
    options->count = (int)(next - options->words);
}

static weft_binary_form native_form(const weft_gpu *gpu)
{
    return gpu->compiler.fit == WEFT_CODE_PTX ? WEFT_BINARY_PTX : WEFT_BINARY_NATIVE;
}

void weft_gpu_name_identity(weft_gpu *gpu)
{
    option_list options;
    list_options(gpu, native_form(gpu), &options);
    char *identity = gpu->base.identity;
    int length = snprintf(identity, WEFT_IDENTITY_BYTES, "%s %d.%d", gpu->is_hip ? "hiprtc" : "nvrtc",
                          gpu->compiler.version / 100, gpu->compiler.version % 100);
    for (int k = 0; k < options.count; k++)
        length += snprintf(identity + length, (size_t)(WEFT_IDENTITY_BYTES - length), " %s", options.words[k]);
    if (weft_gpu_acts_as_older(gpu)) /* So that what is tuned or measured for one architecture serves no other. */
        snprintf(identity + length, (size_t)(WEFT_IDENTITY_BYTES - length), " as %s", gpu->base.info.arch);
}

/* The largest number that stands right before `label` in the log. */
static int largest_before(const char *log, const char *label)
{
    long largest = 0;
    for (const char *at = strstr(log, label); at; at = strstr(at + 1, label)) {
        const char *digits = at;
        while (digits > log && isdigit((unsigned char)digits[-1]))
            digits--;
        long number = digits < at ? strtol(digits, NULL, 10) : 0;
        largest = WEFT_MAX(largest, number);
    }
    return (int)largest;
}

static void read_ptxas_report(const char *log, weft_binary *out)
{
    out->registers = largest_before(log, " registers");
    out->spill_bytes = largest_before(log, " bytes spill stores");
    out->stack_bytes = largest_before(log, " bytes stack frame");
    out->static_shared_bytes = largest_before(log, " bytes smem");
    const char *remark = strstr(log, "Potential Performance Loss");
    if (remark)
        snprintf(out->remark, sizeof out->remark, "%.*s", (int)strcspn(remark, "\n"), remark);
}

weft_status weft_report_entry(const char *report, const char *entry, weft_binary *out, weft_diag *diag)
{
    static const char heading[] = "Compiling entry function '";
    size_t length = strlen(entry);
    for (const char *at = strstr(report, heading), *next; at; at = next) {
        at += sizeof heading - 1;
        next = strstr(at, heading);
        if (strncmp(at, entry, length) != 0 || at[length] != '\'')
            continue;
        char *part = strndup(at, next ? (size_t)(next - at) : strlen(at));
        if (!part)
            return weft_fail_no_memory(diag);
        *out = (weft_binary){0};
        read_ptxas_report(part, out);
        free(part);
        return WEFT_OK;
    }
    return weft_fail(diag, WEFT_ERR_DEVICE, "NVRTC reports nothing about %s", entry);
}

/* With a NUL after it, for free(); or NULL. */
static char *fetch(void *program, int (*get_size)(void *, size_t *), int (*get)(void *, char *), size_t *size_bytes)
{
    char *bytes = get_size(program, size_bytes) == 0 ? calloc(*size_bytes + 1, 1) : NULL;
    if (bytes && *size_bytes && get(program, bytes) != 0) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

weft_status weft_gpu_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                             weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    const weft_rtc *rtc = &gpu->compiler.rtc;
    if (gpu->base.compiler_fault.status != WEFT_OK)
        return weft_fail(diag, gpu->base.compiler_fault.status, "%s", gpu->base.compiler_fault.message);
    if (form == WEFT_BINARY_REPORT && native_form(gpu) == WEFT_BINARY_PTX &&
        gpu->compiler.sm != device->info.machine.sm)
        return weft_fail(diag, WEFT_ERR_DEVICE, "%s does not know %s, so it makes PTX, which the driver compiles",
                         device->compiler_path, device->info.arch);
    if (form == WEFT_BINARY_NATIVE)
        form = native_form(gpu);
    void *program;
    if (rtc->create(&program, source, "kernel.cu", 0, NULL, NULL) != 0)
        return weft_fail_no_memory(diag);
    option_list options;
    list_options(gpu, form, &options);
    if (rtc->compile(program, options.count, options.words) == 0)
        out->bytes = form == WEFT_BINARY_PTX      ? fetch(program, rtc->ptx_size, rtc->ptx, &out->size_bytes)
                     : form == WEFT_BINARY_REPORT ? fetch(program, rtc->log_size, rtc->log, &out->size_bytes)
                                                  : fetch(program, rtc->code_size, rtc->code, &out->size_bytes);
    size_t log_bytes;
    char *log = fetch(program, rtc->log_size, rtc->log, &log_bytes);
    weft_status status = WEFT_OK;
    if (!out->bytes)
        status = weft_fail_to_compile(gpu->is_hip ? "hipRTC" : "NVRTC", log ? log : "", diag);
    else if (log)
        read_ptxas_report(log, out);
    free(log);
    rtc->destroy(&program);
    return status;
}
