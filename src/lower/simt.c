/* A stage on a GPU's scalar units. */
#include "lower/lowering.h"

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

typedef struct {
    const weft_expr *loop; /* In tile space. */
    weft_state state;
} accumulation;

static void consume(weft_lowering *l, const weft_staging *staging, const weft_expr *slot, const weft_expr *base)
{
    weft_ir *ir = l->ir;
    const accumulation *a = staging->data;
    int depth = l->choice->depth, run = 1;
    const weft_expr *zero = weft_int(ir, 0),
                    **loads = WEFT_NEW_ARRAY(l->arena, const weft_expr *, staging->operands.count);
    const weft_var *index = weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, weft_int(ir, depth));
    for (int k = 0; k < staging->operands.count; k++) {
        const weft_operand *operand = &staging->operands.items[k];
        const weft_expr *point = zero;
        for (const int *axis = operand->axes; axis < operand->axes + operand->axis_count; axis++)
            point = weft_add(ir, weft_muli(ir, point, l->choice->tile[*axis]), l->locals[*axis]->expr);
        loads[k] = weft_load(ir, operand->buffer, weft_staged_offset(ir, operand, slot, point, index->expr));
        if (operand->index_is_fastest && staging->loop->terms)
            run = WEFT_MIN(depth & -depth, WEFT_VECTOR_BYTES / weft_types[operand->value->type].bytes);
    }
    const weft_loop *chunk = weft_chunk_loop(l, a->loop, staging->operands, loads, index, base);
    weft_pace pace = {zero, zero, weft_new_digit(l, "run", run),
                      l->choice->unroll > 1 ? l->choice->unroll : MAX_UNROLLED_DEPTH / run, NULL};
    if (pace.run->var)
        WEFT_PUSH(l->arena, l->vectors, pace.run);
    const weft_loop *whole = a->loop->loop;
    const weft_expr *left = weft_sub(ir, weft_lower(l, staging->loop->hi), base),
                    *latest = weft_at_corner(l, whole->lo, true);
    const weft_expr *is_whole =
        weft_le(ir, index->hi, weft_sub(ir, weft_lower(l, weft_at_corner(l, whole->hi, false)), base));
    if (latest != whole->lo)
        is_whole = weft_and(ir, is_whole, weft_le(ir, weft_lower(l, latest), base));
    weft_frame *outer = weft_open_if(l, is_whole);
    weft_take_steps(l, chunk, a->state, zero, index->hi, pace);
    if (!weft_is_const(is_whole))
        weft_open_else(l);
    else
        weft_close(l, outer);
    if (!weft_is_int(is_whole, 1))
        weft_take_steps(l, weft_within_bounds(l, chunk, whole, base), a->state, zero, weft_min(ir, left, index->hi),
                        (weft_pace){zero, zero, zero, 1, NULL});
    weft_close(l, outer);
}

static void put_staged_loop(weft_lowering *l)
{
    const weft_expr *loop = weft_in_tile(l, weft_main_loop(l->pipeline, l->stage)), *mine = weft_in_thread(l, loop);
    weft_hoist(l, mine);
    weft_loop widest = *loop->loop;
    widest.lo = weft_at_corner(l, widest.lo, false);
    widest.hi = weft_at_corner(l, widest.hi, true);
    weft_sum_blocks blocks = weft_plan_sum_blocks(l, loop->loop, weft_chunks_as_turns(l, &widest, 1));
    accumulation a = {weft_loop_expr(l->ir, blocks.loop), NULL};
    a.state = weft_open_sum_blocks(l, &blocks, weft_digits_of(l, 1, &mine), weft_in_thread(l, a.loop)->loop->first);
    weft_staging staging = {&widest, weft_find_operands(l, a.loop, l->choice->async), false, consume, &a, &blocks};
    WEFT_EACH (operand, staging.operands) {
        bool lies_along_index = operand->dense_axis < 0;
        int padding = lies_along_index ? WEFT_VECTOR_BYTES / weft_types[operand->value->type].bytes : 0;
        /* A thread reads its vector at once if that axis is the fastest. */
        for (int k = 0; k < operand->axis_count - 1; k++) {
            int *pair = operand->axes + k, first = pair[0];
            if (l->choice->vector[first] > l->choice->vector[pair[1]]) {
                pair[0] = pair[1];
                pair[1] = first;
            }
        }
        weft_lay_out_operand(l, operand, lies_along_index && l->choice->async, padding);
    }
    weft_run_chunks(l, &staging);
    weft_state results = weft_add_totals(l, &blocks, a.state);
    weft_join_pieces(l, mine->loop, results);
    weft_remember(l, mine, results);
}

static void put_tile(weft_lowering *l, void *data)
{
    (void)data;
    weft_frame *outer = l->frame;
    if (l->choice->depth)
        put_staged_loop(l);
    weft_finish_points(l);
    weft_close(l, outer);
}

void weft_lower_simt(weft_lowering *l)
{
    weft_plan_grid(l, -1);
    place_threads(l);
    if (l->choice->private_sums)
        weft_open_private_sums(l);
    weft_frame *outer = weft_open_tiles(l, -1);
    if (l->choice->march > 1)
        weft_march(l);
    else
        weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, false)), put_tile, NULL);
    weft_close(l, outer);
    if (l->choice->private_sums)
        weft_close_private_sums(l);
}
