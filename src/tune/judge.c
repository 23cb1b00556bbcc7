/* What becomes of a compiled candidate: its timing, and the verification of one that would win. */
#include "tune/trials.h"

#include <math.h>
#include <poll.h>
#include <string.h>

enum { TOLERATED_SPILL_BYTES = 64, MOST_SAMPLES = 5, FINAL_ROUNDS = 3, HANG_SECONDS = 20, HANG_FACTOR = 30 };

#define SLOW_SECONDS_ON_GPU 2.0 /* A new runner costs that much, */
#define SLOW_SECONDS 0.3        /* and less on the CPU. */
#define OUTSIDE "a subscript fell outside its array"
#define CLEAR_GAIN 0.995
#define SHARE_FOR_TIMING 0.1 /* Of the budget: a slower kernel gets fewer samples. */
#define SHARE_FOR_SECOND 0.25
#define SECONDS_FOR_SUSPECTS 0.3 /* At least, even past the end. */

bool weft_observe(weft_trials *t, const weft_trial *trial)
{
    t->state.elapsed_seconds = weft_clock_seconds() - t->started;
    t->state.best_us = t->best ? t->best->trial.median_us : 0;
    if (t->job->observe && !t->job->observe(t->job->data, &t->state, trial))
        t->watch.has_stopped = true;
    return !t->watch.has_stopped;
}

void weft_report(weft_trials *t, weft_candidate *c, weft_trial_outcome outcome, const char *message)
{
    const char *const words[] = {"timed", t->doubt ? "accepted" : "verified", "spilled", "failed", "WRONG"};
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
    if (c == t->all.items[0])
        t->state.default_us = outcome == WEFT_TRIAL_ACCEPTED ? trial->median_us : 0;
    weft_observe(t, trial);
}

void weft_start_child(weft_trials *t, weft_child *child)
{
    weft_diag diag;
    if (child->pid)
        return;
    if (weft_child_start(child, t->device, child == &t->runner ? &t->scratch : NULL, t->folder, &diag))
        weft_throw(t->arena, diag.status, "%s", diag.message);
    if (child == &t->runner)
        weft_child_show_images(child, &t->scratch);
}

/* A GPU in exclusive-process mode admits no process but this one. Here nothing can cut a run short. */
static weft_status run_here(weft_trials *t, const weft_candidate *c, const weft_order *order, weft_answer *answer)
{
    weft_runner *runner = &t->own_runner;
    *answer = (weft_answer){0};
    if (!runner->device) {
        *runner = (weft_runner){.device = t->device,
                                .images = t->scratch.images,
                                .image_count = t->scratch.tree->param_count,
                                .file = t->scratch.file};
        if (weft_runner_prepare(runner, &answer->diag))
            weft_throw(t->arena, answer->diag.status, "%s", answer->diag.message);
    }
    weft_runner_obey(runner, order, c->binary.bytes, c->steps, answer);
    return answer->diag.status;
}

/* Returns WEFT_ERR_INTERRUPTED if the search is cancelled or the limit passes first. A failure may have spoiled the
 * device's context, so the runner is replaced after any. */
static weft_status ask_runner(weft_trials *t, const weft_candidate *c, weft_order order, double limit,
                              weft_answer *answer)
{
    order.payload_bytes = c->binary.size_bytes;
    order.workspace_bytes = c->workspace_bytes;
    order.step_count = c->step_count;
    order.has_faults = c->has_faults;
    if (t->own_runner.device)
        return run_here(t, c, &order, answer);
    weft_start_child(t, &t->runner);
    weft_child_order(&t->runner, &order, c->binary.bytes, c->steps, &t->watch);
    while (poll(&(struct pollfd){t->runner.channel, POLLIN, 0}, 1, WEFT_TICK_MS) <= 0) {
        if (weft_should_stop(&t->watch) || weft_clock_seconds() > limit) {
            weft_child_stop(&t->runner);
            return weft_fail(&answer->diag, WEFT_ERR_INTERRUPTED, "it hung, or is far too slow");
        }
    }
    weft_child_answer(&t->runner, answer);
    weft_binary_free(&answer->binary);
    if (answer->diag.status)
        weft_child_stop(&t->runner);
    return answer->lacks_device ? run_here(t, c, &order, answer) : answer->diag.status;
}

/* When a timing that starts now counts as hung. */
static double patience(const weft_trials *t)
{
    const weft_device_info *info = weft_device_describe(t->device);
    double grace = info->is_gpu ? SLOW_SECONDS_ON_GPU : SLOW_SECONDS;
    if (!t->runner.pid || !t->best || info->machine.dialect == WEFT_DIALECT_OPENCL)
        grace = HANG_SECONDS;
    return weft_clock_seconds() + grace + HANG_FACTOR * 1e-6 * t->state.best_us;
}

/* Samples for `seconds`, and for up to `most_seconds` if that gives too few runs of `expected_us`. */
static weft_order timing_order(const weft_trials *t, double seconds, double most_seconds, double expected_us)
{
    double samples = fmin(fmax(most_seconds / (1e-6 * expected_us) - 1, 1), MOST_SAMPLES); /* One run warms up. */
    return (weft_order){
        .kind = WEFT_ORDER_TIME,
        .timing = {.seconds = seconds, .min_samples = (int)samples, .flush_cache = !t->job->warm_cache}};
}

static bool run(weft_trials *t, weft_candidate *c, weft_answer *answer)
{
    double started = weft_clock_seconds(), limit = INFINITY;
    if (c != t->all.items[0])
        limit = fmin(fmax(t->end, started + SLOW_SECONDS), started + HANG_SECONDS) + 2 * t->run_seconds;
    if (ask_runner(t, c, (weft_order){.kind = WEFT_ORDER_RUN, .slot = t->slot}, limit, answer)) {
        if (!t->watch.has_stopped)
            weft_report(t, c, WEFT_TRIAL_FAILED, answer->diag.message);
        return false;
    }
    t->run_seconds = t->run_seconds > 0 ? t->run_seconds : weft_clock_seconds() - started;
    if (answer->fault && weft_scratch_await(&t->scratch, t->arena, &t->watch)) /* The interpreter may say which. */
        weft_report(t, c, WEFT_TRIAL_WRONG, OUTSIDE);
    return !answer->fault;
}

void weft_drop_second(weft_trials *t, const char *trouble)
{
    t->second = NULL;
    t->second_trouble = weft_format(t->arena, "; the second schedule failed: %s", trouble);
}

static void run_second(weft_trials *t)
{
    const weft_candidate *second = t->second;
    weft_answer answer;
    t->second = NULL;
    if (!second || !second->is_compiled || weft_scratch_is_complete(&t->scratch))
        return;
    double seconds = fmax(SHARE_FOR_SECOND * t->state.budget_seconds, SLOW_SECONDS_ON_GPU + 3 * t->run_seconds);
    weft_order order = {.kind = WEFT_ORDER_RUN, .slot = !t->slot, .is_baseline = true};
    if (ask_runner(t, second, order, weft_clock_seconds() + seconds, &answer) || answer.fault)
        weft_drop_second(t, answer.diag.status ? answer.diag.message : OUTSIDE);
    else
        t->has_baseline = true;
}

/* All that were accepted agree with the baseline, and so fall with it. */
static void drop_accepted(weft_trials *t)
{
    t->best = NULL;
    WEFT_EACH (c, t->all)
        if ((*c)->is_tried && (*c)->trial.outcome == WEFT_TRIAL_ACCEPTED)
            weft_report(t, *c, WEFT_TRIAL_WRONG, "it is wrong where a later candidate is right");
}

/* Of the result that the candidate has just left. Reports one that may not win. */
static bool accept(weft_trials *t, weft_candidate *c)
{
    weft_diag diag;
    weft_comparison found;
    if (!weft_scratch_await(&t->scratch, t->arena, &t->watch))
        return false;
    double deadline = fmax(t->end, weft_clock_seconds() + SECONDS_FOR_SUSPECTS);
    weft_status status =
        weft_scratch_compare(&t->scratch, t->slot, t->has_baseline, deadline, &t->watch, &found, &diag);
    if (status == WEFT_ERR_INTERRUPTED)
        return false;
    if (status && status != WEFT_ERR_UNVERIFIED) {
        weft_report(t, c, status == WEFT_ERR_MEMORY ? WEFT_TRIAL_FAILED : WEFT_TRIAL_WRONG, diag.message);
        return false;
    }
    if (found.is_baseline_wrong)
        drop_accepted(t);
    if (t->best && found.unexplained) {
        weft_report(t, c, WEFT_TRIAL_FAILED, diag.message);
        return false;
    }
    if (!t->best) {
        t->slot = !t->slot;
        t->has_baseline = true;
        t->doubt =
            status ? weft_format(t->arena, "%s%s", diag.message, t->second_trouble ? t->second_trouble : "") : NULL;
        t->is_disputed = found.unexplained && !found.is_baseline_wrong;
    } else if (!status && !t->is_disputed) {
        t->doubt = NULL;
    }
    return true;
}

static bool verify(weft_trials *t, weft_candidate *c)
{
    return run(t, c, &(weft_answer){0}) && accept(t, c);
}

/* It is verified before it is timed, so that there is a best as early as can be, and so that its first run says how
 * many more the budget has room for. */
static void judge_first(weft_trials *t, weft_candidate *c)
{
    weft_answer answer;
    if (!run(t, c, &answer))
        return;
    c->trial.median_us = answer.timing.median_us;
    run_second(t);
    if (!accept(t, c))
        return;
    double seconds = 1e-6 * c->trial.median_us, most_seconds = SHARE_FOR_TIMING * t->state.budget_seconds;
    if (seconds < t->sample_seconds || weft_clock_seconds() + 2 * seconds < t->deadline) {
        double limit = fmax(t->end, weft_clock_seconds() + SLOW_SECONDS);
        weft_order order = timing_order(t, t->sample_seconds, most_seconds, c->trial.median_us);
        weft_status status = ask_runner(t, c, order, limit, &answer);
        if (status && status != WEFT_ERR_INTERRUPTED) {
            weft_report(t, c, WEFT_TRIAL_FAILED, answer.diag.message);
            return;
        }
        c->trial.median_us = status ? c->trial.median_us : answer.timing.median_us;
    }
    t->best = c;
    weft_report(t, c, WEFT_TRIAL_ACCEPTED, c->binary.remark);
}

static void judge_rival(weft_trials *t, weft_candidate *c)
{
    weft_answer answer;
    if (c->binary.spill_bytes > t->best->binary.spill_bytes + TOLERATED_SPILL_BYTES) {
        weft_report(t, c, WEFT_TRIAL_SPILLED, "");
        return;
    }
    double limit = patience(t);
    weft_order order = timing_order(t, t->sample_seconds, SHARE_FOR_TIMING * t->state.budget_seconds, t->state.best_us);
    order.timing.give_up_us = (1 + 4 * t->noise) * t->state.best_us;
    weft_status status = ask_runner(t, c, order, fmin(limit, t->end), &answer);
    if (status) {
        if (status != WEFT_ERR_INTERRUPTED || weft_clock_seconds() > limit)
            weft_report(t, c, WEFT_TRIAL_FAILED, answer.diag.message);
        return;
    }
    c->trial.median_us = answer.timing.median_us;
    bool leads = c->trial.median_us < CLEAR_GAIN * t->best->trial.median_us;
    if (!leads && !t->job->verify_all) {
        weft_report(t, c, WEFT_TRIAL_TIMED, c->binary.remark);
    } else if (verify(t, c)) {
        t->best = leads || !t->best ? c : t->best;
        weft_report(t, c, WEFT_TRIAL_ACCEPTED, c->binary.remark);
    }
}

void weft_judge(weft_trials *t, weft_candidate *c)
{
    (t->best ? judge_rival : judge_first)(t, c);
}

void weft_retime(weft_trials *t, weft_candidates finalists)
{
    double seconds = t->end - fmin(weft_clock_seconds(), t->deadline), best_us = t->best->trial.median_us;
    int rounds = (int)fmin(seconds / (finalists.count * 2e-6 * best_us), FINAL_ROUNDS);
    if (!rounds || (!t->runner.pid && !t->own_runner.device && weft_clock_seconds() > t->deadline))
        return;
    double turn_seconds = seconds / (rounds * finalists.count);
    weft_order order = timing_order(t, fmin(t->sample_seconds, turn_seconds), turn_seconds, best_us);
    double *totals = WEFT_NEW_ARRAY(t->arena, double, finalists.count);
    for (int turn = 0; turn < rounds * finalists.count; turn++) {
        weft_answer answer;
        double limit = fmin(patience(t), t->end + seconds + 2 * t->run_seconds);
        if (weft_should_stop(&t->watch) ||
            ask_runner(t, finalists.items[turn % finalists.count], order, limit, &answer))
            return;
        totals[turn % finalists.count] += answer.timing.median_us;
    }
    for (int k = 0; k < finalists.count; k++)
        finalists.items[k]->trial.median_us = totals[k] / rounds;
    WEFT_EACH (each, finalists) {
        weft_candidate *c = *each;
        double margin = t->best == t->all.items[0] ? 1 + t->noise / 5 : 1; /* Chance alone must not beat the default. */
        bool leads = margin * c->trial.median_us < t->best->trial.median_us;
        c->trial.origin = "finalist";
        if (c->trial.outcome > WEFT_TRIAL_ACCEPTED || (leads && c->trial.outcome == WEFT_TRIAL_TIMED && !verify(t, c)))
            continue;
        t->best = leads ? c : t->best;
        weft_report(t, c, leads ? WEFT_TRIAL_ACCEPTED : c->trial.outcome, "");
    }
}
