/* Sorts a block's keys of 8 bits, and keeps the order of equal ones. A warp has 32 * own neighbours, and a lane every
 * 32nd of them. Each key becomes its place in the sorted order, and `firsts` gets the first place of each value.
 * `counts` has 256 places for each warp. */
template <int own, int warps>
static __device__ __forceinline__ void weft_place_by_key(int *keys, int *counts, int *firsts)
{
    const int thread = threadIdx.x, lane = thread % 32;
    int *const of_warp = counts + thread / 32 * 256;
    for (int key = lane; key < 256; key += 32)
        of_warp[key] = 0;
    __syncwarp();
#pragma unroll
    for (int k = 0; k < own; k++) {
        unsigned equals = ~0u;
#pragma unroll
        for (int bit = 1; bit < 256; bit *= 2) {
            const unsigned ones = __ballot_sync(~0u, keys[k] & bit);
            equals &= keys[k] & bit ? ones : ~ones;
        }
        const int earlier = of_warp[keys[k]], beside = __popc(equals & ((1u << lane) - 1));
        __syncwarp();
        if (!beside)
            of_warp[keys[k]] = earlier + __popc(equals);
        __syncwarp();
        keys[k] |= (earlier + beside) << 8;
    }
    __syncthreads();
    for (int key = thread; key < 256; key += 32 * warps) {
        int total = 0;
#pragma unroll
        for (int warp = 0; warp < warps; warp++) {
            const int count = counts[warp * 256 + key];
            counts[warp * 256 + key] = total;
            total += count;
        }
        firsts[key] = total;
    }
    __syncthreads();
    if (thread < 32) {
        int starts[8], total = 0;
#pragma unroll
        for (int k = 0; k < 8; k++) {
            starts[k] = total;
            total += firsts[8 * lane + k];
        }
        int so_far = total;
#pragma unroll
        for (int distance = 1; distance < 32; distance *= 2) {
            const int theirs = __shfl_up_sync(~0u, so_far, distance);
            so_far += lane >= distance ? theirs : 0;
        }
#pragma unroll
        for (int k = 0; k < 8; k++)
            firsts[8 * lane + k] = so_far - total + starts[k];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < own; k++)
        keys[k] = firsts[keys[k] & 255] + of_warp[keys[k] & 255] + (keys[k] >> 8);
}
