/* The search for a fast schedule, and the memory of its winners.
 *
 * Candidates are compiled and run by child processes, on scratch buffers. The children's program is embedded in the
 * library, so there is no file to install or to find. `device` is the one that request->machine describes. */
#ifndef WEFT_TUNE_TUNE_H
#define WEFT_TUNE_TUNE_H

#include "compile/compile.h"
#include "runtime/device.h"
#include "runtime/watch.h"

typedef enum {
    WEFT_TRIAL_TIMED,    /* Too slow to win, and so not verified. */
    WEFT_TRIAL_ACCEPTED, /* Timed, and verified as far as the kernel can be. */
    WEFT_TRIAL_SPILLED,  /* Dropped without a run. */
    WEFT_TRIAL_FAILED,   /* It did not compile, it crashed or hung, or nothing explains why it differs from the default.
                          */
    WEFT_TRIAL_WRONG
} weft_trial_outcome;

typedef struct weft_trial {
    const char *schedule;
    const char *origin; /* "default", "given", "remembered", "seed", "neighbour" or "finalist". */
    weft_trial_outcome outcome;
    double median_us; /* 0 if it was not timed. */
    int registers, spill_bytes;
    const char *message; /* Why it failed or is wrong; else "". */
    const char *summary; /* All of the above but the schedule, on one line, for a log. */
} weft_trial;

typedef struct weft_tune_state {
    double elapsed_seconds, budget_seconds;
    int stage, stage_count;   /* The stage that is being searched, from 0. */
    int tried, failed, wrong; /* Candidates so far. */
    double default_us;        /* 0 until it is timed, or if it failed. */
    double best_us;           /* 0 until there is an accepted candidate. */
} weft_tune_state;

/* Called on the caller's thread after each trial, and with a NULL trial about twenty times a second. Returning false
 * ends the search, which then keeps its best so far. A signal handler need only set a flag for it to read. */
typedef bool weft_tune_observer(void *data, const weft_tune_state *state, const weft_trial *trial);

typedef struct weft_tune_job { /* A field left 0 takes the default. */
    double budget_seconds;     /* 30. The default schedule is tried however long it takes. */
    uint64_t seed;
    int compilers;     /* Processes that compile at once; one for each core. */
    bool warm_cache;   /* Time a GPU without emptying its L2 before each sample. */
    bool verify_all;   /* Verify the slow candidates too. */
    const char *start; /* A schedule to try right after the default. */
    /* NULL, or fills in an input as eval/eval.h lays it out. Those that it does not get seeded random values. */
    weft_status (*read_input)(void *source, int param, void *values, bool *was_read, weft_watch *, weft_diag *);
    void *source;
    weft_tune_observer *observe;
    void *data;
} weft_tune_job;

typedef struct weft_tune_outcome {
    char *schedule; /* The winner; the caller frees it. */
    weft_tune_state state;
    bool was_cancelled;
    bool was_remembered;            /* False if the cache cannot be written. */
    char doubt[WEFT_MESSAGE_BYTES]; /* Why the winner is not verified; else empty. */
} weft_tune_outcome;

/* Tunes for request->typical_sizes, which a tree with dynamic sizes must have. Fails only if no candidate was
 * accepted, and then says what became of the default. */
weft_status weft_tune_search(weft_device *device, const weft_request *request, const weft_tune_job *job,
                             weft_tune_outcome *out, weft_diag *diag);

/* The remembered winner for this request (its layouts too), which the caller frees; or NULL. */
char *weft_tune_recall(const weft_device *device, const weft_request *request);

/* Dynamic sizes in one range share a schedule. The ranges are 0..1, 2, 3..4, 5..8 and so on; this numbers them. */
int weft_tune_range(int64_t size);

/* Fills one input parameter, in host memory and laid out as eval/eval.h says, with seeded random values that suit its
 * use: subscripts lie in their axes, offsets that bound a loop ascend, and what goes under a root or a logarithm is
 * positive. Other floats lie in [-1, 1). Fails only with WEFT_ERR_MEMORY, or if the watch stops it. */
weft_status weft_random_input(const weft_tree *tree, const int64_t *sizes, int param, uint64_t seed, void *values,
                              weft_watch *watch, weft_diag *diag);

#endif
