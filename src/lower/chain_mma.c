/* A chain's products on mma.sync. Each warp has whole rows, in bands of 16. Two neighbouring instructions' scores are,
 * register for register, a fragment of the outer product's first factor. */
#include "lower/chain.h"

void weft_place_chain_in_warps(weft_chaining *c)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_matrix_op *op = c->base.instruction;
    const weft_product *product = &c->chain->outers->product;
    int rows = l->choice->tile[c->chain->axes[WEFT_SIDE_M]], columns = l->choice->tile[c->chain->axes[WEFT_SIDE_N]];
    c->warps[0] = weft_new_warp_tile(l, op, product, (int[]){rows, l->choice->tile_k});
    c->warps[1] = weft_new_warp_tile(l, op, product, (int[]){rows, columns});

    weft_group_tile *mine = &c->mine;
    weft_placement *p = &mine->placement;
    *p = weft_place_layout(ir, op->layouts[WEFT_ACCUMULATORS]);
    weft_vary_registers(l, p);
    weft_exprs own = weft_register_digits(l, p, 0);
    mine->half = own.items[0];
    WEFT_PUSH(l->arena, l->vectors, mine->pair = own.items[1]);
    weft_set_source(ir, p, WEFT_LANE, c->warps[1].lane);
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_N, mine->eighth = weft_new_digit(l, "eighth", columns / op->n));
    weft_add_digit(p, WEFT_REGISTER, WEFT_AXIS_M, mine->band = c->warps[1].squares[WEFT_SIDE_M]);
    weft_add_digit(p, WEFT_WARP, WEFT_AXIS_M,
                   weft_divi(ir, c->warps[1].starts[WEFT_SIDE_M], rows / l->choice->warps_m));
    for (int side = 0; side < 2; side++)
        weft_place_side(l, product, side, mine->within[side] = weft_coordinate(ir, p, side));
}

/* The registers of a tile, by the digits of the warp's squares. */
static const weft_expr *in_squares(weft_lowering *l, const weft_warp_tile *w, weft_tile *tile)
{
    int64_t count;
    return weft_load(l->ir, weft_held(tile)->values->buffer,
                     weft_flat_index(l->ir, weft_register_digits(l, &w->whole, 0), &count));
}

void weft_put_inner_mma(void *chaining, const weft_tile_op *op)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    const weft_warp_tile *w = &c->warps[0];
    int depth = weft_fragment_depth(op->instruction);
    const weft_expr *step = weft_new_digit(l, "step", op->inputs.items->tile->shape[WEFT_AXIS_K] / depth),
                    *fragments[2];
    weft_assign_all(l, weft_held(op->result)->values, weft_f32(l->ir, 0));
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    for (int side = 0; side < 2; side++)
        fragments[side] = weft_load_fragments(l, w, side, op->inputs.items[side], weft_muli(l->ir, step, depth));
    weft_multiply_fragments(l, w, in_squares(l, w, op->result), fragments);
}

void weft_put_outer_mma(void *chaining, const weft_tile_op *op)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_warp_tile *w = &c->warps[1];
    int depth = weft_fragment_depth(op->instruction);
    const weft_expr *step = weft_new_digit(l, "step", l->choice->tile_k / depth), *fragments[2];
    fragments[0] = weft_at(ir, weft_held(op->inputs.items->tile)->values, c->mine.half, weft_int(ir, 0));
    fragments[0] = weft_at(ir, fragments[0], c->eighth, weft_muli(ir, step, depth / op->instruction->n));
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    fragments[1] = weft_load_fragments(l, w, WEFT_SIDE_N, op->inputs.items[1], weft_muli(ir, step, depth));
    weft_open_digits(l, weft_digits_of(l, 1, &c->terms[op->number]), false);
    weft_multiply_fragments(l, w, in_squares(l, w, op->result), fragments);
}
