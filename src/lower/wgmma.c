/* A sum of products on Hopper's warpgroup instruction.
 *
 * TMA fills a ring of slots in shared memory, each with a chunk of both factors. A slot has two barriers: `full` counts
 * the bytes that arrive, and `empty` the warpgroups that have finished with it, in every block of the cluster. */
#include "lower/wgmma.h"

extern const char weft_support_hopper[];

enum {
    GROUP_THREADS = 128,
    GROUP_ROWS = 64,
    SWIZZLE_ALIGN_BYTES = 1024,
    REGISTERS = 65536,
    PRODUCER_REGISTERS = 24,
    MOST_REGISTERS = 240
};

typedef struct { /* A place in the ring: LOADs of a slot's number, and of the parity of the laps. */
    const weft_expr *slot, *parity;
} cursor;

typedef struct {
    weft_product product;
    const weft_instruction *instruction;
    int points[2], cluster_axis;
    const weft_buffer *tiles[2], *full, *empty;
    const weft_expr *maps[2];
    cursor filling, draining;
    weft_group_tile mine;
} ring;

static cursor new_cursor(weft_lowering *l, int parity)
{
    return (cursor){weft_keep(l, "slot", weft_truth(l->ir, false)), weft_keep(l, "parity", weft_truth(l->ir, parity))};
}

static const weft_expr *slot_of(weft_lowering *l, cursor c)
{
    return weft_let_index(l, "at", WEFT_VAR_LOCAL, weft_convert(l->ir, WEFT_I64, c.slot),
                          weft_int(l->ir, l->choice->stages));
}

static void advance(weft_lowering *l, cursor c, const weft_expr *slot)
{
    weft_ir *ir = l->ir;
    const weft_expr *laps = weft_eqi(ir, slot, l->choice->stages - 1);
    weft_assign(l, c.slot, weft_convert(ir, WEFT_I32, weft_select(ir, laps, weft_int(ir, 0), weft_addi(ir, slot, 1))));
    weft_assign(l, c.parity, weft_operate2(ir, WEFT_OP_BIT_XOR, c.parity, laps));
}

static const weft_expr *count_chunks(weft_lowering *l, const ring *r)
{
    return weft_ceil_div(l->ir, weft_in_tile(l, r->product.loop->loop->hi), l->choice->depth);
}

static weft_box box_of(weft_lowering *l, ring *r, weft_side side, const weft_expr *chunk, const weft_var *index)
{
    const weft_expr *at = weft_add(l->ir, weft_muli(l->ir, chunk, l->choice->depth), index->expr);
    const weft_expr *factor =
        weft_in_tile(l, weft_substitute1(l->ir, r->product.factors[side], r->product.loop->loop->index, at));
    weft_box box;
    if (!weft_describe_factor(l->ir, l->stage, &r->product, l->choice, side, factor, l->locals, index, &box))
        WEFT_ILLEGAL(l, "TMA cannot fetch such tiles of the product's factors");
    if (!r->maps[side]) {
        weft_pass_box(l, &box);
        r->maps[side] = box.argument;
    }
    box.argument = r->maps[side];
    return box;
}

static const weft_var *new_depth_index(weft_lowering *l)
{
    return weft_new_index(l->ir, "k", WEFT_VAR_INDEX, weft_int(l->ir, 0), weft_int(l->ir, l->choice->depth));
}

/* By one thread. In a cluster each block fetches its share of the N side for all. */
static void fetch_chunk(weft_lowering *l, ring *r, const weft_expr *chunk)
{
    weft_ir *ir = l->ir;
    const weft_expr *slot = slot_of(l, r->filling), *full = weft_address(ir, r->full, slot);
    weft_put_call(l, "weft_barrier_wait", WEFT_ARGS(weft_address(ir, r->empty, slot), r->filling.parity));
    weft_put_call(l, "weft_barrier_expect",
                  WEFT_ARGS(full, weft_int(ir, (r->points[0] + r->points[1]) * WEFT_ROW_BYTES)));
    for (int side = 0; side < 2; side++) {
        const weft_var *vars[WEFT_MAX_AXES + 1] = {new_depth_index(l)};
        const weft_expr *values[WEFT_MAX_AXES + 1] = {weft_int(ir, 0)};
        weft_box box = box_of(l, r, side, chunk, vars[0]);
        int sharers = side ? l->choice->cluster : 1, count = 1, slot_count = r->points[side] * l->choice->depth;
        const weft_expr *turn = weft_new_digit(l, "piece", box.pieces / sharers);
        const weft_expr *piece = weft_add(ir, weft_muli(ir, turn, sharers), weft_modi(ir, l->block, sharers));
        for (int k = 0; k < l->stage->axis_count; k++) {
            vars[count] = l->locals[k];
            values[count] = l->locals[k] == box.cut ? weft_muli(ir, piece, l->choice->tile[k] / box.pieces) : values[0];
            count += l->locals[k] != NULL;
        }
        weft_rewriter to_corner = weft_substitution(ir, count, vars, values);
        const weft_expr *offset =
            weft_add(ir, weft_muli(ir, slot, slot_count), weft_muli(ir, piece, slot_count / box.pieces));
        weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &turn), false);
        weft_move_box(l, &box, weft_address(ir, r->tiles[side], offset), full, sharers, &to_corner);
        weft_close(l, outer);
    }
    advance(l, r->filling, slot);
}

static const char *define_instruction(weft_lowering *l, const ring *r, const weft_box *boxes)
{
    weft_type type = r->product.type;
    bool is_float = weft_types[type].is_float;
    int count = r->points[1] / 2, turns[] = {!boxes[0].index_is_fastest, !boxes[1].index_is_fastest};
    const char *name = weft_format(l->arena, "weft_wgmma_%s_n%d_%c%c", weft_types[type].name, r->points[1],
                                   "nt"[turns[0]], "nt"[turns[1]]);
    const char *options = !is_float          ? ""
                          : type == WEFT_F32 ? ", 1, 1"
                                             : weft_format(l->arena, ", 1, 1, %d, %d", turns[0], turns[1]);
    weft_text numbers = {.arena = l->arena}, sums = numbers;
    for (int k = 0; k < count; k++) {
        weft_append(&numbers, "%s%s%%%d", k ? ", " : "", k % 16 ? "" : "\"\n        \"", k);
        weft_append(&sums, "%s%s\"+%c\"(d[%d])", k ? "," : "", k % 8 || !k ? " " : "\n          ", is_float ? 'f' : 'r',
                    k);
    }
    weft_support(l,
                 weft_format(l->arena,
                             "WEFT_DEVICE void %s(%s *d, unsigned long long a, unsigned long long b)\n{\n"
                             "    asm volatile(\"wgmma.mma_async.sync.aligned.m64n%dk%d.%s {%s}, %%%d, %%%d, 1%s;\"\n"
                             "        :%s\n        : \"l\"(a), \"l\"(b));\n}\n",
                             name, is_float ? "float" : "int", r->points[1], r->instruction->depth,
                             r->instruction->types, numbers.bytes, count, count + 1, options, sums.bytes));
    return name;
}

static void multiply_chunk(weft_lowering *l, ring *r, const weft_expr *chunk, const weft_expr *slot)
{
    weft_ir *ir = l->ir;
    const weft_group_tile *mine = &r->mine;
    int depth = l->choice->depth, bytes = weft_types[r->product.type].bytes;
    const weft_expr *step = weft_new_digit(l, "step", depth / r->instruction->depth), *tiles[2];
    weft_box boxes[2];
    for (int side = 0; side < 2; side++) {
        boxes[side] = box_of(l, r, side, chunk, new_depth_index(l));
        const weft_expr *row =
            weft_add(ir, weft_muli(ir, slot, r->points[side]), side ? weft_int(ir, 0) : mine->first_row);
        const weft_expr *first = weft_address(ir, r->tiles[side], weft_muli(ir, row, depth));
        const weft_expr *block_bytes =
            weft_int(ir, boxes[side].index_is_fastest ? WEFT_VECTOR_BYTES : depth * WEFT_ROW_BYTES);
        tiles[side] = weft_let(l, side ? "b" : "a",
                               weft_invoke(ir, WEFT_U64, "weft_describe_tile", WEFT_ARGS(first, block_bytes)));
        /* A description counts in units of 16 bytes. */
        const weft_expr *ahead =
            weft_muli(ir, step, r->instruction->depth * (boxes[side].index_is_fastest ? bytes : WEFT_ROW_BYTES) / 16);
        ahead = weft_add(ir, ahead, weft_muli(ir, mine->band, side ? 0 : GROUP_ROWS * WEFT_ROW_BYTES / 16));
        tiles[side] = weft_add(ir, tiles[side], weft_convert(ir, WEFT_U64, ahead));
    }
    weft_put_call(l, "weft_begin_products", 0, NULL);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, mine->band)), false);
    const weft_expr *sums = weft_address(ir, mine->sums->buffer, weft_muli(ir, mine->band, r->points[1] / 2));
    weft_put_call(l, define_instruction(l, r, boxes), WEFT_ARGS(sums, tiles[0], tiles[1]));
    weft_close(l, outer);
    weft_put_call(l, "weft_commit_products", 0, NULL);
}

/* Frees the slot before this one, if the condition holds. */
static void release(weft_lowering *l, const ring *r, const weft_expr *slot, const weft_expr *condition)
{
    weft_ir *ir = l->ir;
    const weft_expr *member = weft_modi(ir, l->thread, GROUP_THREADS);
    const weft_expr *before =
        weft_select(ir, weft_eqi(ir, slot, 0), weft_int(ir, l->choice->stages - 1), weft_addi(ir, slot, -1));
    weft_frame *outer = weft_open_if(l, weft_and(ir, condition, weft_lti(ir, member, l->choice->cluster)));
    if (l->choice->cluster > 1)
        weft_put_call(l, "weft_barrier_arrive_in", WEFT_ARGS(weft_address(ir, r->empty, before), member));
    else
        weft_put_call(l, "weft_barrier_arrive", WEFT_ARGS(weft_address(ir, r->empty, before)));
    weft_close(l, outer);
}

static void pin(weft_lowering *l, const weft_expr *sums)
{
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &sums), false);
    weft_put_call(l, "weft_pin", WEFT_ARGS(weft_address(l->ir, sums->buffer, sums->args[0])));
    weft_close(l, outer);
}

static void fetch_if_first(weft_lowering *l, ring *r, const weft_expr *chunk, const weft_expr *chunks)
{
    weft_frame *outer = weft_open_if(l, weft_and(l->ir, weft_eqi(l->ir, l->thread, 0), weft_lt(l->ir, chunk, chunks)));
    fetch_chunk(l, r, weft_let_index(l, "next", WEFT_VAR_LOCAL, chunk, chunks));
    weft_close(l, outer);
    weft_put_call(l, "__syncwarp", 0, NULL);
}

static void put_consumer(weft_lowering *l, ring *r)
{
    weft_ir *ir = l->ir;
    weft_group_tile *mine = &r->mine;
    int ahead = l->choice->stages - 2; /* The slot that was last used is not yet free. */
    const weft_expr *zero = weft_int(ir, 0), *chunk;
    r->draining = new_cursor(l, 0);
    weft_frame *outside = weft_open_tiles(l, r->cluster_axis), *outer;
    const weft_expr *loop = weft_in_tile(l, r->product.loop), *chunks = count_chunks(l, r);
    weft_exprs digits = weft_digits_of(l, WEFT_ARGS(mine->band, mine->strip, mine->eighth, mine->half, mine->pair));
    weft_state state = weft_new_state(l, loop->loop, digits, loop->loop->first);
    pin(l, mine->sums = state[0]);
    if (!l->choice->producer) {
        outer = weft_open_for(l, "chunk", weft_int(ir, ahead), 1, &chunk);
        fetch_if_first(l, r, chunk, chunks);
        weft_close(l, outer);
    }
    outer = weft_open_for(l, "chunk", chunks, 1, &chunk);
    if (!l->choice->producer)
        fetch_if_first(l, r, weft_addi(ir, chunk, ahead), chunks);
    const weft_expr *slot = slot_of(l, r->draining);
    weft_put_call(l, "weft_barrier_wait", WEFT_ARGS(weft_address(ir, r->full, slot), r->draining.parity));
    multiply_chunk(l, r, chunk, slot);
    weft_put_call(l, "weft_wait_products<1>", 0, NULL);
    release(l, r, slot, weft_lt(ir, zero, chunk));
    advance(l, r->draining, slot);
    weft_close(l, outer);
    weft_put_call(l, "weft_wait_products<0>", 0, NULL);
    pin(l, mine->sums);
    release(l, r, slot_of(l, r->draining), weft_lt(ir, zero, chunks));
    weft_remember(l, weft_in_thread(l, loop), state);
    if (l->choice->bulk_store)
        weft_put_bulk_store(l, &r->product, mine);
    else
        weft_finish_points(l);
    weft_close(l, outside);
    if (l->choice->bulk_store)
        weft_put_call(l, "weft_wait_stores<0>", 0, NULL);
}

static void put_roles(weft_lowering *l, ring *r)
{
    weft_ir *ir = l->ir;
    int groups = l->choice->warps_m, at_entry = REGISTERS / (l->function->threads * l->choice->resident) / 8 * 8;
    int taken = WEFT_MIN((at_entry * (groups + 1) - PRODUCER_REGISTERS) / groups / 8 * 8, MOST_REGISTERS);
    int given = at_entry * (groups + 1) - taken * groups;
    const weft_expr *chunk;
    weft_frame *outside = weft_open_if(l, weft_le(ir, weft_int(ir, groups * GROUP_THREADS), l->thread));
    weft_put_comment(l, "The producer: one thread keeps the ring full.");
    if (at_entry < taken)
        weft_put_call(l, weft_format(l->arena, "weft_give_registers<%d>", given), 0, NULL);
    weft_frame *outer = weft_open_if(l, weft_eqi(ir, l->thread, groups * GROUP_THREADS));
    r->filling = new_cursor(l, 1);
    weft_open_tiles(l, r->cluster_axis);
    weft_open_for(l, "chunk", count_chunks(l, r), 1, &chunk);
    fetch_chunk(l, r, chunk);
    weft_close(l, outer);
    if (l->choice->cluster > 1) { /* No block may end while another can still signal it. */
        weft_put_call(l, "__syncwarp", 0, NULL);
        weft_put_call(l, "weft_cluster_sync", 0, NULL);
    }
    weft_open_else(l);
    weft_put_comment(l, "The consumers: each warpgroup multiplies its own rows.");
    if (at_entry < taken)
        weft_put_call(l, weft_format(l->arena, "weft_take_registers<%d>", taken), 0, NULL);
    put_consumer(l, r);
    if (l->choice->cluster > 1)
        weft_put_call(l, "weft_cluster_sync", 0, NULL);
    weft_close(l, outside);
}

static void set_up_ring(weft_lowering *l, ring *r)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    const weft_expr *slot;
    for (int side = 0; side < 2; side++)
        r->tiles[side] = weft_new_shared(l, side ? "ring_b" : "ring_a", r->product.type,
                                         (int64_t)c->stages * r->points[side] * c->depth, SWIZZLE_ALIGN_BYTES);
    r->full = weft_new_shared(l, "full", WEFT_U64, c->stages, sizeof(uint64_t));
    r->empty = weft_new_shared(l, "empty", WEFT_U64, c->stages, sizeof(uint64_t));
    weft_frame *outer = weft_open_if(l, weft_eqi(ir, l->thread, 0)),
               *first = weft_open_for(l, "slot", weft_int(ir, c->stages), 0, &slot);
    weft_put_call(l, "weft_barrier_init", WEFT_ARGS(weft_address(ir, r->full, slot), weft_int(ir, 1)));
    weft_put_call(l, "weft_barrier_init",
                  WEFT_ARGS(weft_address(ir, r->empty, slot), weft_int(ir, c->warps_m * c->cluster)));
    weft_close(l, first);
    weft_put_call(l, "weft_fence_async", 0, NULL);
    weft_close(l, outer);
    if (c->cluster > 1)
        weft_put_call(l, "weft_cluster_sync", 0, NULL);
    else
        weft_put_barrier(l);
}

static void place_sums(weft_lowering *l, ring *r)
{
    weft_ir *ir = l->ir;
    weft_group_tile *mine = &r->mine;
    int groups = l->choice->warps_m, rows = r->points[0] / groups;
    int strip =
        l->choice->bulk_store ? WEFT_ROW_BYTES / weft_types[l->stage->stores.items->buffer->type].bytes : r->points[1];
    if (r->points[1] % strip)
        WEFT_ILLEGAL(l, "a bulk store takes %d columns at a time", strip);
    mine->band = weft_new_digit(l, "band", rows / GROUP_ROWS);
    mine->strip = weft_new_digit(l, "strip", r->points[1] / strip);
    mine->eighth = weft_new_digit(l, "eighth", strip / 8);
    mine->half = weft_new_digit(l, "half", 2);
    mine->pair = weft_new_digit(l, "pair", 2);
    WEFT_PUSH(l->arena, l->vectors, mine->pair);
    /* Through a shuffle the compiler knows that a warp's lanes agree on it, and keeps what follows in uniform
     * registers. */
    const weft_expr *number = weft_invoke(ir, WEFT_I32, "__shfl_sync",
                                          WEFT_ARGS(weft_int(ir, -1), weft_divi(ir, l->thread, 32), weft_int(ir, 0)));
    mine->warp =
        weft_let_index(l, "warp", WEFT_VAR_THREAD, weft_convert(ir, WEFT_I64, number), weft_int(ir, 4 * groups));
    mine->lane = weft_let_index(l, "lane", WEFT_VAR_THREAD, weft_modi(ir, l->thread, 32), weft_int(ir, 32));
    mine->first_row = weft_muli(ir, weft_divi(ir, mine->warp, 4), rows);
    mine->corner[0] = weft_add(ir, weft_add(ir, mine->first_row, weft_muli(ir, mine->band, GROUP_ROWS)),
                               weft_muli(ir, weft_modi(ir, mine->warp, 4), 16));
    mine->corner[1] = weft_muli(ir, mine->strip, strip);
    mine->within[0] = weft_add(ir, weft_muli(ir, mine->half, 8), weft_divi(ir, mine->lane, 4));
    mine->within[1] = weft_add(ir, weft_muli(ir, mine->eighth, 8),
                               weft_add(ir, weft_muli(ir, weft_modi(ir, mine->lane, 4), 2), mine->pair));
    for (int side = 0; side < 2; side++)
        weft_place_side(l, &r->product, side, weft_add(ir, mine->corner[side], mine->within[side]));
}

void weft_lower_wgmma(weft_lowering *l)
{
    ring r = {.cluster_axis = -1};
    r.product = weft_product_of(l->pipeline, l->stage);
    r.instruction = weft_find_instruction(l->pipeline->request, WEFT_UNIT_WGMMA, r.product.type);
    for (int side = 0; side < 2; side++)
        r.points[side] = weft_side_tile(l->stage, &r.product, l->choice, side);
    for (int k = l->stage->axis_count - 1; k >= 0; k--)
        r.cluster_axis = r.product.sides[k] == WEFT_SIDE_M && l->choice->tile[k] > 1 ? k : r.cluster_axis;
    weft_support(l, weft_support_hopper);
    weft_plan_grid(l, r.cluster_axis);
    set_up_ring(l, &r);
    place_sums(l, &r);
    weft_append(&l->remarks, "wgmma m64n%dk%d %s, fed by TMA\n", r.points[1], r.instruction->depth,
                r.instruction->types);
    if (l->choice->producer) {
        put_roles(l, &r);
        return;
    }
    r.filling = new_cursor(l, 1);
    put_consumer(l, &r);
}
