/* A sum of products on mma.sync. */
#include "lower/box.h"
#include "lower/decode.h"
#include "lower/fragments.h"
#include "lower/rings.h"

typedef struct {
    weft_tile_lowering base;
    weft_product product;
    weft_warp_tile warp;
    /* With overlap, a K block's last fragments are multiplied after the next barrier, while the first ones load. */
    const weft_expr *last[2];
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

static bool is_decoded(const weft_lowering *l, weft_side side)
{
    return l->choice->decode >> side & 1;
}

/* Opens the digits of `index`, and gives the fragments at that step of the K block. */
static void open_fragments(multiplier *m, const weft_tile_op *op, const weft_expr *index, const weft_expr *fragments[2])
{
    weft_lowering *l = m->base.l;
    weft_decoding decodings[2];
    for (int side = 0; side < 2; side++) {
        const weft_expr *point, *step;
        if (!is_decoded(l, side))
            continue;
        decodings[side] = weft_new_decoding(l, m->product.type);
        weft_find_element(l->ir, &m->warp, side, m->warp.lane, decodings[side].number, &point, &step);
        weft_begin_decoding(&m->base, op, &m->product, side, point, weft_add(l->ir, index, step), &decodings[side]);
    }
    weft_open_digits(l, weft_digits_of(l, 1, &index), false);
    for (int side = 0; side < 2; side++) {
        if (!is_decoded(l, side)) {
            fragments[side] =
                weft_load_fragments(l, &m->warp, side, op->inputs.items[side ? op->inputs.count - 1 : 0], index);
            continue;
        }
        weft_fragments f = weft_new_fragments(l, &m->warp, side);
        weft_assign_all(l, weft_at(l->ir, f.words, f.quarter, decodings[side].word),
                        weft_decode_word(l, &decodings[side]));
        fragments[side] = f.first;
    }
}

static const weft_expr *word_after(weft_ir *ir, const weft_expr *first, const weft_expr *word)
{
    return weft_load(ir, first->buffer, weft_add(ir, first->args[0], word));
}

static void multiply_last(void *data, const weft_tile_op *op)
{
    const multiplier *m = data;
    weft_multiply_fragments(m->base.l, &m->warp, weft_held(op->result)->values, m->last);
}

static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    multiplier *m = (multiplier *)t;
    int depth = weft_fragment_depth(t->instruction), steps = l->choice->tile_k / depth - !!m->last[0];
    const weft_expr *fragments[2];
    weft_frame *outer = l->frame;
    if (m->last[0])
        multiply_last(m, op);
    open_fragments(m, op, weft_muli(l->ir, weft_new_digit(l, "step", steps), depth), fragments);
    weft_multiply_fragments(l, &m->warp, weft_held(op->result)->values, fragments);
    weft_close(l, outer);
    if (!m->last[0])
        return;
    const weft_expr *word = weft_new_digit(l, "word", WEFT_FRAGMENT_REGISTERS);
    open_fragments(m, op, weft_int(l->ir, (int64_t)steps * depth), fragments);
    for (int side = 0; side < 2; side++)
        weft_assign_all(l, word_after(l->ir, m->last[side], word), word_after(l->ir, fragments[side], word));
}

static void carry_last_fragments(multiplier *m, weft_tile *accumulators)
{
    weft_lowering *l = m->base.l;
    weft_tile_ops *ops = &m->base.written->consumer.each_tile;
    weft_tile_op store = *ops->items[--ops->count];
    weft_add_tile_op(l->ir, ops,
                     (weft_tile_op){WEFT_TILE_MAP, accumulators, .write = multiply_last,
                                    .name = "the accumulators plus the last fragments' product"});
    weft_add_tile_op(l->ir, ops, store);
}

static void add_operand(weft_lowering *l, multiplier *m, weft_side side)
{
    int bytes = weft_types[m->product.type].bytes;
    weft_operand operand =
        weft_describe_operand(l, m->base.loop->loop, weft_factor_in_tile(&m->base, &m->product, side));
    operand.axis_count = 0;
    for (int k = 0; k < l->stage->axis_count; k++)
        if (m->product.sides[k] == side && l->locals[k])
            operand.axes[operand.axis_count++] = k;
    operand.points = weft_side_tile(l->stage, &m->product, l->choice, side);
    bool is_k_major = bytes == 1 || operand.dense_axis != operand.axes[operand.axis_count - 1];
    weft_stage_operand(&m->base, operand, (weft_tile_axis)side, is_k_major, weft_row_padding(bytes, is_k_major));
    weft_tile *tile = m->base.written->tiles.items[m->base.written->tiles.count - 1];
    if (l->choice->copy == WEFT_COPY_TMA) {
        tile->sources[0] = m->product.factors[side];
        weft_held(tile)->products = &m->product;
    }
}

static bool carries_fragments(const weft_tile_lowering *t)
{
    return t->l->choice->overlap && t->l->choice->tile_k > weft_fragment_depth(t->instruction);
}

static void enter_tile(weft_tile_lowering *t)
{
    multiplier *m = (multiplier *)t;
    weft_enter_tile(t, m->product.loop, t->instruction->k);
    for (int side = 0; side < 2 && carries_fragments(t); side++) {
        weft_fragments f = weft_new_fragments(t->l, &m->warp, side);
        weft_assign_all(t->l, f.words, weft_zero(t->l->ir, f.words->type));
        m->last[side] = f.first;
    }
}

static void write_program(weft_lowering *l, multiplier *m)
{
    weft_tile_lowering *t = &m->base;
    weft_begin_tiles(t, false);
    weft_enter_tile(t, m->product.loop, t->instruction->k);
    for (int side = 0; side < 2; side++) {
        weft_operands sources = {0};
        if (is_decoded(l, side))
            sources = weft_find_sources(l, &t->range, weft_factor_in_tile(t, &m->product, side));
        else
            add_operand(l, m, side);
        WEFT_EACH (source, sources) {
            int rows_of_load = weft_types[m->product.type].bytes > 2 && source->dense_axis >= 0 ? 2 : 1;
            weft_stage_operand(t, *source, (weft_tile_axis)side, source->dense_axis < 0,
                               rows_of_load * WEFT_VECTOR_BYTES / weft_types[source->value->type].bytes);
        }
    }
    weft_tile_op *loop = weft_write_main_loop(t, weft_layout_extent(&m->warp.whole.layout, WEFT_AXIS_M),
                                              weft_layout_extent(&m->warp.whole.layout, WEFT_AXIS_N), false);
    weft_tile_op *dot = loop->body.items[loop->body.count - 1];
    dot->k_block = l->choice->decode ? loop->var : NULL;
    if (carries_fragments(t))
        carry_last_fragments(m, dot->result);
    weft_plan_pipeline(t);
    weft_lay_out_accumulators(t, &m->warp.whole);
}

static void put_tile(weft_lowering *l, void *data)
{
    multiplier *m = data;
    write_program(l, m);
    enter_tile(&m->base);
    weft_put_tile_ops(&m->base, m->base.program->consumer.each_tile);
}

static void put_tiles_fed_by_tma(weft_lowering *l, multiplier *m)
{
    if (m->product.is_ragged)
        WEFT_ILLEGAL(l, "TMA cannot fetch the factors of this ragged product");
    weft_enter_any_tile(l);
    write_program(l, m);
    weft_set_up_rings(l, m->base.program);
    weft_put_role(&m->base, &m->base.program->consumer, -1);
}

void weft_lower_mma(weft_lowering *l)
{
    multiplier m = {{l, .put_dot = put_dot, .enter_tile = enter_tile},
                    .product = weft_product_of(l->pipeline, l->stage)};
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
                l->choice->decode                  ? ", with a factor decoded in registers"
                : l->choice->copy == WEFT_COPY_TMA ? ", fed by TMA"
                                                   : "");
    if (l->choice->copy == WEFT_COPY_TMA) {
        put_tiles_fed_by_tma(l, &m);
        return;
    }
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, &m);
    weft_close(l, outer);
}
