/* Turing: mma.sync for f16 and for bytes, and ldmatrix. */
#include "target/rows.h"

const weft_layout weft_m8n8_accumulators = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, N, 2));
const weft_layout weft_m16n8_accumulators = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, N, 2), WEFT_TWICE(M, 8));

static const weft_layout m8k8_halves = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 2));
static const weft_layout m16k8_halves = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 2), WEFT_TWICE(M, 8));
static const weft_layout n8k8_halves = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 2));
static const weft_layout m8k16_bytes = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 4));
static const weft_layout n8k16_bytes = WEFT_LAYOUT(WEFT_EIGHT_ROWS(N, K, 4));

const weft_copy_op weft_ldmatrix = {.name = "ldmatrix",
                                    .from = WEFT_IN_SHARED,
                                    .to = WEFT_IN_REGISTERS,
                                    .completion = WEFT_IN_ORDER,
                                    .least_bytes = 16,
                                    .most_bytes = 16,
                                    .layout = &m8k8_halves};

/* The next K block waits in registers, so there are two slots. A large tile leaves no room for a second block in 64
 * KiB, so it has eight warps. The efficiencies are estimates. */
static const weft_tiling tilings[] = {{128, 256, 2, 4, 1, 64, 2, .resident = 0},
                                      {128, 128, 2, 4, 0.9, 64, 2, .resident = 0},
                                      {128, 64, 2, 2, 0.8, 64, 2, .resident = 0},
                                      {64, 128, 2, 2, 0.8, 64, 2, .resident = 0},
                                      {64, 64, 2, 2, 0.65, 64, 2, .resident = 0},
                                      {32, 64, 1, 4, 0.4, 128, 2, .resident = 0},
                                      {16, 128, 1, 4, 0.3, 64, 2, .resident = 0},
                                      {128, 16, 4, 1, 0.3, 64, 2, .resident = 0},
                                      {32, 32, 2, 2, 0.3, 128, 2, .resident = 0},
                                      {16, 64, 1, 4, 0.25, 128, 2, .resident = 0},
                                      {0}};

#define BYTES(a, b, spelling_)                                                                           \
    {                                                                                                    \
        WEFT_MMA(8, 8, 16, a, b, I32), .layouts = {&m8k16_bytes, &n8k16_bytes, &weft_m8n8_accumulators}, \
                                       .loader = &weft_ldmatrix, .rate = 1024, .scalar_rate = 64,        \
                                       .spelling = (spelling_), .tilings = tilings                       \
    }

static const weft_matrix_op mma[] = {
    {WEFT_MMA(16, 8, 8, F16, F16, F32), .layouts = {&m16k8_halves, &n8k8_halves, &weft_m16n8_accumulators},
     .loader = &weft_ldmatrix, .rate = 512, .scalar_rate = 64, .spelling = "f32.f16.f16.f32", .tilings = tilings},
    BYTES(I8, I8, "s32.s8.s8.s32"),
    BYTES(I8, U8, "s32.s8.u8.s32"),
    BYTES(U8, I8, "s32.u8.s8.s32"),
    BYTES(U8, U8, "s32.u8.u8.s32"),
    {0}};

const weft_target weft_sm_75 = {.name = "sm_75",
                                .chip = WEFT_NVIDIA(75, 40, 64, 96, 4096), /* T4 */
                                .has_acquire_release = true,
                                .limits = {32, 16, 256, 0},
                                .copies = {[WEFT_COPY_PLAIN] = &weft_plain_copy, [WEFT_COPY_LDMATRIX] = &weft_ldmatrix},
                                .matrix_ops = {mma},
                                .costs = &weft_h100_costs};
