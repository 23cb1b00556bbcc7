/* One text codes a packet's header in both directions, in the manner of header_bits.h. */
#include "bwc/packets.h"

#include "bwc/header_bits.h"
#include "bwc/markers.h"

enum { INCLUSION, MISSING_PLANES, TREES, FIRST_WIDTH = 3, MAX_WIDTH = 40, UNKNOWN = 0x7FFF };
enum { PACKET_LENGTH = 4, FRAME_BYTES = 10 };

typedef struct tag {
    short value, bound;
    bool is_known;
} tag;

typedef struct contribution {
    int block, passes;
    u64 bytes;
} contribution;

struct bwc_packer {
    weft_arena *arena;
    const bwc_layout *layout;
    tag (*tags)[TREES];
    u8 *widths;                            /* For each block, the bits of its lengths. */
    bwc_cut *sent;                         /* For each block. A reader does not count the bytes. */
    WEFT_LIST(contribution) contributions; /* To the packet at hand. */
    bwc_bit_port port;
    bwc_body_plan plan;
};

static bool is_settled(const tag *node, int threshold)
{
    return node->is_known || node->bound >= threshold;
}

/* Returns the node's value if that is below the threshold, else a bound that is not. */
static int code_tag(bwc_packer *packer, int tree, int node, int threshold)
{
    tag *own = &packer->tags[node][tree];
    if (is_settled(own, threshold))
        return own->bound;
    int parent = packer->layout->parents[node];
    int inherited = parent < 0                                           ? 0
                    : is_settled(&packer->tags[parent][tree], threshold) ? packer->tags[parent][tree].bound
                                                                         : code_tag(packer, tree, parent, threshold);
    int bound = WEFT_MAX(own->bound, inherited);
    if (bound < threshold)
        bound += code_run(&packer->port, false, own->value - bound, threshold - bound);
    own->bound = (short)bound;
    own->is_known = bound < threshold;
    return bound;
}

/* Each field that is all ones leads on to the next. */
static int code_pass_count(bwc_bit_port *port, int count)
{
    static const int widths[] = {1, 1, 2, 5, 8};
    int least = 1;
    BWC_UNROLL
    for (int k = 0; k < WEFT_COUNT(widths); k++) {
        int full = (1 << widths[k]) - 1, field = (int)code_bits(port, (u64)WEFT_MIN(count - least, full), widths[k]);
        least += field;
        if (field < full)
            break;
    }
    return least;
}

BWC_INLINE u64 code_length(bwc_packer *packer, const contribution *share, int least_raise)
{
    int width = packer->widths[share->block], extra = bwc_bit_length((u64)share->passes) - 1;
    int raise = WEFT_MAX(least_raise, bwc_bit_length(share->bytes) - extra - width);
    width += code_run(&packer->port, true, raise, MAX_WIDTH + 1 - width);
    if (width > MAX_WIDTH)
        weft_bwc_damaged(packer->arena, "a packet states an impossible length");
    packer->widths[share->block] = (u8)width;
    return code_bits(&packer->port, share->bytes, width + extra);
}

/* Upstream misreads a header that ends in FF. Only a length can end so, and a wider one does not. */
static void write_last_length(bwc_packer *packer, const contribution *share)
{
    bwc_bit_port port = packer->port;
    i64 written = packer->plan.headers.count;
    u8 width = packer->widths[share->block];
    for (int raise = 0; !raise || weft_bwc_ends_in_ff(&packer->port); raise++) {
        packer->port = port;
        packer->plan.headers.count = written;
        packer->widths[share->block] = width;
        code_length(packer, share, raise);
    }
}

/* `kept` is NULL when reading. */
static void code_header(bwc_packer *packer, const bwc_precinct *precinct, int layer, const bwc_cut *kept)
{
    int last = kept ? precinct->end_block - 1 : -1;
    while (last >= precinct->first_block && kept[last].passes == packer->sent[last].passes)
        last--;
    packer->contributions.count = 0;
    int end = code_bits(&packer->port, last >= precinct->first_block, 1) ? precinct->end_block : 0;
    for (int index = precinct->first_block; index < end; index++) {
        bwc_block *block = &packer->layout->blocks[index];
        bwc_cut sent = packer->sent[index], wanted = kept ? kept[index] : sent;
        int limit = packer->layout->leaves[index].plane_limit;
        contribution share = {index, wanted.passes - sent.passes, wanted.bytes - sent.bytes};
        if (sent.passes ? !code_bits(&packer->port, share.passes > 0, 1)
                        : code_tag(packer, INCLUSION, index, layer + 1) > layer)
            continue;
        int planes = sent.passes ? block->planes : limit - code_tag(packer, MISSING_PLANES, index, limit);
        share.passes = code_pass_count(&packer->port, share.passes);
        if (planes > BWC_MAX_PLANES || sent.passes + share.passes > 3 * planes - 2)
            weft_bwc_damaged(packer->arena, "a code-block has impossible planes or passes");
        if (index == last)
            write_last_length(packer, &share);
        else
            share.bytes = code_length(packer, &share, 0);
        block->planes = (u8)planes;
        packer->sent[index] = (bwc_cut){.bytes = wanted.bytes, .passes = (u16)(sent.passes + share.passes)};
        WEFT_PUSH(packer->arena, packer->contributions, share);
    }
    weft_bwc_end_header(&packer->port);
}

static void restart(bwc_packer *packer)
{
    memset(packer->tags, 0, (size_t)packer->layout->node_count * sizeof *packer->tags);
    memset(packer->widths, FIRST_WIDTH, (size_t)packer->layout->block_count);
    memset(packer->sent, 0, (size_t)packer->layout->block_count * sizeof *packer->sent);
}

/* The system maps them now, while a device is still coding the blocks. */
static void *new_pages(weft_arena *arena, size_t bytes)
{
    return memset(weft_alloc(arena, bytes, 1), 0, bytes);
}

bwc_packer *weft_bwc_packer(weft_arena *arena, const bwc_layout *layout)
{
    bwc_packer *packer = WEFT_NEW(arena, bwc_packer);
    *packer = (bwc_packer){.arena = arena,
                           .layout = layout,
                           .tags = weft_alloc(arena, (size_t)layout->node_count, sizeof *packer->tags),
                           .widths = WEFT_NEW_ARRAY(arena, u8, layout->block_count),
                           .sent = WEFT_NEW_ARRAY(arena, bwc_cut, layout->block_count),
                           .port.writer = &packer->plan.headers,
                           .plan.headers.arena = arena};
    packer->contributions.items = new_pages(arena, (size_t)layout->block_count * sizeof(contribution));
    packer->plan.code_pieces.items = new_pages(arena, (size_t)layout->block_count * sizeof(bwc_piece));
    packer->contributions.capacity = packer->plan.code_pieces.capacity = layout->block_count;
    restart(packer);
    return packer;
}

static void plant_trees(bwc_packer *packer, const bwc_cut *kept, int layers)
{
    const bwc_layout *layout = packer->layout;
    for (int node = 0; node < layout->node_count; node++)
        packer->tags[node][INCLUSION].value = packer->tags[node][MISSING_PLANES].value = UNKNOWN;
    for (int index = 0; index < layout->block_count; index++) {
        for (int layer = layers - 1; layer >= 0 && kept[(i64)layer * layout->block_count + index].passes; layer--)
            packer->tags[index][INCLUSION].value = (short)layer;
        packer->tags[index][MISSING_PLANES].value =
            (short)(layout->leaves[index].plane_limit - layout->blocks[index].planes);
    }
    for (int node = 0; node < layout->node_count; node++) {
        for (int tree = 0; tree < TREES && layout->parents[node] >= 0; tree++) {
            tag *parent = &packer->tags[layout->parents[node]][tree];
            parent->value = WEFT_MIN(parent->value, packer->tags[node][tree].value);
        }
    }
}

static void write_packet(bwc_packer *packer, i64 number, const bwc_cut *kept)
{
    const bwc_layout *layout = packer->layout;
    bwc_body_plan *plan = &packer->plan;
    i64 start = plan->headers.count;
    if (layout->format->is_resilient)
        weft_bwc_put(&plan->headers, (u64)MARKER_PACKET << 48 | (u64)PACKET_LENGTH << 32 | (u32)number, 8);
    code_header(packer, &layout->precincts[number % layout->precinct_count], (int)(number / layout->precinct_count),
                kept);
    if (layout->format->is_resilient)
        weft_bwc_put(&plan->headers, MARKER_PACKET_BODY, 2);
    WEFT_PUSH(packer->arena, plan->header_pieces, (bwc_piece){start, plan->bytes, plan->headers.count - start});
    plan->bytes += plan->headers.count - start;
    WEFT_EACH (share, packer->contributions) {
        i64 end = layout->blocks[share->block].code_at + kept[share->block].bytes;
        WEFT_PUSH(packer->arena, plan->code_pieces,
                  (bwc_piece){end - (i64)share->bytes, plan->bytes, (i64)share->bytes});
        plan->bytes += (i64)share->bytes;
    }
}

const bwc_body_plan *weft_bwc_write_packets(bwc_packer *packer, const bwc_cut *kept, int layers)
{
    const bwc_layout *layout = packer->layout;
    bwc_body_plan *plan = &packer->plan;
    plan->bytes = plan->headers.count = plan->header_pieces.count = plan->code_pieces.count = 0;
    restart(packer);
    plant_trees(packer, kept, layers);
    for (i64 number = 0; number < (i64)layout->format->layers * layout->precinct_count; number++)
        write_packet(packer, number,
                     kept + WEFT_MIN(number / layout->precinct_count, layers - 1) * layout->block_count);
    return plan;
}

/* The tag trees take about three bits for each block. The rest is exact. */
i64 weft_bwc_guess_first_layer(const bwc_layout *layout, const bwc_cut *kept)
{
    enum { TAG_BITS = 3 };
    i64 bits = 0;
    for (const bwc_cut *cut = kept; cut < kept + layout->block_count; cut++) {
        int passes = cut->passes, least_width = FIRST_WIDTH + bwc_bit_length((u64)passes) - 1;
        int count_bits = 1 + (passes > 1) + 2 * (passes > 2) + 5 * (passes > 5) + 8 * (passes > 36);
        int length_bits = 1 + least_width + 2 * WEFT_MAX(bwc_bit_length(cut->bytes) - least_width, 0);
        bits += passes ? TAG_BITS + count_bits + length_bits + 8LL * cut->bytes : 0;
    }
    return bits / 8;
}

i64 weft_bwc_empty_layer_bytes(const bwc_layout *layout)
{
    return (i64)layout->precinct_count * (layout->format->is_resilient ? FRAME_BYTES + 1 : 1);
}

u64 weft_bwc_body_limit(const bwc_layout *layout, u64 stated_bytes)
{
    const bwc_format *format = layout->format;
    bool may_be_short = format->is_resilient && !format->is_extended;
    return stated_bytes + (may_be_short ? 4ULL * format->layers * layout->precinct_count : 0);
}

/* Returns false at the end of the body. For now a piece goes `to` its block's index. */
static bool read_packet(bwc_packer *packer, const bwc_precinct *precinct, int layer, bwc_pieces *kept)
{
    bwc_reader *body = packer->port.reader;
    bool is_resilient = packer->layout->format->is_resilient;
    if (body->at == body->size)
        return false;
    if (is_resilient && weft_bwc_take(body, 2) != MARKER_PACKET) {
        body->at -= 2;
        return false;
    }
    bool is_framed = !is_resilient || weft_bwc_take(body, 6) >> 32 == PACKET_LENGTH;
    code_header(packer, precinct, layer, NULL);
    if (!is_framed || (is_resilient && weft_bwc_take(body, 2) != MARKER_PACKET_BODY))
        weft_bwc_damaged(packer->arena, "a packet's markers are wrong");
    WEFT_EACH (share, packer->contributions) {
        bwc_block *block = &packer->layout->blocks[share->block];
        weft_bwc_skip(body, share->bytes);
        if (block->bytes + share->bytes > INT32_MAX / 2)
            weft_bwc_damaged(packer->arena, "a codeword is impossibly long");
        if (!kept || !packer->layout->leaves[share->block].is_needed)
            continue;
        block->passes = (u8)packer->sent[share->block].passes;
        block->bytes += (u32)share->bytes;
        WEFT_PUSH(packer->arena, *kept, (bwc_piece){body->at - (i64)share->bytes, share->block, (i64)share->bytes});
    }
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

bwc_pieces weft_bwc_read_packets(bwc_reader *body, const bwc_layout *layout, int layers)
{
    bwc_packer *packer = weft_bwc_packer(body->arena, layout);
    packer->port.reader = body;
    bwc_pieces *pieces = &packer->plan.code_pieces;
    bool has_more = true;
    for (int first = 0, end = 0; first < layout->precinct_count; first = end) {
        while (end < layout->precinct_count &&
               (!layout->format->is_by_resolution ||
                layout->precincts[end].resolution == layout->precincts[first].resolution))
            end++;
        for (int layer = 0; layer < layout->format->layers; layer++)
            for (int k = first; k < end && has_more; k++)
                has_more = read_packet(packer, &layout->precincts[k], layer, layer < layers ? pieces : NULL);
    }
    place_pieces(layout, pieces);
    return *pieces;
}
