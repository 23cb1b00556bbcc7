#include "bwc/adapters/hdf5_values.h"

#include "bwc/container.h"

enum { LEAST_CHUNK_BYTES = 512 }; /* Whatever the rate, so that a tiny chunk has room beside its headers. */
enum { MAX_RATE = 64, MAX_LEVELS = 63 };

static int64_t size_at(const unsigned *values, int place, int axis)
{
    return (int64_t)((uint64_t)values[place + 2 * axis + 1] << 32 | values[place + 2 * axis]);
}

static bool is_given(const unsigned *values, int place)
{
    return values[H5Z_BWC_FLAGS] & h5z_bwc_flag(place);
}

static int packed_at(const unsigned *values, int place, int axis)
{
    return is_given(values, place) ? (int)(values[place] >> (24 - 8 * axis) & 0xFF) : 0;
}

void bwc_check_given_values(weft_arena *arena, const unsigned *values, size_t count)
{
    static const int places[] = {H5Z_BWC_RATE, H5Z_BWC_BLOCK, H5Z_BWC_PRECINCT, H5Z_BWC_TILE, H5Z_BWC_Q};
    if (count > H5Z_BWC_VALUES)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the filter takes at most 26 values, not %zu", count);
    for (int k = 0; k < WEFT_COUNT(places); k++)
        if (is_given(values, places[k]) && count <= (size_t)places[k])
            weft_throw(
                arena, WEFT_ERR_ARGUMENT,
                "the first value holds flags, and %u asks for value %d, which is missing; for a rate, the first is "
                "2 and the thirteenth has the rate's bits as an f32",
                values[H5Z_BWC_FLAGS], places[k] + 1);
    if (values[H5Z_BWC_RATE] && !is_given(values, H5Z_BWC_RATE))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "there is a rate, but the first value lacks its flag, 2");
    for (int axis = 0; axis < BWC_AXES; axis++)
        if (packed_at(values, H5Z_BWC_BLOCK, axis) > BWC_MAX_BLOCK_EXPONENT ||
            packed_at(values, H5Z_BWC_LEVELS, axis) > MAX_LEVELS)
            weft_throw(arena, WEFT_ERR_ARGUMENT, "a block's exponent is at most 10, and there are at most 63 levels");
}

weft_bwc_field bwc_chunk_of_values(weft_arena *arena, const unsigned *values, size_t *raw_bytes)
{
    weft_bwc_field chunk = {.struct_bytes = sizeof chunk,
                            .type = values[H5Z_BWC_VALUE_BYTES] == sizeof(float) ? WEFT_F32 : WEFT_F64};
    *raw_bytes = (size_t)weft_type_bytes(chunk.type);
    for (int axis = 0; axis < BWC_AXES; axis++)
        if (__builtin_mul_overflow(*raw_bytes, chunk.size[axis] = size_at(values, H5Z_BWC_CHUNK, axis), raw_bytes) ||
            !*raw_bytes)
            weft_throw(arena, WEFT_ERR_FORMAT, "the filter's values give the chunk an impossible size");
    return chunk;
}

/* Returns 0 for lossless coding. As in upstream, a rate has three decimals. */
static double rate_of_values(weft_arena *arena, const unsigned *values, size_t raw_bytes)
{
    if (!is_given(values, H5Z_BWC_RATE))
        return 0;
    double asked = bwc_bits_float(values[H5Z_BWC_RATE]), rate = round(1000 * asked) / 1000;
    if (!(rate > 0 && rate <= MAX_RATE))
        weft_throw(arena, WEFT_ERR_ARGUMENT,
                   "the thirteenth value, %u, holds the bits of the f32 %g, but a rate is 0.001 to 64 bits per value",
                   values[H5Z_BWC_RATE], asked);
    double least = 8.0 * values[H5Z_BWC_VALUE_BYTES] * LEAST_CHUNK_BYTES / (double)raw_bytes;
    return least > MAX_RATE ? 0 : fmax(rate, least);
}

weft_bwc_settings bwc_settings_of_values(weft_arena *arena, const unsigned *values, size_t raw_bytes)
{
    if (values[H5Z_BWC_FLAGS] >= 2 * H5Z_BWC_HAS_FILL)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the first value, %u, has flags that are unknown, or need a later Weft",
                   values[H5Z_BWC_FLAGS]);
    double rate = rate_of_values(arena, values, raw_bytes);
    weft_bwc_settings settings = {.struct_bytes = sizeof settings,
                                  .rates = weft_copy(arena, &rate, 1, sizeof rate),
                                  .rate_count = rate > 0,
                                  .has_fill = (values[H5Z_BWC_FLAGS] & H5Z_BWC_HAS_FILL) != 0,
                                  .fill =
                                      bwc_bits_double((u64)values[H5Z_BWC_FILL_HIGH] << 32 | values[H5Z_BWC_FILL_LOW]),
                                  .is_resilient = is_given(values, H5Z_BWC_RESILIENCE),
                                  .has_levels = is_given(values, H5Z_BWC_LEVELS),
                                  .q = is_given(values, H5Z_BWC_Q) ? (int)values[H5Z_BWC_Q] : 0};
    for (int axis = 0; axis < BWC_AXES; axis++) {
        settings.tile[axis] = is_given(values, H5Z_BWC_TILE) ? size_at(values, H5Z_BWC_TILE, axis) : 0;
        settings.levels[axis] = packed_at(values, H5Z_BWC_LEVELS, axis);
        settings.block[axis] = packed_at(values, H5Z_BWC_BLOCK, axis);
        settings.precinct[axis] = packed_at(values, H5Z_BWC_PRECINCT, axis);
    }
    return settings;
}

void bwc_put_fill(unsigned *values, double fill)
{
    values[H5Z_BWC_FLAGS] |= H5Z_BWC_HAS_FILL;
    values[H5Z_BWC_FILL_LOW] = (unsigned)bwc_double_bits(fill);
    values[H5Z_BWC_FILL_HIGH] = (unsigned)(bwc_double_bits(fill) >> 32);
}
