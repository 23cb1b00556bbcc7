#include "bwc/budget.h"

i64 weft_bwc_size_limit(const bwc_format *format, int layer)
{
    return (i64)(format->rates[layer] * (double)weft_bwc_count_values(format) / 8);
}

i64 weft_bwc_worst_size(const bwc_format *format)
{
    enum { RAW_SIZES = 3, SPARE_BYTES = 2048, BLOCK_HEADER_BYTES = 32 };
    i64 values = weft_bwc_count_values(format);
    i64 blocks = values;
    for (int axis = 0; axis < BWC_AXES; axis++)
        blocks >>= WEFT_MAX(WEFT_MIN(format->block[axis], format->precinct[axis] - 1), 0);
    return BLOCK_HEADER_BYTES * blocks + RAW_SIZES * values * format->value_bytes +
           SPARE_BYTES * format->tiles * format->parameters + (i64)(format->aux.count + format->comment.count);
}

static i64 free_bytes(const bwc_budget *budget, int layer)
{
    return weft_bwc_size_limit(budget->format, layer) - budget->fixed_bytes;
}

static void check_room(const bwc_budget *budget, i64 least_bytes)
{
    const bwc_format *format = budget->format;
    i64 room = free_bytes(budget, format->layers - 1), needed = least_bytes + budget->fixed_bytes;
    if (least_bytes > room && !budget->may_grow)
        weft_throw(budget->arena, WEFT_ERR_ARGUMENT,
                   "the stream may have %lld bytes, but its headers and exact values need at least %lld, which is %.3g "
                   "bits per value",
                   room + budget->fixed_bytes, needed, 8.0 * (double)needed / (double)weft_bwc_count_values(format));
}

/* A logarithm to base 2 within 0.09, and the same on every machine. */
static double level_of(double number)
{
    return (double)bwc_double_bits(number) * 0x1p-52 - 1023;
}

/* What a tile's body takes at a level, above an empty one. The roots of a curve's bytes lie on nearly straight lines.
 */
static double bytes_at(const bwc_account *account, double level)
{
    double place = (BWC_CURVE_TOP + level_of(account->scale) - level) / BWC_CURVE_OCTAVES;
    place = fmax(0, fmin(place, BWC_CURVE_POINTS - 1));
    int point = (int)fmin(place, BWC_CURVE_POINTS - 2);
    double coarse = point ? sqrt(account->curve.bytes[point]) : 0, fine = sqrt(account->curve.bytes[point + 1]);
    double root = coarse + (fine - coarse) * (place - point);
    return account->is_sated ? fmin(root * root, (double)account->most) : root * root;
}

/* The level at which so many tiles take so many bytes, or the finest that any of them has. */
static double level_for(const bwc_account *accounts, i64 count, i64 bytes)
{
    const double precision = 0x1p-10;
    double fine = INFINITY, coarse = -INFINITY;
    for (i64 k = 0; k < count; k++) {
        double top = level_of(accounts[k].scale) + BWC_CURVE_TOP;
        fine = fmin(fine, top - BWC_CURVE_OCTAVES * BWC_CURVE_POINTS);
        coarse = fmax(coarse, top);
    }
    while (coarse - fine > precision) {
        double middle = (fine + coarse) / 2, sum = 0;
        for (i64 k = 0; k < count; k++)
            sum += bytes_at(&accounts[k], middle);
        *(sum > (double)bytes ? &fine : &coarse) = middle;
    }
    return fine;
}

/* The weight of a tile's share. */
static i64 demand(const bwc_budget *budget, const bwc_account *account, int layer)
{
    enum { PER_BYTE = 16 };
    return budget->round ? 1 + (i64)(PER_BYTE * bytes_at(account, budget->layers[layer].level)) : account->points;
}

static void start_round(bwc_budget *budget)
{
    const bwc_format *format = budget->format;
    for (int layer = 0; layer < format->layers; layer++) {
        bwc_layer_budget *own = &budget->layers[layer];
        *own = (bwc_layer_budget){0};
        if (budget->round)
            own->level = level_for(budget->accounts, format->tiles, free_bytes(budget, layer) - budget->least_to_come);
        for (i64 index = 0; index < format->tiles; index++)
            own->demands += demand(budget, &budget->accounts[index], layer);
    }
}

void weft_bwc_start_budget(weft_arena *arena, bwc_budget *budget, const bwc_format *format, bool may_grow)
{
    *budget = (bwc_budget){
        .arena = arena, .format = format, .fixed_bytes = weft_bwc_fixed_bytes(arena, format), .may_grow = may_grow};
    check_room(budget, 0);
    budget->accounts = WEFT_NEW_ARRAY(arena, bwc_account, format->tiles);
    for (i64 index = 0; index < format->tiles; index++) {
        bwc_tile tile = weft_bwc_tile(format, index);
        budget->accounts[index].points = weft_bwc_box_points(&tile.box);
    }
    start_round(budget);
}

i64 weft_bwc_even_share(const bwc_budget *budget, i64 tile)
{
    const bwc_format *format = budget->format;
    double part = (double)(budget->accounts[tile].points * format->parameters) / (double)weft_bwc_count_values(format);
    return (i64)(part * (double)free_bytes(budget, format->layers - 1));
}

static i64 charged_bytes(const bwc_budget *budget, i64 tile, i64 patch_bytes)
{
    return budget->may_grow ? WEFT_MIN(patch_bytes, weft_bwc_even_share(budget, tile) / 2) : patch_bytes;
}

bool weft_bwc_is_surveying(const bwc_budget *budget)
{
    return budget->is_uneven && !budget->round;
}

void weft_bwc_grant(bwc_budget *budget, i64 tile, double scale, i64 patch_bytes, bwc_goal *goal)
{
    enum { SPARE_PARTS = 200 };
    bwc_account *account = &budget->accounts[tile];
    account->scale = scale;
    goal->curve = &account->curve;
    if (weft_bwc_is_surveying(budget))
        return;
    for (int layer = 0; layer < budget->format->layers; layer++) {
        bwc_layer_budget *own = &budget->layers[layer];
        i64 left = free_bytes(budget, layer) - own->spent - budget->least_to_come,
            wanted = demand(budget, account, layer);
        budget->granted[layer] = account->least + (i64)((double)wanted / (double)own->demands * (double)left) -
                                 charged_bytes(budget, tile, patch_bytes);
        own->demands -= wanted;
    }
    budget->least_to_come -= account->least;
    goal->budgets = budget->granted;
    goal->spare_bytes = budget->round ? weft_bwc_even_share(budget, tile) / SPARE_PARTS : 0;
}

/* Unlike steps leave a squared error that is the mean of their squares, and a common one that of their geometric mean.
 */
static void compare_step(bwc_budget *budget, const bwc_account *account, i64 bytes)
{
    const double tolerated = 1.05; /* 0.2 dB */
    double level = level_for(account, 1, bytes), points = (double)account->points;
    if (budget->seen.points == 0)
        budget->seen.origin = level;
    budget->seen.points += points;
    budget->seen.levels += points * (level - budget->seen.origin);
    budget->seen.squares += points * exp2(2 * (level - budget->seen.origin));
    budget->is_uneven =
        !(budget->seen.squares / budget->seen.points < tolerated * exp2(2 * budget->seen.levels / budget->seen.points));
}

void weft_bwc_spend(bwc_budget *budget, i64 tile, i64 patch_bytes, i64 body_bytes, const bwc_goal *goal)
{
    int last = budget->format->layers - 1;
    bwc_account *account = &budget->accounts[tile];
    patch_bytes = charged_bytes(budget, tile, patch_bytes);
    account->least = patch_bytes + goal->empty_bytes;
    if (!goal->budgets)
        return;
    for (int layer = 0; layer <= last; layer++)
        budget->layers[layer].spent +=
            patch_bytes + (layer < last ? WEFT_MIN(body_bytes, WEFT_MAX(goal->budgets[layer], 0)) : body_bytes);
    if (!budget->round && budget->format->tiles > 1)
        compare_step(budget, account, goal->budgets[last] - goal->empty_bytes);
    if (goal->is_sated)
        account->most = body_bytes - goal->empty_bytes;
    account->is_sated |= goal->is_sated;
}

bool weft_bwc_revise_budget(bwc_budget *budget)
{
    enum { LAST_ROUND = 3, WASTED_PARTS = 50 };
    const bwc_format *format = budget->format;
    i64 all = free_bytes(budget, format->layers - 1), left = all - budget->layers[format->layers - 1].spent;
    bool wants_more = false;
    budget->least_to_come = 0;
    for (const bwc_account *each = budget->accounts; each < budget->accounts + format->tiles; each++) {
        wants_more |= !each->is_sated;
        budget->least_to_come += each->least;
    }
    check_room(budget, budget->least_to_come);
    bool is_wasteful = left > all / WASTED_PARTS && wants_more && format->tiles > 1;
    bool is_over = left < 0 && budget->least_to_come <= all;
    if (!weft_bwc_is_surveying(budget) && (budget->round == LAST_ROUND || !(is_wasteful || is_over)))
        return false;
    budget->round++;
    start_round(budget);
    return true;
}
