#include "api/site.h"

#include "api/support.h"
#include "base/number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

weft_argument weft_argument_array(const void *data, weft_type type, int rank, const int64_t *dims,
                                  const int64_t *strides)
{
    weft_argument array = {
        .kind = strides ? WEFT_STRIDED : WEFT_DENSE, .type = type, .rank = rank, .data = (void *)data};
    for (int axis = 0; axis < rank && axis < WEFT_MAX_RANK; axis++) {
        array.dims[axis] = dims ? dims[axis] : -1; /* A call refuses this. */
        array.strides[axis] = strides ? strides[axis] : 0;
    }
    return array;
}

weft_argument weft_argument_real(double value)
{
    return (weft_argument){.kind = WEFT_REAL, .real = value};
}

weft_argument weft_argument_integer(int64_t value)
{
    return (weft_argument){.kind = WEFT_INTEGER, .integer = value};
}

weft_argument weft_argument_complex(double real, double imaginary)
{
    return (weft_argument){.kind = WEFT_COMPLEX, .real = real, .imaginary = imaginary};
}

static bool is_value(const weft_argument *argument)
{
    return argument->kind >= WEFT_REAL && argument->kind <= WEFT_COMPLEX;
}

bool weft_site_passes_value(const weft_site *site, int param)
{
    return param < site->call.argument_count && is_value(&site->call.arguments[param]);
}

weft_status weft_check_kind(const weft_param *param, const weft_argument *argument, weft_diag *diag)
{
    if ((unsigned)argument->kind > WEFT_COMPLEX)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s: there is no kind of argument %d", param->name, argument->kind);
    if (is_value(argument) && (param->rank || param->is_output))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is an %s, so it cannot be passed by value", param->name,
                         param->rank ? "array" : "output");
    return WEFT_OK;
}

static weft_status check_form(const weft_param *param, const weft_argument *argument, weft_diag *diag)
{
    weft_status status = weft_check_kind(param, argument, diag);
    if (status || is_value(argument))
        return status;
    if (argument->type != param->type)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s must be %s, not %s", param->name, weft_type_name(param->type),
                         weft_type_name(argument->type) ? weft_type_name(argument->type) : "an unknown type");
    if (argument->rank != param->rank)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s must have rank %d, not %d", param->name, param->rank,
                         argument->rank);
    return WEFT_OK;
}

static weft_status settle_sizes(weft_site *site, const weft_kernel *kernel, weft_diag *diag)
{
    const weft_tree *tree = kernel->tree;
    for (int k = 0; k < tree->size_count; k++) {
        weft_size_source source = kernel->size_sources[k];
        if (site->call.sizes && site->call.sizes[k] != -1)
            site->sizes[k] = site->call.sizes[k];
        else if (source.param >= 0 && source.param < site->call.argument_count)
            site->sizes[k] =
                (int64_t)((uint64_t)site->call.arguments[source.param].dims[source.axis] - (uint64_t)source.offset) /
                source.factor;
        else if ((site->lacks_sizes = (site->sizes[k] = kernel->bound_sizes[k]) < 0))
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "the dynamic size %s needs a value here", tree->size_names[k]);
    }
    return tree->size_count ? weft_tree_check_sizes(tree, site->sizes, diag) : WEFT_OK;
}

static weft_status take_value(const weft_param *param, const weft_argument *argument, weft_number value[2],
                              weft_diag *diag)
{
    weft_type part = weft_part_type(param->type);
    const weft_type_info *type = &weft_types[part];
    if (argument->kind != WEFT_INTEGER && !type->is_float)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is %s, so it takes an integer", param->name, type->name);
    if (argument->kind == WEFT_COMPLEX && !weft_is_complex(param->type))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is %s, so it takes a real number", param->name, type->name);
    value[1] = (weft_number){0};
    if (argument->kind == WEFT_COMPLEX)
        value[1] = weft_number_cast(WEFT_F64, part, (weft_number){.f = argument->imaginary});
    if (argument->kind != WEFT_INTEGER)
        *value = weft_number_cast(WEFT_F64, part, (weft_number){.f = argument->real});
    else
        *value = weft_number_cast(WEFT_I64, part, (weft_number){.i = argument->integer});
    if (!type->is_float && value->i != argument->integer)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is %s, which cannot hold %" PRId64, param->name, type->name,
                         argument->integer);
    return WEFT_OK;
}

static weft_status take_array(const weft_param *param, const weft_argument *argument, weft_view *view, weft_diag *diag)
{
    for (int axis = 0; axis < param->rank; axis++)
        if (argument->dims[axis] != view->dims[axis])
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "axis %d of %s has %" PRId64 " elements, but %s is %" PRId64,
                             axis, param->name, argument->dims[axis], param->dim_texts[axis], view->dims[axis]);
    view->data = argument->data;
    if (!weft_view_measure(view, argument->kind == WEFT_STRIDED ? argument->strides : NULL))
        return weft_fail(diag, WEFT_ERR_MEMORY, "the offsets of %s overflow", param->name);
    int align_bytes = weft_types[weft_part_type(param->type)].bytes;
    if (view->high_bytes && ((uintptr_t)view->data & (uintptr_t)(align_bytes - 1)))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the address of %s is not a multiple of its elements' %d bytes",
                         param->name, align_bytes);
    if (param->is_output && weft_view_overlaps_itself(view))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is written, but its strides make its elements overlap",
                         param->name);
    return WEFT_OK;
}

static void set_layout(weft_param_layout *layout, const weft_param *param, const weft_view *view)
{
    layout->strided = !view->is_dense;
    if (layout->strided)
        memcpy(layout->strides, view->strides, (size_t)view->rank * sizeof view->strides[0]);
    for (int axis = 0; layout->strided && weft_is_complex(param->type) && axis <= view->rank; axis++)
        layout->strides[axis] = axis < view->rank ? 2 * layout->strides[axis] : 1; /* The tree counts parts. */
    layout->misaligned = param->rank && view->high_bytes && (uintptr_t)view->data % WEFT_FULL_ALIGN_BYTES;
    layout->in_memory = !param->rank && !param->is_output;
}

/* Writes strides as products of dims where it can, so that a transposed array has one layout for all its sizes. */
static void span_strides(weft_param_layout *layout, const weft_view *view)
{
    for (int axis = 0; axis < view->rank; axis++) {
        layout->strides[axis] *= view->dims[axis] > 1;
        int64_t rest = llabs(view->strides[axis]);
        for (int inner = 0; inner < view->rank && layout->strides[axis]; inner++) {
            if (view->dims[inner] > 1 && llabs(view->strides[inner]) * view->dims[inner] == rest) {
                rest /= view->dims[inner];
                layout->strides[axis] /= view->dims[inner];
                layout->spans[axis] |= 1U << inner;
                inner = -1;
            }
        }
    }
}

static weft_status take_param(weft_site *site, const weft_kernel *kernel, int p, weft_diag *diag)
{
    const weft_param *param = &kernel->params[p];
    weft_view *view = &site->views[p];
    if (kernel->tree->size_count)
        weft_tensor_shape(kernel->tree->tensors[p], site->sizes, site->dims[p]);
    view->data = NULL;
    view->element_bytes = weft_types[param->type].bytes;
    view->rank = param->rank;
    view->dims = kernel->tree->size_count ? site->dims[p] : param->dims;
    view->low_bytes = view->high_bytes = 0;
    memset(&site->layouts[p], 0, sizeof site->layouts[p]);
    if (p >= site->call.argument_count)
        return WEFT_OK;

    const weft_argument *argument = &site->call.arguments[p];
    if (is_value(argument))
        return take_value(param, argument, site->values[p].parts, diag);
    weft_status status = take_array(param, argument, view, diag);
    if (!status)
        set_layout(&site->layouts[p], param, view);
    if (site->layouts[p].strided && kernel->is_adapted)
        span_strides(&site->layouts[p], view);
    site->values[p].address = view->high_bytes ? view->data : NULL;
    return status;
}

static weft_status take_call(weft_site *site, const weft_kernel *kernel, const weft_call *call, int least_arguments,
                             weft_diag *diag)
{
    const weft_tree *tree = kernel->tree;
    site->lacks_sizes = false;
    weft_status status = weft_import_struct(&site->call, sizeof site->call, call, diag);
    if (status)
        return status;
    int count = site->call.argument_count = site->call.arguments ? site->call.argument_count : 0;
    if (count < least_arguments || count > tree->param_count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s takes %d arguments, its inputs and then its outputs, not %d",
                         tree->name, tree->param_count, count);
    for (int p = 0; p < count && !status; p++)
        status = check_form(&kernel->params[p], &site->call.arguments[p], diag);
    if (!status)
        status = settle_sizes(site, kernel, diag);
    for (int p = 0; p < tree->param_count && !status; p++)
        status = take_param(site, kernel, p, diag);
    return status;
}

weft_status weft_site_from_outline(weft_site *site, const weft_kernel *kernel, const weft_call *outline,
                                   weft_diag *diag)
{
    return take_call(site, kernel, outline, 0, diag);
}

weft_status weft_site_for_plan(weft_site *site, const weft_kernel *kernel, const weft_call *outline, weft_diag *diag)
{
    weft_status status = take_call(site, kernel, outline, 0, diag);
    if (!site->lacks_sizes || site->call.argument_count)
        return status;
    memset(site->layouts, 0, sizeof site->layouts);
    return WEFT_OK;
}

static weft_status check_memory(const weft_site *site, const weft_kernel *kernel, int p, weft_diag *diag)
{
    const weft_param *params = kernel->params;
    const weft_view *view = &site->views[p];
    if (!view->data && view->high_bytes)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "the address of %s is NULL", params[p].name);
    if (view->low_bytes && kernel->context->machine.dialect == WEFT_DIALECT_OPENCL)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s has a negative stride, which OpenCL's buffers do not allow",
                         params[p].name);
    for (int other = 0; other < kernel->tree->param_count && params[p].is_output; other++)
        if ((other < p || !params[other].is_output) && weft_views_overlap(view, &site->views[other]))
            return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is written, so it may not overlap %s", params[p].name,
                             params[other].name);
    return WEFT_OK;
}

/* On OpenCL each array gets the part of its buffer up to the next one. */
static weft_status check_parts(const weft_site *site, const weft_kernel *kernel, weft_diag *diag)
{
    const weft_view *views = site->views;
    for (int p = 0; p < kernel->tree->param_count; p++) {
        for (int other = 0; other < kernel->tree->param_count; other++) {
            uintptr_t gap = (uintptr_t)views[other].data - (uintptr_t)views[p].data;
            if (views[other].high_bytes && gap && gap < (uintptr_t)views[p].high_bytes)
                return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s starts within %s, which OpenCL's buffers do not allow",
                                 kernel->params[other].name, kernel->params[p].name);
        }
    }
    return WEFT_OK;
}

weft_status weft_site_from_call(weft_site *site, const weft_kernel *kernel, const weft_call *call, weft_diag *diag)
{
    weft_status status = weft_context_require_device(kernel->context, diag);
    if (!status)
        status = take_call(site, kernel, call, kernel->tree->param_count, diag);
    for (int p = 0; p < kernel->tree->param_count && !status; p++)
        status = check_memory(site, kernel, p, diag);
    if (!status && kernel->context->machine.dialect == WEFT_DIALECT_OPENCL)
        status = check_parts(site, kernel, diag);
    return status;
}
