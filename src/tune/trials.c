#include "tune/trials.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { TICK_MS = 100, TOLERATED_SPILL_BYTES = 64, FINAL_ROUNDS = 3, HANG_SECONDS = 20, HANG_FACTOR = 30 };

#define SLOW_SECONDS_ON_GPU 2.0 /* A new runner costs that much, */
#define SLOW_SECONDS 0.3        /* and less on the CPU. */
#define CLEAR_GAIN 0.995

bool weft_is_over(const weft_trials *t)
{
    return t->is_cancelled || (t->best && weft_clock_seconds() > t->deadline);
}

static void observe(weft_trials *t, const weft_trial *trial)
{
    t->state.elapsed_seconds = weft_clock_seconds() - t->started;
    t->state.best_us = t->best ? t->best->trial.median_us : 0;
    if (t->job->observe && !t->job->observe(t->job->data, &t->state, trial))
        t->is_cancelled = true;
}

static void report(weft_trials *t, weft_candidate *c, weft_trial_outcome outcome, const char *message)
{
    static const char *const words[] = {"timed", "verified", "spilled", "failed", "WRONG"};
    weft_trial *trial = &c->trial;
    t->state.tried += !c->is_tried;
    t->state.failed += outcome == WEFT_TRIAL_FAILED;
    t->state.wrong += outcome == WEFT_TRIAL_WRONG;
    c->is_tried = true;
    trial->outcome = outcome;
    trial->message = weft_format(t->arena, "%s", message);
    trial->summary = weft_format(t->arena, "%-10s %-8s %10.2f us %4d registers %4d bytes spilled %.*s", trial->origin,
                                 words[outcome], trial->median_us, trial->registers, trial->spill_bytes,
                                 (int)strcspn(message, "\n"), message);
    if (c == t->all.items[0] && outcome == WEFT_TRIAL_VERIFIED)
        t->state.default_us = trial->median_us;
    observe(t, trial);
}

typedef struct {
    const weft_trials *trials;
    const char *schedule;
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
    weft_trials *t = (weft_trials *)p->trials;
    const weft_plan *plan = p->plan;
    weft_diag diag;
    WEFT_EACH (known, t->all) {
        if (strcmp((*known)->trial.schedule, plan->schedule) == 0)
            return;
    }
    weft_candidate *c = WEFT_NEW(arena, weft_candidate);
    *c = (weft_candidate){
        .trial = {.schedule = weft_format(arena, "%s", plan->schedule), .origin = p->schedule, .message = ""},
        .source = weft_format(arena, "%s", plan->source),
        .steps = WEFT_NEW_ARRAY(arena, weft_named_step, plan->launch_count),
        .step_count = plan->launch_count,
        .stage = t->state.stage,
        .workspace_bytes = (size_t)weft_expr_evaluate(plan->workspace_bytes, t->request->typical_sizes)};
    for (int k = 0; k < plan->launch_count; k++) {
        snprintf(c->steps[k].entry, WEFT_ENTRY_BYTES, "%s", plan->launches[k].entry);
        if (weft_step_resolve(t->request->tree, &plan->launches[k], t->request->typical_sizes, &c->steps[k].step,
                              &diag))
            return;
    }
    t->state.stage_count = plan->stage_count;
    WEFT_PUSH(arena, t->all, c);
}

void weft_add_candidate(weft_trials *t, const char *schedule, const char *origin)
{
    weft_arena arena = {0};
    planning p = {t, schedule, NULL};
    WEFT_EACH (known, t->all) {
        if (schedule && strcmp((*known)->trial.schedule, schedule) == 0)
            return;
    }
    if (weft_try(&arena, NULL, make_plan, &p) == WEFT_OK) {
        p.schedule = origin;
        weft_try(t->arena, NULL, adopt_plan, &p);
    }
    weft_arena_free(&arena);
}

static void start(weft_trials *t, weft_child *child)
{
    weft_diag diag;
    if (!child->pid && weft_child_start(child, t->device, child == &t->runner ? &t->scratch : NULL, &diag))
        weft_throw(t->arena, diag.status, "%s", diag.message);
}

void weft_start_children(weft_trials *t)
{
    start(t, &t->runner);
    for (int k = 0; k < t->compiler_count; k++)
        start(t, &t->compilers[k]);
}

/* A failure may have spoiled the device's context, so the runner is replaced after any. */
static bool ask_runner(weft_trials *t, weft_candidate *c, weft_order_kind kind, weft_timing_options timing,
                       weft_answer *answer)
{
    timing.flush_cache = !t->job->warm_cache;
    const weft_device_info *info = weft_device_describe(t->device);
    double grace = info->is_gpu ? SLOW_SECONDS_ON_GPU : SLOW_SECONDS;
    if (!t->runner.pid || kind == WEFT_ORDER_RUN || info->machine.dialect == WEFT_DIALECT_OPENCL)
        grace = HANG_SECONDS;
    start(t, &t->runner);
    weft_child_order(&t->runner, &(weft_order){kind, c->binary.size_bytes, c->workspace_bytes, c->step_count, timing},
                     c->binary.bytes, c->steps);
    double patience = weft_clock_seconds() + grace + HANG_FACTOR * 1e-6 * t->state.best_us;
    while (poll(&(struct pollfd){t->runner.channel, POLLIN, 0}, 1, TICK_MS) <= 0) {
        observe(t, NULL);
        if (t->is_cancelled || (t->best && weft_clock_seconds() > patience)) {
            weft_child_stop(&t->runner);
            report(t, c, c == t->best ? WEFT_TRIAL_VERIFIED : WEFT_TRIAL_FAILED,
                   t->is_cancelled ? "it was interrupted" : "it hung, or is far too slow");
            return false;
        }
    }
    weft_child_answer(&t->runner, answer);
    weft_binary_free(&answer->binary);
    if (answer->diag.status) {
        weft_child_stop(&t->runner);
        report(t, c, WEFT_TRIAL_FAILED, answer->diag.message);
    }
    return !answer->diag.status;
}

static bool verify(weft_trials *t, weft_candidate *c)
{
    weft_answer answer;
    if (!ask_runner(t, c, WEFT_ORDER_RUN, (weft_timing_options){0}, &answer))
        return false;
    bool is_right = !answer.fault && weft_scratch_check(&t->scratch, &answer.diag) == WEFT_OK;
    if (!is_right)
        report(t, c, WEFT_TRIAL_WRONG, answer.fault ? "a subscript fell outside its array" : answer.diag.message);
    return is_right;
}

static void judge(weft_trials *t, weft_candidate *c)
{
    weft_answer answer;
    if (t->best && c->binary.spill_bytes > t->best->binary.spill_bytes + TOLERATED_SPILL_BYTES) {
        report(t, c, WEFT_TRIAL_SPILLED, "");
        return;
    }
    weft_timing_options timing = {.seconds = t->sample_seconds, .give_up_us = (1 + 4 * t->noise) * t->state.best_us};
    if (!ask_runner(t, c, WEFT_ORDER_TIME, timing, &answer))
        return;
    c->trial.median_us = answer.timing.median_us;
    bool leads = !t->best || c->trial.median_us < CLEAR_GAIN * t->best->trial.median_us;
    if (!leads && !t->job->verify_all) {
        report(t, c, WEFT_TRIAL_TIMED, c->binary.remark);
    } else if (verify(t, c)) {
        t->best = leads ? c : t->best;
        report(t, c, WEFT_TRIAL_VERIFIED, c->binary.remark);
    }
}

/* Waits a tick for the compilers, and moves what they have finished to `ready`. Returns how many are still busy. */
static int gather(weft_trials *t, weft_candidate **in_hand, weft_candidates *ready)
{
    struct pollfd waits[WEFT_MAX_COMPILERS];
    int busy = 0;
    for (int k = 0; k < t->compiler_count; k++)
        waits[k] = (struct pollfd){in_hand[k] ? t->compilers[k].channel : -1, POLLIN, 0};
    if (poll(waits, (nfds_t)t->compiler_count, TICK_MS) <= 0)
        observe(t, NULL);
    for (int k = 0; k < t->compiler_count; k++) {
        weft_candidate *c = in_hand[k];
        weft_answer answer;
        busy += c && !waits[k].revents;
        if (!c || !waits[k].revents)
            continue;
        in_hand[k] = NULL;
        weft_child_answer(&t->compilers[k], &answer);
        c->binary = answer.binary;
        c->trial.registers = c->binary.registers;
        c->trial.spill_bytes = c->binary.spill_bytes;
        if (answer.diag.status)
            report(t, c, WEFT_TRIAL_FAILED, answer.diag.message);
        else
            WEFT_PUSH(t->arena, *ready, c);
    }
    return busy;
}

/* A GPU times while the next ones compile. Timings on the CPU wait until its cores are quiet. */
void weft_try_candidates(weft_trials *t)
{
    weft_candidate *in_hand[WEFT_MAX_COMPILERS] = {0};
    weft_candidates ready = {0};
    bool overlaps = weft_device_describe(t->device)->is_gpu;
    int next = 0, busy = 0;
    start(t, &t->runner);
    while (!weft_is_over(t)) {
        for (int k = 0, was_busy = busy; k < t->compiler_count && (overlaps || !was_busy); k++) {
            while (next < t->all.count && t->all.items[next]->is_tried)
                next++;
            if (in_hand[k] || next == t->all.count)
                continue;
            const weft_candidate *c = in_hand[k] = t->all.items[next++];
            start(t, &t->compilers[k]);
            weft_child_order(&t->compilers[k], &(weft_order){.payload_bytes = strlen(c->source)}, c->source, NULL);
            busy++;
        }
        if (!busy)
            break;
        busy = gather(t, in_hand, &ready);
        /* The default goes first: it is the measure for the others, and may not be cut short. */
        int kept = 0;
        for (int pass = 0; pass < 2; pass++) {
            WEFT_EACH (c, ready) {
                bool is_due = pass ? t->all.items[0]->is_tried : *c == t->all.items[0];
                if (is_due && !(*c)->is_tried && (overlaps || !busy) && !weft_is_over(t))
                    judge(t, *c);
                if (pass && !(*c)->is_tried)
                    ready.items[kept++] = *c;
            }
        }
        ready.count = kept;
    }
    for (int k = 0; k < t->compiler_count; k++)
        if (in_hand[k])
            weft_child_stop(&t->compilers[k]);
}

void weft_retime(weft_trials *t, weft_candidates finalists)
{
    double *totals = WEFT_NEW_ARRAY(t->arena, double, finalists.count);
    weft_answer answer;
    for (int turn = 0; turn < FINAL_ROUNDS * finalists.count; turn++) {
        if (t->is_cancelled || !ask_runner(t, finalists.items[turn % finalists.count], WEFT_ORDER_TIME,
                                           (weft_timing_options){.seconds = t->sample_seconds}, &answer))
            return;
        totals[turn % finalists.count] += answer.timing.median_us;
    }
    for (int k = 0; k < finalists.count; k++)
        finalists.items[k]->trial.median_us = totals[k] / FINAL_ROUNDS;
    WEFT_EACH (each, finalists) {
        weft_candidate *c = *each;
        double margin = t->best == t->all.items[0] ? 1 + t->noise / 5 : 1; /* Chance alone must not beat the default. */
        bool leads = margin * c->trial.median_us < t->best->trial.median_us;
        c->trial.origin = "finalist";
        if (leads && c->trial.outcome != WEFT_TRIAL_VERIFIED && !verify(t, c))
            continue;
        t->best = leads ? c : t->best;
        report(t, c, leads ? WEFT_TRIAL_VERIFIED : c->trial.outcome, "");
    }
}

void weft_end_trials(weft_trials *t)
{
    weft_child_stop(&t->runner);
    for (int k = 0; k < t->compiler_count; k++)
        weft_child_stop(&t->compilers[k]);
    WEFT_EACH (c, t->all)
        weft_binary_free(&(*c)->binary);
    weft_scratch_destroy(&t->scratch);
}
