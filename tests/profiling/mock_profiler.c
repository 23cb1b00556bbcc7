/* A profiler, written against NVTX's own header, that notes each range. With $MOCK_PROFILER_REFUSES it declines. */
#include <stdio.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED char mock_profiler_last_range[64];

#if __has_include(<nvtx3/nvToolsExt.h>)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

static int depth;

static int push(const char *name)
{
    snprintf(mock_profiler_last_range, sizeof mock_profiler_last_range, "%s", name);
    fprintf(stderr, "push %s\n", name);
    return depth++;
}

static int pop(void)
{
    fputs("pop\n", stderr);
    return --depth;
}

EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find); /* NOLINT(readability-identifier-naming) */

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t find)
{
    static const unsigned sizes[NVTX_CB_MODULE_SIZE] = {
        [NVTX_CB_MODULE_CORE] = NVTX_CBID_CORE_SIZE,     [NVTX_CB_MODULE_CUDA] = NVTX_CBID_CUDA_SIZE,
        [NVTX_CB_MODULE_OPENCL] = NVTX_CBID_OPENCL_SIZE, [NVTX_CB_MODULE_CUDART] = NVTX_CBID_CUDART_SIZE,
        [NVTX_CB_MODULE_CORE2] = NVTX_CBID_CORE2_SIZE,   [NVTX_CB_MODULE_SYNC] = NVTX_CBID_SYNC_SIZE};
    const NvtxExportTableVersionInfo *version = find(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = find(NVTX_ETID_CALLBACKS);
    if (version->struct_size != sizeof *version || version->version != NVTX_VERSION ||
        callbacks->struct_size != sizeof *callbacks)
        return 0;
    version->SetInjectionNvtxVersion(NVTX_VERSION);

    NvtxFunctionTable table = NULL;
    for (int module = NVTX_CB_MODULE_SYNC; module >= NVTX_CB_MODULE_CORE; module--) {
        unsigned size = 0;
        if (!callbacks->GetModuleFunctionTable((NvtxCallbackModule)module, &table, &size) || size != sizes[module])
            return 0;
        for (unsigned k = 1; k < size; k++)
            *table[k] = abort;
    }
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return !getenv("MOCK_PROFILER_REFUSES");
}
#endif
