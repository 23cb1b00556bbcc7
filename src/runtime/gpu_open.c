/* Finds a CUDA or HIP device, and asks what it is. */
#include "base/arena.h"
#include "runtime/gpu.h"
#include "runtime/system.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CUDA_SYMBOL(field, cuda, hip, parameters) {cuda, offsetof(weft_driver, field)},
#define GRAPH_SYMBOL(field, cuda, hip, parameters) {cuda, offsetof(weft_graph_driver, field)},
#define HIP_SYMBOL(field, cuda, hip, parameters) {hip, offsetof(weft_driver, field)},

/* CUdevice_attribute, and hipDeviceAttribute_t of ROCm 5 and later. */
typedef struct attribute {
    int cuda, hip;
} attribute;
static const attribute max_threads = {1, 56}, warp_size = {10, 87}, clock_khz = {13, 5}, multiprocessors = {16, 63},
                       memory_clock_khz = {36, 60}, bus_bits = {37, 59}, l2_bytes = {38, 19},
                       block_shared_bytes = {97, 74}, unit_shared_bytes = {81, 74}, major_version = {75, -1},
                       minor_version = {76, -1};

static int ask(const weft_gpu *gpu, attribute which)
{
    int value = 0;
    return gpu->driver.attribute(&value, gpu->is_hip ? which.hip : which.cuda, gpu->handle) == 0 ? value : 0;
}

static void name_cuda_arch(weft_device_info *info)
{
    snprintf(info->arch, sizeof info->arch, "sm_%d%s", info->machine.sm,
             weft_target_of(&info->machine)->is_specific ? "a" : "");
}

/* hipGetDeviceProperties keeps ROCm 5's record in later releases, which give a new name to the new record. */
static void name_hip_arch(weft_gpu *gpu)
{
    enum { ARCH_NAME_AT = 396, ROOM_BYTES = 4096 };
    _Alignas(size_t) char properties[ROOM_BYTES] = {0};
    gpu->driver.properties(properties, gpu->handle);
    snprintf(gpu->base.info.arch, sizeof gpu->base.info.arch, "%.100s", properties + ARCH_NAME_AT);
}

static void describe(weft_gpu *gpu)
{
    weft_device_info *info = &gpu->base.info;
    info->machine = (weft_machine){.dialect = gpu->is_hip ? WEFT_DIALECT_HIP : WEFT_DIALECT_CUDA,
                                   .units = ask(gpu, multiprocessors),
                                   .warp = ask(gpu, warp_size),
                                   .max_threads = ask(gpu, max_threads),
                                   .shared_bytes = ask(gpu, block_shared_bytes),
                                   .l1_bytes = ask(gpu, unit_shared_bytes),
                                   .l2_bytes = ask(gpu, l2_bytes)};
    if (gpu->is_hip) {
        name_hip_arch(gpu);
    } else {
        gpu->own_shared_bytes = info->machine.shared_bytes;
        info->own_sm = info->machine.sm = 10 * ask(gpu, major_version) + ask(gpu, minor_version);
        name_cuda_arch(info);
        int version = 0; /* 12020 for 12.2. */
        gpu->driver.version(&version);
        gpu->driver_version = version / 1000 * 100 + version % 1000 / 10;
    }
    weft_machine named; /* No driver tells the L1's whole size; agreeing with --arch keeps their plans alike. */
    if (weft_machine_named(info->arch, &named, NULL) == WEFT_OK)
        info->machine.l1_bytes = named.l1_bytes;

    size_t memory_bytes = 0;
    gpu->driver.total_memory(&memory_bytes, gpu->handle);
    gpu->driver.name(info->name, (int)sizeof info->name - 1, gpu->handle);
    info->memory_bytes = (int64_t)memory_bytes;
    info->last_cache_bytes = info->machine.l2_bytes;
    info->clock_ghz = 1e-6 * ask(gpu, clock_khz);
    info->peak_gbytes_per_s = 2e-6 * ask(gpu, memory_clock_khz) * ask(gpu, bus_bits) / CHAR_BIT; /* On both edges. */
}

static weft_status load_driver(weft_gpu *gpu, const char *path, weft_diag *diag)
{
    static const weft_symbol cuda_symbols[] = {WEFT_DRIVER_FUNCTIONS(CUDA_SYMBOL)};
    static const weft_symbol hip_symbols[] = {WEFT_DRIVER_FUNCTIONS(HIP_SYMBOL)};
    static const weft_symbol graph_symbols[] = {WEFT_GRAPH_FUNCTIONS(GRAPH_SYMBOL)};
    static const char *const cuda_files[] = {"libcuda.so.1", NULL};
    static const char *const hip_files[] = {"libamdhip64.so",
                                            "libamdhip64.so.7",
                                            "libamdhip64.so.6",
                                            "libamdhip64.so.5",
                                            "/opt/rocm/lib/libamdhip64.so",
                                            NULL};
    const char *const *files = path ? (const char *[]){path, NULL} : gpu->is_hip ? hip_files : cuda_files;
    void *library = NULL;
    weft_status status = weft_load_library(
        gpu->is_hip ? "AMD's HIP runtime and driver (ROCm)" : "the NVIDIA driver (CUDA 12 or later)", files,
        gpu->is_hip ? hip_symbols : cuda_symbols, WEFT_COUNT(cuda_symbols), &gpu->driver, &library, diag);
    gpu->driver_path = library ? weft_library_path(library) : NULL;
    /* A container may have NVIDIA's GPU without its library. AMD's kernel driver also serves chips that ROCm does not.
     */
    gpu->base.is_present =
        gpu->is_hip ? library && access("/dev/kfd", F_OK) == 0 : library || access("/dev/nvidiactl", F_OK) == 0;
    if (status == WEFT_OK && !gpu->is_hip)
        weft_bind_symbols("", library, graph_symbols, WEFT_COUNT(graph_symbols), &gpu->graphs, NULL);
    if (status == WEFT_OK && gpu->is_hip) {
        void *function = dlsym(library, "hipGetErrorString");
        memcpy(&gpu->hip_error_text, &function, sizeof function);
    }
    return status;
}

static weft_gpu *create(weft_dialect_id dialect, int index, weft_device **out, weft_diag *diag)
{
    weft_gpu *gpu = weft_device_create(&weft_gpu_backend, sizeof *gpu, diag);
    if (!gpu)
        return NULL;
    *out = &gpu->base;
    gpu->base.info.machine.dialect = dialect;
    gpu->is_hip = dialect == WEFT_DIALECT_HIP;
    gpu->base.info.index = index;
    gpu->base.info.is_gpu = true;
    return gpu;
}

/* If another library started the driver before a fork, only the driver knows, and it answers "not initialized". */
static weft_status start_driver(weft_gpu *gpu, weft_diag *diag)
{
    enum { ERROR_NOT_INITIALIZED = 3, ERROR_STUB_LIBRARY = 34, ERROR_NO_DEVICE = 100, ERROR_INVALID_DEVICE = 101 };
    static atomic_uint started_in[2]; /* For CUDA and for HIP: the generation of that process. */
    atomic_uint *generation = &started_in[gpu->is_hip];
    if (*generation && *generation != weft_fork_generation())
        return weft_fail_after_fork(gpu->base.info.machine.dialect, diag);
    weft_delay_forks();
    int result = gpu->driver.init(0);
    if (result == 0)
        *generation = gpu->base.generation = weft_fork_generation();
    weft_allow_forks();
    if (result == ERROR_NOT_INITIALIZED && weft_may_be_forked())
        return weft_fail_after_fork(gpu->base.info.machine.dialect, diag);
    gpu->base.is_present = result != ERROR_STUB_LIBRARY && result != ERROR_NO_DEVICE && result != ERROR_INVALID_DEVICE;
    return weft_gpu_check(gpu, result, "start the driver", diag);
}

static weft_status find_device(weft_gpu *gpu, int index, weft_diag *diag)
{
    int count = 0, result = gpu->driver.count(&count);
    gpu->base.is_present = index < count;
    if (result == 0 && index >= count)
        return weft_fail(diag, WEFT_ERR_DEVICE, "there is no %s device %d: the driver finds %d",
                         gpu->is_hip ? "HIP" : "CUDA", index, count);
    if (result == 0)
        result = gpu->driver.get(&gpu->handle, index);
    if (result == 0 && !gpu->is_hip) /* The primary context is the one that CUDA's runtime, and so PyTorch, uses. */
        result = gpu->driver.retain_context(&gpu->context, gpu->handle);
    return weft_gpu_check(gpu, result, "open the device", diag);
}

static weft_status open_device(weft_gpu *gpu, const char *driver_path, weft_diag *diag)
{
    weft_status status = load_driver(gpu, driver_path, diag);
    if (status == WEFT_OK)
        status = start_driver(gpu, diag);
    if (status == WEFT_OK)
        status = find_device(gpu, gpu->base.info.index, diag);
    if (status == WEFT_OK)
        describe(gpu);
    return status;
}

weft_status weft_gpu_open(weft_dialect_id dialect, int index, weft_device **out, weft_diag *diag)
{
    weft_gpu *gpu = create(dialect, index, out, diag);
    weft_status status = gpu ? open_device(gpu, NULL, diag) : WEFT_ERR_MEMORY;
    if (status == WEFT_OK)
        weft_gpu_find_compiler(gpu, NULL);
    return status;
}

weft_status weft_gpu_act_as(weft_device *device, const weft_machine *older, weft_diag *diag)
{
    weft_gpu *gpu = (weft_gpu *)device;
    weft_device_info *info = &device->info;
    const weft_target *target = weft_target_of(older);
    if (older->sm == info->own_sm)
        return WEFT_OK;
    if (older->sm > info->own_sm)
        return weft_fail(diag, WEFT_ERR_DEVICE, "this GPU is %s, so it cannot run the plans of the newer sm_%d",
                         info->arch, older->sm);
    if (target->is_specific)
        return weft_fail(diag, WEFT_ERR_DEVICE, "this GPU is %s, which lacks instructions that the plans of %s use",
                         info->arch, target->name);
    info->machine = *older;
    name_cuda_arch(info);
    gpu->compiler = (weft_gpu_compiler){0};
    device->compiler_fault = (weft_diag){0};
    weft_gpu_find_compiler(gpu, NULL);
    return WEFT_OK;
}

void weft_gpu_specify(const weft_device *device, weft_device_spec *spec)
{
    const weft_gpu *gpu = (const weft_gpu *)device;
    spec->own_sm = device->info.own_sm;
    spec->driver_version = gpu->driver_version;
    spec->compiler_fault = device->compiler_fault;
    snprintf(spec->driver_path, sizeof spec->driver_path, "%s", gpu->driver_path ? gpu->driver_path : "");
    memcpy(spec->compiler_path, device->compiler_path, sizeof spec->compiler_path);
}

weft_status weft_gpu_open_like(const weft_device_spec *spec, bool runs, weft_device **out, weft_diag *diag)
{
    weft_gpu *gpu = create(spec->machine.dialect, runs ? spec->index : -1, out, diag);
    if (!gpu)
        return WEFT_ERR_MEMORY;
    weft_device_info *info = &gpu->base.info;
    memcpy(info->name, spec->arch, sizeof info->name);
    info->own_sm = spec->own_sm;
    gpu->driver_version = spec->driver_version;
    weft_status status = runs ? open_device(gpu, spec->driver_path, diag) : WEFT_OK;
    if (status != WEFT_OK)
        return status;
    info->machine = spec->machine;
    memcpy(info->arch, spec->arch, sizeof info->arch);
    if (!gpu->is_hip)
        name_cuda_arch(info);
    weft_diag *fault = &gpu->base.compiler_fault;
    *fault = spec->compiler_fault;
    if (fault->status == WEFT_OK)
        weft_gpu_find_compiler(gpu, spec->compiler_path[0] ? spec->compiler_path : NULL);
    return fault->status ? weft_fail(diag, fault->status, "%s", fault->message) : WEFT_OK;
}

weft_status weft_gpu_open_arch(const char *arch, weft_device **out, weft_diag *diag)
{
    weft_device_spec spec = {0};
    weft_status status = weft_machine_named(arch, &spec.machine, diag);
    if (status != WEFT_OK)
        return status;
    if (spec.machine.dialect != WEFT_DIALECT_CUDA && spec.machine.dialect != WEFT_DIALECT_HIP)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is not an architecture of CUDA or HIP", arch);
    snprintf(spec.arch, sizeof spec.arch, "%s", arch);
    return weft_gpu_open_like(&spec, false, out, diag);
}
