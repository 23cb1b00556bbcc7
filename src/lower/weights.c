/* What a warp does in registers between the products of a chain, and after them. */
#include "lower/chain.h"

#include "stage/scan.h"

#include <math.h>

static const weft_expr *values_of(weft_tile *tile)
{
    return weft_held(tile)->values;
}

static const weft_expr *placed(weft_lowering *l, const weft_expr *e)
{
    return weft_in_thread(l, weft_in_tile(l, e));
}

/* What the weights read for a whole row is read once. */
static void keep_row_values(weft_lowering *l, const weft_chain *chain, const weft_expr *e)
{
    weft_exprs reads = weft_collect(l->ir, &e, 1, WEFT_EXPR_READ);
    WEFT_EACH (read, reads) {
        if (!weft_uses(*read, chain->index) && !weft_uses_role(*read, WEFT_VAR_LOCAL))
            weft_remember(l, placed(l, *read), weft_keep(l, (*read)->buffer->name, weft_lower(l, placed(l, *read))));
    }
}

static void declare_scores(weft_chaining *c)
{
    weft_lowering *l = c->base.l;
    weft_exprs rows = weft_digits_of(l, WEFT_ARGS(c->mine.band, c->mine.half));
    c->eighth = weft_new_digit(l, "eighth", l->choice->tile_k / 8);
    for (int k = 0; k < WEFT_MOST_LINKS && c->scores[k]; k++)
        weft_held(c->scores[k])->values = weft_fragment(
            l, "scores", WEFT_F32, weft_digits_of(l, WEFT_ARGS(c->mine.band, c->eighth, c->mine.half, c->mine.pair)));
    if (c->chain->total)
        weft_assign_all(l, c->total = weft_fragment(l, "total", WEFT_F32, rows), weft_f32(l->ir, 0));
    if (c->chain->top) {
        weft_assign_all(l, c->top = weft_fragment(l, "top", WEFT_F32, rows), weft_f32(l->ir, -INFINITY));
        c->scale = weft_fragment(l, "scale", WEFT_F32, rows);
    }
}

void weft_fill_chain(void *chaining, const weft_tile_op *op)
{
    weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    const weft_outer *outer = &c->chain->outers[op->number];
    if (!op->number)
        declare_scores(c);
    const weft_expr *term = c->terms[op->number] = weft_new_digit(l, "term", outer->terms);
    weft_held(c->weights[op->number])->values = weft_fragment(
        l, "weights", WEFT_U32, weft_digits_of(l, WEFT_ARGS(term, c->mine.band, c->eighth, c->mine.half)));
    weft_held(op->result)->values = weft_fragment(l, "accumulators", WEFT_F32, c->base.digits);
    weft_assign_all(l, values_of(op->result), weft_f32(l->ir, 0));
    keep_row_values(l, c->chain, outer->score);
}

/* A constant factor of a softmax's scores joins the one that turns an exponential into a power of two. */
static double slope_of(const weft_chain *chain)
{
    const weft_expr *score = chain->outers->score;
    bool divides = weft_is_op(score, WEFT_OP_DIV);
    if (!chain->top || (!divides && !weft_is_op(score, WEFT_OP_MUL)) || !weft_is_const(score->args[1]))
        return 1;
    double slope = divides ? 1 / score->args[1]->value.f : score->args[1]->value.f;
    return slope > 0x1p-60 && slope < 1 ? slope : 1;
}

/* The step that each of a thread's scores belongs to. */
static const weft_expr *step_of_scores(weft_ir *ir, const weft_chaining *c, const weft_expr *base)
{
    const weft_expr *in_eighth = weft_at(ir, c->mine.within[WEFT_SIDE_N], c->mine.eighth, weft_int(ir, 0));
    return weft_add(ir, base, weft_add(ir, weft_muli(ir, c->eighth, 8), in_eighth));
}

static const weft_expr *power_of_two(weft_ir *ir, const weft_expr *e, double rate)
{
    e = weft_mul(ir, e, weft_f32(ir, rate * M_LOG2E));
    return weft_invoke(ir, WEFT_F32, "weft_power_of_two", 1, &e);
}

/* A weight has at most 22 bits, so its exponentials need not make up for the rounding of their exponents. */
static const weft_expr *exponential_rule(void *data, const weft_expr *e)
{
    weft_rewriter *rewriter = data;
    bool is_exponential = weft_is_op(e, WEFT_OP_EXP) && e->type == WEFT_F32;
    return is_exponential ? power_of_two(rewriter->ir, weft_rewrite(rewriter, e->args[0]), 1) : NULL;
}

/* Turns the inner products into each outer product's scores. */
static void put_scores(const weft_chaining *c, const weft_expr *index)
{
    weft_lowering *l = c->base.l;
    const weft_chain *chain = c->chain;
    const weft_var *vars[WEFT_MOST_LINKS + 1] = {chain->index};
    const weft_expr *values[WEFT_MOST_LINKS + 1] = {index}, *scores[WEFT_MOST_LINKS];
    for (int k = 0; k < chain->inner_count; k++) {
        vars[k + 1] = chain->inners[k].result;
        values[k + 1] = values_of(c->scores[k]);
    }
    for (int k = 0; k < chain->outer_count; k++) {
        const weft_expr *score = chain->outers[k].score;
        scores[k] =
            weft_substitute(l->ir, slope_of(chain) != 1 ? score->args[0] : score, chain->inner_count + 1, vars, values);
    }
    if (chain->outer_count == 1 && scores[0] == values_of(c->scores[0]))
        return;
    weft_rewriter quicker = {.ir = l->ir, .rule = exponential_rule, .data = &quicker};
    for (int k = 0; k < chain->outer_count; k++)
        scores[k] = placed(l, scores[k]);
    weft_draw_ahead(l, c->eighth, chain->outer_count, scores);
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &c->eighth), false);
    for (int k = 0; k < chain->outer_count; k++) {
        scores[k] = weft_lower(l, scores[k]);
        scores[k] = weft_divide_tolerantly(l, chain->top ? scores[k] : weft_rewrite(&quicker, scores[k]));
    }
    weft_open_digits(l, weft_digits_of(l, 1, &values[1]), false);
    for (int k = 0; k < chain->outer_count && chain->outer_count > 1; k++)
        scores[k] = weft_let(l, "weight", scores[k]);
    for (int k = 0; k < chain->outer_count; k++)
        weft_assign(l, values_of(c->scores[k]), scores[k]);
    weft_close(l, outer);
}

/* Gives the scores outside their row's range no weight. */
static void put_mask(const weft_chaining *c, const weft_expr *base, const weft_expr *index)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_var *range = c->chain->index;
    const weft_expr *is_inner = weft_and(ir, weft_le(ir, c->latest_start, base),
                                         weft_le(ir, weft_addi(ir, base, l->choice->tile_k), c->earliest_end));
    weft_frame *outer = weft_open_if(l, weft_not(ir, is_inner));
    const weft_expr *counts = weft_lower(l, placed(l, weft_within(ir, index, range->lo, range->hi)));
    for (int k = 0; k < c->chain->outer_count; k++) {
        const weft_expr *scores = values_of(c->scores[k]);
        weft_assign_all(l, scores, weft_select(ir, counts, scores, weft_f32(ir, c->chain->top ? -INFINITY : 0)));
    }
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

static void reduce_scores(weft_lowering *l, const weft_expr *scores, const weft_expr *row, weft_op op)
{
    weft_frame *outer = weft_open_digits(l, weft_digits_of(l, 1, &scores), false);
    weft_assign(l, row, weft_operate2(l->ir, op, row, scores));
    weft_close(l, outer);
}

/* What the powers are taken against: the maximum, or 0 while that is -inf. */
static const weft_expr *level_of(weft_ir *ir, const weft_expr *top)
{
    return weft_select(ir, weft_eq(ir, top, weft_f32(ir, -INFINITY)), weft_f32(ir, 0), top);
}

/* The difference comes first, so that the greatest score has the power 1 however large it is. */
static void put_online_softmax(const weft_chaining *c, const weft_expr *scores)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    double rate = slope_of(c->chain) * c->chain->rate;
    const weft_expr *before = weft_keep(l, "before", c->top);
    reduce_scores(l, scores, c->top, WEFT_OP_MAX);
    join_row(l, c->top, WEFT_OP_MAX);
    const weft_expr *level = weft_keep(l, "level", level_of(ir, c->top));
    weft_assign_all(l, c->scale, power_of_two(ir, weft_sub(ir, before, level), rate));
    weft_assign_all(l, scores, power_of_two(ir, weft_sub(ir, scores, level), rate));
    if (c->total)
        weft_assign_all(l, c->total, weft_mul(ir, c->total, c->scale));
}

static bool has_plain_weights(const weft_chain *chain)
{
    return !chain->top || chain->weight == chain->power->expr;
}

void weft_weigh_scores(void *chaining, const weft_tile_op *op)
{
    const weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_expr *base = weft_muli(ir, op->k_block, l->choice->tile_k), *index = step_of_scores(ir, c, base);
    const weft_expr *scores = values_of(op->result);
    put_scores(c, index);
    put_mask(c, base, index);
    if (c->chain->top)
        put_online_softmax(c, scores);
    if (c->total)
        reduce_scores(l, scores, c->total, WEFT_OP_ADD);
    if (has_plain_weights(c->chain))
        return;
    /* Outside its row's range a power is 0, and so is the weight unless that is NaN, which the epilogue mends. */
    const weft_expr *weight =
        weft_substitute(ir, c->chain->weight, 2, (const weft_var *[]){c->chain->index, c->chain->power},
                        (const weft_expr *[]){index, scores});
    weight = placed(l, weight);
    weft_draw_ahead(l, c->eighth, 1, &weight);
    weft_open_digits(l, weft_digits_of(l, 1, &c->eighth), false);
    weft_assign_all(l, scores, weft_divide_tolerantly(l, weft_lower(l, weight)));
}

void weft_rescale_accumulators(void *chaining, const weft_tile_op *op)
{
    const weft_chaining *c = chaining;
    weft_assign_all(c->base.l, values_of(op->result), weft_mul(c->base.l->ir, values_of(op->result), c->scale));
}

void weft_narrow_weights(void *chaining, const weft_tile_op *op)
{
    const weft_chaining *c = chaining;
    weft_ir *ir = c->base.l->ir;
    const weft_expr *wide = values_of(op->inputs.items->tile);
    const weft_expr *rounded = weft_convert(ir, WEFT_F32, weft_convert(ir, op->result->type, wide));
    const weft_expr *term = weft_select(ir, weft_eqi(ir, c->terms[op->number], 0), wide, weft_sub(ir, wide, rounded));
    const weft_expr *low = weft_at(ir, term, c->mine.pair, weft_int(ir, 0)),
                    *high = weft_at(ir, term, c->mine.pair, weft_int(ir, 1));
    const char *callee = op->result->type == WEFT_F16 ? "weft_two_f16s" : "weft_two_bf16s";
    weft_assign_all(c->base.l, values_of(op->result), weft_invoke(ir, WEFT_U32, callee, WEFT_ARGS(low, high)));
}

static void remember(weft_lowering *l, const weft_expr *loop, const weft_expr *result)
{
    if (loop)
        weft_remember(l, placed(l, loop), weft_copy(l->arena, &result, 1, sizeof result));
}

/* Where every score of a row is -inf, the program's weights are NaN, not 0. */
static void spoil_void_rows(const weft_chaining *c)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_expr *has_steps = weft_lower(l, placed(l, weft_lt(ir, c->chain->index->lo, c->chain->index->hi)));
    const weft_expr *is_void = weft_and(ir, weft_eq(ir, c->top, weft_f32(ir, -INFINITY)), has_steps);
    weft_assign_all(l, c->scale, weft_select(ir, is_void, weft_f32(ir, NAN), weft_f32(ir, 1)));
    if (c->total)
        weft_assign_all(l, c->total, weft_mul(ir, c->total, c->scale));
    weft_rescale_accumulators((void *)c, &(weft_tile_op){.result = c->accumulators[0]});
}

/* A value outside a row's range has the weight 0, but if it is not finite it still gives NaN. So a thread with a NaN
 * takes its sums again, one step at a time. */
static void put_repair(const weft_chaining *c, int number)
{
    weft_lowering *l = c->base.l;
    weft_ir *ir = l->ir;
    const weft_chain *chain = c->chain;
    const weft_product *product = &chain->outers[number].product;
    if (has_plain_weights(chain) && weft_is_int(chain->index->lo, 0) && !l->stage->has_parts &&
        !weft_uses(chain->index->hi, l->stage->axes[chain->axes[WEFT_SIDE_M]]) &&
        weft_ends_in_zeros(ir, product->factors[WEFT_SIDE_N], chain->index, chain->index->hi, l->choice->tile_k))
        return;
    const weft_expr *loop = placed(l, product->loop);
    if (l->stage->has_parts && chain->top)
        loop = weft_replace(ir, loop, weft_result(ir, placed(l, chain->top), 0),
                            weft_mul(ir, level_of(ir, c->top), weft_f32(ir, slope_of(chain))));
    if (l->stage->has_parts || !weft_extreme_of(ir, chain->index->hi, true) || chain->index->lo->least < 0) {
        const weft_expr **args = weft_copy(l->arena, loop->args, (size_t)loop->count, sizeof(weft_expr *));
        args[0] = weft_max(ir, args[0], weft_muli(ir, c->first, l->choice->tile_k));
        args[1] = weft_min(ir, args[1], weft_muli(ir, weft_add(ir, c->first, c->k_blocks), l->choice->tile_k));
        loop = weft_rebuild(ir, loop, args);
    }
    weft_retake_nan_sums(l, values_of(c->accumulators[number]), loop);
}

void weft_store_chain(void *chaining, const weft_tile_op *op)
{
    const weft_chaining *c = chaining;
    weft_lowering *l = c->base.l;
    const weft_chain *chain = c->chain;
    const weft_stage *whole = l->stage;
    if (c->total)
        join_row(l, c->total, WEFT_OP_ADD);
    if (chain->top)
        remember(l, chain->top, weft_mul(l->ir, c->top, weft_f32(l->ir, slope_of(chain))));
    if (chain->top && !whole->has_parts)
        spoil_void_rows(c);
    remember(l, chain->total, c->total);
    for (int k = 0; k < op->inputs.count; k++) {
        put_repair(c, k);
        remember(l, chain->outers[k].product.loop, values_of(c->accumulators[k]));
    }
    for (int k = 0; k < op->inputs.count; k++) {
        l->stage = chain->outers[k].stage;
        weft_finish_accumulators(l, &chain->outers[k].product, &c->mine);
    }
    if ((l->stage = chain->rows))
        weft_finish_points(l);
    l->stage = whole;
}
