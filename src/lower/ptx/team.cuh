/* A team that spans the blocks of a cluster. */

/* At the same place in the shared memory of one of them. */
template <class T> static __device__ __forceinline__ void weft_store_in_block(T *place, int block, T value)
{
    asm("mapa.u64 %0, %0, %1;" : "+l"(place) : "r"(block));
    *place = value;
}

/* Lets the other blocks see what this thread has stored, once they pass the next barrier. */
static __device__ __forceinline__ void weft_fence_cluster()
{
    asm volatile("fence.acq_rel.cluster;" ::: "memory");
}
