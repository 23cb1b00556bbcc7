/* PyTorch's tensors, at the cost of a few of its C functions. Whatever is out of the ordinary goes to the checks of
 * the class PyTorch in _arrays.py, which say what is wrong. */
#ifndef WEFT_PYTHON_TORCH_H
#define WEFT_PYTHON_TORCH_H

#include "python/array.h"

/* The fields of `Accessors` in _arrays.py, in their order. */
typedef struct weft_py_torch {
    const dl_exchange *exchange;
    PyObject *plain_types, *dtypes, *forward_ad, *watchers, *operator_watchers;
    PyObject *requires_grad, *is_neg, *is_conj, *data_ptr;
    PyObject *is_grad_enabled, *is_autocasting, *increment_versions, *current_gpu, *empty_on_cpu, *empty_on_gpu;
} weft_py_torch;

bool weft_py_find_torch(PyObject *library, const weft_py_torch **out); /* Sets NULL if it has no accessors. */

bool weft_py_torch_look(weft_py_place *place, const weft_py_array *array, bool is_written, weft_argument *out,
                        dl_device *device);
/* Gives false without an exception where the library's own `empty` is needed. */
bool weft_py_torch_allocate(weft_py_place *place, PyObject *shape, weft_argument *argument, weft_py_array *out);

typedef enum {
    WEFT_PY_FAILED = -1,
    WEFT_PY_PLAIN,
    WEFT_PY_NEEDS_GRADIENT, /* And is plain otherwise. */
    WEFT_PY_SPECIAL
} weft_py_verdict;

/* Whether a tensor is no more than the values in its memory. If it is not special, this describes it. */
weft_py_verdict weft_py_torch_judge(weft_py_place *place, const weft_py_array *array, weft_argument *out,
                                    dl_device *device);
/* Whether anything would miss an operator's call that went past the dispatcher: 1, 0, or -1 for a failure. */
int weft_py_torch_watches_operators(const weft_py_torch *torch);

#endif
