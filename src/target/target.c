/* The list of the targets, and how a name or a machine finds its own. */
#include "base/arena.h"
#include "base/type.h"
#include "target/rows.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Those of one dialect stand in order of age. */
static const weft_target *const targets[] = {&weft_sm_70,  &weft_sm_75,  &weft_sm_80,   &weft_sm_86,   &weft_sm_87,
                                             &weft_sm_89,  &weft_sm_90a, &weft_sm_100,  &weft_sm_110,  &weft_sm_120,
                                             &weft_gfx90a, &weft_gfx942, &weft_gfx1010, &weft_gfx1100, &weft_avx2,
                                             &weft_avx512, &weft_neon,   &weft_opencl};

const char *weft_machine_name(int index)
{
    return index >= 0 && index < WEFT_COUNT(targets) ? targets[index]->name : NULL;
}

/* 103 for "sm_103" or "sm_103a"; 0x90a for "gfx90a" or "gfx90a:xnack-"; else 0. */
static long number_of(const char *arch, weft_dialect_id dialect)
{
    bool is_cuda = dialect == WEFT_DIALECT_CUDA;
    const char *pattern =
        is_cuda ? "sm_@([5-9]|1[0-9])[0-9]?([af])" : "gfx@(9|1[0-9])[0-9][0-9a-f]*(:@(sramecc|xnack)[+-])";
    return fnmatch(pattern, arch, FNM_EXTMATCH) == 0 ? strtol(arch + strlen("gfx"), NULL, is_cuda ? 10 : 16) : 0;
}

const weft_target *weft_target_of(const weft_machine *machine)
{
    const weft_target *found = machine->dialect == WEFT_DIALECT_CUDA ? &weft_before_volta : &weft_opencl;
    for (const weft_target *const *each = targets; each < targets + WEFT_COUNT(targets); each++) {
        int sm = (*each)->chip.sm;
        if (sm && (sm == machine->sm || (sm < machine->sm && !(*each)->is_specific)))
            found = *each;
    }
    return found;
}

/* The last that is not newer, or else the first. */
static const weft_target *nearest_amd_target(long number)
{
    const weft_target *found = NULL;
    for (const weft_target *const *each = targets; each < targets + WEFT_COUNT(targets); each++) {
        long its = number_of((*each)->name, WEFT_DIALECT_HIP);
        found = its && (!found || its <= number) ? *each : found;
    }
    return found;
}

weft_status weft_machine_named(const char *arch, weft_machine *machine, weft_diag *diag)
{
    long sm = number_of(arch, WEFT_DIALECT_CUDA), gfx = number_of(arch, WEFT_DIALECT_HIP);
    if (sm || gfx) {
        const weft_machine like = {.dialect = WEFT_DIALECT_CUDA, .sm = (int)sm};
        *machine = (sm ? weft_target_of(&like) : nearest_amd_target(gfx))->chip;
        machine->sm = like.sm;
        return WEFT_OK;
    }
    char known[WEFT_MESSAGE_BYTES / 4] = "";
    for (int k = 0, length = 0; k < WEFT_COUNT(targets); k++) {
        if (strcmp(arch, targets[k]->name) == 0) {
            *machine = targets[k]->chip;
            return WEFT_OK;
        }
        length += snprintf(known + length, sizeof known - (size_t)length, "%s, ", targets[k]->name);
    }
    return weft_fail(diag, WEFT_ERR_ARGUMENT,
                     "unknown architecture '%.60s'; the known ones are %sand other GPUs' names of these forms", arch,
                     known);
}

const weft_matrix_op *weft_find_matrix_op(const weft_target *target, weft_unit_kind unit, weft_type a, weft_type b)
{
    if (unit == WEFT_UNIT_MMA && weft_is_f8(a) && weft_is_f8(b))
        a = b = WEFT_F16;
    for (int k = 0; k < WEFT_COUNT(target->matrix_ops); k++)
        for (const weft_matrix_op *op = target->matrix_ops[k]; op && op->unit; op++)
            if (op->unit == unit && op->types[WEFT_A] == a && op->types[WEFT_B] == b)
                return op;
    return NULL;
}

int weft_operand_registers(const weft_matrix_op *op, int operand)
{
    int bytes = weft_types[op->types[operand]].bytes;
    return (int)weft_layout_count(op->layouts[operand], WEFT_REGISTER) * bytes / WEFT_MAX(bytes, (int)sizeof(uint32_t));
}

int weft_fragment_depth(const weft_matrix_op *op)
{
    return op->k * WEFT_FRAGMENT_REGISTERS / (weft_operand_registers(op, WEFT_B) * WEFT_FRAGMENT_POINTS / op->n);
}
