/* A sum of products on Hopper's warpgroup instruction, which reads both operands from where TMA puts them. */
#include "lower/warpgroup.h"

#include "stage/series.h"

#include <string.h>

/* A product whose K blocks come before those of the stage's own. */
typedef struct {
    const weft_stage *stage;
    weft_product product;
    weft_held_tile operands[2]; /* They lie in the slots of the stage's own. */
    const weft_expr *end;       /* The variable for the number of K blocks up to its last. */
} addend;

typedef struct {
    weft_tile_lowering base;
    weft_product products[2]; /* A dual GEMM's second lies after the first, along N. */
    int count, columns;       /* Of the products; of all of them. */
    bool has_part;            /* Each K block starts from zero, and is then added to the accumulators. */
    int addend_count;
    addend addends[WEFT_MOST_ADDENDS];
    weft_group_tile mine;
} multiplier;

/* 3xTF32 has the high parts in a K block's first two steps, and the low ones in its last two. Its six products are low
 * by high, high by low, and last, as they are the largest, high by high. */
static const weft_expr *step_of_3xtf32(weft_ir *ir, const weft_expr *product, weft_side side)
{
    const weft_expr *is_low = weft_convert(ir, WEFT_I64, weft_eqi(ir, weft_divi(ir, product, 2), side));
    return weft_add(ir, weft_modi(ir, product, 2), weft_muli(ir, is_low, 2));
}

static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    const multiplier *m = (multiplier *)t;
    const weft_tile_use *uses = op->inputs.items;
    const weft_expr *step = weft_new_digit(l, "step", l->stage->in_halves ? 6 : l->choice->tile_k / t->instruction->k);
    const weft_expr *zero = weft_int(ir, 0), *operands[2];
    for (int side = 0; side < 2; side++) {
        const weft_expr *k =
            weft_muli(ir, l->stage->in_halves ? step_of_3xtf32(ir, step, side) : step, t->instruction->k);
        operands[side] = weft_matrix_descriptor(l, uses[side], side ? zero : m->mine.first_row,
                                                side ? zero : weft_muli(ir, m->mine.band, t->instruction->m), k);
    }
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, m->mine.band)), false);
    const weft_expr *first = weft_muli(ir, m->mine.band, m->columns / 2);
    weft_put_call(l, weft_define_wgmma(l, m->products, m->columns, weft_form_in(uses[0]), weft_form_in(uses[1])),
                  WEFT_ARGS(weft_address(ir, weft_held(op->result)->values->buffer, first), operands[0], operands[1],
                            op->starts ? weft_lt(ir, zero, step) : weft_truth(ir, true)));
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
    weft_finish_accumulators(l, m->products, &m->mine);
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

/* ---- Addends ---- */

static const weft_expr *count_k_blocks(weft_lowering *l, const weft_product *product)
{
    const weft_expr *length = weft_lower(l, weft_in_tile(l, product->loop->loop->hi));
    return weft_ceil_div(l->ir, weft_max(l->ir, length, weft_int(l->ir, 0)), l->choice->tile_k);
}

static void load_in_turn(void *data, const weft_tile_op *op)
{
    multiplier *m = data;
    weft_lowering *l = m->base.l;
    weft_ir *ir = l->ir;
    const weft_expr *start = weft_int(ir, 0);
    for (int k = 0; k <= m->addend_count; k++) {
        addend *a = k < m->addend_count ? &m->addends[k] : NULL;
        const weft_expr *count = count_k_blocks(l, a ? &a->product : m->products), *end = weft_add(ir, start, count);
        weft_frame *outer = weft_open_if(l, weft_within(ir, op->k_block, start, end));
        weft_tile_op load = *op;
        load.k_block = weft_let_index(l, "own", WEFT_VAR_LOCAL, weft_sub(ir, op->k_block, start), count);
        load.result = a ? &a->operands[weft_side_of(op->result)].tile : op->result;
        weft_copy_by_tma(&m->base, &load);
        weft_close(l, outer);
        start = end;
    }
}

static void carry_addend(void *data, const weft_tile_op *op)
{
    multiplier *m = data;
    weft_lowering *l = m->base.l;
    const addend *a = &m->addends[op->number];
    weft_open_if(l, op->value);
    weft_state sums = weft_add_totals(l, &m->base.blocks, m->base.blocks.accumulators);
    weft_clear_totals(l, &m->base.blocks);
    const weft_expr *result = weft_in_thread(l, weft_in_tile(l, weft_result(l->ir, a->product.loop, 0)));
    const weft_expr *value = weft_in_thread(l, weft_in_tile(l, a->stage->stores.items->value));
    weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(m->mine.band, m->mine.strip, m->mine.eighth)), false);
    weft_assign_all(l, sums[0], weft_lower(l, weft_replace(l->ir, value, result, sums[0])));
}

static void insert_op(weft_ir *ir, weft_tile_ops *ops, int at, weft_tile_op op)
{
    weft_tile_op *added = weft_add_tile_op(ir, ops, op);
    memmove(ops->items + at + 1, ops->items + at, (size_t)(ops->count - 1 - at) * sizeof added);
    ops->items[at] = added;
}

static void list_addends(multiplier *m, const weft_stage *stage)
{
    weft_lowering *l = m->base.l;
    if (!stage)
        return;
    list_addends(m, stage->addend);
    addend *a = &m->addends[m->addend_count++];
    *a = (addend){stage, weft_product_for(l->pipeline, stage, l->choice),
                  .end = weft_new_tile_scalar(l->ir, "end", WEFT_I64)};
    for (int side = 0; side < 2; side++) {
        a->operands[side] = *weft_held(m->base.written->tiles.items[side]);
        a->operands[side].tile.sources[0] = a->product.factors[side];
        a->operands[side].products = &a->product;
    }
}

/* The accumulators change between two products: in the loop, or after it if the later ones are empty. */
static void write_addends(multiplier *m, weft_tile_op *loop)
{
    weft_ir *ir = m->base.l->ir;
    weft_tile_ops *ops = &m->base.written->consumer.each_tile;
    list_addends(m, m->base.l->stage->addend);
    WEFT_EACH (op, loop->body)
        (*op)->write = (*op)->kind == WEFT_TILE_LOAD ? load_in_turn : NULL;
    for (int k = 0; k < m->addend_count; k++) {
        const addend *a = &m->addends[k];
        if (a->stage->stores.items->value == weft_result(ir, a->product.loop, 0))
            continue;
        weft_tile_op map = {
            WEFT_TILE_MAP,         ops->items[0]->result, .value = weft_eq(ir, loop->value, a->end),
            .write = carry_addend, .number = k,           .name = "the last product to the start of the next"};
        if (m->products->loop->loop->hi->least < 1)
            insert_op(ir, ops, ops->count - 1, map);
        map.value = weft_truth(ir, true);
        map.only_if = weft_eq(ir, loop->var, a->end);
        insert_op(ir, &loop->body, loop->body.count - 1, map);
    }
}

/* ---- Scales ---- */

static const weft_expr *scale_at(weft_lowering *l, const weft_expr *k_block)
{
    const weft_scaling *s = l->stage->scaling;
    const weft_expr *group = weft_divi(l->ir, k_block, s->steps / l->choice->tile_k);
    return weft_in_thread(l, weft_in_tile(l, weft_substitute1(l->ir, s->scale, s->group, group)));
}

/* They are read while the dot runs. */
static void read_scales(void *data, const weft_tile_op *op)
{
    weft_lowering *l = ((multiplier *)data)->base.l;
    const weft_expr *scale = scale_at(l, op->k_block);
    weft_exprs reads = weft_collect(l->ir, &scale, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads)
        weft_remember(l, *read, weft_keep(l, "scale", weft_lower(l, *read)));
}

static void add_scaled_part(void *data, const weft_tile_op *op)
{
    weft_lowering *l = ((multiplier *)data)->base.l;
    const weft_expr *sums = weft_held(op->result)->values, *part = weft_held(op->inputs.items->tile)->values;
    const weft_expr *args[] = {weft_convert(l->ir, WEFT_F32, part), weft_lower(l, scale_at(l, op->k_block)), sums};
    weft_assign_all(l, sums, weft_operate(l->ir, WEFT_OP_FMA, WEFT_F32, args));
}

static void write_scales(multiplier *m, weft_tile_op *loop)
{
    weft_lowering *l = m->base.l;
    weft_tile_op *map = loop->body.items[loop->body.count - 1];
    if (l->stage->scaling->steps % l->choice->tile_k)
        WEFT_ILLEGAL(l, "tile_k must divide the %d steps that share a scale", (int)l->stage->scaling->steps);
    map->result->type = WEFT_F32;
    map->k_block = loop->var;
    map->write = add_scaled_part;
    map->name = "the accumulators plus the scaled part";
    weft_tile *scales = &weft_new_tile(&m->base, (weft_tile){"scales", WEFT_F32, .memory = WEFT_IN_REGISTERS})->tile;
    insert_op(l->ir, &loop->body, loop->body.count - 1,
              (weft_tile_op){WEFT_TILE_MAP, scales, .k_block = loop->var, .write = read_scales,
                             .name = "the K block to its scales"});
}

static void enter_tile(weft_tile_lowering *t)
{
    weft_lowering *l = t->l;
    const multiplier *m = (multiplier *)t;
    int additions = m->has_part ? 1 : l->choice->tile_k / t->instruction->k;
    if (l->stage->triangle)
        cut_to_triangle(l, m->products->loop->loop->hi);
    if (!m->addend_count && !l->stage->scaling) {
        weft_enter_tile(t, m->products->loop, l->choice->tile_k / additions);
        return;
    }
    const weft_expr *k_blocks = weft_int(l->ir, 0);
    for (const addend *a = m->addends; a < m->addends + m->addend_count; a++)
        weft_bind_tile_scalar(t, a->end, k_blocks = weft_add(l->ir, k_blocks, count_k_blocks(l, &a->product)));
    weft_enter_k_blocks(t, l->stage->scaling ? l->stage->scaling->loop : m->products->loop,
                        weft_add(l->ir, k_blocks, count_k_blocks(l, m->products)), additions);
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
    static const char *const fusions[] = {[WEFT_FUSE_NONE] = "",
                                          [WEFT_FUSE_DUAL] = ": two products side by side",
                                          [WEFT_FUSE_SUM] = ": several products in the same accumulators",
                                          [WEFT_FUSE_SCALED] = ": each K block's product is scaled"};
    const weft_choice *c = l->choice;
    if (c->decode) {
        weft_lower_wgmma_decoded(l);
        return;
    }
    multiplier m = {{l, .put_dot = put_dot, .put_epilogue = put_epilogue, .enter_tile = enter_tile},
                    .count = 1 + (c->fuse == WEFT_FUSE_DUAL)};
    weft_tile_lowering *t = &m.base;
    m.products[0] = weft_product_for(l->pipeline, l->stage->scaling ? l->stage->scaling->product : l->stage, c);
    m.has_part = weft_adds_k_blocks_apart(l->pipeline->request, m.products, c);
    t->instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, m.products);
    weft_begin_tiles(t, l->stage->triangle);
    int rows = add_operand(l, &m, WEFT_SIDE_M), cluster_axis = -1;
    m.columns = add_operand(l, &m, WEFT_SIDE_N);
    weft_tile_op *loop = weft_write_main_loop(t, rows, m.columns, m.has_part);
    if (l->stage->addend)
        write_addends(&m, loop);
    if (l->stage->scaling)
        write_scales(&m, loop);
    weft_plan_pipeline(t);
    for (int k = l->stage->axis_count - 1; k >= 0; k--)
        cluster_axis = m.products->sides[k] == WEFT_SIDE_M && c->tile[k] > 1 ? k : cluster_axis;
    weft_append(&l->remarks, "wgmma m%dn%dk%d %s, fed by TMA%s%s\n", t->instruction->m, m.columns, t->instruction->k,
                t->instruction->spelling, c->swap ? ", with its sides swapped" : "",
                l->stage->in_halves ? ": three products of halves for each of f32" : fusions[c->fuse]);
    weft_put_warpgroups(t, m.products, cluster_axis, NULL, &m.mine);
}
