/* Hands every function that Weft calls to the real OpenCL loader, unless opencl.c has its own. */
#include "runtime/opencl.h"

#include <dlfcn.h>
#include <string.h>

/* No function has more than nine parameters, and all are integers or pointers. */
#define PARAMETERS \
    intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g, intptr_t h, intptr_t i
#define FORWARD(result, name, parameters)                                 \
    intptr_t real_##name(PARAMETERS)                                      \
    {                                                                     \
        intptr_t (*function)(PARAMETERS);                                 \
        void *address = dlsym(dlopen(REAL_OPENCL, RTLD_NOW), "cl" #name); \
        memcpy(&function, &address, sizeof address);                      \
        return function(a, b, c, d, e, f, g, h, i);                       \
    }                                                                     \
    __attribute__((weak, alias("real_" #name))) intptr_t cl##name(PARAMETERS);

WEFT_OPENCL_FUNCTIONS(FORWARD)
