#include "bwc/container.h"
#include "bwc/markers.h"

static u64 override_flags(const bwc_format *format)
{
    u64 flags = (format->is_resilient ? OVERRIDES_RESILIENCE : 0) | (format->q != BWC_USUAL_Q ? OVERRIDES_Q : 0);
    for (int axis = 0; axis < BWC_AXES; axis++) {
        if (format->size[axis] == 1)
            continue;
        int usual_levels = WEFT_MIN(BWC_USUAL_LEVELS, weft_bwc_most_levels(format->size[axis]));
        flags |= (format->levels[axis] != usual_levels ? OVERRIDES_LEVELS : 0) |
                 (format->precinct[axis] != BWC_USUAL_PRECINCT ? OVERRIDES_PRECINCT : 0) |
                 (format->block[axis] != BWC_USUAL_BLOCK ? OVERRIDES_BLOCK : 0) |
                 (format->tile[axis] != format->size[axis] ? OVERRIDES_TILE : 0);
    }
    return flags;
}

static void open_segment(bwc_writer *writer, u64 marker, i64 length)
{
    weft_bwc_put(writer, marker, 2);
    weft_bwc_put(writer, (u64)length, marker == MARKER_AUX ? 4 : 2);
}

static void open_our_segment(bwc_writer *writer, int kind, i64 payload_bytes)
{
    open_segment(writer, MARKER_WEFT, SEGMENT_HEAD_BYTES - 2 + payload_bytes);
    weft_bwc_put(writer, WEFT_TAG << 8 | kind, 3);
}

/* The two lengths are upstream's, which are not the true ones. */
static void write_grid_and_coding(bwc_writer *writer, const bwc_format *format)
{
    enum { GRID_LENGTH = 31, CODING_LENGTH = 50, DERIVED_STYLE = 1, GUARD_BITS = 2 };
    open_segment(writer, MARKER_GRID, GRID_LENGTH);
    for (int axis = 0; axis < BWC_AXES; axis++)
        weft_bwc_put(writer, (u64)format->size[axis], 8);
    const u8 kinds[] = {(u8)format->parameters, (u8)format->value_bytes, sizeof(double)};
    weft_bwc_put_bytes(writer, kinds, sizeof kinds);

    open_segment(writer, MARKER_CODING, CODING_LENGTH + 4 * format->layers);
    weft_bwc_put(writer, override_flags(format), 2);
    const u8 fixed[] = {format->is_resilient, DERIVED_STYLE, GUARD_BITS, BWC_USUAL_EXPONENT, 0, 0, 0, 0};
    weft_bwc_put_bytes(writer, fixed, sizeof fixed);
    for (int axis = 0; axis < BWC_AXES; axis++)
        weft_bwc_put(writer, (u64)format->levels[axis], 1);
    for (int axis = 0; axis < BWC_AXES; axis += 2)
        weft_bwc_put(writer, (u64)(format->precinct[axis] | format->precinct[axis + 1] << 4), 1);
    for (int axis = 0; axis < BWC_AXES; axis++)
        weft_bwc_put(writer, (u64)format->block[axis], 1);
    weft_bwc_put(writer, (u64)format->q, 1);
    for (int axis = 0; axis < BWC_AXES; axis++)
        weft_bwc_put(writer, (u64)format->tile[axis], 8);
    weft_bwc_put(writer, (u64)format->layers, 1);
    for (int layer = 0; layer < format->layers; layer++)
        weft_bwc_put(writer, bwc_float_bits((float)format->rates[layer]), 4);
}

static void write_payload(bwc_writer *writer, u64 marker, weft_bytes payload)
{
    if (!payload.count)
        return;
    open_segment(writer, marker, (i64)payload.count + (marker == MARKER_AUX ? 4 : 2));
    weft_bwc_put_bytes(writer, payload.data, (i64)payload.count);
}

static void write_extension(bwc_writer *writer, const bwc_format *format)
{
    int fill_bytes = format->has_fill ? format->value_bytes : 0, bound_bytes = format->has_max_error ? 8 : 0;
    const u8 head[] = {EXTENSION_VERSION, (u8)format->rank,
                       (fill_bytes ? EXTENSION_HAS_FILL : 0) | (bound_bytes ? EXTENSION_HAS_MAX_ERROR : 0) |
                           (format->avoids_fill ? EXTENSION_AVOIDS_FILL : 0)};
    open_our_segment(writer, SEGMENT_EXTENSION, (int)sizeof head + fill_bytes + bound_bytes + 8);
    weft_bwc_put_bytes(writer, head, sizeof head);
    weft_bwc_put(writer, format->fill_bits, fill_bytes);
    weft_bwc_put(writer, bwc_double_bits(format->max_error), bound_bytes);
    weft_bwc_put(writer, weft_bwc_checksum(writer->bytes, writer->count), 8);
}

void weft_bwc_write_header(bwc_writer *writer, const bwc_format *format, i64 stream_bytes)
{
    if (format->is_compact) {
        weft_bwc_write_compact_header(writer, format, stream_bytes);
        return;
    }
    if (format->is_fast)
        weft_bwc_put(writer, FAST_MAGIC << 8 | (format->has_corrections ? CORRECTED_VERSION : FAST_VERSION),
                     FAST_MAGIC_BYTES + 1);
    else
        weft_bwc_put(writer, MARKER_START, 2);
    weft_bwc_put(writer, (u64)stream_bytes, 8);
    write_grid_and_coding(writer, format);
    write_payload(writer, MARKER_AUX, format->aux);
    write_payload(writer, MARKER_COMMENT, format->comment);
    i64 count = 2 * format->tiles * format->parameters;
    open_segment(writer, MARKER_RANGES, 8 * count);
    for (i64 k = 0; k < count; k++)
        weft_bwc_put(writer, format->ranges ? bwc_double_bits(format->ranges[k]) : 0, 8);
    write_extension(writer, format);
}

i64 weft_bwc_open_patches(bwc_writer *writer, i64 count)
{
    count = WEFT_MIN(count, SEGMENT_PAYLOAD_BYTES);
    open_our_segment(writer, SEGMENT_PATCHES, count);
    return count;
}

void weft_bwc_write_tile_header(bwc_writer *writer, const bwc_tile_header *tile)
{
    open_our_segment(writer, SEGMENT_CHECKSUM, 8);
    weft_bwc_put(writer, tile->checksum, 8);
    open_segment(writer, MARKER_TILE, TILE_SEGMENT_LENGTH);
    weft_bwc_put(writer, (u64)tile->index, 4);
    weft_bwc_put(writer, tile->body_bytes, 8);
    weft_bwc_put(writer, MARKER_BODY, 2);
}

i64 weft_bwc_tile_header_bytes(i64 patch_bytes)
{
    return patch_bytes + SEGMENT_HEAD_BYTES * (bwc_ceil_div(patch_bytes, SEGMENT_PAYLOAD_BYTES) + 1) + 8 +
           TILE_SEGMENT_LENGTH + 4;
}

i64 weft_bwc_fixed_bytes(weft_arena *arena, const bwc_format *format)
{
    bwc_writer header = {.arena = arena};
    weft_bwc_write_header(&header, format, 0);
    return header.count + format->tiles * weft_bwc_tile_header_bytes(0) + BWC_END_BYTES;
}

void weft_bwc_write_end(bwc_writer *writer)
{
    weft_bwc_put(writer, MARKER_END, BWC_END_BYTES);
}
