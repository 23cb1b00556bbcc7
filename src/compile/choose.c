/* A local search. It starts from the kernel as it is written and from a few bold stagings, and then changes one
 * decision of the best at a time. Its effort is counted in expressions, so the choice is the same on every run. */
#include "compile/choose.h"

#include <math.h>
#include <string.h>

enum { LEAST_EFFORT = 24000, MOST_EFFORT = 60000, EFFORT_OF_A_NODE = 16 };
enum { MOST_STAGINGS = 48, LEAST_ALLOWANCE_BYTES = 32 << 20, KIB = 1024 };

#define WORTH_A_CHANGE 0.9 /* Of the cost as written: the estimate is no finer. */
#define COST_OF_A_DECISION 1.01

#define BIT(kind) (1u << WEFT_##kind)
#define ALGEBRA                                                                                                 \
    (BIT(RANGE) | BIT(REGROUP) | BIT(ONLINE) | BIT(HOIST) | BIT(APART) | BIT(MERGE) | BIT(RUNS) | BIT(PIECES) | \
     BIT(CONSUME) | BIT(ACCUMULATE) | BIT(STACK))

typedef struct {
    weft_arena *arena;
    weft_request request;
    bool fuses;
    weft_stagings tried;
    int best, effort;
    unsigned offered; /* A bit for each kind. */
    weft_graph graph; /* Being tried. */
} search;

double weft_workspace_allowance(const weft_pipeline *p)
{
    return fmax((double)weft_typical(p, p->traffic_bytes), LEAST_ALLOWANCE_BYTES);
}

static bool takes_the_same(weft_decisions a, weft_decisions b)
{
    int taken = 0;
    WEFT_EACH (d, a) {
        const weft_decision *other = weft_find_decision(b, d->kind, d->subject);
        if (d->value != (other ? other->value : 0))
            return false;
        taken += d->value != 0;
    }
    WEFT_EACH (d, b)
        taken -= d->value != 0;
    return !taken;
}

static void weigh(weft_arena *arena, void *data)
{
    search *s = data;
    const weft_pipeline *p = weft_build_pipeline(arena, &s->request, s->graph);
    s->effort += p->ir->expr_count;
    WEFT_EACH (other, s->tried) {
        if (takes_the_same(p->decisions, other->pipeline->decisions))
            return;
    }
    weft_staging_tried tried = {.pipeline = p};
    if (s->tried.count || p->decisions.count)
        tried.estimate = weft_estimate_stages(p, s->fuses);
    tried.cost = tried.estimate.cycles * sqrt(fmax(tried.estimate.workspace_bytes / weft_workspace_allowance(p), 1));
    WEFT_EACH (d, p->decisions) {
        s->offered |= 1u << d->kind;
        tried.cost *= d->value ? COST_OF_A_DECISION : 1;
    }
    s->best = s->tried.count && tried.cost >= s->tried.items[s->best].cost ? s->best : s->tried.count;
    WEFT_PUSH(arena, s->tried, tried);
}

/* Decisions that do not go together, or that make too much code, are passed over. */
static void try_graph(search *s, weft_graph graph)
{
    s->graph = graph;
    int as_written = s->tried.items->pipeline->ir->expr_count;
    double allowed = fmin(fmax((double)as_written * EFFORT_OF_A_NODE, LEAST_EFFORT), MOST_EFFORT);
    if (s->effort < allowed && s->tried.count < MOST_STAGINGS && weft_try(s->arena, NULL, weigh, s) != WEFT_OK)
        s->effort += as_written;
}

static void try_presuming(search *s, unsigned kinds, unsigned needed)
{
    if (s->offered & needed)
        try_graph(s, (weft_graph){.presumed = kinds});
}

/* The decisions of one staging, without its slabs and time tiles. What a change brings up is presumed, if that is
 * algebra. */
static weft_graph graph_of(search *s, int number)
{
    weft_graph graph = {.presumed = ALGEBRA};
    WEFT_EACH (d, s->tried.items[number].pipeline->decisions) {
        if (!weft_has_size(d->kind))
            WEFT_PUSH(s->arena, graph.stated, *d);
    }
    return graph;
}

static void climb(search *s)
{
    for (int start = -1; start != s->best;) {
        start = s->best;
        for (int k = 0; k < graph_of(s, s->best).stated.count; k++) {
            weft_graph graph = graph_of(s, s->best);
            graph.stated.items[k].value = !graph.stated.items[k].value;
            try_graph(s, graph);
        }
    }
}

/* Slabs of half the allowance, and slabs that stay in the cache. */
static void try_slabs(search *s, int number)
{
    const weft_staging_tried base = s->tried.items[number];
    const double sizes[] = {weft_workspace_allowance(base.pipeline) / 2, weft_cache_bytes(&s->request.machine)};
    for (int k = 0; k < WEFT_COUNT(sizes) && s->offered & BIT(SLABS); k++) {
        s->graph = graph_of(s, number);
        s->graph.presumed = BIT(SLABS);
        s->graph.slab_kib = (int64_t)fmin(fmax(sizes[k], k ? 0 : LEAST_ALLOWANCE_BYTES) / KIB, INT32_MAX);
        if (base.estimate.workspace_bytes > 2 * sizes[k])
            weft_try(s->arena, NULL, weigh, s);
    }
}

/* The stages of a time tile have other names than those that were weighed. So all lets are recomputed, or none. */
static void try_time_tiles(search *s, int number)
{
    static const int steps[] = {2, 3, 4, 6, 8};
    const weft_decision *recomputed = NULL;
    WEFT_EACH (d, s->tried.items[number].pipeline->decisions)
        recomputed = d->kind == WEFT_RECOMPUTE && d->value ? d : recomputed;
    for (int k = 0; k < WEFT_COUNT(steps) && s->offered & BIT(TIME_TILE); k++) {
        s->graph = (weft_graph){.presumed = ALGEBRA | BIT(TIME_TILE) | (recomputed ? BIT(RECOMPUTE) : 0),
                                .time_steps = steps[k]};
        weft_try(s->arena, NULL, weigh, s);
    }
}

static void sort_by_cost(weft_stagings list)
{
    for (int k = 1; k < list.count; k++) {
        weft_staging_tried moved = list.items[k];
        int at = k;
        for (; at > 0 && list.items[at - 1].cost > moved.cost; at--)
            list.items[at] = list.items[at - 1];
        list.items[at] = moved;
    }
}

weft_stagings weft_choose_staging(weft_arena *arena, const weft_request *request, bool fuses)
{
    search *s = weft_copy(arena, &(search){.arena = arena, .request = *request, .fuses = fuses}, 1, sizeof *s);
    unsigned matrix = request->machine.sm ? BIT(NARROW) : 0;
    s->request.log = NULL;
    weigh(arena, s);
    try_presuming(s, ALGEBRA | matrix, ALGEBRA | matrix);
    try_presuming(s, ALGEBRA | matrix | BIT(RECOMPUTE), BIT(RECOMPUTE));
    try_presuming(s, ALGEBRA | BIT(RECOMPUTE) | BIT(UNROLL), BIT(UNROLL));
    try_presuming(s, ALGEBRA | BIT(KEEP), BIT(KEEP));
    climb(s);
    int best = s->best;
    try_time_tiles(s, best);
    try_slabs(s, best);
    if (best)
        try_slabs(s, 0);
    s->tried.items->cost *= WORTH_A_CHANGE;
    sort_by_cost(s->tried);
    return s->tried;
}
