/* What a call costs the host: from text to source, to the first result, and a launch beside a bare cuLaunchKernel.
 * Run it with an empty WEFT_CACHE. */
#include "runtime/device.h"
#include "runtime/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

enum { ROUNDS = 200, LAUNCHES = 200, COUNT = 256, ARRAYS = 3 };

static const char text[] = "kernel add(A: f32[256], B: f32[256]) -> (C: f32[256]) { C[i] = A[i] + B[i] }";
static weft_diag diag;

typedef struct driver {
    int (*load)(void **module, const void *image);
    int (*find)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *stream,
                  void **arguments, void **extra);
    int (*retain)(void **context, int device);
    int (*enter)(void *context);
} driver;

static void require(int status)
{
    if (status) {
        fprintf(stderr, "latency: error %d: %s\n", status, diag.message);
        exit(EXIT_FAILURE);
    }
}

/* The best of many rounds, taken in turns. A round is shorter than the driver's queue, so the host never waits. */
static void compare_launches(weft_kernel *kernel, weft_argument *arguments)
{
    static const weft_symbol symbols[] = {{"cuModuleLoadData", offsetof(driver, load)},
                                          {"cuModuleGetFunction", offsetof(driver, find)},
                                          {"cuLaunchKernel", offsetof(driver, launch)},
                                          {"cuDevicePrimaryCtxRetain", offsetof(driver, retain)},
                                          {"cuCtxSetCurrent", offsetof(driver, enter)}};
    driver cuda;
    const char *ptx;
    void *context, *module, *function, *values[ARRAYS] = {&arguments[0].data, &arguments[1].data, &arguments[2].data};
    weft_occupancy shape = {.struct_bytes = sizeof shape};
    require(weft_load_library("the CUDA driver", (const char *[]){"libcuda.so.1", NULL}, symbols,
                              sizeof symbols / sizeof *symbols, &cuda, NULL, &diag));
    require(weft_kernel_ptx(kernel, NULL, &ptx, &diag) || weft_kernel_occupancy(kernel, NULL, 0, &shape, &diag));
    require(cuda.retain(&context, 0) || cuda.enter(context) || cuda.load(&module, ptx) ||
            cuda.find(&function, module, shape.entry));
    double best[] = {INFINITY, INFINITY};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        double started = weft_clock_seconds();
        for (int k = 0; k < LAUNCHES; k++)
            require(round % 2 ? cuda.launch(function, (unsigned)shape.blocks, 1, 1, (unsigned)shape.threads, 1, 1, 0,
                                            NULL, values, NULL)
                              : (int)weft_kernel_run(kernel, arguments, ARRAYS, NULL, &diag));
        best[round % 2] = fmin(best[round % 2], 1e6 * (weft_clock_seconds() - started) / LAUNCHES);
        require(weft_kernel_synchronize(kernel, NULL, &diag));
    }
    printf("weft_kernel_run: %.2f us; cuLaunchKernel: %.2f us\n", best[0], best[1]);
}

int main(void)
{
    weft_context *context;
    weft_program *program;
    weft_kernel *kernel;
    weft_argument arguments[ARRAYS];
    weft_description plan = {.struct_bytes = sizeof plan};
    require(weft_context_open("auto", 0, &context, &diag));
    for (int k = 0; k < ARRAYS; k++) {
        arguments[k] = weft_argument_array(NULL, WEFT_F32, 1, &(int64_t){COUNT}, NULL);
        require(weft_memory_allocate(context, COUNT * sizeof(float), &arguments[k].data, &diag));
    }
    double started = weft_clock_seconds();
    require(weft_program_parse("add.weft", text, strlen(text), &program, &diag));
    require(weft_kernel_create(context, program, NULL, NULL, &kernel, &diag));
    require(weft_kernel_describe(kernel, NULL, &plan, &diag));
    printf("%s\nsource: %.2f ms\n", weft_context_describe(context)->name, 1e3 * (weft_clock_seconds() - started));
    require(weft_kernel_run(kernel, arguments, ARRAYS, NULL, &diag) || weft_kernel_synchronize(kernel, NULL, &diag));
    printf("first result: %.0f ms\n", 1e3 * (weft_clock_seconds() - started));
    if (strcmp(weft_context_describe(context)->target, "cuda") == 0)
        compare_launches(kernel, arguments);
    weft_kernel_destroy(kernel);
    weft_program_destroy(program);
    for (int k = 0; k < ARRAYS; k++)
        weft_memory_free(context, arguments[k].data);
    weft_context_destroy(context);
    return 0;
}
