#include "api/fixture.h"

#include <stdio.h>
#include <stdlib.h>

static int release(void **state)
{
    fixture *on = *state;
    while (on->kernel_count)
        weft_kernel_destroy(on->kernels[--on->kernel_count]);
    while (on->buffer_count)
        weft_memory_free(on->context, on->buffers[--on->buffer_count]);
    return 0;
}

int run_on_target(const char *target, const struct CMUnitTest *tests, int count)
{
    weft_diag diag;
    weft_context *context;
    if (weft_context_open(target, 2, &context, &diag)) {
        printf("%s\n", diag.message);
        return strcmp(target, "cpu") == 0 || strcmp(target, "ref") == 0 ? EXIT_FAILURE : EXIT_SKIPPED;
    }
    fixture fixtures[MAX_OWNED];
    struct CMUnitTest placed[MAX_OWNED];
    assert_in_range(count, 1, MAX_OWNED);
    for (int k = 0; k < count; k++) {
        fixtures[k] = (fixture){.context = context, .row = tests[k].initial_state};
        placed[k] = (struct CMUnitTest){tests[k].name, tests[k].test_func, NULL, release, &fixtures[k]};
    }
    int failed = _cmocka_run_group_tests(target, placed, (size_t)count, NULL, NULL);
    weft_context_destroy(context);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool is_target(const fixture *on, const char *target)
{
    return strcmp(weft_context_describe(on->context)->target, target) == 0;
}

weft_options *make_options(const char *settings)
{
    weft_diag diag;
    weft_options *options;
    assert_ok(weft_options_create(&options, &diag));
    char words[256], *rest = words;
    snprintf(words, sizeof words, "%s", settings);
    for (char *value; (value = strsep(&rest, " ")) && *value;) {
        const char *name = strsep(&value, "=");
        assert_ok(value ? weft_options_define(options, name, value, &diag)
                        : weft_options_dynamic(options, name, &diag));
    }
    return options;
}

weft_status try_kernel(fixture *on, const char *text, const weft_options *options, weft_kernel **out, weft_diag *diag)
{
    weft_program *program;
    weft_status status = weft_program_parse("test.weft", text, strlen(text), &program, diag);
    if (!status)
        status = weft_kernel_create(on->context, program, NULL, options, out, diag);
    weft_program_destroy(program);
    assert_in_range(on->kernel_count, 0, MAX_OWNED - 1);
    if (!status)
        on->kernels[on->kernel_count++] = *out;
    return status;
}

weft_kernel *make_kernel(fixture *on, const char *text, const char *settings)
{
    weft_diag diag;
    weft_kernel *kernel = NULL;
    weft_options *options = make_options(settings);
    assert_ok(try_kernel(on, text, options, &kernel, &diag));
    weft_options_destroy(options);
    return kernel;
}

void *on_device(fixture *on, const void *values, size_t bytes)
{
    weft_diag diag;
    void *address;
    assert_in_range(on->buffer_count, 0, MAX_OWNED - 1);
    assert_ok(weft_memory_allocate(on->context, bytes, &address, &diag));
    on->buffers[on->buffer_count++] = address;
    if (values)
        assert_ok(weft_memory_upload(on->context, address, values, bytes, NULL, &diag));
    return address;
}

void fetch(const fixture *on, void *to, const void *address, size_t bytes)
{
    weft_diag diag;
    assert_ok(weft_memory_download(on->context, to, address, bytes, NULL, &diag));
}

void assert_on_device(const fixture *on, const void *address, const void *expected, size_t bytes)
{
    void *found = test_malloc(bytes);
    fetch(on, found, address, bytes);
    assert_memory_equal(found, expected, bytes);
    test_free(found);
}

weft_status complete(weft_kernel *kernel, const weft_argument *arguments, weft_diag *diag)
{
    weft_status status = weft_kernel_run(kernel, arguments, weft_kernel_param_count(kernel), NULL, diag);
    return status ? status : weft_kernel_synchronize(kernel, NULL, diag);
}

weft_call call_of(const weft_kernel *kernel, const weft_argument *arguments)
{
    return (weft_call){
        .struct_bytes = sizeof(weft_call), .arguments = arguments, .argument_count = weft_kernel_param_count(kernel)};
}
