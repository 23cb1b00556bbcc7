#include "bwc/budget.h"

static i64 count_values(const bwc_format *format)
{
    return format->parameters * format->size[0] * format->size[1] * format->size[2] * format->size[3];
}

i64 weft_bwc_size_limit(const bwc_format *format, int layer, bool has_rates)
{
    enum { RAW_SIZES = 3, SPARE_BYTES = 2048, BLOCK_HEADER_BYTES = 32 };
    i64 values = count_values(format);
    if (has_rates)
        return (i64)(format->rates[layer] * (double)values / 8);
    i64 blocks = values;
    for (int axis = 0; axis < BWC_AXES; axis++)
        blocks >>= WEFT_MAX(WEFT_MIN(format->block[axis], format->precinct[axis] - 1), 0);
    return BLOCK_HEADER_BYTES * blocks + RAW_SIZES * values * format->value_bytes +
           SPARE_BYTES * format->tiles * format->parameters + (i64)(format->aux.count + format->comment.count);
}

static i64 free_bytes(const bwc_budget *budget, int layer)
{
    return weft_bwc_size_limit(budget->format, layer, budget->has_rates) - budget->fixed_bytes;
}

static void check_room(const bwc_budget *budget, i64 least_bytes)
{
    const bwc_format *format = budget->format;
    i64 room = free_bytes(budget, format->layers - 1), needed = least_bytes + budget->fixed_bytes;
    if (least_bytes > room)
        weft_throw(budget->arena, WEFT_ERR_ARGUMENT,
                   "the stream may have %lld bytes, but its headers and exact values need at least %lld, which is %.3g "
                   "bits per value",
                   room + budget->fixed_bytes, needed, 8.0 * (double)needed / (double)count_values(format));
}

/* Each tile gets its least, a sated one all that it took, and the others share what remains. */
static void share_out(bwc_budget *budget)
{
    i64 all = free_bytes(budget, budget->format->layers - 1), rest = all, points = 0, sure = 0, passed = 0;
    bwc_account *end = budget->accounts + budget->format->tiles;
    for (const bwc_account *each = budget->accounts; each < end; each++) {
        rest -= each->is_sated ? each->taken : each->least;
        points += each->is_sated ? 0 : each->points;
    }
    for (bwc_account *each = budget->accounts; each < end; each++) {
        sure += each->is_sated ? each->taken : each->least;
        passed += each->is_sated ? 0 : each->points;
        each->due = ((double)sure + floor((double)passed / (double)points * (double)rest)) / (double)WEFT_MAX(all, 1);
    }
    memset(budget->spent, 0, sizeof budget->spent);
}

void weft_bwc_start_budget(weft_arena *arena, bwc_budget *budget, const bwc_format *format, bool has_rates,
                           i64 fixed_bytes)
{
    *budget = (bwc_budget){.arena = arena, .format = format, .has_rates = has_rates, .fixed_bytes = fixed_bytes};
    check_room(budget, 0);
    budget->accounts = WEFT_NEW_ARRAY(arena, bwc_account, format->tiles);
    for (i64 index = 0; index < format->tiles; index++) {
        bwc_tile tile = weft_bwc_tile(format, index);
        budget->accounts[index].points = weft_bwc_box_points(&tile.box);
    }
    share_out(budget);
}

const i64 *weft_bwc_grant(bwc_budget *budget, i64 tile, i64 patch_bytes)
{
    for (int layer = 0; layer < budget->format->layers; layer++)
        budget->granted[layer] = llround(budget->accounts[tile].due * (double)free_bytes(budget, layer)) -
                                 budget->spent[layer] - patch_bytes;
    return budget->granted;
}

void weft_bwc_spend(bwc_budget *budget, i64 tile, i64 patch_bytes, i64 body_bytes, i64 empty_body_bytes)
{
    int last = budget->format->layers - 1;
    for (int layer = 0; layer <= last; layer++)
        budget->spent[layer] +=
            patch_bytes + (layer < last ? WEFT_MIN(body_bytes, budget->granted[layer]) : body_bytes);
    bwc_account *account = &budget->accounts[tile];
    account->least = patch_bytes + empty_body_bytes;
    account->taken = patch_bytes + body_bytes;
    account->is_sated = body_bytes < budget->granted[last] / 10 * 9;
}

bool weft_bwc_revise_budget(bwc_budget *budget)
{
    int last = budget->format->layers - 1;
    i64 left = free_bytes(budget, last) - budget->spent[last], least = 0;
    bool wants_more = false;
    for (bwc_account *each = budget->accounts; each < budget->accounts + budget->format->tiles; each++) {
        each->is_sated &= left >= 0;
        wants_more |= !each->is_sated;
        least += each->least;
    }
    check_room(budget, least);
    bool is_wasteful =
        left > free_bytes(budget, last) / 50 && wants_more && budget->has_rates && budget->format->tiles > 1;
    if (left < 0 || is_wasteful)
        share_out(budget);
    return left < 0 || is_wasteful;
}
