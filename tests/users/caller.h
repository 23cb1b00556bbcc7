/* Memory on a target, from and to files, for a program that calls an emitted kernel named `renamed`. */
#include <stdio.h>
#include <stdlib.h>

static void require(const char *error)
{
    if (error) {
        puts(error);
        exit(1);
    }
}

static void *on_host(size_t bytes)
{
    return aligned_alloc(64, bytes / 64 * 64 + 64);
}

#if defined(ON_OPENCL)
typedef cl_mem memory;
static cl_context context;
static cl_command_queue queue;
static struct renamed_program *program;

static memory upload(void *values, size_t bytes)
{
    if (!context) {
        cl_platform_id platform;
        cl_device_id device;
        clGetPlatformIDs(1, &platform, NULL);
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
        context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
        queue = clCreateCommandQueue(context, device, 0, NULL);
        require(renamed_create(queue, &program));
    }
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, NULL);
}
#define DOWNLOAD(to, from, bytes) clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to, 0, NULL, NULL)
#define LAUNCH(...) \
    require(renamed_launch(program, __VA_ARGS__)), require(renamed_synchronize(program)), renamed_destroy(program)

#elif defined(ON_CUDA)
#include <cuda_runtime_api.h>
typedef void *memory;

static memory upload(void *values, size_t bytes)
{
    memory array = NULL;
    cudaMalloc(&array, bytes);
    cudaMemcpy(array, values, bytes, cudaMemcpyHostToDevice);
    return array;
}
#define DOWNLOAD(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost)
#define LAUNCH(...) require(renamed_launch(__VA_ARGS__, NULL)), require(renamed_synchronize(NULL))

#else
typedef void *memory;
#define upload(values, bytes) (values)
#define DOWNLOAD(to, from, bytes) __builtin_memcpy(to, from, bytes)
#ifndef LAUNCH
#define LAUNCH(...) require(renamed_launch(__VA_ARGS__))
#endif
#endif

static memory load(const char *path, size_t bytes)
{
    void *values = on_host(bytes);
    require(path && fread(values, 1, bytes, fopen(path, "rb")) != bytes ? "cannot read" : NULL);
    return upload(values, bytes);
}

static void save(const char *path, memory array, size_t bytes)
{
    void *values = on_host(bytes);
    DOWNLOAD(values, array, bytes);
    require(fwrite(values, 1, bytes, fopen(path, "wb")) != bytes ? "cannot write" : NULL);
}
