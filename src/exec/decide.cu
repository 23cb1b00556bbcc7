/* Sets the condition of a graph's node from a region's flag. */
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

/* Any pointer but the flag may be null. `iterations` counts up to the limit, and `declined` gets the condition's
 * opposite. The two `clears` are set to 0 first. */
extern "C" __global__ void weft_decide(unsigned long long handle, const int *flag, const volatile int *fault,
                                       const volatile int *stop, long long *iterations, long long limit, int *declined,
                                       long long *clears_iterations, int *clears_declined)
{
    if (clears_iterations)
        *clears_iterations = 0;
    if (clears_declined)
        *clears_declined = 0;
    const bool goes_on = *flag && !(fault && *fault) && !(stop && *stop) && !(iterations && ++*iterations > limit);
    if (declined)
        *declined = !goes_on;
    cudaGraphSetConditional(handle, goes_on);
}
