/* The tuner's own inputs and outputs, in a file in memory that its child shares, and the reference for them. */
#ifndef WEFT_TUNE_SCRATCH_H
#define WEFT_TUNE_SCRATCH_H

#include "eval/eval.h"
#include "tune/channel.h"
#include "tune/tune.h"

typedef struct weft_scratch { /* Starts as {0}. */
    const weft_tree *tree;
    const weft_request *request;
    int fd;
    char *file;
    size_t file_bytes;
    weft_image *images;
    void **dense; /* Each parameter as the interpreter has it: in the file if it lies that way, else a copy. */
    weft_reference *reference;
} weft_scratch;

weft_status weft_scratch_create(weft_scratch *scratch, const weft_request *request, const weft_tune_job *job,
                                weft_diag *diag);
void weft_scratch_destroy(weft_scratch *scratch); /* Also after a failure to create it. */
weft_status weft_scratch_expect(weft_scratch *scratch, uint64_t seed, weft_diag *diag); /* Makes the reference. */
weft_status weft_scratch_check(weft_scratch *scratch, weft_diag *diag); /* The outputs that the child has left. */

#endif
