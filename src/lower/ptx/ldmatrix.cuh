/* A warp loads four 8 x 8 matrices of 16-bit words. Each lane names one row. */
template <bool transposed> static __device__ __forceinline__ void weft_ldmatrix_x4(unsigned *to, const void *row)
{
    const unsigned place = (unsigned)__cvta_generic_to_shared(row);
    if constexpr (transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(place)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(place)
                     : "memory");
}

static __device__ __forceinline__ unsigned weft_cvt_tf32(float a)
{
    unsigned rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(a));
    return rounded;
}
