/* Compression, a tile at a time. */
#include "bwc/budget.h"
#include "bwc/codec.h"
#include "bwc/tile_coder.h"

#include <float.h>

typedef struct encoder {
    const weft_bwc_field *field;
    weft_bwc_settings settings;
    bwc_chunk chunk;
    weft_bwc_buffer room;
    bwc_format format;
    bwc_budget budget;
    double *units;            /* With a rate: for each parameter, what its errors are measured against in every tile. */
    bwc_accuracy *accuracies; /* Without one. */
    bwc_psnr_verdict verdict;
    int round;
    i64 index, at; /* The tile at hand, and the bytes so far. */
    i64 header_bytes;
    i64 most_bytes; /* The sum of the tiles'. */
} encoder;

static void emit(bwc_engine *engine, encoder *state, bwc_span span)
{
    if ((u64)(state->at + span.count) <= state->room.size_bytes) /* Else go on, to say how much it would take. */
        weft_bwc_move(engine, (u8 *)state->room.bytes + state->at, state->room.is_on_device, span.bytes,
                      span.is_on_device, span.count);
    state->at += span.count;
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
    if (!state->settings.rate_count)
        return INT64_MAX;
    return weft_bwc_even_share(&state->budget, state->index) * 3 / 4 / (format->value_bytes + PLACE_BYTES) /
           format->parameters;
}

/* A tile of whole values that are not rounded has no use for ranges or special values. */
static bwc_tile_work open_tile(bwc_engine *engine, const encoder *state)
{
    const bwc_format *format = &state->format;
    bwc_tile_work work = {.tile = weft_bwc_tile(format, state->index)};
    bwc_box extent = {.high = {format->size[0], format->size[1], format->size[2], format->size[3]}};
    work.view = weft_bwc_view(engine, state->field, &extent, &work.tile.box);
    weft_bwc_transfer(engine, &work.view, state->field, &extent, true);
    if (!format->is_compact || format->has_lossy_bound)
        work.specials =
            weft_bwc_find_specials(engine, &work.tile, &work.view, state->chunk.unwritten_bits, most_outliers(state));
    return work;
}

static bwc_span encode_to_rate(bwc_engine *engine, encoder *state, bwc_tile_work *work)
{
    weft_bwc_patch_specials(engine, work);
    i64 patch_bytes = weft_bwc_tile_header_bytes(work->patches.count) - weft_bwc_tile_header_bytes(0);
    bwc_goal goal = {.steps = WEFT_NEW_ARRAY(engine->arena, double, state->format.parameters)};
    weft_bwc_grant(&state->budget, state->index, steps_for_rate(state, &work->tile, goal.steps), patch_bytes, &goal);
    bwc_span body = weft_bwc_encode_body(engine, work, &goal);
    weft_bwc_spend(&state->budget, state->index, patch_bytes, body.count, &goal);
    return body;
}

u64 weft_bwc_tile_checksum(bwc_engine *engine, bwc_span body, bwc_span patches)
{
    u64 sum = weft_bwc_span_checksum(engine, body);
    return sum + 3 * weft_bwc_span_checksum(engine, patches);
}

static void emit_tile(bwc_engine *engine, encoder *state, bwc_span body, bwc_span patches)
{
    bwc_writer head = {.arena = engine->arena};
    if (state->format.is_compact) {
        weft_bwc_write_compact_tile_header(&head, (weft_bytes){patches.bytes, (size_t)patches.count});
        body = patches;
    } else {
        bwc_tile_header header = {.index = state->index,
                                  .body_bytes = (u64)body.count,
                                  .checksum = weft_bwc_tile_checksum(engine, body, patches)};
        for (i64 at = 0, count; at < patches.count; at += count, head.count = 0) {
            count = weft_bwc_open_patches(&head, patches.count - at);
            emit(engine, state, (bwc_span){head.bytes, head.count, false});
            emit(engine, state, (bwc_span){patches.bytes + at, count, patches.is_on_device});
        }
        weft_bwc_write_tile_header(&head, &header);
    }
    emit(engine, state, (bwc_span){head.bytes, head.count, false});
    emit(engine, state, body);
}

/* Of the ordinary values of all tiles that have been opened. */
static double half_range_of(const bwc_format *format, int parameter)
{
    double low = INFINITY, high = -INFINITY;
    for (i64 index = 0; index < format->tiles; index++) {
        const double *range = format->ranges + 2 * (index * format->parameters + parameter);
        if (range[0] < range[1]) { /* A tile of one value may be all fill. */
            low = fmin(low, range[0]);
            high = fmax(high, range[1]);
        }
    }
    return fmax(high / 2 - low / 2, 0);
}

/* The header tells the widest of the bounds. */
static void choose_accuracies(encoder *state)
{
    bwc_format *format = &state->format;
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        state->accuracies[parameter] =
            weft_bwc_choose_accuracy(&state->settings, format, half_range_of(format, parameter));
        if (format->has_max_error)
            format->max_error = fmax(parameter ? format->max_error : 0, state->accuracies[parameter].bound.error);
    }
}

static void encode_tile(bwc_engine *engine, void *data)
{
    encoder *state = data;
    const bwc_format *format = &state->format;
    bwc_tile_work work = open_tile(engine, state);
    bwc_span body = {0};
    if (!state->settings.rate_count && state->round == 0 && state->index == 0)
        choose_accuracies(state);
    if (format->is_compact)
        weft_bwc_encode_whole(engine, &work, state->accuracies);
    else if (format->has_max_error)
        body = weft_bwc_encode_to_bound(engine, &work, state->accuracies,
                                        bwc_ceil_div(state->header_bytes + BWC_END_BYTES, format->tiles));
    else if (state->settings.rate_count)
        body = encode_to_rate(engine, state, &work);
    else
        body = weft_bwc_encode_to_psnr(engine, &work, state->accuracies);
    if (weft_bwc_is_surveying(&state->budget))
        return;

    state->most_bytes += work.most_bytes;
    emit_tile(engine, state, body, work.patches);
}

static void measure_tile(bwc_engine *engine, void *state)
{
    open_tile(engine, state);
}

static void measure_tiles(bwc_engine *engine, encoder *state)
{
    for (state->index = 0; state->index < state->format.tiles; state->index++)
        weft_bwc_scoped(engine, measure_tile, state);
}

/* Parameters are scaled apart, each by its range in the whole field. A unit of 0 stands for the range in the tile. */
static void choose_units(bwc_engine *engine, encoder *state)
{
    const bwc_format *format = &state->format;
    state->units = WEFT_NEW_ARRAY(engine->arena, double, format->parameters);
    state->units[0] = format->tiles > 1;
    if (format->tiles == 1 || format->parameters == 1)
        return;
    measure_tiles(engine, state);
    for (int parameter = 0; parameter < format->parameters; parameter++)
        state->units[parameter] = half_range_of(format, parameter);
}

/* No one knows how many rounds there will be, so each reports a share of the way from the progress so far to the end.
 */
static void encode_tiles(bwc_engine *engine, encoder *state)
{
    const double survey_share = 0.25, trial_share = 0.5;
    double start = engine->reported;
    double share = (1 - start) / (double)state->format.tiles * (state->settings.psnr > 0 ? trial_share : 1);
    state->at = state->header_bytes;
    for (state->index = 0; state->index < state->format.tiles; state->index++) {
        engine->tile_start = start;
        start += engine->tile_share = share * (weft_bwc_is_surveying(&state->budget) ? survey_share : 1);
        weft_bwc_report(engine, 0);
        weft_bwc_scoped(engine, encode_tile, state);
    }
}

static bool needs_another_round(encoder *state)
{
    if (state->settings.rate_count)
        return weft_bwc_revise_budget(&state->budget);
    for (int parameter = 0; !state->format.has_max_error && parameter < state->format.parameters; parameter++) {
        bwc_psnr_verdict verdict = weft_bwc_revise_step(&state->accuracies[parameter], state->round);
        state->verdict = parameter ? WEFT_MAX(state->verdict, verdict) : verdict;
    }
    return state->verdict == BWC_PSNR_AGAIN;
}

/* Takes the first four members, and returns a new state with the stream written, or at least its length counted. */
static const encoder *encode_stream(bwc_engine *engine, encoder given, bool is_compact)
{
    encoder *state = weft_copy(engine->arena, &given, 1, sizeof given);
    bwc_format *format = &state->format;
    const weft_bwc_settings *settings = &state->settings;
    weft_bwc_choose_format(engine->arena, state->field, settings, is_compact, format);
    engine->is_single = format->is_fast;
    bwc_writer header = {.arena = engine->arena}, end = {.arena = engine->arena};
    weft_bwc_write_header(&header, format, 0);
    state->header_bytes = header.count;
    format->ranges = WEFT_NEW_ARRAY(engine->arena, double, 2 * format->tiles * format->parameters);
    state->accuracies = WEFT_NEW_ARRAY(engine->arena, bwc_accuracy, format->parameters);
    if (settings->rate_count) {
        weft_bwc_start_budget(engine->arena, &state->budget, format, settings->is_chunk);
        choose_units(engine, state);
    } else if (format->tiles > 1 && (settings->relative_error > 0 || settings->psnr > 0)) {
        measure_tiles(engine, state);
    }
    for (encode_tiles(engine, state); needs_another_round(state); encode_tiles(engine, state))
        state->round++;
    if (!is_compact)
        weft_bwc_write_end(&end);
    emit(engine, state, (bwc_span){end.bytes, end.count, false});
    if (settings->psnr > 0)
        format->rates[0] *= fmin((double)state->at / (double)weft_bwc_size_limit(format, 0), 1);
    header.count = 0;
    weft_bwc_write_header(&header, format, state->at);
    if ((u64)state->at <= state->room.size_bytes)
        weft_bwc_move(engine, state->room.bytes, state->room.is_on_device, header.bytes, false, header.count);
    return state;
}

/* If no value is off by more than the mean error, the PSNR holds for sure. */
static encoder with_bound(encoder given)
{
    if (given.settings.psnr > 0)
        given.settings.relative_error = weft_bwc_error_at_psnr(given.settings.psnr);
    given.settings.psnr = 0;
    return given;
}

/* Upstream cannot read a compact stream, so a field gets one only if its stream is larger than it may be. A chunk also
 * tries one wherever it may be smaller: at a high rate, and where headers weigh. */
static bool is_worth_compacting(const encoder *state)
{
    enum { HIGH_RATE = 6, FEW_BYTES = 2048 };
    const bwc_format *format = &state->format;
    i64 values = weft_bwc_count_values(format);
    if (state->settings.rate_count)
        return false;
    if (state->settings.is_chunk)
        return state->at < FEW_BYTES || 8 * state->at > HIGH_RATE * values;
    return state->at > (weft_bwc_is_lossless(&state->settings) ? state->most_bytes : values * format->value_bytes);
}

i64 weft_bwc_encode_field(bwc_engine *engine, const weft_bwc_field *field, const weft_bwc_settings *settings,
                          bwc_chunk chunk, weft_bwc_buffer room)
{
    encoder given = {.field = field, .settings = *settings, .chunk = chunk, .room = room};
    weft_bwc_check_goal(engine->arena, settings);
    if (chunk.is_rewritten || (weft_bwc_is_lossless(settings) && (settings->is_fast || settings->is_chunk)))
        return encode_stream(engine, with_bound(given), true)->at;
    const encoder *state = encode_stream(engine, given, false);
    if (state->verdict == BWC_PSNR_OUT_OF_REACH)
        state = encode_stream(engine, with_bound(given), false);
    if (!is_worth_compacting(state))
        return state->at;
    given.room = (weft_bwc_buffer){weft_alloc(engine->arena, (size_t)state->at, 1), (size_t)state->at, false};
    i64 bytes = encode_stream(engine, with_bound(given), true)->at;
    if (bytes < state->at && (u64)bytes <= room.size_bytes)
        weft_bwc_move(engine, room.bytes, room.is_on_device, given.room.bytes, false, bytes);
    return WEFT_MIN(bytes, state->at);
}
