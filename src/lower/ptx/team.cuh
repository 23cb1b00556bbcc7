/* A team that spans the blocks of a cluster. */

/* At the same place in the shared memory of one of them. */
template <class T> static __device__ __forceinline__ void weft_store_in_block(T *place, int block, T value)
{
    asm("mapa.u64 %0, %0, %1;" : "+l"(place) : "r"(block));
    *place = value;
}

/* Waits for all their threads, and then sees what those have stored. */
static __device__ __forceinline__ void weft_cluster_barrier()
{
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
