/* What the pattern of a warp's addresses costs, in global, shared and constant memory. */
#include "base/arena.h"
#include "probe/experiments.h"

enum { TABLE_WORDS = 256, GATHERS_PER_THREAD = 4 }; /* As in experiments.cu. */
enum { WARP = WEFT_LAB_WARP, WARP_BITS = 5, THREADS_PER_UNIT = 8192, TILE_ROUNDS = 64, TABLE_STEPS = 1000 };

static uint32_t gathered(const weft_lab_kernel *kernel, uint32_t index)
{
    uint64_t unwrapped = (uint64_t)index << kernel->knob;
    return (uint32_t)(unwrapped % kernel->count + unwrapped / kernel->count);
}

void weft_probe_strides(weft_lab *lab, weft_finding *finding)
{
    for (int bits = 0; bits <= WARP_BITS; bits++) {
        weft_lab_kernel gather =
            weft_lab_kernel_named(lab, "gather", WEFT_LAB_WORDS / GATHERS_PER_THREAD, WEFT_LAB_WORDS, bits);
        double microseconds = weft_lab_time_kernel(lab, &gather, gathered, WEFT_LAB_WORDS);
        weft_add_figure(finding, weft_giga_per_second(2.0 * WEFT_LAB_WORDS * sizeof(uint32_t), microseconds), "GB/s",
                        "stride %d%s", 1 << bits, bits ? "" : ", coalesced");
    }
    weft_set_meaning(finding, "A stride of %d words is %.1f times as slow: each word drags in neighbours nobody reads.",
                     WARP, finding->figures[0].value / finding->figures[WARP_BITS].value);
}

/* When a warp reads a row at a time, each lane sums a column; and the reverse. */
static uint32_t column_sum(const weft_lab_kernel *kernel, uint32_t index)
{
    return kernel->count * (WARP * (index % WARP) + WARP * (WARP * (WARP - 1) / 2));
}

static uint32_t row_sum(const weft_lab_kernel *kernel, uint32_t index)
{
    return kernel->count * (WARP * WARP * (index % WARP) + WARP * (WARP - 1) / 2);
}

static double read_tile(weft_lab *lab, weft_finding *finding, const char *name, const char *entry,
                        weft_lab_oracle *oracle)
{
    int threads = lab->units * THREADS_PER_UNIT;
    weft_lab_kernel kernel = weft_lab_kernel_named(lab, entry, threads, TILE_ROUNDS, 0);
    double bytes = (double)threads * TILE_ROUNDS * WARP * sizeof(uint32_t);
    return weft_add_figure(finding, weft_giga_per_second(bytes, weft_lab_time_kernel(lab, &kernel, oracle, threads)),
                           "GB/s", "%s", name);
}

void weft_probe_banks(weft_lab *lab, weft_finding *finding)
{
    double rows = read_tile(lab, finding, "by rows", "tile_rows", column_sum);
    double columns = read_tile(lab, finding, "by columns", "tile_columns", row_sum);
    double padded = read_tile(lab, finding, "by columns, rows padded to 33", "tile_padded", row_sum);
    double swizzled = read_tile(lab, finding, "by columns, swizzled", "tile_swizzled", row_sum);
    weft_set_meaning(finding,
                     "A column lies in one bank, and is %.1f times as slow as a row; %.1f with padding, %.1f with a "
                     "swizzle.",
                     rows / columns, rows / padded, rows / swizzled);
}

static uint32_t walked(const weft_lab_kernel *kernel, uint32_t index)
{
    return (index % WARP * kernel->knob + kernel->count - 1) % TABLE_WORDS + 1;
}

static double walk_table(weft_lab *lab, weft_finding *finding, const char *name, const char *entry, uint32_t spread)
{
    int threads = lab->units * THREADS_PER_UNIT;
    weft_lab_kernel kernel = weft_lab_kernel_named(lab, entry, threads, TABLE_STEPS, spread);
    double microseconds = weft_lab_time_kernel(lab, &kernel, walked, threads);
    return weft_add_figure(finding, weft_giga_per_second((double)threads * TABLE_STEPS, microseconds), "Greads/s", "%s",
                           name);
}

void weft_probe_constant(weft_lab *lab, weft_finding *finding)
{
    double same = walk_table(lab, finding, "constant, one word for a warp", "walk_constant", 0);
    double apart = walk_table(lab, finding, "constant, a word for each lane", "walk_constant", 1);
    double global_same = walk_table(lab, finding, "global, one word for a warp", "walk_global", 0);
    double global_apart = walk_table(lab, finding, "global, a word for each lane", "walk_global", 1);
    weft_set_meaning(finding,
                     "Constant memory serves one address at a time: lanes that differ cost %.1f times, and in global "
                     "memory %.1f.",
                     same / apart, global_same / global_apart);
}
