/* Opening and closing devices, and the choice that `auto` makes. */
#include "runtime/backend.h"
#include "runtime/cache.h"

#include <stdlib.h>
#include <string.h>

const char *weft_dialect_target(weft_dialect_id dialect)
{
    static const char *const targets[] = {[WEFT_DIALECT_C] = "cpu",
                                          [WEFT_DIALECT_CUDA] = "cuda",
                                          [WEFT_DIALECT_OPENCL] = "opencl",
                                          [WEFT_DIALECT_HIP] = "hip"};
    return targets[dialect];
}

void *weft_device_create(const weft_backend *backend, size_t bytes, weft_diag *diag)
{
    weft_device *device = calloc(1, bytes);
    if (!device) {
        weft_fail_no_memory(diag);
        return NULL;
    }
    device->backend = backend;
    device->info.identity = device->identity;
    device->info.compiler_path = device->compiler_path;
    return device;
}

static weft_status close_unless_open(weft_status status, weft_device **device)
{
    if (status != WEFT_OK) {
        weft_device_close(*device);
        *device = NULL;
    }
    return status;
}

static weft_status open_driver(weft_dialect_id dialect, int index, bool gpus_only, weft_device **out, weft_diag *diag)
{
    *out = NULL;
    return dialect == WEFT_DIALECT_OPENCL ? weft_opencl_open(index, gpus_only, out, diag)
                                          : weft_gpu_open(dialect, index, out, diag);
}

weft_status weft_device_open(weft_dialect_id dialect, int index, int threads, weft_device **out, weft_diag *diag)
{
    *out = NULL;
    if (index < 0 || threads < 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a device's number and its threads cannot be negative");
    if (weft_cache_check_limit(diag))
        return WEFT_ERR_ARGUMENT;
    return close_unless_open(dialect == WEFT_DIALECT_C ? weft_cpu_open(index, threads, out, diag)
                                                       : open_driver(dialect, index, false, out, diag),
                             out);
}

weft_status weft_device_open_as(const char *arch, int index, int threads, weft_device **out, weft_diag *diag)
{
    *out = NULL;
    weft_machine named;
    weft_status status = weft_machine_named(arch, &named, diag);
    if (status || (status = weft_device_open(named.dialect, index, threads, out, diag)))
        return status;
    if (named.dialect == WEFT_DIALECT_CUDA)
        return close_unless_open(weft_gpu_act_as(*out, &named, diag), out);
    const char *own = (*out)->info.arch;
    size_t length = strcspn(arch, ":"); /* AMD's features follow a colon. */
    if (strncmp(own, arch, length) != 0 || strcspn(own, ":") != length)
        status =
            weft_fail(diag, WEFT_ERR_DEVICE,
                      "this device is %s, not %s; only a CUDA GPU runs the plans of another architecture", own, arch);
    return close_unless_open(status, out);
}

/* The first GPU of a dialect that can run kernels. `passed_over` keeps the first reason why one cannot. */
static bool open_usable_gpu(weft_dialect_id dialect, weft_device **out, weft_diag *passed_over)
{
    for (int index = 0;; index++) {
        weft_diag diag;
        weft_status status = open_driver(dialect, index, true, out, &diag);
        if (status == WEFT_OK && (*out)->compiler_fault.status == WEFT_OK)
            return true;
        bool is_present = *out && (*out)->is_present, has_driver = *out && (*out)->generation == weft_fork_generation();
        if (is_present && passed_over->status == WEFT_OK)
            weft_fail(passed_over, WEFT_ERR_DEVICE, "the GPU %s:%d cannot be used: %s", weft_dialect_target(dialect),
                      index, status ? diag.message : (*out)->compiler_fault.message);
        close_unless_open(WEFT_ERR_DEVICE, out);
        if (!is_present || !has_driver)
            return false;
    }
}

weft_status weft_device_open_best(int threads, weft_device **out, weft_diag *passed_over, weft_diag *diag)
{
    *out = NULL;
    *passed_over = (weft_diag){0};
    if (weft_cache_check_limit(diag))
        return WEFT_ERR_ARGUMENT;
    if (open_usable_gpu(WEFT_DIALECT_CUDA, out, passed_over) || open_usable_gpu(WEFT_DIALECT_HIP, out, passed_over) ||
        open_usable_gpu(WEFT_DIALECT_OPENCL, out, passed_over))
        return WEFT_OK;
    return weft_device_open(WEFT_DIALECT_C, 0, threads, out, diag);
}

weft_status weft_device_open_arch(const char *arch, weft_device **out, weft_diag *diag)
{
    *out = NULL;
    return close_unless_open(weft_gpu_open_arch(arch, out, diag), out);
}

static bool is_cuda_or_hip(const weft_machine *machine)
{
    return machine->dialect == WEFT_DIALECT_CUDA || machine->dialect == WEFT_DIALECT_HIP;
}

void weft_device_specify(const weft_device *device, weft_device_spec *spec)
{
    *spec = (weft_device_spec){.machine = device->info.machine, .index = device->info.index};
    memcpy(spec->arch, device->info.arch, sizeof spec->arch);
    if (is_cuda_or_hip(&spec->machine))
        weft_gpu_specify(device, spec);
}

weft_status weft_device_open_like(const weft_device_spec *spec, bool runs, weft_device **out, weft_diag *diag)
{
    *out = NULL;
    if (is_cuda_or_hip(&spec->machine))
        return close_unless_open(weft_gpu_open_like(spec, runs, out, diag), out);
    return weft_device_open(spec->machine.dialect, spec->index, spec->machine.units, out, diag);
}

void weft_device_close(weft_device *device)
{
    if (device)
        device->backend->close(device);
    free(device);
}
