/* CUDA's driver API and HIP's module API mirror each other, as NVRTC and hipRTC do, so one backend serves both.
 * The declarations here follow their C ABIs: every result is an int that is 0 for success, every handle a pointer. */
#ifndef WEFT_RUNTIME_GPU_H
#define WEFT_RUNTIME_GPU_H

#include "runtime/backend.h"

/* X(field, CUDA's symbol, HIP's symbol, parameters) */
#define WEFT_DRIVER_FUNCTIONS(X)                                                                                       \
    X(init, "cuInit", "hipInit", (unsigned flags))                                                                     \
    X(version, "cuDriverGetVersion", "hipRuntimeGetVersion", (int *version))                                           \
    X(count, "cuDeviceGetCount", "hipGetDeviceCount", (int *count))                                                    \
    X(get, "cuDeviceGet", "hipDeviceGet", (int *device, int index))                                                    \
    X(name, "cuDeviceGetName", "hipDeviceGetName", (char *name, int room, int device))                                 \
    X(attribute, "cuDeviceGetAttribute", "hipDeviceGetAttribute", (int *value, int attribute, int device))             \
    X(total_memory, "cuDeviceTotalMem_v2", "hipDeviceTotalMem", (size_t * bytes, int device))                          \
    X(error_text, "cuGetErrorString", NULL, (int error, const char **text))                                            \
    X(retain_context, "cuDevicePrimaryCtxRetain", NULL, (void **context, int device))                                  \
    X(release_context, "cuDevicePrimaryCtxRelease_v2", NULL, (int device))                                             \
    X(get_context, "cuCtxGetCurrent", NULL, (void **context))                                                          \
    X(set_context, "cuCtxSetCurrent", NULL, (void *context))                                                           \
    X(get_device, NULL, "hipGetDevice", (int *device))                                                                 \
    X(set_device, NULL, "hipSetDevice", (int device))                                                                  \
    X(properties, NULL, "hipGetDeviceProperties", (void *properties, int device))                                      \
    X(allocate, "cuMemAlloc_v2", "hipMalloc", (void **address, size_t bytes))                                          \
    X(release, "cuMemFree_v2", "hipFree", (void *address))                                                             \
    X(upload, "cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", (void *to, const void *from, size_t bytes, void *stream))  \
    X(download, "cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync",                                                          \
      (void *to, const void *from, size_t bytes, void *stream))                                                        \
    X(copy, "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync", (void *to, const void *from, size_t bytes, void *stream))    \
    X(fill, "cuMemsetD8Async", "hipMemsetD8Async", (void *to, unsigned char byte, size_t bytes, void *stream))         \
    X(synchronize, "cuStreamSynchronize", "hipStreamSynchronize", (void *stream))                                      \
    X(finish, "cuCtxSynchronize", "hipDeviceSynchronize", (void))                                                      \
    X(capture_status, "cuStreamIsCapturing", "hipStreamIsCapturing", (void *stream, int *status))                      \
    X(swap_capture_mode, "cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", (int *mode))       \
    X(allocate_mapped, "cuMemHostAlloc", "hipHostMalloc", (void **address, size_t bytes, unsigned flags))              \
    X(release_mapped, "cuMemFreeHost", "hipHostFree", (void *address))                                                 \
    X(load, "cuModuleLoadDataEx", "hipModuleLoadDataEx",                                                               \
      (void **module, const void *image, unsigned count, int *options, void **values))                                 \
    X(unload, "cuModuleUnload", "hipModuleUnload", (void *module))                                                     \
    X(find, "cuModuleGetFunction", "hipModuleGetFunction", (void **function, void *module, const char *name))          \
    X(get_attribute, "cuFuncGetAttribute", NULL, (int *value, int attribute, void *function))                          \
    X(set_attribute, "cuFuncSetAttribute", NULL, (void *function, int attribute, int value))                           \
    X(launch, "cuLaunchKernel", "hipModuleLaunchKernel",                                                               \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,          \
       unsigned block_z, unsigned shared_bytes, void *stream, void *const *args, void **extra))                        \
    X(launch_with, "cuLaunchKernelEx", NULL, (const void *config, void *function, void *const *args, void **extra))    \
    X(encode_map, "cuTensorMapEncodeTiled", NULL,                                                                      \
      (void *map, int type, uint32_t rank, void *address, const int64_t *dims, const int64_t *strides, const int *box, \
       const int *steps, int interleave, int swizzle, int promotion, int fill))                                        \
    X(create_event, "cuEventCreate", "hipEventCreateWithFlags", (void **event, unsigned flags))                        \
    X(destroy_event, "cuEventDestroy_v2", "hipEventDestroy", (void *event))                                            \
    X(record_event, "cuEventRecord", "hipEventRecord", (void *event, void *stream))                                    \
    X(elapsed, "cuEventElapsedTime", "hipEventElapsedTime", (float *milliseconds, void *start, void *end))

/* An older driver lacks some of these. */
#define WEFT_GRAPH_FUNCTIONS(X)                                                                                        \
    X(create, "cuGraphCreate", NULL, (void **graph, unsigned flags))                                                   \
    X(destroy, "cuGraphDestroy", NULL, (void *graph))                                                                  \
    X(add, "cuGraphAddNode_v2", NULL,                                                                                  \
      (void **node, void *graph, void *const *after, const void *edges, size_t count, void *params))                   \
    X(create_condition, "cuGraphConditionalHandleCreate", NULL,                                                        \
      (uint64_t * handle, void *graph, void *context, unsigned value, unsigned flags))                                 \
    X(capture_info, "cuStreamGetCaptureInfo_v3", NULL,                                                                 \
      (void *stream, int *status, uint64_t *id, void **graph, void *const **after, const void **edges, size_t *count)) \
    X(continue_capture, "cuStreamUpdateCaptureDependencies_v2", NULL,                                                  \
      (void *stream, void **after, const void *edges, size_t count, unsigned flags))                                   \
    X(instantiate, "cuGraphInstantiateWithFlags", NULL, (void **executable, void *graph, unsigned long long flags))    \
    X(destroy_executable, "cuGraphExecDestroy", NULL, (void *executable))                                              \
    X(query, "cuStreamQuery", NULL, (void *stream))                                                                    \
    X(launch, "cuGraphLaunch", NULL, (void *executable, void *stream))

#define WEFT_RTC_FUNCTIONS(X)                                                                                   \
    X(version, "nvrtcVersion", "hiprtcVersion", (int *major, int *minor))                                       \
    X(arch_count, "nvrtcGetNumSupportedArchs", NULL, (int *count))                                              \
    X(archs, "nvrtcGetSupportedArchs", NULL, (int *archs))                                                      \
    X(create, "nvrtcCreateProgram", "hiprtcCreateProgram",                                                      \
      (void **program, const char *source, const char *name, int header_count, const char **headers,            \
       const char **header_names))                                                                              \
    X(destroy, "nvrtcDestroyProgram", "hiprtcDestroyProgram", (void **program))                                 \
    X(compile, "nvrtcCompileProgram", "hiprtcCompileProgram", (void *program, int count, const char **options)) \
    X(log_size, "nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize", (void *program, size_t *bytes))            \
    X(log, "nvrtcGetProgramLog", "hiprtcGetProgramLog", (void *program, char *log))                             \
    X(code_size, "nvrtcGetCUBINSize", "hiprtcGetCodeSize", (void *program, size_t *bytes))                      \
    X(code, "nvrtcGetCUBIN", "hiprtcGetCode", (void *program, char *code))                                      \
    X(ptx_size, "nvrtcGetPTXSize", NULL, (void *program, size_t *bytes))                                        \
    X(ptx, "nvrtcGetPTX", NULL, (void *program, char *ptx))

#define WEFT_GPU_FIELD(field, cuda, hip, parameters) int(*field) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct weft_driver {
    WEFT_DRIVER_FUNCTIONS(WEFT_GPU_FIELD)
} weft_driver;

typedef struct weft_graph_driver {
    WEFT_GRAPH_FUNCTIONS(WEFT_GPU_FIELD)
} weft_graph_driver;

typedef struct weft_rtc {
    WEFT_RTC_FUNCTIONS(WEFT_GPU_FIELD)
} weft_rtc;

/* The code that a compiler can make for a device, from worst to best. */
typedef enum {
    WEFT_CODE_NONE,
    WEFT_CODE_PTX,        /* For an earlier architecture. The driver compiles it. */
    WEFT_CODE_COMPATIBLE, /* A CUBIN for an earlier architecture of the same major version. */
    WEFT_CODE_EXACT
} weft_code_fit;

typedef struct weft_gpu_compiler {
    void *library;
    weft_rtc rtc;
    int version; /* 1300 for 13.0. */
    weft_code_fit fit;
    int sm; /* CUDA: the architecture that it compiles for. */
} weft_gpu_compiler;

typedef struct weft_gpu {
    weft_device base;
    bool is_hip;
    weft_driver driver;       /* All NULL if the device only compiles. */
    weft_graph_driver graphs; /* The last is NULL unless the driver has them all. */
    const char *(*hip_error_text)(int error);
    int handle;
    void *context;

    int driver_version;       /* CUDA: 1202 for 12.2; 0 without a driver. */
    int64_t own_shared_bytes; /* CUDA: the most that the GPU itself gives a block. */
    const char *driver_path;
    weft_gpu_compiler compiler;

    weft_lock timing_lock; /* Guards the rest, which the first timing makes. */
    weft_module *settle_module;
    weft_entry *settle;
    void *zeros;
    void *events[2 * WEFT_MAX_BATCH];
} weft_gpu;

static inline bool weft_gpu_acts_as_older(const weft_gpu *gpu)
{
    return gpu->base.info.own_sm > gpu->base.info.machine.sm;
}

/* What was current in the thread before weft_gpu_enter made the device so. The host's choice is always put back. */
typedef struct weft_gpu_scope {
    bool switched;
    void *context;
    int device;
} weft_gpu_scope;

weft_status weft_gpu_enter(const weft_gpu *gpu, weft_gpu_scope *scope, weft_diag *diag);
/* Turns the result of what was done in the scope into a status. `action` completes "cannot ...". */
weft_status weft_gpu_leave(const weft_gpu *gpu, const weft_gpu_scope *scope, int result, const char *action,
                           weft_diag *diag);
weft_status weft_gpu_check(const weft_gpu *gpu, int result, const char *action, weft_diag *diag);

extern const weft_backend weft_gpu_backend;

/* Sets the compiler, its path and the device's identity, or else the compiler's fault. With a path, no other is tried.
 */
void weft_gpu_find_compiler(weft_gpu *gpu, const char *path);
void weft_gpu_name_identity(weft_gpu *gpu);
weft_status weft_gpu_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                             weft_diag *diag);

weft_status weft_gpu_sample(weft_device *device, weft_batch *batch, weft_diag *diag);
void weft_gpu_end_timing(weft_gpu *gpu);

#endif
