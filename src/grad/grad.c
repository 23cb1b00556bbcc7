/* The derivative's parameters, and the order of the passes. */
#include "grad/grad.h"

#include "base/number.h"
#include "grad/deriver.h"

static void check_saved_type(deriver *d, const char *name)
{
    weft_type type;
    if (name && !(weft_type_parse(name, &type) && (type == WEFT_F32 || type == WEFT_F64)))
        weft_throw(d->arena, WEFT_ERR_ARGUMENT, "statistics are saved as f32 or f64, not as '%.40s'", name);
}

static void choose_input(deriver *d, const kernel *k, const char *name)
{
    weft_text floats = {.arena = d->arena};
    WEFT_EACH (input, k->inputs) {
        if (!input->array->is_float)
            continue;
        if (!strcmp(input->name, name)) {
            input->array->activity = ACTIVE;
            return;
        }
        weft_append(&floats, "%s%s", floats.length ? ", " : "", input->name);
    }
    weft_throw(d->arena, WEFT_ERR_ARGUMENT, "'%.100s' is no float input of %s, which has %s", name, k->name,
               floats.length ? floats.bytes : "none");
}

static void choose_inputs(deriver *d, const kernel *k, const char *wrt)
{
    bool has_input = wrt, has_output = false;
    for (char *rest = wrt ? weft_format(d->arena, "%s", wrt) : NULL; rest;)
        choose_input(d, k, strsep(&rest, ","));
    WEFT_EACH (input, k->inputs) {
        input->array->activity = !wrt && input->array->is_float ? ACTIVE : input->array->activity;
        has_input |= input->array->is_float;
    }
    WEFT_EACH (output, k->outputs)
        has_output |= output->array->is_float;
    if (!has_input || !has_output)
        REFUSE(d, "'%s' has no float %s, so it has no gradient", k->name, has_input ? "output" : "input");
    d->epoch++;
}

/* The parameter for the gradient of another. An input that is updated in place has its gradient updated in place. */
static parameter gradient_of(deriver *d, const weft_declared_kernel *declared, const kernel *backward,
                             const parameter *of)
{
    const char *name = weft_format(d->arena, "d%s", of->name);
    for (int k = 0; k < declared->param_count; k++)
        if (!strcmp(declared->params[k].name, name))
            weft_throw_at(d->arena, WEFT_ERR_SOURCE, declared->params[k].loc,
                          "the gradient of '%s' is called '%s', so this parameter needs another name", of->name, name);
    WEFT_EACH (known, backward->inputs)
        if (!strcmp(known->name, name))
            return *known;
    array *made = weft_grad_like(d, name, of->array);
    made->type = of->type;
    WEFT_PUSH(d->arena, d->reserved, name);
    return (parameter){made, name, of->type, false};
}

static void take_inputs(deriver *d, const weft_declared_kernel *declared, const kernel *forward, kernel *backward)
{
    WEFT_EACH (input, forward->inputs)
        WEFT_PUSH(d->arena, backward->inputs, (parameter){input->array, input->name, input->type, true});
    WEFT_EACH (output, forward->outputs)
        if (output->array->is_given)
            WEFT_PUSH(d->arena, backward->inputs, (parameter){output->array, output->name, output->type, true});
    WEFT_EACH (output, forward->outputs) {
        if (!output->array->is_float)
            continue;
        parameter seed = gradient_of(d, declared, backward, output);
        WEFT_PUSH(d->arena, backward->inputs, seed);
        if (output->array->activity)
            weft_grad_seed(d, output->array, seed.array);
    }
}

/* Those that are written in place come last, since the others may read them. */
static void give_outputs(deriver *d, const weft_declared_kernel *declared, const kernel *forward, kernel *backward)
{
    block last = {0};
    WEFT_EACH (input, forward->inputs) {
        if (!input->array->activity)
            continue;
        int array_count = d->array_count;
        parameter result = gradient_of(d, declared, backward, input);
        WEFT_PUSH(d->arena, backward->outputs, result);
        bool is_in_place = array_count == d->array_count;
        array *to = is_in_place ? weft_grad_like(d, weft_format(d->arena, "%s_before", result.name), result.array)
                                : result.array;
        to->is_helper = true;
        weft_grad_deliver(d, input->array, STEP_LET, to);
        if (!is_in_place)
            continue;
        block *body = d->block;
        d->block = &last;
        result.array->is_mutable = true;
        weft_grad_write(d, STEP_SET, result.array, weft_grad_element(d, to, axes_of(result.array)));
        d->block = body;
    }
    WEFT_EACH (s, last)
        weft_grad_emit(d, *s);
}

const char *weft_grad(weft_arena *arena, const weft_grad_request *request)
{
    const weft_declared_kernel *declared = request->kernel;
    deriver *d = WEFT_NEW(arena, deriver);
    d->arena = arena;
    check_saved_type(d, request->saved_type);
    kernel forward = weft_grad_read_kernel(d, declared),
           backward = {.name = weft_format(arena, "%s_grad", declared->name)};
    d->loc = declared->loc;
    choose_inputs(d, &forward, request->wrt);
    bool updates = false;
    WEFT_EACH (output, forward.outputs) {
        if (output->array->is_given)
            WEFT_PUSH(arena, d->outputs, output->array);
        updates |= !output->array->is_given;
    }

    weft_grad_find_activity(d, forward.body);
    forward.body = weft_grad_hoist_loops(d, forward.body);
    bool saves = request->saved_type && !updates && !d->is_restructured;
    forward.body = weft_grad_find_softmaxes(d, forward.body, saves);
    weft_grad_find_whole(d, forward.body);
    d->block = &backward.body;
    WEFT_EACH (s, forward.body)
        weft_grad_emit(d, *s);
    take_inputs(d, declared, &forward, &backward);
    weft_grad_sweep(d, forward.body);
    d->loc = declared->loc;
    give_outputs(d, declared, &forward, &backward);

    saves = saves && weft_grad_save(d, &forward, &backward, request->saved_type);
    weft_grad_tidy(d, &backward, true);
    weft_grad_respell(d, backward.body);
    if (saves)
        weft_grad_tidy(d, &forward, false);
    forward.name = weft_format(arena, "%s_forward", declared->name);
    return weft_grad_print(d, saves ? &forward : NULL, &backward);
}
