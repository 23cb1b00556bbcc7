#include "cli/job.h"

static weft_status print_gradient(job *work, const invocation *call, failure *why)
{
    weft_program *gradient;
    weft_status status = weft_program_load(call->file, &work->program, &why->diag);
    if (status ||
        (status = weft_program_grad(work->program, call->kernel, call->wrt, call->saved_type, &gradient, &why->diag)))
        return status;
    fputs(weft_program_text(gradient, NULL), stdout);
    weft_program_destroy(gradient);
    return WEFT_OK;
}

const command grad_command = {
    .name = "grad",
    .bit = GRAD,
    .synopsis = "FILE [KERNEL] [--wrt X,W]",
    .summary = "print a kernel's gradient, as a Weft program",
    .details =
        "Prints the reverse-mode derivative. Its kernel, KERNEL_grad, takes what it needs of the inputs and outputs, "
        "and\n"
        "dY for each float output Y. It gives dX for each float input X. Sizes and types stay as they are written.\n"
        "With --save, if some results are better kept than worked out again, it also prints KERNEL_forward. That "
        "gives\n"
        "them as further outputs, which KERNEL_grad takes.",
    .perform = print_gradient,
};
