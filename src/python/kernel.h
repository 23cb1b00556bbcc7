/* The base of the class Kernel: what a call needs to know of it. */
#ifndef WEFT_PYTHON_KERNEL_H
#define WEFT_PYTHON_KERNEL_H

#include "python/array.h"

typedef struct weft_py_param {
    PyObject *name; /* Borrowed from the kernel's places. */
    int rank;
    bool is_output;
} weft_py_param;

typedef struct weft_py_kernel {
    PyObject_HEAD PyObject *places; /* From a parameter's name to its number. */
    int count, input_count, output_count;
    weft_py_param *params;
    uint8_t outputs[WEFT_MAX_PARAMS];      /* The parameters, in the order in which they are returned. */
    uint8_t agreed_types[WEFT_MAX_PARAMS]; /* Of the last call: 1 more than each given array's type, or 0. */
    struct weft_py_known_family *families;
} weft_py_kernel;

extern PyType_Spec weft_py_kernel_spec;

/* The family lasts as long as the kernel. */
weft_family *weft_py_family(weft_py_kernel *kernel, dl_device device, bool is_asynchronous);

#endif
