/* The table of options, which yields both the parser and the help. */
#include "base/arena.h"
#include "base/number.h"
#include "cli/cli.h"

#include <math.h>
#include <string.h>

enum {
    WITH_KERNEL = RUN | TUNE | BENCH | EMIT | EXPLAIN,
    SHARED = WITH_KERNEL | CHECK,
    WITH_FILE = SHARED | GRAD,
    HELP_COLUMN = 24
};

typedef enum {
    OPTION_ARRAY_OUTPUT,
    OPTION_SCHEDULE_OUTPUT,
    OPTION_FOLDER_OUTPUT,
    OPTION_CHECK,
    OPTION_RANDOM,
    OPTION_PTX,
    OPTION_BUDGET,
    OPTION_VERBOSE,
    OPTION_VERIFY_ALL,
    OPTION_JOBS,
    OPTION_MDH,
    OPTION_JSON,
    OPTION_SECONDS,
    OPTION_NO_ROOFLINE,
    OPTION_PLOT,
    OPTION_WARM,
    OPTION_SEED,
    OPTION_MAX_ITERATIONS,
    OPTION_TO,
    OPTION_NAME,
    OPTION_WRT,
    OPTION_SAVE,
    OPTION_ARCH,
    OPTION_OLDER_ARCH,
    OPTION_DUMP,
    OPTION_DEFINE,
    OPTION_TARGET,
    OPTION_MATH,
    OPTION_DETERMINISTIC,
    OPTION_SCHEDULE,
    OPTION_UNTUNED,
    OPTION_DYNAMIC,
    OPTION_LANES,
    OPTION_THREADS,
    OPTION_HELP,
    OPTION_COUNT
} option_id;

static const struct option {
    const char *name, *value; /* value is NULL for a switch. */
    unsigned commands;
    const char *help;
} options[OPTION_COUNT] = {
    [OPTION_ARRAY_OUTPUT] = {"-o", "NAME=OUT.npy", RUN, "save an output; NAME= may be left out if there is only one"},
    [OPTION_SCHEDULE_OUTPUT] = {"-o", "FILE", TUNE, "also save the best schedule, for --schedule"},
    [OPTION_FOLDER_OUTPUT] = {"-o", "DIR", EMIT, "the folder to write to; without it, print the source"},
    [OPTION_CHECK] = {"--check", NULL, RUN, "compare every element with the interpreter or with a second schedule"},
    [OPTION_RANDOM] = {"--random", NULL, RUN, "fill the inputs that are not given with random values"},
    [OPTION_PTX] = {"--ptx", "FILE", RUN, "run and check this edited copy of what emit --to ptx writes"},
    [OPTION_BUDGET] = {"--budget", "SECONDS", TUNE, "how long to search (30)"},
    [OPTION_VERBOSE] = {"--verbose", NULL, TUNE, "print each candidate's result and schedule"},
    [OPTION_VERIFY_ALL] = {"--verify-all", NULL, TUNE, "also verify candidates that are too slow to win"},
    [OPTION_JOBS] = {"--jobs", "N", TUNE, "candidates to compile at once (one for each core)"},
    [OPTION_MDH] = {"--mdh", NULL, TUNE, "search the macros of emit --to mdh, and print the best -D line"},
    [OPTION_JSON] = {"--json", NULL, BENCH | DEVICES | PROBE, "print JSON"},
    [OPTION_SECONDS] = {"--seconds", "SECONDS", BENCH, "how long to take samples (0.2)"},
    [OPTION_NO_ROOFLINE] = {"--no-roofline", NULL, BENCH | EXPLAIN, "do not measure or report the device's roofline"},
    [OPTION_PLOT] = {"--plot", "FILE.svg", BENCH, "draw the kernel on the device's roofline"},
    [OPTION_WARM] = {"--warm", NULL, TUNE | BENCH, "do not empty a GPU's L2 cache before each sample"},
    [OPTION_SEED] = {"--seed", "N", RUN | TUNE | BENCH, "the seed of the random values (0)"},
    [OPTION_MAX_ITERATIONS] = {"--max-iterations", "N", RUN | BENCH,
                               "end a while loop after so many (100 if an input is random)"},
    [OPTION_TO] = {"--to", "FORM", EMIT, EMIT_FORMS},
    [OPTION_NAME] = {"--name", "NAME", EMIT, "for the files and the functions, in place of the kernel's"},
    [OPTION_WRT] = {"--wrt", "X,W", GRAD, "the inputs that are to have gradients (every float one)"},
    [OPTION_SAVE] = {"--save", "TYPE", GRAD, "let the forward pass save statistics, as f32 or f64"},
    [OPTION_ARCH] = {"--arch", "ARCH", EMIT | EXPLAIN | CHECK,
                     "plan for a device that is not here: sm_80, sm_90a, gfx90a, avx2, ..."},
    [OPTION_OLDER_ARCH] = {"--arch", "ARCH", RUN | TUNE | BENCH,
                           "run an older CUDA GPU's plan on this one: sm_75, sm_80, ..."},
    [OPTION_DUMP] = {"--dump", "PASS", WITH_KERNEL,
                     "only print the kernel as it stands after this pass of the compiler"},
    [OPTION_DEFINE] = {"-D", "NAME=VALUE", SHARED, "bind a size, a type or a constant"},
    [OPTION_TARGET] = {"--target", "TARGET", SHARED | PROBE,
                       "auto (the default), cuda, cpu, opencl, hip, ref or verilog; cuda:1 is a second device"},
    [OPTION_MATH] = {"--math", "MODE", SHARED, "allow tf32, split or fast; several may be joined by commas"},
    [OPTION_DETERMINISTIC] = {"--deterministic", NULL, SHARED, "add a float scatter's terms in a fixed order"},
    [OPTION_SCHEDULE] = {"--schedule", "FILE", SHARED, "use this schedule; tune starts from it"},
    [OPTION_UNTUNED] = {"--untuned", NULL, SHARED, "use the default schedule even if a tuned one is remembered"},
    [OPTION_DYNAMIC] = {"--dynamic", "SIZE", SHARED,
                        "make a size a run-time argument; several may be joined by commas"},
    [OPTION_LANES] = {"--lanes", "N", RUN | EMIT | EXPLAIN,
                      "for verilog: values a clock (1, or up to 8 for a product)"},
    [OPTION_THREADS] = {"--threads", "N", SHARED | DEVICES | PROBE, "CPU threads ($OMP_NUM_THREADS, else every core)"},
    [OPTION_HELP] = {"--help", NULL, SHARED | DEVICES | PROBE | GRAD, "print this"},
};

void print_help(const command *chosen)
{
    printf("Usage: weft %s %s\n\n%s\n", chosen->name, chosen->synopsis, chosen->details);
    unsigned shown = chosen->bit & ~(unsigned)CHECK; /* check takes the shared options, but has no use for them. */
    if (shown)
        puts("\nOptions:");
    for (const struct option *option = options; option < options + OPTION_COUNT; option++) {
        if (option->commands & shown) {
            int width = printf("  %s %s", option->name, option->value ? option->value : "");
            printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
        }
    }
}

static weft_status bad_value(option_id id, const char *value, const char *expected, weft_diag *diag)
{
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s takes %s, not '%s'", options[id].name, expected, value);
}

static assignment split(char *word)
{
    char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return (assignment){NULL, word};
    *equals = '\0';
    return (assignment){word, equals + 1};
}

static weft_status add_assignment(assignments *list, assignment item, weft_diag *diag)
{
    if (list->count == WEFT_MAX_PARAMS)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a kernel has at most %d parameters", WEFT_MAX_PARAMS);
    list->items[list->count++] = item;
    return WEFT_OK;
}

static weft_status take_define(invocation *call, char *value, weft_diag *diag)
{
    assignment define = split(value);
    return define.name ? weft_options_define(call->options, define.name, define.value, diag)
                       : bad_value(OPTION_DEFINE, value, "NAME=VALUE", diag);
}

static weft_status take_math(invocation *call, char *modes, weft_diag *diag)
{
    for (const char *mode; (mode = strsep(&modes, ","));) {
        unsigned flag = strcmp(mode, "tf32") == 0    ? WEFT_MATH_TF32
                        : strcmp(mode, "split") == 0 ? WEFT_MATH_SPLIT
                        : strcmp(mode, "fast") == 0  ? WEFT_MATH_FAST
                                                     : 0;
        if (!flag)
            return bad_value(OPTION_MATH, mode, "tf32, split or fast", diag);
        call->math |= flag;
    }
    return weft_options_set(call->options, WEFT_OPTION_MATH, call->math, diag);
}

static weft_status take_dynamic(invocation *call, char *names, weft_diag *diag)
{
    weft_status status = WEFT_OK;
    for (const char *name; !status && (name = strsep(&names, ","));)
        status = *name ? weft_options_dynamic(call->options, name, diag)
                       : bad_value(OPTION_DYNAMIC, name, "a size's name", diag);
    return status;
}

static weft_status take_count(option_id id, const char *value, int *count, weft_diag *diag)
{
    weft_number number;
    if (!weft_number_parse(WEFT_I32, value, &number) || number.i < 1)
        return bad_value(id, value, "a whole number from 1", diag);
    *count = (int)number.i;
    return WEFT_OK;
}

static weft_status take_seconds(option_id id, const char *value, double *seconds, weft_diag *diag)
{
    weft_number number;
    if (!weft_number_parse(WEFT_F64, value, &number) || !isfinite(number.f) || number.f <= 0)
        return bad_value(id, value, "a positive number of seconds", diag);
    *seconds = number.f;
    return WEFT_OK;
}

static weft_status take_seed(const char *value, uint64_t *seed, weft_diag *diag)
{
    weft_number number;
    if (!weft_number_parse(WEFT_U64, value, &number))
        return bad_value(OPTION_SEED, value, "a whole number from 0", diag);
    *seed = (uint64_t)number.i;
    return WEFT_OK;
}

static weft_status take_option(invocation *call, option_id id, char *value, weft_diag *diag)
{
    switch (id) {
    case OPTION_ARRAY_OUTPUT: return add_assignment(&call->outputs, split(value), diag);
    case OPTION_BUDGET:
    case OPTION_SECONDS: return take_seconds(id, value, &call->seconds, diag);
    case OPTION_JOBS: return take_count(id, value, &call->compilers, diag);
    case OPTION_THREADS: return take_count(id, value, &call->threads, diag);
    case OPTION_LANES:
        return take_count(id, value, &call->lanes, diag)
                   ? WEFT_ERR_ARGUMENT
                   : weft_options_set(call->options, WEFT_OPTION_LANES, call->lanes, diag);
    case OPTION_MAX_ITERATIONS: return take_count(id, value, &call->max_iterations, diag);
    case OPTION_SEED: return take_seed(value, &call->seed, diag);
    case OPTION_DEFINE: return take_define(call, value, diag);
    case OPTION_MATH: return take_math(call, value, diag);
    case OPTION_DYNAMIC: return take_dynamic(call, value, diag);
    case OPTION_SCHEDULE: return weft_options_schedule_file(call->options, value, diag);
    case OPTION_DETERMINISTIC: return weft_options_set(call->options, WEFT_OPTION_DETERMINISTIC, 1, diag);
    case OPTION_UNTUNED: return weft_options_set(call->options, WEFT_OPTION_IGNORE_TUNED, 1, diag);
    case OPTION_SCHEDULE_OUTPUT:
    case OPTION_FOLDER_OUTPUT: call->output_path = value; break;
    case OPTION_PTX: call->ptx_path = value; break;
    case OPTION_PLOT: call->plot_path = value; break;
    case OPTION_TO: call->form = value; break;
    case OPTION_NAME: call->name = value; break;
    case OPTION_WRT: call->wrt = value; break;
    case OPTION_SAVE: call->saved_type = value; break;
    case OPTION_ARCH:
    case OPTION_OLDER_ARCH: call->arch = value; break;
    case OPTION_DUMP: call->pass = value; break;
    case OPTION_TARGET: call->target = value; break;
    case OPTION_VERIFY_ALL: call->flags |= WEFT_VERIFY_ALL; break;
    case OPTION_WARM: call->flags |= WEFT_WARM_CACHE; break;
    case OPTION_CHECK: call->check = true; break;
    case OPTION_RANDOM: call->random = true; break;
    case OPTION_VERBOSE: call->verbose = true; break;
    case OPTION_MDH: call->mdh = true; break;
    case OPTION_JSON: call->json = true; break;
    case OPTION_NO_ROOFLINE: call->no_roofline = true; break;
    case OPTION_HELP:
    case OPTION_COUNT: call->help = true; break;
    }
    return WEFT_OK;
}

/* Takes the option at **words, and its value: -DVALUE, --name=VALUE, or the next word. Names are matched whole, not as
 * getopt does, so that a new option never changes what an old command line means. */
static weft_status parse_option(const command *chosen, char ***words, invocation *call, weft_diag *diag)
{
    char *word = **words;
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    char *value = word[length] ? word + length + is_long : NULL;
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const struct option *option = &options[id];
        if (!(option->commands & chosen->bit) || strlen(option->name) != length ||
            strncmp(word, option->name, length) != 0)
            continue;
        if (value && !option->value)
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s takes no value", option->name);
        if (option->value && !value && !(value = *++*words))
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s must be followed by %s", option->name, option->value);
        return take_option(call, id, value, diag);
    }
    if (strcmp(word, "-h") == 0)
        return take_option(call, OPTION_HELP, NULL, diag);
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no option %.*s; `weft %s --help` lists them", chosen->name,
                     (int)length, word, chosen->name);
}

static weft_status parse_operand(const command *chosen, char *word, invocation *call, weft_diag *diag)
{
    if (!call->file && (chosen->bit & WITH_FILE)) {
        call->file = word;
        return WEFT_OK;
    }
    if (chosen->bit & (WITH_KERNEL | GRAD)) {
        assignment input = chosen->bit & GRAD ? (assignment){NULL, word} : split(word);
        if (input.name)
            return add_assignment(&call->inputs, input, diag);
        if (!call->kernel) {
            call->kernel = word;
            return WEFT_OK;
        }
    }
    return weft_fail(diag, WEFT_ERR_ARGUMENT, "'%s' is not expected here; usage: weft %s %s", word, chosen->name,
                     chosen->synopsis);
}

weft_status parse_invocation(const command *chosen, char **words, invocation *call, weft_diag *diag)
{
    *call = (invocation){.command = chosen->bit};
    weft_status status = weft_options_create(&call->options, diag);
    for (bool options_ended = false; !status && !call->help && *words; words++) {
        if (options_ended || (*words)[0] != '-' || !(*words)[1])
            status = parse_operand(chosen, *words, call, diag);
        else if (strcmp(*words, "--") == 0)
            options_ended = true;
        else
            status = parse_option(chosen, &words, call, diag);
    }
    if (!status && !call->help && !call->file && (chosen->bit & WITH_FILE))
        status = weft_fail(diag, WEFT_ERR_ARGUMENT, "a .weft file is needed");
    const char *goal = call->form ? call->form : call->target;
    if (!status && !call->help && call->lanes && (!goal || strcmp(goal, "verilog") != 0))
        status = weft_fail(diag, WEFT_ERR_ARGUMENT, "--lanes is only for verilog");
    if (status == WEFT_ERR_ARGUMENT)
        weft_fail(diag, status, "%s\nusage: weft %s %s", diag->message, chosen->name, chosen->synopsis);
    return status;
}
