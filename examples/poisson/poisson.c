/* Solves -laplace(u) = f on the unit square, with u = 0 on its boundary, on two grids. The exact solution is
 * u = g(x) g(y), where g(x) = x (1 - x) exp(x); halving the spacing must quarter the error. */
#include "../common/example.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double tolerance = 1e-11; /* Of the residual, as a share of the first. */
/* The scheme's error is at most h^2 / 96 times the sum of the largest fourth derivatives, each under 19.1. */
static const double error_per_h2 = 0.4;

static double profile(double x)
{
    return x * (1 - x) * exp(x);
}

static double bend(double x) /* -g''(x) */
{
    return x * (x + 3) * exp(x);
}

/* Returns the largest error, or NaN if the iteration does not converge. */
static double solve(example *run, weft_kernel *solver, int64_t cells)
{
    const int64_t n = cells - 1, dims[] = {n, n};
    int64_t steps = 0;
    double h = 1 / (double)cells, left = 0;
    double *u = host_array(n * n, sizeof *u), *f = host_array(n * n, sizeof *f);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) {
            double x = h * (double)(j + 1), y = h * (double)(i + 1);
            f[i * n + j] = h * h * (bend(x) * profile(y) + profile(x) * bend(y));
        }
    }
    enum { F, TOLERANCE, U, STEPS, LEFT };
    weft_argument arguments[] = {[F] = device_array(run, WEFT_F64, 2, dims, f),
                                 [TOLERANCE] = weft_argument_real(tolerance),
                                 [U] = device_array(run, WEFT_F64, 2, dims, u),
                                 [STEPS] = device_array(run, WEFT_I64, 0, NULL, &steps),
                                 [LEFT] = device_array(run, WEFT_F64, 0, NULL, &left)};
    require(run, weft_kernel_run(solver, arguments, COUNT(arguments), NULL, &run->diag));
    require(run, weft_kernel_synchronize(solver, NULL, &run->diag));
    download(run, u, &arguments[U]);
    download(run, &steps, &arguments[STEPS]);
    download(run, &left, &arguments[LEFT]);

    double worst = 0;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) {
            double error = fabs(u[i * n + j] - profile(h * (double)(j + 1)) * profile(h * (double)(i + 1)));
            worst = error > worst || isnan(error) ? error : worst;
        }
    }
    printf("%d x %d cells: %d steps, residual %.1e, largest error %.3e\n", (int)cells, (int)cells, (int)steps, left,
           worst);
    free(u);
    free(f);
    return left <= tolerance ? worst : NAN;
}

int main(int argc, char **argv)
{
    (void)argc;
    example run;
    example_start(&run, argv, "poisson [--target TARGET] poisson.weft [CELLS]", 0, 1);
    int64_t cells = number_word(&run, 0, 50, 8, 2048);
    require(&run, weft_options_dynamic(run.options, "N", &run.diag)); /* One kernel serves both grids. */
    weft_kernel *solver = make_kernel(&run, "solve");
    double coarse = solve(&run, solver, cells), fine = solve(&run, solver, 2 * cells);
    weft_kernel_destroy(solver);

    double order = log2(coarse / fine);
    printf("The error falls as the spacing to the power %.2f\n", order);
    return example_finish(&run, coarse <= error_per_h2 / (double)(cells * cells) && fabs(order - 2) < 0.1);
}
