/* The body of the fast stream: each parameter's step, the bytes of each bundle and of each strand, and the code. */
#include "bwc/body.h"

typedef struct strand_plan {
    bwc_strand_job job;
    i64 bundles, head_bytes; /* The head is what comes before the strands' lengths. */
    int wanted_count;        /* The strands up to the resolution that was asked for. */
} strand_plan;

enum { STRAND_QUADS = 512 }; /* The usual length. Fewer, longer strands cost less, and keep a GPU less busy. */

static i64 nearest_share(i64 count, i64 divisor)
{
    return WEFT_MAX(1, (count + divisor / 2) / divisor);
}

static bwc_strand_band cut_band(const bwc_band *band, i64 origin, float step, bwc_strand_job *job)
{
    bwc_strand_band cut = {
        .origin = band->origin + origin, .first_strand = job->count, .orientation = band->orientation};
    cut.step = step * (float)(1 / band->gain);
    weft_bwc_box_size(&band->box, cut.size);
    i64 rows = (i64)cut.size[1] * cut.size[2] * cut.size[3];
    cut.rows = (int)bwc_ceil_div(rows, nearest_share(rows, STRAND_QUADS));
    cut.columns = (int)WEFT_MIN(nearest_share(STRAND_QUADS, cut.rows), bwc_ceil_div(cut.size[0], BWC_QUAD));
    cut.across = (int)bwc_ceil_div(cut.size[0], BWC_QUAD * cut.columns);
    job->slot_bytes = WEFT_MAX(job->slot_bytes, (cut.rows * cut.columns * BWC_MOST_QUAD_BYTES / 4 + 3) * 4);
    job->count += cut.across * (int)bwc_ceil_div(rows, cut.rows);
    return cut;
}

static strand_plan plan_strands(bwc_engine *engine, const bwc_tile *tile, void *grid, const float *steps, int finest)
{
    strand_plan plan = {.job = {.grid = grid, .steps = {1}}};
    memcpy(plan.job.strides, tile->strides, sizeof tile->strides);
    WEFT_LIST(bwc_strand_band) cuts = {0};
    for (int resolution = 0; resolution <= tile->depth; resolution++) {
        bwc_band bands[BWC_MAX_BANDS];
        int count = weft_bwc_bands(tile, resolution, bands);
        for (int parameter = 0; parameter < tile->format->parameters; parameter++)
            for (int k = 0; k < count; k++)
                if (weft_bwc_box_points(&bands[k].box))
                    WEFT_PUSH(engine->arena, cuts,
                              cut_band(&bands[k], 2 * parameter * tile->volume, steps[parameter], &plan.job));
        if (resolution == finest)
            plan.wanted_count = plan.job.count;
    }
    plan.job.bands = weft_bwc_send(engine, BWC_POOL_UNITS, cuts.items, cuts.count * (i64)sizeof *cuts.items);
    plan.job.band_count = cuts.count;
    plan.bundles = bwc_ceil_div(plan.job.count, BWC_BUNDLE);
    plan.head_bytes = 4 * (tile->format->parameters + plan.bundles);
    return plan;
}

/* The search is over levels: a step's bits, which are nearly its logarithm. */
enum { OCTAVE = 1 << 23, FINEST_LEVEL = (127 - 24) * OCTAVE, COARSEST_LEVEL = (127 + 20) * OCTAVE };

typedef struct sample {
    i64 level;
    double bytes;
} sample;

/* Where the bytes would reach the target. They fall linearly with the level at high rates, and exponentially at low
 * ones; their root is nearly straight over both. */
static i64 interpolate(sample fine, sample coarse, double target)
{
    double fall = sqrt(fine.bytes) - sqrt(coarse.bytes),
           share = fall > 0 ? (sqrt(fine.bytes) - sqrt(target)) / fall : 0;
    i64 level = fine.level + (i64)(WEFT_MAX(-1, WEFT_MIN(share, 2)) * (double)(coarse.level - fine.level));
    return WEFT_MAX(FINEST_LEVEL, WEFT_MIN(level, COARSEST_LEVEL));
}

/* Estimates the bytes at each of several levels, from about so many segments. */
static void try_levels(bwc_engine *engine, bwc_strand_job job, int wanted, i64 first, i64 spacing, sample *found)
{
    i64 segments = (i64)job.count * BWC_SEGMENTS;
    job.every = (int)(segments / wanted) | 1;
    for (int k = 0; k < job.trials; k++)
        job.steps[k] = bwc_bits_float((u32)(first + k * spacing));
    i64 taken = bwc_ceil_div(segments - job.every / 2, job.every);
    job.totals = weft_bwc_zeros(engine, BWC_POOL_COUNTS, BWC_TRIAL_COUNTERS * sizeof(u64));
    weft_bwc_run(engine, BWC_TRY_STRANDS, &job, bwc_ceil_div(taken * job.trials, engine->team));
    const u64 *totals = weft_bwc_fetch(engine, job.totals, BWC_TRIAL_COUNTERS * sizeof(u64));
    double scale = (double)segments / (double)taken / 8;
    for (int k = 0; k < job.trials; k++) {
        u64 bits = 0;
        for (int counter = k; counter < BWC_TRIAL_COUNTERS; counter += BWC_MAX_TRIALS)
            bits += totals[counter];
        found[k] = (sample){first + k * spacing, (double)bits * scale};
    }
}

/* The finer of the two neighbours that lie around the target. */
static const sample *bracket(const sample *samples, int count, double target)
{
    int fine = 0;
    while (fine + 2 < count && samples[fine + 1].bytes > target)
        fine++;
    return samples + fine;
}

/* The wide trials are the points of the curve, from that of the finest level up. */
enum { WIDE_TRIALS = 16, WIDE_SPACING = BWC_CURVE_OCTAVES * OCTAVE };
enum { FINEST_POINT = ((127 + BWC_CURVE_TOP) * OCTAVE - FINEST_LEVEL) / WIDE_SPACING };

static void trace_curve(bwc_engine *engine, bwc_strand_job job, bwc_curve *curve)
{
    enum { FEW_SEGMENTS = 1024 };
    sample found[WIDE_TRIALS];
    job.trials = WIDE_TRIALS;
    try_levels(engine, job, FEW_SEGMENTS, FINEST_LEVEL, WIDE_SPACING, found);
    for (int point = FINEST_POINT + 1 - WIDE_TRIALS; point < BWC_CURVE_POINTS; point++)
        curve->bytes[point] = found[WEFT_MAX(FINEST_POINT - point, 0)].bytes;
    curve->is_known = true;
}

/* Returns the bytes of each bundle, and sets their sum. */
static const u64 *encode_at(bwc_engine *engine, strand_plan *plan, float step, i64 *bytes)
{
    bwc_strand_job *job = &plan->job;
    job->steps[0] = step;
    job->totals = weft_bwc_zeros(engine, BWC_POOL_COUNTS, plan->bundles * (i64)sizeof(u64));
    weft_bwc_run(engine, BWC_ENCODE_STRANDS, job, bwc_ceil_div(job->count, engine->team));
    const u64 *totals = weft_bwc_fetch(engine, job->totals, plan->bundles * (i64)sizeof(u64));
    *bytes = 0;
    for (i64 bundle = 0; bundle < plan->bundles; bundle++)
        *bytes += (i64)totals[bundle];
    return totals;
}

/* The curve and a round of trials find a level that nearly always serves. If it does not, whole encodings close in. */
static const u64 *encode_to_budget(bwc_engine *engine, strand_plan *plan, bwc_goal *goal, i64 *bytes)
{
    enum { MANY_SEGMENTS = 32768, NARROW_TRIALS = 2, NARROW_SPACING = OCTAVE / 4, TRIES = 24 };
    const double aim = 0.994;
    i64 budget = goal->budgets[0] - goal->empty_bytes;
    double target = aim * (double)WEFT_MAX(budget, 0),
           least = fmin(0.986 * (double)budget, (double)(budget - goal->spare_bytes));
    sample wide[WIDE_TRIALS], narrow[NARROW_TRIALS];
    for (int k = 0; k < WIDE_TRIALS; k++)
        wide[k] = (sample){FINEST_LEVEL + k * WIDE_SPACING, goal->curve->bytes[FINEST_POINT - k]};
    const sample *around = bracket(wide, WIDE_TRIALS, target);
    i64 level = interpolate(around[0], around[1], target);
    plan->job.trials = NARROW_TRIALS;
    try_levels(engine, plan->job, MANY_SEGMENTS, level - NARROW_SPACING / 2, NARROW_SPACING, narrow);
    level = interpolate(narrow[0], narrow[1], target);

    sample fine = {FINEST_LEVEL - 1, -1}, coarse = {COARSEST_LEVEL, -1}; /* Bytes below 0 are not known. */
    for (int attempt = 0; attempt < TRIES && budget > 0 && fine.level + 1 < coarse.level; attempt++) {
        if (level <= fine.level || level >= coarse.level || attempt % 4 == 3)
            level = (fine.level + coarse.level + 1) / 2;
        const u64 *totals = encode_at(engine, plan, bwc_bits_float((u32)level), bytes);
        goal->is_sated = *bytes <= budget && level == FINEST_LEVEL;
        if (goal->is_sated || (*bytes <= budget && (double)*bytes >= least))
            return totals;
        sample found = {level, (double)*bytes};
        *(*bytes > budget ? &fine : &coarse) = found;
        sample beside = {level + NARROW_SPACING, found.bytes * narrow[1].bytes / WEFT_MAX(narrow[0].bytes, 1)};
        level = fine.bytes >= 0 && coarse.bytes >= 0 ? interpolate(fine, coarse, target)
                                                     : interpolate(found, beside, target);
    }
    return encode_at(engine, plan, bwc_bits_float((u32)coarse.level), bytes);
}

bwc_span weft_bwc_encode_fast(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_goal *goal)
{
    float steps[WEFT_BWC_MAX_PARAMETERS];
    for (int parameter = 0; parameter < tile->format->parameters; parameter++)
        steps[parameter] = (float)goal->steps[parameter];
    strand_plan plan = plan_strands(engine, tile, grid, steps, tile->depth);
    bwc_strand_job *job = &plan.job;
    job->slots = weft_bwc_reserve(engine, BWC_POOL_SLOTS, (i64)job->count * job->slot_bytes);
    job->lengths = weft_bwc_reserve(engine, BWC_POOL_CUTS, 2LL * job->count);
    i64 code_at = plan.head_bytes + 2LL * job->count, code_bytes;
    goal->empty_bytes = code_at;
    if (goal->curve && !goal->curve->is_known)
        trace_curve(engine, *job, goal->curve);
    if (goal->curve && !goal->budgets)
        return (bwc_span){0};
    const u64 *totals =
        goal->budgets ? encode_to_budget(engine, &plan, goal, &code_bytes) : encode_at(engine, &plan, 1, &code_bytes);

    bwc_writer head = {.arena = engine->arena};
    for (int parameter = 0; parameter < tile->format->parameters; parameter++)
        weft_bwc_put(&head, bwc_float_bits(steps[parameter] * job->steps[0]), 4);
    i64 *starts = WEFT_NEW_ARRAY(engine->arena, i64, plan.bundles + 1);
    for (i64 bundle = 0; bundle < plan.bundles; bundle++)
        starts[bundle + 1] = starts[bundle] + (i64)totals[bundle];
    u8 *body = weft_bwc_reserve(engine, BWC_POOL_BODY, code_at + code_bytes);
    job->starts = weft_bwc_send(engine, BWC_POOL_ORDER, starts, (plan.bundles + 1) * (i64)sizeof *starts);
    job->bundle_bytes = body + head.count;
    job->code = body + code_at;
    weft_bwc_upload(engine, body, head.bytes, head.count);
    weft_bwc_run(engine, BWC_PACK_STRANDS, job, job->count);
    return (bwc_span){body, code_at + code_bytes, true};
}

i64 weft_bwc_decode_fast(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_span body, const bwc_part *part)
{
    float steps[WEFT_BWC_MAX_PARAMETERS];
    int parameters = tile->format->parameters;
    bwc_reader head = weft_bwc_reader(engine, body);
    for (int parameter = 0; parameter < parameters; parameter++)
        steps[parameter] = bwc_bits_float((u32)weft_bwc_take(&head, 4));
    strand_plan plan = plan_strands(engine, tile, grid, steps, part->resolution);
    bwc_strand_job *job = &plan.job;
    i64 *starts = WEFT_NEW_ARRAY(engine->arena, i64, plan.bundles + 1), code_at = plan.head_bytes + 2LL * job->count;
    for (i64 bundle = 0; bundle < plan.bundles; bundle++)
        starts[bundle + 1] = starts[bundle] + (i64)weft_bwc_take(&head, 4);
    i64 end = code_at + starts[plan.bundles];
    if (end > body.count || (end < body.count && !tile->format->has_corrections))
        weft_bwc_damaged(engine->arena, "a tile's strands do not add up to its body");
    job->starts = weft_bwc_send(engine, BWC_POOL_ORDER, starts, (plan.bundles + 1) * (i64)sizeof *starts);
    job->lengths = (u8 *)body.bytes + plan.head_bytes;
    job->code = (u8 *)body.bytes + code_at;
    job->totals = weft_bwc_zeros(engine, BWC_POOL_COUNTS, sizeof(u64));
    job->count = plan.wanted_count;
    weft_bwc_run(engine, BWC_DECODE_STRANDS, job, bwc_ceil_div(job->count, engine->team));
    u64 damaged = weft_bwc_fetch_number(engine, job->totals);
    if (damaged)
        weft_bwc_damaged(engine->arena, "%llu strands do not end where they should", damaged);
    return end;
}
