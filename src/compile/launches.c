/* A choice may add stages: those that repack a factor, and the one that joins the parts of a split. They get the
 * default choice, so that a schedule has one line for each stage of the program whatever it says. */
#include "compile/launches.h"

#include "stage/chain.h"
#include "stage/series.h"
#include "stage/sums.h"

#include <math.h>

static void lower(weft_build *build, int number, const weft_stage *stage, const weft_choice *choice)
{
    weft_built_launch launch = {number, stage, *choice, weft_lower_stage(build->pipeline, stage, choice, &build->unit)};
    WEFT_PUSH(build->pipeline->ir->arena, build->launches, launch);
}

static const weft_stage *repack(weft_build *build, int number, const weft_stage *stage, const weft_choice *choice)
{
    weft_stage *copies[2];
    stage = weft_feed_wgmma(build->pipeline, stage, choice, copies);
    for (int side = 0; side < 2; side++)
        if (copies[side])
            weft_build_default(build, number, copies[side]);
    return stage;
}

/* Each product of a fused form may need copies of its factors. */
static const weft_stage *repack_series(weft_build *build, int number, const weft_stage *fused,
                                       const weft_choice *choice)
{
    weft_arena *arena = build->pipeline->ir->arena;
    weft_stage *fed = weft_copy_stage(arena, fused->scaling ? fused : repack(build, number, fused, choice));
    if (fused->addend)
        fed->addend = repack_series(build, number, fused->addend, choice);
    if (fused->scaling) {
        weft_scaling *scaling = weft_copy(arena, fused->scaling, 1, sizeof *scaling);
        scaling->product = repack(build, number, scaling->product, choice);
        fed->scaling = scaling;
    }
    return fed;
}

/* The same choice, for a stage that has the parts as a new first axis. */
static weft_choice with_parts(const weft_stage *stage, const weft_choice *choice, bool drops_swept)
{
    weft_choice c = *choice, plain = weft_plain_choice();
    for (int k = -1, to = 0; k < stage->axis_count; k++) {
        const weft_choice *from = k < 0 ? &plain : choice;
        int axis = WEFT_MAX(k, 0);
        c.tile[to] = from->tile[axis];
        c.threads[to] = from->threads[axis];
        c.lanes[to] = from->lanes[axis];
        c.vector[to] = from->vector[axis];
        to += k < 0 || !drops_swept || stage->axes[k] != stage->swept;
    }
    c.split_k = 1;
    return c;
}

static void merge_side(const weft_pipeline *p, weft_stage *stage, weft_choice *c, weft_side side, weft_stage *packing)
{
    weft_product product = weft_product_of(p, stage);
    if (!weft_merges_side(stage, product.sides, c, side))
        return;
    int points = weft_side_tile(stage, &product, c, side), last = 0, kept = 0;
    for (int k = 0; k < stage->axis_count; k++)
        last = product.sides[k] == side ? k : last;
    for (int k = 0; k < stage->axis_count; k++)
        if (product.sides[k] != side || k == last)
            c->tile[kept++] = k == last ? points : c->tile[k];
    weft_merge_side(p->ir, stage, &product, side, packing);
}

/* Rows along a side of one axis suit the scalar units, which read them in vectors. */
static const weft_stage *pack(weft_build *build, int number, const weft_stage *stage, weft_choice *choice)
{
    const weft_pipeline *p = build->pipeline;
    weft_stage *changed = weft_copy_stage(p->ir->arena, stage);
    for (int side = 0; side < 2; side++) {
        if (!(choice->pack >> side & 1))
            continue;
        weft_product product = weft_product_of(p, changed);
        int axes = 0;
        for (int k = 0; k < changed->axis_count; k++)
            axes += weft_uses(product.factors[side], changed->axes[k]);
        weft_stage *copy =
            weft_repack_factor(p->ir, changed, &product, side, choice->unit != WEFT_UNIT_SCALAR || axes > 1);
        copy->why = "packs a factor, so that its tiles lie in whole cache lines";
        merge_side(p, changed, choice, side, copy);
        weft_build_default(build, number, copy);
    }
    return changed;
}

static void build_form(weft_build *build, int number, const weft_stage *stage, const weft_choice *choice)
{
    const weft_pipeline *p = build->pipeline;
    if (choice->pack) {
        weft_choice *packed = weft_copy(p->ir->arena, choice, 1, sizeof *choice);
        stage = pack(build, number, stage, packed);
        choice = packed;
    }
    stage = choice->fuse ? stage->fused : stage;
    for (int k = 0; stage->chain && k < stage->chain->copies.count; k++)
        weft_build_default(build, number, stage->chain->copies.items[k]);
    for (int k = 0; stage->chain && !choice->decode && k < stage->chain->factors.count; k++)
        weft_build_default(build, number, stage->chain->factors.items[k]);
    if (choice->unit == WEFT_UNIT_WGMMA && !stage->chain && choice->fuse != WEFT_FUSE_DUAL && !choice->decode)
        stage = repack_series(build, number, stage, choice);
    weft_stage *pair[2];
    int64_t granule = choice->tile_k ? choice->tile_k : (int64_t)choice->team * choice->run * choice->unroll;
    if (choice->look_back) {
        weft_choice of_parts = with_parts(stage, choice, false);
        weft_relay_stage(p, stage, granule, pair);
        weft_build_default(build, number, pair[0]);
        lower(build, number, pair[1], &of_parts);
        return;
    }
    if (choice->stream_k) {
        int64_t blocks = (int64_t)p->request->machine.units * choice->persistent + choice->cluster;
        weft_flag_stage(p, stage, blocks * weft_block_threads(stage, choice), pair);
        weft_build_default(build, number, pair[0]);
        stage = pair[1];
    }
    if (choice->split_k == 1) {
        lower(build, number, stage, choice);
        return;
    }
    if (stage->chain)
        weft_split_chain(p->ir, stage, choice->split_k, pair);
    else
        weft_split_stage(p, stage, choice->split_k, granule, pair);
    for (int k = 0; k < (stage->swept ? 2 : 1); k++) {
        weft_choice of_parts = with_parts(stage, choice, k == 0);
        weft_settle_choice(p, pair[k], &of_parts);
        lower(build, number, pair[k], &of_parts);
    }
    if (!stage->swept)
        weft_build_default(build, number, pair[1]);
}

/* A scatter that has many f32 terms for each element adds them up in f64, or its sums would drift. */
static void build_widened(weft_build *build, int number, const weft_stage *stage, const weft_choice *choice)
{
    const weft_machine *machine = &build->pipeline->request->machine;
    double room =
        choice->privatize && machine->shared_bytes ? (double)machine->shared_bytes / sizeof(double) : INFINITY;
    int sharers = choice->privatize ? machine->units * choice->persistent : 1;
    weft_stage *copies[2],
        *widened = machine->lacks_f64 ? NULL : weft_widen_scatter(build->pipeline, stage, room, sharers, copies);
    if (!widened) {
        build_form(build, number, stage, choice);
        return;
    }
    weft_build_default(build, number, copies[0]);
    build_widened(build, number, widened, choice);
    weft_build_default(build, number, copies[1]);
}

void weft_build_stage(weft_build *build, int number, const weft_stage *stage, weft_choice *choice)
{
    weft_ir *ir = build->pipeline->ir;
    weft_settle_choice(build->pipeline, stage, choice);
    if (!choice->unfold) {
        build_widened(build, number, stage, choice);
        return;
    }
    weft_stage *pair[2];
    int last = stage->unfolded->axis_count - 1;
    int threads = weft_parts_of_a_tile(choice, last), tile = choice->tile[last];
    const weft_expr *length = stage->unfolded->axes[last]->hi;
    /* The CPU skips register tiles that lie past the end. */
    const weft_expr *parts = build->pipeline->request->machine.dialect == WEFT_DIALECT_C
                                 ? weft_ceil_div(ir, length, tile / threads)
                                 : weft_muli(ir, weft_ceil_div(ir, length, tile), threads);
    weft_gather_stage(ir, stage, parts, pair);
    build_form(build, number, pair[0], choice);
    weft_build_default(build, number, pair[1]);
}

typedef struct {
    weft_build build;
    int number;
    const weft_stage *stage;
    weft_choice *choice;
} attempt;

static void run_attempt(weft_arena *arena, void *data)
{
    (void)arena;
    attempt *a = data;
    weft_build_stage(&a->build, a->number, a->stage, a->choice);
}

bool weft_try_stage(weft_build *build, int number, const weft_stage *stage, weft_choice *choice)
{
    weft_arena *arena = build->pipeline->ir->arena;
    attempt a = {*build, number, stage, choice};
    weft_diag diag;
    weft_status status = weft_try(arena, &diag, run_attempt, &a);
    if (status == WEFT_OK)
        *build = a.build;
    else if (status != WEFT_ERR_SCHEDULE)
        weft_throw(arena, status, "%s", diag.message);
    return status == WEFT_OK;
}

bool weft_is_legal(const weft_pipeline *p, int stage, weft_choice *choice)
{
    return weft_try_stage(&(weft_build){.pipeline = p}, stage, p->stages.items[stage], choice);
}

weft_choice weft_build_default(weft_build *build, int number, const weft_stage *stage)
{
    weft_choices choices = weft_propose(build->pipeline, stage, weft_feed_wgmma);
    weft_choice *choice = choices.items, *last = choice + choices.count - 1;
    for (; choice < last; choice++) {
        choice->split_k = stage->why ? 1 : choice->split_k;
        if (weft_try_stage(build, number, stage, choice))
            return *choice;
    }
    weft_build_stage(build, number, stage, last);
    return *last;
}
