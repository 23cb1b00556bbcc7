/* Compiles, times and verifies candidates, in child processes and within the budget. A search decides which.
 *
 * The first candidate is the default. It is tried however long it takes, and compared with a second schedule. Its
 * result is then the baseline that the others are compared with. */
#ifndef WEFT_TUNE_TRIALS_H
#define WEFT_TUNE_TRIALS_H

#include "tune/child.h"
#include "tune/runner.h"

enum { WEFT_MAX_COMPILERS = 64 };

typedef struct weft_candidate {
    weft_trial trial;
    const char *source;
    weft_named_step *steps;
    int step_count;
    size_t workspace_bytes;
    bool has_faults;
    weft_binary binary;
    bool is_compiled, is_tried;
    int stage_count;
    int stage;    /* That was being searched when it was found. */
    int expanded; /* The stages, from the next one on, whose neighbours have been added. */
} weft_candidate;

typedef WEFT_LIST(weft_candidate *) weft_candidates;

typedef struct weft_trials {
    weft_arena *arena;
    weft_device *device;
    const weft_request *request;
    const weft_tune_job *job;
    weft_watch watch; /* Asks the job's observer. */
    weft_scratch scratch;
    char folder[PATH_MAX]; /* For the children's temporary files; empty if none could be made. */
    weft_child runner, compilers[WEFT_MAX_COMPILERS];
    weft_runner own_runner; /* It has a device once the child has failed to open that, and then takes its place. */
    int compiler_count;
    double started, end;
    double deadline;              /* No candidate starts after it; the time up to the end is for the final. */
    double sample_seconds, noise; /* For one timing, and the share by which two of one schedule may differ. */
    double run_seconds;           /* That the default took to give its result. */
    weft_tune_state state;
    weft_candidates all, compiled; /* The second are those that have a binary to free. */
    weft_candidate *best;          /* Nothing is known against it. */
    weft_candidate *second;        /* Until it has run or is given up. It is not among `all`, and is never timed. */
    const char *second_trouble;    /* Why it has not run, or NULL. */
    int slot;                      /* Where the next result goes. The other holds the baseline, if there is one. */
    bool has_baseline;
    const char *doubt; /* Why the best is not verified, or NULL. */
    bool is_disputed;  /* The default and the second schedule differ, so agreeing with the default proves nothing. */
} weft_trials;

/* trials.c. Sets all up, calls search, which adds and tries candidates and may throw in the trials' arena, and cleans
 * up. Fills all of `out` but was_remembered. Fails if there is no best, and then says what became of the default. */
weft_status weft_hold_trials(weft_device *device, const weft_request *request, const weft_tune_job *job,
                             void (*search)(weft_trials *, void *), void *data, weft_tune_outcome *out,
                             weft_diag *diag);
/* Unless it is illegal or known. With NULL, the default. */
void weft_add_candidate(weft_trials *t, const char *schedule, const char *origin);
void weft_add_second(weft_trials *t, const char *first); /* Before any is tried; see weft_compile_second. */
void weft_try_candidates(weft_trials *t);                /* Those not yet tried, in order. */
bool weft_is_over(weft_trials *t);

/* judge.c */
bool weft_observe(weft_trials *t, const weft_trial *trial); /* Returns false once the search is cancelled. */
void weft_report(weft_trials *t, weft_candidate *c, weft_trial_outcome outcome, const char *message);
void weft_start_child(weft_trials *t, weft_child *child); /* Unless it is alive. */
void weft_drop_second(weft_trials *t, const char *trouble);
void weft_judge(weft_trials *t, weft_candidate *c);          /* Which has been compiled. */
void weft_retime(weft_trials *t, weft_candidates finalists); /* In turns, if there is time; the fastest is the best. */

#endif
