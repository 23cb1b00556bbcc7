/* Kernels and workspaces are evicted and destroyed, but never from under a launch. */
#include "api/fixture.h"
#include "api/variant.h"

#include <pthread.h>

static const char gather[] = "kernel gather(levels: f32[2], at: i64) -> (y: f32) { y = levels[at] }";
static const char rotate[] = "kernel rotate(X: i32[N] wrap) -> (X) { X[i] = X[i+1] }";

typedef struct runner {
    pthread_t thread;
    weft_kernel *kernel;
    weft_argument arguments[3];
    atomic_bool must_stop;
    weft_status status;
} runner;

static void prepare_gather(fixture *on, runner *out)
{
    *out = (runner){.kernel = make_kernel(on, gather, ""),
                    .arguments = {weft_argument_array(on_device(on, (float[]){5, 6}, 8), WEFT_F32, 1, LIST(2), NULL),
                                  weft_argument_integer(1),
                                  weft_argument_array(on_device(on, NULL, 4), WEFT_F32, 0, NULL, NULL)}};
}

static void *run_until_stopped(void *data)
{
    runner *self = data;
    while (!self->status && !self->must_stop)
        self->status = complete(self->kernel, self->arguments, NULL);
    return NULL;
}

/* Each stride has a variant, which takes its place without being compiled. */
static int fill_the_device(weft_kernel *kernel)
{
    weft_diag diag;
    for (int64_t stride = 2; stride < WEFT_MAX_RESIDENTS + 20; stride++) {
        weft_argument levels = weft_argument_array(NULL, WEFT_F32, 1, LIST(2), &stride);
        weft_call outline = {.struct_bytes = sizeof outline, .arguments = &levels, .argument_count = 1};
        assert_ok(weft_kernel_workspace(kernel, &outline, &(size_t){0}, &diag));
    }
    int count = 0;
    for (const weft_variant *variant = kernel->variants; variant; variant = variant->next)
        count++;
    return count;
}

static void evicts_the_least_recently_used_variants_of_any_kernel(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    runner idle, described, busy;
    prepare_gather(on, &idle);
    prepare_gather(on, &described);
    prepare_gather(on, &busy);
    weft_description plan = {.struct_bytes = sizeof plan};
    assert_ok(complete(described.kernel, described.arguments, &diag));
    assert_ok(weft_kernel_describe(described.kernel, NULL, &plan, &diag));
    idle.arguments[1] = weft_argument_integer(2);
    assert_ok(weft_kernel_run(idle.kernel, idle.arguments, 3, NULL, &diag));

    assert_int_equal(pthread_create(&busy.thread, NULL, run_until_stopped, &busy), 0);
    int count = fill_the_device(make_kernel(on, gather, ""));
    busy.must_stop = true;
    pthread_join(busy.thread, NULL);
    assert_int_equal(busy.status, WEFT_OK);
    assert_in_range(count, WEFT_MAX_RESIDENTS - 2, WEFT_MAX_RESIDENTS);

    assert_null(idle.kernel->variants);
    assert_int_equal(weft_kernel_synchronize(idle.kernel, NULL, &diag), WEFT_ERR_BOUNDS);
    assert_contains(diag.message, "levels");
    idle.arguments[1] = weft_argument_integer(0);
    assert_ok(complete(idle.kernel, idle.arguments, &diag));
    assert_on_device(on, idle.arguments[2].data, &(float){5}, sizeof(float));

    assert_null(described.kernel->variants->exec);
    assert_contains(plan.source, "gather");
    assert_ok(complete(described.kernel, described.arguments, &diag));
}

static void evicts_workspaces_that_outgrow_their_share(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    int64_t memory_bytes = on->context->info.memory_bytes;
    on->context->info.memory_bytes = 1;
    weft_argument x = weft_argument_array(on_device(on, (int32_t[]){1, 2, 3, 4}, 16), WEFT_I32, 1, LIST(4), NULL);
    weft_kernel *kernels[] = {make_kernel(on, rotate, "N=4"), make_kernel(on, rotate, "N=4")};
    for (int turn = 0; turn < 3; turn++) {
        assert_ok(weft_kernel_run(kernels[turn % 2], &x, 1, NULL, &diag));
        assert_non_null(kernels[turn % 2]->workspaces);
        assert_null(kernels[1 - turn % 2]->workspaces);
    }
    on->context->info.memory_bytes = memory_bytes;
    assert_on_device(on, x.data, (int32_t[]){4, 1, 2, 3}, 16);
}

static void *run_once(void *data)
{
    runner *self = data;
    self->status = weft_kernel_run(self->kernel, self->arguments, 1, NULL, NULL);
    return NULL;
}

static void a_launch_that_has_begun_outlives_its_kernel(void **state)
{
    fixture *on = *state;
    runner other = {
        .kernel = make_kernel(on, rotate, "N=4"),
        .arguments = {weft_argument_array(on_device(on, (int32_t[]){1, 2, 3, 4}, 16), WEFT_I32, 1, LIST(4), NULL)}};
    weft_lock_acquire(&other.kernel->compile_lock); /* The launch gets no further than this. */
    assert_int_equal(pthread_create(&other.thread, NULL, run_once, &other), 0);
    while (other.kernel->references < 2)
        sched_yield();
    weft_kernel_destroy(on->kernels[--on->kernel_count]);
    weft_lock_release(&other.kernel->compile_lock);
    pthread_join(other.thread, NULL);
    assert_int_equal(other.status, WEFT_OK);
    assert_on_device(on, other.arguments[0].data, (int32_t[]){2, 3, 4, 1}, 16);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evicts_the_least_recently_used_variants_of_any_kernel),
        cmocka_unit_test(evicts_workspaces_that_outgrow_their_share),
        cmocka_unit_test(a_launch_that_has_begun_outlives_its_kernel),
    };
    return run_on_target(argc > 1 ? argv[1] : "cpu", tests, WEFT_COUNT(tests));
}
