/* Reverse-mode differentiation, from a kernel's syntax to the text of a program. Nothing is bound, so the result is as
 * generic as the kernel. */
#ifndef WEFT_GRAD_GRAD_H
#define WEFT_GRAD_GRAD_H

#include "lang/lang.h"

typedef struct weft_grad_request {
    const weft_declared_kernel *kernel; /* Its file has passed weft_lang_check. */
    const char *wrt;                    /* Inputs with commas between, or NULL for every float one. */
    const char *saved_type;             /* Of the statistics that a forward kernel may save; NULL to save nothing. */
} weft_grad_request;

/* Throws WEFT_ERR_SOURCE for what cannot be derived, and WEFT_ERR_ARGUMENT for a bad request. */
const char *weft_grad(weft_arena *arena, const weft_grad_request *request);

#endif
