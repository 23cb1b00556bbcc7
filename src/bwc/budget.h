/* Shares the size that was asked for among the tiles. The error is least if all have the same quantiser's step.
 *
 * The first round gives each tile its share by points, which serves as long as their steps come out alike. Once they
 * do not, the other tiles are only surveyed, and the next round shares by the tiles' curves. What a tile leaves goes to
 * the later ones. If the last then need more than is left, or much less, a further round knows what each needs. */
#ifndef WEFT_BWC_BUDGET_H
#define WEFT_BWC_BUDGET_H

#include "bwc/rate.h"

typedef struct bwc_account {
    i64 points;
    double scale; /* The unit of its steps, in a unit that all tiles share. */
    bwc_curve curve;
    i64 least;     /* The bytes of its patches and of an empty body. */
    i64 most;      /* What its body takes above that, if it is sated. */
    bool is_sated; /* Its body has held all that it can. */
} bwc_account;

/* Of the stream up to a layer. */
typedef struct bwc_layer_budget {
    double level;       /* The logarithm of the common step. */
    i64 spent, demands; /* Of the tiles so far, and of those to come. */
} bwc_layer_budget;

typedef struct bwc_budget {
    weft_arena *arena;
    const bwc_format *format;
    i64 fixed_bytes; /* All that is neither a body nor a patch. */
    /* Where the size cannot hold the patches, the stream outgrows it, and the bodies keep half. */
    bool may_grow;
    bwc_account *accounts;
    int round;
    bool is_uneven; /* The tiles need other shares than those by points. */
    struct {
        double origin, points, levels, squares;
    } seen;            /* Sums over the points of the first round's tiles, of their levels and squared steps. */
    i64 least_to_come; /* Of the tiles to come. */
    bwc_layer_budget layers[BWC_MAX_STORED_LAYERS];
    i64 granted[BWC_MAX_STORED_LAYERS];
} bwc_budget;

i64 weft_bwc_size_limit(const bwc_format *format, int layer); /* Of the stream up to that layer, at its rate. */
i64 weft_bwc_worst_size(const bwc_format *format);            /* Whatever the values and the goal. */

/* This and the last throw if the size cannot be met. */
void weft_bwc_start_budget(weft_arena *arena, bwc_budget *budget, const bwc_format *format, bool may_grow);

i64 weft_bwc_even_share(const bwc_budget *budget, i64 tile); /* By its points. */

/* Each tile in turn gets its goal's curve and budgets, and then reports its body. */
void weft_bwc_grant(bwc_budget *budget, i64 tile, double scale, i64 patch_bytes, bwc_goal *goal);
void weft_bwc_spend(bwc_budget *budget, i64 tile, i64 patch_bytes, i64 body_bytes, const bwc_goal *goal);

bool weft_bwc_is_surveying(const bwc_budget *budget); /* Whether the tiles left in this round get no budgets. */
bool weft_bwc_revise_budget(bwc_budget *budget);      /* After the last tile: whether to code them all again. */

#endif
