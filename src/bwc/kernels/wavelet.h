/* One level of the wavelet transform along one axis, from one buffer to another. On the side of the coefficients a line
 * has its low-pass half first.
 *
 * A lane lifts a window of the mirrored line in registers, so nothing is shared and no step waits for a neighbour.
 * Sums commute, so a mirrored line lifts to the very bits that mirroring after each step gives. For the same reason an
 * output past the end equals its mirror image, and may be stored there. */
#ifndef WEFT_BWC_KERNELS_WAVELET_H
#define WEFT_BWC_KERNELS_WAVELET_H

#include "bwc/kernels/jobs.h"

#define LIFT_ALPHA ((bwc_real)-0x1.960ce6p+0)
#define LIFT_BETA ((bwc_real)-0x1.b2035cp-5)
#define LIFT_GAMMA ((bwc_real)0x1.c40cecp-1)
#define LIFT_DELTA ((bwc_real)0x1.712d1cp-2)
#define LIFT_KAPPA ((bwc_real)0x1.3aecbp+0)
#define LIFT_LAMBDA ((bwc_real)0x1.a03386p-1)

enum { LIFTS = 4, HALO = 4, ROW_WINDOW = 2 + 2 * HALO, LINE_WINDOW = 2 * BWC_LINE_PAIRS + 2 * HALO };

/* Every other sample from `first` becomes (own * itself + near * its neighbours) * after. */
BWC_INLINE void lift(bwc_real *w, int count, int first, bwc_real own, bwc_real near, bwc_real after)
{
    BWC_UNROLL
    for (int k = first; k < count - 1; k += 2)
        w[k] = (own * w[k] + near * (w[k - 1] + w[k + 1])) * after;
}

/* The analysis divides by the synthesis's factors, which makes it the true inverse. */
BWC_INLINE void lift_step(bwc_real *w, int count, int first, int step, bool analyses)
{
    if (step == 0)
        lift(w, count, first, analyses ? 1 : LIFT_KAPPA, analyses ? LIFT_ALPHA : -LIFT_DELTA, 1);
    else if (step == 1)
        lift(w, count, first, analyses ? 1 : LIFT_LAMBDA, analyses ? LIFT_BETA : -LIFT_GAMMA, 1);
    else if (step == 2)
        lift(w, count, first, 1, analyses ? LIFT_GAMMA : -LIFT_BETA, analyses ? 1 / LIFT_LAMBDA : 1);
    else
        lift(w, count, first, 1, analyses ? LIFT_DELTA : -LIFT_ALPHA, analyses ? 1 / LIFT_KAPPA : 1);
}

/* The window starts at an even coordinate. All but HALO samples at each end come out right. */
BWC_INLINE void filter_window(bwc_real *w, int count, bool analyses)
{
    BWC_UNROLL
    for (int step = 0; step < LIFTS; step++)
        lift_step(w, count, step + 2 - analyses, step, analyses);
}

BWC_INLINE int split_index(int position, int length, int parity)
{
    return (position >> 1) + ((position ^ parity) & 1) * ((length + 1 - parity) >> 1);
}

/* Where the sample at `position` of the mirrored line is stored. */
BWC_INLINE int mirrored_index(int position, int length, int parity, bool is_split)
{
    int last = length - 1;
    while (position < 0 || position > last)
        position = last == 0 ? 0 : position < 0 ? -position : last - (position - last);
    return is_split ? split_index(position, length, parity) : position;
}

BWC_INLINE int line_index(const bwc_filter_job *job, int position, bool is_split)
{
    return mirrored_index(position, job->length, job->parity, is_split);
}

/* Any pair of any line, slowly: at the ends of rows, in lines of one sample, and for the 5/3 wavelet. */
BWC_INLINE void filter_pair(const bwc_filter_job *job, i64 line, i64 stride, int pair, bool analyses)
{
    int start = 2 * pair - job->parity - HALO;
    bwc_real w[ROW_WINDOW];
    BWC_UNROLL
    for (int k = 0; k < ROW_WINDOW; k++)
        w[k] = ((const bwc_real *)job->from)[line + stride * line_index(job, start + k, !analyses)];
    if (job->length > 1 && job->is_five_three) {
        w[HALO] -= (w[HALO - 1] + w[HALO + 1] + 2) / 4;
        w[HALO + 2] -= (w[HALO + 1] + w[HALO + 3] + 2) / 4;
        w[HALO + 1] += (w[HALO] + w[HALO + 2]) / 2;
    } else if (job->length > 1) {
        filter_window(w, ROW_WINDOW, analyses);
    }
    BWC_UNROLL
    for (int k = HALO; k < HALO + 2; k++)
        if (start + k >= 0 && start + k < job->length)
            ((bwc_real *)job->to)[line + stride * line_index(job, start + k, analyses)] = w[k];
}

/* Pairs whose windows lie within the row. */
BWC_INLINE void filter_inner_pairs(const bwc_real *__restrict__ from, bwc_real *__restrict__ to, int parity, int lows,
                                   int first, int end, bool analyses)
{
    BWC_INDEPENDENT
    for (i64 pair = first; pair < end; pair += BWC_TEAM) {
        i64 even = 2 * pair - parity, low = pair - parity, high = lows + pair;
        bwc_real w[ROW_WINDOW];
        BWC_UNROLL
        for (int k = 0; k < ROW_WINDOW; k++)
            w[k] = from[analyses ? even + k - HALO : (k & 1 ? high : low) + (k >> 1) - HALO / 2];
        filter_window(w, ROW_WINDOW, analyses);
        to[analyses ? low : even] = w[HALO];
        to[analyses ? high : even + 1] = w[HALO + 1];
    }
}

BWC_INLINE void filter_rows(const bwc_filter_job *job, i64 item, int lane, bool analyses)
{
    enum { EDGE_PAIRS = BWC_TEAM > 1 ? 8 : 3 }; /* Three need mirroring. Eight align a GPU's stores with its sectors. */
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    int first = job->is_five_three ? strip.x_end : BWC_MIN(BWC_MAX(strip.x, EDGE_PAIRS), strip.x_end);
    int end = BWC_MAX(first, BWC_MIN(strip.x_end, job->rows.size[0] - EDGE_PAIRS));
    int before = first - strip.x, edges = before + strip.x_end - end, lows = (job->length + 1 - job->parity) >> 1;
    for (int y = strip.y; y < strip.y_end; y++) {
        i64 row = bwc_row_offset(job->strides, y, strip.z, strip.t);
        filter_inner_pairs((const bwc_real *)job->from + row, (bwc_real *)job->to + row, job->parity, lows,
                           first + lane, end, analyses);
    }
    for (int k = lane; k < edges * (strip.y_end - strip.y); k += BWC_TEAM) {
        int edge = k % edges, pair = edge < before ? strip.x + edge : end + edge - before;
        filter_pair(job, bwc_row_offset(job->strides, strip.y + k / edges, strip.z, strip.t), 1, pair, analyses);
    }
}

BWC_INLINE void filter_line_windows(const bwc_filter_job *job, const bwc_real *__restrict__ from,
                                    bwc_real *__restrict__ to, bwc_strip strip, bool analyses)
{
    int start = 2 * BWC_LINE_PAIRS * strip.y - job->parity - HALO;
    u32 sources[LINE_WINDOW], targets[LINE_WINDOW]; /* A tile has fewer than 2^32 items. */
    BWC_UNROLL
    for (int k = 0; k < LINE_WINDOW; k++) {
        sources[k] = (u32)job->strides[1] * (u32)line_index(job, start + k, !analyses);
        targets[k] = (u32)job->strides[1] * (u32)line_index(job, start + k, analyses);
    }
#ifndef BWC_ON_GPU
    BWC_INDEPENDENT
#endif
    for (i64 x = strip.x; x < strip.x_end; x += BWC_TEAM) {
        bwc_real w[LINE_WINDOW];
        BWC_UNROLL
        for (int k = 0; k < LINE_WINDOW; k++)
            w[k] = (from + x)[sources[k]];
        filter_window(w, LINE_WINDOW, analyses);
        BWC_UNROLL
        for (int k = HALO; k < LINE_WINDOW - HALO; k++)
            (to + x)[targets[k]] = w[k];
    }
}

/* An item is one window of many lines. */
BWC_INLINE void filter_lines(const bwc_filter_job *job, i64 item, int lane, bool analyses)
{
    bwc_strip strip = bwc_strip_of(&job->rows, item);
    i64 plane = bwc_row_offset(job->strides, 0, strip.z, strip.t);
    strip.x += lane;
    if (job->length > 1 && !job->is_five_three) {
        filter_line_windows(job, (const bwc_real *)job->from + plane, (bwc_real *)job->to + plane, strip, analyses);
        return;
    }
    int end = BWC_MIN((strip.y + 1) * BWC_LINE_PAIRS, (job->length + job->parity + 1) / 2);
    for (int pair = strip.y * BWC_LINE_PAIRS; pair < end; pair++)
        for (int x = strip.x; x < strip.x_end; x += BWC_TEAM)
            filter_pair(job, plane + x, job->strides[1], pair, analyses);
}

#define FILTER_KERNEL(name, filter, analyses)                                \
    BWC_INLINE void name(const bwc_filter_job *job, i64 item, bwc_team team) \
    {                                                                        \
        filter(job, item, team.lane, analyses);                              \
    }
FILTER_KERNEL(analyse_rows, filter_rows, true)
FILTER_KERNEL(analyse_lines, filter_lines, true)
FILTER_KERNEL(synthesise_rows, filter_rows, false)
FILTER_KERNEL(synthesise_lines, filter_lines, false)

#endif
