#include "api/tuning.h"

#include "api/mirror.h"
#include "api/support.h"
#include "api/variant.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

weft_status weft_import_tuning(const weft_kernel *kernel, const weft_tuning *theirs, weft_tuning *ours,
                               weft_tune_job *job, weft_diag *diag)
{
    weft_status status = weft_import_struct(ours, sizeof *ours, theirs, diag);
    if (status)
        return status;
    if (kernel->context->interprets)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the %s has no schedule to tune", kernel->context->info.name);
    if (!isfinite(ours->budget_seconds) || ours->budget_seconds < 0 || ours->compilers < 0)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the budget and the number of compilers must be finite and positive");
    *job = (weft_tune_job){
        .budget_seconds = ours->budget_seconds,
        .seed = ours->seed,
        .compilers = ours->compilers,
        .warm_cache = ours->flags & WEFT_WARM_CACHE,
        .verify_all = ours->flags & WEFT_VERIFY_ALL,
        .observe = ours->callback ? relay : NULL,
        .data = ours,
    };
    return weft_context_require_device(kernel->context, diag);
}

weft_status weft_export_tuned(weft_tuned *theirs, const weft_tune_outcome *outcome, const char *schedule,
                              weft_diag *diag)
{
    weft_tuned tuned = {
        .schedule = schedule,
        .default_us = outcome->state.default_us,
        .best_us = outcome->state.best_us,
        .elapsed_seconds = outcome->state.elapsed_seconds,
        .tried = outcome->state.tried,
        .failed = outcome->state.failed,
        .wrong = outcome->state.wrong,
        .was_cancelled = outcome->was_cancelled,
        .was_remembered = outcome->was_remembered,
        .was_verified = !outcome->doubt[0],
    };
    memcpy(tuned.doubt, outcome->doubt, sizeof tuned.doubt);
    return weft_export_struct(theirs, &tuned, sizeof tuned, diag);
}

typedef struct tuned_call {
    const weft_kernel *kernel;
    weft_site site;
} tuned_call;

static weft_status read_input(void *source, int param, void *values, bool *was_read, weft_watch *watch, weft_diag *diag)
{
    const tuned_call *call = source;
    *was_read = weft_site_has_values(&call->site, param);
    return *was_read ? weft_read_values(call->kernel, &call->site, param, values, watch, diag) : WEFT_OK;
}

weft_status weft_kernel_tune(weft_kernel *kernel, const weft_call *outline, const weft_tuning *tuning, weft_tuned *out,
                             weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    if (kernel->is_adapted)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "to tune a kernel of a family, ask for it with WEFT_FIXED_SIZES");
    weft_tuning ours;
    weft_tune_job job;
    tuned_call call = {.kernel = kernel};
    weft_variant *variant;
    /* Planning first reports a fault in the program or in a given schedule as such, not as a search that failed. */
    weft_status status = weft_import_tuning(kernel, tuning, &ours, &job, diag);
    if (status || (status = weft_site_from_outline(&call.site, kernel, outline, diag)) ||
        (status = weft_variant_for(kernel, &call.site, &variant, diag)))
        return status;

    weft_request request = weft_site_request(&call.site, kernel);
    weft_tune_outcome outcome;
    job.start = kernel->settings.schedule;
    job.read_input = read_input;
    job.source = &call;
    if ((status = weft_tune_search(kernel->context->device, &request, &job, &outcome, diag)))
        return status;
    status = weft_variant_adopt(kernel, &call.site, outcome.schedule, &variant, diag);
    free(outcome.schedule);
    return status ? status : weft_export_tuned(out, &outcome, variant->plan->schedule, diag);
}
