/* The shared library, as a binding meets it: its symbols, its handles, and structs of other releases. */
#include "support/test.h"

#include <dlfcn.h>
#include <weft/weft.h>

static const char two_kernels[] = "kernel trim(X: T[H,W], n: i32) -> (Y: T[H-2,W]) { Y[i,j] = X[i+1,j] + n }\n"
                                  "kernel bump(count: i64) -> (count) { count = count + 1 }\n";

static weft_program *parse(void)
{
    weft_diag diag;
    weft_program *program;
    assert_ok(weft_program_parse("two.weft", two_kernels, strlen(two_kernels), &program, &diag));
    return program;
}

/* The kernel outlives the two handles that it is made from. */
static weft_kernel *make_bump(weft_context *context)
{
    weft_diag diag;
    weft_kernel *kernel;
    weft_program *program = parse();
    if (!context)
        assert_ok(weft_context_open("ref", 0, &context, &diag));
    assert_ok(weft_kernel_create(context, program, "bump", NULL, &kernel, &diag));
    weft_context_destroy(context);
    weft_program_destroy(program);
    return kernel;
}

static void exports_only_public_names(void **state)
{
    (void)state;
    assert_non_null(dlsym(RTLD_DEFAULT, "weft_kernel_launch"));
    assert_null(dlsym(RTLD_DEFAULT, "weft_compile"));
    assert_null(dlsym(RTLD_DEFAULT, "weft_device_open"));
    assert_null(dlsym(RTLD_DEFAULT, "weft_types"));
}

static void lists_kernels_and_parameters(void **state)
{
    (void)state;
    weft_diag diag;
    weft_program *program = parse();
    assert_ok(weft_program_check(program, &diag));
    assert_string_equal(weft_program_kernel_name(program, 1), "bump");
    assert_null(weft_program_kernel_name(program, 2));
    assert_null(weft_program_param(program, 0, 3));
    const weft_param *y = weft_program_param(program, 0, 2);
    assert_true(y->is_output && !y->is_input && y->rank == 2 && y->dims[0] == -1);
    assert_string_equal(y->type_variable, "T");
    int index;
    assert_int_equal(weft_program_find(program, NULL, &index, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "trim");

    weft_context *context;
    weft_options *options;
    weft_kernel *kernel;
    assert_ok(weft_context_open("ref", 0, &context, &diag));
    assert_ok(weft_options_create(&options, &diag));
    assert_ok(weft_options_input(options, "X", WEFT_F16, 2, (int64_t[]){5, 7}, &diag));
    assert_int_equal(weft_options_set(options, (weft_option)99, 1, &diag), WEFT_ERR_ARGUMENT);
    assert_ok(weft_kernel_create(context, program, "trim", options, &kernel, &diag));
    weft_options_destroy(options);
    y = weft_kernel_param(kernel, 2);
    assert_true(y->type == WEFT_F16 && y->dims[0] == 3 && y->dims[1] == 7);
    weft_kernel_destroy(kernel);
    weft_context_destroy(context);
    weft_program_destroy(program);
}

static void locates_an_error(void **state)
{
    (void)state;
    weft_diag diag;
    weft_program *program;
    const char text[] = "\nkernel k(x: f32) -> (y: f32) { y = x + ) }";
    assert_int_equal(weft_program_parse("bad.weft", text, strlen(text), &program, NULL), WEFT_ERR_SOURCE);
    assert_int_equal(weft_program_parse("bad.weft", text, strlen(text), &program, &diag), WEFT_ERR_SOURCE);
    assert_true(!program && diag.line == 2 && diag.column == 40);
}

static void takes_structs_of_other_releases(void **state)
{
    (void)state;
    weft_diag diag;
    weft_kernel *kernel = make_bump(NULL);
    int64_t count = 0;
    weft_argument argument = weft_argument_array(&count, WEFT_I64, 0, NULL, NULL);
    struct {
        weft_call call;
        int64_t future;
    } later = {{.struct_bytes = sizeof later, .arguments = &argument, .argument_count = 1}, 0};
    assert_ok(weft_kernel_launch(kernel, &later.call, &diag));
    later.future = 1;
    assert_int_equal(weft_kernel_launch(kernel, &later.call, &diag), WEFT_ERR_ARGUMENT);
    later.call.struct_bytes = 0;
    assert_int_equal(weft_kernel_launch(kernel, &later.call, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "struct_bytes");

    later.call.struct_bytes = offsetof(weft_call, sizes);
    weft_verdict earlier = {.struct_bytes = offsetof(weft_verdict, compared), .compared = -7};
    assert_ok(weft_kernel_verify(kernel, &later.call, &earlier, &diag));
    assert_true(earlier.elements == 1 && earlier.compared == -7 && count == 2);
    weft_kernel_destroy(kernel);
}

static void plans_for_an_absent_device_and_does_not_run(void **state)
{
    (void)state;
    weft_diag diag;
    weft_context *context;
    assert_ok(weft_context_open_arch("sm_90a", &context, &diag));
    weft_kernel *kernel = make_bump(context);
    weft_description plan = {.struct_bytes = sizeof plan};
    assert_ok(weft_kernel_describe(kernel, NULL, &plan, &diag));
    assert_contains(plan.source, "__global__");
    weft_argument argument = weft_argument_array(&(int64_t){0}, WEFT_I64, 0, NULL, NULL);
    assert_int_equal(weft_kernel_run(kernel, &argument, 1, NULL, &diag), WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "no device");
    weft_kernel_destroy(kernel);
}

static void names_a_missing_device(void **state)
{
    (void)state;
    weft_diag diag;
    weft_context *context;
    assert_int_equal(weft_context_open("cuda:999", 0, &context, &diag), WEFT_ERR_DEVICE);
    assert_null(context);
    assert_non_null(strcasestr(diag.message, "cuda"));
    assert_int_equal(weft_context_open("cud", 0, &context, &diag), WEFT_ERR_ARGUMENT);
    assert_int_equal(weft_context_open("cuda:first", 0, &context, &diag), WEFT_ERR_ARGUMENT);
}

/* Under the sanitizers, a leak in any round fails the program. */
static void makes_and_destroys_many_kernels(void **state)
{
    (void)state;
    enum { ROUNDS = 10000 };
    weft_diag diag;
    int64_t count = 0;
    weft_argument argument = weft_argument_array(&count, WEFT_I64, 0, NULL, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        weft_context *context;
        assert_ok(weft_context_open("cpu", 1, &context, &diag));
        weft_kernel *kernel = make_bump(context);
        assert_ok(weft_kernel_run(kernel, &argument, 1, NULL, &diag));
        weft_kernel_destroy(kernel);
    }
    assert_int_equal(count, ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exports_only_public_names),
        cmocka_unit_test(lists_kernels_and_parameters),
        cmocka_unit_test(locates_an_error),
        cmocka_unit_test(takes_structs_of_other_releases),
        cmocka_unit_test(plans_for_an_absent_device_and_does_not_run),
        cmocka_unit_test(names_a_missing_device),
        cmocka_unit_test(makes_and_destroys_many_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
