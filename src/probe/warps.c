/* How warps are scheduled: the paths within one, and how many it takes to hide memory's latency. */
#include "base/arena.h"
#include "probe/experiments.h"

enum { ATTRIBUTE_MAX_THREADS_PER_UNIT = 39 }; /* From cuda.h. */
enum { PATHS = 4, WARP_BITS = 5, THREADS_PER_UNIT = 8192, PATH_ROUNDS = 2048, FEWEST_WARPS = 4 };

static uint32_t branched(const weft_lab_kernel *kernel, uint32_t index)
{
    return weft_lab_mix(index, kernel->count, (index >> kernel->knob) % PATHS + 1);
}

void weft_probe_divergence(weft_lab *lab, weft_finding *finding)
{
    int threads = lab->units * THREADS_PER_UNIT;
    double microseconds = 0;
    for (int paths = 1, run_bits = WARP_BITS; paths <= PATHS; paths *= 2, run_bits--) {
        weft_lab_kernel kernel = weft_lab_kernel_named(lab, "branch", threads, PATH_ROUNDS, run_bits);
        microseconds = weft_lab_time_kernel(lab, &kernel, branched, threads);
        weft_add_figure(finding, microseconds, "us", "%d path%s in each warp", paths, paths > 1 ? "s" : "");
    }
    weft_set_meaning(finding, "A warp runs its paths in turn: with %d, the same work takes %.1f times as long.", PATHS,
                     microseconds / finding->figures[0].value);
}

static double copy_with(weft_lab *lab, weft_finding *finding, const char *entry, int warps, const char *loads)
{
    weft_lab_kernel kernel = weft_lab_kernel_named(lab, entry, 0, WEFT_LAB_WORDS, 0);
    kernel.threads = FEWEST_WARPS * WEFT_LAB_WARP;
    kernel.blocks = lab->units * warps / FEWEST_WARPS;
    double microseconds = weft_lab_time_kernel(lab, &kernel, weft_lab_copied, WEFT_LAB_WORDS);
    return weft_add_figure(finding, weft_giga_per_second(2.0 * WEFT_LAB_WORDS * sizeof(uint32_t), microseconds), "GB/s",
                           "%d warps a multiprocessor, %s", warps, loads);
}

void weft_probe_occupancy(weft_lab *lab, weft_finding *finding)
{
    int most_warps = weft_lab_attribute(lab, ATTRIBUTE_MAX_THREADS_PER_UNIT) / WEFT_LAB_WARP;
    for (int warps = FEWEST_WARPS; warps < most_warps; warps *= 2)
        copy_with(lab, finding, "copy_by_one", warps, "1 load each");
    double full = copy_with(lab, finding, "copy_by_one", most_warps, "1 load each");
    double deep = copy_with(lab, finding, "copy_by_eight", FEWEST_WARPS, "8 loads each");
    weft_set_meaning(
        finding, "Loads under way hide latency: %d warps reach %.0f%% of the rate of %d, or %.0f%% with 8 loads each.",
        FEWEST_WARPS, 100 * finding->figures[0].value / full, most_warps, 100 * deep / full);
}
