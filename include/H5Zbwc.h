/* Fills the 26 cd_values of HDF5 filter 33000, with the macros of upstream BigWhoop. The array starts as zeros. */
#ifndef WEFT_UPSTREAM_H5ZBWC_H
#define WEFT_UPSTREAM_H5ZBWC_H

#include <stdint.h>
#include <string.h>

enum { H5Z_FILTER_BWC = 33000, H5Z_BWC_VALUES = 26 };

/* The places of the values. Sizes take two each, with the low half first. */
enum {
    H5Z_BWC_FLAGS = 0,
    H5Z_BWC_CHUNK = 1,
    H5Z_BWC_PARAMETERS = 9,
    H5Z_BWC_VALUE_BYTES = 10,
    H5Z_BWC_RESILIENCE = 11,
    H5Z_BWC_RATE = 12,
    H5Z_BWC_BLOCK = 13,
    H5Z_BWC_PRECINCT = 14,
    H5Z_BWC_TILE = 15,
    H5Z_BWC_LEVELS = 23,
    H5Z_BWC_Q = 24,
    H5Z_BWC_LAYER = 25
};

/* With this flag, there is a fill value, as an f64, in two places whose values have no other effect. */
enum { H5Z_BWC_HAS_FILL = 1 << 8, H5Z_BWC_FILL_LOW = H5Z_BWC_RESILIENCE, H5Z_BWC_FILL_HIGH = H5Z_BWC_LAYER };

/* Weft's modes. With one of the first three flags, the rate's place has that number's bits as an f32. */
enum { H5Z_BWC_MAX_ERROR = 1 << 9, H5Z_BWC_RELATIVE_ERROR = 1 << 10, H5Z_BWC_PSNR = 1 << 11, H5Z_BWC_FAST = 1 << 12 };

/* The flag that says that the setting at a place is given. */
static inline unsigned h5z_bwc_flag(int place)
{
    return 1U << (place <= H5Z_BWC_TILE ? place - H5Z_BWC_RESILIENCE : place - H5Z_BWC_LEVELS + 5);
}

static inline void h5z_bwc_set(int place, unsigned value, size_t count, unsigned *values)
{
    if (count < H5Z_BWC_VALUES)
        return;
    values[H5Z_BWC_FLAGS] |= h5z_bwc_flag(place);
    values[place] = value;
}

static inline void h5z_bwc_set_flag(unsigned flag, size_t count, unsigned *values)
{
    if (count >= H5Z_BWC_VALUES)
        values[H5Z_BWC_FLAGS] |= flag;
}

static inline void h5z_bwc_set_goal(unsigned flag, float goal, size_t count, unsigned *values)
{
    h5z_bwc_set_flag(flag, count, values);
    if (count >= H5Z_BWC_VALUES)
        memcpy(&values[H5Z_BWC_RATE], &goal, sizeof goal);
}

static inline void h5z_bwc_set_fill(double fill, size_t count, unsigned *values)
{
    uint64_t bits;
    memcpy(&bits, &fill, sizeof bits);
    if (count < H5Z_BWC_VALUES)
        return;
    values[H5Z_BWC_FLAGS] |= H5Z_BWC_HAS_FILL;
    values[H5Z_BWC_FILL_LOW] = (unsigned)bits;
    values[H5Z_BWC_FILL_HIGH] = (unsigned)(bits >> 32);
}

static inline void h5z_bwc_set_axes(int place, uint8_t x, uint8_t y, uint8_t z, uint8_t t, size_t count,
                                    unsigned *values)
{
    h5z_bwc_set(place, (unsigned)x << 24 | (unsigned)y << 16 | (unsigned)z << 8 | t, count, values);
}

static inline void h5z_bwc_set_tile(uint64_t x, uint64_t y, uint64_t z, uint64_t t, size_t count, unsigned *values)
{
    const uint64_t sizes[] = {x, y, z, t};
    h5z_bwc_set(H5Z_BWC_TILE, 0, count, values);
    for (int half = 0; half < 8 && count >= H5Z_BWC_VALUES; half++)
        values[H5Z_BWC_TILE + half] = (unsigned)(sizes[half / 2] >> 32 * (half % 2));
}

/* After its setting each takes the array's length and the array. A _d form takes x, y, z, t. */
#define H5Pset_bwc_error_resilience(...) h5z_bwc_set(H5Z_BWC_RESILIENCE, 1, __VA_ARGS__)
#define H5Pset_bwc_bitrate(rate, ...) h5z_bwc_set_goal(h5z_bwc_flag(H5Z_BWC_RATE), (float)(rate), __VA_ARGS__)
#define H5Pset_bwc_codeblocks_d(...) h5z_bwc_set_axes(H5Z_BWC_BLOCK, __VA_ARGS__)
#define H5Pset_bwc_precinct_d(...) h5z_bwc_set_axes(H5Z_BWC_PRECINCT, __VA_ARGS__)
#define H5Pset_bwc_decomp_d(...) h5z_bwc_set_axes(H5Z_BWC_LEVELS, __VA_ARGS__)
#define H5Pset_bwc_tile_d(...) h5z_bwc_set_tile(__VA_ARGS__)
#define H5Pset_bwc_codeblocks(all, ...) H5Pset_bwc_codeblocks_d(all, all, all, all, __VA_ARGS__)
#define H5Pset_bwc_precinct(all, ...) H5Pset_bwc_precinct_d(all, all, all, all, __VA_ARGS__)
#define H5Pset_bwc_decomp(all, ...) H5Pset_bwc_decomp_d(all, all, all, all, __VA_ARGS__)
#define H5Pset_bwc_tile(all, ...) H5Pset_bwc_tile_d(all, all, all, all, __VA_ARGS__)
#define H5Pset_bwc_qm(...) h5z_bwc_set(H5Z_BWC_Q, __VA_ARGS__)
#define H5Pset_bwc_ul(...) h5z_bwc_set(H5Z_BWC_LAYER, __VA_ARGS__)

/* Weft's own. The fill value shares its places with the settings of resilience and layer, so it is set after those. */
#define H5Pset_bwc_max_error(bound, ...) h5z_bwc_set_goal(H5Z_BWC_MAX_ERROR, (float)(bound), __VA_ARGS__)
#define H5Pset_bwc_relative_error(bound, ...) h5z_bwc_set_goal(H5Z_BWC_RELATIVE_ERROR, (float)(bound), __VA_ARGS__)
#define H5Pset_bwc_psnr(decibels, ...) h5z_bwc_set_goal(H5Z_BWC_PSNR, (float)(decibels), __VA_ARGS__)
#define H5Pset_bwc_fast(...) h5z_bwc_set_flag(H5Z_BWC_FAST, __VA_ARGS__)
#define H5Pset_bwc_fill(...) h5z_bwc_set_fill(__VA_ARGS__)

#endif
