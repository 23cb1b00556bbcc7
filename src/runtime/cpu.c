/* The CPU as a device: the system's C compiler makes a shared object, and a launch is a call. */
#include "runtime/cpu.h"

#include "runtime/affinity.h"
#include "runtime/host.h"
#include "runtime/openmp.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_THREADS = 4096,
    LINE_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    /* Arrays that all start on a huge page would compete for the same cache sets, so each starts a little later. */
    STAGGER_BYTES = 4096 + 5 * LINE_BYTES,
    STAGGERS = 13
};

typedef struct cpu_module {
    void *library;
    bool uses_libgomp; /* It has a parallel region, and GCC has compiled it. */
} cpu_module;

typedef struct cpu_function {
    weft_cpu_entry *entry;
    bool uses_libgomp;
} cpu_function;

typedef struct block_header { /* Right before an allocation. */
    void *start;
    size_t bytes;
} block_header;

static void close_cpu(weft_device *device)
{
    (void)device;
}

/* The system would grant more than it has, and kill the process when the pages are touched; so keep count. */
static weft_status allocate(weft_device *device, size_t bytes, void **address, weft_diag *diag)
{
    weft_cpu *cpu = (weft_cpu *)device;
    bool is_large = bytes >= 2 * (size_t)HUGE_PAGE_BYTES;
    size_t lead_bytes = LINE_BYTES + (is_large ? (size_t)(cpu->large_count++ % STAGGERS) * STAGGER_BYTES : 0);
    void *start;
    if (atomic_fetch_add(&cpu->live_bytes, bytes) + bytes > (size_t)device->info.memory_bytes ||
        posix_memalign(&start, is_large ? HUGE_PAGE_BYTES : LINE_BYTES, lead_bytes + bytes) != 0) {
        cpu->live_bytes -= bytes;
        return weft_fail_to_fit(device, bytes, diag);
    }
    if (is_large)
        madvise(start, lead_bytes + bytes, MADV_HUGEPAGE);
    *address = (char *)start + lead_bytes;
    ((block_header *)*address)[-1] = (block_header){start, bytes};
    return WEFT_OK;
}

static void release(weft_device *device, void *address)
{
    block_header header = ((block_header *)address)[-1];
    ((weft_cpu *)device)->live_bytes -= header.bytes;
    free(header.start);
}

static weft_status copy(weft_device *device, weft_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, weft_diag *diag)
{
    (void)device, (void)direction, (void)stream, (void)diag;
    memmove(to, from, bytes);
    return WEFT_OK;
}

static weft_status fill(weft_device *device, void *to, uint8_t byte, size_t bytes, void *stream, weft_diag *diag)
{
    (void)device, (void)stream, (void)diag;
    memset(to, byte, bytes);
    return WEFT_OK;
}

static weft_status synchronize(weft_device *device, void *stream, weft_diag *diag)
{
    (void)device, (void)stream, (void)diag;
    return WEFT_OK;
}

/* OpenMP's library may come in with the kernel, and takes its places from the thread's affinity. Its idle threads run
 * its code, so it must outlast the kernel. */
static void *open_library(const char *path, weft_diag *diag)
{
    weft_affinity affinity;
    weft_openmp_prepare();
    weft_widen_affinity(&affinity);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        weft_fail(diag, WEFT_ERR_DEVICE, "cannot load the kernel (TMPDIR must allow programs to run): %s", dlerror());
    else if (affinity.is_saved)
        weft_allowed_cpus(); /* This asks for the places, which LLVM's library makes only when it is asked. */
    weft_restore_affinity(&affinity);
    if (!library)
        return NULL;
    Dl_info owner;
    void *function = dlsym(library, "omp_get_max_threads");
    if (function && dladdr(function, &owner))
        dlopen(owner.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    return library;
}

static weft_status load(weft_device *device, const weft_binary *binary, void **out, weft_diag *diag)
{
    (void)device;
    cpu_module *module = *out = malloc(sizeof *module);
    if (!module)
        return weft_fail_no_memory(diag);
    module->uses_libgomp = memmem(binary->bytes, binary->size_bytes, "GOMP_parallel", strlen("GOMP_parallel"));
    char folder[PATH_MAX], path[PATH_MAX], name[sizeof "0123456789abcdef.so"];
    weft_key key = {0}; /* dlopen knows a library by its path, so no two may ever share one. */
    weft_key_add(&key, binary->bytes, binary->size_bytes);
    snprintf(name, sizeof name, "%016" PRIx64 ".so", key.low);
    weft_status status = weft_make_temporary(folder, diag);
    if (status == WEFT_OK)
        status = weft_put_file(path, folder, name, (weft_bytes){binary->bytes, binary->size_bytes}, diag);
    if (status == WEFT_OK && !(module->library = open_library(path, diag)))
        status = WEFT_ERR_DEVICE;
    weft_remove_temporary(folder);
    if (status != WEFT_OK)
        free(module);
    return status;
}

static void unload(weft_device *device, void *module)
{
    (void)device;
    dlclose(((cpu_module *)module)->library);
    free(module);
}

static weft_status find(weft_device *device, void *handle, const char *name, int64_t max_shared_bytes, void **out,
                        weft_diag *diag)
{
    (void)device, (void)max_shared_bytes;
    const cpu_module *module = handle;
    void *address = dlsym(module->library, name);
    if (!address)
        return weft_fail(diag, WEFT_ERR_DEVICE, "the module has no such function");
    cpu_function *function = *out = malloc(sizeof *function);
    if (!function)
        return weft_fail_no_memory(diag);
    memcpy(&function->entry, &address, sizeof address);
    function->uses_libgomp = module->uses_libgomp;
    return WEFT_OK;
}

static void forget(weft_device *device, void *function)
{
    (void)device;
    free(function);
}

static weft_status launch(weft_device *device, void *handle, const weft_launch *call, void *stream, weft_diag *diag)
{
    (void)stream, (void)diag;
    const cpu_function *function = handle;
    if (function->uses_libgomp)
        weft_openmp_call(function->entry, call->args, device->info.machine.units);
    else
        function->entry(call->args, device->info.machine.units);
    return WEFT_OK;
}

static const weft_backend backend = {.close = close_cpu,
                                     .allocate = allocate,
                                     .release = release,
                                     .copy = copy,
                                     .fill = fill,
                                     .synchronize = synchronize,
                                     .compile = weft_cpu_compile,
                                     .load = load,
                                     .unload = unload,
                                     .find = find,
                                     .launch = launch,
                                     .forget = forget};

static int default_threads(void)
{
    const char *wanted = weft_environment("OMP_NUM_THREADS");
    long count = wanted ? strtol(wanted, NULL, 10) : 0;
    return count > 0 && count <= MAX_THREADS ? (int)count : weft_host_cores();
}

weft_status weft_cpu_open(int index, int threads, weft_device **out, weft_diag *diag)
{
    if (index != 0)
        return weft_fail(diag, WEFT_ERR_DEVICE, "there is no CPU device %d: all cores are device 0", index);
    if (threads > MAX_THREADS)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%d threads are too many: the limit is %d", threads, MAX_THREADS);
    weft_cpu *cpu = weft_device_create(&backend, sizeof *cpu, diag);
    if (!cpu)
        return WEFT_ERR_MEMORY;
    *out = &cpu->base;
    weft_key digest = weft_host_describe(&cpu->base.info);
    cpu->base.info.machine.units = threads ? threads : default_threads();
    weft_cpu_choose_compiler(cpu, &digest);
    snprintf(cpu->base.identity, sizeof cpu->base.identity, "cpu %016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    return WEFT_OK;
}
