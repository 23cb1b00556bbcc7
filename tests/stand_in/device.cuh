/* Enough of CUDA and HIP for a C++ compiler to build a kernel that the stand-in driver runs. */
#include "kernel.h"

#include <math.h>
#include <string.h>

#define __host__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(x, y, z) __cluster_of_##x##__
#define threadIdx stand_in_now->thread
#define blockIdx stand_in_now->block
#define blockDim stand_in_now->threads
#define gridDim stand_in_now->blocks
#define __syncthreads stand_in_now->barrier
#define __shfl_sync(mask, value, lane) stand_in_shuffle(value, lane, 32)
#define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)
#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
#define __any_sync(mask, condition) __any(condition)
#define __syncwarp() __any(false)
#define __cvta_generic_to_shared(place) ((const unsigned char *)(place)-weft_shared)
#define __clz __builtin_clz
#define __clzll __builtin_clzll
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __float_as_uint(a) __builtin_bit_cast(unsigned, (float)(a))
#define __int_as_float(a) __builtin_bit_cast(float, (int)(a))
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
#define rsqrt(a) (1 / sqrt(a))
#define rsqrtf(a) (1 / sqrtf(a))
#define cospif(a) (float)cos(M_PI *(a))
#define clock64() (stand_in_cycles += 1 << 20)

stand_in_thread *stand_in_now;
static long long stand_in_cycles;
alignas(1024) unsigned char weft_shared[STAND_IN_SHARED_BYTES];

/* The stand-in driver's handle is the address of the condition. */
extern "C" void cudaGraphSetConditional(unsigned long long handle, unsigned value)
{
    *(unsigned *)handle = value;
}

typedef stand_in_index uint3;
struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
using int4 = uint4;

/* A lane that lies outside the group gives the caller its own value. */
template <class T> static T stand_in_shuffle(T value, int lane, int width)
{
    unsigned long long bits = 0, all[64];
    memcpy(&bits, &value, sizeof value);
    stand_in_now->exchange(bits, width, all);
    if (lane >= 0 && lane < width)
        memcpy(&value, &all[lane], sizeof value);
    return value;
}

static unsigned __ballot_sync(unsigned, bool vote)
{
    unsigned long long all[64];
    unsigned votes = 0;
    stand_in_now->exchange(vote, 32, all);
    for (int lane = 0; lane < 32; lane++)
        votes |= all[lane] << lane;
    return votes;
}

template <class T> static T __shfl_xor(T value, int distance, int width = stand_in_now->warp)
{
    return stand_in_shuffle(value, (threadIdx.x % width) ^ distance, width);
}

template <class T> static T __shfl_up(T value, int distance, int width = stand_in_now->warp)
{
    return stand_in_shuffle(value, (int)(threadIdx.x % width) - distance, width);
}

static bool __any(bool condition)
{
    unsigned long long all[32];
    stand_in_now->exchange(condition, 32, all);
    for (unsigned long long each : all)
        condition |= each;
    return condition;
}

/* compile.sh turns each asm statement into a call of this. */
template <class... Operands> static void stand_in_asm(const char *ptx, Operands &&...values)
{
    const stand_in_operand operands[] = {{(void *)&values, sizeof values}..., {}};
    stand_in_now->execute(ptx, operands);
}

template <class T, class U> static T atomicAdd(T *to, U value)
{
    const T old = *to;
    *to += value;
    return old;
}

template <class T> static T atomicMax(T *to, T value)
{
    const T old = *to;
    *to = old > value ? old : value;
    return old;
}

template <auto kernel> struct stand_in_caller;
template <class... Args, void (*kernel)(Args...)> struct stand_in_caller<kernel> {
    template <unsigned... at> static void run(void *const *args)
    {
        if constexpr (sizeof...(at) == sizeof...(Args))
            kernel(*(Args *)args[at]...);
        else
            run<at..., sizeof...(at)>(args);
    }
    static constexpr stand_in_entry entry(unsigned cluster)
    {
        return {run<>, weft_shared, cluster, sizeof...(Args), {sizeof(Args)...}};
    }
};
