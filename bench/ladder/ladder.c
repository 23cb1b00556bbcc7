#include "ladder.h"

#include "npy/outputs.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char rungs_text[], linalg_text[];

enum { DEFAULT_BUDGET_SECONDS = 10 };

static const char common_options[] =
    "  --type T             f16, bf16, f32 or f64; by default f16 on a GPU and f32 on the CPU\n"
    "  --target TARGET      auto, cuda, opencl or cpu; with --print, also an architecture such as sm_90a\n"
    "  --math tf32          let the tensor cores take f32\n"
    "  --rung N             only that rung\n"
    "  --print FORM         print the rung's source, ptx or schedule, and do not run it\n"
    "  --budget SECONDS     for the tuned rung (10)\n"
    "  --csv FILE, --json FILE, --svg FILE   save the results, or a chart of them\n";

void require(ladder *l, weft_status status, const weft_diag *diag)
{
    if (status)
        weft_throw(l->arena, status, "%s", diag->message);
}

static void define_sizes(ladder *l, weft_options *options)
{
    int64_t product = 1;
    for (int k = 0; k < l->size_count; k++)
        product = product > INT64_MAX / l->sizes[k] ? INT64_MAX : product * l->sizes[k];
    for (int k = 0; l->size_names[k]; k++)
        weft_options_define(options, l->size_names[k],
                            weft_format(l->arena, "%" PRId64, l->size_names[1] ? l->sizes[k] : product), NULL);
}

static weft_status make_kernel(ladder *l, const char *label, const char *schedule, weft_diag *diag)
{
    weft_program *program;
    weft_options *options;
    weft_kernel_destroy(l->current);
    l->current = NULL;
    require(l, weft_options_create(&options, diag), diag);
    define_sizes(l, options);
    weft_options_define(options, "T", l->type, NULL);
    weft_options_label(options, label, NULL);
    weft_options_set(options, WEFT_OPTION_MATH, l->math, NULL);
    weft_status status = weft_program_parse("linalg.weft", linalg_text, strlen(linalg_text), &program, diag);
    if (!status && schedule)
        status = weft_options_schedule(options, schedule, diag);
    if (!status)
        status = weft_kernel_create(l->context, program, l->kernel, options, &l->current, diag);
    weft_program_destroy(program);
    weft_options_destroy(options);
    l->plan = (weft_description){.struct_bytes = sizeof l->plan};
    return status ? status : weft_kernel_describe(l->current, NULL, &l->plan, diag);
}

static size_t bytes_of(const weft_argument *argument)
{
    size_t bytes = (size_t)weft_type_bytes(argument->type);
    for (int axis = 0; axis < argument->rank; axis++)
        bytes *= (size_t)argument->dims[axis];
    return bytes;
}

static void make_arguments(ladder *l)
{
    weft_diag diag;
    const double *scalar = l->scalars;
    l->call = (weft_call){.struct_bytes = sizeof l->call,
                          .arguments = l->arguments,
                          .argument_count = weft_kernel_param_count(l->current)};
    for (int p = 0; p < l->call.argument_count; p++) {
        const weft_param *param = weft_kernel_param(l->current, p);
        weft_argument *argument = &l->arguments[p];
        *argument = param->rank ? weft_argument_array(NULL, param->type, param->rank, param->dims, NULL)
                                : weft_argument_real(*scalar++);
        if (param->rank)
            require(l, weft_memory_allocate(l->context, bytes_of(argument), &argument->data, &diag), &diag);
        if (param->rank && param->is_input)
            require(l,
                    weft_kernel_random_input(l->current, NULL, p, 0,
                                             l->inputs[p] = weft_alloc(l->arena, bytes_of(argument), 1), &diag),
                    &diag);
    }
}

void restore_inputs(ladder *l)
{
    weft_diag diag;
    for (int p = 0; p < l->call.argument_count; p++) {
        const weft_argument *argument = &l->arguments[p];
        void *poison = argument->data && !l->inputs[p]
                           ? memset(weft_alloc(l->arena, bytes_of(argument), 1), 0xFF, bytes_of(argument))
                           : NULL;
        l->inputs[p] = poison ? poison : l->inputs[p]; /* So that a rung cannot pass on the result of the last one. */
        if (argument->data)
            require(l, weft_memory_upload(l->context, argument->data, l->inputs[p], bytes_of(argument), NULL, &diag),
                    &diag);
    }
}

void time_rung(ladder *l, result rung, void (*launch)(ladder *, void *), void *data)
{
    weft_diag diag;
    launch(l, data);
    require(l, weft_kernel_synchronize(l->current, NULL, &diag), &diag);
    double started = weft_clock_seconds();
    for (int64_t k = 0; k < l->iterations; k++)
        launch(l, data);
    require(l, weft_kernel_synchronize(l->current, NULL, &diag), &diag);
    rung.microseconds = 1e6 * (weft_clock_seconds() - started) / (double)l->iterations;
    double flops = l->size_names[1] ? 2 : 1; /* By custom, a product's scaling does not count. */
    for (int k = 0; k < l->size_count; k++)
        flops *= (double)l->sizes[k];
    rung.gflops = flops / rung.microseconds / 1e3;
    rung.gbytes_per_s = (double)l->plan.traffic_bytes / rung.microseconds / 1e3;
    WEFT_PUSH(l->arena, l->results, rung);
    print_result(l, &rung);
}

void skip_rung(const result *rung, const char *reason)
{
    printf("kernel %d (%s) skipped: %s\n", rung->number, rung->name, reason);
}

static void launch_current(ladder *l, void *data)
{
    weft_diag diag;
    (void)data;
    require(l, weft_kernel_launch(l->current, &l->call, &diag), &diag);
}

/* The threads of a block, as CUDA would write them: the fastest axis first. */
static const char *block_shape(ladder *l, const char *schedule)
{
    const char *threads = schedule ? strstr(schedule, " threads=") : NULL;
    if (!threads || strcmp(weft_context_describe(l->context)->target, "cpu") == 0)
        return "";
    char *end;
    long rows = strtol(threads + strlen(" threads="), &end, 10), columns = *end == ',' ? strtol(end + 1, NULL, 10) : 0;
    return weft_format(l->arena, "blockDim(%ld,%ld)", columns ? columns : rows, columns ? rows : 1);
}

static void print_rung(ladder *l)
{
    weft_diag diag;
    const char *text = strcmp(l->print, "schedule") == 0 ? l->plan.schedule : l->plan.source;
    if (strcmp(l->print, "ptx") == 0)
        require(l, weft_kernel_ptx(l->current, NULL, &text, &diag), &diag);
    fputs(text, stdout);
}

static bool run_rung(ladder *l, int number, const char *name, const char *schedule)
{
    weft_diag diag;
    result rung = {number, name, block_shape(l, schedule), 0, 0, 0};
    if (l->only >= 0 && l->only != number)
        return false;
    weft_status status = make_kernel(l, weft_format(l->arena, "kernel %d (%s)", number, name), schedule, &diag);
    if (status == WEFT_ERR_SCHEDULE && !l->print) {
        skip_rung(&rung, diag.message);
        return true;
    }
    require(l, status, &diag);
    if (l->print) {
        print_rung(l);
        return true;
    }
    restore_inputs(l);
    if (!schedule)
        require(l,
                weft_kernel_tune(l->current, NULL,
                                 &(weft_tuning){.struct_bytes = sizeof(weft_tuning), .budget_seconds = l->budget}, NULL,
                                 &diag),
                &diag);
    if (weft_kernel_verify(l->current, &l->call, NULL, &diag)) {
        printf("kernel %d (%s) FAILED: %s\n", number, name, diag.message);
        l->failures++;
    } else {
        time_rung(l, rung, launch_current, NULL);
    }
    return true;
}

static void run_rungs(ladder *l, bool is_cpu)
{
    const char *mark = weft_format(l->arena, "@%s_%s/", l->folder, is_cpu ? "cpu" : "gpu");
    bool found = l->run_peer && l->only <= 0;
    int number = 0;
    if (found)
        l->run_peer(l);
    for (const char *at = rungs_text; (at = strstr(at, mark)) && !(found && l->print);) {
        char *name;
        number = (int)strtol(at + strlen(mark), &name, 10);
        at = strchr(name, '\n') + 1;
        found |= run_rung(l, number, weft_format(l->arena, "%.*s", (int)strcspn(name + 1, "."), name + 1),
                          weft_format(l->arena, "%.*s", (int)strcspn(at, "@"), at));
    }
    if (l->tunes && !(found && l->print))
        found |= run_rung(l, number + 1, "tuned", NULL);
    if (!found)
        weft_throw(l->arena, WEFT_ERR_ARGUMENT, "there is no rung %d", l->only);
}

typedef struct {
    ladder *ladder;
    char **words;
} program;

static void run(weft_arena *arena, void *data)
{
    ladder *l = ((program *)data)->ladder;
    weft_diag diag;
    l->arena = arena;
    parse_options(l, ((program *)data)->words);
    weft_text sizes = {.arena = arena};
    for (int k = 0; k < l->size_count; k++)
        weft_append(&sizes, "%s%" PRId64, k ? "x" : "", l->sizes[k]);
    l->size_text = sizes.bytes;
    const char *const paths[] = {l->csv, l->json, l->svg};
    for (int k = 0; k < WEFT_COUNT(paths); k++)
        if (paths[k])
            require(l, weft_outputs_probe(paths[k], &diag), &diag);
    if (!l->print || !l->target || weft_context_open_arch(l->target, &l->context, NULL))
        require(l, weft_context_open(l->target, 0, &l->context, &diag), &diag);
    bool is_cpu = strcmp(weft_context_describe(l->context)->target, "cpu") == 0;
    if (strcmp(weft_context_describe(l->context)->target, "ref") == 0)
        weft_throw(arena, WEFT_ERR_ARGUMENT, "the interpreter has no rungs");
    l->type = l->type ? l->type : is_cpu ? "f32" : "f16";
    require(l, make_kernel(l, "default", NULL, &diag), &diag);
    if (!l->print)
        make_arguments(l);
    run_rungs(l, is_cpu);
    save_reports(l);
}

int climb(ladder *l, char **words)
{
    if (words[0] && strcmp(words[0], "--help") == 0) {
        printf("Usage: %s %s [OPTION]...\n\n%s", l->command, l->usage, common_options);
        return 0;
    }
    weft_arena arena = {0};
    weft_diag diag;
    l->only = -1;
    l->budget = DEFAULT_BUDGET_SECONDS;
    weft_status status = weft_try(&arena, &diag, run, &(program){l, words});
    bool is_misused = status == WEFT_ERR_ARGUMENT || status == WEFT_ERR_FILE || status == WEFT_ERR_SCHEDULE;
    if (status)
        fprintf(stderr, "%s: error: %s\n", l->command, diag.message);
    if (is_misused)
        fprintf(stderr, "Usage: %s %s [OPTION]...; see --help\n", l->command, l->usage);
    weft_kernel_destroy(l->current);
    for (int p = 0; l->context && p < MAX_ARGUMENTS; p++)
        weft_memory_free(l->context, l->arguments[p].data);
    weft_context_destroy(l->context);
    weft_arena_free(&arena);
    return is_misused ? EXIT_USAGE : status || l->failures;
}
