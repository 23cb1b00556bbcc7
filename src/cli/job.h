/* The kernel that a command line names, bound to its inputs, and its arguments on the device. */
#ifndef WEFT_CLI_JOB_H
#define WEFT_CLI_JOB_H

#include "cli/cli.h"
#include "npy/npy.h"

#include <weft/mdh.h>

enum { SHAPE_TEXT_BYTES = 192 };

typedef struct job { /* Starts as {0}. */
    weft_program *program;
    int kernel_index;
    weft_context *context; /* A command may open its own before job_bind. */
    weft_kernel *kernel;
    weft_mdh *mdh;
    /* For each parameter. */
    const char *given[WEFT_MAX_PARAMS]; /* A path or a number; NULL if there is none. */
    bool is_file[WEFT_MAX_PARAMS];
    weft_npy files[WEFT_MAX_PARAMS]; /* Their data is freed once it is on the device. */
    weft_argument arguments[WEFT_MAX_PARAMS];
    weft_call call;
} job;

/* Opens the device that --target names, and warns if `auto` passes over a GPU. */
weft_status job_open_target(job *work, const char *target, const invocation *call, weft_diag *diag);
/* Loads the program and the inputs' files, opens the device, and makes the kernel. */
weft_status job_bind(job *work, const invocation *call, bool needs_every_input, weft_diag *diag);
/* Sets work->call, with random values for the inputs that were not given. In an outline, those that are arrays have no
 * data, and nor have the outputs. */
weft_status job_make_call(job *work, const invocation *call, bool as_outline, failure *why);
/* Copies an output to the host, as f32 if NumPy lacks its type. The caller frees the array, even after a failure. */
weft_status job_download(const job *work, int param, weft_npy *array, weft_diag *diag);
weft_status job_dump(job *work, const invocation *call, weft_diag *diag); /* Binds it, and prints --dump. */
void job_close(job *work);

/* What a check that did not fail has found. */
typedef struct check_result {
    weft_verdict verdict;
    weft_diag doubt; /* Its status is WEFT_OK or WEFT_ERR_UNVERIFIED. */
} check_result;

weft_status job_check(const job *work, check_result *found, weft_diag *diag); /* Succeeds also if it is not verified. */

int job_find_param(const job *work, const char *name, bool is_output); /* -1 if there is none. */

/* Writes "f32[3,4]". A dim of -1 is written as its text. */
const char *shape_text(char text[SHAPE_TEXT_BYTES], weft_type type, int rank, const int64_t *dims,
                       const char *const *dim_texts);
/* Prints the kernel's name and parameters, and then its device. */
void print_heading(const job *work);
const char *origin_name(weft_schedule_origin origin);
void print_check(const check_result *found);

struct json_t;
weft_status print_json_value(struct json_t *value, weft_diag *diag); /* Frees it. NULL is one that could not be made. */

#endif
