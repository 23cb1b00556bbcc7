#include "probe/lab.h"

#include "base/arena.h"
#include "runtime/system.h"

#include <stdlib.h>

#define SYMBOL(field, symbol, parameters) {symbol, offsetof(weft_lab_driver, field)},

enum {
    PINNED_AND_MAPPED = 2, /* CU_MEMHOSTALLOC_DEVICEMAP */
    POISON_BYTE = 0xA5,
    VERIFIED_WORDS = 4096,
    HOST_SAMPLES = 7
};
static const double kernel_seconds = 0.1;

bool weft_lab_check(weft_lab *lab, int result, const char *action)
{
    if (!lab->status)
        lab->status = weft_gpu_check(lab->gpu, result, action, lab->diag);
    return !lab->status;
}

static uint32_t *device_array(weft_lab *lab)
{
    void *address = NULL;
    if (!lab->status)
        lab->status = weft_device_allocate(&lab->gpu->base, WEFT_LAB_WORDS * sizeof(uint32_t), &address, lab->diag);
    return address;
}

void weft_lab_open(weft_lab *lab, weft_device *device, weft_diag *diag)
{
    static const weft_symbol symbols[] = {WEFT_LAB_FUNCTIONS(SYMBOL)};
    static const char *const files[] = {"libcuda.so.1", NULL};
    *lab = (weft_lab){.diag = diag, .gpu = (weft_gpu *)device, .units = device->info.machine.units};
    lab->status = weft_gpu_enter(lab->gpu, &lab->scope, diag);
    if (!lab->status)
        lab->status =
            weft_load_library("the NVIDIA driver", files, symbols, WEFT_COUNT(symbols), &lab->driver, NULL, diag);
    if (!lab->status)
        lab->status = weft_module_build(device, weft_probe_source, &lab->module, diag);
    lab->in = device_array(lab);
    lab->out = device_array(lab);
    void *pinned = NULL;
    if (!lab->status &&
        weft_lab_check(lab, lab->driver.allocate_pinned(&pinned, WEFT_LAB_HOST_BYTES, PINNED_AND_MAPPED), "pin memory"))
        lab->pinned = pinned;
    weft_lab_kernel numbering = weft_lab_kernel_named(lab, "count_up", WEFT_LAB_WORDS, WEFT_LAB_WORDS, 0);
    numbering.out = lab->in;
    weft_lab_launch(lab, &numbering, NULL);
    weft_lab_wait(lab);
}

void weft_lab_close(weft_lab *lab)
{
    if (lab->pinned) {
        lab->driver.synchronize_all();
        lab->driver.free_pinned(lab->pinned);
    }
    weft_device_free(&lab->gpu->base, lab->in);
    weft_device_free(&lab->gpu->base, lab->out);
    weft_module_unload(lab->module);
    weft_gpu_leave(lab->gpu, &lab->scope, 0, "", NULL);
}

int weft_lab_attribute(weft_lab *lab, int attribute)
{
    int value = 0;
    weft_lab_check(lab, lab->gpu->driver.attribute(&value, attribute, lab->gpu->handle), "describe the device");
    return value;
}

weft_lab_kernel weft_lab_kernel_named(weft_lab *lab, const char *name, int threads, uint32_t count, uint32_t knob)
{
    weft_entry *entry = NULL;
    if (!lab->status)
        lab->status = weft_module_entry(lab->module, name, 0, &entry, lab->diag);
    return (weft_lab_kernel){entry, threads / WEFT_LAB_THREADS, WEFT_LAB_THREADS, lab->in, lab->out, count, knob};
}

static weft_status enqueue(void *data, void *stream, weft_diag *diag)
{
    weft_lab_kernel *kernel = data;
    void *const args[] = {&kernel->in, &kernel->out, &kernel->count, &kernel->knob};
    weft_launch launch = {
        .blocks = kernel->blocks, .threads = kernel->threads, .arg_count = WEFT_COUNT(args), .args = args};
    return weft_entry_launch(kernel->entry, &launch, stream, diag);
}

void weft_lab_launch(weft_lab *lab, const weft_lab_kernel *kernel, void *stream)
{
    weft_lab_kernel launched = *kernel;
    if (!lab->status)
        lab->status = enqueue(&launched, stream, lab->diag);
}

void weft_lab_upload(weft_lab *lab, uint32_t *to, const uint32_t *from_host, size_t words, void *stream)
{
    if (!lab->status)
        weft_lab_check(lab, lab->gpu->driver.upload(to, from_host, words * sizeof *to, stream), "upload");
}

void weft_lab_download(weft_lab *lab, uint32_t *to_host, const uint32_t *from, size_t words, void *stream)
{
    if (!lab->status)
        weft_lab_check(lab, lab->gpu->driver.download(to_host, from, words * sizeof *from, stream), "download");
}

void weft_lab_wait(weft_lab *lab)
{
    if (!lab->status)
        weft_lab_check(lab, lab->driver.synchronize_all(), "finish its work");
}

uint32_t weft_lab_mix(uint32_t x, uint32_t rounds, uint32_t salt)
{
    for (uint32_t r = 0; r < rounds; r++)
        x = (x ^ x >> 15) * 2654435761U + salt;
    return x;
}

uint32_t weft_lab_copied(const weft_lab_kernel *kernel, uint32_t index)
{
    (void)kernel;
    return index;
}

uint32_t weft_lab_updated(const weft_lab_kernel *kernel, uint32_t index)
{
    return weft_lab_mix(index, kernel->knob, 1);
}

void weft_lab_count_up(uint32_t *on_host)
{
    for (uint32_t i = 0; i < WEFT_LAB_HOST_WORDS; i++)
        on_host[i] = i;
}

static void verify_part(weft_lab *lab, const weft_lab_kernel *kernel, weft_lab_oracle *oracle, const uint32_t *on_host,
                        uint32_t first, uint32_t words)
{
    for (uint64_t k = 0; !lab->status && k < VERIFIED_WORDS; k++) {
        uint32_t at = (uint32_t)(k * (words - 1) / (VERIFIED_WORDS - 1)), expected = oracle(kernel, first + at);
        if (on_host[at] != expected)
            lab->status = weft_fail(lab->diag, WEFT_ERR_CHECK, "word %u of a result is %u, and should be %u",
                                    first + at, on_host[at], expected);
    }
}

void weft_lab_verify(weft_lab *lab, const weft_lab_kernel *kernel, weft_lab_oracle *oracle, const uint32_t *on_host,
                     uint32_t words)
{
    verify_part(lab, kernel, oracle, on_host, 0, words);
}

double weft_lab_time_kernel(weft_lab *lab, const weft_lab_kernel *kernel, weft_lab_oracle *oracle, uint32_t words)
{
    weft_device *device = &lab->gpu->base;
    weft_lab_kernel launched = *kernel;
    weft_timing_options options = {.seconds = kernel_seconds, .flush_cache = true};
    weft_timing timing = {.median_us = 1};
    if (!lab->status)
        lab->status = weft_device_fill(device, lab->out, POISON_BYTE, words * sizeof *lab->out, NULL, lab->diag);
    if (!lab->status)
        lab->status = weft_device_time(device, enqueue, &launched, &options, &timing, lab->diag);
    for (uint32_t first = 0; first < words; first += WEFT_LAB_HOST_WORDS) {
        uint32_t part = WEFT_MIN(words - first, (uint32_t)WEFT_LAB_HOST_WORDS);
        weft_lab_download(lab, lab->pinned, lab->out + first, part, NULL);
        weft_lab_wait(lab);
        verify_part(lab, kernel, oracle, lab->pinned, first, part);
    }
    return timing.median_us;
}

double weft_lab_time_host(weft_lab *lab, weft_lab_step *prepare, weft_lab_step *work, void *data)
{
    double microseconds[1 + HOST_SAMPLES], *samples = microseconds + 1; /* The first run warms up. */
    for (int k = 0; k < WEFT_COUNT(microseconds); k++) {
        if (prepare && !lab->status)
            prepare(lab, data);
        weft_lab_wait(lab);
        if (lab->status)
            return 1;
        double start = weft_clock_seconds();
        work(lab, data);
        weft_lab_wait(lab);
        microseconds[k] = 1e6 * (weft_clock_seconds() - start);
    }
    return weft_summarise_times(samples, HOST_SAMPLES).median_us;
}
