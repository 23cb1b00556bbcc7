/* Enough of CUDA to run the MDH files and their test with a C++ compiler: a block is that many threads. */
#include <barrier>
#include <cmath>
#include <cstdlib>
#include <thread>
#include <vector>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define LAUNCH(kernel, grid, block, ...) launch_on_cpu(grid, block, [&] { kernel(__VA_ARGS__); })
#define cudaEventCreate(event) cudaSuccess
#define cudaEventRecord(event) cudaSuccess
#define cudaGetLastError() cudaSuccess
#define cudaDeviceSynchronize() cudaSuccess
#define cudaGetErrorString(status) "no memory"
#define cudaEventElapsedTime(time, start, end) (*(time) = 0, cudaSuccess)
#define cudaMallocManaged(place, bytes) (cudaError_t) posix_memalign((void **)(place), 64, bytes)

enum cudaError_t : int { cudaSuccess };
using cudaEvent_t = int;

struct uint3 {
    unsigned x, y, z;
    uint3(unsigned x = 0, unsigned y = 0, unsigned z = 0) : x(x), y(y), z(z)
    {
    }
};
using dim3 = uint3;

inline thread_local uint3 threadIdx, blockIdx, blockDim;
inline std::barrier<> *block_barrier;

inline void __syncthreads()
{
    block_barrier->arrive_and_wait();
}

template <class Kernel> void launch_on_cpu(dim3 grid, dim3 block, Kernel kernel)
{
    const auto place = [](unsigned k, dim3 in) { return uint3(k % in.x, k / in.x % in.y, k / in.x / in.y); };
    const unsigned count = block.x * block.y * block.z;
    std::barrier<> barrier(count);
    std::vector<std::jthread> threads;
    block_barrier = &barrier;
    for (unsigned k = 0; k < count; k++)
        threads.emplace_back([=] {
            threadIdx = place(k, block);
            blockDim = block;
            for (unsigned b = 0; b < grid.x * grid.y * grid.z; b++) {
                blockIdx = place(b, grid);
                kernel();
                __syncthreads();
            }
        });
}
