/* What each kind of device implements. device.c checks the arguments that all share, and keeps the cache. */
#ifndef WEFT_RUNTIME_BACKEND_H
#define WEFT_RUNTIME_BACKEND_H

#include "runtime/device.h"
#include "runtime/fork.h"

typedef enum { WEFT_TO_DEVICE, WEFT_TO_HOST, WEFT_WITHIN_DEVICE } weft_direction;

enum { WEFT_MAX_BATCH = 32, WEFT_IDENTITY_BYTES = 1024 };

/* Up to WEFT_MAX_BATCH timed runs. */
typedef struct weft_batch {
    weft_device_work *work;
    void *data;
    bool flush_cache;
    int count;
    double *microseconds;
    double enqueue_seconds; /* What the host needed for one run: read as a guess, and updated. */
} weft_batch;

/* Sizes are never 0. Every function fills diag when it fails. */
typedef struct weft_backend {
    void (*close)(weft_device *device);
    weft_status (*allocate)(weft_device *device, size_t bytes, void **address, weft_diag *diag);
    void (*release)(weft_device *device, void *address);
    weft_status (*copy)(weft_device *device, weft_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, weft_diag *diag);
    weft_status (*fill)(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag);
    weft_status (*synchronize)(weft_device *device, void *stream, weft_diag *diag);
    weft_status (*compile)(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                           weft_diag *diag);
    weft_status (*load)(weft_device *device, const weft_binary *binary, void **module, weft_diag *diag);
    void (*unload)(weft_device *device, void *module);
    weft_status (*find)(weft_device *device, void *module, const char *name, int64_t max_shared_bytes, void **function,
                        weft_diag *diag);
    weft_status (*launch)(weft_device *device, void *function, const weft_launch *launch, void *stream,
                          weft_diag *diag);
    /* These may be NULL. Without `sample` the host's clock is used. */
    void (*forget)(weft_device *device, void *function);
    weft_status (*encode_map)(weft_device *device, const weft_tile_view *view, weft_tile_map *map, weft_diag *diag);
    weft_status (*sample)(weft_device *device, weft_batch *batch, weft_diag *diag);
    /* For the devices that have streams. */
    weft_status (*finish)(weft_device *device, weft_diag *diag);
    bool (*is_capturing)(weft_device *device, void *stream);
    weft_status (*allocate_mapped)(weft_device *device, size_t bytes, void **address, weft_diag *diag);
    void (*release_mapped)(weft_device *device, void *address);
} weft_backend;

struct weft_device { /* The first member of each backend's own record. */
    const weft_backend *backend;
    weft_device_info info;
    char identity[WEFT_IDENTITY_BYTES], compiler_path[PATH_MAX];
    unsigned generation;      /* Of the process that started its driver; 0 if it has none. */
    bool is_present;          /* The machine has such a GPU, even if opening it fails. */
    weft_diag compiler_fault; /* Why a GPU has no compiler, if it has none. Loading code needs none. */
};

struct weft_entry {
    weft_device *device;
    void *function;
    weft_entry *next;
};

/* A zeroed record of `bytes` that starts with a device, for free(). NULL, with diag filled, if memory has run out. */
void *weft_device_create(const weft_backend *backend, size_t bytes, weft_diag *diag);

/* Each sets *out as soon as there is something to close, even if it then fails. */
weft_status weft_cpu_open(int index, int threads, weft_device **out, weft_diag *diag);
weft_status weft_opencl_open(int index, bool gpus_only, weft_device **out, weft_diag *diag);
weft_status weft_gpu_open(weft_dialect_id dialect, int index, weft_device **out, weft_diag *diag);
weft_status weft_gpu_open_arch(const char *arch, weft_device **out, weft_diag *diag);
weft_status weft_gpu_open_like(const weft_device_spec *spec, bool runs, weft_device **out, weft_diag *diag);
void weft_gpu_specify(const weft_device *device, weft_device_spec *spec); /* Adds the driver and the compiler. */
/* Makes a CUDA device that has compiled nothing yet take the plans and the code of an older machine. */
weft_status weft_gpu_act_as(weft_device *device, const weft_machine *older, weft_diag *diag);

weft_status weft_fail_after_fork(weft_dialect_id dialect, weft_diag *diag);
weft_status weft_fail_to_fit(const weft_device *device, size_t bytes, weft_diag *diag);
/* Quotes the log from the line of its first error. */
weft_status weft_fail_to_compile(const char *compiler, const char *log, weft_diag *diag);

#endif
