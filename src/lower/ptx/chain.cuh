/* Within 2 units of the last place, as expf is. */
WEFT_DEVICE float weft_power_of_two(float a)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
    return a;
}

WEFT_DEVICE unsigned weft_two_f16s(float low, float high)
{
    unsigned both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

WEFT_DEVICE unsigned weft_two_bf16s(float low, float high)
{
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
    return both;
}

template <int count> WEFT_DEVICE void weft_fence_registers(unsigned *weights)
{
#pragma unroll
    for (int k = 0; k < count; k++)
        asm volatile("" : "+r"(weights[k])::"memory");
}
