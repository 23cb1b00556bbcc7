#include "bwc/block_set.h"

#include "bwc/octets.h"

bwc_block_set weft_bwc_block_set(bwc_block *blocks, int count, void *grid, const i64 *strides)
{
    return (bwc_block_set){
        blocks, count, 0, {.grid = grid, .strides = {strides[0], strides[1], strides[2], strides[3]}}};
}

static void send_blocks(bwc_engine *engine, bwc_block_set *set)
{
    set->job.blocks = weft_bwc_send(engine, BWC_POOL_UNITS, set->blocks, set->count * (i64)sizeof *set->blocks);
}

const u64 *weft_bwc_survey(bwc_engine *engine, bwc_block_set *set)
{
    bwc_block_job *job = &set->job;
    i64 cost_bytes = BWC_LEVELS * sizeof(u64);
    send_blocks(engine, set);
    job->count = set->count;
    job->surveys = weft_bwc_zeros(engine, BWC_POOL_SURVEYS, job->count * BWC_MAX_PLANES * (i64)sizeof(u64));
    job->costs = weft_bwc_zeros(engine, BWC_POOL_COUNTS, cost_bytes + job->count);
    job->planes = (u8 *)(job->costs + BWC_LEVELS);
    weft_bwc_run(engine, BWC_SURVEY_BLOCKS, job, job->count);
    weft_bwc_run(engine, BWC_ESTIMATE_BLOCKS, job, bwc_ceil_div(job->count, engine->team));
    const u8 *results = weft_bwc_fetch(engine, job->costs, cost_bytes + job->count);
    for (int index = 0; index < set->count; index++)
        set->blocks[index].planes = results[cost_bytes + index];
    return weft_copy(engine->arena, results, BWC_LEVELS, sizeof(u64));
}

enum { MAX_PASSES = 3 * BWC_MAX_PLANES };

/* The lanes of a warp wait for each other, so that 32 blocks take about twice as long as one. This many take as long
 * as a single block of `reach` passes. */
static int lanes_within(const bwc_engine *engine, int passes, int reach)
{
    enum { DOUBLINGS = 5 };
    return WEFT_MIN(1 << WEFT_MIN(DOUBLINGS * WEFT_MAX(reach - passes, 0) / passes, DOUBLINGS), engine->team);
}

static i64 count_teams(const bwc_engine *engine, const int *counts, int reach)
{
    i64 teams = 0;
    for (int passes = 1; passes < MAX_PASSES; passes++)
        teams += counts[passes] ? bwc_ceil_div(counts[passes], lanes_within(engine, passes, reach)) : 0;
    return teams;
}

/* A warp gets blocks with as many passes, and the longest start first. They have the fewest lanes that let all warps
 * run at once. Returns the items. */
static i64 send_order(bwc_engine *engine, bwc_block_set *set)
{
    enum { WARPS_PER_UNIT = 10 };
    bwc_block_job *job = &set->job;
    int counts[MAX_PASSES] = {0}, places[MAX_PASSES], reach = 0;
    for (int index = 0; index < set->count; index++)
        counts[set->blocks[index].passes]++;
    i64 at_once = engine->team > 1 ? WARPS_PER_UNIT * weft_device_describe(engine->device)->machine.units : INT64_MAX;
    while (reach < 2 * MAX_PASSES && count_teams(engine, counts, reach) > at_once)
        reach++;
    job->count = set->count - counts[0];
    u32 *order = WEFT_NEW_ARRAY(engine->arena, u32, 2 * job->count + 1), *teams = order + job->count;
    i64 items = 0;
    for (int passes = MAX_PASSES - 1, place = 0; passes > 0; place += counts[passes--]) {
        places[passes] = place;
        for (int k = 0; k < counts[passes]; k += lanes_within(engine, passes, reach))
            teams[items++] = (u32)(place + k);
    }
    teams[items] = (u32)job->count;
    for (int index = 0; index < set->count; index++)
        if (set->blocks[index].passes)
            order[places[set->blocks[index].passes]++] = (u32)index;
    job->order = weft_bwc_send(engine, BWC_POOL_ORDER, order, (job->count + items + 1) * (i64)sizeof *order);
    job->teams = job->order + job->count;
    return items;
}

void weft_bwc_encode_blocks(bwc_engine *engine, bwc_block_set *set)
{
    enum { SPARE_BYTES = 32 };
    bwc_block_job *job = &set->job;
    i64 slot_bytes = 0, code_bytes = 0, cuts = 0;
    for (bwc_block *block = set->blocks; block < set->blocks + set->count; block++) {
        block->slot_at = slot_bytes;
        block->code_at = code_bytes;
        block->cut_at = (u32)cuts;
        if (!block->passes)
            continue;
        /* Half as much again as its planes and signs hold. */
        i64 samples = (i64)block->size[0] * block->size[1] * block->size[2] * block->size[3];
        block->bytes = (u32)(samples * (bwc_coded_planes(block) + 1) * 3 / 16 + block->passes + SPARE_BYTES);
        slot_bytes += bwc_slot_marks_at(block) + block->passes * (i64)sizeof(bwc_mark);
        code_bytes += block->bytes;
        cuts += block->passes;
    }
    job->slots = weft_bwc_reserve(engine, BWC_POOL_SLOTS, slot_bytes);
    job->code = weft_bwc_reserve(engine, BWC_POOL_CODE, code_bytes);
    job->cuts = weft_bwc_reserve(engine, BWC_POOL_CUTS, cuts * (i64)sizeof(bwc_cut));
    send_blocks(engine, set);
    i64 items = send_order(engine, set);
    weft_bwc_run(engine, BWC_SPLIT_BLOCKS, job, job->count);
    weft_bwc_run(engine, BWC_ENCODE_BLOCKS, job, items);
    set->cut_count = cuts;
}

void weft_bwc_decode_blocks(bwc_engine *engine, bwc_block_set *set, const u8 *code)
{
    bwc_block_job *job = &set->job;
    i64 slot_bytes = 0;
    for (bwc_block *block = set->blocks; block < set->blocks + set->count; block++) {
        block->slot_at = slot_bytes;
        slot_bytes += block->passes ? bwc_slot_marks_at(block) : 0;
    }
    job->code = (u8 *)code;
    job->slots = weft_bwc_zeros(engine, BWC_POOL_SLOTS, slot_bytes);
    job->damaged = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof(u64));
    send_blocks(engine, set);
    weft_bwc_run(engine, BWC_DECODE_BLOCKS, job, send_order(engine, set));
    weft_bwc_run(engine, BWC_JOIN_BLOCKS, job, set->count);
    u64 damaged = job->is_resilient ? weft_bwc_fetch_number(engine, job->damaged) : 0;
    if (damaged)
        weft_bwc_damaged(engine->arena, "%llu code-blocks fail their check", damaged);
}
