#include "bwc/adapters/hdf5_library.h"

#include "base/arena.h"
#include "runtime/system.h"

#include <dlfcn.h>
#include <stdio.h>

#define SYMBOL(name, result, parameters) {#name, offsetof(hdf5, name)},

/* Each thread keeps its last answer. A library that has been loaded here stays at its address. */
const hdf5 *bwc_hdf5_at(void *code)
{
    static const weft_symbol symbols[] = {HDF5_SYMBOLS(SYMBOL)};
    static _Thread_local hdf5 functions;
    static _Thread_local void *known_code;
    if (code == known_code)
        return &functions;
    Dl_info caller;
    known_code = NULL;
    if (!dladdr(code, &caller) || weft_load_library("HDF5", (const char *[]){caller.dli_fname, NULL}, symbols,
                                                    WEFT_COUNT(symbols), &functions, NULL, NULL)) {
        fputs("bwc: the filter needs HDF5 1.10 or later, as a shared library\n", stderr);
        return NULL;
    }
    known_code = code;
    return &functions;
}

void bwc_hdf5_complain(const hdf5 *h5, const char *message)
{
    h5->H5Epush2(0, "hdf5_filter.c", "bwc", 0, *h5->H5E_ERR_CLS_g, *h5->H5E_PLINE_g, *h5->H5E_CANTFILTER_g, "bwc: %s",
                 message);
}
