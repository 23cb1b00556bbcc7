/* Writes tile programs. */
#include "tile/tile.h"

const weft_expr *weft_new_tile_scalar(weft_ir *ir, const char *name, weft_type type)
{
    return weft_new_var(ir, name, type, WEFT_VAR_LOCAL)->expr;
}

weft_tile_program *weft_new_tile_program(weft_ir *ir, bool takes_a_part)
{
    weft_tile_program *program = WEFT_NEW(ir->arena, weft_tile_program);
    program->k_blocks = weft_new_tile_scalar(ir, "k_blocks", WEFT_I64);
    if (takes_a_part) {
        program->first = weft_new_tile_scalar(ir, "first", WEFT_I64);
        program->all = weft_new_tile_scalar(ir, "all", WEFT_I64);
    }
    return program;
}

void weft_add_tile(weft_ir *ir, weft_tile_program *program, weft_tile *tile)
{
    tile->element = weft_new_tile_scalar(ir, tile->name, tile->type);
    WEFT_PUSH(ir->arena, program->tiles, tile);
}

weft_tile_op *weft_add_tile_op(weft_ir *ir, weft_tile_ops *ops, weft_tile_op op)
{
    weft_tile_op *copy = weft_copy(ir->arena, &op, 1, sizeof op);
    WEFT_PUSH(ir->arena, *ops, copy);
    return copy;
}

weft_tile_use *weft_add_tile_input(weft_ir *ir, weft_tile_op *op, weft_tile *tile)
{
    WEFT_PUSH(ir->arena, op->inputs, (weft_tile_use){.tile = tile});
    return &op->inputs.items[op->inputs.count - 1];
}

weft_tile_op *weft_write_reduction(weft_ir *ir, weft_tile_program *program, const weft_matrix_op *instruction,
                                   weft_tile *accumulators, weft_tile *part)
{
    weft_tile_ops *ops = &program->consumer.each_tile;
    const weft_expr *k = weft_new_tile_scalar(ir, "k_blk", WEFT_I64);
    weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_FILL, .result = accumulators});
    weft_tile_op *loop =
        weft_add_tile_op(ir, ops, (weft_tile_op){WEFT_TILE_LOOP, .var = k, .value = program->k_blocks});
    weft_tile_op dot = {WEFT_TILE_DOT, .result = part ? part : accumulators, .instruction = instruction, .starts = part,
                        .k_block = instruction ? NULL : k};
    WEFT_EACH (tile, program->tiles) {
        if (!(*tile)->sources[0])
            continue;
        weft_add_tile_op(ir, &loop->body, (weft_tile_op){WEFT_TILE_LOAD, .result = *tile, .k_block = k});
        weft_add_tile_input(ir, &dot, *tile);
    }
    weft_add_tile_op(ir, &loop->body, (weft_tile_op){WEFT_TILE_FLUSH, .result = accumulators, .value = k});
    weft_add_tile_op(ir, &loop->body, dot);
    if (part) {
        const weft_expr *sum = weft_add(ir, accumulators->element, part->element);
        weft_add_tile_input(
            ir, weft_add_tile_op(ir, &loop->body, (weft_tile_op){WEFT_TILE_MAP, .result = accumulators, .value = sum}),
            part);
    }
    weft_add_tile_input(ir, weft_add_tile_op(ir, ops, (weft_tile_op){.kind = WEFT_TILE_STORE}), accumulators);
    return loop;
}

static const weft_expr *look_up(void *values, const weft_expr *e)
{
    return e->var ? weft_map_get(values, e) : NULL;
}

const weft_expr *weft_bound_value(weft_ir *ir, const weft_expr_map *values, const weft_expr *scalar)
{
    return scalar ? weft_rewrite(&(weft_rewriter){.ir = ir, .rule = look_up, .data = (void *)values}, scalar) : NULL;
}
