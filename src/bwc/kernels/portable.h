/* What lets the kernels in this folder be C for the CPU and C++ for CUDA and HIP.
 *
 * A kernel is a function that each lane of a team calls for one item of a job. On a GPU a team is 32 threads of a warp.
 * On the CPU it is one thread, and its loops are left to the vectoriser. Lanes meet only in atomics and in the two
 * bwc_team_ folds, so a test can run the 32 lanes of a GPU one after another.
 *
 * An item of a wide kernel has a whole work-group, and only GPUs use such kernels. Their work between two barriers
 * stands under BWC_EACH_THREAD, which the test's CPU makes a loop.
 *
 * For a GPU the host joins the files into one text, in which BWC_ON_GPU is defined and nothing is included. */
#ifndef WEFT_BWC_KERNELS_PORTABLE_H
#define WEFT_BWC_KERNELS_PORTABLE_H

enum { BWC_WARP = 32, BWC_GROUP_THREADS = 128, BWC_WIDE_THREADS = 256, BWC_QUAD = 4 };

/* A run-time compiler has no <stdint.h>. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

/* Kernels that touch coefficients are compiled twice: the standard stream needs doubles, the fast one has floats. */
#ifdef BWC_SINGLE
typedef float bwc_real;
#else
typedef double bwc_real;
#endif

/* A GPU moves these with one instruction for 16 bytes. */
typedef struct __attribute__((aligned(16))) real_quad {
    bwc_real values[BWC_QUAD];
} real_quad;

typedef struct __attribute__((aligned(16))) word_quad {
    u32 words[BWC_QUAD];
} word_quad;

#ifdef BWC_ON_GPU
#define BWC_INLINE static __device__ inline __attribute__((always_inline))
#define BWC_UNROLL _Pragma("unroll")
#define BWC_KEEP_LOOP _Pragma("unroll 1")
#define BWC_INDEPENDENT _Pragma("unroll 4") /* Keeps several loads in flight. */
#define BWC_TEAM 32
#define BWC_SHARED __shared__
#define BWC_BARRIER() __syncthreads()
#define BWC_EACH_THREAD(thread) for (int thread = (int)threadIdx.x, once = 1; once; once = 0)
#define BWC_PRIVATE(type, name) type name[1]
#define BWC_OWN(name, thread) (name)
/* An array of each lane's own that a variable may index. Its items lie BWC_LANE_STRIDE apart. The whole team
 * declares it together. */
#define BWC_LANE_ARRAY(name, count)                          \
    __shared__ u32 name##_of_all[(count)*BWC_GROUP_THREADS]; \
    u32 *name = bwc_in_register(name##_of_all) + threadIdx.x
#define BWC_LANE_STRIDE BWC_GROUP_THREADS
#define BWC_LEADING_ZEROS(value) __clz((int)(value)) /* The three counts need a value that is not 0. */
#define BWC_LEADING_ZEROS_64(value) __clzll((i64)(value))
#define BWC_TRAILING_ZEROS(value) (__ffs((int)(value)) - 1)
#define BWC_ONES(value) (int)__popc(value)
#define BWC_ATOMIC_ADD(place, value) atomicAdd(place, value)
#ifdef __HIP__
#define BWC_EXCHANGE(value, distance) __shfl_xor(value, distance, BWC_WARP)
#define BWC_ANY(condition) __any(condition)
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#else
#define BWC_EXCHANGE(value, distance) __shfl_xor_sync(~0U, value, distance)
#define BWC_ANY(condition) __any_sync(~0U, condition)
#endif
#else
#include <math.h>
#include <stdbool.h>
#include <string.h>
#ifdef BWC_UNHURRIED /* Under the sanitizers, all those copies take longer to compile than the tests do to run. */
#define BWC_INLINE static inline
#define BWC_UNROLL
#else
#define BWC_INLINE static inline __attribute__((always_inline))
#define BWC_UNROLL _Pragma("GCC unroll 32")
#endif
#define BWC_KEEP_LOOP
#ifdef __clang__
#define BWC_INDEPENDENT
#else
#define BWC_INDEPENDENT _Pragma("GCC ivdep")
#endif
#ifndef BWC_TEAM
#define BWC_TEAM 1
#endif
#define BWC_SHARED
#define BWC_BARRIER()
/* NOLINTNEXTLINE(bugprone-macro-parentheses): thread is a declarator */
#define BWC_EACH_THREAD(thread) for (int thread = 0; (thread) < BWC_WIDE_THREADS; (thread)++)
#define BWC_PRIVATE(type, name) type name[BWC_WIDE_THREADS]
#define BWC_OWN(name, thread) ((name) + (thread))
#define BWC_LANE_ARRAY(name, count) u32 name[count]
#define BWC_LANE_STRIDE 1
#define BWC_LEADING_ZEROS(value) __builtin_clz(value)
#define BWC_LEADING_ZEROS_64(value) __builtin_clzll(value)
#define BWC_TRAILING_ZEROS(value) __builtin_ctz(value)
#define BWC_ONES(value) __builtin_popcount(value)
#define BWC_ATOMIC_ADD(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
#endif

#define BWC_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BWC_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct bwc_team {
    int lane;
    const void *tables; /* Of the type that the list of kernels names. */
} bwc_team;

BWC_INLINE i64 bwc_ceil_div(i64 count, i64 divisor)
{
    return (count + divisor - 1) / divisor;
}

BWC_INLINE int bwc_bit_length(u64 value)
{
    return 64 - BWC_LEADING_ZEROS_64(value | 1) - (value == 0);
}

/* The two words as one, shifted by the low five bits of `count`. The first gives the high word, the second the low. */
BWC_INLINE u32 bwc_funnel_left(u32 high, u32 low, u32 count)
{
#ifdef __CUDA_ARCH__
    return __funnelshift_l(low, high, count);
#else
    return (u32)(((u64)high << 32 | low) << (count & 31) >> 32);
#endif
}

BWC_INLINE u32 bwc_funnel_right(u32 high, u32 low, u32 count)
{
#ifdef __CUDA_ARCH__
    return __funnelshift_r(low, high, count);
#else
    return (u32)(((u64)high << 32 | low) >> (count & 31));
#endif
}

/* Unlike a conditional, this makes no branch, in which a warp's lanes would wait for each other. */
BWC_INLINE u32 bwc_select(bool condition, u32 chosen, u32 otherwise)
{
#ifdef __CUDA_ARCH__
    asm("" : "+r"(chosen), "+r"(otherwise));
#endif
    return condition ? chosen : otherwise;
}

/* Of shared memory, by the whole team. Or ptxas reads a special register at each use, to form the address anew. */
BWC_INLINE u32 *bwc_in_register(u32 *shared)
{
#ifdef __CUDA_ARCH__
    return (u32 *)__cvta_shared_to_generic(__shfl_sync(~0U, (u32)__cvta_generic_to_shared(shared), 0));
#else
    return shared;
#endif
}

/* Any address will do. */
BWC_INLINE void bwc_prefetch(const void *place, i64 offset_bytes)
{
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)place + offset_bytes));
#else
    (void)place, (void)offset_bytes;
#endif
}

#define BWC_BIT_CAST(name, from, to)           \
    BWC_INLINE to name(from value)             \
    {                                          \
        to result;                             \
        memcpy(&result, &value, sizeof value); \
        return result;                         \
    }
BWC_BIT_CAST(bwc_double_bits, double, u64)
BWC_BIT_CAST(bwc_bits_double, u64, double)
BWC_BIT_CAST(bwc_float_bits, float, u32)
BWC_BIT_CAST(bwc_bits_float, u32, float)

BWC_INLINE double bwc_power_of_two(int exponent)
{
    return bwc_bits_double((u64)(1023 + exponent) << 52);
}

/* Atomically. Returns whether the place held less. */
BWC_INLINE bool bwc_raise(u32 *place, u32 value)
{
#ifdef BWC_ON_GPU
    return atomicMax(place, value) < value;
#else
    u32 seen = __atomic_load_n(place, __ATOMIC_RELAXED);
    while (value > seen && !__atomic_compare_exchange_n(place, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return seen < value;
#endif
}

/* The whole team calls these two, to fold each lane's value into a total that all teams share. */
BWC_INLINE void bwc_team_raise(u64 *place, u64 value, int lane)
{
#ifdef BWC_ON_GPU
    for (int distance = BWC_WARP / 2; distance; distance /= 2) {
        u64 other = BWC_EXCHANGE(value, distance);
        value = BWC_MAX(value, other);
    }
    if (lane == 0 && value > *(volatile u64 *)place) /* Atomics on one place take turns. */
        atomicMax(place, value);
#else
    (void)lane;
    u64 seen = __atomic_load_n(place, __ATOMIC_RELAXED);
    while (value > seen && !__atomic_compare_exchange_n(place, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
#endif
}

BWC_INLINE void bwc_team_add(u64 *place, u64 value, int lane)
{
#ifdef BWC_ON_GPU
    if (!BWC_ANY(value != 0))
        return;
    for (int distance = BWC_WARP / 2; distance; distance /= 2)
        value += BWC_EXCHANGE(value, distance);
    value = lane ? 0 : value;
#endif
    (void)lane;
    if (value)
        BWC_ATOMIC_ADD(place, value);
}

#endif
