/* Compression, a tile at a time. */
#include "bwc/budget.h"
#include "bwc/codec.h"
#include "bwc/patch.h"

#include <float.h>

typedef struct encoder {
    const weft_bwc_field *field;
    bwc_chunk chunk;
    bwc_format format;
    weft_bwc_buffer room;
    bwc_budget budget;
    double *units; /* With a rate: for each parameter, what its errors are measured against in every tile. */
    i64 index, at; /* The tile at hand, and the bytes so far. */
} encoder;

typedef struct tile_work {
    bwc_tile tile;
    bwc_view view;
    const bwc_specials *specials; /* Of each parameter. */
    void *grid;
    bwc_writer patches;
} tile_work;

static void emit(bwc_engine *engine, encoder *state, bwc_span span)
{
    if ((u64)(state->at + span.count) <= state->room.size_bytes) /* Else go on, to say how much it would take. */
        weft_bwc_move(engine, (u8 *)state->room.bytes + state->at, state->room.is_on_device, span.bytes,
                      span.is_on_device, span.count);
    state->at += span.count;
}

/* With steps of this many error bounds, the body and its corrections together came out least on real fields. */
static double *steps_for_bound(weft_arena *arena, const bwc_tile *tile)
{
    const bwc_format *format = tile->format;
    double bounds = format->is_fast ? 1.8 : 1.6, precision = format->value_bytes == sizeof(float) ? 0x1p-24 : 0x1p-52;
    double *steps = WEFT_NEW_ARRAY(arena, double, format->parameters);
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        double half = weft_bwc_half_range(tile, parameter);
        double largest = fmax(fabs(tile->ranges[2 * parameter]), fabs(tile->ranges[2 * parameter + 1]));
        steps[parameter] =
            half > 0 ? fmin(fmax(format->max_error / half * bounds, largest / half * precision / 4), 0x1p20) : 1;
    }
    return steps;
}

/* Makes an error count as much in this tile as in any other. Returns the unit of the common step. */
static double steps_for_rate(const encoder *state, const bwc_tile *tile, double *steps)
{
    double scale = DBL_MIN;
    for (int parameter = 0; parameter < state->format.parameters; parameter++) {
        double half = weft_bwc_half_range(tile, parameter), unit = state->units[parameter];
        steps[parameter] = unit > 0 ? half / unit : half > 0;
        scale = fmax(scale, steps[parameter]);
    }
    for (int parameter = 0; parameter < state->format.parameters; parameter++)
        steps[parameter] = steps[parameter] > 0 ? fmin(scale / steps[parameter], 0x1p40) : 1;
    return scale;
}

/* Outliers may take three quarters of a tile's size. */
static i64 most_outliers(const encoder *state)
{
    enum { PLACE_BYTES = 2 };
    const bwc_format *format = &state->format;
    if (format->has_max_error)
        return INT64_MAX;
    return weft_bwc_even_share(&state->budget, state->index) * 3 / 4 / (format->value_bytes + PLACE_BYTES) /
           format->parameters;
}

static tile_work open_tile(bwc_engine *engine, const encoder *state)
{
    const bwc_format *format = &state->format;
    tile_work work = {.tile = weft_bwc_tile(format, state->index), .patches.arena = engine->arena};
    bwc_box extent = {.high = {format->size[0], format->size[1], format->size[2], format->size[3]}};
    work.view = weft_bwc_view(engine, state->field, &extent, &work.tile.box);
    weft_bwc_transfer(engine, &work.view, state->field, &extent, true);
    work.specials =
        weft_bwc_find_specials(engine, &work.tile, &work.view, state->chunk.unwritten_bits, most_outliers(state));
    return work;
}

static void transform_tile(bwc_engine *engine, const tile_work *work)
{
    const bwc_tile *tile = &work->tile;
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        const bwc_specials *specials = &work->specials[parameter];
        char *image = weft_bwc_grid_item(engine, work->grid, weft_bwc_image_origin(tile, tile->depth, parameter));
        weft_bwc_import(engine, tile, &work->view, work->grid, parameter, specials->count ? &specials->ordinary : NULL);
        if (specials->count == weft_bwc_box_points(&tile->box))
            weft_bwc_clear(engine, image, (char *)weft_bwc_grid_item(engine, image, tile->volume) - image);
        else if (specials->count)
            weft_bwc_fill_gaps(engine, tile, image);
        weft_bwc_analyse(engine, tile, work->grid, parameter);
    }
}

static bwc_span encode_body(bwc_engine *engine, const tile_work *work, bwc_goal *goal)
{
    const bwc_format *format = work->tile.format;
    transform_tile(engine, work);
    goal->least_step = format->value_bytes == sizeof(float) ? 0x1p-40 : 0x1p-56;
    return (format->is_fast ? weft_bwc_encode_fast : weft_bwc_encode_standard)(engine, &work->tile, work->grid, goal);
}

/* Decodes the very bytes that were written. */
static void correct_tile(bwc_engine *engine, tile_work *work, bwc_span body)
{
    const bwc_tile *tile = &work->tile;
    bwc_part all = {1, tile->depth, tile->box, false};
    if (tile->format->is_fast)
        weft_bwc_decode_fast(engine, tile, work->grid, body, &all);
    else
        weft_bwc_decode_standard(engine, tile, work->grid, body, body.count, &all);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        weft_bwc_synthesise(engine, tile, work->grid, parameter, tile->depth);
        weft_bwc_write_corrections(engine, tile, &work->view, work->grid, parameter, &work->specials[parameter],
                                   &work->patches);
    }
}

/* Values of many magnitudes, or amid many zeros or gaps, can take more than their raw size as a body and its
 * corrections. Then they are all stored as literals, and the body is only a coarse copy for upstream's decoder. */
static bwc_span encode_to_bound(bwc_engine *engine, tile_work *work)
{
    enum { WORTHWHILE_PARTS = 16, COPY_PARTS = 8, HEADER_BYTES = 512 };
    const bwc_tile *tile = &work->tile;
    const bwc_format *format = tile->format;
    i64 special_bytes = work->patches.count;
    bwc_span body = encode_body(engine, work, &(bwc_goal){.steps = steps_for_bound(engine->arena, tile)});
    correct_tile(engine, work, body);
    i64 raw_bytes = special_bytes;
    for (int parameter = 0; parameter < format->parameters; parameter++)
        raw_bytes += (weft_bwc_box_points(&tile->box) - work->specials[parameter].count) * format->value_bytes;
    raw_bytes -= WEFT_MIN(HEADER_BYTES, raw_bytes / WORTHWHILE_PARTS);
    i64 bytes = body.count + work->patches.count;
    if (bytes < raw_bytes - raw_bytes / WORTHWHILE_PARTS)
        return body;

    bwc_writer literals = {.arena = engine->arena};
    bwc_goal goal = {.steps = WEFT_NEW_ARRAY(engine->arena, double, format->parameters), .curve = &(bwc_curve){0}};
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        bwc_specials all = weft_bwc_all_special(engine, tile, &work->view, parameter, &work->specials[parameter]);
        weft_bwc_write_specials(engine, tile, &work->view, parameter, &all, &literals);
        goal.steps[parameter] = 1;
    }
    i64 saved_bytes = WEFT_MIN(bytes, raw_bytes) - literals.count;
    if (bytes <= literals.count || (bytes < raw_bytes && saved_bytes < raw_bytes / COPY_PARTS))
        return body;
    work->patches = literals;
    goal.budgets = &(i64){format->is_fast ? 0 : WEFT_MIN(saved_bytes / 2, raw_bytes / COPY_PARTS)};
    return encode_body(engine, work, &goal);
}

static bwc_span encode_to_rate(bwc_engine *engine, encoder *state, const tile_work *work)
{
    i64 patch_bytes = weft_bwc_tile_header_bytes(work->patches.count) - weft_bwc_tile_header_bytes(0);
    bwc_goal goal = {.steps = WEFT_NEW_ARRAY(engine->arena, double, state->format.parameters)};
    weft_bwc_grant(&state->budget, state->index, steps_for_rate(state, &work->tile, goal.steps), patch_bytes, &goal);
    bwc_span body = encode_body(engine, work, &goal);
    weft_bwc_spend(&state->budget, state->index, patch_bytes, body.count, &goal);
    return body;
}

u64 weft_bwc_tile_checksum(bwc_engine *engine, bwc_span body, weft_bytes patches)
{
    return weft_bwc_device_checksum(engine, body.bytes, body.count) +
           3 * weft_bwc_checksum(patches.data, (i64)patches.count);
}

static void encode_tile(bwc_engine *engine, void *data)
{
    encoder *state = data;
    const bwc_format *format = &state->format;
    tile_work work = open_tile(engine, state);
    work.grid = weft_bwc_reserve_grid(engine, &work.tile);
    for (int parameter = 0; parameter < format->parameters; parameter++)
        if (work.specials[parameter].count)
            weft_bwc_write_specials(engine, &work.tile, &work.view, parameter, &work.specials[parameter],
                                    &work.patches);
    bwc_span body = format->has_max_error ? encode_to_bound(engine, &work) : encode_to_rate(engine, state, &work);
    if (weft_bwc_is_surveying(&state->budget))
        return;

    bwc_writer head = {.arena = engine->arena};
    bwc_tile_header header = {state->index, (u64)body.count, 0, {work.patches.bytes, (size_t)work.patches.count}};
    header.checksum = weft_bwc_tile_checksum(engine, body, header.patches);
    weft_bwc_write_tile_header(&head, &header);
    emit(engine, state, (bwc_span){head.bytes, head.count, false});
    emit(engine, state, body);
}

static void measure_tile(bwc_engine *engine, void *state)
{
    open_tile(engine, state);
}

/* Parameters are scaled apart, each by its range in the whole field. A unit of 0 stands for the range in the tile. */
static void choose_units(bwc_engine *engine, encoder *state)
{
    const bwc_format *format = &state->format;
    state->units = WEFT_NEW_ARRAY(engine->arena, double, format->parameters);
    state->units[0] = format->tiles > 1;
    if (format->tiles == 1 || format->parameters == 1)
        return;
    for (state->index = 0; state->index < format->tiles; state->index++)
        weft_bwc_scoped(engine, measure_tile, state);
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        double low = INFINITY, high = -INFINITY;
        for (i64 index = 0; index < format->tiles; index++) {
            const double *range = format->ranges + 2 * (index * format->parameters + parameter);
            if (range[0] < range[1]) { /* A tile of one value may be all fill. */
                low = fmin(low, range[0]);
                high = fmax(high, range[1]);
            }
        }
        state->units[parameter] = fmax(high / 2 - low / 2, 0);
    }
}

/* No one knows how many rounds there will be, so each reports the way from the progress so far to the end. */
static void encode_tiles(bwc_engine *engine, encoder *state, i64 header_bytes)
{
    const double survey_share = 0.25;
    double start = engine->reported, share = (1 - start) / (double)state->format.tiles;
    state->at = header_bytes;
    for (state->index = 0; state->index < state->format.tiles; state->index++) {
        engine->tile_start = start;
        start += engine->tile_share = share * (weft_bwc_is_surveying(&state->budget) ? survey_share : 1);
        weft_bwc_report(engine, 0);
        weft_bwc_scoped(engine, encode_tile, state);
    }
}

i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          const bwc_chunk *chunk, weft_bwc_buffer room)
{
    encoder *state = WEFT_NEW(engine->arena, encoder);
    bwc_format *format = &state->format;
    *state = (encoder){.field = field, .chunk = chunk ? *chunk : (bwc_chunk){0}, .room = room};
    weft_bwc_choose_format(engine->arena, field, settings, format);
    engine->is_single = format->is_fast;
    bwc_writer header = {.arena = engine->arena}, end = {.arena = engine->arena};
    weft_bwc_write_header(&header, format, 0);
    format->ranges = WEFT_NEW_ARRAY(engine->arena, double, 2 * format->tiles * format->parameters);
    if (!format->has_max_error) {
        weft_bwc_start_budget(engine->arena, &state->budget, format, chunk);
        choose_units(engine, state);
    }
    do
        encode_tiles(engine, state, header.count);
    while (!format->has_max_error && weft_bwc_revise_budget(&state->budget));
    weft_bwc_write_end(&end);
    emit(engine, state, (bwc_span){end.bytes, end.count, false});
    if ((u64)state->at > room.size_bytes)
        weft_throw(engine->arena, WEFT_ERR_MEMORY, "the stream has %lld bytes, but there is room for only %zu",
                   state->at, room.size_bytes);
    header.count = 0;
    weft_bwc_write_header(&header, format, state->at);
    weft_bwc_move(engine, room.bytes, room.is_on_device, header.bytes, false, header.count);
    return state->at;
}
