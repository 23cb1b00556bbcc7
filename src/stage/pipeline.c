/* Runs the passes that turn a tree into stages, and counts the arithmetic. */
#include "stage/stage.h"

static const weft_expr *count_flops(const weft_pipeline *p, const weft_stage *stage)
{
    weft_ir *ir = p->ir;
    weft_exprs operations = weft_stage_find(ir, stage, WEFT_EXPR_OP),
               loops = weft_stage_find(ir, stage, WEFT_EXPR_LOOP);
    const weft_expr *flops = weft_int(ir, 0);
    WEFT_EACH (each, operations) {
        const weft_expr *e = *each, *times = weft_int(ir, e->op == WEFT_OP_FMA ? 2 : 1);
        bool is_logic = e->op >= WEFT_OP_LT && e->op <= WEFT_OP_SELECT;
        if (e->type == WEFT_I64 || is_logic || e->op <= WEFT_OP_NEG)
            continue;
        weft_exprs scope = weft_scope(ir, stage, loops, e);
        WEFT_EACH (index, scope) {
            const weft_expr *extent = weft_sub(ir, (*index)->var->hi, (*index)->var->lo);
            if (!weft_host_knows(extent))
                extent = weft_int(ir, (int64_t)weft_volume(p, (weft_exprs){index, 1, 1}));
            times = weft_mul(ir, times, weft_max(ir, extent, weft_int(ir, 0)));
        }
        flops = weft_add(ir, flops, times);
    }
    return flops;
}

weft_pipeline *weft_build_pipeline(weft_arena *arena, const weft_request *request)
{
    weft_pipeline *p = WEFT_NEW(arena, weft_pipeline);
    p->ir = WEFT_NEW(arena, weft_ir);
    p->ir->arena = arena;
    p->ir->log = request->log;
    p->request = request;
    weft_refuse_outside_access(arena, request->tree);
    weft_translate(p);
    weft_inline_lets(p);
    weft_narrow_sums(p);
    weft_settle_updates(p);
    weft_extract_loops(p);
    weft_fuse_stages(p);
    weft_find_chains(p);
    weft_tidy_stages(p);
    weft_unfold_reductions(p);
    p->typical_sizes = request->typical_sizes;
    p->flops = weft_int(p->ir, 0);
    WEFT_EACH (stage, p->stages)
        p->flops = weft_add(p->ir, p->flops, count_flops(p, *stage));
    return p;
}
