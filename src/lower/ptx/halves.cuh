/* Makes the registers of a matrix unit's operands, and their values. */

/* Within 2 units of the last place, as expf is. */
static __device__ __forceinline__ float weft_power_of_two(float a)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
    return a;
}

static __device__ __forceinline__ unsigned weft_two_f16s(float low, float high)
{
#if __CUDA_ARCH__ >= 800
    unsigned both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
#else
    unsigned short lower, upper;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(lower) : "f"(low));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(upper) : "f"(high));
    return (unsigned)upper << 16 | lower;
#endif
}

static __device__ __forceinline__ unsigned weft_two_bf16s(float low, float high)
{
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

static __device__ __forceinline__ unsigned weft_two_f16_fmas(unsigned a, unsigned b, unsigned c)
{
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

static __device__ __forceinline__ unsigned weft_two_bf16_fmas(unsigned a, unsigned b, unsigned c)
{
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}
