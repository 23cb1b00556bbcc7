/* Where a kernel's schedule comes from: the default, the caller, or the tuner. */
#include "api/fixture.h"
#include "support/scratch.h"

static const char row_sums[] = "kernel rows(A: f32[M,N]) -> (s: f32[M]) { s[i] = sum[j](A[i,j]) }";

static weft_description describe(weft_kernel *kernel, int64_t rows, const int64_t *strides)
{
    weft_diag diag;
    weft_argument a = weft_argument_array(NULL, WEFT_F32, 2, LIST(rows, 64), strides);
    weft_call outline = {.struct_bytes = sizeof outline, .arguments = &a, .argument_count = 1};
    weft_description plan = {.struct_bytes = sizeof plan};
    assert_ok(weft_kernel_describe(kernel, &outline, &plan, &diag));
    return plan;
}

static int stop_at_the_first_result(void *data, const weft_progress *progress)
{
    *(int *)data += progress->trial_summary != NULL;
    return progress->best_us > 0;
}

static void a_winner_serves_its_range_of_sizes(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, row_sums, "M M=100 N=64");
    assert_int_equal(describe(kernel, 100, NULL).origin, WEFT_SCHEDULE_DEFAULT);
    int trials = 0;
    weft_tuning tuning = {.struct_bytes = sizeof tuning,
                          .budget_seconds = 500,
                          .compilers = 1,
                          .callback = stop_at_the_first_result,
                          .callback_data = &trials};
    weft_tuned tuned = {.struct_bytes = sizeof tuned};
    assert_ok(weft_kernel_tune(kernel, NULL, &tuning, &tuned, &diag));
    assert_true(tuned.was_cancelled && tuned.was_remembered && tuned.best_us > 0 && trials > 0);
    assert_int_equal(describe(kernel, 100, NULL).origin, WEFT_SCHEDULE_TUNED);

    weft_kernel *later = make_kernel(on, row_sums, "M N=64");
    assert_int_equal(describe(later, 120, NULL).origin, WEFT_SCHEDULE_TUNED);
    assert_string_equal(describe(later, 120, NULL).schedule, tuned.schedule);
    assert_int_equal(describe(later, 120, LIST(80, 1)).origin, WEFT_SCHEDULE_TUNED);
    assert_int_equal(describe(later, 120, LIST(1, 120)).origin, WEFT_SCHEDULE_DEFAULT);
    assert_int_equal(describe(later, 1000, NULL).origin, WEFT_SCHEDULE_DEFAULT);

    weft_options *options = make_options("M N=64");
    assert_ok(weft_options_set(options, WEFT_OPTION_IGNORE_TUNED, 1, &diag));
    assert_ok(try_kernel(on, row_sums, options, &later, &diag));
    assert_int_equal(describe(later, 100, NULL).origin, WEFT_SCHEDULE_DEFAULT);
    weft_options_destroy(options);
}

static void a_given_schedule_is_used_or_refused(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_description first = describe(make_kernel(on, row_sums, "M=7 N=64"), 7, NULL);
    assert_int_equal(first.traffic_bytes, (7 * 64 + 7) * sizeof(float));
    weft_kernel *kernel;
    weft_options *options = make_options("M=7 N=64");
    assert_ok(weft_options_schedule(options, first.schedule, &diag));
    assert_ok(try_kernel(on, row_sums, options, &kernel, &diag));
    assert_int_equal(describe(kernel, 7, NULL).origin, WEFT_SCHEDULE_GIVEN);
    assert_string_equal(describe(kernel, 7, NULL).source, first.source);

    assert_ok(weft_options_schedule(options, "as fast as you can", &diag));
    assert_ok(try_kernel(on, row_sums, options, &kernel, &diag));
    weft_argument view = weft_argument_array(NULL, WEFT_F32, 2, LIST(7, 64), LIST(1, 7));
    weft_call outline = {.struct_bytes = sizeof outline, .arguments = &view, .argument_count = 1};
    assert_int_equal(weft_kernel_describe(kernel, NULL, NULL, &diag), WEFT_ERR_SCHEDULE);
    assert_int_equal(weft_kernel_describe(kernel, &outline, NULL, &diag), WEFT_ERR_SCHEDULE);
    weft_options_destroy(options);
}

static void the_roofline_is_measured_once(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_roofline first = {.struct_bytes = sizeof first}, second = first;
    assert_ok(weft_context_roofline(on->context, WEFT_F32, 0, &first, &diag));
    assert_ok(weft_context_roofline(on->context, WEFT_F32, 0, &second, &diag));
    assert_true(first.gflops > 0 && first.gbytes_per_s > 0);
    assert_true(first.gflops == second.gflops && first.gbytes_per_s == second.gbytes_per_s);
    assert_int_equal(weft_context_roofline(on->context, WEFT_I32, 0, &first, &diag), WEFT_ERR_ARGUMENT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_winner_serves_its_range_of_sizes),
        cmocka_unit_test(a_given_schedule_is_used_or_refused),
        cmocka_unit_test(the_roofline_is_measured_once),
    };
    void *cache; /* An empty one, so that nothing has been tuned yet. */
    if (enter_scratch(&cache) || setenv("WEFT_CACHE", cache, 1))
        return EXIT_FAILURE;
    int status = run_on_target(argc > 1 ? argv[1] : "cpu", tests, WEFT_COUNT(tests));
    return leave_scratch(&cache) ? EXIT_FAILURE : status;
}
