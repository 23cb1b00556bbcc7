/* Blackwell. It lacks wgmma, and its own tcgen05 has no rows, so its products run on mma.sync. */
#include "target/rows.h"

#define BLACKWELL                                                                              \
    .has_acquire_release = true, .has_dependent_launch = true, .copies = {WEFT_AMPERE_COPIES}, \
    .matrix_ops = {weft_ampere_mma, weft_hopper_f64_mma}, .costs = &weft_h100_costs

const weft_target weft_sm_100 = {.name = "sm_100",
                                 .chip = WEFT_NVIDIA(100, 148, 227, 256, 129024), /* B200 */
                                 .limits = {64, 32, 128, 1024},
                                 BLACKWELL};

const weft_target weft_sm_110 = {.name = "sm_110",
                                 .chip = WEFT_NVIDIA(110, 148, 227, 256, 129024), /* Only its limits are its own. */
                                 .limits = {48, 24, 128, 1024},
                                 BLACKWELL};

const weft_target weft_sm_120 = {.name = "sm_120",
                                 .chip = WEFT_NVIDIA(120, 170, 99, 128, 98304), /* RTX 5090 */
                                 .limits = {48, 24, 128, 1024},
                                 BLACKWELL};
