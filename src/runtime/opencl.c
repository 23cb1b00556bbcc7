/* Memory and launches on OpenCL.
 *
 * OpenCL 1.2 has buffers but no addresses. Each buffer therefore reserves as much of the host's address space, which
 * nothing may touch, and an address in that range stands for an offset in the buffer. */
#include "runtime/opencl.h"

#include "base/arena.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { /* From cl.h. */
       ERROR_ALLOCATION = -4,
       ERROR_HOST_MEMORY = -6,
       ERROR_MISALIGNED = -13,
       ERROR_NOT_A_BUFFER = -38,
       MEM_READ_WRITE = 1,
       BUFFER_REGION = 0x1220
};

enum { MAX_ARGS = 256 };

typedef struct weft_opencl_buffer {
    struct weft_opencl_buffer *next;
    void *handle, *start;
    size_t bytes;
} buffer;

typedef struct place {
    void *handle; /* NULL for an address in no buffer. */
    size_t offset, bytes_left;
} place;

weft_status weft_opencl_check(int result, const char *action, weft_diag *diag)
{
    static const struct {
        int result;
        const char *text;
    } reasons[] = {{ERROR_ALLOCATION, "out of device memory"},
                   {-5, "out of resources, or a kernel has crashed"},
                   {ERROR_HOST_MEMORY, "out of host memory"},
                   {ERROR_MISALIGNED, "an address is not aligned within its allocation"},
                   {-30, "a range is outside its allocation"},
                   {ERROR_NOT_A_BUFFER, "an address is not in this device's memory"},
                   {-42, "the binary is not for this device"},
                   {-46, "the program has no such kernel"},
                   {-54, "the block is too large for this kernel"}};
    if (result == 0)
        return WEFT_OK;
    const char *text = "the driver refuses";
    for (size_t k = 0; k < sizeof reasons / sizeof *reasons; k++)
        if (reasons[k].result == result)
            text = reasons[k].text;
    return weft_fail(diag,
                     result == ERROR_ALLOCATION || result == ERROR_HOST_MEMORY ? WEFT_ERR_MEMORY : WEFT_ERR_DEVICE,
                     "OpenCL cannot %s: %s (error %d)", action, text, result);
}

static void close_opencl(weft_device *device)
{
    weft_opencl *opencl = (weft_opencl *)device;
    if (weft_device_check_process(device, NULL))
        return;
    if (opencl->queue) {
        opencl->cl.Finish(opencl->queue);
        opencl->cl.ReleaseCommandQueue(opencl->queue);
    }
    if (opencl->context)
        opencl->cl.ReleaseContext(opencl->context);
}

/* One byte more than the buffer has, so that its end is not the start of another. */
static size_t reserved_bytes(const buffer *b)
{
    return b->bytes + 1;
}

static void destroy_buffer(const weft_opencl *opencl, buffer *b)
{
    if (b->handle && weft_device_check_process(&opencl->base, NULL) == WEFT_OK)
        opencl->cl.ReleaseMemObject(b->handle);
    if (b->start != MAP_FAILED)
        munmap(b->start, reserved_bytes(b));
    free(b);
}

/* Drivers allocate on first use, when it is too late to refuse; so keep count. */
static bool enlist(weft_opencl *opencl, buffer *b)
{
    weft_lock_acquire(&opencl->lock);
    bool fits = opencl->live_bytes + b->bytes <= (uint64_t)opencl->base.info.memory_bytes;
    if (fits) {
        opencl->live_bytes += b->bytes;
        b->next = opencl->buffers;
        opencl->buffers = b;
    }
    weft_lock_release(&opencl->lock);
    return fits;
}

static weft_status allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    if (bytes > opencl->largest_buffer_bytes)
        return weft_fail(diag, WEFT_ERR_MEMORY,
                         "%zu bytes do not fit in the memory of %s, whose largest buffer has %llu", bytes,
                         device->info.name, (unsigned long long)opencl->largest_buffer_bytes);
    buffer *b = calloc(1, sizeof *b);
    if (!b)
        return weft_fail_no_memory(diag);
    int result;
    b->bytes = bytes;
    b->handle = opencl->cl.CreateBuffer(opencl->context, MEM_READ_WRITE, bytes, NULL, &result);
    b->start = mmap(NULL, reserved_bytes(b), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (result != 0 || b->start == MAP_FAILED || !enlist(opencl, b)) {
        destroy_buffer(opencl, b);
        return weft_fail_to_fit(device, bytes, diag);
    }
    *address = b->start;
    return WEFT_OK;
}

static void release(weft_device *device, void *address)
{
    weft_opencl *opencl = (weft_opencl *)device;
    weft_lock_acquire(&opencl->lock);
    buffer **link = &opencl->buffers;
    while (*link && (*link)->start != address)
        link = &(*link)->next;
    buffer *b = *link;
    if (b) {
        *link = b->next;
        opencl->live_bytes -= b->bytes;
        destroy_buffer(opencl, b);
    }
    weft_lock_release(&opencl->lock);
}

static place locate_locked(const weft_opencl *opencl, const void *address)
{
    for (const buffer *b = opencl->buffers; b; b = b->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)b->start;
        if (offset <= b->bytes)
            return (place){b->handle, offset, b->bytes - offset};
    }
    return (place){0};
}

static place locate(weft_opencl *opencl, const void *address)
{
    weft_lock_acquire(&opencl->lock);
    place found = locate_locked(opencl, address);
    weft_lock_release(&opencl->lock);
    return found;
}

static weft_status copy(weft_device *device, weft_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, weft_diag *diag)
{
    (void)stream;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    const weft_opencl_api *cl = &opencl->cl;
    place target = locate(opencl, to), source = locate(opencl, from);
    int result = ERROR_NOT_A_BUFFER;
    if (direction == WEFT_TO_DEVICE && target.handle)
        result = cl->EnqueueWriteBuffer(opencl->queue, target.handle, true, target.offset, bytes, from, 0, NULL, NULL);
    else if (direction == WEFT_TO_HOST && source.handle)
        result = cl->EnqueueReadBuffer(opencl->queue, source.handle, true, source.offset, bytes, to, 0, NULL, NULL);
    else if (target.handle && source.handle)
        result = cl->EnqueueCopyBuffer(opencl->queue, source.handle, target.handle, source.offset, target.offset, bytes,
                                       0, NULL, NULL);
    return weft_opencl_check(result, "copy", diag);
}

static weft_status fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag)
{
    (void)stream;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    place target = locate(opencl, to);
    int result = ERROR_NOT_A_BUFFER;
    if (target.handle)
        result =
            opencl->cl.EnqueueFillBuffer(opencl->queue, target.handle, &byte, 1, target.offset, bytes, 0, NULL, NULL);
    return weft_opencl_check(result, "fill memory", diag);
}

static weft_status synchronize(weft_device *device, void *stream, weft_diag *diag)
{
    (void)stream;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    const weft_opencl *opencl = (weft_opencl *)device;
    return weft_opencl_check(opencl->cl.Finish(opencl->queue), "finish its work", diag);
}

/* OpenCL leaves it undefined what a kernel does with sub-buffers that overlap, or with one and its parent. So where
 * several arguments lie in one buffer, each gets the part of it up to the next. */
typedef struct part {
    place at;
    void *handle;    /* What the kernel gets. NULL for an address with nothing after it, which is an empty array's. */
    bool is_created; /* It is a sub-buffer, and no earlier argument has it. */
} part;

static int make_part(const weft_opencl *opencl, part *parts, int count, part *own)
{
    size_t region[] = {own->at.offset, own->at.bytes_left};
    if (!region[1])
        return 0;
    for (const part *other = parts; other < parts + count; other++) {
        if (other->at.handle != own->at.handle || other->at.offset < region[0])
            continue;
        if (other->at.offset > region[0]) {
            region[1] = WEFT_MIN(region[1], other->at.offset - region[0]);
        } else if (other < own) {
            own->handle = other->handle;
            return 0;
        }
    }
    int result = 0;
    bool is_whole = !region[0] && region[1] == own->at.bytes_left;
    own->handle = is_whole ? own->at.handle
                           : opencl->cl.CreateSubBuffer(own->at.handle, MEM_READ_WRITE, BUFFER_REGION, region, &result);
    own->is_created = !is_whole && result == 0;
    return result;
}

static int pass_arguments(const weft_opencl *opencl, void *kernel, const weft_launch *call, part *parts)
{
    int result = 0;
    for (int k = 0; k < call->arg_count; k++) {
        const void *address = call->arg_bytes[k] == WEFT_ADDRESS_ARG ? *(void *const *)call->args[k] : NULL;
        parts[k] = (part){.at = locate_locked(opencl, address)};
        result = address && !parts[k].at.handle ? ERROR_NOT_A_BUFFER : result;
    }
    for (int k = 0; result == 0 && k < call->arg_count; k++) {
        if (call->arg_bytes[k] != WEFT_ADDRESS_ARG)
            result = opencl->cl.SetKernelArg(kernel, (unsigned)k, (size_t)call->arg_bytes[k], call->args[k]);
        else if ((result = make_part(opencl, parts, call->arg_count, &parts[k])) == 0)
            result = opencl->cl.SetKernelArg(kernel, (unsigned)k, sizeof parts[k].handle, &parts[k].handle);
    }
    return result;
}

static weft_status launch(weft_device *device, void *function, const weft_launch *call, void *stream, weft_diag *diag)
{
    (void)stream;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    size_t local = (size_t)call->threads, global;
    if (__builtin_mul_overflow(local, call->blocks, &global))
        return weft_fail(diag, WEFT_ERR_MEMORY, "the launch's number of threads overflows");
    part parts[MAX_ARGS];
    assert(call->arg_count <= MAX_ARGS);
    weft_lock_acquire(&opencl->lock);
    int result = pass_arguments(opencl, function, call, parts);
    if (result == 0)
        result = opencl->cl.EnqueueNDRangeKernel(opencl->queue, function, 1, NULL, &global, &local, 0, NULL, NULL);
    weft_lock_release(&opencl->lock);
    for (int k = 0; k < call->arg_count; k++) /* The queue keeps them for as long as it needs them. */
        if (parts[k].is_created)
            opencl->cl.ReleaseMemObject(parts[k].handle);
    return weft_opencl_check(result, "launch the kernel", diag);
}

const weft_backend weft_opencl_backend = {.close = close_opencl,
                                          .allocate = allocate,
                                          .release = release,
                                          .copy = copy,
                                          .fill = fill,
                                          .synchronize = synchronize,
                                          .compile = weft_opencl_compile,
                                          .load = weft_opencl_load,
                                          .unload = weft_opencl_unload,
                                          .find = weft_opencl_find,
                                          .launch = launch,
                                          .forget = weft_opencl_forget};
