/* The entropy coder of the fast stream: tabled asymmetric numeral systems (Duda, 2013) with fixed tables, chosen by the
 * magnitudes and signs nearby. A symbol costs two look-ups and no branch, so the lanes of a warp stay together. A
 * symbol that is not there is coded in BWC_EMPTY_CLASS, which takes no bits and leaves the state as it is.
 * Only a CPU skips the sign of a zero.
 *
 * The code is a stack of bits: the encoder pushes a strand from its end, and the decoder pops it from its start. Both
 * go through a window of 32 bits, which holds a sample unless it is very large. */
#ifndef WEFT_BWC_KERNELS_STRAND_CODER_H
#define WEFT_BWC_KERNELS_STRAND_CODER_H

#include "bwc/kernels/fast_jobs.h"

enum { MAGNITUDE_BITS = 24, MAX_MAGNITUDE = (1 << MAGNITUDE_BITS) - 1, FIRST_SCALED_CLASS = BWC_SIZE_CLASSES - 2 };
enum { SIGN_TOKEN_BITS = 4, SHORT_SHIFT = 32 - BWC_STATE_BITS - SIGN_TOKEN_BITS };

typedef struct strand_quad {
    u32 magnitudes[BWC_QUAD];
    int signs[BWC_QUAD]; /* 1 or -1, and 0 for no magnitude. They are stored so that neighbours tend to agree. */
    u32 sum;             /* Of the magnitudes. */
    int agreement;       /* Of the signs that are neighbours, less their disagreement. */
} strand_quad;

BWC_INLINE void sum_up_quad(strand_quad *quad)
{
    const int *signs = quad->signs;
    quad->sum = quad->magnitudes[0] + quad->magnitudes[1] + quad->magnitudes[2] + quad->magnitudes[3];
    quad->agreement = signs[0] * signs[1] + signs[1] * signs[2] + signs[2] * signs[3];
}

typedef struct strand_class {
    u32 index, shift; /* So many low bits of the magnitude are stored as they are. */
} strand_class;

/* Twice the octave of a number of at least 2, less 2, plus its second bit. A GPU converts faster than it counts. */
BWC_INLINE u32 half_octaves(u32 number)
{
#ifdef __CUDA_ARCH__
    return (bwc_float_bits(__uint2float_rz(number)) >> 22) - 2 * (127 + 1);
#else
    u32 octave = 30 - BWC_LEADING_ZEROS(number);
    return 2 * octave + (number >> octave & 1);
#endif
}

/* From the two quads before, and from what precedes the sample in its own. The weights add up to 16. Only the quad's
 * first `width` samples exist, and the others get -1. */
BWC_INLINE int activity_at(const strand_quad *own, const strand_quad *last, const strand_quad *earlier, int k,
                           int width)
{
    const u32 *a = last->magnitudes, *b = earlier->magnitudes;
    u32 left = k > 0 ? own->magnitudes[k - 1] : a[1], further = k > 1 ? own->magnitudes[k - 2] : a[k];
    u32 activity = half_octaves(2 + last->sum + earlier->sum + 3 * a[k] + b[k] + further + 3 * left);
    return k == 0 || k < width ? (int)activity : -1;
}

BWC_INLINE strand_class classify(int activity)
{
    int index = BWC_MIN(activity, FIRST_SCALED_CLASS | (activity & 1));
    strand_class found = {BWC_MIN((u32)index, (u32)BWC_EMPTY_CLASS),
                          (u32)BWC_MAX((activity >> 1) - (FIRST_SCALED_CLASS / 2 - 1), 0)};
    return found;
}

/* How far the sign to the left and the one above are to be trusted: by how such pairs agreed in the two quads before.
 */
typedef struct sign_weights {
    int left, above;
} sign_weights;

BWC_INLINE sign_weights weigh_signs(const strand_quad *last, const strand_quad *earlier)
{
    const int *a = last->signs, *b = earlier->signs;
    sign_weights weights = {2 + last->agreement + earlier->agreement,
                            3 + a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]};
    return weights;
}

BWC_INLINE int vote_on_sign(const strand_quad *own, const strand_quad *last, sign_weights weights, int k)
{
    return weights.above * last->signs[k] + (k > 0 ? weights.left * own->signs[k - 1] : 0);
}

BWC_INLINE u32 classify_sign(int vote, u32 magnitude)
{
    u32 strength = BWC_MIN((u32)BWC_MAX(vote, -vote) / 2, BWC_CLASSES - BWC_SIZE_CLASSES - 1U);
    return BWC_SIZE_CLASSES + BWC_MAX(strength, magnitude ? 0U : BWC_EMPTY_CLASS - BWC_SIZE_CLASSES);
}

/* ---- Encoding ---- */

typedef struct strand_writer {
    u32 newer, older; /* The last 64 bits, of which the newest is the top one. */
    u32 held;         /* Those that are not stored yet. Only the low six bits of their count mean anything. */
    u32 words, state;
    u32 *slot; /* NULL to count only. */
} strand_writer;

BWC_INLINE void push_bits(strand_writer *writer, u32 value, u32 count) /* Its low bits, and at most 31. */
{
    writer->older = bwc_funnel_right(writer->newer, writer->older, count);
    writer->newer = bwc_funnel_right(value, writer->newer, count);
    writer->held += count;
}

/* At most 32 bits may be pushed between two of these. */
BWC_INLINE void store_word(strand_writer *writer)
{
    if (writer->held & 32) {
        if (writer->slot)
            writer->slot[writer->words] = bwc_funnel_left(writer->newer, writer->older, writer->held);
        writer->words++;
    }
    writer->held &= 31;
}

BWC_INLINE void push_long(strand_writer *writer, u32 value, u32 count)
{
    store_word(writer);
    push_bits(writer, value, count);
}

/* A token's entry has in its low half what, added to the state, leaves the count of bits to shed above bit 10; and in
 * its high half where the token's next states are, less its frequency, plus BWC_STATES. */
BWC_INLINE void push_token(strand_writer *writer, const bwc_pushing_tables *tables, u32 entry)
{
    u32 shed = (writer->state + entry) >> 10;
    push_bits(writer, writer->state, shed);
    writer->state = tables->states[(writer->state >> (shed & 31)) + (entry >> 16) - BWC_STATES];
}

#define LONG_ENTRY 0x80000000U /* Added for an escape, and for a shift that is not short. */

BWC_INLINE void push_magnitude(strand_writer *writer, const bwc_pushing_tables *tables, int activity, u32 magnitude)
{
    u32 shift = classify(activity).shift, high = magnitude >> shift;
    u32 entry = tables->sizes[activity + 1][BWC_MIN(high, BWC_TOKENS - 1U)];
    if (__builtin_expect(entry >= LONG_ENTRY, 0)) {
        u32 escape = bwc_escape_token(classify(activity).index);
        if (high >= escape) {
            u32 rest = high - escape + 1, length = 31 - BWC_LEADING_ZEROS(rest);
            push_bits(writer, rest, length + 1);
            push_long(writer, 0, length);
        }
        store_word(writer);
        entry -= LONG_ENTRY;
    }
    push_bits(writer, magnitude, shift);
    push_token(writer, tables, entry);
}

/* One number from which a sign's class and token follow. It is 0 for no sign. */
BWC_INLINE int lean_of_sign(int vote, int sign)
{
    return (4 * vote + 1) * sign;
}

BWC_INLINE void push_quad(strand_writer *writer, const bwc_pushing_tables *tables, const strand_quad *own,
                          const strand_quad *last, const strand_quad *earlier, int width)
{
    sign_weights weights = weigh_signs(last, earlier);
    BWC_UNROLL
    for (int k = BWC_QUAD - 1; k >= 0; k--) {
        int lean = lean_of_sign(vote_on_sign(own, last, weights, k), own->signs[k]);
        if (BWC_TEAM > 1 || own->magnitudes[k])
            push_token(writer, tables, tables->signs[BWC_MOST_LEAN + lean]);
        push_magnitude(writer, tables, activity_at(own, last, earlier, k, width), own->magnitudes[k]);
        store_word(writer);
    }
}

/* ---- Decoding ---- */

/* The code comes from memory in chunks of four words, well ahead of its use, and waits in a ring. */
enum { RING_WORDS = 16, READER_WORDS = RING_WORDS + 1, CHUNK_BYTES = sizeof(word_quad) };

typedef struct strand_reader {
    u32 window; /* The next bit is its top one. */
    u32 position,
        stored; /* The bits that have been popped, of which only BWC_POSITION_BITS count, and put in the ring. */
    u32 state;
    word_quad ahead;
    int at, bytes; /* Of that chunk within the code, and of the code. */
    const u8 *code;
    u32 *ring; /* A lane's array of READER_WORDS. The last repeats the first. */
} strand_reader;

/* Zeros stand in for what lies outside the code. */
BWC_INLINE void load_chunk(strand_reader *reader)
{
    enum { PREFETCHED_BYTES = 128 };
    if (reader->at >= 0 && reader->at + CHUNK_BYTES <= reader->bytes) {
        reader->ahead = *(const word_quad *)(reader->code + reader->at);
        bwc_prefetch(reader->code, reader->at - PREFETCHED_BYTES);
        return;
    }
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++) {
        u32 word = 0;
        BWC_UNROLL
        for (int byte = 0; byte < 4; byte++) {
            int at = reader->at + 4 * k + byte;
            word |= (u32)at < (u32)reader->bytes ? (u32)reader->code[at] << 8 * byte : 0;
        }
        reader->ahead.words[k] = word;
    }
}

BWC_INLINE int bits_in_ring(const strand_reader *reader)
{
    return (int)((reader->stored - reader->position) % (1 << BWC_POSITION_BITS));
}

/* Leaves more than 352 bits, which is more than any four samples can take. */
BWC_INLINE void fill_ring(strand_reader *reader)
{
    while (bits_in_ring(reader) <= 32 * (RING_WORDS - 1 - BWC_QUAD)) {
        u32 first = reader->stored / 32 % RING_WORDS;
        BWC_UNROLL
        for (int k = 0; k < BWC_QUAD; k++)
            reader->ring[(first + k) * BWC_LANE_STRIDE] = reader->ahead.words[BWC_QUAD - 1 - k];
        if (!first)
            reader->ring[RING_WORDS * BWC_LANE_STRIDE] = reader->ahead.words[BWC_QUAD - 1];
        reader->stored += 8 * CHUNK_BYTES;
        reader->at -= CHUNK_BYTES;
        load_chunk(reader);
    }
}

/* At most 32 bits may be popped between two of these. */
BWC_INLINE void fill_window(strand_reader *reader)
{
    const u32 *words = reader->ring + (reader->position & 32 * (RING_WORDS - 1)) * BWC_LANE_STRIDE / 32;
    reader->window = bwc_funnel_left(words[0], words[BWC_LANE_STRIDE], reader->position);
}

BWC_INLINE strand_reader start_reading(const u8 *code, int bytes, u32 *ring)
{
    int beyond = (int)((0 - (u64)code - bytes) % CHUNK_BYTES);
    strand_reader reader = {0, 0, 0, 0, {{0, 0, 0, 0}}, bytes + beyond - CHUNK_BYTES, bytes, code, ring};
    load_chunk(&reader);
    for (int k = 0; k < 2; k++) {
        reader.position = 8 * k * beyond;
        fill_ring(&reader);
    }
    fill_window(&reader);
    return reader;
}

BWC_INLINE int unread_bits(const strand_reader *reader)
{
    return 8 * (reader->at + CHUNK_BYTES) + bits_in_ring(reader);
}

/* Returns `high` followed by the bits. Of the count, only the low five of the BWC_POSITION_BITS may be set. */
BWC_INLINE u32 pop_bits(strand_reader *reader, u32 high, u32 count)
{
    u32 value = bwc_funnel_left(high, reader->window, count);
    reader->window <<= count & 31;
    reader->position += count;
    return value;
}

/* An entry of `states` has the bits to shed in its low BWC_POSITION_BITS, and what remains of the state in its high
 * half. Between them is the token, which is negative for an escape. That of a sign is its factor. */
BWC_INLINE int pop_token(strand_reader *reader, const bwc_popping_tables *tables, u32 index)
{
    u32 entry = tables->states[index * BWC_STATES + reader->state - BWC_STATES];
    reader->state = pop_bits(reader, entry >> 16, entry);
    return (short)entry >> BWC_POSITION_BITS;
}

BWC_INLINE u32 pop_magnitude(strand_reader *reader, const bwc_popping_tables *tables, strand_class kind)
{
    int token = pop_token(reader, tables, kind.index);
    if (__builtin_expect((token >= 0) & (kind.shift <= SHORT_SHIFT), 1))
        return pop_bits(reader, (u32)token, kind.shift);
    u32 magnitude = pop_bits(reader, (u32)BWC_MAX(token, -token), kind.shift);
    fill_window(reader);
    if (token < 0) {
        u32 length = BWC_LEADING_ZEROS(reader->window | 1U << (31 - MAGNITUDE_BITS));
        pop_bits(reader, 0, length);
        if (2 * length + 1 + SIGN_TOKEN_BITS > 32)
            fill_window(reader);
        magnitude += (pop_bits(reader, 0, length + 1) - 1) << kind.shift;
    }
    return magnitude & MAX_MAGNITUDE;
}

BWC_INLINE strand_quad pop_quad(strand_reader *reader, const bwc_popping_tables *tables, const strand_quad *last,
                                const strand_quad *earlier, int width)
{
    strand_quad own = {{0, 0, 0, 0}, {0, 0, 0, 0}, 0, 0};
    sign_weights weights = weigh_signs(last, earlier);
    fill_ring(reader);
    fill_window(reader);
    BWC_UNROLL
    for (int k = 0; k < BWC_QUAD; k++) {
        own.magnitudes[k] = pop_magnitude(reader, tables, classify(activity_at(&own, last, earlier, k, width)));
        int vote = vote_on_sign(&own, last, weights, k);
        if (BWC_TEAM > 1 || own.magnitudes[k])
            own.signs[k] = pop_token(reader, tables, classify_sign(vote, own.magnitudes[k])) * (vote >> 31 | 1);
        if (k < BWC_QUAD - 1)
            fill_window(reader);
    }
    sum_up_quad(&own);
    return own;
}

#endif
