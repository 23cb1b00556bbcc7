/* What hardware a kernel becomes, and what is refused. None of this needs a simulator. */
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <weft/weft.h>

/* Gives the explanation, or the message of a refusal. */
static const char *describe(const char *source, int lanes, weft_status expected)
{
    static char text[4096];
    weft_diag diag;
    weft_context *context;
    weft_program *program;
    weft_options *options;
    weft_kernel *kernel;
    weft_description plan = {.struct_bytes = sizeof plan};
    assert_ok(weft_context_open("verilog", 1, &context, &diag));
    assert_ok(weft_program_parse("k.weft", source, strlen(source), &program, &diag));
    assert_ok(weft_options_create(&options, &diag));
    assert_ok(weft_options_set(options, WEFT_OPTION_LANES, lanes, &diag));
    weft_status status = weft_kernel_create(context, program, NULL, options, &kernel, &diag);
    if (!status)
        assert_ok(weft_kernel_describe(kernel, NULL, &plan, &diag));
    snprintf(text, sizeof text, "%s", status ? diag.message : plan.explanation);
    if (status != expected)
        fail_msg("%s\ngives:\n%s", source, text);
    weft_kernel_destroy(kernel);
    weft_options_destroy(options);
    weft_program_destroy(program);
    weft_context_destroy(context);
    return text;
}

#define PICTURE(mode, body) "kernel k(X: u8[1000,2000] " mode ") -> (Y: u8[1000,2000]) {\n" body "\n}"
#define WINDOW(radius) "Y[y,x] = sum[r in -" #radius ".." #radius "+1, s in -" #radius ".." #radius "+1](X[y+r,x+s])"
#define STEP "U[y,x] = U[y-1,x] + U[y+1,x] + U[y,x-1] + U[y,x+1] + F[y,x]\n"
#define SOLVER(body) "kernel k(U: f32[1000,2000] zero, F: f32[1000,2000]) -> (U) {\n" body "}"
#define PRODUCT(m, n, k)                                                         \
    "kernel k(A: i8[" #m "," #k "], B: i8[" #k "," #n "]) -> (C: i32[" #m "," #n \
    "]) { C[i,j] = sum[k](A[i,k] * B[k,j]) }"

/* The least is the distance from a stencil's first read to its last. A few ticks of each line lie in registers. */
static void buffers_have_the_least_size(void **state)
{
    (void)state;
    static const struct {
        const char *source;
        int lanes;
        long long bits;
    } cases[] = {
        {PICTURE("", "Y[y,x] = X[y,x] * 3"), 1, 0},
        {PICTURE("clamp", WINDOW(1)), 1, 2 * 2000 * 8},
        {PICTURE("mirror", WINDOW(2)), 1, 4 * 2000 * 8},
        {PICTURE("(clamp, wrap)", WINDOW(1)), 1, 3 * 2000 * 8},
        {PICTURE("zero", WINDOW(1)), 4, 2 * 2000 * 8},
        {PICTURE("zero", "Y[y,x] = X[y+3,x] - X[y+2,x]"), 1, 2000 * 8},
        /* The narrower side of an operator is the one to delay. */
        {PICTURE("", "let t[y,x] = X[y,x] * X[y,x]\nY[y,x] = y > 0 ? t[y-1,x] >> 3 : 0"), 1, 2000 * 8},
        {PICTURE("", "Y[y,x] = X[y,x] + (y > 0 && X[y-1,x] > 9)"), 1, 2000},
        /* F is taken when the first step needs it, and waits a line for each later one. */
        {SOLVER(STEP), 1, 2 * 2000 * 32},
        {SOLVER(STEP STEP STEP), 1, (3 * 2 + 2) * 2000 * 32},
        {"kernel k(U: u8[9,50,40]) -> (V: u8[7,48,38]) { V[z,y,x] = max[a in 0..3, b in 0..3](U[z+a,y+b,x]) }", 1,
         (2 * 50 + 2) * 40 * 8},
        {"kernel k(X: f32[1000,2000]) -> (R: f32[1000], s: f32) { R[i] = sum[j](X[i,j])\ns = sum[i](R[i]) }", 1, 0},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const char *text = describe(cases[k].source, cases[k].lanes, WEFT_OK);
        long long bits = strtoll(strstr(text, "storage") + strlen("storage"), NULL, 10);
        if (llabs(bits - cases[k].bits) > cases[k].bits / 50)
            fail_msg("%s\nshould have about %lld bits:\n%s", cases[k].source, cases[k].bits, text);
    }
}

static void designs_have_their_shape(void **state)
{
    (void)state;
    static const struct {
        const char *source;
        int lanes;
        const char *part;
    } cases[] = {
        {PICTURE("clamp", WINDOW(1)), 8, "a frame every 250000 clocks, back to back: 1 beat a clock"},
        {PICTURE("clamp", WINDOW(2)), 1, "operators  8 integer adders\n"}, /* A column's sum is made once. */
        {PICTURE("clamp", WINDOW(1)), 3, "with only 2 in a row's last"},
        {PRODUCT(8, 8, 8), 0, "8 x 8 cells, each with 1 of"},
        {PRODUCT(8, 8, 8), 0, "a frame every 8 clocks"},
        {PRODUCT(8, 8, 8), 0, " 64 integer multipliers"},
        {PRODUCT(4, 4, 1000), 4, "a frame every 1000 clocks"},
        {PRODUCT(100, 16, 16), 2, "2 x 16 cells, each with 8 of"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        assert_contains(describe(cases[k].source, cases[k].lanes, WEFT_OK), cases[k].part);
}

static void the_rest_is_refused_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *source, *part;
    } cases[] = {
        {PICTURE("", "Y[y,x] = exp(X[y,x])"), "k.weft:2:10: error: Weft makes no hardware for exp"},
        {PICTURE("", "Y[y,x] = f16(X[y,x])"), "for f16"},
        {PICTURE("", "Y[y,x] = fma(X[y,x], 0.3, 1)"), "for fma"},
        {PICTURE("", "Y[y,x] = 9 * uniform(1, y, x)"), "for uniform"},
        {PICTURE("clamp", WINDOW(1) " / 9.0"), "f64"},
        {PICTURE("wrap", WINDOW(1)), "wrap along the first axis of 'X'"},
        {PICTURE("", "Y[y,x] = X[y,1999-x]"), "a strided or reversed read of 'X'"},
        {PICTURE("", "Y[y,x] = X[y,X[y,x]]"), "a gather"},
        {PICTURE("", "Y[y,x] = sum[k in 0..x+1](X[y,k])"), "a scan"},
        {PICTURE("", "Y[y,x] = fold[k](s = 0, s * 3 + X[y,k])"), "a fold along a stream"},
        {PICTURE("", "Y[y,x] = sum[k](X[y,k] < X[y,x])"), "a stream more than once"},
        {PICTURE("", "Y[y,x] = 0\nY[y,X[y,x]] += 1"), "a scatter"},
        {PICTURE("", "Y[y,x] = X[y,x] + X[y,x+1]"), "a read falls outside 'X'"},
        {PICTURE("", "Y[y,x] = x > 0 ? X[y,x-2] : X[y,x]"), "a read falls outside 'X'"},
        {PICTURE("", "let t[y,x] = X[y,x] - X[y,x+1]\nY[y,x] = t[y,x]"), "a read falls outside 't'"},
        {PICTURE("", "Y[y,x] = X[y,x] ? X[y,x-1] : 0"), "a check at run time"},
        {"const w = [1, 2]\n" PICTURE("", "Y[y,x] = w[X[y,x]]"), "a check at run time"},
        {"kernel k(X: f64[9]) -> (Y: f64[9]) { Y[i] = X[i] }", "for f64"},
        {"kernel k(X: u8[9,9]) -> (Y: u8[9,9]) { Y[i,j] = X[j,i] }", "a transpose"},
        {"kernel k(X: u8[0]) -> (Y: u8[0]) { Y[i] = X[i] }", "an empty array"},
        {"kernel k(X: f32[9000,9000]) -> (Y: f32[9000,9000]) { Y[i,j] = X[i,j] - max[a, b](X[a,b]) }",
         "buffers of more"},
        {PRODUCT(4096, 4096, 4096), "a systolic array of 8 x 4096 cells"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
        assert_contains(describe(cases[k].source, 0, WEFT_ERR_SOURCE), cases[k].part);
    assert_contains(describe(PICTURE("clamp", WINDOW(1)), 65, WEFT_ERR_ARGUMENT), "at most 64 lanes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(buffers_have_the_least_size),
                                       cmocka_unit_test(designs_have_their_shape),
                                       cmocka_unit_test(the_rest_is_refused_by_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
