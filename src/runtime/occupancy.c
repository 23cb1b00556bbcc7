#include "runtime/occupancy.h"

#include "target/target.h"

#include <limits.h>

enum {
    PARTITIONS = 4, /* A warp's registers all lie in one. */
    PARTITION_REGISTERS = 16384,
    REGISTER_GRAIN = 256 /* Of a warp's. */
};

static int64_t round_up(int64_t value, int64_t grain)
{
    return (value + grain - 1) / grain * grain;
}

static void apply_limit(weft_residency *found, int64_t blocks, const char *limit)
{
    if (blocks < found->blocks) {
        found->blocks = (int)blocks;
        found->limit = limit;
    }
}

weft_residency weft_cuda_residency(const weft_machine *machine, int threads, int registers, int64_t shared_bytes)
{
    const weft_occupancy_limits *chip = &weft_target_of(machine)->limits;
    int warps = (threads + machine->warp - 1) / machine->warp;
    int64_t warp_registers = round_up((int64_t)registers * machine->warp, REGISTER_GRAIN);
    int64_t block_bytes = round_up(shared_bytes + chip->reserved_shared_bytes, chip->shared_grain_bytes);

    weft_residency found = {.blocks = INT_MAX, .max_warps = chip->warps};
    apply_limit(&found, chip->warps / warps, "warps");
    if (warp_registers)
        apply_limit(&found, PARTITION_REGISTERS / warp_registers * PARTITIONS / warps, "registers");
    if (block_bytes) /* The largest block takes all that there is. */
        apply_limit(&found, (machine->shared_bytes + chip->reserved_shared_bytes) / block_bytes, "shared memory");
    apply_limit(&found, chip->blocks, "blocks");
    found.warps = found.blocks * warps;
    return found;
}
