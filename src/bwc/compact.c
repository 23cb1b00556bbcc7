/* The container of the compact stream, which spends few bytes on headers. See docs/bwc-format.md. */
#include "bwc/container.h"
#include "bwc/markers.h"

enum { IS_WIDE = 1, HAS_FILL = 2, HAS_MAX_ERROR = 4, IS_FAST = 8, HAS_DETAILS = 16, KNOWN_FLAGS = 31 };
enum { SUM_BYTES = 4, RANK_BITS = 3 };

static int usual_levels(const bwc_format *format, int axis)
{
    return WEFT_MIN(BWC_USUAL_LEVELS, weft_bwc_most_levels(format->size[axis]));
}

/* More than a stream can have. Its length takes as many digits, so that the header's own size is known beforehand. */
static u64 most_bytes(const bwc_format *format)
{
    enum { SPARE_BYTES = 400 };
    return (u64)(weft_bwc_count_values(format) * (2 * format->value_bytes + 1) +
                 SPARE_BYTES * format->tiles * format->parameters) +
           format->aux.count + format->comment.count;
}

static void write_payload(bwc_writer *writer, weft_bytes payload)
{
    weft_bwc_put_number(writer, payload.count, 0);
    weft_bwc_put_bytes(writer, payload.data, (i64)payload.count);
}

static weft_bytes read_payload(bwc_reader *reader)
{
    u64 count = weft_bwc_take_number(reader);
    return (weft_bytes){weft_bwc_take_bytes(reader, count), count};
}

void weft_bwc_write_compact_header(bwc_writer *writer, const bwc_format *format, i64 stream_bytes)
{
    bool has_details = format->parameters > 1 || format->aux.count || format->comment.count;
    int axes = 0;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        has_details |= format->tile[axis] != format->size[axis] || format->levels[axis] != usual_levels(format, axis);
        axes = format->size[axis] > 1 ? axis + 1 : axes;
    }
    weft_bwc_put(writer, (u64)COMPACT_MAGIC << 8 | COMPACT_VERSION, COMPACT_MAGIC_BYTES + 1);
    weft_bwc_put_number(writer, (u64)stream_bytes, most_bytes(format));
    weft_bwc_put(writer,
                 (format->value_bytes == sizeof(double) ? IS_WIDE : 0) | (format->has_fill ? HAS_FILL : 0) |
                     (format->has_lossy_bound ? HAS_MAX_ERROR : 0) | (format->is_fast ? IS_FAST : 0) |
                     (has_details ? HAS_DETAILS : 0),
                 1);
    weft_bwc_put(writer, (u64)(axes << RANK_BITS | format->rank), 1);
    for (int axis = 0; axis < axes; axis++)
        weft_bwc_put_number(writer, (u64)format->size[axis], 0);
    weft_bwc_put(writer, format->fill_bits, format->has_fill ? format->value_bytes : 0);
    weft_bwc_put(writer, bwc_double_bits(format->max_error), format->has_lossy_bound ? 8 : 0);
    if (has_details) {
        weft_bwc_put(writer, (u64)format->parameters, 1);
        for (int axis = 0; axis < axes; axis++) {
            weft_bwc_put_number(writer, (u64)format->tile[axis], 0);
            weft_bwc_put(writer, (u64)format->levels[axis], 1);
        }
        write_payload(writer, format->aux);
        write_payload(writer, format->comment);
    }
    weft_bwc_put(writer, weft_bwc_checksum(writer->bytes, writer->count), SUM_BYTES);
}

static void read_details(bwc_reader *reader, bwc_format *format, int axes)
{
    format->parameters = (int)weft_bwc_take(reader, 1);
    weft_bwc_check_grid(reader->arena, format, WEFT_ERR_FORMAT);
    for (int axis = 0; axis < axes; axis++) {
        format->tile[axis] = (i64)weft_bwc_take_number(reader);
        format->levels[axis] = (int)weft_bwc_take(reader, 1);
        if (!format->tile[axis] || format->tile[axis] > format->size[axis] ||
            format->levels[axis] > weft_bwc_most_levels(format->size[axis]))
            weft_bwc_damaged(reader->arena, "its tiles or levels are impossible");
    }
    format->aux = read_payload(reader);
    format->comment = read_payload(reader);
}

u64 weft_bwc_read_compact_header(bwc_reader *reader, bwc_format *format)
{
    u64 declared = weft_bwc_take_number(reader), flags = weft_bwc_take(reader, 1), counts = weft_bwc_take(reader, 1);
    int axes = (int)(counts >> RANK_BITS);
    *format = (bwc_format){.is_compact = true,
                           .is_fast = flags & IS_FAST,
                           .parameters = 1,
                           .value_bytes = flags & IS_WIDE ? 8 : 4,
                           .layers = 1,
                           .is_extended = true,
                           .has_fill = flags & HAS_FILL,
                           .has_max_error = true,
                           .rank = (int)counts & ((1 << RANK_BITS) - 1)};
    if (flags > KNOWN_FLAGS || axes > BWC_AXES || format->rank > BWC_AXES + 1)
        weft_bwc_damaged(reader->arena, "its flags or its rank are impossible");
    for (int axis = 0; axis < BWC_AXES; axis++) {
        format->tile[axis] = format->size[axis] = axis < axes ? (i64)weft_bwc_take_number(reader) : 1;
        format->levels[axis] = usual_levels(format, axis);
    }
    weft_bwc_check_grid(reader->arena, format, WEFT_ERR_FORMAT);
    format->fill_bits = weft_bwc_take(reader, format->has_fill ? format->value_bytes : 0);
    format->max_error = bwc_bits_double(weft_bwc_take(reader, flags & HAS_MAX_ERROR ? 8 : 0));
    if (flags & HAS_DETAILS)
        read_details(reader, format, axes);
    i64 covered = reader->at;
    reader->at = 0;
    u32 checksum = (u32)weft_bwc_checksum(weft_bwc_take_bytes(reader, (u64)covered), covered);
    if (checksum != weft_bwc_take(reader, SUM_BYTES))
        weft_bwc_damaged(reader->arena, "its header fails its checksum");
    weft_bwc_count_tiles(reader->arena, format, WEFT_ERR_FORMAT);
    return declared;
}

void weft_bwc_write_compact_tile_header(bwc_writer *writer, weft_bytes code)
{
    weft_bwc_put_number(writer, code.count, 0);
    weft_bwc_put(writer, weft_bwc_checksum(code.data, (i64)code.count), SUM_BYTES);
}

weft_bytes weft_bwc_read_compact_tile(bwc_reader *reader, i64 index, bool is_wanted)
{
    u64 count = weft_bwc_take_number(reader), checksum = weft_bwc_take(reader, SUM_BYTES);
    if (!is_wanted) {
        weft_bwc_skip(reader, count);
        return (weft_bytes){0};
    }
    const u8 *code = weft_bwc_take_bytes(reader, count);
    if ((u32)weft_bwc_checksum(code, (i64)count) != checksum)
        weft_bwc_damaged(reader->arena, "tile %lld fails its checksum", index);
    return (weft_bytes){code, count};
}
