/* Runs the Metropolis chains of kernels/mcmc.weft, compares their moments with those of their normal target, and writes
 * the kernel's PTX if a file is named. */
#include "../common/example.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHAINS = 2048, STEPS = 2000, SEED = 7, MAX_STANDARD_ERRORS = 5, MAX_STEPS_PER_DRAW = 10 };
static const double mu = 1.5, sigma = 0.75;

typedef struct estimate {
    double mean, variance; /* Over the chains, which are independent. */
} estimate;

static estimate gather(example *run, const weft_argument *array)
{
    float values[CHAINS];
    download(run, values, array);
    estimate found = {0};
    for (int c = 0; c < CHAINS; c++)
        found.mean += (double)values[c] / CHAINS;
    for (int c = 0; c < CHAINS; c++)
        found.variance += pow(values[c] - found.mean, 2) / (CHAINS - 1);
    return found;
}

static bool agrees(const char *name, estimate found, double exact)
{
    double standard_error = sqrt(found.variance / CHAINS);
    printf("%-7s %.4f +- %.4f; the target's is %.4f\n", name, found.mean, standard_error, exact);
    return fabs(found.mean - exact) <= MAX_STANDARD_ERRORS * standard_error;
}

/* For the device if it is CUDA's, else for an H100, which takes NVRTC but no GPU. */
static void write_ptx(example *run, const weft_call *call, const char *path)
{
    const weft_context_info *device = weft_context_describe(run->context);
    const char *arch = strcmp(device->target, "cuda") == 0 ? device->arch : "sm_90a", *ptx;
    weft_context *context;
    weft_kernel *kernel;
    require(run, weft_context_open_arch(arch, &context, &run->diag));
    require(run, weft_kernel_create(context, run->program, "metropolis", run->options, &kernel, &run->diag));
    require(run, weft_kernel_ptx(kernel, call, &ptx, &run->diag));
    FILE *file = fopen(path, "w");
    if (!file || fputs(ptx, file) == EOF || fclose(file) == EOF)
        refuse(run, path, "cannot be written");
    printf("%s: %zu bytes of PTX for %s\n", path, strlen(ptx), arch);
    weft_kernel_destroy(kernel);
    weft_context_destroy(context);
}

int main(int argc, char **argv)
{
    (void)argc;
    example run;
    example_start(&run, argv, "metropolis [--target TARGET] mcmc.weft [OUT.ptx]", 0, 1);
    define_number(&run, "CHAINS", CHAINS);
    define_number(&run, "STEPS", STEPS);
    weft_kernel *metropolis = make_kernel(&run, "metropolis");

    float starts[CHAINS]; /* Typical points, so that no steps need be thrown away. */
    for (int c = 0; c < CHAINS; c++)
        starts[c] = (float)(c % 2 ? mu + sigma : mu - sigma);
    const int64_t chains = CHAINS;
    enum { X0, MU, SIGMA, KEY, MEAN, SQUARE };
    weft_argument arguments[] = {[X0] = device_array(&run, WEFT_F32, 1, &chains, starts),
                                 [MU] = weft_argument_real(mu),
                                 [SIGMA] = weft_argument_real(sigma),
                                 [KEY] = weft_argument_integer(SEED),
                                 [MEAN] = device_array(&run, WEFT_F32, 1, &chains, NULL),
                                 [SQUARE] = device_array(&run, WEFT_F32, 1, &chains, NULL)};
    run_and_wait(&run, metropolis, arguments, COUNT(arguments));
    weft_kernel_destroy(metropolis);

    estimate first = gather(&run, &arguments[MEAN]), second = gather(&run, &arguments[SQUARE]);
    bool is_right = agrees("E[x]", first, mu);
    is_right &= agrees("E[x^2]", second, mu * mu + sigma * sigma);
    double steps_per_draw = STEPS * first.variance / (sigma * sigma); /* Chains that stood still would give STEPS. */
    printf("%.1f steps are worth one independent draw\n", steps_per_draw);

    weft_call call = {.struct_bytes = sizeof call, .arguments = arguments, .argument_count = COUNT(arguments)};
    if (run.word_count)
        write_ptx(&run, &call, run.words[0]);
    return example_finish(&run, is_right && steps_per_draw < MAX_STEPS_PER_DRAW);
}
