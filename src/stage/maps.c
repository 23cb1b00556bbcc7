/* Moves a cheap map that defines an output into the stage that reduces and sweeps its rows, as a residual into the
 * normalisation after it. The output is then not read back. */
#include "stage/keyed.h"

enum { MOST_RECOMPUTED_NODES = 24 };

/* The stage that sweeps rows, with a cheap map before it worked out again in its reductions, and stored in its sweep.
 * Else NULL. */
static weft_stage *take_in_map(weft_pipeline *p, const weft_stage *map, const weft_stage *rows)
{
    weft_ir *ir = p->ir;
    const weft_expr *places[WEFT_MAX_AXES];
    bool may = rows->swept && !map->swept && !map->is_serial && !map->only_checks && !rows->only_checks &&
               map->axis_count == rows->axis_count && !map->is_time_step && !weft_stage_scan(ir, rows) &&
               !weft_find_keyed(ir, rows).loop && weft_stage_nodes(ir, map) <= MOST_RECOMPUTED_NODES;
    for (int k = 0; may && k < map->axis_count; k++) {
        may = map->axes[k]->hi == rows->axes[k]->hi;
        places[k] = rows->axes[k]->expr;
    }
    WEFT_EACH (store, map->stores) {
        may = may && store->buffer->place.param >= 0 && store->buffer->rank == map->axis_count && !store->adds &&
              weft_is_int(store->guard, 1) && !store->value->has_loop && !weft_stage_writes(rows, store->buffer);
        for (int k = 0; may && k < map->axis_count; k++)
            may = store->subscripts[k] == map->axes[k]->expr && store->buffer->dims[k] == map->axes[k]->hi;
    }
    weft_exprs reads = may ? weft_stage_find(ir, rows, WEFT_EXPR_READ) : (weft_exprs){0};
    weft_rewriter reading = {.ir = ir, .rule = weft_enter_reads};
    WEFT_EACH (read, reads) {
        WEFT_EACH (store, map->stores) {
            if (store->buffer != (*read)->buffer)
                continue;
            for (int k = 0; k < map->axis_count; k++)
                may &= (*read)->args[k]->var && (*read)->args[k]->var->role == WEFT_VAR_INDEX;
            may &= weft_is_int(weft_inside(ir, store->buffer, (*read)->args), 1);
            weft_map_put(ir->arena, &reading.done, *read,
                         weft_substitute(ir, store->value, map->axis_count, map->axes, (*read)->args));
        }
    }
    if (!may || !reading.done.count)
        return NULL;
    weft_stage *joint = weft_copy_stage(ir->arena, rows), *moved = weft_copy_stage(ir->arena, map);
    weft_rewrite_stage(joint, &reading);
    weft_substitute_stage(ir, moved, map->axis_count, map->axes, places);
    WEFT_EACH (store, moved->stores) {
        store->in_sweep = true;
        WEFT_PUSH(ir->arena, joint->stores, *store);
    }
    return weft_is_safe_to_fuse(p, joint) ? joint : NULL;
}

void weft_take_in_maps(weft_pipeline *p)
{
    for (int at = p->stages.count - 2; at >= 0; at--) {
        weft_stage *joint = take_in_map(p, p->stages.items[at], p->stages.items[at + 1]);
        if (joint && weft_decide(p, WEFT_RECOMPUTE, at)) {
            joint->why_apart = p->stages.items[at]->why_apart;
            p->stages.items[at + 1] = joint;
            weft_remove_stage(p, at);
        }
    }
}
