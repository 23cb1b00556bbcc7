/* However a computation is spelled, it gives the same results, and its default plan costs about the same.
 * Usage: test_spellings [FIRST_SEED [COUNT]]. */
#include "api/variant.h"
#include "compile/launches.h"
#include "property/trial.h"
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STYLES = 4, MOST_PARAMS = 12, MOST_RESULTS = 1 << 15 };

#define LIKE_COST 1.3

static uint64_t first_seed = 1, seed_count = 40;

typedef struct {
    const char *target, *type;
    int sizes[9];
} circumstances;

typedef struct {
    weft_context *context;
    const circumstances *setting;
    uint64_t seed, style;
    const char *text;
    double cycles, workspace_bytes;
    bool uses_matrix_units;
    double results[MOST_RESULTS];
    int result_count;
} spelling;

static weft_kernel *bind(const spelling *s, weft_program **program)
{
    weft_options *options;
    weft_kernel *kernel;
    weft_diag diag;
    assert_ok(weft_program_parse("spelled.weft", s->text, strlen(s->text), program, &diag));
    assert_ok(weft_options_create(&options, &diag));
    assert_ok(weft_options_define(options, "T", s->setting->type, &diag));
    for (int k = 0; k < WEFT_COUNT(s->setting->sizes); k++) {
        char name[] = {"ABCPQREHW"[k], 0}, value[16];
        snprintf(value, sizeof value, "%d", s->setting->sizes[k]);
        for (const char *at = strchr(s->text, '('); (at = strstr(at + 1, name));)
            if (strchr("[,", at[-1]) && strchr("],", at[1]))
                assert_ok(weft_options_define(options, name, value, &diag));
    }
    if (weft_kernel_create(s->context, *program, NULL, options, &kernel, &diag))
        fail_msg("%s%s", s->text, diag.message);
    weft_options_destroy(options);
    return kernel;
}

static void run(weft_arena *arena, spelling *s, weft_kernel *kernel)
{
    weft_argument arguments[MOST_PARAMS];
    weft_diag diag;
    int count = weft_kernel_param_count(kernel);
    s->result_count = 0;
    for (int p = 0; p < count; p++) {
        const weft_param *param = weft_kernel_param(kernel, p);
        arguments[p] = (weft_argument){.kind = WEFT_DENSE, .type = param->type, .rank = param->rank};
        int64_t elements = 1;
        for (int axis = 0; axis < param->rank; axis++)
            elements *= arguments[p].dims[axis] = param->dims[axis];
        arguments[p].data =
            param->is_output ? s->results + s->result_count : weft_alloc(arena, (size_t)elements, sizeof(double));
        s->result_count += param->is_output ? (int)elements : 0;
        assert_true(s->result_count <= MOST_RESULTS);
        for (int64_t k = 0; param->is_input && k < elements; k++) {
            if (param->type == WEFT_I32)
                ((int32_t *)arguments[p].data)[k] = (int32_t)(k * 7 % param->dims[0]);
            else
                ((double *)arguments[p].data)[k] = sin((double)(k * k + p + 1));
        }
    }
    weft_call call = {.struct_bytes = sizeof call, .arguments = arguments, .argument_count = count};
    assert_ok(weft_kernel_launch(kernel, &call, &diag));
    assert_ok(weft_kernel_synchronize(kernel, NULL, &diag));
}

static void study(weft_arena *arena, void *data)
{
    spelling *s = data;
    weft_program *program;
    weft_kernel *kernel = bind(s, &program);
    if (weft_context_describe(s->context)->index >= 0) {
        run(arena, s, kernel);
    } else {
        const weft_plan *plan =
            weft_compile(arena, &(weft_request){.tree = kernel->tree, .machine = kernel->context->machine}, NULL);
        const weft_pipeline *p = plan->build->pipeline;
        s->cycles = weft_estimate_stages(p, strstr(plan->schedule, "back_to_back")).cycles;
        s->workspace_bytes = (double)weft_expr_evaluate(plan->workspace_bytes, NULL) / weft_workspace_allowance(p);
        s->uses_matrix_units = plan->uses_matrix_units;
    }
    weft_kernel_destroy(kernel);
    weft_program_destroy(program);
}

static bool are_alike(const spelling *a, const spelling *b)
{
    for (int k = 0; k < a->result_count; k++)
        if (!(fabs(a->results[k] - b->results[k]) <= 1e-9 * (1 + fabs(a->results[k]))))
            return false;
    return a->result_count == b->result_count && a->cycles <= LIKE_COST * b->cycles &&
           b->cycles <= LIKE_COST * a->cycles && a->uses_matrix_units == b->uses_matrix_units &&
           b->workspace_bytes <= fmax(4, LIKE_COST * a->workspace_bytes);
}

static void spell_and_study(weft_arena *arena, void *data)
{
    spelling *s = data;
    s->text = spell_program(arena, s->seed * 0xD1342543DE82EF95ULL + 1, s->style);
    study(arena, s);
}

static int count_unlike(const circumstances *setting, uint64_t count)
{
    static spelling first, other;
    weft_diag diag;
    weft_context *context;
    int unlike = 0;
    assert_ok(strcmp(setting->target, "cpu") == 0 ? weft_context_open("cpu", 0, &context, &diag)
                                                  : weft_context_open_arch(setting->target, &context, &diag));
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
        weft_arena arena = {0};
        for (int style = 0; style < STYLES; style++) {
            spelling *s = style ? &other : &first;
            *s = (spelling){.context = context, .setting = setting, .seed = seed, .style = (uint64_t)style};
            assert_ok(weft_try(&arena, &diag, spell_and_study, s));
            if (are_alike(&first, s))
                continue;
            fprintf(stderr, "UNLIKE on %s in %s, seed %d: %.3g and %.3g cycles\n%s%s\n", setting->target, setting->type,
                    (int)seed, first.cycles, s->cycles, first.text, s->text);
            unlike++;
        }
        weft_arena_free(&arena);
    }
    weft_context_destroy(context);
    return unlike;
}

static void the_results_are_the_same(void **state)
{
    (void)state;
    assert_int_equal(count_unlike(&(circumstances){"cpu", "f64", {2, 70, 33, 40, 9, 50, 24, 37, 45}}, seed_count / 4),
                     0);
}

static void the_plans_cost_about_the_same(void **state)
{
    static const circumstances settings[] = {{"sm_90a", "f16", {8, 4096, 2048, 1024, 64, 3072, 128, 4096, 4096}},
                                             {"sm_80", "f32", {4, 2048, 64, 1024, 2048, 512, 64, 2000, 3000}},
                                             {"avx2", "f64", {4, 1024, 512, 32, 768, 640, 64, 2048, 2048}}};
    (void)state;
    int unlike = 0;
    for (int k = 0; k < WEFT_COUNT(settings); k++)
        unlike += count_unlike(&settings[k], seed_count);
    assert_int_equal(unlike, 0);
}

int main(int count, char **words)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_plans_cost_about_the_same),
                                       cmocka_unit_test(the_results_are_the_same)};
    first_seed = count > 1 ? strtoull(words[1], NULL, 10) : first_seed;
    seed_count = count > 2 ? strtoull(words[2], NULL, 10) : seed_count;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
