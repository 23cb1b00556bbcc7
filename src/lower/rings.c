#include "lower/rings.h"

extern const char weft_support_hopper[], weft_support_cluster[];

void weft_set_up_rings(weft_lowering *l, const weft_tile_program *program)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    weft_support(l, weft_support_hopper);
    if (c->cluster > 1)
        weft_support(l, weft_support_cluster);
    weft_frame *outer = weft_open_if(l, weft_eqi(ir, l->thread, WEFT_WARP_THREADS % l->function->threads));
    l->preamble = l->frame;
    weft_close(l, outer);
    weft_open_if(l, weft_eqi(ir, l->thread, 0));
    WEFT_EACH (each, program->rings) {
        weft_ring *ring = *each;
        const weft_expr *slot;
        ring->full = weft_new_shared(l, "full", WEFT_U64, ring->slots, sizeof(uint64_t));
        ring->empty = weft_new_shared(l, "empty", WEFT_U64, ring->slots, sizeof(uint64_t));
        weft_frame *first = weft_open_for(l, "slot", weft_int(ir, ring->slots), 0, &slot);
        weft_put_call(l, "weft_mbarrier_init", WEFT_ARGS(weft_address(ir, ring->full, slot), weft_int(ir, 1)));
        weft_put_call(l, "weft_mbarrier_init",
                      WEFT_ARGS(weft_address(ir, ring->empty, slot), weft_int(ir, ring->releases)));
        weft_close(l, first);
    }
    weft_put_call(l, "weft_fence_proxy_async", 0, NULL);
    if (c->cluster > 1)
        weft_put_call(l, "weft_fence_mbarrier_init", 0, NULL);
    weft_close(l, outer);
    if (c->cluster > 1)
        weft_put_cluster_barrier(l);
    else
        weft_put_barrier(l);
    const weft_expr *warp =
        weft_invoke(ir, WEFT_I32, "__shfl_sync",
                    WEFT_ARGS(weft_int(ir, -1), weft_divi(ir, l->thread, WEFT_WARP_THREADS), weft_int(ir, 0)));
    l->warp = weft_let_index(l, "warp", WEFT_VAR_THREAD, weft_convert(ir, WEFT_I64, warp),
                             weft_int(ir, l->function->threads / WEFT_WARP_THREADS));
}

weft_frame *weft_open_for_leader(weft_lowering *l, const weft_expr *condition)
{
    weft_frame *outer = weft_open_if(l, condition);
    weft_open_if(l, weft_invoke(l->ir, WEFT_I32, "weft_elect_one", 0, NULL));
    return outer;
}

void weft_free_slot(weft_lowering *l, const weft_ring *ring, const weft_expr *slot, const weft_expr *condition)
{
    weft_ir *ir = l->ir;
    bool by_warps = l->choice->unit == WEFT_UNIT_MMA;
    const weft_expr *member = weft_modi(ir, l->thread, by_warps ? WEFT_WARP_THREADS : WEFT_WARPGROUP_THREADS);
    if (by_warps)
        weft_put_call(l, "__syncwarp", 0, NULL);
    weft_frame *outer = weft_open_if(l, weft_and(ir, condition, weft_lti(ir, member, l->choice->cluster)));
    if (l->choice->cluster > 1)
        weft_put_call(l, "weft_mbarrier_arrive_cluster", WEFT_ARGS(weft_address(ir, ring->empty, slot), member));
    else
        weft_put_call(l, "weft_mbarrier_arrive", WEFT_ARGS(weft_address(ir, ring->empty, slot)));
    weft_close(l, outer);
}

void weft_put_role(weft_tile_lowering *t, const weft_tile_role *role, int cluster_axis)
{
    weft_lowering *l = t->l;
    weft_put_tile_ops(t, role->before);
    weft_frame *outer = weft_open_tiles(l, cluster_axis);
    t->enter_tile(t);
    weft_put_tile_ops(t, role->each_tile);
    weft_close(l, outer);
    weft_put_tile_ops(t, role->after);
    if (role == &t->program->consumer && l->choice->epilogue == WEFT_EPILOGUE_TMA)
        weft_put_call(l, "weft_cp_async_bulk_wait_group_read<0>", 0, NULL);
}
