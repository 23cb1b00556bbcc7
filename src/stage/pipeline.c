/* Runs the passes that turn a tree into stages, and counts the arithmetic. */
#include "stage/region.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static const struct pass {
    const char *name;
    void (*run)(weft_pipeline *p);
} passes[] = {
    {"translate", weft_translate},
    {"time_tile", weft_tile_time},
    {"swaps", weft_swap_updates},
    {"control", weft_control_regions},
    {"range", weft_narrow_ranges},
    {"trim", weft_trim_ranges},
    {"inline", weft_inline_lets},
    {"unroll", weft_unroll_short_axes},
    {"merge", weft_merge_checks},
    {"phases", weft_cut_phases},
    {"online", weft_join_online},
    {"widths", weft_narrow_sums},
    {"bins", weft_bin_steps},
    {"regroup", weft_regroup_sums},
    {"narrow", weft_narrow_factors},
    {"updates", weft_settle_updates},
    {"extract", weft_extract_loops},
    {"keys", weft_sweep_keys},
    {"fuse", weft_fuse_stages},
    {"maps", weft_take_in_maps},
    {"columns", weft_join_columns},
    {"consume", weft_consume_scans},
    {"pieces", weft_cut_uneven_ranges},
    {"runs", weft_cut_runs},
    {"share", weft_share_stages},
    {"products", weft_find_fusions},
    {"groups", weft_cut_groups},
    {"push", weft_push_stores},
    {"precompute", weft_precompute_values},
    {"keep", weft_keep_producers},
    {"slabs", weft_cut_slabs},
    {"accumulate", weft_accumulate_rows},
    {"pads", weft_fold_pads},
    {"demand", weft_find_demands},
    {"tidy", weft_tidy_stages},
    {"unfold", weft_unfold_reductions},
};

static const struct pass *find_pass(weft_arena *arena, const char *name)
{
    weft_text names = {.arena = arena};
    for (const struct pass *pass = passes; pass < passes + WEFT_COUNT(passes); pass++) {
        if (strcmp(pass->name, name) == 0)
            return pass;
        weft_append(&names, "%s, ", pass->name);
    }
    weft_throw(arena, WEFT_ERR_ARGUMENT, "there is no pass '%.40s'; the passes are %stiles and lower", name,
               names.bytes);
}

weft_pipeline *weft_run_passes(weft_arena *arena, const weft_request *request, weft_graph graph, const char *last)
{
    const struct pass *end = find_pass(arena, last) + 1;
    weft_pipeline *p = WEFT_NEW(arena, weft_pipeline);
    p->ir = WEFT_NEW(arena, weft_ir);
    p->ir->arena = arena;
    p->ir->log = request->log;
    p->request = request;
    p->graph = graph;
    if (request->size_facts) /* Such a plan's schedule need not mean the same at other sizes. */
        p->typical_sizes = request->typical_sizes;
    weft_refuse_outside_access(arena, request->tree);
    bool verifies = getenv("WEFT_VERIFY"), is_settled = false, sees_all = true;
    for (const struct pass *pass = passes; pass < end; pass++) {
        if (sees_all)
            pass->run(p);
        else
            weft_run_on_segments(p, pass->run);
        sees_all &= pass->run != weft_control_regions;
        /* Once axes are merged, the subscripts no longer show that each point has an element of its own. */
        is_settled = (is_settled || pass->run == weft_settle_updates) && pass->run != weft_tidy_stages;
        const char *fault = verifies ? weft_verify_stages(p, is_settled) : NULL;
        if (fault) { /* No caller may take this for an illegal schedule, and go on. */
            fprintf(stderr, "weft: after the pass %s, %s\n", pass->name, fault);
            abort();
        }
    }
    return p;
}

weft_pipeline *weft_build_pipeline(weft_arena *arena, const weft_request *request, weft_graph graph)
{
    weft_pipeline *p = weft_run_passes(arena, request, graph, passes[WEFT_COUNT(passes) - 1].name);
    p->expects_long_ranges = true;
    p->typical_sizes = request->typical_sizes;
    p->flops = weft_int(p->ir, 0);
    WEFT_EACH (stage, p->stages) {
        const weft_expr *own = count_flops(p, *stage);
        WEFT_EACH (kept, (*stage)->kept)
            own = weft_add(p->ir, own, count_flops(p, *kept));
        own = weft_mul(p->ir, own, weft_fixed_turns(p->ir, (*stage)->region));
        p->flops = weft_add(p->ir, p->flops, (*stage)->slabs ? weft_mul(p->ir, own, (*stage)->slabs->count) : own);
    }
    return p;
}
