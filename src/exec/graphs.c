/* An outermost region with a flag runs as one CUDA graph, with a conditional node for each such region in it. Loops
 * that the host counts are written out. A graph holds its launches' arguments, so the last few are kept by those. */
#include "exec/course.h"

#include "runtime/fork.h"
#include "runtime/watch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const char weft_decide_source[];

/* So many launches hide the host's waits for a flag. */
enum { KEPT_GRAPHS = 8, MOST_NODES = 4096, NAP_MICROSECONDS = 200 };
static const double seconds_without_naps = 0.05;

typedef struct kept_graph {
    weft_key key;
    weft_cuda_graph *graph;
    uint64_t used_at;
    bool is_awaited;
} kept_graph;

typedef struct weft_graph_cache {
    weft_module *module;
    weft_entry *decide;
    volatile int32_t *stops; /* One for each kept graph, in mapped memory. */
    weft_lock lock;
    uint64_t clock;
    kept_graph kept[KEPT_GRAPHS];
} graph_cache;

/* Without a graph it only takes the key, and counts. */
typedef struct weft_recording {
    weft_cuda_graph *graph;
    weft_key key;
    int nodes;
    volatile int32_t *stop;
    struct control *outermost;
} recording;

typedef struct control { /* What lies at a region's flag. */
    int32_t flag, is_swapped;
    int64_t iterations;
} control;

_Static_assert(sizeof(control) <= WEFT_CONTROL_BYTES, "the plan leaves room for it");

weft_status weft_prepare_graphs(weft_step_list *list, weft_diag *diag)
{
    if (!weft_device_has_graphs(list->device))
        return WEFT_OK;
    graph_cache *cache = list->graphs = calloc(1, sizeof *cache);
    if (!cache)
        return weft_fail_no_memory(diag);
    weft_status status = weft_module_build(list->device, weft_decide_source, &cache->module, diag);
    if (status || (status = weft_module_entry(cache->module, "weft_decide", 0, &cache->decide, diag)))
        return status;
    return weft_device_allocate_mapped(list->device, KEPT_GRAPHS * sizeof(int32_t), (void **)&cache->stops, diag);
}

void weft_release_graphs(weft_step_list *list)
{
    graph_cache *cache = list->graphs;
    if (!cache)
        return;
    for (int k = 0; k < KEPT_GRAPHS; k++)
        weft_cuda_graph_destroy(cache->kept[k].graph);
    if (cache->stops)
        weft_device_free_mapped(list->device, (void *)cache->stops);
    weft_module_unload(cache->module);
    free(cache);
}

weft_status weft_record_launch(weft_course *c, const weft_entry *entry, const weft_launch *launch)
{
    recording *r = c->recording;
    if (r->graph)
        return weft_cuda_graph_add(r->graph, entry, launch, c->diag);
    const int64_t words[] = {(int64_t)(intptr_t)entry, launch->blocks};
    weft_key_add(&r->key, words, sizeof words);
    for (int k = 0; k < launch->arg_count; k++)
        weft_key_add(&r->key, launch->args[k], launch->arg_bytes[k] ? (size_t)launch->arg_bytes[k] : sizeof(void *));
    return ++r->nodes > MOST_NODES ? WEFT_ERR_SCHEDULE : WEFT_OK;
}

typedef struct decision { /* The arguments of weft_decide. */
    uint64_t handle;
    const int32_t *flag;
    const volatile void *fault, *stop;
    int64_t *iterations, limit;
    int32_t *declined;
    int64_t *clears_iterations;
    int32_t *clears_declined;
} decision;

static weft_status decide(weft_course *c, decision d)
{
    void *const args[] = {&d.handle,         &d.flag,  &d.fault,    &d.stop,
                          &d.iterations,     &d.limit, &d.declined, &d.clears_iterations,
                          &d.clears_declined};
    static const int bytes[sizeof args / sizeof *args];
    const weft_launch launch = {1, 1, 0, sizeof args / sizeof *args, args, bytes, false};
    return weft_record_launch(c, c->list->graphs->decide, &launch);
}

/* Makes the condition, decides it, and goes into the node. */
static weft_status open_node(weft_course *c, decision *d, bool repeats)
{
    weft_cuda_graph *graph = c->recording->graph;
    weft_status status = graph ? weft_cuda_graph_condition(graph, &d->handle, c->diag) : WEFT_OK;
    if (status || (status = decide(c, *d)))
        return status;
    return graph ? weft_cuda_graph_open(graph, d->handle, repeats, c->diag) : WEFT_OK;
}

static void close_node(weft_course *c)
{
    if (c->recording->graph)
        weft_cuda_graph_close(c->recording->graph);
}

/* A body's addresses are fixed. So if a turn leaves arrays swapped, the node takes two turns at a time; and if the loop
 * ends between them, a node after it copies the arrays back. */
static weft_status record_loop(weft_course *c, int first, const weft_step_region *region, int depth, decision next,
                               control *own)
{
    int kept = c->swap_count;
    weft_status status = weft_run_range(c, first, region->end, depth + 1);
    int swapped = c->swap_count;
    weft_swap swaps[WEFT_MOST_SWAPS];
    memcpy(swaps, c->swaps, (size_t)swapped * sizeof *swaps);
    decision second = next;
    second.declined = &own->is_swapped;
    if (!status && swapped > kept && !(status = open_node(c, &second, false)) &&
        !(status = weft_run_range(c, first, region->end, depth + 1)))
        close_node(c);
    if (status || (status = decide(c, next)))
        return status;
    close_node(c);
    if (swapped == kept)
        return WEFT_OK;
    c->swap_count = swapped;
    memcpy(c->swaps, swaps, (size_t)swapped * sizeof *swaps);
    if (!(status = open_node(c, &(decision){.flag = &own->is_swapped}, false)) && !(status = weft_undo_swaps(c, kept)))
        close_node(c);
    return status;
}

weft_status weft_record_region(weft_course *c, int first, const weft_step_region *region, int depth)
{
    recording *r = c->recording;
    control *own = (control *)((char *)c->call->workspace + region->flag_bytes);
    r->outermost = depth ? r->outermost : own;
    int64_t *iterations = c->call->max_iterations ? &r->outermost->iterations : NULL;
    decision next = {.flag = &own->flag,
                     .fault = region->repeats && c->list->has_faults ? c->call->fault : NULL,
                     .stop = region->repeats ? r->stop : NULL,
                     .iterations = region->is_while ? iterations : NULL,
                     .limit = c->call->max_iterations},
             start = next;
    start.clears_iterations = depth ? NULL : iterations;
    start.clears_declined = &own->is_swapped;
    weft_status status = open_node(c, &start, region->repeats);
    next.handle = start.handle;
    if (!status && region->repeats)
        return record_loop(c, first, region, depth, next, own);
    if (!status && !(status = weft_run_range(c, first, region->end, depth + 1)))
        close_node(c);
    return status;
}

static weft_status record(weft_course *c, int first, const weft_step_region *region, recording *r)
{
    c->recording = r;
    weft_status status = weft_record_region(c, first, region, 0);
    c->recording = NULL;
    c->slab = c->swap_count = 0;
    return status;
}

/* During a capture the nodes go to the captured graph. */
static weft_status build(weft_course *c, int first, const weft_step_region *region, volatile int32_t *stop,
                         weft_cuda_graph **out)
{
    recording r = {.stop = stop};
    weft_status status = weft_cuda_graph_begin(c->list->device, c->call->stream, &r.graph, c->diag);
    if (!status && !(status = record(c, first, region, &r)))
        status = weft_cuda_graph_end(r.graph, c->diag);
    if (status || !out)
        weft_cuda_graph_destroy(r.graph);
    else
        *out = r.graph;
    return status;
}

/* The one with the key, else the one to replace; or NULL. */
static kept_graph *find_graph(graph_cache *cache, weft_key key)
{
    kept_graph *oldest = NULL;
    for (kept_graph *each = cache->kept; each < cache->kept + KEPT_GRAPHS; each++) {
        if (each->is_awaited)
            continue;
        if (each->graph && memcmp(&each->key, &key, sizeof key) == 0)
            return each;
        oldest = !oldest || each->used_at < oldest->used_at ? each : oldest;
    }
    if (oldest) {
        weft_cuda_graph_destroy(oldest->graph);
        *oldest = (kept_graph){.key = key};
    }
    return oldest;
}

static weft_status await(weft_course *c, volatile int32_t *stop)
{
    double started = weft_clock_seconds();
    weft_status status = WEFT_OK;
    while (weft_cuda_stream_is_busy(c->list->device, c->call->stream) &&
           !(status = weft_check_watch(weft_thread_watch(), c->diag)))
        if (weft_clock_seconds() > started + seconds_without_naps)
            usleep(NAP_MICROSECONDS);
    *stop = status != WEFT_OK;
    weft_status waited = weft_device_synchronize(c->list->device, c->call->stream, status ? NULL : c->diag);
    return status ? status : waited;
}

weft_status weft_run_as_graph(weft_course *c, int first, const weft_step_region *region, bool *is_done)
{
    graph_cache *cache = c->list->graphs;
    if ((*is_done = weft_device_is_capturing(c->list->device, c->call->stream)))
        return build(c, first, region, NULL, NULL);
    bool is_watched = weft_thread_watch() && weft_thread_watch()->asks_to_stop;
    recording dry = {.stop = is_watched ? cache->stops : NULL};
    weft_status status = record(c, first, region, &dry);
    if (status)
        return dry.nodes > MOST_NODES ? WEFT_OK : status;

    weft_lock_acquire(&cache->lock);
    kept_graph *kept = find_graph(cache, dry.key);
    volatile int32_t *stop = kept && is_watched ? &cache->stops[kept - cache->kept] : NULL;
    if (stop)
        *stop = 0;
    if (kept && (kept->graph || !(status = build(c, first, region, stop, &kept->graph)))) {
        status = weft_cuda_graph_launch(kept->graph, c->call->stream, c->diag);
        kept->used_at = ++cache->clock;
        kept->is_awaited = stop && !status;
    }
    weft_lock_release(&cache->lock);
    *is_done = kept != NULL;
    if (status || !stop)
        return status;
    status = await(c, stop);
    weft_lock_acquire(&cache->lock);
    kept->is_awaited = false;
    weft_lock_release(&cache->lock);
    return status;
}
