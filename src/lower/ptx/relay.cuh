/* Blocks pass 32 bits to later ones in a word whose upper half says that they are there. */
static __device__ __forceinline__ void weft_post(unsigned long long *place, unsigned bits)
{
    *(volatile unsigned long long *)place = 1ull << 32 | bits;
}

static __device__ __forceinline__ unsigned weft_await(const unsigned long long *place)
{
    unsigned long long word;
    while (!(word = *(const volatile unsigned long long *)place))
        continue;
    return (unsigned)word;
}

static __device__ __forceinline__ void weft_prefetch(const void *place)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(place));
}
