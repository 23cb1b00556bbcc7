/* Finds an OpenCL device, and asks what it is. The GPUs of all platforms are numbered first. */
#include "base/arena.h"
#include "runtime/affinity.h"
#include "runtime/opencl.h"
#include "runtime/system.h"

#include <stdio.h>
#include <unistd.h>

#define SYMBOL(result, name, parameters) {"cl" #name, offsetof(weft_opencl_api, name)},

enum { /* From cl.h. */
       TYPE_CPU = 1 << 1,
       TYPE_GPU = 1 << 2,
       TYPE_ACCELERATOR = 1 << 3,
       CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
       DEVICE_TYPE = 0x1000,
       DEVICE_MAX_COMPUTE_UNITS = 0x1002,
       DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
       DEVICE_MAX_CLOCK_FREQUENCY = 0x100C,
       DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
       DEVICE_SINGLE_FP_CONFIG = 0x101B,
       DEVICE_GLOBAL_MEM_CACHE_SIZE = 0x101E,
       DEVICE_GLOBAL_MEM_SIZE = 0x101F,
       DEVICE_LOCAL_MEM_SIZE = 0x1023,
       DEVICE_NAME = 0x102B,
       DRIVER_VERSION = 0x102D,
       DEVICE_VERSION = 0x102F,
       DEVICE_DOUBLE_FP_CONFIG = 0x1032,
       CONTEXT_PLATFORM = 0x1084,
       EVENT_STATUS = 0x11D3
};

enum { MAX_LISTED = 64, MAX_BLOCK_THREADS = 1024, TEXT_BYTES = 256 };

/* The field is 4 or 8 bytes wide, and Weft's hosts are little-endian. */
static int64_t ask(const weft_opencl *opencl, unsigned name)
{
    int64_t value = 0;
    opencl->cl.GetDeviceInfo(opencl->handle, name, sizeof value, &value, NULL);
    return value;
}

static const char *ask_text(const weft_opencl *opencl, unsigned name, char text[TEXT_BYTES])
{
    return opencl->cl.GetDeviceInfo(opencl->handle, name, TEXT_BYTES, text, NULL) == 0 ? text : "unknown";
}

static void describe(weft_opencl *opencl)
{
    weft_device_info *info = &opencl->base.info;
    weft_machine_named("opencl", &info->machine, NULL);
    info->machine.units = (int)ask(opencl, DEVICE_MAX_COMPUTE_UNITS);
    info->machine.max_threads = (int)WEFT_MIN(ask(opencl, DEVICE_MAX_WORK_GROUP_SIZE), MAX_BLOCK_THREADS);
    info->machine.shared_bytes = ask(opencl, DEVICE_LOCAL_MEM_SIZE);
    info->machine.lacks_f64 = !ask(opencl, DEVICE_DOUBLE_FP_CONFIG);
    info->last_cache_bytes = ask(opencl, DEVICE_GLOBAL_MEM_CACHE_SIZE);
    if (info->last_cache_bytes > 0)
        info->machine.l2_bytes = info->last_cache_bytes;
    info->is_gpu = !(ask(opencl, DEVICE_TYPE) & TYPE_CPU);
    info->memory_bytes = ask(opencl, DEVICE_GLOBAL_MEM_SIZE);
    info->clock_ghz = 1e-3 * (double)ask(opencl, DEVICE_MAX_CLOCK_FREQUENCY);
    opencl->largest_buffer_bytes = (uint64_t)ask(opencl, DEVICE_MAX_MEM_ALLOC_SIZE);
    opencl->build_options = ask(opencl, DEVICE_SINGLE_FP_CONFIG) & CORRECTLY_ROUNDED_DIVIDE_SQRT
                                ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                : "-cl-std=CL1.2 -w";

    char name[TEXT_BYTES], version[TEXT_BYTES], driver[TEXT_BYTES];
    snprintf(info->name, sizeof info->name, "%.127s", ask_text(opencl, DEVICE_NAME, name));
    snprintf(info->arch, sizeof info->arch, "opencl");
    snprintf(opencl->base.identity, sizeof opencl->base.identity, "%s, %s, %s %s", info->name,
             ask_text(opencl, DEVICE_VERSION, version), ask_text(opencl, DRIVER_VERSION, driver),
             opencl->build_options);
}

static weft_status find_device(weft_opencl *opencl, int index, bool gpus_only, void **platform, weft_diag *diag)
{
    static const uint64_t types[] = {TYPE_GPU, TYPE_ACCELERATOR, TYPE_CPU};
    void *platforms[MAX_LISTED], *devices[MAX_LISTED];
    unsigned platform_count = 0, seen = 0;
    if (opencl->cl.GetPlatformIDs(MAX_LISTED, platforms, &platform_count) != 0 || !platform_count)
        return weft_fail(diag, WEFT_ERR_DEVICE, "no OpenCL driver is installed (pocl-opencl-icd is one for the CPU)");
    for (int type = 0; type < (gpus_only ? 1 : WEFT_COUNT(types)); type++) {
        for (unsigned k = 0; k < WEFT_MIN(platform_count, MAX_LISTED); k++) {
            unsigned count = 0;
            if (opencl->cl.GetDeviceIDs(platforms[k], types[type], MAX_LISTED, devices, &count) != 0)
                continue;
            count = WEFT_MIN(count, MAX_LISTED);
            if ((unsigned)index < seen + count) {
                opencl->base.is_present = types[type] == TYPE_GPU;
                opencl->handle = devices[(unsigned)index - seen];
                *platform = platforms[k];
                return WEFT_OK;
            }
            seen += count;
        }
    }
    return weft_fail(diag, WEFT_ERR_DEVICE, "there is no OpenCL device %d: the drivers find %u", index, seen);
}

/* If another library started the driver before a fork, its threads are gone, and nothing in a queue ever completes. */
static bool answers(const weft_opencl *opencl)
{
    enum { PATIENCE_SECONDS = 5, PAUSE_MICROSECONDS = 200, COMPLETE = 0 };
    const weft_opencl_api *cl = &opencl->cl;
    void *event;
    if (cl->EnqueueMarkerWithWaitList(opencl->queue, 0, NULL, &event) != 0)
        return false;
    cl->Flush(opencl->queue);
    int state = -1;
    double limit = weft_clock_seconds() + PATIENCE_SECONDS;
    while (cl->GetEventInfo(event, EVENT_STATUS, sizeof state, &state, NULL) == 0 && state > COMPLETE &&
           weft_clock_seconds() < limit)
        usleep(PAUSE_MICROSECONDS);
    cl->ReleaseEvent(event);
    return state == COMPLETE;
}

static weft_status start_device(weft_opencl *opencl, int index, bool gpus_only, weft_diag *diag)
{
    void *platform = NULL;
    weft_status status = find_device(opencl, index, gpus_only, &platform, diag);
    if (status != WEFT_OK)
        return status;
    describe(opencl);
    int result;
    const intptr_t properties[] = {CONTEXT_PLATFORM, (intptr_t)platform, 0};
    opencl->context = opencl->cl.CreateContext(properties, 1, &opencl->handle, NULL, NULL, &result);
    if (result == 0)
        opencl->queue = opencl->cl.CreateCommandQueue(opencl->context, opencl->handle, 0, &result);
    if (result == 0 && weft_may_be_forked() && !answers(opencl)) {
        opencl->queue = opencl->context = NULL; /* Closing them would hang. */
        return weft_fail_after_fork(WEFT_DIALECT_OPENCL, diag);
    }
    return weft_opencl_check(result, "open the device", diag);
}

weft_status weft_opencl_open(int index, bool gpus_only, weft_device **out, weft_diag *diag)
{
    static const weft_symbol symbols[] = {WEFT_OPENCL_FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libOpenCL.so.1", NULL};
    static weft_lock lock;      /* Guards the next two. */
    static unsigned started_in; /* The generation of the process that started the drivers. */
    static bool has_seen_gpu;
    weft_opencl *opencl = weft_device_create(&weft_opencl_backend, sizeof *opencl, diag);
    if (!opencl)
        return WEFT_ERR_MEMORY;
    *out = &opencl->base;
    opencl->base.info.index = index;
    opencl->base.info.machine.dialect = WEFT_DIALECT_OPENCL;
    weft_status status =
        weft_load_library("the OpenCL driver loader", files, symbols, WEFT_COUNT(symbols), &opencl->cl, NULL, diag);
    if (status != WEFT_OK)
        return status;

    weft_affinity affinity; /* A driver for the CPU starts threads. */
    weft_widen_affinity(&affinity);
    weft_lock_acquire(&lock);
    opencl->base.generation = started_in = started_in ? started_in : weft_fork_generation();
    if ((status = weft_device_check_process(*out, diag)) == WEFT_OK)
        status = start_device(opencl, index, gpus_only, diag);
    else
        opencl->base.is_present = has_seen_gpu && index == 0;
    has_seen_gpu |= opencl->base.is_present;
    weft_lock_release(&lock);
    weft_restore_affinity(&affinity);
    return status;
}
