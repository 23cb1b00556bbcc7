#include "python/site.h"

#include "python/torch.h"

weft_py_site weft_py_begin(weft_py_kernel *owner, weft_py_array *arrays, weft_argument *arguments, unsigned flags)
{
    memset(arrays, 0, (size_t)owner->count * sizeof *arrays);
    return (weft_py_site){.owner = owner, .flags = flags, .arrays = arrays, .arguments = arguments};
}

void weft_py_end(weft_py_site *site)
{
    for (int p = 0; p < site->owner->count; p++)
        weft_py_release(&site->arrays[p]);
    weft_py_release(&site->workspace);
    weft_kernel_destroy_later(site->kernel);
}

static void set_value(weft_py_array *array, PyObject *value)
{
    weft_py_release(array);
    array->object = value == Py_None ? NULL : Py_NewRef(value);
}

bool weft_py_take_values(weft_py_site *site, PyObject *ordered, PyObject *named)
{
    weft_py_kernel *kernel = site->owner;
    Py_ssize_t count = PyTuple_Size(ordered), at = 0;
    if (!kernel->places)
        return weft_py_refuse("a kernel is made by its program");
    if (count > kernel->input_count)
        return weft_py_refuse("%R takes %d inputs, not %zd; outputs go by name", kernel, kernel->input_count, count);
    for (int p = 0; p < count; p++)
        set_value(&site->arrays[p], PyTuple_GetItem(ordered, p));
    for (PyObject *name, *value; named && PyDict_Next(named, &at, &name, &value);) {
        PyObject *place = PyDict_GetItem(kernel->places, name);
        if (!place)
            return weft_py_refuse("%R has no parameter %S; sizes and constants go in `define`", kernel, name);
        if (PyLong_AsLong(place) < count)
            return weft_py_refuse("%S is given twice", name);
        set_value(&site->arrays[PyLong_AsLong(place)], value);
    }
    for (int p = 0; p < kernel->input_count; p++)
        if (!site->arrays[p].object)
            return weft_py_refuse("the input %S of %R is missing", kernel->params[p].name, kernel);
    return true;
}

PyObject *weft_py_values(const weft_py_site *site)
{
    PyObject *values = PyTuple_New(site->owner->count);
    for (int p = 0; values && p < site->owner->count; p++)
        PyTuple_SetItem(values, p, Py_NewRef(site->arrays[p].object ? site->arrays[p].object : Py_None));
    return values;
}

/* Leaves an int, a float or a complex. */
static bool look_at_number(weft_py_array *number, const weft_py_param *param, weft_argument *out)
{
    bool takes_array = param->rank || param->is_output;
    out->kind = WEFT_INTEGER;
    if (!takes_array && (PyFloat_Check(number->object) || PyLong_Check(number->object)))
        return true;
    PyObject *plain =
        PyObject_CallFunctionObjArgs(weft_py.as_number, number->object, takes_array ? Py_True : Py_False, NULL);
    if (plain)
        set_value(number, plain);
    return weft_py_done(plain);
}

/* An array that never changes may be part of a trace, and a kernel that updates it gets a copy. */
static bool prepare_immutable(weft_py_site *site, int p)
{
    weft_py_array *array = &site->arrays[p];
    PyObject *library = array->library->object;
    int is_traced =
        site->flags & WEFT_PY_MAY_TRACE ? weft_py_truth(WEFT_PY_CALL(library, is_traced, array->object)) : 0;
    site->tracer = is_traced > 0 ? array->library : NULL;
    if (is_traced || !site->owner->params[p].is_output)
        return is_traced >= 0;
    PyObject *copy = WEFT_PY_CALL(library, writable, array->object, p < site->owner->input_count ? Py_True : Py_False);
    if (copy)
        set_value(array, copy);
    return weft_py_done(copy);
}

static bool look(weft_py_site *site, int p)
{
    weft_py_array *array = &site->arrays[p];
    if (!weft_py_find_library(array))
        return false;
    if (!array->library)
        return look_at_number(array, &site->owner->params[p], &site->arguments[p]);
    return (array->library->is_mutable || prepare_immutable(site, p)) &&
           (site->tracer || weft_py_look(&site->place, array, site->owner->params[p].is_output, &site->arguments[p]));
}

static bool look_at_each(weft_py_site *site)
{
    site->place = (weft_py_place){0};
    for (int p = 0; p < site->owner->count && !site->tracer; p++)
        if (site->arrays[p].object && !look(site, p))
            return weft_py_blame(site->owner->params[p].name);
    return true;
}

static bool autocast(weft_py_site *site)
{
    PyObject *values = weft_py_values(site);
    PyObject *cast =
        values ? WEFT_PY_CALL(site->place.library->object, autocast, site->owner, values, site->place.like) : NULL;
    bool is_new = cast && cast != values;
    for (int p = 0; is_new && p < site->owner->count; p++)
        set_value(&site->arrays[p], PyList_GetItem(cast, p));
    Py_XDECREF(values);
    return weft_py_done(cast) && (!is_new || look_at_each(site));
}

static uint8_t mark_of(const weft_py_site *site, int p)
{
    return site->arrays[p].library && !site->is_made[p] ? (uint8_t)(site->arguments[p].type + 1) : 0;
}

/* Autocast changes nothing in a call whose types already agree with the kernel's. */
static bool has_agreed_types(const weft_py_site *site)
{
    for (int p = 0; p < site->owner->count; p++)
        if (site->owner->agreed_types[p] != mark_of(site, p))
            return false;
    return true;
}

bool weft_py_look_at_all(weft_py_site *site)
{
    if (!look_at_each(site))
        return false;
    const weft_py_library *library = site->place.library;
    if (!library || !library->has_streams || site->tracer || (site->flags & WEFT_PY_IS_BOUND) || has_agreed_types(site))
        return true;
    int may_cast = library->torch ? weft_py_truth(PyObject_CallNoArgs(library->torch->is_autocasting)) : 1;
    return may_cast > 0 ? autocast(site) : may_cast == 0;
}

PyObject *weft_py_trace(const weft_py_site *site)
{
    PyObject *values = weft_py_values(site);
    PyObject *result = values ? WEFT_PY_CALL(site->tracer->object, trace, site->owner, values) : NULL;
    Py_XDECREF(values);
    return result;
}

static bool is_asynchronous(const weft_py_place *place)
{
    return place->library->has_streams && place->device.type != DL_CPU;
}

static bool make_output(weft_py_site *site, int p)
{
    const weft_param *param = weft_kernel_param(site->kernel, p);
    weft_argument *argument = &site->arguments[p];
    argument->kind = WEFT_DENSE;
    argument->type = param->type;
    argument->rank = param->rank;
    bool is_dynamic = false;
    for (int axis = 0; axis < param->rank; axis++)
        is_dynamic |= (argument->dims[axis] = param->dims[axis]) < 0;
    weft_diag diag;
    if (is_dynamic && weft_kernel_shape(site->kernel, &site->call, p, argument->dims, &diag))
        return weft_py_raise(&diag);
    site->is_made[p] = true;
    return weft_py_allocate(&site->place, argument, &site->arrays[p]) || weft_py_blame(site->owner->params[p].name);
}

bool weft_py_complete(weft_py_site *site)
{
    weft_py_kernel *owner = site->owner;
    weft_py_place *place = &site->place;
    if (!place->library) {
        place->library = weft_py_default_library();
        place->device = (dl_device){DL_CPU, 0};
    }
    weft_family *family = place->library ? weft_py_family(owner, place->device, is_asynchronous(place)) : NULL;
    if (!family)
        return false;
    weft_diag diag;
    if (weft_family_kernel(family, site->arguments, owner->input_count,
                           site->flags & WEFT_PY_FIXED_SIZES ? WEFT_FIXED_SIZES : 0, &site->kernel, &diag))
        return weft_py_raise(&diag);
    site->call = (weft_call){.struct_bytes = sizeof site->call,
                             .arguments = site->arguments,
                             .argument_count = owner->input_count,
                             .stream = place->stream,
                             .flags = WEFT_CALL_POLL | (is_asynchronous(place) ? 0 : WEFT_CALL_WAIT)};
    for (int p = 0; p < owner->input_count; p++)
        if (!site->arrays[p].library &&
            !weft_py_take_number(site->arrays[p].object, weft_kernel_param(site->kernel, p), &site->arguments[p]))
            return false;
    for (int p = owner->input_count; p < owner->count; p++)
        if (!site->arrays[p].object && !make_output(site, p))
            return false;
    site->call.argument_count = owner->count;
    return true;
}

static bool note_write(const weft_py_array *array)
{
    const weft_py_library *library = array->library;
    if (!library->torch)
        return library->is_numpy || weft_py_done(WEFT_PY_CALL(library->object, note_write, array->object));
    PyObject *tensors = PyTuple_Pack(1, array->object);
    bool is_noted =
        tensors && weft_py_done(PyObject_CallFunctionObjArgs(library->torch->increment_versions, tensors, NULL));
    Py_XDECREF(tensors);
    return is_noted;
}

/* A workspace from the library's allocator follows its streams, and its graph captures. */
static bool take_workspace(weft_py_site *site)
{
    weft_diag diag;
    size_t bytes;
    PyThreadState *thread = PyEval_SaveThread();
    weft_status status = weft_kernel_workspace(site->kernel, &site->call, &bytes, &diag);
    PyEval_RestoreThread(thread);
    if (status || !bytes)
        return !status || weft_py_raise(&diag);
    weft_argument space = {.type = WEFT_U8, .rank = 1, .dims = {(int64_t)bytes}};
    weft_py_release(&site->workspace);
    if (!weft_py_allocate(&site->place, &space, &site->workspace))
        return false;
    site->call.workspace = space.data;
    site->call.workspace_bytes = bytes;
    return true;
}

bool weft_py_prepare(weft_py_site *site)
{
    bool is_bound = site->flags & WEFT_PY_IS_BOUND;
    for (int k = 0; k < site->owner->output_count; k++) {
        int p = site->owner->outputs[k];
        if ((is_bound || !site->is_made[p]) && !note_write(&site->arrays[p]))
            return false;
    }
    return is_bound || !is_asynchronous(&site->place) || take_workspace(site);
}

/* Leaves what a signal's handler raises as the thread's exception. */
static int was_interrupted(void *data)
{
    PyThreadState **thread = data;
    PyEval_RestoreThread(*thread);
    int has_raised = PyErr_CheckSignals();
    *thread = PyEval_SaveThread();
    return has_raised;
}

bool weft_py_launch(const weft_py_site *site)
{
    weft_diag diag;
    PyThreadState *thread = PyEval_SaveThread();
    weft_call call = site->call;
    call.stop = was_interrupted;
    call.stop_data = &thread;
    weft_status status = weft_kernel_launch(site->kernel, &call, &diag);
    PyEval_RestoreThread(thread);
    for (int p = 0; p < site->owner->count && !status; p++)
        site->owner->agreed_types[p] = mark_of(site, p);
    return !status || (!PyErr_Occurred() && weft_py_raise(&diag));
}

PyObject *weft_py_result(const weft_py_site *site, bool with_inputs)
{
    PyObject *outputs[WEFT_MAX_PARAMS];
    int count = 0;
    for (int k = 0; k < site->owner->output_count; k++)
        if (with_inputs || site->owner->outputs[k] >= site->owner->input_count)
            outputs[count++] = site->arrays[site->owner->outputs[k]].object;
    if (count <= 1)
        return Py_NewRef(count ? outputs[0] : Py_None);
    PyObject *result = PyTuple_New(count);
    for (int k = 0; result && k < count; k++)
        PyTuple_SetItem(result, k, Py_NewRef(outputs[k]));
    return result;
}
