/* Three ways to sort: a network for a few keys in registers, counting for a short row, and a radix sort. */
#include "stage/keyed.h"
#include "stage/rank.h"

enum { LONGEST_CHUNK = 4096, DYNAMIC_CHUNK = 2048, EXPORTED_BITS = 4, EXPORTED_CHUNK = 32 };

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

typedef struct {
    weft_records list;
    int shift, bits;
    int64_t chunk_length;
} pass;

/* Records past the end have the last digit, so they move no other. */
static const weft_expr *digit_at(const weft_ranking *r, const pass *p, const weft_var *chunk, const weft_var *step)
{
    weft_ir *ir = r->ir;
    const weft_expr *at = weft_add(ir, weft_muli(ir, chunk->expr, p->chunk_length), step->expr);
    return weft_select(ir, weft_lt(ir, at, p->list.index->hi),
                       weft_key_digit(r, weft_record_at(r, p->list, at).key, p->shift, p->bits),
                       weft_const(ir, WEFT_I32, (weft_number){.i = (1 << p->bits) - 1}));
}

/* A stable sort by one digit. A record goes after all those with a lower digit, those with its own in earlier chunks,
 * and those with its own before it in its chunk. */
static weft_records sort_by_digit(const weft_ranking *r, const pass *p)
{
    weft_ir *ir = r->ir;
    const weft_expr *length = p->list.index->hi, *chunks = weft_ceil_div(ir, length, p->chunk_length);
    const weft_var *chunk = weft_rank_index(r, "chunk", chunks),
                   *step = weft_rank_index(r, "at", weft_int(ir, p->chunk_length));
    const weft_var *value = weft_rank_index(r, "digit", weft_int(ir, 1 << p->bits));
    const weft_var *bin = weft_rank_index(r, "bin", weft_mul(ir, chunks, value->hi));
    const weft_expr *counts = weft_new_rows(r, "counts", WEFT_I32, bin), *digit = digit_at(r, p, chunk, step);
    const weft_var *rival = weft_rank_index(r, "rival", step->hi);
    weft_stage *stage = weft_begin_rank_stage(r, chunk, value);
    weft_store_at(
        r, stage, weft_substitute1(ir, counts, bin, weft_add(ir, weft_mul(ir, value->expr, chunks), chunk->expr)),
        weft_count_key(ir, rival, digit_at(r, p, chunk, rival), weft_convert(ir, WEFT_I32, value->expr)), NULL);
    weft_end_rank_stage(r, stage, "counts the digits of each chunk in a radix sort");

    const weft_expr *starts = weft_sub(ir, *weft_sums_until(ir, bin, weft_addi(ir, bin->expr, 1), 1, &counts), counts);
    starts = weft_store_rows(r, "starts", bin, starts, "finds where each chunk's digits go");
    starts = weft_substitute1(ir, starts, bin,
                              weft_add(ir, weft_mul(ir, weft_convert(ir, WEFT_I64, digit), chunks), chunk->expr));

    rival = weft_rank_index(r, "rival", step->expr);
    const weft_expr *place = weft_add(ir, starts, weft_count_key(ir, rival, digit_at(r, p, chunk, rival), digit));
    const weft_expr *at = weft_add(ir, weft_muli(ir, chunk->expr, p->chunk_length), step->expr);
    weft_records sorted = weft_new_records(r, "sorted", length);
    stage = weft_begin_rank_stage(r, chunk, step);
    weft_store_record(r, stage, sorted, weft_convert(ir, WEFT_I64, place), weft_record_at(r, p->list, at),
                      weft_lt(ir, at, length));
    weft_end_rank_stage(r, stage, "moves each record by its digit");
    return sorted;
}

weft_records weft_sort_records(const weft_ranking *r, weft_records list)
{
    if (list.index->hi->most <= WEFT_MOST_COUNTED)
        return weft_sort_by_counting(r, weft_store_records(r, "records", list, "makes the keys"), list.index->hi);
    pass p = {list, 0, WEFT_KEY_BITS, weft_is_const(list.index->hi) ? LONGEST_CHUNK : DYNAMIC_CHUNK};
    while (p.chunk_length / 2 >= list.index->hi->most)
        p.chunk_length /= 2;
    if (r->p->keeps_loops) /* An export takes each count step by step. */
        p = (pass){list, 0, EXPORTED_BITS, EXPORTED_CHUNK};
    for (; p.shift < weft_key_bits(r); p.shift += p.bits)
        p.list = sort_by_digit(r, &p);
    return p.list;
}

weft_records weft_sort_by_bin(weft_ranking *r, const weft_var *index, const weft_expr *bin, const weft_expr *bins)
{
    weft_ir *ir = r->ir;
    r->type = bins->most <= UINT8_MAX ? WEFT_U8 : bins->most <= UINT16_MAX ? WEFT_U16 : WEFT_U32;
    bin = weft_convert(ir, r->type, weft_select(ir, weft_within(ir, bin, index->lo, bins), bin, bins));
    return weft_sort_records(r, (weft_records){index, weft_record_of(r, bin, index->expr)});
}

/* By bisection, which settles one bit of the count in each step. */
const weft_expr *weft_count_lesser(const weft_ranking *r, weft_records sorted, const weft_expr *key)
{
    weft_ir *ir = r->ir;
    int bits = 64 - __builtin_clzll((uint64_t)sorted.index->hi->most | 1);
    const weft_var *step = weft_rank_index(r, "bit", weft_int(ir, bits));
    const weft_var *count = weft_new_var(ir, "count", WEFT_I64, WEFT_VAR_STATE);
    const weft_expr *more =
        weft_add(ir, count->expr, weft_operate2(ir, WEFT_OP_SHR, weft_int(ir, (int64_t)1 << (bits - 1)), step->expr));
    const weft_expr *is_lesser = weft_lt(ir, weft_record_at(r, sorted, weft_addi(ir, more, -1)).key, key);
    const weft_expr *next =
        weft_select(ir, weft_and(ir, weft_le(ir, more, sorted.index->hi), is_lesser), more, count->expr);
    return weft_result(
        ir, weft_loop_expr(ir, &(weft_loop){step, step->lo, step->hi, 1, &count, NULL, &step->lo, NULL, &next}), 0);
}
