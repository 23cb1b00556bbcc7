/* What all of the extension module shares.
 *
 * A function that gives a bool or a pointer fails with false or NULL, and has then raised an exception. */
#ifndef WEFT_PYTHON_CORE_H
#define WEFT_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <weft/weft.h>

/* The attributes that a call looks up, as interned strings. */
/* clang-format off */
#define WEFT_PY_NAMES(X)                                                                                      \
    X(__array_struct__) X(_current_level) X(autocast) X(check) X(device) X(dtype) X(empty) X(export)          \
    X(is_traced) X(nbytes) X(note_write) X(stream) X(trace) X(type_of) X(writable)
/* clang-format on */

#define WEFT_PY_FIELD(name) PyObject *name;
typedef struct weft_py_names {
    WEFT_PY_NAMES(WEFT_PY_FIELD)
} weft_py_names;
#undef WEFT_PY_FIELD

enum { WEFT_PY_MAX_TYPES = 32 };

/* Set once, as the package is imported. */
typedef struct weft_py_module {
    weft_py_names names;
    PyObject *type_names[WEFT_PY_MAX_TYPES];
    PyObject *argument_error, *make_error, *library_of, *as_number, *any_numpy_array; /* See `connect` in _core.pyi. */
    PyObject *libraries; /* From a type to the capsule of its weft_py_library, or to None. */
    PyObject *kernel_type;
} weft_py_module;

extern weft_py_module weft_py;

#define WEFT_PY_CALL(object, method, ...) PyObject_CallMethodObjArgs(object, weft_py.names.method, __VA_ARGS__, NULL)

/* These three raise an exception, and give false. */
bool weft_py_raise(const weft_diag *diag);
bool weft_py_refuse(const char *format, ...); /* An ArgumentError, formatted as by PyErr_Format. */
bool weft_py_blame(PyObject *name);           /* Puts a name before the message of the ArgumentError that is raised. */

/* These two take a new reference, or NULL for a failure. */
int weft_py_truth(PyObject *result); /* 1, 0, or -1 for a failure. */
bool weft_py_done(PyObject *result);

PyObject *weft_py_tuple(const int64_t *values, int count);
void weft_py_free_object(PyObject *object); /* The last step of a type's tp_dealloc. */

/* Puts an int or a float in the form that the parameter takes. */
bool weft_py_take_number(PyObject *number, const weft_param *param, weft_argument *out);

#endif
