/* Seeing the arrays of any library in place. The classes of _arrays.py do what is rare, or slow in any case. */
#ifndef WEFT_PYTHON_ARRAY_H
#define WEFT_PYTHON_ARRAY_H

#include "python/core.h"
#include "python/dlpack.h"

typedef struct weft_py_library {
    PyObject *object; /* The Library, which several types of array may share. */
    bool is_numpy, is_mutable, has_streams;
    const struct weft_py_torch *torch; /* Else NumPy's array interface or __dlpack__ is used. */
} weft_py_library;

/* What the arrays of one call have in common. It starts as zeros, and the first array sets it. */
typedef struct weft_py_place {
    const weft_py_library *library;
    PyObject *like;   /* That array, borrowed. */
    dl_device device; /* DL_CPU, DL_CUDA or DL_ROCM. */
    void *stream;
    enum { WEFT_PY_UNASKED, WEFT_PY_EAGER, WEFT_PY_WATCHED } torch_mode;
} weft_py_place;

typedef struct weft_py_array {
    PyObject *object;
    const weft_py_library *library; /* NULL for what is no array. */
    PyObject *capsule;              /* NULL, or what keeps an export valid. */
} weft_py_array;

void weft_py_index_types(void);
bool weft_py_find_library(weft_py_array *array);
const weft_py_library *weft_py_default_library(void); /* For a call without arrays. */
void weft_py_release(weft_py_array *array);

bool weft_py_join(weft_py_place *place, const weft_py_array *array, dl_device device);
/* Checks an array, and joins it to the place. */
bool weft_py_look(weft_py_place *place, weft_py_array *array, bool is_written, weft_argument *out);
/* Makes a dense array at the place, of the argument's type and dims, and sets the argument's data. */
bool weft_py_allocate(weft_py_place *place, weft_argument *argument, weft_py_array *out);

bool weft_py_take_tensor(const dl_tensor *tensor, weft_argument *out);
PyObject *weft_py_device_name(dl_device device);

static inline bool weft_py_is_empty(const weft_argument *array)
{
    for (int axis = 0; axis < array->rank; axis++)
        if (!array->dims[axis])
            return true;
    return false;
}

#endif
