/* The search: the default, what is remembered and other stagings, then each stage's seeds, and then the neighbours of
 * the fastest schedule whose neighbours are still untried. It ends early when none is left that is nearly as fast as
 * the best. */
#include "tune/memory.h"
#include "tune/trials.h"

#include <stdlib.h>

enum { MAX_FINALISTS = 4 };

#define PROMISING 1.08
#define SHARE_FOR_RIVALS 0.005 /* The most of the budget that one run may take, for more than two to be finalists. */

typedef struct {
    weft_trials *trials;
    const char *base; /* NULL for other stagings than the default's. */
    bool wants_seeds;
} proposing;

static void propose(weft_arena *arena, void *data)
{
    const proposing *p = data;
    weft_trials *t = p->trials;
    weft_strings found =
        !p->base
            ? weft_search_stagings(arena, t->request)
            : (p->wants_seeds ? weft_search_seeds : weft_search_neighbours)(arena, t->request, p->base, t->state.stage);
    WEFT_EACH (schedule, found)
        if (!weft_should_stop(&t->watch) && weft_clock_seconds() < t->deadline)
            weft_add_candidate(t, *schedule, !p->base ? "staging" : p->wants_seeds ? "seed" : "neighbour");
}

static int add_proposed(proposing job)
{
    weft_arena arena = {0};
    int before = job.trials->all.count;
    weft_try(&arena, NULL, propose, &job);
    weft_arena_free(&arena);
    return job.trials->all.count - before;
}

static void add_around(weft_trials *t, const weft_candidate *base, int stage, bool wants_seeds)
{
    t->state.stage = stage;
    t->state.stage_count = base->stage_count;
    add_proposed((proposing){t, base->trial.schedule, wants_seeds});
}

static const weft_candidate *leader(const weft_trials *t)
{
    return t->best ? t->best : t->all.items[0];
}

static bool is_within(const weft_trials *t, const weft_candidate *c, double factor)
{
    return c->is_tried && c->trial.outcome <= WEFT_TRIAL_ACCEPTED &&
           c->trial.median_us <= factor * t->best->trial.median_us;
}

static weft_candidate *most_promising(const weft_trials *t)
{
    weft_candidate *best = NULL;
    WEFT_EACH (c, t->all) {
        if (is_within(t, *c, PROMISING) && (*c)->expanded < (*c)->stage_count &&
            (!best || (*c)->trial.median_us < best->trial.median_us))
            best = *c;
    }
    return best;
}

static void hold_final(weft_trials *t)
{
    weft_candidates finalists = {0};
    weft_candidate *first = t->all.items[0]; /* The default. It was timed on a cold device. */
    double share = 1e-6 * t->best->trial.median_us / t->state.budget_seconds;
    WEFT_PUSH(t->arena, finalists, t->best);
    for (double floor = 0; share < SHARE_FOR_RIVALS && finalists.count < MAX_FINALISTS;) {
        weft_candidate *next = NULL;
        WEFT_EACH (c, t->all) {
            double us = (*c)->trial.median_us;
            if (*c != t->best && *c != first && is_within(t, *c, 1 + t->noise) && us > floor &&
                (!next || us < next->trial.median_us))
                next = *c;
        }
        if (!next)
            break;
        floor = next->trial.median_us;
        WEFT_PUSH(t->arena, finalists, next);
    }
    if (first != t->best && is_within(t, first, 1 + 5 * t->noise))
        WEFT_PUSH(t->arena, finalists, first);
    if (finalists.count > 1)
        weft_retime(t, finalists);
}

static void add_remembered(weft_trials *t, char *schedule)
{
    if (schedule)
        weft_add_candidate(t, schedule, "remembered");
    free(schedule);
}

static void search(weft_trials *t, void *data)
{
    (void)data;
    weft_add_candidate(t, NULL, "default");
    if (!t->all.count)
        weft_throw(t->arena, WEFT_ERR_SCHEDULE, "the kernel has no schedule that can be launched");
    weft_add_second(t, t->all.items[0]->trial.schedule);
    if (t->job->start)
        weft_add_candidate(t, t->job->start, "given");
    add_remembered(t, weft_tune_recall(t->device, t->request));
    add_remembered(t, weft_tune_recall_similar(t->device, t->request));
    if (add_proposed((proposing){.trials = t}))
        weft_try_candidates(t);
    for (int stage = 0; stage < WEFT_MAX(leader(t)->stage_count, 1) && !weft_is_over(t); stage++) {
        if (leader(t)->stage_count)
            add_around(t, leader(t), stage, true);
        weft_try_candidates(t);
    }
    while (t->best && !weft_is_over(t) && most_promising(t)) {
        int enough = t->all.count + t->compiler_count * 3 / 2; /* To keep the compilers busy. */
        for (weft_candidate *base; t->all.count < enough && !weft_is_over(t) && (base = most_promising(t));
             base->expanded++)
            add_around(t, base, (base->stage + base->expanded + 1) % base->stage_count, false);
        weft_try_candidates(t);
    }
    if (t->best)
        hold_final(t);
}

weft_status weft_tune_search(weft_device *device, const weft_request *request, const weft_tune_job *job,
                             weft_tune_outcome *out, weft_diag *diag)
{
    weft_status status = weft_hold_trials(device, request, job, search, NULL, out, diag);
    if (!status)
        out->was_remembered = weft_tune_remember(device, request, out->schedule);
    return status;
}
