/* States the theorems of seeded plans, and prints a line of JSON for each.
 *
 * Usage: proof_trials ARCH FILE FIRST_SEED ROUNDS [WORD...]. FILE may be `made`, `mixed` or `indices`, for random
 * programs. Sizes, types and schedules are drawn, unless these words say otherwise: kernel=NAME    only that kernel
 * schedule=default, or the text of one NAME=VALUE     as -D does            large=1     sizes and types that suit the
 * matrix units fault=NAME     plants one            folder=DIR  saves each file there */
#include "api/handles.h"
#include "lean/faults.h"
#include "lean/indices.h"
#include "lean/lean.h"
#include "property/trial.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DRAWS = 50, FIRST_WORD = 5 };

typedef struct {
    char **words;
    weft_context *context;
    weft_program *program;
    int number;
    uint64_t seed, state;
    weft_options *options;
    weft_kernel *kernel;
    weft_text story;
    bool is_stated;
} trial;

static const char *word(const trial *t, const char *name)
{
    for (char **at = t->words; *at; at++)
        if (strncmp(*at, name, strlen(name)) == 0 && (*at)[strlen(name)] == '=')
            return *at + strlen(name) + 1;
    return NULL;
}

static void define(trial *t, const char *name, const char *drawn)
{
    const char *value = word(t, name) ? word(t, name) : drawn;
    if (strstr(weft_text_string(&t->story), weft_format(t->story.arena, " %s=", name)))
        return;
    weft_options_define(t->options, name, value, NULL);
    weft_append(&t->story, " %s=%s", name, value);
}

static void draw_bindings(trial *t)
{
    static const char *const types[] = {"f16", "bf16", "f32", "f64"};
    static const int awkward[] = {1,  2,  3,  4,  5,  7,  8,  12,  13,  16,  17,   24,   31,
                                  32, 33, 48, 63, 64, 65, 96, 127, 129, 257, 1000, 4099, 70001};
    static const int large[] = {3, 8, 24, 64, 64, 72, 100, 128, 128, 131, 192, 256, 264, 520, 2048, 5000};
    const weft_param *param;
    double points = 1;
    for (int p = 0; (param = weft_program_param(t->program, t->number, p)); p++) {
        if (param->type_variable)
            define(t, param->type_variable, types[random_below(&t->state, word(t, "large") ? 2 : WEFT_COUNT(types))]);
        for (int axis = param->rank - 1; axis >= 0; axis--) {
            const char *at = param->dim_texts[axis];
            for (int length; (at = strpbrk(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")); at += length) {
                int size = word(t, "large") ? large[random_below(&t->state, WEFT_COUNT(large))]
                                            : awkward[random_below(&t->state, WEFT_COUNT(awkward))];
                while (size > 3 && points * size > 1e11)
                    size /= 8;
                size = random_below(&t->state, 60) ? size : 0;
                size_t before = t->story.length;
                length = (int)strcspn(at, "+-*/() ");
                define(t, weft_format(t->story.arena, "%.*s", length, at), weft_format(t->story.arena, "%d", size));
                points *= t->story.length > before ? WEFT_MAX(size, 1) : 1;
            }
        }
    }
    for (char **at = t->words; *at; at++)
        if (isupper(**at))
            define(t, weft_format(t->story.arena, "%.*s", (int)strcspn(*at, "="), *at), NULL);
}

static void print_list(const char *key, weft_strings items)
{
    printf(", \"%s\": [", key);
    for (int k = 0; k < items.count; k++)
        printf("%s\"%s\"", k ? ", " : "", items.items[k]);
    printf("]");
}

static void state(weft_arena *arena, void *data)
{
    trial *t = data;
    t->story = (weft_text){.arena = arena};
    draw_bindings(t);
    const char *name = weft_program_kernel_name(t->program, t->number), *schedule = word(t, "schedule");
    if (weft_kernel_create(t->context, t->program, name, t->options, &t->kernel, NULL))
        return;
    weft_tree tree = *t->kernel->tree;
    tree.name = weft_format(arena, "%s_%" PRIu64, name, t->seed);
    weft_request request = {.tree = &tree, .machine = t->context->machine};
    if (!schedule && random_below(&t->state, 4))
        schedule = weft_search_random(arena, &request, t->state);
    const weft_plan *plain =
        weft_compile(arena, &request, schedule && strcmp(schedule, "default") != 0 ? schedule : NULL);
    const weft_plan *plan = weft_compile_for_proofs(arena, &request, plain->schedule);
    t->is_stated = true;
    if (strcmp(plan->source, weft_compile(arena, &request, plain->schedule)->source) != 0)
        weft_throw(arena, WEFT_ERR_CHECK, "the log changes the plan");
    if (word(t, "fault") && !plant_fault(plan, word(t, "fault")))
        weft_throw(arena, WEFT_ERR_CHECK, "there is no place for the fault");
    weft_theorems theorems = weft_state_theorems(plan);
    printf("{\"name\": \"%s\", \"sizes\": \"%s\", \"theorems\": %d", tree.name, weft_text_string(&t->story),
           theorems.count);
    print_list("uncertified", theorems.uncertified);
    print_list("left_out", theorems.left_out);
    printf("}\n");
    fflush(stdout);
    FILE *file = word(t, "folder") ? fopen(weft_format(arena, "%s/%s.lean", word(t, "folder"), tree.name), "w") : NULL;
    if (word(t, "folder") && (!file || fputs(theorems.text, file) < 0 || fclose(file)))
        weft_throw(arena, WEFT_ERR_CHECK, "the file cannot be saved");
}

static void try_program(trial *t)
{
    const char *name;
    for (t->number = 0; (name = weft_program_kernel_name(t->program, t->number)); t->number++) {
        t->is_stated = word(t, "kernel") && strcmp(word(t, "kernel"), name) != 0;
        t->state = t->seed * 1000003 + (uint64_t)t->number;
        for (int draw = 0; draw < DRAWS && !t->is_stated; draw++) {
            weft_arena arena = {0};
            weft_diag diag;
            weft_options_create(&t->options, NULL);
            t->kernel = NULL;
            weft_status status = weft_try(&arena, &diag, state, t);
            weft_kernel_destroy(t->kernel);
            weft_options_destroy(t->options);
            weft_arena_free(&arena);
            if (status && (t->is_stated || status == WEFT_ERR_SCHEDULE)) {
                fprintf(stderr, "%s, seed %" PRIu64 ": %s\n", name, t->seed, diag.message);
                exit(1);
            }
        }
    }
}

typedef struct {
    trial *trial;
    const char *file;
} loading;

static void load(weft_arena *arena, void *data)
{
    const loading *l = data;
    generator *generate = strcmp(l->file, "made") == 0      ? generate_program
                          : strcmp(l->file, "mixed") == 0   ? generate_mixed_program
                          : strcmp(l->file, "indices") == 0 ? generate_indexing_program
                                                            : NULL;
    const char *text = generate ? generate(arena, l->trial->seed * 0xD1342543DE82EF95ULL + 1) : NULL;
    weft_diag diag;
    if (text ? weft_program_parse("made.weft", text, strlen(text), &l->trial->program, &diag)
             : weft_program_load(l->file, &l->trial->program, &diag))
        weft_throw(arena, WEFT_ERR_SOURCE, "%s", diag.message);
}

int main(int count, char **words)
{
    weft_diag diag = {.message = "usage: proof_trials ARCH FILE FIRST_SEED ROUNDS [WORD...]"};
    trial t = {.words = words + WEFT_MIN(count, FIRST_WORD)};
    weft_status status = count < FIRST_WORD ? WEFT_ERR_ARGUMENT : weft_context_open_arch(words[1], &t.context, &diag);
    for (uint64_t round = 0; !status && round < strtoull(words[4], NULL, 10); round++) {
        weft_arena arena = {0};
        t.seed = strtoull(words[3], NULL, 10) + round;
        if (!(status = weft_try(&arena, &diag, load, &(loading){&t, words[2]}))) {
            try_program(&t);
            weft_program_destroy(t.program);
        }
        weft_arena_free(&arena);
    }
    weft_context_destroy(t.context);
    if (status)
        fprintf(stderr, "%s\n", diag.message);
    return status != WEFT_OK;
}
