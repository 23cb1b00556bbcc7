/* The reader of packets runs on the host. Where a block's bits begin depends on the values of all before it, and one
 * lane of a GPU would take many times as long over that chain. */
#include "bwc/markers.h"
#include "bwc/packets.h"

enum { INCLUSION, MISSING_PLANES, TREES, MAX_LENGTH_BITS = 40, MOST_FIELD_BITS = 56 };

/* The bits of a header, in which a byte after FF has only seven. */
typedef struct header_bits {
    bwc_reader *body; /* It is ahead of the bits until the header ends. */
    u64 bits;         /* That are still to be read. The first is the top one. */
    int count;
    u32 were_ff; /* For each of the last bytes. The latest is in bit 0. */
} header_bits;

static header_bits refilled(header_bits in)
{
    enum { MOST_BYTES = 9 };
    int left = (int)WEFT_MIN(in.body->size - in.body->at, MOST_BYTES);
    for (const u8 *byte = weft_bwc_take_bytes(in.body, (u64)left); left && in.count < MOST_FIELD_BITS; byte++, left--) {
        int width = 8 - (int)(in.were_ff & 1);
        in.bits |= (u64)*byte << (64 - width) >> in.count;
        in.count += width;
        in.were_ff = in.were_ff << 1 | (*byte == 0xFF);
    }
    in.body->at -= left;
    return in;
}

BWC_INLINE u64 take_bits(header_bits *in, int count)
{
    if (in->count < count && (*in = refilled(*in)).count < count)
        weft_bwc_skip(in->body, 1); /* It is at its end, and throws. */
    u64 value = in->bits >> 1 >> (63 - count);
    in->bits <<= count;
    in->count -= count;
    return value;
}

/* Counts equal bits, and takes the other one after them unless they reach the limit. */
BWC_INLINE int take_run(header_bits *in, bool is_of_ones, int limit)
{
    for (int total = 0;;) {
        int most = WEFT_MIN(limit - total, 16);
        if (in->count < most)
            *in = refilled(*in);
        int run = WEFT_MIN(BWC_LEADING_ZEROS_64((is_of_ones ? ~in->bits : in->bits) | 1), most);
        take_bits(in, run + (run < most));
        total += run;
        if (run < most || total == limit)
            return total;
    }
}

/* Gives back the whole bytes that are left. One more follows a last byte of FF. */
static void end_header(header_bits in)
{
    for (int width; in.count >= (width = 8 - (int)(in.were_ff >> 1 & 1)); in.were_ff >>= 1) {
        in.count -= width;
        in.body->at--;
    }
    weft_bwc_skip(in.body, in.were_ff & 1);
}

typedef struct tag {
    short bound;
    bool is_known;
} tag;

typedef struct told_block {
    u64 added_bytes;  /* By the packet at hand. */
    u8 passes, raise; /* The second is the bits that its lengths have gained. */
    bool is_in_packet;
} told_block;

typedef struct unpacker {
    bwc_reader *body;
    const bwc_layout *layout;
    tag (*tags)[TREES];
    told_block *told;
    bwc_pieces pieces;
    int layers; /* That are wanted. */
} unpacker;

static bool is_settled(const tag *node, int threshold)
{
    return node->is_known || node->bound >= threshold;
}

/* Returns the block's value if that is below the threshold, else a bound that is not. */
BWC_INLINE int read_tag(const unpacker *state, header_bits *in, int tree, int node, int threshold)
{
    int path[BWC_BLOCK_INDEX_BITS + 1], depth = 0;
    for (; node >= 0 && !is_settled(&state->tags[node][tree], threshold); node = state->layout->parents[node])
        path[depth++] = node;
    int bound = node < 0 ? 0 : state->tags[node][tree].bound;
    while (depth--) {
        tag *own = &state->tags[path[depth]][tree];
        bound = WEFT_MAX(own->bound, bound);
        if (bound < threshold)
            bound += take_run(in, false, threshold - bound);
        *own = (tag){(short)bound, bound < threshold};
    }
    return bound;
}

BWC_INLINE int read_pass_count(header_bits *in)
{
    int count = 1;
    BWC_UNROLL
    for (int field = 0; field < BWC_PASS_COUNT_FIELDS; field++) {
        int width = bwc_pass_count_bits(field), value = (int)take_bits(in, width);
        count += value;
        if (value < (1 << width) - 1)
            break;
    }
    return count;
}

BWC_INLINE void read_block(const unpacker *state, header_bits *in, int index, int layer)
{
    bwc_block *block = &state->layout->blocks[index];
    told_block *told = &state->told[index];
    told->is_in_packet = told->passes ? take_bits(in, 1) : read_tag(state, in, INCLUSION, index, layer + 1) <= layer;
    if (!told->is_in_packet)
        return;
    int limit = block->plane_limit;
    int planes = told->passes ? block->planes : limit - read_tag(state, in, MISSING_PLANES, index, limit);
    int passes = read_pass_count(in), width = BWC_FIRST_LENGTH_BITS + told->raise;
    if (planes > BWC_MAX_PLANES || told->passes + passes > 3 * planes - 2)
        weft_bwc_damaged(in->body->arena, "a code-block has impossible planes or passes");
    width += take_run(in, true, MAX_LENGTH_BITS + 1 - width);
    if (width > MAX_LENGTH_BITS)
        weft_bwc_damaged(in->body->arena, "a packet states an impossible length");
    told->added_bytes = take_bits(in, width + bwc_bit_length((u64)passes) - 1);
    told->passes += (u8)passes;
    told->raise = (u8)(width - BWC_FIRST_LENGTH_BITS);
    block->planes = (u8)planes;
}

/* For now a piece goes `to` its block's index. */
static void take_codeword(unpacker *state, int index, int layer)
{
    bwc_block *block = &state->layout->blocks[index];
    told_block told = state->told[index];
    i64 at = state->body->at;
    weft_bwc_skip(state->body, told.added_bytes);
    if (block->bytes + told.added_bytes > INT32_MAX / 2)
        weft_bwc_damaged(state->body->arena, "a codeword is impossibly long");
    if (layer >= state->layers || !block->is_needed)
        return;
    block->passes = told.passes;
    block->bytes += (u32)told.added_bytes;
    block->code_at = at;
    if (state->layers > 1)
        WEFT_PUSH(state->body->arena, state->pieces, (bwc_piece){at, index, (i64)told.added_bytes});
}

/* Returns false at the end of the body. */
static bool read_packet(unpacker *state, const bwc_precinct *precinct, int layer)
{
    bwc_reader *body = state->body;
    bool is_resilient = state->layout->format->is_resilient;
    if (body->at == body->size)
        return false;
    if (is_resilient && weft_bwc_take(body, 2) != MARKER_PACKET) {
        body->at -= 2;
        return false;
    }
    bool is_framed = !is_resilient || weft_bwc_take(body, 6) >> 32 == PACKET_SEGMENT_LENGTH;
    header_bits in = {.body = body};
    int end = take_bits(&in, 1) ? precinct->end_block : 0;
    for (int index = precinct->first_block; index < end; index++)
        read_block(state, &in, index, layer);
    end_header(in);
    if (!is_framed || (is_resilient && weft_bwc_take(body, 2) != MARKER_PACKET_BODY))
        weft_bwc_damaged(body->arena, "a packet's markers are wrong");
    for (int index = precinct->first_block; index < end; index++)
        if (state->told[index].is_in_packet)
            take_codeword(state, index, layer);
    return true;
}

static void place_pieces(const bwc_layout *layout, const bwc_pieces *pieces)
{
    i64 end = 0;
    for (int index = 0; index < layout->block_count; index++)
        layout->blocks[index].code_at = end += layout->blocks[index].bytes;
    for (int k = pieces->count - 1; k >= 0; k--)
        pieces->items[k].to = layout->blocks[pieces->items[k].to].code_at -= pieces->items[k].bytes;
}

u64 weft_bwc_body_limit(const bwc_layout *layout, u64 stated_bytes)
{
    const bwc_format *format = layout->format;
    bool may_be_short = format->is_resilient && !format->is_extended;
    return stated_bytes + (may_be_short ? 4ULL * format->layers * layout->precinct_count : 0);
}

bwc_pieces weft_bwc_read_packets(bwc_reader *body, const bwc_layout *layout, int layers)
{
    unpacker state = {.body = body,
                      .layout = layout,
                      .tags = weft_alloc(body->arena, (size_t)layout->node_count, sizeof *state.tags),
                      .told = WEFT_NEW_ARRAY(body->arena, told_block, layout->block_count),
                      .layers = layers};
    bool has_more = true;
    for (int first = 0, end = 0; first < layout->precinct_count; first = end) {
        while (end < layout->precinct_count &&
               (!layout->format->is_by_resolution ||
                layout->precincts[end].resolution == layout->precincts[first].resolution))
            end++;
        for (int layer = 0; layer < layout->format->layers; layer++)
            for (int k = first; k < end && has_more; k++)
                has_more = read_packet(&state, &layout->precincts[k], layer);
    }
    if (state.pieces.count)
        place_pieces(layout, &state.pieces);
    return state.pieces;
}
