/* A kernel's parameters, for the outermost kernel and for the calls, which are expanded. */
#include "grad/reader.h"

extern const char weft_grad_rules_text[];

static const formula *read_dim(reading *r, const term *dim)
{
    r->in_dim = true;
    const formula *e = weft_grad_read_term(r, NULL, dim).scalar;
    r->in_dim = false;
    return e;
}

static slot *make_param(reading *r, const weft_declared_kernel *of, int place)
{
    deriver *d = r->d;
    const weft_declared_param *declared = &of->params[place];
    d->loc = declared->loc;
    bound_type type =
        weft_grad_find_type(r, declared->type_variable ? declared->type_variable : weft_types[declared->type].name);
    variables axes = {0};
    for (int axis = 0; axis < declared->rank; axis++)
        WEFT_PUSH(d->arena, axes,
                  weft_grad_variable(d, NULL, integer(d, 0), read_dim(r, of->syntax->params[place].dims[axis])));
    slot *made = WEFT_NEW(d->arena, slot);
    made->shape = weft_grad_array(d, declared->name, axes, type.is_float);
    made->shape->type = type.name;
    made->is_parameter = true;
    return made;
}

/* The scalars are passed first, since a pad may read them. */
static void enter(reading *r, const weft_declared_kernel *of, slot **params, const datum *args)
{
    for (int k = 0; k < of->param_count; k++) {
        params[k] = make_param(r, of, k);
        r->frame->names = declare(r, r->frame->names, of->params[k].name, (datum){.array = params[k]});
    }
    for (int turn = 0; turn < 2; turn++) {
        for (int k = 0; k < of->param_count; k++) {
            array *shape = params[k]->shape;
            if (!shape->rank != !turn)
                continue;
            weft_grad_read_modes(r, shape, &of->syntax->params[k].boundary);
            if (!of->params[k].is_input)
                continue;
            array *given = args && shape->rank ? args[k].array->now : NULL;
            bool is_same = given && !of->params[k].is_output && given->is_float == shape->is_float;
            for (int axis = 0; given && axis < shape->rank; axis++) {
                is_same &= !given->edges[axis] && !shape->edges[axis];
                shape->axes[axis]->name = given->axes[axis]->name;
            }
            if (is_same)
                params[k]->shape = params[k]->now = given;
            else if (args)
                weft_grad_assign(r, params[k], NULL, given ? args[k] : scalar_datum(args[k].scalar));
            else
                params[k]->now = shape;
        }
    }
}

static void bind_type(reading *r, const weft_declared_param *param, const char *name, bool is_float)
{
    WEFT_EACH (known, r->frame->types)
        if (param->type_variable && !strcmp(known->variable, param->type_variable))
            return;
    if (param->type_variable)
        WEFT_PUSH(r->d->arena, r->frame->types, (bound_type){param->type_variable, name, is_float});
}

static int count_unbound(reading *r, const term *t)
{
    int count = t->kind == TERM_NAME && !find_name(r->frame->sizes, t->name) &&
                !weft_grad_find(r->file, t->name, &(const weft_declared_kernel *){0});
    for (int k = 0; k < t->count; k++)
        count += count_unbound(r, t->parts[k]);
    return count;
}

static bool bind_size(reading *r, const term *dim, const formula *length)
{
    deriver *d = r->d;
    if (count_unbound(r, dim) != 1)
        return false;
    if (dim->kind == TERM_NAME) {
        r->frame->sizes = declare(r, r->frame->sizes, dim->name, scalar_datum(length));
        return true;
    }
    if (dim->kind != TERM_OPERATOR || dim->count != 2 || !strchr("+-*", *dim->name))
        return false;
    int side = count_unbound(r, dim->parts[1]);
    const formula *other = read_dim(r, dim->parts[!side]);
    return bind_size(r, dim->parts[side],
                     *dim->name == '*'   ? weft_grad_quotient(d, length, other)
                     : *dim->name == '+' ? minus(d, length, other)
                     : side              ? minus(d, other, length)
                                         : plus(d, length, other));
}

/* By whole dims first, and by inputs before the arrays that outputs go to. */
static bool bind_a_size(reading *r, const weft_declared_kernel *callee, array *const *given)
{
    for (int turn = 0; turn < 4; turn++) {
        for (int k = 0; k < callee->param_count; k++) {
            const weft_declared_param *param = &callee->params[k];
            for (int axis = 0; given[k] && param->is_input == (turn < 2) && axis < given[k]->rank; axis++) {
                const term *dim = callee->syntax->params[k].dims[axis];
                if ((turn % 2 || dim->kind == TERM_NAME) && bind_size(r, dim, given[k]->axes[axis]->hi))
                    return true;
            }
        }
    }
    return false;
}

datum weft_grad_read_call(reading *r, const weft_declared_kernel *callee, const datum *args, const line *targets)
{
    deriver *d = r->d;
    reading outer = *r;
    weft_loc loc = d->loc;
    array **given = WEFT_NEW_ARRAY(d->arena, array *, callee->param_count);
    slot **params = WEFT_NEW_ARRAY(d->arena, slot *, callee->param_count);
    for (int k = 0; k < callee->param_count; k++) {
        const weft_declared_param *param = &callee->params[k];
        const term *home = param->is_input || !targets || targets->adds ? NULL : targets->target;
        home = home && home->kind == TERM_TUPLE ? home->parts[param->output_position] : home;
        given[k] = home                             ? find_name(r->frame->names, home->name)->datum.array->shape
                   : param->is_input && param->rank ? args[k].array->now
                                                    : NULL;
    }
    r->frame = WEFT_NEW(d->arena, frame);
    r->file = callee->syntax->file;
    r->indices = (variables){0};
    r->guards = r->in_target = r->is_expanding = false;
    for (int turn = 0; turn < 3; turn++) {
        for (int k = 0; k < callee->param_count; k++) {
            const weft_declared_param *param = &callee->params[k];
            if (given[k] && turn == (param->is_input ? 0 : 2))
                bind_type(r, param, given[k]->type, given[k]->is_float);
            else if (!given[k] && param->is_input && turn == 1)
                bind_type(r, param, weft_grad_type(args[k].scalar), args[k].scalar->is_float);
        }
    }
    while (bind_a_size(r, callee, given))
        continue;
    enter(r, callee, params, args);
    weft_grad_read_lines(r, callee->syntax->body);

    datum *results = WEFT_NEW_ARRAY(d->arena, datum, callee->param_count);
    int count = 0;
    for (int k = 0; k < callee->param_count; k++) {
        if (callee->params[k].is_output)
            results[callee->params[k].output_position].array = params[k];
        count += callee->params[k].is_output;
    }
    d->loc = loc;
    r->frame = outer.frame;
    r->file = outer.file;
    r->indices = outer.indices;
    r->guards = outer.guards;
    r->in_target = outer.in_target;
    r->is_expanding = outer.is_expanding;
    return count == 1 ? *results : (datum){.count = count, .parts = results};
}

static void find_doubtful_types(deriver *d, const weft_declared_kernel *declared)
{
    weft_strings certain = {0};
    for (int turn = 0; turn < 2; turn++) {
        for (const weft_declared_param *param = declared->params; param < declared->params + declared->param_count;
             param++) {
            if (param->type_variable && !turn && (param->is_output || !certain.count))
                WEFT_PUSH(d->arena, certain, param->type_variable);
            if (param->type_variable && turn && !weft_grad_has_name(certain, param->type_variable))
                WEFT_PUSH(d->arena, d->doubtful, param->type_variable);
        }
    }
}

static kernel read_once(reading *r, const weft_declared_kernel *declared)
{
    deriver *d = r->d;
    kernel made = {.name = declared->name};
    slot **params = WEFT_NEW_ARRAY(d->arena, slot *, declared->param_count);
    r->root = r->frame = WEFT_NEW(d->arena, frame);
    r->file = declared->syntax->file;
    d->block = &made.body;
    for (int k = 0; k < declared->param_count; k++)
        WEFT_PUSH(d->arena, d->reserved, declared->params[k].name);
    find_doubtful_types(d, declared);
    enter(r, declared, params, NULL);
    weft_grad_read_lines(r, declared->syntax->body);
    for (int k = 0; k < declared->param_count; k++)
        if (declared->params[k].is_input)
            WEFT_PUSH(d->arena, made.inputs,
                      (parameter){params[k]->shape, params[k]->shape->name, params[k]->shape->type, false});
    for (int position = 0; position < declared->param_count; position++) {
        for (int k = 0; k < declared->param_count; k++) {
            if (declared->params[k].output_position != position)
                continue;
            if (params[k]->now == params[k]->shape)
                weft_grad_assign(r, params[k], NULL, (datum){.array = params[k]});
            params[k]->now->is_result = params[k]->now->is_whole = true;
            params[k]->now->is_given = !declared->params[k].is_input;
            WEFT_PUSH(d->arena, made.outputs,
                      (parameter){params[k]->now, params[k]->shape->name, params[k]->shape->type, false});
        }
    }
    d->block = NULL;
    return made;
}

kernel weft_grad_read_kernel(deriver *d, const weft_declared_kernel *declared)
{
    reading *r = d->reading = WEFT_NEW(d->arena, reading);
    const weft_syntax *rules =
        weft_lang_parse(d->arena, "rules.weft", weft_grad_rules_text, strlen(weft_grad_rules_text));
    for (;;) {
        int known = r->integers.count + r->floats.count;
        *r = (reading){d, (const file_syntax *)rules, .integers = r->integers, .floats = r->floats};
        *d = (deriver){d->arena, .work = d->work, .reading = r};
        kernel made = read_once(r, declared);
        if (known == r->integers.count + r->floats.count)
            return made;
    }
}
