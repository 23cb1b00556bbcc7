/* ---- How blocks and threads share out the points ---- */

#ifndef MDH_KERNEL
#define MDH_KERNEL __global__
#endif
#define INLINE __host__ __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH(a, from, to) UNROLL for (int a = (from); a < (to); a++)

using Partial = Types<Kind>::Partial;
using Count = int (*)(int axis);

CONSTANT int divide_up(int a, int b)
{
    return a < 1 || b < 1 ? 1 : (a - 1) / b + 1;
}
CONSTANT int block_rounds(int a)
{
    return divide_up(divide_up(size(a), block_tile(a)), blocks(a));
}
CONSTANT int thread_rounds(int a)
{
    return divide_up(divide_up(block_tile(a), thread_tile(a)), threads(a));
}
CONSTANT int covered_tile(int a)
{
    return divide_up(block_tile(a), thread_tile(a)) * thread_tile(a);
}
CONSTANT int joining_blocks(int a)
{
    return a < KEPT ? blocks(a) : 1;
}
CONSTANT int joining_threads(int a)
{
    return a < KEPT || threads(a) < blocks(a) ? threads(a) : blocks(a);
}

template <Count count> CONSTANT long long product(int from, int to)
{
    long long all = 1;
    for (int a = from; a < to; a++)
        all *= count(a);
    return all;
}

/* Along the CUDA axes from `from` up to `to`. Those from 2 on share z, the lowest fastest. */
template <Count count> CONSTANT long long along(int from, int to)
{
    long long all = 1;
    for (int a = 0; a < AXES; a++)
        all *= cuda_axis(a) >= from && cuda_axis(a) < to ? count(a) : 1;
    return all;
}

template <class Test> CONSTANT bool for_all_axes(Test test)
{
    for (int a = 0; a < AXES; a++)
        if (!test(a))
            return false;
    return true;
}

CONSTANT int one_more(int)
{
    return 2;
}
CONSTANT bool is_positive(int a)
{
    return size(a) > 0 && block_tile(a) > 0 && thread_tile(a) > 0 && blocks(a) > 0 && threads(a) > 0;
}
CONSTANT bool is_nested(int a)
{
    return thread_tile(a) <= block_tile(a);
}
CONSTANT bool is_taken_once(int a)
{
    return along<one_more>(a, a + 1) == 2;
}
CONSTANT bool is_in_reach(int a)
{
    return (long long)block_rounds(a) * blocks(a) * block_tile(a) + (long long)threads(a) * covered_tile(a) < 1ll << 31;
}

static_assert(for_all_axes(is_positive), "every size, tile, NUM_WG and NUM_WI must be at least 1");
static_assert(for_all_axes(is_nested), "a P_CB_SIZE must not exceed its L_CB_SIZE");
static_assert(for_all_axes(is_taken_once), "the OCL_DIM values must be 0, 1, 2 and so on, each once");
static_assert(for_all_axes(is_in_reach), "the tiles along an axis must span fewer than 2^31 points");
static_assert(product<threads>(0, AXES) <= 1024, "a block has at most 1024 threads: lower a NUM_WI");
static_assert(along<threads>(2, AXES) <= 64, "a block has at most 64 threads along z (OCL_DIM 2 and up)");
static_assert(along<blocks>(1, 2) <= 65535 && along<blocks>(2, AXES) <= 65535,
              "a grid has at most 65535 blocks along y and z");
static_assert(product<thread_tile>(0, AXES) <= 1024, "a thread's tile has at most 1024 points: lower a P_CB_SIZE");
static_assert((CACHE_L_CB | CACHE_P_CB | 1) == 1, "CACHE_L_CB and CACHE_P_CB are 0 or 1");
static_assert(0 <= P_CB_RES_DEST_LEVEL && P_CB_RES_DEST_LEVEL <= L_CB_RES_DEST_LEVEL &&
                  L_CB_RES_DEST_LEVEL <= G_CB_RES_DEST_LEVEL && G_CB_RES_DEST_LEVEL <= 2,
              "the RES_DEST_LEVEL values must satisfy 0 <= P <= L <= G <= 2");

constexpr int SHARED_LIMIT = 48 << 10;

/* Writes a number's digits along some axes, and reads them back. The last axis is fastest. */
template <Count count, class Number> INLINE void to_digits(Number number, int from, int to, int *digits)
{
    EACH (k, from, to) {
        const int a = to - 1 - (k - from);
        digits[a] = number % count(a);
        number /= count(a);
    }
}

template <Count count> INLINE long long from_digits(const int *digits, int from, int to)
{
    long long number = 0;
    EACH (a, from, to)
        number = number * count(a) + digits[a];
    return number;
}

template <Count count> __device__ __forceinline__ void locate(uint3 id, int *place)
{
    EACH (a, 0, AXES) {
#ifdef MDH_FLAT_LAUNCH /* All of the grid and the block lie along x. */
        place[a] = id.x / (unsigned)along<count>(0, cuda_axis(a)) % count(a);
#else
        place[a] = cuda_axis(a) == 0   ? id.x
                   : cuda_axis(a) == 1 ? id.y
                                       : id.z / (unsigned)along<count>(2, cuda_axis(a)) % count(a);
#endif
    }
}

/* Where a thread is. It moves along the kept axes and the reduced ones separately. */
struct Walk {
    int block[AXES], thread[AXES];
    int origin[AXES];  /* Of the block's tile, in the problem. */
    int offset[AXES];  /* Of the thread's tile, in the block's. */
    int in_tile[AXES]; /* Of the point, in the thread's tile. */
    int local[AXES];   /* Of the point, in the block's tile. */
    int at[AXES];      /* Of the point, in the problem. */

    /* Each returns whether what it has moved to exists. */
    __device__ __forceinline__ bool to_block_tile(long long round, int from, int to)
    {
        bool exists = true;
        to_digits<block_rounds>(round, from, to, origin);
        EACH (a, from, to) {
            origin[a] = (origin[a] * blocks(a) + block[a]) * block_tile(a);
            exists &= origin[a] < size(a);
        }
        return exists;
    }

    __device__ __forceinline__ bool to_thread_tile(int round, int from, int to)
    {
        bool exists = true;
        to_digits<thread_rounds>(round, from, to, offset);
        EACH (a, from, to) {
            offset[a] = (offset[a] * threads(a) + thread[a]) * thread_tile(a);
            exists &= offset[a] < block_tile(a);
        }
        return exists;
    }

    __device__ __forceinline__ bool to_point(int number, int from, int to)
    {
        bool exists = true;
        to_digits<thread_tile>(number, from, to, in_tile);
        EACH (a, from, to) {
            local[a] = offset[a] + in_tile[a];
            at[a] = origin[a] + local[a];
            exists &= local[a] < block_tile(a) && at[a] < size(a);
        }
        return exists;
    }
};

template <class K, class Value> INLINE Value join(Value a, Value b)
{
    join_of((const K *)nullptr, &a, a, b);
    return a;
}

template <class K> INLINE typename Types<K>::Partial identity()
{
    typename Types<K>::Partial value;
    identity_of((const K *)nullptr, &value);
    return value;
}
