#include "python/core.h"

weft_py_module weft_py;

bool weft_py_raise(const weft_diag *diag)
{
    PyObject *error =
        PyObject_CallFunction(weft_py.make_error, "iiiy", diag->status, diag->line, diag->column, diag->message);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

bool weft_py_refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(weft_py.argument_error, format, arguments);
    va_end(arguments);
    return false;
}

bool weft_py_blame(PyObject *name)
{
    if (!PyErr_ExceptionMatches(weft_py.argument_error))
        return false;
    PyObject *type, *error, *trace;
    PyErr_Fetch(&type, &error, &trace);
    weft_py_refuse("%S: %S", name, error);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(trace);
    return false;
}

int weft_py_truth(PyObject *result)
{
    int truth = result == Py_False ? 0 : result ? PyObject_IsTrue(result) : -1;
    Py_XDECREF(result);
    return truth;
}

bool weft_py_done(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

PyObject *weft_py_tuple(const int64_t *values, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int k = 0; tuple && k < count; k++) {
        PyObject *item = PyLong_FromLongLong(values[k]);
        if (!item || PyTuple_SetItem(tuple, k, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

void weft_py_free_object(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

bool weft_py_take_number(PyObject *number, const weft_param *param, weft_argument *out)
{
    const char *type = weft_type_name(param->type);
    if (PyComplex_Check(number)) {
        *out = weft_argument_complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
        return true;
    }
    if (!PyLong_Check(number) || (*type != 'i' && *type != 'u' && param->type != WEFT_BOOL)) {
        out->kind = WEFT_REAL;
        out->real = PyFloat_AsDouble(number);
        return out->real != -1 || !PyErr_Occurred();
    }
    out->kind = WEFT_INTEGER;
    out->integer = param->type == WEFT_U64 ? (int64_t)PyLong_AsUnsignedLongLong(number) : PyLong_AsLongLong(number);
    if (out->integer != -1 || !PyErr_Occurred())
        return true;
    PyErr_Clear();
    return weft_py_refuse("%s is %s, which cannot hold %S", param->name, type, number);
}
