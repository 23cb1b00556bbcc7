/* Chooses the run-time compiler for a GPU.
 *
 * By CUDA's rules of compatibility, a CUBIN runs on the architectures of its major version from its own on, and needs a
 * driver of the compiler's major version. PTX runs on every later architecture, but needs a driver that is as new as
 * the compiler. */
#include "base/arena.h"
#include "runtime/gpu.h"
#include "runtime/nvrtc_files.h"
#include "runtime/system.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NVRTC_SYMBOL(field, cuda, hip, parameters) {cuda, offsetof(weft_rtc, field)},
#define HIPRTC_SYMBOL(field, cuda, hip, parameters) {hip, offsetof(weft_rtc, field)},

enum { OLDEST_NVRTC = 1200, MAX_ARCHS = 256, MAX_CANDIDATES = 64, MAX_REJECTIONS = 3, LEAST_SM_OF_CUDA_13 = 75 };

typedef struct choice {
    weft_gpu *gpu;
    void *candidates[MAX_CANDIDATES]; /* They stay loaded meanwhile, since one file has several names. */
    int candidate_count;
    char rejections[WEFT_MESSAGE_BYTES * 3 / 4]; /* A line for each. */
    int rejection_count;
} choice;

static int version_of(const weft_rtc *rtc)
{
    int major = 0, minor = 0;
    return rtc->version(&major, &minor) == 0 ? 100 * major + minor : 0;
}

static void find_fit(const weft_gpu *gpu, weft_gpu_compiler *c)
{
    int sm = gpu->base.info.machine.sm, archs[MAX_ARCHS], count = 0, first_of_major = 0, last = 0;
    if (c->rtc.arch_count(&count) != 0 || count > MAX_ARCHS || c->rtc.archs(archs) != 0)
        return;
    for (int k = 0; k < count; k++) {
        last = archs[k] <= sm ? WEFT_MAX(last, archs[k]) : last;
        first_of_major = archs[k] == sm - sm % 10 ? archs[k] : first_of_major;
    }
    c->sm = last == sm || !first_of_major ? last : first_of_major;
    c->fit = last == sm       ? WEFT_CODE_EXACT
             : first_of_major ? WEFT_CODE_COMPATIBLE
             : last           ? WEFT_CODE_PTX
                              : WEFT_CODE_NONE;
    if (weft_gpu_acts_as_older(gpu) && c->fit > WEFT_CODE_PTX)
        c->fit = WEFT_CODE_PTX;
}

/* NVRTC asks the loader for this library by name, which finds one that is loaded already, wherever it lies. */
static bool load_builtins(const weft_gpu_compiler *c)
{
    const char *own = weft_library_path(c->library);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", (int)(basename(own) - own), own, c->version / 100,
             c->version % 100);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL) != NULL;
}

static bool compiles_at_all(const weft_rtc *rtc)
{
    void *program;
    if (rtc->create(&program, "", "empty.cu", 0, NULL, NULL) != 0)
        return false;
    bool has_compiled = rtc->compile(program, 0, NULL) == 0;
    rtc->destroy(&program);
    return has_compiled;
}

/* The message follows the file's name. */
static weft_status examine(const weft_gpu *gpu, weft_gpu_compiler *c, weft_diag *diag)
{
    static const weft_symbol symbols[] = {WEFT_RTC_FUNCTIONS(NVRTC_SYMBOL)};
    if (weft_bind_symbols("it", c->library, symbols, WEFT_COUNT(symbols), &c->rtc, diag))
        return WEFT_ERR_DEVICE;
    c->version = version_of(&c->rtc);
    int major = c->version / 100, minor = c->version % 100, driver = gpu->driver_version;
    if (c->version < OLDEST_NVRTC)
        return weft_fail(diag, WEFT_ERR_DEVICE, "it is %d.%d, and Weft needs 12.0 or later", major, minor);
    if (driver && major > driver / 100)
        return weft_fail(diag, WEFT_ERR_DEVICE, "it is %d.%d, whose code a driver for CUDA %d.%d cannot load", major,
                         minor, driver / 100, driver % 100);
    find_fit(gpu, c);
    if (c->fit == WEFT_CODE_NONE)
        return weft_fail(diag, WEFT_ERR_DEVICE, "it is %d.%d, which does not know %s", major, minor,
                         gpu->base.info.arch);
    if (c->fit == WEFT_CODE_PTX && driver && c->version > driver)
        return weft_fail(diag, WEFT_ERR_DEVICE,
                         "it is %d.%d, which %s %s, and whose PTX a driver for CUDA %d.%d cannot load", major, minor,
                         weft_gpu_acts_as_older(gpu) ? "must make PTX for" : "does not know", gpu->base.info.arch,
                         driver / 100, driver % 100);
    if (c->fit > gpu->compiler.fit && !load_builtins(c) && !compiles_at_all(&c->rtc))
        return weft_fail(diag, WEFT_ERR_DEVICE, "it lacks libnvrtc-builtins.so.%d.%d", major, minor);
    return WEFT_OK;
}

static void note_rejection(choice *ch, const char *file, const char *reason)
{
    size_t length = strlen(ch->rejections);
    if (ch->rejection_count++ < MAX_REJECTIONS)
        snprintf(ch->rejections + length, sizeof ch->rejections - length, "\n  %s: %s", file, reason);
}

static bool consider(void *data, const char *file)
{
    choice *ch = data;
    weft_gpu_compiler *best = &ch->gpu->compiler, c = {.library = dlopen(file, RTLD_NOW | RTLD_LOCAL)};
    if (!c.library)
        return false;
    for (int k = 0; k < ch->candidate_count; k++) {
        if (ch->candidates[k] == c.library) {
            dlclose(c.library);
            return false;
        }
    }
    ch->candidates[ch->candidate_count++] = c.library;
    weft_diag diag;
    if (examine(ch->gpu, &c, &diag) != WEFT_OK)
        note_rejection(ch, weft_library_path(c.library), diag.message);
    else if (c.fit > best->fit)
        *best = c;
    return best->fit == WEFT_CODE_EXACT || ch->candidate_count == MAX_CANDIDATES;
}

static void find_nvrtc(weft_gpu *gpu, const char *path)
{
    choice ch = {.gpu = gpu};
    const char *named = path ? path : weft_environment("WEFT_NVRTC");
    weft_delay_forks();
    if (named)
        consider(&ch, named);
    else
        weft_visit_nvrtc_files(consider, &ch);
    if (named && !ch.candidate_count)
        note_rejection(&ch, named, dlerror());
    for (int k = 0; k < ch.candidate_count; k++) /* Or a library that asks for its own NVRTC by name would get these. */
        if (ch.candidates[k] != gpu->compiler.library)
            dlclose(ch.candidates[k]);
    weft_allow_forks();
    if (gpu->compiler.library)
        return;
    bool needs_12 = gpu->driver_version / 100 == 12 || gpu->base.info.machine.sm < LEAST_SM_OF_CUDA_13;
    weft_fail(&gpu->base.compiler_fault, WEFT_ERR_DEVICE,
              "%s; `pip install nvidia-cuda-nvrtc%s` brings one, and WEFT_NVRTC may name its file%s",
              named                ? "the NVRTC that was named cannot be used"
              : ch.rejection_count ? "no NVRTC (CUDA's run-time compiler) suits this GPU and its driver"
                                   : "CUDA's run-time compiler NVRTC is missing",
              needs_12 ? "-cu12" : "", ch.rejections);
}

static void find_hiprtc(weft_gpu *gpu, const char *path)
{
    static const weft_symbol symbols[] = {WEFT_RTC_FUNCTIONS(HIPRTC_SYMBOL)};
    static const char *const files[] = {
        "libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6", "/opt/rocm/lib/libhiprtc.so", "libamdhip64.so.5", NULL};
    weft_gpu_compiler *c = &gpu->compiler;
    weft_diag diag;
    if (weft_load_library("ROCm's run-time compiler hipRTC", path ? (const char *[]){path, NULL} : files, symbols,
                          WEFT_COUNT(symbols), &c->rtc, &c->library, &diag)) {
        gpu->base.compiler_fault = diag;
        return;
    }
    c->version = version_of(&c->rtc);
    c->fit = WEFT_CODE_EXACT;
}

void weft_gpu_find_compiler(weft_gpu *gpu, const char *path)
{
    (gpu->is_hip ? find_hiprtc : find_nvrtc)(gpu, path);
    if (gpu->base.compiler_fault.status != WEFT_OK)
        return;
    const char *found = weft_library_path(gpu->compiler.library);
    if (found[0] == '/' || !realpath(found, gpu->base.compiler_path))
        snprintf(gpu->base.compiler_path, PATH_MAX, "%s", found);
    weft_gpu_name_identity(gpu);
}
