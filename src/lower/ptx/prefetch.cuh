/* Asks the L2 cache for the line. */
static __device__ __forceinline__ void weft_prefetch(const void *place)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(place));
}
