/* Finds the cheapest form of a product whose factors TMA can fetch. */
#include "compile/launches.h"

static bool can_fetch_both(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice)
{
    weft_product product = weft_product_for(p, stage, choice);
    return weft_can_fetch(p->ir, stage, &product, choice, WEFT_SIDE_M) &&
           weft_can_fetch(p->ir, stage, &product, choice, WEFT_SIDE_N);
}

/* A form that needs no copy, or NULL. */
static const weft_stage *as_it_lies(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice)
{
    if (can_fetch_both(p, stage, choice))
        return stage;
    weft_product product = weft_product_for(p, stage, choice);
    weft_stage *padded = weft_copy_stage(p->ir->arena, stage);
    return weft_pad_channel(p->ir, padded, &product, choice->tile_k) && can_fetch_both(p, padded, choice) ? padded
                                                                                                          : NULL;
}

/* A copy that turns nothing is faster, if wgmma can take its rows. */
static weft_stage *repack(const weft_pipeline *p, weft_stage *stage, const weft_choice *choice, weft_side side)
{
    weft_product product = weft_product_for(p, stage, choice);
    if (weft_can_fetch(p->ir, stage, &product, choice, side))
        return NULL;
    weft_stage *trial = weft_copy_stage(p->ir->arena, stage);
    const weft_stage *packing = weft_repack_factor(p->ir, trial, &product, side, false);
    weft_product after = weft_product_for(p, trial, choice);
    bool turns = weft_stride_along(p, packing->stores.items->value, packing->axes[packing->axis_count - 1]) != 1;
    return weft_repack_factor(p->ir, stage, &product, side,
                              turns || !weft_can_fetch(p->ir, trial, &after, choice, side));
}

const weft_stage *weft_feed_wgmma(const weft_pipeline *p, const weft_stage *stage, const weft_choice *choice,
                                  weft_stage *copies[2])
{
    stage = weft_mask_triangle(p, stage);
    weft_product product = weft_product_for(p, stage, choice);
    weft_stage *changed = weft_copy_stage(p->ir->arena, stage);
    copies[0] = copies[1] = NULL;
    if (product.is_ragged) {
        if (weft_takes_halves(p->request, product.type) || !weft_is_int(product.loop->loop->lo, 0) ||
            !can_fetch_both(p, stage, choice))
            weft_throw(p->ir->arena, WEFT_ERR_SCHEDULE,
                       "the schedule is illegal: TMA cannot fetch the factors of this ragged product");
        return stage;
    }
    if (weft_takes_halves(p->request, product.type)) {
        weft_halve_factors(p->ir, changed, &product, copies);
        return changed;
    }
    const weft_stage *found = as_it_lies(p, stage, choice);
    for (int turns = 0; turns < 2 && !found; turns++) {
        changed = weft_copy_stage(p->ir->arena, stage);
        if (weft_put_channel_last(p->ir, changed, &product, turns ? copies : NULL))
            found = as_it_lies(p, changed, choice);
    }
    if (found)
        return found;
    changed = weft_copy_stage(p->ir->arena, stage);
    for (int side = 0; side < 2; side++)
        copies[side] = repack(p, changed, choice, side);
    return changed;
}
