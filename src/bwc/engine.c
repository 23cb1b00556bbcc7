#include "bwc/engine.h"

#include <stdlib.h>

extern const bwc_host_kernels weft_bwc_plain_double, weft_bwc_plain_single, weft_bwc_avx2_double, weft_bwc_avx2_single;

void weft_bwc_start_engine(bwc_engine *engine, weft_device *device)
{
    bool is_gpu = weft_device_describe(device)->is_gpu;
    *engine = (bwc_engine){.device = device, .is_remote = is_gpu, .team = is_gpu ? BWC_WARP : 1};
    if (is_gpu)
        return;
    engine->host[0] = &weft_bwc_plain_double;
    engine->host[1] = &weft_bwc_plain_single;
#ifdef BWC_HAS_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        engine->host[0] = &weft_bwc_avx2_double;
        engine->host[1] = &weft_bwc_avx2_single;
    }
#endif
}

void weft_bwc_stop_engine(bwc_engine *engine)
{
    for (int pool = 0; pool < BWC_POOLS; pool++)
        weft_device_free(engine->device, engine->pools[pool].address);
    free(engine->scratch.address);
    if (engine->staging.address)
        weft_device_free_mapped(engine->device, engine->staging.address);
    weft_module_unload(engine->modules[0]);
    weft_module_unload(engine->modules[1]);
}

static void check(const bwc_engine *engine, weft_status status, const weft_diag *diag)
{
    if (status)
        weft_throw(engine->arena, status, "%s", diag->message);
}

typedef struct scope {
    bwc_engine *engine;
    void (*work)(bwc_engine *, void *);
    void *data;
} scope;

static void enter_scope(weft_arena *arena, void *data)
{
    const scope *inner = data;
    inner->engine->arena = arena;
    inner->work(inner->engine, inner->data);
}

void weft_bwc_scoped(bwc_engine *engine, void (*work)(bwc_engine *, void *), void *data)
{
    weft_arena inner = {0}, *outer = engine->arena;
    weft_diag diag;
    weft_status status = weft_try(&inner, &diag, enter_scope, &(scope){engine, work, data});
    weft_arena_free(&inner);
    engine->arena = outer;
    check(engine, status, &diag);
}

void weft_bwc_report(bwc_engine *engine, double fraction_of_tile)
{
    double fraction = fmin(1, engine->tile_start + engine->tile_share * fraction_of_tile);
    if (engine->progress && fraction > engine->reported)
        engine->progress(engine->progress_data, engine->reported = fraction);
}

void *weft_bwc_reserve(bwc_engine *engine, bwc_pool pool, i64 bytes)
{
    if (engine->pools[pool].address && bytes <= engine->pools[pool].bytes)
        return engine->pools[pool].address;
    weft_diag diag;
    void *address;
    weft_bwc_finish(engine);
    weft_device_free(engine->device, engine->pools[pool].address);
    engine->pools[pool].address = NULL;
    check(engine, weft_device_allocate(engine->device, (size_t)bytes, &address, &diag), &diag);
    engine->pools[pool].bytes = bytes;
    return engine->pools[pool].address = address;
}

u8 *weft_bwc_lengthen(bwc_engine *engine, bwc_pool pool, bwc_span *span, i64 bytes)
{
    i64 kept = span->count;
    if (kept && kept + bytes > engine->pools[pool].bytes) {
        weft_bwc_reserve(engine, BWC_POOL_SPARE, kept + WEFT_MAX(bytes, kept / 2));
        __typeof__(engine->scratch) former = engine->pools[pool];
        engine->pools[pool] = engine->pools[BWC_POOL_SPARE];
        engine->pools[BWC_POOL_SPARE] = former;
        weft_bwc_move(engine, engine->pools[pool].address, true, former.address, true, kept);
    }
    u8 *start = weft_bwc_reserve(engine, pool, kept + bytes);
    *span = (bwc_span){start, kept + bytes, true};
    return start + kept;
}

void *weft_bwc_scratch(bwc_engine *engine, i64 bytes)
{
    if (engine->scratch.address && bytes <= engine->scratch.bytes)
        return engine->scratch.address;
    free(engine->scratch.address);
    if (!(engine->scratch.address = malloc((size_t)bytes)))
        weft_throw(engine->arena, WEFT_ERR_MEMORY, "%lld bytes do not fit in memory", bytes);
    engine->scratch.bytes = bytes;
    return engine->scratch.address;
}

void weft_bwc_clear(bwc_engine *engine, void *to, i64 bytes)
{
    weft_diag diag;
    if (bytes)
        check(engine, weft_device_fill(engine->device, to, 0, (size_t)bytes, engine->stream, &diag), &diag);
}

void *weft_bwc_zeros(bwc_engine *engine, bwc_pool pool, i64 bytes)
{
    void *address = weft_bwc_reserve(engine, pool, bytes);
    weft_bwc_clear(engine, address, bytes);
    return address;
}

static void copy_within(bwc_engine *engine, void *to, const void *from, i64 bytes)
{
    weft_diag diag;
    check(engine, weft_device_copy(engine->device, to, from, (size_t)bytes, engine->stream, &diag), &diag);
}

void weft_bwc_upload(bwc_engine *engine, void *to, const void *from_host, i64 bytes)
{
    enum { STAGING_BYTES = 1 << 19, ALIGN_BYTES = 64 };
    weft_diag diag;
    if (!bytes || bytes > STAGING_BYTES / 2 || !weft_device_has_streams(engine->device)) {
        check(engine, weft_device_upload(engine->device, to, from_host, (size_t)bytes, engine->stream, &diag), &diag);
        return;
    }
    check(engine, weft_device_check_process(engine->device, &diag), &diag);
    if (!engine->staging.address)
        check(engine, weft_device_allocate_mapped(engine->device, STAGING_BYTES, &engine->staging.address, &diag),
              &diag);
    if (engine->staging.bytes + bytes > STAGING_BYTES)
        weft_bwc_finish(engine);
    u8 *staged = (u8 *)engine->staging.address + engine->staging.bytes;
    engine->staging.bytes += bwc_ceil_div(bytes, ALIGN_BYTES) * ALIGN_BYTES;
    copy_within(engine, to, memcpy(staged, from_host, (size_t)bytes), bytes);
}

void weft_bwc_move(bwc_engine *engine, void *to, bool to_device, const void *from, bool from_device, i64 bytes)
{
    weft_diag diag;
    if (!bytes)
        return;
    if (to_device)
        (from_device ? copy_within : weft_bwc_upload)(engine, to, from, bytes);
    else if (from_device)
        check(engine, weft_device_download(engine->device, to, from, (size_t)bytes, engine->stream, &diag), &diag);
    else
        memcpy(to, from, (size_t)bytes);
}

void *weft_bwc_send(bwc_engine *engine, bwc_pool pool, const void *from_host, i64 bytes)
{
    void *address = weft_bwc_reserve(engine, pool, bytes);
    weft_bwc_upload(engine, address, from_host, bytes);
    return address;
}

const void *weft_bwc_fetch(bwc_engine *engine, const void *from, i64 bytes)
{
    if (!engine->is_remote)
        return from;
    void *copy = weft_alloc(engine->arena, (size_t)bytes + 1, 1);
    weft_bwc_move(engine, copy, false, from, true, bytes);
    return copy;
}

u64 weft_bwc_fetch_number(bwc_engine *engine, const u64 *from)
{
    return *(const u64 *)weft_bwc_fetch(engine, from, sizeof *from);
}

static const u8 *fetch_window(void *engine, const u8 *from, i64 count)
{
    return weft_bwc_fetch(engine, from, count);
}

bwc_reader weft_bwc_reader(bwc_engine *engine, bwc_span span)
{
    return (bwc_reader){.arena = engine->arena,
                        .bytes = span.bytes,
                        .size = span.count,
                        .fetch = span.is_on_device && engine->is_remote ? fetch_window : NULL,
                        .fetch_data = engine};
}

void weft_bwc_finish(bwc_engine *engine)
{
    weft_diag diag;
    check(engine, weft_device_synchronize(engine->device, engine->stream, &diag), &diag);
    engine->staging.bytes = 0;
}

void weft_bwc_copy_pieces(bwc_engine *engine, u8 *to, const u8 *from, const bwc_piece *pieces, int count)
{
    bwc_copy_job job = {weft_bwc_send(engine, BWC_POOL_PIECES, pieces, count * (i64)sizeof *pieces), from, to};
    weft_bwc_run(engine, BWC_COPY_PIECES, &job, count);
}

u64 weft_bwc_span_checksum(bwc_engine *engine, bwc_span span)
{
    if (!span.is_on_device || !span.count)
        return weft_bwc_checksum(span.bytes, span.count);
    bwc_sum_job job = {span.bytes, span.count, weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof(u64))};
    weft_bwc_run(engine, BWC_SUM_BYTES, &job, bwc_ceil_div(span.count, BWC_SUM_ITEM_BYTES));
    return weft_bwc_fetch_number(engine, job.sum);
}
