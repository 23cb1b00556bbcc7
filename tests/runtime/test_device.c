/* The device interface, on every target that this machine has. */
#include "base/arena.h"
#include "support/devices.h"

#include <pthread.h>

enum { COUNT = 1000, THREADS = 64 };

static const char gpu_source[] = "extern \"C\" __global__ void axpy(float *y, const float *x, float a, long long n) {\n"
                                 "  long long i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                                 "  if (i < n) y[i] = a * x[i] + y[i];\n"
                                 "}\n";

static const char *const sources[] = {
    [WEFT_DIALECT_C] = "void axpy(void *const *args, int threads) {\n"
                       "  float *y = *(float **)args[0], *x = *(float **)args[1], a = *(float *)args[2];\n"
                       "  long n = *(long *)args[3];\n"
                       "#pragma omp parallel for num_threads(threads)\n"
                       "  for (long i = 0; i < n; i++) y[i] = a * x[i] + y[i];\n"
                       "}\n",
    [WEFT_DIALECT_OPENCL] = "#pragma OPENCL FP_CONTRACT OFF\n"
                            "kernel void axpy(global float *y, global const float *x, float a, long n) {\n"
                            "  long i = get_global_id(0);\n"
                            "  if (i < n) y[i] = a * x[i] + y[i];\n"
                            "}\n",
    [WEFT_DIALECT_CUDA] = gpu_source,
    [WEFT_DIALECT_HIP] = gpu_source};

typedef struct axpy {
    weft_device *device;
    weft_module *module;
    weft_entry *entry;
    char *y, *x;
    float a;
    int64_t count;
    int launches;
} axpy;

static axpy load_axpy(void **state)
{
    weft_diag diag;
    axpy kernel = {.device = open_or_skip(dialect_of(state)), .a = 1, .count = COUNT};
    assert_ok(weft_module_build(kernel.device, sources[dialect_of(state)], &kernel.module, &diag));
    assert_ok(weft_module_entry(kernel.module, "axpy", 0, &kernel.entry, &diag));
    return kernel;
}

static void unload_axpy(axpy *kernel)
{
    weft_module_unload(kernel->module);
    weft_device_close(kernel->device);
}

static weft_status launch_axpy(void *data, void *stream, weft_diag *diag)
{
    axpy *kernel = data;
    void *const args[] = {&kernel->y, &kernel->x, &kernel->a, &kernel->count};
    const int bytes[] = {WEFT_ADDRESS_ARG, WEFT_ADDRESS_ARG, sizeof(float), sizeof(int64_t)};
    const weft_launch launch = {
        (kernel->count + THREADS - 1) / THREADS, THREADS, 0, WEFT_COUNT(args), args, bytes, false};
    kernel->launches++;
    return weft_entry_launch(kernel->entry, &launch, stream, diag);
}

static void copies_and_fills_at_any_offset(void **state)
{
    weft_diag diag;
    weft_device *device = open_or_skip(dialect_of(state));
    char *first = device_array(device, "0123456789", 11), *second = device_array(device, NULL, 11), text[11];
    assert_int_equal((uintptr_t)first % 64, 0);
    assert_ok(weft_device_fill(device, first + 1, '-', 2, NULL, &diag));
    assert_ok(weft_device_upload(device, first + 7, "ab", 2, NULL, &diag));
    assert_ok(weft_device_copy(device, second + 1, first + 2, 8, NULL, &diag));
    assert_ok(weft_device_download(device, text, second + 1, 10, NULL, &diag));
    assert_string_equal(text, "-3456ab9");
    weft_device_free(device, first);
    weft_device_free(device, second);
    weft_device_close(device);
}

static void allocates_nothing_and_refuses_too_much(void **state)
{
    weft_diag diag;
    weft_device *device = open_or_skip(dialect_of(state));
    void *address = device_array(device, NULL, 0);
    assert_non_null(address);
    weft_device_free(device, address);
    const size_t sizes[] = {SIZE_MAX, (size_t)weft_device_describe(device)->memory_bytes + 1};
    for (int k = 0; k < WEFT_COUNT(sizes); k++) {
        assert_int_equal(weft_device_allocate(device, sizes[k], &address, &diag), WEFT_ERR_MEMORY);
        assert_contains(diag.message, "do not fit");
        assert_null(address);
    }
    weft_device_close(device);
}

/* (1 + 2^-12)^2 - (1 + 2^-11) is 0 if the product is rounded, and 2^-24 if it is fused. */
static void runs_on_part_of_a_buffer_without_fusing(void **state)
{
    enum { ROW = 2 * WEFT_OFFSET_ALIGN_BYTES };
    weft_diag diag;
    axpy kernel = load_axpy(state);
    float rows[2][ROW] = {{0}};
    for (int i = 0; i < ROW; i++) {
        rows[0][i] = 1 + 0x1p-12F;
        rows[1][i] = -(1 + 0x1p-11F);
    }
    kernel.a = rows[0][0];
    kernel.x = device_array(kernel.device, rows, sizeof rows);
    kernel.y = kernel.x + sizeof rows[0];
    assert_ok(launch_axpy(&kernel, NULL, &diag));
    kernel.count = 0;
    assert_ok(launch_axpy(&kernel, NULL, &diag));
    assert_ok(weft_device_download(kernel.device, rows, kernel.x, sizeof rows, NULL, &diag));
    for (int i = 0; i < ROW; i++)
        assert_true(rows[1][i] == (i < COUNT ? 0 : -(1 + 0x1p-11F)));
    weft_device_free(kernel.device, kernel.x);
    unload_axpy(&kernel);
}

static void *launch_often(void *data)
{
    for (int k = 0; k < 50; k++)
        if (launch_axpy(data, NULL, NULL) != WEFT_OK)
            return data;
    return NULL;
}

static void threads_share_an_entry(void **state)
{
    enum { WORKERS = 3 };
    weft_diag diag;
    axpy kernel = load_axpy(state), own[WORKERS];
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    kernel.x = device_array(kernel.device, values, sizeof values);
    pthread_t threads[WORKERS];
    for (int k = 0; k < WORKERS; k++) {
        own[k] = kernel;
        own[k].a = (float)k;
        own[k].y = device_array(kernel.device, NULL, sizeof values);
        assert_int_equal(pthread_create(&threads[k], NULL, launch_often, &own[k]), 0);
    }
    for (int k = 0; k < WORKERS; k++) {
        void *failure;
        assert_int_equal(pthread_join(threads[k], &failure), 0);
        assert_null(failure);
        assert_ok(weft_device_download(kernel.device, values, own[k].y, sizeof values, NULL, &diag));
        for (int i = 0; i < COUNT; i++)
            assert_true(values[i] == (float)(50 * k * i));
        weft_device_free(kernel.device, own[k].y);
    }
    weft_device_free(kernel.device, kernel.x);
    unload_axpy(&kernel);
}

static void timing_keeps_to_its_counts(void **state)
{
    weft_diag diag;
    weft_timing timing;
    axpy kernel = load_axpy(state);
    kernel.x = kernel.y = device_array(kernel.device, NULL, COUNT * sizeof(float));
    weft_timing_options options = {.seconds = 1e-9, .min_samples = 7, .max_samples = 7, .flush_cache = true};
    assert_ok(weft_device_time(kernel.device, launch_axpy, &kernel, &options, &timing, &diag));
    assert_int_equal(timing.samples, 7);
    assert_true(kernel.launches > 7);
    assert_true(0 < timing.min_us && timing.min_us <= timing.median_us && timing.median_us <= timing.max_us);
    options.give_up_us = 1e-9;
    assert_ok(weft_device_time(kernel.device, launch_axpy, &kernel, &options, &timing, &diag));
    assert_int_equal(timing.samples, 1);
    weft_device_free(kernel.device, kernel.x);
    unload_axpy(&kernel);
}

static void faults_name_their_cause(void **state)
{
    weft_diag diag;
    weft_module *module;
    weft_entry *entry;
    weft_device *other;
    axpy kernel = load_axpy(state);
    assert_int_equal(weft_module_build(kernel.device, "int f(void) { return nonsense; }", &module, &diag),
                     WEFT_ERR_DEVICE);
    assert_contains(diag.message, "nonsense");
    assert_int_equal(weft_module_entry(kernel.module, "absent", 0, &entry, &diag), WEFT_ERR_DEVICE);
    assert_contains(diag.message, "absent");
    assert_int_equal(weft_module_entry(kernel.module, "axpy", INT32_MAX, &entry, &diag), WEFT_ERR_DEVICE);
    assert_contains(diag.message, "shared memory");
    assert_int_equal(weft_device_open(dialect_of(state), 99, 0, &other, &diag), WEFT_ERR_DEVICE);
    assert_contains(diag.message, "device 99");
    unload_axpy(&kernel);
}

static void the_cpu_counts_what_it_has_promised(void **state)
{
    (void)state;
    weft_diag diag;
    weft_device *device = open_or_skip(WEFT_DIALECT_C);
    void *small = device_array(device, NULL, 5 << 20), *rest;
    assert_int_equal((uintptr_t)small % 64, 0);
    size_t all_bytes = (size_t)weft_device_describe(device)->memory_bytes;
    assert_int_equal(weft_device_allocate(device, all_bytes - (1 << 20), &rest, &diag), WEFT_ERR_MEMORY);
    weft_device_free(device, small);
    weft_device_close(device);
}

static void every_named_machine_is_known(void **state)
{
    (void)state;
    weft_diag diag;
    weft_machine machine;
    for (int k = 0; weft_machine_name(k); k++) {
        assert_ok(weft_machine_named(weft_machine_name(k), &machine, &diag));
        assert_true(machine.units > 0 && machine.warp > 0 && machine.l2_bytes > 0);
        assert_int_equal(machine.dialect == WEFT_DIALECT_C, machine.simd_bytes > 0);
    }
    assert_ok(weft_machine_named("sm_90", &machine, &diag));
    assert_int_equal(machine.shared_bytes, 232448);
    assert_int_equal(weft_machine_named("sm_9000", &machine, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "sm_90a");
}

static void a_missing_driver_is_a_status(void **state)
{
    (void)state;
    weft_diag diag;
    weft_device *device;
    for (weft_dialect_id dialect = WEFT_DIALECT_CUDA; dialect <= WEFT_DIALECT_HIP; dialect++) {
        if (weft_device_open(dialect, 0, 0, &device, &diag) != WEFT_OK) {
            assert_null(device);
            assert_int_equal(diag.status, WEFT_ERR_DEVICE);
            assert_contains(diag.message, "driver");
        }
        weft_device_close(device);
    }
    assert_ok(weft_device_open_best(3, &device, &(weft_diag){0}, &diag));
    const weft_device_info *info = weft_device_describe(device);
    assert_true(info->is_gpu || (info->machine.dialect == WEFT_DIALECT_C && info->machine.units == 3));
    weft_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_every_dialect(copies_and_fills_at_any_offset),
        on_every_dialect(allocates_nothing_and_refuses_too_much),
        on_every_dialect(runs_on_part_of_a_buffer_without_fusing),
        on_every_dialect(threads_share_an_entry),
        on_every_dialect(timing_keeps_to_its_counts),
        on_every_dialect(faults_name_their_cause),
        cmocka_unit_test(the_cpu_counts_what_it_has_promised),
        cmocka_unit_test(every_named_machine_is_known),
        cmocka_unit_test(a_missing_driver_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
