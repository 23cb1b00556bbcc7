/* How many blocks of a launch fit on one CUDA multiprocessor at once. Needs no device. */
#ifndef WEFT_RUNTIME_OCCUPANCY_H
#define WEFT_RUNTIME_OCCUPANCY_H

#include "base/machine.h"

typedef struct weft_residency {
    int blocks, warps, max_warps;
    const char *limit; /* What runs out first: "warps", "registers", "shared memory" or "blocks". */
} weft_residency;

/* `registers` are a thread's, and `shared_bytes` a block's, both static and dynamic. */
weft_residency weft_cuda_residency(const weft_machine *machine, int threads, int registers, int64_t shared_bytes);

#endif
