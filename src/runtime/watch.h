/* Long work that its caller may want to end: loops on every core, and the C compiler. */
#ifndef WEFT_RUNTIME_WATCH_H
#define WEFT_RUNTIME_WATCH_H

#include "base/diag.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct weft_watch {          /* Starts as {asks_to_stop, data}, and belongs to one thread. */
    int (*asks_to_stop)(void *data); /* May be NULL. */
    void *data;
    double asked_at;
    bool has_stopped;
} weft_watch;

/* Asks at most twenty times a second, so it may be called often. Once true, it stays so. A NULL watch never stops. */
bool weft_should_stop(weft_watch *watch);
weft_status weft_check_watch(weft_watch *watch, weft_diag *diag); /* The same, as WEFT_ERR_INTERRUPTED. */

/* The watch that ends the programs which this thread runs, such as the C compiler; at first NULL. Setting one returns
 * the one before. */
weft_watch *weft_thread_watch(void);
weft_watch *weft_set_thread_watch(weft_watch *watch);

/* Calls work for runs of `length` items that together make up 0..count, on all cores and in any order. Each run should
 * take well under a second. Fails only if the watch stops it. */
weft_status weft_parallel_for(int64_t count, int64_t length, void (*work)(void *data, int64_t first, int64_t end),
                              void *data, weft_watch *watch, weft_diag *diag);

#endif
