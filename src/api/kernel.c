/* The making of a kernel, and the questions that its typed tree answers. */
#include "api/support.h"
#include "api/variant.h"
#include "api/workspace.h"
#include "tune/tune.h"
#include "verilog/verilog.h"

#include <stdlib.h>
#include <string.h>

typedef struct binding {
    weft_kernel *kernel;
    const char *name;
    const weft_options *options;
} binding;

static void note_size_source(weft_kernel *kernel, const weft_node *dim, weft_size_source source)
{
    if (dim->kind == WEFT_NODE_SIZE) {
        weft_size_source *known = &kernel->size_sources[dim->position];
        if (known->param < 0 || (source.factor == 1 && !source.offset && (known->factor != 1 || known->offset)))
            *known = source;
    }
    for (int side = 0; dim->kind == WEFT_NODE_OP && dim->arg_count == 2 && side < 2; side++) {
        const weft_node *other = dim->args[!side];
        int64_t number = other->value.i, scaled;
        if (other->kind != WEFT_NODE_CONST || __builtin_mul_overflow(source.factor, number, &scaled) ||
            scaled < INT32_MIN || scaled > INT32_MAX)
            continue;
        if (dim->op == WEFT_OP_MUL && number > 0)
            source.factor = scaled;
        else if (dim->op == WEFT_OP_ADD || (dim->op == WEFT_OP_SUB && !side))
            source.offset += dim->op == WEFT_OP_ADD ? scaled : -scaled;
        else
            continue;
        note_size_source(kernel, dim->args[side], source);
    }
}

static void publish_params(weft_arena *arena, weft_kernel *kernel, const weft_param *declared)
{
    const weft_tree *tree = kernel->tree;
    kernel->params = weft_copy(arena, declared, (size_t)tree->param_count, sizeof *declared);
    for (int k = 0; k < tree->size_count; k++)
        kernel->size_sources[k].param = -1;
    for (int p = 0; p < tree->param_count; p++) {
        const weft_tensor *tensor = tree->tensors[p];
        kernel->params[p].type = weft_declared_type(tensor);
        for (int axis = 0; axis < weft_declared_rank(tensor); axis++) {
            const weft_node *dim = tensor->dims[axis];
            if (dim->kind == WEFT_NODE_CONST || !tree->size_count)
                kernel->params[p].dims[axis] = weft_dim_value(dim, NULL);
            else
                note_size_source(kernel, dim, (weft_size_source){p, axis, 1, 0});
        }
    }
}

static void bind(weft_arena *arena, void *data)
{
    const binding *job = data;
    weft_kernel *kernel = job->kernel;
    const weft_syntax *syntax = kernel->program->syntax;
    const weft_declared_kernel *declared = weft_lang_find(arena, syntax, job->name);
    weft_options options = weft_copy_options(arena, job->options); /* The tree may point at its strings. */
    WEFT_EACH (given, options.givens)
        given->may_be_carrier = options.settings.f32_carries_bf16;
    const weft_lang_bindings bindings = {.define_count = options.defines.count,
                                         .given_count = options.givens.count,
                                         .dynamic_count = options.dynamic.count,
                                         .defines = options.defines.items,
                                         .givens = options.givens.items,
                                         .dynamic = options.dynamic.items,
                                         .dynamic_values = kernel->bound_sizes};
    kernel->tree = weft_lang_bind(arena, declared, &bindings);
    publish_params(arena, kernel, kernel->program->params[declared - syntax->kernels]);
    kernel->settings = options.settings;
    if (!kernel->settings.label)
        kernel->settings.label = kernel->tree->name;
    if (kernel->context->simulates)
        kernel->hardware = weft_make_hardware(arena, kernel->tree, kernel->settings.lanes);
}

weft_status weft_kernel_create(weft_context *context, weft_program *program, const char *name,
                               const weft_options *options, weft_kernel **out, weft_diag *diag)
{
    WEFT_NEED(out, diag);
    *out = NULL;
    WEFT_NEED(context, diag);
    WEFT_NEED(program, diag);
    weft_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel)
        return weft_out_of_memory(diag);
    *kernel = (weft_kernel){.references = 1, .context = context, .program = program};
    atomic_fetch_add(&context->references, 1);
    atomic_fetch_add(&program->references, 1);

    const weft_options none = {0};
    weft_status status = weft_try(&kernel->arena, diag, bind, &(binding){kernel, name, options ? options : &none});
    if (status)
        weft_kernel_destroy(kernel);
    else
        *out = kernel;
    return status;
}

void weft_kernel_await_launches(const weft_kernel *kernel)
{
    if (kernel->was_loaded) /* If this fails, so has the device, and nothing runs on it any more. */
        weft_device_finish(kernel->context->device, NULL);
}

void weft_kernel_destroy(weft_kernel *kernel)
{
    if (!kernel || atomic_fetch_sub(&kernel->references, 1) > 1)
        return;
    weft_residents_remove_all(kernel);
    weft_kernel_await_launches(kernel);
    weft_workspaces_destroy(kernel);
    weft_variants_destroy(kernel);
    weft_faults_forget_kernel(kernel);
    weft_arena_free(&kernel->arena);
    weft_program_destroy(kernel->program);
    weft_context_destroy(kernel->context);
    free(kernel);
}

void weft_kernel_destroy_later(weft_kernel *kernel)
{
    if (!kernel)
        return;
    for (int references = kernel->references; references > 1;)
        if (atomic_compare_exchange_weak(&kernel->references, &references, references - 1))
            return;
    if (kernel->was_loaded && weft_device_has_streams(kernel->context->device))
        weft_residents_abandon(kernel);
    else
        weft_kernel_destroy(kernel);
}

const char *weft_kernel_name(const weft_kernel *kernel)
{
    return kernel ? kernel->tree->name : NULL;
}

int weft_kernel_param_count(const weft_kernel *kernel)
{
    return kernel ? kernel->tree->param_count : 0;
}

const weft_param *weft_kernel_param(const weft_kernel *kernel, int param)
{
    return param >= 0 && param < weft_kernel_param_count(kernel) ? &kernel->params[param] : NULL;
}

weft_status weft_kernel_shape(const weft_kernel *kernel, const weft_call *outline, int param, int64_t *dims,
                              weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    if (!weft_kernel_param(kernel, param))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no parameter %d", kernel->tree->name, param);
    if (kernel->params[param].rank)
        WEFT_NEED(dims, diag);
    weft_site site;
    weft_status status = weft_site_from_outline(&site, kernel, outline, diag);
    for (int axis = 0; !status && axis < kernel->params[param].rank; axis++)
        dims[axis] = site.views[param].dims[axis];
    return status;
}

weft_status weft_kernel_random_input(const weft_kernel *kernel, const weft_call *outline, int param, uint64_t seed,
                                     void *host_values, weft_diag *diag)
{
    WEFT_NEED(kernel, diag);
    if (!weft_kernel_param(kernel, param) || !kernel->params[param].is_input)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has no input %d", kernel->tree->name, param);
    weft_site site;
    weft_status status = weft_site_from_outline(&site, kernel, outline, diag);
    if (status || !weft_tensor_shape(kernel->tree->tensors[param], site.sizes, NULL))
        return status;
    WEFT_NEED(host_values, diag);
    return weft_random_input(kernel->tree, site.sizes, param, seed, host_values, NULL, diag);
}
