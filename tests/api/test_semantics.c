/* Results that kernel compilers are known to get wrong, each worked out from the language's rules. */
#include "api/fixture.h"
#include "base/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ARRAYS = 9, LINE_BYTES = 256 };

/* `values` lists each input and then each output, an array that is updated in place in both parts. An array is its
 * elements, where "3*x" stands for three of x. */
static const struct example {
    const char *name, *program, *settings, *values[MAX_ARRAYS];
} examples[] = {
    {"empty reductions give their identities",
     "kernel k(X: f32[2,N], E: f32[N,3]) -> (s: f32[2], m: f32[2], at: i64[2], F: f32[N,3]) {\n"
     "  s[i] = sum[j](X[i,j])\n  m[i] = max[j](X[i,j])\n  at[i] = argmin[j](X[i,j])\n  F[i,j] = E[i,j]\n}",
     "N=0",
     {"", "", "0 0", "-inf -inf", "-1 -1", ""}},
    {"f32 products keep all their bits",
     "kernel k(A: f32[N,N], B: f32[N,N]) -> (C: f32[N,N]) { C[i,j] = sum[k](A[i,k] * B[k,j]) }",
     "N=64",
     {"4096*0x1.0002p0", "4096*1", "4096*0x1.0002p6"}},
    {"narrow floats add up in f32",
     "kernel k(x: f16[N], y: bf16[N]) -> (s: f16, t: bf16) {\n  s = sum[i](x[i])\n  t = sum[i](y[i])\n}",
     "N=3072",
     {"3072*1", "3072*1", "3072", "3072"}},
    {"an axis is longer than a grid's second",
     "kernel k(A: i32[P,1,2]) -> (C: i32[P,1,1]) { C[p,i,j] = sum[k](A[p,i,k] * A[p,j,k]) }",
     "P=70001",
     {"140000*1 3 4", "70000*2 25"}},
    {"NaN propagates, and the first of equals wins",
     "kernel k(X: f32[3,5]) -> (low: f32[3], at: i64[3]) {\n  low[i] = min[j](X[i,j])\n  at[i] = argmin[j](X[i,j])\n}",
     "",
     {"4 -1 nan -7 nan  6 2 9 2 2  5*inf", "nan 2 inf", "2 1 0"}},
    {"lanes past the end add nothing",
     "kernel k(X: f32[N]) -> (s: f32, p: f32, top: f32) {\n"
     "  s = sum[i](X[i] + 2)\n  p = prod[i](X[i])\n  top = max[i](X[i])\n}",
     "N=67",
     {"67*-1", "67", "-1", "-1"}},
    {"a softmax starts with masked entries",
     "kernel k(X: f32[N]) -> (Y: f32[N]) {\n  let top = max[j](X[j])\n  let total = sum[j](exp(X[j] - top))\n"
     "  Y[j] = exp(X[j] - top) / total\n}",
     "N=517",
     {"513*-inf 4*900", "513*0 4*0.25"}},
    {"integer division floors, and survives zero and overflow",
     "kernel k(a: i32[N], b: i32[N]) -> (q: i32[N], r: i32[N]) { (q[i], r[i]) = (a[i] / b[i], a[i] % b[i]) }",
     "N=5",
     {"-9 9 -9 4 -2147483648", "4 -4 -4 0 -1", "-3 -3 2 0 -2147483648", "3 -3 -1 0 0"}},
    {"literals and sizes keep an f64's digits",
     "kernel k(x: f64[N]) -> (y: f64[N], z: f64[N]) { (y[i], z[i]) = (x[i] * 2.718281828459045, x[i] * (1.0 / N)) }",
     "N=3",
     {"3*1", "3*2.718281828459045", "3*0.3333333333333333"}},
    {"stores saturate, wrap and round to even",
     "kernel k(x: f32[N], n: i32[N]) -> (a: u8[N], b: i8[N], h: f16[N]) { (a[i], b[i], h[i]) = (x[i], n[i], n[i]) }",
     "N=4",
     {"-3.5 7.9 1e9 nan", "130 -129 2049 2051", "0 7 255 0", "-126 127 1 3", "130 -129 2048 2052"}},
    {"updates in place read the old values",
     "kernel k(A: i32[2,2], U: i32[5]) -> (A, U) {\n  A[i,j] = A[j,i]\n  U[i in 1..4] = U[i-1] * U[i+1]\n}",
     "",
     {"1 2 3 4", "2 3 5 7 11", "1 3 2 4", "2 10 21 55 11"}},
    {"an index stands twice",
     "kernel k(A: i32[N,N]) -> (d: i32[N], t: i32) {\n  d[i] = A[i,i]\n  t = sum[i](A[i,N-1-i])\n}",
     "N=2",
     {"1 20 300 4000", "1 4000", "320"}},
    {"names are keywords of the targets",
     "kernel main(struct: f32[N], threadIdx: f32[N], global: f32) -> (double: f32[N]) {\n"
     "  double[char] = struct[char] - global * threadIdx[char]\n}",
     "N=2",
     {"5 7", "1 2", "2", "3 3"}},
    {"a reducer works on tuples",
     "reducer both(a, b) from (0, 1) {\n  let (s, p) = a\n  let (t, q) = b\n  (s + t, p * q)\n}\n"
     "kernel k(X: i32[2,3]) -> (s: i32[2], p: i32[2]) { (s[i], p[i]) = both[j]((X[i,j], X[i,j])) }",
     "",
     {"2 3 4 -1 5 6", "9 10", "24 -30"}},
    {"random bits are Philox's", /* The all-ones vector of Random123's known answers starts with 0x408f276d. */
     "kernel k(ones: u64) -> (u: f32) { u = uniform(ones, ones, ones) }",
     "",
     {"18446744073709551615", "0x408f27p-24"}},
    {"a scatter's collisions add up",
     "kernel k(slot: i32[N], w: f32[N]) -> (H: f32[4]) {\n  H[b] = 0.5\n  H[slot[n]] += w[n]\n}",
     "N=1003",
     {"1000*3 0 1 0", "1000*2 5 6 7", "12.5 6.5 0.5 2000.5"}},
    {"each axis has its own boundary, at any distance",
     "const tap = [1, 100]\n"
     "kernel k(A: i32[2,3] (pad(9), mirror)) -> (B: i32[2,3]) { B[y,x] = sum[q](tap[q] * A[y+q, x-5]) }",
     "",
     {"1 2 3 4 5 6", "502 401 502 905 904 905"}},
    {"scans and recurrences keep their order",
     "kernel k(x: i32[N]) -> (s: i32[N], h: i32[N]) {\n  s[i] = sum[j in 0..i+1](x[j])\n"
     "  h[i] = fold[t in 0..i+1](v = 0, 10 * v + x[t])\n}",
     "N=4",
     {"3 1 4 1", "3 4 8 9", "3 31 314 3141"}},
    {"bounds come from data, and may be empty",
     "kernel k(edge: i32[4], v: f32[5]) -> (y: f32[3]) { y[i] = sum[p in edge[i]..edge[i+1]](v[p]) }",
     "",
     {"0 0 3 5", "1 2 4 8 16", "0 7 24"}},
};

static int64_t element_count(const weft_param *param)
{
    int64_t count = 1;
    for (int axis = 0; axis < param->rank; axis++)
        count *= param->dims[axis];
    return count;
}

static size_t array_bytes(const weft_param *param)
{
    return (size_t)element_count(param) * (size_t)weft_type_bytes(param->type);
}

static void *parse_array(const weft_param *param, const char *text)
{
    void *array = test_calloc(array_bytes(param) + 1, 1);
    char words[LINE_BYTES], *rest;
    snprintf(words, sizeof words, "%s", text);
    int64_t at = 0;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const char *star = strchr(word, '*');
        long repeats = star ? strtol(word, NULL, 10) : 1;
        weft_number value;
        assert_true(weft_number_parse(param->type, star ? star + 1 : word, &value));
        assert_true(at + repeats <= element_count(param));
        while (repeats-- > 0)
            weft_number_store(param->type, array, at++, value);
    }
    assert_int_equal(at, element_count(param));
    return array;
}

static void assert_output(const fixture *on, const weft_param *param, const void *address, const char *text)
{
    void *expected = parse_array(param, text), *found = test_malloc(array_bytes(param) + 1);
    fetch(on, found, address, array_bytes(param));
    for (int64_t k = 0; k < element_count(param); k++) {
        double want = weft_number_cast(param->type, WEFT_F64, weft_number_load(param->type, expected, k)).f;
        double got = weft_number_cast(param->type, WEFT_F64, weft_number_load(param->type, found, k)).f;
        if (got != want && !(isnan(got) && isnan(want)))
            fail_msg("element %ld of %s is %.17g, not %.17g", (long)k, param->name, got, want);
    }
    test_free(expected);
    test_free(found);
}

static void gives_the_expected_values(void **state)
{
    fixture *on = *state;
    const struct example *example = on->row;
    const char *const *values = example->values;
    weft_kernel *kernel = make_kernel(on, example->program, example->settings);
    weft_argument arguments[MAX_ARRAYS];
    const weft_param *param;
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++) {
        void *array = param->is_input ? parse_array(param, *values++)
                                      : memset(test_malloc(array_bytes(param) + 1), 0x55, array_bytes(param));
        arguments[p] =
            weft_argument_array(on_device(on, array, array_bytes(param)), param->type, param->rank, param->dims, NULL);
        test_free(array);
    }
    weft_diag diag;
    weft_call call = call_of(kernel, arguments);
    assert_ok(weft_kernel_verify(kernel, &call, NULL, &diag));
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++)
        if (param->is_output)
            assert_output(on, param, arguments[p].data, *values++);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[WEFT_COUNT(examples)];
    for (int k = 0; k < WEFT_COUNT(examples); k++)
        tests[k] = (struct CMUnitTest){
            .name = examples[k].name, .test_func = gives_the_expected_values, .initial_state = (void *)&examples[k]};
    return run_on_target(argc > 1 ? argv[1] : "ref", tests, WEFT_COUNT(tests));
}
