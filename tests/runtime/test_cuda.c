/* What only CUDA has. The cases that only compile need NVRTC, but no GPU. */
#include "base/arena.h"
#include "support/devices.h"

#include <dlfcn.h>

static const char reverse_source[] = "extern \"C\" __global__ void reverse(int *values, int count) {\n"
                                     "  extern __shared__ int staged[];\n"
                                     "  for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];\n"
                                     "  __syncthreads();\n"
                                     "  for (int i = threadIdx.x; i < count; i += blockDim.x)\n"
                                     "    values[i] = staged[count - 1 - i];\n"
                                     "}\n";

/* Holds 96 values at once, with 32 registers to a thread. */
static const char spilling_source[] =
    "extern \"C\" __global__ void __launch_bounds__(1024, 2) spill(volatile float *x) {\n"
    "  __shared__ float staged[300];\n"
    "  float held[96];\n"
    "#pragma unroll\n"
    "  for (int i = 0; i < 96; i++) held[i] = x[i];\n"
    "  staged[threadIdx.x] = held[0];\n"
    "  __syncthreads();\n"
    "#pragma unroll\n"
    "  for (int i = 0; i < 96; i++) x[i] = held[95 - i] + staged[i];\n"
    "}\n";

static weft_device *open_arch_or_skip(const char *arch)
{
    weft_device *device;
    if (weft_device_open_arch(arch, &device, NULL) != WEFT_OK)
        skip();
    return device;
}

static void ptxas_is_reported_and_cached(void **state)
{
    (void)state;
    weft_diag diag;
    weft_binary binary;
    weft_device *device = open_arch_or_skip("sm_80");
    for (int round = 0; round < 2; round++) {
        assert_ok(weft_device_compile(device, spilling_source, WEFT_BINARY_NATIVE, &binary, &diag));
        assert_memory_equal(binary.bytes, "\177ELF", 4);
        assert_int_equal(binary.registers, 32);
        assert_int_equal(binary.static_shared_bytes, 1200);
        assert_true(binary.spill_bytes > 0 && binary.stack_bytes > 0);
        weft_binary_free(&binary);
    }
    assert_true(binary.was_cached);
    weft_device_close(device);
}

static void hopper_compiles_to_ptx_with_its_own_instructions(void **state)
{
    (void)state;
    weft_diag diag;
    weft_binary binary;
    void *address;
    weft_device *device = open_arch_or_skip("sm_90");
    assert_ok(weft_device_compile(device, reverse_source, WEFT_BINARY_PTX, &binary, &diag));
    assert_contains(binary.bytes, ".target sm_90a");
    assert_int_equal(strlen(binary.bytes) + 1, binary.size_bytes);
    weft_binary_free(&binary);
    assert_int_equal(weft_device_allocate(device, 1, &address, &diag), WEFT_ERR_DEVICE);
    assert_contains(diag.message, "only be compiled for");
    weft_device_close(device);
}

static void the_timing_kernel_compiles(void **state)
{
    (void)state;
    extern const char weft_settle_source[];
    weft_diag diag;
    weft_binary binary;
    weft_device *device = open_arch_or_skip("sm_75");
    assert_ok(weft_device_compile(device, weft_settle_source, WEFT_BINARY_NATIVE, &binary, &diag));
    assert_true(binary.registers > 0 && binary.spill_bytes == 0);
    weft_binary_free(&binary);
    weft_device_close(device);
}

static void a_missing_nvrtc_is_named(void **state)
{
    (void)state;
    weft_diag diag;
    weft_device *device;
    setenv("WEFT_NVRTC", "/nowhere/libnvrtc.so", 1);
    assert_int_equal(weft_device_open_arch("sm_80", &device, &diag), WEFT_ERR_DEVICE);
    unsetenv("WEFT_NVRTC");
    assert_contains(diag.message, "NVRTC");
    assert_contains(diag.message, "/nowhere/libnvrtc.so");
}

/* Calls a function of the driver, as a host program would. Each takes up to three pointers or integers. */
static void host_calls(const char *name, void *first, void *second, void *third)
{
    int (*function)(void *, void *, void *);
    void *address = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    assert_non_null(address);
    memcpy(&function, &address, sizeof address);
    assert_int_equal(function(first, second, third), 0);
}

typedef struct reversal {
    weft_device *device;
    weft_module *module;
    weft_entry *entry;
    int count, *values;
    void *address;
} reversal;

/* From PTX, with all the shared memory that a block can have. */
static reversal prepare_reversal(void)
{
    weft_diag diag;
    weft_binary binary;
    reversal r = {.device = open_or_skip(WEFT_DIALECT_CUDA)};
    int64_t bytes = weft_device_describe(r.device)->machine.shared_bytes;
    assert_ok(weft_device_compile(r.device, reverse_source, WEFT_BINARY_PTX, &binary, &diag));
    assert_ok(weft_module_load(r.device, &binary, &r.module, &diag));
    weft_binary_free(&binary);
    assert_ok(weft_module_entry(r.module, "reverse", bytes, &r.entry, &diag));
    r.count = (int)(bytes / (int64_t)sizeof(int));
    r.values = test_malloc((size_t)bytes);
    for (int i = 0; i < r.count; i++)
        r.values[i] = i;
    r.address = device_array(r.device, r.values, (size_t)bytes);
    return r;
}

static void launch_reversal(reversal *r, void *stream)
{
    weft_diag diag;
    void *const args[] = {&r->address, &r->count};
    const weft_launch launch = {1, 256, r->count * (int64_t)sizeof(int), WEFT_COUNT(args), args, NULL, false};
    assert_ok(weft_entry_launch(r->entry, &launch, stream, &diag));
}

static void expect_reversed(reversal *r, void *stream)
{
    weft_diag diag;
    assert_ok(weft_device_download(r->device, r->values, r->address, (size_t)r->count * sizeof(int), stream, &diag));
    for (int i = 0; i < r->count; i++)
        assert_int_equal(r->values[i], r->count - 1 - i);
}

static void release_reversal(reversal *r)
{
    test_free(r->values);
    weft_device_free(r->device, r->address);
    weft_module_unload(r->module);
    weft_device_close(r->device);
}

static void ptx_runs_and_leaves_the_thread_as_it_was(void **state)
{
    (void)state;
    reversal r = prepare_reversal();
    launch_reversal(&r, NULL);
    expect_reversed(&r, NULL);
    void *context;
    host_calls("cuCtxGetCurrent", &context, NULL, NULL);
    assert_null(context);
    release_reversal(&r);
}

static void a_graph_captures_a_launch_on_the_hosts_stream(void **state)
{
    (void)state;
    reversal r = prepare_reversal();
    void *context, *stream, *graph, *executable;
    host_calls("cuDevicePrimaryCtxRetain", &context, NULL, NULL);
    host_calls("cuCtxSetCurrent", context, NULL, NULL);
    host_calls("cuStreamCreate", &stream, NULL, NULL);
    host_calls("cuStreamBeginCapture_v2", stream, NULL, NULL);
    launch_reversal(&r, stream);
    host_calls("cuStreamEndCapture", stream, &graph, NULL);
    host_calls("cuGraphInstantiateWithFlags", &executable, graph, NULL);
    host_calls("cuGraphLaunch", executable, stream, NULL);
    expect_reversed(&r, stream); /* Twice would undo it, so the capture itself ran nothing. */
    host_calls("cuGraphExecDestroy", executable, NULL, NULL);
    host_calls("cuGraphDestroy", graph, NULL, NULL);
    host_calls("cuStreamDestroy_v2", stream, NULL, NULL);
    host_calls("cuCtxSetCurrent", NULL, NULL, NULL);
    host_calls("cuDevicePrimaryCtxRelease_v2", NULL, NULL, NULL);
    release_reversal(&r);
}

static void a_cluster_shares_tiles_that_a_tensor_map_fetched(void **state)
{
    (void)state;
    enum { ROWS = 256, COLUMNS = 32, HEIGHT = 200, WIDTH = 45, PITCH = 48, SHARED_BYTES = 222 * 1024 };
    extern const char hopper_source[];
    weft_diag diag;
    weft_binary binary;
    weft_device *device = open_arch_or_skip("sm_90a");
    assert_ok(weft_device_compile(device, hopper_source, WEFT_BINARY_NATIVE, &binary, &diag));
    weft_binary_free(&binary);
    weft_device_close(device);
    device = open_or_skip(WEFT_DIALECT_CUDA);
    if (weft_device_describe(device)->machine.sm != 90) {
        weft_device_close(device);
        skip();
    }
    static int32_t matrix[HEIGHT * PITCH], tiles[2][ROWS][COLUMNS];
    for (int i = 0; i < WEFT_COUNT(matrix); i++)
        matrix[i] = i + 1;
    const weft_tile_view view = {.address = device_array(device, matrix, sizeof matrix),
                                 .type = WEFT_I32,
                                 .rank = 2,
                                 .swizzle_bytes = 128,
                                 .dims = {WIDTH, HEIGHT},
                                 .stride_bytes = {0, sizeof matrix / HEIGHT},
                                 .box = {COLUMNS, ROWS}};
    weft_module *module;
    weft_entry *entry;
    weft_tile_map map;
    void *out = device_array(device, NULL, sizeof tiles), *const args[] = {&map, &out};
    assert_ok(weft_module_build(device, hopper_source, &module, &diag));
    assert_ok(weft_module_entry(module, "swap_tiles", SHARED_BYTES, &entry, &diag));
    assert_ok(weft_device_encode_map(device, &view, &map, &diag));
    assert_ok(weft_entry_launch(entry, &(weft_launch){2, 128, SHARED_BYTES, 2, args, NULL, false}, NULL, &diag));
    assert_ok(weft_device_download(device, tiles, out, sizeof tiles, NULL, &diag));
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < 2 * COLUMNS; column++) {
            int expected = row < HEIGHT && column < WIDTH ? matrix[row * PITCH + column] : 0;
            assert_int_equal(tiles[1 - column / COLUMNS][row][(column % COLUMNS) ^ (row % 8 * 4)], expected);
        }
    }
    weft_device_free(device, out);
    weft_device_free(device, view.address);
    weft_module_unload(module);
    weft_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ptxas_is_reported_and_cached),
        cmocka_unit_test(hopper_compiles_to_ptx_with_its_own_instructions),
        cmocka_unit_test(the_timing_kernel_compiles),
        cmocka_unit_test(a_missing_nvrtc_is_named),
        cmocka_unit_test(ptx_runs_and_leaves_the_thread_as_it_was),
        cmocka_unit_test(a_graph_captures_a_launch_on_the_hosts_stream),
        cmocka_unit_test(a_cluster_shares_tiles_that_a_tensor_map_fetched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
