/* Lets a pass over real products work on complex ones. A complex sum is a loop with two sums. If its terms are the
 * parts of a product, it is restated as one real sum of a product, in which a placeholder stands for each complex
 * factor. */
#ifndef WEFT_STAGE_COMPLEX_H
#define WEFT_STAGE_COMPLEX_H

#include "stage/stage.h"

const weft_expr *weft_sum_of_placeholders(weft_ir *ir, const weft_loop *loop); /* NULL if it is no such sum. */

/* The two parts of a value that is made of products and sums of placeholders. `like` is a complex sum. */
void weft_resolve_placeholders(weft_ir *ir, const weft_loop *like, const weft_expr *e, const weft_expr *parts[2]);

#endif
