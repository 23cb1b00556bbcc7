/* A local search. It starts from the kernel as it is written and from a few bold stagings, and then changes one
 * decision of the best at a time. Its effort is counted in expressions, so the choice is the same on every run. */
#include "compile/choose.h"

#include <math.h>
#include <string.h>

enum { LEAST_EFFORT = 24000, MOST_EFFORT = 60000, EFFORT_OF_A_NODE = 16 };
enum { MOST_STAGINGS = 48, LEAST_ALLOWANCE_BYTES = 32 << 20, KIB = 1024 };

#define WORTH_A_CHANGE 0.9 /* Of the cost as written: the estimate is no finer. */
#define COST_OF_A_DECISION 1.01
#define COST_OF_TABLES 1.15 /* The estimate leaves out that a thread's points share such values already. */

#define BIT(kind) (1u << WEFT_##kind)
#define ALGEBRA                                                                                               \
    (BIT(RANGE) | BIT(TRIM) | BIT(REGROUP) | BIT(ONLINE) | BIT(HOIST) | BIT(APART) | BIT(MERGE) | BIT(RUNS) | \
     BIT(PIECES) | BIT(CONSUME) | BIT(ACCUMULATE) | BIT(STACK) | BIT(BINS) | BIT(GROUPS) | BIT(PHASES) | BIT(TALLY))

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

/* The passes then take the same course. */
static bool decides_alike(weft_graph graph, weft_decisions made)
{
    WEFT_EACH (d, made) {
        const weft_decision *stated = weft_find_decision(graph.stated, d->kind, d->subject);
        bool is_presumed = !stated && graph.presumed >> d->kind & 1;
        if ((is_presumed && weft_has_size(d->kind)) || d->value != (stated ? stated->value : is_presumed))
            return false;
    }
    return true;
}

static weft_decisions copy_decisions(weft_arena *arena, weft_decisions list)
{
    weft_decisions copy = {0};
    WEFT_EACH (d, list)
        WEFT_PUSH(arena, copy, (weft_decision){d->kind, weft_format(arena, "%s", d->subject), d->value, d->line});
    return copy;
}

static void weigh(weft_arena *arena, void *data)
{
    search *s = data;
    WEFT_EACH (other, s->tried) {
        if (decides_alike(s->graph, other->decisions)) {
            s->effort += other->effort;
            return;
        }
    }
    const struct weft_chunk *mark = weft_mark_arena(arena);
    const weft_pipeline *p = weft_build_pipeline(arena, &s->request, s->graph);
    weft_staging_tried tried = {.decisions = p->decisions, .effort = p->ir->expr_count};
    bool is_new = true, has_tables = false;
    s->effort += tried.effort;
    WEFT_EACH (other, s->tried)
        is_new &= !takes_the_same(p->decisions, other->decisions);
    if (is_new && (s->tried.count || p->decisions.count))
        tried.estimate = weft_estimate_stages(p, s->fuses);
    tried.cost = tried.estimate.cycles * sqrt(fmax(tried.estimate.workspace_bytes / weft_workspace_allowance(p), 1));
    WEFT_EACH (d, p->decisions) {
        s->offered |= (unsigned)is_new << d->kind;
        tried.cost *= d->value ? COST_OF_A_DECISION : 1;
        has_tables |= d->value && d->kind == WEFT_PRECOMPUTE;
    }
    tried.cost *= has_tables ? COST_OF_TABLES : 1;
    if (is_new && (!s->tried.count || tried.cost < s->tried.items[s->best].cost)) {
        s->best = s->tried.count;
        tried.pipeline = p;
    } else { /* Fresh memory for each would take most of the search's time. */
        weft_rewind_arena(arena, mark);
        tried.decisions = copy_decisions(arena, tried.decisions);
    }
    if (is_new)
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
    WEFT_EACH (d, s->tried.items[number].decisions) {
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
    const double sizes[] = {weft_workspace_allowance(s->tried.items->pipeline) / 2,
                            weft_cache_bytes(&s->request.machine)};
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
    WEFT_EACH (d, s->tried.items[number].decisions)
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
    try_presuming(s, ALGEBRA | matrix | BIT(PRECOMPUTE), BIT(PRECOMPUTE));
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
