/* The cores of a process whose first thread is bound. */
#include "runtime/affinity.h"
#include "runtime/host.h"
#include "support/test.h"

#include <dlfcn.h>
#include <stdlib.h>

static void *count_own_cpus(void *count)
{
    cpu_set_t own;
    *(int *)count = sched_getaffinity(0, sizeof own, &own) == 0 ? CPU_COUNT(&own) : 0;
    return NULL;
}

static void the_users_mask_holds(void **state)
{
    (void)state;
    cpu_set_t all, one = {0};
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(weft_host_cores(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

static void openmps_binding_is_not_inherited(void **state)
{
    (void)state;
    int all, count;
    count_own_cpus(&all);
    if (all < 2 || !dlopen("libgomp.so.1", RTLD_NOW))
        skip();
    pthread_t thread;
    assert_int_equal(weft_allowed_cpus(), all);
    assert_true(weft_start_thread(&thread, count_own_cpus, &count));
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(count, all);
    count_own_cpus(&count);
    assert_int_equal(count, 1); /* The host's own thread stays as OpenMP left it. */
}

int main(void)
{
    setenv("OMP_PLACES", "threads", 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_users_mask_holds),
                                       cmocka_unit_test(openmps_binding_is_not_inherited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
