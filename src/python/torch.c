#include "python/torch.h"

bool weft_py_find_torch(PyObject *library, const weft_py_torch **out)
{
    *out = NULL;
    PyObject *accessors = PyObject_GetAttrString(library, "accessors"),
             *capsule; /* Kept, since torch borrows from it. */
    if (!accessors || accessors == Py_None)
        return weft_py_done(accessors);
    weft_py_torch torch;
    if (!PyArg_ParseTuple(accessors, "OO!O!OO!O!OOOOOOOOOO", &capsule, &PyTuple_Type, &torch.plain_types, &PyTuple_Type,
                          &torch.dtypes, &torch.forward_ad, &PyTuple_Type, &torch.watchers, &PyTuple_Type,
                          &torch.operator_watchers, &torch.requires_grad, &torch.is_neg, &torch.is_conj,
                          &torch.data_ptr, &torch.is_grad_enabled, &torch.is_autocasting, &torch.increment_versions,
                          &torch.current_gpu, &torch.empty_on_cpu, &torch.empty_on_gpu) ||
        !(torch.exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api")))
        return false;
    while (torch.exchange && torch.exchange->major != DL_MAJOR)
        torch.exchange = torch.exchange->older;
    if (!torch.exchange || !torch.exchange->describe)
        return true;
    weft_py_torch *kept = PyMem_Malloc(sizeof *kept);
    if (!kept)
        return weft_py_done(PyErr_NoMemory());
    *kept = torch;
    *out = kept;
    return true;
}

static int any_says_so(PyObject *functions)
{
    int found = 0;
    for (Py_ssize_t k = PyTuple_Size(functions); k-- && !found;)
        found = weft_py_truth(PyObject_CallNoArgs(PyTuple_GetItem(functions, k)));
    return found;
}

int weft_py_torch_watches_operators(const weft_py_torch *torch)
{
    return any_says_so(torch->operator_watchers);
}

/* Finds, once for a call, whether a tracer, a mode or forward-mode differentiation is at work. */
static bool ask_mode(weft_py_place *place, const weft_py_torch *torch)
{
    if (place->torch_mode != WEFT_PY_UNASKED)
        return true;
    PyObject *level = PyObject_GetAttr(torch->forward_ad, weft_py.names._current_level);
    int is_watched = !level ? -1 : PyLong_AsLong(level) >= 0 ? 1 : any_says_so(torch->watchers);
    Py_XDECREF(level);
    place->torch_mode = is_watched ? WEFT_PY_WATCHED : WEFT_PY_EAGER;
    return is_watched >= 0;
}

/* Raises nothing: the library's check has better words for a failure. */
static bool describe(const weft_py_array *array, weft_argument *out, dl_device *device, bool *is_complex)
{
    dl_tensor tensor;
    if (array->library->torch->exchange->describe(array->object, &tensor) != 0 || !weft_py_take_tensor(&tensor, out)) {
        PyErr_Clear();
        return false;
    }
    int type = tensor.device.type;
    *device = type == DL_CUDA_HOST || type == DL_ROCM_HOST || type == DL_CPU ? (dl_device){DL_CPU, 0} : tensor.device;
    *is_complex = tensor.code == DL_COMPLEX;
    return (device->type == DL_CPU || type == DL_CUDA || type == DL_ROCM) && (out->data || weft_py_is_empty(out));
}

static int says(PyObject *tensor, PyObject *method)
{
    return weft_py_truth(PyObject_CallFunctionObjArgs(method, tensor, NULL));
}

weft_py_verdict weft_py_torch_judge(weft_py_place *place, const weft_py_array *array, weft_argument *out,
                                    dl_device *device)
{
    const weft_py_torch *torch = array->library->torch;
    PyObject *tensor = array->object, *type = (PyObject *)Py_TYPE(tensor);
    bool is_complex;
    if (!ask_mode(place, torch))
        return WEFT_PY_FAILED;
    if (place->torch_mode == WEFT_PY_WATCHED ||
        (type != PyTuple_GetItem(torch->plain_types, 0) && type != PyTuple_GetItem(torch->plain_types, 1)) ||
        !describe(array, out, device, &is_complex))
        return WEFT_PY_SPECIAL;
    int is_lazy = says(tensor, torch->is_neg);
    if (!is_lazy && is_complex)
        is_lazy = says(tensor, torch->is_conj);
    if (is_lazy)
        return is_lazy < 0 ? WEFT_PY_FAILED : WEFT_PY_SPECIAL;
    descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(torch->requires_grad), Py_tp_descr_get);
    int needs = weft_py_truth(get(torch->requires_grad, tensor, type));
    if (needs > 0)
        needs = weft_py_truth(PyObject_CallNoArgs(torch->is_grad_enabled));
    return needs < 0 ? WEFT_PY_FAILED : needs ? WEFT_PY_NEEDS_GRADIENT : WEFT_PY_PLAIN;
}

bool weft_py_torch_look(weft_py_place *place, const weft_py_array *array, bool is_written, weft_argument *out,
                        dl_device *device)
{
    weft_py_verdict verdict = weft_py_torch_judge(place, array, out, device);
    if (verdict == WEFT_PY_PLAIN || verdict == WEFT_PY_FAILED)
        return verdict == WEFT_PY_PLAIN;
    bool is_complex;
    return weft_py_done(WEFT_PY_CALL(array->library->object, check, array->object, is_written ? Py_True : Py_False)) &&
           (describe(array, out, device, &is_complex) || weft_py_refuse("PyTorch cannot share its memory"));
}

static bool is_current(const weft_py_torch *torch, dl_device device)
{
    if (device.type == DL_CPU)
        return true;
    PyObject *index = PyObject_CallNoArgs(torch->current_gpu);
    bool is_same = index && PyLong_AsLong(index) == device.index;
    Py_XDECREF(index);
    return is_same;
}

bool weft_py_torch_allocate(weft_py_place *place, PyObject *shape, weft_argument *argument, weft_py_array *out)
{
    const weft_py_torch *torch = place->library->torch;
    if (place->torch_mode != WEFT_PY_EAGER || !is_current(torch, place->device))
        return false;
    int64_t steps[WEFT_MAX_RANK], step = 1;
    for (int axis = argument->rank; axis--; step *= argument->dims[axis] ? argument->dims[axis] : 1)
        steps[axis] = step;
    PyObject *strides = weft_py_tuple(steps, argument->rank), *dtype = PyTuple_GetItem(torch->dtypes, argument->type);
    PyObject *empty = place->device.type == DL_CPU ? torch->empty_on_cpu : torch->empty_on_gpu;
    out->object = strides && dtype ? PyObject_CallFunctionObjArgs(empty, shape, strides, dtype, NULL) : NULL;
    out->library = place->library;
    Py_XDECREF(strides);
    PyObject *address = out->object ? PyObject_CallFunctionObjArgs(torch->data_ptr, out->object, NULL) : NULL;
    argument->data = address ? PyLong_AsVoidPtr(address) : NULL;
    return weft_py_done(address);
}
