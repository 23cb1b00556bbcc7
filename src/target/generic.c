/* CPUs and OpenCL devices, for which Weft knows no special instruction. */
#include "target/rows.h"

const weft_copy_op weft_plain_copy = {.name = "ld, st",
                                      .from = WEFT_IN_GLOBAL,
                                      .to = WEFT_IN_SHARED,
                                      .completion = WEFT_IN_ORDER,
                                      .least_bytes = 1,
                                      .most_bytes = 16,
                                      .rate = 40};

#define CPU(vector_bytes, registers, l1_kib, l2_kib)                                                      \
    {                                                                                                     \
        .dialect = WEFT_DIALECT_C, .units = 8, .warp = 1, .max_threads = 1, .simd_bytes = (vector_bytes), \
        .simd_registers = (registers), .compares_on_adders = (vector_bytes) == WEFT_AVX512_BYTES,         \
        .l1_bytes = WEFT_KIB(l1_kib), .l2_bytes = WEFT_KIB(l2_kib)                                        \
    }

const weft_target weft_avx2 = {.name = "avx2", .chip = CPU(32, 16, 32, 512)};
const weft_target weft_avx512 = {.name = "avx512", .chip = CPU(64, 32, 32, 1024)};
const weft_target weft_neon = {.name = "neon", .chip = CPU(16, 32, 64, 1024)};

/* What nearly every OpenCL GPU offers. */
const weft_target weft_opencl = {.name = "opencl",
                                 .chip = {.dialect = WEFT_DIALECT_OPENCL,
                                          .units = 32,
                                          .warp = 1,
                                          .max_threads = 256,
                                          .shared_bytes = WEFT_KIB(32),
                                          .l1_bytes = WEFT_KIB(16),
                                          .l2_bytes = WEFT_KIB(2048)},
                                 .copies = {[WEFT_COPY_PLAIN] = &weft_plain_copy},
                                 .costs = &weft_h100_costs};
