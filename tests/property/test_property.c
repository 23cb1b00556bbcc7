/* Seeded trials on one target; or for one CUDA architecture, which only compiles; or, as in cuda@sm_75, of an older
 * architecture's plans on the GPU.
 * Usage: test_property TARGET [FIRST_SEED [ROUNDS [KERNEL [PART PARTS]]]]. More rounds search further. KERNEL is `all`,
 * or picks one, which may be `made`, `mixed`, `ranked`, `looped` or `spelled`, or `products` for those that suit the
 * matrix units. Several processes may share the trials, each with its own PART, from 0. */
#include "api/variant.h"
#include "property/trial.h"
#include "runtime/gpu.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77, DRAWS = 50, MADE_PROGRAMS = 25 };

static weft_context *context;
static uint64_t first_seed = 1, rounds = 1, part, parts = 1, trials_met;
static const char *only;
static bool only_compiles;

static bool targets(const char *name)
{
    return strcmp(weft_context_describe(context)->target, name) == 0;
}

static int count_failures(weft_program *program, int kernel, uint64_t seed, bool large)
{
    trial_result result = TRIAL_REFUSED;
    if (only && strcmp(only, weft_program_kernel_name(program, kernel)) != 0 &&
        !(large && strcmp(only, "products") == 0))
        return 0;
    if (trials_met++ % parts != part)
        return 0;
    for (uint64_t draw = 0; draw < DRAWS && result == TRIAL_REFUSED; draw++)
        result = run_trial(context, program, kernel, seed * DRAWS + draw, large);
    if (result == TRIAL_REFUSED)
        fprintf(stderr, "FAILED: %s is refused at all sizes\n", weft_program_kernel_name(program, kernel));
    return result != TRIAL_PASSED;
}

/* PoCL compiles slowly, and NVRTC alone checks little, so each round takes another share of the kernels. */
static bool is_in_round(int kernel, uint64_t seed)
{
    return only || (seed + (uint64_t)kernel) % (targets("opencl") ? 6 : only_compiles ? 3 : 1) == 0;
}

static int try_file(const char *path, const char *large_ones)
{
    weft_program *program;
    weft_diag diag;
    int failures = 0;
    const char *name;
    assert_ok(weft_program_load(path, &program, &diag));
    for (uint64_t seed = first_seed; seed < first_seed + rounds; seed++)
        for (int kernel = 0; (name = weft_program_kernel_name(program, kernel)); kernel++)
            if (is_in_round(kernel, seed) && (!large_ones || strstr(large_ones, name)))
                failures += count_failures(program, kernel, seed, large_ones);
    weft_program_destroy(program);
    return failures;
}

static void the_library_agrees_with_the_interpreter(void **state)
{
    (void)state;
    assert_int_equal(try_file(WEFT_SOURCE_DIR "/kernels/linalg.weft", NULL) +
                         try_file(WEFT_SOURCE_DIR "/kernels/grids.weft", NULL) +
                         try_file(WEFT_SOURCE_DIR "/kernels/learning.weft", NULL),
                     0);
}

static void every_kind_of_kernel_agrees(void **state)
{
    (void)state;
    assert_int_equal(try_file(WEFT_SOURCE_DIR "/tests/property/kinds.weft", NULL), 0);
}

static void every_staging_agrees(void **state)
{
    (void)state;
    assert_int_equal(try_file(WEFT_SOURCE_DIR "/tests/property/staged.weft", NULL), 0);
}

static void textbook_kernels_agree(void **state)
{
    (void)state;
    if (!only && (!targets("cuda") || only_compiles)) /* They take long, and tests/users has them at one size. */
        skip();
    assert_int_equal(try_file(WEFT_SOURCE_DIR "/tests/users/textbook.weft", NULL), 0);
}

static void complex_numbers_agree(void **state)
{
    (void)state;
    assert_int_equal(try_file(WEFT_SOURCE_DIR "/tests/property/complex.weft", NULL), 0);
}

static void products_agree_on_the_matrix_units(void **state)
{
    (void)state;
    if (!targets("cuda"))
        skip();
    assert_int_equal(
        try_file(WEFT_SOURCE_DIR "/kernels/linalg.weft", "gemm_update bmm ccsdt") +
            try_file(WEFT_SOURCE_DIR "/kernels/learning.weft", "linear_gelu conv_same conv_stride2 causal_attention") +
            try_file(WEFT_SOURCE_DIR "/tests/property/kinds.weft",
                     "gated turned_product bytes_product prologue window_attention two_layers channels_first "
                     "triangle upper_triangles best_match misfit farthest byte_weights scattered_factor mixed_bytes "
                     "experts scaled_bytes eighths quantised") +
            try_file(WEFT_SOURCE_DIR "/tests/property/complex.weft", "complex_product complex_gemm complex_by_real") +
            try_file(WEFT_SOURCE_DIR "/tests/property/staged.weft",
                     "stacked two_products wide_factor head expected dropped uncast grouped scaled_groups gradients "
                     "documents "
                     "grouped_heads nibbles gathered_experts gated_experts sinks routed masked_product blocks "
                     "sparse_blocks dense_blocks gathered_steps transposed interleaved"),
        0);
}

typedef struct {
    generator *generate;
    uint64_t seed;
    const char *text;
} draft;

static void write_draft(weft_arena *arena, void *data)
{
    draft *d = data;
    d->text = d->generate(arena, d->seed * 0xD1342543DE82EF95ULL + 1);
}

static int try_generated(generator *generate, uint64_t stride)
{
    int failures = 0;
    for (uint64_t seed = first_seed * MADE_PROGRAMS; seed < (first_seed + rounds) * MADE_PROGRAMS; seed += stride) {
        weft_arena arena = {0};
        draft d = {generate, seed, NULL};
        weft_program *program;
        weft_diag diag;
        assert_ok(weft_try(&arena, &diag, write_draft, &d));
        assert_ok(weft_program_parse("made.weft", d.text, strlen(d.text), &program, &diag));
        if (count_failures(program, 0, seed, false)) {
            fputs(d.text, stderr);
            failures++;
        }
        weft_program_destroy(program);
        weft_arena_free(&arena);
    }
    return failures;
}

static void random_programs_agree(void **state)
{
    (void)state;
    assert_int_equal(try_generated(generate_program, targets("opencl") ? 9 : only_compiles ? 3 : 1), 0);
}

static void programs_of_mixed_types_agree(void **state)
{
    (void)state;
    assert_int_equal(try_generated(generate_mixed_program, targets("cpu") ? 1 : 9), 0);
}

static void rankings_agree(void **state)
{
    (void)state;
    if (targets("opencl") && !only) /* Their stages are many, and PoCL compiles slowly. */
        skip();
    int failures = try_file(WEFT_SOURCE_DIR "/tests/property/ranked.weft", NULL);
    if (targets("cpu") || only)
        failures += try_file(WEFT_SOURCE_DIR "/kernels/ranks.weft", NULL) + try_generated(generate_ranking_program, 7);
    assert_int_equal(failures, 0);
}

static void whole_programs_agree(void **state)
{
    (void)state;
    if (only) /* They take long, and tests/users has them at one size. */
        assert_int_equal(try_file(WEFT_SOURCE_DIR "/kernels/solvers.weft", NULL), 0);
    assert_int_equal(try_generated(generate_looping_program, only                ? 1
                                                             : targets("opencl") ? 25
                                                             : targets("cpu")    ? 3
                                                                                 : 7),
                     0);
}

static void respelled_programs_agree(void **state)
{
    (void)state;
    assert_int_equal(try_generated(generate_spelled_program, targets("cpu") ? 1 : targets("opencl") ? 15 : 5), 0);
}

int main(int count, char **words)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_library_agrees_with_the_interpreter),
                                       cmocka_unit_test(every_kind_of_kernel_agrees),
                                       cmocka_unit_test(products_agree_on_the_matrix_units),
                                       cmocka_unit_test(random_programs_agree),
                                       cmocka_unit_test(programs_of_mixed_types_agree),
                                       cmocka_unit_test(every_staging_agrees),
                                       cmocka_unit_test(textbook_kernels_agree),
                                       cmocka_unit_test(complex_numbers_agree),
                                       cmocka_unit_test(rankings_agree),
                                       cmocka_unit_test(whole_programs_agree),
                                       cmocka_unit_test(respelled_programs_agree)};
    char *arch = count > 1 ? words[1] : NULL;
    const char *target = arch ? strsep(&arch, "@") : "cpu";
    weft_diag diag;
    first_seed = count > 2 ? strtoull(words[2], NULL, 10) : first_seed;
    rounds = count > 3 ? strtoull(words[3], NULL, 10) : rounds;
    only = count > 4 && strcmp(words[4], "all") != 0 ? words[4] : NULL;
    part = count > 6 ? strtoull(words[5], NULL, 10) : part;
    parts = count > 6 ? strtoull(words[6], NULL, 10) : parts;
    only_compiles = strncmp(target, "sm_", 3) == 0;
    if (only_compiles ? weft_context_open_arch(target, &context, &diag)
                      : weft_context_open_as(target, arch, 0, &context, &diag)) {
        fprintf(stderr, "%s\n", diag.message);
        return strcmp(target, "cpu") == 0 || (strcmp(target, "cuda") == 0 && getenv("WEFT_REQUIRE_GPU")) ? 1
                                                                                                         : EXIT_SKIPPED;
    }
    if (getenv("WEFT_TEST_NO_GRAPHS") && targets("cuda")) /* As with a driver that has no conditional nodes. */
        ((weft_gpu *)context->device)->graphs.launch = NULL;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    weft_context_destroy(context);
    return failed;
}
