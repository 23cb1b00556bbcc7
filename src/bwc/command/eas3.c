#include "bwc/command/eas3.h"

/* The places of the integers that open the header. */
enum {
    FILE_TYPE,
    VALUE_TYPE,
    STEPS,
    PARAMETERS,
    SIZES,
    ATTRIBUTE_MODE = 7,
    GEOMETRY_MODES,
    GEOMETRY_COUNTS = 13,
    USER_MODE = 18,
    USER_COUNTS,
    INTEGERS = 22
};
enum { EAS3 = 2, ABSENT = 1, PRESENT = 2, SINGLE = 1, DOUBLE = 2 };
enum { GEOMETRIES = 5, NAME_BYTES = 10, USER_STRING_BYTES = 20 };

size_t weft_bwc_parse_eas3(weft_bytes bytes, weft_bwc_field *field)
{
    const u64 too_many = 1ULL << 48; /* No sum of lengths below can overflow. */
    u64 n[INTEGERS];
    if (bytes.count < sizeof n)
        return 0;
    bwc_reader reader = {.bytes = bytes.data, .size = sizeof n};
    for (int k = 0; k < INTEGERS; k++) {
        u64 number = weft_bwc_take(&reader, 8);
        n[k] = WEFT_MIN(number, too_many);
    }
    u64 length = sizeof n + 8 * n[STEPS];
    length += n[ATTRIBUTE_MODE] == PRESENT ? NAME_BYTES * (n[STEPS] + n[PARAMETERS] + 3) : 0;
    for (int k = 0; k < GEOMETRIES; k++)
        length += n[GEOMETRY_MODES + k] > ABSENT ? 8 * n[GEOMETRY_COUNTS + k] : 0;
    if (n[USER_MODE] == PRESENT)
        length += USER_STRING_BYTES * n[USER_COUNTS] + 8 * (n[USER_COUNTS + 1] + n[USER_COUNTS + 2]);
    field->type = n[VALUE_TYPE] == SINGLE ? WEFT_F32 : WEFT_F64;
    field->parameters = (int)WEFT_MIN(n[PARAMETERS], INT32_MAX);
    for (int axis = 0; axis < WEFT_BWC_AXES; axis++)
        field->size[axis] = (int64_t)n[axis < 3 ? SIZES + axis : STEPS];
    bool is_known = n[FILE_TYPE] == EAS3 && (n[VALUE_TYPE] == SINGLE || n[VALUE_TYPE] == DOUBLE);
    return is_known && length <= bytes.count ? length : 0;
}

weft_bytes weft_bwc_eas3_header(weft_arena *arena, const weft_bwc_field *field, weft_bytes stored)
{
    weft_bwc_field described = {0};
    if (stored.count && weft_bwc_parse_eas3(stored, &described) == stored.count && described.type == field->type &&
        described.parameters == field->parameters && memcmp(described.size, field->size, sizeof field->size) == 0)
        return stored;
    int64_t n[INTEGERS] = {EAS3, field->type == WEFT_F32 ? SINGLE : DOUBLE, field->size[3], field->parameters};
    memcpy(&n[SIZES], field->size, 3 * sizeof *n);
    n[ATTRIBUTE_MODE] = n[USER_MODE] = ABSENT;
    for (int k = 0; k < GEOMETRIES; k++)
        n[GEOMETRY_MODES + k] = ABSENT;
    bwc_writer writer = {.arena = arena};
    for (int k = 0; k < INTEGERS; k++)
        weft_bwc_put(&writer, (u64)n[k], 8);
    for (int64_t step = 1; step <= n[STEPS]; step++)
        weft_bwc_put(&writer, (u64)step, 8);
    return (weft_bytes){writer.bytes, (size_t)writer.count};
}

weft_bytes weft_bwc_short_eas3_header(weft_arena *arena, const weft_bwc_field *field)
{
    enum { FEW_STEPS = 32, LARGE_STEP = 1 << 16 };
    weft_bytes header = weft_bwc_eas3_header(arena, field, (weft_bytes){0});
    if (field->size[3] > FEW_STEPS && field->size[0] * field->size[1] * field->size[2] < LARGE_STEP)
        header.count = INTEGERS * sizeof(u64);
    return header;
}
