/* The rows of the targets, and what the lowering assumes of all of them. */
#include "base/arena.h"
#include "base/type.h"
#include "support/layouts.h"
#include "support/test.h"
#include "target/target.h"

#include <stdio.h>

static const weft_target *target_named(const char *name)
{
    weft_machine machine;
    weft_diag diag;
    assert_ok(weft_machine_named(name, &machine, &diag));
    return weft_target_of(&machine);
}

static void for_each_row(void (*check)(const weft_target *target, const weft_matrix_op *op))
{
    int rows = 0;
    for (int k = 0; weft_machine_name(k); k++) {
        const weft_target *target = target_named(weft_machine_name(k));
        for (int table = 0; table < WEFT_COUNT(target->matrix_ops); table++)
            for (const weft_matrix_op *op = target->matrix_ops[table]; op && op->unit; op++, rows++)
                check(target, op);
    }
    assert_true(rows > 0);
}

static coordinates held_by(const weft_layout *layout, int lane, int element)
{
    return coordinates_of(layout, (int[WEFT_SOURCES]){[WEFT_REGISTER] = element, [WEFT_LANE] = lane});
}

static void check_layouts(const weft_target *target, const weft_matrix_op *op)
{
    (void)target;
    const int shapes[3][3] = {{op->m, 1, op->k}, {1, op->n, op->k}, {op->m, op->n, 1}};
    for (int k = 0; k < 3; k++) {
        const weft_layout *layout = op->layouts[k];
        assert_true(layout || op->memories[k] == WEFT_IN_SHARED);
        if (!layout)
            continue;
        assert_true(is_bijection(layout, shapes[k][0], shapes[k][1], shapes[k][2]));
        assert_int_equal(weft_layout_count(layout, WEFT_LANE) * weft_layout_count(layout, WEFT_WARP),
                         op->unit == WEFT_UNIT_MMA ? WEFT_WARP_THREADS : WEFT_WARPGROUP_THREADS);
    }
}

static void each_layout_is_a_bijection_onto_its_tile(void **state)
{
    (void)state;
    for_each_row(check_layouts);
    assert_true(is_bijection(target_named("sm_75")->copies[WEFT_COPY_LDMATRIX]->layout, 8, 1, 8));
}

static void a_wrong_stride_is_no_bijection(void **state)
{
    (void)state;
    const weft_matrix_op *op = weft_find_matrix_op(target_named("sm_80"), WEFT_UNIT_MMA, WEFT_F16, WEFT_F16);
    for (int k = 0; k < op->layouts[WEFT_A]->count; k++) {
        weft_layout spoiled = *op->layouts[WEFT_A];
        spoiled.digits[k].stride *= 2;
        assert_false(is_bijection(&spoiled, op->m, 1, op->k));
    }
}

/* The PTX ISA gives every shape these formulas. The stand-in driver has those of the operands. */
static void check_accumulators(const weft_target *target, const weft_matrix_op *op)
{
    (void)target;
    for (int lane = 0; lane < WEFT_WARP_THREADS; lane++) {
        for (int i = 0; i < weft_operand_registers(op, WEFT_ACCUMULATORS); i++) {
            coordinates at = held_by(op->layouts[WEFT_ACCUMULATORS], lane, i);
            assert_int_equal(at.along[WEFT_AXIS_M], (lane >> 2) + (i < 2 ? 0 : 8));
            assert_int_equal(at.along[WEFT_AXIS_N], lane % 4 * 2 + (i & 1));
        }
    }
}

static void four_lanes_share_each_row_of_the_accumulators(void **state)
{
    (void)state;
    for_each_row(check_accumulators);
}

static void check_loader(const weft_target *target, const weft_matrix_op *op)
{
    if (!op->loader)
        return;
    assert_ptr_equal(op->loader, target->copies[WEFT_COPY_LDMATRIX]);
    for (int side = 0; side < 2; side++) {
        int bytes = weft_types[op->types[side]].bytes;
        for (int i = 0; i < weft_layout_count(op->layouts[side], WEFT_REGISTER); i++) {
            int byte = i * bytes % 4;
            coordinates corner = held_by(op->layouts[side], 0, i - byte / bytes);
            for (int lane = 0; lane < WEFT_WARP_THREADS; lane++) {
                coordinates wanted = held_by(op->layouts[side], lane, i),
                            got = held_by(op->loader->layout, lane, byte / 2);
                assert_int_equal(wanted.along[side] - corner.along[side], got.along[WEFT_AXIS_M]);
                assert_int_equal((wanted.along[WEFT_AXIS_K] - corner.along[WEFT_AXIS_K]) * bytes,
                                 got.along[WEFT_AXIS_K] * 2 + byte % 2);
            }
        }
    }
}

static void each_register_of_an_operand_is_one_matrix_of_its_loader(void **state)
{
    (void)state;
    for_each_row(check_loader);
}

static const char *ptx_type(weft_type type, bool is_operand)
{
    static const char *const others[WEFT_TYPE_COUNT] = {
        [WEFT_I8] = "s8", [WEFT_I32] = "s32", [WEFT_F8E4M3] = "e4m3", [WEFT_F8E5M2] = "e5m2"};
    return others[type] ? others[type] : type == WEFT_F32 && is_operand ? "tf32" : weft_types[type].name;
}

static void check_spelling(const weft_target *target, const weft_matrix_op *op)
{
    char text[64];
    const char *sums = ptx_type(op->types[WEFT_ACCUMULATORS], false);
    bool names_both_sums = op->unit == WEFT_UNIT_MMA;
    snprintf(text, sizeof text, "%s.%s.%s%s%s", sums, ptx_type(op->types[WEFT_A], true),
             ptx_type(op->types[WEFT_B], true), names_both_sums ? "." : "", names_both_sums ? sums : "");
    assert_string_equal(op->spelling, text);
    assert_ptr_equal(weft_find_matrix_op(target, op->unit, op->types[WEFT_A], op->types[WEFT_B]), op);
}

static void each_row_is_found_and_spelled_by_its_types(void **state)
{
    (void)state;
    for_each_row(check_spelling);
}

static void a_gpu_without_a_target_takes_an_earlier_one(void **state)
{
    (void)state;
    assert_string_equal(target_named("sm_72")->name, "sm_70");
    assert_string_equal(target_named("sm_103a")->name, "sm_100");
    assert_string_equal(target_named("sm_90")->name, "sm_90a");
    assert_string_equal(target_named("sm_92")->name, "sm_89");
    assert_false(target_named("sm_61")->has_acquire_release);
    assert_null(weft_find_matrix_op(target_named("sm_100"), WEFT_UNIT_WGMMA, WEFT_F16, WEFT_F16));
    assert_null(weft_find_matrix_op(target_named("gfx942"), WEFT_UNIT_MMA, WEFT_F16, WEFT_F16));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_layout_is_a_bijection_onto_its_tile),
                                       cmocka_unit_test(a_wrong_stride_is_no_bijection),
                                       cmocka_unit_test(four_lanes_share_each_row_of_the_accumulators),
                                       cmocka_unit_test(each_register_of_an_operand_is_one_matrix_of_its_loader),
                                       cmocka_unit_test(each_row_is_found_and_spelled_by_its_types),
                                       cmocka_unit_test(a_gpu_without_a_target_takes_an_earlier_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
