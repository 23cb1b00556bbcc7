#include "bwc/field.h"

#include "bwc/kernels/values.h"

static i64 value_bytes(const weft_bwc_field *field)
{
    return weft_type_bytes(field->type);
}

static void dense_strides(const bwc_box *box, i64 *strides)
{
    strides[0] = 1;
    for (int axis = 0; axis < BWC_AXES; axis++)
        strides[axis + 1] = strides[axis] * (box->high[axis] - box->low[axis]);
}

static bool is_swapped(const weft_bwc_field *field)
{
    return field->is_big_endian && __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__;
}

bwc_view weft_bwc_view(bwc_engine *engine, const weft_bwc_field *field, const bwc_box *extent, const bwc_box *box)
{
    bwc_view view = {.box = *box};
    view.is_staged = (engine->is_remote && !field->is_on_device) || is_swapped(field) ||
                     (uintptr_t)field->values % (uintptr_t)value_bytes(field) != 0;
    dense_strides(view.is_staged ? box : extent, view.strides);
    view.values =
        view.is_staged
            ? weft_bwc_reserve(engine, BWC_POOL_VALUES, view.strides[BWC_AXES] * field->parameters * value_bytes(field))
            : (char *)field->values + weft_bwc_box_offset(extent, box, view.strides) * value_bytes(field);
    return view;
}

static void copy_row(char *to, const char *from, i64 count, const weft_bwc_field *field)
{
    i64 width = value_bytes(field);
    if (!is_swapped(field))
        memcpy(to, from, (size_t)(count * width));
    else
        for (i64 k = 0; k < count * width; k++)
            to[k] = from[k ^ (width - 1)];
}

void weft_bwc_transfer(bwc_engine *engine, const bwc_view *view, const weft_bwc_field *field, const bwc_box *extent,
                       bool to_device)
{
    if (!view->is_staged)
        return;
    int size[BWC_AXES];
    i64 strides[BWC_AXES + 1], width = value_bytes(field), points = view->strides[BWC_AXES], span = 1;
    weft_bwc_box_size(&view->box, size);
    dense_strides(extent, strides);
    for (int axis = 0; axis < BWC_AXES; axis++)
        span += (size[axis] - 1) * strides[axis];
    bool is_one_run = span == points && !is_swapped(field);
    char *packed = is_one_run || !engine->is_remote ? NULL : weft_alloc(engine->arena, (size_t)points, (size_t)width);
    for (int parameter = 0; parameter < field->parameters; parameter++) {
        i64 first = parameter * strides[BWC_AXES] + weft_bwc_box_offset(extent, &view->box, strides);
        char *host = (char *)field->values + first * width, *device = view->values + parameter * points * width;
        char *dense = is_one_run ? host : packed ? packed : device;
        if (!to_device && dense != device)
            weft_bwc_move(engine, dense, false, device, true, points * width);
        for (int row = 0; !is_one_run && row < points / size[0]; row++) {
            char *own = host + weft_bwc_row_start(size, strides, row) * width;
            char *copy = dense + row * width * size[0];
            copy_row(to_device ? copy : own, to_device ? own : copy, size[0], field);
        }
        if (to_device && dense != device)
            weft_bwc_move(engine, device, true, dense, false, points * width);
    }
}

bool weft_bwc_is_dense(const bwc_view *view)
{
    i64 strides[BWC_AXES + 1];
    dense_strides(&view->box, strides);
    for (int axis = 0; axis < BWC_AXES; axis++)
        if (strides[axis + 1] > strides[axis] && view->strides[axis] != strides[axis])
            return false;
    return true;
}

/* Both are on the device. */
static void copy_rows(bwc_engine *engine, const bwc_view *view, u8 *values, i64 width, u8 *dense, bool to_dense)
{
    int size[BWC_AXES];
    weft_bwc_box_size(&view->box, size);
    int rows = size[1] * size[2] * size[3];
    bwc_piece *pieces = WEFT_NEW_ARRAY(engine->arena, bwc_piece, rows);
    for (int row = 0; row < rows; row++) {
        i64 own = weft_bwc_row_start(size, view->strides, row) * width;
        i64 copy = row * width * size[0];
        pieces[row] = (bwc_piece){to_dense ? own : copy, to_dense ? copy : own, size[0] * width};
    }
    weft_bwc_copy_pieces(engine, to_dense ? dense : values, to_dense ? values : dense, pieces, rows);
}

const void *weft_bwc_fetch_view(bwc_engine *engine, const bwc_view *view, int parameter, int value_bytes)
{
    i64 bytes = weft_bwc_box_points(&view->box) * value_bytes;
    u8 *values = (u8 *)view->values + parameter * view->strides[BWC_AXES] * value_bytes;
    if (weft_bwc_is_dense(view))
        return weft_bwc_fetch(engine, values, bytes);
    u8 *dense = weft_bwc_reserve(engine, BWC_POOL_DECODED, bytes);
    copy_rows(engine, view, values, value_bytes, dense, true);
    return weft_bwc_fetch(engine, dense, bytes);
}

void weft_bwc_store_view(bwc_engine *engine, const bwc_view *view, int parameter, int value_bytes, const void *dense)
{
    i64 bytes = weft_bwc_box_points(&view->box) * value_bytes;
    u8 *values = (u8 *)view->values + parameter * view->strides[BWC_AXES] * value_bytes;
    if (weft_bwc_is_dense(view))
        weft_bwc_move(engine, values, true, dense, false, bytes);
    else
        copy_rows(engine, view, values, value_bytes, weft_bwc_send(engine, BWC_POOL_DECODED, dense, bytes), false);
}

static u64 unused_nan(bool is_wide)
{
    return bwc_infinity_bits(is_wide) | 1;
}

bwc_ordinary weft_bwc_all_finite(const bwc_format *format)
{
    bool is_wide = format->value_bytes == sizeof(double);
    u64 largest = bwc_infinity_bits(is_wide) - 1;
    return (bwc_ordinary){bwc_ordered(largest | bwc_sign_mask(is_wide), is_wide), bwc_ordered(largest, is_wide),
                          format->has_fill ? format->fill_bits : unused_nan(is_wide)};
}

bwc_value_job weft_bwc_value_job(const bwc_tile *tile, const bwc_view *view, int parameter)
{
    const bwc_format *format = tile->format;
    bwc_value_job job = {.values = view->values + parameter * view->strides[BWC_AXES] * format->value_bytes,
                         .is_wide = format->value_bytes == sizeof(double),
                         .ordinary = weft_bwc_all_finite(format),
                         .bound.error = format->max_error};
    weft_bwc_box_size(&view->box, job.rows.size);
    memcpy(job.value_strides, view->strides, sizeof job.value_strides);
    memcpy(job.strides, tile->strides, sizeof job.strides);
    return job;
}

/* As the format has it, unless that overflows. */
static double half_sum(double first, double second)
{
    return isinf(first + second) ? first / 2 + second / 2 : (first + second) / 2;
}

double weft_bwc_half_range(const bwc_tile *tile, int parameter)
{
    return half_sum(tile->ranges[2 * parameter + 1], -tile->ranges[2 * parameter]);
}

static bwc_value_job image_job(const bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid,
                               int parameter, int resolution)
{
    bwc_value_job job = weft_bwc_value_job(tile, view, parameter);
    bwc_box image = weft_bwc_resolution(tile, resolution);
    i64 origin = weft_bwc_image_origin(tile, resolution, parameter);
    job.grid = weft_bwc_grid_item(engine, grid, origin + weft_bwc_box_offset(&image, &view->box, tile->strides));
    job.middle = half_sum(tile->ranges[2 * parameter + 1], tile->ranges[2 * parameter]);
    return job;
}

void weft_bwc_import(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid, int parameter,
                     const bwc_ordinary *ordinary, i64 gaps)
{
    enum { SAFE_EXPONENT = 1000 };
    bwc_value_job job = image_job(engine, tile, view, grid, parameter, tile->depth);
    job.has_gaps = gaps > 0;
    job.ordinary = *ordinary;
    double half = weft_bwc_half_range(tile, parameter);
    if (half > 0) { /* In two factors, since the range's reciprocal may overflow. */
        job.scale = ldexp(1, -WEFT_MAX(-SAFE_EXPONENT, WEFT_MIN(ilogb(half), SAFE_EXPONENT)));
        job.rescale = ldexp(1, tile->format->q) / (half * job.scale);
    }
    if (gaps == weft_bwc_box_points(&tile->box)) {
        weft_bwc_clear(engine, job.grid, (char *)weft_bwc_grid_item(engine, job.grid, tile->volume) - (char *)job.grid);
    } else if (gaps) {
        weft_bwc_run_box(engine, BWC_IMPORT_VALUES, &job.rows);
        weft_bwc_fill_gaps(engine, tile, job.grid);
    }
    weft_bwc_analyse(engine, tile, grid, parameter, gaps ? NULL : &job);
}

void weft_bwc_export(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, void *grid, int parameter,
                     int resolution)
{
    bwc_value_job job = image_job(engine, tile, view, grid, parameter, resolution);
    job.avoided_bits = tile->format->avoids_fill ? tile->format->fill_bits : unused_nan(job.is_wide);
    job.scale = ldexp(1, -tile->format->q);
    job.rescale = weft_bwc_half_range(tile, parameter);
    weft_bwc_synthesise(engine, tile, grid, parameter, resolution, &job);
}
