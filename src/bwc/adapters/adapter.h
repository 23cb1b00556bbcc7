/* What libbwc and the HDF5 filter share: their callers have no way to name a device. */
#ifndef WEFT_BWC_ADAPTERS_ADAPTER_H
#define WEFT_BWC_ADAPTERS_ADAPTER_H

#include "runtime/system.h"

#include <weft/bwc.h>

static inline weft_status open_adapter_codec(weft_bwc **codec, weft_diag *diag)
{
    const char *target = weft_environment("WEFT_BWC_TARGET");
    weft_context *context;
    weft_status status = weft_context_open(target ? target : "cpu", 0, &context, diag);
    if (!status)
        status = weft_bwc_create(context, codec, diag);
    weft_context_destroy(context);
    return status;
}

#endif
