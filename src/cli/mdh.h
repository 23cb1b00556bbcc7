/* `emit --to mdh` and `tune --mdh`. */
#ifndef WEFT_CLI_MDH_H
#define WEFT_CLI_MDH_H

#include "cli/job.h"

weft_status emit_mdh(job *work, const invocation *call, weft_diag *diag);
weft_status tune_mdh(job *work, const invocation *call, const weft_tuning *tuning, weft_tuned *tuned, weft_diag *diag);

#endif
