/* The verdict on results that are spoiled in memory, with so little effort that the interpreter samples few elements.
 */
#include "base/number.h"
#include "eval/eval.h"
#include "lang/lang.h"
#include "support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 20000, TILE_START = 12345, TILE = 8, LITTLE_WORK = 20000, X = 0, Y = 1, Z = 2, PARAMS = 3 };

typedef enum { SOUND, NAN_TILE, FINITE_TILE, DOUBLED_TILE, ONE_NUDGED, ONE_OFF_BY_ONE, UNWRITTEN, NOISE } fault;

typedef struct row {
    const char *name, *type, *value; /* Of Y[i]. */
    fault result, baseline;
    weft_status verdict;
    const char *words; /* Of the message. */
} row;

#define CHAOS(steps) "fold[t in 0.." #steps "](s = abs(X[i]), 3.9 * s * (1 - s))"

static const row rows[] = {
    {"right", "f32", "2 * X[i]", SOUND, SOUND, WEFT_OK, ""},
    {"right with NaN", "f32", "sqrt(X[i])", SOUND, SOUND, WEFT_OK, ""},
    {"right with infinities", "f16", "X[i] < 0 ? -inf : X[i]", SOUND, SOUND, WEFT_OK, ""},
    {"right within rounding", "f32", "exp(X[i])", NOISE, SOUND, WEFT_OK, ""},
    {"right beside a wrong baseline", "f32", "2 * X[i]", SOUND, FINITE_TILE, WEFT_OK, ""},
    {"right with a near tie", "i32", "i == 12345 ? i32(exp(log(f32(i)))) : i", ONE_OFF_BY_ONE, SOUND, WEFT_OK, ""},
    {"NaN", "f32", "2 * X[i]", NAN_TILE, SOUND, WEFT_ERR_CHECK, "is nan, but"},
    {"NaN in both", "bf16", "2 * X[i]", NAN_TILE, NAN_TILE, WEFT_ERR_CHECK, "is nan, but"},
    {"NaN among right ones", "f64", "sqrt(X[i])", NAN_TILE, SOUND, WEFT_ERR_CHECK, "is nan, but"},
    {"NaN in both among infinities", "f32", "X[i] < 0 ? inf : 1", NAN_TILE, NAN_TILE, WEFT_ERR_CHECK, "is nan, but"},
    {"finite", "f16", "2 * X[i]", FINITE_TILE, SOUND, WEFT_ERR_CHECK, "is 5, but"},
    {"slight", "f32", "exp(X[i])", ONE_NUDGED, NOISE, WEFT_ERR_CHECK, "Y[12345] is"},
    {"small", "f32", "exp(X[i]) * (i / 1000 == 12 ? 1e-20 : 1)", DOUBLED_TILE, NOISE, WEFT_ERR_CHECK, "Y[123"},
    {"one integer", "i64", "i + 4611686018427387904", ONE_OFF_BY_ONE, SOUND, WEFT_ERR_CHECK,
     "Y[12345] is 4611686018427400250, but the interpreter gives 4611686018427400249"},
    {"unwritten", "f32", "2 * X[i]", UNWRITTEN, SOUND, WEFT_ERR_CHECK, "Y[123"},
    {"unwritten in both", "u8", "255", UNWRITTEN, UNWRITTEN, WEFT_ERR_CHECK, "Y[123"},
    {"unwritten -1", "i32", "-1", UNWRITTEN, SOUND, WEFT_ERR_CHECK, "Y[123"},
    {"unwritten true", "bool", "X[i] < 2", UNWRITTEN, SOUND, WEFT_ERR_CHECK, "Y[123"},
    {"chaotic", "f32", CHAOS(100), SOUND, SOUND, WEFT_ERR_UNVERIFIED, "any value"},
    {"chaotic with a useless bound", "f32", "fold[t in 0..30](s = X[i], 2.1 * s - 1.1 * s)", SOUND, SOUND,
     WEFT_ERR_UNVERIFIED, "any value"},
    {"chaotic and different", "f32", CHAOS(100), FINITE_TILE, SOUND, WEFT_ERR_UNVERIFIED, "8 elements of Y differ"},
    {"half chaotic", "f32", "i < 10000 ? 1 : " CHAOS(50), SOUND, SOUND, WEFT_OK, ""},
    {"half chaotic and different", "f32", "i < 10000 ? 1 : " CHAOS(50), FINITE_TILE, SOUND, WEFT_ERR_UNVERIFIED,
     "8 elements"},
    {"NaN where it is chaotic", "f32", "i / 100 != 123 ? 1 : " CHAOS(50), NAN_TILE, SOUND, WEFT_ERR_UNVERIFIED,
     "is nan or"},
    {"chaotic and unwritten", "f32", CHAOS(100), UNWRITTEN, SOUND, WEFT_ERR_CHECK, "Y[12345] was not written"},
};

typedef struct trial {
    weft_arena arena;
    char source[512];
    const weft_tree *tree;
    void *result[PARAMS], *baseline[PARAMS];
    weft_comparison found;
    weft_diag diag;
} trial;

/* The result and the baseline start as zeros. */
static void bind(weft_arena *arena, void *data)
{
    trial *t = data;
    const weft_syntax *syntax = weft_lang_parse(arena, "k.weft", t->source, strlen(t->source));
    t->tree = weft_lang_bind(arena, weft_lang_find(arena, syntax, NULL), &(weft_lang_bindings){0});
    for (int p = 0; p < PARAMS; p++) {
        t->result[p] = WEFT_NEW_ARRAY(arena, double, N);
        t->baseline[p] = p == X ? t->result[p] : WEFT_NEW_ARRAY(arena, double, N);
    }
    for (int k = 0; k < N; k++)
        ((float *)t->result[X])[k] = (float)sin(k + 1);
}

/* Every kernel also has an output Z that the interpreter can decide, and which must not make up for Y. */
static void begin(trial *t, const char *type, const char *statement)
{
    *t = (trial){0};
    snprintf(t->source, sizeof t->source, "kernel k(X: f32[%d]) -> (Y: %s[%d], Z: f32[%d]) {\n%s\nZ[i] = 0 }", N, type,
             N, N, statement);
    if (weft_try(&t->arena, &t->diag, bind, t))
        fail_msg("%s", t->diag.message);
}

static void spoil(weft_type type, void *array, fault kind, bool is_baseline)
{
    int count = kind == NOISE ? N : kind == ONE_NUDGED || kind == ONE_OFF_BY_ONE ? 1 : TILE;
    for (int k = kind == NOISE ? 0 : TILE_START; kind != SOUND && count--; k++) {
        weft_number n = weft_number_load(type, array, k);
        switch (kind) {
        case NAN_TILE: n.f = NAN; break;
        case FINITE_TILE: n.f = 5; break;
        case DOUBLED_TILE: n.f *= 2; break;
        case ONE_NUDGED: n.f *= 1.00002; break;
        case ONE_OFF_BY_ONE: n.i++; break;
        default: n.f = nextafterf((float)n.f, k % 2 ? 9 : -9); break;
        }
        size_t bytes = (size_t)weft_types[type].bytes;
        if (kind == UNWRITTEN)
            memset((char *)array + (size_t)k * bytes, weft_poison_byte(type, is_baseline), bytes);
        else
            weft_number_store(type, array, k, n);
    }
}

static weft_status judge(trial *t, const weft_effort *effort, bool has_baseline)
{
    weft_reference *reference;
    weft_status status =
        weft_reference_create(t->tree, NULL, (const void *const *)t->result, 0, 0, effort, &reference, &t->diag);
    if (!status)
        status =
            weft_reference_compare(reference, (const void *const *)t->result,
                                   has_baseline ? (const void *const *)t->baseline : NULL, effort, &t->found, &t->diag);
    weft_reference_destroy(reference);
    return status;
}

static void judges_every_element(void **state)
{
    (void)state;
    for (const row *r = rows; r < rows + WEFT_COUNT(rows); r++) {
        trial t;
        char statement[256];
        snprintf(statement, sizeof statement, "Y[i] = %s", r->value);
        begin(&t, r->type, statement);
        weft_type type = t.tree->tensors[Y]->type;
        assert_int_equal(weft_interpret(t.tree, NULL, t.result, 0, NULL), WEFT_OK);
        memcpy(t.baseline[Y], t.result[Y], N * sizeof(double));
        spoil(type, t.result[Y], r->result, false);
        spoil(type, t.baseline[Y], r->baseline, true);
        weft_status status = judge(&t, &(weft_effort){.work = LITTLE_WORK}, true);
        if (status != r->verdict || !strstr(t.diag.message, r->words))
            fail_msg("%s: status %d, \"%s\"", r->name, status, t.diag.message);
        assert_true(t.found.elements == 2 * N && t.found.compared < N);
        assert_int_equal(t.found.is_baseline_wrong, r->baseline != SOUND && r->baseline != NOISE);
        if (!status)
            assert_int_equal(t.found.compared + t.found.agreed + (r->result == ONE_OFF_BY_ONE), 2 * N);
        weft_arena_free(&t.arena);
    }
}

static void does_not_pass_samples_alone(void **state)
{
    (void)state;
    trial t;
    begin(&t, "f32", "Y[i] = 0");
    assert_int_equal(judge(&t, &(weft_effort){.work = LITTLE_WORK}, false), WEFT_ERR_UNVERIFIED);
    assert_non_null(strstr(t.diag.message, "were compared with nothing"));
    assert_int_equal(judge(&t, &(weft_effort){.work = WEFT_WORK_PER_SECOND}, false), WEFT_OK);
    assert_int_equal(t.found.compared, 2 * N);
    weft_arena_free(&t.arena);
}

/* None of these would end in a day. An effort of hours shows that the interpreter knows so before it spends it. */
static const char *const endless[] = {
    "Y[i] = sum[r in 0..1000000000000000](X[i] * r)",
    "Y[i] = max[r in 0..1000000000000000](sum[k](X[k] * r))",
    "Y[i] = fold[t in 0..1000000000000000](s = X[i], 0.5 * s)",
    "Y[i] = 0\nlet p[n, a in 0..1000000, b in 0..1000000] = X[n]\nY[(n + a + b) % 100] += p[n,a,b]",
};

static void leaves_what_it_cannot_afford_to_the_baseline(void **state)
{
    (void)state;
    const weft_effort hours = {.work = 10000LL * WEFT_WORK_PER_SECOND};
    for (int k = 0; k < WEFT_COUNT(endless); k++) {
        trial t;
        begin(&t, "f32", endless[k]);
        assert_int_equal(judge(&t, &hours, true), WEFT_OK);
        assert_true(t.found.compared == N && t.found.agreed == N);
        spoil(WEFT_F32, t.result[Y], FINITE_TILE, false);
        assert_int_equal(judge(&t, &hours, true), WEFT_ERR_UNVERIFIED);
        assert_non_null(strstr(t.diag.message, "(Y[12345] is 5 or 0), and the interpreter would take too long"));
        spoil(WEFT_F32, t.result[Y], UNWRITTEN, false);
        assert_int_equal(judge(&t, &hours, true), WEFT_ERR_CHECK);
        weft_arena_free(&t.arena);
    }
}

/* Its first steps are short, so nothing shows how long it is. */
static const char sudden[] = "Y[i] = sum[a in 0..9](fold[t in 0..9](s = X[i], sum[r in 0..(a > 5 ? 1000 : 0), "
                             "q in 0..(r > 9 ? 1000000000000 : 0)](s)))";

static int stops_when_asked_again(void *asks)
{
    return ++*(int *)asks > 1;
}

static void ends_at_each_limit(void **state)
{
    (void)state;
    trial t;
    int asks = 0;
    begin(&t, "f32", sudden);
    assert_int_equal(judge(&t, &(weft_effort){.work = LITTLE_WORK}, true), WEFT_OK);
    assert_int_equal(judge(&t, &(weft_effort){.work = INT64_MAX / 4, .deadline = 1e-9}, true), WEFT_OK);
    weft_watch watch = {.asks_to_stop = stops_when_asked_again, .data = &asks};
    assert_int_equal(judge(&t, &(weft_effort){.work = INT64_MAX / 4, .watch = &watch}, true), WEFT_ERR_INTERRUPTED);
    weft_arena_free(&t.arena);
}

static void samples_the_start_of_a_long_scan(void **state)
{
    (void)state;
    trial t;
    begin(&t, "f32", "Y[i] = fold[t in 0..i+1](s = f32(0), s * X[t])");
    for (int k = 1; k < N; k++)
        ((float *)t.result[Y])[k] = ((float *)t.baseline[Y])[k] = 1;
    assert_int_equal(judge(&t, &(weft_effort){.work = LITTLE_WORK}, true), WEFT_ERR_CHECK);
    weft_arena_free(&t.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(judges_every_element),
        cmocka_unit_test(does_not_pass_samples_alone),
        cmocka_unit_test(leaves_what_it_cannot_afford_to_the_baseline),
        cmocka_unit_test(ends_at_each_limit),
        cmocka_unit_test(samples_the_start_of_a_long_scan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
