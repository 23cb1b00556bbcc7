/* Between the public structs of a tuning and the tuner's own. */
#ifndef WEFT_API_TUNING_H
#define WEFT_API_TUNING_H

#include "api/handles.h"
#include "tune/tune.h"

/* Checks the caller's tuning, which may be NULL, and copies it to `ours`, which the job points to. */
weft_status weft_import_tuning(const weft_kernel *kernel, const weft_tuning *theirs, weft_tuning *ours,
                               weft_tune_job *job, weft_diag *diag);
/* `schedule` is a copy of the outcome's that lasts. */
weft_status weft_export_tuned(weft_tuned *theirs, const weft_tune_outcome *outcome, const char *schedule,
                              weft_diag *diag);

#endif
