/* Relative bounds, PSNRs, lossless streams and chunks. Whatever the target, it must agree with one CPU thread. */
#include "bwc/kernels/lattice.h"
#include "bwc/planes.h"
#include "fixture.h"

#include <float.h>
#include <zstd.h>

static const double fill = -1e10;

static bool is_valid(double value)
{
    return isfinite(value) && value != fill;
}

typedef struct errors {
    double range, largest, psnr;
} errors;

/* Of one parameter's valid values. The others must be exact. */
static errors compare(const weft_bwc_field *field, const weft_bwc_field *back, int parameter)
{
    i64 points = field_count(field) / field->parameters, count = points;
    double low = INFINITY, high = -INFINITY, largest = 0, squares = 0;
    for (i64 index = parameter * points; index < (parameter + 1) * points; index++) {
        double value = value_at(field, index), error = fabs(value - value_at(back, index));
        if (!is_valid(value)) {
            assert_true(isnan(value) ? isnan(value_at(back, index)) : value == value_at(back, index));
            count--;
            continue;
        }
        low = fmin(low, value);
        high = fmax(high, value);
        largest = isnan(error) ? INFINITY : fmax(largest, error);
        squares += pow(error, 2);
    }
    return (errors){high - low, largest,
                    squares > 0 ? 20 * log10((high - low) / sqrt(squares / (double)count)) : INFINITY};
}

/* The second parameter is a millionth of the first, and the third is constant. A fill value covers a whole tile. */
static weft_bwc_field unlike_parameters(weft_type type, int parameters)
{
    weft_bwc_field field = wavy_field(type, (int64_t[BWC_AXES]){48, 24, 3}, parameters);
    i64 points = field_count(&field) / parameters;
    const double scales[] = {1, 1e-6, 0};
    for (i64 index = 0; index < field_count(&field); index++)
        set_value(&field, index,
                  index % 48 >= 32 ? fill
                  : index % 501    ? (value_at(&field, index) + 7) * scales[index / points]
                                   : NAN);
    return field;
}

static void bounds_each_parameter_by_its_range(void **state)
{
    (void)state;
    const double fractions[] = {0.03, 1e-3, 1e-6};
    for (int k = 0; k < 8 * WEFT_COUNT(fractions); k++) {
        weft_bwc_field field = unlike_parameters(k % 3 ? WEFT_F32 : WEFT_F64, k & 1 ? 3 : 1);
        weft_bwc_settings settings = {.relative_error = fractions[k / 8], .is_fast = k & 2, .tile = {k & 4 ? 16 : 0}};
        weft_bwc_field back = round_trip(&field, settings, NULL);
        for (int parameter = 0; parameter < field.parameters; parameter++) {
            errors found = compare(&field, &back, parameter);
            double bound = settings.relative_error * found.range;
            if (found.largest > bound || found.largest < 0.5 * bound)
                fail_msg("case %d has an error of %g for a bound of %g", k, found.largest, bound);
        }
    }
}

static void meets_a_psnr_closely(void **state)
{
    (void)state;
    const double decibels[] = {35, 62, 83};
    for (int k = 0; k < 4 * WEFT_COUNT(decibels); k++) {
        weft_bwc_field field = unlike_parameters(k % 3 ? WEFT_F32 : WEFT_F64, k & 1 ? 3 : 1);
        weft_bwc_settings settings = {.psnr = decibels[k / 4], .is_fast = k & 2, .tile = {k % 3 == 1 ? 16 : 0}};
        weft_bwc_field back = round_trip(&field, settings, NULL);
        for (int parameter = 0; parameter < field.parameters; parameter++) {
            double excess = compare(&field, &back, parameter).psnr - settings.psnr;
            if (excess < 0 || (excess > (k < 4 ? 1 : 0.5) && parameter < 2))
                fail_msg("case %d is off by %g dB", k, excess);
        }
    }
}

static void meets_a_psnr_beyond_its_coder(void **state)
{
    (void)state;
    const weft_bwc_settings cases[] = {{.psnr = 170, .is_fast = 1}, {.psnr = 400}, {.psnr = 1e6}, {.psnr = 1}};
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_bwc_field field = wavy_field(WEFT_F64, (int64_t[BWC_AXES]){30, 20}, 1);
        weft_bwc_field back = round_trip(&field, cases[k], NULL);
        assert_true(compare(&field, &back, 0).psnr >= cases[k].psnr);
    }
}

static void takes_any_magnitude(void **state)
{
    (void)state;
    const double scales[] = {DBL_MAX / 2, 1e-310, 1e-200, FLT_MAX / 2, 1e-41, 1e-36};
    for (int k = 0; k < 4 * WEFT_COUNT(scales); k++) {
        weft_bwc_field field = wavy_field(k / 4 < 3 ? WEFT_F64 : WEFT_F32, (int64_t[BWC_AXES]){30, 20}, 1);
        for (i64 index = 0; index < field_count(&field); index++)
            set_value(&field, index, value_at(&field, index) * scales[k / 4]);
        weft_bwc_settings settings = {.relative_error = k & 1 ? 0.01 : 0, .psnr = k & 1 ? 0 : 70, .is_chunk = k & 2};
        weft_bwc_field back = round_trip(&field, settings, NULL);
        assert_true(largest_error(&field, &back) <= 0.04 * scales[k / 4]);
    }
}

static size_t zstd_bytes(const weft_bwc_field *field)
{
    size_t bytes = field_bytes(field), room = ZSTD_compressBound(bytes);
    u8 *planes = weft_alloc(&test_arena, bytes, 1);
    weft_bwc_word_loops(field->type == WEFT_F64)->shuffle(planes, field->values, field_count(field));
    return ZSTD_compress(weft_alloc(&test_arena, room, 1), room, planes, bytes, ZSTD_CLEVEL_DEFAULT);
}

enum { SMOOTH, NOISY, MASKED, SPARSE, NARROW, CONSTANT, WHOLE_NUMBERS, REPEATED, RANDOM_BITS, KINDS };

static weft_bwc_field field_of_kind(int kind, weft_type type)
{
    weft_bwc_field field = wavy_field(type, (int64_t[BWC_AXES]){50, 40, 6}, 1);
    u32 seed = 3;
    for (i64 index = 0; index < field_count(&field); index++) {
        double value = value_at(&field, index), noise = next_random(&seed) * 0x1.1p-24 - 0.5;
        const double values[KINDS] = {[SMOOTH] = value + 280,
                                      [NOISY] = noise * noise * noise,
                                      [MASKED] = index % 50 > 20 + index / 50 % 9 ? fill : value,
                                      [SPARSE] = fmax(value + noise, 0),
                                      [NARROW] = index == 777 ? value : (float)value,
                                      [CONSTANT] = 0.1,
                                      [WHOLE_NUMBERS] = round(20 * value),
                                      [REPEATED] = index < 333 ? noise : value_at(&field, index % 333)};
        set_value(&field, index, values[kind]);
    }
    for (size_t at = 0; kind == RANDOM_BITS && at < field_bytes(&field); at++)
        ((u8 *)field.values)[at] = (u8)(next_random(&seed) >> 16);
    return field;
}

/* Where differences gain nothing, only the headers are more. */
static void lossless_is_no_larger_than_zstd(void **state)
{
    (void)state;
    enum { HEADER_BYTES = 40 };
    for (int k = 0; k < 4 * KINDS; k++) {
        weft_bwc_field field = field_of_kind(k / 4, k & 1 ? WEFT_F64 : WEFT_F32);
        weft_bwc_buffer stream;
        weft_bwc_field back = round_trip(&field, (weft_bwc_settings){.is_fast = k & 2}, &stream);
        assert_same_values(&field, &back);
        if (stream.size_bytes > zstd_bytes(&field) + (k / 4 >= CONSTANT ? HEADER_BYTES : 0))
            fail_msg("case %d has %zu bytes, and zstd %zu", k, stream.size_bytes, zstd_bytes(&field));
    }
}

static void whole_values_are_sampled_for_a_part(void **state)
{
    (void)state;
    weft_bwc_field field = field_of_kind(MASKED, WEFT_F32);
    field.size[2] /= field.parameters = 2;
    for (int k = 0; k < 4; k++) {
        weft_bwc_buffer stream;
        round_trip(&field, (weft_bwc_settings){.is_fast = k & 1, .tile = {0, k & 1 ? 13 : 0}}, &stream);
        int reduce = k / 2;
        weft_bwc_field part = decompressed(
            tested_codec(), stream, (weft_bwc_selection){.reduce = reduce, .start = {3, 5, 1}, .count = {9, 11, 1}});
        for (i64 index = 0; index < field_count(&part); index++) {
            i64 x = (index % 9 + 3) << reduce, y = (index / 9 % 11 + 5) << reduce, z = index / 99 * 3 + (1 << reduce);
            assert_true(value_at(&part, index) == value_at(&field, (z * 40 + y) * 50 + x));
        }
    }
}

static void lattices_are_nested_and_even(void **state)
{
    (void)state;
    u32 seed = 5;
    for (int trial = 0; trial < 4000; trial++) {
        bool is_wide = trial % 2;
        int level = (int)(next_random(&seed) % 180) - 90;
        double value = ldexp(next_random(&seed) * 0x1p-23 - 1, level + trial % 16), cell = ldexp(1, level);
        u64 bits = bwc_bits_of(value, is_wide), point = bwc_snap(bits, 0, level, is_wide);
        assert_true(fabs(bwc_value_of(point, is_wide) - value) < 0.51 * cell);
        assert_true(fabs(bwc_value_of(bwc_snap(bits, -3, level, is_wide), is_wide) - bwc_value_of(point, is_wide) +
                         3 * cell) < 0.01 * cell);
        assert_true(bwc_lattice_level(point, is_wide) >= level);
        assert_true(bwc_snap(point, 0, level - trial % 4, is_wide) == point);
    }
}

/* As a store reads it back. Returns the stored bytes. */
static size_t store_chunk(weft_bwc_field *chunk, weft_bwc_settings settings)
{
    settings.is_chunk = 1;
    weft_bwc_buffer stored = compressed(tested_codec(), chunk, settings);
    if (weft_bwc_is_stream(stored.bytes, stored.size_bytes))
        chunk->values = decompressed(tested_codec(), stored, EVERYTHING).values;
    else
        assert_memory_equal(stored.bytes, chunk->values, field_bytes(chunk));
    return stored.size_bytes;
}

/* Runs of any length are written, down to one value and up to all but one, and their range keeps growing. */
static void a_chunks_bound_survives_any_rewriting(void **state)
{
    (void)state;
    const weft_bwc_settings goals[] = {
        {.has_max_error = 1, .max_error = 0.03}, {.relative_error = 2e-3}, {.has_max_error = 1, .max_error = 2e-4}};
    u32 seed = 8;
    for (int k = 0; k < 4 * WEFT_COUNT(goals); k++) {
        const int64_t size[BWC_AXES] = {64, 40};
        weft_type type = k & 1 ? WEFT_F64 : WEFT_F32;
        weft_bwc_field waves = wavy_field(type, size, 1), truth = wavy_field(type, size, 1),
                       chunk = wavy_field(type, size, 1);
        weft_bwc_settings settings = goals[k / 4];
        settings.is_fast = k & 2;
        i64 count = field_count(&truth);
        double bound = settings.max_error;
        for (int round = 0; round < 14; round++) {
            const i64 lengths[] = {count, count - 1, count - 64, 1, 0, count / 3, count - 300};
            for (i64 left = lengths[round % WEFT_COUNT(lengths)], at = next_random(&seed) % count; left--;
                 at = (at + 1) % count) {
                set_value(&truth, at, (k % 3 ? 0 : 280) + value_at(&waves, at) * (1 + 0.2 * round));
                set_value(&chunk, at, value_at(&truth, at));
            }
            store_chunk(&chunk, settings);
            errors found = compare(&truth, &chunk, 0);
            bound = fmax(bound, settings.relative_error * found.range);
            if (found.largest > bound)
                fail_msg("case %d has an error of %g for a bound of %g after %d rounds", k, found.largest, bound,
                         round);
        }
    }
}

static void a_chunk_that_is_written_once_is_nearly_as_small_as_a_field(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){64, 48, 12}, 1);
    for (i64 index = 0; index < field_count(&field); index++) /* Rounded values must not pass for decoded ones. */
        set_value(&field, index, round(256 * value_at(&field, index)) / 256);
    weft_bwc_settings settings = {.relative_error = 1e-3};
    size_t alone = compressed(tested_codec(), &field, settings).size_bytes;
    assert_in_range(store_chunk(&field, settings), 0, alone * 11 / 10);
}

static void no_chunk_grows(void **state)
{
    (void)state;
    static const int64_t sizes[][BWC_AXES] = {{1}, {4, 4}, {3, 3, 3}, {129}, {16, 16}, {30, 20}};
    const weft_bwc_settings goals[] = {
        {0}, {RATES(2)}, {RATES(64), .is_fast = 1}, {.relative_error = 1e-9}, {.psnr = 60}};
    for (int k = 0; k < 2 * WEFT_COUNT(sizes) * WEFT_COUNT(goals); k++) {
        weft_bwc_field chunk = wavy_field(WEFT_F32, sizes[k / 2 % WEFT_COUNT(sizes)], 1);
        if (k & 1)
            chunk.values = field_of_kind(RANDOM_BITS, WEFT_F32).values;
        assert_in_range(store_chunk(&chunk, goals[k / 2 / WEFT_COUNT(sizes)]), 1, field_bytes(&chunk));
    }
}

static void values_that_look_like_a_stream_are_not_stored_raw(void **state)
{
    (void)state;
    weft_bwc_field chunk = field_of_kind(RANDOM_BITS, WEFT_F32);
    memcpy(chunk.values, compressed(tested_codec(), &chunk, (weft_bwc_settings){.is_fast = 1}).bytes, 16);
    weft_bwc_field back = round_trip(&chunk, (weft_bwc_settings){.is_chunk = 1}, NULL);
    assert_same_values(&chunk, &back);
}

static void every_mode_works_in_device_memory(void **state)
{
    (void)state;
    const weft_bwc_settings modes[] = {{RATES(4), .has_fill = 1, .fill = fill},
                                       {.has_max_error = 1, .max_error = 0.01},
                                       {.relative_error = 1e-3, .tile = {32}},
                                       {.psnr = 50},
                                       {0},
                                       {.tile = {20}}};
    weft_diag diag;
    weft_bwc *codec = tested_codec();
    weft_bwc_field field = unlike_parameters(WEFT_F32, 2), resident = field, back = unlike_parameters(WEFT_F32, 2);
    size_t bytes = field_bytes(&field);
    u8 *copy = weft_alloc(&test_arena, bytes, 1);
    assert_ok(weft_memory_allocate(codec->context, 2 * bytes, &resident.values, &diag));
    resident.is_on_device = 1;
    for (int k = 0; k < 2 * WEFT_COUNT(modes); k++) {
        weft_bwc_settings settings = modes[k / 2];
        settings.struct_bytes = sizeof settings;
        settings.is_fast = k % 2;
        weft_bwc_buffer expected = compressed(reference_codec(), &field, settings);
        weft_bwc_buffer stream = {(char *)resident.values + bytes + 1, bytes - 1, 1};
        assert_ok(weft_memory_upload(codec->context, resident.values, field.values, bytes, NULL, &diag));
        assert_ok(weft_bwc_compress(codec, &resident, &settings, stream, &stream.size_bytes, &diag));
        assert_int_equal(stream.size_bytes, expected.size_bytes);
        assert_ok(weft_memory_download(codec->context, copy, stream.bytes, stream.size_bytes, NULL, &diag));
        assert_memory_equal(copy, expected.bytes, stream.size_bytes);
        assert_ok(weft_memory_upload(codec->context, resident.values, memset(copy, 1, bytes), bytes, NULL, &diag));
        assert_ok(weft_bwc_decompress(codec, stream, NULL, &resident, &diag));
        assert_ok(weft_memory_download(codec->context, back.values, resident.values, bytes, NULL, &diag));
        weft_bwc_field expected_back = decompressed(reference_codec(), expected, EVERYTHING);
        assert_same_values(&back, &expected_back);
    }
    weft_memory_free(codec->context, resident.values);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bounds_each_parameter_by_its_range),
        cmocka_unit_test(meets_a_psnr_closely),
        cmocka_unit_test(meets_a_psnr_beyond_its_coder),
        cmocka_unit_test(takes_any_magnitude),
        cmocka_unit_test(lossless_is_no_larger_than_zstd),
        cmocka_unit_test(whole_values_are_sampled_for_a_part),
        cmocka_unit_test(lattices_are_nested_and_even),
        cmocka_unit_test(a_chunks_bound_survives_any_rewriting),
        cmocka_unit_test(a_chunk_that_is_written_once_is_nearly_as_small_as_a_field),
        cmocka_unit_test(no_chunk_grows),
        cmocka_unit_test(values_that_look_like_a_stream_are_not_stored_raw),
        cmocka_unit_test(every_mode_works_in_device_memory),
    };
    start_fixture(argc, argv);
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
