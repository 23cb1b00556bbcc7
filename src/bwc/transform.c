#include "bwc/transform.h"

static i64 real_bytes(const bwc_engine *engine)
{
    return engine->is_single ? sizeof(float) : sizeof(double);
}

void *weft_bwc_reserve_grid(bwc_engine *engine, const bwc_tile *tile)
{
    return weft_bwc_reserve(engine, BWC_POOL_GRID, 2 * tile->volume * tile->format->parameters * real_bytes(engine));
}

void *weft_bwc_grid_item(const bwc_engine *engine, void *grid, i64 index)
{
    return (char *)grid + index * real_bytes(engine);
}

static void filter(bwc_engine *engine, const bwc_tile *tile, int resolution, int axis, bwc_filter_job job,
                   bool analyses)
{
    enum { LINES_AT_ONCE = 512, PAIRS_AT_ONCE = 2048, GPU_ROWS = 2, CPU_ROWS = 16 }; /* Two rows' edges fill a warp. */
    bwc_box box = weft_bwc_resolution(tile, resolution);
    if (!weft_bwc_box_points(&box))
        return;
    int size[BWC_AXES], place = axis > 0;
    weft_bwc_box_size(&box, size);
    for (int k = 0; k < BWC_AXES; k++) {
        int source = k == place ? axis : k == axis ? place : k;
        job.rows.size[k] = size[source];
        job.strides[k] = tile->strides[source];
    }
    job.length = size[axis];
    job.parity = (int)(box.low[axis] & 1);
    job.is_five_three = tile->format->is_five_three[axis];
    job.rows.size[place] = (int)bwc_ceil_div(job.length + job.parity, axis ? 2 * BWC_LINE_PAIRS : 2);
    if (axis)
        weft_bwc_run_rows(engine, analyses ? BWC_ANALYSE_LINES : BWC_SYNTHESISE_LINES, &job.rows, LINES_AT_ONCE, 1);
    else
        weft_bwc_run_rows(engine, analyses ? BWC_ANALYSE_ROWS : BWC_SYNTHESISE_ROWS, &job.rows, PAIRS_AT_ONCE,
                          engine->team > 1 ? GPU_ROWS : CPU_ROWS);
}

static void filter_resolution(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, int resolution,
                              bool analyses)
{
    i64 from = weft_bwc_image_origin(tile, analyses ? resolution : resolution - 1, parameter);
    for (int k = 0; k < BWC_AXES; k++) {
        int axis = analyses ? k : BWC_AXES - 1 - k;
        if (!(weft_bwc_split_axes(tile, resolution) >> axis & 1))
            continue;
        i64 to = (4 * parameter + 1) * tile->volume - from; /* The other buffer. */
        bwc_filter_job job = {.from = weft_bwc_grid_item(engine, grid, from),
                              .to = weft_bwc_grid_item(engine, grid, to)};
        filter(engine, tile, resolution, axis, job, analyses);
        from = to;
    }
}

void weft_bwc_analyse(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter)
{
    for (int resolution = tile->depth; resolution > 0; resolution--)
        filter_resolution(engine, tile, grid, parameter, resolution, true);
}

void weft_bwc_synthesise(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, int resolution)
{
    for (int coarser = 1; coarser <= resolution; coarser++)
        filter_resolution(engine, tile, grid, parameter, coarser, false);
}

void weft_bwc_fill_gaps(bwc_engine *engine, const bwc_tile *tile, void *image)
{
    enum { MAX_LEVELS = 32, SWEEPS = 8 };
    struct {
        int size[BWC_AXES];
        i64 strides[BWC_AXES], at;
    } levels[MAX_LEVELS];
    weft_bwc_box_size(&tile->box, levels[0].size);
    memcpy(levels[0].strides, tile->strides, sizeof tile->strides);
    int top = 0;
    i64 total = 0;
    for (i64 points = weft_bwc_box_points(&tile->box); points > 1; total += points) {
        levels[++top].at = total;
        points = 1;
        for (int axis = 0; axis < BWC_AXES; axis++) {
            levels[top].strides[axis] = points;
            points *= levels[top].size[axis] = (levels[top - 1].size[axis] + 1) / 2;
        }
    }
    void *pyramid = weft_bwc_reserve(engine, BWC_POOL_GAPS, total * real_bytes(engine) + tile->volume);
    bwc_gap_job jobs[MAX_LEVELS];
    for (int level = 0; level < top; level++) {
        bwc_gap_job *job = &jobs[level];
        *job = (bwc_gap_job){.fine = level ? jobs[level - 1].coarse : image,
                             .coarse = weft_bwc_grid_item(engine, pyramid, levels[level + 1].at),
                             .is_gap = weft_bwc_grid_item(engine, pyramid, total)};
        memcpy(job->fine_size, levels[level].size, sizeof job->fine_size);
        memcpy(job->fine_strides, levels[level].strides, sizeof job->fine_strides);
        memcpy(job->coarse_strides, levels[level + 1].strides, sizeof job->coarse_strides);
        memcpy(job->rows.size, levels[level + 1].size, sizeof job->rows.size);
        weft_bwc_run_box(engine, BWC_COARSEN_GAPS, &job->rows);
    }
    for (int level = top - 1; level >= 0; level--) {
        bwc_gap_job *job = &jobs[level];
        memcpy(job->rows.size, job->fine_size, sizeof job->rows.size);
        weft_bwc_run_box(engine, BWC_FILL_GAPS, &job->rows);
        for (int half = 0; half < 2 * SWEEPS; half++) {
            job->colour = half % 2;
            weft_bwc_run_box(engine, BWC_SMOOTH_GAPS, &job->rows);
        }
    }
}
