/* The search: the default and what is remembered, then each stage's seeds, and then the neighbours of the fastest
 * schedule whose neighbours are still untried. It ends early when none is left that is nearly as fast as the best. */
#include "runtime/host.h"
#include "tune/memory.h"
#include "tune/trials.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SECONDS = 30, MAX_FINALISTS = 4 };

#define PROMISING 1.08
#define SHARE_FOR_SEARCH 0.95
/* The most of the budget that one run may take, for the best to be timed again beside its rivals, or the default alone.
 */
#define SHARE_FOR_FINAL 0.005
#define SHARE_FOR_DUEL 0.025

typedef struct {
    weft_trials *trials;
    const char *base;
    bool wants_seeds;
} proposing;

static void propose(weft_arena *arena, void *data)
{
    const proposing *p = data;
    weft_trials *t = p->trials;
    weft_strings found =
        (p->wants_seeds ? weft_search_seeds : weft_search_neighbours)(arena, t->request, p->base, t->state.stage);
    WEFT_EACH (schedule, found)
        weft_add_candidate(t, *schedule, p->wants_seeds ? "seed" : "neighbour");
}

static void add_around(weft_trials *t, const weft_candidate *base, int stage, bool wants_seeds)
{
    weft_arena arena = {0};
    t->state.stage = stage;
    weft_try(&arena, NULL, propose, &(proposing){t, base->trial.schedule, wants_seeds});
    weft_arena_free(&arena);
}

static bool is_within(const weft_trials *t, const weft_candidate *c, double factor)
{
    return c->is_tried && c->trial.outcome <= WEFT_TRIAL_VERIFIED &&
           c->trial.median_us <= factor * t->best->trial.median_us;
}

static weft_candidate *most_promising(const weft_trials *t)
{
    weft_candidate *best = NULL;
    WEFT_EACH (c, t->all) {
        if (is_within(t, *c, PROMISING) && (*c)->expanded < t->state.stage_count &&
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
    for (double floor = 0; share < SHARE_FOR_FINAL && finalists.count < MAX_FINALISTS;) {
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
    if (finalists.count > 1 && share < SHARE_FOR_DUEL)
        weft_retime(t, finalists);
}

static void add_remembered(weft_trials *t, char *schedule)
{
    if (schedule)
        weft_add_candidate(t, schedule, "remembered");
    free(schedule);
}

static void start_children(weft_arena *arena, void *trials)
{
    (void)arena;
    weft_start_children(trials);
}

static void search(weft_arena *arena, void *data)
{
    weft_trials *t = data;
    weft_add_candidate(t, NULL, "default");
    if (!t->all.count)
        weft_throw(arena, WEFT_ERR_SCHEDULE, "the kernel has no schedule that can be launched");
    if (t->job->start)
        weft_add_candidate(t, t->job->start, "given");
    add_remembered(t, weft_tune_recall(t->device, t->request));
    add_remembered(t, weft_tune_recall_similar(t->device, t->request));
    for (int stage = 0; stage < WEFT_MAX(t->state.stage_count, 1) && !weft_is_over(t); stage++) {
        if (t->state.stage_count)
            add_around(t, t->best ? t->best : t->all.items[0], stage, true);
        weft_try_candidates(t);
    }
    const weft_trial *first = &t->all.items[0]->trial;
    if (!t->best)
        weft_throw(arena, first->outcome == WEFT_TRIAL_WRONG ? WEFT_ERR_CHECK : WEFT_ERR_DEVICE,
                   "no schedule was verified; the default: %s",
                   t->is_cancelled ? "it was interrupted" : first->message);
    while (!weft_is_over(t) && most_promising(t)) {
        int enough = t->all.count + t->compiler_count * 3 / 2; /* To keep the compilers busy. */
        for (weft_candidate *base; t->all.count < enough && (base = most_promising(t)); base->expanded++)
            add_around(t, base, (base->stage + base->expanded + 1) % t->state.stage_count, false);
        weft_try_candidates(t);
    }
    hold_final(t);
}

weft_status weft_tune_search(weft_device *device, const weft_request *request, const weft_tune_job *job,
                             weft_tune_outcome *out, weft_diag *diag)
{
    weft_arena arena = {0};
    int compilers = job->compilers ? job->compilers : weft_host_cores();
    weft_trials t = {.arena = &arena,
                     .device = device,
                     .request = request,
                     .job = job,
                     .compiler_count = WEFT_MIN(compilers, WEFT_MAX_COMPILERS),
                     .started = weft_clock_seconds(),
                     .state.budget_seconds = job->budget_seconds ? job->budget_seconds : DEFAULT_SECONDS};
    bool is_gpu = weft_device_describe(device)->is_gpu; /* A CPU's threads take a while to settle on their cores. */
    t.sample_seconds = is_gpu ? 0.015 : fmin(t.state.budget_seconds / 50, 0.15);
    t.noise = is_gpu ? 0.04 : 0.25;
    t.deadline = t.started + SHARE_FOR_SEARCH * t.state.budget_seconds;
    weft_status status = weft_scratch_create(&t.scratch, request, job, diag);
    if (!status) /* They open the device while the interpreter works. */
        status = weft_try(&arena, diag, start_children, &t);
    if (!status)
        status = weft_scratch_expect(&t.scratch, job->seed, diag);
    if (!status)
        status = weft_try(&arena, diag, search, &t);
    if (!status) {
        t.state.elapsed_seconds = weft_clock_seconds() - t.started;
        weft_device_cache_binary(device, t.best->source, &t.best->binary);
        *out = (weft_tune_outcome){strdup(t.best->trial.schedule), t.state, t.is_cancelled,
                                   weft_tune_remember(device, request, t.best->trial.schedule)};
        status = out->schedule ? WEFT_OK : weft_fail_no_memory(diag);
    }
    weft_end_trials(&t);
    weft_arena_free(&arena);
    return status;
}
