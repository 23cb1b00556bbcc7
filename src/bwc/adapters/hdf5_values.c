#include "bwc/adapters/hdf5_values.h"

#include "bwc/container.h"

enum { MAX_RATE = 64, MAX_LEVELS = 63, MOST_MISTAKEN = 1 << 16 };

static int64_t size_at(const unsigned *values, int place, int axis)
{
    return (int64_t)((uint64_t)values[place + 2 * axis + 1] << 32 | values[place + 2 * axis]);
}

static bool is_given(const unsigned *values, int place)
{
    return values[H5Z_BWC_FLAGS] & h5z_bwc_flag(place);
}

/* Those whose number is in the rate's place. */
static unsigned goal_flags(void)
{
    return h5z_bwc_flag(H5Z_BWC_RATE) | H5Z_BWC_MAX_ERROR | H5Z_BWC_RELATIVE_ERROR | H5Z_BWC_PSNR;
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
        if (values[H5Z_BWC_FLAGS] & (k ? h5z_bwc_flag(places[k]) : goal_flags()) && count <= (size_t)places[k])
            weft_throw(
                arena, WEFT_ERR_ARGUMENT,
                "the first value holds flags, and %u asks for value %d, which is missing; for a rate, the first is "
                "2 and the thirteenth has the rate's bits as an f32",
                values[H5Z_BWC_FLAGS], places[k] + 1);
    if (values[H5Z_BWC_RATE] && !(values[H5Z_BWC_FLAGS] & goal_flags()))
        weft_throw(arena, WEFT_ERR_ARGUMENT,
                   "there is a thirteenth value, but the first lacks its flag: 2 for a rate, 512 for an absolute "
                   "bound, 1024 for a relative one, or 2048 for a PSNR");
    if (values[H5Z_BWC_FLAGS] & goal_flags() && values[H5Z_BWC_RATE] && values[H5Z_BWC_RATE] < MOST_MISTAKEN)
        weft_throw(arena, WEFT_ERR_ARGUMENT,
                   "the thirteenth value, %u, holds the bits of the f32 %g, and not a whole number",
                   values[H5Z_BWC_RATE], bwc_bits_float(values[H5Z_BWC_RATE]));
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

/* As in upstream, a rate has three decimals. */
static double rate_of_values(weft_arena *arena, const unsigned *values)
{
    double asked = bwc_bits_float(values[H5Z_BWC_RATE]), rate = round(1000 * asked) / 1000;
    if (!(rate > 0 && rate <= MAX_RATE))
        weft_throw(arena, WEFT_ERR_ARGUMENT,
                   "the thirteenth value, %u, holds the bits of the f32 %g, but a rate is 0.001 to 64 bits per value",
                   values[H5Z_BWC_RATE], asked);
    return rate;
}

static void take_goal(weft_arena *arena, const unsigned *values, weft_bwc_settings *settings)
{
    unsigned goal = values[H5Z_BWC_FLAGS] & goal_flags();
    float number = bwc_bits_float(values[H5Z_BWC_RATE]);
    /* The number that was meant may have been rounded up. */
    double bound = number > 0 && isfinite(number) ? nextafterf(number, 0) : number;
    if (goal & (goal - 1))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "give only one of a rate, an absolute or a relative bound, and a PSNR");
    if (goal == H5Z_BWC_PSNR && number == 0)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the PSNR must be finite and above 0, not 0");
    if ((settings->rate_count = is_given(values, H5Z_BWC_RATE)))
        settings->rates = weft_copy(arena, &(double){rate_of_values(arena, values)}, 1, sizeof(double));
    settings->has_max_error = goal == H5Z_BWC_MAX_ERROR;
    settings->max_error = goal == H5Z_BWC_MAX_ERROR ? bound : 0;
    settings->relative_error = goal == H5Z_BWC_RELATIVE_ERROR ? bound : 0;
    settings->psnr = goal == H5Z_BWC_PSNR ? number : 0;
}

weft_bwc_settings bwc_settings_of_values(weft_arena *arena, const unsigned *values)
{
    if (values[H5Z_BWC_FLAGS] >= 2 * H5Z_BWC_FAST)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the first value, %u, has flags that are unknown, or need a later Weft",
                   values[H5Z_BWC_FLAGS]);
    weft_bwc_settings settings = {.struct_bytes = sizeof settings,
                                  .is_chunk = true,
                                  .is_fast = (values[H5Z_BWC_FLAGS] & H5Z_BWC_FAST) != 0,
                                  .has_fill = (values[H5Z_BWC_FLAGS] & H5Z_BWC_HAS_FILL) != 0,
                                  .fill =
                                      bwc_bits_double((u64)values[H5Z_BWC_FILL_HIGH] << 32 | values[H5Z_BWC_FILL_LOW]),
                                  .is_resilient = is_given(values, H5Z_BWC_RESILIENCE),
                                  .has_levels = is_given(values, H5Z_BWC_LEVELS),
                                  .q = is_given(values, H5Z_BWC_Q) ? (int)values[H5Z_BWC_Q] : 0};
    take_goal(arena, values, &settings);
    for (int axis = 0; axis < BWC_AXES; axis++) {
        settings.tile[axis] = is_given(values, H5Z_BWC_TILE) ? size_at(values, H5Z_BWC_TILE, axis) : 0;
        settings.levels[axis] = packed_at(values, H5Z_BWC_LEVELS, axis);
        settings.block[axis] = packed_at(values, H5Z_BWC_BLOCK, axis);
        settings.precinct[axis] = packed_at(values, H5Z_BWC_PRECINCT, axis);
    }
    return settings;
}
