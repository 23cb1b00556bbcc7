/* weft._core: the path of a call from Python. python/weft/_core.pyi says what each part is for. */
#include "python/site.h"
#include "python/xla.h"

static PyObject *connect(PyObject *module, PyObject *arguments)
{
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &weft_py.argument_error, &weft_py.make_error, &weft_py.library_of,
                          &weft_py.as_number, &weft_py.any_numpy_array))
        return NULL;
    Py_INCREF(arguments); /* For good. */
    return Py_NewRef(Py_None);
}

static PyObject *view(PyObject *module, PyObject *arguments)
{
    (void)module;
    weft_py_array array = {0};
    weft_py_place place = {0};
    weft_argument seen;
    int is_written;
    if (!PyArg_ParseTuple(arguments, "Op", &array.object, &is_written) || !weft_py_find_library(&array))
        return NULL;
    if (!array.library)
        return PyErr_Format(PyExc_TypeError, "%R is no array", array.object);
    PyObject *result = NULL;
    if (weft_py_look(&place, &array, is_written, &seen))
        result =
            Py_BuildValue("ONNNO", weft_py.type_names[seen.type], weft_py_tuple(seen.dims, seen.rank),
                          seen.kind == WEFT_STRIDED && !weft_py_is_empty(&seen) ? weft_py_tuple(seen.strides, seen.rank)
                                                                                : Py_NewRef(Py_None),
                          PyLong_FromVoidPtr(seen.data), array.capsule ? array.capsule : Py_None);
    Py_XDECREF(array.capsule);
    return result;
}

static bool make_names(void)
{
#define WEFT_PY_INTERN(name)                                       \
    if (!(weft_py.names.name = PyUnicode_InternFromString(#name))) \
        return false;
    WEFT_PY_NAMES(WEFT_PY_INTERN)
#undef WEFT_PY_INTERN
    for (weft_type type = 0; weft_type_name(type); type++)
        if (!(weft_py.type_names[type] = PyUnicode_InternFromString(weft_type_name(type))))
            return false;
    return true;
}

static bool fill(PyObject *module)
{
    weft_py_index_types();
    if (!make_names() || !(weft_py.libraries = PyDict_New()) ||
        !(weft_py.kernel_type = PyType_FromSpec(&weft_py_kernel_spec)))
        return false;
    PyObject *site_type = PyType_FromSpec(&weft_py_site_spec);
    bool is_filled = site_type && PyModule_AddObjectRef(module, "Site", site_type) == 0 &&
                     PyModule_AddObjectRef(module, "Kernel", weft_py.kernel_type) == 0 &&
                     PyModule_AddIntConstant(module, "IS_BOUND", WEFT_PY_IS_BOUND) == 0 &&
                     PyModule_AddIntConstant(module, "FIXED_SIZES", WEFT_PY_FIXED_SIZES) == 0;
    Py_XDECREF(site_type);
    return is_filled;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyMethodDef functions[] = {{"connect", connect, METH_VARARGS, NULL},
                                      {"view", view, METH_VARARGS, NULL},
                                      {"xla_handler", weft_py_xla_handler, METH_O, NULL},
                                      {"xla_offer", weft_py_xla_offer, METH_VARARGS, NULL},
                                      {"xla_outline", weft_py_xla_outline, METH_VARARGS, NULL},
                                      {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weft._core", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
