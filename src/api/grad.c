#include "grad/grad.h"
#include "api/handles.h"
#include "api/support.h"

#include <string.h>

typedef struct deriving {
    const weft_syntax *syntax;
    const char *kernel_name;
    weft_grad_request request;
    const char *name, *text; /* Of the result. */
} deriving;

static void derive(weft_arena *arena, void *data)
{
    deriving *job = data;
    weft_lang_check(arena, job->syntax);
    job->request.kernel = weft_lang_find(arena, job->syntax, job->kernel_name);
    job->name = weft_format(arena, "<the gradient of %s>", job->request.kernel->name);
    job->text = weft_grad(arena, &job->request);
}

/* The gradient may pass a limit of the language that the kernel keeps. */
static weft_status adopt(const deriving *job, weft_program **out, weft_diag *diag)
{
    weft_diag own = {0};
    weft_status status = weft_program_parse(job->name, job->text, strlen(job->text), out, &own);
    if (!status && !(status = weft_program_check(*out, &own)))
        return WEFT_OK;
    weft_program_destroy(*out);
    *out = NULL;
    return weft_fail_at(diag, status, job->request.kernel->loc, "the gradient cannot be written as a program: %.*s",
                        (int)strcspn(own.message, "\n"), own.message);
}

weft_status weft_program_grad(const weft_program *program, const char *name, const char *wrt, const char *saved_type,
                              weft_program **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(program, diag);
    weft_arena arena = {0};
    deriving job = {program->syntax, name, .request = {.wrt = wrt, .saved_type = saved_type}};
    weft_status status = weft_try(&arena, diag, derive, &job);
    status = status ? status : adopt(&job, out, diag);
    weft_arena_free(&arena);
    return status;
}
