/* A device for the tests of the public API, and the kernels and memory that one test makes on it. */
#ifndef WEFT_TESTS_API_FIXTURE_H
#define WEFT_TESTS_API_FIXTURE_H

#include "base/arena.h"
#include "support/test.h"

#include <weft/weft.h>

enum { EXIT_SKIPPED = 77, MAX_OWNED = 64 };

typedef struct fixture {
    weft_context *context;
    const void *row; /* Of a test that comes from a table. */
    weft_kernel *kernels[MAX_OWNED];
    void *buffers[MAX_OWNED];
    int kernel_count, buffer_count;
} fixture;

/* Opens the target, and runs each test with a fixture as its state; a test's initial state becomes the row. */
int run_on_target(const char *target, const struct CMUnitTest *tests, int count);
bool is_target(const fixture *on, const char *target);

/* Each word of `settings` is NAME=VALUE to define, or NAME to make dynamic. */
weft_options *make_options(const char *settings);
weft_status try_kernel(fixture *on, const char *text, const weft_options *options, weft_kernel **out, weft_diag *diag);
weft_kernel *make_kernel(fixture *on, const char *text, const char *settings);

void *on_device(fixture *on, const void *values, size_t bytes);
void fetch(const fixture *on, void *to, const void *address, size_t bytes);
void assert_on_device(const fixture *on, const void *address, const void *expected, size_t bytes);

/* Runs and synchronises. */
weft_status complete(weft_kernel *kernel, const weft_argument *arguments, weft_diag *diag);
weft_call call_of(const weft_kernel *kernel, const weft_argument *arguments);

#define LIST(...) ((const int64_t[]){__VA_ARGS__})

#endif
