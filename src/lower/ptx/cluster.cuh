/* Barriers among the blocks of a cluster. It comes after hopper.cuh. */

/* At the same barrier of any block of the cluster. */
WEFT_DEVICE void weft_mbarrier_arrive_cluster(void *barrier, int block)
{
    asm volatile(
        "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [far]; }" ::"r"(
            weft_shared_address(barrier)),
        "r"(block)
        : "memory");
}

/* Lets the other blocks see the new barriers after weft_cluster_barrier, which by itself orders no access. */
WEFT_DEVICE void weft_fence_mbarrier_init()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
