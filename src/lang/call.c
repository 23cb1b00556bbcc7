/* A call of a kernel is expanded where it stands. Arguments are passed by value, but arrays are copied only where the
 * callee would change one that the caller still needs. */
#include "base/number.h"
#include "lang/elab.h"

enum { MAX_CALL_DEPTH = 64 };

typedef struct calling {
    const weft_declared_kernel *kernel;
    const term *call;
    int input_count, output_count;
    value *args, *params; /* By parameter. The inputs come first. */
    const term **targets; /* By parameter: what the caller names the output, or NULL. */
    array **homes;        /* Likewise: the caller's array that the output is written to, or NULL. */
} calling;

static bool names_an_array(elab *e, const scope *locals, const term *t)
{
    const scope *found = t->kind == TERM_NAME && !e->expanding ? weft_elab_find(e, e->kernel_scope, t, false) : NULL;
    return (found && found->value.array && found->value.array->tensor->rank && !weft_elab_find(e, locals, t, false) &&
            !weft_elab_find_index(e, t->name) && !weft_elab_symbol(e, t->name)->is_size);
}

/* A function of the same name comes first; one that is built in only if it could take the arguments. */
const weft_declared_kernel *weft_elab_callee(elab *e, const scope *locals, const term *t)
{
    const weft_declared_kernel *kernel = t->kind == TERM_CALL ? weft_elab_kernel(e, t->name, t->loc) : NULL;
    if (!kernel || weft_elab_definition(e, t->name, t->loc))
        return NULL;
    bool is_type = weft_type_parse(t->name, &(weft_type){0}) || (t->count == 1 && *t->name <= 'Z');
    if (!is_type && !weft_elab_is_builtin(t->name) && strcmp(t->name, "bitcast") != 0)
        return kernel;
    for (int k = 0; k < t->count; k++)
        if (names_an_array(e, locals, t->parts[k]))
            return kernel;
    return NULL;
}

static void refuse_recursion(elab *e, const calling *c)
{
    int depth = 0;
    for (const activation *a = e->active; a; a = a->caller) {
        if (a->kernel == c->kernel)
            REFUSE(e, c->call->loc, "'%s' calls itself, directly or through others; to repeat a step, use a loop",
                   c->kernel->name);
        if (++depth > MAX_CALL_DEPTH)
            REFUSE(e, c->call->loc, "calls may be nested at most %d deep", MAX_CALL_DEPTH);
    }
}

static value elaborate_argument(elab *e, const calling *c, int place)
{
    const weft_declared_param *param = &c->kernel->params[place];
    const term *t = c->call->parts[place];
    value arg = weft_elab_term(e, NULL, t);
    if (!param->rank)
        return arg.is_complex ? arg : weft_elab_scalar(e, arg);
    const array *given = arg.kind == VALUE_ARRAY ? arg.array : NULL;
    if (!given || (given->count && !given->is_complex) || given->tensor->rank != param->rank)
        REFUSE(e, t->loc, "'%s' takes a whole array of rank %d as '%s'", c->kernel->name, param->rank, param->name);
    if (!given->is_defined)
        REFUSE(e, t->loc, "the output '%s' is passed before it is defined", given->name);
    for (int axis = 0; axis < param->rank; axis++)
        if (!is_integer_constant(given->tensor->origins[axis], 0))
            REFUSE(e, t->loc, "the axes of '%s' must start at 0 for it to be passed", given->name);
    arg.node = NULL;
    return arg;
}

static void find_targets(elab *e, calling *c, const line *written)
{
    const term *all = written->target;
    int count = all->kind == TERM_TUPLE ? all->count : 1;
    if (count != c->output_count)
        REFUSE(e, all->loc, "'%s' has %d output%s, not %d", c->kernel->name, c->output_count,
               c->output_count == 1 ? "" : "s", count);
    for (int k = 0; k < c->kernel->param_count; k++) {
        const weft_declared_param *param = &c->kernel->params[k];
        if (!param->is_output)
            continue;
        c->targets[k] = all->kind == TERM_TUPLE ? all->parts[param->output_position] : all;
        c->homes[k] = written->is_let || written->adds ? NULL : weft_elab_writable(e, c->targets[k]);
    }
}

/* Arrays of data decide first, then scalars of data, and literals last. */
static void bind_types(elab *e, const calling *c, weft_type widest_float)
{
    for (int turn = 0; turn < 3; turn++) {
        for (int k = 0; k < c->input_count; k++) {
            const weft_declared_param *param = &c->kernel->params[k];
            const value *arg = &c->args[k];
            bool is_literal = param->rank ? arg->array->is_literal : arg->is_literal;
            symbol *s = param->type_variable ? weft_elab_symbol(e, param->type_variable) : NULL;
            if (!s || s->origin || turn != (is_literal ? 2 : !param->rank))
                continue;
            s->type = param->rank ? arg->array->stored : arg->stored;
            s->type = is_literal && weft_types[s->type].is_float ? WEFT_MAX(widest_float, WEFT_F32) : s->type;
            s->type = is_literal && weft_is_complex(s->type) ? weft_complex_type(widest_float) : s->type;
            s->origin = weft_format(e->arena, "'%s'", param->name);
        }
    }
    for (int k = c->input_count; k < c->kernel->param_count; k++) {
        const char *variable = c->kernel->params[k].type_variable;
        symbol *s = variable && c->homes[k] && !c->homes[k]->is_literal ? weft_elab_symbol(e, variable) : NULL;
        if (s && !s->origin) {
            s->type = c->homes[k]->tensor->type;
            s->origin = weft_format(e->arena, "'%s'", c->homes[k]->name);
        }
    }
}

/* By whole dims first. An array that an output goes to binds what the inputs leave open. */
static bool bind_a_size(elab *e, const calling *c)
{
    for (int turn = 0; turn < 4; turn++) {
        for (int k = 0; k < c->kernel->param_count; k++) {
            const array *of = turn >= 2 ? c->homes[k] : k < c->input_count ? c->args[k].array : NULL;
            for (int axis = 0; of && of->tensor->rank == c->kernel->params[k].rank && axis < of->tensor->rank; axis++) {
                const term *dim = c->kernel->syntax->params[k].dims[axis];
                const weft_node *size;
                symbol *s = turn % 2 || dim->kind == TERM_NAME
                                ? weft_elab_solve_dim(e, dim, of->tensor->dims[axis], &size)
                                : NULL;
                if (!s)
                    continue;
                *s = (symbol){s->name, .origin = of->name, .is_size = true, .position = -1, .node = size};
                if (dim->kind != TERM_NAME)
                    weft_elab_require(
                        e, c->call->loc, WEFT_OP_LE, weft_elab_integer(e, dim->loc, 0), size,
                        weft_format(e->arena, "the size %s of '%s' is negative", s->name, c->kernel->name));
                return true;
            }
        }
    }
    return false;
}

static void require_dims(elab *e, const calling *c, int place, const array *given, weft_loc loc)
{
    const weft_declared_param *param = &c->kernel->params[place];
    for (int axis = 0; axis < param->rank; axis++)
        weft_elab_require(e, loc, WEFT_OP_EQ, given->tensor->dims[axis], c->params[place].array->tensor->dims[axis],
                          weft_format(e->arena, "axis %d of '%s' differs from the dim %s of '%s' in '%s'", axis,
                                      given->name, param->dims[axis], param->name, c->kernel->name));
}

/* The parameter becomes the caller's array, with boundary modes of its own. */
static void share(elab *e, array *param, array *given)
{
    *param->tensor = *given->tensor;
    param->depth = given->depth;
    given->is_read = true;
    if (given->is_complex)
        weft_elab_share_parts(e, param, given);
}

static void make_temporary(elab *e, array *param, const term *target)
{
    weft_tensor *tensor = param->tensor;
    tensor->name = target ? target->name : tensor->name;
    tensor->kind = WEFT_TENSOR_LET;
    tensor->is_input = tensor->is_output = param->is_defined = false;
    if (param->is_complex) {
        weft_elab_add_parts(e, param);
        return;
    }
    weft_elab_add_tensor(e, weft_copy(e->arena, tensor, 1, sizeof *tensor));
    tensor->id = e->tensors.count - 1;
}

/* Whether the output can be written straight to its home: the callee reads that as nothing else. */
static bool fits_home(const calling *c, int place)
{
    const array *home = c->homes[place];
    const weft_tensor *own = c->params[place].array->tensor;
    bool fits = home && !home->is_literal && home->tensor->type == own->type && home->tensor->rank == own->rank;
    for (int k = 0; fits && k < c->kernel->param_count; k++)
        fits = k == place || (c->homes[k] != home && (k >= c->input_count || c->args[k].array != home));
    for (int axis = 0; fits && axis < own->rank; axis++)
        fits = is_integer_constant(home->tensor->origins[axis], 0);
    return fits;
}

static void pass(elab *e, calling *c, int place)
{
    const weft_declared_param *declared = &c->kernel->params[place];
    array *param = c->params[place].array, *given = declared->is_input && declared->rank ? c->args[place].array : NULL;
    weft_loc loc = declared->is_input ? c->call->parts[place]->loc : c->call->loc;
    weft_type type = param->tensor->type;
    bool converts = given && (given->is_literal || given->stored != type);
    if (converts && !given->is_literal && !e->has_stand_in_types)
        REFUSE(e, loc, "'%s' takes %s as '%s', but '%s' is %s", c->kernel->name, weft_types[type].name, declared->name,
               given->name, weft_types[given->stored].name);
    if (given)
        require_dims(e, c, place, given, loc);
    if (!declared->is_output && !declared->rank) {
        c->params[place] = weft_elab_cast_value(e, c->args[place], type);
        return;
    }
    array *home = c->homes[place] = declared->is_output && fits_home(c, place) ? c->homes[place] : NULL;
    if (home)
        require_dims(e, c, place, home, c->targets[place]->loc);
    array *shared = declared->is_output ? home : converts ? NULL : given;
    if (shared)
        share(e, param, shared);
    else
        make_temporary(e, param, c->targets[place]);
    if (declared->is_input && (!shared || shared != given)) {
        param->is_input_only = param->is_defined = false;
        weft_elab_copy(e, loc, param, c->args[place]);
        param->is_input_only = !declared->is_output;
    }
}

static value results_of(elab *e, const calling *c)
{
    value *results = WEFT_NEW_ARRAY(e->arena, value, c->output_count);
    for (int k = 0; k < c->kernel->param_count; k++) {
        if (!c->kernel->params[k].is_output)
            continue;
        array *own = c->params[k].array, *result = c->homes[k] ? c->homes[k] : own;
        if (result == own) {
            own->tensor = (weft_tensor *)e->tensors.items[own->tensor->id];
            for (int part = 0; part < own->count; part++)
                own->parts[part]->tensor = (weft_tensor *)e->tensors.items[own->parts[part]->tensor->id];
            if (own->is_complex)
                weft_elab_follow_parts(e, own);
            own->name = own->tensor->name;
        }
        result->is_defined = true;
        result->depth = own->depth;
        result->stored = own->stored;
        result->traits = own->traits;
        results[c->kernel->params[k].output_position] = (value){VALUE_ARRAY, c->call->loc, .array = result};
    }
    return c->output_count == 1 ? *results
                                : (value){VALUE_TUPLE, c->call->loc, .count = c->output_count, .parts = results};
}

value weft_elab_call(elab *e, const weft_declared_kernel *kernel, const term *call, const line *targets)
{
    int count = kernel->param_count;
    calling c = {kernel,
                 call,
                 .args = WEFT_NEW_ARRAY(e->arena, value, count),
                 .params = WEFT_NEW_ARRAY(e->arena, value, count),
                 .targets = WEFT_NEW_ARRAY(e->arena, const term *, count),
                 .homes = WEFT_NEW_ARRAY(e->arena, array *, count)};
    for (int k = 0; k < count; k++) {
        c.input_count += kernel->params[k].is_input;
        c.output_count += kernel->params[k].is_output;
    }
    if (call->count != c.input_count)
        REFUSE(e, call->loc, "'%s' takes %d argument%s, not %d", kernel->name, c.input_count,
               c.input_count == 1 ? "" : "s", call->count);
    refuse_recursion(e, &c);
    context outer = weft_elab_set_aside(e);
    for (int k = 0; k < c.input_count; k++)
        c.args[k] = elaborate_argument(e, &c, k);
    for (int k = 0; k < c.input_count; k++) /* Before an output overwrites what one of them reads. */
        c.args[k] = kernel->params[k].rank ? c.args[k] : weft_elab_steady(e, kernel->params[k].name, c.args[k]);
    if (targets)
        find_targets(e, &c, targets);

    activation callee = {.kernel = kernel, .caller = outer.active};
    e->active = &callee;
    e->file = kernel->syntax->file;
    e->widest_float = 0;
    bind_types(e, &c, outer.widest_float);
    while (bind_a_size(e, &c))
        continue;
    for (int k = 0; k < count; k++)
        c.params[k] = (value){.kind = VALUE_ARRAY, .array = weft_elab_param(e, kernel, k)};
    for (int k = 0; k < count; k++)
        weft_elab_shape(e, kernel, k, c.params[k].array->tensor);
    for (int k = 0; k < count; k++)
        pass(e, &c, k);
    weft_elab_body(e, kernel, c.params);

    weft_elab_resume(e, &outer);
    return results_of(e, &c);
}
