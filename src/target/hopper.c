/* Hopper: wgmma, TMA, and a larger mma.sync for f64.
 *
 * The costs, and the efficiencies of the larger tiles, are rounded and adjusted from a least-squares fit to the
 * logarithms of times on an H100: of 1,600 schedules for 57 products of f16, f32 and f64. Those for ping-pong,
 * epilogues, rereading and f64 by TMA are set by hand, from times of about 70 products on an H200. No other GPU has
 * been measured, so every target has these costs. */
#include "target/rows.h"

const weft_costs weft_h100_costs = {.launch_cycles = 1700,
                                    .cluster_cycles = 600,
                                    .stream_k_cycles = 7600,
                                    .store_cycles = 2400,
                                    .operation_cycles = 200,
                                    .hand_over_cycles = 750,
                                    .scalar_rate = 512,
                                    .memory_rate = 15,
                                    .join_rate = 19,
                                    .odd_rows = 4.6,
                                    .rereading = 1.4,
                                    .stream_k_pace = 1.035,
                                    .lone_stream_k_pace = 0.97,
                                    .scalar_stream_k_pace = 1.06,
                                    .idle_relief = 0.275};

/* A row of a box is as wide as its swizzle: 32, 64 or 128 bytes. */
static const weft_copy_op tma_load = {.name = "cp.async.bulk.tensor",
                                      .from = WEFT_IN_GLOBAL,
                                      .to = WEFT_IN_SHARED,
                                      .completion = WEFT_BY_MBARRIER,
                                      .least_bytes = 32,
                                      .most_bytes = WEFT_SWIZZLE_BYTES,
                                      .rate = 156};

static const weft_copy_op tma_store = {.name = "cp.async.bulk.tensor",
                                       .from = WEFT_IN_SHARED,
                                       .to = WEFT_IN_GLOBAL,
                                       .completion = WEFT_BY_GROUP,
                                       .least_bytes = 32,
                                       .most_bytes = WEFT_SWIZZLE_BYTES};

/* With TMA no warp waits for another. Otherwise one block multiplies while the other waits at its barrier. */
static const weft_tiling f64_tilings[] = {
    {128, 128, 4, 4, 1.06, 256, 3, 1, .by_tma = true}, {128, 64, 2, 2, 0.94, 128, 3, .resident = 2},
    {64, 128, 2, 2, 0.94, 128, 3, .resident = 2},      {64, 64, 2, 2, 1, 128, 3, .resident = 3},
    {32, 64, 1, 4, 0.54, 128, 3, .resident = 2},       {16, 128, 1, 4, 0.405, 128, 3, .resident = 2},
    {128, 16, 4, 1, 0.405, 128, 3, .resident = 2},     {32, 32, 2, 2, 0.405, 128, 3, .resident = 2},
    {16, 64, 1, 4, 0.3375, 128, 3, .resident = 2},     {0}};

const weft_matrix_op weft_hopper_f64_mma[] = {
    {WEFT_MMA(16, 8, 8, F64, F64, F64), .layouts = {&weft_m16k8_words, &weft_n8k8_words, &weft_m16n8_accumulators},
     .rate = 128, .spelling = "f64.f64.f64.f64", .tilings = f64_tilings},
    {0}};

#define FOUR_WARPS                          \
    {                                       \
        WEFT_WARP, 4, WEFT_AXIS_M, 16, NULL \
    }

static const weft_layout m64n8_accumulators = WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, N, 2), WEFT_TWICE(M, 8), FOUR_WARPS);
static const weft_layout m64k16_halves =
    WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 2), WEFT_TWICE(M, 8), WEFT_TWICE(K, 8), FOUR_WARPS);
static const weft_layout m64k8_words =
    WEFT_LAYOUT(WEFT_EIGHT_ROWS(M, K, 1), WEFT_TWICE(M, 8), WEFT_TWICE(K, 4), FOUR_WARPS);

#define TILING(m_, n_, warpgroups, efficiency_, ping_pong_)                                       \
    {                                                                                             \
        .m = (m_), .n = (n_), .warps_m = (warpgroups), .warps_n = 1, .efficiency = (efficiency_), \
        .ping_pong = (ping_pong_)                                                                 \
    }

static const weft_tiling tilings[] = {TILING(128, 256, 2, 0.965, false), TILING(256, 128, 2, 0.95, false),
                                      TILING(128, 208, 2, 0.84, false),  TILING(128, 192, 2, 0.94, false),
                                      TILING(192, 192, 3, 0.94, false),  TILING(128, 176, 2, 0.88, false),
                                      TILING(128, 160, 2, 0.85, false),  TILING(128, 128, 2, 0.89, false),
                                      TILING(256, 64, 2, 0.67, false),   TILING(64, 256, 1, 0.84, false),
                                      TILING(128, 64, 2, 0.645, false),  TILING(64, 128, 1, 0.69, false),
                                      TILING(64, 64, 1, 0.49, false),    TILING(256, 32, 2, 0.36, false),
                                      TILING(128, 32, 2, 0.27, false),   TILING(64, 32, 1, 0.23, false),
                                      TILING(128, 128, 1, 0.935, true),  TILING(128, 192, 1, 0.95, true),
                                      TILING(128, 128, 2, 0.92, true),   {0}};

#define WGMMA(k_, a, b, accumulators, a_in_registers, rate_, spelling_)                                   \
    .unit = WEFT_UNIT_WGMMA, .m = 64, .n = 8, .k = (k_), .most_n = 256,                                   \
    .types = {WEFT_##a, WEFT_##b, WEFT_##accumulators},                                                   \
    .memories = {WEFT_IN_SHARED, WEFT_IN_SHARED, WEFT_IN_REGISTERS},                                      \
    .layouts = {a_in_registers, NULL, &m64n8_accumulators}, .completion = WEFT_BY_GROUP, .rate = (rate_), \
    .spelling = (spelling_), .tilings = tilings

static const weft_matrix_op wgmma[] = {{WGMMA(16, F16, F16, F32, &m64k16_halves, 2048, "f32.f16.f16")},
                                       {WGMMA(16, BF16, BF16, F32, &m64k16_halves, 2048, "f32.bf16.bf16")},
                                       {WGMMA(8, F32, F32, F32, &m64k8_words, 1024, "f32.tf32.tf32")},
                                       {WGMMA(32, I8, I8, I32, NULL, 4096, "s32.s8.s8")},
                                       {WGMMA(32, I8, U8, I32, NULL, 4096, "s32.s8.u8")},
                                       {WGMMA(32, U8, I8, I32, NULL, 4096, "s32.u8.s8")},
                                       {WGMMA(32, U8, U8, I32, NULL, 4096, "s32.u8.u8")},
                                       {WGMMA(32, F8E4M3, F8E4M3, F32, NULL, 4096, "f32.e4m3.e4m3"), .truncates = true},
                                       {WGMMA(32, F8E4M3, F8E5M2, F32, NULL, 4096, "f32.e4m3.e5m2"), .truncates = true},
                                       {WGMMA(32, F8E5M2, F8E4M3, F32, NULL, 4096, "f32.e5m2.e4m3"), .truncates = true},
                                       {WGMMA(32, F8E5M2, F8E5M2, F32, NULL, 4096, "f32.e5m2.e5m2"), .truncates = true},
                                       {0}};

const weft_target weft_sm_90a = {
    .name = "sm_90a",
    .chip = WEFT_NVIDIA(90, 132, 227, 256, 51200), /* H100 */
    .is_specific = true,
    .has_acquire_release = true,
    .has_dependent_launch = true,
    .most_cluster_blocks = 8,
    .limits = {64, 32, 128, 1024},
    .copies = {WEFT_AMPERE_COPIES, [WEFT_COPY_TMA] = &tma_load, [WEFT_COPY_TMA_STORE] = &tma_store},
    .matrix_ops = {weft_ampere_mma, weft_hopper_f64_mma, wgmma},
    .costs = &weft_h100_costs};
