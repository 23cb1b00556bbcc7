/* The processors that the process may run on.
 *
 * Under OMP_PROC_BIND and its like, an OpenMP library binds the first thread to one place as it starts. The threads and
 * programs that this thread starts later would inherit that one place. The library's list of places has the rest. */
#ifndef WEFT_RUNTIME_AFFINITY_H
#define WEFT_RUNTIME_AFFINITY_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

typedef struct weft_affinity {
    cpu_set_t cpus[8]; /* Linux has at most 8192. */
    bool is_saved;
} weft_affinity;

int weft_allowed_cpus(void); /* The kernel has already applied the cgroup's cpuset. */

/* Between these two the calling thread is not bound by OpenMP, and so neither is what it starts. A library that binds
 * it meanwhile is overruled. They do nothing unless the environment asks OpenMP to bind. */
void weft_widen_affinity(weft_affinity *saved);
void weft_restore_affinity(const weft_affinity *saved);

/* pthread_create, for a thread that may run on all of them. */
bool weft_start_thread(pthread_t *thread, void *(*run)(void *), void *data);

#endif
