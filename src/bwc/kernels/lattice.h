/* The lattices that decoded values may be put on, so that a later encoder can tell them from new values.
 *
 * A fixed binary pattern runs on forever to both sides of the point. The lattice of level e holds the numbers that have
 * this pattern in all their places below 2^e. So its points are 2^e apart, each lattice holds all the coarser ones, and
 * zero, whole numbers and rounded data are on none. */
#ifndef WEFT_BWC_KERNELS_LATTICE_H
#define WEFT_BWC_KERNELS_LATTICE_H

#include "bwc/kernels/values.h"

enum { BWC_MAX_LEVEL = 950 }; /* Of either sign. Within it, doubles hold every point. */
enum { BWC_ERROR_CELLS = 4 }; /* A value of level e may already be off by so many times 2^e. */

/* The pattern's 64 places below 2^level, which are one period of it. */
BWC_INLINE u64 lattice_pattern(int level, bool is_negative)
{
    const u64 period = 0x9E3779B97F4A7C15ULL;
    int turn = level & 63;
    return (period >> turn | period << (-turn & 63)) ^ (0 - (u64)is_negative);
}

BWC_INLINE int mantissa_bits(bool is_wide)
{
    return is_wide ? 52 : 23;
}

/* The exponent of a finite value's last place. */
BWC_INLINE int bwc_last_place(u64 bits, bool is_wide)
{
    int exponent = (int)((bits & ~bwc_sign_mask(is_wide)) >> mantissa_bits(is_wide));
    return BWC_MAX(exponent, 1) - (is_wide ? 1075 : 150);
}

/* The level of the coarsest lattice that has this finite value. */
BWC_INLINE int bwc_lattice_level(u64 bits, bool is_wide)
{
    int place = bwc_last_place(bits, is_wide);
    u64 unit = 1ULL << mantissa_bits(is_wide);
    u64 digits = (bits & (unit - 1)) | (bits & bwc_infinity_bits(is_wide) ? unit : 0);
    u64 unlike = digits ^ lattice_pattern(place, bits & bwc_sign_mask(is_wide));
    return place + bwc_bit_length(unlike & (0 - unlike)) - 1;
}

/* The point between index * 2^level and the next multiple, rounded toward zero. */
BWC_INLINE u64 bwc_lattice_point(i64 index, int level, bool is_wide)
{
    u64 whole = (u64)(index < 0 ? ~index : index), fraction = lattice_pattern(level, index < 0);
    int shift = whole ? BWC_LEADING_ZEROS_64(whole) : 64 + BWC_LEADING_ZEROS_64(fraction);
    u64 top = whole ? whole << shift | fraction >> (64 - shift) : fraction << (shift - 64);
    double magnitude = (double)(i64)(top >> (63 - mantissa_bits(is_wide))) *
                       bwc_power_of_two(127 - mantissa_bits(is_wide) - shift - 64) * bwc_power_of_two(level);
    return bwc_bits_of(index < 0 ? -magnitude : magnitude, is_wide);
}

/* The value `moves` points above the one nearest to this. One that is too large to have an index stays as it is. */
BWC_INLINE u64 bwc_snap(u64 bits, i64 moves, int level, bool is_wide)
{
    double cells = bwc_value_of(bits, is_wide) * bwc_power_of_two(-level);
    if (!(fabs(cells) < bwc_power_of_two(52)))
        return bits;
    double offset = (double)(i64)(lattice_pattern(level, false) >> 48) / 65536;
    return bwc_lattice_point((i64)floor(cells + (0.5 - offset)) + moves, level, is_wide);
}

/* How far an ordinary value may move, so that it stays within the bound of what was first written. */
BWC_INLINE double bwc_tolerance(bwc_bound bound, u64 bits, bool is_wide)
{
    if (!bound.is_for_chunk)
        return bound.error;
    int level = bwc_lattice_level(bits, is_wide);
    return level >= bound.level ? 0 : bound.error - BWC_ERROR_CELLS * bwc_power_of_two(BWC_MAX(level, -1022));
}

/* Whether the decoder may give `decoded` for an ordinary value. */
BWC_INLINE bool bwc_is_within(bwc_bound bound, u64 bits, u64 decoded, u64 fill_bits, bool is_wide)
{
    double error = bwc_value_of(bits, is_wide) - bwc_value_of(decoded, is_wide);
    return bits == decoded ||
           (bound.error > 0 && fabs(error) <= bwc_tolerance(bound, bits, is_wide) && decoded != fill_bits &&
            (!bound.is_for_chunk || bwc_lattice_level(decoded, is_wide) >= bound.level));
}

#endif
