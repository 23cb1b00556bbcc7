/* OpenCL 1.2, through the ICD loader. The declarations follow its C ABI: a status is an int, a handle a pointer. */
#ifndef WEFT_RUNTIME_OPENCL_H
#define WEFT_RUNTIME_OPENCL_H

#include "runtime/backend.h"

/* X(result, name without "cl", parameters). A `void *` called `none` stands for a list or callback that is not used. */
#define WEFT_OPENCL_FUNCTIONS(X)                                                                                       \
    X(int, GetPlatformIDs, (unsigned room, void **platforms, unsigned *count))                                         \
    X(int, GetDeviceIDs, (void *platform, uint64_t type, unsigned room, void **devices, unsigned *count))              \
    X(int, GetDeviceInfo, (void *device, unsigned name, size_t room, void *value, size_t *bytes))                      \
    X(void *, CreateContext,                                                                                           \
      (const intptr_t *properties, unsigned count, void **devices, void *none, void *data, int *error))                \
    X(int, ReleaseContext, (void *context))                                                                            \
    X(void *, CreateCommandQueue, (void *context, void *device, uint64_t properties, int *error))                      \
    X(int, ReleaseCommandQueue, (void *queue))                                                                         \
    X(int, Flush, (void *queue))                                                                                       \
    X(int, EnqueueMarkerWithWaitList, (void *queue, unsigned zero, void *none, void **event))                          \
    X(int, GetEventInfo, (void *event, unsigned name, size_t room, void *value, size_t *bytes))                        \
    X(int, ReleaseEvent, (void *event))                                                                                \
    X(int, Finish, (void *queue))                                                                                      \
    X(void *, CreateBuffer, (void *context, uint64_t flags, size_t bytes, void *host, int *error))                     \
    X(void *, CreateSubBuffer, (void *buffer, uint64_t flags, unsigned kind, const size_t *region, int *error))        \
    X(int, ReleaseMemObject, (void *buffer))                                                                           \
    X(int, EnqueueWriteBuffer,                                                                                         \
      (void *queue, void *buffer, unsigned wait, size_t offset, size_t bytes, const void *host, unsigned zero,         \
       void *none, void **event))                                                                                      \
    X(int, EnqueueReadBuffer,                                                                                          \
      (void *queue, void *buffer, unsigned wait, size_t offset, size_t bytes, void *host, unsigned zero, void *none,   \
       void **event))                                                                                                  \
    X(int, EnqueueCopyBuffer,                                                                                          \
      (void *queue, void *from, void *to, size_t from_offset, size_t to_offset, size_t bytes, unsigned zero,           \
       void *none, void **event))                                                                                      \
    X(int, EnqueueFillBuffer,                                                                                          \
      (void *queue, void *buffer, const void *pattern, size_t pattern_bytes, size_t offset, size_t bytes,              \
       unsigned zero, void *none, void **event))                                                                       \
    X(void *, CreateProgramWithSource,                                                                                 \
      (void *context, unsigned count, const char **texts, const size_t *lengths, int *error))                          \
    X(void *, CreateProgramWithBinary,                                                                                 \
      (void *context, unsigned count, void **devices, const size_t *sizes, void *const *binaries, int *errors,         \
       int *error))                                                                                                    \
    X(int, BuildProgram, (void *program, unsigned count, void **devices, const char *options, void *none, void *data)) \
    X(int, GetProgramInfo, (void *program, unsigned name, size_t room, void *value, size_t *bytes))                    \
    X(int, GetProgramBuildInfo, (void *program, void *device, unsigned name, size_t room, void *value, size_t *bytes)) \
    X(int, ReleaseProgram, (void *program))                                                                            \
    X(void *, CreateKernel, (void *program, const char *name, int *error))                                             \
    X(int, ReleaseKernel, (void *kernel))                                                                              \
    X(int, SetKernelArg, (void *kernel, unsigned position, size_t bytes, const void *value))                           \
    X(int, EnqueueNDRangeKernel,                                                                                       \
      (void *queue, void *kernel, unsigned rank, const size_t *origin, const size_t *global, const size_t *local,      \
       unsigned zero, void *none, void **event))

#define WEFT_OPENCL_FIELD(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct weft_opencl_api {
    WEFT_OPENCL_FUNCTIONS(WEFT_OPENCL_FIELD)
} weft_opencl_api;

typedef struct weft_opencl {
    weft_device base;
    weft_opencl_api cl;
    void *handle, *context, *queue;
    const char *build_options;
    uint64_t largest_buffer_bytes;
    weft_lock lock; /* Guards the list of buffers, and a kernel's arguments until it is enqueued. */
    struct weft_opencl_buffer *buffers;
    uint64_t live_bytes;
} weft_opencl;

extern const weft_backend weft_opencl_backend;

weft_status weft_opencl_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                                weft_diag *diag);
weft_status weft_opencl_load(weft_device *device, const weft_binary *binary, void **module, weft_diag *diag);
void weft_opencl_unload(weft_device *device, void *module);
weft_status weft_opencl_find(weft_device *device, void *module, const char *name, int64_t max_shared_bytes,
                             void **function, weft_diag *diag);
void weft_opencl_forget(weft_device *device, void *function);

weft_status weft_opencl_check(int result, const char *action, weft_diag *diag); /* `action` completes "cannot ...". */

#endif
