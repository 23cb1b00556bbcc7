/* Round trips through the public API. Whatever the target, it must give the bytes and the values of one CPU thread. */
#include "fixture.h"

#include <float.h>

static void meets_the_rate(void **state)
{
    (void)state;
    const struct {
        int64_t size[BWC_AXES];
        int parameters;
        weft_bwc_settings settings;
    } cases[] = {
        {{5000}, 1, {RATES(6)}},
        {{130, 75}, 1, {RATES(4)}},
        {{1, 90, 1, 70}, 1, {RATES(4)}},
        {{33, 35, 17}, 1, {RATES(3), .is_resilient = 1}},
        {{520, 3, 9}, 2, {RATES(5), .has_levels = 1, .levels = {6, 0, 2}}},
        {{13, 10, 9, 21}, 1, {RATES(5), .block = {2, 3, 2, 1}, .q = 24}},
        {{70, 50, 6}, 1, {RATES(7), .tile = {25, 20}, .precinct = {4, 3}}},
        {{20, 18, 5, 9}, 3, {RATES(7), .tile = {0, 0, 0, 4}}},
    };
    for (int k = 0; k < 2 * WEFT_COUNT(cases); k++) {
        weft_bwc_field field = wavy_field(k / 2 % 2 ? WEFT_F64 : WEFT_F32, cases[k / 2].size, cases[k / 2].parameters);
        weft_bwc_settings settings = cases[k / 2].settings;
        settings.is_fast = k % 2;
        weft_bwc_buffer stream;
        weft_bwc_field back = round_trip(&field, settings, &stream);
        double share = 8 * (double)stream.size_bytes / (double)field_count(&field) / settings.rates[0];
        if (share > 1 || share < 0.98 || largest_error(&field, &back) > 0.02 * field.parameters)
            fail_msg("case %d has %g of its size, and an error of %g", k, share, largest_error(&field, &back));
    }
}

/* A GPU filters these in tiles of x and y, and converts the values on the way, unless it is asked for a region. */
static void filters_volumes_as_the_cpu_does(void **state)
{
    (void)state;
    static const int64_t sizes[][BWC_AXES] = {{131, 35, 17}, {32, 17, 8, 3}};
    for (int k = 0; k < 4; k++) {
        weft_bwc_field field = wavy_field(k % 3 ? WEFT_F64 : WEFT_F32, sizes[k / 2], 1);
        weft_bwc_buffer stream;
        round_trip(&field, (weft_bwc_settings){RATES(1), .is_fast = k % 2}, &stream);
        weft_bwc_selection selection = {.reduce = k % 2, .start = {k / 2}};
        weft_bwc_field part = decompressed(tested_codec(), stream, selection),
                       expected = decompressed(reference_codec(), stream, selection);
        assert_same_values(&part, &expected);
    }
}

static void shares_the_size_among_unlike_tiles(void **state)
{
    (void)state;
    for (int k = 0; k < 4; k++) {
        weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){64, 96}, 1);
        u32 seed = 9;
        for (i64 index = 64 * 64; index < field_count(&field); index++) /* Needs nothing, or more than its share. */
            set_value(&field, index,
                      k & 1                      ? 0.5
                      : next_random(&seed) & 256 ? NAN
                      : next_random(&seed) & 256 ? INFINITY
                                                 : 0);
        weft_bwc_buffer stream;
        weft_bwc_field back =
            round_trip(&field, (weft_bwc_settings){RATES(2), .tile = {0, 32}, .is_fast = k & 2}, &stream);
        assert_in_range(stream.size_bytes, field_count(&field) / 4 * 98 / 100, field_count(&field) / 4);
        assert_true(largest_error(&field, &back) < 0.2);
    }
}

/* One tile in six is loud: the first, one in the middle, or the last; for a second parameter, another. */
static void shares_the_size_by_content(void **state)
{
    (void)state;
    for (int k = 0; k < 12; k++) {
        weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){32, 192, 4}, 1 + k / 6);
        for (i64 index = 0; index < field_count(&field); index++)
            if (index / 32 % 192 / 32 != (k % 3 * 5 / 2 + index / (32 * 192 * 4)) % 6)
                set_value(&field, index, value_at(&field, index) * 1e-5);
        weft_bwc_settings settings = {RATES(1), .is_fast = k / 3 % 2};
        weft_bwc_field whole = round_trip(&field, settings, NULL);
        settings.tile[1] = 32;
        weft_bwc_buffer stream;
        weft_bwc_field tiled = round_trip(&field, settings, &stream);
        assert_in_range(stream.size_bytes, field_count(&field) / 8 * 98 / 100, field_count(&field) / 8);
        assert_true(square_error(&field, &tiled) < 1.5 * square_error(&field, &whole));
    }
}

static void keeps_all_without_a_rate(void **state)
{
    (void)state;
    static const int64_t sizes[][BWC_AXES] = {{1},          {2},         {3, 1, 2},     {4, 4, 4},
                                              {2, 2, 2, 2}, {19, 17, 5}, {1, 1, 1, 150}};
    for (int k = 0; k < WEFT_COUNT(sizes); k++) {
        weft_bwc_field field = wavy_field(WEFT_F64, sizes[k], 1);
        weft_bwc_field back = round_trip(&field, (weft_bwc_settings){0}, NULL);
        assert_same_values(&field, &back);
        back = round_trip(&field, (weft_bwc_settings){.is_fast = 1}, NULL);
        assert_same_values(&field, &back);
    }
}

static void keeps_values_of_all_magnitudes_in_less_than_their_size(void **state)
{
    (void)state;
    for (int k = 0; k < 4; k++) {
        weft_bwc_field field = wavy_field(k & 1 ? WEFT_F64 : WEFT_F32, (int64_t[BWC_AXES]){50, 40, 3}, 2);
        u32 seed = 4;
        const double specials[] = {0, -0.0, NAN, 1e30, 5};
        for (i64 index = 0; index < field_count(&field); index++)
            set_value(&field, index,
                      index % 97 ? ldexp(value_at(&field, index), (int)(next_random(&seed) % 30))
                                 : specials[index % WEFT_COUNT(specials)]);
        weft_bwc_buffer stream;
        weft_bwc_field back =
            round_trip(&field, (weft_bwc_settings){.is_fast = k & 2, .has_fill = 1, .fill = 5}, &stream);
        assert_same_values(&field, &back);
        assert_true(stream.size_bytes < field_bytes(&field));
    }
}

static void keeps_the_sharpest_pattern(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F64, (int64_t[BWC_AXES]){9, 9, 9, 9}, 1);
    for (i64 index = 0; index < field_count(&field); index++)
        set_value(&field, index, index % 2 ? 1 : -1);
    for (int is_fast = 0; is_fast < 2; is_fast++) {
        weft_bwc_field back = round_trip(&field, (weft_bwc_settings){RATES(64), .is_fast = is_fast, .q = 62}, NULL);
        assert_true(largest_error(&field, &back) < (is_fast ? 3e-5 : 1e-14));
    }
}

static void survives_extreme_ranges(void **state)
{
    (void)state;
    const double scales[] = {DBL_MAX / 2, 1e-310, 0};
    for (int k = 0; k < WEFT_COUNT(scales); k++) {
        weft_bwc_field field = wavy_field(WEFT_F64, (int64_t[BWC_AXES]){40, 30}, 1);
        for (i64 index = 0; index < field_count(&field); index++)
            set_value(&field, index, scales[k] ? value_at(&field, index) * scales[k] : 273.15);
        weft_bwc_field back = round_trip(&field, (weft_bwc_settings){RATES(12)}, NULL);
        assert_true(largest_error(&field, &back) <= scales[k] * 1e-3);
    }
}

static void bounds_the_error(void **state)
{
    (void)state;
    const double bounds[] = {100, 0.05, 1e-4, 1e-7, 1e-300, 0};
    for (int k = 0; k < 4 * WEFT_COUNT(bounds); k++) {
        weft_bwc_field field = wavy_field(k & 1 ? WEFT_F64 : WEFT_F32, (int64_t[BWC_AXES]){37, 20, 4}, 2);
        set_value(&field, 99, 7);
        set_value(&field, 100, -0.0);
        weft_bwc_settings settings = {.has_max_error = 1, .max_error = bounds[k / 4], .is_fast = k & 2, .tile = {32}};
        weft_bwc_buffer stream;
        weft_bwc_field back = round_trip(&field, settings, &stream);
        assert_true(largest_error(&field, &back) <= settings.max_error);
        assert_true(settings.max_error < 1e-4 || stream.size_bytes < (size_t)field_count(&field) * 3 / 2);
        if (settings.max_error == 0)
            assert_same_values(&field, &back);
    }
}

static void restores_special_values(void **state)
{
    (void)state;
    for (int k = 0; k < 8; k++) {
        weft_bwc_field field = wavy_field(k & 1 ? WEFT_F64 : WEFT_F32, (int64_t[BWC_AXES]){50, 40, 3}, 2);
        const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, nan("0x7654321000000"), -1e10};
        for (i64 index = 0; index < field_count(&field); index++)
            if (index >= 6000 || (index % 50 > 30 && index / 50 % 40 < 25) || index % 701 == 0)
                set_value(&field, index, index % 701 ? -1e10 : specials[index / 701 % WEFT_COUNT(specials)]);
        weft_bwc_settings settings = {RATES(4), .has_fill = 1, .fill = -1e10, .is_fast = k & 2};
        if (k & 4)
            settings = (weft_bwc_settings){
                .has_max_error = 1, .max_error = 0.01, .has_fill = 1, .fill = -1e10, .is_fast = k & 2};
        weft_bwc_buffer stream;
        weft_bwc_field back = round_trip(&field, settings, &stream);
        assert_true(largest_error(&field, &back) <= 0.01);
        int width = weft_type_bytes(field.type);
        for (i64 index = 0; index < field_count(&field); index++)
            if (!(fabs(value_at(&field, index)) < 10))
                assert_memory_equal((char *)field.values + index * width, (char *)back.values + index * width, width);
        weft_bwc_field half = decompressed(tested_codec(), stream,
                                           (weft_bwc_selection){.reduce = 1, .start = {3, 2}, .count = {0, 1, 1}});
        for (int x = 0; x < half.size[0]; x++)
            assert_int_equal(value_at(&half, x) == -1e10, 2 * (x + 3) > 30);
    }
}

static void decodes_by_layer(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){64, 48, 8}, 1);
    weft_bwc_buffer stream;
    weft_bwc_field whole =
        round_trip(&field, (weft_bwc_settings){RATES(6, 0.001, 0.5, 2, 2.001), .tile = {32}}, &stream);
    assert_in_range(stream.size_bytes, field_count(&field) * 6 / 8 * 98 / 100, field_count(&field) * 6 / 8);
    const double least[] = {1, 0.005, 0.001, 0.001, 0}, most[] = {3, 0.2, 0.02, 0.02, 0.001};
    for (int layers = 1; layers <= 5; layers++) {
        weft_bwc_field part = decompressed(tested_codec(), stream, (weft_bwc_selection){.layers = layers});
        double error = largest_error(&field, &part);
        if (error < least[layers - 1] || error > most[layers - 1])
            fail_msg("%d layers have an error of %g", layers, error);
        assert_int_equal(largest_error(&whole, &part) == 0, layers == 5);
    }
}

static void assert_is_region(const weft_bwc_field *whole, const weft_bwc_field *part, const int64_t *start)
{
    for (i64 index = 0; index < field_count(part); index++) {
        i64 rest = index, at = 0, stride = 1;
        for (int axis = 0; axis < BWC_AXES; stride *= whole->size[axis], rest /= part->size[axis++])
            at += (rest % part->size[axis] + start[axis]) * stride;
        assert_true(value_at(part, index) == value_at(whole, at + rest * stride));
    }
}

static void decodes_regions_and_resolutions(void **state)
{
    (void)state;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){150, 61, 2}, 2);
    const weft_bwc_settings variants[] = {{RATES(4), .block = {2, 2, 1}},
                                          {RATES(4), .is_fast = 1, .tile = {64, 25}},
                                          {.has_max_error = 1, .max_error = 0.01, .tile = {99}}};
    u32 seed = 7;
    for (int k = 0; k < WEFT_COUNT(variants); k++) {
        weft_bwc_buffer stream = compressed(reference_codec(), &field, variants[k]);
        for (int reduce = 0; reduce <= 4; reduce++) {
            weft_bwc_selection selection = {.reduce = reduce};
            weft_bwc_field whole = decompressed(tested_codec(), stream, selection);
            assert_int_equal(whole.size[0], bwc_ceil_div(150, 1 << reduce));
            if (reduce == 1)
                assert_true(fabs(value_at(&whole, 5 * 75 + 20) - value_at(&field, 10 * 150 + 40)) < 0.15);
            for (int trial = 0; trial < 3; trial++) {
                for (int axis = 0; axis < BWC_AXES; axis++) {
                    selection.start[axis] = next_random(&seed) % whole.size[axis];
                    selection.count[axis] = next_random(&seed) % (whole.size[axis] - selection.start[axis]);
                }
                weft_bwc_field part = decompressed(tested_codec(), stream, selection);
                assert_is_region(&whole, &part, selection.start);
            }
        }
    }
}

static bool has_patches(weft_bwc_buffer stream)
{
    bwc_reader reader = {.arena = &test_arena, .bytes = stream.bytes, .size = (i64)stream.size_bytes};
    bwc_format format;
    bwc_tile_header header;
    weft_bwc_read_header(&reader, &format);
    weft_bwc_read_tile_header(&reader, &format, 0, &header);
    return header.patches.count > 0;
}

/* The last place of these values is 2^-18. Rounding defeats a few steps of the first bound, and many of the second. */
static void corrects_a_fast_stream_in_its_body(void **state)
{
    (void)state;
    const double bounds[] = {1051.9 * 0x1p-18, 54.9 * 0x1p-18};
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){67, 50, 5}, 2);
    for (i64 index = 0; index < field_count(&field); index++)
        set_value(&field, index, value_at(&field, index) + 40);
    for (int k = 0; k < WEFT_COUNT(bounds); k++) {
        weft_bwc_buffer stream;
        weft_bwc_field whole =
            round_trip(&field, (weft_bwc_settings){.has_max_error = 1, .max_error = bounds[k], .is_fast = 1}, &stream);
        assert_true(largest_error(&field, &whole) <= bounds[k]);
        assert_int_equal(has_patches(stream), k);
        weft_bwc_selection selection = {.start = {5, 7, 1}, .count = {60, 0, 3}};
        weft_bwc_field part = decompressed(tested_codec(), stream, selection);
        assert_is_region(&whole, &part, selection.start);
    }
}

static void note_progress(void *data, double fraction)
{
    assert_true(fraction > *(double *)data && fraction <= 1);
    *(double *)data = fraction;
}

static void works_in_device_memory(void **state)
{
    (void)state;
    weft_diag diag;
    weft_bwc *codec = tested_codec();
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){96, 70, 9}, 1), resident = field;
    size_t bytes = field_bytes(&field);
    assert_ok(weft_memory_allocate(codec->context, 2 * bytes, &resident.values, &diag));
    resident.is_on_device = 1;
    for (int is_fast = 0; is_fast < 2; is_fast++) {
        weft_bwc_settings settings = {sizeof settings, RATES(2), .is_fast = is_fast, .tile = {64, 48}};
        weft_bwc_buffer expected, stream = {(char *)resident.values + bytes + 1, bytes - 1, 1};
        weft_bwc_field expected_back = round_trip(&field, settings, &expected),
                       back = wavy_field(WEFT_F32, field.size, 1);
        assert_ok(weft_memory_upload(codec->context, resident.values, field.values, bytes, NULL, &diag));
        double progress = 0;
        weft_bwc_set_progress(codec, note_progress, &progress);
        assert_ok(weft_bwc_compress(codec, &resident, &settings, stream, &stream.size_bytes, &diag));
        weft_bwc_set_progress(codec, NULL, NULL);
        assert_true(progress == 1);
        assert_int_equal(stream.size_bytes, expected.size_bytes);
        assert_ok(weft_bwc_decompress(codec, stream, NULL, &resident, &diag));
        assert_ok(weft_memory_download(codec->context, back.values, resident.values, bytes, NULL, &diag));
        assert_same_values(&back, &expected_back);
    }
    weft_memory_free(codec->context, resident.values);
}

static void refuses_what_it_cannot_do(void **state)
{
    (void)state;
    const struct {
        weft_bwc_settings settings;
        const char *message;
    } cases[] = {
        {{RATES(0.1)}, "need at least"},
        {{RATES(65)}, "at most 64"},
        {{RATES(NAN)}, "above 0"},
        {{RATES(1, 2), .is_fast = 1}, "number of rates"},
        {{RATES(1), .has_max_error = 1}, "only one of"},
        {{.relative_error = 0.1, .psnr = 40}, "only one of"},
        {{.relative_error = 2}, "from 0 to 1"},
        {{.relative_error = NAN}, "from 0 to 1"},
        {{.psnr = -1}, "above 0"},
        {{RATES(4, 8), .is_chunk = 1}, "one layer"},
        {{.has_max_error = 1, .max_error = -1}, "not negative"},
        {{.q = 63}, "q must be"},
        {{.tile = {-1}}, "tile's size"},
        {{.aux_bytes = 1}, "auxiliary"},
        {{RATES(8)}, "room for only 600"},
    };
    weft_diag diag;
    weft_bwc_field field = wavy_field(WEFT_F32, (int64_t[BWC_AXES]){40, 30}, 1), back;
    weft_bwc_buffer room = {weft_alloc(&test_arena, 601, 1), 600, 0};
    for (int k = 0; k < WEFT_COUNT(cases); k++) {
        weft_bwc_settings settings = cases[k].settings;
        settings.struct_bytes = sizeof settings;
        size_t written = 1;
        assert_int_not_equal(weft_bwc_compress(tested_codec(), &field, &settings, room, &written, &diag), WEFT_OK);
        assert_contains(diag.message, cases[k].message);
        assert_true(written == 0 && ((char *)room.bytes)[600] == 0);
    }
    weft_bwc_buffer stream = compressed(tested_codec(), &field, (weft_bwc_settings){RATES(8)});
    const weft_bwc_selection selections[] = {
        {.layers = 2}, {.reduce = 5}, {.start = {40}}, {.start = {1}, .count = {40}}};
    for (int k = 0; k < WEFT_COUNT(selections); k++)
        assert_int_equal(try_decompress(tested_codec(), stream, selections[k], &back, &diag), WEFT_ERR_ARGUMENT);
    field.size[0]--;
    assert_int_equal(weft_bwc_decompress(tested_codec(), stream, NULL, &field, &diag), WEFT_ERR_ARGUMENT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(meets_the_rate),
        cmocka_unit_test(filters_volumes_as_the_cpu_does),
        cmocka_unit_test(shares_the_size_among_unlike_tiles),
        cmocka_unit_test(shares_the_size_by_content),
        cmocka_unit_test(keeps_all_without_a_rate),
        cmocka_unit_test(keeps_values_of_all_magnitudes_in_less_than_their_size),
        cmocka_unit_test(keeps_the_sharpest_pattern),
        cmocka_unit_test(survives_extreme_ranges),
        cmocka_unit_test(bounds_the_error),
        cmocka_unit_test(restores_special_values),
        cmocka_unit_test(decodes_by_layer),
        cmocka_unit_test(decodes_regions_and_resolutions),
        cmocka_unit_test(corrects_a_fast_stream_in_its_body),
        cmocka_unit_test(works_in_device_memory),
        cmocka_unit_test(refuses_what_it_cannot_do),
    };
    start_fixture(argc, argv);
    return end_fixture(cmocka_run_group_tests(tests, NULL, NULL));
}
