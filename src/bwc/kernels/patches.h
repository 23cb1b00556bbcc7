/* Patches: what the wavelet cannot carry. Steps move a value by multiples of twice the error bound, flips make it exact
 * where rounding defeats the steps, specials put NaN, infinities and the fill value back, and literals any other value
 * that is kept out of the transform. Moves take the place of steps: they put every value on a lattice. */
#ifndef WEFT_BWC_KERNELS_PATCHES_H
#define WEFT_BWC_KERNELS_PATCHES_H

#include "bwc/kernels/lattice.h"

/* Each but the first is followed by its negative. The last stands before the mantissas of all other NaNs. */
enum { SPECIAL_FILL = 1, SPECIAL_NAN = 2, SPECIAL_INFINITY = 4, MAX_STEPS = 1 << 30 };

BWC_INLINE u64 quiet_bit(bool is_wide)
{
    return 1ULL << (mantissa_bits(is_wide) - 1);
}

BWC_INLINE u64 special_entry(const bwc_value_job *job, u64 bits)
{
    u64 quiet = quiet_bit(job->is_wide), mantissa = bits & (2 * quiet - 1);
    if (bits == job->ordinary.fill_bits)
        return SPECIAL_FILL;
    return (mantissa == quiet ? (u64)SPECIAL_NAN : SPECIAL_INFINITY + 2 * mantissa) +
           (bits >= bwc_sign_mask(job->is_wide));
}

/* From 1, or 0 if the value is not listed. */
BWC_INLINE u64 listed_entry(const bwc_value_job *job, u64 bits)
{
    for (int k = 0; k < job->listed_count; k++)
        if (job->listed[k] == bits)
            return (u64)k + 1;
    return 0;
}

/* The kind of patch that restores a special value. */
BWC_INLINE bwc_patch_kind restoring_kind(const bwc_value_job *job, u64 bits)
{
    bool is_literal = (is_finite(bits, job->is_wide) && bits != job->ordinary.fill_bits) || listed_entry(job, bits);
    return is_literal ? BWC_LITERALS : BWC_SPECIALS;
}

BWC_INLINE u64 literal_entry(const bwc_value_job *job, u64 bits)
{
    u64 sign = bwc_sign_mask(job->is_wide), listed = listed_entry(job, bits);
    return listed ? listed : (u64)job->listed_count + 1 + 2 * ((bits & ~sign) - job->base_bits) + (bits >= sign);
}

BWC_INLINE u64 literal_bits(const bwc_value_job *job, u64 entry)
{
    if (entry <= (u64)job->listed_count)
        return job->listed[entry - 1];
    u64 sign = bwc_sign_mask(job->is_wide), number = entry - job->listed_count - 1;
    return ((job->base_bits + number / 2) & (sign - 1)) | (number & 1) * sign;
}

BWC_INLINE u64 stepped(u64 bits, u64 entry, double error, bool is_wide)
{
    double shift = (double)((entry + 1) >> 1) * 2 * error;
    return bwc_bits_of(bwc_value_of(bits, is_wide) + (entry & 1 ? shift : -shift), is_wide);
}

/* The bits of a value once an entry is applied to it. Only that of a move may be 0. */
BWC_INLINE u64 patched(const bwc_value_job *job, u64 bits, u64 entry)
{
    bool is_wide = job->is_wide;
    if (job->kind == BWC_FLIPS)
        return bits ^ entry;
    if (job->kind == BWC_LITERALS)
        return literal_bits(job, entry);
    if (job->kind == BWC_MOVES) { /* The shortest entries go about one bound, which is what most values need. */
        i64 count = (i64)((entry + 1) >> 1 & (MAX_STEPS - 1)), moves = count > 1 ? count - 1 : count * BWC_ERROR_CELLS;
        return bwc_snap(bits, entry & 1 ? moves : -moves, job->bound.level, is_wide);
    }
    if (job->kind == BWC_STEPS)
        return stepped(bits, entry, job->bound.error, is_wide);
    u64 quiet = quiet_bit(is_wide);
    u64 mantissa = entry < SPECIAL_INFINITY ? quiet : (entry - SPECIAL_INFINITY) / 2 & (2 * quiet - 1);
    return entry == SPECIAL_FILL ? job->ordinary.fill_bits
                                 : (entry & 1) * bwc_sign_mask(is_wide) | bwc_infinity_bits(is_wide) | mantissa;
}

BWC_INLINE double error_of(const bwc_value_job *job, u64 bits, u64 decoded)
{
    return bwc_value_of(bits, job->is_wide) - bwc_value_of(decoded, job->is_wide);
}

BWC_INLINE bool is_within_bound(const bwc_value_job *job, u64 bits, u64 decoded)
{
    return bwc_is_within(job->bound, bits, decoded, job->ordinary.fill_bits, job->is_wide);
}

/* The entry of so many steps or moves, less their fraction, toward the value. It is 0 unless they reach the bound. */
BWC_INLINE u64 entry_toward(const bwc_value_job *job, u64 bits, u64 decoded, double count, double error)
{
    u64 entry = count >= 1 && count < (double)MAX_STEPS ? 2 * (u64)count - (error > 0) : 0;
    return entry && is_within_bound(job, bits, patched(job, decoded, entry)) ? entry : 0;
}

BWC_INLINE u64 correction_entry(const bwc_value_job *job, u64 bits, u64 decoded)
{
    u64 uncorrected = job->kind == BWC_MOVES ? patched(job, decoded, 0) : decoded;
    if (is_within_bound(job, bits, uncorrected))
        return 0;
    if (job->kind == BWC_FLIPS)
        return bits ^ decoded;
    double error = error_of(job, bits, uncorrected);
    if (job->kind == BWC_STEPS)
        return entry_toward(job, bits, decoded, fabs(error) / (2 * job->bound.error) + 0.5, error);
    u64 usual = entry_toward(job, bits, decoded, 1, error);
    double scale = bwc_power_of_two(-job->bound.level), nearest = fabs(error) * scale + 0.5;
    double fewest = (fabs(error) - bwc_tolerance(job->bound, bits, job->is_wide)) * scale + 1;
    return usual ? usual : entry_toward(job, bits, decoded, 1 + BWC_MIN(fewest, nearest), error);
}

/* Counts the literals that are not listed, and finds their least magnitude. */
BWC_INLINE void count_literals(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    u64 count = 0, inverted_low = 0;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 row = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(job->values, row + x, job->is_wide), inverted = ~bits | bwc_sign_mask(job->is_wide);
            if (is_special(bits, job->ordinary, job->is_wide) && !listed_entry(job, bits) &&
                restoring_kind(job, bits) == BWC_LITERALS) {
                count++;
                inverted_low = BWC_MAX(inverted_low, inverted);
            }
        }
    }
    bwc_team_raise(&job->extremes->inverted_low, inverted_low, team.lane);
    bwc_team_add(&job->extremes->count, count, team.lane);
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
            bool special = is_special(bits, job->ordinary, job->is_wide);
            if (special && job->kind == restoring_kind(job, bits))
                entry = job->kind == BWC_SPECIALS ? special_entry(job, bits) : literal_entry(job, bits);
            else if (!special && job->decoded)
                entry = correction_entry(job, bits, load_bits(job->decoded, to + x, job->is_wide));
            ((u64 *)job->grid)[to + x] = entry;
            count += entry != 0;
        }
    }
    bwc_team_add(&job->extremes->count, count, team.lane);
}

/* Over the ordinary values. */
BWC_INLINE void sum_errors(const bwc_value_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    u64 low = 0, high = 0;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 from = bwc_row_offset(job->value_strides, y, strip.z, strip.t);
        i64 to = bwc_row_offset(job->strides, y, strip.z, strip.t);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            u64 bits = load_bits(job->values, from + x, job->is_wide);
            double error = error_of(job, bits, load_bits(job->decoded, to + x, job->is_wide)) / job->scale;
            double square = error * error * (1 << BWC_FRACTION_BITS), most = bwc_power_of_two(56);
            u64 term =
                is_special(bits, job->ordinary, job->is_wide) ? 0 : (u64)(i64)ceil(square < most ? square : most);
            low += term & ((1 << BWC_LOW_BITS) - 1);
            high += term >> BWC_LOW_BITS;
        }
    }
    bwc_team_add(&job->errors->low, low, team.lane);
    bwc_team_add(&job->errors->high, high, team.lane);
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
            if (entry || job->kind == BWC_MOVES)
                store_bits(job->values, to + x, patched(job, load_bits(job->values, to + x, job->is_wide), entry),
                           job->is_wide);
        }
    }
}

#endif
