/* How work is handed to the device: overlapped on streams, launch by launch, or as a graph. */
#include "base/arena.h"
#include "probe/experiments.h"

#include <math.h>

enum { STREAM_NON_BLOCKING = 1, CAPTURE_THREAD_LOCAL = 1 }; /* From cuda.h. */
enum { STREAMS = 4, CHUNKS = 16, TRIAL_ROUNDS = 256, LAUNCHES = 500 };

static void *create_stream(weft_lab *lab)
{
    void *stream = NULL;
    return weft_lab_check(lab, lab->driver.create_stream(&stream, STREAM_NON_BLOCKING), "make a stream") ? stream
                                                                                                         : NULL;
}

static void destroy_stream(weft_lab *lab, void *stream)
{
    if (stream)
        lab->driver.destroy_stream(stream);
}

typedef struct pipeline {
    void *streams[STREAMS];
    int stream_count, chunks;
    weft_lab_kernel update; /* Of the whole array. */
} pipeline;

static void refill(weft_lab *lab, void *data)
{
    (void)data;
    weft_lab_count_up(lab->pinned);
}

static void upload_only(weft_lab *lab, void *data)
{
    (void)data;
    weft_lab_upload(lab, lab->out, lab->pinned, WEFT_LAB_HOST_WORDS, NULL);
}

static void run_pipeline(weft_lab *lab, void *data)
{
    const pipeline *line = data;
    weft_lab_kernel part = line->update;
    part.count /= line->chunks;
    part.blocks /= line->chunks;
    for (int k = 0; k < line->chunks; k++) {
        void *stream = line->streams[k % line->stream_count];
        uint32_t *on_host = lab->pinned + k * part.count;
        part.in = part.out = lab->out + k * part.count;
        weft_lab_upload(lab, part.out, on_host, part.count, stream);
        weft_lab_launch(lab, &part, stream);
        weft_lab_download(lab, on_host, part.out, part.count, stream);
    }
}

static double time_pipeline(weft_lab *lab, pipeline *line, int stream_count, int chunks)
{
    line->stream_count = stream_count;
    line->chunks = chunks;
    double microseconds = weft_lab_time_host(lab, refill, run_pipeline, line);
    weft_lab_verify(lab, &line->update, weft_lab_updated, lab->pinned, WEFT_LAB_HOST_WORDS);
    return microseconds / 1e3;
}

void weft_probe_overlap(weft_lab *lab, weft_finding *finding)
{
    pipeline line = {.update =
                         weft_lab_kernel_named(lab, "update", WEFT_LAB_HOST_WORDS, WEFT_LAB_HOST_WORDS, TRIAL_ROUNDS)};
    for (int k = 0; k < STREAMS; k++)
        line.streams[k] = create_stream(lab);

    /* Overlap gains most where the compute takes as long as a copy. */
    double upload_us = weft_lab_time_host(lab, NULL, upload_only, NULL);
    double trial_us = weft_lab_time_kernel(lab, &line.update, weft_lab_updated, WEFT_LAB_HOST_WORDS);
    line.update.knob = (uint32_t)ceil(TRIAL_ROUNDS * upload_us / trial_us);
    double compute_us = weft_lab_time_kernel(lab, &line.update, weft_lab_updated, WEFT_LAB_HOST_WORDS);
    weft_add_figure(finding, upload_us / 1e3, "ms", "the upload alone");
    weft_add_figure(finding, compute_us / 1e3, "ms", "the compute alone");

    double in_turn = weft_add_figure(finding, time_pipeline(lab, &line, 1, 1), "ms", "upload, compute, download");
    double overlapped = weft_add_figure(finding, time_pipeline(lab, &line, STREAMS, CHUNKS), "ms",
                                        "the same in %d chunks on %d streams", CHUNKS, STREAMS);
    weft_set_meaning(finding,
                     "Streams make it %.1f times as fast, of at most 3: copies run while other chunks compute.",
                     in_turn / overlapped);
    for (int k = 0; k < STREAMS; k++)
        destroy_stream(lab, line.streams[k]);
}

typedef struct series {
    weft_lab_kernel update; /* One round, in place. */
    void *stream, *runnable;
    bool waits;
} series;

static void restart(weft_lab *lab, void *data)
{
    (void)data;
    lab->status =
        weft_device_copy(&lab->gpu->base, lab->out, lab->in, WEFT_LAB_THREADS * sizeof *lab->in, NULL, lab->diag);
}

static void launch_each(weft_lab *lab, void *data)
{
    const series *run = data;
    for (int k = 0; k < LAUNCHES; k++) {
        weft_lab_launch(lab, &run->update, run->stream);
        if (run->waits)
            weft_lab_check(lab, lab->gpu->driver.synchronize(run->stream), "finish its work");
    }
}

static void launch_graph(weft_lab *lab, void *data)
{
    const series *run = data;
    weft_lab_check(lab, lab->driver.launch_graph(run->runnable, run->stream), "launch a graph");
}

static void capture(weft_lab *lab, series *run)
{
    void *graph = NULL;
    if (lab->status ||
        !weft_lab_check(lab, lab->driver.begin_capture(run->stream, CAPTURE_THREAD_LOCAL), "capture a graph"))
        return;
    launch_each(lab, run);
    if (weft_lab_check(lab, lab->driver.end_capture(run->stream, &graph), "capture a graph"))
        weft_lab_check(lab, lab->driver.instantiate(&run->runnable, graph, 0), "instantiate a graph");
    if (graph)
        lab->driver.destroy_graph(graph);
}

/* Microseconds for each launch. */
static double time_series(weft_lab *lab, weft_lab_step *work, series *run)
{
    double microseconds = weft_lab_time_host(lab, restart, work, run);
    weft_lab_download(lab, lab->pinned, lab->out, WEFT_LAB_THREADS, NULL);
    weft_lab_wait(lab);
    weft_lab_verify(lab, &(weft_lab_kernel){.knob = LAUNCHES}, weft_lab_updated, lab->pinned, WEFT_LAB_THREADS);
    return microseconds / LAUNCHES;
}

void weft_probe_launches(weft_lab *lab, weft_finding *finding)
{
    series run = {.update = weft_lab_kernel_named(lab, "update", WEFT_LAB_THREADS, WEFT_LAB_THREADS, 1), .waits = true};
    run.update.in = lab->out;
    run.stream = create_stream(lab);
    weft_add_figure(finding, time_series(lab, launch_each, &run), "us", "waiting for each");
    run.waits = false;
    double queued = weft_add_figure(finding, time_series(lab, launch_each, &run), "us", "queued on a stream");
    capture(lab, &run);
    double replayed =
        weft_add_figure(finding, time_series(lab, launch_graph, &run), "us", "in a graph of %d", LAUNCHES);
    weft_set_meaning(finding,
                     "Kernels under %.1f us are bound by their launches; a graph runs them %.1f times as fast.", queued,
                     queued / replayed);
    if (run.runnable)
        lab->driver.destroy_runnable(run.runnable);
    destroy_stream(lab, run.stream);
}
