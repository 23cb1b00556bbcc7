/* ---- The test: every element against plain loops on the CPU, and then the time ---- */

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>

#ifndef LAUNCH
#define LAUNCH(kernel, grid, block, ...) kernel<<<grid, block>>>(__VA_ARGS__)
#endif

template <Count count> static dim3 shape()
{
    return dim3(along<count>(0, 1), along<count>(1, 2), along<count>(2, AXES));
}

static void require(cudaError_t status)
{
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

/* In managed memory, where the CPU's loops read it too. Until it is written, every float is a NaN. */
template <class T> static T *new_array(long long count)
{
    T *array;
    require(cudaMallocManaged(&array, (count + 1) * sizeof(T)));
    std::memset(array, 0xff, count * sizeof(T));
    return array;
}

/* half_bits is 0, or the bits of 0.5 in a 16-bit float. */
template <class T> static T *random_array(long long count, int half_bits)
{
    T *array = new_array<T>(count);
    static unsigned long long state = 1;
    for (long long k = 0; k < count; k++) {
        const int draw = (int)((state = state * 6364136223846793005ull + 1) >> 33);
        array[k] = half_bits               ? T(half_bits + draw % 128)
                   : std::is_integral_v<T> ? T(draw % 9)
                                           : T(draw % 2000 * 1e-3 - 0.9995);
    }
    return array;
}

template <class All> static bool is_right(const All &inputs, long long point, TYPE_TS got)
{
    using K = std::conditional_t<std::is_integral_v<Kind>, Kind, FineKind>;
    int at[AXES];
    double want, magnitude = 1;
    to_digits<size>(point, 0, KEPT, at);
    if constexpr (KEPT == AXES) {
        want = (TYPE_TS)inputs.template term<K>(at, at);
    } else {
        auto total = identity<K>();
        for (long long step = 0; step < product<size>(KEPT, AXES); step++) {
            to_digits<size>(step, KEPT, AXES, at);
            const auto term = inputs.template term<K>(at, at);
            total = join<K>(total, term);
            magnitude += std::fabs((double)term);
        }
        want = (TYPE_TS)inputs.template finish<K>(total, at);
    }
    const double unit = std::numeric_limits<TYPE_TS>::epsilon();
    if (got == want || (got != got && want != want) ||
        std::fabs(got - want) <= 32 * unit * (magnitude + std::fabs(want)))
        return true;
    std::printf("Matrix Multiplication (MDH) FAILED: element %lld is %.9g, not %.9g\n", point, (double)got, want);
    return false;
}

template <class All, class Launch> static int run_test(const All &inputs, Launch launch)
{
    constexpr int repeats = 10;
    constexpr long long points = product<size>(0, KEPT), parts = product<blocks>(KEPT, AXES);
    TYPE_TS *const scratch = new_array<TYPE_TS>(points), *const spare = new_array<TYPE_TS>(points);
    TYPE_TS *const partials = new_array<TYPE_TS>(points * parts), *const result = new_array<TYPE_TS>(points);
    cudaEvent_t start, end;
    float milliseconds;
    require(cudaEventCreate(&start));
    require(cudaEventCreate(&end));
    for (int run = -1; run < repeats; run++) { /* The first brings the arrays to the GPU. */
        if (run == 0)
            require(cudaEventRecord(start));
        launch(scratch, partials, result, spare);
        require(cudaGetLastError());
    }
    require(cudaEventRecord(end));
    require(cudaDeviceSynchronize());
    require(cudaEventElapsedTime(&milliseconds, start, end));
    for (long long point = 0; point < points; point++)
        if ((parts == 1 && !is_right(inputs, point, partials[point])) ||
            (KEPT < AXES && !is_right(inputs, point, result[point])))
            return 1;
    std::printf("Matrix Multiplication (MDH) is SUCCESSFUL!\nGPU time measurement (MDH): %g ms\n",
                milliseconds / repeats);
    return 0;
}
