#include "cli/job.h"

static weft_status check_file(job *work, const invocation *call, failure *why)
{
    weft_status status = weft_program_load(call->file, &work->program, &why->diag);
    if (status || (status = weft_program_check(work->program, &why->diag)))
        return status;
    printf("%s: no errors", call->file);
    const char *name;
    for (int k = 0; (name = weft_program_kernel_name(work->program, k)); k++)
        printf("%s%s", k ? ", " : " in ", name);
    putchar('\n');
    return WEFT_OK;
}

const command check_command = {
    .name = "check",
    .bit = CHECK,
    .synopsis = "FILE",
    .summary = "check a file's syntax, names and types",
    .details =
        "Checks the syntax, names and types of every declaration, and lists the kernels. It binds no size and opens\n"
        "no device, so the other commands' shared options are accepted and have no effect.",
    .perform = check_file,
};
