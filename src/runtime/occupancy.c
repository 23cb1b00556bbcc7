/* The limits are those of the CUDA programming guide's table of compute capabilities. */
#include "runtime/occupancy.h"

#include "base/arena.h"

#include <limits.h>

enum {
    PARTITIONS = 4, /* A warp's registers all lie in one. */
    PARTITION_REGISTERS = 16384,
    REGISTER_GRAIN = 256 /* Of a warp's. */
};

/* A row holds until the next. */
static const struct generation {
    int sm, max_warps, max_blocks, shared_grain_bytes, reserved_shared_bytes;
} generations[] = {
    {70, 64, 32, 256, 0},    {75, 32, 16, 256, 0},    {80, 64, 32, 128, 1024},  {86, 48, 16, 128, 1024},
    {89, 48, 24, 128, 1024}, {90, 64, 32, 128, 1024}, {110, 48, 24, 128, 1024},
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
    const struct generation *chip = generations;
    while (chip + 1 < generations + WEFT_COUNT(generations) && chip[1].sm <= machine->sm)
        chip++;
    int warps = (threads + machine->warp - 1) / machine->warp;
    int64_t warp_registers = round_up((int64_t)registers * machine->warp, REGISTER_GRAIN);
    int64_t block_bytes = round_up(shared_bytes + chip->reserved_shared_bytes, chip->shared_grain_bytes);

    weft_residency found = {.blocks = INT_MAX, .max_warps = chip->max_warps};
    apply_limit(&found, chip->max_warps / warps, "warps");
    if (warp_registers)
        apply_limit(&found, PARTITION_REGISTERS / warp_registers * PARTITIONS / warps, "registers");
    if (block_bytes) /* The largest block takes all that there is. */
        apply_limit(&found, (machine->shared_bytes + chip->reserved_shared_bytes) / block_bytes, "shared memory");
    apply_limit(&found, chip->max_blocks, "blocks");
    found.warps = found.blocks * warps;
    return found;
}
