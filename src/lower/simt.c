/* A stage on a GPU's scalar units. */
#include "lower/tiles.h"

enum { MAX_UNROLLED_DEPTH = 32 };

/* Takes the next digit off the thread's number. */
static const weft_expr *take_digit(weft_lowering *l, const char *name, int count, int *below)
{
    const weft_expr *value = weft_modi(l->ir, weft_divi(l->ir, l->thread, *below), count);
    *below *= count;
    return weft_let_index(l, name, WEFT_VAR_THREAD, value, weft_int(l->ir, count));
}

static void place_threads(weft_lowering *l)
{
    weft_ir *ir = l->ir;
    const weft_choice *c = l->choice;
    int count = l->stage->axis_count, order[WEFT_MAX_AXES], below = 1, placed = 0;
    const weft_expr *lanes[WEFT_MAX_AXES], *warps[WEFT_MAX_AXES];
    if (c->fast > 0 && count > 0)
        order[placed++] = count - c->fast;
    for (int k = count - 1; k >= 0; k--)
        if (k != count - c->fast)
            order[placed++] = k;
    if (!c->fast)
        l->pace.member = take_digit(l, "member", c->team, &below);
    for (int is_warp = 0; is_warp < 2; is_warp++) {
        for (int *k = order; k < order + count; k++) {
            int lane_count = c->lanes[*k] ? c->lanes[*k] : c->threads[*k];
            const char *name = weft_format(l->arena, "%s_%s", is_warp ? "warp" : "lane", l->stage->axes[*k]->name);
            (is_warp ? warps : lanes)[*k] =
                take_digit(l, name, is_warp ? c->threads[*k] / lane_count : lane_count, &below);
        }
    }
    l->colleague = c->fast ? weft_modi(ir, l->thread, below) : weft_divi(ir, l->thread, c->team);
    if (c->fast)
        l->pace.member = take_digit(l, "member", c->team, &below);
    else if (l->function->threads % l->machine->warp == 0)
        l->shuffle_width = WEFT_MIN(c->team, l->machine->warp);
    for (int k = 0; k < count; k++)
        weft_place_axis(l, k, warps[k], lanes[k]);
}

/* Takes a K block's steps one by one, with any reducer. */
static void put_dot(weft_tile_lowering *t, const weft_tile_op *op)
{
    weft_lowering *l = t->l;
    weft_ir *ir = l->ir;
    int depth = l->choice->tile_k, run = 1;
    const weft_expr *base = weft_add(ir, weft_lower(l, t->range.lo), weft_muli(ir, op->k_block, depth));
    const weft_expr *zero = weft_int(ir, 0), **loads = WEFT_NEW_ARRAY(l->arena, const weft_expr *, op->inputs.count);
    const weft_var *index = weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, weft_int(ir, depth));
    weft_operands operands = {0};
    WEFT_EACH (input, op->inputs) {
        const weft_held_tile *held = weft_held(input->tile);
        const weft_expr *point = weft_point_of_operand(l, &held->operand);
        loads[operands.count] =
            weft_load(ir, held->buffer, weft_offset_in_tile(ir, input->tile, input->slot, point, index->expr));
        WEFT_PUSH(l->arena, operands, held->operand);
        if (weft_is_k_major(input->tile) && t->range.terms)
            run = WEFT_MIN(depth & -depth, WEFT_VECTOR_BYTES / weft_types[input->tile->type].bytes);
    }
    const weft_expr *loop = weft_loop_expr(ir, t->blocks.loop);
    const weft_loop *chunk = weft_chunk_loop(l, loop, operands, loads, index, base);
    weft_pace pace = {
        zero, zero, weft_new_digit(l, "run", run), l->choice->unroll > 1 ? l->choice->unroll : MAX_UNROLLED_DEPTH / run,
        NULL, false};
    if (pace.run->var)
        WEFT_PUSH(l->arena, l->vectors, pace.run);
    const weft_loop *whole = loop->loop;
    const weft_expr *left = weft_sub(ir, weft_lower(l, t->range.hi), base),
                    *latest = weft_at_corner(l, whole->lo, true);
    const weft_expr *is_whole =
        weft_le(ir, index->hi, weft_sub(ir, weft_lower(l, weft_at_corner(l, whole->hi, false)), base));
    if (latest != whole->lo)
        is_whole = weft_and(ir, is_whole, weft_le(ir, weft_lower(l, latest), base));
    weft_frame *outer = weft_open_if(l, is_whole);
    weft_take_steps(l, chunk, t->blocks.accumulators, zero, index->hi, pace);
    if (!weft_is_const(is_whole))
        weft_open_else(l);
    else
        weft_close(l, outer);
    if (!weft_is_int(is_whole, 1))
        weft_take_steps(l, weft_within_bounds(l, chunk, whole, base), t->blocks.accumulators, zero,
                        weft_min(ir, left, index->hi), (weft_pace){zero, zero, zero, 1, NULL, false});
    weft_close(l, outer);
}

static void add_operand(weft_tile_lowering *t, weft_operand operand)
{
    const weft_choice *c = t->l->choice;
    bool lies_along_k = operand.dense_axis < 0;
    /* A thread reads its vector at once if that axis is the fastest. */
    for (int k = 0; k < operand.axis_count - 1; k++) {
        int *pair = operand.axes + k, first = pair[0];
        if (c->vector[first] > c->vector[pair[1]]) {
            pair[0] = pair[1];
            pair[1] = first;
        }
    }
    weft_stage_operand(t, operand, WEFT_AXIS_M, lies_along_k && c->copy == WEFT_COPY_ASYNC,
                       lies_along_k ? WEFT_VECTOR_BYTES / weft_types[operand.value->type].bytes : 0);
}

/* The operands may have any of the stage's axes, so each tile has all its points along M. */
static void put_staged_tile(weft_lowering *l, void *data)
{
    (void)data;
    const weft_expr *loop = weft_main_loop(l->pipeline, l->stage), *mine = weft_in_thread(l, weft_in_tile(l, loop));
    weft_hoist(l, mine);
    weft_tile_lowering t = {l, .put_dot = put_dot, .digits = weft_digits_of(l, 1, &mine)};
    weft_begin_tiles(&t, false);
    weft_enter_tile(&t, loop, 1);
    weft_operands operands =
        weft_find_operands(l, weft_loop_expr(l->ir, t.blocks.loop), l->choice->copy == WEFT_COPY_ASYNC);
    WEFT_EACH (operand, operands)
        add_operand(&t, *operand);
    weft_write_main_loop(&t, (int)weft_tile_points(l->stage, l->choice), 0, false);
    weft_plan_pipeline(&t);
    weft_put_tile_ops(&t, t.program->consumer.each_tile);
}

static void put_points(weft_lowering *l, void *data)
{
    (void)data;
    weft_frame *outer = l->frame;
    weft_finish_points(l);
    weft_close(l, outer);
}

void weft_lower_simt(weft_lowering *l)
{
    if (l->stage->kept.count && l->choice->window > 1) {
        weft_lower_wavefront(l);
        return;
    }
    weft_plan_grid(l, -1);
    place_threads(l);
    if (l->choice->cluster > 1)
        weft_span_cluster(l);
    if (l->choice->privatize)
        weft_open_private_sums(l);
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_put_kept(l);
    if (l->choice->window > 1)
        weft_march(l);
    else
        weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)),
                          l->choice->tile_k ? put_staged_tile : put_points, NULL);
    weft_close(l, outer);
    if (l->choice->privatize)
        weft_close_private_sums(l);
}
