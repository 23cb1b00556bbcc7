/* Unrolls a tile program for one agent, and works out its scalars. */
#include "model.h"

#include <assert.h>
#include <string.h>

enum { CONTENTS_OF_A_TILE = 1000, FIRST_K_BLOCK = 7, FLUSHED_AFTER = 3, MAX_LOOP_OPS = 24 };

typedef struct {
    weft_ir *ir;
    const weft_tile_program *program;
    int consumer;
    weft_expr_map values;
    int tile, k_blocks, first;
    int stores;
    /* For this output tile: the times that each op of the written loop has been taken; and that count for the op that
     * last wrote each tile. */
    int taken[MAX_LOOP_OPS], versions[MAX_TILES];
    trace out;
} tracer;

static int value_of(const tracer *t, const weft_expr *e)
{
    e = weft_bound_value(t->ir, &t->values, e);
    assert(!e || weft_is_const(e));
    return e ? (int)e->value.i : -1;
}

static void bind(tracer *t, const weft_expr *var, int value)
{
    if (var)
        weft_map_put(t->ir->arena, &t->values, var, weft_const(t->ir, var->type, (weft_number){.i = value}));
}

static int number_of_tile(const tracer *t, const weft_tile *tile)
{
    int number = t->program->tiles.count - 1;
    while (number >= 0 && t->program->tiles.items[number] != tile)
        number--;
    return number;
}

static int number_of_ring(const tracer *t, const weft_ring *ring)
{
    int number = t->program->rings.count - 1;
    while (number >= 0 && t->program->rings.items[number] != ring)
        number--;
    return number;
}

static weft_tile_ops written_loop(const tracer *t)
{
    weft_tile_op *const *op = t->program->written->consumer.each_tile.items;
    while ((*op)->kind != WEFT_TILE_LOOP)
        op++;
    assert((*op)->body.count <= MAX_LOOP_OPS);
    return (*op)->body;
}

/* Counts an op of the loop, which must see what the earlier ops of the same K block wrote. Returns its K block. */
static int take(tracer *t, const weft_tile_op *op)
{
    weft_tile_op *const *ops = written_loop(t).items;
    int at = 0;
    while (ops[at] != op->written)
        at++;
    for (int earlier = 0; earlier < at; earlier++) {
        WEFT_EACH (input, op->inputs) {
            if (input->tile == ops[earlier]->result && input->tile->memory == WEFT_IN_REGISTERS &&
                t->versions[number_of_tile(t, input->tile)] != t->taken[at] + 1)
                t->out.fault = "an op reads registers of another K block";
        }
    }
    t->versions[number_of_tile(t, op->result)] = ++t->taken[at];
    return t->first + t->taken[at] - 1;
}

static void add_step(tracer *t, const weft_tile_op *op)
{
    step s = {.kind = op->kind,
              .is_async = op->instruction && op->instruction->completion != WEFT_IN_ORDER,
              .ring = number_of_ring(t, op->ring),
              .result = number_of_tile(t, op->result),
              .slot = value_of(t, op->slot),
              .value = op->kind == WEFT_TILE_MAP ? -1 : value_of(t, op->value),
              .content = t->tile * CONTENTS_OF_A_TILE + value_of(t, op->k_block) + 1,
              .input_count = op->inputs.count};
    bool is_counted = op->written && op->kind != WEFT_TILE_FLUSH && !op->only_if;
    int k_block = is_counted ? take(t, op) : -1;
    if (is_counted && op->k_block && value_of(t, op->k_block) != k_block)
        t->out.fault = "an op is told the wrong K block";
    for (int k = 0; k < op->inputs.count; k++) {
        const weft_tile_use *input = &op->inputs.items[k];
        s.inputs[k].tile = number_of_tile(t, input->tile);
        s.inputs[k].slot = value_of(t, input->slot);
        s.inputs[k].content = t->tile * CONTENTS_OF_A_TILE + (input->tile->is_resident ? 0 : k_block + 1);
    }
    WEFT_PUSH(t->ir->arena, t->out.steps, s);
}

static void check_dots(tracer *t)
{
    weft_tile_ops ops = written_loop(t);
    for (int at = 0; at < ops.count; at++)
        if (ops.items[at]->kind == WEFT_TILE_DOT && t->taken[at] != WEFT_MAX(t->k_blocks, 0))
            t->out.fault = "a tile is stored without one dot for each of its K blocks";
    t->stores++;
}

static void run(tracer *t, weft_tile_ops ops)
{
    WEFT_EACH (each, ops) {
        const weft_tile_op *op = *each;
        int value = op->kind == WEFT_TILE_MAP ? -1 : value_of(t, op->value);
        switch (op->kind) {
        case WEFT_TILE_LOOP:
            for (int k = 0; k < value; k++) {
                bind(t, op->var, k);
                run(t, op->body);
            }
            break;
        case WEFT_TILE_LET:
        case WEFT_TILE_SET:
            if (op->limit && (value < 0 || value >= value_of(t, op->limit)))
                t->out.fault = "a variable leaves its range";
            bind(t, op->var, value);
            break;
        case WEFT_TILE_IF: run(t, value ? op->body : op->otherwise); break;
        case WEFT_TILE_ELECT: run(t, value && t->consumer == 0 ? op->body : op->otherwise); break;
        case WEFT_TILE_FLUSH:
            if (value == FLUSHED_AFTER) {
                run(t, op->body);
                add_step(t, op);
            }
            break;
        case WEFT_TILE_STORE: check_dots(t); /* Falls through. */
        default: add_step(t, op);
        }
    }
}

trace trace_agent(weft_ir *ir, const weft_tile_program *program, const workload *work, int consumer)
{
    const weft_tile_role *role = consumer < 0 ? &program->producer : &program->consumer;
    int side = program->side ? consumer / program->warpgroups_of_a_side : 0;
    tracer t = {ir, program, consumer, .first = program->first ? FIRST_K_BLOCK : 0};
    bind(&t, program->side, side);
    bind(&t, program->first, t.first);
    run(&t, role->before);
    for (; t.tile < work->tile_count; t.tile++) {
        bind(&t, program->k_blocks, t.k_blocks = work->k_blocks[t.tile]);
        bind(&t, program->all, t.first + WEFT_MAX(t.k_blocks, 1));
        memset(t.taken, 0, sizeof t.taken);
        memset(t.versions, 0, sizeof t.versions);
        run(&t, role->each_tile);
    }
    run(&t, role->after);
    if (consumer >= 0 &&
        t.stores != (alternates_over_tiles(program) ? (work->tile_count + 1 - side) / 2 : work->tile_count))
        t.out.fault = "a consumer does not store each of its tiles once";
    return t.out;
}
