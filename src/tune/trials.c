/* The candidates' way through the compilers, and the setting up and the end of a search. */
#include "tune/trials.h"

#include "runtime/host.h"
#include "runtime/system.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SECONDS = 30, STRAGGLER_FACTOR = 3, STRAGGLER_SECONDS = 5, MEMORY_PER_SECOND_WORKSPACE = 4 };

#define LEAST_INTERPRETER_SECONDS 0.25 /* The default takes that long to compile. */

/* Of the budget. */
#define SHARE_FOR_INTERPRETER 0.3
#define SHARE_FOR_STRAGGLERS 0.25
#define SHARE_FOR_FINAL_ON_GPU 0.05
#define SHARE_FOR_FINAL 0.15

bool weft_is_over(weft_trials *t)
{
    return weft_should_stop(&t->watch) ||
           (t->all.count && t->all.items[0]->is_tried && weft_clock_seconds() > t->deadline);
}

/* Copies what it needs of the plan. Returns NULL if that cannot be launched. */
static weft_candidate *candidate_of(weft_trials *t, const weft_plan *plan, const char *origin)
{
    const int64_t *sizes = t->request->typical_sizes;
    weft_candidate *c = WEFT_NEW(t->arena, weft_candidate);
    *c = (weft_candidate){
        .trial = {.schedule = weft_format(t->arena, "%s", plan->schedule), .origin = origin, .message = ""},
        .source = weft_format(t->arena, "%s", plan->source),
        .steps = WEFT_NEW_ARRAY(t->arena, weft_named_step, plan->launch_count),
        .step_count = plan->launch_count,
        .stage_count = plan->stage_count,
        .has_faults = plan->fault_count > 0,
        .stage = t->state.stage,
        .workspace_bytes = (size_t)weft_expr_evaluate(plan->workspace_bytes, sizes)};
    for (int k = 0; k < plan->launch_count; k++) {
        snprintf(c->steps[k].entry, WEFT_ENTRY_BYTES, "%s", plan->launches[k].entry);
        if (weft_step_resolve(t->request->tree, plan, k, sizes, &c->steps[k].step, NULL))
            return NULL;
    }
    return c;
}

static bool is_known(const weft_trials *t, const char *schedule)
{
    WEFT_EACH (known, t->all)
        if (strcmp((*known)->trial.schedule, schedule) == 0)
            return true;
    return false;
}

/* A plan is made in an arena of its own, since it takes much more memory than a candidate. */
typedef struct {
    weft_trials *trials;
    const char *schedule, *origin;
    const weft_plan *plan;
} planning;

static void make_plan(weft_arena *arena, void *data)
{
    planning *p = data;
    p->plan = weft_compile(arena, p->trials->request, p->schedule);
}

static void adopt_plan(weft_arena *arena, void *data)
{
    const planning *p = data;
    weft_trials *t = p->trials;
    weft_candidate *c = is_known(t, p->plan->schedule) ? NULL : candidate_of(t, p->plan, p->origin);
    if (!c)
        return;
    t->state.stage_count = t->all.count ? t->state.stage_count : c->stage_count;
    WEFT_PUSH(arena, t->all, c);
}

static void make_second_plan(weft_arena *arena, void *data)
{
    planning *p = data;
    int64_t memory_bytes = weft_device_describe(p->trials->device)->memory_bytes;
    p->plan = weft_compile_second(arena, p->trials->request, p->schedule, memory_bytes / MEMORY_PER_SECOND_WORKSPACE);
}

static void adopt_second_plan(weft_arena *arena, void *data)
{
    (void)arena;
    const planning *p = data;
    if (!is_known(p->trials, p->plan->schedule))
        p->trials->second = candidate_of(p->trials, p->plan, p->origin);
}

static void plan_apart(planning job, void (*make)(weft_arena *, void *), void (*adopt)(weft_arena *, void *))
{
    weft_arena arena = {0};
    if (weft_try(&arena, NULL, make, &job) == WEFT_OK)
        weft_try(job.trials->arena, NULL, adopt, &job);
    weft_arena_free(&arena);
}

void weft_add_candidate(weft_trials *t, const char *schedule, const char *origin)
{
    if (!schedule || !is_known(t, schedule))
        plan_apart((planning){t, schedule, origin, NULL}, make_plan, adopt_plan);
}

void weft_add_second(weft_trials *t, const char *first)
{
    plan_apart((planning){t, first, "second", NULL}, make_second_plan, adopt_second_plan);
}

/* The candidates that are with the compilers. A GPU times while the next ones compile. Timings on the CPU wait until
 * its cores are quiet, so there the candidates compile in rounds. */
typedef struct {
    weft_candidate *in_hand[WEFT_MAX_COMPILERS];
    int busy, next; /* Among the trials' candidates, the first that no compiler has had. */
    bool overlaps, has_taken_second;
    double started, patience; /* Of the round; the second is set once one of it is ready. */
} queue;

static weft_candidate *next_to_compile(weft_trials *t, queue *q)
{
    if (q->next > 0 && t->second && !q->has_taken_second) {
        q->has_taken_second = true;
        return t->second;
    }
    while (q->next < t->all.count && t->all.items[q->next]->is_tried)
        q->next++;
    bool is_late = q->next > 0 && weft_clock_seconds() > t->deadline;
    return q->next < t->all.count && !is_late ? t->all.items[q->next++] : NULL;
}

static void hand_out(weft_trials *t, queue *q)
{
    if (!q->busy) {
        q->started = weft_clock_seconds();
        q->patience = INFINITY;
    } else if (!q->overlaps) {
        return;
    }
    for (int k = 0; k < t->compiler_count; k++) {
        if (q->in_hand[k] || !(q->in_hand[k] = next_to_compile(t, q)))
            continue;
        const char *source = q->in_hand[k]->source;
        weft_start_child(t, &t->compilers[k]);
        weft_child_order(&t->compilers[k], &(weft_order){.payload_bytes = strlen(source)}, source, NULL, &t->watch);
        q->busy++;
    }
}

static weft_candidate *take_back(queue *q, int compiler)
{
    weft_candidate *c = q->in_hand[compiler];
    q->in_hand[compiler] = NULL;
    q->busy--;
    return c;
}

static void fail_to_compile(weft_trials *t, weft_candidate *c, const char *message)
{
    if (c == t->second)
        weft_drop_second(t, message);
    else
        weft_report(t, c, WEFT_TRIAL_FAILED, message);
}

/* Waits a tick for the compilers. */
static void gather(weft_trials *t, queue *q)
{
    struct pollfd waits[WEFT_MAX_COMPILERS];
    for (int k = 0; k < t->compiler_count; k++)
        waits[k] = (struct pollfd){q->in_hand[k] ? t->compilers[k].channel : -1, POLLIN, 0};
    poll(waits, (nfds_t)t->compiler_count, WEFT_TICK_MS);
    for (int k = 0; k < t->compiler_count; k++) {
        if (!q->in_hand[k] || !waits[k].revents)
            continue;
        weft_candidate *c = take_back(q, k);
        weft_answer answer;
        weft_child_answer(&t->compilers[k], &answer);
        c->binary = answer.binary;
        c->trial.registers = c->binary.registers;
        c->trial.spill_bytes = c->binary.spill_bytes;
        c->is_compiled = !answer.diag.status;
        WEFT_PUSH(t->arena, t->compiled, c);
        if (!c->is_compiled)
            fail_to_compile(t, c, answer.diag.message);
        if (q->patience == INFINITY && (t->all.items[0]->is_compiled || t->all.items[0]->is_tried))
            q->patience =
                q->started + fmax(fmax(STRAGGLER_FACTOR * (weft_clock_seconds() - q->started), STRAGGLER_SECONDS),
                                  SHARE_FOR_STRAGGLERS * t->state.budget_seconds);
    }
}

/* Ends the compilations that would hold up the others, or the default once the deadline has passed. */
static void drop_stragglers(weft_trials *t, queue *q)
{
    double now = weft_clock_seconds();
    for (int k = 0; k < t->compiler_count; k++) {
        const weft_candidate *c = q->in_hand[k];
        if (!c || c == t->all.items[0])
            continue;
        bool is_slow = now > q->patience && (!q->overlaps || c == t->second);
        bool is_useless = c == t->second ? weft_scratch_is_complete(&t->scratch) : now > t->deadline;
        if (!is_slow && !is_useless)
            continue;
        weft_child_stop(&t->compilers[k]);
        if (is_slow || c == t->second)
            fail_to_compile(t, q->in_hand[k], "it takes too long to compile");
        take_back(q, k);
    }
}

/* The default goes first, once the second schedule is there for it. */
static void judge_ready(weft_trials *t)
{
    const weft_candidate *first = t->all.items[0];
    if (t->second && !t->second->is_compiled)
        return;
    for (int k = 0; k < t->all.count && (!k || first->is_tried) && !weft_is_over(t); k++)
        if (t->all.items[k]->is_compiled && !t->all.items[k]->is_tried)
            weft_judge(t, t->all.items[k]);
}

void weft_try_candidates(weft_trials *t)
{
    queue q = {.overlaps = weft_device_describe(t->device)->is_gpu, .has_taken_second = t->all.items[0]->is_tried};
    while (!weft_is_over(t)) {
        hand_out(t, &q);
        if (!q.busy)
            break;
        gather(t, &q);
        drop_stragglers(t, &q);
        if (q.overlaps || !q.busy)
            judge_ready(t);
    }
    for (int k = 0; k < t->compiler_count; k++)
        if (q.in_hand[k])
            weft_child_stop(&t->compilers[k]);
}

static int is_cancelled(void *trials)
{
    return !weft_observe(trials, NULL);
}

typedef struct {
    weft_trials *trials;
    void (*search)(weft_trials *, void *);
    void *data;
} searching;

static void run_search(weft_arena *arena, void *data)
{
    const searching *s = data;
    weft_trials *t = s->trials;
    s->search(t, s->data);
    if (t->best)
        return;
    if (t->watch.has_stopped)
        weft_throw(arena, WEFT_ERR_INTERRUPTED, "interrupted before any schedule was verified");
    weft_scratch_await(&t->scratch, arena, &t->watch);
    const weft_trial *first = &t->all.items[0]->trial;
    weft_throw(arena, first->outcome == WEFT_TRIAL_WRONG ? WEFT_ERR_CHECK : WEFT_ERR_DEVICE,
               "no schedule was verified; the default: %s", first->message);
}

/* The runner opens the device while the inputs are made, and uploads them while the first candidates compile. */
static weft_status prepare(weft_trials *t, weft_diag *diag)
{
    weft_make_temporary(t->folder, NULL); /* A GPU needs none, and the CPU's compiler says so if it cannot have one. */
    weft_status status = weft_scratch_create(&t->scratch, t->request, diag);
    if (status || (status = weft_child_start(&t->runner, t->device, &t->scratch, t->folder, diag)) ||
        (status = weft_scratch_fill(&t->scratch, t->job, &t->watch, diag)))
        return status;
    weft_child_show_images(&t->runner, &t->scratch);
    double seconds = fmax(SHARE_FOR_INTERPRETER * t->state.budget_seconds, LEAST_INTERPRETER_SECONDS);
    return weft_scratch_expect(&t->scratch, t->job->seed, seconds, diag);
}

static void clean_up(weft_trials *t)
{
    weft_child_kill(&t->runner); /* So that they all end at once. */
    for (int k = 0; k < t->compiler_count; k++)
        weft_child_kill(&t->compilers[k]);
    weft_runner_release(&t->own_runner);
    weft_scratch_destroy(&t->scratch);
    weft_child_stop(&t->runner);
    for (int k = 0; k < t->compiler_count; k++)
        weft_child_stop(&t->compilers[k]);
    weft_remove_temporary(t->folder);
    WEFT_EACH (c, t->compiled)
        weft_binary_free(&(*c)->binary);
    weft_arena_free(t->arena);
}

weft_status weft_hold_trials(weft_device *device, const weft_request *request, const weft_tune_job *job,
                             void (*search)(weft_trials *, void *), void *data, weft_tune_outcome *out, weft_diag *diag)
{
    double budget = job->budget_seconds ? job->budget_seconds : DEFAULT_SECONDS, now = weft_clock_seconds();
    bool is_gpu = weft_device_describe(device)->is_gpu;
    weft_trials t = {
        .arena = &(weft_arena){0},
        .device = device,
        .request = request,
        .job = job,
        .watch = {.asks_to_stop = is_cancelled, .data = &t},
        .compiler_count = WEFT_MIN(job->compilers ? job->compilers : weft_host_cores(), WEFT_MAX_COMPILERS),
        .started = now,
        .deadline = now + budget * (1 - (is_gpu ? SHARE_FOR_FINAL_ON_GPU : SHARE_FOR_FINAL)),
        .end = now + budget,
        .sample_seconds = is_gpu ? 0.015 : fmin(budget / 50, 0.15), /* A CPU's threads take a while to settle. */
        .noise = is_gpu ? 0.04 : 0.25,
        .state.budget_seconds = budget};
    weft_status status = prepare(&t, diag);
    if (!status)
        status = weft_try(t.arena, diag, run_search, &(searching){&t, search, data});
    if (status == WEFT_ERR_BOUNDS && diag)
        *diag = t.scratch.diag; /* With its place in the program. */
    if (!status) {
        weft_device_cache_binary(device, t.best->source, &t.best->binary);
        t.state.best_us = t.best->trial.median_us;
        t.state.elapsed_seconds = weft_clock_seconds() - t.started;
        *out = (weft_tune_outcome){
            .schedule = strdup(t.best->trial.schedule), .state = t.state, .was_cancelled = t.watch.has_stopped};
        snprintf(out->doubt, sizeof out->doubt, "%s", t.doubt ? t.doubt : "");
        status = out->schedule ? WEFT_OK : weft_fail_no_memory(diag);
    }
    clean_up(&t);
    return status;
}
