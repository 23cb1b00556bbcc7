#include "api/mirror.h"
#include "api/support.h"
#include "api/variant.h"
#include "tune/tune.h"

#include <math.h>
#include <stdlib.h>

static bool relay(void *data, const weft_tune_state *state, const weft_trial *trial)
{
    const weft_tuning *tuning = data;
    weft_progress progress = {
        .elapsed_seconds = state->elapsed_seconds,
        .budget_seconds = state->budget_seconds,
        .stage = state->stage,
        .stage_count = state->stage_count,
        .tried = state->tried,
        .failed = state->failed,
        .wrong = state->wrong,
        .default_us = state->default_us,
        .best_us = state->best_us,
        .trial_summary = trial ? trial->summary : NULL,
        .trial_schedule = trial ? trial->schedule : NULL,
    };
    return tuning->callback(tuning->callback_data, &progress) == 0;
}

static weft_status search(weft_kernel *kernel, const weft_site *site, weft_tuning *tuning, weft_tune_outcome *outcome,
                          weft_diag *diag)
{
    weft_mirror mirror = {0};
    weft_request request = weft_site_request(site, kernel);
    weft_tune_job job = {
        .budget_seconds = tuning->budget_seconds,
        .seed = tuning->seed,
        .compilers = tuning->compilers,
        .warm_cache = tuning->flags & WEFT_WARM_CACHE,
        .verify_all = tuning->flags & WEFT_VERIFY_ALL,
        .start = kernel->settings.schedule,
        .inputs = (const void *const *)mirror.arrays,
        .observe = tuning->callback ? relay : NULL,
        .data = tuning,
    };
    weft_status status = weft_mirror_fetch(&mirror, kernel, site, WEFT_MIRROR_INPUTS, diag);
    if (!status)
        status = weft_tune_search(kernel->context->device, &request, &job, outcome, diag);
    weft_mirror_free(&mirror);
    return status;
}

static weft_status check_tuning(const weft_kernel *kernel, const weft_tuning *tuning, weft_diag *diag)
{
    if (kernel->context->interprets)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the interpreter has no schedule to tune");
    if (!isfinite(tuning->budget_seconds) || tuning->budget_seconds < 0 || tuning->compilers < 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the budget and the number of compilers must be finite and positive");
    return weft_context_require_device(kernel->context, diag);
}

weft_status weft_kernel_tune(weft_kernel *kernel, const weft_call *outline, const weft_tuning *tuning, weft_tuned *out,
                             weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    weft_tuning ours;
    weft_site site;
    weft_variant *variant;
    weft_tune_outcome outcome;
    /* Planning first reports a fault in the program or in a given schedule as such, not as a search that failed. */
    weft_status status = weft_import_struct(&ours, sizeof ours, tuning, diag);
    if (status || (status = check_tuning(kernel, &ours, diag)) ||
        (status = weft_site_from_outline(&site, kernel, outline, diag)) ||
        (status = weft_variant_for(kernel, &site, &variant, diag)) ||
        (status = search(kernel, &site, &ours, &outcome, diag)))
        return status;
    status = weft_variant_adopt(kernel, &site, outcome.schedule, &variant, diag);
    free(outcome.schedule);
    if (status)
        return status;

    weft_tuned tuned = {
        .schedule = variant->plan->schedule,
        .default_us = outcome.state.default_us,
        .best_us = outcome.state.best_us,
        .elapsed_seconds = outcome.state.elapsed_seconds,
        .tried = outcome.state.tried,
        .failed = outcome.state.failed,
        .wrong = outcome.state.wrong,
        .was_cancelled = outcome.was_cancelled,
        .was_remembered = outcome.was_remembered,
    };
    return weft_export_struct(out, &tuned, sizeof tuned, diag);
}
