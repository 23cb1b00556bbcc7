/* The real OpenCL driver, made to look like another's, and strict about what OpenCL leaves undefined. */
#include "runtime/opencl.h"
#include "common.h"

#define DECLARE(result, name, parameters) result real_##name parameters;
WEFT_OPENCL_FUNCTIONS(DECLARE)

enum { /* From cl.h. */
       TYPE_CPU = 1 << 1,
       TYPE_GPU = 1 << 2,
       DEVICE_TYPE = 0x1000,
       DEVICE_DOUBLE_FP_CONFIG = 0x1032
};

enum { MAX_ARGS = 256 };

static _Thread_local struct { /* What the thread has prepared since its last launch. */
    struct part {
        void *handle, *parent;
        size_t start, end;
    } parts[MAX_ARGS];
    void *args[MAX_ARGS];
    int part_count, arg_count;
} next;

int clGetDeviceIDs(void *platform, uint64_t type, unsigned room, void **devices, unsigned *count)
{
    if (setting("STAND_IN_OPENCL_GPU", NULL) && (type == TYPE_CPU || type == TYPE_GPU))
        type ^= TYPE_CPU | TYPE_GPU;
    return real_GetDeviceIDs(platform, type, room, devices, count);
}

int clGetDeviceInfo(void *device, unsigned name, size_t room, void *value, size_t *bytes)
{
    int result = real_GetDeviceInfo(device, name, room, value, bytes);
    if (name == DEVICE_TYPE && setting("STAND_IN_OPENCL_GPU", NULL))
        *(uint64_t *)value = TYPE_GPU;
    if (name == DEVICE_DOUBLE_FP_CONFIG && setting("STAND_IN_OPENCL_NO_F64", NULL))
        *(uint64_t *)value = 0;
    return result;
}

void *clCreateProgramWithSource(void *context, unsigned count, const char **texts, const size_t *lengths, int *error)
{
    const char *both[] = {setting("STAND_IN_OPENCL_NO_F64", NULL) ? "#pragma GCC poison double\n" : "\n", texts[0]};
    return real_CreateProgramWithSource(context, 2, both, NULL, error);
}

void *clCreateSubBuffer(void *buffer, uint64_t flags, unsigned kind, const size_t *region, int *error)
{
    record(__func__, "");
    void *handle = real_CreateSubBuffer(buffer, flags, kind, region, error);
    next.parts[next.part_count++] = (struct part){handle, buffer, region[0], region[0] + region[1]};
    return handle;
}

int clSetKernelArg(void *kernel, unsigned position, size_t bytes, const void *value)
{
    if (bytes == sizeof(void *))
        next.args[next.arg_count++] = *(void *const *)value;
    return real_SetKernelArg(kernel, position, bytes, value);
}

int clEnqueueNDRangeKernel(void *queue, void *kernel, unsigned rank, const size_t *origin, const size_t *global,
                           const size_t *local, unsigned zero, void *none, void **event)
{
    for (const struct part *a = next.parts; a < next.parts + next.part_count; a++) {
        for (const struct part *b = next.parts; b < a; b++)
            if (a->parent == b->parent && a->start < b->end && b->start < a->end)
                misuse(__func__, "was given sub-buffers that overlap");
        for (int k = 0; k < next.arg_count; k++)
            if (next.args[k] == a->parent)
                misuse(__func__, "was given a sub-buffer and its parent");
    }
    next.part_count = next.arg_count = 0;
    return real_EnqueueNDRangeKernel(queue, kernel, rank, origin, global, local, zero, none, event);
}
