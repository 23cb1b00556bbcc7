/* One level of the 9/7 wavelet along x, y and z, in one pass over a GPU's memory. It gives the very bits of wavelet.h.
 *
 * A work-group slides a tile of x and y through a slab of planes. It filters each plane in shared memory, and each of
 * its threads lifts along z in registers. The image may be the caller's values, which are converted on the way. */
#ifndef WEFT_BWC_KERNELS_VOLUME_H
#define WEFT_BWC_KERNELS_VOLUME_H

#include "bwc/kernels/values.h"
#include "bwc/kernels/wavelet.h"

enum { OUTER_X = BWC_TILE_X + 2 * HALO, OUTER_Y = BWC_TILE_Y + 2 * HALO };
/* Rows of an odd number of quads fall into different banks. */
enum { OUTER_PITCH = OUTER_X + BWC_QUAD, INNER_PITCH = BWC_TILE_X + BWC_QUAD };
/* A thread's points of the tile with its halo, and without. Spare ones repeat others. */
enum { OUTER_SHARE = (OUTER_PITCH * OUTER_Y + BWC_WIDE_THREADS - 1) / BWC_WIDE_THREADS };
enum { INNER_SHARE = BWC_TILE_X * BWC_TILE_Y / BWC_WIDE_THREADS, LONG_RUN = 16, FRONT = 6 };

/* How the image is stored. It is always a constant. */
typedef struct image_form {
    bool is_values, is_wide;
} image_form;

typedef struct volume_slab {
    int x, y, z, z_end;
    void *image; /* These two are at the slab's t. */
    u32 bands_at;
} volume_slab;

BWC_INLINE volume_slab slab_of(const bwc_volume_job *job, i64 item, image_form form)
{
    const bwc_value_job *image = &job->image;
    bwc_strip strip = bwc_strip_of(&image->rows, item);
    int z = strip.z * job->slab_planes;
    volume_slab slab = {strip.x,
                        strip.y,
                        z,
                        BWC_MIN(z + job->slab_planes, job->planes),
                        (char *)image->values + strip.t * image->value_strides[3] * (form.is_wide ? 8 : 4),
                        strip.t * (u32)image->strides[3]};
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

BWC_INLINE void fetch_image(const bwc_volume_job *job, volume_slab slab, analysis_thread *own, int z, image_form form)
{
    u32 plane = mirrored_index(z, job->planes, 0, false) * (u32)job->image.value_strides[2];
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++)
        own->ahead[k] = load_bits(slab.image, plane + own->sources[k], form.is_wide);
}

BWC_INLINE void start_analysis(const bwc_volume_job *job, volume_slab slab, analysis_thread *own, int thread)
{
    const int *size = job->image.rows.size;
    memset(own->fronts, 0, sizeof own->fronts);
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++) {
        int point = BWC_MIN(thread + k * BWC_WIDE_THREADS, OUTER_PITCH * OUTER_Y - 1);
        own->sources[k] =
            mirrored_index(slab.x - HALO + BWC_MIN(point % OUTER_PITCH, OUTER_X - 1), size[0], 0, false) +
            mirrored_index(slab.y - HALO + point / OUTER_PITCH, size[1], 0, false) * (u32)job->image.value_strides[1];
    }
}

BWC_INLINE void share_image(const bwc_value_job *image, const analysis_thread *own, u32 thread, bwc_real *outer,
                            image_form form)
{
    BWC_UNROLL
    for (int k = 0; k < OUTER_SHARE; k++)
        outer[thread + k * BWC_WIDE_THREADS] = (bwc_real)(form.is_values ? imported(image, own->ahead[k], form.is_wide)
                                                                         : bwc_value_of(own->ahead[k], form.is_wide));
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

/* Filters a piece of a column along y, and adds it to the fronts. */
BWC_INLINE void analyse_column(analysis_thread *own, u32 thread, const bwc_real *inner)
{
    u32 column = thread % BWC_TILE_X, row = thread / BWC_TILE_X * INNER_SHARE;
    bwc_real w[INNER_SHARE + 2 * HALO];
    BWC_UNROLL
    for (int k = 0; k < INNER_SHARE + 2 * HALO; k++)
        w[k] = inner[(row + k) * INNER_PITCH + column];
    filter_window(w, INNER_SHARE + 2 * HALO, true);
    BWC_UNROLL
    for (int k = 0; k < INNER_SHARE; k++) {
        own->fronts[k][FRONT - 2] = own->fronts[k][FRONT - 1];
        own->fronts[k][FRONT - 1] = w[HALO + k];
    }
}

/* Completes the even plane `z` and the one after it. */
BWC_INLINE void analyse_fronts(const bwc_volume_job *job, volume_slab slab, int z, analysis_thread *own, u32 thread)
{
    const int *size = job->image.rows.size;
    int column = thread % BWC_TILE_X, x = slab.x + column % (BWC_TILE_X / 2) * 2 + column / (BWC_TILE_X / 2);
    int y = slab.y + thread / BWC_TILE_X * INNER_SHARE, rows = x < size[0] && z >= slab.z ? size[1] - y : 0;
    int high_rows = z + 1 < job->planes ? rows : 0;
    u32 row_stride = (u32)job->image.strides[1], plane_stride = (u32)job->image.strides[2];
    u32 low = slab.bands_at + split_index(x, size[0], 0) + y / 2 * row_stride + z / 2 * plane_stride;
    BWC_UNROLL
    for (int k = 0; k < INNER_SHARE; k++) {
        bwc_real *front = own->fronts[k];
        lift_front(front, true);
        u32 at = low + split_index(k, size[1], 0) * row_stride;
        if (k < rows)
            ((bwc_real *)job->bands)[at] = front[1];
        if (k < high_rows)
            ((bwc_real *)job->bands)[at + split_index(1, job->planes, 0) * plane_stride] = front[2];
        slide_front(front);
    }
}

BWC_INLINE void analyse_slab(const bwc_volume_job *job, volume_slab slab, image_form form)
{
    BWC_SHARED real_quad outer[OUTER_SHARE * BWC_WIDE_THREADS / BWC_QUAD], inner[OUTER_Y * INNER_PITCH / BWC_QUAD];
    BWC_PRIVATE(analysis_thread, threads);
    BWC_EACH_THREAD (thread) {
        start_analysis(job, slab, BWC_OWN(threads, thread), thread);
        fetch_image(job, slab, BWC_OWN(threads, thread), slab.z - HALO - 1, form);
    }
    for (int z = slab.z - 2 * HALO; z < slab.z_end; z += 2) {
        BWC_KEEP_LOOP /* Or ptxas converts the next plane at once, and so waits for it. */
            for (int half = 0; half < 2; half++)
        {
            BWC_EACH_THREAD (thread) {
                share_image(&job->image, BWC_OWN(threads, thread), thread, (bwc_real *)outer, form);
                fetch_image(job, slab, BWC_OWN(threads, thread), z + HALO + half, form);
            }
            BWC_BARRIER();
            BWC_EACH_THREAD (thread)
                if (thread < OUTER_Y * BWC_TILE_X / LONG_RUN)
                    analyse_run((bwc_real *)outer, (bwc_real *)inner, thread);
            BWC_BARRIER();
            BWC_EACH_THREAD (thread)
                analyse_column(BWC_OWN(threads, thread), thread, (bwc_real *)inner);
        }
        BWC_EACH_THREAD (thread)
            analyse_fronts(job, slab, z, BWC_OWN(threads, thread), thread);
    }
}

/* ---- Synthesis ---- */

/* It does not need the first row and column of the halo. */
enum { NEEDED_X = OUTER_X - 1, NEEDED_POINTS = NEEDED_X * (OUTER_Y - 1) };
enum { NEEDED_SHARE = (NEEDED_POINTS + BWC_WIDE_THREADS - 1) / BWC_WIDE_THREADS };

typedef struct synthesis_thread {
    u32 sources[NEEDED_SHARE];
    bwc_real fronts[NEEDED_SHARE][FRONT]; /* The last two are on their way while two planes are filtered. */
} synthesis_thread;

/* The tile's rows have their low-pass half first. */
BWC_INLINE u32 interleaved(u32 column)
{
    return (column + 1) % (OUTER_X / 2) * 2 + (column + 1) / (OUTER_X / 2);
}

BWC_INLINE void start_synthesis(const bwc_volume_job *job, volume_slab slab, synthesis_thread *own, int thread)
{
    const int *size = job->image.rows.size;
    memset(own->fronts, 0, sizeof own->fronts);
    BWC_UNROLL
    for (int k = 0; k < NEEDED_SHARE; k++) {
        int point = BWC_MIN(thread + k * BWC_WIDE_THREADS, NEEDED_POINTS - 1);
        own->sources[k] =
            mirrored_index(slab.x - HALO + (int)interleaved(point % NEEDED_X), size[0], 0, true) +
            mirrored_index(slab.y - HALO + 1 + point / NEEDED_X, size[1], 0, true) * (u32)job->image.strides[1];
    }
}

BWC_INLINE void fetch_bands(const bwc_volume_job *job, volume_slab slab, synthesis_thread *own, int z)
{
    BWC_UNROLL
    for (int half = 0; half < 2; half++) {
        u32 plane = slab.bands_at + mirrored_index(z + half, job->planes, 0, true) * (u32)job->image.strides[2];
        BWC_UNROLL
        for (int k = 0; k < NEEDED_SHARE; k++)
            own->fronts[k][FRONT - 2 + half] = ((bwc_real *)job->bands)[plane + own->sources[k]];
    }
}

/* Shares the odd plane `z`, and leaves the one after it first in the fronts. */
BWC_INLINE void synthesise_fronts(const bwc_volume_job *job, volume_slab slab, int z, synthesis_thread *own, u32 thread,
                                  bwc_real *outer)
{
    BWC_UNROLL
    for (int k = 0; k < NEEDED_SHARE; k++) {
        lift_front(own->fronts[k], false);
        outer[thread + k * BWC_WIDE_THREADS] = own->fronts[k][1];
        slide_front(own->fronts[k]);
    }
    fetch_bands(job, slab, own, z + HALO + 1);
}

BWC_INLINE void synthesise_run(const bwc_real *outer, bwc_real *inner, u32 run)
{
    u32 column = run % NEEDED_X, y = run / NEEDED_X * LONG_RUN;
    bwc_real w[LONG_RUN + 2 * HALO];
    BWC_UNROLL
    for (int k = 0; k < LONG_RUN + 2 * HALO; k++)
        w[k] = k ? outer[(y + k - 1) * NEEDED_X + column] : 0;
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
    u32 at = x + y * (u32)image->value_strides[1] + z * (u32)image->value_strides[2];
    store_quad_bits(slab.image, at, bits, y < image->rows.size[1] ? image->rows.size[0] - x : 0, form.is_wide);
}

BWC_INLINE void synthesise_plane(const bwc_volume_job *job, volume_slab slab, int z, const bwc_real *outer,
                                 bwc_real *inner, image_form form)
{
    if (z < slab.z || z >= slab.z_end)
        return;
    BWC_BARRIER();
    BWC_EACH_THREAD (thread)
        if (thread < NEEDED_X * BWC_TILE_Y / LONG_RUN)
            synthesise_run(outer, inner, thread);
    BWC_BARRIER();
    BWC_EACH_THREAD (thread) {
        BWC_UNROLL
        for (int k = 0; k < INNER_SHARE / BWC_QUAD; k++)
            synthesise_quad(&job->image, slab, z, inner, thread + k * BWC_WIDE_THREADS, form);
    }
}

BWC_INLINE void synthesise_slab(const bwc_volume_job *job, volume_slab slab, image_form form)
{
    BWC_SHARED bwc_real outer[NEEDED_SHARE * BWC_WIDE_THREADS];
    BWC_SHARED real_quad inner[BWC_TILE_Y * OUTER_X / BWC_QUAD];
    BWC_PRIVATE(synthesis_thread, threads);
    BWC_EACH_THREAD (thread) {
        start_synthesis(job, slab, BWC_OWN(threads, thread), thread);
        fetch_bands(job, slab, BWC_OWN(threads, thread), slab.z - HALO);
    }
    for (int z = slab.z - 2 * HALO + 1; z < slab.z_end; z += 2) {
        BWC_EACH_THREAD (thread)
            synthesise_fronts(job, slab, z, BWC_OWN(threads, thread), thread, outer);
        synthesise_plane(job, slab, z, outer, (bwc_real *)inner, form);
        BWC_EACH_THREAD (thread) {
            BWC_UNROLL
            for (int k = 0; k < NEEDED_SHARE; k++)
                outer[thread + k * BWC_WIDE_THREADS] = BWC_OWN(threads, thread)->fronts[k][0];
        }
        synthesise_plane(job, slab, z + 1, outer, (bwc_real *)inner, form);
    }
}

#define VOLUME_KERNEL(name, filter, is_values, is_wide)       \
    BWC_INLINE void name(const bwc_volume_job *job, i64 item) \
    {                                                         \
        image_form form = {is_values, is_wide};               \
        filter(job, slab_of(job, item, form), form);          \
    }
VOLUME_KERNEL(analyse_volume, analyse_slab, false, sizeof(bwc_real) == sizeof(double))
VOLUME_KERNEL(analyse_floats, analyse_slab, true, false)
VOLUME_KERNEL(analyse_doubles, analyse_slab, true, true)
VOLUME_KERNEL(synthesise_volume, synthesise_slab, false, sizeof(bwc_real) == sizeof(double))
VOLUME_KERNEL(synthesise_floats, synthesise_slab, true, false)
VOLUME_KERNEL(synthesise_doubles, synthesise_slab, true, true)

#endif
