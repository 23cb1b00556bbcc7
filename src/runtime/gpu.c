/* Memory, modules and launches on CUDA and HIP. */
#include "runtime/gpu.h"

#include "base/type.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { /* From cuda.h. HIP has the same number for the first. */
       ERROR_OUT_OF_MEMORY = 2,
       JIT_ERROR_LOG = 5,
       JIT_ERROR_LOG_BYTES = 6,
       FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8,
       MAP_PROMOTE_128_BYTES = 2,
       CAPTURE_MODE_RELAXED = 2 /* Lets a thread allocate during a capture. HIP has the same number. */
};

weft_status weft_gpu_check(const weft_gpu *gpu, int result, const char *action, weft_diag *diag)
{
    if (result == 0)
        return WEFT_OK;
    const char *text = NULL;
    if (gpu->hip_error_text)
        text = gpu->hip_error_text(result);
    else if (gpu->driver.error_text)
        gpu->driver.error_text(result, &text);
    return weft_fail(diag, result == ERROR_OUT_OF_MEMORY ? WEFT_ERR_MEMORY : WEFT_ERR_DEVICE,
                     "%s cannot %s: %s (error %d)", gpu->is_hip ? "HIP" : "CUDA", action, text ? text : "unknown fault",
                     result);
}

weft_status weft_gpu_enter(const weft_gpu *gpu, weft_gpu_scope *scope, weft_diag *diag)
{
    *scope = (weft_gpu_scope){0};
    if (gpu->base.info.index < 0)
        return weft_fail(diag, WEFT_ERR_DEVICE, "%s is an architecture, not a device: it can only be compiled for",
                         gpu->base.info.arch);
    if (weft_device_check_process(&gpu->base, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = gpu->is_hip ? gpu->driver.get_device(&scope->device) : gpu->driver.get_context(&scope->context);
    scope->switched = gpu->is_hip ? scope->device != gpu->handle : scope->context != gpu->context;
    if (result == 0 && scope->switched)
        result = gpu->is_hip ? gpu->driver.set_device(gpu->handle) : gpu->driver.set_context(gpu->context);
    return weft_gpu_check(gpu, result, "select the device", diag);
}

weft_status weft_gpu_leave(const weft_gpu *gpu, const weft_gpu_scope *scope, int result, const char *action,
                           weft_diag *diag)
{
    if (scope->switched && gpu->is_hip)
        gpu->driver.set_device(scope->device);
    else if (scope->switched)
        gpu->driver.set_context(scope->context);
    return weft_gpu_check(gpu, result, action, diag);
}

static void close_gpu(weft_device *device)
{
    weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_end_timing(gpu);
    if (gpu->context && weft_device_check_process(device, NULL) == WEFT_OK)
        gpu->driver.release_context(gpu->handle);
}

/* With unified addressing, which every 64-bit driver has, mapped memory has one address on the host and the device. */
static weft_status allocate_either(const weft_gpu *gpu, bool is_mapped, size_t bytes, void **address, weft_diag *diag)
{
    enum { HOST_MAPPED = 2, HIP_HOST_COHERENT = 0x40000000 };
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int mode = CAPTURE_MODE_RELAXED;
    gpu->driver.swap_capture_mode(&mode);
    int result = is_mapped
                     ? gpu->driver.allocate_mapped(address, bytes, HOST_MAPPED | (gpu->is_hip ? HIP_HOST_COHERENT : 0))
                     : gpu->driver.allocate(address, bytes);
    gpu->driver.swap_capture_mode(&mode);
    return weft_gpu_leave(gpu, &scope, result, is_mapped ? "allocate pinned memory" : "allocate", diag);
}

static weft_status allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    weft_status status = allocate_either((weft_gpu *)device, false, bytes, address, diag);
    return status == WEFT_ERR_MEMORY ? weft_fail_to_fit(device, bytes, diag) : status;
}

/* For what cannot usefully fail: after a fault the context refuses everything, and takes its objects with it. */
static void discard(const weft_gpu *gpu, int (*destroy)(void *), void *object)
{
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, NULL) == WEFT_OK)
        weft_gpu_leave(gpu, &scope, destroy(object), "free", NULL);
}

static void release(weft_device *device, void *address)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    discard(gpu, gpu->driver.release, address);
}

static weft_status copy(weft_device *device, weft_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = direction == WEFT_TO_DEVICE ? gpu->driver.upload(to, from, bytes, stream)
                 : direction == WEFT_TO_HOST ? gpu->driver.download(to, from, bytes, stream)
                                             : gpu->driver.copy(to, from, bytes, stream);
    if (result == 0 && direction != WEFT_WITHIN_DEVICE)
        result = gpu->driver.synchronize(stream);
    return weft_gpu_leave(gpu, &scope, result, "copy", diag);
}

static weft_status fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    return weft_gpu_leave(gpu, &scope, gpu->driver.fill(to, byte, bytes, stream), "fill memory", diag);
}

static weft_status synchronize(weft_device *device, void *stream, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    return weft_gpu_leave(gpu, &scope, gpu->driver.synchronize(stream), "finish its work", diag);
}

static weft_status finish(weft_device *device, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    return weft_gpu_leave(gpu, &scope, gpu->driver.finish(), "finish its work", diag);
}

static bool is_capturing(weft_device *device, void *stream)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    int status = 0;
    return weft_gpu_enter(gpu, &scope, NULL) == WEFT_OK &&
           weft_gpu_leave(gpu, &scope, gpu->driver.capture_status(stream, &status), "ask", NULL) == WEFT_OK && status;
}

static weft_status allocate_mapped(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    return allocate_either((weft_gpu *)device, true, bytes, address, diag);
}

static void release_mapped(weft_device *device, void *address)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    discard(gpu, gpu->driver.release_mapped, address);
}

static weft_status load(weft_device *device, const weft_binary *binary, void **module, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    char log[WEFT_MESSAGE_BYTES / 2] = "";
    int options[] = {JIT_ERROR_LOG, JIT_ERROR_LOG_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)};
    int result = gpu->driver.load(module, binary->bytes, gpu->is_hip ? 0 : 2, options, values);
    weft_status status = weft_gpu_leave(gpu, &scope, result, "load the kernel", diag);
    return status != WEFT_OK && diag && log[0] ? weft_fail(diag, status, "%s\n%s", diag->message, log) : status;
}

static void unload(weft_device *device, void *module)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    discard(gpu, gpu->driver.unload, module);
}

/* Beyond 48 KiB a CUDA function has to opt in. The limit only rises, since an earlier entry may share the function. */
static int allow_shared(const weft_driver *driver, void *function, int bytes)
{
    int allowed = 0, result = driver->get_attribute(&allowed, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, function);
    if (result != 0 || allowed >= bytes)
        return result;
    return driver->set_attribute(function, FUNCTION_MAX_DYNAMIC_SHARED_BYTES, bytes);
}

static weft_status find(weft_device *device, void *module, const char *name, int64_t max_shared_bytes, void **function,
                        weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_acts_as_older(gpu) && max_shared_bytes > gpu->own_shared_bytes)
        return weft_fail(diag, WEFT_ERR_DEVICE,
                         "this plan for %s needs %" PRId64
                         " bytes of shared memory in a block, and this GPU has %" PRId64,
                         device->info.arch, max_shared_bytes, gpu->own_shared_bytes);
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = gpu->driver.find(function, module, name);
    if (result != 0 || gpu->is_hip)
        return weft_gpu_leave(gpu, &scope, result, "find it", diag);
    result = allow_shared(&gpu->driver, *function, (int)max_shared_bytes);
    return weft_gpu_leave(gpu, &scope, result, "give it its shared memory", diag);
}

static int launch_early(const weft_gpu *gpu, void *function, const weft_launch *call, void *stream)
{
    enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
    const struct { /* CUlaunchAttribute */
        int id;
        _Alignas(8) int value[16];
    } attribute = {PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    const struct { /* CUlaunchConfig */
        unsigned grid[3], block[3], shared_bytes;
        void *stream;
        const void *attributes;
        unsigned attribute_count;
    } config = {{(unsigned)call->blocks, 1, 1},
                {(unsigned)call->threads, 1, 1},
                (unsigned)call->shared_bytes,
                stream,
                &attribute,
                1};
    return gpu->driver.launch_with(&config, function, call->args, NULL);
}

static weft_status launch(weft_device *device, void *function, const weft_launch *call, void *stream, weft_diag *diag)
{
    const weft_gpu *gpu = (weft_gpu *)device;
    if (call->blocks > INT32_MAX)
        return weft_fail(diag, WEFT_ERR_MEMORY, "%lld blocks are more than one launch can have",
                         (long long)call->blocks);
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int result = call->follows ? launch_early(gpu, function, call, stream)
                               : gpu->driver.launch(function, (unsigned)call->blocks, 1, 1, (unsigned)call->threads, 1,
                                                    1, (unsigned)call->shared_bytes, stream, call->args, NULL);
    return weft_gpu_leave(gpu, &scope, result, "launch the kernel", diag);
}

static weft_status encode_map(weft_device *device, const weft_tile_view *view, weft_tile_map *map, weft_diag *diag)
{
    /* CUtensorMapDataType. A copy does not mind a sign, but a reducing store does. */
    static const int types[WEFT_TYPE_COUNT] = {
        [WEFT_I16] = 1, [WEFT_U16] = 1, [WEFT_U32] = 2, [WEFT_I32] = 3, [WEFT_U64] = 4,
        [WEFT_I64] = 5, [WEFT_F16] = 6, [WEFT_F32] = 7, [WEFT_F64] = 8, [WEFT_BF16] = 9};
    int steps[WEFT_TILE_MAP_RANK];
    for (int axis = 0; axis < view->rank; axis++)
        steps[axis] = 1 + view->gaps[axis];
    const weft_gpu *gpu = (weft_gpu *)device;
    if (gpu->is_hip)
        return weft_fail(diag, WEFT_ERR_DEVICE, "HIP has no tensor maps");
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    int swizzle = view->swizzle_bytes == 128 ? 3 : view->swizzle_bytes / 32;
    int result = gpu->driver.encode_map(map, types[view->type], (uint32_t)view->rank, view->address, view->dims,
                                        view->stride_bytes + 1, view->box, steps, 0, swizzle, MAP_PROMOTE_128_BYTES, 0);
    return weft_gpu_leave(gpu, &scope, result, "encode a tensor map", diag);
}

const weft_backend weft_gpu_backend = {.close = close_gpu,
                                       .allocate = allocate,
                                       .release = release,
                                       .copy = copy,
                                       .fill = fill,
                                       .synchronize = synchronize,
                                       .compile = weft_gpu_compile,
                                       .load = load,
                                       .unload = unload,
                                       .find = find,
                                       .launch = launch,
                                       .encode_map = encode_map,
                                       .sample = weft_gpu_sample,
                                       .finish = finish,
                                       .is_capturing = is_capturing,
                                       .allocate_mapped = allocate_mapped,
                                       .release_mapped = release_mapped};
