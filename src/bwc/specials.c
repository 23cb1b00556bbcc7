/* The pass that measures a tile's ranges also samples it. Only if the sample has a gap do further passes look for
 * values within the gap, and count those beyond it. */
#include "bwc/specials.h"

#include "bwc/kernels/values.h"
#include "bwc/sample.h"

typedef struct search {
    bwc_engine *engine;
    const bwc_tile *tile;
    const bwc_view *view;
    int parameter;
    i64 most_outliers;
    bwc_specials found;
    bwc_sample sample; /* Of the values that are still ordinary. It has their extremes. */
} search;

typedef enum { ACCEPTED, GAP_IS_NOT_EMPTY, REFUSED } verdict;

bwc_value_job weft_bwc_special_job(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                                   const bwc_specials *specials)
{
    bwc_value_job job = weft_bwc_value_job(tile, view, parameter);
    job.ordinary = specials->ordinary;
    job.base_bits = specials->base_bits;
    if ((job.listed_count = specials->listed_count))
        job.listed = weft_bwc_send(engine, BWC_POOL_LISTED, specials->listed, sizeof specials->listed);
    return job;
}

/* Every device has the same items, and so draws the same sample. A small tile has small items, to fill the buckets. */
static void launch_measure(bwc_engine *engine, bwc_value_job job, const bwc_tile *tile, bwc_extremes *buckets)
{
    enum { LEAST_POINTS = 8, MOST_POINTS = 2048, MOST_ROWS = 64 };
    int points = (int)WEFT_MAX(LEAST_POINTS, WEFT_MIN(weft_bwc_box_points(&tile->box) / BWC_BUCKETS, MOST_POINTS));
    job.extremes = buckets;
    weft_bwc_run_rows(engine, BWC_MEASURE_VALUES, &job.rows, points,
                      WEFT_MAX(1, WEFT_MIN(points / job.rows.size[0], MOST_ROWS)));
}

/* Returns the special values that the buckets count. */
static i64 take_buckets(search *s, const bwc_extremes *buckets)
{
    i64 count = 0;
    for (int k = 0; k < BWC_BUCKETS; k++)
        count += (i64)buckets[k].count;
    weft_bwc_add_sightings(s->engine->arena, &s->sample, buckets);
    return count;
}

static i64 measure(search *s, bwc_ordinary ordinary)
{
    i64 bytes = BWC_BUCKETS * sizeof(bwc_extremes);
    bwc_extremes *buckets = weft_bwc_zeros(s->engine, BWC_POOL_COUNTS, bytes);
    bwc_value_job job = weft_bwc_value_job(s->tile, s->view, s->parameter);
    job.ordinary = ordinary;
    launch_measure(s->engine, job, s->tile, buckets);
    return take_buckets(s, weft_bwc_fetch(s->engine, buckets, bytes));
}

static void count_outliers(const search *s, bwc_specials *specials)
{
    bwc_value_job job = weft_bwc_special_job(s->engine, s->tile, s->view, s->parameter, specials);
    job.extremes = weft_bwc_zeros(s->engine, BWC_POOL_COUNTS, sizeof *job.extremes);
    weft_bwc_run_box(s->engine, BWC_COUNT_LITERALS, &job.rows);
    const bwc_extremes *found = weft_bwc_fetch(s->engine, job.extremes, sizeof *job.extremes);
    specials->base_bits = found->count ? ~found->inverted_low : 0;
    specials->outliers = (i64)found->count;
}

static int count_beyond(const bwc_sample *sample, bwc_bulk bulk)
{
    return sample->count - (bulk.last + 1 - bulk.first);
}

/* A level of the field whose values differ by rounding is no set of fill values. */
static bool is_isolated(const bwc_sample *sample, int index)
{
    double margin = fabs(sample->items[index].value) * 0x1p-18;
    return (index == 0 || weft_bwc_half_distance(sample, index - 1, index) >= margin) &&
           (index == sample->count - 1 || weft_bwc_half_distance(sample, index, index + 1) >= margin);
}

/* Lists the values beyond the bulk, the commonest first. A probe counts twice, and mere extremes leave room for later
 * ones. */
static void list_beyond(const bwc_sample *sample, bwc_bulk bulk, bool is_vast, bwc_specials *specials)
{
    enum { FEW_LISTED = 7 };
    for (int hits = 3 * BWC_BUCKETS + 1; hits > 0; hits--) {
        int most = hits > 1 || count_beyond(sample, bulk) == 1 ? BWC_MAX_LISTED : FEW_LISTED;
        for (int k = 0; k < sample->count && specials->listed_count < most; k++)
            if (sample->items[k].hits + sample->items[k].is_probe == hits && (k < bulk.first || k > bulk.last) &&
                (is_vast || is_isolated(sample, k)))
                specials->listed[specials->listed_count++] =
                    weft_bwc_bits_of_order(sample->items[k].order, sample->is_wide);
    }
}

/* The order of the value that lies so many of the bulk's ranges beyond it. */
static u64 reach_beyond(const bwc_sample *sample, bwc_bulk bulk, int side, int ranges)
{
    double half_range = weft_bwc_half_distance(sample, bulk.first, bulk.last);
    double end = sample->items[side < 0 ? bulk.first : bulk.last].value;
    return bwc_ordered(
        bwc_bits_of(end + side * (half_range > 0 ? 2 * half_range : fmax(fabs(end), 1)) * ranges, sample->is_wide),
        sample->is_wide);
}

/* Ends the ordinary values just short of the sightings beyond the bulk, or after `ranges` of it if that is not 0. */
static bwc_ordinary around(const search *s, bwc_bulk bulk, int ranges)
{
    const bwc_sample *sample = &s->sample;
    bwc_ordinary ordinary = s->found.ordinary;
    if (bulk.first > 0)
        ordinary.low =
            WEFT_MAX(sample->items[bulk.first - 1].order + 1, ranges ? reach_beyond(sample, bulk, -1, ranges) : 0);
    if (bulk.last < sample->count - 1)
        ordinary.high =
            WEFT_MIN(sample->items[bulk.last + 1].order - 1, ranges ? reach_beyond(sample, bulk, 1, ranges) : ~0ULL);
    return ordinary;
}

static bwc_bulk bulk_within(const bwc_sample *sample, bwc_ordinary ordinary)
{
    bwc_bulk bulk = {0, sample->count - 1};
    while (sample->items[bulk.first].order < ordinary.low)
        bulk.first++;
    while (sample->items[bulk.last].order > ordinary.high)
        bulk.last--;
    return bulk;
}

/* An outlier costs more than its raw bits, which pays for many only where they would leave nothing of the rest. */
static i64 allowed_outliers(const search *s, bool is_vast)
{
    enum { ALWAYS = 16, AMONG_FAR = 1024, AMONG_VAST = 32 };
    i64 points = weft_bwc_box_points(&s->tile->box);
    return WEFT_MAX(ALWAYS, WEFT_MIN(points / (is_vast ? AMONG_VAST : AMONG_FAR), s->most_outliers));
}

/* Measures the values around a proposed bulk, and keeps only those if its gaps hold. Updates the bulk. */
static verdict try_bulk(search *s, bwc_bulk *bulk, int ranges)
{
    enum { LEAST_REPEATS = 8 };
    bwc_sample *sample = &s->sample;
    bwc_specials next = s->found;
    next.ordinary = around(s, *bulk, ranges);
    next.count = measure(s, next.ordinary);
    *bulk = bulk_within(sample, next.ordinary);
    bwc_gap below = weft_bwc_judge_gap(sample, *bulk, -1), above = weft_bwc_judge_gap(sample, *bulk, 1);
    bwc_ordinary needed = around(s, *bulk, BWC_FAR_RANGES);
    if (!below || !above || needed.low < next.ordinary.low || needed.high > next.ordinary.high)
        return GAP_IS_NOT_EMPTY;

    int beyond = count_beyond(sample, *bulk);
    bool is_vast = WEFT_MAX(below, above) == BWC_GAP_VAST;
    i64 added = next.count - s->found.count;
    if (WEFT_MIN(below, above) == BWC_GAP_NEAR && added < LEAST_REPEATS * beyond)
        return REFUSED;
    list_beyond(sample, *bulk, is_vast, &next);
    bool is_all_known = !ranges && beyond == 1 && next.listed_count > s->found.listed_count;
    if (!is_all_known)
        count_outliers(s, &next);
    if (next.outliers > WEFT_MAX(s->found.outliers, allowed_outliers(s, is_vast)))
        return REFUSED;

    s->found = next;
    sample->items += bulk->first;
    sample->count -= beyond;
    for (int k = 0; k < sample->count; k++)
        sample->items[k].is_refused = false;
    return ACCEPTED;
}

/* Among few distinct sightings, the field may be hidden between the extremes. Returns whether this shows more. */
static bool look_within(search *s)
{
    enum { FEW = 3 };
    int count = s->sample.count;
    if (count < 2 || count > FEW || s->sample.items[0].order + 1 == s->sample.items[count - 1].order)
        return false;
    measure(s, (bwc_ordinary){s->sample.items[0].order + 1, s->sample.items[count - 1].order - 1,
                              s->found.ordinary.fill_bits});
    return s->sample.count > count;
}

/* The sample's bulk is narrower than the true one. But much of a gap must stay out, or the measurement would show only
 * the next few of many outliers. */
static int ranges_to_measure(const bwc_sample *sample, bwc_bulk bulk)
{
    bool is_vast = WEFT_MAX(weft_bwc_judge_gap(sample, bulk, -1), weft_bwc_judge_gap(sample, bulk, 1)) == BWC_GAP_VAST;
    return count_beyond(sample, bulk) == 1 ? 0 : BWC_FAR_RANGES * (is_vast ? 256 : 4);
}

static void shrink_to_bulk(search *s)
{
    enum { MOST_TRIES = 16, MOST_GROWN = 6 };
    bwc_sample *sample = &s->sample;
    double least_half_range = -1;
    for (int tries = 0, grown = 0; tries < MOST_TRIES; tries++) {
        bwc_bulk bulk;
        if (grown < MOST_GROWN && weft_bwc_grow_bulk(sample, least_half_range, &bulk)) {
            grown++;
            if (try_bulk(s, &bulk, ranges_to_measure(sample, bulk)) == REFUSED)
                least_half_range = weft_bwc_half_distance(sample, bulk.first, bulk.last);
        } else if (!weft_bwc_peel_bulk(sample, &bulk)) {
            if (!look_within(s))
                return;
        } else if (try_bulk(s, &bulk, 0) == REFUSED) {
            if (bulk.first > 0)
                sample->items[bulk.first - 1].is_refused = true;
            if (bulk.last < sample->count - 1)
                sample->items[bulk.last + 1].is_refused = true;
        }
    }
}

/* No gap shows a fill value amid the field's own values. A conventional one takes the place of the declared one. */
static void find_inner_fill(search *s)
{
    enum { LEAST_MAGNITUDE = 999 }; /* A field of whole numbers has -99 all too often. */
    const bwc_sample *sample = &s->sample;
    if (s->tile->format->has_fill || s->found.listed_count >= BWC_MAX_LISTED)
        return;
    for (const bwc_sighting *each = sample->items + 1; each < sample->items + sample->count - 1; each++) {
        if (each->hits > 1 && fabs(each->value) >= LEAST_MAGNITUDE && weft_bwc_is_conventional(each->value)) {
            s->found.ordinary.fill_bits = weft_bwc_bits_of_order(each->order, sample->is_wide);
            s->found.listed[s->found.listed_count++] = s->found.ordinary.fill_bits;
            s->found.count = measure(s, s->found.ordinary);
            return;
        }
    }
}

bwc_specials *weft_bwc_find_specials(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, u64 unwritten_bits,
                                     i64 most_outliers)
{
    const bwc_format *format = tile->format;
    i64 count = format->parameters * BWC_BUCKETS, bytes = count * (i64)sizeof(bwc_extremes);
    bwc_extremes *buckets = weft_bwc_zeros(engine, BWC_POOL_COUNTS, bytes);
    for (int parameter = 0; parameter < format->parameters; parameter++)
        launch_measure(engine, weft_bwc_value_job(tile, view, parameter), tile, buckets + parameter * BWC_BUCKETS);
    buckets = weft_copy(engine->arena, weft_bwc_fetch(engine, buckets, bytes), (size_t)count, sizeof *buckets);

    bwc_specials *all = WEFT_NEW_ARRAY(engine->arena, bwc_specials, format->parameters);
    for (int parameter = 0; parameter < format->parameters; parameter++) {
        search s = {engine,    tile,          view,
                    parameter, most_outliers, .sample.is_wide = format->value_bytes == sizeof(double)};
        s.found = (bwc_specials){.ordinary = weft_bwc_all_finite(format),
                                 .count = take_buckets(&s, buckets + parameter * BWC_BUCKETS),
                                 .listed = {unwritten_bits},
                                 .listed_count = unwritten_bits != 0,
                                 .unwritten_bits = unwritten_bits};
        shrink_to_bulk(&s);
        find_inner_fill(&s);
        all[parameter] = s.found;
        tile->ranges[2 * parameter] = s.sample.count ? s.sample.items[0].value : 0;
        tile->ranges[2 * parameter + 1] = s.sample.count ? s.sample.items[s.sample.count - 1].value : 0;
    }
    return all;
}
