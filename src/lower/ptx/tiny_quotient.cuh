/* Takes a quotient again in f64 if underflow may have cost it a place. high + low is the divisor's reciprocal. */
static __device__ __forceinline__ float weft_mend_tiny_quotient(float quotient, float x, double high, double low)
{
    if (fabsf(quotient) < 1e-30f)
        quotient = (float)fma((double)x, high, (double)x * low);
    return quotient;
}
