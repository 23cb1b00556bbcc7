/* The choice of the second schedule, for a GPU that need not be here. */
#include "compile/compile.h"
#include "lang/lang.h"
#include "runtime/device.h"
#include "support/test.h"

#include <string.h>

#define PRODUCT(size) \
    "kernel k(A: f16[" #size "," #size "]) -> (C: f16[" #size "," #size "]) { C[i,j] = sum[k](A[i,k] * A[j,k]) }"
#define ATTENTION                                                  \
    "kernel k(Q: bf16[64,4096,128]) -> (O: bf16[64,4096,128]) {\n" \
    "let w[b,i,j] = exp(sum[d](Q[b,i,d] * Q[b,j,d]))\n"            \
    "O[b,i,d] = sum[j](bf16(w[b,i,j]) * Q[b,j,d]) }"

typedef struct row {
    const char *source;
    int64_t most_workspace_bytes;
    const char *has, *lacks; /* Words of the schedule. */
} row;

static const row rows[] = {
    {PRODUCT(256), INT64_MAX, "scalar tile=1,128 threads=1,128\n", "tile_k"}, /* Little work: plain. */
    {PRODUCT(2048), INT64_MAX, "scalar tile=64,64", "stream_k"},              /* It compiles quickly. */
    {PRODUCT(32768), INT64_MAX, "wgmma", "scalar"},                           /* The scalar units would take seconds. */
    {ATTENTION, INT64_MAX, "scalar", "wgmma"},
    {ATTENTION, 1 << 30, "fuse=back_to_back", "unit=mma"}, /* Its weights would not fit. */
    {"kernel k(X: f32[100000000]) -> (s: f32) { s = sum[i](X[i]) }", INT64_MAX, "split", "tile"},
};

static void check_row(weft_arena *arena, void *data)
{
    const row *r = data;
    const weft_syntax *syntax = weft_lang_parse(arena, "k.weft", r->source, strlen(r->source));
    weft_request request = {.tree =
                                weft_lang_bind(arena, weft_lang_find(arena, syntax, NULL), &(weft_lang_bindings){0})};
    assert_int_equal(weft_machine_named("sm_90a", &request.machine, NULL), WEFT_OK);
    const char *first = weft_compile(arena, &request, NULL)->schedule;
    const char *second = weft_compile_second(arena, &request, first, r->most_workspace_bytes)->schedule;
    assert_string_not_equal(first, second);
    assert_string_not_equal(second, weft_compile_second(arena, &request, second, r->most_workspace_bytes)->schedule);
    if (!strstr(second, r->has) || strstr(second, r->lacks))
        fail_msg("%s\n%s", r->source, second);
}

static void is_simple_where_that_is_cheap_and_never_the_first(void **state)
{
    (void)state;
    for (int k = 0; k < WEFT_COUNT(rows); k++) {
        weft_arena arena = {0};
        weft_diag diag;
        if (weft_try(&arena, &diag, check_row, (void *)&rows[k]))
            fail_msg("%s", diag.message);
        weft_arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(is_simple_where_that_is_cheap_and_never_the_first)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
