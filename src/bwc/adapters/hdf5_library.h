/* The functions of whichever HDF5 calls the filter, 1.10 or later. A process may hold several, as it does with the
 * wheels of h5py and netCDF4, and each knows only its own identifiers. */
#ifndef WEFT_BWC_ADAPTERS_HDF5_LIBRARY_H
#define WEFT_BWC_ADAPTERS_HDF5_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int64_t hid;
enum { HDF5_FLOAT_CLASS = 1, HDF5_LITTLE_ENDIAN = 0, HDF5_BIG_ENDIAN = 1, HDF5_USER_FILL = 2 };
enum { HDF5_REVERSE = 0x100, HDF5_SHUFFLE = 2, HDF5_MAX_RANK = 32, HDF5_CLASS_VERSION = 1 };

#define HDF5_SYMBOLS(X)                                                                                   \
    X(H5Pget_chunk, int, (hid, int, uint64_t *))                                                          \
    X(H5Pget_nfilters, int, (hid))                                                                        \
    X(H5Pget_filter2, int, (hid, unsigned, unsigned *, size_t *, unsigned *, size_t, char *, unsigned *)) \
    X(H5Pmodify_filter, int, (hid, int, unsigned, size_t, const unsigned *))                              \
    X(H5Pfill_value_defined, int, (hid, int *))                                                           \
    X(H5Pget_fill_value, int, (hid, hid, void *))                                                         \
    X(H5Tget_class, int, (hid))                                                                           \
    X(H5Tget_order, int, (hid))                                                                           \
    X(H5Tget_size, size_t, (hid))                                                                         \
    X(H5Tget_precision, size_t, (hid))                                                                    \
    X(H5Tget_ebias, size_t, (hid))                                                                        \
    X(H5allocate_memory, void *, (size_t, bool))                                                          \
    X(H5free_memory, int, (void *))                                                                       \
    X(H5Epush2, int, (hid, const char *, const char *, unsigned, hid, hid, hid, const char *, ...))       \
    X(H5E_ERR_CLS_g, hid, )                                                                               \
    X(H5E_PLINE_g, hid, )                                                                                 \
    X(H5E_CANTFILTER_g, hid, )
#define HDF5_MEMBER(name, result, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct hdf5 {
    HDF5_SYMBOLS(HDF5_MEMBER)
} hdf5;

/* The library whose code is at this address. Returns NULL if it is no shared HDF5, and says so on standard error. */
const hdf5 *bwc_hdf5_at(void *code);

/* On its stack of errors, which its next call clears. */
void bwc_hdf5_complain(const hdf5 *h5, const char *message);

#endif
