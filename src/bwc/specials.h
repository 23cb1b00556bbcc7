/* The values of a tile that stay out of the transform, and come back exactly: NaN, the infinities and the declared fill
 * value, and those that stand so far from the field that they would ruin it, which are found here. */
#ifndef WEFT_BWC_SPECIALS_H
#define WEFT_BWC_SPECIALS_H

#include "bwc/field.h"

enum { BWC_MAX_LISTED = 29 };

/* Of one parameter. Finite special values other than the declared fill value are literals; the frequent ones are
 * listed, which gives them short entries in their patch. */
typedef struct bwc_specials {
    bwc_ordinary ordinary;
    i64 count;
    u64 listed[BWC_MAX_LISTED];
    int listed_count;
    i64 outliers;  /* The literals that are not listed. */
    u64 base_bits; /* Their least magnitude. */
    /* A listed NaN that marks the zeros which were never written, and is stored as 0. Without any, it is 0. */
    u64 unwritten_bits;
} bwc_specials;

/* Returns those of each parameter, and sets the tile's ranges to those of its ordinary values. `most_outliers` is what
 * the size can hold for each parameter. */
bwc_specials *weft_bwc_find_specials(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, u64 unwritten_bits,
                                     i64 most_outliers);

/* A job over the parameter that knows its special values, until the next such job. It still lacks its grid. */
bwc_value_job weft_bwc_special_job(bwc_engine *engine, const bwc_tile *tile, const bwc_view *view, int parameter,
                                   const bwc_specials *specials);

#endif
