/* Decompression, a tile at a time. */
#include "bwc/codec.h"
#include "bwc/corrections.h"
#include "bwc/patch.h"
#include "bwc/whole.h"

static bwc_part select_part(weft_arena *arena, const bwc_format *format, const weft_bwc_selection *selection)
{
    int depth = weft_bwc_depth(format);
    if (selection->layers < 0 || selection->layers > format->layers)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "cannot decode %d layers: the stream has %d", selection->layers,
                   format->layers);
    if (selection->reduce < 0 || selection->reduce > depth)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "cannot halve the resolution %d times: the stream has %d levels",
                   selection->reduce, depth);
    bwc_box grid = {.high = {format->size[0], format->size[1], format->size[2], format->size[3]}};
    bwc_part part = {selection->layers ? selection->layers : format->layers, depth - selection->reduce,
                     weft_bwc_reduce(format, &grid, selection->reduce),
                     selection->is_centred && !format->has_max_error};
    for (int axis = 0; axis < BWC_AXES; axis++) {
        i64 start = selection->start[axis], count = selection->count[axis], size = part.region.high[axis];
        if (start < 0 || start >= size || count < 0 || count > size - start)
            weft_throw(arena, WEFT_ERR_ARGUMENT, "the region of %lld points from %lld lies outside the %lld along %c",
                       count, start, size, "xyzt"[axis]);
        part.region.low[axis] = start;
        part.region.high[axis] = count ? start + count : size;
    }
    return part;
}

bwc_opened *weft_bwc_open(bwc_engine *engine, weft_bwc_buffer stream, const weft_bwc_selection *selection)
{
    bwc_opened *opened = WEFT_NEW(engine->arena, bwc_opened);
    i64 size = stream.bytes ? (i64)WEFT_MIN(stream.size_bytes, (size_t)INT64_MAX / 2) : 0;
    opened->reader = weft_bwc_reader(engine, (bwc_span){stream.bytes, size, stream.is_on_device});
    weft_bwc_read_header(&opened->reader, &opened->format);
    opened->part = select_part(engine->arena, &opened->format, selection);
    return opened;
}

typedef struct decoder {
    bwc_opened *stream;
    const weft_bwc_field *field;
    i64 index;
} decoder;

static bool is_on_device(const bwc_engine *engine, const bwc_reader *reader)
{
    return reader->fetch || !engine->is_remote;
}

/* A tile's patches, joined on the device. */
typedef struct tile_patches {
    bwc_span span;
    bool is_whole, has_corrections; /* As the first of them says. */
} tile_patches;

static tile_patches join_patches(bwc_engine *engine, const bwc_reader *stream, const bwc_tile_header *header)
{
    tile_patches patches = {0};
    u8 *joined = weft_bwc_lengthen(engine, BWC_POOL_PATCHES, &patches.span, header->patch_bytes);
    WEFT_EACH (piece, header->patches)
        weft_bwc_move(engine, joined + piece->to, true, stream->bytes + piece->from, is_on_device(engine, stream),
                      piece->bytes);
    if (header->patch_bytes >= 2) {
        const u8 *first = weft_bwc_fetch(engine, joined, 2);
        patches.is_whole = header->patch_bytes > 2 && first[0] == 0 && first[1] == BWC_WHOLE;
        patches.has_corrections = weft_bwc_is_correction(first[1]);
    }
    return patches;
}

/* Takes the body from the reader. Returns the coefficients, or NULL if none is needed. */
static void *decode_body(bwc_engine *engine, bwc_reader *reader, const bwc_tile *tile, const bwc_tile_header *header,
                         const tile_patches *patches, const bwc_part *part, bwc_reader *corrections)
{
    const bwc_format *format = tile->format;
    i64 start = reader->at;
    bwc_span rest = {reader->bytes + start, reader->size - start, is_on_device(engine, reader)};
    weft_bwc_skip(reader, header->body_bytes);
    bool is_wanted = weft_bwc_box_points(&part->region) > 0;
    if (!is_wanted && (format->is_extended || !format->is_resilient)) /* Else only its packets tell its end. */
        return NULL;
    if (format->is_extended) {
        rest.count = (i64)header->body_bytes;
        if (!rest.is_on_device)
            rest = (bwc_span){weft_bwc_send(engine, BWC_POOL_BODY, rest.bytes, rest.count), rest.count, true};
        if (weft_bwc_tile_checksum(engine, rest, patches->span) != header->checksum)
            weft_bwc_damaged(engine->arena, "tile %lld fails its checksum", header->index);
    }
    if (patches->is_whole)
        return NULL;
    void *grid = is_wanted ? weft_bwc_reserve_grid(engine, tile) : NULL;
    if (format->is_fast) {
        i64 used = weft_bwc_decode_fast(engine, tile, grid, rest, part);
        if (part->resolution == tile->depth)
            *corrections =
                weft_bwc_open_corrections(engine, tile, (bwc_span){rest.bytes + used, rest.count - used, true});
    } else {
        reader->at = start + weft_bwc_decode_standard(engine, tile, grid, rest, (i64)header->body_bytes, part);
    }
    return grid;
}

static void decode_tile(bwc_engine *engine, void *data)
{
    const decoder *state = data;
    const bwc_format *format = &state->stream->format;
    const bwc_box *extent = &state->stream->part.region;
    bwc_reader reader = state->stream->reader; /* What it fetches is the tile's, and goes with it. */
    reader.arena = engine->arena;
    bwc_tile tile = weft_bwc_tile(format, state->index);
    bwc_part part = state->stream->part;
    bwc_box image = weft_bwc_resolution(&tile, part.resolution);
    part.region = weft_bwc_intersect(&image, extent);
    bool is_wanted = weft_bwc_box_points(&part.region) > 0;
    tile_patches patches = {0};
    weft_bytes whole = {0};
    void *grid = NULL;
    bwc_reader corrections = {0};
    if (format->is_compact) {
        whole = weft_bwc_read_compact_tile(&reader, state->index, is_wanted);
    } else {
        bwc_tile_header header;
        weft_bwc_read_tile_header(&reader, format, state->index, &header);
        if (is_wanted)
            patches = join_patches(engine, &reader, &header);
        part.is_centred &= !patches.has_corrections; /* They fit only the values that were checked. */
        grid = decode_body(engine, &reader, &tile, &header, &patches, &part, &corrections);
    }
    if (patches.is_whole)
        whole = (weft_bytes){weft_bwc_fetch(engine, patches.span.bytes + 2, patches.span.count - 2),
                             (size_t)patches.span.count - 2};
    state->stream->reader.at = reader.at;
    if (!is_wanted)
        return;
    bwc_view view = weft_bwc_view(engine, state->field, extent, &part.region);
    if (grid) {
        for (int parameter = 0; parameter < format->parameters; parameter++)
            weft_bwc_export(engine, &tile, &view, grid, parameter, part.resolution);
        weft_bwc_apply_corrections(engine, &tile, &view, &corrections);
        weft_bwc_apply_patches(engine, &tile, &view, part.resolution, patches.span);
    } else {
        weft_bwc_read_whole(engine, &tile, &view, part.resolution, whole);
    }
    weft_bwc_transfer(engine, &view, state->field, extent, false);
}

void weft_bwc_decode_field(bwc_engine *engine, bwc_opened *stream, const weft_bwc_field *field)
{
    engine->is_single = stream->format.is_fast;
    engine->tile_share = 1 / (double)stream->format.tiles;
    for (decoder state = {stream, field, 0}; state.index < stream->format.tiles; state.index++) {
        engine->tile_start = (double)state.index * engine->tile_share;
        weft_bwc_report(engine, 0);
        weft_bwc_scoped(engine, decode_tile, &state);
    }
    if (!stream->format.is_compact)
        weft_bwc_read_end(&stream->reader);
}
