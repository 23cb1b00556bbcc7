#include "runtime/watch.h"

#include "base/arena.h"
#include "runtime/affinity.h"
#include "runtime/host.h"

#include <stdatomic.h>

enum { MAX_THREADS = 64 };

static const double seconds_between_asks = 0.05;

static _Thread_local weft_watch *thread_watch;

bool weft_should_stop(weft_watch *watch)
{
    if (!watch || !watch->asks_to_stop)
        return false;
    double now = weft_clock_seconds();
    if (!watch->has_stopped && now >= watch->asked_at + seconds_between_asks) {
        watch->asked_at = now;
        watch->has_stopped = watch->asks_to_stop(watch->data);
    }
    return watch->has_stopped;
}

weft_status weft_check_watch(weft_watch *watch, weft_diag *diag)
{
    return weft_should_stop(watch) ? weft_fail(diag, WEFT_ERR_INTERRUPTED, "interrupted") : WEFT_OK;
}

weft_watch *weft_thread_watch(void)
{
    return thread_watch;
}

weft_watch *weft_set_thread_watch(weft_watch *watch)
{
    weft_watch *before = thread_watch;
    thread_watch = watch;
    return before;
}

typedef struct shared_loop {
    int64_t count, length;
    void (*work)(void *data, int64_t first, int64_t end);
    void *data;
    _Atomic int64_t next;
} shared_loop;

static bool take_run(shared_loop *loop)
{
    int64_t first = atomic_fetch_add(&loop->next, loop->length);
    if (first < loop->count)
        loop->work(loop->data, first, WEFT_MIN(first + loop->length, loop->count));
    return first < loop->count;
}

static void *take_runs(void *loop)
{
    while (take_run(loop))
        continue;
    return NULL;
}

weft_status weft_parallel_for(int64_t count, int64_t length, void (*work)(void *data, int64_t first, int64_t end),
                              void *data, weft_watch *watch, weft_diag *diag)
{
    shared_loop loop = {count, length, work, data, 0};
    pthread_t helpers[MAX_THREADS];
    int cores = count > length ? weft_host_cores() : 1, started = 0;
    int64_t wanted = WEFT_MIN(WEFT_MIN(cores, MAX_THREADS) - 1, (count - 1) / length);
    while (started < wanted && weft_start_thread(&helpers[started], take_runs, &loop))
        started++;
    weft_status status;
    while (!(status = weft_check_watch(watch, diag)) && take_run(&loop))
        continue;
    loop.next = count;
    while (started)
        pthread_join(helpers[--started], NULL);
    return status;
}
