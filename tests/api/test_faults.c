/* Who is told of a subscript outside its array, and when. */
#include "api/fixture.h"

#include <pthread.h>

static const char gather[] = "kernel gather(levels: f32[2], at: i64) -> (y: f32) { y = levels[at] }";
enum { INSIDE = 1, OUTSIDE = 2 };

typedef struct job {
    pthread_t thread;
    weft_kernel *kernel;
    weft_argument arguments[3];
    pthread_barrier_t *barrier;
    weft_status status;
} job;

static job make_job(fixture *on, weft_kernel *kernel, int at)
{
    return (job){.kernel = kernel,
                 .arguments = {weft_argument_array(on_device(on, (float[]){5, 6}, 8), WEFT_F32, 1, LIST(2), NULL),
                               weft_argument_integer(at),
                               weft_argument_array(on_device(on, &(float){0}, 4), WEFT_F32, 0, NULL, NULL)}};
}

static weft_status launch(const job *what, unsigned flags, weft_diag *diag)
{
    weft_call call = call_of(what->kernel, what->arguments);
    call.flags = flags;
    return weft_kernel_launch(what->kernel, &call, diag);
}

/* Launches, lets the main thread have its turn, and synchronises. */
static void *launch_and_pause(void *data)
{
    job *self = data;
    weft_status launched = launch(self, 0, NULL);
    pthread_barrier_wait(self->barrier);
    pthread_barrier_wait(self->barrier);
    self->status = launched ? WEFT_ERR_DEVICE : weft_kernel_synchronize(self->kernel, NULL, NULL);
    return NULL;
}

static void start(job *other, pthread_barrier_t *barrier)
{
    pthread_barrier_init(other->barrier = barrier, NULL, 2);
    assert_int_equal(pthread_create(&other->thread, NULL, launch_and_pause, other), 0);
    pthread_barrier_wait(barrier);
}

static weft_status resume(job *other)
{
    pthread_barrier_wait(other->barrier);
    pthread_join(other->thread, NULL);
    pthread_barrier_destroy(other->barrier);
    return other->status;
}

static void a_fault_belongs_to_the_thread_that_launched(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    pthread_barrier_t barrier;
    weft_kernel *kernel = make_kernel(on, gather, "");
    job wrong = make_job(on, kernel, OUTSIDE), right = make_job(on, kernel, INSIDE);
    start(&wrong, &barrier);
    assert_ok(complete(kernel, right.arguments, &diag));
    assert_ok(launch(&right, WEFT_CALL_POLL | WEFT_CALL_WAIT, &diag));
    assert_ok(weft_context_synchronize(on->context, 0, &diag));
    assert_int_equal(resume(&wrong), WEFT_ERR_BOUNDS);
}

static void one_thread_may_wait_for_the_launches_of_another(void **state)
{
    fixture *on = *state;
    pthread_barrier_t barrier;
    job wrong = make_job(on, make_kernel(on, gather, ""), OUTSIDE);
    start(&wrong, &barrier);
    assert_int_equal(weft_kernel_synchronize(wrong.kernel, NULL, NULL), WEFT_ERR_BOUNDS);
    assert_int_equal(resume(&wrong), WEFT_OK);
    start(&wrong, &barrier);
    assert_int_equal(weft_context_synchronize(on->context, WEFT_ALL_THREADS, NULL), WEFT_ERR_BOUNDS);
    assert_int_equal(resume(&wrong), WEFT_OK);
}

static void *launch_and_end(void *data)
{
    job *self = data;
    self->status = launch(self, 0, NULL);
    return NULL;
}

static void the_fault_of_a_thread_that_has_ended_is_not_lost(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, gather, "");
    job jobs[] = {make_job(on, kernel, OUTSIDE), make_job(on, kernel, INSIDE)};
    assert_ok(launch(&jobs[1], 0, &diag));
    for (int k = 0; k < WEFT_COUNT(jobs); k++) {
        assert_int_equal(pthread_create(&jobs[k].thread, NULL, launch_and_end, &jobs[k]), 0);
        pthread_join(jobs[k].thread, NULL);
        assert_int_equal(jobs[k].status, WEFT_OK);
    }
    assert_int_equal(weft_kernel_synchronize(kernel, NULL, NULL), WEFT_ERR_BOUNDS);
    assert_ok(weft_kernel_synchronize(kernel, NULL, &diag));
}

static void a_launch_that_waits_reports_its_own_fault(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    job wrong = make_job(on, make_kernel(on, gather, ""), OUTSIDE);
    assert_int_equal(launch(&wrong, WEFT_CALL_WAIT, &diag), WEFT_ERR_BOUNDS);
    assert_contains(diag.message, "levels");
    assert_ok(weft_kernel_synchronize(wrong.kernel, NULL, &diag));
    assert_int_equal(launch(&wrong, 4, &diag), WEFT_ERR_ARGUMENT);
}

static void a_launch_that_polls_reports_an_earlier_fault_instead(void **state)
{
    fixture *on = *state;
    if (is_target(on, "opencl"))
        skip();
    weft_diag diag;
    float y;
    job wrong = make_job(on, make_kernel(on, gather, ""), OUTSIDE);
    job right = make_job(on, make_kernel(on, gather, ""), INSIDE);
    assert_ok(launch(&wrong, 0, &diag));
    fetch(on, &y, wrong.arguments[2].data, sizeof y);
    assert_int_equal(launch(&right, WEFT_CALL_POLL, &diag), WEFT_ERR_BOUNDS);
    assert_contains(diag.message, "earlier call of gather");
    assert_on_device(on, right.arguments[2].data, &(float){0}, sizeof y);
    assert_ok(launch(&right, WEFT_CALL_POLL, &diag));
    assert_on_device(on, right.arguments[2].data, &(float){6}, sizeof y);
}

static void a_fault_outlives_its_kernel(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    job wrong = make_job(on, make_kernel(on, gather, ""), OUTSIDE);
    assert_ok(launch(&wrong, 0, &diag));
    weft_kernel_destroy(on->kernels[--on->kernel_count]);
    assert_ok(weft_kernel_synchronize(make_kernel(on, gather, ""), NULL, &diag));
    assert_int_equal(weft_context_synchronize(on->context, 0, &diag), WEFT_ERR_BOUNDS);
    assert_contains(diag.message, "levels");
    assert_int_equal(diag.line, 1);
    assert_ok(weft_context_synchronize(on->context, 0, &diag));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_belongs_to_the_thread_that_launched),
        cmocka_unit_test(one_thread_may_wait_for_the_launches_of_another),
        cmocka_unit_test(the_fault_of_a_thread_that_has_ended_is_not_lost),
        cmocka_unit_test(a_launch_that_waits_reports_its_own_fault),
        cmocka_unit_test(a_launch_that_polls_reports_an_earlier_fault_instead),
        cmocka_unit_test(a_fault_outlives_its_kernel),
    };
    return run_on_target(argc > 1 ? argv[1] : "cpu", tests, WEFT_COUNT(tests));
}
