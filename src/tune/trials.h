/* Compiles, times and verifies candidates, in child processes. search.c decides which. */
#ifndef WEFT_TUNE_TRIALS_H
#define WEFT_TUNE_TRIALS_H

#include "tune/child.h"

enum { WEFT_MAX_COMPILERS = 64 };

typedef struct weft_candidate {
    weft_trial trial;
    const char *source;
    weft_named_step *steps;
    int step_count;
    size_t workspace_bytes;
    weft_binary binary;
    bool is_tried;
    int stage;    /* That was being searched when it was found. */
    int expanded; /* The stages, from the next one on, whose neighbours have been added. */
} weft_candidate;

typedef WEFT_LIST(weft_candidate *) weft_candidates;

typedef struct weft_trials {
    weft_arena *arena;
    weft_device *device;
    const weft_request *request;
    const weft_tune_job *job;
    weft_scratch scratch;
    weft_child runner, compilers[WEFT_MAX_COMPILERS];
    int compiler_count;
    double started, deadline;     /* Until there is a best, the deadline does not hold. */
    double sample_seconds, noise; /* For one timing, and the share by which two of one schedule may differ. */
    bool is_cancelled;
    weft_tune_state state;
    weft_candidates all;
    weft_candidate *best; /* Verified. */
} weft_trials;

/* These throw only if no process can be started. */
void weft_start_children(weft_trials *t);
void weft_add_candidate(weft_trials *t, const char *schedule, const char *origin); /* Unless it is illegal or known. */
void weft_try_candidates(weft_trials *t);                                          /* Those not yet tried, in order. */
void weft_retime(weft_trials *t, weft_candidates finalists); /* Longer; the fastest is the best. */
bool weft_is_over(const weft_trials *t);
void weft_end_trials(weft_trials *t);

#endif
