/* Runs the kernels on a device, and keeps its working memory. Whatever fails throws in the engine's arena. */
#ifndef WEFT_BWC_ENGINE_H
#define WEFT_BWC_ENGINE_H

#include "base/arena.h"
#include "bwc/kernels/fast_jobs.h"
#include "bwc/kernels/packet_jobs.h"
#include "bwc/octets.h"
#include "runtime/device.h"

#include <weft/bwc.h>

typedef void bwc_host_kernel(const void *job, const bwc_tables *tables, i64 first, i64 end);

typedef struct bwc_host_kernels {
    int team;
    bwc_host_kernel *kernels[BWC_KERNELS];
} bwc_host_kernels;

/* Device memory, by use. Each only grows, and then forgets its contents. */
typedef enum {
    BWC_POOL_TABLES,
    BWC_POOL_VALUES,
    BWC_POOL_DECODED,
    BWC_POOL_GRID,
    BWC_POOL_ENTRIES,
    BWC_POOL_LISTED,
    BWC_POOL_GAPS,
    BWC_POOL_UNITS,
    BWC_POOL_ORDER,
    BWC_POOL_SURVEYS,
    BWC_POOL_SLOTS,
    BWC_POOL_CODE,
    BWC_POOL_CUTS,
    BWC_POOL_INCREMENTS,
    BWC_POOL_CHOICE,
    BWC_POOL_PACKETS,
    BWC_POOL_SUMS,
    BWC_POOL_PIECES,
    BWC_POOL_PATCHES,
    BWC_POOL_BODY,
    BWC_POOL_COUNTS,
    BWC_POOL_SPARE,
    BWC_POOLS
} bwc_pool;

typedef struct bwc_engine {
    weft_arena *arena;
    weft_device *device;
    void *stream;
    bool is_remote; /* The host cannot follow its addresses. */
    bool is_single; /* The bwc_real of the work at hand. */
    int team;
    const bwc_host_kernels *host[2]; /* These three by is_single. A GPU has no host kernels. */
    weft_module *modules[2];
    weft_entry *entries[2][BWC_KERNELS];
    const bwc_tables *tables;
    struct {
        void *address;
        i64 bytes;
    } pools[BWC_POOLS], scratch, staging; /* The last is pinned, and counts the bytes that a GPU may still read. */
    weft_bwc_progress *progress;
    void *progress_data;
    double tile_start, tile_share, reported; /* Fractions of the call. */
} bwc_engine;

/* Bytes of a stream. */
typedef struct bwc_span {
    const u8 *bytes;
    i64 count;
    bool is_on_device;
} bwc_span;

void weft_bwc_start_engine(bwc_engine *engine, weft_device *device);
void weft_bwc_stop_engine(bwc_engine *engine);
const char *weft_bwc_gpu_source(weft_arena *arena, bool is_single);
void weft_bwc_make_tables(bwc_tables *tables);

/* Runs work(engine, data) with an arena of its own, which is freed afterwards. */
void weft_bwc_scoped(bwc_engine *engine, void (*work)(bwc_engine *, void *), void *data);
void weft_bwc_report(bwc_engine *engine, double fraction_of_tile);

void *weft_bwc_reserve(bwc_engine *engine, bwc_pool pool, i64 bytes);
/* Lengthens a span that is empty or begins the pool, and returns its new bytes. */
u8 *weft_bwc_lengthen(bwc_engine *engine, bwc_pool pool, bwc_span *span, i64 bytes);
void *weft_bwc_scratch(bwc_engine *engine, i64 bytes); /* Like a pool, in host memory. */
void *weft_bwc_zeros(bwc_engine *engine, bwc_pool pool, i64 bytes);
void *weft_bwc_send(bwc_engine *engine, bwc_pool pool, const void *from_host, i64 bytes);
/* The same bytes for the host to read, until the device next writes there. */
const void *weft_bwc_fetch(bwc_engine *engine, const void *from, i64 bytes);
u64 weft_bwc_fetch_number(bwc_engine *engine, const u64 *from);
bwc_reader weft_bwc_reader(bwc_engine *engine, bwc_span span); /* It fetches only what is read. */
void weft_bwc_move(bwc_engine *engine, void *to, bool to_device, const void *from, bool from_device, i64 bytes);
/* The bytes may change as soon as it returns. For a few of them it does not wait for the device. */
void weft_bwc_upload(bwc_engine *engine, void *to, const void *from_host, i64 bytes);
void weft_bwc_clear(bwc_engine *engine, void *to, i64 bytes);
void weft_bwc_finish(bwc_engine *engine);

void weft_bwc_run(bwc_engine *engine, bwc_kernel kernel, const void *job, i64 items);
/* For a job that begins with bwc_rows, of which only the size is set. An item has at most `height` rows. */
void weft_bwc_run_rows(bwc_engine *engine, bwc_kernel kernel, bwc_rows *job, int width, int height);
void weft_bwc_run_box(bwc_engine *engine, bwc_kernel kernel, bwc_rows *job);

void weft_bwc_copy_pieces(bwc_engine *engine, u8 *to, const u8 *from, const bwc_piece *pieces, int count);
u64 weft_bwc_span_checksum(bwc_engine *engine, bwc_span span);

#endif
