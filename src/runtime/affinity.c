#include "runtime/affinity.h"

#include "base/arena.h"
#include "runtime/system.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct openmp {
    int (*binding)(void);
    int (*place_count)(void);
    int (*cpu_count)(int place);
    void (*list_cpus)(int place, int *cpus);
} openmp;

static bool asks_to_bind(void)
{
    return weft_environment("OMP_PROC_BIND") || weft_environment("OMP_PLACES") ||
           weft_environment("GOMP_CPU_AFFINITY") || weft_environment("KMP_AFFINITY");
}

static void add_places(const char *path, weft_affinity *all)
{
    enum { BIND_FALSE = 0, BIND_PRIMARY = 2 }; /* With the second, all threads are meant to share one place. */
    static const weft_symbol symbols[] = {{"omp_get_proc_bind", offsetof(openmp, binding)},
                                          {"omp_get_num_places", offsetof(openmp, place_count)},
                                          {"omp_get_place_num_procs", offsetof(openmp, cpu_count)},
                                          {"omp_get_place_proc_ids", offsetof(openmp, list_cpus)}};
    openmp omp;
    if (weft_load_library("OpenMP", (const char *[]){path, NULL}, symbols, WEFT_COUNT(symbols), &omp, NULL, NULL) ||
        omp.binding() == BIND_FALSE || omp.binding() == BIND_PRIMARY)
        return;
    for (int place = omp.place_count() - 1; place >= 0; place--) {
        int count = omp.cpu_count(place), *cpus = calloc((size_t)count + 1, sizeof *cpus);
        if (!cpus)
            return;
        omp.list_cpus(place, cpus);
        while (count)
            CPU_SET_S((size_t)cpus[--count], sizeof all->cpus, all->cpus);
        free(cpus);
    }
}

/* Wheels bring copies of their own, under such names as libgomp-a34b3233.so.1. */
void weft_widen_affinity(weft_affinity *saved)
{
    static const char *const patterns[] = {"libgomp*", "libomp[.-]*", "libiomp5*"};
    saved->is_saved = asks_to_bind() && sched_getaffinity(0, sizeof saved->cpus, saved->cpus) == 0;
    if (!saved->is_saved)
        return;
    weft_affinity all = *saved;
    char path[PATH_MAX];
    for (int k = 0; k < WEFT_COUNT(patterns); k++)
        for (int copy = 0; weft_find_loaded(patterns[k], copy, path); copy++)
            add_places(path, &all);
    sched_setaffinity(0, sizeof all.cpus, all.cpus);
}

void weft_restore_affinity(const weft_affinity *saved)
{
    if (saved->is_saved)
        sched_setaffinity(0, sizeof saved->cpus, saved->cpus);
}

int weft_allowed_cpus(void)
{
    weft_affinity saved, all;
    weft_widen_affinity(&saved);
    bool is_known = sched_getaffinity(0, sizeof all.cpus, all.cpus) == 0;
    weft_restore_affinity(&saved);
    return is_known ? CPU_COUNT_S(sizeof all.cpus, all.cpus) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

bool weft_start_thread(pthread_t *thread, void *(*run)(void *), void *data)
{
    weft_affinity saved;
    weft_widen_affinity(&saved);
    bool has_started = pthread_create(thread, NULL, run, data) == 0;
    weft_restore_affinity(&saved);
    return has_started;
}
