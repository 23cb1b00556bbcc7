/* Ampere: cp.async, and mma.sync for bf16, TF32 and f64 and in larger shapes. */
#include "target/rows.h"

const weft_copy_op weft_cp_async = {.name = "cp.async",
                                    .from = WEFT_IN_GLOBAL,
                                    .to = WEFT_IN_SHARED,
                                    .completion = WEFT_BY_GROUP,
                                    .least_bytes = 4,
                                    .most_bytes = 16,
                                    .rate = 40};

static const weft_layout m16k32_bytes = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 4), WEFT_TWICE(M, 8), WEFT_TWICE(K, 16));
static const weft_layout n8k32_bytes = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 4), WEFT_TWICE(K, 16));
static const weft_layout m16k16_halves = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 2), WEFT_TWICE(M, 8), WEFT_TWICE(K, 8));
static const weft_layout n8k16_halves = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 2), WEFT_TWICE(K, 8));
const weft_layout weft_m16k8_words = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 1), WEFT_TWICE(M, 8), WEFT_TWICE(K, 4));
const weft_layout weft_n8k8_words = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 1), WEFT_TWICE(K, 4));
static const weft_layout m8k4_words = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 1));
static const weft_layout n8k4_words = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 1));

static const weft_tiling tilings[] = {
    {128, 256, 2, 4, 1.15, 64, 5, .resident = 0}, {128, 128, 2, 2, 1, 64, 4, .resident = 0},
    {128, 128, 2, 4, 0.95, 64, 4, .resident = 0}, {128, 64, 2, 2, 0.85, 64, 4, .resident = 0},
    {64, 128, 2, 2, 0.85, 64, 4, .resident = 0},  {64, 64, 2, 2, 0.7, 128, 4, .resident = 0},
    {32, 64, 1, 4, 0.4, 128, 4, .resident = 0},   {16, 128, 1, 4, 0.3, 128, 4, .resident = 0},
    {128, 16, 4, 1, 0.3, 128, 4, .resident = 0},  {32, 32, 2, 2, 0.3, 128, 4, .resident = 0},
    {16, 64, 1, 4, 0.25, 128, 4, .resident = 0},  {0}};

#define HALVES(type, spelling_)                                                                                     \
    {                                                                                                               \
        WEFT_MMA(16, 8, 16, type, type, F32), .layouts = {&m16k16_halves, &n8k16_halves, &weft_m16n8_accumulators}, \
                                              .loader = &weft_ldmatrix, .rate = 1024, .spelling = (spelling_),      \
                                              .tilings = tilings                                                    \
    }
#define BYTES(a, b, spelling_)                                                                              \
    {                                                                                                       \
        WEFT_MMA(16, 8, 32, a, b, I32), .layouts = {&m16k32_bytes, &n8k32_bytes, &weft_m16n8_accumulators}, \
                                        .loader = &weft_ldmatrix, .rate = 2048, .spelling = (spelling_),    \
                                        .tilings = tilings                                                  \
    }

const weft_matrix_op weft_ampere_mma[] = {HALVES(F16, "f32.f16.f16.f32"),
                                          HALVES(BF16, "f32.bf16.bf16.f32"),
                                          {WEFT_MMA(16, 8, 8, F32, F32, F32),
                                           .layouts = {&weft_m16k8_words, &weft_n8k8_words, &weft_m16n8_accumulators},
                                           .rate = 512, .spelling = "f32.tf32.tf32.f32", .tilings = tilings},
                                          BYTES(I8, I8, "s32.s8.s8.s32"),
                                          BYTES(I8, U8, "s32.s8.u8.s32"),
                                          BYTES(U8, I8, "s32.u8.s8.s32"),
                                          BYTES(U8, U8, "s32.u8.u8.s32"),
                                          {0}};

/* As on Hopper, one block multiplies while another waits at its barrier. Two of the largest fit only with a short K
 * block. */
static const weft_tiling f64_tilings[] = {{128, 64, 2, 2, 1, 64, 4, .resident = 2},
                                          {64, 128, 2, 2, 1, 64, 4, .resident = 2},
                                          {64, 64, 2, 2, 0.945, 128, 3, .resident = 2},
                                          {32, 64, 1, 4, 0.54, 128, 3, .resident = 2},
                                          {16, 128, 1, 4, 0.405, 128, 3, .resident = 2},
                                          {128, 16, 4, 1, 0.405, 128, 3, .resident = 2},
                                          {32, 32, 2, 2, 0.405, 128, 3, .resident = 2},
                                          {16, 64, 1, 4, 0.3375, 128, 3, .resident = 2},
                                          {0}};

/* The other chips of this generation take it too, but no faster than their scalar units. */
static const weft_matrix_op f64_mma[] = {{WEFT_MMA(8, 8, 4, F64, F64, F64),
                                          .layouts = {&m8k4_words, &n8k4_words, &weft_m8n8_accumulators}, .rate = 64,
                                          .scalar_rate = 32, .spelling = "f64.f64.f64.f64", .tilings = f64_tilings},
                                         {0}};

const weft_target weft_sm_80 = {.name = "sm_80",
                                .chip = WEFT_NVIDIA(80, 108, 163, 192, 40960), /* A100 */
                                .has_acquire_release = true,
                                .limits = {64, 32, 128, 1024},
                                .copies = {WEFT_AMPERE_COPIES},
                                .matrix_ops = {weft_ampere_mma, f64_mma},
                                .costs = &weft_h100_costs};

const weft_target weft_sm_86 = {.name = "sm_86",
                                .chip = WEFT_NVIDIA(86, 82, 99, 128, 6144), /* RTX 3090 */
                                .has_acquire_release = true,
                                .limits = {48, 16, 128, 1024},
                                .copies = {WEFT_AMPERE_COPIES},
                                .matrix_ops = {weft_ampere_mma},
                                .costs = &weft_h100_costs};

const weft_target weft_sm_87 = {.name = "sm_87",
                                .chip = WEFT_NVIDIA(87, 16, 163, 192, 4096), /* Orin */
                                .has_acquire_release = true,
                                .limits = {48, 16, 128, 1024},
                                .copies = {WEFT_AMPERE_COPIES},
                                .matrix_ops = {weft_ampere_mma},
                                .costs = &weft_h100_costs};
