/* One level of the 9/7 wavelet along x, y and z, in one pass over a GPU's memory. It gives the very bits of wavelet.h.
 *
 * A work-group slides a tile of x and y through a slab of planes. It filters each plane in shared memory, and each of
 * its threads lifts along z in registers. The image may be the caller's values, which are converted on the way. */
#ifndef WEFT_BWC_KERNELS_VOLUME_H
#define WEFT_BWC_KERNELS_VOLUME_H

#include "bwc/kernels/values.h"
#include "bwc/kernels/wavelet.h"

enum { OUTER_X = BWC_TILE_X + 2 * HALO, OUTER_Y = BWC_TILE_Y + 2 * HALO, OUTER_POINTS = OUTER_X * OUTER_Y };
enum { OUTER_SHARE = (OUTER_POINTS + BWC_WIDE_THREADS - 1) / BWC_WIDE_THREADS };
enum { INNER_SHARE = BWC_TILE_X * BWC_TILE_Y / BWC_WIDE_THREADS, LONG_RUN = 16, FRONT = 6 };

/* Rows of an odd number of quads fall into different banks. */
enum { OUTER_PITCH = OUTER_X + BWC_QUAD, INNER_PITCH = BWC_TILE_X + BWC_QUAD };

/* How the image is stored. It is always a constant. */
typedef struct image_form {
    bool is_values, is_wide;
} image_form;

typedef struct volume_slab {
    int x, y, z, z_end, t;
} volume_slab;

BWC_INLINE volume_slab slab_of(const bwc_volume_job *job, i64 item)
{
    bwc_strip strip = bwc_strip_of(&job->image.rows, item);
    volume_slab slab = {strip.x, strip.y, strip.z * job->slab_planes, 0, strip.t};
    slab.z_end = BWC_MIN(slab.z + job->slab_planes, job->planes);
    return slab;
}

/* The last two samples are new. Afterwards the second and the third are final. */
BWC_INLINE void lift_front(bwc_real *w, bool analyses)
{
    BWC_UNROLL
    for (int step = 0; step < LIFTS; step++)
        lift_step(w, FRONT - step, LIFTS - step, step, analyses);
}

BWC_INLINE void slide_front(bwc_real *w)
{
    BWC_UNROLL
    for (int k = 0; k < FRONT - 2; k++)
        w[k] = w[k + 2];
}

BWC_INLINE void load_quads(bwc_real *w, const bwc_real *from, int count)
{
    BWC_UNROLL
    for (int at = 0; at < count; at += BWC_QUAD) {
        real_quad quad = *(const real_quad *)(from + at);
        BWC_UNROLL
        for (int k = 0; k < BWC_QUAD; k++)
            w[at + k] = quad.values[k];
    }
}

/* ---- Analysis ---- */

typedef struct analysis_thread {
    u32 sources[OUTER_SHARE];
    u64 ahead[OUTER_SHARE]; /* The next plane, which is on its way while this one is filtered. */
    bwc_real fronts[INNER_SHARE][FRONT];
} analysis_thread;

BWC_INLINE void fetch_image(const bwc_volume_job *job, analysis_thread *own, int z, int t, image_form form)
{
    i64 plane = bwc_row_offset(job->image.value_strides, 0, mirrored_index(z, job->planes, 0, false), t);
    const char *values = (const char *)job->image.values + plane * (form.is_wide ? 8 : 4);
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++)
        own->ahead[k] = load_bits(values, own->sources[k], form.is_wide);
}

BWC_INLINE void start_analysis(const bwc_volume_job *job, volume_slab slab, analysis_thread *own, int thread)
{
    const int *size = job->image.rows.size;
    memset(own->fronts, 0, sizeof own->fronts);
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++) {
        int point = BWC_MIN(thread + k * BWC_WIDE_THREADS, OUTER_POINTS - 1);
        own->sources[k] =
            mirrored_index(slab.x - HALO + point % OUTER_X, size[0], 0, false) +
            mirrored_index(slab.y - HALO + point / OUTER_X, size[1], 0, false) * (u32)job->image.value_strides[1];
    }
}

BWC_INLINE void share_image(const bwc_value_job *image, const analysis_thread *own, u32 thread, bwc_real *outer,
                            image_form form)
{
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++) {
        u32 point = thread + k * BWC_WIDE_THREADS;
        if (point < OUTER_POINTS)
            outer[point + point / OUTER_X * (OUTER_PITCH - OUTER_X)] =
                form.is_values ? (bwc_real)imported(image, own->ahead[k], form.is_wide)
                               : (bwc_real)bwc_value_of(own->ahead[k], form.is_wide);
    }
}

/* Leaves each row with its low-pass half first. */
BWC_INLINE void analyse_run(const bwc_real *outer, bwc_real *inner, u32 run)
{
    u32 y = run % OUTER_Y, x = run / OUTER_Y * LONG_RUN;
    bwc_real w[LONG_RUN + 2 * HALO];
    load_quads(w, outer + y * OUTER_PITCH + x, LONG_RUN + 2 * HALO);
    filter_window(w, LONG_RUN + 2 * HALO, true);
    BWC_UNROLL
    for (int part = 0; part < LONG_RUN / BWC_QUAD; part++) {
        int is_high = part % 2, at = part / 2 * BWC_QUAD;
        const bwc_real *from = w + HALO + 2 * at + is_high;
        real_quad quad = {{from[0], from[2], from[4], from[6]}};
        *(real_quad *)(inner + y * INNER_PITCH + is_high * BWC_TILE_X / 2 + x / 2 + at) = quad;
    }
}

/* Filters a piece of a column along y. An even plane then completes a pair of planes, HALO before it. */
BWC_INLINE void analyse_column(const bwc_volume_job *job, volume_slab slab, int z, analysis_thread *own, u32 thread,
                               const bwc_real *inner)
{
    const int *size = job->image.rows.size;
    int column = thread % BWC_TILE_X, row = thread / BWC_TILE_X * INNER_SHARE;
    bwc_real w[INNER_SHARE + 2 * HALO];
    BWC_UNROLL
    for (int k = 0; k < INNER_SHARE + 2 * HALO; k++)
        w[k] = inner[(row + k) * INNER_PITCH + column];
    filter_window(w, INNER_SHARE + 2 * HALO, true);
    if (z & 1) {
        BWC_UNROLL
        for (int k = 0; k < INNER_SHARE; k++)
            own->fronts[k][FRONT - 2] = w[HALO + k];
        return;
    }
    int x = slab.x + column % (BWC_TILE_X / 2) * 2 + column / (BWC_TILE_X / 2), y = slab.y + row, done = z - HALO;
    int rows = x < size[0] && done >= slab.z ? size[1] - y : 0;
    const i64 *strides = job->image.strides;
    bwc_real *low =
        (bwc_real *)job->bands + split_index(x, size[0], 0) + bwc_row_offset(strides, y / 2, done / 2, slab.t);
    u32 to_high_row = (size[1] + 1) / 2 * (u32)strides[1], to_high_plane = (job->planes + 1) / 2 * (u32)strides[2];
    BWC_UNROLL
    for (int k = 0; k < INNER_SHARE; k++) {
        bwc_real *front = own->fronts[k];
        front[FRONT - 1] = w[HALO + k];
        lift_front(front, true);
        u32 at = k / 2 * (u32)strides[1] + k % 2 * to_high_row;
        if (k < rows)
            low[at] = front[1];
        if (k < rows && done + 1 < job->planes)
            low[at + to_high_plane] = front[2];
        slide_front(front);
    }
}

BWC_INLINE void analyse_slab(const bwc_volume_job *job, volume_slab slab, image_form form)
{
    BWC_SHARED real_quad outer[OUTER_Y * OUTER_PITCH / BWC_QUAD], inner[OUTER_Y * INNER_PITCH / BWC_QUAD];
    BWC_PRIVATE(analysis_thread, threads);
    BWC_EACH_THREAD (thread) {
        start_analysis(job, slab, BWC_OWN(threads, thread), thread);
        fetch_image(job, BWC_OWN(threads, thread), slab.z - HALO, slab.t, form);
    }
    for (int z = slab.z - HALO; z < slab.z_end + HALO; z++) {
        BWC_EACH_THREAD (thread) {
            share_image(&job->image, BWC_OWN(threads, thread), thread, (bwc_real *)outer, form);
            fetch_image(job, BWC_OWN(threads, thread), z + 1, slab.t, form);
        }
        BWC_BARRIER();
        BWC_EACH_THREAD (thread)
            if (thread < OUTER_Y * BWC_TILE_X / LONG_RUN)
                analyse_run((bwc_real *)outer, (bwc_real *)inner, thread);
        BWC_BARRIER();
        BWC_EACH_THREAD (thread)
            analyse_column(job, slab, z, BWC_OWN(threads, thread), thread, (bwc_real *)inner);
    }
}

/* ---- Synthesis ---- */

typedef struct synthesis_thread {
    u32 sources[OUTER_SHARE];
    bwc_real fronts[OUTER_SHARE][FRONT]; /* The last two are on their way while two planes are filtered. */
} synthesis_thread;

/* The tile's rows have their low-pass half first. */
BWC_INLINE u32 interleaved(u32 column)
{
    return column % (OUTER_X / 2) * 2 + column / (OUTER_X / 2);
}

BWC_INLINE void start_synthesis(const bwc_volume_job *job, volume_slab slab, synthesis_thread *own, int thread)
{
    const int *size = job->image.rows.size;
    memset(own->fronts, 0, sizeof own->fronts);
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++) {
        int point = BWC_MIN(thread + k * BWC_WIDE_THREADS, OUTER_POINTS - 1);
        own->sources[k] =
            mirrored_index(slab.x - HALO + (int)interleaved(point % OUTER_X), size[0], 0, true) +
            mirrored_index(slab.y - HALO + point / OUTER_X, size[1], 0, true) * (u32)job->image.strides[1];
    }
}

BWC_INLINE void fetch_bands(const bwc_volume_job *job, synthesis_thread *own, int z, int t)
{
    BWC_UNROLL
    for (int is_high = 0; is_high < 2; is_high++) {
        const bwc_real *plane =
            (const bwc_real *)job->bands +
            bwc_row_offset(job->image.strides, 0, mirrored_index(z + is_high, job->planes, 0, true), t);
        BWC_UNROLL
        for (int k = 0; k < OUTER_SHARE; k++)
            own->fronts[k][FRONT - 2 + is_high] = plane[own->sources[k]];
    }
}

/* For an odd plane it lifts, which also completes the even plane that follows. */
BWC_INLINE void share_plane(const bwc_volume_job *job, int z, int t, synthesis_thread *own, u32 thread, bwc_real *outer)
{
    if (!(z & 1)) {
        BWC_UNROLL
        for (int k = 0; k < OUTER_SHARE; k++)
            outer[thread + k * BWC_WIDE_THREADS] = own->fronts[k][0];
        return;
    }
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++) {
        lift_front(own->fronts[k], false);
        outer[thread + k * BWC_WIDE_THREADS] = own->fronts[k][1];
        slide_front(own->fronts[k]);
    }
    fetch_bands(job, own, z + HALO + 1, t);
}

BWC_INLINE void synthesise_run(const bwc_real *outer, bwc_real *inner, u32 run)
{
    u32 column = run % OUTER_X, y = run / OUTER_X * LONG_RUN;
    bwc_real w[LONG_RUN + 2 * HALO];
    BWC_UNROLL
    for (int k = 0; k < LONG_RUN + 2 * HALO; k++)
        w[k] = outer[(y + k) * OUTER_X + column];
    filter_window(w, LONG_RUN + 2 * HALO, false);
    BWC_UNROLL
    for (int k = 0; k < LONG_RUN; k++)
        inner[(y + k) * OUTER_X + interleaved(column)] = w[HALO + k];
}

BWC_INLINE void synthesise_quad(const bwc_value_job *image, volume_slab slab, int z, const bwc_real *inner, u32 quad,
                                image_form form)
{
    int column = quad % (BWC_TILE_X / BWC_QUAD) * BWC_QUAD, row = quad / (BWC_TILE_X / BWC_QUAD);
    int x = slab.x + column, y = slab.y + row;
    bwc_real w[BWC_QUAD + 2 * HALO];
    load_quads(w, inner + row * OUTER_X + column, BWC_QUAD + 2 * HALO);
    filter_window(w, BWC_QUAD + 2 * HALO, false);
    u64 bits[BWC_QUAD];
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++)
        bits[k] = form.is_values ? exported(image, w[HALO + k], form.is_wide)
                  : form.is_wide ? bwc_double_bits(w[HALO + k])
                                 : bwc_float_bits((float)w[HALO + k]);
    i64 at = bwc_row_offset(image->value_strides, 0, z, slab.t) + (x + y * (u32)image->value_strides[1]);
    store_quad_bits(image->values, at, bits, y < image->rows.size[1] ? image->rows.size[0] - x : 0, form.is_wide);
}

BWC_INLINE void synthesise_slab(const bwc_volume_job *job, volume_slab slab, image_form form)
{
    BWC_SHARED bwc_real outer[OUTER_SHARE * BWC_WIDE_THREADS];
    BWC_SHARED real_quad inner[BWC_TILE_Y * OUTER_X / BWC_QUAD];
    BWC_PRIVATE(synthesis_thread, threads);
    BWC_EACH_THREAD (thread) {
        start_synthesis(job, slab, BWC_OWN(threads, thread), thread);
        fetch_bands(job, BWC_OWN(threads, thread), slab.z - HALO, slab.t);
    }
    for (int z = slab.z - 2 * HALO + 1; z < slab.z_end; z++) {
        BWC_EACH_THREAD (thread)
            share_plane(job, z, slab.t, BWC_OWN(threads, thread), thread, outer);
        if (z < slab.z)
            continue;
        BWC_BARRIER();
        BWC_EACH_THREAD (thread)
            if (thread < OUTER_X * BWC_TILE_Y / LONG_RUN)
                synthesise_run(outer, (bwc_real *)inner, thread);
        BWC_BARRIER();
        BWC_EACH_THREAD (thread) {
            BWC_UNROLL
            for (int k = 0; k < INNER_SHARE / BWC_QUAD; k++)
                synthesise_quad(&job->image, slab, z, (bwc_real *)inner, thread + k * BWC_WIDE_THREADS, form);
        }
    }
}

#define VOLUME_KERNEL(name, filter, is_values, is_wide)       \
    BWC_INLINE void name(const bwc_volume_job *job, i64 item) \
    {                                                         \
        image_form form = {is_values, is_wide};               \
        filter(job, slab_of(job, item), form);                \
    }
VOLUME_KERNEL(analyse_volume, analyse_slab, false, sizeof(bwc_real) == sizeof(double))
VOLUME_KERNEL(analyse_floats, analyse_slab, true, false)
VOLUME_KERNEL(analyse_doubles, analyse_slab, true, true)
VOLUME_KERNEL(synthesise_volume, synthesise_slab, false, sizeof(bwc_real) == sizeof(double))
VOLUME_KERNEL(synthesise_floats, synthesise_slab, true, false)
VOLUME_KERNEL(synthesise_doubles, synthesise_slab, true, true)

#endif
