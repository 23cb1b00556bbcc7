/* The two roofs of the roofline, as Weft's own kernels reach them. */
#include "api/handles.h"
#include "probe/experiments.h"

weft_status weft_probe_bandwidth(weft_context *context, weft_finding *finding, weft_diag *diag)
{
    weft_roofline roof = {.struct_bytes = sizeof roof};
    weft_status status = weft_context_roofline(context, WEFT_F32, 0, &roof, diag);
    if (status)
        return status;
    weft_add_figure(finding, roof.gbytes_per_s, "GB/s", "a large copy, reads and writes");
    if (context->info.peak_gbytes_per_s > 0)
        weft_add_figure(finding, context->info.peak_gbytes_per_s, "GB/s", "what the memory's clock allows");
    weft_set_meaning(finding, "A kernel whose arrays do not fit the cache takes about %.3g ms for each GB it moves.",
                     1e3 / roof.gbytes_per_s);
    return WEFT_OK;
}

static bool has_matrix_units(const weft_machine *machine, weft_type type)
{
    return weft_find_matrix_op(weft_target_of(machine), WEFT_UNIT_MMA, type, type) != NULL;
}

weft_status weft_probe_arithmetic(weft_context *context, weft_finding *finding, weft_diag *diag)
{
    const weft_machine *machine = &context->machine;
    const struct {
        const char *name;
        weft_type type;
        unsigned math;
        bool applies;
    } kinds[] = {{"f32", WEFT_F32, 0, true},
                 {"f64", WEFT_F64, 0, !machine->lacks_f64},
                 {"f32 with --math tf32", WEFT_F32, WEFT_MATH_TF32, has_matrix_units(machine, WEFT_F32)},
                 {"f16", WEFT_F16, 0, has_matrix_units(machine, WEFT_F16)},
                 {"bf16", WEFT_BF16, 0, has_matrix_units(machine, WEFT_BF16)}};
    weft_roofline roof = {.struct_bytes = sizeof roof};
    for (int k = 0; k < WEFT_COUNT(kinds); k++) {
        if (!kinds[k].applies)
            continue;
        weft_status status = weft_context_roofline(context, kinds[k].type, kinds[k].math, &roof, diag);
        if (status)
            return status;
        weft_add_figure(finding, roof.gflops, "GFLOP/s", "%s", kinds[k].name);
    }
    weft_set_meaning(finding, "An f32 kernel with fewer than %.1f flops for each byte it moves is bound by memory.",
                     finding->figures[0].value / roof.gbytes_per_s);
    return WEFT_OK;
}
