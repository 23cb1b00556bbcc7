/* A plan, for people. */
#include "compile/launches.h"
#include "stage/notation.h"

#include <inttypes.h>
#include <string.h>

static void put_stores(weft_text *text, weft_ir *ir, const weft_stage *stage)
{
    WEFT_EACH (kept, stage->kept)
        weft_append(text, "%s%s", kept == stage->kept.items ? "  kept for each tile, with its halo:\n" : "",
                    weft_notate_stores(ir, *kept));
    weft_append(text, "%s%s", stage->kept.count ? "  and from that:\n" : "", weft_notate_stores(ir, stage));
    for (const weft_stage *addend = stage->addend; addend; addend = addend->addend)
        weft_append(text, "  where the sum starts from:\n%s", weft_notate_stores(ir, addend));
    if (stage->demand.axis)
        weft_append(text, "  later stages need only %s in %s..%s, so most of the rest is skipped\n",
                    stage->demand.axis->name, weft_notate(ir, stage->demand.lo), weft_notate(ir, stage->demand.hi));
    if (stage->why)
        weft_append(text, "  why: %s\n", stage->why);
    if (stage->is_serial)
        weft_append(text, "  one thread, so that the additions have a fixed order\n");
}

static void put_axes(weft_text *text, weft_ir *ir, const weft_built_launch *launch, bool is_cpu)
{
    const weft_choice *c = &launch->choice;
    for (int k = 0; k < launch->stage->axis_count; k++) {
        const weft_var *axis = launch->stage->axes[k];
        weft_append(text, "  %s in 0..%s: ", axis->name, weft_notate(ir, axis->hi));
        if (axis == launch->stage->swept)
            weft_append(text, "%s by one block\n",
                        weft_stage_scan(ir, launch->stage) ? "scanned" : "swept, after its reductions,");
        else if (axis == launch->stage->serial_axis)
            weft_append(text, "taken in order by each thread\n");
        else if (c->unit != WEFT_UNIT_SCALAR)
            weft_append(text, "tiles of %d\n", c->tile[k]);
        else
            weft_append(text, "tiles of %d, %d to a %s, in vectors of %d\n", c->tile[k], c->tile[k] / c->threads[k],
                        is_cpu ? "register tile" : "thread", c->vector[k]);
    }
}

static void put_method(weft_text *text, const weft_built_launch *launch, bool is_cpu)
{
    const weft_choice *c = &launch->choice;
    if (c->team * c->run > 1)
        weft_append(text, "  %d thread%s each reduction, in vectors of %d\n", c->team,
                    c->team > 1 ? "s share" : " takes", c->run);
    if (*launch->lowered.remarks)
        weft_append(text, "  %s", launch->lowered.remarks);
    if (c->tile_k && is_cpu)
        weft_append(text, "  the operands are packed, %d steps at a time\n", c->tile_k);
    else if (c->tile_k)
        weft_append(text, "  the operands pass through shared memory, %d steps at a time, in %d stage%s%s\n", c->tile_k,
                    c->stages, c->stages > 1 ? "s" : "", c->copy == WEFT_COPY_ASYNC ? ", by cp.async" : "");
    if (c->roles != WEFT_UNIFORM)
        weft_append(text, "  one warpgroup fetches while %d multiply\n", c->warps_m);
    if (weft_consumer_sets(c) > 1)
        weft_append(text, "  ping-pong: one set of them multiplies while the other does its epilogue\n");
    if (c->overlap && c->unit == WEFT_UNIT_WGMMA && c->fuse == WEFT_FUSE_BACK_TO_BACK)
        weft_append(text, "  one K block's outer products run while the next one's weights are worked out\n");
    if (c->stream_k)
        weft_append(text, "  stream-K: all blocks share the steps of the last %s of tiles\n",
                    c->stream_k > 1 ? "two waves" : "wave");
    if (c->cluster > 1)
        weft_append(text, "  clusters of %d blocks %s\n", c->cluster,
                    c->team > 1 ? "make one team" : "share what they fetch");
    if (c->epilogue == WEFT_EPILOGUE_ROWS)
        weft_append(text, "  the result leaves through shared memory, along its rows\n");
    if (c->epilogue == WEFT_EPILOGUE_TMA)
        weft_append(text, "  TMA stores the result while the next tile starts\n");
    if (c->privatize)
        weft_append(text, "  each block adds up its own part first\n");
}

const char *weft_explain_build(const weft_build *build, const weft_plan *plan)
{
    weft_ir *ir = build->pipeline->ir;
    weft_text text = {.arena = ir->arena};
    bool is_cpu = build->pipeline->request->machine.dialect == WEFT_DIALECT_C;
    for (int k = 0; k < plan->launch_count; k++) {
        const weft_built_launch *launch = &build->launches.items[k];
        const weft_function *f = launch->lowered.function;
        weft_append(&text, "launch %d of %d, %s (stage %s): ", k + 1, plan->launch_count, f->name,
                    weft_stage_name(build->pipeline, launch->stage_number));
        if (is_cpu)
            weft_append(&text, "%" PRId64 " bytes of scratch for each core\n", f->shared_bytes);
        else
            weft_append(&text, "%s block%s of %d threads, %" PRId64 " bytes of shared memory\n",
                        weft_notate(ir, launch->lowered.blocks), weft_is_int(launch->lowered.blocks, 1) ? "" : "s",
                        f->threads, f->shared_bytes);
        put_stores(&text, ir, launch->stage);
        put_axes(&text, ir, launch, is_cpu);
        put_method(&text, launch, is_cpu);
        if (plan->launches[k].slabs)
            weft_append(&text, "launches %d to %d run once for each of %s slabs\n",
                        k + 2 - plan->launches[k].slab_launches, k + 1, weft_notate(ir, plan->launches[k].slabs));
    }
    return weft_text_string(&text);
}
