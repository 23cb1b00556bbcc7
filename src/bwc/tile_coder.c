#include "bwc/tile_coder.h"

#include "bwc/corrections.h"
#include "bwc/patch.h"
#include "bwc/whole.h"

void weft_bwc_patch_specials(bwc_engine *engine, bwc_tile_work *work)
{
    for (int parameter = 0; parameter < work->tile.format->parameters; parameter++)
        if (work->specials[parameter].count)
            weft_bwc_write_specials(engine, &work->tile, &work->view, parameter, &work->specials[parameter],
                                    &work->patches);
}

bwc_span weft_bwc_encode_body(bwc_engine *engine, bwc_tile_work *work, bwc_goal *goal)
{
    const bwc_format *format = work->tile.format;
    work->grid = weft_bwc_reserve_grid(engine, &work->tile);
    for (int parameter = 0; parameter < format->parameters; parameter++)
        weft_bwc_import(engine, &work->tile, &work->view, work->grid, parameter, &work->specials[parameter].ordinary,
                        work->specials[parameter].count);
    goal->least_step = format->value_bytes == sizeof(float) ? 0x1p-40 : 0x1p-56;
    return (format->is_fast ? weft_bwc_encode_fast : weft_bwc_encode_standard)(engine, &work->tile, work->grid, goal);
}

/* Decodes the very bytes that were written, as far as the coefficients. */
static bwc_span encode_and_decode(bwc_engine *engine, bwc_tile_work *work, const bwc_accuracy *accuracies)
{
    const bwc_tile *tile = &work->tile;
    double *steps = WEFT_NEW_ARRAY(engine->arena, double, tile->format->parameters);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++)
        steps[parameter] = weft_bwc_fit_step(&accuracies[parameter], tile, parameter);
    bwc_span body = weft_bwc_encode_body(engine, work, &(bwc_goal){.steps = steps});
    bwc_part all = {1, tile->depth, tile->box, false};
    if (tile->format->is_fast)
        weft_bwc_decode_fast(engine, tile, work->grid, body, &all);
    else
        weft_bwc_decode_standard(engine, tile, work->grid, body, body.count, &all);
    return body;
}

/* A tile of one value keeps it exactly, since that may be a fill value which nobody declared. */
static bwc_bound bound_in_tile(const bwc_tile_work *work, const bwc_accuracy *accuracies, int parameter)
{
    const double *range = work->tile.ranges + 2 * parameter;
    return range[0] < range[1] ? accuracies[parameter].bound : (bwc_bound){0};
}

static bwc_value_job compare(bwc_engine *engine, const bwc_tile_work *work, int parameter)
{
    return weft_bwc_compare(engine, &work->tile, &work->view, work->grid, parameter, &work->specials[parameter]);
}

bwc_span weft_bwc_encode_to_psnr(bwc_engine *engine, bwc_tile_work *work, bwc_accuracy *accuracies)
{
    const bwc_tile *tile = &work->tile;
    bwc_span body = encode_and_decode(engine, work, accuracies);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        bwc_accuracy *accuracy = &accuracies[parameter];
        bwc_value_job job = compare(engine, work, parameter);
        bwc_bound bound = bound_in_tile(work, accuracies, parameter);
        if (bound.error == 0 || bound.is_for_chunk)
            weft_bwc_write_corrections(engine, tile, job, parameter, bound, &work->patches);
        if (bound.error == 0)
            continue;
        accuracy->squares += weft_bwc_sum_squared_errors(engine, job, accuracy->mean_error);
        accuracy->points += (double)(weft_bwc_box_points(&tile->box) - work->specials[parameter].count);
    }
    weft_bwc_patch_specials(engine, work);
    return body;
}

void weft_bwc_encode_whole(bwc_engine *engine, bwc_tile_work *work, const bwc_accuracy *accuracies)
{
    const bwc_format *format = work->tile.format;
    bwc_writer whole = {.arena = engine->arena};
    if (!format->is_compact)
        weft_bwc_put(&whole, BWC_WHOLE, 2);
    work->most_bytes = 0;
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        i64 most_bytes;
        weft_bytes code = weft_bwc_write_whole(engine, &work->tile, &work->view, parameter,
                                               work->specials ? &work->specials[parameter] : NULL,
                                               bound_in_tile(work, accuracies, parameter), &most_bytes);
        work->most_bytes += most_bytes;
        if (format->is_compact && format->parameters == 1) /* It is all that the tile has, and needs no copy. */
            whole = (bwc_writer){engine->arena, (u8 *)code.data, (i64)code.count, (i64)code.count};
        else
            weft_bwc_put_bytes(&whole, code.data, (i64)code.count);
    }
    work->patches = (bwc_span){whole.bytes, whole.count, false};
}

/* Beside whole values, the body is only a coarse copy for upstream's decoder. */
static bwc_span encode_coarse_copy(bwc_engine *engine, bwc_tile_work *work, i64 budget)
{
    const bwc_format *format = work->tile.format;
    bwc_goal goal = {.steps = WEFT_NEW_ARRAY(engine->arena, double, format->parameters),
                     .curve = &(bwc_curve){0},
                     .budgets = &(i64){format->is_fast ? 0 : budget}};
    for (int parameter = 0; parameter < format->parameters; parameter++)
        goal.steps[parameter] = 1;
    return weft_bwc_encode_body(engine, work, &goal);
}

/* Whole values are often smaller than a body and its corrections where nothing may be lost, and also where values have
 * many magnitudes. But they must save more than the coarse copy may take. */
bwc_span weft_bwc_encode_to_bound(bwc_engine *engine, bwc_tile_work *work, const bwc_accuracy *accuracies,
                                  i64 header_bytes)
{
    enum { COPY_PARTS = 16 };
    const bwc_tile *tile = &work->tile;
    bwc_span body = encode_and_decode(engine, work, accuracies);
    i64 ordinary_bytes = 0;
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        bwc_value_job job = compare(engine, work, parameter);
        bwc_bound bound = bound_in_tile(work, accuracies, parameter);
        bool has_steps = tile->format->has_corrections && bound.error > 0 && !bound.is_on_lattice;
        if (!has_steps || !weft_bwc_append_corrections(engine, tile, job, parameter, &body))
            weft_bwc_write_corrections(engine, tile, job, parameter, bound, &work->patches);
        ordinary_bytes +=
            (weft_bwc_box_points(&tile->box) - work->specials[parameter].count) * tile->format->value_bytes;
    }
    bool is_good = tile->format->has_lossy_bound &&
                   (!ordinary_bytes || body.count + work->patches.count <= ordinary_bytes / 4 * 3);
    weft_bwc_patch_specials(engine, work);
    if (is_good)
        return body;

    bwc_span corrections = work->patches;
    weft_bwc_encode_whole(engine, work, accuracies);
    i64 whole_bytes = weft_bwc_tile_header_bytes(work->patches.count);
    i64 spare_bytes = WEFT_MAX(work->most_bytes - header_bytes - whole_bytes, 0);
    if (body.count + weft_bwc_tile_header_bytes(corrections.count) >
        whole_bytes + WEFT_MIN(spare_bytes, whole_bytes / COPY_PARTS))
        return encode_coarse_copy(engine, work, WEFT_MIN(spare_bytes, whole_bytes / COPY_PARTS) / 2);
    work->patches = corrections;
    return body;
}
