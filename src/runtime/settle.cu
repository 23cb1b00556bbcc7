/* Runs before each timed sample. Reading a buffer larger than the L2 leaves that cache full of clean, useless lines.
 * Then waiting gives the host time to enqueue the whole sample, which so runs without gaps. */
extern "C" __global__ void weft_settle(int4 *zeros, long long count, long long cycles)
{
    const long long start = clock64(), step = (long long)gridDim.x * blockDim.x;
    int seen = 0;
    for (long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x; at < count; at += step) {
        const int4 value = zeros[at];
        seen |= value.x | value.y | value.z | value.w;
    }
    if (seen) /* Never, but the compiler must keep the loads. */
        zeros->x = seen;
    if (blockIdx.x == 0 && threadIdx.x == 0)
        while (clock64() - start < cycles) {
        }
}
