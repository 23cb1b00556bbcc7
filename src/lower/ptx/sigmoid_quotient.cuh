/* Rounds as `/` does, without its branch, for a divisor from 1 to 2 that is 1 wherever the dividend is tiny. */
static __device__ __forceinline__ float weft_sigmoid_quotient(float x, float by)
{
    float inverse = by;
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(inverse));
    inverse = fmaf(fmaf(-by, inverse, 1), inverse, inverse);
    const float guess = x * inverse;
    return fmaf(fmaf(-by, guess, x), inverse, guess);
}
