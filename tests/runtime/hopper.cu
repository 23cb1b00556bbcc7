/* Two blocks of a cluster each fetch a tile by TMA, and each then writes out the other's, as it lies in memory. */
struct alignas(64) tensor_map {
    unsigned char bytes[128];
};

enum { ROWS = 256, COLUMNS = 32, TILE_BYTES = ROWS * COLUMNS * 4, TILE_AT = 190 * 1024 };

extern "C" __global__ void __cluster_dims__(2, 1, 1) swap_tiles(const __grid_constant__ tensor_map map, int *out)
{
    extern __shared__ __align__(1024) unsigned char shared[];
    const unsigned barrier = (unsigned)__cvta_generic_to_shared(shared), tile = barrier + TILE_AT;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                     "fence.proxy.async.shared::cta;\n"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;\n"
                     "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%2], [%3, {%4, %5}], [%0];\n"
                     "{ .reg .pred done;\n"
                     "wait: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;\n"
                     "@!done bra wait; }"
                     :
                     : "r"(barrier), "r"(TILE_BYTES), "r"(tile), "l"(&map), "r"(blockIdx.x * COLUMNS), "r"(0)
                     : "memory");
    }
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
    const int *other = (const int *)__cluster_map_shared_rank(shared + TILE_AT, blockIdx.x ^ 1);
    for (int i = threadIdx.x; i < ROWS * COLUMNS; i += blockDim.x)
        out[blockIdx.x * ROWS * COLUMNS + i] = other[i];
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory");
}
