/* A kernel's parameters, bound from defines and from the caller's arrays; and the check that binds nothing. */
#include "lang/elab.h"

#include <inttypes.h>

enum { MOST_RETYPINGS = 200 };

static int find_param(const weft_declared_kernel *kernel, const char *name)
{
    for (int k = 0; k < kernel->param_count; k++)
        if (!strcmp(kernel->params[k].name, name))
            return k;
    return -1;
}

static void bind_type(elab *e, const weft_declared_param *param, const weft_lang_given *given)
{
    weft_type type = param->type;
    const char *why = "";
    if (param->type_variable) {
        symbol *s = weft_elab_symbol(e, param->type_variable);
        weft_elab_define_type(e, s);
        if (!s->origin) {
            s->type = given->type;
            s->origin = weft_format(e->arena, "'%s'", param->name);
        }
        type = s->type;
        why = weft_format(e->arena, " (%s, from %s)", s->name, s->origin);
    }
    if (given->type != type && !(given->may_be_carrier && given->type == WEFT_F32 && weft_travels_as_f32(type)))
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "'%s' must be %s%s, but it is %s", param->name, weft_types[type].name,
                   why, weft_types[given->type].name);
}

static void bind_size(elab *e, const weft_declared_param *param, const term *dim, int axis, int64_t size)
{
    if (size < 0)
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "axis %d of '%s' has a negative size (%" PRId64 ")", axis, param->name,
                   size);
    const definition *declared = weft_elab_definition(e, dim->name, dim->loc);
    if (dim->kind != TERM_NAME || (declared && declared->kind == DEFINITION_CONST))
        return;
    symbol *s = weft_elab_symbol(e, dim->name);
    s->is_size = true;
    weft_elab_define_size(e, s);
    const char *origin = weft_format(e->arena, "axis %d of '%s'", axis, param->name);
    if (s->origin && s->size != size)
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "sizes disagree: %s is %" PRId64 " by %s, but %" PRId64 " by %s",
                   s->name, s->size, s->origin, size, origin);
    s->origin = s->origin ? s->origin : origin;
    s->size = size;
}

static void bind_given(elab *e, const weft_declared_kernel *kernel, const weft_lang_given *given)
{
    int place = find_param(kernel, given->name);
    if (place < 0)
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "the kernel '%s' has no parameter '%s'", kernel->name, given->name);
    const weft_declared_param *param = &kernel->params[place];
    if (given->rank != param->rank)
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "'%s' must have rank %d%s, but it has rank %d", param->name,
                   param->rank, param->rank ? "" : " (a scalar)", given->rank);
    bind_type(e, param, given);
    for (int axis = 0; axis < param->rank; axis++)
        bind_size(e, param, kernel->syntax->params[place].dims[axis], axis, given->dims[axis]);
}

/* By the dims that are more than a name, such as N+2. Returns whether it has bound any. */
static bool solve_sizes(elab *e, const weft_declared_kernel *kernel, const weft_lang_given *given)
{
    int place = find_param(kernel, given->name);
    bool has_bound = false;
    for (int axis = 0; axis < given->rank; axis++) {
        const term *dim = kernel->syntax->params[place].dims[axis];
        const weft_node *size;
        symbol *s = weft_elab_solve_dim(e, dim, weft_elab_integer(e, dim->loc, given->dims[axis]), &size);
        if (!s || size->kind != WEFT_NODE_CONST)
            continue;
        s->origin = weft_format(e->arena, "axis %d of '%s'", axis, given->name);
        if (size->value.i < 0)
            weft_throw(e->arena, WEFT_ERR_ARGUMENT, "%s is %" PRId64 ", too short for %s", s->origin, given->dims[axis],
                       kernel->params[place].dims[axis]);
        s->size = size->value.i;
        s->is_size = has_bound = true;
    }
    return has_bound;
}

static void bind_names(elab *e, const weft_declared_kernel *kernel, const weft_lang_bindings *bindings)
{
    for (int k = 0; k < bindings->define_count; k++)
        weft_elab_symbol(e, bindings->defines[k].name)->text = bindings->defines[k].text;
    const char **names = WEFT_NEW_ARRAY(e->arena, const char *, bindings->dynamic_count);
    for (int k = 0; k < bindings->dynamic_count; k++) {
        symbol *s = weft_elab_symbol(e, bindings->dynamic[k]);
        if (s->position >= 0)
            weft_throw(e->arena, WEFT_ERR_ARGUMENT, "%s is made dynamic twice", s->name);
        s->position = k;
        names[k] = s->name;
    }
    e->tree.size_names = names;
    e->tree.size_count = bindings->dynamic_count;
    for (int k = 0; k < bindings->given_count; k++)
        if (bindings->givens[k].rank)
            bind_given(e, kernel, &bindings->givens[k]);
    for (int k = 0; k < bindings->given_count; k++) /* Last, so that arrays decide the types. */
        if (!bindings->givens[k].rank)
            bind_given(e, kernel, &bindings->givens[k]);
    for (int k = 0; k < bindings->given_count; k++)
        k = solve_sizes(e, kernel, &bindings->givens[k]) ? -1 : k;
}

typedef struct attempt {
    elab e;
    const weft_declared_kernel *kernel;
    const weft_lang_bindings *bindings; /* NULL in a check. */
    int64_t work;
} attempt;

static void start(elab *e, const file_syntax *file, const weft_declared_kernel *kernel, bool is_check)
{
    activation *root = WEFT_NEW(e->arena, activation);
    root->kernel = kernel;
    *e = (elab){.arena = e->arena,
                .file = file,
                .is_check = is_check,
                .work = e->work,
                .root = root,
                .active = root,
                .tables = e->tables,
                .var_types = e->var_types};
}

static void try_kernel(weft_arena *arena, void *data)
{
    attempt *a = data;
    elab *e = &a->e;
    const weft_declared_kernel *kernel = a->kernel;
    start(e, kernel->syntax->file, kernel, !a->bindings);
    e->work = a->work;
    if (a->bindings)
        bind_names(e, kernel, a->bindings);
    value *params = WEFT_NEW_ARRAY(arena, value, kernel->param_count);
    for (int k = 0; k < kernel->param_count; k++) {
        params[k] = (value){.kind = VALUE_ARRAY, .array = weft_elab_param(e, kernel, k)};
        weft_elab_add_tensor(e, params[k].array->tensor);
    }
    for (int k = 0; k < kernel->param_count; k++) {
        weft_elab_shape(e, kernel, k, params[k].array->tensor);
        if (params[k].array->is_complex)
            weft_elab_interleave(e, params[k].array);
    }
    weft_elab_body(e, kernel, params);
}

/* A write that shows a var's type to be another than it was read as notes that, and fails; the next try knows better.
 */
static void elaborate_kernel(elab *e, const weft_declared_kernel *kernel, const weft_lang_bindings *bindings)
{
    attempt a = {*e, kernel, bindings, e->work};
    a.e.var_types.count = 0;
    for (int known = 0; weft_try(e->arena, NULL, try_kernel, &a); known = a.e.var_types.count) {
        if (a.e.var_types.count == known || known >= MOST_RETYPINGS) {
            try_kernel(e->arena, &a); /* It throws again, to the caller. */
            break;
        }
    }
    *e = a.e;
}

static void refuse_unused(elab *e, const weft_declared_kernel *kernel)
{
    WEFT_EACH (each, e->root->symbols) {
        const symbol *s = *each;
        if (s->is_used || (!s->text && s->position < 0))
            continue;
        weft_throw(e->arena, WEFT_ERR_ARGUMENT, "%s %s: the kernel '%s' has no %s of that name%s",
                   s->text ? "-D" : "--dynamic", s->name, kernel->name, s->text ? "size, type or constant" : "size",
                   find_param(kernel, s->name) < 0 ? "" : ", but a parameter, which is given as NAME=VALUE");
    }
}

static bool is_known(const weft_node *dim, const int64_t *sizes)
{
    bool known = dim->kind != WEFT_NODE_SIZE || sizes[dim->position] >= 0;
    for (int k = 0; known && k < dim->arg_count; k++)
        known = is_known(dim->args[k], sizes);
    return known;
}

static void check_given_dims(elab *e, const weft_declared_kernel *kernel, const weft_lang_given *given,
                             const int64_t *sizes)
{
    int place = find_param(kernel, given->name);
    for (int axis = 0; axis < given->rank; axis++) {
        const weft_node *dim = e->tensors.items[place]->dims[axis];
        if (is_known(dim, sizes) && weft_dim_value(dim, sizes) != given->dims[axis])
            weft_throw(e->arena, WEFT_ERR_ARGUMENT,
                       "sizes disagree: axis %d of '%s' must be %" PRId64 " (declared as %s), but it is %" PRId64, axis,
                       given->name, weft_dim_value(dim, sizes), kernel->params[place].dims[axis], given->dims[axis]);
    }
}

static void check_sizes(elab *e, const weft_declared_kernel *kernel, const weft_lang_bindings *bindings)
{
    int64_t *sizes = bindings->dynamic_values;
    sizes = sizes ? sizes : WEFT_NEW_ARRAY(e->arena, int64_t, bindings->dynamic_count);
    for (int k = 0; k < bindings->dynamic_count; k++) {
        symbol *s = weft_elab_symbol(e, bindings->dynamic[k]);
        weft_elab_define_size(e, s);
        if (s->size < 0)
            weft_throw(e->arena, WEFT_ERR_ARGUMENT, "the size %s is negative (%" PRId64 ")", s->name, s->size);
        sizes[k] = s->origin ? s->size : -1;
    }
    for (int k = 0; k < bindings->given_count; k++)
        check_given_dims(e, kernel, &bindings->givens[k], sizes);
    WEFT_EACH (each, e->tensors) {
        const weft_tensor *tensor = *each;
        bool known = true;
        for (int axis = 0; axis < tensor->rank; axis++)
            known &= is_known(tensor->dims[axis], sizes);
        if (known && weft_tensor_shape(tensor, sizes, NULL) >= INT64_MAX / weft_types[tensor->type].bytes)
            weft_throw_at(e->arena, WEFT_ERR_MEMORY, tensor->loc, "the size of '%s' in bytes overflows 64 bits",
                          tensor->name);
    }
}

const weft_tree *weft_lang_bind(weft_arena *arena, const weft_declared_kernel *kernel,
                                const weft_lang_bindings *bindings)
{
    elab e = {.arena = arena};
    elaborate_kernel(&e, kernel, bindings);
    refuse_unused(&e, kernel);
    check_sizes(&e, kernel, bindings);

    weft_tree *tree = weft_copy(arena, &e.tree, 1, sizeof e.tree);
    tree->name = kernel->name;
    tree->loc = kernel->loc;
    tree->param_count = kernel->param_count;
    tree->tensor_count = e.tensors.count;
    tree->tensors = e.tensors.items;
    tree->statement_count = e.statements.count;
    tree->statements = e.statements.items;
    tree->requirement_count = e.requirements.count;
    tree->requirements = e.requirements.items;
    WEFT_EACH (statement, e.statements) {
        tree->block = tree->block ? tree->block : weft_block_within(statement, NULL);
        for (const weft_tree_block *block = statement->block; block; block = block->outer) {
            tree->has_loops |= block->kind != WEFT_BLOCK_IF;
            tree->has_while |= block->kind == WEFT_BLOCK_WHILE;
        }
    }
    return tree;
}

static void check_definition(elab *e, const definition *declared)
{
    e->has_stand_in_types = true;
    if (declared->kind == DEFINITION_CONST) {
        weft_elab_const(e, declared, declared->loc);
        return;
    }
    value *args = WEFT_NEW_ARRAY(e->arena, value, declared->params->count);
    if (declared->identity)
        weft_elab_apart(e, declared, declared->identity, declared->loc);
    for (int k = 0; k < declared->params->count; k++)
        args[k].kind = VALUE_ANY;
    weft_elab_expand(e, declared, args, declared->loc);
}

void weft_lang_check(weft_arena *arena, const weft_syntax *syntax)
{
    const file_syntax *file = (const file_syntax *)syntax;
    elab e = {.arena = arena};
    start(&e, file, NULL, true);
    WEFT_EACH (declared, file->definitions)
        check_definition(&e, declared);
    for (int k = 0; k < syntax->kernel_count; k++)
        elaborate_kernel(&e, &syntax->kernels[k], NULL);
}
