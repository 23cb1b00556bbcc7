/* One call: its values checked, its outputs made, and all of it in libweft's terms. The steps come in this order. */
#ifndef WEFT_PYTHON_SITE_H
#define WEFT_PYTHON_SITE_H

#include "python/kernel.h"

enum {
    WEFT_PY_MAY_TRACE = 1,
    WEFT_PY_IS_BOUND = 2, /* It is not autocast, since it would go on reading the copies. */
    WEFT_PY_FIXED_SIZES = 4
};

typedef struct weft_py_site {
    weft_py_kernel *owner;
    unsigned flags;
    /* For each parameter. An output that is yet to be made has no object. */
    weft_py_array *arrays;
    weft_argument *arguments;
    weft_py_place place;
    const weft_py_library *tracer; /* If set, the call is for this library to record. */
    bool is_made[WEFT_MAX_PARAMS];
    weft_kernel *kernel;
    weft_call call;
    weft_py_array workspace;
} weft_py_site;

typedef struct weft_py_room {
    weft_py_array arrays[WEFT_MAX_PARAMS];
    weft_argument arguments[WEFT_MAX_PARAMS];
} weft_py_room;

weft_py_site weft_py_begin(weft_py_kernel *owner, weft_py_array *arrays, weft_argument *arguments, unsigned flags);
bool weft_py_take_values(weft_py_site *site, PyObject *ordered, PyObject *named);
bool weft_py_look_at_all(weft_py_site *site);
PyObject *weft_py_trace(const weft_py_site *site);
bool weft_py_complete(weft_py_site *site); /* Finds the kernel, and makes the outputs. */
/* Tells the libraries what is about to be written. Unless the site is bound, takes a workspace from theirs. */
bool weft_py_prepare(weft_py_site *site);
bool weft_py_launch(const weft_py_site *site);
PyObject *weft_py_result(const weft_py_site *site, bool with_inputs); /* None, an array, or a tuple of them. */
void weft_py_end(weft_py_site *site);

PyObject *weft_py_values(const weft_py_site *site); /* A tuple, with None for an output that is yet to be made. */

extern PyType_Spec weft_py_site_spec;

#endif
