/* Loops of which one bound moves while the steps stay the same. Each is a prefix of one long scan, however it is
 * written. */
#ifndef WEFT_STAGE_SCAN_H
#define WEFT_STAGE_SCAN_H

#include "stage/stage.h"

/* The least or the greatest that an i64 can be, in terms of sizes alone; or NULL. */
const weft_expr *weft_extreme_of(weft_ir *ir, const weft_expr *e, bool greatest);

typedef struct weft_prefix {
    const weft_expr *loop; /* The same results from a fixed start: a reduction whose start moves is reversed. */
    weft_exprs moving;     /* The indices that only its end uses. */
} weft_prefix;

bool weft_is_prefix(weft_ir *ir, const weft_expr *loop);
weft_prefix weft_as_prefix(weft_ir *ir, const weft_expr *loop);
const weft_expr *weft_dim_walked(const weft_expr *e, const weft_var *index); /* By a read at each step; or NULL. */
const weft_expr *weft_dim_indexed(const weft_expr *e,
                                  const weft_var *index); /* The same, if the subscript is the index. */
/* The most steps that such a loop can take without an error, in terms of sizes alone; or NULL. */
const weft_expr *weft_longest_prefix(weft_ir *ir, const weft_loop *loop);
/* Reverses an axis along which a prefix shrinks, if that makes it a scan and spoils no other. */
bool weft_reverse_for_scan(weft_ir *ir, weft_stage *stage, const weft_expr *loop);

#endif
