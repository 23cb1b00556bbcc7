/* The tuner's own inputs and outputs, in a file in memory that its child shares, and the reference for them. */
#ifndef WEFT_TUNE_SCRATCH_H
#define WEFT_TUNE_SCRATCH_H

#include "eval/eval.h"
#include "tune/channel.h"
#include "tune/tune.h"

#include <pthread.h>
#include <stdatomic.h>
#include <weft/weft.h>

enum { WEFT_BEFORE = 2 }; /* Beside the two slots for results: the inputs. */

typedef struct weft_scratch { /* Starts as {0}. */
    const weft_tree *tree;
    const weft_request *request;
    int fd;
    char *file;
    size_t file_bytes;
    weft_image *images;
    /* By slot, each parameter as the interpreter has it: in the file if it lies that way, else a copy. */
    void *dense[WEFT_BEFORE + 1][WEFT_MAX_PARAMS];

    /* A thread makes the reference, and has these until it is done. */
    uint64_t seed;
    weft_effort effort;
    weft_reference *reference;
    weft_diag diag;
    pthread_t interpreter;
    bool has_interpreter;
    atomic_bool is_done, is_abandoned;
} weft_scratch;

weft_status weft_scratch_create(weft_scratch *scratch, const weft_request *request, weft_diag *diag);
weft_status weft_scratch_fill(weft_scratch *scratch, const weft_tune_job *job, weft_watch *watch, weft_diag *diag);
void weft_scratch_destroy(weft_scratch *scratch); /* Also after a failure to create it. */

/* Starts to make the reference, for at most so many seconds. */
weft_status weft_scratch_expect(weft_scratch *scratch, uint64_t seed, double seconds, weft_diag *diag);
bool weft_scratch_is_complete(const weft_scratch *scratch); /* The reference is made, and has every element. */
/* Waits for it, and returns false if the watch stops that. Throws if it has failed; the scratch's diag has more. */
bool weft_scratch_await(weft_scratch *scratch, weft_arena *arena, weft_watch *watch);
/* After that: weft_reference_compare for the result that the child has left in a slot, with the other as baseline. */
weft_status weft_scratch_compare(weft_scratch *scratch, int slot, bool has_baseline, double deadline, weft_watch *watch,
                                 weft_comparison *found, weft_diag *diag);

#endif
