/* A long sum of floats, in parts that threads take as they come. The parts and the order in which they are joined do
 * not depend on the number of threads, so neither does the estimate. */
#include "eval/demand.h"
#include "runtime/affinity.h"

#include <stdatomic.h>

enum { PARTS = 128 };

typedef struct {
    const demand *whole;
    const weft_tree_loop *loop;
    int64_t lo, hi;
    running_sum sums[PARTS];
    atomic_int next;
    atomic_bool has_failed;
    pthread_t caller;
} parted_sum;

static int has_failed(void *data)
{
    return ((parted_sum *)data)->has_failed;
}

static void add_parts(weft_arena *arena, void *data)
{
    parted_sum *p = data;
    demand own = weft_demand_copy(arena, p->whole);
    weft_watch others = {.asks_to_stop = has_failed, .data = p};
    if (!pthread_equal(pthread_self(), p->caller))
        own.watch = &others;
    int64_t length = (p->hi - p->lo + PARTS - 1) / PARTS;
    for (int part; !p->has_failed && (part = atomic_fetch_add(&p->next, 1)) < PARTS;) {
        int64_t lo = p->lo + part * length;
        if (!weft_walk_part(&own.walker, p->loop, lo, WEFT_MIN(lo + length, p->hi), &p->sums[part]))
            p->has_failed = true;
    }
}

static void *take_parts(void *data)
{
    parted_sum *p = data;
    weft_arena arena = {0};
    if (weft_try(&arena, NULL, add_parts, p))
        p->has_failed = true;
    weft_arena_free(&arena);
    return NULL;
}

bool weft_add_in_parts(walker *w, const weft_tree_loop *loop, int64_t lo, int64_t hi, running_sum *sum)
{
    demand *whole = (demand *)w;
    parted_sum p = {.whole = whole, .loop = loop, .lo = lo, .hi = hi, .caller = pthread_self()};
    pthread_t helpers[PARTS];
    int wanted = (int)WEFT_MIN(WEFT_MIN(p.whole->threads, PARTS), hi - lo) - 1, started = 0;
    while (started < wanted && weft_start_thread(&helpers[started], take_parts, &p))
        started++;
    take_parts(&p);
    while (started)
        pthread_join(helpers[--started], NULL);
    for (int part = 0; part < PARTS && !p.has_failed; part++)
        weft_estimate_join(sum, &p.sums[part]);
    whole->limit += p.has_failed ? 0 : whole->shareable;
    return !p.has_failed;
}
