#include "bwc/sample.h"

#include "bwc/kernels/values.h"

#include <stdlib.h>

enum { MOST_FILLS_ON_A_SIDE = 3 };

u64 weft_bwc_bits_of_order(u64 order, bool is_wide)
{
    u64 sign = bwc_sign_mask(is_wide);
    return order ^ (order & sign ? sign : sign | (sign - 1));
}

static int compare_sightings(const void *first, const void *second)
{
    u64 a = ((const bwc_sighting *)first)->order, b = ((const bwc_sighting *)second)->order;
    return (a > b) - (a < b);
}

/* Sorts them, and joins those of one value. Returns how many are left. */
static int join_sightings(bwc_sighting *items, int count, bool adds_hits)
{
    qsort(items, (size_t)count, sizeof *items, compare_sightings);
    int kept = 0;
    for (int k = 0; k < count; k++) {
        if (!kept || items[kept - 1].order != items[k].order) {
            items[kept++] = items[k];
            continue;
        }
        bwc_sighting *same = &items[kept - 1];
        same->hits = adds_hits ? same->hits + items[k].hits : WEFT_MAX(same->hits, items[k].hits);
        same->is_probe |= items[k].is_probe;
        same->is_refused |= items[k].is_refused;
    }
    return kept;
}

void weft_bwc_add_sightings(weft_arena *arena, bwc_sample *sample, const bwc_extremes *buckets)
{
    enum { LOW, HIGH, PROBE, KINDS };
    bwc_sighting *items = WEFT_NEW_ARRAY(arena, bwc_sighting, sample->count + KINDS * BWC_BUCKETS);
    u64 all_bits = 2 * bwc_sign_mask(sample->is_wide) - 1;
    int count = 0;
    for (const bwc_extremes *bucket = buckets; bucket < buckets + BWC_BUCKETS; bucket++) {
        const u64 orders[KINDS] = {bucket->inverted_low ^ all_bits, bucket->high, bucket->probe};
        for (int kind = 0; kind < KINDS && bucket->high && orders[kind]; kind++) {
            double value = bwc_value_of(weft_bwc_bits_of_order(orders[kind], sample->is_wide), sample->is_wide);
            items[count++] = (bwc_sighting){orders[kind], value, 1, kind == PROBE, false};
        }
    }
    count = join_sightings(items, count, true);
    if (sample->count) { /* A later measurement sees the same points again. */
        memcpy(items + count, sample->items, (size_t)sample->count * sizeof *items);
        count = join_sightings(items, count + sample->count, false);
    }
    sample->items = items;
    sample->count = count;
}

bool weft_bwc_is_conventional(double value)
{
    static const float values[] = {-99,    -99.9F,  -99.99F, -999,   -999.9F, -999.99F, -999.999F, -9999, -9999.9F,
                                   -99999, -999999, -32767,  -32768, 9999,    99999,    999999,    32767, 65535};
    for (int k = 0; k < WEFT_COUNT(values) && fabs(value) < 1e6; k++)
        if ((float)value == values[k])
            return true;
    return false;
}

double weft_bwc_half_distance(const bwc_sample *sample, int first, int last)
{
    return fabs(sample->items[last].value / 2 - sample->items[first].value / 2);
}

bwc_gap weft_bwc_judge_gap(const bwc_sample *sample, bwc_bulk bulk, int side)
{
    enum { VAST_RATIO = 1 << 16, FAR_FROM_A_CONSTANT = 1024, LEAST_VARIETY = 8, RANGES_WORTH_A_COUNT = 2 };
    const bwc_sighting *items = sample->items;
    int end = side < 0 ? bulk.first : bulk.last, beyond = side < 0 ? end : sample->count - 1 - end;
    if (!beyond)
        return BWC_GAP_OPEN;
    if (items[end + side].is_refused)
        return BWC_GAP_NONE;
    double range = weft_bwc_half_distance(sample, bulk.first, bulk.last);
    double gap = weft_bwc_half_distance(sample, end, end + side);
    double magnitude = fmax(1, fmax(fabs(items[bulk.first].value), fabs(items[bulk.last].value))) / 2;
    if (gap / VAST_RATIO >= magnitude)
        return BWC_GAP_VAST;
    if (range > 0 ? gap / BWC_FAR_RANGES >= range : gap / FAR_FROM_A_CONSTANT >= magnitude)
        return BWC_GAP_FAR;
    if (sample->count == 2 && magnitude >= 1e19) /* Two fill values, and no field. */
        return BWC_GAP_FAR;
    if (beyond > MOST_FILLS_ON_A_SIDE)
        return BWC_GAP_NONE;

    bool are_conventional = gap > 0.5, may_repeat = true; /* A count that runs up to 9999 leaves no gap. */
    for (int k = 1; k <= beyond; k++) {
        are_conventional = are_conventional && weft_bwc_is_conventional(items[end + k * side].value);
        may_repeat &= items[end + k * side].hits > 1 || gap / RANGES_WORTH_A_COUNT >= range;
    }
    if (are_conventional)
        return BWC_GAP_OPEN;
    /* A field of a few levels has such gaps of its own, and so has one whose levels grow by a factor of 1.5 or more. */
    bool is_dense =
        bulk.last - bulk.first >= LEAST_VARIETY && weft_bwc_half_distance(sample, end - side, end) < 0.3 * range;
    return may_repeat && is_dense && gap >= range / 2 ? BWC_GAP_NEAR : BWC_GAP_NONE;
}

bool weft_bwc_peel_bulk(const bwc_sample *sample, bwc_bulk *bulk)
{
    for (int dropped = 1; dropped <= 2 * MOST_FILLS_ON_A_SIDE && dropped < sample->count; dropped++) {
        for (int below = 0; below <= dropped; below++) {
            *bulk = (bwc_bulk){below, sample->count - 1 - (dropped - below)};
            if (weft_bwc_judge_gap(sample, *bulk, -1) && weft_bwc_judge_gap(sample, *bulk, 1))
                return true;
        }
    }
    return false;
}

static bool is_lone_probe(const bwc_sighting *sighting)
{
    return sighting->is_probe && sighting->hits == 1;
}

/* Outliers are few, so the probes have met hardly any; but they may be the extremes of every bucket. */
static bool grow_from(const bwc_sample *sample, int seed, bwc_gap least_gap, double least_half_range, bwc_bulk *bulk)
{
    enum { MOST_PROBES_BEYOND = 6, MOST_BEYOND_FOR_A_HIT = 3 };
    int hits = 0, probes_beyond = 0;
    for (int k = 0; k < sample->count; k++)
        probes_beyond += is_lone_probe(&sample->items[k]);
    *bulk = (bwc_bulk){seed, seed};
    for (int added = seed, beyond = sample->count - 1; beyond > 0; beyond--) {
        hits += sample->items[added].hits;
        probes_beyond -= is_lone_probe(&sample->items[added]);
        if (probes_beyond <= MOST_PROBES_BEYOND &&
            (beyond <= MOST_BEYOND_FOR_A_HIT * hits || least_gap == BWC_GAP_VAST) &&
            weft_bwc_half_distance(sample, bulk->first, bulk->last) > least_half_range) {
            bwc_gap below = weft_bwc_judge_gap(sample, *bulk, -1), above = weft_bwc_judge_gap(sample, *bulk, 1);
            if (WEFT_MIN(below, above) >= BWC_GAP_OPEN && WEFT_MAX(below, above) >= least_gap)
                return true;
        }
        bool goes_down = bulk->last == sample->count - 1 ||
                         (bulk->first > 0 && weft_bwc_half_distance(sample, bulk->first - 1, bulk->first) <
                                                 weft_bwc_half_distance(sample, bulk->last, bulk->last + 1));
        added = goes_down ? --bulk->first : ++bulk->last;
    }
    return false;
}

/* Where the field has few distinct values, the middle of the sample may be an outlier; its least magnitude is none. */
bool weft_bwc_grow_bulk(const bwc_sample *sample, double least_half_range, bwc_bulk *bulk)
{
    if (sample->count < 2)
        return false;
    int least = 0;
    for (int k = 0; k < sample->count; k++)
        if (fabs(sample->items[k].value) < fabs(sample->items[least].value))
            least = k;
    return grow_from(sample, least, BWC_GAP_VAST, least_half_range, bulk) ||
           grow_from(sample, sample->count / 2, BWC_GAP_OPEN, least_half_range, bulk);
}
