/* The residual of a linear system and its norm, on the best device there is, or on the target that is named.
 *
 *     cc residual.c $(pkg-config --cflags --libs weft) -o residual && ./residual */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

static const char text[] = "kernel residual(A: f64[N,N], x: f64[N], b: f64[N]) -> (r: f64[N], norm: f64) {\n"
                           "  r[i] = b[i] - sum[j](A[i,j] * x[j])\n"
                           "  norm = sqrt(sum[i](r[i] * r[i]))\n"
                           "}\n";

static void require(weft_status status, const weft_diag *diag)
{
    if (status != WEFT_OK) {
        fprintf(stderr, "%s\n", diag->message);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    weft_diag diag;
    weft_context *context;
    weft_program *program;
    weft_options *options;
    weft_kernel *kernel;
    require(weft_context_open(argc > 1 ? argv[1] : "auto", 0, &context, &diag), &diag);
    require(weft_program_parse("residual.weft", text, strlen(text), &program, &diag), &diag);
    require(weft_options_create(&options, &diag), &diag);
    require(weft_options_define(options, "N", "2", &diag), &diag);
    require(weft_kernel_create(context, program, NULL, options, &kernel, &diag), &diag);
    weft_options_destroy(options);
    weft_program_destroy(program);

    /* A program that has device memory of its own passes those pointers instead. */
    enum { A, X, B, R, NORM, COUNT };
    const double values[COUNT][4] = {[A] = {2, 1, 0, 3}, [X] = {1, 2}, [B] = {7, 10}};
    const int ranks[COUNT] = {2, 1, 1, 1, 0};
    const int64_t dims[] = {2, 2};
    weft_argument arguments[COUNT];
    for (int k = 0; k < COUNT; k++) {
        void *address;
        require(weft_memory_allocate(context, sizeof values[k], &address, &diag), &diag);
        require(weft_memory_upload(context, address, values[k], sizeof values[k], NULL, &diag), &diag);
        arguments[k] = weft_argument_array(address, WEFT_F64, ranks[k], dims, NULL);
    }

    double norm;
    require(weft_kernel_run(kernel, arguments, COUNT, NULL, &diag), &diag);
    require(weft_kernel_synchronize(kernel, NULL, &diag), &diag);
    require(weft_memory_download(context, &norm, arguments[NORM].data, sizeof norm, NULL, &diag), &diag);
    printf("|b - A x| = %g on %s\n", norm, weft_context_describe(context)->name);

    for (int k = 0; k < COUNT; k++)
        weft_memory_free(context, arguments[k].data);
    weft_kernel_destroy(kernel);
    weft_context_destroy(context);
    return EXIT_SUCCESS;
}
