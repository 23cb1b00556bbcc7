#include "bwc/geometry.h"

i64 weft_bwc_box_points(const bwc_box *box)
{
    i64 points = 1;
    for (int axis = 0; axis < BWC_AXES; axis++)
        points *= WEFT_MAX(0, box->high[axis] - box->low[axis]);
    return points;
}

bwc_box weft_bwc_intersect(const bwc_box *first, const bwc_box *second)
{
    bwc_box both;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        both.low[axis] = WEFT_MAX(first->low[axis], second->low[axis]);
        both.high[axis] = WEFT_MIN(first->high[axis], second->high[axis]);
    }
    return both;
}

void weft_bwc_box_size(const bwc_box *box, int *size)
{
    for (int axis = 0; axis < BWC_AXES; axis++)
        size[axis] = (int)(box->high[axis] - box->low[axis]);
}

i64 weft_bwc_box_offset(const bwc_box *outer, const bwc_box *inner, const i64 *strides)
{
    i64 offset = 0;
    for (int axis = 0; axis < BWC_AXES; axis++)
        offset += (inner->low[axis] - outer->low[axis]) * strides[axis];
    return offset;
}

i64 weft_bwc_row_start(const int *size, const i64 *strides, int row)
{
    return bwc_row_offset(strides, row % size[1], row / size[1] % size[2], row / size[1] / size[2]);
}

i64 weft_bwc_count_cells(const bwc_box *box, const int *exponents, int *counts)
{
    i64 cells = weft_bwc_box_points(box) > 0;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        counts[axis] = (int)(((box->high[axis] - 1) >> exponents[axis]) - (box->low[axis] >> exponents[axis]) + 1);
        cells *= counts[axis];
    }
    return cells;
}

bwc_box weft_bwc_cell(const bwc_box *box, const int *exponents, const int *counts, i64 index)
{
    bwc_box cell;
    u32 rest = (u32)index;
    for (int axis = 0; axis < BWC_AXES; rest /= (u32)counts[axis++]) {
        cell.low[axis] = ((box->low[axis] >> exponents[axis]) + rest % (u32)counts[axis]) << exponents[axis];
        cell.high[axis] = cell.low[axis] + (1LL << exponents[axis]);
    }
    return weft_bwc_intersect(box, &cell);
}

int weft_bwc_depth(const bwc_format *format)
{
    const int *levels = format->levels;
    return WEFT_MAX(WEFT_MAX(levels[0], levels[1]), WEFT_MAX(levels[2], levels[3]));
}

bwc_box weft_bwc_reduce(const bwc_format *format, const bwc_box *box, int halvings)
{
    bwc_box reduced;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        i64 factor = 1LL << WEFT_MIN(halvings, format->levels[axis]);
        reduced.low[axis] = bwc_ceil_div(box->low[axis], factor);
        reduced.high[axis] = bwc_ceil_div(box->high[axis], factor);
    }
    return reduced;
}

bwc_tile weft_bwc_tile(const bwc_format *format, i64 index)
{
    /* Rows a large power of two apart would compete for the sets of a cache. */
    enum { CRITICAL_STRIDE = 256, PADDING = 32 };
    bwc_tile tile = {.format = format, .depth = weft_bwc_depth(format), .volume = 1};
    tile.ranges = format->ranges ? format->ranges + 2 * index * format->parameters : NULL;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        i64 count = bwc_ceil_div(format->size[axis], format->tile[axis]);
        tile.box.low[axis] = index % count * format->tile[axis];
        tile.box.high[axis] = WEFT_MIN(tile.box.low[axis] + format->tile[axis], format->size[axis]);
        index /= count;
        tile.strides[axis] = tile.volume;
        tile.volume *= tile.box.high[axis] - tile.box.low[axis];
        tile.volume += tile.volume % CRITICAL_STRIDE ? 0 : PADDING;
    }
    return tile;
}

bwc_box weft_bwc_resolution(const bwc_tile *tile, int resolution)
{
    return weft_bwc_reduce(tile->format, &tile->box, tile->depth - resolution);
}

i64 weft_bwc_sample_tile(const bwc_tile *tile, int resolution, const bwc_box *box, i64 *strides)
{
    i64 origin = 0;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        int halvings = WEFT_MIN(tile->depth - resolution, tile->format->levels[axis]);
        origin += ((box->low[axis] << halvings) - tile->box.low[axis]) * strides[axis];
        strides[axis] = box->high[axis] - box->low[axis] > 1 ? strides[axis] << halvings : 0;
    }
    return origin;
}

int weft_bwc_split_axes(const bwc_tile *tile, int resolution)
{
    int axes = 0;
    for (int axis = 0; axis < BWC_AXES; axis++)
        axes |= (resolution > 0 && resolution > tile->depth - tile->format->levels[axis]) << axis;
    return axes;
}

i64 weft_bwc_image_origin(const bwc_tile *tile, int resolution, int parameter)
{
    int filters = 0;
    for (int finer = tile->depth; finer > resolution; finer--)
        filters += __builtin_popcount((unsigned)weft_bwc_split_axes(tile, finer));
    return (2 * parameter + filters % 2) * tile->volume;
}

bwc_box weft_bwc_into_band(const bwc_band *band, const bwc_box *box)
{
    bwc_box mapped = *box;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        int is_split = band->split_axes >> axis & 1, rounds_up = is_split & ~(band->orientation >> axis);
        mapped.low[axis] = (box->low[axis] + rounds_up) >> is_split;
        mapped.high[axis] = (box->high[axis] + rounds_up) >> is_split;
    }
    return mapped;
}

/* Of the 9/7 synthesis, along one axis. Past the table it doubles with each level. */
static double basis_energy(int level, int is_high)
{
    static const double energies[2][5] = {{1, 1.965907, 4.122410, 8.416743, 16.935570},
                                          {1, 0.520218, 0.967216, 2.079256, 4.300482}};
    return ldexp(energies[is_high][WEFT_MIN(level, 4)], WEFT_MAX(level - 4, 0));
}

int weft_bwc_bands(const bwc_tile *tile, int resolution, bwc_band *bands)
{
    bwc_box whole = weft_bwc_resolution(tile, resolution);
    int split_axes = weft_bwc_split_axes(tile, resolution), count = 0;
    for (int orientation = resolution > 0; orientation <= split_axes; orientation++) {
        if (orientation & ~split_axes)
            continue;
        bwc_band band = {.resolution = resolution, .orientation = orientation, .split_axes = split_axes};
        band.box = weft_bwc_into_band(&band, &whole);
        band.origin = weft_bwc_image_origin(tile, WEFT_MAX(resolution - 1, 0), 0);
        double energy = 1;
        for (int axis = 0; axis < BWC_AXES; axis++) {
            int is_high = orientation >> axis & 1;
            i64 lows = whole.high[axis] - whole.low[axis] - (band.box.high[axis] - band.box.low[axis]);
            band.origin += is_high * lows * tile->strides[axis];
            energy *= basis_energy(WEFT_MIN(tile->depth - resolution + 1, tile->format->levels[axis]), is_high);
        }
        band.gain = sqrt(energy);
        bands[count++] = band;
    }
    return count;
}
