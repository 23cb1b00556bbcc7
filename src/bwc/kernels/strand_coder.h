/* The entropy coder of the fast stream: tabled asymmetric numeral systems (Duda, 2013) with fixed tables, chosen by the
 * magnitudes and signs nearby. A symbol costs two look-ups and no loop, so the lanes of a warp stay together.
 *
 * The code is a stack of bits: the encoder pushes a strand from its end, and the decoder pops it from its start. */
#ifndef WEFT_BWC_KERNELS_STRAND_CODER_H
#define WEFT_BWC_KERNELS_STRAND_CODER_H

#include "bwc/kernels/jobs.h"

enum { MAGNITUDE_BITS = 24, MAX_MAGNITUDE = (1 << MAGNITUDE_BITS) - 1, FIRST_SCALED_CLASS = BWC_SIZE_CLASSES - 2 };

typedef struct strand_quad {
    u32 magnitudes[BWC_QUAD];
    u32 present, signs; /* A bit for each magnitude that is not 0. Signs are stored so that neighbours tend to agree. */
} strand_quad;

typedef struct strand_class {
    u32 index, shift; /* So many low bits of the magnitude are stored as they are. */
} strand_class;

/* From the two quads before, and from what precedes the sample in its own. The weights add up to 16. */
BWC_INLINE strand_class classify(const strand_quad *own, const strand_quad *last, const strand_quad *earlier, int k)
{
    const u32 *a = last->magnitudes, *b = earlier->magnitudes;
    u32 left = k > 0 ? own->magnitudes[k - 1] : a[1], further = k > 1 ? own->magnitudes[k - 2] : a[k];
    u32 activity = 2 + a[0] + a[1] + a[2] + a[3] + b[0] + b[1] + b[2] + b[3] + 3 * (a[k] + left) + b[k] + further;
    u32 octave = 30 - BWC_LEADING_ZEROS(activity), half = activity >> octave & 1;
    strand_class found = {BWC_MIN(2 * octave, (u32)FIRST_SCALED_CLASS) + half,
                          BWC_MAX(octave, FIRST_SCALED_CLASS / 2 - 1U) - (FIRST_SCALED_CLASS / 2 - 1)};
    return found;
}

/* How far the sign to the left and the one above are to be trusted: by how such pairs agreed in the two quads before.
 */
typedef struct sign_weights {
    int left, above;
} sign_weights;

BWC_INLINE sign_weights weigh_signs(const strand_quad *last, const strand_quad *earlier)
{
    u32 present = last->present | earlier->present << BWC_QUAD, signs = last->signs | earlier->signs << BWC_QUAD;
    u32 across = present & present >> 1 & 0x77, down = last->present & earlier->present;
    sign_weights weights = {2 + BWC_ONES(across) - 2 * BWC_ONES(across & (signs ^ signs >> 1)),
                            3 + BWC_ONES(down) - 2 * BWC_ONES(down & (last->signs ^ earlier->signs))};
    return weights;
}

/* Returns the class of a sample's sign, and sets the sign that is expected. */
BWC_INLINE u32 classify_sign(const strand_quad *own, const strand_quad *last, sign_weights weights, int k,
                             u32 *expected)
{
    int vote = !(last->present >> k & 1) ? 0 : last->signs >> k & 1 ? -weights.above : weights.above;
    if (k > 0)
        vote += !(own->present >> (k - 1) & 1) ? 0 : own->signs >> (k - 1) & 1 ? -weights.left : weights.left;
    *expected = vote < 0;
    return BWC_MIN(BWC_SIZE_CLASSES + (u32)(vote < 0 ? -vote : vote) / 2, BWC_CLASSES - 1U);
}

/* ---- Encoding ---- */

typedef struct strand_writer {
    u64 bits;
    u32 count, words, state;
    u32 *slot; /* NULL to count only. */
} strand_writer;

BWC_INLINE void push_bits(strand_writer *writer, u32 value, u32 count) /* At most 32. */
{
    writer->bits |= (u64)value << writer->count;
    writer->count += count;
    if (writer->count < 32)
        return;
    if (writer->slot)
        writer->slot[writer->words] = (u32)writer->bits;
    writer->words++;
    writer->bits >>= 32;
    writer->count -= 32;
}

/* An entry of `tokens` has in its low half what, added to the state, leaves the count of bits to shed above bit 10;
 * and in its high half where the token's next states are, less its frequency, plus BWC_STATES. */
BWC_INLINE void push_token(strand_writer *writer, const bwc_pushing_tables *tables, strand_class kind, u32 token,
                           u32 low)
{
    u32 entry = tables->tokens[kind.index][token], shed = (writer->state + (entry & 0xFFFF)) >> 10;
    push_bits(writer, low | (writer->state & ((1U << shed) - 1)) << kind.shift, shed + kind.shift);
    writer->state = tables->states[kind.index][(writer->state >> shed) + (entry >> 16) - BWC_STATES];
}

BWC_INLINE void push_magnitude(strand_writer *writer, const bwc_pushing_tables *tables, strand_class kind,
                               u32 magnitude)
{
    u32 high = magnitude >> kind.shift, escape = bwc_escape_token(kind.index);
    if (high >= escape) {
        u32 rest = high - escape + 1, length = 31 - BWC_LEADING_ZEROS(rest);
        push_bits(writer, rest - (1U << length), length);
        push_bits(writer, 1, length + 1);
    }
    push_token(writer, tables, kind, BWC_MIN(high, escape), magnitude & ((1U << kind.shift) - 1));
}

/* Its first `width` samples exist. */
BWC_INLINE void push_quad(strand_writer *writer, const bwc_pushing_tables *tables, const strand_quad *own,
                          const strand_quad *last, const strand_quad *earlier, int width)
{
    sign_weights weights = weigh_signs(last, earlier);
    BWC_UNROLL
    for (int k = BWC_QUAD - 1; k >= 0; k--) {
        if (own->magnitudes[k]) {
            u32 expected;
            strand_class kind = {classify_sign(own, last, weights, k, &expected), 0};
            push_token(writer, tables, kind, (own->signs >> k & 1) ^ expected, 0);
        }
        if (k < width)
            push_magnitude(writer, tables, classify(own, last, earlier, k), own->magnitudes[k]);
    }
}

/* ---- Decoding ---- */

typedef struct strand_reader {
    u64 bits;        /* The next is the top one. */
    int count, left; /* `left` bytes are still to be taken; below 0, zeros stand in for them. */
    u32 state;
    const u8 *bytes;
} strand_reader;

BWC_INLINE void refill(strand_reader *reader, int needed) /* At most 32. */
{
    if (reader->count >= needed)
        return;
    u32 word = 0;
    reader->left -= 4;
    BWC_UNROLL
    for (int k = 0; k < 4; k++)
        word |= reader->left + k >= 0 ? (u32)reader->bytes[reader->left + k] << 8 * k : 0;
    reader->bits |= (u64)word << (32 - reader->count);
    reader->count += 32;
}

BWC_INLINE u32 pop_bits(strand_reader *reader, u32 count) /* At most 31. */
{
    u32 value = (u32)(reader->bits >> 33) >> (31 - count);
    reader->bits <<= count;
    reader->count -= (int)count;
    return value;
}

/* An entry of `states` has the token above bit 10, and below it what remains of the state. */
BWC_INLINE u32 pop_token(strand_reader *reader, const bwc_popping_tables *tables, u32 index)
{
    u32 entry = tables->states[index][reader->state - BWC_STATES], remains = entry & 0x3FF;
    u32 shed = BWC_LEADING_ZEROS(remains) - (31 - BWC_STATE_BITS);
    reader->state = remains << shed | pop_bits(reader, shed);
    return entry >> 10;
}

BWC_INLINE u32 pop_magnitude(strand_reader *reader, const bwc_popping_tables *tables, strand_class kind)
{
    refill(reader, BWC_STATE_BITS + (int)kind.shift);
    u32 high = pop_token(reader, tables, kind.index), low = pop_bits(reader, kind.shift);
    if (high == bwc_escape_token(kind.index)) {
        refill(reader, 32);
        u32 length = BWC_LEADING_ZEROS((u32)(reader->bits >> 32) | 1U << (31 - MAGNITUDE_BITS));
        pop_bits(reader, length);
        refill(reader, (int)length + 1);
        high += pop_bits(reader, length + 1) - 1;
    }
    return (high << kind.shift | low) & MAX_MAGNITUDE;
}

BWC_INLINE strand_quad pop_quad(strand_reader *reader, const bwc_popping_tables *tables, const strand_quad *last,
                                const strand_quad *earlier, int width)
{
    strand_quad own = {{0, 0, 0, 0}, 0, 0};
    sign_weights weights = weigh_signs(last, earlier);
    refill(reader, 32); /* Here the lanes of a warp do it together, and then seldom within the quad. */
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++) {
        if (k < width)
            own.magnitudes[k] = pop_magnitude(reader, tables, classify(&own, last, earlier, k));
        if (own.magnitudes[k]) {
            u32 expected, index = classify_sign(&own, last, weights, k, &expected);
            refill(reader, BWC_STATE_BITS);
            own.signs |= (pop_token(reader, tables, index) ^ expected) << k;
            own.present |= 1U << k;
        }
    }
    return own;
}

#endif
