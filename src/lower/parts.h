#ifndef WEFT_LOWER_PARTS_H
#define WEFT_LOWER_PARTS_H

#include "lower/lowering.h"

/* On a GPU, takes a read of one part of a pair from a vector access to whole pairs. Else gives `load`, its LOAD. */
const weft_expr *weft_fetch_part(weft_lowering *l, const weft_expr *read, const weft_expr *load);

/* As weft_put_store for two stores, if they are to the two parts of a pair. Else returns false. */
bool weft_put_parts(weft_lowering *l, const weft_expr *const to[2], const weft_expr *const values[2]);

#endif
