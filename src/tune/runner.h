/* Runs and times candidates on a device, on its own copies of the scratch buffers. */
#ifndef WEFT_TUNE_RUNNER_H
#define WEFT_TUNE_RUNNER_H

#include "tune/channel.h"

typedef struct weft_runner { /* Starts as {0}, but for the first group. */
    weft_device *device;
    const weft_image *images;
    int image_count;
    char *file; /* That the images lie in. */

    void **memory;
    weft_exec_value *values;
    weft_exec_call call;
    size_t workspace_bytes;
} weft_runner;

weft_status weft_runner_prepare(weft_runner *runner, weft_diag *diag); /* Allocates, and uploads the inputs. */
void weft_runner_release(weft_runner *runner);                         /* Also after a failure to prepare it. */
/* Carries out an order to run or to time. The status is in the answer's diag. */
void weft_runner_obey(weft_runner *runner, const weft_order *order, void *binary, const weft_named_step *steps,
                      weft_answer *answer);

#endif
