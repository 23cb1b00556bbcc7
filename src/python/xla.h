/* Kernels in JAX's compiled functions: the handler of XLA's custom calls, and the tracing of a call for it. */
#ifndef WEFT_PYTHON_XLA_H
#define WEFT_PYTHON_XLA_H

#include "python/core.h"

/* Functions of the module. See _core.pyi. */
PyObject *weft_py_xla_handler(PyObject *module, PyObject *on_gpu);
PyObject *weft_py_xla_offer(PyObject *module, PyObject *arguments);
PyObject *weft_py_xla_outline(PyObject *module, PyObject *arguments);

#endif
