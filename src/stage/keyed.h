/* Counts by key: a loop that counts the steps whose key equals a given one. A radix sort has two kinds,
 *
 *     totals[d] = count[q](key[q] == d)          ranks[p] = count[q in 0..p](key[q] == key[p])
 *
 * where d or p is the stage's last axis. That axis is swept, and one counter for each key serves all its points. */
#ifndef WEFT_STAGE_KEYED_H
#define WEFT_STAGE_KEYED_H

#include "stage/stage.h"

enum { WEFT_KEY_BITS = 8, WEFT_KEYS = 1 << WEFT_KEY_BITS };

typedef struct weft_keyed {
    const weft_expr *loop; /* NULL if the stage has none. */
    const weft_expr *key;  /* An i32 in [0, WEFT_KEYS), at the loop's index. */
    bool ranks;
} weft_keyed;

const weft_expr *weft_count_key(weft_ir *ir, const weft_var *index, const weft_expr *key, const weft_expr *wanted);
bool weft_counts_keys(const weft_expr *loop);
weft_keyed weft_find_keyed(weft_ir *ir, const weft_stage *stage); /* Along its swept axis. */

#endif
