/* Occupancy, the names of ranges, and the entries of edited PTX. None of it needs a GPU. */
#include "base/arena.h"
#include "runtime/device.h"
#include "runtime/occupancy.h"
#include "support/test.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

#define MOCK_PROFILER WEFT_BINARY_DIR "/tests/profiling/libmock_profiler.so"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>

static int calculator_blocks(const weft_machine *machine, int max_warps, int threads, int registers, size_t bytes)
{
    size_t reserved = machine->sm >= 80 ? 1024 : 0;
    cudaOccDeviceProp device = {.computeMajor = machine->sm / 10,
                                .computeMinor = machine->sm % 10,
                                .maxThreadsPerBlock = 1024,
                                .maxThreadsPerMultiprocessor = 32 * max_warps,
                                .regsPerBlock = 65536,
                                .regsPerMultiprocessor = 65536,
                                .warpSize = 32,
                                .sharedMemPerBlock = 49152,
                                .sharedMemPerMultiprocessor = (size_t)machine->shared_bytes + reserved,
                                .numSms = machine->units,
                                .sharedMemPerBlockOptin = (size_t)machine->shared_bytes,
                                .reservedSharedMemPerBlock = reserved};
    cudaOccFuncAttributes function = {.maxThreadsPerBlock = 1024,
                                      .numRegs = registers,
                                      .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
                                      .maxDynamicSharedSizeBytes = bytes};
    cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
    cudaOccResult result = {0};
    assert_int_equal(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state, threads, bytes), 0);
    return result.activeBlocksPerMultiprocessor;
}
#endif

static void occupancy_agrees_with_nvidias_calculator(void **state)
{
    (void)state;
#if __has_include(<cuda_occupancy.h>)
    weft_machine machine;
    for (int k = 0; weft_machine_name(k); k++) {
        assert_int_equal(weft_machine_named(weft_machine_name(k), &machine, NULL), WEFT_OK);
        for (int threads = 1; machine.sm && threads <= 1024; threads += 31)
            for (int registers = 8; registers <= 255; registers += 13)
                for (int64_t bytes = 0; bytes <= machine.shared_bytes; bytes += 1000 + bytes / 7) {
                    weft_residency fit = weft_cuda_residency(&machine, threads, registers, bytes);
                    assert_int_equal(fit.blocks,
                                     calculator_blocks(&machine, fit.max_warps, threads, registers, (size_t)bytes));
                }
    }
#else
    skip();
#endif
}

static void occupancy_names_its_limit(void **state)
{
    (void)state;
    weft_machine hopper;
    assert_int_equal(weft_machine_named("sm_90a", &hopper, NULL), WEFT_OK);
    assert_string_equal(weft_cuda_residency(&hopper, 256, 32, 0).limit, "warps");
    assert_string_equal(weft_cuda_residency(&hopper, 256, 33, 0).limit, "registers");
    assert_string_equal(weft_cuda_residency(&hopper, 256, 32, 100000).limit, "shared memory");
    assert_string_equal(weft_cuda_residency(&hopper, 32, 32, 0).limit, "blocks");
}

/* Takes the context. */
static weft_kernel *make_scale(weft_context *context, const char *label)
{
    static const char text[] = "kernel scale(X: f32[4], a: f32) -> (Y: f32[4]) {\n    Y[i] = a * X[i]\n}\n";
    weft_diag diag;
    weft_program *program;
    weft_options *options;
    weft_kernel *kernel;
    assert_ok(weft_program_parse("scale.weft", text, sizeof text - 1, &program, &diag));
    assert_ok(weft_options_create(&options, &diag));
    assert_ok(weft_options_label(options, label, &diag));
    assert_ok(weft_kernel_create(context, program, NULL, options, &kernel, &diag));
    weft_options_destroy(options);
    weft_program_destroy(program);
    weft_context_destroy(context);
    return kernel;
}

static void a_label_names_the_range(void **state)
{
    (void)state;
    void *profiler = dlopen(MOCK_PROFILER, RTLD_NOW);
    assert_non_null(profiler);
    if (!dlsym(profiler, "InitializeInjectionNvtx2"))
        skip();
    setenv("NVTX_INJECTION64_PATH", MOCK_PROFILER, 1);
    weft_diag diag;
    weft_context *context;
    assert_ok(weft_context_open("ref", 0, &context, &diag));
    weft_kernel *kernel = make_scale(context, "rung 3 (100%s)");
    float x[4] = {0}, y[4];
    const int64_t dims[] = {4};
    weft_argument arguments[] = {weft_argument_array(x, WEFT_F32, 1, dims, NULL), weft_argument_real(2),
                                 weft_argument_array(y, WEFT_F32, 1, dims, NULL)};
    assert_ok(weft_kernel_run(kernel, arguments, WEFT_COUNT(arguments), NULL, &diag));
    assert_string_equal(dlsym(profiler, "mock_profiler_last_range"), "rung 3 (100%s)");
    weft_kernel_destroy(kernel);
}

static void edited_ptx_must_keep_its_entries(void **state)
{
    (void)state;
    static const struct {
        const char *text, *fault;
    } cases[] = {
        {".visible .entry scale_launch1(.param .f32 a, .param .u64 x, .param .u64 y) { ret; }", NULL},
        {".entry scale_launch1 ( // a, b)\n.param .b32 a, .param .u64 .ptr .global .align 16 x, /* , */"
         ".param .b8 y[8]\n)",
         NULL},
        {"", "edit.ptx has no `.entry scale_launch1`"},
        {"// .entry scale_launch1(.param .f32 a, .param .u64 x, .param .u64 y)", "has no `.entry"},
        {".entry scale_launch12(.param .f32 a, .param .u64 x, .param .u64 y) /*", "has no `.entry"},
        {".entry scale_launch1() {}", "has 0 parameters, but is passed 3"},
        {".entry scale_launch1(.param .f32 a", "has 1 parameters"},
        {".entry scale_launch1(.param .f32 a, .param .u64 x, .param .u64 y, .param .u64 z)", "has 4 parameters"},
        {".entry scale_launch1(.param .f32 a,\n.param .b8 x[128], .param .u64 y)", "edit.ptx:2:1"},
        {".entry scale_launch1(.param .f64 a, .param .u64 x, .param .u64 y)", "has 8 bytes"},
    };
    weft_diag diag;
    weft_context *context;
    assert_ok(weft_context_open_arch("sm_80", &context, &diag));
    weft_kernel *kernel = make_scale(context, NULL);
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_status status =
            weft_kernel_replace_ptx(kernel, NULL, "edit.ptx", cases[k].text, strlen(cases[k].text), &diag);
        if (cases[k].fault ? status != WEFT_ERR_ARGUMENT || !strstr(diag.message, cases[k].fault) : status != WEFT_OK)
            fail_msg("%s\ngave: %s", cases[k].text, status ? diag.message : "no fault");
    }
    assert_int_equal(weft_kernel_replace_ptx(kernel, NULL, "edit.ptx", "a\0b", 3, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "NUL");
    weft_occupancy use = {.struct_bytes = sizeof use};
    assert_int_equal(weft_kernel_occupancy(kernel, NULL, 1, &use, &diag), WEFT_ERR_ARGUMENT);
    weft_kernel_destroy(kernel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(occupancy_agrees_with_nvidias_calculator),
        cmocka_unit_test(occupancy_names_its_limit),
        cmocka_unit_test(a_label_names_the_range),
        cmocka_unit_test(edited_ptx_must_keep_its_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
