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

/* A thread passes on all that it has stored to the one that waits at its flag. */
static __device__ __forceinline__ void weft_st_release(unsigned *flag)
{
    asm volatile("st.release.gpu.global.u32 [%0], 1;" ::"l"(flag) : "memory");
}

static __device__ __forceinline__ void weft_ld_acquire_until_set(const unsigned *flag)
{
    unsigned is_set;
    do
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(is_set) : "l"(flag) : "memory");
    while (!is_set);
}
