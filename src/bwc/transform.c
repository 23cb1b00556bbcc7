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

/* Whether x, y and z are filtered in one pass. A smaller box would leave most of a work-group idle. */
static bool is_volume(const bwc_engine *engine, const bwc_tile *tile, int resolution)
{
    static const int least[] = {BWC_TILE_X / 2, BWC_TILE_Y / 2, 8};
    bwc_box box = weft_bwc_resolution(tile, resolution);
    for (int axis = 0; axis < WEFT_COUNT(least); axis++)
        if (!(weft_bwc_split_axes(tile, resolution) >> axis & 1) || tile->format->is_five_three[axis] ||
            box.low[axis] % 2 || box.high[axis] - box.low[axis] < least[axis])
            return false;
    return engine->team > 1 && weft_bwc_box_points(&box);
}

/* Whether that pass can also convert these values. */
static bool is_fused(const bwc_engine *engine, const bwc_tile *tile, int resolution, const bwc_value_job *values)
{
    int size[BWC_AXES];
    bwc_box box = weft_bwc_resolution(tile, resolution);
    weft_bwc_box_size(&box, size);
    return is_volume(engine, tile, resolution) && memcmp(size, values->rows.size, sizeof size) == 0 &&
           values->value_strides[2] * size[2] <= UINT32_MAX;
}

/* Each slab also filters the planes around it. The fewest planes in all the waves of work-groups win. */
static int choose_slab(const bwc_engine *engine, i64 tiles, int planes)
{
    enum { MOST_SLABS = 256, EXTRA_PLANES = 10 };
    i64 at_once = (i64)weft_device_describe(engine->device)->machine.units * BWC_WIDE_GROUPS_PER_UNIT *
                  (i64)sizeof(float) / real_bytes(engine);
    i64 best = 0, least = INT64_MAX;
    for (int slabs = 1; slabs <= MOST_SLABS; slabs++) {
        i64 each = 2 * bwc_ceil_div(planes, 2 * slabs);
        i64 cost = bwc_ceil_div(tiles * bwc_ceil_div(planes, each), at_once) * (each + EXTRA_PLANES);
        best = cost < least ? each : best;
        least = WEFT_MIN(least, cost);
    }
    return (int)best;
}

static void filter_volume(bwc_engine *engine, const bwc_tile *tile, int resolution, bwc_filter_job buffers,
                          const bwc_value_job *values, bool analyses)
{
    bwc_volume_job job = {.image.values = analyses ? (void *)buffers.from : buffers.to,
                          .bands = analyses ? buffers.to : (void *)buffers.from};
    memcpy(job.image.value_strides, tile->strides, sizeof tile->strides);
    memcpy(job.image.strides, tile->strides, sizeof tile->strides);
    if (values)
        job.image = *values;
    int *size = job.image.rows.size;
    bwc_box box = weft_bwc_resolution(tile, resolution);
    weft_bwc_box_size(&box, size);
    job.planes = size[2];
    job.slab_planes =
        choose_slab(engine, bwc_ceil_div(size[0], BWC_TILE_X) * bwc_ceil_div(size[1], BWC_TILE_Y) * size[3], size[2]);
    size[2] = (int)bwc_ceil_div(job.planes, job.slab_planes);
    bwc_kernel kernel = (analyses ? BWC_ANALYSE_VOLUME : BWC_SYNTHESISE_VOLUME) + (values ? 1 + values->is_wide : 0);
    weft_bwc_run_rows(engine, kernel, &job.image.rows, BWC_TILE_X, BWC_TILE_Y);
}

/* With `values`, which must be fused, the image is there and not in the grid. */
static void filter_resolution(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, int resolution,
                              const bwc_value_job *values, bool analyses)
{
    bool has_volume = is_volume(engine, tile, resolution);
    i64 from = weft_bwc_image_origin(tile, analyses ? resolution : resolution - 1, parameter);
    for (int k = 0; k < BWC_AXES; k++) {
        int axis = analyses ? k : BWC_AXES - 1 - k;
        if (!(weft_bwc_split_axes(tile, resolution) >> axis & 1) || (has_volume && (axis == 1 || axis == 2)))
            continue;
        i64 to = (4 * parameter + 1) * tile->volume - from; /* The other buffer, after one filter or three. */
        bwc_filter_job job = {.from = weft_bwc_grid_item(engine, grid, from),
                              .to = weft_bwc_grid_item(engine, grid, to)};
        if (has_volume && axis == 0)
            filter_volume(engine, tile, resolution, job, values, analyses);
        else
            filter(engine, tile, resolution, axis, job, analyses);
        from = to;
    }
}

void weft_bwc_analyse(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, bwc_value_job *import)
{
    if (import && !is_fused(engine, tile, tile->depth, import)) {
        weft_bwc_run_box(engine, BWC_IMPORT_VALUES, &import->rows);
        import = NULL;
    }
    for (int resolution = tile->depth; resolution > 0; resolution--)
        filter_resolution(engine, tile, grid, parameter, resolution, resolution == tile->depth ? import : NULL, true);
}

void weft_bwc_synthesise(bwc_engine *engine, const bwc_tile *tile, void *grid, int parameter, int resolution,
                         bwc_value_job *export)
{
    bool fuses = export && is_fused(engine, tile, resolution, export);
    for (int coarser = 1; coarser <= resolution; coarser++)
        filter_resolution(engine, tile, grid, parameter, coarser, fuses && coarser == resolution ? export : NULL,
                          false);
    if (export && !fuses)
        weft_bwc_run_box(engine, BWC_EXPORT_VALUES, &export->rows);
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
