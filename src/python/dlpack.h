/* The layouts of DLPack 1, as its specification gives them. */
#ifndef WEFT_PYTHON_DLPACK_H
#define WEFT_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_ROCM = 10, DL_ROCM_HOST = 11 };
enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_COMPLEX = 5,
    DL_BOOL = 6,
    DL_E4M3FN = 10,
    DL_E5M2 = 12
};
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

typedef struct dl_device {
    int32_t type, index;
} dl_device;

typedef struct dl_tensor { /* An unversioned capsule's contents begin with one. */
    char *data;
    dl_device device;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t offset_bytes;
} dl_tensor;

typedef struct dl_versioned { /* Another major version may change all that follows the deleter. */
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* What a type's __dlpack_c_exchange_api__ holds. The functions give 0, or raise an exception. */
typedef struct dl_exchange {
    uint32_t major, minor;
    const struct dl_exchange *older;
    void *allocate, *export_managed, *import_managed;
    int (*describe)(void *array, dl_tensor *out); /* Its shape and strides last until Python runs again. */
    int (*current_stream)(int32_t device_type, int32_t index, void **out);
} dl_exchange;

#endif
