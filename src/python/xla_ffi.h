/* The layouts of XLA's foreign function interface, version 0.1, as far as a handler without state needs them. Later
 * minor versions only add fields. */
#ifndef WEFT_PYTHON_XLA_FFI_H
#define WEFT_PYTHON_XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 1, XLA_METADATA_EXTENSION = 1, XLA_ARRAY_ATTRIBUTE = 1, XLA_S64 = 5 };
enum { XLA_INVALID_ARGUMENT = 3, XLA_NOT_FOUND = 5, XLA_EXHAUSTED = 8, XLA_OUT_OF_RANGE = 11, XLA_INTERNAL = 13 };

typedef struct xla_header {
    size_t struct_bytes;
    const struct xla_extension *extension;
} xla_header;

typedef struct xla_version {
    xla_header header;
    int major, minor;
} xla_version;

typedef struct xla_extension { /* XLA asks for a handler's metadata by calling it with one. */
    size_t struct_bytes;
    int type;
    const struct xla_extension *next;
    struct xla_metadata {
        size_t struct_bytes;
        xla_version version;
        uint32_t traits;
    } * metadata;
} xla_extension;

typedef struct xla_buffer {
    xla_header header;
    int type;
    void *data;
    int64_t rank;
    const int64_t *dims;
} xla_buffer;

typedef struct xla_buffers {
    xla_header header;
    int64_t count;
    const int *kinds;
    const xla_buffer *const *items;
} xla_buffers;

typedef struct xla_array {
    int type;
    size_t count;
    const void *items;
} xla_array;

typedef struct xla_new_error {
    xla_header header;
    const char *message;
    int code;
} xla_new_error;

typedef struct xla_query {
    xla_header header;
    void *context;
    union {
        void *stream;
        int32_t device;
    };
} xla_query;

typedef struct xla_api { /* Each function gives NULL, or an error for the handler to return. */
    xla_header header;
    xla_version version;
    const void *internal;
    void *(*make_error)(xla_new_error *error);
    void *unused[3];
    void *(*get_stream)(xla_query *query);
    void *also_unused[12];
    void *(*get_device)(xla_query *query);
} xla_api;

typedef struct xla_frame {
    xla_header header;
    const xla_api *api;
    void *context;
    int stage;
    xla_buffers inputs, outputs;
    struct {
        xla_header header;
        int64_t count;
        const int *kinds;
        const void *names;
        const void *const *values;
    } attributes;
} xla_frame;

#endif
