#include "runtime/fork.h"

#include "runtime/system.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A fork waits no longer, since the forking thread may hold a lock of the host's that the others need. */
enum { LONGEST_DELAY_SECONDS = 10 };

static unsigned generation = 1;
static pthread_mutex_t renewal = PTHREAD_MUTEX_INITIALIZER;
/* Those that delay forks are its readers, and a fork is its writer. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local int delays;
static _Thread_local bool has_closed_gate;

static void before_fork(void)
{
    const struct timespec limit = {time(NULL) + LONGEST_DELAY_SECONDS, 0};
    has_closed_gate = !delays && pthread_rwlock_timedwrlock(&gate, &limit) == 0;
}

static void in_parent(void)
{
    if (has_closed_gate)
        pthread_rwlock_unlock(&gate);
}

static void in_child(void)
{
    generation++;
    renewal = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    if (delays)
        pthread_rwlock_rdlock(&gate);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

unsigned weft_fork_generation(void)
{
    return generation;
}

/* See proc(5). A sandbox that imitates Linux, such as gVisor, gives 0 for both the flags and the page faults. */
bool weft_may_be_forked(void)
{
    enum { FLAGS_AFTER_NAME = 7, PF_FORKNOEXEC = 0x40 };
    if (generation > 1)
        return true;
    char *text = weft_slurp("/proc/self/stat", NULL), *at = text ? strrchr(text, ')') : NULL;
    for (int k = 0; at && k < FLAGS_AFTER_NAME; k++)
        at = strchr(at + 1, ' ');
    unsigned long flags = at ? strtoul(at, &at, 10) : 0, page_faults = at ? strtoul(at, NULL, 10) : 0;
    free(text);
    return (flags & PF_FORKNOEXEC) || !page_faults;
}

void weft_delay_forks(void)
{
    if (delays++ == 0)
        pthread_rwlock_rdlock(&gate);
}

void weft_allow_forks(void)
{
    if (--delays == 0)
        pthread_rwlock_unlock(&gate);
}

void weft_lock_acquire(weft_lock *lock)
{
    weft_delay_forks();
    if (lock->generation != generation) {
        pthread_mutex_lock(&renewal);
        if (lock->generation != generation)
            pthread_mutex_init(&lock->mutex, NULL);
        lock->generation = generation;
        pthread_mutex_unlock(&renewal);
    }
    pthread_mutex_lock(&lock->mutex);
}

void weft_lock_release(weft_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    weft_allow_forks();
}
