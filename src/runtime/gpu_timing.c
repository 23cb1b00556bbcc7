/* Samples by device events. Each is enqueued while settle.cu holds the device, so no launch is waited for. */
#include "base/arena.h"
#include "runtime/gpu.h"

#include <math.h>

extern const char weft_settle_source[];

enum { FLUSH_L2_MULTIPLE = 3, FLUSH_BLOCKS_PER_UNIT = 8, SETTLE_THREADS = 256, SETTLE_ITEM_BYTES = 16 };
static const double hold_margin_seconds = 1e-5, longest_hold_seconds = 1e-3;

static size_t flush_bytes(const weft_gpu *gpu)
{
    return FLUSH_L2_MULTIPLE * (size_t)gpu->base.info.last_cache_bytes;
}

static weft_status prepare(weft_gpu *gpu, bool flush_cache, weft_diag *diag)
{
    weft_device *device = &gpu->base;
    weft_status status = WEFT_OK;
    if (!gpu->settle_module)
        status = weft_module_build(device, weft_settle_source, &gpu->settle_module, diag);
    if (status == WEFT_OK && !gpu->settle)
        status = weft_module_entry(gpu->settle_module, "weft_settle", 0, &gpu->settle, diag);
    if (status == WEFT_OK && flush_cache && !gpu->zeros) {
        status = weft_device_allocate(device, flush_bytes(gpu), &gpu->zeros, diag);
        if (status == WEFT_OK)
            status = weft_device_fill(device, gpu->zeros, 0, flush_bytes(gpu), NULL, diag);
    }
    for (int k = 0; status == WEFT_OK && k < WEFT_COUNT(gpu->events); k++)
        if (!gpu->events[k])
            status = weft_gpu_check(gpu, gpu->driver.create_event(&gpu->events[k], 0), "make an event", diag);
    return status;
}

static weft_status settle(weft_gpu *gpu, const weft_batch *batch, weft_diag *diag)
{
    double seconds = fmin(2 * batch->enqueue_seconds + hold_margin_seconds, longest_hold_seconds);
    int64_t cycles = (int64_t)(seconds * gpu->base.info.clock_ghz * 1e9);
    int64_t count = batch->flush_cache ? (int64_t)(flush_bytes(gpu) / SETTLE_ITEM_BYTES) : 0;
    void *const args[] = {&gpu->zeros, &count, &cycles};
    weft_launch launch = {.blocks = count ? FLUSH_BLOCKS_PER_UNIT * gpu->base.info.machine.units : 1,
                          .threads = SETTLE_THREADS,
                          .arg_count = WEFT_COUNT(args),
                          .args = args};
    return weft_entry_launch(gpu->settle, &launch, NULL, diag);
}

static weft_status enqueue_sample(weft_gpu *gpu, const weft_batch *batch, void *const *events, weft_diag *diag)
{
    weft_status status = settle(gpu, batch, diag);
    if (status == WEFT_OK)
        status = weft_gpu_check(gpu, gpu->driver.record_event(events[0], NULL), "record an event", diag);
    if (status == WEFT_OK)
        status = batch->work(batch->data, NULL, diag);
    if (status == WEFT_OK)
        status = weft_gpu_check(gpu, gpu->driver.record_event(events[1], NULL), "record an event", diag);
    return status;
}

static weft_status run_batch(weft_gpu *gpu, weft_batch *batch, weft_diag *diag)
{
    weft_status status = prepare(gpu, batch->flush_cache, diag);
    double start = weft_clock_seconds();
    for (int k = 0; status == WEFT_OK && k < batch->count; k++)
        status = enqueue_sample(gpu, batch, &gpu->events[2 * k], diag);
    batch->enqueue_seconds = (weft_clock_seconds() - start) / batch->count;
    if (status == WEFT_OK)
        status = weft_device_synchronize(&gpu->base, NULL, diag);
    for (int k = 0; status == WEFT_OK && k < batch->count; k++) {
        float milliseconds = 0;
        int result = gpu->driver.elapsed(&milliseconds, gpu->events[2 * k], gpu->events[2 * k + 1]);
        status = weft_gpu_check(gpu, result, "read an event", diag);
        batch->microseconds[k] = 1e3 * milliseconds;
    }
    return status;
}

weft_status weft_gpu_sample(weft_device *device, weft_batch *batch, weft_diag *diag)
{
    weft_gpu *gpu = (weft_gpu *)device;
    weft_gpu_scope scope;
    if (weft_gpu_enter(gpu, &scope, diag) != WEFT_OK)
        return WEFT_ERR_DEVICE;
    weft_lock_acquire(&gpu->timing_lock);
    weft_status status = run_batch(gpu, batch, diag);
    weft_lock_release(&gpu->timing_lock);
    weft_gpu_leave(gpu, &scope, 0, "", NULL);
    return status;
}

void weft_gpu_end_timing(weft_gpu *gpu)
{
    weft_gpu_scope scope;
    if (!gpu->settle_module || weft_gpu_enter(gpu, &scope, NULL) != WEFT_OK)
        return;
    for (int k = 0; k < WEFT_COUNT(gpu->events) && gpu->events[k]; k++)
        gpu->driver.destroy_event(gpu->events[k]);
    weft_device_free(&gpu->base, gpu->zeros);
    weft_module_unload(gpu->settle_module);
    weft_gpu_leave(gpu, &scope, 0, "", NULL);
}
