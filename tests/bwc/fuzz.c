#include "fuzz.h"

#include "bwc/command/eas3.h"
#include "bwc/command/files.h"
#include "bwc/container.h"
#include "bwc/kernels/bytes.h"
#include "bwc/markers.h"

#include <assert.h>
#include <stdlib.h>

enum { MOST_FIELD_BYTES = 1 << 17, CHECKSUM_SEGMENT_BYTES = SEGMENT_HEAD_BYTES + 8, TILE_HEAD_BYTES = 18 };

static u64 number_at(const u8 *bytes, int count)
{
    return weft_bwc_take(&(bwc_reader){.bytes = bytes, .size = count}, count);
}

/* Makes the checksums right again, or hardly any change would get past them. */
static void reseal(u8 *bytes, i64 count)
{
    u64 patch_sum = 0;
    for (i64 at = 0; at + CHECKSUM_SEGMENT_BYTES <= count; at++) {
        i64 end = at + 2 + (i64)number_at(bytes + at + 2, 2), payload = at + SEGMENT_HEAD_BYTES,
            body = end + TILE_HEAD_BYTES;
        if (number_at(bytes + at, 2) != MARKER_WEFT || number_at(bytes + at + 4, 2) != WEFT_TAG || end > count ||
            end < payload + 8)
            continue;
        if (bytes[payload - 1] == SEGMENT_EXTENSION)
            bwc_store_big_endian(bytes + end - 8, weft_bwc_checksum(bytes, end - 8), 8);
        if (bytes[payload - 1] == SEGMENT_PATCHES)
            patch_sum = weft_bwc_checksum(bytes + payload, end - payload);
        if (bytes[payload - 1] == SEGMENT_CHECKSUM && body <= count &&
            number_at(bytes + end + 8, 8) <= (u64)(count - body)) {
            bwc_store_big_endian(bytes + payload,
                                 weft_bwc_checksum(bytes + body, (i64)number_at(bytes + end + 8, 8)) + 3 * patch_sum,
                                 8);
            patch_sum = 0;
        }
    }
}

typedef struct header_reading {
    bwc_reader reader;
    bwc_format format;
} header_reading;

static void read_header(weft_arena *arena, void *data)
{
    header_reading *reading = data;
    reading->reader.arena = arena;
    weft_bwc_read_header(&reading->reader, &reading->format);
}

static void reseal_compact_tiles(weft_arena *arena, void *data)
{
    bwc_reader *reader = data;
    for (reader->arena = arena;;) {
        u64 count = weft_bwc_take_number(reader);
        u8 *sum = (u8 *)weft_bwc_take_bytes(reader, 4);
        bwc_store_big_endian(sum, weft_bwc_checksum(weft_bwc_take_bytes(reader, count), (i64)count), 4);
    }
}

/* Only the reader knows where the header ends, so each place is tried for its checksum. */
static void reseal_compact(u8 *bytes, i64 count)
{
    enum { LONGEST_HEADER = 80 };
    weft_arena arena = {0};
    for (i64 end = COMPACT_MAGIC_BYTES + 1; end < LONGEST_HEADER && end + 4 <= count; end++) {
        u64 former = number_at(bytes + end, 4);
        bwc_store_big_endian(bytes + end, weft_bwc_checksum(bytes, end), 4);
        header_reading reading = {.reader = {.bytes = bytes, .size = count}};
        if (weft_try(&arena, NULL, read_header, &reading) == WEFT_OK && reading.reader.at == end + 4) {
            weft_try(&arena, NULL, reseal_compact_tiles, &reading.reader);
            break;
        }
        bwc_store_big_endian(bytes + end, former, 4);
    }
    weft_arena_free(&arena);
}

static weft_status decode(weft_bwc *codec, weft_bwc_buffer stream, const weft_bwc_selection *selection)
{
    weft_diag diag = {0};
    weft_bwc_info info = {.struct_bytes = sizeof info};
    weft_status status = weft_bwc_inspect(codec, stream, selection, &info, &diag);
    if (!status) {
        weft_bwc_field field = *info.field;
        weft_bwc_parse_eas3((weft_bytes){info.settings->aux, info.settings->aux_bytes}, &(weft_bwc_field){0});
        if (weft_bwc_field_bytes(&field) > MOST_FIELD_BYTES)
            return WEFT_ERR_MEMORY;
        field.values = malloc(weft_bwc_field_bytes(&field));
        status = weft_bwc_decompress(codec, stream, selection, &field, &diag);
        free(field.values);
    }
    assert(!status || diag.message[0]);
    return status;
}

/* A new codec has working memory of the very size that it asks for, so that the sanitizer sees any step past it. */
weft_status read_anything(const uint8_t *bytes, size_t count)
{
    weft_context *context;
    weft_bwc *codec;
    weft_bwc_buffer stream = {malloc(count ? count : 1), count, false};
    if (!stream.bytes || weft_context_open("cpu", 1, &context, NULL) || weft_bwc_create(context, &codec, NULL))
        abort();
    bool is_compact = count > COMPACT_MAGIC_BYTES && number_at(bytes, COMPACT_MAGIC_BYTES) == COMPACT_MAGIC;
    (is_compact ? reseal_compact : reseal)(memcpy(stream.bytes, bytes, count), (i64)count);
    size_t header_bytes = weft_bwc_parse_eas3((weft_bytes){bytes, count}, &(weft_bwc_field){0});
    assert(header_bytes <= count);
    weft_status status = decode(codec, stream, NULL);
    if (!status)
        decode(codec, stream, &(weft_bwc_selection){sizeof(weft_bwc_selection), 1, (int)(count % 3), {1}, {0, 1}, 1});
    weft_bwc_destroy(codec);
    weft_context_destroy(context);
    free(stream.bytes);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    read_anything(bytes, count);
    return 0;
}
