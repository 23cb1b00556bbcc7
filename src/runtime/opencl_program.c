/* Programs and their kernels on OpenCL. */
#include "runtime/opencl.h"

#include <stdlib.h>

enum { /* From cl.h. */
       PROGRAM_BINARY_SIZES = 0x1165,
       PROGRAM_BINARIES = 0x1166,
       PROGRAM_BUILD_LOG = 0x1183
};

static weft_status build(weft_opencl *opencl, void *program, weft_diag *diag)
{
    const weft_opencl_api *cl = &opencl->cl;
    if (cl->BuildProgram(program, 1, &opencl->handle, opencl->build_options, NULL, NULL) == 0)
        return WEFT_OK;
    size_t bytes = 0;
    cl->GetProgramBuildInfo(program, opencl->handle, PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log)
        return weft_fail_no_memory(diag);
    cl->GetProgramBuildInfo(program, opencl->handle, PROGRAM_BUILD_LOG, bytes, log, NULL);
    weft_status status = weft_fail_to_compile("OpenCL", log, diag);
    free(log);
    return status;
}

static weft_status extract(const weft_opencl_api *cl, void *program, weft_binary *out, weft_diag *diag)
{
    int result = cl->GetProgramInfo(program, PROGRAM_BINARY_SIZES, sizeof out->size_bytes, &out->size_bytes, NULL);
    if (result == 0 && !(out->bytes = calloc(out->size_bytes + 1, 1)))
        return weft_fail_no_memory(diag);
    if (result == 0)
        result = cl->GetProgramInfo(program, PROGRAM_BINARIES, sizeof out->bytes, &out->bytes, NULL);
    return weft_opencl_check(result, "give the program's binary", diag);
}

weft_status weft_opencl_compile(weft_device *device, const char *source, weft_binary_form form, weft_binary *out,
                                weft_diag *diag)
{
    (void)form;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    int result;
    void *program = opencl->cl.CreateProgramWithSource(opencl->context, 1, &source, NULL, &result);
    if (result != 0)
        return weft_opencl_check(result, "make a program", diag);
    weft_status status = build(opencl, program, diag);
    if (status == WEFT_OK)
        status = extract(&opencl->cl, program, out, diag);
    opencl->cl.ReleaseProgram(program);
    return status;
}

weft_status weft_opencl_load(weft_device *device, const weft_binary *binary, void **module, weft_diag *diag)
{
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    weft_opencl *opencl = (weft_opencl *)device;
    int result;
    *module = opencl->cl.CreateProgramWithBinary(opencl->context, 1, &opencl->handle, &binary->size_bytes,
                                                 &binary->bytes, NULL, &result);
    if (result != 0)
        return weft_opencl_check(result, "load the kernel", diag);
    weft_status status = build(opencl, *module, diag);
    if (status != WEFT_OK)
        opencl->cl.ReleaseProgram(*module);
    return status;
}

void weft_opencl_unload(weft_device *device, void *module)
{
    if (weft_device_check_process(device, NULL) == WEFT_OK)
        ((weft_opencl *)device)->cl.ReleaseProgram(module);
}

weft_status weft_opencl_find(weft_device *device, void *module, const char *name, int64_t max_shared_bytes,
                             void **function, weft_diag *diag)
{
    (void)max_shared_bytes;
    if (weft_device_check_process(device, diag))
        return WEFT_ERR_DEVICE;
    int result;
    *function = ((weft_opencl *)device)->cl.CreateKernel(module, name, &result);
    return weft_opencl_check(result, "find it", diag);
}

void weft_opencl_forget(weft_device *device, void *function)
{
    if (weft_device_check_process(device, NULL) == WEFT_OK)
        ((weft_opencl *)device)->cl.ReleaseKernel(function);
}
