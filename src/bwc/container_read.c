#include "bwc/container.h"
#include "bwc/markers.h"

#include <weft/bwc.h>

i64 weft_bwc_count_values(const bwc_format *format)
{
    return format->parameters * format->size[0] * format->size[1] * format->size[2] * format->size[3];
}

int weft_bwc_most_levels(i64 length)
{
    return bwc_bit_length((u64)length) - 1;
}

bool weft_bwc_settle_block(const i64 *size, int *block)
{
    int sum = 0, most = 0;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        block[axis] = size[axis] == 1 ? 0 : block[axis] ? block[axis] : BWC_USUAL_BLOCK;
        sum += block[axis];
        most = WEFT_MAX(most, block[axis]);
    }
    return most <= BWC_MAX_BLOCK_EXPONENT && sum >= BWC_MIN_BLOCK_SUM && sum <= BWC_MAX_BLOCK_SUM;
}

void weft_bwc_check_grid(weft_arena *arena, const bwc_format *format, weft_status status)
{
    i64 values = format->parameters;
    for (int axis = 0; axis < BWC_AXES; axis++)
        if (format->size[axis] < 1 || __builtin_mul_overflow(values, format->size[axis], &values) || values < 1 ||
            values > BWC_MAX_VALUES)
            weft_throw(arena, status, "a field must have 1 to 2^48 values, not %d of %lld x %lld x %lld x %lld",
                       format->parameters, format->size[0], format->size[1], format->size[2], format->size[3]);
}

void weft_bwc_count_tiles(weft_arena *arena, bwc_format *format, weft_status status)
{
    i64 values = format->parameters;
    format->tiles = 1;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        values *= format->tile[axis];
        format->tiles *= bwc_ceil_div(format->size[axis], format->tile[axis]);
    }
    if (values > BWC_MAX_TILE_VALUES)
        weft_throw(arena, status, "a tile of %lld values is over the limit of 2^30", values);
    if (format->tiles > BWC_MAX_TILES)
        weft_throw(arena, status, "%lld tiles are over the limit of 2^24", format->tiles);
}

static void expect(bwc_reader *reader, u64 marker, const char *name)
{
    if (weft_bwc_take(reader, 2) != marker)
        weft_bwc_damaged(reader->arena, "the marker of %s is missing at byte %lld", name, reader->at - 2);
}

static _Noreturn void too_new(const bwc_reader *reader, const char *what, u64 version)
{
    weft_throw(reader->arena, WEFT_ERR_FORMAT, "the stream is damaged, or needs a later Weft: it has %s %llu", what,
               version);
}

static bool has_number(const u8 *bytes, size_t size, size_t at, u64 number, int count)
{
    return size >= at + count && weft_bwc_take(&(bwc_reader){.bytes = bytes + at, .size = count}, count) == number;
}

int weft_bwc_is_stream(const void *bytes, size_t size_bytes)
{
    return has_number(bytes, size_bytes, 0, COMPACT_MAGIC, COMPACT_MAGIC_BYTES) ||
           has_number(bytes, size_bytes, 0, FAST_MAGIC, FAST_MAGIC_BYTES) ||
           (has_number(bytes, size_bytes, 0, MARKER_START, 2) &&
            has_number(bytes, size_bytes, GRID_MARKER_AT, MARKER_GRID, 2));
}

static void read_start(bwc_reader *reader, bwc_format *format)
{
    u64 start = reader->size >= 2 ? weft_bwc_take(reader, 2) : 0;
    if (start == MARKER_START)
        return;
    if (start == FAST_MAGIC >> 40)
        start = start << 8 | weft_bwc_take(reader, 1);
    format->is_compact = start == COMPACT_MAGIC;
    format->is_fast = start == FAST_MAGIC >> 32 && (start << 32 | weft_bwc_take(reader, 4)) == FAST_MAGIC;
    if (!format->is_compact && !format->is_fast)
        weft_throw(reader->arena, WEFT_ERR_FORMAT, "this is not a BigWhoop stream");
    u64 version = weft_bwc_take(reader, 1);
    format->has_corrections = format->is_fast && version == CORRECTED_VERSION;
    if (format->is_fast && version != FAST_VERSION && !format->has_corrections)
        too_new(reader, "the fast stream's version", version);
    if (format->is_compact && version != COMPACT_VERSION)
        too_new(reader, "the compact stream's version", version);
}

/* Returns the bytes of the writer's working values. */
static int read_grid(bwc_reader *reader, bwc_format *format)
{
    expect(reader, MARKER_GRID, "the grid");
    weft_bwc_skip(reader, 2);
    for (int axis = 0; axis < BWC_AXES; axis++)
        format->size[axis] = (i64)weft_bwc_take(reader, 8);
    format->parameters = (int)weft_bwc_take(reader, 1);
    format->value_bytes = (int)weft_bwc_take(reader, 1);
    int working_bytes = (int)weft_bwc_take(reader, 1);
    if ((format->value_bytes != 4 && format->value_bytes != 8) || (working_bytes != 4 && working_bytes != 8))
        weft_bwc_damaged(reader->arena, "its values have neither 4 nor 8 bytes");
    weft_bwc_check_grid(reader->arena, format, WEFT_ERR_FORMAT);
    return working_bytes;
}

static void read_axes(bwc_reader *reader, bwc_format *format, u64 flags)
{
    const u8 *fields = weft_bwc_take_bytes(reader, 11), *levels = fields + 1, *precincts = fields + 5;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        int wanted = flags & OVERRIDES_LEVELS ? levels[axis] : BWC_USUAL_LEVELS;
        format->levels[axis] = WEFT_MIN(wanted, weft_bwc_most_levels(format->size[axis]));
        int precinct = flags & OVERRIDES_PRECINCT ? precincts[axis / 2] >> 4 * (axis % 2) & 15 : 0;
        format->precinct[axis] = format->size[axis] == 1 ? 0 : precinct ? precinct : BWC_USUAL_PRECINCT;
        format->block[axis] = flags & OVERRIDES_BLOCK ? fields[7 + axis] : 0;
        int wavelet = flags & OVERRIDES_WAVELETS ? fields[0] >> (6 - 2 * axis) & 3 : 0;
        format->is_five_three[axis] = wavelet == 1;
        if (format->levels[axis] && (wavelet > 1 || (flags & OVERRIDES_WAVELETS && axis == 3 && wavelet == 0)))
            weft_bwc_damaged(reader->arena, "it names the Haar wavelet or an unknown one, which nothing writes");
    }
    if (!weft_bwc_settle_block(format->size, format->block)) {
        memset(format->block, 0, sizeof format->block);
        weft_bwc_settle_block(format->size, format->block);
    }
}

static void read_coding(bwc_reader *reader, bwc_format *format, int working_bytes)
{
    expect(reader, MARKER_CODING, "the coding settings");
    weft_bwc_skip(reader, 2);
    u64 flags = weft_bwc_take(reader, 2);
    const u8 *fields = weft_bwc_take_bytes(reader, 7);
    int style = flags & OVERRIDES_STYLE ? fields[1] : 1, progression = flags & OVERRIDES_PROGRESSION ? fields[6] : 0;
    bool has_step = flags & OVERRIDES_STEP && !(flags & OVERRIDES_LEVELS);
    format->is_resilient = flags & OVERRIDES_RESILIENCE;
    format->is_unquantised = style == 0;
    format->is_by_resolution = progression == 1;
    format->exponent = has_step ? fields[3] : BWC_USUAL_EXPONENT;
    format->mantissa = has_step ? fields[4] << 8 | fields[5] : 0;
    read_axes(reader, format, flags);
    int q = (int)weft_bwc_take(reader, 1);
    format->q = flags & OVERRIDES_Q ? q : BWC_USUAL_Q;
    for (int axis = 0; axis < BWC_AXES; axis++) {
        u64 tile = weft_bwc_take(reader, 8);
        bool is_cut = flags & OVERRIDES_TILE && tile && tile < (u64)format->size[axis];
        format->tile[axis] = is_cut ? (i64)tile : format->size[axis];
    }
    format->layers = (int)weft_bwc_take(reader, 1);
    for (int layer = 0; layer < format->layers; layer++)
        format->rates[layer] = bwc_bits_float((u32)weft_bwc_take(reader, 4));
    if (style > 1 || progression > 4 || format->q > BWC_USUAL_Q || !format->layers ||
        (working_bytes == 4 && flags & OVERRIDES_Q))
        weft_bwc_damaged(reader->arena, "its coding settings are impossible");
    weft_bwc_count_tiles(reader->arena, format, WEFT_ERR_FORMAT);
}

/* Goes to the payload of a marker that was just read. Returns the segment's kind if it is ours, else 0. */
static int enter_segment(bwc_reader *reader, u64 marker, u64 *payload_bytes)
{
    enum { TAG_BYTES = 3 }; /* With the kind. */
    int length_bytes = marker == MARKER_AUX ? 4 : 2;
    u64 length = marker >= MARKER_LEAST ? weft_bwc_take(reader, length_bytes) : 0;
    bool is_misplaced = (marker >= MARKER_START && marker <= MARKER_CODING) || marker == MARKER_RANGES ||
                        (marker >= MARKER_TILE && marker <= MARKER_BODY) || marker == MARKER_END;
    if (length < (u64)length_bytes || is_misplaced)
        weft_bwc_damaged(reader->arena, "%04llX, near byte %lld, opens no segment that may stand there", marker,
                         reader->at);
    *payload_bytes = length - length_bytes;
    if (marker != MARKER_WEFT || *payload_bytes < TAG_BYTES)
        return 0;
    u64 tag = weft_bwc_take(reader, TAG_BYTES);
    if (tag >> 8 != WEFT_TAG) {
        reader->at -= TAG_BYTES;
        return 0;
    }
    *payload_bytes -= TAG_BYTES;
    return (u8)tag;
}

static int read_segment(bwc_reader *reader, u64 marker, weft_bytes *payload)
{
    u64 count;
    int kind = enter_segment(reader, marker, &count);
    *payload = (weft_bytes){weft_bwc_take_bytes(reader, count), count};
    return kind;
}

static void read_ranges(bwc_reader *reader, bwc_format *format, int working_bytes)
{
    for (u64 marker; (marker = weft_bwc_take(reader, 2)) != MARKER_RANGES;) {
        weft_bytes other;
        read_segment(reader, marker,
                     marker == MARKER_AUX       ? &format->aux
                     : marker == MARKER_COMMENT ? &format->comment
                                                : &other);
    }
    weft_bwc_skip(reader, 2);
    i64 count = 2 * format->tiles * format->parameters;
    bwc_reader ranges = {.arena = reader->arena, .size = count * working_bytes};
    ranges.bytes = weft_bwc_take_bytes(reader, (u64)ranges.size);
    format->ranges = WEFT_NEW_ARRAY(reader->arena, double, count);
    for (i64 k = 0; k < count; k++) {
        u64 bits = weft_bwc_take(&ranges, working_bytes);
        format->ranges[k] = working_bytes == 8 ? bwc_bits_double(bits) : bwc_bits_float((u32)bits);
    }
}

static void read_extension(bwc_reader *reader, bwc_format *format)
{
    i64 start = reader->at;
    weft_bytes payload;
    format->is_extended =
        weft_bwc_take(reader, 2) == MARKER_WEFT && read_segment(reader, MARKER_WEFT, &payload) == SEGMENT_EXTENSION;
    if (!format->is_extended) {
        reader->at = start;
        return;
    }
    bwc_reader fields = {.arena = reader->arena, .bytes = payload.data, .size = (i64)payload.count};
    u64 version = weft_bwc_take(&fields, 1);
    if (version != EXTENSION_VERSION)
        too_new(reader, "the extension's version", version);
    format->rank = (int)weft_bwc_take(&fields, 1);
    u64 flags = weft_bwc_take(&fields, 1);
    format->has_fill = flags & EXTENSION_HAS_FILL;
    format->has_max_error = flags & EXTENSION_HAS_MAX_ERROR;
    format->avoids_fill = format->has_fill && flags & EXTENSION_AVOIDS_FILL;
    format->fill_bits = format->has_fill ? weft_bwc_take(&fields, format->value_bytes) : 0;
    format->max_error = format->has_max_error ? bwc_bits_double(weft_bwc_take(&fields, 8)) : 0;
    i64 covered = reader->at - 8;
    reader->at = 0;
    u64 checksum = weft_bwc_checksum(weft_bwc_take_bytes(reader, (u64)covered), covered);
    if (checksum != weft_bwc_take(reader, 8) || format->rank > BWC_AXES + 1)
        weft_bwc_damaged(reader->arena, "its header fails its checksum");
}

/* Returns the declared length. */
static u64 read_segments(bwc_reader *reader, bwc_format *format)
{
    u64 declared = weft_bwc_take(reader, 8);
    int working_bytes = read_grid(reader, format);
    read_coding(reader, format, working_bytes);
    read_ranges(reader, format, working_bytes);
    read_extension(reader, format);
    if (format->is_fast && !format->is_extended)
        weft_bwc_damaged(reader->arena, "its header has no checksum");
    return declared;
}

void weft_bwc_read_header(bwc_reader *reader, bwc_format *format)
{
    *format = (bwc_format){0};
    read_start(reader, format);
    u64 declared = (format->is_compact ? weft_bwc_read_compact_header : read_segments)(reader, format);
    if (format->is_extended && declared > (u64)reader->size) /* Upstream declares too much. */
        weft_throw(reader->arena, WEFT_ERR_FORMAT, "the stream is truncated: it has %lld of %llu bytes", reader->size,
                   declared);
}

void weft_bwc_read_tile_header(bwc_reader *reader, const bwc_format *format, i64 index, bwc_tile_header *tile)
{
    bool has_checksum = false;
    *tile = (bwc_tile_header){.index = index};
    for (u64 marker; (marker = weft_bwc_take(reader, 2)) != MARKER_TILE;) {
        u64 count;
        int kind = enter_segment(reader, marker, &count);
        if (kind == SEGMENT_CHECKSUM) {
            bwc_reader field = {
                .arena = reader->arena, .bytes = weft_bwc_take_bytes(reader, count), .size = (i64)count};
            tile->checksum = weft_bwc_take(&field, 8);
            has_checksum = true;
            continue;
        }
        if (kind == SEGMENT_PATCHES) {
            WEFT_PUSH(reader->arena, tile->patches, (bwc_piece){reader->at, tile->patch_bytes, (i64)count});
            tile->patch_bytes += (i64)count;
        }
        weft_bwc_skip(reader, count);
    }
    if (has_checksum != format->is_extended || (tile->patch_bytes && !has_checksum))
        weft_bwc_damaged(reader->arena, "tile %lld or the header has lost its checksum", index);
    if (weft_bwc_take(reader, 2) != TILE_SEGMENT_LENGTH || weft_bwc_take(reader, 4) != (u64)index)
        weft_bwc_damaged(reader->arena, "tile %lld is missing", index);
    tile->body_bytes = weft_bwc_take(reader, 8);
    expect(reader, MARKER_BODY, "a tile's body");
}

void weft_bwc_read_end(bwc_reader *reader)
{
    weft_bytes payload;
    for (u64 marker; (marker = weft_bwc_take(reader, 2)) != MARKER_END;)
        read_segment(reader, marker, &payload);
}
