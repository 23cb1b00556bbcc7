/* Fills the gaps that special values leave with a smooth continuation of the field, which costs few bits and does not
 * ring: means of the known points go down a pyramid, and on the way back each level is relaxed toward a harmonic
 * function. */
#ifndef WEFT_BWC_KERNELS_GAPS_H
#define WEFT_BWC_KERNELS_GAPS_H

#include "bwc/kernels/values.h"

BWC_INLINE bool is_unknown(bwc_real value)
{
    return !(value == value); /* NOLINT(misc-redundant-expression): a run-time compiler may lack isnan */
}

/* Over the coarse grid. */
BWC_INLINE void coarsen_gaps(const bwc_gap_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    const int *size = job->fine_size;
    for (int y = strip.y; y < strip.y_end; y++) {
        bwc_real *coarse = (bwc_real *)job->coarse + bwc_row_offset(job->coarse_strides, y, strip.z, strip.t);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            bwc_real sum = 0;
            int known = 0;
            for (int corner = 0; corner < 1 << BWC_AXES; corner++) {
                int at_x = 2 * x + (corner & 1), at_y = 2 * y + (corner >> 1 & 1);
                int at_z = 2 * strip.z + (corner >> 2 & 1), at_t = 2 * strip.t + (corner >> 3);
                if (at_x >= size[0] || at_y >= size[1] || at_z >= size[2] || at_t >= size[3])
                    continue;
                bwc_real value = ((bwc_real *)job->fine)[at_x + bwc_row_offset(job->fine_strides, at_y, at_z, at_t)];
                sum += is_unknown(value) ? 0 : value;
                known += !is_unknown(value);
            }
            coarse[x] = known ? sum / (bwc_real)known : (bwc_real)bwc_bits_double(BWC_QUIET_NAN);
        }
    }
}

/* Over the fine grid: notes the gaps, and gives each the value of the coarse point above it. */
BWC_INLINE void fill_gaps(const bwc_gap_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 row = bwc_row_offset(job->fine_strides, y, strip.z, strip.t);
        bwc_real *fine = (bwc_real *)job->fine + row;
        bwc_real *coarse =
            (bwc_real *)job->coarse + bwc_row_offset(job->coarse_strides, y / 2, strip.z / 2, strip.t / 2);
        for (int x = strip.x + team.lane; x < strip.x_end; x += BWC_TEAM) {
            job->is_gap[row + x] = is_unknown(fine[x]);
            if (is_unknown(fine[x]))
                fine[x] = coarse[x / 2];
        }
    }
}

/* Half a sweep of red-black Gauss-Seidel: no point that moves is read, so the order cannot matter. */
BWC_INLINE void smooth_gaps(const bwc_gap_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    bwc_real *fine = (bwc_real *)job->fine;
    for (int y = strip.y; y < strip.y_end; y++) {
        int skip = (strip.x ^ y ^ strip.z ^ strip.t ^ job->colour) & 1;
        i64 row = bwc_row_offset(job->fine_strides, y, strip.z, strip.t);
        for (int x = strip.x + skip + 2 * team.lane; x < strip.x_end; x += 2 * BWC_TEAM) {
            const int at[BWC_AXES] = {x, y, strip.z, strip.t};
            if (!job->is_gap[row + x])
                continue;
            bwc_real sum = 0;
            int neighbours = 0;
            BWC_UNROLL
            for (int axis = 0; axis < BWC_AXES; axis++) {
                bool has_before = at[axis] > 0, has_after = at[axis] + 1 < job->fine_size[axis];
                i64 stride = job->fine_strides[axis];
                sum += (has_before ? fine[row + x - stride] : 0) + (has_after ? fine[row + x + stride] : 0);
                neighbours += has_before + has_after;
            }
            fine[row + x] = sum / (bwc_real)neighbours;
        }
    }
}

#endif
