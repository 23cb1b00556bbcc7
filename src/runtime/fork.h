/* What keeps the library usable in the child of a fork, which has only the thread that forked. */
#ifndef WEFT_RUNTIME_FORK_H
#define WEFT_RUNTIME_FORK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

unsigned weft_fork_generation(void); /* 1 in the process that loaded the library, and one more in each child. */
/* Whether the process has been forked and has not called exec since, even before it loaded the library. True where the
 * system does not tell. */
bool weft_may_be_forked(void);

/* Between these two, a fork by another thread waits, so that its child finds nothing half done. They nest. */
void weft_delay_forks(void);
void weft_allow_forks(void);

/* A mutex that delays forks while it is held, and is free in the child. It starts as zeros, and needs no destruction.
 */
typedef struct weft_lock {
    pthread_mutex_t mutex;
    atomic_uint generation;
} weft_lock;

void weft_lock_acquire(weft_lock *lock);
void weft_lock_release(weft_lock *lock);

#endif
