/* A sum of products on Hopper's warpgroup instruction, which reads both operands from where TMA puts them. */
#include "lower/warpgroup.h"

extern const char weft_support_turns[];

typedef struct {
    weft_tile_lowering base;
    weft_product products[2]; /* A dual GEMM's second lies after the first, along N. */
    int count, columns;       /* Of the products; of all of them. */
    int cluster_axis;
    weft_group_tile mine;
} multiplier;

/* 3xTF32 has the high parts in a K block's first two steps, and the low ones in its last two. Its six products are low
 * by high, high by low, and last, as they are the largest, high by high. */
static const weft_expr *step_of_3xtf32(weft_ir *ir, const weft_expr *product, weft_side side)
{
    const weft_expr *is_low = weft_convert(ir, WEFT_I64, weft_eqi(ir, weft_divi(ir, product, 2), side));
    return weft_add(ir, weft_modi(ir, product, 2), weft_muli(ir, is_low, 2));
}

/* The matrix descriptor of a band's step. It counts addresses in units of 16 bytes. */
static const weft_expr *describe_operand(const multiplier *m, weft_tile_use use, const weft_expr *step)
{
    weft_lowering *l = m->base.l;
    weft_ir *ir = l->ir;
    const weft_tile *tile = use.tile;
    const weft_matrix_op *op = m->base.instruction;
    bool is_b = weft_side_of(tile) == WEFT_AXIS_N;
    int bytes = weft_types[tile->type].bytes;
    const weft_expr *zero = weft_int(ir, 0);
    const weft_expr *first = weft_offset_in_tile(ir, tile, use.slot, is_b ? zero : m->mine.first_row, zero);
    int leading_bytes = weft_is_k_major(tile) ? WEFT_VECTOR_BYTES : tile->shape[WEFT_AXIS_K] * tile->swizzle_bytes;
    const weft_expr *descriptor =
        weft_let(l, is_b ? "b" : "a",
                 weft_invoke(ir, WEFT_U64, "weft_matrix_descriptor",
                             WEFT_ARGS(weft_address(ir, weft_held(use.tile)->buffer, first),
                                       weft_int(ir, tile->swizzle_bytes), weft_int(ir, leading_bytes))));
    const weft_expr *k = weft_muli(ir, l->stage->in_halves ? step_of_3xtf32(ir, step, is_b) : step, op->k);
    const weft_expr *ahead = weft_offset_in_tile(ir, tile, zero, weft_muli(ir, m->mine.band, is_b ? 0 : op->m), k);
    return weft_add(ir, descriptor, weft_convert(ir, WEFT_U64, weft_divi(ir, ahead, WEFT_VECTOR_BYTES / bytes)));
}

static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    const multiplier *m = (multiplier *)t;
    const weft_expr *step = weft_new_digit(l, "step", l->stage->in_halves ? 6 : l->choice->tile_k / t->instruction->k);
    const weft_expr *operands[2];
    weft_factor_form forms[2];
    for (int side = 0; side < 2; side++) {
        operands[side] = describe_operand(m, op->inputs.items[side], step);
        forms[side] = weft_is_k_major(op->inputs.items[side].tile) ? WEFT_K_MAJOR : WEFT_MN_MAJOR;
    }
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, m->mine.band)), false);
    const weft_expr *first = weft_muli(ir, m->mine.band, m->columns / 2);
    weft_put_call(l, weft_define_wgmma(l, m->products, m->columns, forms[0], forms[1]),
                  WEFT_ARGS(weft_address(ir, weft_held(op->result)->values->buffer, first), operands[0], operands[1],
                            op->starts ? weft_lt(ir, weft_int(ir, 0), step) : weft_truth(ir, true)));
}

/* The triangle's loop in thread space, with the same steps for all of a thread's points. */
static const weft_expr *masked_steps(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_loop *loop = weft_in_tile(l, l->stage->triangle)->loop;
    const weft_var *index = weft_new_index(ir, loop->index->name, WEFT_VAR_INDEX, weft_at_corner(l, loop->lo, false),
                                           weft_at_corner(l, loop->hi, true));
    const weft_expr *term = weft_substitute1(ir, loop->terms[0], loop->index, index->expr);
    term = weft_select(ir, weft_within(ir, index->expr, loop->lo, loop->hi), term, weft_zero(ir, term->type));
    return weft_in_thread(l, weft_reduce_over(ir, loop, index, &term));
}

static void put_epilogue(weft_tile_lowering *t, weft_state results)
{
    weft_lowering *l = t->l;
    const multiplier *m = (multiplier *)t;
    if (l->stage->triangle && weft_types[m->products->type].is_float)
        weft_retake_nan_sums(l, t->blocks.accumulators[0], masked_steps(l));
    for (int k = 0; k < m->count; k++) {
        const weft_expr *result = weft_at(l->ir, results[0], m->mine.product, weft_int(l->ir, k));
        weft_remember(l, weft_in_thread(l, k ? weft_in_tile(l, m->products[k].loop) : t->loop),
                      weft_copy(l->arena, &result, 1, sizeof result));
    }
    weft_finish_sums(l, m->products, &m->mine);
}

/* A tile of a triangle takes only the K blocks that some point of it needs. */
static void cut_to_triangle(weft_lowering *l, const weft_expr *all)
{
    weft_ir *ir = l->ir;
    const weft_loop *loop = l->stage->triangle->loop;
    const weft_expr *lo = weft_at_corner(l, weft_in_tile(l, loop->lo), false);
    const weft_expr *hi = weft_min(ir, weft_at_corner(l, weft_in_tile(l, loop->hi), true), all);
    l->piece.chunks = weft_ceil_div(ir, all, l->choice->tile_k);
    l->piece.first = weft_divi(ir, lo, l->choice->tile_k);
    l->piece.count = weft_sub(ir, weft_ceil_div(ir, hi, l->choice->tile_k), l->piece.first);
}

static void put_role(weft_lowering *l, multiplier *m, const weft_tile_role *role)
{
    weft_put_tile_ops(&m->base, role->before);
    weft_frame *outer = weft_open_tiles(l, m->cluster_axis);
    if (l->stage->triangle)
        cut_to_triangle(l, m->products->loop->loop->hi);
    weft_enter_tile(&m->base, m->products->loop, l->stage->in_halves ? l->choice->tile_k : m->base.instruction->k);
    weft_put_tile_ops(&m->base, role->each_tile);
    weft_close(l, outer);
    weft_put_tile_ops(&m->base, role->after);
}

static void produce(weft_lowering *l, void *data)
{
    multiplier *m = data;
    put_role(l, m, &m->base.program->producer);
}

static void consume(weft_lowering *l, void *data)
{
    multiplier *m = data;
    put_role(l, m, &m->base.program->consumer);
    if (l->choice->epilogue == WEFT_EPILOGUE_TMA)
        weft_put_call(l, "weft_cp_async_bulk_wait_group_read<0>", 0, NULL);
}

/* Returns its points. An MN-major operand lies in blocks whose rows are as wide as the widest swizzle. */
static int add_operand(weft_lowering *l, multiplier *m, weft_side side)
{
    const weft_choice *c = l->choice;
    int count = side ? m->count : 1, bytes = weft_types[m->products->type].bytes;
    int points = weft_side_tile(l->stage, m->products, c, side);
    weft_box box = weft_fetching_box(l->ir, l->stage, m->products, c, side);
    int rows = box.pieces * box.piece_rows, width = box.is_k_major ? c->tile_k : WEFT_SWIZZLE_BYTES / bytes;
    if (count > 1 && (!weft_match_dual(l->pipeline, l->stage, m->products, &m->products[1]) || rows != points ||
                      weft_fetching_box(l->ir, l->stage, &m->products[1], c, side).is_k_major != box.is_k_major))
        WEFT_ILLEGAL(l, "TMA must fetch the factors of a dual GEMM alike, and without a gap between them");
    if (!rows)
        WEFT_ILLEGAL(l, "TMA cannot fetch such tiles of the product's factors");
    weft_tile tile = {side ? "ring_b" : "ring_a", m->products->type, WEFT_IN_SHARED, .swizzle_bytes = width * bytes};
    weft_tile_axis axis = (weft_tile_axis)side;
    tile.shape[axis] = count * points;
    tile.shape[WEFT_AXIS_K] = c->tile_k;
    if (!box.is_k_major)
        weft_repeat_layout(&tile.layout, WEFT_OFFSET, width, axis, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, c->tile_k, WEFT_AXIS_K, NULL);
    weft_repeat_layout(&tile.layout, WEFT_OFFSET, count * rows / weft_layout_extent(&tile.layout, axis), axis, NULL);
    for (int k = 0; k < count; k++)
        tile.sources[k] = m->products[k].factors[side];
    weft_new_tile(&m->base, tile)->products = m->products;
    return count * points;
}

void weft_lower_wgmma(weft_lowering *l)
{
    const weft_choice *c = l->choice;
    multiplier m = {{l, .put_dot = put_dot, .put_epilogue = put_epilogue},
                    .count = 1 + (c->fuse == WEFT_FUSE_DUAL),
                    .cluster_axis = -1};
    weft_tile_lowering *t = &m.base;
    m.products[0] = weft_product_of(l->pipeline, l->stage);
    t->instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, m.products);
    weft_begin_tiles(t);
    int rows = add_operand(l, &m, WEFT_SIDE_M);
    m.columns = add_operand(l, &m, WEFT_SIDE_N);
    /* The matrix units truncate their sums. So for 3xTF32 each K block starts from zero, and is added with rounding. */
    weft_plan_reduction(t, rows, m.columns, l->stage->in_halves);
    for (int k = l->stage->axis_count - 1; k >= 0; k--)
        m.cluster_axis = m.products->sides[k] == WEFT_SIDE_M && c->tile[k] > 1 ? k : m.cluster_axis;
    weft_plan_grid(l, m.cluster_axis);
    weft_set_up_rings(l, t->program->rings.items, t->program->rings.count);
    m.mine = weft_place_sums(l, m.products);
    weft_lay_out_accumulators(t, &m.mine.placement);
    if (t->program->side) {
        weft_support(l, weft_support_turns);
        weft_map_put(l->arena, &t->values, t->program->side, m.mine.side);
    }
    weft_append(&l->remarks, "wgmma m%dn%dk%d %s, fed by TMA%s\n", t->instruction->m, m.columns, t->instruction->k,
                t->instruction->spelling,
                l->stage->in_halves ? ": three products of halves for each of f32"
                : c->fuse           ? ": two products side by side"
                                    : "");
    if (c->roles != WEFT_UNIFORM)
        weft_put_roles(l, produce, consume, &m);
    else
        consume(l, &m);
}
