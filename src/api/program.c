#include "api/handles.h"
#include "api/support.h"

#include <stdlib.h>

typedef struct parsing {
    weft_program *program;
    weft_source source;
} parsing;

static weft_param publish_param(const weft_declared_param *declared)
{
    weft_param param = {.name = declared->name,
                        .type_variable = declared->type_variable,
                        .type = declared->type,
                        .rank = declared->rank,
                        .is_input = declared->is_input,
                        .is_output = declared->is_output,
                        .output_position = declared->output_position};
    for (int axis = 0; axis < param.rank; axis++) {
        param.dim_texts[axis] = declared->dims[axis];
        param.dims[axis] = -1;
    }
    return param;
}

static void parse(weft_arena *arena, void *data)
{
    const parsing *job = data;
    const weft_syntax *syntax = weft_lang_parse(arena, job->source.name, job->source.text, job->source.length);
    weft_param **params = WEFT_NEW_ARRAY(arena, weft_param *, syntax->kernel_count);
    for (int k = 0; k < syntax->kernel_count; k++) {
        const weft_declared_kernel *kernel = &syntax->kernels[k];
        if (kernel->param_count > WEFT_MAX_PARAMS)
            weft_throw_at(arena, WEFT_ERR_SOURCE, kernel->loc, "a kernel may have at most %d parameters",
                          WEFT_MAX_PARAMS);
        params[k] = WEFT_NEW_ARRAY(arena, weft_param, kernel->param_count);
        for (int p = 0; p < kernel->param_count; p++)
            params[k][p] = publish_param(&kernel->params[p]);
    }
    job->program->syntax = syntax;
    job->program->params = params;
}

weft_status weft_program_parse(const char *name, const char *text, size_t text_bytes, weft_program **out,
                               weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    if (text_bytes)
        WEFT_NEED(text, diag);
    parsing job = {calloc(1, sizeof(weft_program)), {name ? name : "<text>", text ? text : "", text_bytes}};
    if (!job.program)
        return weft_out_of_memory(diag);
    atomic_init(&job.program->references, 1);
    weft_status status = weft_try(&job.program->arena, diag, parse, &job);
    if (status)
        weft_program_destroy(job.program);
    else
        *out = job.program;
    return status;
}

weft_status weft_program_load(const char *path, weft_program **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(path, diag);
    char *text;
    size_t length;
    weft_status status = weft_read_file(path, WEFT_MAX_SOURCE_BYTES, &text, &length, diag);
    if (!status)
        status = weft_program_parse(path, text, length, out, diag);
    free(text);
    return status;
}

void weft_program_destroy(weft_program *program)
{
    if (!program || atomic_fetch_sub(&program->references, 1) > 1)
        return;
    weft_arena_free(&program->arena);
    free(program);
}

const char *weft_program_text(const weft_program *program, size_t *text_bytes)
{
    if (text_bytes)
        *text_bytes = program ? program->syntax->source->length : 0;
    return program ? program->syntax->source->text : NULL;
}

typedef struct query {
    const weft_syntax *syntax;
    const char *name;
    int kernel;
} query;

static weft_status ask(void (*work)(weft_arena *, void *), query *question, weft_diag *diag)
{
    weft_arena arena = {0};
    weft_status status = weft_try(&arena, diag, work, question);
    weft_arena_free(&arena);
    return status;
}

static void check(weft_arena *arena, void *data)
{
    const query *question = data;
    weft_lang_check(arena, question->syntax);
}

weft_status weft_program_check(const weft_program *program, weft_diag *diag)
{
    WEFT_NEED(program, diag);
    return ask(check, &(query){.syntax = program->syntax}, diag);
}

static void find(weft_arena *arena, void *data)
{
    query *question = data;
    question->kernel = (int)(weft_lang_find(arena, question->syntax, question->name) - question->syntax->kernels);
}

weft_status weft_program_find(const weft_program *program, const char *name, int *kernel, weft_diag *diag)
{
    WEFT_NEED(program, diag);
    WEFT_NEED(kernel, diag);
    query question = {program->syntax, name, -1};
    weft_status status = ask(find, &question, diag);
    *kernel = question.kernel;
    return status;
}

const char *weft_program_kernel_name(const weft_program *program, int kernel)
{
    return program && kernel >= 0 && kernel < program->syntax->kernel_count ? program->syntax->kernels[kernel].name
                                                                            : NULL;
}

const weft_param *weft_program_param(const weft_program *program, int kernel, int param)
{
    if (!weft_program_kernel_name(program, kernel) || param < 0 ||
        param >= program->syntax->kernels[kernel].param_count)
        return NULL;
    return &program->params[kernel][param];
}
