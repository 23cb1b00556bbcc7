/* All kernels of one bwc_real, and on a GPU their entries. */
#ifndef WEFT_BWC_KERNELS_ENTRIES_H
#define WEFT_BWC_KERNELS_ENTRIES_H

#include "bwc/kernels/blocks.h"
#include "bwc/kernels/bytes.h"
#include "bwc/kernels/corrections.h"
#include "bwc/kernels/cuts.h"
#include "bwc/kernels/gaps.h"
#include "bwc/kernels/headers.h"
#include "bwc/kernels/patches.h"
#include "bwc/kernels/strands.h"
#include "bwc/kernels/volume.h"

#ifdef BWC_SINGLE
#define BWC_OWN_KERNELS(X) BWC_REAL_KERNELS(X) BWC_SINGLE_KERNELS(X)
#else
#define BWC_OWN_KERNELS(X) BWC_REAL_KERNELS(X) BWC_DOUBLE_KERNELS(X)
#endif

#ifdef BWC_ON_GPU
#define BWC_ENTRY(enumerator, function, job_type, member)                                          \
    extern "C" __global__ void __launch_bounds__(BWC_GROUP_THREADS, 4)                             \
        bwc_##function(const job_type job, i64 items, const bwc_tables *tables)                    \
    {                                                                                              \
        enum { WORDS = sizeof tables->member / sizeof(u32) };                                      \
        __shared__ u32 near[WORDS];                                                                \
        if (WORDS > 1) {                                                                           \
            for (int k = threadIdx.x; k < WORDS; k += BWC_GROUP_THREADS)                           \
                near[k] = ((const u32 *)&tables->member)[k];                                       \
            __syncthreads();                                                                       \
        }                                                                                          \
        i64 item = (i64)blockIdx.x * (BWC_GROUP_THREADS / BWC_WARP) + threadIdx.x / BWC_WARP;      \
        bwc_team team = {(int)(threadIdx.x % BWC_WARP), WORDS > 1 ? bwc_in_register(near) : near}; \
        if (item < items)                                                                          \
            function(&job, item, team);                                                            \
    }
BWC_OWN_KERNELS(BWC_ENTRY)

#define BWC_WIDE_ENTRY(enumerator, function, job_type, member)                                                      \
    extern "C" __global__ void __launch_bounds__(BWC_WIDE_THREADS, BWC_WIDE_GROUPS_PER_UNIT * 4 / sizeof(bwc_real)) \
        bwc_##function(const job_type job, i64, const bwc_tables *)                                                 \
    {                                                                                                               \
        function(&job, blockIdx.x);                                                                                 \
    }
BWC_WIDE_KERNELS(BWC_WIDE_ENTRY)
#endif
#endif
