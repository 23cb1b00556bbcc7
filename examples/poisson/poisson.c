/* Solves -laplace(u) = f on the unit square, with u = 0 on its boundary, on two grids. The exact solution is
 * u = g(x) g(y), where g(x) = x (1 - x) exp(x); halving the spacing must quarter the error. */
#include "../common/example.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS_PER_LOOK = 20, MAX_STEPS_PER_CELL = 10 };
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
static double solve(example *run, weft_kernel *iterate, int64_t cells)
{
    const int64_t n = cells - 1, dims[] = {n, n};
    double h = 1 / (double)cells, first_rr = 0;
    double *u = host_array(n * n, sizeof *u), *r = host_array(n * n, sizeof *r);
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) {
            double x = h * (double)(j + 1), y = h * (double)(i + 1);
            r[i * n + j] = h * h * (bend(x) * profile(y) + profile(x) * bend(y));
            first_rr += r[i * n + j] * r[i * n + j];
        }
    }
    enum { U, R, P, RR };
    weft_argument arguments[] = {[U] = device_array(run, WEFT_F64, 2, dims, u),
                                 [R] = device_array(run, WEFT_F64, 2, dims, r),
                                 [P] = device_array(run, WEFT_F64, 2, dims, r),
                                 [RR] = device_array(run, WEFT_F64, 0, NULL, &first_rr)};

    /* The scalars stay on the device, so the host waits only when it looks at the residual. */
    double rr = first_rr, goal = tolerance * tolerance * first_rr;
    int steps = 0;
    for (; rr > goal && steps < MAX_STEPS_PER_CELL * cells; steps += STEPS_PER_LOOK) {
        for (int k = 0; k < STEPS_PER_LOOK; k++)
            require(run, weft_kernel_run(iterate, arguments, COUNT(arguments), NULL, &run->diag));
        download(run, &rr, &arguments[RR]);
    }
    require(run, weft_kernel_synchronize(iterate, NULL, &run->diag));
    download(run, u, &arguments[U]);

    double worst = 0;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 0; j < n; j++) {
            double error = fabs(u[i * n + j] - profile(h * (double)(j + 1)) * profile(h * (double)(i + 1)));
            worst = error > worst || isnan(error) ? error : worst;
        }
    }
    printf("%d x %d cells: %d steps, residual %.1e, largest error %.3e\n", (int)cells, (int)cells, steps,
           sqrt(rr / first_rr), worst);
    free(u);
    free(r);
    return rr <= goal ? worst : NAN;
}

int main(int argc, char **argv)
{
    (void)argc;
    example run;
    example_start(&run, argv, "poisson [--target TARGET] poisson.weft [CELLS]", 0, 1);
    int64_t cells = number_word(&run, 0, 50, 8, 2048);
    require(&run, weft_options_dynamic(run.options, "N", &run.diag)); /* One kernel serves both grids. */
    weft_kernel *iterate = make_kernel(&run, "iterate");
    double coarse = solve(&run, iterate, cells), fine = solve(&run, iterate, 2 * cells);
    weft_kernel_destroy(iterate);

    double order = log2(coarse / fine);
    printf("The error falls as the spacing to the power %.2f\n", order);
    return example_finish(&run, coarse <= error_per_h2 / (double)(cells * cells) && fabs(order - 2) < 0.1);
}
