#include "bwc/whole.h"

#include "bwc/delta.h"
#include "bwc/kernels/lattice.h"

static bwc_dense dense_box(const bwc_format *format, const bwc_box *box)
{
    bwc_dense dense = {.is_wide = format->value_bytes == sizeof(double), .count = weft_bwc_box_points(box)};
    weft_bwc_box_size(box, dense.size);
    return dense;
}

/* The coarsest lattice is as wide as the bound allows. A value whose tolerance is less may need a finer one. */
static u64 rounded(u64 bits, bwc_bound bound, int coarsest, u64 fill_bits, bool is_wide)
{
    for (int level = coarsest; level >= bound.level; level--) {
        u64 point = bwc_snap(bits, 0, level, is_wide);
        if (bwc_is_within(bound, bits, point, fill_bits, is_wide))
            return point;
    }
    return bits;
}

/* Leaves the special values, but for the marks of unwritten zeros. */
static void round_values(weft_arena *arena, bwc_dense *box, const bwc_specials *specials, bwc_bound bound, int coarsest)
{
    const bwc_dense given = *box;
    box->values = weft_alloc(arena, (size_t)given.count, given.is_wide ? 8 : 4);
    for (i64 k = 0; k < given.count; k++) {
        u64 bits = load_bits(given.values, k, given.is_wide);
        if (bits == specials->unwritten_bits && bits)
            bits = 0;
        else if (bound.error > 0 && !is_special(bits, specials->ordinary, given.is_wide))
            bits = rounded(bits, bound, coarsest, specials->ordinary.fill_bits, given.is_wide);
        store_bits(box->values, k, bits, given.is_wide);
    }
}

weft_bytes weft_bwc_write_whole(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                                const bwc_specials *specials, bwc_bound bound, i64 *most_bytes)
{
    int width = tile->format->value_bytes;
    bwc_dense box = dense_box(tile->format, &tile->box);
    box.values = (void *)weft_bwc_fetch_view(engine, view, parameter, width);
    int coarsest = bound.level + 2; /* Its points are at most two bounds apart. */
    if (bound.error > 0 || (specials && specials->unwritten_bits))
        round_values(engine->arena, &box, specials, bound, coarsest);
    if (bound.error == 0)
        return weft_bwc_write_deltas(engine, &box, tile->format->is_fast, most_bytes);
    *most_bytes = box.count * width;
    return weft_bwc_write_rounded_deltas(engine, &box, coarsest);
}

/* Moves the points of the view to the start of the tile's values. */
static void pick_points(const bwc_tile *tile, const bwc_view *view, int resolution, const bwc_dense *whole)
{
    int size[BWC_AXES];
    weft_bwc_box_size(&view->box, size);
    i64 strides[BWC_AXES] = {1};
    for (int axis = 1; axis < BWC_AXES; axis++)
        strides[axis] = strides[axis - 1] * whole->size[axis - 1];
    i64 origin = weft_bwc_sample_tile(tile, resolution, &view->box, strides);
    i64 rows = weft_bwc_box_points(&view->box) / size[0];
    for (int row = 0; row < rows; row++) {
        i64 from = origin + weft_bwc_row_start(size, strides, row);
        for (i64 x = 0; x < size[0]; x++)
            store_bits(whole->values, (i64)row * size[0] + x,
                       load_bits(whole->values, from + x * strides[0], whole->is_wide), whole->is_wide);
    }
}

void weft_bwc_read_whole(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int resolution,
                         weft_bytes code)
{
    int width = tile->format->value_bytes;
    bwc_reader reader = {.arena = engine->arena, .bytes = code.data, .size = (i64)code.count};
    bwc_dense box = dense_box(tile->format, &tile->box);
    bool is_all = weft_bwc_box_points(&view->box) == box.count;
    bool is_in_place = is_all && !engine->is_remote && weft_bwc_is_dense(view);
    void *scratch = is_in_place ? NULL : weft_alloc(engine->arena, (size_t)box.count, (size_t)width);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        box.values = is_in_place ? view->values + parameter * view->strides[BWC_AXES] * width : scratch;
        weft_bwc_read_deltas(engine, &reader, &box);
        if (!is_all)
            pick_points(tile, view, resolution, &box);
        if (!is_in_place)
            weft_bwc_store_view(engine, view, parameter, width, scratch);
    }
    if (reader.at < reader.size)
        weft_bwc_damaged(engine->arena, "a tile's values end before the tile does");
}
