/* Derived gradients against finite differences.
 *
 * Usage: test_grad [TARGET FIRST_SEED COUNT]. With arguments it runs those seeds on that target, and from seed 0 the
 * written kernels too. */
#include "grad/harness.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

static const char *target = "ref";
static long first_seed = 1, seed_count = 250;

static weft_program *load(const char *path)
{
    weft_diag diag;
    weft_program *program;
    char whole[4096];
    (void)snprintf(whole, sizeof whole, "%s/%s", WEFT_SOURCE_DIR, path);
    assert_ok(weft_program_load(whole, &program, &diag));
    return program;
}

static void check_kernel(weft_program *program, const char *name, const char *on)
{
    for (int saves = 0; saves < 2; saves++)
        if (!check_gradient(on, program, name, 1 + (uint64_t)saves, saves))
            fail_msg("%s cannot be tested", name);
}

static void each_construct(void **state)
{
    (void)state;
    weft_program *program = load("tests/grad/cases.weft");
    const char *name;
    for (int k = 0; (name = weft_program_kernel_name(program, k)); k++)
        check_kernel(program, name, target);
    weft_program_destroy(program);
}

static void the_library(void **state)
{
    (void)state;
    static const char *const kernels[][2] = {
        {"kernels/learning.weft", "linear_gelu conv_same conv_stride2 softmax layernorm attention causal_attention"},
        {"kernels/grids.weft", "jacobi reservoir heat3d cumsum cg_step"},
        {"kernels/linalg.weft", "bmm ccsdt minplus"},
        {"kernels/transformer.weft", "lora grouped_gemm"},
        {"kernels/ranks.weft", "sort median3"}};
    for (int k = 0; k < WEFT_COUNT(kernels); k++) {
        weft_program *program = load(kernels[k][0]);
        char names[128];
        (void)snprintf(names, sizeof names, "%s", kernels[k][1]);
        for (char *rest = names; rest;)
            check_kernel(program, strsep(&rest, " "), target);
        weft_program_destroy(program);
    }
}

static void check_random(weft_arena *arena, void *data)
{
    long *tested = data;
    for (long seed = first_seed; seed < first_seed + seed_count; seed++) {
        weft_diag diag;
        weft_program *program;
        char name[32];
        const char *text = random_program(arena, (uint64_t)seed);
        (void)snprintf(name, sizeof name, "<seed %ld>", seed);
        assert_ok(weft_program_parse(name, text, strlen(text), &program, &diag));
        *tested += check_gradient(target, program, "k", (uint64_t)seed, seed % 2);
        weft_program_destroy(program);
    }
}

static void random_programs(void **state)
{
    (void)state;
    weft_diag diag;
    weft_arena arena = {0};
    long tested = 0;
    assert_ok(weft_try(&arena, &diag, check_random, &tested));
    assert_true(10 * tested >= 9 * seed_count);
    weft_arena_free(&arena);
}

int main(int argc, char **argv)
{
    if (argc == 4) {
        target = argv[1];
        first_seed = strtol(argv[2], NULL, 10);
        seed_count = strtol(argv[3], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_construct), cmocka_unit_test(the_library),
                                       cmocka_unit_test(random_programs)};
    if (argc == 4 && first_seed)
        cmocka_set_test_filter("random_programs");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
