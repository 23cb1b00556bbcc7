/* C = 0.7 A B + 0.2 C, from the naive kernel to the tuned one, after the vendor's library. */
#include "base/number.h"
#include "ladder.h"
#include "runtime/system.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { A, B, C, CHECKED_POINTS = 64 };
/* From cublas_api.h, library_types.h and cblas.h. */
enum {
    CUDA_F32 = 0,
    CUDA_F64 = 1,
    CUDA_F16 = 2,
    CUDA_BF16 = 14,
    COMPUTE_F32 = 68,
    COMPUTE_F64 = 70,
    COMPUTE_TF32 = 77,
    ANY_ALGORITHM = -1,
    ROW_MAJOR = 101,
    AS_IT_IS = 111
};

static const double scalars[] = {0.7, 0.2};

typedef struct vendor {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*gemm)(void *handle, int, int, int m, int n, int k, const void *alpha, const void *a, int, int, const void *b,
                int, int, const void *beta, void *c, int, int, int compute, int algorithm);
    void (*sgemm)(int, int, int, int m, int n, int k, float, const void *a, int, const void *b, int, float, void *c,
                  int);
    void (*dgemm)(int, int, int, int m, int n, int k, double, const void *a, int, const void *b, int, double, void *c,
                  int);
    void *handle;
} vendor;

static void multiply(ladder *l, void *data)
{
    const vendor *v = data;
    int m = (int)l->sizes[0], n = (int)l->sizes[1], k = (int)l->sizes[2];
    void *a = l->arguments[A].data, *b = l->arguments[B].data, *c = l->arguments[C].data;
    weft_type type = l->arguments[A].type;
    const float narrow[] = {(float)scalars[0], (float)scalars[1]};
    if (!v->handle && type == WEFT_F32)
        v->sgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, m, n, k, narrow[0], a, k, b, n, narrow[1], c, n);
    else if (!v->handle)
        v->dgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, m, n, k, scalars[0], a, k, b, n, scalars[1], c, n);
    if (!v->handle)
        return;
    int data_type = type == WEFT_F16    ? CUDA_F16
                    : type == WEFT_BF16 ? CUDA_BF16
                    : type == WEFT_F32  ? CUDA_F32
                                        : CUDA_F64;
    int compute = type == WEFT_F64 ? COMPUTE_F64 : type == WEFT_F32 && l->math ? COMPUTE_TF32 : COMPUTE_F32;
    const void *alpha = type == WEFT_F64 ? (const void *)scalars : narrow,
               *beta = type == WEFT_F64 ? (const void *)(scalars + 1) : narrow + 1;
    /* Its matrices lie by columns, so it is given the transposed product. */
    int error = v->gemm(v->handle, 0, 0, n, m, k, alpha, b, data_type, n, a, data_type, k, beta, c, data_type, n,
                        compute, ANY_ALGORITHM);
    if (error)
        weft_throw(l->arena, WEFT_ERR_DEVICE, "cuBLAS failed with status %d", error);
}

/* Enough to show that the library was asked for the right product. */
static bool is_right(ladder *l)
{
    weft_type type = l->arguments[C].type;
    int64_t m = l->sizes[0], n = l->sizes[1], depth = l->sizes[2];
    weft_diag diag;
    void *got = weft_alloc(l->arena, (size_t)(m * n), (size_t)weft_type_bytes(type));
    require(l,
            weft_memory_download(l->context, got, l->arguments[C].data, (size_t)(m * n * weft_type_bytes(type)), NULL,
                                 &diag),
            &diag);
    for (int64_t point = 0; point < CHECKED_POINTS; point++) {
        int64_t i = point * 7919 % m, j = point * 104729 % n;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += weft_number_load(type, l->inputs[A], i * depth + k).f *
                   weft_number_load(type, l->inputs[B], k * n + j).f;
        double want = scalars[0] * sum + scalars[1] * weft_number_load(type, l->inputs[C], i * n + j).f;
        if (!(fabs(weft_number_load(type, got, i * n + j).f - want) <= 0.01 * fabs(want) + 0.005 * sqrt((double)depth)))
            return false;
    }
    return true;
}

static void run_peer(ladder *l)
{
    static const char *const cublas[] = {"libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so",
                                         NULL},
                             *const openblas[] = {"libopenblas.so.0", NULL};
    static const weft_symbol on_gpu[] = {{"cublasCreate_v2", offsetof(vendor, create)},
                                         {"cublasDestroy_v2", offsetof(vendor, destroy)},
                                         {"cublasGemmEx", offsetof(vendor, gemm)}};
    static const weft_symbol on_cpu[] = {{"cblas_sgemm", offsetof(vendor, sgemm)},
                                         {"cblas_dgemm", offsetof(vendor, dgemm)}};
    const weft_context_info *device = weft_context_describe(l->context);
    bool is_cpu = strcmp(device->target, "cpu") == 0;
    result rung = {.name = is_cpu ? "OpenBLAS" : "cuBLAS", .shape = ""};
    vendor v = {0};
    weft_diag diag;
    void *library;
    if (is_cpu ? weft_type_bytes(l->arguments[A].type) < 4
               : strcmp(device->target, "cuda") != 0 || device->index != 0) {
        skip_rung(&rung, "it does not serve this type or device");
        return;
    }
    if (weft_load_library(rung.name, is_cpu ? openblas : cublas, is_cpu ? on_cpu : on_gpu,
                          is_cpu ? WEFT_COUNT(on_cpu) : WEFT_COUNT(on_gpu), &v, &library, &diag)) {
        skip_rung(&rung, diag.message);
        return;
    }
    if (!is_cpu && v.create(&v.handle))
        weft_throw(l->arena, WEFT_ERR_DEVICE, "cuBLAS cannot start");
    restore_inputs(l);
    multiply(l, &v);
    if (!is_right(l))
        weft_throw(l->arena, WEFT_ERR_CHECK, "%s gives another product", rung.name);
    time_rung(l, rung, multiply, &v);
    if (v.handle)
        v.destroy(v.handle);
}

int main(int count, char **words)
{
    (void)count;
    ladder l = {.command = "gemm_runner",
                .usage = "ITERATIONS M N K",
                .kernel = "gemm_update",
                .folder = "gemm",
                .least_sizes = 3,
                .most_sizes = 3,
                .size_names = (const char *const[]){"M", "N", "K", NULL},
                .scalars = scalars,
                .tunes = true,
                .run_peer = run_peer};
    return climb(&l, words + 1);
}
