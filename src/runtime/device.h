/* One interface to every kind of device: memory, compilation, launches and timing. It knows nothing of the compiler.
 *
 * Threads may share a device and all that was made from it. On every target a device address is a `void *` to which
 * bytes may be added, and which only the CPU target may follow. A stream is the caller's CUstream or hipStream_t, or
 * NULL for the device's default one. The CPU works at once; OpenCL has one queue. Both ignore the stream. */
#ifndef WEFT_RUNTIME_DEVICE_H
#define WEFT_RUNTIME_DEVICE_H

#include "base/diag.h"
#include "target/target.h"

#include <limits.h>

enum {
    WEFT_DEVICE_NAME_BYTES = 128,
    WEFT_REMARK_BYTES = 200,
    WEFT_OFFSET_ALIGN_BYTES = 1024 /* OpenCL passes a kernel only addresses at such offsets in an allocation. */
};

typedef struct weft_device weft_device;
typedef struct weft_module weft_module;
typedef struct weft_entry weft_entry;

typedef struct weft_device_info {
    weft_machine machine;
    int index;                         /* Among the devices of its dialect; -1 if it only compiles. */
    char name[WEFT_DEVICE_NAME_BYTES]; /* For people: "NVIDIA H100 80GB HBM3". */
    char arch[WEFT_DEVICE_NAME_BYTES]; /* "sm_90a", "gfx90a", "avx2", "opencl". */
    int own_sm; /* CUDA: that of the GPU itself. It is above machine.sm if the GPU was opened as an older one. */
    bool is_gpu;
    const char *identity;      /* Differs between devices or compilers that need different binaries. */
    const char *compiler_path; /* The file of NVRTC, hipRTC or the C compiler; "" if it is missing, and on OpenCL. */
    int64_t memory_bytes;
    int64_t last_cache_bytes; /* The cache nearest to memory, all of it. */
    /* From the clock rates that the driver reports; 0 where it reports none. */
    double clock_ghz, peak_gbytes_per_s;
} weft_device_info;

/* ---- Devices ---- */

const char *weft_dialect_target(weft_dialect_id dialect); /* "cpu", "cuda", "opencl" or "hip". */

/* WEFT_ERR_DEVICE, naming the cause, if the driver or the index-th device is missing. To list the devices, count up
 * from 0 until it fails. `threads` is for the CPU; 0 takes $OMP_NUM_THREADS, else all that the process may run on. */
weft_status weft_device_open(weft_dialect_id dialect, int index, int threads, weft_device **out, weft_diag *diag);
/* The same, with the machine that `arch` names in place of the device's own. Only a CUDA GPU can act as another,
 * older one; any other device must have that architecture itself. */
weft_status weft_device_open_as(const char *arch, int index, int threads, weft_device **out, weft_diag *diag);
/* A GPU, else the CPU. If the machine has a GPU that would have come first but cannot be used, passed_over says why. */
weft_status weft_device_open_best(int threads, weft_device **out, weft_diag *passed_over, weft_diag *diag);
/* A CUDA or HIP device of which only info and compile work. It needs neither the GPU nor its driver. */
weft_status weft_device_open_arch(const char *arch, weft_device **out, weft_diag *diag);
void weft_device_close(weft_device *device); /* After its memory and modules are freed. Accepts NULL. */
const weft_device_info *weft_device_describe(const weft_device *device);
/* Fails in a forked child, unless the device is the CPU: drivers do not survive a fork. So does every function here
 * that needs the driver, and what would free its objects does nothing. */
weft_status weft_device_check_process(const weft_device *device, weft_diag *diag);

/* What another process needs to open the same device, with the same driver and compiler. It holds no pointer. */
typedef struct weft_device_spec {
    weft_machine machine;
    int index, own_sm, driver_version;
    char arch[WEFT_DEVICE_NAME_BYTES], driver_path[PATH_MAX], compiler_path[PATH_MAX];
    weft_diag compiler_fault;
} weft_device_spec;

void weft_device_specify(const weft_device *device, weft_device_spec *spec);
/* Unless it runs, a CUDA or HIP device is as from weft_device_open_arch. */
weft_status weft_device_open_like(const weft_device_spec *spec, bool runs, weft_device **out, weft_diag *diag);

/* ---- Memory ---- */

/* Aligned to 64 bytes or more; never NULL, even for 0 bytes. WEFT_ERR_MEMORY if it does not fit. It may be called
 * during a capture. */
weft_status weft_device_allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag);
void weft_device_free(weft_device *device, void *address); /* Accepts NULL. */

/* These two follow the stream's earlier work, and return when the copy is done. */
weft_status weft_device_upload(weft_device *device, void *to, const void *from_host, size_t bytes, void *stream,
                               weft_diag *diag);
weft_status weft_device_download(weft_device *device, void *to_host, const void *from, size_t bytes, void *stream,
                                 weft_diag *diag);
/* These two only enqueue. */
weft_status weft_device_copy(weft_device *device, void *to, const void *from, size_t bytes, void *stream,
                             weft_diag *diag);
weft_status weft_device_fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag);
weft_status weft_device_synchronize(weft_device *device, void *stream, weft_diag *diag);

/* ---- Streams. Only CUDA and HIP have them. ---- */

bool weft_device_has_streams(const weft_device *device);
/* Waits for every stream. This invalidates a graph that any of them is capturing. */
weft_status weft_device_finish(weft_device *device, weft_diag *diag);
bool weft_device_is_capturing(weft_device *device, void *stream);

/* Pinned host memory that kernels reach at the same address. It may be allocated during a capture. A forked child must
 * not touch it. Only for a device that has streams. */
weft_status weft_device_allocate_mapped(weft_device *device, size_t bytes, void **address, weft_diag *diag);
void weft_device_free_mapped(weft_device *device, void *address);

/* ---- Compilation ---- */

typedef enum {
    WEFT_BINARY_NATIVE, /* A CUBIN (or PTX, if none fits), a shared object, a code object, or an OpenCL binary. */
    WEFT_BINARY_PTX,    /* CUDA only. Text, with its NUL counted. */
    WEFT_BINARY_REPORT  /* The same, but what ptxas says as it makes the CUBIN. */
} weft_binary_form;

typedef struct weft_binary {
    void *bytes;
    size_t size_bytes;
    int registers, spill_bytes, stack_bytes, static_shared_bytes; /* The most of any entry, as ptxas says; else 0. */
    char remark[WEFT_REMARK_BYTES];                               /* The first warning of ptxas about speed, or "". */
    bool was_cached;
} weft_binary;

/* Compiles source in the device's dialect, through the cache. No multiply is fused with an add, except on OpenCL,
 * where the source says so by pragma. CUDA and HIP are C++17, with `extern "C"` entries; C has OpenMP and libm.
 * A failure is WEFT_ERR_DEVICE, with the start of the compiler's log. */
weft_status weft_device_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                                weft_diag *diag);
void weft_binary_free(weft_binary *binary);
/* Sets the counts in `out` to those of one entry in a WEFT_BINARY_REPORT. */
weft_status weft_report_entry(const char *report, const char *entry, weft_binary *out, weft_diag *diag);

/* The two halves of weft_device_compile, for a search that compiles much and keeps little. Both are for native code. */
weft_status weft_device_compile_uncached(weft_device *device, const char *source, weft_binary *out, weft_diag *diag);
void weft_device_cache_binary(const weft_device *device, const char *source, const weft_binary *binary);

/* The binary may be freed afterwards. On CUDA it may be any PTX text. */
weft_status weft_module_load(weft_device *device, const weft_binary *binary, weft_module **out, weft_diag *diag);
weft_status weft_module_build(weft_device *device, const char *source, weft_module **out, weft_diag *diag); /* Both. */
void weft_module_unload(weft_module *module); /* Once its launches are done. Accepts NULL. */

/* The entry belongs to the module. max_shared_bytes is the most dynamic shared memory that a launch will ask for. */
weft_status weft_module_entry(weft_module *module, const char *name, int64_t max_shared_bytes, weft_entry **out,
                              weft_diag *diag);

/* ---- Launches ---- */

enum { WEFT_ADDRESS_ARG = 0 }; /* In arg_bytes: the argument is a device address. */

/* A C entry is `void entry(void *const *args, int threads)`, and loops over its blocks itself. */
typedef struct weft_launch {
    int64_t blocks;       /* Along one axis. With 0 nothing is launched. */
    int threads;          /* In a block. The CPU ignores it, and passes machine.units. */
    int64_t shared_bytes; /* Dynamic shared memory (CUDA and HIP). */
    int arg_count;
    void *const *args;    /* args[k] points at the k-th argument's value. */
    const int *arg_bytes; /* The size of each, or WEFT_ADDRESS_ARG. Only OpenCL reads it. */
    bool follows;         /* CUDA on sm_90 and later: the kernel waits for the one before it with griddepcontrol. */
} weft_launch;

/* Enqueues. On CUDA and HIP it neither allocates nor synchronises, so a graph may capture it. On OpenCL an array may
 * not reach past the start of another argument. */
weft_status weft_entry_launch(const weft_entry *entry, const weft_launch *launch, void *stream, weft_diag *diag);

enum { WEFT_TILE_MAP_RANK = 5, WEFT_TILE_MAP_BYTES = 128 };

/* A tiled view for TMA copies, fastest axis first: no interleave, element strides of 1, zero fill. */
typedef struct weft_tile_view {
    void *address;
    weft_type type;
    int rank, swizzle_bytes;
    int64_t dims[WEFT_TILE_MAP_RANK], stride_bytes[WEFT_TILE_MAP_RANK]; /* stride_bytes[0] is unused. */
    int box[WEFT_TILE_MAP_RANK], gaps[WEFT_TILE_MAP_RANK]; /* A gap is elements that are skipped after each. */
} weft_tile_view;

typedef struct weft_tile_map { /* A CUtensorMap. */
    _Alignas(128) unsigned char bytes[WEFT_TILE_MAP_BYTES];
} weft_tile_map;

weft_status weft_device_encode_map(weft_device *device, const weft_tile_view *view, weft_tile_map *map,
                                   weft_diag *diag);

/* ---- Timing ---- */

typedef weft_status weft_device_work(void *data, void *stream, weft_diag *diag); /* Enqueues, and does not wait. */

typedef struct weft_timing_options { /* A field left 0 takes the default. */
    double seconds;                  /* To spend on samples; 0.2. */
    int min_samples, max_samples;    /* 5, or fewer if a run takes over a second; and 1000. */
    bool flush_cache;                /* On CUDA and HIP, empty the L2 before each sample. */
    double give_up_us;               /* Stop early once the work is surely slower than this. */
} weft_timing_options;

typedef struct weft_timing {
    double median_us, min_us, max_us;
    int samples;
} weft_timing;

weft_timing weft_summarise_times(double *microseconds, int count); /* Sorts them. */

/* Warms up, then times work on the default stream. CUDA and HIP are timed by events, and are kept busy meanwhile, so
 * that the host's launch latency is no part of the figure; the others by the host's clock. options may be NULL. */
weft_status weft_device_time(weft_device *device, weft_device_work *work, void *data,
                             const weft_timing_options *options, weft_timing *out, weft_diag *diag);

double weft_clock_seconds(void); /* Monotonic. */

weft_status weft_fail_no_memory(weft_diag *diag); /* For a failed malloc. */

#endif
