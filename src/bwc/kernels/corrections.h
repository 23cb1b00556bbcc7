/* The fast stream's corrections: the few values that its coefficients leave outside the bound. Nearly all of them need
 * one step up or down, and the others are stored exactly.
 *
 * A map has two bits for each point of the tile. One lane codes a stretch of it, as an adaptive Golomb-Rice code of the
 * gaps between corrections. That is laid out like a strand's code, from its last byte to its first. */
#if !defined(WEFT_BWC_KERNELS_CORRECTIONS_H) && defined(BWC_SINGLE)
#define WEFT_BWC_KERNELS_CORRECTIONS_H

#include "bwc/kernels/bytes.h"
#include "bwc/kernels/patches.h"
#include "bwc/kernels/strand_coder.h"

enum { STEP_UP = 1, STEP_DOWN = 2, EXACT_VALUE = 3 };
enum { UNARY_GAPS = 4, EXACT_ZEROS = 18, MEMORY_SHIFT = 3, FIRST_MEAN_GAP = 128, DIGIT_BASE = 128 };

/* Where a point of the tile is among the job's values, or -1 if they are of a region that lacks it. */
BWC_INLINE i64 place_of_point(const bwc_correction_job *job, u32 point)
{
    i64 place = 0;
    bool is_inside = true;
    BWC_UNROLL
    for (int axis = 0; axis < BWC_AXES; axis++) {
        u32 rest = axis < BWC_AXES - 1 ? point / (u32)job->size[axis] : 0;
        u32 at = point - rest * job->size[axis] - job->start[axis];
        is_inside &= at < (u32)job->field.rows.size[axis];
        place += at * job->field.value_strides[axis];
        point = rest;
    }
    return is_inside ? place : -1;
}

/* ---- Between the values and the map ---- */

BWC_INLINE u32 correction_of(const bwc_value_job *field, u64 bits, u64 decoded, bool is_wide)
{
    bwc_bound bound = {field->bound.error, 0, false, false};
    u64 fill_bits = field->ordinary.fill_bits;
    if (is_special(bits, field->ordinary, is_wide) || bwc_is_within(bound, bits, decoded, fill_bits, is_wide))
        return 0;
    u32 step = bwc_value_of(bits, is_wide) > bwc_value_of(decoded, is_wide) ? STEP_UP : STEP_DOWN;
    return bwc_is_within(bound, bits, stepped(decoded, step, bound.error, is_wide), fill_bits, is_wide)
               ? step
               : (u32)EXACT_VALUE;
}

/* Returns the corrections, and those among them that are exact values in the high half. A quick test of many points
 * comes first, since a warp's lanes wait for any that has to look closer. */
BWC_INLINE u64 find_in_row(const bwc_correction_job *job, bwc_strip strip, bool is_wide)
{
    const bwc_value_job *field = &job->field;
    i64 from = bwc_row_offset(field->value_strides, strip.y, strip.z, strip.t);
    i64 to = bwc_row_offset(field->strides, strip.y, strip.z, strip.t);
    u32 row = (u32)((strip.t * job->size[2] + strip.z) * job->size[1] + strip.y) * job->size[0];
    u64 counts = 0;
    for (int first = strip.x; first < strip.x_end; first += 32 * BWC_TEAM) {
        u32 suspects = 0;
        int count = BWC_MIN(32, (strip.x_end - first + BWC_TEAM - 1) / BWC_TEAM);
        BWC_INDEPENDENT
        for (int k = 0; k < count; k++) {
            u64 bits = load_bits(field->values, from + first + k * BWC_TEAM, is_wide);
            u64 decoded = load_bits(field->decoded, to + first + k * BWC_TEAM, is_wide);
            bool is_near = fabs(bwc_value_of(bits, is_wide) - bwc_value_of(decoded, is_wide)) <= field->bound.error;
            suspects |= (u32)(!is_near | (decoded == field->ordinary.fill_bits)) << k;
        }
        for (; suspects; suspects &= suspects - 1) {
            int x = first + BWC_TRAILING_ZEROS(suspects) * BWC_TEAM;
            u32 point = row + x, found = correction_of(field, load_bits(field->values, from + x, is_wide),
                                                       load_bits(field->decoded, to + x, is_wide), is_wide);
            if (found)
                BWC_ATOMIC_ADD(&job->map[point / BWC_MAP_WORD_POINTS], (u64)found << point % BWC_MAP_WORD_POINTS * 2);
            counts += (found != 0) + ((u64)(found == EXACT_VALUE) << 32);
        }
    }
    return counts;
}

/* The map must be 0. */
BWC_INLINE void find_corrections(const bwc_correction_job *job, i64 item, bwc_team team)
{
    bwc_strip strip = bwc_strip_of(&job->field.rows, item);
    u64 counts = 0;
    for (strip.x += team.lane; strip.y < strip.y_end; strip.y++)
        counts += job->field.is_wide ? find_in_row(job, strip, true) : find_in_row(job, strip, false);
    bwc_team_add(job->counts, counts, team.lane);
}

/* Removes the first correction from a word of the map, and sets its point within the word. */
BWC_INLINE u32 take_correction(u64 *word, u32 *point)
{
    *point = (u32)(63 - BWC_LEADING_ZEROS_64(*word & (0 - *word))) / 2;
    u32 found = (u32)(*word >> 2 * *point) & 3;
    *word ^= (u64)found << 2 * *point;
    return found;
}

/* An item is BWC_APPLIED_WORDS of the map. */
BWC_INLINE void apply_corrections(const bwc_correction_job *job, i64 item, bwc_team team)
{
    const bwc_value_job *field = &job->field;
    for (u32 at = (u32)item * BWC_APPLIED_WORDS + team.lane; at < (item + 1) * BWC_APPLIED_WORDS; at += BWC_TEAM) {
        for (u64 word = job->map[at]; word;) {
            u32 point, step = take_correction(&word, &point);
            i64 place = place_of_point(job, at * BWC_MAP_WORD_POINTS + point);
            if (place < 0)
                continue;
            u64 bits = load_bits(field->values, place, field->is_wide);
            store_bits(field->values, place, stepped(bits, step, field->bound.error, field->is_wide), field->is_wide);
        }
    }
}

/* ---- Between the map and the code ---- */

/* The stretch of this lane, or -1. */
BWC_INLINE i64 lane_stretch(const bwc_correction_job *job, i64 item, int lane)
{
    i64 stretch = item * job->lanes + lane;
    return lane < job->lanes && stretch < job->stretches ? stretch : -1;
}

/* The memory is 2^MEMORY_SHIFT times a running mean of the gaps. */
BWC_INLINE u32 rice_parameter(u32 memory)
{
    return 31 - BWC_LEADING_ZEROS(memory >> MEMORY_SHIFT | 1);
}

BWC_INLINE u32 remember_gap(u32 memory, u32 gap)
{
    return memory + gap - (memory >> MEMORY_SHIFT);
}

typedef struct gap_writer {
    u64 bits; /* The newest is the lowest. */
    u32 count, room_words;
    u32 *end; /* Of the slot. Words that it cannot hold are only counted. */
} gap_writer;

BWC_INLINE void put_bits(gap_writer *writer, u32 value, u32 count) /* At most 32. */
{
    u32 words = writer->count / 32 + 1;
    writer->bits = writer->bits << count | value;
    writer->count += count;
    if (writer->count / 32 == words && words <= writer->room_words)
        *(writer->end - words) = (u32)(writer->bits >> writer->count % 32);
}

BWC_INLINE void put_exact_value(gap_writer *writer, const bwc_correction_job *job, u32 point)
{
    u64 bits = load_bits(job->field.values, place_of_point(job, point), job->field.is_wide);
    put_bits(writer, 0, EXACT_ZEROS);
    put_bits(writer, (u32)(bits >> 32), job->field.is_wide ? 32 : 0);
    put_bits(writer, (u32)bits, 32);
}

/* Leaves each code at the end of its slot, and notes its bytes. */
BWC_INLINE void encode_corrections(const bwc_correction_job *job, i64 item, bwc_team team)
{
    enum { PREFETCHED_BYTES = 128 };
    i64 stretch = lane_stretch(job, item, team.lane);
    if (stretch < 0)
        return;
    u32 words = job->stretch_points / BWC_MAP_WORD_POINTS, room_bytes = job->stretch_points / 2;
    const u64 *map = job->map + stretch * words;
    gap_writer writer = {0, 0, room_bytes / 4, (u32 *)(job->code + (stretch + 1) * room_bytes)};
    u64 word = 0, ahead = map[0];
    u32 memory = FIRST_MEAN_GAP << MEMORY_SHIFT, next = 0, taken = 0;
    while (word || taken < words) {
        taken += !word;
        word = word ? word : ahead;
        ahead = map[taken & (words - 1)];
        bwc_prefetch(map + taken, PREFETCHED_BYTES);
        if (word) {
            u32 point, found = take_correction(&word, &point), low_bits = rice_parameter(memory);
            u32 gap = (taken - 1) * BWC_MAP_WORD_POINTS + point - next, high = gap >> low_bits;
            if (found == EXACT_VALUE)
                put_exact_value(&writer, job, (u32)stretch * job->stretch_points + next + gap);
            u32 rest = BWC_MAX(high, (u32)UNARY_GAPS) - UNARY_GAPS + 1, length = 31 - BWC_LEADING_ZEROS(rest);
            put_bits(&writer, rest, BWC_MIN(high, (u32)UNARY_GAPS) + 2 * length + 1);
            put_bits(&writer, (gap - (high << low_bits)) << 1 | (found == STEP_DOWN), low_bits + 1);
            memory = remember_gap(memory, gap);
            next += gap + 1;
        }
    }
    u32 bytes = (writer.count + 7) / 8;
    job->places[stretch] = (u64)(1 + (bytes >= DIGIT_BASE)) << 32 | bytes;
    if (bytes > room_bytes)
        BWC_ATOMIC_ADD(job->counts, 1ULL);
    put_bits(&writer, 0, (0 - writer.count) % 32);
}

/* An item is a stretch. Its length has one or two digits. */
BWC_INLINE void pack_corrections(const bwc_correction_job *job, i64 item, bwc_team team)
{
    u64 place = job->places[item], own = job->places[item + 1] - place;
    u32 bytes = (u32)own, digits = (DIGIT_BASE + bytes / DIGIT_BASE) << 8 | bytes % DIGIT_BASE;
    copy_bytes(job->packed + (u32)place, job->code + (item + 1) * (job->stretch_points / 2) - bytes, bytes, team.lane);
    if (!team.lane)
        bwc_store_big_endian(job->lengths + (place >> 32), digits, (int)(own >> 32));
}

BWC_INLINE u64 pop_exact_value(strand_reader *reader, bool is_wide)
{
    u64 bits = pop_bits(reader, 0, EXACT_ZEROS);
    for (int part = 0; part < (is_wide ? 4 : 2); part++) {
        fill_window(reader);
        bits = bits << 16 | pop_bits(reader, 0, 16);
    }
    fill_window(reader);
    return bits;
}

/* The gap is doubled, and has 1 added for a step down. */
BWC_INLINE u32 pop_gap(strand_reader *reader, u32 memory)
{
    u32 zeros = BWC_LEADING_ZEROS(reader->window | 1U << (32 - EXACT_ZEROS)), unary = BWC_MIN(zeros, (u32)UNARY_GAPS);
    u32 high = pop_bits(reader, 0, 2 * zeros - unary + 1) + unary - 1;
    if (zeros > 2 * UNARY_GAPS)
        fill_window(reader);
    return pop_bits(reader, high, rice_parameter(memory) + 1);
}

/* Stores the exact values, and leaves the steps in the map. Returns whether the code is sound. */
BWC_INLINE bool decode_stretch(const bwc_correction_job *job, u32 first, const u8 *code, int bytes, u32 *ring)
{
    strand_reader reader = start_reading(code, bytes, ring);
    u32 memory = FIRST_MEAN_GAP << MEMORY_SHIFT, next = first, end = BWC_MIN(first + job->stretch_points, job->points);
    u64 word = 0;
    for (; unread_bits(&reader) >= (reader.window >> 24 ? 1 : 8); fill_window(&reader)) {
        bool is_exact = !(reader.window >> (32 - EXACT_ZEROS));
        u64 bits = is_exact ? pop_exact_value(&reader, job->field.is_wide) : 0;
        u32 found = pop_gap(&reader, memory), gap = found / 2, point = next + gap;
        if (gap >= end - next)
            return false;
        word = point / BWC_MAP_WORD_POINTS == (next - 1) / BWC_MAP_WORD_POINTS ? word : 0;
        word |= (u64)(is_exact ? 0 : STEP_UP + found % 2) << point % BWC_MAP_WORD_POINTS * 2;
        job->map[point / BWC_MAP_WORD_POINTS] = word;
        if (is_exact && place_of_point(job, point) >= 0)
            store_bits(job->field.values, place_of_point(job, point), bits, job->field.is_wide);
        memory = remember_gap(memory, gap);
        next = point + 1;
        fill_ring(&reader);
    }
    return unread_bits(&reader) >= 0;
}

/* The map must be 0. */
BWC_INLINE void decode_corrections(const bwc_correction_job *job, i64 item, bwc_team team)
{
    BWC_LANE_ARRAY(ring, READER_WORDS);
    i64 stretch = lane_stretch(job, item, team.lane);
    if (stretch < 0)
        return;
    u32 start = job->starts[stretch], bytes = job->starts[stretch + 1] - start;
    if (bytes && !decode_stretch(job, (u32)stretch * job->stretch_points, job->code + start, (int)bytes, ring))
        BWC_ATOMIC_ADD(job->counts, 1ULL);
}

#endif
