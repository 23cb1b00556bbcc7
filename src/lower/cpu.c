/* A stage on the CPU. A core takes a block's tile, and walks it in register tiles. With a depth, it first packs each
 * chunk of the operands in the order in which the register tiles will read them. */
#include "lower/lowering.h"
#include "stage/sums.h"

enum { LEAST_SHARED_BYTES = 1024 };

typedef struct {
    const weft_expr *whole, *loop; /* In tile space: as the stage has it, and with the types of its accumulators. */
    weft_sum_blocks blocks;
    bool adds_chunks; /* All its scalars are sums, so each chunk starts from 0, and is then added to those before. */
    int64_t points;   /* Of the tile. */
    weft_operands operands;
    const weft_buffer **parked; /* The states of the whole tile, between chunks; NULL if there is one chunk. */
    const weft_expr *cells[WEFT_MAX_AXES]; /* Along each axis, the number of the register tile. */
    const weft_expr *chunk, *chunks, *base, *steps;
    const weft_expr *has_no_nan; /* Whether the chunk's terms are known to be numbers. */
} packing;

static int cell_points(const weft_lowering *l, int axis)
{
    return l->choice->tile[axis] / l->choice->threads[axis];
}

/* A ragged axis's last register tile may step back to be whole, if it does no harm to do some points twice. */
static bool may_step_back(const weft_lowering *l, int axis)
{
    const weft_expr *extent = l->stage->axes[axis]->hi;
    int points = cell_points(l, axis);
    bool may = !l->choice->tile_k && !l->choice->unfold && !l->choice->nontemporal && l->choice->vector[axis] > 1 &&
               weft_is_const(extent) && extent->value.i % points && extent->value.i % l->choice->tile[axis] > points;
    WEFT_EACH (store, l->stage->stores)
        may = may && !store->adds && !weft_stage_reads(l->ir, l->stage, store->buffer);
    return may;
}

/* Opens the loop over the register tiles along one axis, as far as the axis reaches. */
static void open_cells(weft_lowering *l, packing *p, int axis)
{
    weft_ir *ir = l->ir;
    const weft_var *var = l->stage->axes[axis];
    const weft_expr *count = weft_int(ir, l->choice->threads[axis]);
    if (l->choice->threads[axis] > 1)
        count = weft_min(
            ir, count,
            weft_ceil_div(ir, weft_sub(ir, weft_needed_length(l, var), l->origins[axis]), cell_points(l, axis)));
    weft_open_for(l, weft_format(l->arena, "cell_%s", var->name), count, 1, &p->cells[axis]);
    const weft_expr *within = weft_modi(ir, l->places[axis], cell_points(l, axis));
    const weft_expr *start = weft_muli(ir, p->cells[axis], cell_points(l, axis));
    if (may_step_back(l, axis))
        start = weft_min(ir, start, weft_addi(ir, weft_sub(ir, var->hi, l->origins[axis]), -cell_points(l, axis)));
    l->places[axis] = weft_add(ir, start, within);
}

/* [register tile][step][point of the register tile] */
static const weft_expr *packed_load(weft_lowering *l, const packing *p, const weft_operand *operand,
                                    const weft_expr *index)
{
    weft_ir *ir = l->ir;
    const weft_expr *cell = weft_int(ir, 0), *point = cell;
    int64_t points = 1;
    for (const int *axis = operand->axes; axis < operand->axes + operand->axis_count; axis++) {
        cell = weft_add(ir, weft_muli(ir, cell, l->choice->threads[*axis]), p->cells[*axis]);
        point = weft_add(ir, weft_muli(ir, point, cell_points(l, *axis)),
                         weft_modi(ir, l->places[*axis], cell_points(l, *axis)));
        points *= cell_points(l, *axis);
    }
    const weft_expr *row = weft_add(ir, weft_muli(ir, cell, l->choice->tile_k), index);
    return weft_load(ir, operand->buffer, weft_add(ir, weft_muli(ir, row, points), point));
}

typedef struct {
    const weft_expr *value, *to;
    const weft_var *index; /* If it is set, the steps are still to be taken. */
} copying;

/* Turns a cache line of steps for one point after another. A vector across points would touch a line for each. */
static void pack_by_lines(weft_lowering *l, const copying *c, weft_exprs digits)
{
    weft_ir *ir = l->ir;
    int steps = WEFT_CACHE_LINE_BYTES / weft_types[c->to->type].bytes;
    const weft_expr *value = c->value, *to = c->to, *line, *at;
    weft_frame *outer = weft_open_for(l, "line", weft_ceil_div(ir, c->index->hi, steps), 1, &line);
    WEFT_EACH (digit, digits) {
        weft_open_for(l, "point", weft_int(ir, weft_digit_count(*digit)), 1, &at);
        value = weft_at(ir, value, *digit, at);
        to = weft_at(ir, to, *digit, at);
    }
    line = weft_muli(ir, line, steps);
    weft_open_for(l, "step", weft_min(ir, weft_int(ir, steps), weft_sub(ir, c->index->hi, line)), steps, &at);
    at = weft_add(ir, line, at);
    weft_assign(l, weft_at(ir, to, c->index->expr, at), weft_lower(l, weft_at(ir, value, c->index->expr, at)));
    weft_close(l, outer);
}

static void pack_cell(weft_lowering *l, void *data)
{
    const copying *c = data;
    weft_exprs digits = weft_digits_of(l, 1, &c->to);
    if (c->index && c->value->kind == WEFT_EXPR_READ && l->vectors.count && weft_listed(digits, l->vectors.items[0])) {
        pack_by_lines(l, c, digits);
        return;
    }
    const weft_expr *step = weft_int(l->ir, 0), *index = c->index ? c->index->expr : step;
    weft_frame *outer = c->index ? weft_open_for(l, "step", c->index->hi, 1, &step) : l->frame;
    weft_assign_all(l, weft_at(l->ir, c->to, index, step), weft_lower(l, weft_at(l->ir, c->value, index, step)));
    weft_close(l, outer);
}

static weft_exprs guards_of_reads(weft_lowering *l, const weft_expr *const *values, int count)
{
    weft_exprs reads = weft_collect(l->ir, values, count, WEFT_EXPR_READ), guards = {0};
    WEFT_EACH (read, reads)
        weft_conjuncts(l->arena, weft_inside(l->ir, (*read)->buffer, (*read)->args), &guards);
    return guards;
}

/* An array is read where it is if it lies along the vector and each register tile has a part of its own, or if it lies
 * along the loop, takes no vector, and few share it. */
static bool is_worth_packing(const weft_lowering *l, const weft_loop *loop, const weft_operand *operand)
{
    int dense = operand->dense_axis;
    double cells = 1, points = 1; /* That share it. */
    bool has_vector = false;
    for (int k = 0; k < l->stage->axis_count; k++) {
        bool is_used = l->locals[k] && weft_uses(operand->value, l->locals[k]);
        cells *= is_used ? 1 : l->choice->threads[k];
        points *= is_used ? 1 : l->choice->tile[k];
        has_vector |= is_used && l->choice->vector[k] > 1;
    }
    if (operand->value->kind != WEFT_EXPR_READ)
        return true;
    if (dense >= 0)
        return cells > 1 || l->choice->vector[dense] == 1 ||
               weft_stride_along(l->pipeline, operand->value, l->locals[dense]) != 1;
    const weft_expr *offset = weft_offset(l->ir, operand->value->buffer, operand->value->args);
    int64_t step;
    return points * weft_types[operand->value->type].bytes > LEAST_SHARED_BYTES || has_vector ||
           !weft_is_plain_reduction(l->ir, loop, WEFT_OP_ADD) || !weft_coefficient(offset, loop->index, &step) ||
           step != 1;
}

static weft_operands operands_to_pack(weft_lowering *l, const weft_expr *loop)
{
    weft_operands found = weft_find_operands(l, loop, false), kept = {0};
    WEFT_EACH (operand, found) {
        if (is_worth_packing(l, loop->loop, operand))
            WEFT_PUSH(l->arena, kept, *operand);
    }
    return kept;
}

/* Reads the operand in the order in which it lies. */
static void pack(weft_lowering *l, packing *p, const weft_operand *operand)
{
    weft_ir *ir = l->ir;
    weft_frame *outer = l->frame;
    copying c = {.index = weft_new_index(ir, "k", WEFT_VAR_INDEX, weft_int(ir, 0), p->steps)};
    const weft_expr *index = c.index->expr;
    if (operand->dense_axis >= 0) {
        weft_open_for(l, "step", p->steps, 1, &index);
        c.index = NULL;
    }
    for (int k = 0; k < operand->axis_count; k++)
        open_cells(l, p, operand->axes[k]);
    c.value =
        weft_in_thread(l, weft_substitute1(ir, operand->value, p->loop->loop->index, weft_add(ir, p->base, index)));
    c.to = packed_load(l, p, operand, index);
    weft_put_versions(l, guards_of_reads(l, &c.value, 1), pack_cell, &c);
    weft_close(l, outer);
}

static void take_packed_steps(weft_lowering *l, const packing *p, const weft_loop *chunk, weft_state state,
                              const weft_expr *from, const weft_expr *to)
{
    const weft_expr *zero = weft_int(l->ir, 0);
    weft_pace pace = {zero, zero, zero, l->choice->unroll, NULL, false};
    weft_frame *outer = l->frame;
    if (!weft_is_const(p->has_no_nan)) {
        weft_open_if(l, p->has_no_nan);
        weft_take_steps(l, weft_as_comparison(l, chunk), state, from, to, pace);
        weft_open_else(l);
    }
    weft_take_steps(l, chunk, state, from, to, pace);
    weft_close(l, outer);
}

/* The step of the chunk at which a bound lies, for the register tile's first or last point. */
static const weft_expr *step_at(weft_lowering *l, const packing *p, const weft_expr *bound, bool is_last)
{
    weft_ir *ir = l->ir;
    bound = weft_in_thread(l, bound);
    weft_exprs digits = weft_digits_of(l, 1, &bound);
    WEFT_EACH (digit, digits)
        bound = weft_at(ir, bound, *digit, weft_int(ir, is_last ? (*digit)->most : 0));
    const weft_expr *step =
        weft_max(ir, weft_min(ir, weft_sub(ir, weft_lower(l, bound), p->base), p->steps), weft_int(ir, 0));
    return weft_let_index(l, "bound", WEFT_VAR_LOCAL, step, weft_int(ir, l->choice->tile_k + 1));
}

/* In a triangle, only the steps that some points take and others do not are masked. */
static void take_chunk(weft_lowering *l, const packing *p, const weft_loop *chunk, weft_state state)
{
    const weft_loop *whole = p->loop->loop, *masked = weft_within_bounds(l, chunk, whole, p->base);
    const weft_expr *zero = weft_int(l->ir, 0);
    if (masked == chunk) {
        take_packed_steps(l, p, chunk, state, zero, p->steps);
        return;
    }
    const weft_expr *from = step_at(l, p, whole->lo, true), *to = step_at(l, p, whole->hi, false);
    const weft_expr *first = step_at(l, p, whole->lo, false), *end = step_at(l, p, whole->hi, true);
    weft_pace pace = {zero, zero, zero, 1, NULL, false};
    weft_take_steps(l, masked, state, first, from, pace);
    take_packed_steps(l, p, chunk, state, from, to);
    weft_take_steps(l, masked, state, weft_max(l->ir, from, to), end, pace);
}

typedef struct {
    const packing *p;
    const weft_loop *chunk;
    weft_state state;
} stepping;

static void take_version(weft_lowering *l, void *data)
{
    const stepping *s = data;
    take_chunk(l, s->p, s->chunk, s->state);
}

static void finish_cell(weft_lowering *l, void *data)
{
    (void)data;
    weft_finish_points(l);
}

static void put_finish(weft_lowering *l)
{
    weft_put_versions(l, weft_guards_of(l, weft_placed_stage(l, true)), finish_cell, NULL);
}

/* From the second chunk on, the state is set to what was parked, or has that added. */
static void resume(weft_lowering *l, const packing *p, weft_state state, weft_state parked)
{
    weft_frame *outer = weft_open_if(l, weft_lt(l->ir, weft_int(l->ir, 0), p->chunk));
    for (int k = 0; p->parked && k < p->loop->loop->width; k++)
        weft_assign_all(l, state[k], p->adds_chunks ? weft_add(l->ir, parked[k], state[k]) : parked[k]);
    weft_close(l, outer);
}

static void run_cell(weft_lowering *l, packing *p)
{
    weft_ir *ir = l->ir;
    const weft_expr *mine = weft_in_thread(l, p->loop), *zero = weft_int(ir, 0);
    const weft_loop *loop = mine->loop;
    weft_hoist(l, mine);
    weft_state state = p->blocks.accumulators = weft_new_state(l, loop, weft_digits_of(l, 1, &mine), loop->first);
    weft_state parked = WEFT_NEW_ARRAY(l->arena, const weft_expr *, loop->width);
    const weft_expr *cell = zero;
    for (int k = 0; k < l->stage->axis_count; k++)
        cell = weft_add(ir, weft_muli(ir, cell, l->choice->threads[k]), p->cells[k]);
    const weft_expr *place = weft_add(ir, weft_muli(ir, cell, state[0]->buffer->count), state[0]->args[0]);
    for (int k = 0; p->parked && k < loop->width; k++)
        parked[k] = weft_load(ir, p->parked[k], place);
    weft_park_totals(l, &p->blocks, p->points, place);
    weft_frame *outer = weft_open_if(l, weft_and(ir, p->blocks.is_long, weft_eqi(ir, p->chunk, 0)));
    weft_clear_totals(l, &p->blocks);
    weft_close(l, outer);
    if (!p->adds_chunks)
        resume(l, p, state, parked);

    const weft_var *index = weft_new_index(ir, "k", WEFT_VAR_INDEX, zero, p->steps);
    const weft_expr **loads = WEFT_NEW_ARRAY(l->arena, const weft_expr *, p->operands.count);
    for (int k = 0; k < p->operands.count; k++)
        loads[k] = packed_load(l, p, &p->operands.items[k], index->expr);
    const weft_loop *chunk = weft_chunk_loop(l, p->loop, p->operands, loads, index, p->base);
    weft_put_versions(l, guards_of_reads(l, chunk->terms ? chunk->terms : chunk->next, chunk->width), take_version,
                      &(stepping){p, chunk, state});

    if (p->adds_chunks)
        resume(l, p, state, parked);
    if (p->parked) {
        weft_open_if(l, weft_lt(ir, weft_addi(ir, p->chunk, 1), p->chunks));
        weft_flush_if_full(l, &p->blocks, weft_addi(ir, p->chunk, 1));
        for (int k = 0; k < loop->width; k++)
            weft_assign_all(l, parked[k], state[k]);
        weft_open_else(l);
    }
    weft_remember(l, weft_in_thread(l, p->whole), weft_add_totals(l, &p->blocks, state));
    put_finish(l);
    weft_close(l, outer);
}

static void plan_sums(weft_lowering *l, packing *p)
{
    const weft_loop *loop = p->whole->loop;
    int depth = l->choice->tile_k;
    p->adds_chunks = true;
    for (int k = 0; k < loop->width; k++)
        p->adds_chunks &=
            weft_reduces_by(l->ir, loop, k, WEFT_OP_ADD) && loop->first[k] == weft_zero(l->ir, loop->first[k]->type);
    p->blocks = weft_plan_sum_blocks(l, loop, (weft_turns){p->chunks, depth, .additions = p->adds_chunks ? 1 : depth});
    p->loop = weft_loop_expr(l->ir, p->blocks.loop);
    p->points = 1;
    for (int k = 0; k < l->stage->axis_count; k++)
        p->points = WEFT_MIN(p->points * l->choice->tile[k], INT32_MAX);
    p->parked = p->chunks->most > 1 ? WEFT_NEW_ARRAY(l->arena, const weft_buffer *, loop->width) : NULL;
    for (int k = 0; p->parked && k < loop->width; k++)
        p->parked[k] = weft_new_shared(l, "parked", p->blocks.loop->state[k]->type, p->points, WEFT_CACHE_LINE_BYTES);
}

static void put_packed_tile(weft_lowering *l, packing *p)
{
    weft_ir *ir = l->ir;
    int depth = l->choice->tile_k;
    weft_pair_steps(l);
    p->whole = weft_in_tile(l, weft_main_loop(l->pipeline, l->stage));
    const weft_loop *whole = p->whole->loop;
    const weft_expr *least = weft_at_corner(l, whole->lo, false), *lo = weft_lower(l, least),
                    *last = weft_at_corner(l, whole->hi, true),
                    *hi = least == whole->lo ? weft_lower_end(l, whole, lo, last) : weft_lower(l, last);
    p->chunks = weft_max(ir, weft_ceil_div(ir, weft_sub(ir, hi, lo), depth), weft_int(ir, 1));
    plan_sums(l, p);
    p->operands = operands_to_pack(l, p->loop);
    weft_open_for(l, "chunk", p->chunks, 1, &p->chunk);
    p->base = weft_add(ir, lo, weft_muli(ir, p->chunk, depth));
    p->steps = weft_min(ir, weft_int(ir, depth), weft_sub(ir, hi, p->base));
    WEFT_EACH (operand, p->operands) {
        for (int k = 0; k < operand->axis_count - 1; k++) {
            int *pair = operand->axes + k, first = pair[0];
            if (l->choice->vector[first] > 1) {
                pair[0] = pair[1];
                pair[1] = first;
            }
        }
        int64_t lanes = l->vectors.count ? weft_digit_count(l->vectors.items[0]) : 1;
        int64_t count = ((int64_t)operand->points * depth + lanes - 1) / lanes * lanes;
        operand->buffer = weft_new_shared(l, "packed", operand->value->type, count, WEFT_CACHE_LINE_BYTES);
        pack(l, p, operand);
    }
    p->has_no_nan = weft_rule_out_nan(l, p->loop->loop, p->operands);
    for (int k = 0; k < l->stage->axis_count; k++)
        open_cells(l, p, k);
    run_cell(l, p);
}

void weft_lower_cpu(weft_lowering *l)
{
    const weft_expr *zero = weft_int(l->ir, 0);
    packing p = {0};
    weft_plan_grid(l, -1);
    for (int k = 0; k < l->stage->axis_count; k++)
        weft_place_axis(l, k, zero, zero);
    if (l->choice->privatize) {
        weft_block *block = l->frame->block;
        weft_open_for(l, "block", l->blocks, 0, &l->block);
        if (l->block->var)
            block->items[block->count - 1]->loop_kind = WEFT_FOR_PARALLEL;
        weft_open_private_sums(l);
    }
    weft_frame *outer = weft_open_tiles(l, -1);
    weft_open_demand(l);
    if (l->choice->tile_k) {
        put_packed_tile(l, &p);
    } else {
        weft_put_kept(l);
        for (int k = 0; k < l->stage->axis_count; k++)
            open_cells(l, &p, k);
        put_finish(l);
    }
    weft_close(l, outer);
    if (l->choice->privatize)
        weft_close_private_sums(l);
    l->blocks = weft_int(l->ir, 1);
    weft_roll_loops(l);
    weft_partition_loops(l, l->function->body);
}
