/* What a CUDA experiment works with: the kernels of experiments.cu, arrays, clocks and checks.
 *
 * The first failure stays in lab->status. After it these functions launch nothing, and their results mean nothing. */
#ifndef WEFT_PROBE_LAB_H
#define WEFT_PROBE_LAB_H

#include "runtime/gpu.h"

enum {
    WEFT_LAB_WORDS = 1 << 26,      /* In an array on the device: several times any L2 cache. */
    WEFT_LAB_HOST_WORDS = 1 << 24, /* In an array on the host. */
    WEFT_LAB_HOST_BYTES = WEFT_LAB_HOST_WORDS * sizeof(uint32_t),
    WEFT_LAB_THREADS = 256,
    WEFT_LAB_WARP = 32
};

/* The driver's functions that the runtime has no use for. X(field, symbol, parameters) */
#define WEFT_LAB_FUNCTIONS(X)                                                                               \
    X(allocate_pinned, "cuMemHostAlloc", (void **address, size_t bytes, unsigned flags))                    \
    X(free_pinned, "cuMemFreeHost", (void *address))                                                        \
    X(map_pinned, "cuMemHostGetDevicePointer_v2", (void **on_device, void *on_host, unsigned flags))        \
    X(allocate_managed, "cuMemAllocManaged", (void **address, size_t bytes, unsigned flags))                \
    X(prefetch, "cuMemPrefetchAsync", (void *address, size_t bytes, int device, void *stream))              \
    X(advise, "cuMemAdvise", (void *address, size_t bytes, int advice, int device))                         \
    X(create_stream, "cuStreamCreate", (void **stream, unsigned flags))                                     \
    X(destroy_stream, "cuStreamDestroy_v2", (void *stream))                                                 \
    X(synchronize_all, "cuCtxSynchronize", (void))                                                          \
    X(begin_capture, "cuStreamBeginCapture_v2", (void *stream, int mode))                                   \
    X(end_capture, "cuStreamEndCapture", (void *stream, void **graph))                                      \
    X(instantiate, "cuGraphInstantiateWithFlags", (void **runnable, void *graph, unsigned long long flags)) \
    X(launch_graph, "cuGraphLaunch", (void *runnable, void *stream))                                        \
    X(destroy_graph, "cuGraphDestroy", (void *graph))                                                       \
    X(destroy_runnable, "cuGraphExecDestroy", (void *runnable))

#define WEFT_LAB_FIELD(field, symbol, parameters) int(*field) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct weft_lab_driver {
    WEFT_LAB_FUNCTIONS(WEFT_LAB_FIELD)
} weft_lab_driver;

typedef struct weft_lab {
    weft_status status;
    weft_diag *diag;
    weft_gpu *gpu;
    weft_gpu_scope scope; /* The device is current while the lab is open. */
    weft_lab_driver driver;
    weft_module *module;
    int units;
    uint32_t *in, *out; /* On the device; in[i] is i. */
    uint32_t *pinned;   /* On the host. */
} weft_lab;

typedef struct weft_lab_kernel {
    const weft_entry *entry;
    int blocks, threads;
    const uint32_t *in;
    uint32_t *out;
    uint32_t count, knob;
} weft_lab_kernel;

extern const char weft_probe_source[];

void weft_lab_open(weft_lab *lab, weft_device *device, weft_diag *diag); /* Close it even after a failure. */
void weft_lab_close(weft_lab *lab);

/* Notes the result of a call to the driver. `action` completes "cannot ...". Returns whether all is still well. */
bool weft_lab_check(weft_lab *lab, int result, const char *action);
int weft_lab_attribute(weft_lab *lab, int attribute);

/* A launch from lab->in to lab->out, of `threads` threads in all. */
weft_lab_kernel weft_lab_kernel_named(weft_lab *lab, const char *name, int threads, uint32_t count, uint32_t knob);
void weft_lab_launch(weft_lab *lab, const weft_lab_kernel *kernel, void *stream);
/* These only enqueue, unless the host's memory is pageable. */
void weft_lab_upload(weft_lab *lab, uint32_t *to, const uint32_t *from_host, size_t words, void *stream);
void weft_lab_download(weft_lab *lab, uint32_t *to_host, const uint32_t *from, size_t words, void *stream);
void weft_lab_wait(weft_lab *lab); /* For every stream. */

/* What word `index` of a result should be. */
typedef uint32_t weft_lab_oracle(const weft_lab_kernel *kernel, uint32_t index);
weft_lab_oracle weft_lab_copied, weft_lab_updated; /* After a copy of lab->in, and after the kernel `update` on it. */
uint32_t weft_lab_mix(uint32_t x, uint32_t rounds, uint32_t salt);
void weft_lab_count_up(uint32_t *on_host); /* Makes an array on the host like lab->in. */
/* Compares a sample of the words, the first and last among them. */
void weft_lab_verify(weft_lab *lab, const weft_lab_kernel *kernel, weft_lab_oracle *oracle, const uint32_t *on_host,
                     uint32_t words);

/* Median microseconds by the device's clock. Then verifies the first `words` of lab->out. */
double weft_lab_time_kernel(weft_lab *lab, const weft_lab_kernel *kernel, weft_lab_oracle *oracle, uint32_t words);

/* Median microseconds by the host's clock, until every stream is done. `prepare` may be NULL, and is not timed. */
typedef void weft_lab_step(weft_lab *lab, void *data);
double weft_lab_time_host(weft_lab *lab, weft_lab_step *prepare, weft_lab_step *work, void *data);

static inline double weft_giga_per_second(double amount, double microseconds)
{
    return amount / microseconds / 1e3;
}

#endif
