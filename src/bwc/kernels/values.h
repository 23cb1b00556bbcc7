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

BWC_INLINE double bwc_value_of(u64 bits, bool is_wide)
{
    return is_wide ? bwc_bits_double(bits) : (double)bwc_bits_float((u32)bits);
}

/* Rounds to the type. What would overflow becomes its largest number. */
BWC_INLINE u64 bwc_bits_of(double value, bool is_wide)
{
    u64 bits = is_wide ? bwc_double_bits(value) : bwc_float_bits((float)value);
    return bits - ((bits & ~bwc_sign_mask(is_wide)) == bwc_infinity_bits(is_wide));
}

/* Without a fill value, the job's fill_bits are those of a NaN. */
BWC_INLINE bool is_special(u64 bits, u64 fill_bits, bool is_wide)
{
    return ((bits & bwc_infinity_bits(is_wide)) == bwc_infinity_bits(is_wide)) | (bits == fill_bits);
}

/* Integers in the order of the values. No finite value gives 0, or all ones. */
BWC_INLINE u64 bwc_ordered(u64 bits, bool is_wide)
{
    u64 sign = bwc_sign_mask(is_wide);
    return bits ^ (bits & sign ? sign | (sign - 1) : sign);
}

BWC_INLINE void measure_strip(const bwc_value_job *job, bwc_strip strip, int lane, bool is_wide)
{
    u64 inverted_low = 0, high = 0, count = 0, fill_bits = job->fill_bits;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 row = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        BWC_INDEPENDENT
        for (int x = strip.x + lane; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(job->values, row + x, is_wide), special = is_special(bits, fill_bits, is_wide);
            u64 up = bwc_ordered(bits, is_wide) & (special - 1), down = ~up & (special - 1);
            high = BWC_MAX(high, up);
            inverted_low = BWC_MAX(inverted_low, down);
            count += special;
        }
    }
    bwc_team_raise(&job->extremes->inverted_low, inverted_low, lane);
    bwc_team_raise(&job->extremes->high, high, lane);
    bwc_team_add(&job->extremes->count, count, lane);
}

BWC_INLINE void measure_values(const bwc_value_job *job, i64 item, bwc_team team)
{
    if (job->is_wide)
        measure_strip(job, bwc_strip_of(&job->rows, item), team.lane, true);
    else
        measure_strip(job, bwc_strip_of(&job->rows, item), team.lane, false);
}

/* Special values become NaN, for gaps.h to replace. */
BWC_INLINE void import_strip(const bwc_value_job *job, bwc_strip strip, const void *__restrict__ values,
                             bwc_real *__restrict__ grid, bool is_wide)
{
    double middle = job->middle, scale = job->scale, rescale = job->rescale;
    u64 fill_bits = job->fill_bits;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 from = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->strides, y, strip.z, strip.t);
        BWC_INDEPENDENT
        for (int x = strip.x; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(values, from + x, is_wide), gap = 0 - (u64)is_special(bits, fill_bits, is_wide);
            double scaled = (bwc_value_of(bits, is_wide) - middle) * scale * rescale;
            grid[to + x] = (bwc_real)bwc_bits_double(bwc_double_bits(scaled) | (gap & BWC_QUIET_NAN));
        }
    }
}

BWC_INLINE void import_values(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    strip.x += team.lane;
    if (job->is_wide)
        import_strip(job, strip, job->values, (bwc_real *)job->grid, true);
    else
        import_strip(job, strip, job->values, (bwc_real *)job->grid, false);
}

BWC_INLINE void export_strip(const bwc_value_job *job, bwc_strip strip, const bwc_real *__restrict__ grid,
                             void *__restrict__ values, bool is_wide)
{
    double middle = job->middle, scale = job->scale, rescale = job->rescale;
    for (int y = strip.y; y < strip.y_end; y++) {
        const bwc_real *row = grid + bwc_row_offset(job->strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        BWC_INDEPENDENT
        for (int x = strip.x; x < strip.x_end; x += BWC_TEAM)
            store_bits(values, to + x, bwc_bits_of(row[x] * scale * rescale + middle, is_wide), is_wide);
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
