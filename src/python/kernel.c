#include "python/kernel.h"

#include "python/site.h"
#include "python/torch.h"

typedef struct weft_py_known_family {
    struct weft_py_known_family *next;
    dl_device device;
    bool is_asynchronous;
    PyObject *handle;
    weft_family *family;
} known_family;

weft_family *weft_py_family(weft_py_kernel *kernel, dl_device device, bool is_asynchronous)
{
    for (const known_family *known = kernel->families; known; known = known->next)
        if (known->device.type == device.type && known->device.index == device.index &&
            known->is_asynchronous == is_asynchronous)
            return known->family;
    PyObject *handle = PyObject_CallMethod((PyObject *)kernel, "_family", "NO", weft_py_device_name(device),
                                           is_asynchronous ? Py_True : Py_False);
    PyObject *address = handle ? PyObject_GetAttrString(handle, "address") : NULL;
    weft_family *family = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    known_family *known = family ? PyMem_Malloc(sizeof *known) : NULL;
    if (!known) {
        Py_XDECREF(handle);
        return family ? (weft_family *)PyErr_NoMemory() : NULL;
    }
    *known = (known_family){kernel->families, device, is_asynchronous, handle, family};
    kernel->families = known;
    return family;
}

static bool take_param(weft_py_kernel *kernel, PyObject *facts, int p)
{
    weft_py_param *param = &kernel->params[p];
    int is_input, position;
    if (!PyArg_ParseTuple(facts, "Uipi", &param->name, &param->rank, &is_input, &position))
        return false;
    kernel->input_count += is_input;
    param->is_output = position >= 0 && position < WEFT_MAX_PARAMS;
    if (param->is_output) {
        kernel->outputs[position] = (uint8_t)p;
        kernel->output_count++;
    }
    PyObject *place = PyLong_FromLong(p);
    bool is_taken = place && PyDict_SetItem(kernel->places, param->name, place) == 0;
    Py_XDECREF(place);
    return is_taken;
}

static int init(PyObject *self, PyObject *ordered, PyObject *named)
{
    (void)named;
    weft_py_kernel *kernel = (weft_py_kernel *)self;
    Py_ssize_t count = PyTuple_Size(ordered);
    if (kernel->places || count > WEFT_MAX_PARAMS) {
        PyErr_SetString(PyExc_TypeError, "a kernel is made once, by its program");
        return -1;
    }
    if (!(kernel->places = PyDict_New()))
        return -1;
    if (!(kernel->params = PyMem_Calloc((size_t)count, sizeof *kernel->params))) {
        PyErr_NoMemory();
        return -1;
    }
    for (; kernel->count < count; kernel->count++)
        if (!take_param(kernel, PyTuple_GetItem(ordered, kernel->count), kernel->count))
            return -1;
    return 0;
}

static void destroy(PyObject *self)
{
    weft_py_kernel *kernel = (weft_py_kernel *)self;
    for (known_family *known; (known = kernel->families); PyMem_Free(known)) {
        kernel->families = known->next;
        Py_DECREF(known->handle);
    }
    Py_XDECREF(kernel->places);
    PyMem_Free(kernel->params);
    weft_py_free_object(self);
}

static PyObject *call(PyObject *self, PyObject *ordered, PyObject *named)
{
    weft_py_room room;
    weft_py_site site = weft_py_begin((weft_py_kernel *)self, room.arrays, room.arguments, WEFT_PY_MAY_TRACE);
    PyObject *result = NULL;
    if (weft_py_take_values(&site, ordered, named) && weft_py_look_at_all(&site)) {
        if (site.tracer)
            result = weft_py_trace(&site);
        else if (weft_py_complete(&site) && weft_py_prepare(&site) && weft_py_launch(&site))
            result = weft_py_result(&site, true);
    }
    weft_py_end(&site);
    return result;
}

/* Looks at an operator's inputs, as far as they are what its schema says and need nothing of the dispatcher. */
static weft_py_verdict judge_inputs(weft_py_site *site, PyObject *are_tensors)
{
    weft_py_place *place = &site->place;
    weft_py_verdict worst = WEFT_PY_PLAIN;
    for (int p = 0; p < site->owner->input_count; p++) {
        weft_py_array *array = &site->arrays[p];
        if (PyTuple_GetItem(are_tensors, p) != Py_True) {
            if (!PyFloat_CheckExact(array->object) && !PyLong_CheckExact(array->object))
                return WEFT_PY_SPECIAL;
            site->arguments[p].kind = WEFT_INTEGER;
            continue;
        }
        if (!weft_py_find_library(array))
            return WEFT_PY_FAILED;
        if (!array->library || !array->library->torch)
            return WEFT_PY_SPECIAL;
        dl_device device;
        weft_py_verdict verdict = weft_py_torch_judge(place, array, &site->arguments[p], &device);
        if (verdict == WEFT_PY_FAILED || verdict == WEFT_PY_SPECIAL)
            return verdict;
        if (!weft_py_join(place, array, device))
            return weft_py_blame(site->owner->params[p].name), WEFT_PY_FAILED;
        worst = verdict > worst ? verdict : worst;
    }
    int is_watched = place->like ? weft_py_torch_watches_operators(place->library->torch) : 1;
    return is_watched < 0 ? WEFT_PY_FAILED : is_watched ? WEFT_PY_SPECIAL : worst;
}

static PyObject *operate(PyObject *self, PyObject *const *arguments, Py_ssize_t count)
{
    weft_py_kernel *kernel = (weft_py_kernel *)self;
    if (count != 2 || !PyTuple_Check(arguments[0]) || !PyTuple_Check(arguments[1]) ||
        PyTuple_Size(arguments[0]) != kernel->input_count || PyTuple_Size(arguments[1]) != kernel->input_count)
        return Py_NewRef(Py_False);
    weft_py_room room;
    weft_py_site site = weft_py_begin(kernel, room.arrays, room.arguments, 0);
    for (int p = 0; p < kernel->input_count; p++)
        site.arrays[p].object = Py_NewRef(PyTuple_GetItem(arguments[1], p));
    weft_py_verdict verdict = judge_inputs(&site, arguments[0]);
    PyObject *result = NULL;
    if (verdict > WEFT_PY_PLAIN)
        result = PyBool_FromLong(verdict == WEFT_PY_NEEDS_GRADIENT);
    else if (verdict == WEFT_PY_PLAIN && weft_py_complete(&site) && weft_py_prepare(&site) && weft_py_launch(&site))
        result = weft_py_result(&site, false);
    weft_py_end(&site);
    return result;
}

static PyMethodDef methods[] = {{"_operate", (PyCFunction)(void (*)(void))operate, METH_FASTCALL, NULL}, {0}};

static PyType_Slot slots[] = {{Py_tp_new, PyType_GenericNew}, {Py_tp_init, init},
                              {Py_tp_dealloc, destroy},       {Py_tp_call, call},
                              {Py_tp_methods, methods},       {0}};

PyType_Spec weft_py_kernel_spec = {"weft._core.Kernel", sizeof(weft_py_kernel), 0,
                                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
