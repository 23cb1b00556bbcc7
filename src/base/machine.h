/* What the compiler needs to know about a device. The runtime fills it in, or --arch names one. */
#ifndef WEFT_BASE_MACHINE_H
#define WEFT_BASE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { WEFT_DIALECT_C, WEFT_DIALECT_CUDA, WEFT_DIALECT_OPENCL, WEFT_DIALECT_HIP } weft_dialect_id;

enum { WEFT_AVX2_BYTES = 32, WEFT_AVX512_BYTES = 64 };

typedef struct weft_machine {
    weft_dialect_id dialect;
    int sm;                         /* CUDA: the compute capability, as 80 or 90; 90 is compiled as sm_90a. Else 0. */
    int units;                      /* Multiprocessors, compute units, or the CPU threads to use. */
    int warp;                       /* Threads that shuffle among each other: 32 or 64; 1 on OpenCL and the CPU. */
    int max_threads;                /* In a block; 1 on the CPU. */
    int64_t shared_bytes;           /* The most that one block may ask for; 0 on the CPU. */
    int simd_bytes, simd_registers; /* The CPU's vector registers; else 0. */
    int64_t l1_bytes, l2_bytes;     /* On the CPU, of one core. */
    bool compares_on_adders;        /* The CPU's min and max leave its multipliers free, as from AMD's Zen 3 on. */
    bool lacks_f64;                 /* An OpenCL device may. */
} weft_machine;

#endif
