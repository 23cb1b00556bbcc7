/* Between the caller's values and the normalised grid. `is_wide` is a constant wherever speed matters. */
#ifndef WEFT_BWC_KERNELS_VALUES_H
#define WEFT_BWC_KERNELS_VALUES_H

#include "bwc/kernels/jobs.h"

#define BWC_QUIET_NAN 0x7FF8000000000000ULL

BWC_INLINE u64 bwc_sign_mask(bool is_wide)
{
    return is_wide ? 1ULL << 63 : 1ULL << 31;
}

BWC_INLINE u64 bwc_infinity_bits(bool is_wide)
{
    return is_wide ? 0x7FFULL << 52 : 0xFFULL << 23;
}

BWC_INLINE u64 load_bits(const void *values, i64 index, bool is_wide)
{
    return is_wide ? ((const u64 *)values)[index] : ((const u32 *)values)[index];
}

BWC_INLINE void store_bits(void *values, i64 index, u64 bits, bool is_wide)
{
    if (is_wide)
        ((u64 *)values)[index] = bits;
    else
        ((u32 *)values)[index] = (u32)bits;
}

/* Stores the first `count` of a quad. */
BWC_INLINE void store_quad_bits(void *values, i64 index, const u64 *bits, int count, bool is_wide)
{
    u32 *place = (u32 *)values + index * (1 + is_wide);
    if (count >= BWC_QUAD && (u64)place % sizeof(word_quad) == 0) {
        BWC_UNROLL
        for (int half = 0; half <= is_wide; half++) {
            const u64 *pair = bits + 2 * half;
            word_quad narrow = {{(u32)bits[0], (u32)bits[1], (u32)bits[2], (u32)bits[3]}};
            word_quad wide = {{(u32)pair[0], (u32)(pair[0] >> 32), (u32)pair[1], (u32)(pair[1] >> 32)}};
            ((word_quad *)place)[half] = is_wide ? wide : narrow;
        }
        return;
    }
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++)
        if (k < count)
            store_bits(place, k, bits[k], is_wide);
}

BWC_INLINE double bwc_value_of(u64 bits, bool is_wide)
{
    return is_wide ? bwc_bits_double(bits) : (double)bwc_bits_float((u32)bits);
}

/* Rounds to the type. What would overflow becomes its largest number. */
BWC_INLINE u64 bwc_bits_of(double value, bool is_wide)
{
    u64 wide = bwc_double_bits(value);
    u32 narrow = bwc_float_bits((float)value);
    return is_wide ? wide - (wide << 1 == bwc_infinity_bits(true) << 1)
                   : narrow - (narrow << 1 == (u32)bwc_infinity_bits(false) << 1);
}

/* Integers in the order of the values. No finite value gives 0, or all ones. */
BWC_INLINE u64 bwc_ordered(u64 bits, bool is_wide)
{
    return is_wide ? bits ^ ((0 - (bits >> 63)) | 1ULL << 63) : (u32)bits ^ ((0 - ((u32)bits >> 31)) | 1U << 31);
}

BWC_INLINE bool is_finite(u64 bits, bool is_wide)
{
    return (bits & bwc_infinity_bits(is_wide)) != bwc_infinity_bits(is_wide);
}

/* Floats are compared in 32 bits, of which a vector holds twice as many. */
BWC_INLINE bool is_special(u64 bits, bwc_ordinary ordinary, bool is_wide)
{
    u64 above = bwc_ordered(bits, is_wide) - ordinary.low, span = ordinary.high - ordinary.low;
    return is_wide ? (above > span) | (bits == ordinary.fill_bits)
                   : ((u32)above > (u32)span) | ((u32)bits == (u32)ordinary.fill_bits);
}

#define MEASURE_STRIP(name, word, is_wide)                                                                       \
    BWC_INLINE void name(const bwc_value_job *job, bwc_strip strip, int lane, bwc_extremes *bucket)              \
    {                                                                                                            \
        word inverted_low = 0, high = 0, count = 0;                                                              \
        bwc_ordinary ordinary = job->ordinary;                                                                   \
        for (int y = strip.y; y < strip.y_end; y++) {                                                            \
            i64 row = bwc_row_offset(job->value_strides, y, strip.z, strip.t);                                   \
            BWC_INDEPENDENT                                                                                      \
            for (int x = strip.x + lane; x < strip.x_end; x += BWC_TEAM) {                                       \
                word bits = ((const word *)job->values)[row + x], special = is_special(bits, ordinary, is_wide); \
                word up = (word)bwc_ordered(bits, is_wide) & (special - 1), down = ~up & (special - 1);          \
                high = BWC_MAX(high, up);                                                                        \
                inverted_low = BWC_MAX(inverted_low, down);                                                      \
                count += special;                                                                                \
            }                                                                                                    \
        }                                                                                                        \
        bwc_team_raise(&bucket->inverted_low, inverted_low, lane);                                               \
        bwc_team_raise(&bucket->high, high, lane);                                                               \
        bwc_team_add(&bucket->count, count, lane);                                                               \
    }
MEASURE_STRIP(measure_floats, u32, false)
MEASURE_STRIP(measure_doubles, u64, true)

/* One of `count` places, by a multiplicative hash. */
BWC_INLINE u32 hashed_place(u32 seed, u32 count)
{
    return (u32)((u64)((seed + 1) * 0x9E3779B9U) * count >> 32);
}

BWC_INLINE void measure_values(const bwc_value_job *job, i64 item, bwc_team team)
{
    const bwc_rows *rows = &job->rows;
    bwc_strip strip = bwc_strip_of(rows, item);
    u32 each = (rows->across * rows->down * rows->size[2] * rows->size[3] + BWC_BUCKETS - 1) / BWC_BUCKETS;
    u32 bucket = (u32)item / each;
    if (job->is_wide)
        measure_doubles(job, strip, team.lane, job->extremes + bucket);
    else
        measure_floats(job, strip, team.lane, job->extremes + bucket);
    if (team.lane == 0 && (u32)item - bucket * each == hashed_place(bucket, each)) {
        u32 width = strip.x_end - strip.x, place = hashed_place(bucket * bucket, width * (strip.y_end - strip.y));
        i64 row = bwc_row_offset(job->value_strides, strip.y + (int)(place / width), strip.z, strip.t);
        u64 bits = load_bits(job->values, row + strip.x + place % width, job->is_wide);
        if (!is_special(bits, job->ordinary, job->is_wide))
            job->extremes[bucket].probe = bwc_ordered(bits, job->is_wide);
    }
}

BWC_INLINE double imported(const bwc_value_job *job, u64 bits, bool is_wide)
{
    return (bwc_value_of(bits, is_wide) - job->middle) * job->scale * job->rescale;
}

BWC_INLINE u64 exported(const bwc_value_job *job, bwc_real real, bool is_wide)
{
    u64 bits = bwc_bits_of(real * job->scale * job->rescale + job->middle, is_wide);
    return bits ^ (is_wide ? bits == job->avoided_bits : (u32)bits == (u32)job->avoided_bits);
}

/* Special values become NaN, for gaps.h to replace. */
BWC_INLINE void import_strip(const bwc_value_job *job, bwc_strip strip, const void *__restrict__ values,
                             bwc_real *__restrict__ grid, bool is_wide, bool has_gaps)
{
    bwc_ordinary ordinary = job->ordinary;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 from = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->strides, y, strip.z, strip.t);
        BWC_INDEPENDENT
        for (int x = strip.x; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(values, from + x, is_wide);
            u64 gap = 0 - (u64)(has_gaps && is_special(bits, ordinary, is_wide));
            double scaled = imported(job, bits, is_wide);
            grid[to + x] = (bwc_real)bwc_bits_double(bwc_double_bits(scaled) | (gap & BWC_QUIET_NAN));
        }
    }
}

BWC_INLINE void import_values(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    strip.x += team.lane;
    if (job->is_wide && job->has_gaps)
        import_strip(job, strip, job->values, (bwc_real *)job->grid, true, true);
    else if (job->is_wide)
        import_strip(job, strip, job->values, (bwc_real *)job->grid, true, false);
    else if (job->has_gaps)
        import_strip(job, strip, job->values, (bwc_real *)job->grid, false, true);
    else
        import_strip(job, strip, job->values, (bwc_real *)job->grid, false, false);
}

BWC_INLINE void export_strip(const bwc_value_job *job, bwc_strip strip, const bwc_real *__restrict__ grid,
                             void *__restrict__ values, bool is_wide)
{
    for (int y = strip.y; y < strip.y_end; y++) {
        const bwc_real *row = grid + bwc_row_offset(job->strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        BWC_INDEPENDENT
        for (int x = strip.x; x < strip.x_end; x += BWC_TEAM)
            store_bits(values, to + x, exported(job, row[x], is_wide), is_wide);
    }
}

BWC_INLINE void export_values(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    strip.x += team.lane;
    if (job->is_wide)
        export_strip(job, strip, (const bwc_real *)job->grid, job->values, true);
    else
        export_strip(job, strip, (const bwc_real *)job->grid, job->values, false);
}

#endif
