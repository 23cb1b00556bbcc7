#include "bwc/delta.h"
#include "bwc/kernels/lattice.h"
#include "bwc/planes.h"

#include <zstd.h>

static void read_section(bwc_reader *reader, u8 *bytes, i64 count)
{
    u64 size = weft_bwc_take_number(reader);
    const u8 *stored = weft_bwc_take_bytes(reader, size);
    if (size == (u64)count)
        memcpy(bytes, stored, size);
    else if (size == 1)
        memset(bytes, *stored, (size_t)count);
    else if (ZSTD_decompress(bytes, (size_t)count, stored, size) != (size_t)count)
        weft_bwc_damaged(reader->arena, "zstd does not decode a section to its size");
}

static void read_planes(bwc_reader *reader, u8 *planes, void *words, i64 count, bool is_wide)
{
    int width = is_wide ? 8 : 4, used = (int)weft_bwc_take(reader, 1);
    if (used > width)
        weft_bwc_damaged(reader->arena, "its values have too many planes");
    for (int plane = 0; plane < used; plane++)
        read_section(reader, planes + plane * count, count);
    memset(planes + used * count, 0, (size_t)((width - used) * count));
    weft_bwc_word_loops(is_wide)->unshuffle(words, planes, count);
}

static void read_words(bwc_reader *reader, u8 *planes, const bwc_dense *box)
{
    const bwc_word_loops *loops = weft_bwc_word_loops(box->is_wide);
    u64 base = weft_bwc_take(reader, box->is_wide ? 8 : 4), orders = weft_bwc_take(reader, 1);
    read_planes(reader, planes, box->values, box->count, box->is_wide);
    loops->unzigzag(box->values, box->count);
    i64 stride = 1;
    for (int axis = 0; axis < BWC_AXES; stride *= box->size[axis++])
        for (u64 order = orders >> BWC_ORDER_BITS * axis & BWC_MAX_ORDER; order; order--)
            loops->add_rows(box->values, box->count, stride, box->size[axis]);
    loops->add(box->values, box->count, base);
}

/* Moves the words of a single row apart to their places, from the last one down. */
static void spread_words(bwc_dense box, const u8 *classes, i64 count)
{
    for (i64 k = box.count - 1; count > 0; k--) {
        store_bits(box.values, k, load_bits(box.values, count - 1, box.is_wide), box.is_wide);
        count -= classes[k] != BWC_LITERAL_CLASS;
    }
}

static void place_points(bwc_dense box, const u8 *classes, int level)
{
    for (i64 k = 0; k < box.count; k++) {
        u64 word = load_bits(box.values, k, box.is_wide), index = box.is_wide ? word : (u64)(int)word;
        if (classes[k])
            index = index * BWC_FINER_POINTS + (classes[k] - 1U) % BWC_FINER_POINTS;
        u64 point = bwc_lattice_point((i64)index, level - (classes[k] ? BWC_FINER_LEVELS : 0), box.is_wide);
        store_bits(box.values, k, point, box.is_wide);
    }
}

static void place_literals(bwc_dense box, const u8 *classes, const void *literals, i64 count)
{
    for (i64 k = 0, taken = 0; taken < count; k++) {
        bool is_literal = classes[k] == BWC_LITERAL_CLASS;
        store_bits(box.values, k, load_bits(is_literal ? literals : box.values, is_literal ? taken : k, box.is_wide),
                   box.is_wide);
        taken += is_literal;
    }
}

void weft_bwc_read_deltas(bwc_engine *engine, bwc_reader *reader, const bwc_dense *box)
{
    const bwc_word_loops *loops = weft_bwc_word_loops(box->is_wide);
    int method = (int)weft_bwc_take(reader, 1), shift = method == BWC_DELTA_BITS ? (int)weft_bwc_take(reader, 1) : 0;
    int level = method == BWC_DELTA_INDICES ? (short)weft_bwc_take(reader, 2) : 0;
    if (method > BWC_DELTA_INDICES || shift > mantissa_bits(box->is_wide) || level > BWC_MAX_LEVEL ||
        level - BWC_FINER_LEVELS < -BWC_MAX_LEVEL)
        weft_bwc_damaged(reader->arena, "its values have an unknown code");
    i64 bytes = box->count * (box->is_wide ? 8 : 4), literal_count = 0;
    u8 *planes = weft_bwc_scratch(engine, 2 * bytes + box->count), *literals = planes + bytes,
       *classes = literals + bytes;
    if (method == BWC_DELTA_BYTES) {
        read_section(reader, planes, bytes);
        loops->unshuffle(box->values, planes, box->count);
        return;
    }
    read_section(reader, classes, box->count);
    for (i64 k = 0; k < box->count; k++)
        literal_count += classes[k] == BWC_LITERAL_CLASS;
    if (literal_count)
        read_planes(reader, planes, literals, literal_count, box->is_wide);
    if (!literal_count || weft_bwc_take(reader, 1)) {
        read_words(reader, planes, box);
    } else {
        i64 count = box->count - literal_count;
        read_words(reader, planes, &(bwc_dense){box->values, box->is_wide, {(int)count, 1, 1, 1}, count});
        spread_words(*box, classes, count);
    }
    if (method == BWC_DELTA_INDICES)
        place_points(*box, classes, level);
    else
        loops->to_floats(box->values, box->count, shift);
    place_literals(*box, classes, literals, literal_count);
}
