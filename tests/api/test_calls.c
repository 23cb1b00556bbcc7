/* What a program may pass to a kernel: views, scalars, sizes and workspaces; and what it may not. */
#include "api/fixture.h"

#include <pthread.h>
#include <sys/mman.h>

static const char scale_rows[] = "kernel scale(A: f32[M,N], by: f32) -> (B: f32[M,N]) { B[i,j] = by * A[i,j] }";
static const char rotate[] = "kernel rotate(X: i32[N] wrap) -> (X) { X[i] = X[i+1] }";
static const float counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

static weft_argument matrix(const float *data, int64_t rows, int64_t columns, const int64_t *strides)
{
    return weft_argument_array(data, WEFT_F32, 2, LIST(rows, columns), strides);
}

static weft_argument vector(const void *data, weft_type type, int64_t length, const int64_t *stride)
{
    return weft_argument_array(data, type, 1, &length, stride);
}

static void reads_views(void **state)
{
    static const struct {
        int offset;
        int64_t strides[2];
        float expected[6];
    } views[] = {
        {0, {3, 1}, {0, 2, 4, 6, 8, 10}},         /* Dense. */
        {0, {1, 2}, {0, 4, 8, 2, 6, 10}},         /* Transposed. */
        {0, {0, 4}, {0, 8, 16, 0, 8, 16}},        /* Broadcast. */
        {1, {3, 1}, {2, 4, 6, 8, 10, 12}},        /* Misaligned. */
        {15, {-8, -1}, {30, 28, 26, 14, 12, 10}}, /* Sliced and reversed. */
        {0, {3, 1}, {0, 2, 4, 6, 8, 10}},         /* Dense again. */
    };
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, scale_rows, "M=2 N=3");
    float *a = on_device(on, counting, sizeof counting), *b = on_device(on, counting, sizeof counting);
    for (int k = 0; k < WEFT_COUNT(views); k++) {
        weft_argument arguments[] = {matrix(a + views[k].offset, 2, 3, views[k].strides), weft_argument_real(2),
                                     matrix(b, 2, 3, NULL)};
        if (views[k].offset && is_target(on, "opencl")) {
            assert_int_not_equal(complete(kernel, arguments, &diag), WEFT_OK);
            assert_contains(diag.message, "OpenCL");
            continue;
        }
        weft_call call = call_of(kernel, arguments);
        assert_ok(weft_kernel_verify(kernel, &call, NULL, &diag));
        assert_on_device(on, b, views[k].expected, sizeof views[k].expected);
    }
}

static void writes_between_the_elements_of_its_input(void **state)
{
    fixture *on = *state;
    if (is_target(on, "opencl"))
        skip();
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, scale_rows, "M=2 N=3");
    float *grid = on_device(on, counting, sizeof counting);
    weft_argument arguments[] = {matrix(grid, 2, 3, LIST(8, 1)), weft_argument_integer(-2),
                                 matrix(grid + 3, 2, 3, LIST(8, 1))};
    assert_ok(complete(kernel, arguments, &diag));
    const float expected[] = {0, 1, 2, -0.0F, -2, -4, 6, 7, 8, 9, 10, -16, -18, -20, 14, 15};
    assert_on_device(on, grid, expected, sizeof expected);
}

static void refuses_what_it_would_misread(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, scale_rows, "M=2 N=3");
    float *a = on_device(on, counting, sizeof counting), *b = on_device(on, counting, sizeof counting);
    const struct {
        int param;
        weft_argument argument;
        const char *cause;
    } cases[] = {
        {0, matrix(a, 2, 4, NULL), "axis 1 of A has 4 elements, but N is 3"},
        {0, vector(a, WEFT_F32, 6, NULL), "A must have rank 2"},
        {0, weft_argument_array(a, WEFT_F64, 2, LIST(2, 3), NULL), "A must be f32, not f64"},
        {0, matrix(NULL, 2, 3, NULL), "A is NULL"},
        {0, weft_argument_array((char *)a + 2, WEFT_F32, 2, LIST(2, 3), NULL), "not a multiple"},
        {0, weft_argument_real(1), "by value"},
        {0, matrix(a, 2, 3, LIST(INT64_MAX, 1)), "overflow"},
        {1, weft_argument_array(b + 5, WEFT_F32, 0, NULL, NULL), "B is written, so it may not overlap by"},
        {1, {.kind = (weft_argument_kind)9}, "no kind"},
        {2, matrix(a, 2, 3, NULL), "B is written, so it may not overlap A"},
        {2, matrix(a + 5, 2, 3, NULL), "may not overlap A"},
        {2, matrix(b, 2, 3, LIST(0, 1)), "its elements overlap"},
        {2, matrix(b, 2, 3, LIST(2, 1)), "its elements overlap"},
    };
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_argument arguments[] = {matrix(a, 2, 3, NULL), weft_argument_real(2), matrix(b, 2, 3, NULL)};
        assert_int_equal(weft_kernel_run(kernel, arguments, 2, NULL, &diag), WEFT_ERR_ARGUMENT);
        arguments[cases[k].param] = cases[k].argument;
        assert_int_not_equal(complete(kernel, arguments, &diag), WEFT_OK);
        assert_contains(diag.message, cases[k].cause);
    }
    if (strcmp(weft_context_describe(on->context)->target, "opencl") == 0) {
        weft_argument arguments[] = {matrix(a, 2, 3, NULL), weft_argument_array(a + 1, WEFT_F32, 0, NULL, NULL),
                                     matrix(b, 2, 3, NULL)};
        assert_int_equal(complete(kernel, arguments, &diag), WEFT_ERR_ARGUMENT);
        assert_contains(diag.message, "by starts within A");
    }
    assert_on_device(on, a, counting, sizeof counting);
    assert_on_device(on, b, counting, sizeof counting);
}

static void chains_scalars_through_device_memory(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel =
        make_kernel(on, "kernel k(X: f32[N], by: f32, plus: i8) -> (s: f32) { s = by * sum[i](X[i]) + plus }", "N=4");
    float *x = on_device(on, counting, sizeof counting), *first = on_device(on, NULL, 4),
          *second = on_device(on, NULL, 4);
    weft_argument arguments[] = {vector(x, WEFT_F32, 4, NULL), weft_argument_real(0.5), weft_argument_integer(-1),
                                 weft_argument_array(first, WEFT_F32, 0, NULL, NULL)};
    assert_ok(weft_kernel_run(kernel, arguments, 4, NULL, &diag));
    arguments[1] = arguments[3];
    arguments[3].data = second;
    assert_ok(complete(kernel, arguments, &diag));
    assert_on_device(on, second, &(float){11}, sizeof(float));

    arguments[2] = weft_argument_integer(128);
    assert_int_equal(complete(kernel, arguments, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "plus is i8, which cannot hold 128");
    arguments[2] = weft_argument_real(1);
    assert_int_equal(complete(kernel, arguments, &diag), WEFT_ERR_ARGUMENT);
}

static void serves_every_value_of_a_dynamic_size(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, "kernel k(X: f32[N]) -> (Y: f32[N-1]) { Y[i] = X[i+1] * X[i] }", "N");
    assert_int_equal(weft_kernel_param(kernel, 1)->dims[0], -1);
    float *x = on_device(on, counting, sizeof counting), *y = on_device(on, counting, sizeof counting);
    const char *source = NULL;
    for (int64_t n = 1; n <= 16; n += 5) {
        int64_t length = -1;
        weft_argument arguments[2] = {vector(x, WEFT_F32, n, NULL)};
        weft_call call = {.struct_bytes = sizeof call, .arguments = arguments, .argument_count = 1};
        assert_ok(weft_kernel_shape(kernel, &call, 1, &length, &diag));
        arguments[1] = vector(y, WEFT_F32, length, NULL);
        assert_ok(complete(kernel, arguments, &diag));
        float found[16];
        fetch(on, found, y, sizeof found);
        for (int i = 0; i < 16; i++)
            assert_int_equal(found[i], i < n - 1 ? i * (i + 1) : i);

        weft_description plan = {.struct_bytes = sizeof plan};
        assert_ok(weft_kernel_describe(kernel, &call, &plan, &diag));
        assert_ptr_equal(plan.source, source ? source : plan.source);
        source = plan.source;
    }
    assert_int_not_equal(
        complete(kernel, (weft_argument[]){vector(x, WEFT_F32, 0, NULL), vector(y, WEFT_F32, 0, NULL)}, &diag),
        WEFT_OK);
    assert_int_equal(
        complete(kernel, (weft_argument[]){vector(x, WEFT_F32, 4, NULL), vector(y, WEFT_F32, 4, NULL)}, &diag),
        WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "is 3");
    weft_call huge = {.struct_bytes = sizeof huge, .sizes = LIST(INT64_MAX)};
    assert_int_equal(weft_kernel_shape(kernel, &huge, 1, (int64_t[1]){0}, &diag), WEFT_ERR_MEMORY);
}

static void takes_a_size_that_no_input_shows(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel =
        make_kernel(on, "kernel k(X: f32[N]) -> (s: f32) { s = sum[i in 0..FIRST](X[i]) }", "N=16 FIRST");
    float *x = on_device(on, counting, sizeof counting), *s = on_device(on, NULL, 4);
    weft_argument arguments[] = {vector(x, WEFT_F32, 16, NULL), weft_argument_array(s, WEFT_F32, 0, NULL, NULL)};
    weft_call call = call_of(kernel, arguments);
    assert_int_equal(weft_kernel_launch(kernel, &call, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "FIRST needs a value");
    call.sizes = LIST(5);
    assert_ok(weft_kernel_launch(kernel, &call, &diag));
    assert_on_device(on, s, &(float){10}, sizeof(float));
}

static void reports_a_bad_subscript_once(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel =
        make_kernel(on, "kernel k(levels: f32[16], at: i64[2]) -> (y: f32[2]) { y[i] = levels[at[i]] }", "");
    float *y = on_device(on, NULL, 8);
    weft_argument arguments[] = {
        vector(on_device(on, counting, sizeof counting), WEFT_F32, 16, NULL), {0}, vector(y, WEFT_F32, 2, NULL)};
    const int64_t outside[] = {16, -1, INT64_C(1) << 32};
    for (int k = 0; k < WEFT_COUNT(outside); k++) {
        arguments[1] = vector(on_device(on, LIST(3, outside[k]), 16), WEFT_I64, 2, NULL);
        assert_int_equal(complete(kernel, arguments, &diag), WEFT_ERR_BOUNDS);
        assert_contains(diag.message, "levels");
        assert_ok(weft_kernel_synchronize(kernel, NULL, &diag));
    }
    arguments[1] = vector(on_device(on, LIST(15, 0), 16), WEFT_I64, 2, NULL);
    assert_ok(complete(kernel, arguments, &diag));
    assert_on_device(on, y, (float[]){15, 0}, 8);
}

static void uses_the_callers_workspace(void **state)
{
    fixture *on = *state;
    if (is_target(on, "ref"))
        skip();
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, rotate, "N=5");
    weft_description plan = {.struct_bytes = sizeof plan};
    assert_ok(weft_kernel_describe(kernel, NULL, &plan, &diag));
    assert_true(plan.workspace_bytes >= 20);

    weft_argument x = vector(on_device(on, (int32_t[]){1, 2, 3, 4, 5}, 20), WEFT_I32, 5, NULL);
    weft_call call = call_of(kernel, &x);
    call.workspace = on_device(on, NULL, (size_t)plan.workspace_bytes);
    call.workspace_bytes = (size_t)plan.workspace_bytes - 1;
    assert_int_equal(weft_kernel_launch(kernel, &call, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "this call needs");
    call.workspace_bytes++;
    assert_ok(weft_kernel_launch(kernel, &call, &diag));
    assert_on_device(on, x.data, (int32_t[]){2, 3, 4, 5, 1}, 20);
    call.workspace = x.data;
    assert_int_equal(weft_kernel_launch(kernel, &call, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "workspace overlaps X");
}

enum { THREADS = 4, TURNS = 52 };

typedef struct worker {
    pthread_t thread;
    weft_kernel *kernel;
    weft_argument x;
    weft_status status;
} worker;

static void *rotate_often(void *data)
{
    worker *self = data;
    for (int turn = 0; turn < TURNS && !self->status; turn++)
        self->status = weft_kernel_run(self->kernel, &self->x, 1, NULL, NULL);
    return NULL;
}

static void threads_share_a_kernel_from_its_first_launch(void **state)
{
    fixture *on = *state;
    weft_kernel *kernel = make_kernel(on, rotate, "N=5");
    worker workers[THREADS];
    for (int k = 0; k < THREADS; k++)
        workers[k] =
            (worker){.kernel = kernel,
                     .x = vector(on_device(on, (int32_t[]){k, 10 + k, 20 + k, 30 + k, 40 + k}, 20), WEFT_I32, 5, NULL)};
    for (int k = 0; k < THREADS; k++)
        assert_int_equal(pthread_create(&workers[k].thread, NULL, rotate_often, &workers[k]), 0);
    for (int k = 0; k < THREADS; k++)
        assert_int_equal(pthread_join(workers[k].thread, NULL), 0);
    for (int k = 0; k < THREADS; k++) {
        assert_int_equal(workers[k].status, WEFT_OK);
        assert_on_device(on, workers[k].x.data, (int32_t[]){20 + k, 30 + k, 40 + k, k, 10 + k}, 20);
    }
}

/* On the host, only the pages that are touched take memory. */
static void reaches_past_32_bits(void **state)
{
    fixture *on = *state;
    if (is_target(on, "opencl"))
        skip();
    const int64_t half = (INT64_C(1) << 31) + 1, bytes = 2 * half + 1;
    bool on_gpu = is_target(on, "cuda");
    uint8_t *big =
        on_gpu ? on_device(on, NULL, (size_t)bytes)
               : mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(big, MAP_FAILED);
    weft_diag diag;
    uint8_t *small = on_device(on, (uint8_t[]){7, 8, 9}, 3);

    weft_kernel *spread =
        make_kernel(on, "kernel k(big: u8[N], v: u8[3]) -> (big) { big[i * (N / 2)] = v[i] }", "N=4294967299");
    assert_ok(
        complete(spread, (weft_argument[]){vector(big, WEFT_U8, bytes, NULL), vector(small, WEFT_U8, 3, NULL)}, &diag));
    assert_on_device(on, big + half, &(uint8_t){8}, 1);
    assert_on_device(on, big + 2 * half, &(uint8_t){9}, 1);

    weft_kernel *collect = make_kernel(on, "kernel k(view: u8[3]) -> (v: u8[3]) { v[i] = 2 * view[i] }", "");
    assert_ok(complete(
        collect, (weft_argument[]){vector(big + 2 * half, WEFT_U8, 3, LIST(-half)), vector(small, WEFT_U8, 3, NULL)},
        &diag));
    assert_on_device(on, small, (uint8_t[]){18, 16, 14}, 3);
    if (!on_gpu)
        munmap(big, (size_t)bytes);
}

static void names_memory_that_does_not_fit(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    void *address;
    assert_int_equal(weft_memory_allocate(on->context, (size_t)1 << 60, &address, &diag), WEFT_ERR_MEMORY);
    assert_null(address);
    weft_kernel *kernel;
    weft_options *options = make_options("M=4294967296 N=4294967296");
    assert_int_equal(try_kernel(on, scale_rows, options, &kernel, &diag), WEFT_ERR_MEMORY);
    assert_contains(diag.message, "overflow");
    weft_options_destroy(options);
}

static void verifies_and_times(void **state)
{
    fixture *on = *state;
    weft_diag diag;
    weft_kernel *kernel = make_kernel(on, scale_rows, "M=2 N=3");
    float values[6] = {0};
    assert_ok(weft_kernel_random_input(kernel, NULL, 0, 1, values, &diag));
    assert_memory_not_equal(values, values + 3, 3 * sizeof(float));
    weft_argument arguments[] = {matrix(on_device(on, values, 24), 2, 3, NULL), weft_argument_real(0.1),
                                 matrix(on_device(on, NULL, 24), 2, 3, NULL)};
    weft_call call = call_of(kernel, arguments);
    weft_verdict verdict = {.struct_bytes = sizeof verdict};
    assert_ok(weft_kernel_verify(kernel, &call, &verdict, &diag));
    assert_true(verdict.elements == 6 && verdict.compared == 6 && verdict.wrong == 0 && verdict.worst <= 1);
    weft_measurement time = {.struct_bytes = sizeof time};
    assert_ok(weft_kernel_time(kernel, &call, 0.01, 0, &time, &diag));
    assert_true(time.samples > 0 && time.min_us <= time.median_us && time.median_us <= time.max_us);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_views),
        cmocka_unit_test(writes_between_the_elements_of_its_input),
        cmocka_unit_test(refuses_what_it_would_misread),
        cmocka_unit_test(chains_scalars_through_device_memory),
        cmocka_unit_test(serves_every_value_of_a_dynamic_size),
        cmocka_unit_test(takes_a_size_that_no_input_shows),
        cmocka_unit_test(reports_a_bad_subscript_once),
        cmocka_unit_test(uses_the_callers_workspace),
        cmocka_unit_test(threads_share_a_kernel_from_its_first_launch),
        cmocka_unit_test(reaches_past_32_bits),
        cmocka_unit_test(names_memory_that_does_not_fit),
        cmocka_unit_test(verifies_and_times),
    };
    return run_on_target(argc > 1 ? argv[1] : "ref", tests, WEFT_COUNT(tests));
}
