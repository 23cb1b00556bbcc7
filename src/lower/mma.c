/* A sum of products on mma.sync. */
#include "lower/fragments.h"

typedef struct {
    weft_tile_lowering base;
    weft_product product;
    weft_warp_tile warp;
} multiplier;

void weft_place_side(weft_lowering *l, const weft_product *product, weft_side side, const weft_expr *flat)
{
    int left = weft_side_tile(l->stage, product, l->choice, side);
    for (int k = l->stage->axis_count - 1; k >= 0; k--) {
        if (product->sides[k] == side) {
            left /= l->choice->tile[k];
            l->places[k] = left > 1 || !l->locals[k] ? weft_modi(l->ir, flat, l->choice->tile[k]) : flat;
            flat = weft_divi(l->ir, flat, l->choice->tile[k]);
        }
    }
}

const char *weft_name_factors(weft_lowering *l, const weft_product *product)
{
    const char *a = weft_types[product->factors[0]->type].name, *b = weft_types[product->factors[1]->type].name;
    return a == b ? a : weft_format(l->arena, "%s_%s", a, b);
}

static const weft_expr *factor_in_tile(const multiplier *m, weft_side side)
{
    weft_lowering *l = m->base.l;
    return weft_substitute1(l->ir, weft_in_tile(l, m->product.factors[side]), m->product.loop->loop->index,
                            m->base.loop->loop->index->expr);
}

static bool is_decoded(const weft_lowering *l, weft_side side)
{
    return l->choice->decode >> side & 1;
}

static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    const multiplier *m = (multiplier *)t;
    int depth = weft_fragment_depth(t->instruction);
    const weft_expr *step = weft_new_digit(l, "step", l->choice->tile_k / depth), *fragments[2];
    const weft_expr *index = weft_muli(l->ir, step, depth);
    const weft_tile_use uses[] = {op->inputs.items[0], op->inputs.items[op->inputs.count - 1]};
    weft_decoding decodings[2];
    for (int side = 0; side < 2; side++)
        if (is_decoded(l, side))
            decodings[side] = weft_begin_decoding(t, op, &m->warp, factor_in_tile(m, side), side, index);
    weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    for (int side = 0; side < 2; side++)
        fragments[side] = is_decoded(l, side) ? weft_decode_fragments(l, &decodings[side])
                                              : weft_load_fragments(l, &m->warp, side, uses[side], index);
    weft_multiply_fragments(l, &m->warp, weft_held(op->result)->values, fragments);
}

/* The padding puts the rows that one load touches in different banks. */
static void add_operand(weft_lowering *l, multiplier *m, weft_side side)
{
    int bytes = weft_types[m->product.type].bytes;
    weft_operand operand = weft_describe_operand(l, m->base.loop->loop, factor_in_tile(m, side));
    operand.axis_count = 0;
    for (int k = 0; k < l->stage->axis_count; k++)
        if (m->product.sides[k] == side && l->locals[k])
            operand.axes[operand.axis_count++] = k;
    operand.points = weft_side_tile(l->stage, &m->product, l->choice, side);
    bool is_k_major = bytes == 1 || operand.dense_axis != operand.axes[operand.axis_count - 1];
    int padding = bytes < 4 ? WEFT_VECTOR_BYTES / bytes : bytes == 4 && !is_k_major ? 8 : 4;
    weft_stage_operand(&m->base, operand, (weft_tile_axis)side, is_k_major, padding);
}

static void put_tile(weft_lowering *l, void *data)
{
    multiplier *m = data;
    weft_tile_lowering *t = &m->base;
    weft_begin_tiles(t, false);
    weft_enter_tile(t, m->product.loop, t->instruction->k);
    for (int side = 0; side < 2; side++) {
        if (is_decoded(l, side))
            weft_stage_sources(t, factor_in_tile(m, side), side);
        else
            add_operand(l, m, side);
    }
    weft_tile_op *loop = weft_write_main_loop(t, weft_layout_extent(&m->warp.whole.layout, WEFT_AXIS_M),
                                              weft_layout_extent(&m->warp.whole.layout, WEFT_AXIS_N), false);
    loop->body.items[loop->body.count - 1]->k_block = l->choice->decode ? loop->var : NULL;
    weft_plan_pipeline(t);
    weft_lay_out_accumulators(t, &m->warp.whole);
    weft_put_tile_ops(t, t->program->consumer.each_tile);
}

void weft_lower_mma(weft_lowering *l)
{
    multiplier m = {{l, .put_dot = put_dot}, .product = weft_product_of(l->pipeline, l->stage)};
    const weft_matrix_op *op = m.base.instruction =
        weft_instruction_for(l->pipeline->request, WEFT_UNIT_MMA, &m.product);
    int points[2];
    m.product.type = op->types[WEFT_A];
    for (int side = 0; side < 2; side++) {
        m.product.factors[side] = weft_convert(l->ir, op->types[side], m.product.factors[side]);
        points[side] = weft_side_tile(l->stage, &m.product, l->choice, side);
    }
    weft_plan_grid(l, -1);
    m.warp = weft_new_warp_tile(l, op, &m.product, points);
    WEFT_PUSH(l->arena, l->vectors, m.warp.square.values[0]);
    for (int side = 0; side < 2; side++)
        weft_place_side(l, &m.product, side, weft_coordinate(l->ir, &m.warp.whole, side));
    weft_append(&l->remarks, "mma.sync m%dn%dk%d %s%s\n", op->m, op->n, op->k, op->spelling,
                l->choice->decode ? ", with a factor decoded in registers" : "");
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, &m);
    weft_close(l, outer);
}
