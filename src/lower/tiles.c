#include "lower/tiles.h"

#include "lower/rings.h"
#include "lower/warpgroup.h"

extern const char weft_support_async[];

void weft_begin_tiles(weft_tile_lowering *t, bool takes_a_part)
{
    t->written = weft_new_tile_program(t->l->ir, takes_a_part || t->l->choice->stream_k);
}

weft_held_tile *weft_new_tile(weft_tile_lowering *t, weft_tile tile)
{
    weft_lowering *l = t->l;
    weft_held_tile *held = WEFT_NEW(l->arena, weft_held_tile);
    held->tile = tile;
    weft_add_tile(l->ir, t->written, &held->tile);
    if (tile.memory == WEFT_IN_SHARED)
        held->buffer = weft_new_shared(
            l, tile.name, tile.type,
            weft_layout_count(&tile.layout, WEFT_OFFSET) * (tile.is_resident ? 1 : l->choice->stages),
            tile.swizzle_bytes || l->choice->copy == WEFT_COPY_TMA ? WEFT_SWIZZLE_ALIGN_BYTES : WEFT_VECTOR_BYTES);
    return held;
}

weft_tile_op *weft_write_main_loop(weft_tile_lowering *t, int m, int n, bool has_part)
{
    weft_type type = t->instruction ? t->instruction->types[WEFT_ACCUMULATORS] : t->blocks.loop->state[0]->type;
    weft_tile tile = {"accumulators", type, WEFT_IN_REGISTERS, .shape = {m, n}},
              *accumulators = &weft_new_tile(t, tile)->tile;
    tile.name = "part";
    return weft_write_reduction(t->l->ir, t->written, t->instruction, accumulators,
                                has_part ? &weft_new_tile(t, tile)->tile : NULL);
}

void weft_plan_pipeline(weft_tile_lowering *t)
{
    weft_lowering *l = t->l;
    const weft_choice *c = l->choice;
    bool is_chain = c->fuse == WEFT_FUSE_BACK_TO_BACK, on_wgmma = c->unit == WEFT_UNIT_WGMMA;
    bool takes_turns = on_wgmma && !is_chain && c->overlap;
    weft_pipelining plan = {.copy = weft_copy_for(l->machine, c),
                            .slots = c->stages,
                            .roles = takes_turns ? WEFT_PING_PONG : c->roles,
                            .warpgroups = c->warps_m * c->warps_n,
                            .cluster = c->cluster,
                            .repeats = l->frame->repeats || on_wgmma,
                            .alternates_in_loop = takes_turns || (on_wgmma && is_chain),
                            .overlaps = c->overlap && on_wgmma && is_chain,
                            .loads_last = c->overlap && c->copy == WEFT_COPY_ASYNC};
    if (plan.copy->completion == WEFT_BY_GROUP)
        weft_support(l, weft_support_async);
    l->tile_program = t->program = weft_pipeline_tiles(l->ir, t->written, plan);
}

void weft_lay_out_accumulators(weft_tile_lowering *t, const weft_placement *placement)
{
    t->digits = weft_register_digits(t->l, placement, 0);
    WEFT_EACH (tile, t->written->tiles) {
        if ((*tile)->memory == WEFT_IN_REGISTERS &&
            (*tile)->shape[WEFT_AXIS_N] == weft_layout_extent(&placement->layout, WEFT_AXIS_N))
            (*tile)->layout = placement->layout;
    }
}

void weft_bind_tile_scalar(weft_tile_lowering *t, const weft_expr *var, const weft_expr *value)
{
    if (var)
        weft_map_put(t->l->arena, &t->values, var, value);
}

void weft_enter_k_blocks(weft_tile_lowering *t, const weft_expr *loop, const weft_expr *k_blocks, int additions)
{
    weft_lowering *l = t->l;
    t->loop = weft_in_tile(l, loop);
    t->blocks = weft_plan_sum_blocks(l, t->loop->loop,
                                     (weft_turns){k_blocks, l->choice->tile_k, additions, .is_product = true});
    weft_bind_tile_scalar(t, t->written->k_blocks, l->piece.count ? l->piece.count : k_blocks);
    weft_bind_tile_scalar(t, t->written->first, l->piece.first);
    weft_bind_tile_scalar(t, t->written->all, l->piece.chunks);
}

void weft_enter_tile(weft_tile_lowering *t, const weft_expr *loop, int terms_in_addition)
{
    weft_lowering *l = t->l;
    int depth = l->choice->tile_k;
    t->range = *weft_in_tile(l, loop)->loop;
    t->range.lo = weft_at_corner(l, t->range.lo, false);
    t->range.hi = weft_at_corner(l, t->range.hi, true);
    const weft_expr *length = weft_sub(l->ir, weft_lower(l, t->range.hi), weft_lower(l, t->range.lo));
    weft_enter_k_blocks(t, loop, weft_ceil_div(l->ir, length, depth), depth / terms_in_addition);
}

const weft_expr *weft_factor_in_tile(const weft_tile_lowering *t, const weft_product *product, weft_side side)
{
    return weft_substitute1(t->l->ir, weft_in_tile(t->l, product->factors[side]), product->loop->loop->index,
                            t->range.index->expr);
}

const weft_expr *weft_offset_in_tile(weft_ir *ir, const weft_tile *tile, const weft_expr *slot, const weft_expr *point,
                                     const weft_expr *k)
{
    return weft_add(ir, weft_muli(ir, slot, weft_layout_count(&tile->layout, WEFT_OFFSET)),
                    weft_locate(ir, &tile->layout, WEFT_OFFSET, point, k));
}

const weft_expr *weft_offset_in_use(weft_ir *ir, weft_tile_use use, const weft_expr *slot, const weft_expr *point,
                                    const weft_expr *k)
{
    return weft_offset_in_tile(ir, use.tile, slot, use.is_transposed ? k : point, use.is_transposed ? point : k);
}

weft_tile_axis weft_side_of(const weft_tile *operand)
{
    return operand->shape[WEFT_AXIS_M] ? WEFT_AXIS_M : WEFT_AXIS_N;
}

/* The compiler does not know when an asynchronous dot touches registers, so their other uses are fenced in. */
static void fence(weft_lowering *l, weft_tile *tile)
{
    if (tile && tile->is_async && weft_held(tile)->values)
        weft_pin(l, weft_held(tile)->values);
}

static void put_fill(weft_tile_lowering *t, weft_tile *tile)
{
    weft_lowering *l = t->l;
    const weft_expr *const *first =
        t->instruction ? NULL : weft_in_thread(l, weft_loop_expr(l->ir, t->blocks.loop))->loop->first;
    weft_held(tile)->values = weft_open_sum_blocks(l, &t->blocks, t->digits, first)[0];
    fence(l, tile);
}

static void put_store(weft_tile_lowering *t)
{
    weft_lowering *l = t->l;
    if (l->choice->unit == WEFT_UNIT_WGMMA)
        weft_detach(l, t->blocks.accumulators[0]);
    weft_state results = weft_add_totals(l, &t->blocks, t->blocks.accumulators);
    weft_join_pieces(l, (t->instruction ? t->loop : weft_in_thread(l, t->loop))->loop, results);
    if (t->put_epilogue) {
        t->put_epilogue(t, results);
        return;
    }
    weft_remember(l, weft_in_thread(l, t->loop), results);
    weft_finish_points(l);
}

static void put_commit(weft_lowering *l, const weft_tile_op *op)
{
    if (op->slot)
        weft_put_call(l, "weft_mbarrier_arrive_expect_tx",
                      WEFT_ARGS(weft_address(l->ir, op->ring->full, op->slot), weft_int(l->ir, op->ring->bytes)));
    else
        weft_put_call(l, op->ring ? "weft_cp_async_commit_group" : "weft_wgmma_commit_group", 0, NULL);
}

static void put_wait(weft_lowering *l, const weft_tile_op *op)
{
    if (op->slot) {
        const weft_buffer *barriers = op->kind == WEFT_TILE_ACQUIRE ? op->ring->empty : op->ring->full;
        weft_put_call(l, "weft_mbarrier_wait", WEFT_ARGS(weft_address(l->ir, barriers, op->slot), op->value));
        if (op->kind == WEFT_TILE_ACQUIRE && l->choice->unit == WEFT_UNIT_MMA) /* Ordinary loads have read the slot. */
            weft_put_call(l, "weft_fence_proxy_async", 0, NULL);
        return;
    }
    const char *callee = op->ring ? "weft_cp_async_wait_group" : "weft_wgmma_wait_group";
    weft_put_call(l, weft_format(l->arena, "%s<%d>", callee, (int)op->value->value.i), 0, NULL);
    fence(l, op->result);
}

static void put_turn(weft_tile_lowering *t, const weft_tile_op *op)
{
    const weft_expr *threads = weft_int(t->l->ir, 2 * t->program->warpgroups_of_a_side * WEFT_WARPGROUP_THREADS);
    weft_put_call(t->l, op->kind == WEFT_TILE_AWAIT_TURN ? "weft_bar_sync" : "weft_bar_arrive",
                  WEFT_ARGS(op->value, threads));
}

static void put_scalar(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    const char *name = op->var->var->name;
    const weft_expr *place = weft_map_get(&t->values, op->var);
    if (op->kind == WEFT_TILE_LET)
        weft_bind_tile_scalar(t, op->var,
                              op->limit ? weft_let_index(l, name, WEFT_VAR_LOCAL, op->value, op->limit)
                                        : weft_let(l, name, op->value));
    else if (place)
        weft_assign(l, place, op->value);
    else
        weft_bind_tile_scalar(t, op->var, weft_keep(l, name, op->value));
}

static weft_tile_op with_values(weft_tile_lowering *t, weft_tile_op op)
{
    weft_ir *ir = t->l->ir;
    WEFT_EACH (tile, t->program->tiles)
        weft_bind_tile_scalar(t, (*tile)->element, weft_held(*tile)->values);
    const weft_expr **scalars[] = {&op.k_block, &op.slot, &op.value, &op.limit};
    for (int k = 0; k < WEFT_COUNT(scalars); k++)
        *scalars[k] = weft_bound_value(ir, &t->values, *scalars[k]);
    op.inputs.items = weft_copy(ir->arena, op.inputs.items, (size_t)op.inputs.count, sizeof *op.inputs.items);
    WEFT_EACH (input, op.inputs)
        input->slot = weft_bound_value(ir, &t->values, input->slot);
    return op;
}

static void put_op(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    weft_frame *outer = l->frame;
    const weft_expr *step;
    if (op->write) {
        op->write(t, op);
        weft_close(l, outer);
        fence(l, op->kind == WEFT_TILE_DOT ? NULL : op->result);
        return;
    }
    switch (op->kind) {
    case WEFT_TILE_LOOP:
        weft_open_for(l, op->var->var->name, op->value, op->unroll, &step);
        weft_bind_tile_scalar(t, op->var, step);
        weft_put_tile_ops(t, op->body);
        break;
    case WEFT_TILE_IF:
        weft_open_if(l, op->value);
        weft_put_tile_ops(t, op->body);
        if (op->otherwise.count)
            weft_open_else(l);
        weft_put_tile_ops(t, op->otherwise);
        break;
    case WEFT_TILE_ELECT:
        weft_open_for_leader(l, weft_and(l->ir, weft_eqi(l->ir, l->warp, 0), op->value));
        weft_put_tile_ops(t, op->body);
        weft_close(l, outer);
        weft_put_call(l, "__syncwarp", 0, NULL);
        break;
    case WEFT_TILE_FLUSH:
        weft_open_flush(l, &t->blocks, op->value);
        weft_put_tile_ops(t, op->body);
        weft_flush(l, &t->blocks);
        fence(l, op->result);
        break;
    case WEFT_TILE_DOT:
        if (op->starts)
            weft_held(op->result)->values = weft_fragment(l, op->result->name, op->result->type, t->digits);
        t->put_dot(t, op);
        break;
    case WEFT_TILE_LOAD:
    case WEFT_TILE_PREFETCH:
    case WEFT_TILE_DEPOSIT:
        (op->ring->copy->completion == WEFT_BY_MBARRIER ? weft_copy_by_tma : weft_copy_by_threads)(t, op);
        break;
    case WEFT_TILE_FILL: put_fill(t, op->result); break;
    case WEFT_TILE_MAP: weft_assign_all(l, weft_held(op->result)->values, op->value); break;
    case WEFT_TILE_STORE: put_store(t); break;
    case WEFT_TILE_LET:
    case WEFT_TILE_SET: put_scalar(t, op); break;
    case WEFT_TILE_BARRIER: weft_put_barrier(l); break;
    case WEFT_TILE_COMMIT: put_commit(l, op); break;
    case WEFT_TILE_ACQUIRE:
    case WEFT_TILE_WAIT: put_wait(l, op); break;
    case WEFT_TILE_RELEASE: weft_free_slot(l, op->ring, op->slot, op->value); break;
    case WEFT_TILE_AWAIT_TURN:
    case WEFT_TILE_PASS_TURN: put_turn(t, op); break;
    }
    weft_close(l, outer);
}

void weft_put_tile_ops(weft_tile_lowering *t, weft_tile_ops ops)
{
    WEFT_EACH (op, ops) {
        weft_tile_op bound = with_values(t, **op);
        put_op(t, &bound);
    }
}
