/* The runtime in a forked child. An alarm turns a hang into a failure. */
#include "runtime/fork.h"
#include "support/devices.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, HANG_SECONDS = 60 };

static bool holds_in_child(bool (*condition)(void *data), void *data)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        _exit(!condition(data));
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool runs_on_all_threads(void *entry)
{
    int count = 0;
    const weft_launch launch = {.blocks = 1, .arg_count = 1, .args = (void *[]){&count}};
    for (int k = 0; k < 2; k++)
        weft_entry_launch(entry, &launch, NULL, NULL);
    return count == 2 * THREADS;
}

static bool runs_here_and_in_child(void *entry)
{
    return runs_on_all_threads(entry) && holds_in_child(runs_on_all_threads, entry) && runs_on_all_threads(entry);
}

static void children_and_grandchildren_have_all_threads(void **state)
{
    (void)state;
    static const char source[] = "void count(void *const *args, int threads) {\n"
                                 "#pragma omp parallel num_threads(threads)\n"
                                 "  __atomic_fetch_add((int *)args[0], 1, __ATOMIC_RELAXED);\n"
                                 "}\n";
    weft_diag diag;
    weft_device *device;
    weft_module *module;
    weft_entry *entry;
    assert_ok(weft_device_open(WEFT_DIALECT_C, 0, THREADS, &device, &diag));
    assert_ok(weft_module_build(device, source, &module, &diag));
    assert_ok(weft_module_entry(module, "count", 0, &entry, &diag));
    assert_true(runs_on_all_threads(entry));
    assert_true(holds_in_child(runs_here_and_in_child, entry));
    assert_true(runs_on_all_threads(entry));
    weft_module_unload(module);
    weft_device_close(device);
}

typedef struct guarded {
    weft_lock lock;
    sem_t is_held;
    bool is_half_done;
} guarded;

static void *work_slowly(void *data)
{
    guarded *g = data;
    weft_lock_acquire(&g->lock);
    g->is_half_done = true;
    sem_post(&g->is_held);
    usleep(100000);
    g->is_half_done = false;
    weft_lock_release(&g->lock);
    return NULL;
}

static bool can_lock(void *data)
{
    weft_lock_acquire(&((guarded *)data)->lock);
    weft_lock_release(&((guarded *)data)->lock);
    return true;
}

static bool finds_work_done(void *data)
{
    return can_lock(data) && !((guarded *)data)->is_half_done;
}

/* A thread that itself delays forks cannot wait for the others, and the child gets the lock all the same. */
static void a_lock_of_another_thread_is_free_in_the_child(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        guarded g = {0};
        pthread_t thread;
        sem_init(&g.is_held, 0, 0);
        assert_int_equal(pthread_create(&thread, NULL, work_slowly, &g), 0);
        sem_wait(&g.is_held);
        if (!waits)
            weft_delay_forks();
        assert_true(holds_in_child(waits ? finds_work_done : can_lock, &g));
        if (!waits)
            weft_allow_forks();
        pthread_join(thread, NULL);
    }
}

typedef struct holding {
    weft_device *device;
    void *address;
} holding;

static bool names_the_fork(weft_status status, const weft_diag *diag)
{
    return status == WEFT_ERR_DEVICE && strstr(diag->message, "forked child");
}

static bool is_refused(void *data)
{
    const holding *h = data;
    weft_diag diag;
    weft_device *other;
    void *address;
    char byte;
    weft_dialect_id dialect = weft_device_describe(h->device)->machine.dialect;
    bool refuses = names_the_fork(weft_device_download(h->device, &byte, h->address, 1, NULL, &diag), &diag) &&
                   names_the_fork(weft_device_fill(h->device, h->address, 0, 1, NULL, &diag), &diag) &&
                   names_the_fork(weft_device_allocate(h->device, 1, &address, &diag), &diag) &&
                   names_the_fork(weft_device_synchronize(h->device, NULL, &diag), &diag) &&
                   names_the_fork(weft_device_open(dialect, 0, 0, &other, &diag), &diag);
    weft_device_free(h->device, h->address);
    weft_device_close(h->device);
    return refuses;
}

static void a_driver_is_refused_in_the_child(void **state)
{
    weft_diag diag;
    holding h = {.device = open_or_skip(dialect_of(state))};
    h.address = device_array(h.device, "x", 1);
    assert_true(holds_in_child(is_refused, &h));
    char byte;
    assert_ok(weft_device_download(h.device, &byte, h.address, 1, NULL, &diag));
    assert_int_equal(byte, 'x');
    weft_device_free(h.device, h.address);
    weft_device_close(h.device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_and_grandchildren_have_all_threads),
        cmocka_unit_test(a_lock_of_another_thread_is_free_in_the_child),
        on_dialect(a_driver_is_refused_in_the_child, OPENCL),
        on_dialect(a_driver_is_refused_in_the_child, CUDA),
        on_dialect(a_driver_is_refused_in_the_child, HIP),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
