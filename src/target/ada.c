/* Ada, of which Weft uses what Ampere has. */
#include "target/rows.h"

const weft_target weft_sm_89 = {.name = "sm_89",
                                .chip = WEFT_NVIDIA(89, 128, 99, 128, 73728), /* RTX 4090 */
                                .has_acquire_release = true,
                                .limits = {48, 24, 128, 1024},
                                .copies = {WEFT_AMPERE_COPIES},
                                .matrix_ops = {weft_ampere_mma},
                                .costs = &weft_h100_costs};
