/* A product on wgmma with a factor that is decoded in registers. Only the instruction's first operand can lie there, so
 * if the N side is the decoded one, the sides change places. */
#include "lower/decode.h"
#include "lower/warpgroup.h"

enum { SWIZZLED_ROWS = 8 };

typedef struct {
    weft_tile_lowering base;
    weft_product product;
    weft_group_tile mine;
} decoder;

static int row_elements(const weft_tile *tile)
{
    return tile->swizzle_bytes / weft_types[tile->type].bytes;
}

/* A tile comes in pieces, each as wide as the swizzle. */
static void fetch(void *data, const weft_tile_op *load)
{
    weft_tile_lowering *t = data;
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    weft_held_tile *held = weft_held(load->result);
    const weft_operand *operand = &held->operand;
    int across = operand->dense_axis >= 0, extents[2]; /* The first is along a row. */
    extents[across] = held->tile.shape[WEFT_AXIS_K];
    extents[!across] = operand->points;
    const weft_expr *zero = weft_int(ir, 0),
                    *piece = weft_new_digit(l, "piece", extents[0] / row_elements(&held->tile));
    extents[0] = row_elements(&held->tile);
    const weft_expr *first[] = {weft_muli(ir, piece, extents[0]), zero};
    const weft_var *vars[] = {weft_new_index(ir, "column", WEFT_VAR_INDEX, zero, weft_int(ir, extents[0])),
                              weft_new_index(ir, "row", WEFT_VAR_INDEX, zero, weft_int(ir, extents[1]))};
    const weft_expr *step = weft_add(ir, weft_muli(ir, load->k_block, l->choice->tile_k),
                                     weft_muli(ir, weft_add(ir, first[across], vars[across]->expr), operand->steps));
    const weft_expr *read = weft_substitute1(ir, operand->value, t->range.index, step);
    read = weft_substitute1(ir, read, l->locals[operand->axes[0]], weft_add(ir, first[!across], vars[!across]->expr));
    weft_box box;
    if (!weft_is_plain_read(ir, read) || !weft_describe_box(ir, read->buffer, read->args, 2, vars, extents, &box))
        WEFT_ILLEGAL(l, "TMA cannot fetch such tiles of the product's factors");
    if (!held->maps[0]) {
        weft_pass_box(l, &box);
        held->maps[0] = box.argument;
    }
    box.argument = held->maps[0];
    weft_rewriter to_corner = weft_substitution(ir, 2, vars, (const weft_expr *[]){zero, zero});
    weft_open_digits(l, weft_digits_of(l, 1, &piece), false);
    weft_move_box(
        l, &box,
        weft_address(ir, held->buffer, weft_offset_in_tile(ir, &held->tile, load->slot, first[!across], first[across])),
        weft_address(ir, load->ring->full, load->slot), 1, &to_corner);
}

/* The last K block's instructions may still be reading the registers that this one fills. */
static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    const decoder *d = (decoder *)t;
    const weft_matrix_op *instruction = t->instruction;
    const weft_tile_use other = op->inputs.items[op->inputs.count - 1];
    int columns = other.tile->shape[WEFT_AXIS_N];
    const weft_expr *zero = weft_int(ir, 0), *step = weft_new_digit(l, "step", l->choice->tile_k / instruction->k);
    const weft_expr *index = weft_muli(ir, step, instruction->k),
                    *row = weft_add(ir, d->mine.first_row, weft_muli(ir, d->mine.band, instruction->m));
    weft_decoding decoding = weft_new_decoding(l, d->product.type);
    weft_placement p = weft_place_layout(ir, instruction->layouts[WEFT_A]);
    weft_set_source(ir, &p, WEFT_REGISTER, decoding.number);
    weft_set_source(ir, &p, WEFT_LANE, d->mine.lane);
    weft_set_source(ir, &p, WEFT_WARP, d->mine.warp);
    weft_begin_decoding(t, op, &d->product, WEFT_SIDE_M, weft_add(ir, row, weft_coordinate(ir, &p, WEFT_AXIS_M)),
                        weft_add(ir, index, weft_coordinate(ir, &p, WEFT_AXIS_K)), &decoding);
    const weft_expr *descriptor = weft_matrix_descriptor(l, other, zero, zero, index);
    const weft_expr *words =
        weft_fragment(l, "a", WEFT_U32, weft_digits_of(l, WEFT_ARGS(step, d->mine.band, decoding.word)));
    weft_put_call(l, "weft_wgmma_wait_group<0>", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    weft_assign_all(l, words, weft_decode_word(l, &decoding));
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, 1, &d->mine.band), false);
    weft_put_call(
        l, weft_define_wgmma(l, &d->product, columns, WEFT_FACTOR_IN_REGISTERS, WEFT_K_MAJOR),
        WEFT_ARGS(weft_address(ir, weft_held(op->result)->values->buffer, weft_muli(ir, d->mine.band, columns / 2)),
                  weft_address(ir, words->buffer, weft_at(ir, words, decoding.word, zero)->args[0]), descriptor,
                  weft_truth(ir, true)));
}

static void put_epilogue(weft_tile_lowering *t, weft_state results)
{
    const decoder *d = (decoder *)t;
    weft_remember(t->l, weft_in_thread(t->l, t->loop), results);
    weft_finish_accumulators(t->l, &d->product, &d->mine);
}

/* The decoded factor's sources, and last the other factor. */
static weft_operands find_operands(decoder *d)
{
    weft_tile_lowering *t = &d->base;
    weft_enter_tile(t, d->product.loop, t->instruction->k);
    weft_operands sources = weft_find_sources(t->l, &t->range, weft_factor_in_tile(t, &d->product, WEFT_SIDE_M));
    weft_operands found = {0};
    WEFT_EACH (source, sources) {
        if (source->dense_axis < 0 || t->l->choice->tile_k / source->steps % SWIZZLED_ROWS == 0)
            WEFT_PUSH(t->l->arena, found, *source);
    }
    if (!found.count)
        WEFT_ILLEGAL(t->l, "the K block has too few rows of the factor that is decoded");
    WEFT_PUSH(t->l->arena, found,
              weft_describe_operand(t->l, &t->range, weft_factor_in_tile(t, &d->product, WEFT_SIDE_N)));
    return found;
}

static void enter_tile(weft_tile_lowering *t)
{
    weft_operands operands = find_operands((decoder *)t);
    if (operands.count != t->written->tiles.count - 1)
        WEFT_ILLEGAL(t->l, "the factor's arrays are not the same in each tile");
    for (int k = 0; k < operands.count; k++)
        weft_held(t->written->tiles.items[k])->operand = operands.items[k];
}

static void add_tile(decoder *d, const weft_operand *operand, weft_tile_axis side)
{
    weft_lowering *l = d->base.l;
    bool is_across = operand->dense_axis >= 0;
    int depth = l->choice->tile_k / operand->steps, columns = is_across ? operand->points : depth;
    int bytes = columns * weft_types[operand->value->type].bytes;
    weft_tile_axis along = is_across ? side : WEFT_AXIS_K, down = is_across ? WEFT_AXIS_K : side;
    weft_tile tile = {"ring", operand->value->type, WEFT_IN_SHARED,
                      .swizzle_bytes = WEFT_MIN(bytes & -bytes, WEFT_SWIZZLE_BYTES), .sources = {operand->value}};
    if (operand->axis_count != 1 || tile.swizzle_bytes < weft_copy_for(l->machine, l->choice)->least_bytes)
        WEFT_ILLEGAL(l,
                     "for wgmma, each array of a decoded product needs one tiled axis, and rows of 32 bytes or more");
    tile.shape[side] = operand->points;
    tile.shape[WEFT_AXIS_K] = depth;
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, row_elements(&tile), along, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, tile.shape[down], down, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, columns / row_elements(&tile), along, NULL);
    weft_new_tile(&d->base, tile);
}

void weft_lower_wgmma_decoded(weft_lowering *l)
{
    decoder d = {{l, .put_dot = put_dot, .put_epilogue = put_epilogue, .enter_tile = enter_tile},
                 .product = weft_product_for(l->pipeline, l->stage, l->choice)};
    weft_tile_lowering *t = &d.base;
    const weft_loop *loop = d.product.loop->loop;
    const weft_expr *other = d.product.factors[WEFT_SIDE_N];
    t->instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, &d.product);
    if (d.product.is_ragged || other->kind != WEFT_EXPR_READ ||
        !weft_ends_in_zeros(l->ir, other, loop->index, loop->hi, l->choice->tile_k))
        WEFT_ILLEGAL(l, "TMA cannot fetch the factor that is not decoded");
    weft_begin_tiles(t, false);
    weft_enter_any_tile(l);
    weft_operands operands = find_operands(&d);
    if (operands.items[operands.count - 1].dense_axis >= 0)
        WEFT_ILLEGAL(l, "the factor that is not decoded must lie along the sum");
    for (int k = 0; k < operands.count; k++)
        add_tile(&d, &operands.items[k], k < operands.count - 1 ? WEFT_AXIS_M : WEFT_AXIS_N);
    int points[] = {operands.items[0].points, operands.items[operands.count - 1].points};
    weft_tile_op *main = weft_write_main_loop(t, points[0], points[1], false);
    WEFT_EACH (op, main->body) {
        (*op)->write = (*op)->kind == WEFT_TILE_LOAD ? fetch : NULL;
        (*op)->k_block = (*op)->kind == WEFT_TILE_FLUSH ? NULL : main->var;
    }
    weft_plan_pipeline(t);
    weft_append(&l->remarks, "wgmma m%dn%dk%d %s, fed by TMA, with a factor decoded in registers\n", t->instruction->m,
                points[1], t->instruction->k, t->instruction->spelling);
    weft_put_warpgroups(t, &d.product, -1, NULL, &d.mine);
}
