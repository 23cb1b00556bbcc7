/* Hopper's mbarriers in shared memory, its copy engine (TMA), and the bookkeeping of wgmma. */
#define WEFT_DEVICE static __device__ __forceinline__

WEFT_DEVICE unsigned weft_shared_address(const void *pointer)
{
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* Whether this is the warp's leader, which is always the same lane. The compiler then knows that one thread runs what
 * follows; after a test of the lane's number it would loop over the active lanes for each copy. */
WEFT_DEVICE int weft_elect_one()
{
    int is_leader;
    asm volatile("{ .reg .pred leads; elect.sync _|leads, -1; selp.b32 %0, 1, 0, leads; }" : "=r"(is_leader));
    return is_leader;
}

WEFT_DEVICE void weft_mbarrier_init(void *barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(weft_shared_address(barrier)), "r"(arrivals)
                 : "memory");
}

WEFT_DEVICE void weft_mbarrier_wait(void *barrier, int parity)
{
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
            weft_shared_address(barrier)),
        "r"(parity)
        : "memory");
}

WEFT_DEVICE void weft_mbarrier_arrive_expect_tx(void *barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(weft_shared_address(barrier)),
                 "r"(bytes)
                 : "memory");
}

WEFT_DEVICE void weft_mbarrier_arrive(void *barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(weft_shared_address(barrier)) : "memory");
}

/* Lets the copy engine see what this thread has written to shared memory. */
WEFT_DEVICE void weft_fence_proxy_async()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

WEFT_DEVICE void weft_prefetch_tensormap(const void *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

WEFT_DEVICE void weft_cp_async_bulk_commit_group()
{
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Until the copy engine has read all but the latest stores out of shared memory. */
template <int pending> WEFT_DEVICE void weft_cp_async_bulk_wait_group_read()
{
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

template <int count> WEFT_DEVICE void weft_setmaxnreg_dec()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count> WEFT_DEVICE void weft_setmaxnreg_inc()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

/* A swizzled tile, whose rows are packed in groups of 8. Its blocks of columns lie leading_bytes apart. */
WEFT_DEVICE unsigned long long weft_matrix_descriptor(const void *first, unsigned long long row_bytes,
                                                      unsigned long long leading_bytes)
{
    const unsigned long long swizzle = 3 - row_bytes / 64;
    return (weft_shared_address(first) & 0x3ffff) >> 4 | leading_bytes >> 4 << 16 | 8 * row_bytes >> 4 << 32 |
           swizzle << 62;
}

WEFT_DEVICE void weft_wgmma_fence()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

WEFT_DEVICE void weft_wgmma_commit_group()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending> WEFT_DEVICE void weft_wgmma_wait_group()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/* The compiler does not know that a wait changes the accumulators; this keeps their uses on their own side of it. */
template <int count> WEFT_DEVICE void weft_fence_registers(float *values)
{
#pragma unroll
    for (int k = 0; k < count; k++)
        asm volatile("" : "+f"(values[k])::"memory");
}

/* Adding -0 changes nothing. But ptxas 13.0 pairs up the roundings of accumulators to 16 bits, may move them ahead of
 * the last wait, and then makes every wgmma wait for the one before. It moves no addition so. */
template <int count> WEFT_DEVICE void weft_detach_registers(float *values)
{
#pragma unroll
    for (int k = 0; k < count; k++)
        asm volatile("add.f32 %0, %0, 0f80000000;" : "+f"(values[k]));
}

template <int count> WEFT_DEVICE void weft_fence_registers(int *values)
{
#pragma unroll
    for (int k = 0; k < count; k++)
        asm volatile("" : "+r"(values[k])::"memory");
}

template <int count> WEFT_DEVICE void weft_fence_registers(unsigned *weights)
{
#pragma unroll
    for (int k = 0; k < count; k++)
        asm volatile("" : "+r"(weights[k])::"memory");
}
