/* What the files of the architectures share. Each instruction stands in the file of the first one that has it.
 * The layouts follow the sections "Matrix Fragments for ..." of the PTX ISA. */
#ifndef WEFT_TARGET_ROWS_H
#define WEFT_TARGET_ROWS_H

#include "target/target.h"

#define WEFT_KIB(count) ((int64_t)(count) << 10)

#define WEFT_GPU(dialect_, sm_, units_, warp_, shared_kib, l1_kib, l2_kib)                               \
    {                                                                                                    \
        .dialect = (dialect_), .sm = (sm_), .units = (units_), .warp = (warp_), .max_threads = 1024,     \
        .shared_bytes = WEFT_KIB(shared_kib), .l1_bytes = WEFT_KIB(l1_kib), .l2_bytes = WEFT_KIB(l2_kib) \
    }
#define WEFT_NVIDIA(sm, units, shared_kib, l1_kib, l2_kib) \
    WEFT_GPU(WEFT_DIALECT_CUDA, sm, units, WEFT_WARP_THREADS, shared_kib, l1_kib, l2_kib)

/* Every fragment is made of matrices of 8 rows along `slow`. Four lanes share a row, each with `run` neighbours. */
#define WEFT_EIGHT_ROWS(slow, fast, run)                                                            \
    {WEFT_REGISTER, run, WEFT_AXIS_##fast, 1, "pair"}, {WEFT_LANE, 4, WEFT_AXIS_##fast, run, NULL}, \
    {                                                                                               \
        WEFT_LANE, 8, WEFT_AXIS_##slow, 1, NULL                                                     \
    }
#define WEFT_TWICE(axis, stride)                           \
    {                                                      \
        WEFT_REGISTER, 2, WEFT_AXIS_##axis, stride, "half" \
    }

/* The fields that every row of mma.sync has alike, and its shape and types. */
#define WEFT_MMA(m_, n_, k_, a, b, accumulators)                            \
    .unit = WEFT_UNIT_MMA, .m = (m_), .n = (n_), .k = (k_), .most_n = (n_), \
    .types = {WEFT_##a, WEFT_##b, WEFT_##accumulators},                     \
    .memories = {WEFT_IN_REGISTERS, WEFT_IN_REGISTERS, WEFT_IN_REGISTERS}, .completion = WEFT_IN_ORDER

/* generic.c */
extern const weft_copy_op weft_plain_copy;
extern const weft_target weft_avx2, weft_avx512, weft_neon, weft_opencl;
/* amd.c */
extern const weft_target weft_gfx90a, weft_gfx942, weft_gfx1010, weft_gfx1100;
/* volta.c */
extern const weft_target weft_before_volta, weft_sm_70;
/* turing.c */
extern const weft_copy_op weft_ldmatrix;
extern const weft_layout weft_m8n8_accumulators, weft_m16n8_accumulators;
extern const weft_target weft_sm_75;
/* ampere.c */
extern const weft_copy_op weft_cp_async;
extern const weft_layout weft_m16k8_words, weft_n8k8_words;
extern const weft_matrix_op weft_ampere_mma[];
extern const weft_target weft_sm_80, weft_sm_86, weft_sm_87;
/* ada.c */
extern const weft_target weft_sm_89;
/* hopper.c */
extern const weft_costs weft_h100_costs;
extern const weft_matrix_op weft_hopper_f64_mma[];
extern const weft_target weft_sm_90a;
/* blackwell.c */
extern const weft_target weft_sm_100, weft_sm_110, weft_sm_120;

#define WEFT_AMPERE_COPIES \
    [WEFT_COPY_PLAIN] = &weft_plain_copy, [WEFT_COPY_ASYNC] = &weft_cp_async, [WEFT_COPY_LDMATRIX] = &weft_ldmatrix

#endif
