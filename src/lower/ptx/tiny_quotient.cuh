/* Takes a quotient again in f64 if underflow may have cost it a place. high + low is the divisor's reciprocal. */
static __device__ __forceinline__ float weft_mend_tiny_quotient(float quotient, float x, float high, double low)
{
    if (fabsf(quotient) < 1e-30f)
        quotient = (float)fma((double)x, (double)high, (double)x * low);
    return quotient;
}

/* The same for all of a thread's dividends, with one branch. */
template <int count>
static __device__ __forceinline__ void weft_divide_by_constant(float *values, float high, double low)
{
    float least = 3e38f;
#pragma unroll
    for (int k = 0; k < count; k++)
        least = fminf(least, fabsf(values[k]));
    if (least * fabsf(high) >= 2e-30f) {
#pragma unroll
        for (int k = 0; k < count; k++)
            values[k] = fmaf(values[k], high, values[k] * (float)low);
    } else {
#pragma unroll
        for (int k = 0; k < count; k++)
            values[k] = (float)fma((double)values[k], (double)high, (double)values[k] * low);
    }
}
