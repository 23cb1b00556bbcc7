#include "api/fault.h"
#include "api/support.h"
#include "base/number.h"
#include "runtime/nvrtc_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 4096 };

static weft_status open_named(weft_context *context, const char *target, weft_dialect_id dialect, int index,
                              const char *arch, weft_diag *diag)
{
    weft_machine named;
    if (!arch)
        return weft_device_open(dialect, index, context->threads, &context->device, diag);
    weft_status status = weft_machine_named(arch, &named, diag);
    if (!status && !context->is_automatic && (named.dialect != dialect || context->interprets))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the architecture %s is for the target %s, not %s", arch,
                         weft_dialect_target(named.dialect), target);
    return status ? status : weft_device_open_as(arch, index, context->threads, &context->device, diag);
}

static weft_status open_device(weft_context *context, const char *target, const char *arch, int threads,
                               weft_diag *diag)
{
    if (threads < 0 || threads > MAX_THREADS)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the number of threads must be at most %d, not %d", MAX_THREADS,
                         threads);
    context->threads = threads;
    context->is_automatic = !target || strcmp(target, "auto") == 0;
    if (context->is_automatic && !arch)
        return weft_device_open_best(threads, &context->device, &context->passed_over, diag);
    context->simulates = target && strcmp(target, "verilog") == 0;
    context->interprets = context->simulates || (target && strcmp(target, "ref") == 0);
    if (context->is_automatic || context->interprets)
        return open_named(context, target, WEFT_DIALECT_C, 0, arch, diag);

    size_t length = strcspn(target, ":");
    weft_number index = {.i = 0};
    if (target[length] && !weft_number_parse(WEFT_U16, target + length + 1, &index))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "in the target '%s', a device's number must follow the colon",
                         target);
    for (weft_dialect_id dialect = WEFT_DIALECT_C; dialect <= WEFT_DIALECT_HIP; dialect++) {
        const char *name = weft_dialect_target(dialect);
        if (strlen(name) == length && strncmp(name, target, length) == 0)
            return open_named(context, target, dialect, (int)index.i, arch, diag);
    }
    return weft_fail(diag, WEFT_ERR_ARGUMENT,
                     "unknown target '%s'; the targets are auto, cuda, cpu, opencl, hip, ref and verilog", target);
}

static weft_context *new_context(void)
{
    weft_context *context = calloc(1, sizeof *context);
    if (context)
        atomic_init(&context->references, 1);
    return context;
}

weft_status weft_context_open(const char *target, int threads, weft_context **out, weft_diag *diag)
{
    return weft_context_open_as(target, NULL, threads, out, diag);
}

weft_status weft_context_open_as(const char *target, const char *arch, int threads, weft_context **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    weft_context *context = new_context();
    weft_status status = context ? open_device(context, target, arch, threads, diag) : weft_out_of_memory(diag);
    if (status) {
        free(context);
        return status;
    }
    const weft_device_info *device = weft_device_describe(context->device);
    context->machine = device->machine;
    context->info = (weft_context_info){
        .target = context->interprets ? (context->simulates ? "verilog" : "ref")
                                      : weft_dialect_target(device->machine.dialect),
        .name = context->interprets ? (context->simulates ? "simulator" : "interpreter") : device->name,
        .arch = context->simulates ? "Verilog-2005" : device->arch,
        .index = device->index,
        .is_gpu = device->is_gpu,
        .units = context->interprets ? 1 : device->machine.units,
        .memory_bytes = device->memory_bytes,
        .cache_bytes = device->last_cache_bytes,
        .peak_gbytes_per_s = device->peak_gbytes_per_s,
        .passed_over = context->passed_over.status ? context->passed_over.message : NULL,
    };
    *out = context;
    return WEFT_OK;
}

weft_status weft_context_open_arch(const char *arch, weft_context **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(arch, diag);
    weft_machine machine;
    weft_status status = weft_machine_named(arch, &machine, diag);
    if (status)
        return status;
    weft_context *context = new_context();
    if (!context)
        return weft_out_of_memory(diag);
    snprintf(context->arch, sizeof context->arch, "%s", arch);
    context->machine = machine;
    context->info = (weft_context_info){
        .target = weft_dialect_target(machine.dialect),
        .name = context->arch,
        .arch = context->arch,
        .index = -1,
        .is_gpu = machine.dialect != WEFT_DIALECT_C,
        .units = machine.units,
    };
    *out = context;
    return WEFT_OK;
}

weft_status weft_set_package_path(const char *folders, weft_diag *diag)
{
    return weft_nvrtc_search_also(folders ? folders : "") ? WEFT_OK : weft_out_of_memory(diag);
}

void weft_context_destroy(weft_context *context)
{
    if (!context || atomic_fetch_sub(&context->references, 1) > 1)
        return;
    weft_faults_destroy(context);
    weft_device_close(context->device);
    free(context);
}

const weft_context_info *weft_context_describe(const weft_context *context)
{
    return context ? &context->info : NULL;
}

weft_status weft_context_require_device(const weft_context *context, weft_diag *diag)
{
    if (!context->device)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s was opened as an architecture, with no device to run on",
                         context->arch);
    return weft_device_check_process(context->device, diag);
}

bool weft_context_is_lost(const weft_context *context)
{
    return context->device && weft_device_check_process(context->device, NULL) != WEFT_OK;
}

weft_status weft_context_synchronize(weft_context *context, unsigned flags, weft_diag *diag)
{
    WEFT_NEED(context, diag);
    weft_status status = weft_context_require_device(context, diag);
    if (status || (status = weft_device_finish(context->device, diag)))
        return status;
    return weft_faults_report_context(context, flags & WEFT_ALL_THREADS, diag);
}

weft_status weft_memory_allocate(weft_context *context, size_t bytes, void **address, weft_diag *diag)
{
    WEFT_NEED(address, diag);
    *address = NULL;
    WEFT_NEED(context, diag);
    weft_status status = weft_context_require_device(context, diag);
    return status ? status : weft_device_allocate(context->device, bytes, address, diag);
}

void weft_memory_free(weft_context *context, void *address)
{
    if (context && context->device)
        weft_device_free(context->device, address);
}

weft_status weft_memory_upload(weft_context *context, void *to, const void *from_host, size_t bytes, void *stream,
                               weft_diag *diag)
{
    WEFT_NEED(context, diag);
    weft_status status = weft_context_require_device(context, diag);
    if (status || !bytes)
        return status;
    WEFT_NEED(to, diag);
    WEFT_NEED(from_host, diag);
    return weft_device_upload(context->device, to, from_host, bytes, stream, diag);
}

weft_status weft_memory_download(weft_context *context, void *to_host, const void *from, size_t bytes, void *stream,
                                 weft_diag *diag)
{
    WEFT_NEED(context, diag);
    weft_status status = weft_context_require_device(context, diag);
    if (status || !bytes)
        return status;
    WEFT_NEED(to_host, diag);
    WEFT_NEED(from, diag);
    return weft_device_download(context->device, to_host, from, bytes, stream, diag);
}
