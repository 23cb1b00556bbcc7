#include "bwc/corrections.h"

#include "bwc/arrays.h"

enum { SHORT_STRETCH = 13, LONG_STRETCH = 14 }; /* As exponents. */

static bwc_correction_job start_job(bwc_engine *engine, const bwc_tile *tile, const bwc_box *region,
                                    bwc_value_job field)
{
    bwc_correction_job job = {.field = field, .points = (u32)weft_bwc_box_points(&tile->box)};
    weft_bwc_box_size(&tile->box, job.size);
    for (int axis = 0; axis < BWC_AXES; axis++)
        job.start[axis] = (int)(region->low[axis] - tile->box.low[axis]);
    i64 words = (bwc_ceil_div(job.points, 1 << LONG_STRETCH) << LONG_STRETCH) / BWC_MAP_WORD_POINTS;
    job.map = weft_bwc_zeros(engine, BWC_POOL_ENTRIES, words * (i64)sizeof(u64));
    job.counts = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof(u64));
    return job;
}

static void cut_stretches(const bwc_engine *engine, bwc_correction_job *job, int exponent)
{
    enum { WARPS_PER_UNIT = 8 }; /* The fewer lanes a warp has, the less they wait for each other. */
    i64 warps = WARPS_PER_UNIT * weft_device_describe(engine->device)->machine.units;
    job->stretch_points = 1U << exponent;
    job->stretches = (int)bwc_ceil_div(job->points, job->stretch_points);
    job->lanes = (int)WEFT_MIN(bwc_ceil_div(job->stretches, warps), engine->team);
}

/* A stretch costs three or four bytes, and takes its lane as long as it has corrections. */
bool weft_bwc_append_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_value_job compared, int parameter,
                                 bwc_span *body)
{
    enum { ALWAYS_EXACT = 2, STEPS_FOR_AN_EXACT_VALUE = 128, DENSE_GAP = 32 };
    bwc_correction_job job = start_job(engine, tile, &tile->box, compared);
    weft_bwc_run_box(engine, BWC_FIND_CORRECTIONS, &job.field.rows);
    u64 counts = weft_bwc_fetch_number(engine, job.counts);
    if (!counts || counts >> 32 > ALWAYS_EXACT + (u32)counts / STEPS_FOR_AN_EXACT_VALUE)
        return !counts;
    int exponent = (u32)counts > job.points / DENSE_GAP ? SHORT_STRETCH : LONG_STRETCH;
    cut_stretches(engine, &job, exponent);
    job.code = weft_bwc_reserve(engine, BWC_POOL_SLOTS, (i64)job.stretches * job.stretch_points / 2);
    job.places = weft_bwc_reserve(engine, BWC_POOL_CUTS, (job.stretches + 1) * (i64)sizeof *job.places);
    weft_bwc_clear(engine, job.counts, sizeof *job.counts);
    weft_bwc_run(engine, BWC_ENCODE_CORRECTIONS, &job, bwc_ceil_div(job.stretches, job.lanes));
    weft_bwc_scan(engine, job.places, job.stretches);
    if (weft_bwc_fetch_number(engine, job.counts))
        return false;
    u64 ends = weft_bwc_fetch_number(engine, job.places + job.stretches);
    const u8 head[] = {(u8)parameter, (u8)exponent};
    u8 *added = weft_bwc_lengthen(engine, BWC_POOL_BODY, body, (i64)(sizeof head + (ends >> 32) + (u32)ends));
    job.lengths = added + sizeof head;
    job.packed = job.lengths + (ends >> 32);
    weft_bwc_upload(engine, added, head, sizeof head);
    weft_bwc_run(engine, BWC_PACK_CORRECTIONS, &job, job.stretches);
    return true;
}

static void correct_parameter(bwc_engine *engine, bwc_correction_job job, bwc_reader *reader)
{
    int exponent = (int)weft_bwc_take(reader, 1);
    if (exponent < SHORT_STRETCH || exponent > LONG_STRETCH)
        weft_bwc_damaged(engine->arena, "corrections have impossible stretches");
    cut_stretches(engine, &job, exponent);
    u32 *starts = WEFT_NEW_ARRAY(engine->arena, u32, job.stretches + 1);
    for (int k = 0; k < job.stretches; k++) {
        u64 bytes = weft_bwc_take_number(reader);
        if (bytes > job.stretch_points / 2)
            weft_bwc_damaged(engine->arena, "a code of corrections is impossibly long");
        starts[k + 1] = starts[k] + (u32)bytes;
    }
    job.code = (u8 *)reader->bytes + reader->at;
    weft_bwc_skip(reader, starts[job.stretches]);
    job.starts = weft_bwc_send(engine, BWC_POOL_ORDER, starts, (job.stretches + 1) * (i64)sizeof *starts);
    weft_bwc_run(engine, BWC_DECODE_CORRECTIONS, &job, bwc_ceil_div(job.stretches, job.lanes));
    weft_bwc_run(engine, BWC_APPLY_CORRECTIONS, &job,
                 bwc_ceil_div(job.points, BWC_APPLIED_WORDS * BWC_MAP_WORD_POINTS));
    u64 damaged = weft_bwc_fetch_number(engine, job.counts);
    if (damaged)
        weft_bwc_damaged(engine->arena, "%llu codes of corrections do not end where they should", damaged);
}

bwc_reader weft_bwc_open_corrections(bwc_engine *engine, const bwc_tile *tile, bwc_span rest)
{
    bwc_reader reader = weft_bwc_reader(engine, rest);
    i64 head_bytes = 2 + 2 * (weft_bwc_box_points(&tile->box) >> SHORT_STRETCH);
    if (rest.count)
        weft_bwc_take_bytes(&reader, (u64)WEFT_MIN(head_bytes, rest.count));
    reader.at = 0;
    return reader;
}

void weft_bwc_apply_corrections(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, bwc_reader *reader)
{
    for (int least = 0; reader->at < reader->size;) {
        int parameter = (int)weft_bwc_take(reader, 1);
        if (parameter < least || parameter >= tile->format->parameters)
            weft_bwc_damaged(engine->arena, "corrections are of an unknown parameter, or are repeated");
        correct_parameter(engine, start_job(engine, tile, &view->box, weft_bwc_value_job(tile, view, parameter)),
                          reader);
        least = parameter + 1;
    }
}
