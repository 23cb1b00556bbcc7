#include "mdh/mdh.h"
#include "api/support.h"
#include "api/tuning.h"

#include <stdlib.h>

struct weft_mdh {
    weft_arena arena;
    const weft_syntax *syntax;
    const char *name;
    weft_lang_bindings bindings;
    weft_mdh_form form;
    const char *winner;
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

static void keep_winner(weft_arena *arena, void *data)
{
    weft_mdh *mdh = data;
    mdh->winner = weft_format(arena, "%s", mdh->winner);
}

weft_status weft_mdh_tune(weft_mdh *mdh, weft_kernel *kernel, const weft_tuning *tuning, weft_tuned *out,
                          weft_diag *diag)
{
    WEFT_NEED(mdh, diag);
    WEFT_NEED(kernel, diag);
    weft_tuning ours;
    weft_tune_job job;
    weft_tune_outcome outcome;
    weft_status status = weft_import_tuning(kernel, tuning, &ours, &job, diag);
    if (status)
        return status;
    if (kernel->context->machine.dialect != WEFT_DIALECT_CUDA || kernel->tree->size_count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "MDH's macros are tuned on a CUDA device, with no dynamic size");
    weft_request request = {.tree = kernel->tree, .machine = kernel->context->machine};
    if ((status = weft_mdh_search(&mdh->form, kernel->context->device, &request, &job, &outcome, diag)))
        return status;
    mdh->winner = outcome.schedule;
    status = weft_try(&mdh->arena, diag, keep_winner, mdh);
    free(outcome.schedule);
    return status ? status : weft_export_tuned(out, &outcome, mdh->winner, diag);
}
