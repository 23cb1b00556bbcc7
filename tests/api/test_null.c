/* Every public function, with NULL for each pointer in turn. */
#include "support/test.h"

#include <weft/emit.h>
#include <weft/mdh.h>

static const char text[] = "kernel twice(X: f32[4]) -> (Y: f32[4]) { Y[i] = 2 * X[i] }";
static weft_diag diag;
static weft_program *program;
static weft_context *context, *arch;
static weft_options *options;
static weft_kernel *kernel, *cuda_kernel;

#define assert_refused(call)                       \
    do {                                           \
        assert_int_equal(call, WEFT_ERR_ARGUMENT); \
        assert_contains(diag.message, " is NULL"); \
        diag = (weft_diag){0};                     \
    } while (0)

static int make_handles(void **state)
{
    (void)state;
    return weft_program_parse(NULL, text, strlen(text), &program, NULL) ||
           weft_context_open("ref", 0, &context, NULL) || weft_context_open_arch("sm_90a", &arch, NULL) ||
           weft_options_create(&options, NULL) || weft_kernel_create(context, program, NULL, NULL, &kernel, NULL) ||
           weft_kernel_create(arch, program, NULL, NULL, &cuda_kernel, NULL);
}

static int destroy_handles(void **state)
{
    (void)state;
    weft_kernel_destroy(cuda_kernel);
    weft_kernel_destroy(kernel);
    weft_options_destroy(options);
    weft_context_destroy(arch);
    weft_context_destroy(context);
    weft_program_destroy(program);
    return 0;
}

static void programs(void **state)
{
    (void)state;
    weft_program *made = program;
    assert_refused(weft_program_parse("a", NULL, 1, &made, &diag));
    assert_null(made);
    assert_refused(weft_program_parse("a", text, strlen(text), NULL, &diag));
    assert_ok(weft_program_parse("a", NULL, 0, &made, &diag));
    weft_program_destroy(made);
    assert_refused(weft_program_load(NULL, &made, &diag));
    assert_refused(weft_program_load("a", NULL, &diag));
    assert_refused(weft_program_check(NULL, &diag));
    assert_refused(weft_program_grad(NULL, NULL, NULL, NULL, &(weft_program *){0}, &diag));
    assert_refused(weft_program_grad(program, NULL, NULL, NULL, NULL, &diag));
    assert_refused(weft_program_find(NULL, "twice", &(int){0}, &diag));
    assert_refused(weft_program_find(program, "twice", NULL, &diag));
    assert_null(weft_program_kernel_name(NULL, 0));
    assert_null(weft_program_param(NULL, 0, 0));
    assert_null(weft_program_text(NULL, &(size_t){0}));
    assert_string_equal(weft_program_text(program, NULL), text);
    weft_program_destroy(NULL);
}

static void contexts(void **state)
{
    (void)state;
    weft_context *made = context;
    void *address = &made;
    assert_refused(weft_context_open("cpu", 0, NULL, &diag));
    assert_refused(weft_context_open_arch(NULL, &made, &diag));
    assert_null(made);
    assert_refused(weft_context_open_arch("sm_90a", NULL, &diag));
    assert_null(weft_context_describe(NULL));
    assert_ok(weft_set_package_path(NULL, &diag));
    assert_refused(weft_context_synchronize(NULL, 0, &diag));
    assert_refused(weft_context_roofline(NULL, WEFT_F32, 0, NULL, &diag));
    assert_refused(weft_memory_allocate(NULL, 8, &address, &diag));
    assert_null(address);
    assert_refused(weft_memory_allocate(context, 8, NULL, &diag));
    char from = 0, to = 0;
    assert_refused(weft_memory_upload(NULL, &to, &from, 1, NULL, &diag));
    assert_refused(weft_memory_upload(context, NULL, &from, 1, NULL, &diag));
    assert_refused(weft_memory_upload(context, &to, NULL, 1, NULL, &diag));
    assert_refused(weft_memory_download(NULL, &to, &from, 1, NULL, &diag));
    assert_refused(weft_memory_download(context, NULL, &from, 1, NULL, &diag));
    assert_refused(weft_memory_download(context, &to, NULL, 1, NULL, &diag));
    assert_ok(weft_memory_upload(context, NULL, NULL, 0, NULL, &diag));
    weft_memory_free(NULL, &to);
    weft_memory_free(arch, &to);
    weft_memory_free(context, NULL);
    weft_context_destroy(NULL);
}

static void settings(void **state)
{
    (void)state;
    assert_refused(weft_options_create(NULL, &diag));
    assert_refused(weft_options_set(NULL, WEFT_OPTION_MATH, 0, &diag));
    assert_refused(weft_options_define(NULL, "N", "1", &diag));
    assert_refused(weft_options_define(options, NULL, "1", &diag));
    assert_refused(weft_options_define(options, "N", NULL, &diag));
    assert_refused(weft_options_input(NULL, "X", WEFT_F32, 0, NULL, &diag));
    assert_refused(weft_options_input(options, NULL, WEFT_F32, 0, NULL, &diag));
    assert_refused(weft_options_input(options, "X", WEFT_F32, 1, NULL, &diag));
    assert_refused(weft_options_dynamic(NULL, "N", &diag));
    assert_refused(weft_options_dynamic(options, NULL, &diag));
    assert_refused(weft_options_schedule(NULL, "", &diag));
    assert_refused(weft_options_schedule_file(NULL, "a", &diag));
    assert_refused(weft_options_schedule_file(options, NULL, &diag));
    assert_refused(weft_options_label(NULL, "a", &diag));
    assert_ok(weft_options_schedule(options, NULL, &diag));
    assert_ok(weft_options_label(options, NULL, &diag));
    assert_null(weft_options_schedule_text(NULL));
    weft_options_destroy(NULL);
}

static void kernels(void **state)
{
    (void)state;
    weft_kernel *made = kernel;
    assert_refused(weft_kernel_create(NULL, program, NULL, NULL, &made, &diag));
    assert_null(made);
    assert_refused(weft_kernel_create(context, NULL, NULL, NULL, &made, &diag));
    assert_refused(weft_kernel_create(context, program, NULL, NULL, NULL, &diag));
    assert_null(weft_kernel_name(NULL));
    assert_int_equal(weft_kernel_param_count(NULL), 0);
    assert_null(weft_kernel_param(NULL, 0));
    weft_kernel_destroy(NULL);
    weft_kernel_destroy_later(NULL);
}

static void calls(void **state)
{
    (void)state;
    float x[4] = {0}, y[4];
    weft_argument arguments[] = {weft_argument_array(x, WEFT_F32, 1, &(int64_t){4}, NULL),
                                 weft_argument_array(y, WEFT_F32, 1, &(int64_t){4}, NULL)};
    const weft_call call = {.struct_bytes = sizeof call, .arguments = arguments, .argument_count = 2};
    assert_refused(weft_kernel_launch(NULL, &call, &diag));
    assert_refused(weft_kernel_run(NULL, arguments, 2, NULL, &diag));
    assert_refused(weft_kernel_prepare(NULL, &call, &diag));
    assert_refused(weft_kernel_synchronize(NULL, NULL, &diag));
    assert_refused(weft_kernel_verify(NULL, &call, NULL, &diag));
    assert_refused(weft_kernel_time(NULL, &call, 0, 0, NULL, &diag));
    assert_refused(weft_kernel_tune(NULL, &call, NULL, NULL, &diag));
    assert_int_equal(weft_kernel_launch(kernel, NULL, NULL), WEFT_ERR_ARGUMENT);
    assert_int_equal(weft_kernel_run(kernel, NULL, 2, NULL, NULL), WEFT_ERR_ARGUMENT);
    assert_int_equal(weft_kernel_prepare(kernel, NULL, NULL), WEFT_ERR_ARGUMENT);
    assert_int_equal(weft_kernel_verify(kernel, NULL, NULL, NULL), WEFT_ERR_ARGUMENT);
    assert_int_equal(weft_kernel_time(kernel, NULL, 0, 0, NULL, NULL), WEFT_ERR_ARGUMENT);
    assert_ok(weft_kernel_time(kernel, &call, 0.001, 0, NULL, &diag));
    arguments[0] = weft_argument_array(x, WEFT_F32, 1, NULL, NULL);
    assert_int_equal(weft_kernel_launch(kernel, &call, NULL), WEFT_ERR_ARGUMENT);
}

static void questions(void **state)
{
    (void)state;
    const char *ptx = text;
    assert_refused(weft_kernel_shape(NULL, NULL, 0, &(int64_t){0}, &diag));
    assert_refused(weft_kernel_shape(kernel, NULL, 0, NULL, &diag));
    assert_refused(weft_kernel_workspace(NULL, NULL, &(size_t){0}, &diag));
    assert_refused(weft_kernel_workspace(kernel, NULL, NULL, &diag));
    assert_refused(weft_kernel_random_input(NULL, NULL, 0, 1, (float[4]){0}, &diag));
    assert_refused(weft_kernel_random_input(kernel, NULL, 0, 1, NULL, &diag));
    assert_refused(weft_kernel_describe(NULL, NULL, NULL, &diag));
    assert_ok(weft_kernel_describe(kernel, NULL, NULL, &diag));
    assert_refused(weft_kernel_occupancy(NULL, NULL, 0, NULL, &diag));
    assert_refused(weft_kernel_resources(NULL, NULL, NULL, &diag));
    assert_refused(weft_kernel_ptx(NULL, NULL, &ptx, &diag));
    assert_null(ptx);
    assert_refused(weft_kernel_ptx(cuda_kernel, NULL, NULL, &diag));
    assert_refused(weft_kernel_replace_ptx(NULL, NULL, "a", "", 0, &diag));
    assert_refused(weft_kernel_replace_ptx(cuda_kernel, NULL, "a", NULL, 1, &diag));
    assert_int_equal(weft_kernel_replace_ptx(cuda_kernel, NULL, NULL, "", 0, &diag), WEFT_ERR_ARGUMENT);
}

static void families(void **state)
{
    (void)state;
    weft_family *family;
    weft_kernel *member = kernel;
    const weft_argument x = weft_argument_array(NULL, WEFT_F32, 1, &(int64_t){4}, NULL);
    assert_refused(weft_family_create(NULL, program, NULL, NULL, &family, &diag));
    assert_refused(weft_family_create(context, NULL, NULL, NULL, &family, &diag));
    assert_refused(weft_family_create(context, program, NULL, NULL, NULL, &diag));
    assert_ok(weft_family_create(context, program, NULL, NULL, &family, &diag));
    assert_refused(weft_family_kernel(NULL, &x, 1, 0, &member, &diag));
    assert_null(member);
    assert_refused(weft_family_kernel(family, NULL, 1, 0, &member, &diag));
    assert_refused(weft_family_kernel(family, &x, 1, 0, NULL, &diag));
    assert_refused(weft_family_run(NULL, &x, 1, NULL, &diag));
    assert_refused(weft_family_synchronize(NULL, NULL, &diag));
    weft_family_destroy_later(family);
    weft_family_destroy_later(NULL);
    weft_family_destroy(NULL);
}

static void exports(void **state)
{
    (void)state;
    weft_emitted *emitted;
    assert_refused(weft_emit(NULL, WEFT_FORM_MLIR, NULL, &emitted, &diag));
    assert_refused(weft_emit(kernel, WEFT_FORM_MLIR, NULL, NULL, &diag));
    assert_refused(weft_dump(NULL, "fuse", &emitted, &diag));
    assert_refused(weft_dump(kernel, NULL, &emitted, &diag));
    assert_refused(weft_dump(kernel, "fuse", NULL, &diag));
    assert_null(weft_emitted_file(NULL, 0, &(const char *){NULL}));
    assert_null(weft_emitted_note(NULL, 0));
    assert_ok(weft_emit(kernel, WEFT_FORM_MLIR, NULL, &emitted, &diag));
    assert_non_null(weft_emitted_file(emitted, 0, NULL));
    weft_emitted_destroy(emitted);
    weft_emitted_destroy(NULL);

    weft_mdh *mdh;
    assert_refused(weft_mdh_create(NULL, NULL, NULL, &mdh, &diag));
    assert_refused(weft_mdh_create(program, NULL, NULL, NULL, &diag));
    assert_null(weft_mdh_describe(NULL));
    assert_refused(weft_mdh_tune(NULL, cuda_kernel, NULL, NULL, &diag));
    assert_ok(weft_mdh_create(program, NULL, NULL, &mdh, &diag));
    assert_refused(weft_mdh_tune(mdh, NULL, NULL, NULL, &diag));
    weft_mdh_destroy(mdh);
    weft_mdh_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(programs), cmocka_unit_test(contexts),  cmocka_unit_test(settings), cmocka_unit_test(kernels),
        cmocka_unit_test(calls),    cmocka_unit_test(questions), cmocka_unit_test(exports),  cmocka_unit_test(families),
    };
    return cmocka_run_group_tests(tests, make_handles, destroy_handles);
}
