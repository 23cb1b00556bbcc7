/* A factor that is worked out, such as 4-bit weights with their scales, goes through shared memory in the form in which
 * it lies in its arrays. Each lane then works out the elements of its own registers. */
#ifndef WEFT_LOWER_DECODE_H
#define WEFT_LOWER_DECODE_H

#include "lower/tiles.h"

/* The reads of the factor, which is in tile space, that are worth staging. Throws if there is none. */
weft_operands weft_find_sources(weft_lowering *l, const weft_loop *loop, const weft_expr *factor);

typedef struct weft_decoding {
    const weft_expr *word, *element; /* Digits: of a fragment's registers, and within one. */
    const weft_expr *number;         /* Of the element, through those registers. */
    const weft_expr *value, *exists; /* In thread space, with the staged reads replaced; the step is in the range. */
} weft_decoding;

weft_decoding weft_new_decoding(weft_lowering *l, weft_type type);
/* For the elements at this point of the side and step of the dot's K block. It reads what is not staged, so the digits
 * of both must not be open yet. */
void weft_begin_decoding(weft_tile_lowering *t, const weft_tile_op *dot, const weft_product *product, weft_side side,
                         const weft_expr *point, const weft_expr *step, weft_decoding *d);
const weft_expr *weft_decode_word(weft_lowering *l, const weft_decoding *d); /* A u32 or an f64, in the loop IR. */

#endif
