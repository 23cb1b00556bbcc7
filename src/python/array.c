#include "python/array.h"

#include "python/torch.h"

/* What NumPy's __array_struct__ holds. */
typedef struct array_interface {
    int two, rank;
    char kind;
    int element_bytes, flags;
    const Py_intptr_t *shape, *strides;
    void *data;
} array_interface;

enum { NUMPY_WRITEABLE = 0x400, DL_CODES = 16, MOST_ELEMENT_BYTES = 16 };

static uint8_t type_numbers[DL_CODES][MOST_ELEMENT_BYTES + 1]; /* One more than a weft_type, or 0. */

void weft_py_index_types(void)
{
    static const struct {
        const char *start;
        int code;
    } kinds[] = {{"bool", DL_BOOL}, {"bf", DL_BFLOAT}, {"f8e4m3", DL_E4M3FN}, {"f8e5m2", DL_E5M2},
                 {"f", DL_FLOAT},   {"i", DL_INT},     {"u", DL_UINT},        {"c", DL_COMPLEX}};
    for (weft_type type = 0; weft_type_name(type); type++) {
        size_t k = 0;
        while (strncmp(weft_type_name(type), kinds[k].start, strlen(kinds[k].start)) != 0)
            k++;
        type_numbers[kinds[k].code][weft_type_bytes(type)] = (uint8_t)(type + 1);
    }
}

static int flag_of(PyObject *library, const char *name)
{
    return weft_py_truth(PyObject_GetAttrString(library, name));
}

/* A library lasts as long as the process. */
static PyObject *describe_library(PyObject *object)
{
    int is_numpy = flag_of(object, "is_numpy"), is_mutable = is_numpy < 0 ? -1 : flag_of(object, "is_mutable");
    int has_streams = is_mutable < 0 ? -1 : flag_of(object, "has_streams");
    const weft_py_torch *torch;
    if (has_streams < 0 || !weft_py_find_torch(object, &torch))
        return NULL;
    weft_py_library *library = PyMem_Malloc(sizeof *library);
    if (!library)
        return PyErr_NoMemory();
    *library = (weft_py_library){Py_NewRef(object), is_numpy, is_mutable, has_streams, torch};
    return PyCapsule_New(library, NULL, NULL);
}

bool weft_py_find_library(weft_py_array *array)
{
    static const PyObject *last_type; /* The dict keeps it alive. */
    static const weft_py_library *last_library;
    PyObject *type = (PyObject *)Py_TYPE(array->object);
    array->library = last_library;
    if (type == last_type)
        return true;
    PyObject *known = PyDict_GetItemWithError(weft_py.libraries, type);
    if (!known) {
        PyObject *object = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(weft_py.library_of, type, NULL);
        known = !object || object == Py_None ? Py_XNewRef(object) : describe_library(object);
        Py_XDECREF(object);
        bool is_stored = known && PyDict_SetItem(weft_py.libraries, type, known) == 0;
        Py_XDECREF(known);
        if (!is_stored)
            return false;
    }
    array->library = last_library = known == Py_None ? NULL : PyCapsule_GetPointer(known, NULL);
    last_type = type;
    return true;
}

const weft_py_library *weft_py_default_library(void)
{
    weft_py_array array = {.object = weft_py.any_numpy_array};
    return weft_py_find_library(&array) ? array.library : NULL;
}

void weft_py_release(weft_py_array *array)
{
    Py_CLEAR(array->capsule);
    Py_CLEAR(array->object);
}

PyObject *weft_py_device_name(dl_device device)
{
    if (device.type == DL_CPU)
        return PyUnicode_FromString("cpu");
    return PyUnicode_FromFormat("%s:%d", device.type == DL_CUDA ? "cuda" : "hip", device.index);
}

static bool parse_device(PyObject *name, dl_device *out)
{
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL), *colon = text ? strchr(text, ':') : NULL;
    *out = colon ? (dl_device){*text == 'c' ? DL_CUDA : DL_ROCM, (int32_t)strtol(colon + 1, NULL, 10)}
                 : (dl_device){DL_CPU, 0};
    return text != NULL;
}

static bool refuse_place(const weft_py_place *place, const weft_py_library *library, dl_device device, bool is_there)
{
    PyObject *ours = is_there ? PyObject_GetAttrString(library->object, "name") : weft_py_device_name(device);
    PyObject *theirs = !ours      ? NULL
                       : is_there ? PyObject_GetAttrString(place->library->object, "name")
                                  : weft_py_device_name(place->device);
    if (theirs)
        weft_py_refuse(is_there ? "it is from %S, whose streams are not those of %S"
                                : "it is on %S, but an earlier array is on %S",
                       ours, theirs);
    Py_XDECREF(ours);
    Py_XDECREF(theirs);
    return false;
}

bool weft_py_join(weft_py_place *place, const weft_py_array *array, dl_device device)
{
    if (!place->like) {
        place->library = array->library;
        place->like = array->object;
        place->device = device;
        const weft_py_torch *torch = array->library->torch;
        return !torch || device.type == DL_CPU ||
               torch->exchange->current_stream(device.type, device.index, &place->stream) == 0;
    }
    bool is_there = device.type == place->device.type && device.index == place->device.index;
    return (is_there && (device.type == DL_CPU || array->library->object == place->library->object)) ||
           refuse_place(place, array->library, device, is_there);
}

static bool check_rank(int rank)
{
    return (unsigned)rank <= WEFT_MAX_RANK || weft_py_refuse("it has %d axes, and the most is %d", rank, WEFT_MAX_RANK);
}

bool weft_py_take_tensor(const dl_tensor *tensor, weft_argument *out)
{
    int bytes = tensor->bits / 8;
    bool is_plain =
        tensor->lanes == 1 && tensor->code < DL_CODES && tensor->bits % 8 == 0 && bytes <= MOST_ELEMENT_BYTES;
    if (!is_plain || !type_numbers[tensor->code][bytes])
        return weft_py_refuse("Weft has no type for DLPack's type %d, of %d x %d bits", tensor->code, tensor->lanes,
                              tensor->bits);
    if (!check_rank(tensor->rank))
        return false;
    out->kind = tensor->strides ? WEFT_STRIDED : WEFT_DENSE;
    out->type = type_numbers[tensor->code][bytes] - 1;
    out->rank = tensor->rank;
    out->data = tensor->data ? tensor->data + tensor->offset_bytes : NULL;
    for (int axis = 0; axis < tensor->rank; axis++) {
        out->dims[axis] = tensor->shape[axis];
        out->strides[axis] = tensor->strides ? tensor->strides[axis] : 0;
    }
    return true;
}

static bool take_interface(const array_interface *array, bool is_written, weft_argument *out)
{
    if (is_written && !(array->flags & NUMPY_WRITEABLE))
        return weft_py_refuse("it is written, but the array is read-only");
    if (!check_rank(array->rank))
        return false;
    out->kind = WEFT_STRIDED;
    out->rank = array->rank;
    out->data = array->data;
    int shift = __builtin_ctz((unsigned)array->element_bytes);
    bool is_whole = true;
    for (int axis = 0; axis < array->rank; axis++) {
        out->dims[axis] = array->shape[axis];
        out->strides[axis] = array->strides[axis] >> shift;
        is_whole &= array->shape[axis] == 1 || !(array->strides[axis] & (array->element_bytes - 1));
    }
    return is_whole || weft_py_is_empty(out) || weft_py_refuse("its strides are not whole elements; pass a copy");
}

/* DLPack would refuse NumPy's read-only arrays, and those of ml_dtypes. */
static bool look_at_numpy(const weft_py_array *array, bool is_written, weft_argument *out)
{
    PyObject *dtype = PyObject_GetAttr(array->object, weft_py.names.dtype);
    PyObject *type = dtype ? WEFT_PY_CALL(array->library->object, type_of, dtype) : NULL;
    PyObject *capsule = type ? PyObject_GetAttr(array->object, weft_py.names.__array_struct__) : NULL;
    const array_interface *interface = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    if (interface)
        out->type = (weft_type)PyLong_AsLong(type);
    bool is_taken = interface && take_interface(interface, is_written, out);
    Py_XDECREF(capsule);
    Py_XDECREF(type);
    Py_XDECREF(dtype);
    return is_taken;
}

static bool take_capsule(PyObject *capsule, bool is_written, weft_argument *out)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return weft_py_take_tensor(PyCapsule_GetPointer(capsule, "dltensor"), out);
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return weft_py_refuse("its __dlpack__ gave %R, which is no unused DLPack capsule", capsule);
    const dl_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->major != DL_MAJOR)
        return weft_py_refuse("it comes in DLPack %u.%u, and Weft reads version %d", managed->major, managed->minor,
                              DL_MAJOR);
    if (is_written && (managed->flags & DL_READ_ONLY))
        return weft_py_refuse("it is written, but the array is read-only");
    if (is_written && (managed->flags & DL_IS_COPIED))
        return weft_py_refuse("it is written, but its library shares only a copy of it");
    return weft_py_take_tensor(&managed->tensor, out);
}

static bool look_at_export(weft_py_place *place, weft_py_array *array, bool is_written, weft_argument *out)
{
    PyObject *library = array->library->object, *name = WEFT_PY_CALL(library, device, array->object), *stream = NULL;
    dl_device device;
    if (name && parse_device(name, &device) && weft_py_join(place, array, device))
        stream = place->like == array->object ? WEFT_PY_CALL(library, stream, name) : PyLong_FromVoidPtr(place->stream);
    if (stream) {
        place->stream = PyLong_AsVoidPtr(stream);
        Py_CLEAR(array->capsule);
        if (!PyErr_Occurred())
            array->capsule =
                WEFT_PY_CALL(library, export, array->object, name, stream, is_written ? Py_True : Py_False);
    }
    /* What an immutable library lets a kernel write is new, though it may call it read-only. */
    bool is_taken =
        stream && array->capsule && take_capsule(array->capsule, is_written && array->library->is_mutable, out);
    Py_XDECREF(stream);
    Py_XDECREF(name);
    return is_taken;
}

bool weft_py_look(weft_py_place *place, weft_py_array *array, bool is_written, weft_argument *out)
{
    if (array->library->is_numpy)
        return weft_py_join(place, array, (dl_device){DL_CPU, 0}) && look_at_numpy(array, is_written, out);
    if (!array->library->torch)
        return look_at_export(place, array, is_written, out);
    dl_device device;
    return weft_py_torch_look(place, array, is_written, out, &device) && weft_py_join(place, array, device);
}

bool weft_py_allocate(weft_py_place *place, weft_argument *argument, weft_py_array *out)
{
    PyObject *shape = weft_py_tuple(argument->dims, argument->rank);
    if (!shape)
        return false;
    bool is_made = place->library->torch && weft_py_torch_allocate(place, shape, argument, out);
    if (!is_made && !PyErr_Occurred()) {
        out->object = WEFT_PY_CALL(place->library->object, empty, shape, weft_py.type_names[argument->type],
                                   place->like ? place->like : Py_None);
        is_made = out->object && weft_py_find_library(out) &&
                  (out->library ? weft_py_look(place, out, true, argument)
                                : weft_py_refuse("its library has made %R, which is no array", out->object));
    }
    Py_DECREF(shape);
    return is_made;
}
