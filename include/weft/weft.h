/* Weft's C API: parse a program, bind one of its kernels to a device, and launch it on your own memory and stream.
 *
 * Errors. A function that can fail returns a status, and explains a failure in its weft_diag, which may be NULL. It
 * then sets any handle that it would have made to NULL. The library never prints or exits. NULL for a pointer that a
 * function needs is WEFT_ERR_ARGUMENT; a function without a status then gives NULL or 0, or does nothing.
 *
 * Ownership. What a create, open, parse or load gives is the caller's to destroy, in any order: a kernel keeps what it
 * needs of its context and program. Every destroy accepts NULL. A pointer that a handle gives lasts as long as the
 * handle. No function keeps a pointer to the caller's strings or structs.
 *
 * Threads may share a context, a program and a kernel. Options may be shared while nobody changes them. A forked child
 * may go on using the CPU's contexts and kernels; those of other devices fail there with WEFT_ERR_DEVICE.
 *
 * Later releases. A struct that begins with struct_bytes may gain fields at its end: zero it, and set struct_bytes to
 * its size, as in `weft_call call = {sizeof call}`. A struct that the library gives by pointer may gain fields too.
 * The others never change. */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stddef.h>
#include <stdint.h>
#include <weft/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WEFT_MAX_PARAMS = 128, WEFT_MAX_DYNAMIC_SIZES = 32 }; /* Of one kernel. */

WEFT_API const char *weft_version(void);             /* Such as "0.1.0". */
WEFT_API const char *weft_type_name(weft_type type); /* Such as "f32"; NULL if there is no such type. */
WEFT_API int weft_type_bytes(weft_type type);        /* 0 if there is no such type. */

/* ---- Programs: the text of a .weft file, parsed ---- */

typedef struct weft_program weft_program;

typedef struct weft_param {
    const char *name;
    const char *type_variable; /* NULL if the type is stated. */
    weft_type type;            /* In a program, only if it is stated. */
    int rank;                  /* 0 for a scalar. */
    int is_input, is_output;   /* Both if it is updated in place. */
    const char *dim_texts[WEFT_MAX_RANK];
    int64_t dims[WEFT_MAX_RANK]; /* -1 in a program, and for one that depends on a dynamic size. */
    int output_position;         /* Among the outputs as they are declared, from 0; -1 if it is no output. */
} weft_param;

/* `name` stands for the file in messages. The text need not end in a NUL. */
WEFT_API weft_status weft_program_parse(const char *name, const char *text, size_t text_bytes, weft_program **out,
                                        weft_diag *diag);
WEFT_API weft_status weft_program_load(const char *path, weft_program **out, weft_diag *diag);
WEFT_API void weft_program_destroy(weft_program *program);
/* The text that was parsed or loaded, without a byte-order mark. */
WEFT_API const char *weft_program_text(const weft_program *program, size_t *text_bytes);

/* Checks the names and types of every declaration, with nothing bound. */
WEFT_API weft_status weft_program_check(const weft_program *program, weft_diag *diag);

/* Makes the program that `weft grad` prints, whose kernel NAME_grad is the reverse-mode derivative of the kernel
 * `name`. `wrt` lists inputs, with commas between; NULL means every float one. `saved_type` is NULL, "f32" or "f64";
 * with a type, the program may also have NAME_forward, which saves statistics of that type for NAME_grad.
 * WEFT_ERR_SOURCE, with the line, for what cannot be derived. */
WEFT_API weft_status weft_program_grad(const weft_program *program, const char *name, const char *wrt,
                                       const char *saved_type, weft_program **out, weft_diag *diag);

/* Kernels are numbered from 0, and so are their parameters: the inputs, then the outputs that are not inputs. Past the
 * last, these give NULL. A NULL name means the program's only kernel. */
WEFT_API weft_status weft_program_find(const weft_program *program, const char *name, int *kernel, weft_diag *diag);
WEFT_API const char *weft_program_kernel_name(const weft_program *program, int kernel);
WEFT_API const weft_param *weft_program_param(const weft_program *program, int kernel, int param);

/* ---- Contexts: a device, and memory on it ---- */

typedef struct weft_context weft_context;

typedef struct weft_context_info {
    const char *target; /* "cuda", "cpu", "opencl", "hip", "ref" or "verilog". */
    const char *name;   /* For people. */
    const char *arch;
    int index; /* Among the target's devices; -1 for an architecture without a device. */
    int is_gpu;
    int units; /* Multiprocessors, compute units or CPU threads. */
    int64_t memory_bytes, cache_bytes;
    double peak_gbytes_per_s; /* From the clock rates that the driver reports; 0 if it reports none. */
    const char *passed_over;  /* Why "auto" did not take a GPU that the machine has, to tell the user; else NULL. */
} weft_context_info;

/* `target` is "auto" (or NULL: a GPU if there is one, else the CPU), "cpu", "ref" (the interpreter), "cuda", "opencl",
 * "hip" or "verilog" (a simulator). A device other than a target's first is named as in "cuda:1". `threads` is for the
 * CPU; 0 takes $OMP_NUM_THREADS, else every core that the process may use. */
WEFT_API weft_status weft_context_open(const char *target, int threads, weft_context **out, weft_diag *diag);
/* The same, but a CUDA GPU runs the plans of the older architecture `arch`, such as "sm_80", through PTX. The context
 * describes that architecture, and has tuned schedules of its own. WEFT_ERR_DEVICE if the device cannot run them; one
 * of another target runs only its own. "auto" is the first device of the architecture's target. `arch` may be NULL. */
WEFT_API weft_status weft_context_open_as(const char *target, const char *arch, int threads, weft_context **out,
                                          weft_diag *diag);
/* An architecture, such as "sm_90a", without its device: its kernels can be described, and cannot be run. */
WEFT_API weft_status weft_context_open_arch(const char *arch, weft_context **out, weft_diag *diag);
/* Folders of Python packages, with colons between, in which later contexts also look for the wheels of NVRTC. */
WEFT_API weft_status weft_set_package_path(const char *folders, weft_diag *diag);
WEFT_API void weft_context_destroy(weft_context *context); /* Free its memory first. */
WEFT_API const weft_context_info *weft_context_describe(const weft_context *context);

enum { WEFT_ALL_THREADS = 1 }; /* A flag: report the launches of other threads too. */

/* Waits for every stream of the device, none of which may be capturing a graph. Fails with WEFT_ERR_BOUNDS if a
 * subscript fell outside its array, in a launch by this thread or by one that has ended, of any kernel of the context,
 * even a destroyed one. Each call reports one such fault that has not been reported. */
WEFT_API weft_status weft_context_synchronize(weft_context *context, unsigned flags, weft_diag *diag);

/* For callers with no allocator of their own; OpenCL takes only these addresses. A stream, here and below, is a
 * cudaStream_t or a hipStream_t, or NULL for the default one; other targets ignore it. The copies follow the stream's
 * earlier work, and return when they are done. */
WEFT_API weft_status weft_memory_allocate(weft_context *context, size_t bytes, void **address, weft_diag *diag);
WEFT_API void weft_memory_free(weft_context *context, void *address);
WEFT_API weft_status weft_memory_upload(weft_context *context, void *to, const void *from_host, size_t bytes,
                                        void *stream, weft_diag *diag);
WEFT_API weft_status weft_memory_download(weft_context *context, void *to_host, const void *from, size_t bytes,
                                          void *stream, weft_diag *diag);

/* ---- Options: what a kernel is bound with ---- */

typedef struct weft_options weft_options;

typedef enum weft_option {
    WEFT_OPTION_MATH = 1,             /* WEFT_MATH_ flags. */
    WEFT_OPTION_DETERMINISTIC = 2,    /* 1: a float scatter adds in a fixed order. */
    WEFT_OPTION_IGNORE_TUNED = 3,     /* 1: take no schedule from the cache. */
    WEFT_OPTION_F32_CARRIES_BF16 = 4, /* 1: in weft_options_input, f32 may stand for bf16 and the f8 types. */
    WEFT_OPTION_LANES = 5             /* For Verilog: the positions that a beat has. With 0, Weft chooses. */
} weft_option;

WEFT_API weft_status weft_options_create(weft_options **out, weft_diag *diag);
WEFT_API void weft_options_destroy(weft_options *options);
WEFT_API weft_status weft_options_set(weft_options *options, weft_option option, int64_t value, weft_diag *diag);

/* Binds a size, a type or a constant, as -D does. */
WEFT_API weft_status weft_options_define(weft_options *options, const char *name, const char *value, weft_diag *diag);
/* Binds the sizes and the type that follow from an input's shape and type. */
WEFT_API weft_status weft_options_input(weft_options *options, const char *name, weft_type type, int rank,
                                        const int64_t *dims, weft_diag *diag);
/* Makes a size an argument of each call. Dynamic sizes are numbered in the order in which they are named. */
WEFT_API weft_status weft_options_dynamic(weft_options *options, const char *name, weft_diag *diag);
/* A schedule to use in place of the tuned or default one, as text or from a file. */
WEFT_API weft_status weft_options_schedule(weft_options *options, const char *text, weft_diag *diag);
WEFT_API weft_status weft_options_schedule_file(weft_options *options, const char *path, weft_diag *diag);
WEFT_API const char *weft_options_schedule_text(const weft_options *options); /* What either has set, or NULL. */
/* Each call's launches lie in an NVTX range, for a profiler. It has this name; with NULL, the kernel's. */
WEFT_API weft_status weft_options_label(weft_options *options, const char *label, weft_diag *diag);

/* ---- Kernels ---- */

typedef struct weft_kernel weft_kernel;

/* Binds and checks a kernel. It is compiled when a call first needs it. `name` and `options` may be NULL. */
WEFT_API weft_status weft_kernel_create(weft_context *context, weft_program *program, const char *name,
                                        const weft_options *options, weft_kernel **out, weft_diag *diag);
/* Waits for the device if the kernel has run there, so no stream may be capturing a graph. A launch that another thread
 * has begun is completed. A kernel that a graph has captured stays loaded until the process ends. */
WEFT_API void weft_kernel_destroy(weft_kernel *kernel);
/* The same at any moment, as a garbage collector needs. On CUDA and HIP it leaves the waiting and the freeing to the
 * next call that compiles for the device. */
WEFT_API void weft_kernel_destroy_later(weft_kernel *kernel);

WEFT_API const char *weft_kernel_name(const weft_kernel *kernel);
WEFT_API int weft_kernel_param_count(const weft_kernel *kernel);
WEFT_API const weft_param *weft_kernel_param(const weft_kernel *kernel, int param); /* NULL past the last. */

/* ---- Calls ---- */

typedef enum weft_argument_kind {
    WEFT_DENSE = 0,   /* In the device's memory, last axis fastest. With rank 0, a scalar there. */
    WEFT_STRIDED = 1, /* In the device's memory, with any strides. */
    WEFT_REAL = 2,    /* A float scalar input, by value. It is rounded to the parameter's type. */
    WEFT_INTEGER = 3, /* Any scalar input, by value. It must be in the type's range; a u64 takes its bits. */
    WEFT_COMPLEX = 4  /* A complex scalar input, by value. WEFT_REAL and WEFT_INTEGER serve for one too. */
} weft_argument_kind;

typedef struct weft_argument {
    weft_argument_kind kind;
    weft_type type; /* type, rank, data and dims are for DENSE and STRIDED. */
    int rank;
    void *data; /* The element whose subscripts are all 0. */
    int64_t dims[WEFT_MAX_RANK];
    int64_t strides[WEFT_MAX_RANK]; /* In elements; 0 and negative ones too. */
    double real;
    union {
        int64_t integer;
        double imaginary;
    };
} weft_argument;

/* With NULL strides, the array is dense. */
WEFT_API weft_argument weft_argument_array(const void *data, weft_type type, int rank, const int64_t *dims,
                                           const int64_t *strides);
WEFT_API weft_argument weft_argument_real(double value);
WEFT_API weft_argument weft_argument_integer(int64_t value);
WEFT_API weft_argument weft_argument_complex(double real, double imaginary);

enum {
    /* Wait for the launch, and fail with WEFT_ERR_BOUNDS if one of its subscripts was outside its array. */
    WEFT_CALL_WAIT = 1,
    /* If an earlier launch has by now left a fault for weft_context_synchronize to report, fail as that does, and
     * launch nothing. Finding out does not wait, on CUDA and HIP either. It is left out during a capture, and on
     * OpenCL. */
    WEFT_CALL_POLL = 2
};

typedef int weft_stop_callback(void *data);

typedef struct weft_call {
    size_t struct_bytes;
    const weft_argument *arguments; /* One for each parameter, in order. */
    int argument_count;
    /* NULL, or each dynamic size. One that is absent or -1 is taken from an argument's dim, else from the options. */
    const int64_t *sizes;
    void *stream;
    /* NULL: the kernel keeps a workspace for each stream. Else the caller's, aligned to 256 bytes (64 on the CPU). */
    void *workspace;
    size_t workspace_bytes;
    uint64_t flags; /* WEFT_CALL_ flags, for weft_kernel_launch. */
    /* If above 0, a `while` ends once it has taken so many turns, those of other `while`s in the same outermost block
     * included. */
    int64_t max_iterations;
    /* NULL, or called on this thread about twenty times a second while a loop runs. Any result but 0 fails the call
     * with WEFT_ERR_INTERRUPTED, and leaves the outputs undefined. A launch with it waits for the loops that data
     * steers. */
    weft_stop_callback *stop;
    void *stop_data;
} weft_call;

/* Checks the arguments and enqueues the kernel. What it writes may overlap nothing else, nor itself.
 *
 * The first call with certain strides, alignment and range of dynamic sizes compiles a variant for them, and the first
 * on a stream may allocate a workspace. Later ones neither allocate nor synchronise, so a CUDA graph may capture them.
 *
 * All the kernels on a device keep at most 4096 variants and workspaces, and the workspaces at most a quarter of a
 * GPU's memory, or a sixteenth of the host's. Past that, a first call waits for the device and evicts the least
 * recently used, whose next call is a first one again. What is in use or has been captured is never evicted. */
WEFT_API weft_status weft_kernel_launch(weft_kernel *kernel, const weft_call *call, weft_diag *diag);
/* The same, for a call that has only arguments and a stream. */
WEFT_API weft_status weft_kernel_run(weft_kernel *kernel, const weft_argument *arguments, int argument_count,
                                     void *stream, weft_diag *diag);
/* Does all that a first launch does except to launch. */
WEFT_API weft_status weft_kernel_prepare(weft_kernel *kernel, const weft_call *call, weft_diag *diag);

/* Waits for the stream. Fails with WEFT_ERR_BOUNDS, naming the array, if a subscript fell outside it since the last
 * such report, in a launch of this kernel by this thread or by one that has ended. A thread that has never launched the
 * kernel is told of every thread's launches. A graph's replays count as launches by the thread that captured it. */
WEFT_API weft_status weft_kernel_synchronize(weft_kernel *kernel, void *stream, weft_diag *diag);

/* ---- Families: a kernel for any types and sizes ----
 *
 * A family binds a kernel for each new set of types and sizes that its calls' inputs have. Once a size keeps changing,
 * it makes that size dynamic, so that new values need no more compiling. Threads may share a family. */

typedef struct weft_family weft_family;

/* As weft_kernel_create, but the options need not bind what the inputs show. */
WEFT_API weft_status weft_family_create(weft_context *context, weft_program *program, const char *name,
                                        const weft_options *options, weft_family **out, weft_diag *diag);
WEFT_API void weft_family_destroy(weft_family *family);       /* As weft_kernel_destroy. */
WEFT_API void weft_family_destroy_later(weft_family *family); /* As weft_kernel_destroy_later. */

/* A flag: make no size dynamic for these inputs, now or later, and keep their kernel. weft_kernel_tune needs it. */
enum { WEFT_FIXED_SIZES = 1 };

/* The kernel for a call's inputs, which are the first arguments. The caller destroys it, like any other. The family
 * keeps it too, while it is among the 1024 that were last used. */
WEFT_API weft_status weft_family_kernel(weft_family *family, const weft_argument *arguments, int argument_count,
                                        unsigned flags, weft_kernel **out, weft_diag *diag);
/* As weft_kernel_run of that kernel, and as weft_kernel_synchronize of all that the family keeps. */
WEFT_API weft_status weft_family_run(weft_family *family, const weft_argument *arguments, int argument_count,
                                     void *stream, weft_diag *diag);
WEFT_API weft_status weft_family_synchronize(weft_family *family, void *stream, weft_diag *diag);

/* ---- Questions about a call ----
 *
 * These take an outline of a call: it may be NULL or stop short of the last arguments, and an array's data may be
 * NULL. What is missing counts as dense and aligned, or as a scalar by value. */

/* Fills dims with a parameter's, such as those of an output that is yet to be allocated. */
WEFT_API weft_status weft_kernel_shape(const weft_kernel *kernel, const weft_call *outline, int param, int64_t *dims,
                                       weft_diag *diag);

/* The size of the workspace that the call needs. */
WEFT_API weft_status weft_kernel_workspace(weft_kernel *kernel, const weft_call *outline, size_t *bytes,
                                           weft_diag *diag);

/* Fills a dense array in host memory with seeded values that suit an input's use: subscripts, say, are in range. */
WEFT_API weft_status weft_kernel_random_input(const weft_kernel *kernel, const weft_call *outline, int param,
                                              uint64_t seed, void *host_values, weft_diag *diag);

typedef enum weft_schedule_origin {
    WEFT_SCHEDULE_DEFAULT = 0,
    WEFT_SCHEDULE_GIVEN = 1,
    WEFT_SCHEDULE_TUNED = 2
} weft_schedule_origin;

typedef struct weft_description {
    size_t struct_bytes;
    const char *source;      /* Complete, in the target's language. The three texts belong to the kernel. */
    const char *schedule;    /* As weft_options_schedule takes it. */
    const char *explanation; /* For people: launches, tiles, instructions, copies, and why. */
    weft_schedule_origin origin;
    int launches;
    int uses_matrix_units;
    int64_t workspace_bytes;
    int64_t shared_bytes;  /* Dynamic shared memory: the most of any launch. */
    int64_t flops;         /* What the program asks for; a multiply-add counts as 2. */
    int64_t traffic_bytes; /* Each input read once and each output written once. */
} weft_description;

/* Needs neither the device nor its compiler. For "ref", the source and the schedule are empty. If a dynamic size has
 * no value, workspace_bytes, flops and traffic_bytes are -1. Eviction never frees the plan that has these texts.
 * For "verilog", there are only the source and the explanation. */
WEFT_API weft_status weft_kernel_describe(weft_kernel *kernel, const weft_call *outline, weft_description *out,
                                          weft_diag *diag);

typedef struct weft_resources { /* The most of any launch. */
    size_t struct_bytes;
    int registers, spill_bytes, stack_bytes, static_shared_bytes;
} weft_resources;

typedef struct weft_occupancy { /* Of one launch. */
    size_t struct_bytes;
    const char *entry;
    int64_t blocks;       /* -1 if a dynamic size has no value. */
    int64_t shared_bytes; /* Of a block, both static and dynamic. */
    int threads, registers, spill_bytes, stack_bytes;
    int resident_blocks, resident_warps, max_warps; /* On one multiprocessor at once. */
    const char *limit; /* What runs out first: "warps", "registers", "shared memory" or "blocks". */
} weft_occupancy;

/* These three are for CUDA, and need NVRTC but no GPU. Launches are numbered from 0. The texts belong to the kernel. */
WEFT_API weft_status weft_kernel_occupancy(weft_kernel *kernel, const weft_call *outline, int launch,
                                           weft_occupancy *out, weft_diag *diag);
WEFT_API weft_status weft_kernel_resources(weft_kernel *kernel, const weft_call *outline, weft_resources *out,
                                           weft_diag *diag);
WEFT_API weft_status weft_kernel_ptx(weft_kernel *kernel, const weft_call *outline, const char **text, weft_diag *diag);

/* Calls that would run the outline's code run this PTX instead: an edited copy of what weft_kernel_ptx gives. It must
 * come before the first of them, and keep the entries and their parameters; grids, blocks and dynamic shared memory
 * stay the plan's. Other faults in the text fail that first call with WEFT_ERR_ARGUMENT. The questions above go on
 * describing the generated code. `name` stands for the file in messages. The text need not end in a NUL. */
WEFT_API weft_status weft_kernel_replace_ptx(weft_kernel *kernel, const weft_call *outline, const char *name,
                                             const char *text, size_t text_bytes, weft_diag *diag);

/* ---- Checking and timing. These write the call's outputs, and wait. ---- */

typedef struct weft_verdict {
    size_t struct_bytes;
    int64_t elements;  /* In all the outputs. */
    int64_t compared;  /* With the interpreter: fewer than all if it had to sample. */
    int64_t undecided; /* Rounding or the order of writes may legally give these any value. */
    int64_t wrong;
    double worst;   /* The largest error, as a share of its element's tolerance. */
    int64_t agreed; /* Of those that were not compared with the interpreter, those that agree with a second schedule. */
} weft_verdict;

/* Launches once, and compares with the interpreter in higher precision. If that has to sample, it also runs a second
 * schedule, on outputs of its own, and compares every element with that. Fails with WEFT_ERR_CHECK if an element is
 * wrong, and with WEFT_ERR_UNVERIFIED if none is known to be but some output is not shown to be right; the outputs then
 * hold the result. Fills `out` in both cases too, unless it is NULL. */
WEFT_API weft_status weft_kernel_verify(weft_kernel *kernel, const weft_call *call, weft_verdict *out, weft_diag *diag);

/* The same, but it calls `stop` on this thread about twenty times a second, except during a launch or a GPU's
 * compilation. Any result but 0 fails the check with WEFT_ERR_INTERRUPTED, and leaves the outputs undefined. */
WEFT_API weft_status weft_kernel_verify_until(weft_kernel *kernel, const weft_call *call, weft_stop_callback *stop,
                                              void *data, weft_verdict *out, weft_diag *diag);

typedef struct weft_measurement {
    size_t struct_bytes;
    double median_us, min_us, max_us;
    int samples;
} weft_measurement;

enum { WEFT_WARM_CACHE = 1 }; /* A flag: do not empty a GPU's L2 cache before each sample. */

/* Launches many times on the default stream, for about `seconds` (0: a fifth of one). */
WEFT_API weft_status weft_kernel_time(weft_kernel *kernel, const weft_call *call, double seconds, unsigned flags,
                                      weft_measurement *out, weft_diag *diag);

typedef struct weft_roofline {
    size_t struct_bytes;
    double gbytes_per_s; /* Of a copy that is too large for the caches; it counts both the reads and the writes. */
    double gflops;       /* Of multiply-adds in registers, or of a large matrix product if that is more. */
} weft_roofline;

/* What Weft's own kernels reach on the device, for elements of a float type and WEFT_MATH_ flags. Measured once, which
 * takes a few seconds, and then kept in the cache. */
WEFT_API weft_status weft_context_roofline(weft_context *context, weft_type type, unsigned math, weft_roofline *out,
                                           weft_diag *diag);

/* ---- Tuning ---- */

typedef struct weft_progress {
    double elapsed_seconds, budget_seconds;
    int stage, stage_count;   /* The stage that is being searched, from 0. */
    int tried, failed, wrong; /* Candidates so far. */
    double default_us;        /* 0 until it is timed, or if it failed. */
    double best_us;           /* 0 until a candidate is verified. */
    /* The candidate that has just been tried, or NULL: one line on how it did, and its schedule. */
    const char *trial_summary, *trial_schedule;
} weft_progress;

/* Called on the tuning thread after each candidate, and about twenty times a second. Returns 0 to go on; any other
 * value ends the search, which keeps its best so far, or fails with WEFT_ERR_INTERRUPTED if it has none yet. */
typedef int weft_progress_callback(void *data, const weft_progress *progress);

enum { WEFT_VERIFY_ALL = 2 }; /* A flag: verify the candidates that are too slow to win as well. */

typedef struct weft_tuning {
    size_t struct_bytes;
    double budget_seconds; /* 0: 30. */
    uint64_t seed;
    unsigned flags; /* WEFT_WARM_CACHE, WEFT_VERIFY_ALL. */
    int compilers;  /* Processes that compile at once; 0: one for each core. */
    weft_progress_callback *callback;
    void *callback_data;
} weft_tuning;

typedef struct weft_tuned {
    size_t struct_bytes;
    const char *schedule; /* The winner. It belongs to the kernel. */
    double default_us, best_us, elapsed_seconds;
    int tried, failed, wrong;
    int was_cancelled;
    int was_remembered; /* 0 if the cache cannot be written. */
    /* 0 if a check would give WEFT_ERR_UNVERIFIED. The winner is then the default, or agrees with it in every element,
     * and `doubt` says why that is not enough. */
    int was_verified;
    char doubt[WEFT_MESSAGE_BYTES];
} weft_tuned;

/* Searches, in child processes and on scratch buffers, for the fastest schedule that passes verification. Inputs that
 * the outline has data for are copied; the others are random. The winner then serves this kernel's calls with those
 * strides and that range of dynamic sizes, and other kernels find it in the cache. `tuning` and `out` may be NULL. */
WEFT_API weft_status weft_kernel_tune(weft_kernel *kernel, const weft_call *outline, const weft_tuning *tuning,
                                      weft_tuned *out, weft_diag *diag);

#ifdef __cplusplus
}
#endif
#endif
