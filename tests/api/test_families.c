/* A family binds a kernel for each call, and makes the sizes that keep changing dynamic. */
#include "api/family.h"
#include "api/fixture.h"
#include "api/variant.h"

enum { MOST_ELEMENTS = 1 << 17 };

static const char rows[] = "kernel rows(A: T[M,N]) -> (s: T[M]) { s[i] = sum[j](A[i,j]) }";
static const char gemm[] = "kernel gemm(A: T[M,K], B: T[K,N]) -> (C: T[M,N]) { C[i,j] = sum[k](A[i,k] * B[k,j]) }";
static const char window[] = "kernel window(X: f32[H,W] zero, F: f32[R]) -> (Y: f32[H,W]) {"
                             "  Y[y,x] = sum[r](X[y+r,x] * F[r]) }";

static weft_family *make_family(weft_context *context, const char *text, const weft_options *options)
{
    weft_diag diag;
    weft_program *program;
    weft_family *family;
    assert_ok(weft_program_parse("test.weft", text, strlen(text), &program, &diag));
    assert_ok(weft_family_create(context, program, NULL, options, &family, &diag));
    weft_program_destroy(program);
    return family;
}

/* The family keeps it. */
static weft_kernel *kernel_for(weft_family *family, const weft_argument *inputs, unsigned flags)
{
    weft_diag diag;
    weft_kernel *kernel;
    assert_ok(weft_family_kernel(family, inputs, family->input_count, flags, &kernel, &diag));
    weft_kernel_destroy(kernel);
    return kernel;
}

static weft_argument matrix(weft_type type, int64_t height, int64_t width)
{
    return weft_argument_array(NULL, type, 2, LIST(height, width), NULL);
}

static weft_kernel *rows_kernel(weft_family *family, int64_t height, int64_t width, unsigned flags)
{
    return kernel_for(family, (weft_argument[]){matrix(WEFT_F32, height, width)}, flags);
}

static int count_loaded(const weft_family *family)
{
    int count = 0;
    for (const weft_member *member = family->members; member; member = member->next)
        for (const weft_variant *v = member->kernel ? member->kernel->variants : NULL; v; v = v->next)
            count += v->exec != NULL;
    return count;
}

static void only_a_large_size_that_keeps_changing_becomes_dynamic(void **state)
{
    weft_family *family = make_family(((fixture *)*state)->context, rows, NULL);
    for (int64_t size = 1; size <= 4096; size += size < 32 ? 1 : size)
        assert_int_equal(weft_kernel_param(rows_kernel(family, size, 100, 0), 0)->dims[0], size);
    weft_kernel *first = rows_kernel(family, 70, 100, 0);
    assert_false(rows_kernel(family, 71, 100, 0)->is_adapted);
    weft_kernel *dynamic = rows_kernel(family, 72, 100, 0);
    assert_memory_equal(weft_kernel_param(dynamic, 0)->dims, LIST(-1, 100), 2 * sizeof(int64_t));
    assert_ptr_equal(rows_kernel(family, 99, 100, 0), dynamic);
    assert_ptr_equal(rows_kernel(family, 70, 100, 0), first);
    assert_true(rows_kernel(family, 5000, 100, 0)->is_adapted);
    assert_false(rows_kernel(family, 20, 101, 0)->is_adapted);

    assert_int_equal(weft_kernel_tune(dynamic, NULL, NULL, NULL, NULL), WEFT_ERR_ARGUMENT);
    weft_kernel *fixed = rows_kernel(family, 99, 100, WEFT_FIXED_SIZES);
    assert_false(fixed->is_adapted);
    assert_ptr_equal(rows_kernel(family, 99, 100, 0), fixed);
    weft_family_destroy(family);
}

static void many_sizes_take_few_compilations(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    static int32_t values[MOST_ELEMENTS], sums[MOST_ELEMENTS];
    for (int k = 0; k < MOST_ELEMENTS; k++)
        values[k] = k % 1001;
    void *a = on_device(on, values, sizeof values), *s = on_device(on, NULL, sizeof sums);
    for (int is_turned = 0; is_turned < 2; is_turned++) {
        weft_family *family = make_family(on->context, rows, NULL);
        for (int64_t height = 600; height < 1000; height += 7) {
            const int64_t *strides = is_turned ? LIST(1, height) : LIST(40, 1);
            weft_argument arguments[] = {weft_argument_array(a, WEFT_I32, 2, LIST(height, 40), strides),
                                         weft_argument_array(s, WEFT_I32, 1, &height, NULL)};
            assert_ok(weft_family_run(family, arguments, 2, NULL, &diag));
            assert_ok(weft_family_synchronize(family, NULL, &diag));
            for (int64_t i = 0; i < height; i++) {
                sums[i] = 0;
                for (int64_t j = 0; j < 40; j++)
                    sums[i] += values[i * strides[0] + j * strides[1]];
            }
            assert_on_device(on, s, sums, (size_t)height * sizeof *sums);
        }
        /* Turned, the height is a row's length: an octave has eight ranges of it, each with three alignments. */
        assert_in_range(count_loaded(family), 4, is_turned ? 3 + 8 * 3 : 12);
        weft_family_destroy(family);
    }
}

static const char *explain(weft_family *family, const weft_argument *inputs, bool is_adapted)
{
    weft_diag diag;
    weft_kernel *kernel = kernel_for(family, inputs, 0);
    weft_description plan = {.struct_bytes = sizeof plan};
    const weft_call outline = {sizeof outline, .arguments = inputs, .argument_count = family->input_count};
    assert_ok(weft_kernel_describe(kernel, &outline, &plan, &diag));
    assert_int_equal(kernel->is_adapted, is_adapted);
    return plan.schedule;
}

static void a_product_with_aligned_rows_keeps_its_schedule(void **state)
{
    (void)state;
    weft_context *hopper;
    assert_int_equal(weft_context_open_arch("sm_90a", &hopper, NULL), WEFT_OK);
    weft_family *changing = make_family(hopper, gemm, NULL), *steady = make_family(hopper, gemm, NULL);
    for (int64_t size = 3001; size < 3005; size++)
        explain(changing, (weft_argument[]){matrix(WEFT_F16, size, size), matrix(WEFT_F16, size, size)}, size == 3004);
    const weft_argument aligned[] = {matrix(WEFT_F16, 3072, 3072), matrix(WEFT_F16, 3072, 3072)};
    assert_contains(explain(changing, aligned, true), "unit=wgmma");
    assert_string_equal(explain(changing, aligned, true), explain(steady, aligned, false));
    weft_family_destroy(steady);
    weft_family_destroy(changing);
    weft_context_destroy(hopper);
}

static void ragged_rows_keep_their_schedule(void **state)
{
    (void)state;
    weft_context *hopper;
    assert_int_equal(weft_context_open_arch("sm_90a", &hopper, NULL), WEFT_OK);
    weft_family *changing = make_family(hopper, rows, NULL), *steady = make_family(hopper, rows, NULL);
    for (int64_t width = 3002; width < 3005; width++)
        rows_kernel(changing, 2048, width, 0);
    const weft_argument ragged = matrix(WEFT_F32, 2048, 3001);
    assert_string_equal(explain(changing, &ragged, true), explain(steady, &ragged, false));
    weft_family_destroy(steady);
    weft_family_destroy(changing);
    weft_context_destroy(hopper);
}

static void a_size_that_the_schedule_needs_stays_fixed(void **state)
{
    (void)state;
    weft_context *gpu;
    weft_options *options = make_options("");
    assert_int_equal(weft_options_schedule(options, "weft-schedule 2\nstage window=4 tile=1,32 threads=1,32", NULL), 0);
    assert_int_equal(weft_context_open_arch("sm_80", &gpu, NULL), WEFT_OK);
    weft_family *family = make_family(gpu, window, options);
    weft_argument inputs[2];
    for (int64_t size = 40; size < 44; size++) {
        inputs[0] = matrix(WEFT_F32, 10 * size, 64);
        inputs[1] = weft_argument_array(NULL, WEFT_F32, 1, &size, NULL);
        assert_contains(explain(family, inputs, size == 43), "window=4");
    }
    assert_int_equal(weft_kernel_param(kernel_for(family, inputs, 0), 1)->dims[0], 43);
    weft_family_destroy(family);
    weft_options_destroy(options);
    weft_context_destroy(gpu);
}

static void the_least_recently_used_kernels_are_dropped(void **state)
{
    weft_family *family = make_family(((fixture *)*state)->context, gemm, NULL);
    const weft_argument one[] = {matrix(WEFT_F64, 1, 1), matrix(WEFT_F64, 1, 1)},
                        two[] = {matrix(WEFT_F64, 2, 2), matrix(WEFT_F64, 2, 2)};
    weft_kernel *kept = kernel_for(family, one, WEFT_FIXED_SIZES), *used = kernel_for(family, two, 0);
    for (int k = 0; k < WEFT_MAX_MEMBERS + 100; k++) {
        kernel_for(family,
                   (weft_argument[]){matrix(WEFT_F32, k % 32, k / 32 % 32), matrix(WEFT_F32, k / 32 % 32, k / 1024)},
                   0);
        assert_ptr_equal(kernel_for(family, two, 0), used);
    }
    assert_int_equal(family->member_count, WEFT_MAX_MEMBERS);
    assert_ptr_equal(kernel_for(family, one, 0), kept);
    weft_family_destroy(family);
}

static void wrong_calls_are_refused(void **state)
{
    weft_diag diag;
    weft_kernel *kernel;
    weft_family *family = make_family(((fixture *)*state)->context, gemm, NULL);
    const struct {
        weft_argument inputs[2];
        int count;
        unsigned flags;
        const char *message;
    } cases[] = {
        {{matrix(WEFT_F32, 2, 3), matrix(WEFT_F32, 4, 2)}, 2, 0, "sizes disagree"},
        {{matrix(WEFT_F32, 2, 3), matrix(WEFT_F64, 3, 2)}, 2, 0, "'B' must be f32"},
        {{matrix(WEFT_F32, -1, 3), matrix(WEFT_F32, 3, 2)}, 2, 0, "negative"},
        {{matrix(WEFT_F32, 2, 3), weft_argument_real(1)}, 2, 0, "by value"},
        {{matrix(WEFT_F32, 2, 3), weft_argument_array(NULL, WEFT_F32, 1, LIST(3), NULL)}, 2, 0, "rank 2"},
        {{matrix(WEFT_F32, 2, 3)}, 1, 0, "2 inputs"},
        {{matrix(WEFT_F32, 2, 3), matrix(WEFT_F32, 3, 2)}, 2, 2, "flags"},
    };
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        assert_int_equal(weft_family_kernel(family, cases[k].inputs, cases[k].count, cases[k].flags, &kernel, &diag),
                         WEFT_ERR_ARGUMENT);
        assert_contains(diag.message, cases[k].message);
        assert_null(kernel);
    }
    weft_family_destroy(family);
}

static void a_bad_subscript_is_reported_once(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_family *family = make_family(on->context, "kernel k(X: T[N+2], at: i64) -> (y: T) { y = X[at] }", NULL);
    void *x = on_device(on, NULL, 400), *y = on_device(on, NULL, 4);
    weft_argument arguments[] = {{0}, weft_argument_integer(99), weft_argument_array(y, WEFT_F32, 0, NULL, NULL)};
    for (int64_t size = 96; size < 100; size++) {
        arguments[0] = weft_argument_array(x, WEFT_F32, 1, &size, NULL);
        assert_int_equal(kernel_for(family, arguments, 0)->is_adapted, size == 99);
    }
    assert_ok(weft_family_run(family, arguments, 3, NULL, &diag));
    assert_int_equal(weft_family_synchronize(family, NULL, &diag), WEFT_ERR_BOUNDS);
    assert_ok(weft_family_synchronize(family, NULL, &diag));
    weft_family_destroy(family);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_large_size_that_keeps_changing_becomes_dynamic),
        cmocka_unit_test(many_sizes_take_few_compilations),
        cmocka_unit_test(a_product_with_aligned_rows_keeps_its_schedule),
        cmocka_unit_test(ragged_rows_keep_their_schedule),
        cmocka_unit_test(a_size_that_the_schedule_needs_stays_fixed),
        cmocka_unit_test(the_least_recently_used_kernels_are_dropped),
        cmocka_unit_test(wrong_calls_are_refused),
        cmocka_unit_test(a_bad_subscript_is_reported_once),
    };
    return run_on_target(argc > 1 ? argv[1] : "cpu", tests, WEFT_COUNT(tests));
}
