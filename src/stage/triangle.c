/* A sum of products whose range changes along one side, as one over the widest range with a masked factor. */
#include "stage/product.h"
#include "stage/scan.h"

/* The factor that alone uses every axis of the bounds, or -1. */
static int sliding_factor(const weft_stage *stage, const weft_loop *loop, const weft_expr *const *factors)
{
    int found = -1;
    for (int k = 0; k < stage->axis_count; k++) {
        const weft_var *axis = stage->axes[k];
        int user = weft_uses(factors[1], axis);
        if (!weft_bounds_use(loop, axis))
            continue;
        if (!weft_slides_along(loop, axis) || weft_uses(factors[0], axis) == user || found == !user)
            return -1;
        found = user;
    }
    return found;
}

const weft_stage *weft_mask_triangle(const weft_pipeline *p, const weft_stage *stage)
{
    weft_ir *ir = p->ir;
    weft_product product;
    if (stage->swept || weft_match_product(p, stage, &product))
        return stage;
    product.loop = weft_main_loop(p, stage);
    const weft_loop *loop = product.loop ? product.loop->loop : NULL;
    const weft_expr *factors[2];
    if (!loop || !weft_find_factors(ir, loop, factors) || loop->lo->least < 0 || loop->lo->has_memory)
        return stage;
    int masked = sliding_factor(stage, loop, factors);
    const weft_expr *end = loop->hi, *zero = weft_int(ir, 0);
    for (int k = 0; k < stage->axis_count; k++)
        end = weft_substitute1(ir, end, stage->axes[k], weft_addi(ir, stage->axes[k]->hi, -1));
    if (stage->slabs)
        end = weft_extreme_of(ir, end, true);
    if (masked < 0 || !end || !weft_host_knows(end))
        return stage;
    weft_loop widest = *loop;
    widest.index = weft_new_index(ir, loop->index->name, WEFT_VAR_INDEX, widest.lo = zero, widest.hi = end);
    for (int k = 0; k < 2; k++)
        factors[k] = weft_substitute1(ir, factors[k], loop->index, widest.index->expr);
    factors[masked] = weft_select(ir, weft_within(ir, widest.index->expr, loop->lo, loop->hi), factors[masked],
                                  weft_zero(ir, factors[masked]->type));
    weft_stage *changed = weft_copy_stage(ir->arena, stage);
    weft_replace_product(ir, changed, &product, &widest, factors);
    changed->triangle = product.loop;
    return weft_match_product(p, changed, &product) ? changed : stage;
}

int weft_sliding_axis(const weft_stage *stage)
{
    int axis = 0;
    while (!weft_bounds_use(stage->triangle->loop, stage->axes[axis]))
        axis++;
    return axis;
}
