#include "api/handles.h"
#include "api/support.h"
#include "export/export.h"
#include "lean/lean.h"
#include "verilog/verilog.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <weft/emit.h>

enum { MAX_NAME_BYTES = 60 };

struct weft_emitted {
    weft_arena arena;
    weft_files files;
    weft_strings notes;
};

typedef struct {
    weft_request request;
    weft_form form;
    const char *name, *schedule;
    weft_files *files;
    weft_strings *notes;
    int lanes;
    const char *pass; /* If set, the form does not count. */
} emitting;

static bool is_identifier(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return length && length <= MAX_NAME_BYTES && !name[length] && !isdigit((unsigned char)*name);
}

static void generate(weft_arena *arena, void *data)
{
    emitting *job = data;
    weft_tree tree = *job->request.tree;
    tree.name = job->name ? job->name : tree.name;
    job->request.tree = &tree;
    if (!is_identifier(tree.name))
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the name '%.80s' is not a C identifier of at most %d characters",
                   tree.name, MAX_NAME_BYTES);
    switch (job->form) {
    case WEFT_FORM_NATIVE: *job->files = weft_export_native(arena, &job->request, job->schedule); break;
    case WEFT_FORM_MLIR: WEFT_PUSH(arena, *job->files, (weft_file){".mlir", weft_export_mlir(arena, &tree)}); break;
    case WEFT_FORM_LLVM: WEFT_PUSH(arena, *job->files, (weft_file){".ll", weft_export_llvm(arena, &tree)}); break;
    case WEFT_FORM_TRITON: WEFT_PUSH(arena, *job->files, (weft_file){".py", weft_export_triton(arena, &tree)}); break;
    case WEFT_FORM_LEAN: {
        weft_theorems theorems = weft_state_theorems(weft_compile_for_proofs(arena, &job->request, job->schedule));
        WEFT_PUSH(arena, *job->files, (weft_file){".lean", theorems.text});
        *job->notes = theorems.notes;
        break;
    }
    case WEFT_FORM_VERILOG: {
        const weft_hardware *hardware = weft_make_hardware(arena, &tree, job->lanes);
        WEFT_PUSH(arena, *job->files, (weft_file){".v", hardware->source});
        WEFT_PUSH(arena, *job->files, (weft_file){"_tb.v", hardware->test_bench});
        break;
    }
    default: weft_throw(arena, WEFT_ERR_ARGUMENT, "there is no form %d", job->form);
    }
}

static void dump(weft_arena *arena, void *data)
{
    emitting *job = data;
    WEFT_PUSH(arena, *job->files, (weft_file){".txt", weft_dump_after(arena, &job->request, job->schedule, job->pass)});
}

static weft_status make_files(weft_kernel *kernel, weft_form form, const char *name, const char *pass,
                              weft_emitted **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(kernel, diag);
    weft_description plan = {.struct_bytes = sizeof plan};
    bool has_plan = form == WEFT_FORM_NATIVE || form == WEFT_FORM_LEAN;
    if (has_plan && kernel->context->interprets)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the %s has no source for a device", kernel->context->info.name);
    weft_status status = has_plan ? weft_kernel_describe(kernel, NULL, &plan, diag) : WEFT_OK;
    if (status)
        return status;
    weft_emitted *emitted = calloc(1, sizeof *emitted);
    if (!emitted)
        return weft_out_of_memory(diag);
    const weft_request request = {.tree = kernel->tree,
                                  .machine = kernel->context->machine,
                                  .math = kernel->settings.math,
                                  .deterministic = kernel->settings.deterministic};
    emitting job = {request, form, name, plan.schedule, &emitted->files, &emitted->notes, kernel->settings.lanes, pass};
    if ((status = weft_try(&emitted->arena, diag, pass ? dump : generate, &job)))
        weft_emitted_destroy(emitted);
    else
        *out = emitted;
    return status;
}

weft_status weft_emit(weft_kernel *kernel, weft_form form, const char *name, weft_emitted **out, weft_diag *diag)
{
    return make_files(kernel, form, name, NULL, out, diag);
}

weft_status weft_dump(weft_kernel *kernel, const char *pass, weft_emitted **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(pass, diag);
    return make_files(kernel, WEFT_FORM_NATIVE, NULL, pass, out, diag);
}

void weft_emitted_destroy(weft_emitted *emitted)
{
    if (emitted)
        weft_arena_free(&emitted->arena);
    free(emitted);
}

const char *weft_emitted_file(const weft_emitted *emitted, int index, const char **extension)
{
    if (!emitted || index < 0 || index >= emitted->files.count)
        return NULL;
    if (extension)
        *extension = emitted->files.items[index].extension;
    return emitted->files.items[index].text;
}

const char *weft_emitted_note(const weft_emitted *emitted, int index)
{
    return emitted && index >= 0 && index < emitted->notes.count ? emitted->notes.items[index] : NULL;
}
