/* Volta, and what came before it. Its own mma.sync, which gives each quarter of a warp a product, has no row. */
#include "target/rows.h"

const weft_target weft_before_volta = {.chip = WEFT_NVIDIA(0, 80, 48, 128, 6144),
                                       .limits = {64, 32, 256, 0},
                                       .copies = {[WEFT_COPY_PLAIN] = &weft_plain_copy},
                                       .costs = &weft_h100_costs};

const weft_target weft_sm_70 = {.name = "sm_70",
                                .chip = WEFT_NVIDIA(70, 80, 96, 128, 6144), /* V100 */
                                .has_acquire_release = true,
                                .limits = {64, 32, 256, 0},
                                .copies = {[WEFT_COPY_PLAIN] = &weft_plain_copy},
                                .costs = &weft_h100_costs};
