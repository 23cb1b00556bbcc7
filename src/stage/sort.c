/* Three ways to sort: a network for a few keys in registers, counting for a short row, and a radix sort. */
#include "stage/rank.h"

enum {
    DIGIT_BITS = 4,
    DIGITS = 1 << DIGIT_BITS,
    CHUNK = 128, /* A byte can count the records of one. */
    COUNTERS_IN_A_WORD = 8,
    WORDS = DIGITS / COUNTERS_IN_A_WORD
};

/* Batcher's merge exchange. What no wanted rank depends on is never used, and so costs nothing. */
void weft_sort_by_network(weft_ir *ir, int count, const weft_expr **keys)
{
    int top = 1;
    while (2 * top < count)
        top *= 2;
    for (int bit = top; bit > 0; bit /= 2) {
        for (int span = 2 * top, distance = bit, wanted = 0; span > bit;
             span /= 2, distance = span - bit, wanted = bit) {
            for (int k = 0; k + distance < count; k++) {
                if ((k & bit) != wanted)
                    continue;
                const weft_expr *low = keys[k], *high = keys[k + distance];
                keys[k] = weft_min(ir, low, high);
                keys[k + distance] = weft_max(ir, low, high);
            }
        }
    }
}

/* A record's rank is the number of those that precede it. */
weft_records weft_sort_by_counting(const weft_ranking *r, weft_records list, const weft_expr *count)
{
    weft_ir *ir = r->ir;
    const weft_var *rival = weft_rank_index(r, "rival", list.index->hi);
    const weft_expr *precedes = weft_precedes(r, weft_record_at(r, list, rival->expr), list.each);
    const weft_expr *rank = weft_result(ir, weft_plain_reduction(ir, "rank", WEFT_OP_ADD, rival, precedes), 0);
    weft_records sorted = weft_new_records(r, "ranked", weft_min(ir, count, list.index->hi));
    weft_stage *stage = weft_begin_rank_stage(r, list.index, NULL);
    weft_store_record(r, stage, sorted, weft_convert(ir, WEFT_I64, rank), list.each, NULL);
    weft_end_rank_stage(r, stage, "ranks each record by counting those before it");
    return sorted;
}

static const weft_expr *word(weft_ir *ir, int64_t bits)
{
    return weft_const(ir, WEFT_U64, (weft_number){.i = bits});
}

static const weft_expr *shift_of_counter(weft_ir *ir, const weft_expr *digit)
{
    return weft_convert(ir, WEFT_U64, weft_muli(ir, weft_modi(ir, digit, COUNTERS_IN_A_WORD), 8));
}

static const weft_expr *counter_of(weft_ir *ir, const weft_expr *const *words, const weft_expr *digit)
{
    const weft_expr *own = weft_select(ir, weft_lti(ir, digit, COUNTERS_IN_A_WORD), words[0], words[1]);
    own = weft_operate2(ir, WEFT_OP_SHR, own, shift_of_counter(ir, digit));
    return weft_convert(ir, WEFT_I64, weft_convert(ir, WEFT_U8, own));
}

/* A stable sort by one digit. A record goes after all those with a lower digit, those with its own in earlier chunks,
 * and those with its own before it in its chunk. A chunk's counters are the bytes of two words, so one sum counts all.
 */
static weft_records sort_by_digit(const weft_ranking *r, weft_records list, int shift)
{
    weft_ir *ir = r->ir;
    const weft_expr *length = list.index->hi, *chunks = weft_ceil_div(ir, length, CHUNK), *ones[WORDS];
    const weft_var *chunk = weft_rank_index(r, "chunk", chunks), *step = weft_rank_index(r, "at", weft_int(ir, CHUNK));
    const weft_var *bin = weft_rank_index(r, "bin", weft_muli(ir, chunks, DIGITS));
    const weft_expr *at = weft_add(ir, weft_muli(ir, chunk->expr, CHUNK), step->expr),
                    *exists = weft_lt(ir, at, length);
    weft_record record = weft_record_at(r, list, at);
    const weft_expr *digit = weft_convert(ir, WEFT_I64, weft_key_digit(r, record.key, shift, DIGIT_BITS));
    const weft_expr *one = weft_operate2(ir, WEFT_OP_SHL, word(ir, 1), shift_of_counter(ir, digit));
    for (int k = 0; k < WORDS; k++)
        ones[k] = weft_select(ir, weft_and(ir, exists, weft_eqi(ir, weft_divi(ir, digit, COUNTERS_IN_A_WORD), k)), one,
                              word(ir, 0));

    const weft_expr *counts = weft_new_rows(r, "counts", WEFT_I32, bin);
    const weft_expr **totals = weft_sums_until(ir, step, step->hi, WORDS, ones);
    weft_stage *stage = weft_begin_rank_stage(r, chunk, NULL);
    for (int d = 0; d < DIGITS; d++)
        weft_store_at(r, stage, weft_substitute1(ir, counts, bin, weft_add(ir, weft_muli(ir, chunks, d), chunk->expr)),
                      counter_of(ir, totals, weft_int(ir, d)), NULL);
    weft_end_rank_stage(r, stage, "counts the digits of each chunk in a radix sort");

    const weft_expr *starts = weft_sub(ir, *weft_sums_until(ir, bin, weft_addi(ir, bin->expr, 1), 1, &counts), counts);
    starts = weft_store_rows(r, "starts", bin, starts, "finds where each chunk's digits go");
    starts = weft_substitute1(ir, starts, bin, weft_add(ir, weft_mul(ir, digit, chunks), chunk->expr));

    const weft_expr *own = counter_of(ir, weft_sums_until(ir, step, weft_addi(ir, step->expr, 1), WORDS, ones), digit);
    weft_records sorted = weft_new_records(r, "sorted", length);
    stage = weft_begin_rank_stage(r, chunk, step);
    weft_store_record(r, stage, sorted, weft_add(ir, weft_convert(ir, WEFT_I64, starts), weft_addi(ir, own, -1)),
                      record, exists);
    weft_end_rank_stage(r, stage, "moves each record by its digit");
    return sorted;
}

weft_records weft_sort_records(const weft_ranking *r, weft_records list)
{
    if (list.index->hi->most <= WEFT_MOST_COUNTED)
        return weft_sort_by_counting(r, weft_store_records(r, "records", list, "makes the keys"), list.index->hi);
    for (int shift = 0; shift < weft_key_bits(r); shift += DIGIT_BITS)
        list = sort_by_digit(r, list, shift);
    return list;
}
