/* What the processor and the operating system say about this machine. */
#ifndef WEFT_RUNTIME_HOST_H
#define WEFT_RUNTIME_HOST_H

#include "runtime/cache.h"
#include "runtime/device.h"

int weft_host_cores(void);            /* Those that the process may run on, within its cgroups' quota. */
int64_t weft_host_memory_bytes(void); /* Likewise. */

/* Fills in all but machine.units. Returns a digest of the model and its features, which -march=native depends on. */
weft_key weft_host_describe(weft_device_info *info);

#endif
