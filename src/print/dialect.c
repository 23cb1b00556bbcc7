#include "print/printer.h"

extern const char weft_prelude_common[], weft_prelude_cpu[], weft_prelude_x86[], weft_prelude_vector[],
    weft_prelude_vector_math[], weft_prelude_vector_angles[], weft_prelude_vector_special[],
    weft_prelude_vector_random[], weft_prelude_cuda[], weft_prelude_hip[], weft_prelude_gpu[], weft_prelude_opencl[],
    weft_prelude_portable[];

static const char *const cpu_preludes[] = {
    weft_prelude_x86,           weft_prelude_vector,         weft_prelude_vector_math,
    weft_prelude_vector_angles, weft_prelude_vector_special, weft_prelude_vector_random,
    weft_prelude_cpu,           weft_prelude_common,         NULL};
static const char *const cuda_preludes[] = {weft_prelude_cuda, weft_prelude_gpu, weft_prelude_common, NULL};
static const char *const hip_preludes[] = {weft_prelude_hip, weft_prelude_gpu, weft_prelude_common, NULL};
static const char *const portable_preludes[] = {weft_prelude_portable, weft_prelude_common, NULL};
static const char *const opencl_preludes[] = {weft_prelude_opencl, weft_prelude_common, NULL};

/* NVRTC has no INFINITY or NAN, and before 12.3 no __builtin_bit_cast. */
#define CUDA_FAMILY                                                                                           \
    .global = "", .table = "static __device__ const", .no_alias = "__restrict__", .long_name = "long long",   \
    .long_suffix = "ll", .math_prefix = "", .f32_suffix = "f", .infinity = "weft_from_bits_f32(0x7f800000u)", \
    .nan = "weft_from_bits_f32(0x7fc00000u)", .unroll = "#pragma unroll", .barrier = "__syncthreads();"

const weft_dialect weft_dialects[] = {
    [WEFT_DIALECT_C] = {.opening = "/* For GCC or clang, with -O3 -march=native -fopenmp -ffp-contract=off. */\n"
                                   "#pragma GCC diagnostic ignored \"-Wpsabi\"\n"
                                   "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n",
                        .preludes = cpu_preludes,
                        .helper = "static inline __attribute__((always_inline))",
                        .global = "",
                        .table = "static const",
                        .no_alias = "restrict",
                        .long_name = "long long",
                        .long_suffix = "ll",
                        .math_prefix = "__builtin_",
                        .f32_suffix = "f",
                        .infinity = "__builtin_inff()",
                        .nan = "__builtin_nanf(\"\")",
                        .unroll = "#pragma GCC unroll",
                        .barrier = ""},
    [WEFT_DIALECT_CUDA] = {.opening = "/* For nvcc or NVRTC, with --fmad=false. */\n",
                           .preludes = cuda_preludes,
                           .helper = "static __device__ __forceinline__",
                           CUDA_FAMILY},
    [WEFT_DIALECT_HIP] = {.opening = "#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif\n"
                                     "#pragma clang fp contract(off)\n",
                          .preludes = hip_preludes,
                          .helper = "static __device__ __forceinline__",
                          CUDA_FAMILY},
    [WEFT_DIALECT_OPENCL] = {.opening = "#pragma OPENCL FP_CONTRACT OFF\n",
                             .preludes = opencl_preludes,
                             .helper = "static inline",
                             .global = "__global ",
                             .table = "__constant",
                             .no_alias = "restrict",
                             .long_name = "long",
                             .long_suffix = "l",
                             .math_prefix = "",
                             .f32_suffix = "",
                             .infinity = "INFINITY",
                             .nan = "NAN",
                             .unroll = "#pragma unroll",
                             .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"},
};

const weft_dialect weft_portable_dialect = {
    .opening = "", .preludes = portable_preludes, .helper = "static __host__ __device__ inline", CUDA_FAMILY};
