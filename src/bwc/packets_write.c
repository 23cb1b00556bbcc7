/* The launches of kernels/headers.h. The host learns only a layer's size. */
#include "bwc/arrays.h"
#include "bwc/markers.h"
#include "bwc/packets.h"

i64 weft_bwc_empty_layer_bytes(const bwc_layout *layout)
{
    return (i64)layout->precinct_count * (layout->format->is_resilient ? BWC_OPENING_BYTES + 1 + BWC_CLOSING_BYTES : 1);
}

static void place_arrays(bwc_packer *packer, const bwc_layout *layout, bwc_carving *memory)
{
    bwc_packet_job *job = &packer->job;
    i64 blocks = layout->block_count, segments = layout->segment_count, precincts = layout->precinct_count;
    i64 tag_bits = layout->format->layers + BWC_USUAL_EXPONENT + 3;
    job->precincts = BWC_CARVE(memory, bwc_precinct, precincts);
    job->segments = BWC_CARVE(memory, bwc_segment, segments);
    job->parents = BWC_CARVE(memory, int, layout->node_count);
    job->kept = BWC_CARVE(memory, u32, blocks);
    job->before = BWC_CARVE(memory, bwc_told, blocks);
    job->after = BWC_CARVE(memory, bwc_told, blocks);
    job->places = BWC_CARVE(memory, u64, 2 * blocks + 1);
    job->outcomes = BWC_CARVE(memory, u32, segments * BWC_STUFFING_STATES);
    job->stuffings = BWC_CARVE(memory, bwc_stuffing, segments);
    job->packet_places = BWC_CARVE(memory, u64, precincts + 1);
    i64 kept_bytes = memory->bytes;
    job->tags = BWC_CARVE(memory, bwc_tags, layout->node_count);
    job->packets = BWC_CARVE(memory, bwc_packet, precincts);
    job->bits =
        BWC_CARVE(memory, u32, (2 * BWC_BLANK_BITS + blocks * BWC_BLOCK_BITS + layout->node_count * tag_bits) / 32);
    packer->cleared_bytes = memory->bytes - kept_bytes;
}

bwc_packer weft_bwc_packer(bwc_engine *engine, const bwc_layout *layout, const bwc_block_set *set)
{
    bool is_resilient = layout->format->is_resilient;
    bwc_packer packer = {.job = {.blocks = set->job.blocks,
                                 .cuts = set->job.cuts,
                                 .code = set->job.code,
                                 .block_count = layout->block_count,
                                 .precinct_count = layout->precinct_count,
                                 .segment_count = layout->segment_count,
                                 .segment_items = 1 + layout->block_count / layout->segment_count,
                                 .opening = is_resilient ? (u32)MARKER_PACKET << 16 | PACKET_SEGMENT_LENGTH : 0,
                                 .closing = is_resilient ? MARKER_PACKET_BODY : 0}};
    bwc_packet_job *job = &packer.job;
    bwc_carving counted = {0};
    place_arrays(&packer, layout, &counted);
    place_arrays(&packer, layout, &(bwc_carving){weft_bwc_reserve(engine, BWC_POOL_PACKETS, counted.bytes), 0});
    weft_bwc_upload(engine, job->precincts, layout->precincts, layout->precinct_count * (i64)sizeof *job->precincts);
    weft_bwc_upload(engine, job->segments, layout->segments, layout->segment_count * (i64)sizeof *job->segments);
    weft_bwc_upload(engine, job->parents, layout->parents, layout->node_count * (i64)sizeof *job->parents);
    weft_bwc_clear(engine, job->before, layout->block_count * (i64)sizeof *job->before);
    return packer;
}

i64 weft_bwc_try_layer(bwc_engine *engine, bwc_packer *packer)
{
    const bwc_packet_job *job = &packer->job;
    weft_bwc_clear(engine, job->tags, packer->cleared_bytes);
    weft_bwc_run(engine, BWC_PLANT_TREES, job, job->segment_count);
    weft_bwc_run(engine, BWC_COUNT_HEADER_BITS, job, job->segment_count);
    weft_bwc_scan(engine, job->places, 2LL * job->block_count);
    weft_bwc_run(engine, BWC_PUT_HEADER_BITS, job, job->segment_count);
    weft_bwc_run(engine, BWC_TRY_STUFFINGS, job, job->segment_count);
    weft_bwc_run(engine, BWC_CLOSE_PACKETS, job, bwc_ceil_div(job->precinct_count, engine->team));
    weft_bwc_scan(engine, job->packet_places, job->precinct_count);
    packer->tried_bytes = (i64)weft_bwc_fetch_number(engine, job->packet_places + job->precinct_count);
    return packer->body.count + packer->tried_bytes;
}

void weft_bwc_write_layer(bwc_engine *engine, bwc_packer *packer)
{
    bwc_packet_job *job = &packer->job;
    job->body = weft_bwc_lengthen(engine, BWC_POOL_BODY, &packer->body, packer->tried_bytes);
    weft_bwc_run(engine, BWC_WRITE_HEADERS, job, bwc_ceil_div(job->segment_count, engine->team));
    weft_bwc_run(engine, BWC_WRITE_CODEWORDS, job, (i64)job->segment_count * job->segment_items);
    bwc_told *told = job->after;
    job->after = job->before;
    job->before = told;
    job->layer++;
}
