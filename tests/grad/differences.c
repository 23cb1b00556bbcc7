#include "base/random.h"
#include "grad/harness.h"
#include "support/test.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

enum { TRIES = 3 }; /* A difference may straddle a kink. */
static const double nudge = 1e-6, tolerance = 2e-6;

typedef struct named {
    const char *name;
    weft_argument argument;
    int64_t count;
    bool is_float;
} named;

typedef WEFT_LIST(named) pool;

typedef struct trial {
    weft_arena arena;
    uint64_t state;
    weft_context *interpreter, *device;
    weft_program *program, *derived;
    const char *name;
    char verdict[256];
} trial;

static void give_up(const trial *t, const char *reason)
{
    (void)fprintf(stderr, "%s\n%s\n",
                  strcmp(t->name, "k") ? "" : strstr(weft_program_text(t->program, NULL), "kernel k("),
                  t->derived ? weft_program_text(t->derived, NULL) : "");
    fail_msg("%s", reason);
}

static double uniform(trial *t)
{
    return (double)(weft_next_random(&t->state) >> 11) * 0x1p-52 - 1;
}

static named *find(pool values, const char *name)
{
    for (int k = values.count - 1; k >= 0; k--)
        if (!strcmp(values.items[k].name, name))
            return &values.items[k];
    return NULL;
}

static named allocate(trial *t, const weft_param *param, const char *prefix, const void *from)
{
    named made = {weft_format(&t->arena, "%s%s", prefix, param->name), .count = 1, .is_float = param->type == WEFT_F64};
    for (int axis = 0; axis < param->rank; axis++)
        made.count *= param->dims[axis];
    size_t bytes = (size_t)made.count * (size_t)weft_type_bytes(param->type);
    void *data = from ? weft_copy(&t->arena, from, bytes, 1) : weft_alloc(&t->arena, bytes + 8, 1);
    made.argument = weft_argument_array(data, param->type, param->rank, param->dims, NULL);
    return made;
}

static named random_values(trial *t, const weft_param *param, const char *prefix)
{
    named made = allocate(t, param, prefix, NULL);
    for (int64_t k = 0; k < made.count; k++) {
        int64_t integer = !strcmp(param->name, "start")   ? k * k / 6
                          : !strcmp(param->name, "steps") ? 47
                                                          : (int64_t)(weft_next_random(&t->state) % 4);
        if (made.is_float)
            ((double *)made.argument.data)[k] = uniform(t);
        else
            memcpy((char *)made.argument.data + k * weft_type_bytes(param->type), &integer,
                   (size_t)weft_type_bytes(param->type));
    }
    return made;
}

/* A type variable is f64, unless it is I. */
static weft_kernel *bind_original(trial *t)
{
    weft_diag diag;
    weft_options *options;
    weft_kernel *kernel;
    int number;
    assert_ok(weft_options_create(&options, &diag));
    assert_ok(weft_program_find(t->program, t->name, &number, &diag));
    const weft_param *param;
    for (int p = 0; (param = weft_program_param(t->program, number, p)); p++) {
        if (param->type_variable)
            assert_ok(weft_options_define(options, param->type_variable,
                                          strcmp(param->type_variable, "I") ? "f64" : "i32", &diag));
        for (int axis = 0; axis < param->rank; axis++)
            for (const char *letter = param->dim_texts[axis]; *letter; letter++)
                if (isupper(*letter))
                    assert_ok(weft_options_define(options, (char[]){*letter, 0}, (char[]){(char)('4' + *letter % 4), 0},
                                                  &diag));
    }
    assert_ok(weft_kernel_create(t->interpreter, t->program, t->name, options, &kernel, &diag));
    weft_options_destroy(options);
    return kernel;
}

/* Its inputs alone must bind it, unless the original has a size that only an output shows. */
static weft_kernel *bind_derived(trial *t, int number, pool values)
{
    weft_diag diag;
    weft_options *options;
    weft_kernel *kernel;
    assert_ok(weft_options_create(&options, &diag));
    const weft_param *param;
    for (int p = 0; (param = weft_program_param(t->derived, number, p)); p++) {
        const named *given = find(values, param->name);
        if (param->is_input)
            assert_ok(weft_options_input(options, param->name, given->argument.type, param->rank, given->argument.dims,
                                         &diag));
        for (int axis = 0; given && !param->is_input && axis < param->rank; axis++)
            if (strlen(param->dim_texts[axis]) == 1 && isupper(*param->dim_texts[axis]))
                assert_ok(weft_options_define(options, param->dim_texts[axis],
                                              (char[]){(char)('0' + given->argument.dims[axis]), 0}, &diag));
    }
    if (weft_kernel_create(t->device, t->derived, weft_program_kernel_name(t->derived, number), options, &kernel,
                           &diag))
        give_up(t, diag.message);
    weft_options_destroy(options);
    return kernel;
}

/* Gives its outputs, and changes none of the values. */
static pool run(trial *t, weft_context *context, weft_kernel *kernel, pool values)
{
    weft_diag diag;
    weft_argument arguments[WEFT_MAX_PARAMS];
    named own[WEFT_MAX_PARAMS];
    int count = weft_kernel_param_count(kernel);
    for (int p = 0; p < count; p++) {
        const weft_param *param = weft_kernel_param(kernel, p);
        own[p] = allocate(t, param, "", param->is_input ? find(values, param->name)->argument.data : NULL);
        arguments[p] = own[p].argument;
        size_t bytes = (size_t)own[p].count * (size_t)weft_type_bytes(param->type);
        assert_ok(weft_memory_allocate(context, bytes, &arguments[p].data, &diag));
        assert_ok(weft_memory_upload(context, arguments[p].data, own[p].argument.data, bytes, NULL, &diag));
    }
    if (weft_kernel_run(kernel, arguments, count, NULL, &diag) || weft_kernel_synchronize(kernel, NULL, &diag))
        give_up(t, diag.message);
    pool outputs = {0};
    for (int p = 0; p < count; p++) {
        size_t bytes = (size_t)own[p].count * (size_t)weft_type_bytes(arguments[p].type);
        assert_ok(weft_memory_download(context, own[p].argument.data, arguments[p].data, bytes, NULL, &diag));
        weft_memory_free(context, arguments[p].data);
        if (weft_kernel_param(kernel, p)->is_output)
            WEFT_PUSH(&t->arena, outputs, own[p]);
    }
    return outputs;
}

/* Adds the terms' sizes to *size. */
static double dot(const named *a, const named *b, double *size)
{
    double sum = 0;
    for (int64_t k = 0; k < a->count; k++) {
        double term = ((const double *)a->argument.data)[k] * ((const double *)b->argument.data)[k];
        sum += term;
        *size += fabs(term);
    }
    return sum;
}

static double loss(trial *t, pool outputs, pool values, double *size)
{
    double sum = 0;
    WEFT_EACH (output, outputs)
        sum += output->is_float ? dot(output, find(values, weft_format(&t->arena, "d%s", output->name)), size) : 0;
    return sum;
}

static double loss_at(trial *t, weft_kernel *kernel, pool values, const weft_param *param, const named *direction,
                      double by)
{
    named moved = allocate(t, param, "", find(values, param->name)->argument.data);
    for (int64_t k = 0; k < moved.count; k++)
        ((double *)moved.argument.data)[k] += by * ((const double *)direction->argument.data)[k];
    values.capacity = values.count;
    WEFT_PUSH(&t->arena, values, moved);
    return loss(t, run(t, t->interpreter, kernel, values), values, &(double){0});
}

static double difference_along(trial *t, weft_kernel *kernel, pool values, const weft_param *param,
                               const named *direction, double by)
{
    return (loss_at(t, kernel, values, param, direction, by) - loss_at(t, kernel, values, param, direction, -by)) /
           (2 * by);
}

/* A forward kernel that saves must give the original's results too. */
static pool run_derived(trial *t, pool values, double expected, double size)
{
    pool outputs = {0};
    for (int number = 0; weft_program_kernel_name(t->derived, number); number++) {
        int saved_from = 0;
        WEFT_EACH (output, outputs) {
            saved_from += strncmp(output->name, "saved_", 6) != 0;
            WEFT_PUSH(&t->arena, values, *output);
        }
        outputs.count = saved_from;
        if (number && !(fabs(loss(t, outputs, values, &(double){0}) - expected) <= 1e-10 * size))
            give_up(t, "the forward kernel differs");
        weft_kernel *kernel = bind_derived(t, number, values);
        outputs = run(t, t->device, kernel, values);
        weft_kernel_destroy(kernel);
    }
    return outputs;
}

typedef enum { AGREES, DIFFERS, TOO_WILD } outcome;

static outcome compare(trial *t, weft_kernel *kernel)
{
    pool values = {0};
    const weft_param *param;
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++) {
        if (param->is_input)
            WEFT_PUSH(&t->arena, values, random_values(t, param, ""));
        if (param->is_output)
            WEFT_PUSH(&t->arena, values, random_values(t, param, "d"));
    }
    pool outputs = run(t, t->interpreter, kernel, values);
    double size = 1, expected = loss(t, outputs, values, &size);
    if (!(size < 1e6))
        return TOO_WILD;
    WEFT_EACH (output, outputs)
        if (!find(values, output->name))
            WEFT_PUSH(&t->arena, values, *output);
    pool gradients = run_derived(t, values, expected, size);
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++) {
        if (!param->is_input || param->type != WEFT_F64)
            continue;
        named direction = random_values(t, param, "");
        double own = size / 1000,
               slope = dot(find(gradients, weft_format(&t->arena, "d%s", param->name)), &direction, &own);
        double difference = difference_along(t, kernel, values, param, &direction, nudge);
        (void)snprintf(t->verdict, sizeof t->verdict, "along %s, the gradient gives %.9g and differences %.9g",
                       param->name, slope, difference);
        if (fabs(slope - difference) <= tolerance * own)
            continue;
        double finer = difference_along(t, kernel, values, param, &direction, nudge / 8);
        return own > 1e5 || fabs(finer - difference) > fabs(slope - difference) / 4 ? TOO_WILD : DIFFERS;
    }
    return AGREES;
}

typedef struct checking {
    trial trial;
    outcome outcome;
} checking;

static void check(weft_arena *arena, void *data)
{
    (void)arena;
    checking *c = data;
    weft_kernel *kernel = bind_original(&c->trial);
    c->outcome = TOO_WILD;
    for (int k = 0; k < TRIES && c->outcome == TOO_WILD; k++)
        c->outcome = compare(&c->trial, kernel);
    weft_kernel_destroy(kernel);
}

bool check_gradient(const char *target, weft_program *program, const char *name, uint64_t seed, bool saves)
{
    weft_diag diag;
    checking c = {.trial = {.state = seed, .program = program, .name = name}};
    trial *t = &c.trial;
    weft_status status = weft_program_grad(program, name, NULL, saves ? "f64" : NULL, &t->derived, &diag);
    if (status && strstr(diag.message, "no size bounds"))
        return false;
    if (status)
        give_up(t, diag.message);
    assert_ok(weft_context_open("ref", 1, &t->interpreter, &diag));
    assert_ok(weft_context_open(target, 1, &t->device, &diag));
    assert_ok(weft_try(&t->arena, &diag, check, &c));
    if (c.outcome == DIFFERS)
        give_up(t, t->verdict);
    weft_context_destroy(t->interpreter);
    weft_context_destroy(t->device);
    weft_program_destroy(t->derived);
    weft_arena_free(&t->arena);
    return c.outcome == AGREES;
}
