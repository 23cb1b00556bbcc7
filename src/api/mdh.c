#include "mdh/mdh.h"
#include "api/support.h"
#include "api/variant.h"

#include <stdlib.h>

struct weft_mdh {
    weft_arena arena;
    const weft_syntax *syntax;
    const char *name;
    weft_lang_bindings bindings;
    weft_mdh_form form;
};

static void generate(weft_arena *arena, void *data)
{
    weft_mdh *mdh = data;
    weft_mdh_study(arena, weft_lang_find(arena, mdh->syntax, mdh->name), &mdh->bindings, &mdh->form);
    weft_mdh_write(arena, &mdh->form);
}

weft_status weft_mdh_create(const weft_program *program, const char *name, const weft_options *options, weft_mdh **out,
                            weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(program, diag);
    weft_mdh *mdh = *out = calloc(1, sizeof *mdh);
    if (!mdh)
        return weft_out_of_memory(diag);
    *mdh = (weft_mdh){.syntax = program->syntax, .name = name};
    if (options)
        mdh->bindings = (weft_lang_bindings){.define_count = options->defines.count,
                                             .defines = options->defines.items,
                                             .given_count = options->givens.count,
                                             .givens = options->givens.items};
    weft_status status = weft_try(&mdh->arena, diag, generate, mdh);
    if (status) {
        weft_mdh_destroy(mdh);
        *out = NULL;
    }
    return status;
}

void weft_mdh_destroy(weft_mdh *mdh)
{
    if (mdh)
        weft_arena_free(&mdh->arena);
    free(mdh);
}

const weft_mdh_sources *weft_mdh_describe(const weft_mdh *mdh)
{
    return mdh ? &mdh->form.sources : NULL;
}

weft_status weft_mdh_tune(weft_mdh *mdh, weft_kernel *kernel, const weft_tuning *tuning, weft_tuned *out,
                          weft_diag *diag)
{
    WEFT_NEED(mdh, diag);
    WEFT_NEED(kernel, diag);
    weft_tuning ours;
    weft_tuned tuned = {0};
    weft_status status = weft_import_struct(&ours, sizeof ours, tuning, diag);
    if (status || (status = weft_context_require_device(kernel->context, diag)))
        return status;
    if (kernel->context->machine.dialect != WEFT_DIALECT_CUDA || kernel->tree->size_count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "MDH's macros are tuned on a CUDA device, with no dynamic size");
    weft_request request = {.tree = kernel->tree, .machine = kernel->context->machine};
    status = weft_mdh_search(&mdh->arena, &mdh->form, kernel->context->device, &request, &ours, &tuned, diag);
    return status ? status : weft_export_struct(out, &tuned, sizeof tuned, diag);
}
