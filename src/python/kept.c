/* A site that Python keeps: to repeat it as a bound call, or to hand it to libweft's other functions. */
#include "python/site.h"
#include "python/torch.h"

typedef struct guard {
    PyObject *storage_bytes; /* The bound method `nbytes` of a tensor's storage, or NULL. */
    long long bytes;
} guard;

typedef struct kept_site {
    PyObject_HEAD weft_py_site site;
    guard *guards;
} kept_site;

static void destroy(PyObject *self)
{
    kept_site *kept = (kept_site *)self;
    PyObject_GC_UnTrack(self);
    if (kept->site.owner) {
        weft_py_end(&kept->site);
        for (int p = 0; p < kept->site.owner->count; p++)
            Py_XDECREF(kept->guards[p].storage_bytes);
        Py_DECREF(kept->site.owner);
    }
    PyMem_Free(kept->site.arguments);
    weft_py_free_object(self);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    const weft_py_site *site = &((kept_site *)self)->site;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(site->owner);
    for (int p = 0; site->owner && p < site->owner->count; p++)
        Py_VISIT(site->arrays[p].object);
    return 0;
}

static long long storage_bytes(const guard *watch)
{
    PyObject *bytes = PyObject_CallNoArgs(watch->storage_bytes);
    long long value = bytes ? PyLong_AsLongLong(bytes) : -1;
    Py_XDECREF(bytes);
    return value;
}

/* A storage that is freed and allocated again may get its old address, with fewer bytes. */
static bool watch_storage(const weft_py_array *array, guard *watch)
{
    PyObject *storage = PyObject_CallMethod(array->library->object, "storage", "O", array->object);
    watch->storage_bytes = storage ? PyObject_GetAttr(storage, weft_py.names.nbytes) : NULL;
    Py_XDECREF(storage);
    return watch->storage_bytes && (watch->bytes = storage_bytes(watch)) >= 0;
}

static bool keep_arrays(kept_site *kept)
{
    weft_py_site *site = &kept->site;
    for (int p = 0; p < site->owner->count; p++) {
        weft_py_array *array = &site->arrays[p];
        if (array->library && array->library->torch &&
            !(weft_py_look(&site->place, array, site->owner->params[p].is_output, &site->arguments[p]) &&
              watch_storage(array, &kept->guards[p])))
            return weft_py_blame(site->owner->params[p].name);
    }
    return true;
}

static PyObject *create(PyTypeObject *type, PyObject *ordered, PyObject *named)
{
    (void)named;
    weft_py_kernel *owner;
    PyObject *their_ordered, *their_named;
    unsigned flags;
    if (!PyArg_ParseTuple(ordered, "O!O!O!I", weft_py.kernel_type, &owner, &PyTuple_Type, &their_ordered, &PyDict_Type,
                          &their_named, &flags))
        return NULL;
    kept_site *kept = (kept_site *)PyType_GenericAlloc(type, 0);
    if (!kept)
        return NULL;
    weft_argument *arguments =
        PyMem_Calloc((size_t)owner->count, sizeof *arguments + sizeof(weft_py_array) + sizeof(guard));
    if (!arguments) {
        Py_DECREF(kept);
        return PyErr_NoMemory();
    }
    weft_py_array *arrays = (weft_py_array *)(arguments + owner->count);
    kept->guards = (guard *)(arrays + owner->count);
    kept->site =
        weft_py_begin((weft_py_kernel *)Py_NewRef((PyObject *)owner), arrays, arguments, flags & ~WEFT_PY_MAY_TRACE);
    if (weft_py_take_values(&kept->site, their_ordered, their_named) && weft_py_look_at_all(&kept->site) &&
        weft_py_complete(&kept->site) && (!(flags & WEFT_PY_IS_BOUND) || keep_arrays(kept)))
        return (PyObject *)kept;
    Py_DECREF(kept);
    return NULL;
}

static bool is_same(const weft_argument *a, const weft_argument *b)
{
    bool same = a->data == b->data && a->type == b->type && a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->dims[axis] == b->dims[axis] && a->strides[axis] == b->strides[axis];
    return same;
}

/* Checks what cannot be pinned. */
static bool check_array(kept_site *kept, weft_py_place *place, int p)
{
    weft_py_array *array = &kept->site.arrays[p];
    bool is_written = kept->site.owner->params[p].is_output;
    weft_argument now;
    dl_device device;
    if (!array->library || !array->library->torch)
        return !is_written || !array->library || !array->library->is_numpy || weft_py_look(place, array, true, &now);
    if (!weft_py_torch_look(place, array, is_written, &now, &device))
        return false;
    long long bytes = storage_bytes(&kept->guards[p]);
    return bytes >= 0 && ((bytes == kept->guards[p].bytes && is_same(&now, &kept->site.arguments[p])) ||
                          weft_py_refuse("its memory, shape or type has changed since it was bound; bind it again"));
}

static PyObject *repeat(PyObject *self, PyObject *ordered, PyObject *named)
{
    kept_site *kept = (kept_site *)self;
    weft_py_site *site = &kept->site;
    if (PyTuple_Size(ordered) || (named && PyDict_Size(named)))
        return PyErr_Format(PyExc_TypeError, "a bound call takes no arguments");
    weft_py_place place = {0};
    for (int p = 0; p < site->owner->count; p++)
        if (!check_array(kept, &place, p))
            return weft_py_blame(site->owner->params[p].name), NULL;
    return weft_py_prepare(site) && weft_py_launch(site) ? weft_py_result(site, true) : NULL;
}

static PyObject *prepare(PyObject *self, PyObject *unused)
{
    (void)unused;
    return weft_py_prepare(&((kept_site *)self)->site) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_kernel(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr(((kept_site *)self)->site.kernel);
}

static PyObject *get_call(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr(&((kept_site *)self)->site.call);
}

static PyObject *get_values(PyObject *self, void *unused)
{
    (void)unused;
    return weft_py_values(&((kept_site *)self)->site);
}

static PyMethodDef methods[] = {{"prepare", prepare, METH_NOARGS, NULL}, {0}};
static PyGetSetDef attributes[] = {{.name = "kernel", .get = get_kernel},
                                   {.name = "call", .get = get_call},
                                   {.name = "values", .get = get_values},
                                   {0}};

static PyType_Slot slots[] = {{Py_tp_new, create},
                              {Py_tp_dealloc, destroy},
                              {Py_tp_traverse, traverse},
                              {Py_tp_call, repeat},
                              {Py_tp_methods, methods},
                              {Py_tp_getset, attributes},
                              {0}};

PyType_Spec weft_py_site_spec = {"weft._core.Site", sizeof(kept_site), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
