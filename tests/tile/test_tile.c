/* The pipelining, against the model of the barriers. */
#include "compile/launches.h"
#include "lang/lang.h"
#include "model.h"
#include "support/layouts.h"
#include "support/test.h"

enum { INTERLEAVINGS = 6, MANY_INTERLEAVINGS = 60, MOST_SLOTS = 16 };

typedef enum { PRODUCT, PRODUCT_IN_PARTS, PRODUCT_OF_A_PIECE, ATTENTION, TWO_PRODUCTS, FORMS, CHAIN, BACKWARD } form;

static weft_machine hopper(void)
{
    weft_machine machine;
    assert_int_equal(weft_machine_named("sm_90a", &machine, NULL), WEFT_OK);
    return machine;
}

static const weft_copy_op *copy_of(weft_copy_kind kind)
{
    weft_machine machine = hopper();
    return weft_target_of(&machine)->copies[kind];
}

/* With a side it is an operand in shared memory. */
static weft_tile *add_tile(weft_ir *ir, weft_tile_program *program, const char *name, int side)
{
    weft_tile *tile = WEFT_NEW(ir->arena, weft_tile);
    *tile = (weft_tile){name, WEFT_F32, .memory = WEFT_IN_REGISTERS, .shape = {side < 0 ? 64 : 0}};
    if (side >= 0) {
        tile->memory = WEFT_IN_SHARED;
        tile->sources[0] = weft_f32(ir, 1);
        weft_repeat_layout(&tile->layout, WEFT_OFFSET, tile->shape[side] = 64, side, NULL);
    }
    weft_add_tile(ir, program, tile);
    return tile;
}

static void add_op(weft_ir *ir, weft_tile_ops *ops, weft_tile_op op, weft_tile *first, weft_tile *second)
{
    weft_tile_op *added = weft_add_tile_op(ir, ops, op);
    weft_add_tile_input(ir, added, first);
    if (second)
        weft_add_tile_input(ir, added, second);
}

/* Two dots in one loop. In attention a map lies between them, and the second takes its result from registers. */
static void write_two_dots(weft_ir *ir, weft_tile_program *program, const weft_matrix_op *by, bool is_attention)
{
    weft_tile *a = add_tile(ir, program, "a", WEFT_AXIS_M), *b = add_tile(ir, program, "b", WEFT_AXIS_N);
    weft_tile *c = add_tile(ir, program, "c", WEFT_AXIS_N), *first = add_tile(ir, program, "first", -1);
    weft_tile *weights = add_tile(ir, program, "weights", -1), *second = add_tile(ir, program, "second", -1);
    const weft_expr *k = weft_new_tile_scalar(ir, "k", WEFT_I64);
    weft_tile_ops *ops = &program->consumer.each_tile;
    weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_FILL, .result = first});
    weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_FILL, .result = second});
    weft_tile_ops *body =
        &weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_LOOP, .var = k, .value = program->k_blocks})->body;
    for (int tile = 0; tile < 3; tile++)
        weft_add_tile_op(ir, body, (weft_tile_op){WEFT_TILE_LOAD, .result = program->tiles.items[tile], .k_block = k});
    add_op(ir, body, (weft_tile_op){WEFT_TILE_DOT, .result = first, .instruction = by, .starts = is_attention}, a, b);
    if (is_attention)
        add_op(ir, body, (weft_tile_op){WEFT_TILE_MAP, .result = weights, .value = first->element}, first, NULL);
    add_op(ir, body, (weft_tile_op){WEFT_TILE_DOT, .result = second, .instruction = by}, is_attention ? weights : a, c);
    add_op(ir, ops, (weft_tile_op){.kind = WEFT_TILE_STORE}, second, first);
}

/* Back-to-back products with resident tiles. A backward pass has two of each, and the last dots read the tiles of the
 * first ones again. */
static void write_chain(weft_ir *ir, weft_tile_program *program, const weft_matrix_op *by, int count)
{
    const weft_expr *k = weft_new_tile_scalar(ir, "k", WEFT_I64);
    weft_tile_ops *ops = &program->consumer.each_tile, body = {0};
    weft_tile *keys[2], *scores[2] = {0}, *weights[2], *sums[2] = {0};
    for (int n = 0; n < count; n++) {
        weft_tile *rows = add_tile(ir, program, "rows", WEFT_AXIS_M);
        rows->is_resident = true;
        keys[n] = add_tile(ir, program, "keys", WEFT_AXIS_N);
        scores[n] = add_tile(ir, program, "scores", -1);
        weights[n] = add_tile(ir, program, "weights", -1);
        weft_add_tile_op(ir, ops,
                         (weft_tile_op){WEFT_TILE_FILL, .result = sums[n] = add_tile(ir, program, "sums", -1)});
        weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_LOAD, .result = rows});
        weft_add_tile_op(ir, &body, (weft_tile_op){WEFT_TILE_LOAD, .result = keys[n], .k_block = k});
        add_op(ir, &body, (weft_tile_op){WEFT_TILE_DOT, .result = scores[n], .instruction = by, .starts = true}, rows,
               keys[n]);
    }
    if (count == 1)
        weft_add_tile_op(ir, &body,
                         (weft_tile_op){WEFT_TILE_LOAD,
                                        .result = keys[0] = add_tile(ir, program, "values", WEFT_AXIS_N),
                                        .k_block = k});
    add_op(ir, &body, (weft_tile_op){WEFT_TILE_MAP, .result = scores[0], .k_block = k}, scores[0], scores[1]);
    add_op(ir, &body, (weft_tile_op){WEFT_TILE_MAP, .result = sums[0]}, scores[0], NULL);
    for (int n = 0; n < count; n++)
        add_op(ir, &body, (weft_tile_op){WEFT_TILE_MAP, .result = weights[n]}, scores[n], NULL);
    for (int n = 0; n < count; n++)
        add_op(ir, &body, (weft_tile_op){WEFT_TILE_DOT, .result = sums[n], .instruction = by}, weights[n],
               keys[count - 1 - n]);
    weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_LOOP, .var = k, .value = program->k_blocks, .body = body});
    add_op(ir, ops, (weft_tile_op){.kind = WEFT_TILE_STORE}, sums[0], sums[1]);
}

static const weft_tile_program *pipelined_on(weft_ir *ir, weft_unit_kind unit, form kind, weft_pipelining plan)
{
    weft_machine machine = hopper();
    bool by_tma = plan.copy->completion == WEFT_BY_MBARRIER;
    const weft_matrix_op *by = weft_find_matrix_op(weft_target_of(&machine), unit, WEFT_F32, WEFT_F32);
    weft_tile_program *program = weft_new_tile_program(ir, kind == PRODUCT_OF_A_PIECE || kind == BACKWARD);
    if (kind >= CHAIN) {
        write_chain(ir, program, by, kind == BACKWARD ? 2 : 1);
    } else if (kind == ATTENTION || kind == TWO_PRODUCTS) {
        write_two_dots(ir, program, by, kind == ATTENTION);
    } else {
        add_tile(ir, program, "a", WEFT_AXIS_M);
        add_tile(ir, program, "b", WEFT_AXIS_N);
        weft_tile *sums = add_tile(ir, program, "sums", -1);
        weft_write_reduction(ir, program, kind == PRODUCT_OF_A_PIECE && !by_tma ? NULL : by, sums,
                             kind == PRODUCT_IN_PARTS ? add_tile(ir, program, "part", -1) : NULL);
    }
    return weft_pipeline_tiles(ir, program, plan);
}

static const weft_tile_program *pipelined(weft_ir *ir, form kind, weft_pipelining plan)
{
    return pipelined_on(ir, plan.copy->completion == WEFT_BY_MBARRIER ? WEFT_UNIT_WGMMA : WEFT_UNIT_MMA, kind, plan);
}

/* Loops that are empty, shorter than the ring, as long, and laps longer; alone, and after each other. */
static const char *first_fault(weft_ir *ir, const weft_tile_program *program, int interleavings)
{
    int slots = program->plan.slots;
    const workload works[] = {{1, {2 * slots + 3}},
                              {1, {0}},
                              {1, {1}},
                              {1, {slots}},
                              {5, {slots + 1, 2 * slots + 1, 1, slots, 4}},
                              {8, {0, 1, -1, 0, slots - 1, 2, 0, 1}},
                              {4, {1, 1, 1, 1}},
                              {0, {0}}};
    const char *fault = NULL;
    for (const workload *each = works; each < works + WEFT_COUNT(works) && !fault; each++) {
        workload work = *each;
        for (int k = 0; k < work.tile_count && program->plan.overlaps; k++)
            work.k_blocks[k] = WEFT_MAX(work.k_blocks[k], 1);
        fault = work.tile_count == 1 || program->plan.repeats ? find_fault(ir, program, &work, interleavings) : NULL;
    }
    return fault;
}

static void check(weft_ir *ir, const weft_tile_program *program)
{
    const char *fault = first_fault(ir, program, INTERLEAVINGS);
    if (fault)
        fail_msg("%s, with %d warpgroups in a cluster of %d:\n%s", fault, program->plan.warpgroups,
                 program->plan.cluster, weft_print_tiles(ir, program));
}

static void in_arena(void (*work)(weft_arena *, void *), void *data)
{
    weft_arena arena = {0};
    weft_diag diag;
    assert_ok(weft_try(&arena, &diag, work, data));
    weft_arena_free(&arena);
}

static void check_every_plan(weft_arena *arena, void *data)
{
    weft_ir ir = {.arena = arena};
    int slots = *(int *)data;
    for (form kind = 0; kind < (slots <= 5 ? FORMS : PRODUCT + 1); kind++) {
        for (int repeats = 0; repeats < 2; repeats++) {
            weft_pipelining plan = {copy_of(WEFT_COPY_PLAIN), slots, WEFT_UNIFORM, 1, 1, .repeats = repeats};
            if (slots <= 2)
                check(&ir, pipelined(&ir, kind, plan));
            plan.copy = copy_of(WEFT_COPY_ASYNC);
            if (slots >= 2)
                check(&ir, pipelined(&ir, kind, plan));
        }
        for (weft_roles roles = WEFT_UNIFORM; roles <= WEFT_PING_PONG && slots >= 2; roles++)
            for (int cluster = 1; cluster <= (roles == WEFT_UNIFORM ? 1 : 2); cluster++)
                for (int warpgroups = 1; warpgroups <= (slots <= 5 ? 3 : 2); warpgroups++)
                    check(&ir, pipelined(&ir, kind,
                                         (weft_pipelining){copy_of(WEFT_COPY_TMA), slots, roles, warpgroups, cluster,
                                                           .repeats = true}));
    }
    for (int warps = 1; warps <= 3 && slots >= 2; warps++)
        check(&ir,
              pipelined_on(&ir, WEFT_UNIT_MMA, PRODUCT,
                           (weft_pipelining){copy_of(WEFT_COPY_TMA), slots, WEFT_UNIFORM, warps, 1, .repeats = true}));
}

static void check_every_chain(weft_arena *arena, void *data)
{
    weft_ir ir = {.arena = arena};
    weft_pipelining plan = {copy_of(WEFT_COPY_TMA), *(int *)data, .cluster = 1, .repeats = true,
                            .alternates_in_loop = true};
    plan.roles = WEFT_PING_PONG;
    for (plan.warpgroups = 2; plan.warpgroups <= 3; plan.warpgroups++)
        check(&ir, pipelined(&ir, PRODUCT_IN_PARTS, plan));
    for (form kind = CHAIN; kind <= BACKWARD; kind++)
        for (plan.roles = WEFT_PRODUCER; plan.roles <= WEFT_PING_PONG; plan.roles++)
            for (plan.warpgroups = 1; plan.warpgroups <= 3; plan.warpgroups++)
                for (int overlaps = 0; overlaps < 2; overlaps++) {
                    plan.overlaps = overlaps;
                    check(&ir, pipelined(&ir, kind, plan));
                }
}

static void no_pipeline_deadlocks_or_uses_a_slot_too_early(void **state)
{
    (void)state;
    for (int slots = 1; slots <= MOST_SLOTS; slots++)
        in_arena(check_every_plan, &slots);
    for (int slots = 2; slots <= 4; slots++)
        in_arena(check_every_chain, &slots);
}

/* ---- Planted faults ---- */

typedef struct {
    weft_ir *ir;
    const weft_tile_program *program;
    int planted;
} planter;

static void expect_fault(planter *p, const char *what)
{
    p->planted++;
    if (!first_fault(p->ir, p->program, MANY_INTERLEAVINGS))
        fail_msg("the model misses %s in\n%s", what, weft_print_tiles(p->ir, p->program));
}

static void plant(planter *p, weft_tile_op *op, weft_tile_op faulty, const char *what)
{
    weft_tile_op kept = *op;
    *op = faulty;
    expect_fault(p, what);
    *op = kept;
}

static void plant_in(planter *p, weft_tile_ops ops, bool is_setup)
{
    weft_ir *ir = p->ir;
    WEFT_EACH (each, ops) {
        weft_tile_op *op = *each, changed = *op;
        if (op->kind >= WEFT_TILE_BARRIER || (op->kind == WEFT_TILE_SET && !is_setup))
            plant(p, op, (weft_tile_op){WEFT_TILE_IF, .value = weft_truth(ir, false)}, "a missing step");
        if (op->kind == WEFT_TILE_WAIT || op->kind == WEFT_TILE_ACQUIRE) {
            changed.value = op->slot ? weft_not(ir, op->value) : weft_addi(ir, op->value, 1);
            plant(p, op, changed, "a wait for the wrong phase, or for too few groups");
        } else if (op->kind == WEFT_TILE_RELEASE || op->kind == WEFT_TILE_LOAD || op->kind == WEFT_TILE_DEPOSIT) {
            changed.slot = weft_modi(ir, weft_addi(ir, op->slot, 1), p->program->plan.slots);
            if (p->program->plan.slots > 1)
                plant(p, op, changed, "the wrong slot");
        }
        plant_in(p, op->body, is_setup);
        plant_in(p, op->otherwise, is_setup);
    }
}

static void plant_faults(weft_arena *arena, void *data)
{
    (void)data;
    weft_ir ir = {.arena = arena};
    const weft_copy_op *plain = copy_of(WEFT_COPY_PLAIN), *tma = copy_of(WEFT_COPY_TMA);
    const weft_pipelining plans[] = {{plain, 1, WEFT_UNIFORM, 1, 1, .repeats = true},
                                     {plain, 2, WEFT_UNIFORM, 1, 1, .repeats = true},
                                     {copy_of(WEFT_COPY_ASYNC), 3, WEFT_UNIFORM, 1, 1, .repeats = true},
                                     {tma, 4, WEFT_UNIFORM, 2, 1, .repeats = true},
                                     {tma, 2, WEFT_PRODUCER, 2, 2, .repeats = true},
                                     {tma, 3, WEFT_PING_PONG, 2, 1, .repeats = true}};
    for (int k = 0; k < WEFT_COUNT(plans); k++) {
        planter p = {&ir, pipelined(&ir, PRODUCT, plans[k]), 0};
        const weft_tile_role *roles[] = {&p.program->producer, &p.program->consumer};
        for (int role = 0; role < 2; role++) {
            plant_in(&p, roles[role]->before, true);
            plant_in(&p, roles[role]->each_tile, false);
        }
        weft_ring *ring = p.program->rings.items[0], right = *ring;
        for (int change = -1; change <= 1 && plans[k].copy == tma; change += 2) {
            ring->releases += change;
            expect_fault(&p, "a wrong count of releases");
            *ring = right;
            ring->bytes += change * ring->bytes / 2;
            expect_fault(&p, "a wrong count of bytes");
            *ring = right;
        }
        if (p.program->producer.after.count)
            plant(&p, p.program->producer.after.items[0], (weft_tile_op){WEFT_TILE_IF, .value = weft_truth(&ir, false)},
                  "a block that ends before the other has released its slots");
        assert_true(p.planted >= 2);
        check(&ir, p.program);
    }
}

static void the_model_catches_each_planted_fault(void **state)
{
    (void)state;
    in_arena(plant_faults, NULL);
}

/* ---- The programs of real plans ---- */

#define GEMM(type) \
    "kernel k(A: " type "[500,640], B: " type "[640,512]) -> (C: f32[500,512]) { C[i,j] = sum[k](A[i,k] * B[k,j]) }"

typedef struct {
    const char *arch, *source, *fields, *printed;
} real_plan;

static void check_real_plan(weft_arena *arena, void *data)
{
    const real_plan *row = data;
    const weft_syntax *syntax = weft_lang_parse(arena, "k.weft", row->source, strlen(row->source));
    weft_request request = {.tree =
                                weft_lang_bind(arena, weft_lang_find(arena, syntax, NULL), &(weft_lang_bindings){0}),
                            .math = WEFT_MATH_SPLIT};
    assert_int_equal(weft_machine_named(row->arch, &request.machine, NULL), WEFT_OK);
    const weft_build *build =
        weft_compile(arena, &request, weft_format(arena, "weft-schedule 2\nstage %s\n", row->fields))->build;
    const weft_tile_program *program = build->launches.items[build->launches.count - 1].lowered.tile_program;
    check(build->pipeline->ir, program);
    assert_contains(weft_print_tiles(build->pipeline->ir, program), row->printed);
    WEFT_EACH (each, program->tiles) {
        const weft_tile *tile = *each;
        int sizes[WEFT_TILE_AXES];
        for (weft_tile_axis axis = 0; axis < WEFT_TILE_AXES && tile->layout.count; axis++) {
            sizes[axis] = weft_layout_extent(&tile->layout, axis);
            assert_in_range(WEFT_MAX(tile->shape[axis], 1), tile->memory == WEFT_IN_SHARED ? 1 : sizes[axis],
                            sizes[axis]);
        }
        assert_true(!tile->layout.count || is_bijection(&tile->layout, sizes[0], sizes[1], sizes[2]));
    }
}

static void real_plans_are_sound_and_their_layouts_are_bijections(void **state)
{
    (void)state;
    static const real_plan rows[] = {
        {"opencl", GEMM("f32"), "tile=32,32 threads=8,8 tile_k=8 persistent=1",
         "+= dot(staged_A[0], staged_B[0]) on the scalar units"},
        {"sm_75", GEMM("f16"), "unit=mma tile=64,96 warps_m=2 warps_n=3 tile_k=32 stages=2", "deposit staged_B["},
        {"sm_80", GEMM("f64"), "unit=mma tile=64,32 warps_m=2 tile_k=8 stages=4 copy=cp.async stream_k=1",
         "wait ring0 down to 2"},
        {"sm_90a", GEMM("f16"), "unit=wgmma tile=128,80 stages=4",
         "offset: 64 N*1, 64 K*1, 2 N*64; swizzled in 128 bytes"},
        {"sm_90a", GEMM("f32"), "unit=wgmma tile=128,64 warps_m=2 stages=3 roles=producer", "accumulators = map "},
        {"sm_90a", GEMM("bf16"),
         "unit=wgmma tile=128,128 warps_m=2 stages=4 roles=ping_pong cluster=2 persistent=1 epilogue=tma",
         "await the turn of "},
        {"sm_90a",
         "kernel k(X: f16[500,80], U: f16[640,80], V: f16[640,64]) -> (Y: f32[500,64]) {\n"
         "  Y[i,n] = sum[j](f16(max(sum[k](X[i,k] * U[j,k]), 0)) * V[j,n])\n}",
         "Y unit=wgmma fuse=back_to_back tile=64 tile_k=64 stages=2 warps_m=2 roles=ping_pong overlap=on",
         "wait dots down to 1"}};
    for (int k = 0; k < WEFT_COUNT(rows); k++)
        in_arena(check_real_plan, (void *)&rows[k]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_pipeline_deadlocks_or_uses_a_slot_too_early),
                                       cmocka_unit_test(the_model_catches_each_planted_fault),
                                       cmocka_unit_test(real_plans_are_sound_and_their_layouts_are_bijections)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
