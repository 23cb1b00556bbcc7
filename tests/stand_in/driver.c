/* Devices, contexts and memory. */
#include "driver.h"

#include "blocks.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_DEVICES = 8, MEMORY_BYTES = 1 << 30, ALIGN_BYTES = 256, UNWRITTEN_BYTE = 0xA5 };

static pid_t starter;
static int retained[MAX_DEVICES]; /* A context is the address of its count. */
static _Thread_local int *current;

const char *device_arch(void)
{
    return setting(EITHER("STAND_IN_CUDA", "STAND_IN_HIP"), NULL);
}

int warp_lanes(void)
{
    return EITHER(32, number_in(device_arch()) >= 1000 ? 32 : 64);
}

int driver_version(void)
{
    return version_of(setting("STAND_IN_DRIVER", "13.0"));
}

static void check_process(const char *function, const char *detail)
{
    record(function, detail);
    if (starter && starter != getpid())
        misuse(function, "was called in a forked child");
}

int check_context(const char *function, const char *detail)
{
    check_process(function, detail);
    return EITHER(current && *current, true) ? 0 : INVALID_CONTEXT;
}

int EITHER(cuInit, hipInit)(unsigned flags)
{
    record(__func__, "");
    if (starter && starter != getpid())
        return NOT_INITIALIZED;
    starter = getpid();
    return device_arch() ? number_in(setting("STAND_IN_INIT_ERROR", "0")) : NO_DEVICE;
}

int EITHER(cuDriverGetVersion, hipRuntimeGetVersion)(int *version)
{
    *version = EITHER(driver_version() / 100 * 1000 + driver_version() % 100 * 10, 60000000);
    return 0;
}

int EITHER(cuDeviceGetCount, hipGetDeviceCount)(int *count)
{
    *count = number_in(setting("STAND_IN_DEVICES", "1"));
    return 0;
}

int EITHER(cuDeviceGet, hipDeviceGet)(int *device, int index)
{
    *device = index;
    return 0;
}

int EITHER(cuDeviceGetName, hipDeviceGetName)(char *name, int room, int device)
{
    snprintf(name, (size_t)room, "Stand-in GPU");
    return 0;
}

int EITHER(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *bytes, int device)
{
    *bytes = MEMORY_BYTES;
    return 0;
}

/* A small chip, so that the launches which fill it are short. */
int EITHER(cuDeviceGetAttribute, hipDeviceGetAttribute)(int *value, int attribute, int device)
{
    enum { EXCLUSIVE_PROCESS = 3 };
    int sm = number_in(device_arch()), shared_bytes = (EITHER(sm == 90 ? 227 : sm < 80 ? 64 : 99, 64)) << 10;
    const int answers[][2] = {{EITHER(1, 56), MAX_BLOCK_THREADS},
                              {EITHER(10, 87), warp_lanes()},
                              {EITHER(13, 5), 1000000},
                              {EITHER(16, 63), 4},
                              {EITHER(20, 6), setting("STAND_IN_EXCLUSIVE", NULL) ? EXCLUSIVE_PROCESS : 0},
                              {EITHER(36, 60), 1000000},
                              {EITHER(37, 59), 256},
                              {EITHER(38, 19), 64 << 10},
                              {EITHER(75, 23), sm / 10},
                              {EITHER(76, 61), sm % 10},
                              {EITHER(81, 74), shared_bytes},
                              {EITHER(97, 74), shared_bytes}};
    for (size_t k = 0; k < sizeof answers / sizeof *answers; k++) {
        if (answers[k][0] == attribute) {
            *value = answers[k][1];
            return 0;
        }
    }
    return INVALID_VALUE;
}

static const char *error_text(int error)
{
    switch (error) {
    case OUT_OF_MEMORY: return "out of memory";
    case NOT_INITIALIZED: return "initialization error";
    case DEVICE_UNAVAILABLE: return "the device is busy or unavailable";
    case NO_DEVICE: return "no device is detected";
    case NO_BINARY_FOR_GPU: return "the code is not for this device";
    case UNSUPPORTED_PTX_VERSION: return "the PTX is too new";
    case DRIVER_MISMATCH: return "the driver and its kernel module do not match";
    default: return "the stand-in refuses";
    }
}

#ifdef STAND_IN_FOR_HIP
const char *hipGetErrorString(int error)
{
    return error_text(error);
}

int hipGetDeviceProperties(char *properties, int device)
{
    enum { ARCH_NAME_AT = 396, ARCH_NAME_BYTES = 256 };
    snprintf(properties + ARCH_NAME_AT, ARCH_NAME_BYTES, "%s", device_arch());
    return 0;
}

int hipGetDevice(int *device)
{
    check_process(__func__, "");
    *device = current ? (int)(current - retained) : 0;
    return 0;
}

int hipSetDevice(int device)
{
    current = &retained[device];
    return 0;
}
#else
int cuGetErrorString(int error, const char **text)
{
    *text = error_text(error);
    return 0;
}

static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static int exclusive_locks[MAX_DEVICES];

static bool acquire(int device)
{
    const char *path = setting("STAND_IN_EXCLUSIVE", NULL);
    int lock = exclusive_locks[device] = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE) : -1;
    if (!path || flock(lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    close(lock);
    return false;
}

int cuDevicePrimaryCtxRetain(int **context, int device)
{
    check_process(__func__, "");
    pthread_mutex_lock(&context_lock);
    bool is_held = retained[device] || acquire(device);
    retained[device] += is_held;
    pthread_mutex_unlock(&context_lock);
    if (is_held)
        *context = &retained[device];
    return is_held ? 0 : DEVICE_UNAVAILABLE;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    check_process(__func__, "");
    pthread_mutex_lock(&context_lock);
    if (--retained[device] == 0 && exclusive_locks[device] >= 0)
        close(exclusive_locks[device]);
    pthread_mutex_unlock(&context_lock);
    return 0;
}

int cuCtxGetCurrent(int **context)
{
    check_process(__func__, "");
    *context = current;
    return 0;
}

int cuCtxSetCurrent(int *context)
{
    current = context;
    return 0;
}
#endif

int EITHER(cuMemAlloc_v2, hipMalloc)(void **address, size_t bytes)
{
    ENTER("");
    forbid_in_capture(__func__);
    if (bytes > MEMORY_BYTES || posix_memalign(address, ALIGN_BYTES, bytes) != 0)
        return OUT_OF_MEMORY;
    memset(*address, UNWRITTEN_BYTE, bytes);
    return 0;
}

int EITHER(cuMemHostAlloc, hipHostMalloc)(void **address, size_t bytes, unsigned flags)
{
    return EITHER(cuMemAlloc_v2, hipMalloc)(address, bytes);
}

int EITHER(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer)(void **address, void *host, unsigned flags)
{
    ENTER("");
    *address = host;
    return 0;
}

#define RELEASE(name)                \
    int name(void *address)          \
    {                                \
        ENTER("");                   \
        forbid_in_capture(__func__); \
        int result = finish_queue(); \
        free(address);               \
        return result;               \
    }
RELEASE(EITHER(cuMemFree_v2, hipFree))
RELEASE(EITHER(cuMemFreeHost, hipHostFree))

#define COPY(name)                                                   \
    int name(void *to, const void *from, size_t bytes, void *stream) \
    {                                                                \
        ENTER("");                                                   \
        int result = finish_queue();                                 \
        memmove(to, from, bytes);                                    \
        return result;                                               \
    }
COPY(EITHER(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync))
COPY(EITHER(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync))
COPY(EITHER(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync))

int EITHER(cuMemsetD8Async, hipMemsetD8Async)(void *to, unsigned char byte, size_t bytes, void *stream)
{
    ENTER("");
    int result = finish_queue();
    memset(to, byte, bytes);
    return result;
}
