#include "bwc/arrays.h"

void *weft_bwc_carve(bwc_carving *memory, i64 bytes)
{
    u8 *array = memory->start ? memory->start + memory->bytes : NULL;
    memory->bytes += bwc_ceil_div(bytes, sizeof(u64)) * (i64)sizeof(u64);
    return array;
}

static void scan_level(bwc_engine *engine, bwc_scan_job job)
{
    i64 runs = bwc_ceil_div(job.count, BWC_SCAN_RUN), items = bwc_ceil_div(runs, engine->team);
    if (runs > 1) {
        weft_bwc_run(engine, BWC_SUM_RUNS, &job, items);
        scan_level(engine, (bwc_scan_job){job.sums, runs, job.sums + runs});
    }
    weft_bwc_run(engine, BWC_SCAN_RUNS, &job, items);
}

void weft_bwc_scan(bwc_engine *engine, u64 *numbers, i64 count)
{
    i64 most_sums = 2 * bwc_ceil_div(count + 1, BWC_SCAN_RUN); /* Of all levels together. */
    scan_level(engine, (bwc_scan_job){numbers, count + 1,
                                      weft_bwc_reserve(engine, BWC_POOL_SUMS, most_sums * (i64)sizeof(u64))});
}

u64 *weft_bwc_sort(bwc_engine *engine, u64 *keys, u64 *spare, i64 count)
{
    bwc_merge_job job = {keys, spare, count, 1};
    for (; job.run < count; job = (bwc_merge_job){job.to, job.from, count, 2 * job.run})
        weft_bwc_run(engine, BWC_MERGE_RUNS, &job, bwc_ceil_div(count, BWC_MERGE_ITEM));
    return job.from;
}
