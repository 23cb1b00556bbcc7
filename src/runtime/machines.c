/* The machines that --arch names. Each row describes a typical chip of its kind. */
#include "base/arena.h"
#include "runtime/device.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB(count) ((int64_t)(count) << 10)

static const struct {
    const char *name;
    weft_dialect_id dialect;
    int sm, units, warp, max_threads, shared_kib, simd_bytes, simd_registers, l1_kib, l2_kib;
} machines[] = {
    {"sm_70", WEFT_DIALECT_CUDA, 70, 80, 32, 1024, 96, 0, 0, 128, 6144},       /* V100 */
    {"sm_75", WEFT_DIALECT_CUDA, 75, 40, 32, 1024, 64, 0, 0, 96, 4096},        /* T4 */
    {"sm_80", WEFT_DIALECT_CUDA, 80, 108, 32, 1024, 163, 0, 0, 192, 40960},    /* A100 */
    {"sm_86", WEFT_DIALECT_CUDA, 86, 82, 32, 1024, 99, 0, 0, 128, 6144},       /* RTX 3090 */
    {"sm_87", WEFT_DIALECT_CUDA, 87, 16, 32, 1024, 163, 0, 0, 192, 4096},      /* Orin */
    {"sm_89", WEFT_DIALECT_CUDA, 89, 128, 32, 1024, 99, 0, 0, 128, 73728},     /* RTX 4090 */
    {"sm_90a", WEFT_DIALECT_CUDA, 90, 132, 32, 1024, 227, 0, 0, 256, 51200},   /* H100 */
    {"sm_100", WEFT_DIALECT_CUDA, 100, 148, 32, 1024, 227, 0, 0, 256, 129024}, /* B200 */
    {"sm_120", WEFT_DIALECT_CUDA, 120, 170, 32, 1024, 99, 0, 0, 128, 98304},   /* RTX 5090 */
    {"gfx90a", WEFT_DIALECT_HIP, 0, 110, 64, 1024, 64, 0, 0, 16, 8192},        /* One die of an MI250X */
    {"gfx942", WEFT_DIALECT_HIP, 0, 304, 64, 1024, 64, 0, 0, 32, 4096},        /* MI300X */
    {"gfx1010", WEFT_DIALECT_HIP, 0, 20, 32, 1024, 64, 0, 0, 16, 4096},        /* RX 5700 XT */
    {"gfx1100", WEFT_DIALECT_HIP, 0, 48, 32, 1024, 64, 0, 0, 32, 6144},        /* RX 7900 XTX */
    {"avx2", WEFT_DIALECT_C, 0, 8, 1, 1, 0, 32, 16, 32, 512},
    {"avx512", WEFT_DIALECT_C, 0, 8, 1, 1, 0, 64, 32, 32, 1024},
    {"neon", WEFT_DIALECT_C, 0, 8, 1, 1, 0, 16, 32, 64, 1024},
    {"opencl", WEFT_DIALECT_OPENCL, 0, 32, 1, 256, 32, 0, 0, 16, 2048}, /* What nearly every OpenCL GPU offers. */
};

const char *weft_dialect_target(weft_dialect_id dialect)
{
    static const char *const targets[] = {[WEFT_DIALECT_C] = "cpu",
                                          [WEFT_DIALECT_CUDA] = "cuda",
                                          [WEFT_DIALECT_OPENCL] = "opencl",
                                          [WEFT_DIALECT_HIP] = "hip"};
    return targets[dialect];
}

const char *weft_machine_name(int index)
{
    return index >= 0 && index < WEFT_COUNT(machines) ? machines[index].name : NULL;
}

static weft_machine machine_of(int row)
{
    return (weft_machine){.dialect = machines[row].dialect,
                          .sm = machines[row].sm,
                          .units = machines[row].units,
                          .warp = machines[row].warp,
                          .max_threads = machines[row].max_threads,
                          .shared_bytes = KIB(machines[row].shared_kib),
                          .simd_bytes = machines[row].simd_bytes,
                          .simd_registers = machines[row].simd_registers,
                          .compares_on_adders = machines[row].simd_bytes == WEFT_AVX512_BYTES,
                          .l1_bytes = KIB(machines[row].l1_kib),
                          .l2_bytes = KIB(machines[row].l2_kib)};
}

/* 103 for "sm_103" or "sm_103a"; 0x90a for "gfx90a" or "gfx90a:xnack-"; else 0. */
static long number_of(const char *arch, weft_dialect_id dialect)
{
    bool is_cuda = dialect == WEFT_DIALECT_CUDA;
    const char *pattern =
        is_cuda ? "sm_@([5-9]|1[0-9])[0-9]?([af])" : "gfx@(9|1[0-9])[0-9][0-9a-f]*(:@(sramecc|xnack)[+-])";
    return fnmatch(pattern, arch, FNM_EXTMATCH) == 0 ? strtol(arch + strlen("gfx"), NULL, is_cuda ? 10 : 16) : 0;
}

/* A GPU without a row is like the last one before it, or else like the first. */
static int nearest_row(weft_dialect_id dialect, long number)
{
    int row = -1;
    for (int k = 0; k < WEFT_COUNT(machines); k++)
        if (machines[k].dialect == dialect && (row < 0 || number_of(machines[k].name, dialect) <= number))
            row = k;
    return row;
}

weft_status weft_machine_named(const char *arch, weft_machine *machine, weft_diag *diag)
{
    long sm = number_of(arch, WEFT_DIALECT_CUDA), gfx = number_of(arch, WEFT_DIALECT_HIP);
    if (sm || gfx) {
        *machine = machine_of(sm ? nearest_row(WEFT_DIALECT_CUDA, sm) : nearest_row(WEFT_DIALECT_HIP, gfx));
        if (sm < machine->sm) /* Before Volta. */
            machine->shared_bytes = KIB(48);
        machine->sm = (int)sm;
        return WEFT_OK;
    }
    char known[WEFT_MESSAGE_BYTES / 4] = "";
    for (int k = 0, length = 0; k < WEFT_COUNT(machines); k++) {
        if (strcmp(arch, machines[k].name) == 0) {
            *machine = machine_of(k);
            return WEFT_OK;
        }
        length += snprintf(known + length, sizeof known - (size_t)length, "%s, ", machines[k].name);
    }
    return weft_fail(diag, WEFT_ERR_ARGUMENT,
                     "unknown architecture '%.60s'; the known ones are %sand other GPUs' names of these forms", arch,
                     known);
}
