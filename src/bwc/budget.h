/* Shares the size that was asked for among the tiles. A tile may take its share by points, and what the earlier ones
 * have left over. If the last ones then need more than is left, or much less, another round knows what each needs. */
#ifndef WEFT_BWC_BUDGET_H
#define WEFT_BWC_BUDGET_H

#include "bwc/geometry.h"

/* Sizes are of a tile's body and patches. */
typedef struct bwc_account {
    i64 points, least, taken;
    bool is_sated; /* It left much of its grant. */
    double due;    /* The part of the whole that this tile and those before it may take. */
} bwc_account;

typedef struct bwc_budget {
    weft_arena *arena;
    const bwc_format *format;
    bool has_rates;
    i64 fixed_bytes; /* All that is neither a body nor a patch. */
    bwc_account *accounts;
    i64 spent[BWC_MAX_STORED_LAYERS], granted[BWC_MAX_STORED_LAYERS]; /* Up to each layer. */
} bwc_budget;

i64 weft_bwc_size_limit(const bwc_format *format, int layer, bool has_rates); /* Of the stream up to that layer. */

/* This and the last throw if the size cannot be met. */
void weft_bwc_start_budget(weft_arena *arena, bwc_budget *budget, const bwc_format *format, bool has_rates,
                           i64 fixed_bytes);

const i64 *weft_bwc_grant(bwc_budget *budget, i64 tile, i64 patch_bytes); /* To the body, up to each layer. */
void weft_bwc_spend(bwc_budget *budget, i64 tile, i64 patch_bytes, i64 body_bytes, i64 empty_body_bytes);

bool weft_bwc_revise_budget(bwc_budget *budget); /* After the last tile: whether to code them all again. */

#endif
