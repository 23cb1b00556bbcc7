/* AMD's GPUs. Weft uses none of their matrix instructions, so they differ only in their chips. */
#include "target/rows.h"

#define AMD(units, wavefront, l1_kib, l2_kib) WEFT_GPU(WEFT_DIALECT_HIP, 0, units, wavefront, 64, l1_kib, l2_kib)

const weft_target weft_gfx90a = {.name = "gfx90a", .chip = AMD(110, 64, 16, 8192)};  /* One die of an MI250X */
const weft_target weft_gfx942 = {.name = "gfx942", .chip = AMD(304, 64, 32, 4096)};  /* MI300X */
const weft_target weft_gfx1010 = {.name = "gfx1010", .chip = AMD(20, 32, 16, 4096)}; /* RX 5700 XT */
const weft_target weft_gfx1100 = {.name = "gfx1100", .chip = AMD(48, 32, 32, 6144)}; /* RX 7900 XTX */
