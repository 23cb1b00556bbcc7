#include "bwc/layout.h"

bwc_block weft_bwc_block(const bwc_tile *tile, const bwc_box *box, i64 origin, const bwc_box *cell)
{
    bwc_block block = {.origin = origin + weft_bwc_box_offset(box, cell, tile->strides), .step = 1, .weight = 1};
    for (int axis = 0; axis < BWC_AXES; axis++)
        block.size[axis] = (u16)(cell->high[axis] - cell->low[axis]);
    return block;
}

void weft_bwc_shape_block(const i64 *size, int total, int *exponents)
{
    for (int axis = 0; axis < BWC_AXES; axis++)
        total -= exponents[axis] = size[axis] > 1;
    for (int round = 1; round < BWC_MAX_BLOCK_EXPONENT; round++) {
        for (int axis = 0; axis < BWC_AXES && total > 0; axis++) {
            /* Contexts reach along x and y alone, so those two start two rounds ahead. */
            bool grows = 1LL << exponents[axis] < size[axis] && (axis < 2 || round > 2);
            exponents[axis] += grows;
            total -= grows;
        }
    }
}

/* Numbers the nodes above an array of them, which starts at `first`. Without `parents` it only counts them. */
static void add_tree(bwc_layout *layout, int first, int *counts)
{
    for (int nodes; (nodes = counts[0] * counts[1] * counts[2] * counts[3]) > 1;) {
        int halves[BWC_AXES];
        for (int axis = 0; axis < BWC_AXES; axis++)
            halves[axis] = (counts[axis] + 1) / 2;
        for (int node = 0; layout->parents && node < nodes; node += counts[0]) {
            int row = node / counts[0], y = row % counts[1], z = row / counts[1] % counts[2];
            int above = ((row / counts[1] / counts[2] / 2 * halves[2] + z / 2) * halves[1] + y / 2) * halves[0];
            for (int x = 0; x < counts[0]; x++)
                layout->parents[first + node + x] = layout->node_count + above + x / 2;
        }
        first = layout->node_count;
        layout->node_count += halves[0] * halves[1] * halves[2] * halves[3];
        memcpy(counts, halves, sizeof halves);
    }
    if (layout->parents)
        layout->parents[first] = -1;
}

typedef struct builder {
    weft_arena *arena;
    weft_status status;
    const bwc_tile *tile;
    bwc_layout layout;
    bwc_box needed; /* Of the resolution at hand. */
} builder;

static void check_count(const builder *b, i64 count)
{
    if (count > 1 << BWC_BLOCK_INDEX_BITS)
        weft_throw(b->arena, b->status, "a tile has more than the limit of 2^22 code-blocks or precincts");
}

static void add_blocks(builder *b, const bwc_band *band, int parameter, const bwc_box *precinct)
{
    const bwc_format *format = b->tile->format;
    bwc_layout *layout = &b->layout;
    bwc_box share = weft_bwc_into_band(band, precinct), needed = weft_bwc_into_band(band, &b->needed);
    int counts[BWC_AXES], first = layout->block_count, highs = __builtin_popcount((unsigned)band->orientation);
    i64 count = weft_bwc_count_cells(&share, format->block, counts);
    check_count(b, first + count);
    int exponent =
        format->is_unquantised ? BWC_USUAL_EXPONENT + highs : format->exponent - WEFT_MAX(band->resolution - 1, 0);
    double step =
        format->is_unquantised ? 1 : ldexp(1 + format->mantissa / 2048.0, BWC_USUAL_EXPONENT + highs - exponent);
    double weight = ldexp(step * band->gain, -format->q);
    for (int k = 0; layout->blocks && k < count; k += counts[0]) { /* A row of blocks. */
        bwc_box cell = weft_bwc_cell(&share, format->block, counts, k), part = weft_bwc_intersect(&cell, &needed);
        bwc_block block = weft_bwc_block(b->tile, &band->box, band->origin + 2 * parameter * b->tile->volume, &cell);
        block.step = step;
        block.weight = weight;
        block.plane_limit = (short)(exponent + 1);
        block.orientation = (u8)band->orientation;
        block.parameter = (u8)parameter;
        part.high[0] = part.low[0] + 1;
        bool is_row_needed = weft_bwc_box_points(&part) > 0;
        for (i64 index = first + k, low = cell.low[0], high = cell.high[0]; low < high; index++) {
            block.size[0] = (u16)(high - low);
            block.is_needed = is_row_needed && WEFT_MAX(low, needed.low[0]) < WEFT_MIN(high, needed.high[0]);
            layout->blocks[index] = block;
            block.origin += high - low;
            low = high;
            high = WEFT_MIN(low + (1LL << format->block[0]), share.high[0]);
        }
    }
    layout->block_count += (int)count;
    if (count)
        add_tree(layout, first, counts);
}

/* It has the blocks from `first` on. */
static void add_precinct(bwc_layout *layout, int resolution, int first)
{
    int end = layout->block_count;
    if (layout->precincts)
        layout->precincts[layout->precinct_count] = (bwc_precinct){resolution, first, end, layout->segment_count};
    do {
        if (layout->segments)
            layout->segments[layout->segment_count] =
                (bwc_segment){layout->precinct_count, first, WEFT_MIN(first + BWC_SEGMENT_BLOCKS, end)};
        layout->segment_count++;
    } while ((first += BWC_SEGMENT_BLOCKS) < end);
    layout->precinct_count++;
}

static void add_resolution(builder *b, int resolution)
{
    const bwc_format *format = b->tile->format;
    bwc_layout *layout = &b->layout;
    bwc_band bands[BWC_MAX_BANDS];
    bwc_box whole = weft_bwc_resolution(b->tile, resolution);
    int counts[BWC_AXES], band_count = weft_bwc_bands(b->tile, resolution, bands);
    i64 count = weft_bwc_count_cells(&whole, format->precinct, counts);
    check_count(b, layout->precinct_count + count * format->parameters);
    for (i64 k = 0; k < count * format->parameters; k++) {
        bwc_box precinct = weft_bwc_cell(&whole, format->precinct, counts, k % count);
        int first = layout->block_count;
        for (int band = 0; band < band_count; band++)
            add_blocks(b, &bands[band], (int)(k / count), &precinct);
        add_precinct(layout, resolution, first);
    }
}

static void add_resolutions(builder *b, int finest, const bwc_box *region)
{
    enum { REACH = 10 }; /* Of the filters of all finer resolutions together, with their rounding. */
    const int *levels = b->tile->format->levels;
    for (int resolution = 0; resolution <= b->tile->depth; resolution++) {
        b->needed = (bwc_box){0};
        for (int axis = 0; axis < BWC_AXES && resolution <= finest; axis++) {
            int shift =
                WEFT_MIN(b->tile->depth - resolution, levels[axis]) - WEFT_MIN(b->tile->depth - finest, levels[axis]);
            b->needed.low[axis] = WEFT_MAX((region->low[axis] >> shift) - REACH, 0);
            b->needed.high[axis] = (region->high[axis] >> shift) + REACH;
        }
        add_resolution(b, resolution);
    }
}

bwc_layout weft_bwc_layout(weft_arena *arena, const bwc_tile *tile, int resolution, const bwc_box *region,
                           weft_status status)
{
    builder b = {.arena = arena, .status = status, .tile = tile};
    add_resolutions(&b, resolution, region);
    bwc_layout counted = b.layout;
    b.layout = (bwc_layout){.format = tile->format,
                            .node_count = counted.block_count,
                            .precincts = WEFT_NEW_ARRAY(arena, bwc_precinct, counted.precinct_count),
                            .blocks = WEFT_NEW_ARRAY(arena, bwc_block, counted.block_count),
                            .segments = WEFT_NEW_ARRAY(arena, bwc_segment, counted.segment_count),
                            .parents = WEFT_NEW_ARRAY(arena, int, counted.block_count + counted.node_count)};
    add_resolutions(&b, resolution, region);
    return b.layout;
}
