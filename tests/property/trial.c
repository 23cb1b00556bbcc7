#include "property/trial.h"

#include "api/mirror.h"
#include "api/variant.h"
#include "compile/launches.h"
#include "eval/eval.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAMES = 16,
    MAX_PARAMS = 16,
    MAX_POINTS = 300000,
    MAX_LARGE_POINTS = 40000000,
    MOST_DRAWS = 12,
    MOST_ITERATIONS = 40,
    MOST_UNROLLED_NODES = 12000,
    MARGIN_BYTES = 256,
    FILLER = 0xFF
};

typedef struct {
    weft_context *context;
    weft_arena arena;
    weft_text story;
    uint64_t state;
    bool large;
    weft_options *options;
    weft_kernel *kernel;
    weft_strings names;
    int64_t sizes[MAX_NAMES];
    weft_argument arguments[MAX_PARAMS];
    char *memory[MAX_PARAMS];
    size_t bytes[MAX_PARAMS];
    weft_call call;
    weft_program *program;
    int number;
    trial_result result;
    weft_diag diag;
} trial;

int random_below(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((*state >> 33) % (uint64_t)count);
}

static bool one_in(trial *t, int count)
{
    return random_below(&t->state, count) == 0;
}

static bool is_new(trial *t, const char *name)
{
    WEFT_EACH (known, t->names) {
        if (strcmp(*known, name) == 0)
            return false;
    }
    WEFT_PUSH(&t->arena, t->names, name);
    return true;
}

static void define(trial *t, const char *name, const char *value)
{
    weft_options_define(t->options, name, value, NULL);
    weft_append(&t->story, " -D %s=%s", name, value);
}

static void draw_size(trial *t, const char *name, int64_t *points)
{
    static const int awkward[] = {1,  2,  3,  4,  5,  7,  8,  12,  13,  16,  17,   24,  31,
                                  32, 33, 48, 63, 64, 65, 96, 127, 129, 257, 1000, 4099};
    static const int large[] = {3, 8, 24, 64, 64, 72, 100, 128, 131, 192, 256, 264, 520};
    int size = one_in(t, 40) ? 0 : awkward[random_below(&t->state, WEFT_COUNT(awkward))];
    while (t->large && (size = large[random_below(&t->state, WEFT_COUNT(large))]) * *points > MAX_LARGE_POINTS / 3 &&
           size > 3)
        continue;
    while (!t->large && size > 1 && *points * size > MAX_POINTS)
        size = (size + 1) / 3;
    *points *= WEFT_MAX(size, 1);
    define(t, name, weft_format(&t->arena, "%d", size));
    if (one_in(t, 8)) {
        weft_options_dynamic(t->options, name, NULL);
        weft_append(&t->story, " --dynamic %s", name);
    }
}

/* A large trial takes f16 in place of a type that the matrix units lack. */
static const char *draw_type(trial *t)
{
    static const weft_type types[] = {WEFT_F16, WEFT_BF16, WEFT_F32, WEFT_F64, WEFT_F32};
    weft_type type = types[random_below(&t->state, t->large ? 2 + 2 * one_in(t, 2) : WEFT_COUNT(types))];
    bool suits = !t->large || weft_find_matrix_op(weft_target_of(&t->context->machine), WEFT_UNIT_MMA, type, type);
    return weft_type_name(suits ? type : WEFT_F16);
}

static void draw_bindings(trial *t)
{
    const weft_param *param;
    int64_t points = 1;
    for (int p = 0; (param = weft_program_param(t->program, t->number, p)); p++) {
        if (param->type_variable && is_new(t, param->type_variable))
            define(t, param->type_variable, draw_type(t));
        for (int axis = param->rank - 1; axis >= 0; axis--) {
            for (const char *at = param->dim_texts[axis]; *at; at++) {
                int length = isupper(*at) ? (int)strcspn(at, "+-*/() ") : 0;
                const char *name = weft_format(&t->arena, "%.*s", length, at);
                if (length && is_new(t, name))
                    draw_size(t, name, &points);
                at += WEFT_MAX(length - 1, 0);
            }
        }
    }
    if (t->large) {
        bool splits = one_in(t, 2);
        weft_options_set(t->options, WEFT_OPTION_MATH, splits ? WEFT_MATH_SPLIT : WEFT_MATH_TF32, NULL);
        weft_append(&t->story, " --math %s", splits ? "split" : "tf32");
    } else if (one_in(t, 8)) {
        weft_options_set(t->options, WEFT_OPTION_DETERMINISTIC, 1, NULL);
        weft_append(&t->story, " --deterministic");
    }
}

/* Sometimes a view: rows with gaps, axes in another order or backwards, a misaligned start. Returns its span. */
static int64_t draw_strides(trial *t, weft_argument *argument, int64_t *first)
{
    bool is_view = one_in(t, 6), is_turned = is_view && one_in(t, 2);
    bool has_offsets = strcmp(weft_context_describe(t->context)->target, "opencl") != 0;
    int64_t span = is_view && one_in(t, 4) ? 2 : 1;
    *first = is_view && has_offsets && one_in(t, 3);
    for (int k = 0; k < argument->rank; k++) {
        int axis = is_turned ? k : argument->rank - 1 - k;
        bool is_backwards = is_view && has_offsets && argument->dims[axis] && one_in(t, 6);
        argument->strides[axis] = is_backwards ? -span : span;
        *first += is_backwards ? span * (argument->dims[axis] - 1) : 0;
        span *= WEFT_MAX(argument->dims[axis], 1) + (is_view ? 8 * random_below(&t->state, 2) : 0);
        if (is_view)
            weft_append(&t->story, "%s%" PRId64, k ? "," : " view:", argument->strides[axis]);
    }
    argument->kind = is_view ? WEFT_STRIDED : WEFT_DENSE;
    return span + 1;
}

/* All around the elements lies the filler, which is a NaN to read, and shows a stray write. */
static weft_status make_argument(trial *t, int p)
{
    const weft_param *param = weft_kernel_param(t->kernel, p);
    weft_argument *argument = &t->arguments[p];
    *argument = (weft_argument){.type = param->type, .rank = param->rank};
    weft_status status = weft_kernel_shape(t->kernel, NULL, p, argument->dims, &t->diag);
    if (status)
        return status;
    int64_t first, count = 1, span = draw_strides(t, argument, &first), bytes = weft_type_bytes(param->type);
    int64_t margin = strcmp(weft_context_describe(t->context)->target, "opencl") == 0 ? 0 : MARGIN_BYTES;
    for (int axis = 0; axis < param->rank; axis++)
        count *= argument->dims[axis];
    t->bytes[p] = (size_t)(margin + span * bytes + MARGIN_BYTES);
    char *image = memset(weft_alloc(&t->arena, t->bytes[p], 1), FILLER, t->bytes[p]),
         *values = weft_alloc(&t->arena, (size_t)count + 1, (size_t)bytes);
    if (param->is_input && (status = weft_kernel_random_input(t->kernel, NULL, p, t->state, values, &t->diag)))
        return status;
    for (int64_t k = 0; param->is_input && k < count; k++) {
        int64_t offset = first, rest = k;
        for (int axis = param->rank - 1; axis >= 0; rest /= argument->dims[axis--])
            offset += rest % argument->dims[axis] * argument->strides[axis];
        memcpy(image + margin + offset * bytes, values + k * bytes, (size_t)bytes);
    }
    if (weft_context_describe(t->context)->index < 0)
        return WEFT_OK;
    if (!(status = weft_memory_allocate(t->context, t->bytes[p], (void **)&t->memory[p], &t->diag)))
        status = weft_memory_upload(t->context, t->memory[p], image, t->bytes[p], NULL, &t->diag);
    argument->data = t->memory[p] + margin + first * bytes;
    if (!param->rank && !param->is_output && param->type == WEFT_F32 && one_in(t, 2))
        *argument = weft_argument_real(*(float *)values);
    if (!param->rank && !param->is_output && param->type == WEFT_C64 && one_in(t, 2))
        *argument = weft_argument_complex(((float *)values)[0], ((float *)values)[1]);
    return status;
}

static weft_status check_margins(trial *t)
{
    for (int p = 0; p < t->call.argument_count; p++) {
        unsigned char ends[2 * MARGIN_BYTES];
        size_t before = t->arguments[p].data != t->memory[p] ? MARGIN_BYTES : 0;
        weft_memory_download(t->context, ends, t->memory[p] + t->bytes[p] - MARGIN_BYTES, MARGIN_BYTES, NULL, NULL);
        weft_memory_download(t->context, ends + MARGIN_BYTES, t->memory[p], before, NULL, NULL);
        for (size_t k = 0; t->arguments[p].data && k < MARGIN_BYTES + before; k++)
            if (ends[k] != FILLER)
                return weft_fail(&t->diag, WEFT_ERR_CHECK, "it wrote outside parameter %d", p);
    }
    return WEFT_OK;
}

static double count_unrolled_nodes(weft_ir *ir, weft_block block)
{
    double nodes = 0;
    WEFT_EACH (each, block) {
        const weft_stmt *s = *each;
        bool repeats = s->kind == WEFT_STMT_FOR && s->loop_kind != WEFT_FOR_VECTOR;
        int64_t copies = !repeats                            ? 1
                         : s->loop_kind == WEFT_FOR_UNROLLED ? s->limit->most
                                                             : WEFT_MAX(WEFT_MIN(s->limit->most, s->unroll), 1);
        nodes +=
            (s->value ? weft_count_nodes(ir, &s->value, 1) : 0) + (s->offset ? weft_count_nodes(ir, &s->offset, 1) : 0);
        nodes += (double)copies * count_unrolled_nodes(ir, s->body) + count_unrolled_nodes(ir, s->otherwise);
    }
    return nodes;
}

/* A tenth of the random schedules would take most of the backends' time, so those are drawn again. */
static const char *draw_short_schedule(trial *t, const weft_request *request)
{
    const char *shortest = NULL;
    double least = INFINITY, most = getenv("WEFT_TEST_ANY_SIZE") ? DBL_MAX : MOST_UNROLLED_NODES * (t->large ? 3 : 1);
    for (uint64_t draw = 0; draw < MOST_DRAWS && least > most; draw++) {
        const char *schedule = weft_search_random(&t->arena, request, t->state + draw * 0x9E3779B97F4A7C14ULL);
        const weft_build *build = weft_compile(&t->arena, request, schedule)->build;
        double nodes = 0;
        WEFT_EACH (f, build->unit.functions)
            nodes += count_unrolled_nodes(build->pipeline->ir, (*f)->body);
        shortest = nodes < least ? schedule : shortest;
        least = fmin(nodes, least);
    }
    weft_append(&t->story, " (%.0f nodes)", least);
    return shortest;
}

/* Half of the kernels with dynamic sizes are planned as a family's are, with what is known of those sizes. */
static weft_status create_kernel(trial *t)
{
    weft_status status = weft_kernel_create(t->context, t->program, weft_program_kernel_name(t->program, t->number),
                                            t->options, &t->kernel, &t->diag);
    if (!status && t->kernel->tree->size_count && one_in(t, 2)) {
        t->kernel->is_adapted = true;
        weft_append(&t->story, " (adapted)");
    }
    return status;
}

static weft_status draw_schedule(trial *t)
{
    weft_site site;
    weft_status status = weft_site_from_outline(&site, t->kernel, &t->call, &t->diag);
    if (status || one_in(t, 4))
        return status;
    weft_request request = weft_site_request(&site, t->kernel);
    const char *schedule = draw_short_schedule(t, &request);
    weft_append(&t->story, "\n%s", schedule);
    weft_options_schedule(t->options, schedule, NULL);
    weft_kernel_destroy(t->kernel);
    return create_kernel(t);
}

/* The check evaluates only what its samples need. This runs every statement. */
static bool faults_when_interpreted(trial *t)
{
    weft_site site;
    weft_mirror mirror = {0};
    bool faults = !weft_site_from_outline(&site, t->kernel, &t->call, NULL) &&
                  !weft_mirror_fetch(&mirror, t->kernel, &site, WEFT_MIRROR_INPUTS | WEFT_MIRROR_OUTPUTS, NULL) &&
                  weft_interpret(t->kernel->tree, site.sizes, mirror.arrays, MOST_ITERATIONS, NULL) == WEFT_ERR_BOUNDS;
    weft_mirror_free(&mirror);
    return faults;
}

/* Where the interpreter finds a subscript outside its array, the kernel must too, and only there. */
static weft_status run_and_check(trial *t)
{
    weft_resources resources = {.struct_bytes = sizeof resources};
    if (weft_context_describe(t->context)->index < 0)
        return weft_kernel_resources(t->kernel, &t->call, &resources, &t->diag);
    weft_status status = weft_kernel_verify(t->kernel, &t->call, NULL, &t->diag);
    if (status == WEFT_ERR_BOUNDS && !strstr(t->diag.message, "falls outside")) {
        status = weft_kernel_launch(t->kernel, &t->call, &t->diag);
        if (!status && weft_kernel_synchronize(t->kernel, NULL, NULL) != WEFT_ERR_BOUNDS)
            status = weft_fail(&t->diag, WEFT_ERR_CHECK, "it missed a subscript outside its array");
    } else if (status == WEFT_ERR_BOUNDS && faults_when_interpreted(t)) {
        status = WEFT_OK;
    }
    /* Rounding decides nearly every element of some random programs. */
    bool is_undecided = status == WEFT_ERR_UNVERIFIED && strstr(t->diag.message, "any value") &&
                        !strstr(t->diag.message, "no second schedule");
    return status && !is_undecided ? status : check_margins(t);
}

static void perform(weft_arena *arena, void *data)
{
    trial *t = data;
    t->story.arena = arena;
    draw_bindings(t);
    weft_description description = {.struct_bytes = sizeof description};
    weft_status status = create_kernel(t);
    status = status ? status : weft_kernel_describe(t->kernel, NULL, &description, &t->diag);
    if (status == WEFT_ERR_SOURCE || status == WEFT_ERR_ARGUMENT) {
        t->result = TRIAL_REFUSED;
        return;
    }
    t->call = (weft_call){.struct_bytes = sizeof t->call,
                          .arguments = t->arguments,
                          .argument_count = status ? 0 : weft_kernel_param_count(t->kernel),
                          .max_iterations = MOST_ITERATIONS};
    for (int p = 0; !status && p < t->call.argument_count; p++)
        status = make_argument(t, p);
    if (!status && !draw_schedule(t) && !run_and_check(t))
        t->result = TRIAL_PASSED;
}

trial_result run_trial(weft_context *context, weft_program *program, int kernel, uint64_t seed, bool large)
{
    trial t = {.context = context,
               .program = program,
               .number = kernel,
               .state = seed * 0x9E3779B97F4A7C15ULL + (uint64_t)kernel,
               .large = large,
               .result = TRIAL_FAILED};
    weft_options_create(&t.options, NULL);
    weft_options_set(t.options, WEFT_OPTION_IGNORE_TUNED, 1, NULL);
    weft_try(&t.arena, &t.diag, perform, &t);
    if (t.result == TRIAL_FAILED || getenv("WEFT_TEST_VERBOSE"))
        fprintf(stderr, "%s: %s, seed %" PRIu64 ":%s\n%s\n", (const char *[]){"passed", "refused", "FAILED"}[t.result],
                weft_program_kernel_name(program, kernel), seed, weft_text_string(&t.story),
                t.result ? t.diag.message : "");
    weft_kernel_destroy(t.kernel);
    weft_options_destroy(t.options);
    for (int p = 0; p < MAX_PARAMS; p++)
        weft_memory_free(context, t.memory[p]);
    weft_arena_free(&t.arena);
    return t.result;
}
