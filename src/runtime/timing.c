/* Repeated timing, for every device. */
#include "base/arena.h"
#include "runtime/backend.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum {
    DEFAULT_MIN_SAMPLES = 5,
    DEFAULT_MAX_SAMPLES = 1000,
    MAX_REPEATS = 4096,
    SAMPLES_TO_GIVE_UP = 3 /* Fewer do only if each took twice the limit. */
};
static const double default_seconds = 0.2;
static const double slow_samples_seconds = 4;     /* Work that is slower than a second gets fewer samples. */
static const double warm_up_share = 0.1;          /* Clocks rise under load; such samples are dropped. */
static const double shortest_span_seconds = 2e-4; /* For the host's clock, which also sees a queue's latency. */

typedef struct sampler {
    weft_device *device;
    weft_batch batch;
    int repeats; /* Runs in one sample of the host's clock. */
} sampler;

double weft_clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static weft_status run_and_wait(sampler *s, double *seconds, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    double start = weft_clock_seconds();
    for (int k = 0; k < s->repeats && status == WEFT_OK; k++)
        status = s->batch.work(s->batch.data, NULL, diag);
    if (status == WEFT_OK)
        status = weft_device_synchronize(s->device, NULL, diag);
    *seconds = weft_clock_seconds() - start;
    return status;
}

static weft_status take_samples(sampler *s, double *microseconds, int count, weft_diag *diag)
{
    s->batch.microseconds = microseconds;
    s->batch.count = count;
    if (s->device->backend->sample)
        return s->device->backend->sample(s->device, &s->batch, diag);
    for (int taken = 0; taken < count;) {
        double seconds;
        weft_status status = run_and_wait(s, &seconds, diag);
        if (status != WEFT_OK)
            return status;
        if (seconds < shortest_span_seconds && s->repeats < MAX_REPEATS)
            s->repeats *= 2;
        else
            microseconds[taken++] = 1e6 * seconds / s->repeats;
    }
    return WEFT_OK;
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

weft_timing weft_summarise_times(double *microseconds, int count)
{
    qsort(microseconds, (size_t)count, sizeof *microseconds, compare_times);
    return (weft_timing){.median_us = (microseconds[(count - 1) / 2] + microseconds[count / 2]) / 2,
                         .min_us = microseconds[0],
                         .max_us = microseconds[count - 1],
                         .samples = count};
}

static bool is_hopeless(const weft_timing *timing, double give_up_us)
{
    return give_up_us > 0 && timing->min_us > give_up_us * (timing->samples >= SAMPLES_TO_GIVE_UP ? 1 : 2);
}

static weft_status collect(sampler *s, const weft_timing_options *options, double *microseconds, weft_timing *out,
                           weft_diag *diag)
{
    double start = weft_clock_seconds(), warm_at = start + warm_up_share * options->seconds;
    for (int count = 0, batch = 1;;) {
        double before = weft_clock_seconds();
        weft_status status = take_samples(s, microseconds + count, batch, diag);
        if (status != WEFT_OK)
            return status;
        count += batch;
        *out = weft_summarise_times(microseconds, count);
        double now = weft_clock_seconds(), left = start + options->seconds - now;
        if (is_hopeless(out, options->give_up_us))
            return WEFT_OK;
        if (now < warm_at && count >= WEFT_MIN(SAMPLES_TO_GIVE_UP, options->max_samples))
            count = 0;
        if (count >= options->max_samples || (count >= options->min_samples && left <= 0))
            return WEFT_OK;
        double fit = fmin(left * batch / (now - before), fmin(2 * batch, WEFT_MAX_BATCH));
        batch = WEFT_MIN((int)fmax(fit, 1), options->max_samples - count);
    }
}

weft_status weft_device_time(weft_device *device, weft_device_work *work, void *data,
                             const weft_timing_options *options, weft_timing *out, weft_diag *diag)
{
    weft_timing_options settled = options ? *options : (weft_timing_options){0};
    if (!(settled.seconds > 0))
        settled.seconds = default_seconds;
    if (settled.max_samples <= 0)
        settled.max_samples = WEFT_MAX(DEFAULT_MAX_SAMPLES, settled.min_samples);

    double *microseconds = calloc((size_t)settled.max_samples, sizeof *microseconds);
    if (!microseconds)
        return weft_fail_no_memory(diag);
    sampler s = {device, {.work = work, .data = data, .flush_cache = settled.flush_cache}, 1};
    double first_seconds; /* The first run pays for lazy loading and for page faults. */
    weft_status status = run_and_wait(&s, &first_seconds, diag);
    s.batch.enqueue_seconds = first_seconds;
    if (settled.min_samples <= 0)
        settled.min_samples = (int)fmin(1 + slow_samples_seconds / first_seconds, DEFAULT_MIN_SAMPLES);
    if (status == WEFT_OK)
        status = collect(&s, &settled, microseconds, out, diag);
    free(microseconds);
    return status;
}
