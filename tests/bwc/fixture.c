#include "fixture.h"

#include "runtime/system.h"

#include <stdlib.h>

extern const bwc_host_kernels weft_bwc_lanes_double, weft_bwc_lanes_single;

weft_arena test_arena;
static weft_bwc *tested, *reference;
static weft_diag open_fault;

static weft_bwc *open_codec(const char *target, int threads)
{
    weft_context *context;
    weft_bwc *codec = NULL;
    if (weft_context_open(target, threads, &context, &open_fault) == WEFT_OK)
        weft_bwc_create(context, &codec, &open_fault);
    weft_context_destroy(context);
    return codec;
}

void start_fixture(int argc, char **argv)
{
    const char *target = argc > 1 ? argv[1] : "cpu";
    bool plays_gpu = strcmp(target, "lanes") == 0;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    reference = open_codec("cpu", 1);
    tested = open_codec(plays_gpu ? "cpu" : target, plays_gpu ? 1 : 3);
    if (plays_gpu) {
        tested->engine.host[0] = &weft_bwc_lanes_double;
        tested->engine.host[1] = &weft_bwc_lanes_single;
        tested->engine.team = weft_bwc_lanes_double.team;
        tested->engine.is_remote = true;
    }
}

int end_fixture(int failures)
{
    weft_bwc_destroy(tested);
    weft_bwc_destroy(reference);
    weft_arena_free(&test_arena);
    return failures;
}

weft_bwc *tested_codec(void)
{
    if (!tested && getenv("WEFT_REQUIRE_GPU"))
        fail_msg("%s", open_fault.message);
    if (!tested)
        skip();
    return tested;
}

weft_bwc *reference_codec(void)
{
    return reference;
}

u32 next_random(u32 *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

i64 field_count(const weft_bwc_field *field)
{
    return field->parameters * field->size[0] * field->size[1] * field->size[2] * field->size[3];
}

size_t field_bytes(const weft_bwc_field *field)
{
    return (size_t)(field_count(field) * weft_type_bytes(field->type));
}

double value_at(const weft_bwc_field *field, i64 index)
{
    return field->type == WEFT_F32 ? ((float *)field->values)[index] : ((double *)field->values)[index];
}

void set_value(const weft_bwc_field *field, i64 index, double value)
{
    if (field->type == WEFT_F32)
        ((float *)field->values)[index] = (float)value;
    else
        ((double *)field->values)[index] = value;
}

/* Parabolic arcs: unlike a library's sine, the same everywhere. */
static double wave(double phase)
{
    double part = 2 * (phase - floor(phase)) - 1;
    return 4 * part * (1 - fabs(part));
}

weft_bwc_field wavy_field(weft_type type, const int64_t *size, int parameters)
{
    weft_bwc_field field = {.struct_bytes = sizeof field, .type = type, .parameters = WEFT_MAX(parameters, 1)};
    for (int axis = 0; axis < BWC_AXES; axis++)
        field.size[axis] = WEFT_MAX(size[axis], 1);
    field.values = weft_alloc(&test_arena, field_bytes(&field), 1);
    u32 seed = 1;
    for (i64 index = 0; index < field_count(&field); index++) {
        double at[BWC_AXES];
        i64 rest = index;
        for (int axis = 0; axis < BWC_AXES; rest /= field.size[axis++])
            at[axis] = (double)(rest % field.size[axis]);
        double smooth =
            wave(at[0] / 37 + at[2] / 51) * wave(at[1] / 29 + 0.2) + 0.9 * wave((at[1] + at[2] + at[3]) / 43);
        set_value(&field, index, (double)(rest + 1) * (smooth + next_random(&seed) * 0x1.3p-31));
    }
    return field;
}

double largest_error(const weft_bwc_field *field, const weft_bwc_field *decoded)
{
    double largest = 0;
    for (i64 index = 0; index < field_count(field); index++) {
        double error = fabs(value_at(field, index) - value_at(decoded, index));
        if (isfinite(value_at(field, index)))
            largest = isnan(error) ? INFINITY : fmax(largest, error);
    }
    return largest;
}

double square_error(const weft_bwc_field *field, const weft_bwc_field *decoded)
{
    double sum = 0;
    for (i64 index = 0; index < field_count(field); index++)
        if (isfinite(value_at(field, index)))
            sum += pow(value_at(field, index) - value_at(decoded, index), 2);
    return sum;
}

void assert_same_values(const weft_bwc_field *first, const weft_bwc_field *second)
{
    assert_int_equal(field_bytes(first), field_bytes(second));
    assert_int_equal(memcmp(first->values, second->values, field_bytes(first)), 0);
}

weft_bwc_buffer compressed(weft_bwc *codec, const weft_bwc_field *field, weft_bwc_settings settings)
{
    weft_diag diag;
    weft_bwc_buffer room = {0};
    settings.struct_bytes = sizeof settings;
    assert_ok(weft_bwc_bound(field, &settings, &room.size_bytes, &diag));
    room.bytes = weft_alloc(&test_arena, room.size_bytes, 1);
    assert_ok(weft_bwc_compress(codec, field, &settings, room, &room.size_bytes, &diag));
    return room;
}

weft_status try_decompress(weft_bwc *codec, weft_bwc_buffer stream, weft_bwc_selection selection, weft_bwc_field *out,
                           weft_diag *diag)
{
    weft_bwc_info info = {.struct_bytes = sizeof info};
    selection.struct_bytes = sizeof selection;
    weft_status status = weft_bwc_inspect(codec, stream, &selection, &info, diag);
    if (status)
        return status;
    *out = *info.field;
    out->values = memset(weft_alloc(&test_arena, field_bytes(out), 1), 0xFF, field_bytes(out));
    return weft_bwc_decompress(codec, stream, &selection, out, diag);
}

weft_bwc_field decompressed(weft_bwc *codec, weft_bwc_buffer stream, weft_bwc_selection selection)
{
    weft_diag diag;
    weft_bwc_field field;
    assert_ok(try_decompress(codec, stream, selection, &field, &diag));
    return field;
}

weft_bwc_buffer read_stream(const char *folder, const char *name)
{
    weft_bwc_buffer stream = {0};
    char *bytes = weft_slurp(weft_format(&test_arena, "%s/%s", folder, name), &stream.size_bytes);
    stream.bytes = bytes ? weft_copy(&test_arena, bytes, stream.size_bytes, 1) : NULL;
    free(bytes);
    return stream;
}

weft_bwc_field round_trip(const weft_bwc_field *field, weft_bwc_settings settings, weft_bwc_buffer *stream)
{
    weft_bwc_buffer ours = compressed(tested_codec(), field, settings);
    weft_bwc_buffer expected = compressed(reference_codec(), field, settings);
    assert_int_equal(ours.size_bytes, expected.size_bytes);
    assert_int_equal(memcmp(ours.bytes, expected.bytes, ours.size_bytes), 0);
    weft_bwc_field back = decompressed(tested_codec(), ours, EVERYTHING);
    weft_bwc_field expected_back = decompressed(reference_codec(), ours, EVERYTHING);
    assert_same_values(&back, &expected_back);
    if (stream)
        *stream = ours;
    return back;
}
