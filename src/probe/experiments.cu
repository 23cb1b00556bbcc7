// The kernels of the CUDA experiments. All have the same parameters, and every result is checked by the host.
#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out, unsigned count, unsigned knob)

constexpr unsigned WARP = 32, TABLE_WORDS = 256, GATHERS_PER_THREAD = 4;

__device__ unsigned thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// Arithmetic that no compiler can shorten. weft_lab_mix is the same on the host.
__device__ unsigned mix(unsigned x, unsigned rounds, unsigned salt)
{
    for (unsigned r = 0; r < rounds; r++)
        x = (x ^ x >> 15) * 2654435761U + salt;
    return x;
}

KERNEL(count_up)
{
    if (thread_index() < count)
        out[thread_index()] = thread_index();
}

// knob: rounds of arithmetic on each word.
KERNEL(update)
{
    if (thread_index() < count)
        out[thread_index()] = mix(in[thread_index()], knob, 1);
}

// knob: the stride's logarithm. Reads each word once; count is a power of two.
KERNEL(gather)
{
    unsigned first = blockIdx.x * blockDim.x * GATHERS_PER_THREAD + threadIdx.x, bits = __ffs(count) - 1;
    unsigned words[GATHERS_PER_THREAD];
#pragma unroll
    for (unsigned k = 0; k < GATHERS_PER_THREAD; k++) {
        unsigned i = first + k * blockDim.x;
        words[k] = in[((i << knob) & (count - 1)) + (i >> (bits - knob))];
    }
#pragma unroll
    for (unsigned k = 0; k < GATHERS_PER_THREAD; k++)
        out[first + k * blockDim.x] = words[k];
}

// ---- Banks. Each lane sums a line of the tile, `rounds` times. ----

template <unsigned PITCH, bool SWIZZLED> __device__ unsigned tile_offset(unsigned row, unsigned column)
{
    return row * PITCH + (SWIZZLED ? column ^ row : column);
}

template <bool WARP_READS_COLUMN, unsigned PITCH, bool SWIZZLED>
__device__ void sum_tile(const unsigned *in, unsigned *out, unsigned rounds)
{
    __shared__ volatile unsigned tile[WARP * PITCH];
    for (unsigned i = threadIdx.x; i < WARP * WARP; i += blockDim.x)
        tile[tile_offset<PITCH, SWIZZLED>(i / WARP, i % WARP)] = in[i];
    __syncthreads();
    unsigned lane = threadIdx.x % WARP, sum = 0;
    for (unsigned r = 0; r < rounds; r++) {
#pragma unroll
        for (unsigned k = 0; k < WARP; k++)
            sum += tile[tile_offset<PITCH, SWIZZLED>(WARP_READS_COLUMN ? lane : k, WARP_READS_COLUMN ? k : lane)];
    }
    out[thread_index()] = sum;
}

KERNEL(tile_rows)
{
    sum_tile<false, WARP, false>(in, out, count);
}

KERNEL(tile_columns)
{
    sum_tile<true, WARP, false>(in, out, count);
}

KERNEL(tile_padded)
{
    sum_tile<true, WARP + 1, false>(in, out, count);
}

KERNEL(tile_swizzled)
{
    sum_tile<true, WARP, true>(in, out, count);
}

// ---- Constant memory. Each thread takes `count` steps through a table; lanes start `knob` words apart. ----

struct counting_table {
    unsigned words[TABLE_WORDS];
};

__host__ __device__ constexpr counting_table make_table()
{
    counting_table made = {};
    for (unsigned i = 0; i < TABLE_WORDS; i++)
        made.words[i] = i;
    return made;
}

__constant__ counting_table table = make_table();

__device__ __forceinline__ unsigned walk(const unsigned *words, unsigned steps, unsigned spread)
{
    unsigned at = threadIdx.x % WARP * spread;
    for (unsigned s = 0; s < steps; s++)
        at = words[at % TABLE_WORDS] + 1;
    return at;
}

KERNEL(walk_constant)
{
    out[thread_index()] = walk(table.words, count, knob);
}

KERNEL(walk_global)
{
    out[thread_index()] = walk(in, count, knob);
}

// ---- Divergence. Four paths of equal length, each taken by runs of 2^knob threads. ----

template <unsigned PATH> __device__ __noinline__ unsigned follow(unsigned x, unsigned rounds)
{
    return mix(x, rounds, PATH + 1);
}

KERNEL(branch)
{
    unsigned x = in[thread_index()];
    switch (threadIdx.x >> knob & 3) {
    case 0: x = follow<0>(x, count); break;
    case 1: x = follow<1>(x, count); break;
    case 2: x = follow<2>(x, count); break;
    default: x = follow<3>(x, count); break;
    }
    out[thread_index()] = x;
}

// ---- Latency hiding. A copy by any number of threads, each with LOADS loads of 16 bytes under way. ----

template <unsigned LOADS> __device__ void copy_vectors(const unsigned *in, unsigned *out, unsigned words)
{
    unsigned threads = gridDim.x * blockDim.x, vectors = words / 4;
#pragma unroll 1
    for (unsigned i = thread_index(); i < vectors; i += LOADS * threads) {
        uint4 held[LOADS];
#pragma unroll
        for (unsigned k = 0; k < LOADS; k++)
            held[k] = reinterpret_cast<const uint4 *>(in)[min(i + k * threads, vectors - 1)];
#pragma unroll
        for (unsigned k = 0; k < LOADS; k++)
            if (i + k * threads < vectors)
                reinterpret_cast<uint4 *>(out)[i + k * threads] = held[k];
    }
}

KERNEL(copy_by_one)
{
    copy_vectors<1>(in, out, count);
}

KERNEL(copy_by_eight)
{
    copy_vectors<8>(in, out, count);
}
