/* Fill values and outliers that no one has declared, and fields that only look as if they had some. */
#include "bwc/specials.h"
#include "fixture.h"

#include <float.h>

enum { WIDTH = 48, ROWS = 40, COUNT = WIDTH * ROWS * 4 };

typedef enum { NOWHERE, POINT, FEW, CORNER, EDGE, SCATTERED, MOST, EVERY_100TH } place;

static bool is_in(place where, i64 index, int salt)
{
    u32 seed = (u32)(index * index), noise = next_random(&seed) >> 8;
    switch (where) {
    case POINT: return index == 1234 + salt;
    case FEW: return index % 1500 == 77 + salt;
    case CORNER: return index % WIDTH < 20 && index / WIDTH % ROWS < 25;
    case EDGE: return index % WIDTH >= 41;
    case SCATTERED: return noise % 16 == 0;
    case MOST: return index >= 60;
    case EVERY_100TH: return index % 101 == salt;
    default: return false;
    }
}

typedef struct blemish {
    place where;
    double value, spread; /* With a spread, each point has a value of its own, of so many octaves more. */
} blemish;

static const struct {
    const char *name;
    double offset, scale;
    blemish blemishes[4];
} cases[] = {
    {"netCDF's", 280, 5, {{CORNER, 9.96921e36, 0}}},
    {"scattered", 0, 1, {{SCATTERED, -1e10, 0}}},
    {"nearly all", 280, 5, {{MOST, 1e20, 0}}},
    {"nearly all, and small", 280, 5, {{MOST, -777, 0}}},
    {"beside a constant", 0, 0, {{CORNER, -9999, 0}, {EDGE, 1e20, 0}}},
    {"hiding the field", 280, 5, {{MOST, 1e36, 0}, {EDGE, -1e37, 0}}},
    {"and no field", 9.96921e36, 0, {{CORNER, 1e35, 0}}},
    {"zero", 280, 15, {{CORNER, 0, 0}}},
    {"several", 280, 5, {{CORNER, -1e10, 0}, {EDGE, 0, 0}, {SCATTERED, 1e20, 0}, {FEW, NAN, 0}}},
    {"close to each other", 0, 700, {{CORNER, -8888, 0}, {EDGE, -7777, 0}, {FEW, INFINITY, 0}}},
    {"conventional, just below", 50000, 25000, {{FEW, -999, 0}}},
    {"conventional, amid the values", 0, 600, {{CORNER, -999, 0}}},
    {"beside tiny values", 3e-9, 1e-9, {{EDGE, -1, 0}}},
    {"one outlier", 0, 1, {{POINT, 3e4, 0}}},
    {"the type's ends", 0, 1, {{POINT, FLT_MAX, 0}, {FEW, -FLT_MAX, 0}}},
    {"garbage", 280, 5, {{EVERY_100TH, 1e15, 60}, {FEW, -1e12, 60}, {CORNER, -999, 0}}},
    {"garbage among zeros", 0, 0, {{EVERY_100TH, 1e15, 60}}},
};

/* `holes` gets NaN where the field has its blemishes. */
static weft_bwc_field spoiled_field(int k, weft_type type, weft_bwc_field *holes)
{
    weft_bwc_field field = wavy_field(type, (int64_t[BWC_AXES]){WIDTH, ROWS, 4}, 1);
    *holes = wavy_field(type, field.size, 1);
    u32 seed = 5;
    for (i64 index = 0; index < COUNT; index++) {
        set_value(&field, index, cases[k].offset + cases[k].scale * value_at(&field, index));
        set_value(holes, index, value_at(&field, index));
        for (int salt = 0; salt < WEFT_COUNT(cases[k].blemishes); salt++) {
            const blemish *each = &cases[k].blemishes[salt];
            if (is_in(each->where, index, salt)) {
                set_value(&field, index, each->value * exp2(each->spread * next_random(&seed) * 0x1p-24));
                set_value(holes, index, NAN);
            }
        }
    }
    return field;
}

static void assert_spared(int k, const weft_bwc_field *field, const weft_bwc_field *holes, const weft_bwc_field *back,
                          double most_error)
{
    int width = weft_type_bytes(field->type);
    for (i64 index = 0; index < COUNT; index++)
        if (isnan(value_at(holes, index)) &&
            memcmp((char *)field->values + index * width, (char *)back->values + index * width, (size_t)width) != 0)
            fail_msg("%s: %g comes back as %g", cases[k].name, value_at(field, index), value_at(back, index));
    if (!(largest_error(holes, back) <= most_error))
        fail_msg("%s: an error of %g, not %g", cases[k].name, largest_error(holes, back), most_error);
}

/* With a little more size for the values themselves, the rest comes back as well as it does beside NaN. */
static void finds_them_at_a_rate(void **state)
{
    (void)state;
    for (int k = 0; k < 2 * WEFT_COUNT(cases); k++) {
        weft_bwc_field holes, field = spoiled_field(k / 2, k / 2 % 2 == k % 2 ? WEFT_F32 : WEFT_F64, &holes);
        weft_bwc_field ideal = round_trip(&holes, (weft_bwc_settings){RATES(3), .is_fast = k % 2}, NULL);
        weft_bwc_field back = round_trip(&field, (weft_bwc_settings){RATES(4.5), .is_fast = k % 2}, NULL);
        assert_spared(k / 2, &field, &holes, &back, 1.5 * largest_error(&holes, &ideal));
    }
}

static void finds_them_under_a_bound_and_in_tiles(void **state)
{
    (void)state;
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_bwc_field holes, field = spoiled_field(k, WEFT_F32, &holes);
        weft_bwc_settings settings = {
            .has_max_error = 1, .max_error = cases[k].scale / 100, .is_fast = k % 2, .tile = {0, 0, 2}};
        weft_bwc_buffer stream;
        weft_bwc_field back = round_trip(&field, settings, &stream);
        assert_spared(k, &field, &holes, &back, settings.max_error);
        assert_true(stream.size_bytes < COUNT * 5 / 8);
    }
}

static void finds_each_parameters_own(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){64, 32}, 3);
    const double fills[] = {1e20, -1e10, 0.5};
    for (i64 index = 0; index < field_count(&field); index++)
        if (index % 64 < 40)
            set_value(&field, index, fills[index / (64 * 32)]);
    weft_bwc_buffer stream;
    weft_bwc_field back =
        round_trip(&field, (weft_bwc_settings){RATES(4), .has_fill = 1, .fill = 0.5, .tile = {32}}, &stream);
    assert_true(largest_error(&field, &back) < 0.01);
    weft_bwc_field half = decompressed(tested_codec(), stream, (weft_bwc_selection){.reduce = 1, .start = {18}});
    for (i64 index = 0; index < field_count(&half); index++)
        assert_int_equal(value_at(&half, index) == (float)fills[index / (14 * 16)], index % 14 < 2);
}

/* So few values lie in this range that many would otherwise decode to the fill value. */
static void no_value_turns_into_the_fill(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){WIDTH, ROWS, 4}, 1);
    for (i64 index = 0; index < COUNT; index++) {
        set_value(&field, index, 280 + value_at(&field, index) / 1000);
        if (value_at(&field, index) == 280 || is_in(CORNER, index, 0))
            set_value(&field, index, is_in(CORNER, index, 0) ? 280 : 280.0001);
    }
    for (int is_fast = 0; is_fast < 2; is_fast++) {
        weft_bwc_field back =
            round_trip(&field, (weft_bwc_settings){RATES(1), .has_fill = 1, .fill = 280, .is_fast = is_fast}, NULL);
        for (i64 index = 0; index < COUNT; index++)
            assert_int_equal(value_at(&back, index) == 280, is_in(CORNER, index, 0));
    }
}

static void refuses_a_rate_that_cannot_hold_them(void **state)
{
    (void)state;
    weft_diag diag;
    weft_bwc_field holes, field = spoiled_field(1, WEFT_F32, &holes);
    weft_bwc_settings settings = {sizeof settings, RATES(0.4)};
    weft_bwc_buffer room = {weft_alloc(&test_arena, COUNT, 1), COUNT, 0};
    assert_int_equal(weft_bwc_compress(tested_codec(), &field, &settings, room, &room.size_bytes, &diag),
                     WEFT_ERR_ARGUMENT);
    assert_contains(diag.message, "exact values need at least");
}

enum {
    SMOOTH_POWERS,
    NOISY_POWERS,
    HEAVY_TAIL,
    RAIN,
    TWO_PHASES,
    ROUNDED_PHASES,
    LADDER,
    STEP,
    LEVELS,
    RAMP,
    SPIKE,
    SHAPES
};

static double shaped(int shape, double wave, double noise, i64 index)
{
    switch (shape) {
    case SMOOTH_POWERS: return pow(10, 9 * wave);
    case NOISY_POWERS: return pow(10, 40 * noise - 20);
    case HEAVY_TAIL: return 1 / (noise + 0.002);
    case RAIN: return pow(fmax(wave + noise - 1.3, 0), 2);
    case TWO_PHASES: return wave > 0.5 ? 1000 + wave : 1.2 + wave / 100;
    case ROUNDED_PHASES: return (wave > 0.5 ? 1000 : 1.2) * (1 + noise * 3e-7);
    case LADDER: return pow(3, (double)(index % WIDTH));
    case STEP: return wave > 0 ? 255 : 0;
    case LEVELS: return round(2 * wave);
    case RAMP: return (double)(index + 10000 - COUNT);
    default: return index == 1234;
    }
}

static void finds_none_in_a_field_that_has_none(void **state)
{
    (void)state;
    bwc_engine *engine = &tested_codec()->engine;
    engine->arena = &test_arena;
    for (int shape = 0; shape < SHAPES; shape++) {
        weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){WIDTH, ROWS, 4}, 1);
        u32 seed = 3;
        double ranges[2], low = INFINITY, high = -INFINITY;
        for (i64 index = 0; index < COUNT; index++) {
            set_value(&field, index, shaped(shape, value_at(&field, index), next_random(&seed) * 0x1p-24, index));
            low = fmin(low, value_at(&field, index));
            high = fmax(high, value_at(&field, index));
        }
        bwc_format format;
        weft_bwc_choose_format(&test_arena, &field, &(weft_bwc_settings){0}, false, &format);
        format.ranges = ranges;
        bwc_tile tile = weft_bwc_tile(&format, 0);
        bwc_view view = weft_bwc_view(engine, &field, &tile.box, &tile.box);
        weft_bwc_transfer(engine, &view, &field, &tile.box, true);
        i64 count = weft_bwc_find_specials(engine, &tile, &view, 0, INT64_MAX)->count;
        if (count || ranges[0] != low || ranges[1] != high)
            fail_msg("shape %d has %lld special values, and the range %g to %g", shape, count, ranges[0], ranges[1]);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_them_at_a_rate),
        cmocka_unit_test(finds_them_under_a_bound_and_in_tiles),
        cmocka_unit_test(finds_each_parameters_own),
        cmocka_unit_test(no_value_turns_into_the_fill),
        cmocka_unit_test(refuses_a_rate_that_cannot_hold_them),
        cmocka_unit_test(finds_none_in_a_field_that_has_none),
    };
    start_fixture(argc, argv);
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
