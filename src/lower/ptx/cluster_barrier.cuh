static __device__ __forceinline__ void weft_cluster_barrier()
{
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
