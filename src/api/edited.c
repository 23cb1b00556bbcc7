/* PTX of the caller's, in place of a variant's own. */
#include "api/support.h"
#include "api/variant.h"
#include "exec/ptx.h"

#include <string.h>

typedef struct edit {
    weft_source given;
    const weft_source *kept;
} edit;

static void keep(weft_arena *arena, void *data)
{
    edit *job = data;
    char *text = WEFT_NEW_ARRAY(arena, char, job->given.length + 1);
    memcpy(text, job->given.text, job->given.length);
    text[job->given.length] = '\0';
    weft_source copy = {weft_format(arena, "%s", job->given.name), text, job->given.length};
    job->kept = weft_copy(arena, &copy, 1, sizeof copy);
}

static weft_status replace(const weft_kernel *kernel, weft_variant *variant, edit *job, weft_diag *diag)
{
    if (atomic_load(&variant->exec))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is already loaded for such calls, so its PTX cannot be replaced",
                         kernel->tree->name);
    weft_status status = weft_try(&variant->arena, diag, keep, job);
    if (!status && !(status = weft_ptx_check_entries(job->kept, kernel->tree, variant->plan, diag)))
        variant->edited = job->kept;
    return status;
}

weft_status weft_kernel_replace_ptx(weft_kernel *kernel, const weft_call *outline, const char *name, const char *text,
                                    size_t text_bytes, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    WEFT_NEED(text, diag);
    name = name ? name : "<text>";
    if (memchr(text, '\0', text_bytes))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is not PTX text: it has a NUL byte", name);
    weft_variant *variant = NULL;
    weft_status status = weft_variant_for_cuda(kernel, outline, &(weft_site){0}, &variant, diag);
    if (status)
        return status;
    weft_lock_acquire(&kernel->compile_lock);
    status = replace(kernel, variant, &(edit){.given = {name, text, text_bytes}}, diag);
    weft_lock_release(&kernel->compile_lock);
    return status;
}
