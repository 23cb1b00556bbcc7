/* From the caller's settings to a format. What is left to us is chosen so that upstream can read the stream. */
#include "bwc/codec.h"
#include "bwc/kernels/values.h"

#include <stdlib.h>

enum {
    OUR_Q = 61,               /* Upstream loses a 64th plane. */
    OUR_BLOCK_EXPONENTS = 12, /* Small enough to fill a GPU. */
    OUR_TILE_VALUES = 1 << 27,
    MAX_RATE = 64,
    MAX_COMMENT_BYTES = 0xFFFF - 2
};

static void check_range(weft_arena *arena, const char *name, i64 value, i64 most)
{
    if (value < 0 || value > most)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "%s must be 0 to %lld, not %lld", name, most, value);
}

static int compare_rates(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

void weft_bwc_check_goal(weft_arena *arena, const weft_bwc_settings *settings)
{
    if (settings->has_max_error && !(settings->max_error >= 0 && isfinite(settings->max_error)))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the error bound must be finite and not negative, not %g",
                   settings->max_error);
    if (!(settings->relative_error >= 0 && settings->relative_error <= 1))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the relative error is a fraction of the range, from 0 to 1, not %g",
                   settings->relative_error);
    if (!(settings->psnr >= 0 && isfinite(settings->psnr)))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the PSNR must be finite and above 0, not %g", settings->psnr);
    if (!!settings->rate_count + !!settings->has_max_error + (settings->relative_error > 0) + (settings->psnr > 0) > 1)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "give only one of a rate, an absolute or a relative bound, and a PSNR");
}

bool weft_bwc_is_lossless(const weft_bwc_settings *settings)
{
    return !settings->rate_count && !(settings->has_max_error && settings->max_error > 0) &&
           !(settings->relative_error > 0) && !(settings->psnr > 0);
}

static void choose_goal(weft_arena *arena, const weft_bwc_settings *settings, bwc_format *format)
{
    check_range(arena, "the number of rates", settings->rate_count,
                !settings->rates    ? 0
                : settings->is_fast ? 1
                                    : WEFT_BWC_MAX_LAYERS);
    format->layers = WEFT_MAX(settings->rate_count, 1);
    format->rates[0] = MAX_RATE;
    for (int layer = 0; layer < settings->rate_count; layer++)
        if (!((format->rates[layer] = settings->rates[layer]) > 0 && format->rates[layer] <= MAX_RATE))
            weft_throw(arena, WEFT_ERR_ARGUMENT, "a rate must be above 0 and at most 64 bits per value, not %g",
                       format->rates[layer]);
    qsort(format->rates, (size_t)format->layers, sizeof format->rates[0], compare_rates);

    weft_bwc_check_goal(arena, settings);
    format->has_max_error = !settings->rate_count && !(settings->psnr > 0);
    format->has_lossy_bound = format->has_max_error && !weft_bwc_is_lossless(settings);
    format->has_corrections = format->is_fast && format->has_lossy_bound && !settings->is_chunk;
    format->max_error = settings->has_max_error ? settings->max_error : 0;
    format->has_fill = settings->has_fill && isfinite(settings->fill);
    format->fill_bits = format->has_fill ? bwc_bits_of(settings->fill, format->value_bytes == sizeof(double)) : 0;
    format->avoids_fill = format->has_fill && !format->has_max_error; /* Corrections see to that themselves. */
}

static i64 tile_values(const bwc_format *format)
{
    return format->parameters * format->tile[0] * format->tile[1] * format->tile[2] * format->tile[3];
}

/* Upstream needs whole multiples of 2^levels, a last tile that is longer than that, and no cut along t. */
static void cut_large_field(bwc_format *format)
{
    for (int axis = 0; axis < BWC_AXES;) {
        axis = BWC_AXES;
        for (int k = 0; k < BWC_AXES - 1; k++)
            if (format->tile[k] > 4LL << format->levels[k] &&
                (axis == BWC_AXES || format->tile[k] >= format->tile[axis]))
                axis = k;
        if (axis == BWC_AXES && tile_values(format) > BWC_MAX_TILE_VALUES && format->tile[3] > 4LL << format->levels[3])
            axis = 3;
        if (axis == BWC_AXES || tile_values(format) <= OUR_TILE_VALUES)
            break;
        i64 unit = 1LL << format->levels[axis];
        format->tile[axis] = bwc_ceil_div(format->tile[axis], 2 * unit) * unit;
    }
    for (int axis = 0; axis < BWC_AXES; axis++) {
        i64 unit = 1LL << format->levels[axis], size = format->size[axis];
        while (format->tile[axis] < size && (size - 1) % format->tile[axis] < unit)
            format->tile[axis] = WEFT_MIN(format->tile[axis] + unit, size);
    }
}

static void choose_blocks(const weft_bwc_settings *settings, bwc_format *format)
{
    const int *given = settings->block;
    memcpy(format->block, given, sizeof format->block);
    if ((given[0] || given[1] || given[2] || given[3]) && weft_bwc_settle_block(format->size, format->block))
        return;
    i64 band[BWC_AXES];
    for (int axis = 0; axis < BWC_AXES; axis++)
        band[axis] = format->size[axis] == 1 ? 1 : WEFT_MAX(2, (format->tile[axis] + 1) >> (format->levels[axis] > 0));
    weft_bwc_shape_block(band, OUR_BLOCK_EXPONENTS, format->block);
    if (!weft_bwc_settle_block(format->size, format->block)) {
        memset(format->block, 0, sizeof format->block);
        weft_bwc_settle_block(format->size, format->block);
    }
}

/* Upstream takes at most 2 blocks along t in a precinct's share of a subband, and 65535 in all. */
static void choose_precincts(const weft_bwc_settings *settings, bwc_format *format)
{
    enum { MOST_BLOCKS = 65535 };
    int *precinct = format->precinct;
    for (int axis = 0; axis < BWC_AXES; axis++)
        precinct[axis] = format->size[axis] == 1    ? 0
                         : settings->precinct[axis] ? settings->precinct[axis]
                                                    : BWC_USUAL_PRECINCT;
    if (!settings->precinct[3] &&
        format->size[3] > (format->levels[3] == weft_bwc_depth(format) && format->levels[3] ? 4 : 2)
                              << format->block[3])
        precinct[3] = format->block[3] + 1;
    for (;;) {
        i64 total = 1, most = 2;
        int widest = -1;
        for (int axis = 0; axis < BWC_AXES; axis++) {
            i64 length = WEFT_MIN(format->tile[axis], 1LL << precinct[axis]);
            i64 blocks = bwc_ceil_div(length, 1LL << format->block[axis]) + (format->tile[axis] < format->size[axis]);
            total *= blocks;
            if (!settings->precinct[axis] && blocks > most) {
                most = blocks;
                widest = axis;
            }
        }
        if (total <= MOST_BLOCKS || widest < 0)
            return;
        precinct[widest]--;
    }
}

static void take_field(weft_arena *arena, const weft_bwc_field *field, bwc_format *format)
{
    if (field->type != WEFT_F32 && field->type != WEFT_F64)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the values must be f32 or f64");
    check_range(arena, "the number of parameters", field->parameters, WEFT_BWC_MAX_PARAMETERS);
    check_range(arena, "the rank", field->rank, BWC_AXES + 1);
    format->value_bytes = weft_type_bytes(field->type);
    format->parameters = field->parameters;
    format->rank = field->rank;
    for (int axis = 0; axis < BWC_AXES; axis++)
        format->size[axis] = field->size[axis];
    weft_bwc_check_grid(arena, format, WEFT_ERR_ARGUMENT);
}

void weft_bwc_choose_format(weft_arena *arena, const weft_bwc_field *field, const weft_bwc_settings *settings,
                            bool is_compact, bwc_format *format)
{
    *format = (bwc_format){.is_fast = settings->is_fast,
                           .is_compact = is_compact,
                           .is_resilient = settings->is_resilient && !settings->is_fast,
                           .q = settings->is_fast ? 0
                                : settings->q     ? settings->q
                                                  : OUR_Q,
                           .exponent = BWC_USUAL_EXPONENT,
                           .aux = {settings->aux, settings->aux_bytes},
                           .comment = {settings->comment, settings->comment_bytes},
                           .is_extended = true};
    take_field(arena, field, format);
    choose_goal(arena, settings, format);
    check_range(arena, "q", settings->q, BWC_USUAL_Q);
    check_range(arena, "the auxiliary bytes", (i64)settings->aux_bytes, settings->aux ? UINT32_MAX - 4 : 0);
    check_range(arena, "the comment's bytes", (i64)settings->comment_bytes, settings->comment ? MAX_COMMENT_BYTES : 0);
    bool has_tile = false;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        int levels = settings->has_levels ? settings->levels[axis] : BWC_USUAL_LEVELS;
        check_range(arena, "the levels", levels, UINT8_MAX);
        check_range(arena, "a block's exponent", settings->block[axis], UINT8_MAX);
        check_range(arena, "a precinct's exponent", settings->precinct[axis], BWC_USUAL_PRECINCT);
        check_range(arena, "a tile's size", settings->tile[axis], INT64_MAX);
        format->levels[axis] = WEFT_MIN(levels, weft_bwc_most_levels(format->size[axis]));
        format->tile[axis] =
            settings->tile[axis] ? WEFT_MIN(settings->tile[axis], format->size[axis]) : format->size[axis];
        has_tile |= settings->tile[axis] != 0;
    }
    if (!has_tile)
        cut_large_field(format);
    weft_bwc_count_tiles(arena, format, WEFT_ERR_ARGUMENT);
    choose_blocks(settings, format);
    choose_precincts(settings, format);
}
