/* Each pass that takes a decision, by itself; and the verifier, on stages that are spoiled by hand. */
#include "lang/lang.h"
#include "stage/notation.h"
#include "support/test.h"

#define PRODUCT(type, term)                 \
    "kernel k(A: " type "[64,48], B: " type \
    "[48,32], s: f32[32], g: f32[48]) -> (C: f32[64,32]) { C[i,j] = sum[k](" term ") }"
#define SMOOTHED                                                                   \
    "kernel k(U: f32[512] clamp) -> (V: f32[512]) {\n"                             \
    "  let t[i in 0..514] = U[i-2] / (2 + U[i-1] * U[i-1]) + exp(U[i]) * U[i+1]\n" \
    "  V[i] = t[i] + t[i+1] + t[i+2] }"

typedef struct {
    const char *pass;
    weft_decision_kind kind;
    const char *source;
    const char *gained, *lost; /* By the printed stages, if the decision is taken. Either may be NULL. */
} example;

static const example examples[] = {
    {"range", WEFT_RANGE, PRODUCT("f32", "k <= j ? A[i,k] * B[k,j] : 0"), "sum[k in 0..j + 1](A[i, k] * B[k, j])", "?"},
    {"range", WEFT_RANGE,
     "kernel k(A: f32[9,50], n: i32[9]) -> (y: f32[9]) { y[i] = max[k](k < n[i] ? A[i,k] : -inf) }",
     "max[k in 0..min(50, i64(n[i]))](A[i, k])", "-inf"},
    {"range", WEFT_RANGE, PRODUCT("f32", "abs(k - j) <= 2 ? A[i,k] * B[k,j] : 0"), "sum[k in max(", "?"},
    {"range", WEFT_RANGE, PRODUCT("f32", "k <= j || k < 5 ? A[i,k] * B[k,j] : 0"), "sum[k in 0..max(j + 1, 5)]", "?"},
    {"trim", WEFT_TRIM,
     "kernel k(S: f32[8,300,300], doc: i32[300]) -> (m: f32[8,300]) { m[h,i] = max[j](doc[i] == doc[j] ? S[h,i,j] : "
     "-inf) }",
     "reach[i]", NULL},
    {"regroup", WEFT_REGROUP,
     "kernel k(A: u8[64,48], B: i8[48,32], z: u8[64]) -> (C: f32[64,32]) { C[i,j] = sum[k]((A[i,k] - z[i]) * B[k,j]) }",
     "(A[i, k] * B[k, j])", "A[i, k] - z[i]"},
    {"extract", WEFT_HOIST,
     "kernel k(X: f32[90,90] zero, w: f32[35]) -> (Y: f32[90,90]) { Y[y,x] = sum[r](w[r] * sum[s](w[s] * X[y+r,x+s])) "
     "}",
     "y in 0..128", NULL},
    {"precompute", WEFT_PRECOMPUTE, PRODUCT("f32", "A[i,k] * cos(B[k,j])"), "table[k, j] = cos(B[k, j])", NULL},
    {"inline", WEFT_RECOMPUTE, SMOOTHED, NULL, "stage t"},
    {"keep", WEFT_KEEP, SMOOTHED, "kept", NULL},
    {"time_tile", WEFT_TIME_TILE, "kernel k(U: f32[99] zero) -> (U) { for t in 0..8 { U[i] = U[i-1] + U[i+1] * t } }",
     "t * 2 + 1", NULL},
    {"unroll", WEFT_UNROLL, "kernel k(X: f32[99,3]) -> (F: f32[99,3]) { F[i,c] = X[i,c] / sum[d](X[i,d] * X[i,d]) }",
     "F[i, 2] =", "c in 0..3"},
    {"regroup", WEFT_REGROUP, PRODUCT("f32", "A[i,k] * s[j] * B[k,j]"), "(A[i, k] * B[k, j])", "A[i, k] * s[j]"},
    {"regroup", WEFT_REGROUP,
     "kernel k(A: f32[90,90], B: f32[90,90], x: f32[90]) -> (y: f32[90]) { y[i] = sum[j, k](A[i,j] * B[j,k] * x[k]) }",
     "sum[k in 0..90](B[j, k] * x[k])", NULL},
    {"regroup", WEFT_REGROUP,
     "kernel k(A: c64[90,90], B: c64[90,90], x: c64[90]) -> (y: c64[90]) { y[i] = sum[j, k](A[i,j] * B[j,k] * x[k]) }",
     "B[j, k, 0] * x[k, 0]", "8100"},
    {"extract", WEFT_STACK,
     "kernel k(A: c64[64,48], B: c64[48,32]) -> (C: c64[64,32]) { C[i,j] = sum[k](A[i,k] * B[k,j]) }",
     "C[i, j / 2, j % 2] = sum[k in 0..96](A[i, k / 2, k % 2] * ", "C[i, j, 1]"},
    {"narrow", WEFT_NARROW, PRODUCT("bf16", "A[i,k] * g[k] * B[k,j]"), "bf16(", NULL},
    {"online", WEFT_ONLINE,
     "kernel k(X: f32[70,20], W: f32[900,20]) -> (y: f32[70]) {\n"
     "  inline let s[i,v] = sum[k](X[i,k] * W[v,k])\n"
     "  let top[i] = max[v](s[i,v])\n"
     "  y[i] = top[i] + log(sum[v](exp(s[i,v] - top[i]))) }",
     "online", NULL},
    {"slabs", WEFT_SLABS,
     "kernel k(X: f32[4096,900]) -> (Y: f32[4096,900]) {\n"
     "  let t[i, j in 0..900] = sum[k in 0..j+1](X[i,k])\n"
     "  Y[i,j] = t[i,899-j] * t[i,j/2] }",
     "slab", NULL},
};

static weft_pipeline *run_until(weft_arena *arena, const char *source, const char *pass, unsigned presumed)
{
    const weft_syntax *syntax = weft_lang_parse(arena, "k.weft", source, strlen(source));
    weft_request *request = WEFT_NEW(arena, weft_request);
    request->tree = weft_lang_bind(arena, weft_lang_find(arena, syntax, NULL), &(weft_lang_bindings){0});
    return weft_run_passes(arena, request, (weft_graph){.presumed = presumed, .slab_kib = 1024, .time_steps = 2}, pass);
}

static void assert_only_in(const char *part, const char *with, const char *without)
{
    if (part && (!strstr(with, part) || strstr(without, part)))
        fail_msg("'%s' should be in\n%sand not in\n%s", part, with, without);
}

static void try_examples(weft_arena *arena, void *data)
{
    (void)data;
    for (const example *e = examples; e < examples + WEFT_COUNT(examples); e++) {
        const weft_pipeline *taken = run_until(arena, e->source, e->pass, 1u << e->kind);
        const char *before = weft_notate_pipeline(run_until(arena, e->source, e->pass, 0));
        assert_null(weft_verify_stages(taken, false));
        assert_only_in(e->gained, weft_notate_pipeline(taken), before);
        assert_only_in(e->lost, before, weft_notate_pipeline(taken));
    }
}

static void spoil_stages(weft_arena *arena, void *data)
{
    static const char *const faults[] = {"no earlier stage writes", "nothing binds", "a store of the wrong type",
                                         "a store that another point reads"};
    (void)data;
    for (int k = 0; k < WEFT_COUNT(faults); k++) {
        weft_pipeline *p = run_until(arena, SMOOTHED, "unfold", 0);
        weft_stage *last = p->stages.items[1];
        weft_store *store = last->stores.items;
        const weft_expr *next = weft_add(p->ir, store->subscripts[0], weft_int(p->ir, 1));
        assert_null(weft_verify_stages(p, true));
        if (k == 0)
            weft_remove_stage(p, 0);
        else if (k == 1)
            store->value = p->stages.items[0]->stores.items->value;
        else
            store->value = k == 2 ? next : weft_read(p->ir, store->buffer, &next, NULL);
        assert_non_null(weft_verify_stages(p, true));
        assert_contains(weft_verify_stages(p, true), faults[k]);
    }
}

static void in_an_arena(void (*work)(weft_arena *arena, void *data))
{
    weft_arena arena = {0};
    weft_diag diag;
    assert_ok(weft_try(&arena, &diag, work, NULL));
    weft_arena_free(&arena);
}

static void a_pass_rewrites_only_if_its_decision_is_taken(void **state)
{
    (void)state;
    in_an_arena(try_examples);
}

static void the_verifier_names_each_fault(void **state)
{
    (void)state;
    in_an_arena(spoil_stages);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pass_rewrites_only_if_its_decision_is_taken),
                                       cmocka_unit_test(the_verifier_names_each_fault)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
