/* Copies to shared memory that run while the thread goes on. Where the source does not exist, zeros arrive. */
template <int bytes> static __device__ __forceinline__ void weft_cp_async(void *to, const void *from, bool exists)
{
    const unsigned place = (unsigned)__cvta_generic_to_shared(to), size = exists ? bytes : 0;
    if constexpr (bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(size) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from), "n"(bytes), "r"(size)
                     : "memory");
}

static __device__ __forceinline__ void weft_cp_async_commit_group()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int pending> static __device__ __forceinline__ void weft_cp_async_wait_group()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}
