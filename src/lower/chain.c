/* A chain of two products (see stage/chain.h) on Hopper's warpgroup instruction.
 *
 * The block keeps its queries in shared memory, and keys and values pass through a chunk at a time. A chunk's scores
 * arrive in the very registers from which the second product takes its weights. While a warpgroup turns one chunk's
 * scores into weights, the matrix units multiply the chunk before by its values. */
#include "stage/chain.h"

#include "lower/panel.h"
#include "stage/scan.h"

#include <math.h>

extern const char weft_support_chain[], weft_support_turns[];

enum { QUERIES, KEYS, VALUES, PANELS };

typedef struct {
    const weft_chain *chain;
    weft_panel panels[PANELS];
    weft_group_tile mine;
    const weft_expr *first, *chunks; /* The first chunk that a row of the tile needs, and their number: at least 1. */
    const weft_expr *eighth, *term;  /* Of a chunk's scores; of a weight. */
    const weft_expr *scores, *weights, *top, *total, *scale; /* Fragments. The last three have a value for each row. */
    const weft_expr *score;
    double slope; /* The score is `score` times this. */
} chaining;

static const weft_expr *bound_at(weft_lowering *l, const weft_expr *bound, bool is_last)
{
    return weft_lower(l, weft_at_corner(l, weft_in_tile(l, bound), is_last));
}

static const weft_expr *name_chunk(weft_lowering *l, const char *name, const weft_expr *chunk)
{
    return weft_let_index(l, name, WEFT_VAR_LOCAL, chunk, weft_int(l->ir, INT32_MAX / l->choice->tile_k));
}

/* A range from data may be absurd. Past the values' end it is a fault, whatever is summed. */
static const weft_expr *last_sound_step(weft_ir *ir, const chaining *c)
{
    const weft_expr *read = c->panels[VALUES].read;
    for (int k = 0; k < read->buffer->rank; k++)
        if (read->args[k] == c->chain->outer.loop->loop->index->expr && !read->buffer->edges[k])
            return read->buffer->dims[k];
    return weft_int(ir, INT32_MAX / 2);
}

static weft_frame *open_tiles(weft_lowering *l, chaining *c, bool fills)
{
    weft_ir *ir = l->ir;
    const weft_loop *loop = c->chain->outer.loop->loop;
    for (weft_panel *panel = c->panels; panel < c->panels + PANELS; panel++)
        panel->cursor = weft_new_cursor(l, &panel->ring, fills);
    weft_frame *outside = weft_open_tiles(l, -1);
    const weft_expr *end = weft_max(ir, bound_at(l, loop->hi, true), weft_int(ir, 0));
    if (!weft_extreme_of(ir, loop->hi, true))
        end = weft_min(ir, end, last_sound_step(ir, c));
    c->first =
        name_chunk(l, "first", weft_divi(ir, weft_min(ir, bound_at(l, loop->lo, false), end), l->choice->tile_k));
    c->chunks = name_chunk(
        l, "chunks", weft_max(ir, weft_sub(ir, weft_ceil_div(ir, end, l->choice->tile_k), c->first), weft_int(ir, 1)));
    return outside;
}

static const weft_expr *base_of(weft_lowering *l, const chaining *c, const weft_expr *step)
{
    const weft_expr *chunk = weft_add(l->ir, c->first, step);
    return weft_muli(l->ir, weft_is_int(c->first, 0) ? chunk : name_chunk(l, "at", chunk), l->choice->tile_k);
}

static void produce(weft_lowering *l, void *data)
{
    chaining *c = data;
    const weft_expr *step;
    open_tiles(l, c, true);
    weft_fetch_panel(l, &c->panels[QUERIES], NULL, NULL);
    weft_open_for(l, "chunk", c->chunks, 1, &step);
    const weft_expr *base = base_of(l, c, step);
    for (int k = KEYS; k <= VALUES; k++)
        weft_fetch_panel(l, &c->panels[k], c->chain->outer.loop->loop->index, base);
}

static void start_scores(weft_lowering *l, const chaining *c, const weft_expr *slot)
{
    weft_ir *ir = l->ir;
    const weft_panel *queries = &c->panels[QUERIES], *keys = &c->panels[KEYS];
    const weft_expr *zero = weft_int(ir, 0), *steps = weft_ceil_div(ir, c->chain->inner->loop->hi, WEFT_PANEL_STEP);
    const weft_expr *step = weft_new_digit(l, "step", steps->value.i);
    const weft_expr *a = weft_describe_panel(l, queries, zero, c->mine.first_row, step);
    const weft_expr *b = weft_describe_panel(l, keys, slot, zero, step);
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &step), false);
    weft_put_call(l, weft_define_wgmma(l, &c->chain->outer, keys->points, queries->form, keys->form),
                  WEFT_ARGS(weft_address(ir, c->scores->buffer, zero), a, b, weft_lt(ir, zero, step)));
    weft_close(l, outer);
    weft_put_call(l, "weft_wgmma_commit_group", 0, NULL);
}

/* Returns the values' slot. */
static const weft_expr *start_sums(weft_lowering *l, const chaining *c)
{
    weft_ir *ir = l->ir;
    const weft_panel *values = &c->panels[VALUES];
    const weft_expr *zero = weft_int(ir, 0), *slot = weft_await_full(l, values->cursor);
    const weft_expr *step = weft_new_digit(l, "step", values->depth / WEFT_PANEL_STEP);
    const weft_expr *b = weft_describe_panel(l, values, slot, zero, step);
    weft_put_call(l, "weft_wgmma_fence", 0, NULL);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, WEFT_ARGS(step, c->term)), false);
    const weft_expr *first = weft_add(ir, weft_muli(ir, c->term, values->depth / 4), weft_muli(ir, step, 4));
    weft_put_call(l, weft_define_wgmma(l, &c->chain->outer, values->points, WEFT_FACTOR_IN_REGISTERS, values->form),
                  WEFT_ARGS(weft_address(ir, c->mine.sums->buffer, zero), weft_address(ir, c->weights->buffer, first),
                            b, weft_truth(ir, true)));
    weft_close(l, outer);
    weft_put_call(l, "weft_wgmma_commit_group", 0, NULL);
    return slot;
}

static void leave_slot(weft_lowering *l, const weft_panel *panel, const weft_expr *slot)
{
    weft_free_slot(l, &panel->ring, slot, weft_truth(l->ir, true));
    weft_advance(l, panel->cursor, slot);
}

static void await_product(weft_lowering *l, int pending, const weft_expr *result, const weft_panel *panel,
                          const weft_expr *slot)
{
    weft_put_call(l, weft_format(l->arena, "weft_wgmma_wait_group<%d>", pending), 0, NULL);
    weft_pin(l, result);
    leave_slot(l, panel, slot);
}

static const weft_expr *placed(weft_lowering *l, const weft_expr *e)
{
    return weft_in_thread(l, weft_in_tile(l, e));
}

/* The step that each of a thread's scores belongs to. */
static const weft_expr *step_of_scores(weft_ir *ir, const chaining *c, const weft_expr *base)
{
    const weft_expr *in_eighth = weft_at(ir, c->mine.within[WEFT_SIDE_N], c->mine.eighth, weft_int(ir, 0));
    return weft_add(ir, base, weft_add(ir, weft_muli(ir, c->eighth, 8), in_eighth));
}

/* Makes scores of the products, and gives those outside their row's range no weight. */
static void put_scores(weft_lowering *l, const chaining *c, const weft_expr *base)
{
    weft_ir *ir = l->ir;
    const weft_loop *loop = c->chain->outer.loop->loop;
    const weft_expr *index = step_of_scores(ir, c, base);
    const weft_expr *score = weft_substitute(ir, c->score, 2, (const weft_var *[]){loop->index, c->chain->product},
                                             (const weft_expr *[]){index, c->scores});
    if (score != c->scores) {
        weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &c->eighth), false);
        score = weft_lower(l, placed(l, score));
        weft_assign_all(l, c->scores, c->chain->top ? weft_divide_in_exponent(l, score) : score);
        weft_close(l, outer);
    }
    const weft_expr *is_inner =
        weft_and(ir, weft_le(ir, bound_at(l, loop->lo, true), base),
                 weft_le(ir, weft_addi(ir, base, l->choice->tile_k), bound_at(l, loop->hi, false)));
    weft_frame *outer = weft_open_if(l, weft_not(ir, is_inner));
    const weft_expr *counts = weft_lower(l, placed(l, weft_within(ir, index, loop->lo, loop->hi)));
    weft_assign_all(l, c->scores, weft_select(ir, counts, c->scores, weft_f32(l->ir, c->chain->top ? -INFINITY : 0)));
    weft_close(l, outer);
}

/* Four neighbouring lanes share each row. */
static void join_row(weft_lowering *l, const weft_expr *row, weft_op op)
{
    for (int distance = 1; distance < 4; distance *= 2) {
        const weft_expr *theirs =
            weft_invoke(l->ir, WEFT_F32, "weft_shuffle_xor", WEFT_ARGS(row, weft_int(l->ir, distance)));
        weft_assign_all(l, row, weft_operate2(l->ir, op, row, theirs));
    }
}

static void reduce_scores(weft_lowering *l, const chaining *c, const weft_expr *row, weft_op op)
{
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &c->scores), false);
    weft_assign(l, row, weft_operate2(l->ir, op, row, c->scores));
    weft_close(l, outer);
}

/* The difference comes first, so that the greatest score has the weight 1 however large it is. */
static const weft_expr *exponential(weft_lowering *l, const chaining *c, const weft_expr *score, const weft_expr *top)
{
    const weft_expr *power =
        weft_mul(l->ir, weft_sub(l->ir, score, top), weft_f32(l->ir, c->slope * c->chain->rate * M_LOG2E));
    return weft_invoke(l->ir, WEFT_F32, "weft_power_of_two", 1, &power);
}

/* Outside its row's range a power is 0, and so is the weight unless that is NaN, which put_repair mends. */
static void weigh_powers(weft_lowering *l, const chaining *c, const weft_expr *base)
{
    const weft_var *vars[] = {c->chain->outer.loop->loop->index, c->chain->power};
    const weft_expr *values[] = {step_of_scores(l->ir, c, base), c->scores};
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &c->eighth), false);
    weft_assign_all(l, c->scores, weft_lower(l, placed(l, weft_substitute(l->ir, c->chain->weight, 2, vars, values))));
    weft_close(l, outer);
}

static bool has_plain_weights(const weft_chain *chain)
{
    return !chain->top || chain->weight == chain->power->expr;
}

static void put_weights(weft_lowering *l, const chaining *c, const weft_expr *step)
{
    weft_ir *ir = l->ir;
    const weft_expr *base = base_of(l, c, step);
    put_scores(l, c, base);
    if (c->chain->top) {
        const weft_expr *before = weft_keep(l, "before", c->top);
        reduce_scores(l, c, c->top, WEFT_OP_MAX);
        join_row(l, c->top, WEFT_OP_MAX);
        const weft_expr *level = weft_keep(
            l, "level", weft_select(ir, weft_eq(ir, c->top, weft_f32(l->ir, -INFINITY)), weft_f32(l->ir, 0), c->top));
        weft_assign_all(l, c->scale, exponential(l, c, before, level));
        weft_assign_all(l, c->scores, exponential(l, c, c->scores, level));
        weft_assign_all(l, c->total, weft_mul(ir, c->total, c->scale));
    }
    reduce_scores(l, c, c->total, WEFT_OP_ADD);
    if (!has_plain_weights(c->chain))
        weigh_powers(l, c, base);
}

static void narrow_weights(weft_lowering *l, const chaining *c)
{
    weft_ir *ir = l->ir;
    const weft_expr *rounded = weft_convert(ir, WEFT_F32, weft_convert(ir, c->chain->outer.type, c->scores));
    const weft_expr *term = weft_select(ir, weft_eqi(ir, c->term, 0), c->scores, weft_sub(ir, c->scores, rounded));
    const weft_expr *low = weft_at(ir, term, c->mine.pair, weft_int(ir, 0)),
                    *high = weft_at(ir, term, c->mine.pair, weft_int(ir, 1));
    const char *callee = c->chain->outer.type == WEFT_F16 ? "weft_two_f16s" : "weft_two_bf16s";
    weft_assign_all(l, c->weights, weft_invoke(ir, WEFT_U32, callee, WEFT_ARGS(low, high)));
    weft_pin(l, c->weights);
    weft_pin(l, c->mine.sums);
}

static void pass_turn(weft_lowering *l, const chaining *c, const char *callee, int ahead)
{
    const weft_expr *group = weft_addi(l->ir, weft_divi(l->ir, c->mine.warp, 4), ahead);
    if (l->choice->warps_m > 1 && l->choice->roles == WEFT_PING_PONG)
        weft_put_call(
            l, callee,
            WEFT_ARGS(weft_modi(l->ir, group, l->choice->warps_m), weft_int(l->ir, 2 * WEFT_WARPGROUP_THREADS)));
}

static void run_chunks(weft_lowering *l, const chaining *c)
{
    const weft_panel *keys = &c->panels[KEYS], *values = &c->panels[VALUES];
    const weft_expr *of_queries = weft_await_full(l, c->panels[QUERIES].cursor), *step;
    const weft_expr *of_keys = weft_await_full(l, keys->cursor);
    start_scores(l, c, of_keys);
    await_product(l, 0, c->scores, keys, of_keys);
    put_weights(l, c, weft_int(l->ir, 0));
    narrow_weights(l, c);

    weft_frame *outer = weft_open_for(l, "chunk", weft_addi(l->ir, c->chunks, -1), 1, &step);
    of_keys = weft_await_full(l, keys->cursor);
    pass_turn(l, c, "weft_bar_sync", 0);
    start_scores(l, c, of_keys);
    const weft_expr *of_values = start_sums(l, c);
    pass_turn(l, c, "weft_bar_arrive", 1);
    await_product(l, 1, c->scores, keys, of_keys);
    put_weights(l, c, weft_addi(l->ir, step, 1));
    weft_pin(l, c->scores);
    await_product(l, 0, c->mine.sums, values, of_values);
    if (c->chain->top)
        weft_assign_all(l, c->mine.sums, weft_mul(l->ir, c->mine.sums, c->scale));
    narrow_weights(l, c);
    weft_close(l, outer);

    leave_slot(l, &c->panels[QUERIES], of_queries);
    await_product(l, 0, c->mine.sums, values, start_sums(l, c));
}

static void remember(weft_lowering *l, const weft_expr *loop, const weft_expr *result)
{
    if (loop)
        weft_remember(l, placed(l, loop), weft_copy(l->arena, &result, 1, sizeof result));
}

/* Two things would make the sums differ from the program's. A value outside a row's range has the weight 0, but if it
 * is not finite it still gives NaN, so a thread with a NaN takes its sums again, one step at a time. And where every
 * score is -inf, the program's weights are NaN, not 0. */
static void put_repair(weft_lowering *l, const chaining *c)
{
    weft_ir *ir = l->ir;
    const weft_chain *chain = c->chain;
    const weft_loop *loop = chain->outer.loop->loop;
    const weft_expr *sums = c->mine.sums;
    if (chain->top) {
        const weft_expr *is_void = weft_and(ir, weft_eq(ir, c->top, weft_f32(l->ir, -INFINITY)),
                                            weft_lower(l, placed(l, weft_lt(ir, loop->lo, loop->hi))));
        weft_assign_all(l, c->scale, weft_select(ir, is_void, weft_f32(l->ir, NAN), weft_f32(l->ir, 1)));
        weft_assign_all(l, c->total, weft_mul(ir, c->total, c->scale));
        weft_assign_all(l, sums, weft_mul(ir, sums, c->scale));
    }
    if (has_plain_weights(chain) && weft_is_int(loop->lo, 0) &&
        !weft_uses(loop->hi, l->stage->axes[chain->axes[WEFT_SIDE_M]]) &&
        weft_ends_in_zeros(ir, c->panels[VALUES].read, loop->index, loop->hi, l->choice->tile_k))
        return;
    weft_retake_nan_sums(l, sums, placed(l, chain->outer.loop));
}

static void consume(weft_lowering *l, void *data)
{
    weft_ir *ir = l->ir;
    chaining *c = data;
    weft_group_tile *mine = &c->mine;
    weft_frame *outside = weft_open_if(l, weft_eqi(ir, weft_divi(ir, mine->warp, 4), l->choice->warps_m - 1));
    pass_turn(l, c, "weft_bar_arrive", 1);
    weft_close(l, outside);
    open_tiles(l, c, false);
    weft_exprs rows = weft_digits_of(l, 1, &mine->half);
    c->eighth = weft_new_digit(l, "eighth", l->choice->tile_k / 8);
    c->scores = weft_fragment(l, "scores", WEFT_F32, weft_digits_of(l, WEFT_ARGS(c->eighth, mine->half, mine->pair)));
    c->term = weft_new_digit(l, "term", c->chain->terms);
    c->weights = weft_fragment(l, "weights", WEFT_U32, weft_digits_of(l, WEFT_ARGS(c->term, c->eighth, mine->half)));
    mine->sums = weft_fragment(l, "sums", WEFT_F32, weft_digits_of_sums(l, mine));
    weft_assign_all(l, mine->sums, weft_f32(l->ir, 0));
    weft_assign_all(l, c->total = weft_fragment(l, "total", WEFT_F32, rows), weft_f32(l->ir, 0));
    if (c->chain->top) {
        weft_assign_all(l, c->top = weft_fragment(l, "top", WEFT_F32, rows), weft_f32(l->ir, -INFINITY));
        c->scale = weft_fragment(l, "scale", WEFT_F32, rows);
    }
    run_chunks(l, c);
    if (c->chain->total)
        join_row(l, c->total, WEFT_OP_ADD);
    if (c->chain->top)
        remember(l, c->chain->top, weft_mul(ir, c->top, weft_f32(l->ir, c->slope)));
    put_repair(l, c);
    remember(l, c->chain->total, c->total);
    remember(l, c->chain->outer.loop, mine->sums);
    weft_finish_sums(l, &c->chain->outer, mine);
    if (c->chain->rows) {
        const weft_stage *whole = l->stage;
        l->stage = c->chain->rows;
        weft_finish_points(l);
        l->stage = whole;
    }
    weft_close(l, outside);
    if (l->choice->epilogue == WEFT_EPILOGUE_TMA)
        weft_put_call(l, "weft_cp_async_bulk_wait_group_read<0>", 0, NULL);
}

/* A constant factor of the scores joins the one that turns an exponential into a power of two. */
static void take_out_slope(chaining *c)
{
    bool divides = weft_is_op(c->score, WEFT_OP_DIV);
    if ((!divides && !weft_is_op(c->score, WEFT_OP_MUL)) || !weft_is_const(c->score->args[1]))
        return;
    double slope = divides ? 1 / c->score->args[1]->value.f : c->score->args[1]->value.f;
    if (slope > 0x1p-60 && slope <= 1) {
        c->slope = slope;
        c->score = c->score->args[0];
    }
}

void weft_lower_chain(weft_lowering *l)
{
    const weft_choice *choice = l->choice;
    const weft_chain *chain = l->stage->chain;
    const weft_loop *inner = chain->inner->loop;
    const weft_var *index = chain->outer.loop->loop->index, *const *axes = l->stage->axes;
    int rows = chain->axes[WEFT_SIDE_M], columns = chain->axes[WEFT_SIDE_N];
    int depth = (int)(inner->hi->value.i + WEFT_PANEL_WIDTH - 1) / WEFT_PANEL_WIDTH * WEFT_PANEL_WIDTH;
    chaining c = {.chain = chain, .score = chain->score, .slope = 1};
    c.panels[QUERIES] =
        (weft_panel){chain->factors[0], axes[rows], inner->index, choice->tile[rows], depth, .ring.slots = 1};
    c.panels[KEYS] =
        (weft_panel){chain->factors[1], index, inner->index, choice->tile_k, depth, .ring.slots = choice->stages};
    c.panels[VALUES] =
        (weft_panel){chain->outer.factors[WEFT_SIDE_N], axes[columns], index, choice->tile[columns], choice->tile_k,
                     .ring.slots = choice->stages};
    if (chain->top)
        take_out_slope(&c);
    for (int k = 0; k < PANELS; k++) {
        weft_lay_out_panel(l, &c.panels[k]);
        if (k < VALUES && !weft_ends_in_zeros(l->ir, c.panels[k].read, inner->index, inner->hi, WEFT_PANEL_STEP))
            WEFT_ILLEGAL(l, "a chain's first product must run to its arrays' ends, or for a multiple of 16 steps");
    }
    weft_plan_grid(l, -1);
    weft_set_up_rings(l, (weft_ring *[]){&c.panels[QUERIES].ring, &c.panels[KEYS].ring, &c.panels[VALUES].ring},
                      PANELS);
    weft_support(l, weft_support_chain);
    weft_support(l, weft_support_turns);
    c.mine = weft_place_sums(l, &chain->outer);
    weft_append(&l->remarks, "a chain of two products on wgmma, fed by TMA: the weights stay in registers%s\n",
                chain->top ? ", under a running maximum" : "");
    weft_put_roles(l, produce, consume, &c);
}
