/* Solves -laplace(u) = f on the unit square with conjugate gradients. Each rank has a band of rows. The exact solution
 * is u = sin(pi x) sin(2 pi y) + x y (1 - x) (1 - y). The band's height is a dynamic size, so that all ranks want the
 * same kernels, and those that share a cache compile each once. */
#include "../common/example.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const double tolerance = 1e-11; /* Of the residual, as a share of the first. */
static const double pi = 3.14159265358979323846;

typedef struct band {
    example run;
    int rank, ranks;
    int64_t n, first_row, rows;
    double h;
} band;

static double exact(double x, double y)
{
    return sin(pi * x) * sin(2 * pi * y) + x * y * (1 - x) * (1 - y);
}

static double source(double x, double y)
{
    return 5 * pi * pi * sin(pi * x) * sin(2 * pi * y) + 2 * x * (1 - x) + 2 * y * (1 - y);
}

static double at_point(const band *b, double (*function)(double, double), int64_t point)
{
    int64_t row = b->first_row + point / b->n, column = point % b->n;
    return function(b->h * (double)(column + 1), b->h * (double)(row + 1));
}

static double all_reduce(double value, MPI_Op operation)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
    return value;
}

static double total_of(band *b, const weft_argument *share)
{
    double value;
    download(&b->run, &value, share);
    return all_reduce(value, MPI_SUM);
}

/* Through the host, so that MPI need not know the device. */
static void exchange_halos(band *b, double *p, double *row)
{
    example *run = &b->run;
    size_t bytes = (size_t)b->n * sizeof *p;
    const int neighbours[] = {b->rank ? b->rank - 1 : MPI_PROC_NULL,
                              b->rank + 1 < b->ranks ? b->rank + 1 : MPI_PROC_NULL};
    for (int down = 0; down < 2; down++) {
        double *edge = p + b->n * (down ? b->rows : 1), *halo = p + b->n * (down ? 0 : b->rows + 1);
        require(run, weft_memory_download(run->context, row, edge, bytes, NULL, &run->diag));
        MPI_Sendrecv_replace(row, (int)b->n, MPI_DOUBLE, neighbours[down], 0, neighbours[!down], 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        if (neighbours[!down] != MPI_PROC_NULL)
            require(run, weft_memory_upload(run->context, halo, row, bytes, NULL, &run->diag));
    }
}

/* values holds the right-hand side, and gets the solution. Returns the steps, or 0 if it does not converge. */
static int solve(band *b, double *values)
{
    example *run = &b->run;
    const int64_t dims[] = {b->rows, b->n}, with_halos[] = {b->rows + 2, b->n};
    double *zeros = host_array(with_halos[0] * b->n, sizeof *zeros), rr = 0;
    weft_argument p = device_array(run, WEFT_F64, 2, with_halos, zeros),
                  ap = device_array(run, WEFT_F64, 2, dims, NULL), u = device_array(run, WEFT_F64, 2, dims, zeros),
                  r = device_array(run, WEFT_F64, 2, dims, values), share = device_array(run, WEFT_F64, 0, NULL, NULL);
    weft_kernel *apply = make_kernel(run, "apply"), *advance = make_kernel(run, "advance"),
                *turn = make_kernel(run, "turn");
    for (int64_t k = 0; k < b->rows * b->n; k++)
        rr += values[k] * values[k];
    rr = all_reduce(rr, MPI_SUM);
    double goal = tolerance * tolerance * rr, kept = 0;
    int steps = 0;
    for (; rr > goal && steps < 10 * b->n; steps++) {
        run_and_wait(run, turn, (weft_argument[]){p, r, weft_argument_real(kept)}, 3);
        exchange_halos(b, p.data, zeros);
        run_and_wait(run, apply, (weft_argument[]){p, ap, share}, 3);
        run_and_wait(run, advance, (weft_argument[]){p, ap, u, r, weft_argument_real(rr / total_of(b, &share)), share},
                     6);
        double next = total_of(b, &share);
        kept = next / rr;
        rr = next;
    }
    download(run, values, &u);
    weft_kernel_destroy(apply);
    weft_kernel_destroy(advance);
    weft_kernel_destroy(turn);
    free(zeros);
    return rr <= goal ? steps : 0;
}

int main(int argc, char **argv)
{
    band b;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &b.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &b.ranks);
    example_start(&b.run, argv, "mpirun poisson_mpi [--target TARGET] poisson_mpi.weft [CELLS]", 0, 1);
    b.n = number_word(&b.run, 0, 50 + b.ranks / 50 * 50, 8 + b.ranks, 32768) - 1;
    b.h = 1 / (double)(b.n + 1);
    b.first_row = b.n * b.rank / b.ranks;
    b.rows = b.n * (b.rank + 1) / b.ranks - b.first_row;
    define_number(&b.run, "N", b.n);
    require(&b.run, weft_options_dynamic(b.run.options, "H", &b.run.diag));

    double *values = host_array(b.rows * b.n, sizeof *values), worst = 0, moment = 0;
    for (int64_t k = 0; k < b.rows * b.n; k++)
        values[k] = b.h * b.h * at_point(&b, source, k);
    int steps = solve(&b, values);
    for (int64_t k = 0; k < b.rows * b.n; k++) {
        worst = fmax(worst, fabs(values[k] - at_point(&b, exact, k)));
        moment += values[k] * b.h * b.h * at_point(&b, source, k);
    }
    free(values);
    worst = all_reduce(worst, MPI_MAX);
    moment = all_reduce(moment, MPI_SUM);
    if (b.rank == 0)
        printf("%d ranks: %d steps, largest error %.6e, integral of u f %.12e\n", b.ranks, steps, worst, moment);
    int status = example_finish(&b.run, steps && worst < 3 * b.h * b.h);
    MPI_Finalize();
    return status;
}
