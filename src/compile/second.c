/* A second schedule, for a check to compare every element with. It should share as little as it can with the first, and
 * take not much longer than a check does. So a stage with little work is plain, a larger one keeps off the matrix
 * units, and one that would then be the same as in the first gets another tile. */
#include "compile/launches.h"
#include "schedule/profile.h"
#include "stage/region.h"

#include <math.h>
#include <string.h>

enum {
    PLAIN_THREADS = 128,
    FEW_POINTS_OF_A_THREAD = 16,
    BUSY_THREADS_PER_GPU_UNIT = 64,
    OPERATIONS_OF_A_CONTENDED_ADD = 1000
};

/* What takes a few tenths of a second. */
#define PLAIN_OPERATIONS_OF_A_CORE 2e8
#define PLAIN_OPERATIONS_OF_A_GPU_THREAD 4e6
#define CYCLES_OF_A_CHECK 1e8
#define SCALAR_FLOPS_OF_A_GPU_UNIT 5e10

static bool is_cheap_when_plain(const weft_pipeline *p, const weft_stage *stage)
{
    const weft_machine *machine = &p->request->machine;
    weft_exprs loops = weft_stage_find(p->ir, stage, WEFT_EXPR_LOOP);
    WEFT_EACH (loop, loops)
        if ((*loop)->loop->lo->has_memory || (*loop)->loop->hi->has_memory)
            return false;
    double operations = 0, points = weft_points(p, stage);
    for (weft_expr_kind kind = WEFT_EXPR_OP; kind <= WEFT_EXPR_READ; kind++) {
        weft_exprs found = weft_stage_find(p->ir, stage, kind);
        WEFT_EACH (e, found)
            operations += weft_volume(p, weft_scope(p->ir, stage, loops, *e));
    }
    WEFT_EACH (store, stage->stores)
        operations += store->adds ? OPERATIONS_OF_A_CONTENDED_ADD * points : 0;
    bool is_cpu = machine->dialect == WEFT_DIALECT_C;
    double threads = fmin(points, machine->units * (is_cpu ? 1 : BUSY_THREADS_PER_GPU_UNIT));
    return operations * weft_typical_runs(p, stage) * p->stages.count / threads <=
           (is_cpu ? PLAIN_OPERATIONS_OF_A_CORE : PLAIN_OPERATIONS_OF_A_GPU_THREAD);
}

/* One thread for each point, in blocks that are large enough to pay for themselves. */
static weft_choice plain_blocks(const weft_pipeline *p, const weft_stage *stage)
{
    weft_choice choice = weft_plain_choice();
    for (int k = stage->axis_count - 1, left = PLAIN_THREADS; k >= 0; left /= choice.threads[k--])
        if (stage->axes[k] != stage->swept)
            choice.tile[k] = choice.threads[k] = weft_power_above((double)weft_typical(p, stage->axes[k]->hi), left);
    return choice;
}

/* A staged product with the large register tiles that are fastest can keep NVRTC for several seconds. */
static bool compiles_quickly(const weft_choice *choice)
{
    int64_t points = 1;
    for (int k = 0; k < WEFT_MAX_AXES; k++)
        points *= choice->tile[k] / choice->threads[k];
    return !choice->stream_k && points <= FEW_POINTS_OF_A_THREAD;
}

static weft_choice simplest(const weft_pipeline *p, int number)
{
    const weft_stage *stage = p->stages.items[number];
    weft_choice plain = plain_blocks(p, stage);
    if (is_cheap_when_plain(p, stage) && weft_is_legal(p, number, &plain))
        return plain;
    weft_choices proposals = weft_propose(p, stage, weft_feed_wgmma);
    weft_choice *fastest = proposals.items, *last = proposals.items + proposals.count - 1;
    while (fastest < last && (fastest->unit != WEFT_UNIT_SCALAR || !weft_is_legal(p, number, fastest)))
        fastest++;
    bool is_staged_on_gpu = fastest->tile_k && p->request->machine.dialect != WEFT_DIALECT_C;
    for (weft_choice *each = fastest; is_staged_on_gpu && each < last; each++)
        if (each->unit == WEFT_UNIT_SCALAR && each->tile_k && compiles_quickly(each) && weft_is_legal(p, number, each))
            return *each;
    return *fastest;
}

static bool cuts_alike(const weft_choice *a, const weft_choice *b)
{
    return memcmp(a->tile, b->tile, sizeof a->tile) == 0 && a->team == b->team && a->run == b->run &&
           a->unroll == b->unroll && a->split_k == b->split_k;
}

/* The later neighbours have the smaller tiles, which compile sooner. Returns base if there is no other choice. */
static weft_choice neighbour(const weft_pipeline *p, int number, const weft_choice *base)
{
    weft_choices found = weft_neighbours(p, p->stages.items[number], base);
    for (int pass = 0; pass < 2; pass++) {
        for (int k = found.count - 1; k >= 0; k--) {
            weft_choice choice = found.items[k];
            if ((pass || !cuts_alike(&choice, base)) && weft_is_legal(p, number, &choice) &&
                (pass ? memcmp(&choice, base, sizeof choice) != 0 : !cuts_alike(&choice, base)))
                return choice;
        }
    }
    return *base;
}

static const weft_plan *plan_apart(const weft_pipeline *p, weft_choice *choices, const weft_build *first)
{
    bool has_same_stages =
        first && strcmp(weft_format_schedule(p, NULL), weft_format_schedule(first->pipeline, NULL)) == 0;
    for (int k = 0; has_same_stages && k < p->stages.count; k++)
        if (!weft_absorber_of(p, choices, k) && memcmp(&choices[k], &first->choices[k], sizeof *choices) == 0)
            choices[k] = neighbour(p, k, &choices[k]);
    return weft_compile(p->ir->arena, p->request, weft_format_schedule(p, choices));
}

/* The kernel as it is written, unless that is far slower than the default's staging or does not fit. */
static const weft_pipeline *plainest_staging(const weft_build *usual, int64_t most_workspace_bytes)
{
    const weft_pipeline *p = usual->pipeline, *written = weft_build_pipeline(p->ir->arena, p->request, (weft_graph){0});
    weft_estimate own = weft_estimate_stages(written, false);
    bool is_quick = own.cycles <= fmax(CYCLES_OF_A_CHECK, 2 * weft_estimate_stages(p, false).cycles);
    return is_quick && own.workspace_bytes <= fmin((double)most_workspace_bytes, weft_workspace_allowance(p)) ? written
                                                                                                              : p;
}

const weft_plan *weft_compile_second(weft_arena *arena, const weft_request *request, const char *first,
                                     int64_t most_workspace_bytes)
{
    const weft_plan *usual = weft_compile(arena, request, NULL);
    const weft_build *avoided =
        first && strcmp(first, usual->schedule) != 0 ? weft_compile(arena, request, first)->build : usual->build;
    double flops = (double)weft_expr_evaluate(usual->flops, request->typical_sizes);
    if (!usual->uses_matrix_units || flops <= SCALAR_FLOPS_OF_A_GPU_UNIT * request->machine.units) {
        const weft_pipeline *p = plainest_staging(usual->build, most_workspace_bytes);
        weft_choice *choices = WEFT_NEW_ARRAY(arena, weft_choice, p->stages.count);
        for (int k = 0; k < p->stages.count; k++)
            choices[k] = simplest(p, k);
        const weft_plan *plan = plan_apart(p, choices, first ? avoided : NULL);
        if (weft_expr_evaluate(plan->workspace_bytes, request->typical_sizes) <= most_workspace_bytes)
            return plan;
    }
    weft_schedule own = weft_parse_schedule(arena, request, usual->schedule);
    return plan_apart(own.pipeline, own.choices, first ? avoided : NULL);
}
