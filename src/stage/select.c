/* The first records of a long row, or the one of a given rank, in linear time. */
#include "stage/keyed.h"
#include "stage/rank.h"

enum {
    LEAST_FAN = 4,
    MOST_FAN = 16,
    COMPARISONS_OF_A_RECORD = 4,   /* What the ranking of candidates may cost, for each record of the row. */
    COMPARISONS_OF_A_GATHER = 128, /* What else a round costs, for each candidate. */
    COMPARISONS_AT_THE_LIMIT = 256,
    ALIGNED_RECORDS = 8,
    DIGIT_BITS = 3,
    LEAST_TALLIED = 1024,
    TALLIED_CHUNK = 16384
};

static int64_t longest(const weft_expr *length)
{
    return WEFT_MIN(length->most, INT32_MAX);
}

bool weft_suits_tournament(const weft_expr *length, const weft_expr *count)
{
    return count->most <= WEFT_MOST_COUNTED / LEAST_FAN && longest(length) > 2 * LEAST_FAN * count->most;
}

static weft_record lesser(const weft_ranking *r, weft_record a, weft_record b)
{
    return a.packed ? weft_unpack_record(r, weft_min(r->ir, a.packed, b.packed))
                    : weft_choose_record(r, weft_precedes(r, a, b), a, b);
}

/* Past the end of the list there is one that comes after every real record. */
static weft_record padded_record(const weft_ranking *r, weft_records list, const weft_expr *at)
{
    weft_record last = weft_make_record(r, weft_key_constant(r, UINT64_MAX), weft_int(r->ir, UINT32_MAX));
    return weft_choose_record(r, weft_lt(r->ir, at, list.index->hi), weft_record_at(r, list, at), last);
}

typedef struct {
    const weft_ranking *r;
    int count, fan;
    const weft_expr *length; /* Of the row. */
    weft_exprs groups;       /* Their number in each round so far. */
} tournament;

/* A dynamic length is seldom near its limit, so its rounds end once counting would be no disaster even there. */
static bool is_final(const tournament *t, const weft_expr *left, int64_t shrinking)
{
    int64_t gathered = (int64_t)t->count * t->fan, most = WEFT_MIN(left->most, INT32_MAX / shrinking);
    return most * most <= gathered * (gathered + COMPARISONS_OF_A_GATHER) ||
           (t->length->most > INT32_MAX && most * most <= (int64_t)INT32_MAX * COMPARISONS_AT_THE_LIMIT);
}

/* The first `count` records lie in the `count` groups with the best winners. A group takes every so-manyth record, so
 * that neighbouring groups read neighbouring records, and a winner's place tells its group in every round. */
static weft_records play_round(tournament *t, weft_records list, int64_t shrinking)
{
    const weft_ranking *r = t->r;
    weft_ir *ir = r->ir;
    const weft_expr *length = list.index->hi, *count = weft_int(ir, t->count);
    if (is_final(t, length, shrinking))
        return weft_sort_by_counting(r, list, count);
    const weft_expr *groups =
        weft_is_const(length)
            ? weft_muli(ir, weft_ceil_div(ir, length, (int64_t)t->fan * ALIGNED_RECORDS), ALIGNED_RECORDS)
            : weft_ceil_div(ir, t->length, shrinking * t->fan);
    WEFT_PUSH(ir->arena, t->groups, groups);
    int round = t->groups.count;
    weft_records winners = {weft_rank_index(r, "group", groups), {0}};
    for (int k = 0; k < t->fan; k++) {
        weft_record rival = padded_record(r, list, weft_add(ir, weft_muli(ir, groups, k), winners.index->expr));
        winners.each = k ? lesser(r, winners.each, rival) : rival;
    }
    winners = weft_store_records(r, "winners", winners, "finds the winner of each group");
    weft_records best = play_round(t, winners, shrinking * t->fan);

    const weft_var *index = weft_rank_index(r, "at", weft_muli(ir, best.index->hi, t->fan));
    const weft_expr *group = weft_divi(ir, weft_record_at(r, best, weft_divi(ir, index->expr, t->fan)).tag, 2);
    for (int k = 0; k < round; k++)
        group = weft_mod(ir, group, t->groups.items[k]);
    const weft_expr *at = weft_add(ir, weft_mul(ir, weft_modi(ir, index->expr, t->fan), groups), group);
    weft_records candidates = {index, padded_record(r, list, at)};
    candidates = weft_store_records(r, "candidates", candidates, "gathers the groups with the best winners");
    return weft_sort_by_counting(r, candidates, weft_min(ir, count, length));
}

weft_records weft_hold_tournament(const weft_ranking *r, weft_records list, int count)
{
    tournament t = {r, count, MOST_FAN, list.index->hi, {0}};
    int64_t most = longest(list.index->hi);
    while (t.fan > LEAST_FAN && (count * t.fan > WEFT_MOST_COUNTED ||
                                 (int64_t)count * t.fan * count * t.fan > COMPARISONS_OF_A_RECORD * most))
        t.fan /= 2;
    return play_round(&t, list, 1);
}

typedef struct {
    const weft_expr *key, *below; /* The key of a rank, and the number of lesser ones. */
} threshold;

static threshold store_threshold(const weft_ranking *r, const weft_var *axis, threshold found, const weft_expr *guard)
{
    threshold stored = {weft_new_rows(r, "threshold", found.key->type, NULL),
                        weft_new_rows(r, "below", WEFT_I32, NULL)};
    weft_stage *stage = weft_begin_rank_stage(r, axis, NULL);
    weft_store_at(r, stage, stored.key, found.key, guard);
    weft_store_at(r, stage, stored.below, found.below, guard);
    weft_end_rank_stage(r, stage, "finds a digit of the key of a rank");
    return stored;
}

/* Radix selection. Each stage counts the keys below each value that the next digit may have. */
static threshold try_digits(const weft_ranking *r, weft_records list, const weft_expr *rank)
{
    weft_ir *ir = r->ir;
    const weft_expr *least = weft_key_constant(r, 0);
    threshold found = {least, weft_truth(ir, false)};
    rank = weft_convert(ir, WEFT_I32, rank);
    for (int left = weft_key_bits(r); left > 0; left -= DIGIT_BITS) {
        int shift = WEFT_MAX(left - DIGIT_BITS, 0), count = (1 << (left - shift)) - 1;
        const weft_expr *trials[1 << DIGIT_BITS], *terms[1 << DIGIT_BITS];
        for (int k = 0; k < count; k++) {
            trials[k] = weft_add(ir, found.key, weft_sub(ir, weft_key_constant(r, (uint64_t)(k + 1) << shift), least));
            terms[k] = weft_lt(ir, list.each.key, trials[k]);
        }
        const weft_expr **below = weft_sums_until(ir, list.index, list.index->hi, count, terms);
        for (int k = 0; k < count; k++) {
            const weft_expr *is_reached = weft_le(ir, below[k], rank);
            found = (threshold){weft_select(ir, is_reached, trials[k], found.key),
                                weft_select(ir, is_reached, below[k], found.below)};
        }
        found = store_threshold(r, NULL, found, NULL);
    }
    return found;
}

/* Counts the keys by one digit, into `tally`. Those whose higher digits are less than the threshold's count as having
 * the first digit, and those with greater ones as having the last. */
static void tally_digit(const weft_ranking *r, weft_records list, const weft_expr *least, int shift,
                        const weft_var *digit, const weft_expr *tally)
{
    weft_ir *ir = r->ir;
    const weft_expr *length = list.index->hi;
    int64_t steps = WEFT_MIN(length->most, TALLIED_CHUNK);
    const weft_var *chunk = weft_rank_index(r, "chunk", weft_ceil_div(ir, length, steps));
    const weft_var *step = weft_rank_index(r, "at", weft_int(ir, steps));
    const weft_expr *at = weft_add(ir, weft_muli(ir, chunk->expr, steps), step->expr);
    const weft_expr *key = weft_record_at(r, list, at).key;
    if (shift + WEFT_KEY_BITS < weft_key_bits(r)) {
        const weft_expr *rest = weft_convert(ir, key->type, weft_int(ir, ((int64_t)WEFT_KEYS << shift) - 1));
        key = weft_min(ir, weft_max(ir, key, least), weft_operate2(ir, WEFT_OP_BIT_OR, least, rest));
    }
    key = weft_select(ir, weft_lt(ir, at, length), weft_key_digit(r, key, shift, WEFT_KEY_BITS),
                      weft_convert(ir, WEFT_I32, weft_int(ir, WEFT_KEYS - 1)));
    const weft_expr *count = weft_count_key(ir, step, key, weft_convert(ir, WEFT_I32, digit->expr));
    bool adds = length->most > steps;
    weft_stage *stage = weft_begin_rank_stage(r, chunk, digit);
    weft_store_at(r, stage, tally, count, adds ? weft_lt(ir, weft_truth(ir, false), count) : NULL);
    WEFT_EACH (store, stage->stores)
        store->adds = adds;
    weft_end_rank_stage(r, stage, "counts the keys by a digit");
}

/* Radix selection with wide digits, which a count by key and a scan of the counts settle. */
static threshold tally_digits(const weft_ranking *r, weft_records list, const weft_expr *rank)
{
    weft_ir *ir = r->ir;
    const weft_expr *zero = weft_truth(ir, false);
    threshold found = {weft_key_constant(r, 0), zero};
    const weft_var *digit = weft_rank_index(r, "digit", weft_int(ir, WEFT_KEYS));
    const weft_expr *tallies[64 / WEFT_KEY_BITS];
    int digits = weft_key_bits(r) / WEFT_KEY_BITS;
    weft_stage *clearing = weft_begin_rank_stage(r, digit, NULL);
    for (int k = 0; k < digits; k++) {
        tallies[k] = weft_new_rows(r, "tally", WEFT_I32, digit);
        weft_store_at(r, clearing, tallies[k], zero, NULL);
    }
    if (list.index->hi->most > TALLIED_CHUNK)
        weft_end_rank_stage(r, clearing, "clears the counts");
    rank = weft_convert(ir, WEFT_I32, rank);
    for (int k = digits - 1; k >= 0; k--) {
        tally_digit(r, list, found.key, k * WEFT_KEY_BITS, digit, tallies[k]);
        const weft_expr *end = *weft_sums_until(ir, digit, weft_addi(ir, digit->expr, 1), 1, &tallies[k]);
        const weft_expr *start = weft_sub(ir, end, tallies[k]),
                        *place = weft_muli(ir, digit->expr, (int64_t)1 << k * WEFT_KEY_BITS);
        threshold next = {weft_add(ir, found.key, weft_convert(ir, found.key->type, place)),
                          weft_select(ir, weft_eqi(ir, digit->expr, 0), found.below, start)};
        found = store_threshold(r, digit, next, weft_within(ir, rank, start, end));
    }
    return found;
}

/* The counts cost too much for a row that may be short, and an export takes them step by step. */
static threshold find_threshold(const weft_ranking *r, weft_records list, const weft_expr *rank)
{
    bool tallies = list.index->hi->least >= LEAST_TALLIED && !r->p->keeps_loops && r->row_count < WEFT_MOST_RANKED_ROWS;
    return (tallies && weft_decide_value(r->p, WEFT_TALLY, r->name, 1) ? tally_digits : try_digits)(r, list, rank);
}

/* How many records up to this one have a key that is equal to the threshold, and how many a lesser one. */
static const weft_expr **count_so_far(weft_ir *ir, weft_records list, threshold at, int count)
{
    const weft_expr *terms[] = {weft_eq(ir, list.each.key, at.key), weft_lt(ir, list.each.key, at.key)};
    const weft_expr **sums = weft_sums_until(ir, list.index, weft_addi(ir, list.index->expr, 1), count, terms);
    for (int k = 0; k < count; k++)
        sums[k] = weft_convert(ir, WEFT_I64, sums[k]);
    return sums;
}

weft_record weft_select_record(const weft_ranking *r, weft_records list, const weft_expr *rank)
{
    weft_ir *ir = r->ir;
    threshold found = find_threshold(r, list, rank);
    const weft_expr *tag = weft_new_rows(r, "tag", WEFT_U32, NULL);
    const weft_expr *own_rank =
        weft_add(ir, weft_convert(ir, WEFT_I64, found.below), weft_addi(ir, *count_so_far(ir, list, found, 1), -1));
    weft_stage *stage = weft_begin_rank_stage(r, list.index, NULL);
    weft_store_at(r, stage, tag, list.each.tag,
                  weft_and(ir, weft_eq(ir, list.each.key, found.key), weft_eq(ir, own_rank, rank)));
    weft_end_rank_stage(r, stage, "finds the place of a rank among equal keys");
    return (weft_record){found.key, weft_convert(ir, WEFT_I64, tag), NULL};
}

weft_records weft_select_records(const weft_ranking *r, weft_records list, const weft_expr *count)
{
    weft_ir *ir = r->ir;
    threshold found = find_threshold(r, list, weft_addi(ir, count, -1));
    const weft_expr **so_far = count_so_far(ir, list, found, 2);
    const weft_expr *room = weft_sub(ir, count, weft_convert(ir, WEFT_I64, found.below)); /* For equal keys. */
    const weft_expr *is_taken = weft_select(ir, weft_eq(ir, list.each.key, found.key), weft_le(ir, so_far[0], room),
                                            weft_lt(ir, list.each.key, found.key));
    weft_records taken = weft_new_records(r, "taken", count);
    weft_stage *stage = weft_begin_rank_stage(r, list.index, NULL);
    weft_store_record(r, stage, taken, weft_addi(ir, weft_add(ir, so_far[1], weft_min(ir, so_far[0], room)), -1),
                      list.each, is_taken);
    weft_end_rank_stage(r, stage, "keeps the records up to a rank");
    return taken;
}
