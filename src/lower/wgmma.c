/* A sum of products on Hopper's warpgroup instruction. Each slot of the ring has a chunk of both factors. */
#include "lower/warpgroup.h"

extern const char weft_support_turns[];

typedef struct {
    weft_product product, twin; /* The twin's N side lies after the product's, in a slot and in the registers. */
    int widths;                 /* 2 with a twin, else 1. */
    const weft_matrix_op *instruction;
    int points[2], rows[2], cluster_axis; /* By side: of the tile; that a slot has room for. */
    int row_bytes;                        /* Of one point's chunk. */
    const weft_buffer *tiles[2];
    const weft_expr *maps[3];
    weft_ring ring;
    weft_cursor filling, draining;
    weft_group_tile mine;
} multiplier;

static const weft_expr *count_chunks(weft_lowering *l, const multiplier *m)
{
    return l->piece.count ? l->piece.count
                          : weft_ceil_div(l->ir, weft_in_tile(l, m->product.loop->loop->hi), l->choice->depth);
}

/* A tile of a triangle takes only the chunks that some point of it needs. */
static weft_frame *open_tiles(weft_lowering *l, const multiplier *m)
{
    weft_ir *ir = l->ir;
    weft_frame *outer = weft_open_tiles(l, m->cluster_axis);
    if (!l->stage->triangle)
        return outer;
    const weft_loop *loop = l->stage->triangle->loop;
    const weft_expr *lo = weft_at_corner(l, weft_in_tile(l, loop->lo), false), *all = m->product.loop->loop->hi;
    const weft_expr *hi = weft_min(ir, weft_at_corner(l, weft_in_tile(l, loop->hi), true), all);
    l->piece.chunks = weft_ceil_div(ir, all, l->choice->depth);
    l->piece.first = weft_divi(ir, lo, l->choice->depth);
    l->piece.count = weft_sub(ir, weft_ceil_div(ir, hi, l->choice->depth), l->piece.first);
    return outer;
}

/* The factors are those of the sides, and then the twin's. */
static weft_box box_of(weft_lowering *l, multiplier *m, int which, const weft_expr *chunk, const weft_var *index)
{
    const weft_product *product = which < 2 ? &m->product : &m->twin;
    weft_side side = which > 0;
    const weft_expr *at = weft_add(l->ir, weft_muli(l->ir, chunk, l->choice->depth), index->expr);
    const weft_expr *factor =
        weft_in_tile(l, weft_substitute1(l->ir, product->factors[side], product->loop->loop->index, at));
    weft_box box;
    if (!weft_describe_factor(l->ir, l->stage, product, l->choice, side, factor, l->locals, index, &box))
        WEFT_ILLEGAL(l, "TMA cannot fetch such tiles of the product's factors");
    if (!m->maps[which]) {
        weft_pass_box(l, &box);
        m->maps[which] = box.argument;
    }
    box.argument = m->maps[which];
    return box;
}

static const weft_var *new_depth_index(weft_lowering *l)
{
    return weft_new_index(l->ir, "k", WEFT_VAR_INDEX, weft_int(l->ir, 0), weft_int(l->ir, l->choice->depth));
}

/* By one thread. In a cluster each block fetches its share of the N side for all. */
static void fetch_chunk(weft_lowering *l, multiplier *m, const weft_expr *chunk)
{
    weft_ir *ir = l->ir;
    chunk = weft_chunk_of_piece(l, chunk);
    const weft_expr *slot = weft_await_empty(l, m->filling, (m->rows[0] + m->rows[1]) * m->row_bytes);
    for (int which = 0; which <= m->widths; which++) {
        weft_side side = which > 0;
        const weft_var *vars[WEFT_MAX_AXES + 1] = {new_depth_index(l)};
        const weft_expr *values[WEFT_MAX_AXES + 1];
        weft_box box = box_of(l, m, which, chunk, vars[0]);
        int sharers = side ? l->choice->cluster : 1, count = 1, slot_count = m->rows[side] * l->choice->depth;
        const weft_expr *turn = weft_new_digit(l, "piece", box.pieces / sharers);
        const weft_expr *piece = weft_add(ir, weft_muli(ir, turn, sharers), weft_modi(ir, l->block, sharers));
        for (int k = 0; k < l->stage->axis_count; k++) {
            vars[count] = l->locals[k];
            values[count] = l->locals[k] == box.cut ? weft_muli(ir, weft_divi(ir, piece, box.layers), box.piece_points)
                                                    : weft_int(ir, 0);
            count += l->locals[k] != NULL;
        }
        values[0] = weft_muli(ir, weft_modi(ir, piece, box.layers), l->choice->depth / box.layers);
        weft_rewriter to_corner = weft_substitution(ir, count, vars, values);
        const weft_expr *place = weft_addi(ir, piece, which == 2 ? box.pieces : 0);
        const weft_expr *offset =
            weft_add(ir, weft_muli(ir, slot, slot_count), weft_muli(ir, place, box.piece_rows * l->choice->depth));
        weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &turn), false);
        weft_move_box(l, &box, weft_address(ir, m->tiles[side], offset), weft_address(ir, m->ring.full, slot), sharers,
                      &to_corner);
        weft_close(l, outer);
    }
    weft_advance(l, m->filling, slot);
}

/* An instruction for each step of the chunk. In halves, its first two steps are high parts and its last two low ones:
 * the products are low by high, high by low, and last, as they are the largest, high by high. */
static void multiply_chunk(weft_lowering *l, multiplier *m, const weft_expr *chunk, const weft_expr *slot,
                           const weft_expr *sums)
{
    weft_ir *ir = l->ir;
    const weft_group_tile *mine = &m->mine;
    int depth = l->choice->depth, bytes = weft_types[m->product.type].bytes;
    bool in_halves = l->stage->in_halves;
    const weft_expr *step = weft_new_digit(l, "step", in_halves ? 6 : depth / m->instruction->k), *tiles[2];
    weft_factor_form forms[2];
    for (int side = 0; side < 2; side++) {
        bool is_turned = !box_of(l, m, side, chunk, new_depth_index(l)).index_is_fastest;
        forms[side] = is_turned ? WEFT_FACTOR_TURNED : WEFT_FACTOR_PLAIN;
        const weft_expr *row =
            weft_add(ir, weft_muli(ir, slot, m->rows[side]), side ? weft_int(ir, 0) : mine->first_row);
        const weft_expr *first = weft_address(ir, m->tiles[side], weft_muli(ir, row, depth));
        const weft_expr *block_bytes = weft_int(ir, is_turned ? depth * WEFT_SWIZZLE_BYTES : WEFT_VECTOR_BYTES);
        const weft_expr *row_bytes = weft_int(ir, is_turned ? WEFT_SWIZZLE_BYTES : m->row_bytes);
        tiles[side] =
            weft_let(l, side ? "b" : "a",
                     weft_invoke(ir, WEFT_U64, "weft_describe_tile", WEFT_ARGS(first, row_bytes, block_bytes)));
        const weft_expr *is_low = weft_convert(ir, WEFT_I64, weft_eqi(ir, weft_divi(ir, step, 2), side));
        const weft_expr *ahead = in_halves ? weft_add(ir, weft_modi(ir, step, 2), weft_muli(ir, is_low, 2)) : step;
        /* A description counts in units of 16 bytes. */
        ahead = weft_muli(ir, ahead, m->instruction->k * (is_turned ? WEFT_SWIZZLE_BYTES : bytes) / 16);
        ahead = weft_add(ir, ahead, weft_muli(ir, mine->band, side ? 0 : m->instruction->m * m->row_bytes / 16));
        tiles[side] = weft_add(ir, tiles[side], weft_convert(ir, WEFT_U64, ahead));
    }
    weft_put_call(l, "weft_begin_products", 0, NULL);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, mine->band)), false);
    int columns = m->widths * m->points[1];
    weft_put_call(l, weft_define_wgmma(l, &m->product, columns, forms[0], forms[1]),
                  WEFT_ARGS(weft_address(ir, sums->buffer, weft_muli(ir, mine->band, columns / 2)), tiles[0], tiles[1],
                            in_halves ? weft_lt(ir, weft_int(ir, 0), step) : weft_truth(ir, true)));
    weft_close(l, outer);
    weft_put_call(l, "weft_commit_products", 0, NULL);
}

static void free_slot_before(weft_lowering *l, const multiplier *m, const weft_expr *slot, const weft_expr *condition)
{
    weft_ir *ir = l->ir;
    weft_free_slot(l, &m->ring,
                   weft_select(ir, weft_eqi(ir, slot, 0), weft_int(ir, m->ring.slots - 1), weft_addi(ir, slot, -1)),
                   condition);
}

/* The matrix units truncate their sums. So each chunk starts from zero, and joins the rest by a rounded addition. */
static void add_chunk(weft_lowering *l, multiplier *m, const weft_expr *chunk, const weft_expr *slot)
{
    const weft_expr *part = weft_fragment(l, "part", WEFT_F32, weft_digits_of_sums(l, &m->mine));
    multiply_chunk(l, m, chunk, slot, part);
    weft_put_call(l, "weft_wait_products<0>", 0, NULL);
    weft_pin(l, part);
    weft_free_slot(l, &m->ring, slot, weft_truth(l->ir, true));
    weft_assign_all(l, m->mine.sums, weft_add(l->ir, m->mine.sums, part));
}

static void flush_if_full(weft_lowering *l, const multiplier *m, const weft_sum_blocks *blocks, const weft_expr *chunk)
{
    weft_frame *outer = weft_open_flush(l, blocks, chunk);
    weft_put_call(l, "weft_wait_products<0>", 0, NULL);
    weft_pin(l, m->mine.sums);
    weft_flush(l, blocks);
    weft_pin(l, m->mine.sums);
    weft_close(l, outer);
}

static void fetch_if_first(weft_lowering *l, multiplier *m, const weft_expr *chunk, const weft_expr *chunks)
{
    weft_frame *outer = weft_open_if(l, weft_and(l->ir, weft_eqi(l->ir, l->thread, 0), weft_lt(l->ir, chunk, chunks)));
    fetch_chunk(l, m, weft_let_index(l, "next", WEFT_VAR_LOCAL, chunk, chunks));
    weft_close(l, outer);
    weft_put_call(l, "__syncwarp", 0, NULL);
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

/* Crews take the block's tiles in turns, so that one multiplies while the other finishes its tile. */
static void put_turn(weft_lowering *l, const multiplier *m, const char *callee, int ahead)
{
    weft_put_call(l, callee,
                  WEFT_ARGS(weft_modi(l->ir, weft_addi(l->ir, m->mine.crew, ahead), 2),
                            weft_int(l->ir, 2 * l->choice->warps_m * WEFT_GROUP_THREADS)));
}

/* Returns the LOAD of whether the other crew has the next tile. */
static const weft_expr *start_turns(weft_lowering *l, const multiplier *m)
{
    const weft_expr *is_second = weft_eqi(l->ir, m->mine.crew, 1);
    weft_frame *outer = weft_open_if(l, is_second);
    put_turn(l, m, "weft_give_turn", 1);
    weft_close(l, outer);
    return weft_keep(l, "rests", is_second);
}

/* Leaves open the branch for the crew's own tiles. */
static void await_own_tile(weft_lowering *l, const multiplier *m, const weft_expr *rests, const weft_expr *chunks)
{
    const weft_expr *skips = weft_let(l, "skips", rests);
    weft_assign(l, rests, weft_not(l->ir, skips));
    weft_open_if(l, skips);
    weft_skip_slots(l, m->draining, weft_max(l->ir, chunks, weft_int(l->ir, 0)));
    weft_open_else(l);
    put_turn(l, m, "weft_await_turn", 0);
}

static void consume(weft_lowering *l, void *data)
{
    weft_ir *ir = l->ir;
    multiplier *m = data;
    weft_group_tile *mine = &m->mine;
    int ahead = l->choice->stages - 2; /* The slot that was last used is not yet free. */
    const weft_expr *zero = weft_int(ir, 0), *chunk;
    m->draining = weft_new_cursor(l, &m->ring, false);
    const weft_expr *rests = l->choice->crews > 1 ? start_turns(l, m) : NULL;
    weft_frame *outside = open_tiles(l, m), *outer;
    const weft_expr *loop = weft_in_tile(l, m->product.loop), *chunks = count_chunks(l, m);
    if (rests)
        await_own_tile(l, m, rests, chunks);
    const weft_expr *which = weft_new_digit(l, "twin", m->widths);
    weft_exprs digits =
        weft_digits_of(l, WEFT_ARGS(mine->band, which, mine->strip, mine->eighth, mine->half, mine->pair));
    int terms_in_addition = l->stage->in_halves ? l->choice->depth : m->instruction->k;
    weft_sum_blocks blocks =
        weft_plan_sum_blocks(l, loop->loop, weft_chunks_as_turns(l, loop->loop, terms_in_addition));
    weft_state state = weft_open_sum_blocks(l, &blocks, digits, NULL);
    weft_pin(l, mine->sums = state[0]);
    if (!l->choice->producer) {
        outer = weft_open_for(l, "chunk", weft_int(ir, ahead), 1, &chunk);
        fetch_if_first(l, m, chunk, chunks);
        weft_close(l, outer);
    }
    outer = weft_open_for(l, "chunk", chunks, 1, &chunk);
    if (!l->choice->producer)
        fetch_if_first(l, m, weft_addi(ir, chunk, ahead), chunks);
    flush_if_full(l, m, &blocks, chunk);
    const weft_expr *slot = weft_await_full(l, m->draining);
    if (l->stage->in_halves) {
        add_chunk(l, m, chunk, slot);
    } else {
        multiply_chunk(l, m, chunk, slot, mine->sums);
        weft_put_call(l, "weft_wait_products<1>", 0, NULL);
        free_slot_before(l, m, slot, weft_lt(ir, zero, chunk));
    }
    weft_advance(l, m->draining, slot);
    weft_close(l, outer);
    if (rests)
        put_turn(l, m, "weft_give_turn", 1);
    if (!l->stage->in_halves) {
        weft_put_call(l, "weft_wait_products<0>", 0, NULL);
        weft_pin(l, mine->sums);
        free_slot_before(l, m, weft_slot_of(l, m->draining), weft_lt(ir, zero, chunks));
    }
    state = weft_add_totals(l, &blocks, state);
    weft_join_pieces(l, loop->loop, state);
    if (l->stage->triangle && weft_types[m->product.type].is_float)
        weft_retake_nan_sums(l, mine->sums, masked_steps(l));
    for (int k = 0; k < m->widths; k++) {
        const weft_expr *sums = weft_at(ir, state[0], which, weft_int(ir, k));
        weft_remember(l, weft_in_thread(l, k ? weft_in_tile(l, m->twin.loop) : loop),
                      weft_copy(l->arena, &sums, 1, sizeof sums));
    }
    weft_finish_sums(l, &m->product, mine);
    weft_close(l, outside);
    if (l->choice->bulk_store == WEFT_STORE_BY_TMA)
        weft_put_call(l, "weft_wait_stores<0>", 0, NULL);
}

static void produce(weft_lowering *l, void *data)
{
    multiplier *m = data;
    const weft_expr *chunk;
    m->filling = weft_new_cursor(l, &m->ring, true);
    weft_frame *outer = open_tiles(l, m);
    weft_open_for(l, "chunk", count_chunks(l, m), 1, &chunk);
    fetch_chunk(l, m, chunk);
    weft_close(l, outer);
    if (l->choice->cluster > 1) /* No block may end while another can still signal it. */
        weft_await_all_empty(l, m->filling);
}

void weft_lower_wgmma(weft_lowering *l)
{
    const weft_choice *c = l->choice;
    multiplier m = {.cluster_axis = -1, .ring.slots = c->stages, .widths = 1 + c->twins};
    m.product = weft_product_of(l->pipeline, l->stage);
    m.row_bytes = c->depth * weft_types[m.product.type].bytes;
    m.instruction = weft_instruction_for(l->pipeline->request, WEFT_UNIT_WGMMA, &m.product);
    for (int side = 0; side < 2; side++) {
        m.points[side] = weft_side_tile(l->stage, &m.product, c, side);
        weft_box box = weft_fetching_box(l->ir, l->stage, &m.product, c, side);
        m.rows[side] = box.pieces * box.piece_rows * (side ? m.widths : 1);
        if (side && c->twins &&
            (!weft_match_twin(l->pipeline, l->stage, &m.product, &m.twin) || m.rows[1] != 2 * m.points[1] ||
             weft_fetching_box(l->ir, l->stage, &m.twin, c, side).index_is_fastest != box.index_is_fastest))
            WEFT_ILLEGAL(l, "TMA must fetch the factors of twins alike, and without a gap between them");
        m.tiles[side] = weft_new_shared(l, side ? "ring_b" : "ring_a", m.product.type,
                                        (int64_t)c->stages * m.rows[side] * c->depth, WEFT_SWIZZLE_ALIGN_BYTES);
    }
    for (int k = l->stage->axis_count - 1; k >= 0; k--)
        m.cluster_axis = m.product.sides[k] == WEFT_SIDE_M && c->tile[k] > 1 ? k : m.cluster_axis;
    weft_plan_grid(l, m.cluster_axis);
    weft_set_up_rings(l, (weft_ring *[]){&m.ring}, 1);
    m.mine = weft_place_sums(l, &m.product);
    weft_append(&l->remarks, "wgmma m64n%dk%d %s, fed by TMA%s\n", m.widths * m.points[1], m.instruction->k,
                m.instruction->spelling,
                l->stage->in_halves ? ": three products of halves for each of f32"
                : c->twins          ? ": two products side by side"
                                    : "");
    if (c->crews > 1)
        weft_support(l, weft_support_turns);
    if (c->producer) {
        weft_put_roles(l, produce, consume, &m);
        return;
    }
    m.filling = weft_new_cursor(l, &m.ring, true);
    consume(l, &m);
}
