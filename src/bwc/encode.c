/* Compression, a tile at a time. */
#include "bwc/budget.h"
#include "bwc/codec.h"
#include "bwc/patch.h"

typedef struct encoder {
    const weft_bwc_field *field;
    bwc_format format;
    weft_bwc_buffer room;
    bwc_budget budget;
    i64 index, at; /* The tile at hand, and the bytes so far. */
} encoder;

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

static void transform_tile(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid,
                           bwc_writer *patches)
{
    i64 specials[WEFT_BWC_MAX_PARAMETERS];
    weft_bwc_measure(engine, tile, view, specials);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        char *image = weft_bwc_grid_item(engine, grid, weft_bwc_image_origin(tile, tile->depth, parameter));
        weft_bwc_import(engine, tile, view, grid, parameter);
        if (specials[parameter] == weft_bwc_box_points(&tile->box))
            weft_bwc_clear(engine, image, (char *)weft_bwc_grid_item(engine, image, tile->volume) - image);
        else if (specials[parameter])
            weft_bwc_fill_gaps(engine, tile, image);
        if (specials[parameter])
            weft_bwc_write_specials(engine, tile, view, parameter, patches);
        weft_bwc_analyse(engine, tile, grid, parameter);
    }
}

/* Decodes the very bytes that were written. */
static void correct_tile(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid, bwc_span body,
                         bwc_writer *patches)
{
    bwc_part all = {1, tile->depth, tile->box, false};
    if (tile->format->is_fast)
        weft_bwc_decode_fast(engine, tile, grid, body, &all);
    else
        weft_bwc_decode_standard(engine, tile, grid, body, body.count, &all);
    for (int parameter = 0; parameter < tile->format->parameters; parameter++) {
        weft_bwc_synthesise(engine, tile, grid, parameter, tile->depth);
        weft_bwc_write_corrections(engine, tile, view, grid, parameter, patches);
    }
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
    bwc_tile tile = weft_bwc_tile(format, state->index);
    bwc_box extent = {.high = {format->size[0], format->size[1], format->size[2], format->size[3]}};
    bwc_view view = weft_bwc_view(engine, state->field, &extent, &tile.box);
    weft_bwc_transfer(engine, &view, state->field, &extent, true);
    void *grid = weft_bwc_reserve_grid(engine, &tile);
    bwc_writer patches = {.arena = engine->arena}, head = {.arena = engine->arena};
    transform_tile(engine, &tile, &view, grid, &patches);

    i64 patch_bytes = weft_bwc_tile_header_bytes(patches.count) - weft_bwc_tile_header_bytes(0);
    bwc_goal goal = {.least_step = format->value_bytes == sizeof(float) ? 0x1p-40 : 0x1p-56};
    if (format->has_max_error)
        goal.steps = steps_for_bound(engine->arena, &tile);
    else
        goal.budgets = weft_bwc_grant(&state->budget, state->index, patch_bytes);
    bwc_span body = (format->is_fast ? weft_bwc_encode_fast : weft_bwc_encode_standard)(engine, &tile, grid, &goal);
    if (format->has_max_error)
        correct_tile(engine, &tile, &view, grid, body, &patches);
    else
        weft_bwc_spend(&state->budget, state->index, patch_bytes, body.count, goal.empty_bytes);

    bwc_tile_header header = {state->index, (u64)body.count, 0, {patches.bytes, (size_t)patches.count}};
    header.checksum = weft_bwc_tile_checksum(engine, body, header.patches);
    weft_bwc_write_tile_header(&head, &header);
    emit(engine, state, (bwc_span){head.bytes, head.count, false});
    emit(engine, state, body);
}

static void encode_tiles(bwc_engine *engine, encoder *state, i64 header_bytes)
{
    state->at = header_bytes;
    engine->tile_share = 1 / (double)state->format.tiles;
    for (state->index = 0; state->index < state->format.tiles; state->index++) {
        engine->tile_start = (double)state->index * engine->tile_share;
        weft_bwc_report(engine, 0);
        weft_bwc_scoped(engine, encode_tile, state);
    }
}

i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          weft_bwc_buffer room)
{
    encoder *state = WEFT_NEW(engine->arena, encoder);
    bwc_format *format = &state->format;
    *state = (encoder){.field = field, .room = room};
    weft_bwc_choose_format(engine->arena, field, settings, format);
    engine->is_single = format->is_fast;
    bwc_writer header = {.arena = engine->arena}, end = {.arena = engine->arena};
    weft_bwc_write_header(&header, format, 0);
    format->ranges = WEFT_NEW_ARRAY(engine->arena, double, 2 * format->tiles * format->parameters);
    i64 fixed_bytes = header.count + format->tiles * weft_bwc_tile_header_bytes(0) + BWC_END_BYTES;
    weft_bwc_start_budget(engine->arena, &state->budget, format, settings->rate_count > 0, fixed_bytes);
    encode_tiles(engine, state, header.count);
    for (int round = 0; round < 2 && !format->has_max_error && weft_bwc_revise_budget(&state->budget); round++)
        encode_tiles(engine, state, header.count);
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
