/* `weft probe`: what it prints, and its CUDA kernels. No case depends on how fast the device is. */
#include "base/arena.h"
#include "probe/lab.h"
#include "runtime/system.h"
#include "support/devices.h"
#include "support/scratch.h"

#include <jansson.h>
#include <sys/wait.h>

#define probe(status, ...) run_probe(status, (const char *const[]){"weft", "probe", __VA_ARGS__, NULL})

static const char *const experiments[] = {"bandwidth", "arithmetic", "copies",     "placement", "overlap", "strides",
                                          "banks",     "constant",   "divergence", "occupancy", "launches"};

/* Returns the output, for free(). */
static char *run_probe(int expected_status, const char *const *words)
{
    remove("log");
    int status = weft_run_program(WEFT_BINARY_DIR "/bin/weft", words, "log");
    size_t bytes;
    char *output = weft_slurp("log", &bytes);
    assert_non_null(output);
    if (status < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != expected_status)
        fail_msg("wait status %d after:\n%s", status, output);
    return output;
}

static void expect_text(char *output, const char *part)
{
    assert_contains(output, part);
    free(output);
}

static void expect_findings(const char *target, int count)
{
    char *output = probe(0, "--target", target, "--json");
    json_t *report = json_loads(output, 0, NULL), *findings = json_object_get(report, "experiments");
    assert_non_null(findings);
    assert_string_equal(json_string_value(json_object_get(report, "target")), target);
    assert_int_equal(json_array_size(findings), count);
    for (int k = 0; k < count; k++) {
        const char *name, *meaning, *unit;
        json_t *figures;
        assert_int_equal(json_unpack(json_array_get(findings, k), "{ss ss so}", "name", &name, "meaning", &meaning,
                                     "figures", &figures),
                         0);
        assert_string_equal(name, experiments[k]);
        assert_true(*meaning && meaning[strlen(meaning) - 1] == '.');
        assert_true(json_array_size(figures) > 0);
        for (size_t f = 0; f < json_array_size(figures); f++) {
            double value;
            assert_int_equal(
                json_unpack(json_array_get(figures, f), "{ss sf ss}", "name", &name, "value", &value, "unit", &unit),
                0);
            assert_true(value > 0 && *name && *unit);
        }
    }
    json_decref(report);
    free(output);
}

static void measures_the_cpu(void **state)
{
    (void)state;
    expect_findings("cpu", 2);
    expect_text(probe(0, "--target", "cpu"), "GFLOP/s\n  An f32 kernel with fewer than ");
}

static void measures_a_gpu(void **state)
{
    (void)state;
    weft_device_close(open_or_skip(WEFT_DIALECT_CUDA));
    expect_findings("cuda", WEFT_COUNT(experiments));
}

static void refuses_bad_calls(void **state)
{
    (void)state;
    expect_text(probe(2, "extra"), "usage: weft probe");
    expect_text(probe(2, "--target", "ref"), "usage: weft probe");
    expect_text(probe(2, "--target", "abacus"), "abacus");
}

/* The experiments measure what they claim only while the compiler keeps these instructions. */
static void kernels_compile(void **state)
{
    (void)state;
    static const char *const archs[] = {"sm_80", "sm_90a"};
    static const char *const instructions[] = {"ld.const.u32", "ld.volatile.shared.u32", "ld.global.v4.u32", "call"};
    for (int k = 0; k < WEFT_COUNT(archs); k++) {
        weft_diag diag;
        weft_device *device;
        weft_binary native, ptx;
        if (weft_device_open_arch(archs[k], &device, &diag))
            skip();
        assert_ok(weft_device_compile(device, weft_probe_source, WEFT_BINARY_NATIVE, &native, &diag));
        assert_int_equal(native.spill_bytes, 0);
        assert_ok(weft_device_compile(device, weft_probe_source, WEFT_BINARY_PTX, &ptx, &diag));
        for (int i = 0; i < WEFT_COUNT(instructions); i++)
            if (!strstr(ptx.bytes, instructions[i]))
                fail_msg("the PTX for %s has no %s", archs[k], instructions[i]);
        weft_binary_free(&native);
        weft_binary_free(&ptx);
        weft_device_close(device);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(measures_the_cpu), scratch_test(measures_a_gpu),
                                       scratch_test(refuses_bad_calls), cmocka_unit_test(kernels_compile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
