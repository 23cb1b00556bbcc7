/* Patches: what the wavelet cannot carry. Steps move a value by multiples of twice the error bound, flips make it exact
 * where rounding defeats the steps, and specials put NaN, infinities and the fill value back. */
#ifndef WEFT_BWC_KERNELS_PATCHES_H
#define WEFT_BWC_KERNELS_PATCHES_H

#include "bwc/kernels/values.h"

/* Each but the first is followed by its negative. The last stands before the mantissas of all other NaNs. */
enum { SPECIAL_FILL = 1, SPECIAL_NAN = 2, SPECIAL_INFINITY = 4, MAX_STEPS = 1 << 30 };

BWC_INLINE u64 quiet_bit(bool is_wide)
{
    return is_wide ? 1ULL << 51 : 1ULL << 22;
}

BWC_INLINE u64 special_entry(const bwc_value_job *job, u64 bits)
{
    u64 quiet = quiet_bit(job->is_wide), mantissa = bits & (2 * quiet - 1);
    if (bits == job->fill_bits)
        return SPECIAL_FILL;
    return (mantissa == quiet ? (u64)SPECIAL_NAN : SPECIAL_INFINITY + 2 * mantissa) +
           (bits >= bwc_sign_mask(job->is_wide));
}

/* The bits of a value once an entry that is not 0 is applied to it. */
BWC_INLINE u64 patched(const bwc_value_job *job, u64 bits, u64 entry)
{
    bool is_wide = job->is_wide;
    if (job->kind == BWC_FLIPS)
        return bits ^ entry;
    if (job->kind == BWC_STEPS) {
        double shift = (double)((entry + 1) >> 1) * 2 * job->max_error;
        return bwc_bits_of(bwc_value_of(bits, is_wide) + (entry & 1 ? shift : -shift), is_wide);
    }
    u64 quiet = quiet_bit(is_wide);
    u64 mantissa = entry < SPECIAL_INFINITY ? quiet : (entry - SPECIAL_INFINITY) / 2 & (2 * quiet - 1);
    return entry == SPECIAL_FILL ? job->fill_bits
                                 : (entry & 1) * bwc_sign_mask(is_wide) | bwc_infinity_bits(is_wide) | mantissa;
}

BWC_INLINE bool is_within_bound(const bwc_value_job *job, u64 bits, u64 decoded)
{
    double error = bwc_value_of(bits, job->is_wide) - bwc_value_of(decoded, job->is_wide);
    return job->max_error > 0 ? fabs(error) <= job->max_error && decoded != job->fill_bits : bits == decoded;
}

BWC_INLINE u64 correction_entry(const bwc_value_job *job, u64 bits, u64 decoded)
{
    if (is_within_bound(job, bits, decoded))
        return 0;
    if (job->kind == BWC_FLIPS)
        return bits ^ decoded;
    double error = bwc_value_of(bits, job->is_wide) - bwc_value_of(decoded, job->is_wide);
    double steps = fabs(error) / (2 * job->max_error) + 0.5;
    u64 entry = steps >= 1 && steps < (double)MAX_STEPS ? 2 * (u64)steps - (error > 0) : 0;
    return entry && is_within_bound(job, bits, patched(job, decoded, entry)) ? entry : 0;
}

BWC_INLINE void find_patch(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    u64 count = 0;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 from = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->strides, y, strip.z, strip.t);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(job->values, from + x, job->is_wide), entry = 0;
            bool special = is_special(bits, job->fill_bits, job->is_wide);
            if (special && job->kind == BWC_SPECIALS)
                entry = special_entry(job, bits);
            else if (!special && job->kind != BWC_SPECIALS)
                entry = correction_entry(job, bits, load_bits(job->decoded, to + x, job->is_wide));
            ((u64 *)job->grid)[to + x] = entry;
            count += entry != 0;
        }
    }
    bwc_team_add(&job->extremes->count, count, team.lane);
}

/* At reduced resolution the patch is sampled, so that its x is not dense. */
BWC_INLINE void apply_patch(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    for (int y = strip.y; y < strip.y_end; y++) {
        const u64 *row = (const u64 *)job->grid + bwc_row_offset(job->strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            u64 entry = row[x * job->strides[0]];
            if (entry)
                store_bits(job->values, to + x, patched(job, load_bits(job->values, to + x, job->is_wide), entry),
                           job->is_wide);
        }
    }
}

#endif
