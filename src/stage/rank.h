/* `largest` and `smallest`, made of ordinary stages. Each value becomes an integer key that rises with its rank, so the
 * methods here only ever look for the least keys, and the first of equal ones. */
#ifndef WEFT_STAGE_RANK_H
#define WEFT_STAGE_RANK_H

#include "stage/stage.h"

enum { WEFT_MOST_RANKED_ROWS = WEFT_MAX_RANK - 1, WEFT_MOST_COUNTED = 512 };

typedef struct weft_ranking {
    weft_pipeline *p;
    weft_ir *ir;
    const char *name; /* As the program has it. */
    bool descends;
    weft_type type; /* Of the values, before they are widened. A key has as many bits, and a sign. */
    /* The indices from outside that the values use. Every stage and every array has them as its first axes. */
    int row_count;
    const weft_var *rows[WEFT_MOST_RANKED_ROWS];
} weft_ranking;

/* The tag is twice the value's place, plus 1 for a negative zero, whose key is that of 0. It is an i64. No two records
 * of a row are equal, and they are ordered by key and then by tag. */
typedef struct weft_record {
    const weft_expr *key, *tag;
    const weft_expr *packed; /* NULL, or both in one i64 that is ordered alike. */
} weft_record;

/* A row of records. The index runs from 0 to their number, which the host knows. */
typedef struct weft_records {
    const weft_var *index;
    weft_record each;
} weft_records;

/* ---- keys.c ---- */

int weft_key_bits(const weft_ranking *r);
const weft_expr *weft_key_constant(const weft_ranking *r, uint64_t above_least);
const weft_expr *weft_key_digit(const weft_ranking *r, const weft_expr *key, int shift, int bits); /* An i32. */
/* With `parts_zeros` the two zeros of a float have different keys, and need no tag. */
const weft_expr *weft_key_of(const weft_ranking *r, const weft_expr *value, bool parts_zeros);
const weft_expr *weft_value_of(const weft_ranking *r, const weft_expr *key, const weft_expr *tag); /* No tag: parted. */
weft_record weft_record_of(const weft_ranking *r, const weft_expr *value, const weft_expr *place);
weft_record weft_make_record(const weft_ranking *r, const weft_expr *key, const weft_expr *tag);
weft_record weft_unpack_record(const weft_ranking *r, const weft_expr *packed);
weft_record weft_record_at(const weft_ranking *r, weft_records list, const weft_expr *at);
weft_record weft_choose_record(const weft_ranking *r, const weft_expr *condition, weft_record yes, weft_record no);
const weft_expr *weft_precedes(const weft_ranking *r, weft_record a, weft_record b);

/* ---- rows.c: stages and arrays whose first axes are the rows. ---- */

const weft_var *weft_rank_index(const weft_ranking *r, const char *name, const weft_expr *count);
/* Gives the READ of an element of a new array, whose rows have this length; or have one element, if it is NULL. */
const weft_expr *weft_new_rows(const weft_ranking *r, const char *name, weft_type type, const weft_var *index);
weft_records weft_new_records(const weft_ranking *r, const char *name, const weft_expr *count);
/* Its last axes are these indices, unless they are NULL. */
weft_stage *weft_begin_rank_stage(const weft_ranking *r, const weft_var *outer, const weft_var *inner);
void weft_store_at(const weft_ranking *r, weft_stage *stage, const weft_expr *read, const weft_expr *value,
                   const weft_expr *guard);
void weft_store_record(const weft_ranking *r, weft_stage *stage, weft_records to, const weft_expr *at,
                       weft_record record, const weft_expr *guard);
void weft_end_rank_stage(const weft_ranking *r, weft_stage *stage, const char *job);
/* A stage that stores the value for each row and each value of the index, which may be NULL. Gives its READ. */
const weft_expr *weft_store_rows(const weft_ranking *r, const char *name, const weft_var *index, const weft_expr *value,
                                 const char *job);
weft_records weft_store_records(const weft_ranking *r, const char *name, weft_records list, const char *job);
/* The sums of the terms over their index, which is taken up to `end` instead. They share one loop. */
const weft_expr **weft_sums_until(weft_ir *ir, const weft_var *index, const weft_expr *end, int count,
                                  const weft_expr *const *terms);

/* ---- sort.c ---- */

weft_records weft_sort_by_counting(const weft_ranking *r, weft_records list,
                                   const weft_expr *count);               /* The first ones. */
weft_records weft_sort_records(const weft_ranking *r, weft_records list); /* Their tags must rise. */
/* The values of the index in the order of their bins, of which there are `bins`; those in none come last. Sets r->type.
 */
weft_records weft_sort_by_bin(weft_ranking *r, const weft_var *index, const weft_expr *bin, const weft_expr *bins);
const weft_expr *weft_count_lesser(const weft_ranking *r, weft_records sorted, const weft_expr *key); /* An i64. */
void weft_sort_by_network(weft_ir *ir, int count, const weft_expr **keys);

/* ---- select.c ---- */

bool weft_suits_tournament(const weft_expr *length, const weft_expr *count);
weft_records weft_hold_tournament(const weft_ranking *r, weft_records list, int count); /* The first ones, in order. */
/* For these the tags must rise. The second gives the first records, still in the order of their tags. */
weft_record weft_select_record(const weft_ranking *r, weft_records list, const weft_expr *rank);
weft_records weft_select_records(const weft_ranking *r, weft_records list, const weft_expr *count);

#endif
