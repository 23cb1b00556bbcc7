/* Launches: on a GPU through Weft's runtime, and on the CPU over threads that take items as they come. */
#include "bwc/engine.h"
#include "runtime/affinity.h"

#include <stdatomic.h>

extern const char *const weft_bwc_kernel_texts[]; /* The files of kernels/, up to a NULL. */

#define KERNEL_ROW(enumerator, function, job, member) \
    [enumerator] = {"bwc_" #function, offsetof(bwc_tables, member) > 0},
static const struct {
    const char *name;
    bool is_coder;
} kernels[] = {BWC_ALL_KERNELS(KERNEL_ROW)};

const char *weft_bwc_gpu_source(weft_arena *arena, bool is_single)
{
    weft_text text = {.arena = arena};
    weft_append(&text, "#define BWC_ON_GPU\n%s", is_single ? "#define BWC_SINGLE\n" : "");
    for (int k = 0; weft_bwc_kernel_texts[k]; k++)
        for (const char *line = weft_bwc_kernel_texts[k], *end; (end = strchr(line, '\n')); line = end + 1)
            if (strncmp(line, "#include", strlen("#include")) != 0)
                weft_append(&text, "%.*s\n", (int)(end - line), line);
    return weft_text_string(&text);
}

static void run_on_gpu(bwc_engine *engine, bool is_single, bwc_kernel kernel, const void *job, i64 items)
{
    weft_diag diag;
    weft_status status = WEFT_OK;
    weft_module **module = &engine->modules[is_single];
    weft_entry **entry = &engine->entries[is_single][kernel];
    if (!*module)
        status = weft_module_build(engine->device, weft_bwc_gpu_source(engine->arena, is_single), module, &diag);
    if (!status && !*entry)
        status = weft_module_entry(*module, kernels[kernel].name, 0, entry, &diag);
    void *const args[] = {(void *)job, &items, (void *)&engine->tables};
    bool is_wide = kernel >= BWC_ANALYSE_VOLUME && kernel < BWC_MEASURE_VALUES;
    weft_launch launch = {.blocks = is_wide ? items : bwc_ceil_div(items, BWC_GROUP_THREADS / BWC_WARP),
                          .threads = is_wide ? BWC_WIDE_THREADS : BWC_GROUP_THREADS,
                          .arg_count = WEFT_COUNT(args),
                          .args = args};
    if (status || (status = weft_entry_launch(*entry, &launch, engine->stream, &diag)))
        weft_throw(engine->arena, status, "%s", diag.message);
}

typedef struct crew {
    bwc_host_kernel *kernel;
    const void *job;
    const bwc_tables *tables;
    i64 items, batch;
    atomic_llong next;
} crew;

/* Returns how far the items have been handed out, or 0 if none is left. */
static i64 run_batch(crew *work)
{
    i64 first = atomic_fetch_add(&work->next, work->batch), end = WEFT_MIN(first + work->batch, work->items);
    if (first >= end)
        return 0;
    work->kernel(work->job, work->tables, first, end);
    return end;
}

static void *help(void *work)
{
    while (run_batch(work))
        continue;
    return NULL;
}

static void run_on_host(bwc_engine *engine, bool is_single, bwc_kernel kernel, const void *job, i64 items)
{
    enum { MAX_HELPERS = 255, BATCHES_PER_THREAD = 64, ITEMS_WORTH_A_THREAD = 64, CODER_ITEMS_WORTH_A_THREAD = 4 };
    i64 wanted = items / (kernels[kernel].is_coder ? CODER_ITEMS_WORTH_A_THREAD : ITEMS_WORTH_A_THREAD);
    wanted = WEFT_MIN(wanted, weft_device_describe(engine->device)->machine.units - 1);
    crew work = {engine->host[is_single]->kernels[kernel],
                 job,
                 engine->tables,
                 items,
                 bwc_ceil_div(items, (wanted + 1) * BATCHES_PER_THREAD),
                 0};
    pthread_t helpers[MAX_HELPERS];
    int started = 0;
    while (started < WEFT_MIN(wanted, MAX_HELPERS) && weft_start_thread(&helpers[started], help, &work))
        started++;
    for (i64 done; (done = run_batch(&work));)
        if (kernels[kernel].is_coder && kernel != BWC_TRY_STRANDS)
            weft_bwc_report(engine, 0.9 * (double)done / (double)items);
    while (started)
        pthread_join(helpers[--started], NULL);
}

void weft_bwc_run(bwc_engine *engine, bwc_kernel kernel, const void *job, i64 items)
{
    if (!items)
        return;
    if (!engine->tables) {
        bwc_tables *tables = WEFT_NEW(engine->arena, bwc_tables);
        weft_bwc_make_tables(tables);
        engine->tables = weft_bwc_send(engine, BWC_POOL_TABLES, tables, sizeof *tables);
    }
    bool is_single = kernel < BWC_MEASURE_VALUES ? engine->is_single : kernel >= BWC_TRY_STRANDS;
    (engine->host[is_single] ? run_on_host : run_on_gpu)(engine, is_single, kernel, job, items);
}

void weft_bwc_run_rows(bwc_engine *engine, bwc_kernel kernel, bwc_rows *job, int width, int height)
{
    job->width = width;
    job->height = height;
    job->across = (u32)bwc_ceil_div(job->size[0], width);
    job->down = (u32)bwc_ceil_div(job->size[1], height);
    weft_bwc_run(engine, kernel, job, (i64)job->across * job->down * job->size[2] * job->size[3]);
}

void weft_bwc_run_box(bwc_engine *engine, bwc_kernel kernel, bwc_rows *job)
{
    enum { ITEM_POINTS = 2048, MOST_ROWS = 16 };
    int rows = ITEM_POINTS / WEFT_MAX(1, WEFT_MIN(job->size[0], ITEM_POINTS));
    weft_bwc_run_rows(engine, kernel, job, ITEM_POINTS, engine->team > 1 ? WEFT_MIN(rows, MOST_ROWS) : rows);
}
