#include "bwc/block_set.h"
#include "bwc/body.h"

static bwc_block_set block_set_of(const bwc_tile *tile, const bwc_layout *layout, void *grid)
{
    bwc_block_set set = weft_bwc_block_set(layout->blocks, layout->block_count, grid, tile->strides);
    set.job.is_resilient = tile->format->is_resilient;
    return set;
}

/* Planes somewhat lighter than the last that pays on average still pay in some blocks. */
static const double depth_margin = 0.8;

/* Codes only as deep as the survey says that the budget reaches, and deeper if that proves too little. */
static bwc_span code_to_budget(bwc_engine *engine, const bwc_layout *layout, bwc_block_set *set, const u64 *costs,
                               bwc_goal *goal)
{
    i64 budget = goal->budgets[layout->format->layers - 1];
    double step = depth_margin * weft_bwc_estimate_step(costs, budget + budget / 16);
    for (int attempt = 1;; attempt++) {
        weft_bwc_plan_passes(layout, WEFT_MAX(step, goal->least_step));
        weft_bwc_encode_blocks(engine, set);
        u32 slope;
        bwc_span body = weft_bwc_allot(engine, layout, set, goal->budgets, &slope);
        goal->is_sated = slope == 0;
        if (step <= goal->least_step || slope >= weft_bwc_slope_at(step * depth_margin))
            return body;
        step = ldexp(step, -attempt);
    }
}

static const double common_step = 0x1p-32; /* For an error bound. Slopes near its square have ranks. */

static bwc_span code_to_steps(bwc_engine *engine, const bwc_layout *layout, bwc_block_set *set)
{
    weft_bwc_plan_passes(layout, common_step * depth_margin);
    weft_bwc_encode_blocks(engine, set);
    return weft_bwc_keep_slopes(engine, layout, set, weft_bwc_slope_at(common_step));
}

bwc_span weft_bwc_encode_standard(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_goal *goal)
{
    int layers = tile->format->layers;
    bwc_layout layout = weft_bwc_layout(engine->arena, tile, tile->depth, &tile->box, WEFT_ERR_ARGUMENT);
    bwc_block_set set = block_set_of(tile, &layout, grid);
    for (int index = 0; index < layout.block_count; index++)
        layout.blocks[index].weight *= (goal->curve ? 1 : common_step) / goal->steps[layout.blocks[index].parameter];
    const u64 *costs = weft_bwc_survey(engine, &set);
    goal->empty_bytes = layers * weft_bwc_empty_layer_bytes(&layout);
    if (goal->curve)
        weft_bwc_trace_curve(costs, goal);
    if (goal->curve && !goal->budgets)
        return (bwc_span){0};
    return goal->budgets ? code_to_budget(engine, &layout, &set, costs, goal) : code_to_steps(engine, &layout, &set);
}

i64 weft_bwc_decode_standard(bwc_engine *engine, const bwc_tile *tile, void *grid, bwc_span rest, i64 stated_bytes,
                             const bwc_part *part)
{
    bwc_layout layout = weft_bwc_layout(engine->arena, tile, part->resolution, &part->region, WEFT_ERR_FORMAT);
    rest.count = WEFT_MIN(rest.count, (i64)weft_bwc_body_limit(&layout, (u64)stated_bytes));
    bwc_reader body = weft_bwc_reader(engine, rest);
    bwc_pieces pieces = weft_bwc_read_packets(&body, &layout, part->layers);
    if (body.at < stated_bytes)
        weft_bwc_damaged(engine->arena, "a tile's packets end before its body does");
    if (!weft_bwc_box_points(&part->region))
        return body.at;
    const u8 *code = rest.is_on_device ? rest.bytes : weft_bwc_send(engine, BWC_POOL_BODY, rest.bytes, body.at);
    if (pieces.count) {
        u8 *joined = weft_bwc_reserve(engine, BWC_POOL_CODE, body.at);
        weft_bwc_copy_pieces(engine, joined, code, pieces.items, pieces.count);
        code = joined;
    }
    bwc_block_set set = block_set_of(tile, &layout, grid);
    for (int k = layout.precinct_count - 1; k >= 0 && layout.precincts[k].resolution > part->resolution; k--)
        set.count = layout.precincts[k].first_block;
    set.job.is_centred = part->is_centred;
    weft_bwc_decode_blocks(engine, &set, code);
    return body.at;
}
