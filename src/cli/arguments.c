/* Moving a job's inputs to the device, and its outputs back. */
#include "base/number.h"
#include "cli/job.h"

#include <math.h>

enum { ITERATIONS_ON_RANDOM_DATA = 100 }; /* It may never end a `while` by itself. */

static weft_npy shape_of(const weft_argument *argument)
{
    weft_npy array = {.type = argument->type, .rank = argument->rank};
    for (int axis = 0; axis < array.rank; axis++)
        array.dims[axis] = argument->dims[axis];
    return array;
}

static weft_status convert(weft_npy *array, weft_type type, const char *name, weft_diag *diag)
{
    if (array->type == type)
        return WEFT_OK;
    weft_npy converted = *array;
    converted.type = type;
    weft_status status = weft_npy_allocate(&converted, name, diag);
    if (status)
        return status;
    for (int64_t k = 0, count = weft_npy_count(array); k < count; k++) {
        weft_number value = weft_number_load(array->type, array->data, k);
        bool is_held = type == WEFT_F8E5M2 && isinf(value.f); /* A cast would saturate it. */
        weft_number_store(type, converted.data, k, is_held ? value : weft_number_cast(array->type, type, value));
    }
    weft_npy_free(array);
    *array = converted;
    return WEFT_OK;
}

/* Leaves an input's values in work->files[p], in the parameter's type. */
static weft_status make_values(job *work, int p, uint64_t seed, weft_diag *diag)
{
    const weft_param *param = weft_kernel_param(work->kernel, p);
    weft_npy *values = &work->files[p];
    if (work->is_file[p])
        return convert(values, param->type, param->name, diag);
    *values = shape_of(&work->arguments[p]);
    weft_status status = weft_npy_allocate(values, param->name, diag);
    if (status || !work->given[p])
        return status ? status : weft_kernel_random_input(work->kernel, NULL, p, seed, values->data, diag);
    weft_number parts[2];
    bool is_complex = weft_is_complex(param->type);
    if (!(is_complex ? weft_complex_parse : weft_number_parse)(param->type, work->given[p], parts))
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "%s is %s, which cannot hold %s", param->name,
                         weft_type_name(param->type), work->given[p]);
    for (int k = 0; k <= is_complex; k++)
        weft_number_store(weft_part_type(param->type), values->data, k, parts[k]);
    return WEFT_OK;
}

static weft_argument by_value(const weft_npy *scalar)
{
    weft_type part = weft_part_type(scalar->type);
    weft_number value = weft_number_load(part, scalar->data, 0);
    if (weft_is_complex(scalar->type))
        return weft_argument_complex(value.f, weft_number_load(part, scalar->data, 1).f);
    return weft_types[part].is_float ? weft_argument_real(value.f) : weft_argument_integer(value.i);
}

static weft_status place_argument(job *work, int p, uint64_t seed, weft_diag *diag)
{
    const weft_param *param = weft_kernel_param(work->kernel, p);
    weft_argument *argument = &work->arguments[p];
    weft_status status = param->is_input ? make_values(work, p, seed, diag) : WEFT_OK;
    if (status)
        return status;
    if (!param->rank && !param->is_output) {
        *argument = by_value(&work->files[p]);
        return WEFT_OK;
    }
    weft_npy shape = shape_of(argument);
    if ((status = weft_memory_allocate(work->context, weft_npy_bytes(&shape), &argument->data, diag)))
        return weft_fail(diag, status, "%s: %s", param->name, diag->message);
    if (param->is_input)
        status =
            weft_memory_upload(work->context, argument->data, work->files[p].data, weft_npy_bytes(&shape), NULL, diag);
    weft_npy_free(&work->files[p]);
    return status;
}

/* A system that overcommits would grant each array, and kill the process once they are filled. */
static weft_status shape_arguments(job *work, weft_diag *diag)
{
    const weft_context_info *device = weft_context_describe(work->context);
    double total_bytes = 0;
    for (int p = 0; p < work->call.argument_count; p++) {
        const weft_param *param = weft_kernel_param(work->kernel, p);
        weft_npy shape = {.type = param->type, .rank = param->rank};
        weft_status status = weft_kernel_shape(work->kernel, NULL, p, shape.dims, diag);
        if (status)
            return status;
        work->arguments[p] = weft_argument_array(NULL, shape.type, shape.rank, shape.dims, NULL);
        total_bytes += (double)weft_npy_bytes(&shape);
    }
    if (device->memory_bytes && total_bytes > (double)device->memory_bytes)
        return weft_fail(
            diag, WEFT_ERR_MEMORY, "the arrays of %s take %.1f GB, which does not fit in the %.1f GB of memory of %s",
            weft_kernel_name(work->kernel), total_bytes / 1e9, (double)device->memory_bytes / 1e9, device->name);
    return WEFT_OK;
}

weft_status job_make_call(job *work, const invocation *call, bool as_outline, failure *why)
{
    work->call = (weft_call){.struct_bytes = sizeof(weft_call),
                             .arguments = work->arguments,
                             .argument_count = weft_kernel_param_count(work->kernel)};
    weft_status status = shape_arguments(work, &why->diag);
    for (int p = 0; p < work->call.argument_count && !status; p++)
        if (!as_outline || work->given[p] || work->arguments[p].rank == 0)
            status = place_argument(work, p, call->seed, &why->diag);
    work->call.max_iterations = call->max_iterations;
    for (int p = 0; p < work->call.argument_count && !call->max_iterations; p++)
        if (weft_kernel_param(work->kernel, p)->is_input && !work->given[p])
            work->call.max_iterations = ITERATIONS_ON_RANDOM_DATA;
    why->was_running = !status;
    return status;
}

weft_status job_download(const job *work, int param, weft_npy *array, weft_diag *diag)
{
    const char *name = weft_kernel_param(work->kernel, param)->name;
    *array = shape_of(&work->arguments[param]);
    weft_status status = weft_npy_allocate(array, name, diag);
    if (!status)
        status = weft_memory_download(work->context, array->data, work->arguments[param].data, weft_npy_bytes(array),
                                      NULL, diag);
    return status || !weft_travels_as_f32(array->type) ? status : convert(array, WEFT_F32, name, diag);
}
