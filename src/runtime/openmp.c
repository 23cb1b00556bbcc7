#include "runtime/openmp.h"

#include "runtime/affinity.h"
#include "runtime/fork.h"
#include "runtime/system.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool may_inherit_pool; /* From a fork before this library was loaded. */

static struct { /* Only one thread of a process hands calls over, so this needs no lock. */
    unsigned generation;
    sem_t called, returned;
    weft_cpu_entry *entry;
    void *const *args;
    int threads;
} proxy;

static void look_for_pool(void)
{
    char path[PATH_MAX];
    may_inherit_pool = weft_find_loaded("libgomp*", 0, path) && weft_may_be_forked();
}

void weft_openmp_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_pool);
}

static void *serve(void *unused)
{
    (void)unused;
    while (TEMP_FAILURE_RETRY(sem_wait(&proxy.called)) == 0) {
        proxy.entry(proxy.args, proxy.threads);
        sem_post(&proxy.returned);
    }
    return NULL;
}

static bool start_proxy(void)
{
    pthread_t thread;
    sem_init(&proxy.called, 0, 0);
    sem_init(&proxy.returned, 0, 0);
    if (!weft_start_thread(&thread, serve, NULL))
        return false;
    pthread_detach(thread);
    proxy.generation = weft_fork_generation();
    return true;
}

void weft_openmp_call(weft_cpu_entry *entry, void *const *args, int threads)
{
    bool is_forked = may_inherit_pool || weft_fork_generation() > 1;
    if (!is_forked || threads == 1 || syscall(SYS_gettid) != getpid()) {
        entry(args, threads);
    } else if (proxy.generation != weft_fork_generation() && !start_proxy()) {
        entry(args, 1); /* A team of one needs no pool. */
    } else {
        proxy.entry = entry;
        proxy.args = args;
        proxy.threads = threads;
        sem_post(&proxy.called);
        TEMP_FAILURE_RETRY(sem_wait(&proxy.returned));
    }
}
