#include "cli/roofline.h"

#include "base/type.h"

#include <math.h>
#include <string.h>

/* That of the first array of floats. */
static weft_type float_type(const weft_kernel *kernel)
{
    const weft_param *param;
    for (int p = 0; (param = weft_kernel_param(kernel, p)); p++)
        if (param->rank && weft_types[weft_part_type(param->type)].is_float)
            return weft_part_type(param->type);
    return WEFT_F32;
}

bool has_roofline(const job *work)
{
    const weft_context_info *device = weft_context_describe(work->context);
    return device->index >= 0 && strcmp(device->target, "ref") != 0 && strcmp(device->target, "verilog") != 0;
}

weft_status find_bounds(const job *work, unsigned math, const weft_description *plan, bounds *out, weft_diag *diag)
{
    *out = (bounds){.type = float_type(work->kernel), .roof.struct_bytes = sizeof out->roof};
    weft_status status = weft_context_roofline(work->context, out->type, math, &out->roof, diag);
    if (status)
        return weft_fail(diag, status, "the roofline cannot be measured: %s", diag->message);
    out->memory_us = (double)plan->traffic_bytes / out->roof.gbytes_per_s / 1e3;
    out->compute_us = (double)plan->flops / out->roof.gflops / 1e3;
    return WEFT_OK;
}

double bound_us(const bounds *least)
{
    return fmax(least->memory_us, least->compute_us);
}

const char *bound_name(const bounds *least)
{
    return least->compute_us > least->memory_us ? "compute" : "memory";
}
