/* One instruction, of which the compiler would make two if both `mask` and `others` are constants. */
static __device__ __forceinline__ int weft_masked_or(int bits, int mask, int others)
{
    asm("lop3.b32 %0, %0, %1, %2, 234;" : "+r"(bits) : "r"(mask), "r"(others));
    return bits;
}
