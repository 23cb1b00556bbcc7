/* Devices for tests. A case that needs a missing one is skipped, unless WEFT_REQUIRE_GPU says that CUDA must work. */
#ifndef WEFT_TESTS_SUPPORT_DEVICES_H
#define WEFT_TESTS_SUPPORT_DEVICES_H

#include "runtime/device.h"
#include "support/test.h"

#include <stdlib.h>

static inline weft_device *open_or_skip(weft_dialect_id dialect)
{
    weft_device *device;
    weft_diag diag;
    if (weft_device_open(dialect, 0, 0, &device, &diag) == WEFT_OK)
        return device;
    if (dialect == WEFT_DIALECT_C || (dialect == WEFT_DIALECT_CUDA && getenv("WEFT_REQUIRE_GPU")))
        fail_msg("%s", diag.message);
    skip();
    return NULL;
}

/* Device memory that holds a copy of `values`, or zeros if that is NULL. */
static inline void *device_array(weft_device *device, const void *values, size_t bytes)
{
    weft_diag diag;
    void *address;
    assert_ok(weft_device_allocate(device, bytes, &address, &diag));
    assert_ok(values ? weft_device_upload(device, address, values, bytes, NULL, &diag)
                     : weft_device_fill(device, address, 0, bytes, NULL, &diag));
    return address;
}

/* A case for each dialect, which it finds with dialect_of(state). */
#define on_dialect(test, dialect)                                   \
    {                                                               \
#test " on " #dialect, test, NULL, NULL, &(weft_dialect_id) \
        {                                                           \
            WEFT_DIALECT_##dialect                                  \
        }                                                           \
    }
#define on_every_dialect(test) \
    on_dialect(test, C), on_dialect(test, OPENCL), on_dialect(test, CUDA), on_dialect(test, HIP)

static inline weft_dialect_id dialect_of(void **state)
{
    return *(weft_dialect_id *)*state;
}

#endif
