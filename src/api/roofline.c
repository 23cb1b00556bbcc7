/* A device's roofline: the rates that the kernels of roofline.weft reach on it. */
#include "api/handles.h"
#include "api/support.h"
#include "runtime/cache.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const char weft_roofline_text[];

enum {
    FILL_BYTE = 0x3C, /* Repeated, it is a normal number in every float type. */
    MAX_PROBE_PARAMS = 4,
    CACHES_PER_COPY = 4,
    MIN_COPY_BYTES = 64 << 20,
    MAX_COPY_BYTES = 1 << 30,
    GPU_CHAINS_PER_UNIT = 16384,
    CPU_CHAINS_PER_UNIT = 2048,
    GPU_PRODUCT_SIDE = 4096,
    CPU_PRODUCT_SIDE = 768
};

typedef struct probe {
    const char *kernel;
    weft_type type;
    unsigned math;
    int64_t size;
    bool counts_bytes; /* Else flops. */
} probe;

static weft_status make_kernel(weft_context *context, const probe *what, weft_kernel **out, weft_diag *diag)
{
    char size[24];
    snprintf(size, sizeof size, "%" PRId64, what->size);
    weft_lang_define defines[] = {{"T", weft_type_name(what->type)}, {"N", size}};
    weft_options options = {.settings.math = what->math, .defines = {defines, WEFT_COUNT(defines), 0}};
    weft_program *program;
    weft_status status =
        weft_program_parse("roofline.weft", weft_roofline_text, strlen(weft_roofline_text), &program, diag);
    if (!status)
        status = weft_kernel_create(context, program, what->kernel, &options, out, diag);
    weft_program_destroy(program);
    return status;
}

static weft_status make_argument(const weft_kernel *kernel, int p, weft_argument *out, weft_diag *diag)
{
    const weft_param *param = &kernel->params[p];
    *out =
        param->rank ? weft_argument_array(NULL, param->type, param->rank, param->dims, NULL) : weft_argument_real(0.5);
    if (!param->rank)
        return WEFT_OK;
    size_t bytes = (size_t)(weft_tensor_shape(kernel->tree->tensors[p], NULL, NULL) * weft_type_bytes(param->type));
    weft_status status = weft_memory_allocate(kernel->context, bytes, &out->data, diag);
    return status ? status : weft_device_fill(kernel->context->device, out->data, FILL_BYTE, bytes, NULL, diag);
}

static weft_status measure(weft_context *context, const probe *what, double *rate, weft_diag *diag)
{
    weft_kernel *kernel = NULL;
    weft_argument arguments[MAX_PROBE_PARAMS];
    weft_call call = {.struct_bytes = sizeof call, .arguments = arguments};
    weft_description plan = {.struct_bytes = sizeof plan};
    weft_measurement time = {.struct_bytes = sizeof time};
    weft_status status = make_kernel(context, what, &kernel, diag);
    for (; !status && call.argument_count < kernel->tree->param_count; call.argument_count++)
        status = make_argument(kernel, call.argument_count, &arguments[call.argument_count], diag);
    if (!status)
        status = weft_kernel_describe(kernel, &call, &plan, diag);
    if (!status && !(status = weft_kernel_time(kernel, &call, 0, 0, &time, diag)))
        *rate = (double)(what->counts_bytes ? plan.traffic_bytes : plan.flops) / time.min_us / 1e3;
    for (int p = 0; p < call.argument_count; p++)
        weft_memory_free(context, arguments[p].data);
    weft_kernel_destroy(kernel);
    return status;
}

static weft_status recall_or_measure(weft_context *context, probe what, double *rate, weft_diag *diag)
{
    weft_key key = {0};
    const char *const texts[] = {WEFT_VERSION,         weft_roofline_text, what.kernel,
                                 context->info.target, context->info.name, context->info.arch};
    const int64_t numbers[] = {what.type, what.math, what.size, context->info.units};
    for (int k = 0; k < WEFT_COUNT(texts); k++)
        weft_key_add_text(&key, texts[k]);
    weft_key_add(&key, numbers, sizeof numbers);

    size_t bytes = 0;
    char *entry = weft_cache_fetch(WEFT_SHELF_SCHEDULES, key, &bytes);
    bool is_known = entry && bytes == sizeof *rate;
    if (is_known)
        memcpy(rate, entry, sizeof *rate);
    free(entry);
    weft_status status = is_known ? WEFT_OK : measure(context, &what, rate, diag);
    if (!status && !is_known)
        weft_cache_store(WEFT_SHELF_SCHEDULES, key, &(weft_bytes){rate, sizeof *rate}, 1);
    return status;
}

weft_status weft_context_roofline(weft_context *context, weft_type type, unsigned math, weft_roofline *out,
                                  weft_diag *diag)
{
    WEFT_NEED(context, diag);
    if (!weft_type_name(type) || !weft_types[type].is_float || context->interprets)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "a roofline is for a float type, on a device");
    const weft_context_info *device = &context->info;
    int64_t copy_bytes =
        device->is_gpu ? MAX_COPY_BYTES : WEFT_MAX(CACHES_PER_COPY * device->cache_bytes, MIN_COPY_BYTES);
    copy_bytes = WEFT_MIN(copy_bytes, WEFT_MIN(device->memory_bytes / 8, MAX_COPY_BYTES));
    probe copy = {"copy", WEFT_F32, 0, copy_bytes / 4, true};
    probe chains = {"multiply_add", weft_types[type].wide, 0,
                    device->units * (device->is_gpu ? GPU_CHAINS_PER_UNIT : CPU_CHAINS_PER_UNIT), false};
    probe product = {"product", type, math, device->is_gpu ? GPU_PRODUCT_SIDE : CPU_PRODUCT_SIDE, false};

    weft_roofline made = {0};
    double product_gflops = 0;
    weft_status status = weft_context_require_device(context, diag);
    if (status || (status = recall_or_measure(context, copy, &made.gbytes_per_s, diag)) ||
        (status = recall_or_measure(context, chains, &made.gflops, diag)) ||
        (status = recall_or_measure(context, product, &product_gflops, diag)))
        return status;
    made.gflops = fmax(made.gflops, product_gflops);
    return weft_export_struct(out, &made, sizeof made, diag);
}
