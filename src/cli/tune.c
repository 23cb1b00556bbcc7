#include "cli/mdh.h"
#include "cli/signals.h"

#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

typedef struct display {
    bool verbose, on_terminal;
} display;

static void print_indented(FILE *to, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");
        fprintf(to, "    %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

static int show_progress(void *data, const weft_progress *progress)
{
    const display *screen = data;
    if (screen->verbose && progress->trial_summary) {
        fprintf(stderr, "%s%s\n", screen->on_terminal ? ERASE_LINE : "", progress->trial_summary);
        print_indented(stderr, progress->trial_schedule);
    }
    if (screen->on_terminal) {
        fprintf(stderr, ERASE_LINE "%.0f of %.0f s, stage %d of %d, %d tried", progress->elapsed_seconds,
                progress->budget_seconds, progress->stage + 1, progress->stage_count, progress->tried);
        if (progress->best_us > 0)
            fprintf(stderr, ", best %.2f us", progress->best_us);
    }
    return was_signalled();
}

static weft_status search(job *work, const invocation *call, weft_tuned *tuned, weft_diag *diag)
{
    expect_signals();
    display screen = {call->verbose, isatty(STDERR_FILENO)};
    weft_tuning tuning = {.struct_bytes = sizeof tuning,
                          .budget_seconds = call->seconds,
                          .seed = call->seed,
                          .flags = call->flags,
                          .compilers = call->compilers,
                          .callback = show_progress,
                          .callback_data = &screen};
    weft_status status = call->mdh ? tune_mdh(work, call, &tuning, tuned, diag)
                                   : weft_kernel_tune(work->kernel, &work->call, &tuning, tuned, diag);
    if (screen.on_terminal)
        fputs(ERASE_LINE, stderr);
    return status;
}

static void print_result(const job *work, const weft_tuned *tuned, bool is_mdh)
{
    print_heading(work);
    printf("search     %d candidate%s in %.1f s; %d failed, %d wrong%s\n", tuned->tried, tuned->tried == 1 ? "" : "s",
           tuned->elapsed_seconds, tuned->failed, tuned->wrong, tuned->was_cancelled ? "; interrupted" : "");
    printf("best       %.2f us%s", tuned->best_us, tuned->was_verified ? ", verified" : "");
    if (tuned->default_us > 0 && tuned->best_us > 0)
        printf("; the default takes %.2f us, %.2f times as long", tuned->default_us,
               tuned->default_us / tuned->best_us);
    if (!tuned->was_verified)
        printf("\ncheck      %s", tuned->doubt);
    printf("\n%s\n", is_mdh ? "macros" : "schedule");
    print_indented(stdout, tuned->schedule);
}

static weft_status tune_job(job *work, const invocation *call, failure *why)
{
    weft_diag *diag = &why->diag;
    weft_tuned tuned = {.struct_bytes = sizeof tuned};
    weft_status status = job_bind(work, call, false, diag);
    if (!status && call->output_path)
        status = weft_outputs_probe(call->output_path, diag);
    if (status || (status = job_make_call(work, call, true, why)) || (status = search(work, call, &tuned, diag)))
        return status;
    why->has_answered_signal = true;
    print_result(work, &tuned, call->mdh);
    if (!tuned.was_remembered && !call->mdh)
        fputs("weft: warning: the cache cannot be written, so the schedule is not remembered; see $WEFT_CACHE\n",
              stderr);
    if (!call->output_path)
        return WEFT_OK;
    weft_outputs files = {0};
    weft_bytes schedule = {tuned.schedule, strlen(tuned.schedule)};
    return weft_outputs_finish(&files, weft_outputs_add(&files, call->output_path, &schedule, 1, diag), diag);
}

const command tune_command = {
    .name = "tune",
    .bit = TUNE,
    .synopsis = "FILE [KERNEL] [NAME=VALUE]... [--budget SECONDS] [-o FILE]",
    .summary = "search for a kernel's fastest schedule, verify it, and remember it",
    .details =
        "Searches for the fastest schedule that passes verification, and remembers it in $WEFT_CACHE for this\n"
        "kernel, these sizes and options, and this device. Inputs that are not given are random; bind their sizes\n"
        "and types with -D. Ctrl-C ends the search and keeps the best so far.",
    .perform = tune_job,
};
