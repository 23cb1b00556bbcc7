/* Rounds as `/` does. It takes one branch for all, not one for each, if nothing can overflow or underflow. */
template <int count> static __device__ __forceinline__ void weft_divide_all(float *values, float by)
{
    float least = 1, most = 1;
#pragma unroll
    for (int k = 0; k < count; k++) {
        least = fminf(least, fabsf(values[k]));
        most = fmaxf(most, fabsf(values[k]));
    }
    if (least >= 1e-24f && most <= 1e24f && fabsf(by) >= 1e-12f && fabsf(by) <= 1e12f) {
        const float inverse = 1 / by;
#pragma unroll
        for (int k = 0; k < count; k++) {
            const float guess = values[k] * inverse;
            values[k] = fmaf(fmaf(-by, guess, values[k]), inverse, guess);
        }
    } else {
#pragma unroll
        for (int k = 0; k < count; k++)
            values[k] /= by;
    }
}
