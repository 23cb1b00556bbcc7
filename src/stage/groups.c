/* A factor that is the same for a group of neighbours along an axis, as in a grouped convolution or a matrix of dense
 * blocks. With that axis cut in two, each group is an ordinary product. */
#include "stage/product.h"

#include <string.h>

enum { LEAST_SHARERS = 8 };

/* Sets the axis. */
static int64_t find_sharers(const weft_pipeline *p, const weft_stage *stage, int *axis)
{
    bool may = !stage->swept && !stage->is_serial && !stage->fused && stage->axis_count < WEFT_MAX_INDICES;
    const weft_expr *loop = may ? weft_main_loop(p, stage) : NULL, *factors[2];
    if (!loop || weft_has_reuse(p, stage, loop) || !weft_find_factors(p->ir, loop->loop, factors))
        return 0;
    for (int k = 0; k < 2 * stage->axis_count; k++) {
        const weft_var *var = stage->axes[ *axis = k / 2];
        int64_t sharers = weft_uses(factors[k % 2], var) ? weft_count_sharers(p->ir, factors[k % 2], var) : 0;
        if (sharers >= LEAST_SHARERS && weft_host_knows(var->hi) && !weft_can_be_absorbed(p, stage))
            return sharers;
    }
    return 0;
}

static void cut_axis(weft_ir *ir, weft_stage *stage, int axis, int64_t sharers)
{
    const weft_var *old = stage->axes[axis];
    memmove(stage->axes + axis + 1, stage->axes + axis, (size_t)(stage->axis_count++ - axis) * sizeof old);
    stage->axes[axis + 1] = weft_new_index(ir, old->name, WEFT_VAR_INDEX, old->lo, weft_int(ir, sharers));
    memmove(stage->axes + 1, stage->axes, (size_t)axis * sizeof old);
    stage->axes[0] = weft_new_index(ir, "group", WEFT_VAR_INDEX, old->lo, weft_ceil_div(ir, old->hi, sharers));
    const weft_expr *at = weft_add(ir, weft_muli(ir, stage->axes[0]->expr, sharers), stage->axes[axis + 1]->expr);
    weft_substitute_stage(ir, stage, 1, &old, &at);
    WEFT_EACH (store, stage->stores)
        store->guard = weft_and(ir, store->guard, weft_lt(ir, at, old->hi));
}

void weft_cut_groups(weft_pipeline *p)
{
    for (int at = 0; at < p->stages.count; at++) {
        int axis;
        int64_t sharers = find_sharers(p, p->stages.items[at], &axis);
        if (sharers && weft_decide(p, WEFT_GROUPS, at))
            cut_axis(p->ir, p->stages.items[at], axis, sharers);
    }
}
