/* Unrolls a tile program for one agent, and works out its scalars. */
#include "model.h"

#include <assert.h>

enum { CONTENTS_OF_A_TILE = 1000, FIRST_K_BLOCK = 7, FLUSHED_AFTER = 3 };

typedef struct {
    weft_ir *ir;
    const weft_tile_program *program;
    int consumer;
    weft_expr_map values;
    int tile, k_blocks, first;
    int dots[MAX_TILES], stores; /* So far: into each tile, for this output tile; of any. */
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

static void add_step(tracer *t, const weft_tile_op *op)
{
    step s = {.kind = op->kind,
              .is_async = op->instruction && op->instruction->completion != WEFT_IN_ORDER,
              .ring = number_of_ring(t, op->ring),
              .result = number_of_tile(t, op->result),
              .slot = value_of(t, op->slot),
              .value = op->kind == WEFT_TILE_MAP ? -1 : value_of(t, op->value),
              .content = t->tile * CONTENTS_OF_A_TILE + value_of(t, op->k_block),
              .input_count = op->inputs.count};
    for (int k = 0; k < op->inputs.count; k++) {
        s.inputs[k].tile = number_of_tile(t, op->inputs.items[k].tile);
        s.inputs[k].slot = value_of(t, op->inputs.items[k].slot);
        s.inputs[k].content = t->tile * CONTENTS_OF_A_TILE + t->first + (op->result ? t->dots[s.result] : 0);
        if (op->k_block && s.content != s.inputs[k].content)
            t->out.fault = "a dot is told the wrong K block";
    }
    if (op->kind == WEFT_TILE_DOT)
        t->dots[s.result]++;
    WEFT_PUSH(t->ir->arena, t->out.steps, s);
}

static void check_dots(tracer *t)
{
    WEFT_EACH (op, t->program->written->consumer.each_tile) {
        WEFT_EACH (inner, (*op)->body) {
            if ((*inner)->kind == WEFT_TILE_DOT &&
                t->dots[number_of_tile(t, (*inner)->result)] != WEFT_MAX(t->k_blocks, 0))
                t->out.fault = "a tile is stored without one dot for each of its K blocks";
        }
    }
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
    int side = program->side ? consumer / program->plan.warpgroups : 0;
    tracer t = {ir, program, consumer, .first = program->first ? FIRST_K_BLOCK : 0};
    bind(&t, program->side, side);
    bind(&t, program->first, t.first);
    run(&t, role->before);
    for (; t.tile < work->tile_count; t.tile++) {
        bind(&t, program->k_blocks, t.k_blocks = work->k_blocks[t.tile]);
        bind(&t, program->all, t.first + WEFT_MAX(t.k_blocks, 1));
        for (int k = 0; k < MAX_TILES; k++)
            t.dots[k] = 0;
        run(&t, role->each_tile);
    }
    run(&t, role->after);
    if (consumer >= 0 && t.stores != (program->side ? (work->tile_count + 1 - side) / 2 : work->tile_count))
        t.out.fault = "a consumer does not store each of its tiles once";
    return t.out;
}
