/* The packets of one layer (T.800 B.10), with all blocks at once.
 *
 * A reader must walk a header from its start, but a writer knows every value. A node of a tag tree is told by the first
 * block below it that needs it, and takes the bits between its parent's value and its own. So each block counts its
 * bits, a prefix sum places them, and each block puts them there.
 *
 * A byte after FF has only seven bits, so the place of every byte depends on all before it. But a segment can begin in
 * only a few states: with up to seven bits left over, and after FF or not. Each is tried, and then a lane picks its way
 * through a precinct's segments. */
#ifndef WEFT_BWC_KERNELS_HEADERS_H
#define WEFT_BWC_KERNELS_HEADERS_H

#include "bwc/kernels/bytes.h"
#include "bwc/kernels/packet_jobs.h"

enum { NO_LAYER = 255 };
enum { LAST_LENGTH_ROOM = 160 }; /* In bits. It is written last, and what it leaves is blank. */

/* NOLINTBEGIN(bugprone-macro-parentheses): index is a declarator */
#define EACH_OF_SEGMENT(index, segment) \
    for (int index = (segment).first_block + team.lane; (index) < (segment).end_block; (index) += BWC_TEAM)
/* NOLINTEND(bugprone-macro-parentheses) */

BWC_INLINE int length_bits(bwc_told before, bwc_told after)
{
    return BWC_FIRST_LENGTH_BITS + after.raise + bwc_bit_length((u64)(after.passes - before.passes)) - 1;
}

/* Whoever has raised a node further also goes on to its parent. */
BWC_INLINE void plant_tags(const bwc_packet_job *job, int index, int first_layer)
{
    const bwc_block *block = &job->blocks[index];
    bwc_tags own = {~(u32)index, ~(u32)(block->plane_limit - block->planes),
                    ~((u32)first_layer << BWC_BLOCK_INDEX_BITS | (u32)index)};
    for (int node = index; node >= 0; node = job->parents[node]) {
        bwc_tags *tags = &job->tags[node];
        int raised = bwc_raise(&tags->block, own.block);
        raised += bwc_raise(&tags->missing_planes, own.missing_planes);
        raised += bwc_raise(&tags->opener, own.opener);
        if (!raised)
            return;
    }
}

BWC_INLINE void plant_trees(const bwc_packet_job *job, i64 item, bwc_team team)
{
    bwc_segment segment = job->segments[item];
    u32 end_block = 0;
    EACH_OF_SEGMENT (index, segment) {
        bwc_told before = job->before[index], after = before;
        after.passes = (u8)job->kept[index];
        if (after.passes > before.passes) {
            after.bytes = job->cuts[job->blocks[index].cut_at + after.passes - 1].bytes;
            after.first_layer = before.passes ? before.first_layer : (u8)job->layer;
            after.raise += (u8)BWC_MAX(bwc_bit_length(after.bytes - before.bytes) - length_bits(before, after), 0);
            end_block = (u32)index + 1;
        }
        job->after[index] = after;
        plant_tags(job, index, after.passes ? after.first_layer : (int)NO_LAYER);
    }
    if (end_block)
        bwc_raise(&job->packets[segment.precinct].end_block, end_block);
}

/* It goes backwards, since a tree is told from its root and climbed from its leaf. Without `words` it only counts. */
typedef struct header_pen {
    u32 *words;
    i64 at;
    u32 sign; /* 1 writes, and its negative erases. */
} header_pen;

BWC_INLINE void put_before(header_pen *pen, u32 value, int count)
{
    if (pen->words && value) {
        u64 placed = (u64)value << (-pen->at & 31);
        u32 *word = pen->words + (pen->at - 1) / 32;
        BWC_ATOMIC_ADD(word, pen->sign * (u32)placed);
        if (placed >> 32)
            BWC_ATOMIC_ADD(word - 1, pen->sign * (u32)(placed >> 32));
    }
    pen->at -= count;
}

BWC_INLINE void put_length(header_pen *pen, bwc_told before, bwc_told after)
{
    put_before(pen, after.bytes - before.bytes, length_bits(before, after) + 1);
    for (int raise = before.raise; raise < after.raise; raise++)
        put_before(pen, 1, 1);
}

BWC_INLINE void put_pass_count(header_pen *pen, int passes)
{
    u32 fields = 0;
    int count = 0;
    for (int field = 0, rest = passes - 1; field < BWC_PASS_COUNT_FIELDS && rest >= 0; field++) {
        int width = bwc_pass_count_bits(field), full = (1 << width) - 1;
        fields = fields << width | (u32)BWC_MIN(rest, full);
        count += width;
        rest -= full;
    }
    put_before(pen, fields, count);
}

BWC_INLINE void put_missing_planes(header_pen *pen, const bwc_packet_job *job, int index)
{
    for (int node = index; node >= 0 && job->tags[node].opener == job->tags[index].opener; node = job->parents[node]) {
        int parent = job->parents[node];
        put_before(pen, 1,
                   1 + (int)((parent < 0 ? ~0U : job->tags[parent].missing_planes) - job->tags[node].missing_planes));
    }
}

/* Of the blocks below a node, or the next layer if none is included yet. */
BWC_INLINE int first_layer_of(const bwc_packet_job *job, int node)
{
    return node < 0 ? 0 : BWC_MIN((int)(~job->tags[node].opener >> BWC_BLOCK_INDEX_BITS), job->layer + 1);
}

/* Earlier packets have told of every node whether its first layer is among their `layers`. */
BWC_INLINE void put_inclusion(header_pen *pen, const bwc_packet_job *job, int index, int layers)
{
    for (int node = index; node >= 0 && job->tags[node].block == ~(u32)index; node = job->parents[node]) {
        int own = first_layer_of(job, node), known = BWC_MAX(first_layer_of(job, job->parents[node]), layers);
        if (own < layers)
            return;
        put_before(pen, own <= job->layer, own - known + (own <= job->layer));
    }
}

BWC_INLINE void put_block(header_pen *pen, const bwc_packet_job *job, int precinct, int index)
{
    bwc_told before = job->before[index], after = job->after[index];
    bool adds = after.passes > before.passes;
    if ((u32)index + 1 == job->packets[precinct].end_block)
        pen->at -= LAST_LENGTH_ROOM;
    else if (adds)
        put_length(pen, before, after);
    if (adds)
        put_pass_count(pen, after.passes - before.passes);
    if (adds && !before.passes)
        put_missing_planes(pen, job, index);
    if (before.passes)
        put_before(pen, adds, 1);
    else
        put_inclusion(pen, job, index, before.layers);
    if (index == job->precincts[precinct].first_block)
        put_before(pen, 1, 1); /* The packet is not empty. */
}

BWC_INLINE void count_header_bits(const bwc_packet_job *job, i64 item, bwc_team team)
{
    bwc_segment segment = job->segments[item];
    EACH_OF_SEGMENT (index, segment) {
        header_pen pen = {0, 0, 1};
        if (job->packets[segment.precinct].end_block) {
            put_block(&pen, job, segment.precinct, index);
            job->after[index].layers = (u8)(job->layer + 1);
        }
        job->places[index] = (u64)-pen.at;
        job->places[job->block_count + index] = job->after[index].bytes - job->before[index].bytes;
    }
}

BWC_INLINE i64 bits_at(const bwc_packet_job *job, int block)
{
    return BWC_BLANK_BITS + (i64)job->places[block];
}

BWC_INLINE i64 code_between(const bwc_packet_job *job, int first_block, int end_block)
{
    return (i64)(job->places[job->block_count + end_block] - job->places[job->block_count + first_block]);
}

BWC_INLINE void put_header_bits(const bwc_packet_job *job, i64 item, bwc_team team)
{
    bwc_segment segment = job->segments[item];
    EACH_OF_SEGMENT (index, segment) {
        header_pen pen = {job->bits, bits_at(job, index + 1), 1};
        if (job->packets[segment.precinct].end_block)
            put_block(&pen, job, segment.precinct, index);
    }
}

/* Makes all the whole bytes that it can, and stores them if there is a header. */
BWC_INLINE bwc_stuffing stuff(const u32 *words, bwc_stuffing state, u8 *header)
{
    while (state.at + 8 - state.is_after_ff <= state.end) {
        u32 next = bwc_funnel_left(words[state.at >> 5], words[(state.at >> 5) + 1], (u32)state.at);
        BWC_UNROLL
        for (int k = 0; k < (int)sizeof next; k++) {
            int width = 8 - (int)state.is_after_ff;
            if (state.at + width > state.end)
                break;
            u32 byte = next >> (32 - width);
            if (header)
                header[state.bytes] = (u8)byte;
            next <<= width;
            state.at += width;
            state.bytes++;
            state.is_after_ff = byte == 0xFF;
        }
    }
    return state;
}

/* A state is the bits that are left over, and below them whether the last byte was FF. */
BWC_INLINE bwc_stuffing enter_segment(const bwc_packet_job *job, bwc_segment segment, u32 state, u32 bytes)
{
    bwc_stuffing entered = {bits_at(job, segment.first_block) - state / 2, bits_at(job, segment.end_block), bytes,
                            state % 2};
    return entered;
}

/* Only those before the segment of a packet's last length. */
BWC_INLINE void try_stuffings(const bwc_packet_job *job, i64 item, bwc_team team)
{
    bwc_segment segment = job->segments[item];
    if ((u32)segment.end_block >= job->packets[segment.precinct].end_block)
        return;
    for (int state = team.lane; state < BWC_STUFFING_STATES; state += BWC_TEAM) {
        bwc_stuffing left = stuff(job->bits, enter_segment(job, segment, (u32)state, 0), 0);
        job->outcomes[item * BWC_STUFFING_STATES + state] =
            left.bytes * BWC_STUFFING_STATES + 2 * (u32)(left.end - left.at) + left.is_after_ff;
    }
}

/* Upstream misreads a header that ends in FF. Only a length can end so, and a wider one does not. */
BWC_INLINE bwc_stuffing put_last_length(const bwc_packet_job *job, int index, bwc_stuffing state)
{
    bwc_told before = job->before[index], after = job->after[index];
    i64 start = state.end = bits_at(job, index + 1) - LAST_LENGTH_ROOM;
    for (state = stuff(job->bits, state, 0);; after.raise++) {
        state.end = start + after.raise - before.raise + 1 + length_bits(before, after);
        header_pen pen = {job->bits, state.end, 1}, eraser = {job->bits, state.end, ~0U};
        put_length(&pen, before, after);
        bwc_stuffing ended = stuff(job->bits, state, 0);
        if (ended.at < ended.end || !ended.is_after_ff) {
            job->after[index] = after;
            return ended;
        }
        put_length(&eraser, before, after);
    }
}

/* The segment of the last length goes on to the header's end, since the blocks after it tell only zeros. Returns the
 * header's bytes. */
BWC_INLINE u32 close_header(const bwc_packet_job *job, bwc_precinct precinct, int end_block)
{
    enum { PADDING = 7 };
    bwc_stuffing *own = job->stuffings + precinct.first_segment, blank = {0, 8, 0, 0};
    *own = blank;
    if (!end_block)
        return 1;
    int segment = precinct.first_segment;
    u32 bytes = 0, state = 0;
    for (; job->segments[segment].end_block < end_block; segment++) {
        *own++ = enter_segment(job, job->segments[segment], state, bytes);
        u32 outcome = job->outcomes[(i64)segment * BWC_STUFFING_STATES + state];
        bytes += outcome / BWC_STUFFING_STATES;
        state = outcome % BWC_STUFFING_STATES;
    }
    *own = enter_segment(job, job->segments[segment], state, bytes);
    bwc_stuffing ended = put_last_length(job, end_block - 1, *own);
    own->end = ended.end += bits_at(job, precinct.end_block) - bits_at(job, end_block) + PADDING;
    return stuff(job->bits, ended, 0).bytes;
}

BWC_INLINE int frame_bytes(const bwc_packet_job *job)
{
    return job->opening ? BWC_OPENING_BYTES + BWC_CLOSING_BYTES : 0;
}

/* A lane has a precinct. */
BWC_INLINE void close_packets(const bwc_packet_job *job, i64 item, bwc_team team)
{
    i64 index = item * BWC_TEAM + team.lane;
    if (index >= job->precinct_count)
        return;
    bwc_precinct precinct = job->precincts[index];
    bwc_packet *packet = &job->packets[index];
    packet->header_bytes = frame_bytes(job) + close_header(job, precinct, (int)packet->end_block);
    job->packet_places[index] = packet->header_bytes + code_between(job, precinct.first_block, precinct.end_block);
}

/* A lane has a segment. */
BWC_INLINE void write_headers(const bwc_packet_job *job, i64 item, bwc_team team)
{
    i64 index = item * BWC_TEAM + team.lane;
    if (index >= job->segment_count)
        return;
    bwc_segment segment = job->segments[index];
    bwc_packet packet = job->packets[segment.precinct];
    u8 *start = job->body + job->packet_places[segment.precinct];
    bool is_first = index == job->precincts[segment.precinct].first_segment;
    if (is_first || (u32)segment.first_block < packet.end_block)
        stuff(job->bits, job->stuffings[index], start + (job->opening ? BWC_OPENING_BYTES : 0));
    if (is_first && job->opening) {
        u32 number = (u32)(job->layer * job->precinct_count + segment.precinct);
        bwc_store_big_endian(start, (u64)job->opening << 32 | number, BWC_OPENING_BYTES);
        bwc_store_big_endian(start + packet.header_bytes - BWC_CLOSING_BYTES, job->closing, BWC_CLOSING_BYTES);
    }
}

/* The items of a segment take its blocks in turn. */
BWC_INLINE void write_codewords(const bwc_packet_job *job, i64 item, bwc_team team)
{
    bwc_segment segment = job->segments[item / job->segment_items];
    i64 start = (i64)job->packet_places[segment.precinct] + job->packets[segment.precinct].header_bytes;
    for (int index = segment.first_block + (int)(item % job->segment_items); index < segment.end_block;
         index += job->segment_items) {
        u8 *to = job->body + start + code_between(job, job->precincts[segment.precinct].first_block, index);
        u32 from = job->before[index].bytes;
        copy_bytes(to, job->code + job->blocks[index].code_at + from, job->after[index].bytes - from, team.lane);
    }
}

#endif
